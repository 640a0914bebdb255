//! Handles a claim without stored state: it is new, was gpu-provisioner's, or lost its annotation.

use std::collections::BTreeMap;

use kube::ResourceExt;
use remuda_core::driver::CloudError;
use remuda_core::spec::Fleet;
use remuda_core::state::{Aim, FleetState, Goal};
use remuda_core::{Mark, Timestamp, Token};
use remuda_engine::{Orphan, Recovery, Silent, find_orphans, with_retries};

use super::launch;
use super::registration::is_node_ready;
use super::{AT_ONCE, Next, never_interrupted, set_stage};
use crate::controller::api::{ConditionStatus, Reason, names};
use crate::controller::claim::{Claim, EventType};
use crate::controller::claim_state::{ClaimState, Machine, Stage};
use crate::controller::requests::{LaunchRequest, POOL, Source, kaito};

/// Gives a claim the finalizer and its initial state, unless it clearly cannot be launched.
/// `stored` is the state of a claim that has only lost the finalizer.
pub async fn initialise(claim: &Claim, source: Source, stored: Option<ClaimState>) -> Next {
    let (context, object) = (&claim.context, claim.object());
    let was_served = object.has_finalizer() || object.status.conditions.is_true(names::LAUNCHED);
    if stored.is_none()
        && !was_served
        && let Err(why) = LaunchRequest::of(context, &object, source, &FleetState::default()).await
    {
        return launch::refuse(claim, why).await;
    }
    let stage = match source {
        _ if was_served => Stage::Searching { new_since: None },
        Source::Kaito => Stage::Searching { new_since: Some(context.now()) },
        Source::Class => Stage::Launching { since: context.now() },
    };
    claim.init_state(&stored.unwrap_or_else(|| ClaimState::new(&object, stage))).await?;
    AT_ONCE
}

/// Adopts whatever the clouds already have for the claim into its stored state.
pub async fn search(claim: &Claim, source: Source, new_since: Option<Timestamp>) -> Next {
    let (context, object) = (&claim.context, claim.object());
    let is_over = |since: &Timestamp| {
        object.deleted().is_some() || context.now() >= *since + context.settings.launch_timeout
    };
    // If an agent pool was marked after all, the sweep finds it.
    if let Some(since) = new_since.filter(is_over) {
        return set_stage(claim, Stage::Launching { since }).await;
    }
    if let Some(delay) = claim.delay() {
        return Ok(Some(delay));
    }
    let is_launched = object.status.conditions.is_true(names::LAUNCHED);
    let found = match source {
        Source::Kaito => agent_pool(claim).await,
        Source::Class => marked(claim).await,
    };
    let found = match found {
        Ok(found) => found,
        Err(error) => {
            return retry_later(claim, Reason::new(launch::reason(&[error.kind]), error)).await;
        }
    };
    if is_launched && found.is_empty() {
        let is_first_listing =
            context.note(&object, |note| std::mem::replace(&mut note.misses, 1) == 0);
        if is_first_listing || object.deleted().is_none() && is_node_ready(context, &object, source)
        {
            let why = Reason::new("MachineNotFound", "the cloud does not show its machine");
            return retry_later(claim, why).await;
        }
    }
    let mut machine = Machine { since: context.now(), ..Machine::default() };
    if !found.is_empty() {
        // With the claim's own pool, the engine sees that an unfinished machine is what it wants.
        let request = LaunchRequest::of(context, &object, source, &FleetState::default()).await;
        let request = request.ok().filter(|_| !is_launched);
        let bare = || Goal::new(Fleet::named(&object.fleet()), Aim::Hold);
        let goal =
            request.map_or_else(bare, |request| Goal::new(request.fleet(&object), Aim::Hold));
        let session = match claim.session_for(goal).await {
            Ok(session) => session,
            Err(_) => claim.session_for(bare()).await?,
        };
        let report =
            session.recover(&found, Recovery::Adopt, never_interrupted(), &mut Silent).await;
        if !report.errors.is_empty() {
            return retry_later(claim, Reason::new(launch::FAILED, report.errors.join("; "))).await;
        }
        machine.at_launch = report.status.nodes.first().map(launch::attributes).unwrap_or_default();
        let ids: Vec<_> = found.iter().map(|orphan| orphan.resource.id.as_str()).collect();
        claim.emit_event(EventType::Normal, Reason::new("TakenOver", ids.join(", "))).await;
    }
    // A launched claim gets no second machine. If its own is gone, the sweep collects the claim.
    let stage = match is_launched {
        true => Stage::Launched(Box::new(machine)),
        false => Stage::Launching { since: context.now() },
    };
    set_stage(claim, stage).await
}

/// Reports a failed search and backs off. A launched claim stays launched while its cloud is down.
async fn retry_later(claim: &Claim, why: Reason) -> Next {
    let delay = claim.back_off();
    match claim.object().status.conditions.is_true(names::LAUNCHED) {
        true => claim.emit_event(EventType::Warning, why).await,
        false => {
            claim.set_condition_and_warn(names::LAUNCHED, ConditionStatus::Unknown, why).await?
        }
    }
    Ok(Some(delay))
}

/// Finds the agent pool that was created for the claim, and marks it as ours.
async fn agent_pool(claim: &Claim) -> Result<Vec<Orphan>, CloudError> {
    let (context, object) = (&claim.context, claim.object());
    let Some(driver) = context.driver(kaito::CLOUD).filter(|_| kaito::has_good_name(&object))
    else {
        return Ok(Vec::new());
    };
    let kind = driver.capabilities().kinds.iter().find(|kind| kind.machine);
    let token = Token::from_bits((context.runtime.entropy)());
    let mark = Mark {
        part: Some("machine".to_owned()),
        pool: Some(POOL.to_owned()),
        index: Some(0),
        ..Mark::new(context.owner, &object.fleet(), token)
    };
    let (name, ownership_labels) = (object.name_any(), kaito::ownership_labels(&object));
    let take_over = || driver.take_over(&name, &ownership_labels, &mark);
    let resource = with_retries(&*driver, &context.runtime.clock, take_over).await?;
    let orphan = resource.zip(kind).map(|(resource, kind)| Orphan {
        cloud: kaito::CLOUD.to_owned(),
        kind,
        mark: resource.mark.clone().unwrap_or(mark),
        resource,
        is_implicit_child: false,
    });
    Ok(orphan.into_iter().collect())
}

/// Finds every resource with the claim's mark, in any cloud.
async fn marked(claim: &Claim) -> Result<Vec<Orphan>, CloudError> {
    let (context, fleet) = (&claim.context, claim.object().fleet());
    let mut found = BTreeMap::new();
    for cloud in context.clouds.keys() {
        let Some(driver) = context.driver(cloud) else { continue };
        for orphan in
            find_orphans(cloud, &*driver, &BTreeMap::new(), &context.runtime.clock).await?
        {
            if orphan.mark.owner == context.owner && orphan.mark.fleet == fleet {
                // Two clouds may be one account.
                found.entry((orphan.kind.name, orphan.resource.id.clone())).or_insert(orphan);
            }
        }
    }
    Ok(without_copies(found.into_values().collect(), claim.object().status.provider_id.as_deref()))
}

/// Drops copies: of several machines with one token, only the one in the claim's provider id is its
/// own.
fn without_copies(mut found: Vec<Orphan>, provider_id: Option<&str>) -> Vec<Orphan> {
    let published = provider_id.and_then(|id| id.rsplit('/').next());
    let is_own = |it: &Orphan| it.kind.machine && it.resource.id.rsplit('/').next() == published;
    if let Some(token) = found.iter().find(|it| is_own(it)).map(|own| own.mark.token) {
        found.retain(|it| is_own(it) || !(it.kind.machine && it.mark.token == token));
    }
    found
}
