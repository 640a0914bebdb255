//! Deletes a claim that has expired, or whose Node has been unhealthy for too long.

use std::time::Duration;

use kube::ResourceExt;
use remuda_core::Timestamp;
use remuda_core::units::HumanDuration;
use remuda_engine::{NodeState, NodeStatus};
use serde_json::json;

use super::registration::node_of;
use super::{Next, cleanup};
use crate::controller::api::{Reason, names, node};
use crate::controller::claim::{Claim, EventType};
use crate::controller::cluster::{PatchTarget, ReconcileError};
use crate::controller::context::Context;
use crate::controller::requests::{Source, kaito};

/// The CRD's default for `expireAfter`. KAITO never chose it, so it is ignored on KAITO's claims.
const DEFAULT_LIFE: Duration = Duration::from_secs(720 * 3600);
/// Repair stops when more than one node in this many is unhealthy.
const ONE_IN: usize = 5;
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);
const BLOCKED: &str = "NodeRepairBlocked";
const STOPPED: &str = "MachineStopped";

pub async fn watch(claim: &Claim, source: Source) -> Next {
    Ok([expire(claim).await?, repair(claim, source).await?].into_iter().flatten().min())
}

async fn expire(claim: &Claim) -> Next {
    let (object, now) = (claim.object(), claim.context.now());
    let is_chosen = |life: &Duration| !kaito::is_kaitos(&object) || *life != DEFAULT_LIFE;
    let Some(life) = object.expire_after().filter(is_chosen) else { return Ok(None) };
    let end = object.created() + life;
    if now < end {
        return Ok(Some((end - now).min(LONGEST_WAIT)));
    }
    let message = format!("its `expireAfter`, {}, has passed", HumanDuration::new(life));
    claim.delete(EventType::Normal, Reason::new("Expired", message)).await.map(|()| None)
}

async fn repair(claim: &Claim, source: Source) -> Next {
    let (context, object, now) = (&claim.context, claim.object(), claim.context.now());
    if !object.status.conditions.is_true(names::REGISTERED) {
        return Ok(None);
    }
    let node = node_of(context, &object, source);
    // A termination time left by an interrupted repair would cut a later drain short.
    if object.annotations().contains_key(names::TERMINATION_TIME)
        && node.as_deref().is_some_and(node::is_ready)
    {
        set_termination_time(claim, None).await?;
    }
    let unhealthy = context.note(&object, |note| match &node {
        None => Some((*note.node_missing_since.get_or_insert(now), "missing")),
        Some(node) => {
            note.node_missing_since = None;
            note.last_reported.take_if(|_| node::is_ready(node));
            (!node::is_ready(node)).then(|| (node::last_transition(node), "not ready"))
        }
    });
    let Some(((since, how), repair_after)) = unhealthy.zip(context.settings.repair_after) else {
        return Ok(None);
    };
    // After a cluster was stopped, each Node looks long dead while it is only starting.
    let due = since.max(context.since) + repair_after;
    if now < due {
        return Ok(Some(due - now));
    }
    let cause = format!("its Node has been {how} for {}", HumanDuration::new(repair_after));
    if let Some((reason, obstacle)) = Box::pin(obstacle_to_repair(claim)).await? {
        if context.note(&object, |note| note.should_report(reason)) {
            let message = format!("{cause}, but {obstacle}");
            claim.emit_event(EventType::Warning, Reason::new(reason, message)).await;
        }
        return Ok(Some(repair_after.clamp(Duration::from_secs(1), Duration::from_secs(60))));
    }
    // No kubelet is there to finish the Node's pods, so the drain must not wait for them.
    set_termination_time(claim, Some(now)).await?;
    claim.delete(EventType::Warning, Reason::new("NodeUnhealthy", cause)).await.map(|()| None)
}

/// Why an unhealthy claim must not be deleted, if anything: an Event's reason and message.
async fn obstacle_to_repair(
    claim: &Claim,
) -> Result<Option<(&'static str, String)>, ReconcileError> {
    let (unhealthy, all) = count_unhealthy(&claim.context);
    if unhealthy > all.div_ceil(ONE_IN) {
        let words =
            format!("{unhealthy} of {all} are unhealthy, so the fault is probably not theirs");
        return Ok(Some((BLOCKED, words)));
    }
    let status = cleanup::refresh(claim).await?;
    if let Some((cloud, error)) = status.unreachable.first() {
        let words =
            format!("cloud `{cloud}` cannot say whether its machine is only stopped: {error}");
        return Ok(Some((BLOCKED, words)));
    }
    // A stopped spot machine has been reclaimed by its cloud.
    let is_stopped = |node: &NodeStatus| {
        matches!(node.state, NodeState::Stopping | NodeState::Stopped) && !node.spot
    };
    let words = "its machine is stopped, and keeps its disks; start it, or delete the claim";
    Ok(status.nodes.iter().any(is_stopped).then(|| (STOPPED, words.to_owned())))
}

async fn set_termination_time(
    claim: &Claim,
    time: Option<Timestamp>,
) -> Result<(), ReconcileError> {
    let time = time.map(|time| format!("{:.0}", time.to_jiff()));
    let change = json!({ "metadata": { "annotations": { names::TERMINATION_TIME: time } } });
    claim.write(PatchTarget::Object, change).await
}

/// How many of our registered nodes are unhealthy, and how many there are.
fn count_unhealthy(context: &Context) -> (usize, usize) {
    let registered =
        context.claims.state_filter(|it| it.status.conditions.is_true(names::REGISTERED));
    let nodes = registered.iter().filter_map(|it| Some(node_of(context, it, context.source(it)?)));
    let health: Vec<_> = nodes.map(|node| node.is_some_and(|node| node::is_ready(&node))).collect();
    (health.iter().filter(|is_ready| !**is_ready).count(), health.len())
}
