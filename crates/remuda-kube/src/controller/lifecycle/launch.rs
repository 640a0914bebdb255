//! Launches a claim's machine through the engine, and reports why if that fails.

use std::time::Duration;

use kube::ResourceExt;
use remuda_core::Timestamp;
use remuda_core::driver::{self, ErrorKind};
use remuda_core::spec::Boot;
use remuda_core::spec::{Problem, Segment};
use remuda_core::state::Aim;
use remuda_core::units::HumanDuration;
use remuda_engine::{EngineError, NodeState, NodeStatus, Session, Shortfall, Silent};

use super::{AT_ONCE, Next, cleanup, never_interrupted, set_stage};
use crate::controller::api::{ConditionStatus, Reason, names};
use crate::controller::claim::{Claim, EventType};
use crate::controller::claim_state::{Machine, MachineAttributes, Stage};
use crate::controller::cluster::ReconcileError;
use crate::controller::requests::{
    INVALID_CLAIM, LaunchCandidate, LaunchRequest, POOL, Source, as_label, is_launched_from,
};

const BAD_REQUEST: &str = "BadRequest";
pub const FAILED: &str = "LaunchFailed";
const QUOTA: &str = "QuotaExceeded";
const CAPACITY: &str = "InsufficientCapacity";
const LAUNCHING: &str = "Launching";
/// The message by which KAITO recognises that a retry is useless.
const SOLD_OUT: &str = "all requested instance types were unavailable during launch";
/// The retry interval for causes outside the claim and its class, such as a secret or a catalogue.
const RECHECK_AFTER: Duration = Duration::from_secs(30);
/// The longest pause between two launches of one of KAITO's claims.
const LONGEST_PAUSE: Duration = Duration::from_secs(10 * 60);

pub async fn launch(claim: &Claim, source: Source, since: Timestamp) -> Next {
    let (context, object) = (&claim.context, claim.object());
    // The generation is read first, since a class that is fixed during the run has not been tried.
    let class_generation = class_generation(claim);
    let give_up =
        |why| set_stage(claim, Stage::GaveUp { why, since: context.now(), class_generation });
    let deadline = since + context.settings.launch_timeout;
    // A machine may have come up while no controller ran, so it gets one more check.
    let state = claim.stored_state()?.fleet_state();
    let deadline = match state.nodes.is_empty() {
        true => deadline,
        false => deadline.max(context.since + RECHECK_AFTER),
    };
    let is_ready = state.nodes.values().any(|node| node.ready_at.is_some());
    if context.now() >= deadline && !(is_ready && claim.delay().is_none()) {
        return give_up(timeout_reason(claim)).await;
    }
    let in_time = |delay: Duration| Ok(Some(delay.min(deadline - context.now())));
    if let Some(delay) = claim.delay() {
        return in_time(delay);
    }
    let mut request = match Box::pin(LaunchRequest::of(context, &object, source, &state)).await {
        Ok(request) => request,
        Err(why) => return refuse(claim, why).await.and_then(|_| in_time(claim.back_off())),
    };
    request.pool.timeout = Some(HumanDuration::new(context.settings.launch_timeout));
    let session = match Box::pin(open(claim, &mut request, deadline)).await? {
        Ok(session) => session,
        Err(problem) => return give_up(Reason::new(INVALID_CLAIM, problem)).await,
    };
    let now = context.now();
    if object
        .status
        .conditions
        .get(names::LAUNCHED)
        .is_none_or(|it| it.status != ConditionStatus::Unknown)
    {
        let launching = Reason::new(LAUNCHING, "");
        claim
            .update_status(|it| {
                it.conditions.set(names::LAUNCHED, ConditionStatus::Unknown, launching, now)
            })
            .await?;
    }

    let report = session.run(never_interrupted(), &mut Silent).await;
    if report.lost_the_ledger {
        return Err(ReconcileError::Stale);
    }
    if let Some(node) = report.status.nodes.iter().find(|node| node.state == NodeState::Ready) {
        return Box::pin(succeed(claim, request, node)).await;
    }
    let delay = claim.back_off();
    let Some(shortfall) = report.shortfalls.first() else {
        // The launch was cancelled, or could not write to the claim.
        report
            .errors
            .iter()
            .for_each(|error| tracing::warn!("claim {}: {error}", object.name_any()));
        return in_time(delay);
    };
    let why = Reason::new(reason_for(shortfall), shortfall.reasons.join("; "));
    if why.reason == BAD_REQUEST {
        return give_up(why).await;
    }
    claim.set_condition_and_warn(names::LAUNCHED, ConditionStatus::Unknown, why).await?;
    in_time(delay)
}

/// Opens a launch session, dropping candidates that their drivers refuse. If all are refused, it
/// returns the last problem.
async fn open(
    claim: &Claim,
    request: &mut LaunchRequest,
    deadline: Timestamp,
) -> Result<Result<Session, Problem>, ReconcileError> {
    loop {
        let mut problem = match claim.launching(request.fleet(&claim.object()), deadline).await {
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
                request.candidates.remove(index);
                if request.candidates.is_empty() {
                    problem.path.drain(..4);
                    return Ok(Err(problem));
                }
            }
            _ => return Ok(Err(problem)),
        }
    }
}

async fn succeed(claim: &Claim, request: LaunchRequest, node: &NodeStatus) -> Next {
    let (context, object, state) =
        (&claim.context, claim.object(), claim.stored_state()?.fleet_state());
    let LaunchRequest { pool, candidates } = request;
    let candidate =
        candidates.into_iter().find(|it| is_launched_from(context, &state, &it.placement));
    let LaunchCandidate { placement, mut labels, snapshot } = candidate
        .ok_or_else(|| ReconcileError::Failed("its machine is none of its choices".to_owned()))?;
    let facts = [
        (names::INSTANCE_TYPE, node.machine_type.as_deref()),
        (names::CAPACITY_TYPE, Some(names::capacity_type(node.spot))),
        (names::ZONE, node.zone.as_deref().filter(|_| snapshot.is_some())),
    ];
    for (key, value) in facts {
        value.into_iter().for_each(|it| _ = labels.entry(key.to_owned()).or_insert(as_label(it)));
    }
    labels.retain(|key, _| !object.labels().contains_key(key));

    let (fleet, boot) = (&object.fleet(), &Boot::default());
    let request = driver::BlueprintRequest {
        fabric: None,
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

    let at_launch = attributes(node);
    let machine =
        Machine { since: context.now(), provider_id, at_launch, changed_to: None, snapshot };
    claim.update_state(&labels, |stored| stored.stage = Stage::Launched(Box::new(machine))).await?;
    claim.reset_backoff();
    let message =
        format!("{} {id} on {}", node.machine_type.as_deref().unwrap_or("machine"), node.cloud);
    claim.emit_event(EventType::Normal, Reason::new(names::LAUNCHED, message)).await;
    AT_ONCE
}

pub fn attributes(node: &NodeStatus) -> MachineAttributes {
    MachineAttributes { machine_type: node.machine_type.clone(), image: node.image.clone() }
}

/// A launch is a bad request only if every candidate was tried, and refused for good.
fn reason_for(shortfall: &Shortfall) -> &'static str {
    match reason(&shortfall.refusals) {
        BAD_REQUEST if shortfall.has_candidates_left => FAILED,
        reason => reason,
    }
}

/// The reason to report for several refusals: the one that a person can do most about. A bad
/// request ends the launch, so it counts only if waiting can fix none of them.
pub fn reason(refusals: &[ErrorKind]) -> &'static str {
    let is_final = |kind: &ErrorKind| matches!(kind, ErrorKind::Invalid | ErrorKind::NotFound);
    if !refusals.is_empty() && refusals.iter().all(is_final) {
        return BAD_REQUEST;
    }
    let ranked = [
        (ErrorKind::Denied, "AccessDenied"),
        (ErrorKind::Balance, "InsufficientBalance"),
        (ErrorKind::Quota, QUOTA),
        (ErrorKind::Capacity, CAPACITY),
    ];
    ranked.iter().find(|(kind, _)| refusals.contains(kind)).map_or(FAILED, |(_, reason)| reason)
}

fn timeout_reason(claim: &Claim) -> Reason {
    let after =
        format!("gave up after {}", HumanDuration::new(claim.context.settings.launch_timeout));
    let object = claim.object();
    let last = object.status.conditions.get(names::LAUNCHED).map(|it| &it.why);
    match last.filter(|last| !last.message.is_empty()) {
        Some(Reason { reason, message }) if [QUOTA, CAPACITY].contains(&reason.as_str()) => {
            Reason::new(reason, format!("{SOLD_OUT}; {after}: {message}"))
        }
        Some(Reason { reason, message }) => Reason::new(reason, format!("{after}: {message}")),
        None => Reason::new("LaunchTimeout", format!("{after}: the cloud had no machine running")),
    }
}

/// Reports that no launch request can be built for a claim.
pub async fn refuse(claim: &Claim, why: Reason) -> Next {
    let may_recover = why.reason != INVALID_CLAIM;
    claim.set_condition_and_warn(names::LAUNCHED, ConditionStatus::False, why).await?;
    Ok(may_recover.then_some(RECHECK_AFTER))
}

/// How long after a failed launch another begins, if one does. KAITO counts a failed claim as one of
/// its nodes and makes no other, so its claims are tried for as long as waiting could help.
pub fn pause_after(source: Source, why: &Reason, launch_timeout: Duration) -> Option<Duration> {
    let is_final = [BAD_REQUEST, INVALID_CLAIM].contains(&why.reason.as_str());
    (source == Source::Kaito && !is_final).then(|| launch_timeout.min(LONGEST_PAUSE))
}

/// Cleans up after a failed launch, and launches again at `retry_at` or if the class has changed.
/// The claim stays, without resources, so that its owner can read why.
pub async fn after_giving_up(
    claim: &Claim,
    failed_generation: Option<String>,
    retry_at: Option<Timestamp>,
) -> Next {
    if let Some(delay) = claim.delay() {
        return Ok(Some(delay));
    }
    if claim.stored_state()?.fleet_state().clouds.values().any(|binding| binding.in_use) {
        let session = claim.session(Aim::Down).await?;
        let report = session.run(never_interrupted(), &mut Silent).await;
        if let Some(delay) = claim.finish_cleanup(&report).await? {
            return cleanup::remove_unrecorded(claim).await.map(|_| Some(delay));
        }
    }
    if let Some(delay) = cleanup::remove_unrecorded(claim).await? {
        return Ok(Some(delay));
    }
    let now = claim.context.now();
    let is_edited = class_generation(claim).is_some_and(|it| Some(it) != failed_generation);
    if is_edited || retry_at.is_some_and(|at| at <= now) {
        return set_stage(claim, Stage::Launching { since: now }).await;
    }
    Ok(retry_at.map(|at| at - now))
}

fn class_generation(claim: &Claim) -> Option<String> {
    let object = claim.object();
    let class = claim.context.classes.get(&object.spec.node_class_ref.name);
    class.filter(|_| Source::of(&object) == Some(Source::Class)).map(|class| class.generation())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_launch_is_a_bad_request_only_if_every_attempt_was_final() {
        use ErrorKind::{Busy, Capacity, Invalid, NotFound, Quota};
        for (refusals, has_candidates_left, expected) in [
            (vec![Invalid, NotFound], false, BAD_REQUEST),
            (vec![Invalid], true, FAILED),
            (vec![Invalid, Busy], false, FAILED),
            (vec![Invalid, Capacity], false, CAPACITY),
            (vec![Capacity, Invalid, Quota], false, QUOTA),
            (vec![], false, FAILED),
        ] {
            let (pool, reasons) = (POOL.to_owned(), Vec::new());
            let shortfall =
                Shortfall { pool, wanted: 1, ready: 0, reasons, refusals, has_candidates_left };
            assert_eq!(reason_for(&shortfall), expected, "{shortfall:?}");
        }
    }

    #[test]
    fn only_kaitos_claims_are_launched_again_and_only_where_waiting_could_help() {
        let pause = |source, reason| {
            pause_after(source, &Reason::new(reason, ""), Duration::from_secs(30 * 60))
        };
        for reason in [QUOTA, CAPACITY, FAILED, "AccessDenied", "LaunchTimeout"] {
            assert_eq!(pause(Source::Kaito, reason), Some(LONGEST_PAUSE), "{reason}");
            assert_eq!(pause(Source::Class, reason), None, "{reason}");
        }
        assert_eq!([BAD_REQUEST, INVALID_CLAIM].map(|it| pause(Source::Kaito, it)), [None; 2]);
    }

    #[test]
    fn a_claim_that_an_earlier_release_gave_up_is_due_at_once() {
        let why = json!({ "reason": QUOTA, "message": "" });
        let stored = json!({ "gave_up": { "why": why, "class_edition": null } });
        let stage: Stage = serde_json::from_value(stored).unwrap();
        assert!(matches!(stage, Stage::GaveUp { since: Timestamp(0), .. }), "{stage:?}");
    }
}
