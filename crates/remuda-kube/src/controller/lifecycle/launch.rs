//! Has the engine get a claim's machine, and tells why if it cannot.

use std::time::Duration;

use kube::ResourceExt;
use remuda_core::Timestamp;
use remuda_core::driver::{self, ErrorKind};
use remuda_core::spec::Boot;
use remuda_core::spec::{Problem, Segment};
use remuda_core::state::Aim;
use remuda_core::units::HumanDuration;
use remuda_engine::{EngineError, NodeState, NodeStatus, Session, Silent};

use super::{AT_ONCE, Next, move_on, never_interrupted, upkeep};
use crate::controller::api::{Finding, Truth, names};
use crate::controller::books::{Machine, Stage, Traits};
use crate::controller::claim::{Claim, Tone};
use crate::controller::cluster::Setback;
use crate::controller::orders::{Choice, INVALID_CLAIM, Order, POOL, Source, as_label, is_seated};

const BAD_REQUEST: &str = "BadRequest";
pub const FAILED: &str = "LaunchFailed";
const QUOTA: &str = "QuotaExceeded";
const CAPACITY: &str = "InsufficientCapacity";
const LAUNCHING: &str = "Launching";
/// By these words KAITO knows that asking again is of no use.
const SOLD_OUT: &str = "all requested instance types were unavailable during launch";
/// For what may mend with no change to the claim or its class: a secret, or a catalogue.
const LOOK_AGAIN: Duration = Duration::from_secs(30);

pub async fn launch(claim: &Claim, source: Source, since: Timestamp) -> Next {
    let (context, object) = (&claim.context, claim.object());
    // Read now, since a class that is mended during the run has not been tried.
    let class_edition = class_edition(claim);
    let give_up = |why| move_on(claim, Stage::GaveUp { why, class_edition });
    let deadline = since + context.settings.launch_timeout;
    // A machine that came up while no controller ran is worth one more look.
    let state = claim.books()?.state();
    let deadline = match state.nodes.is_empty() {
        true => deadline,
        false => deadline.max(context.since + LOOK_AGAIN),
    };
    let is_ready = state.nodes.values().any(|node| node.ready_at.is_some());
    if context.now() >= deadline && !(is_ready && claim.pause().is_none()) {
        return give_up(overdue(claim)).await;
    }
    let in_time = |pause: Duration| Ok(Some(pause.min(deadline - context.now())));
    if let Some(pause) = claim.pause() {
        return in_time(pause);
    }
    let mut order = match Box::pin(Order::of(context, &object, source, &state)).await {
        Ok(order) => order,
        Err(why) => return refuse(claim, why).await.and_then(|_| in_time(claim.back_off())),
    };
    order.pool.timeout = Some(HumanDuration::new(context.settings.launch_timeout));
    let session = match Box::pin(open(claim, &mut order, deadline)).await? {
        Ok(session) => session,
        Err(problem) => return give_up(Finding::new(INVALID_CLAIM, problem)).await,
    };
    let now = context.now();
    if object.status.conditions.get(names::LAUNCHED).is_none_or(|it| it.status != Truth::Unknown) {
        let launching = Finding::new(LAUNCHING, "");
        claim
            .report(|it| it.conditions.set(names::LAUNCHED, Truth::Unknown, launching, now))
            .await?;
    }

    let report = Box::pin(session.run(never_interrupted(), &mut Silent)).await;
    if report.lost_the_ledger {
        return Err(Setback::Stale);
    }
    if let Some(node) = report.status.nodes.iter().find(|node| node.state == NodeState::Ready) {
        return Box::pin(succeed(claim, order, node)).await;
    }
    let pause = claim.back_off();
    let Some(shortfall) = report.shortfalls.first() else {
        // It was called off, or could not write to the claim.
        report
            .errors
            .iter()
            .for_each(|error| tracing::warn!("claim {}: {error}", object.name_any()));
        return in_time(pause);
    };
    let why = Finding::new(reason(&shortfall.refusals), shortfall.reasons.join("; "));
    if why.reason == BAD_REQUEST {
        return give_up(why).await;
    }
    claim.complain(names::LAUNCHED, Truth::Unknown, why).await?;
    in_time(pause)
}

/// Leaves out the choices that their drivers refuse, unless that is all of them.
async fn open(
    claim: &Claim,
    order: &mut Order,
    deadline: Timestamp,
) -> Result<Result<Session, Problem>, Setback> {
    loop {
        let mut problem = match claim.launching(order.fleet(&claim.object()), deadline).await {
            Err(EngineError::Goal(problem)) => problem,
            opened => {
                let mut session = opened?;
                // Two machines of one claim would both join the cluster.
                session.options_mut().deletes_first = true;
                return Ok(Ok(session));
            }
        };
        match problem.path[..] {
            [_, _, Segment::Key(ref key), Segment::Index(index), ..] if key == "from" => {
                order.choices.remove(index);
                if order.choices.is_empty() {
                    problem.path.drain(..4);
                    return Ok(Err(problem));
                }
            }
            _ => return Ok(Err(problem)),
        }
    }
}

async fn succeed(claim: &Claim, order: Order, node: &NodeStatus) -> Next {
    let (context, object, state) = (&claim.context, claim.object(), claim.books()?.state());
    let Order { pool, choices } = order;
    let choice = choices.into_iter().find(|it| is_seated(context, &state, &it.placement));
    let Choice { placement, mut labels, recipe } =
        choice.ok_or_else(|| Setback::Failed("its machine is none of its choices".to_owned()))?;
    let facts = [
        (names::INSTANCE_TYPE, node.machine_type.as_deref()),
        (names::CAPACITY_TYPE, Some(names::capacity_type(node.spot))),
        (names::ZONE, node.zone.as_deref().filter(|_| recipe.is_some())),
    ];
    for (key, value) in facts {
        value.into_iter().for_each(|it| _ = labels.entry(key.to_owned()).or_insert(as_label(it)));
    }
    labels.retain(|key, _| !object.labels().contains_key(key));

    let (fleet, boot) = (&object.fleet(), &Boot::default());
    let request = driver::BlueprintRequest {
        fleet,
        pool_name: POOL,
        pool: &pool,
        position: 0,
        placement: &placement,
        boot,
    };
    let form =
        context.driver(&node.cloud).and_then(|it| it.describe_machine(&request)?.provider_id);
    let (id, zone) =
        (node.id.as_deref().unwrap_or_default(), node.zone.as_deref().unwrap_or_default());
    let provider_id = form.map(|form| form.replace("{id}", id).replace("{zone}", zone));

    let at_launch = traits(node);
    let machine =
        Machine { since: context.now(), provider_id, at_launch, changed_to: None, recipe };
    claim.record(&labels, |books| books.stage = Stage::Launched(Box::new(machine))).await?;
    claim.start_afresh();
    let message =
        format!("{} {id} on {}", node.machine_type.as_deref().unwrap_or("machine"), node.cloud);
    claim.announce(Tone::Normal, Finding::new(names::LAUNCHED, message)).await;
    AT_ONCE
}

pub fn traits(node: &NodeStatus) -> Traits {
    Traits { machine_type: node.machine_type.clone(), image: node.image.clone() }
}

/// Of several refusals, the one that somebody can do most about. A bad request ends a launch, so
/// it counts only if waiting can mend none of them.
pub fn reason(refusals: &[ErrorKind]) -> &'static str {
    let is_final = |kind: &ErrorKind| matches!(kind, ErrorKind::Invalid | ErrorKind::NotFound);
    if !refusals.is_empty() && refusals.iter().all(is_final) {
        return BAD_REQUEST;
    }
    let ranked = [
        (ErrorKind::Denied, "AccessDenied"),
        (ErrorKind::Quota, QUOTA),
        (ErrorKind::Capacity, CAPACITY),
    ];
    ranked.iter().find(|(kind, _)| refusals.contains(kind)).map_or(FAILED, |(_, reason)| reason)
}

fn overdue(claim: &Claim) -> Finding {
    let after =
        format!("gave up after {}", HumanDuration::new(claim.context.settings.launch_timeout));
    let object = claim.object();
    let last = object.status.conditions.get(names::LAUNCHED).map(|it| &it.finding);
    match last.filter(|last| !last.message.is_empty()) {
        Some(Finding { reason, message }) if [QUOTA, CAPACITY].contains(&reason.as_str()) => {
            Finding::new(reason, format!("{SOLD_OUT}; {after}: {message}"))
        }
        Some(Finding { reason, message }) => Finding::new(reason, format!("{after}: {message}")),
        None => Finding::new("LaunchTimeout", format!("{after}: the cloud had no machine running")),
    }
}

/// For a claim of which no order can be made.
pub async fn refuse(claim: &Claim, why: Finding) -> Next {
    let may_mend = why.reason != INVALID_CLAIM;
    claim.complain(names::LAUNCHED, Truth::False, why).await?;
    Ok(may_mend.then_some(LOOK_AGAIN))
}

/// For a claim that was given up. It stays, so that its owner can read why, and holds nothing.
pub async fn rest(claim: &Claim, edition_then: Option<String>) -> Next {
    if let Some(pause) = claim.pause() {
        return Ok(Some(pause));
    }
    if claim.books()?.state().clouds.values().any(|binding| binding.in_use) {
        let session = claim.session(Aim::Down).await?;
        let report = Box::pin(session.run(never_interrupted(), &mut Silent)).await;
        if let Some(pause) = claim.conclude(&report).await? {
            return upkeep::remove_strays(claim).await.map(|_| Some(pause));
        }
    }
    if let Some(pause) = upkeep::remove_strays(claim).await? {
        return Ok(Some(pause));
    }
    if class_edition(claim).is_some_and(|now| Some(now) != edition_then) {
        return move_on(claim, Stage::Launching { since: claim.context.now() }).await;
    }
    Ok(None)
}

fn class_edition(claim: &Claim) -> Option<String> {
    let object = claim.object();
    let class = claim.context.classes.get(&object.spec.node_class_ref.name);
    class.filter(|_| Source::of(&object) == Some(Source::Class)).map(|class| class.edition())
}
