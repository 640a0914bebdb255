//! Taint, drain, delete. The finalizer goes only when the cloud has shown that nothing is left.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use remuda_core::state::Aim;
use remuda_engine::Silent;
use serde_json::{Value, json};

use super::registration::is_node_of;
use super::{Next, cleanup, drain, never_interrupted};
use crate::controller::api::{ConditionStatus, Reason, names, node};
use crate::controller::claim::{Claim, EventType};
use crate::controller::cluster::{Cluster, PatchTarget, ReconcileError, unless_gone};
use crate::controller::requests::{Source, kaito};

const DRAIN_POLL: Duration = Duration::from_secs(2);
/// The poll interval for a Node that is not ready. Each poll costs a call to its cloud.
const NOT_READY_POLL: Duration = Duration::from_secs(10);

pub async fn terminate(claim: &Claim, source: Source) -> Next {
    let (context, object) = (&claim.context, claim.object());
    if !context.note(&object, |note| note.is_drained) {
        for node in nodes(claim, source) {
            if let Some(delay) = drain_node(claim, &node).await? {
                return Ok(Some(delay));
            }
        }
        context.note(&object, |note| note.is_drained = true);
        claim.reset_backoff();
        set_condition(
            claim,
            names::DRAINED,
            ConditionStatus::True,
            Reason::new(names::DRAINED, ""),
        )
        .await;
        let terminating = Reason::new(names::INSTANCE_TERMINATING, "");
        set_condition(claim, names::INSTANCE_TERMINATING, ConditionStatus::True, terminating).await;
    }
    if let Some(delay) = claim.delay() {
        return Ok(Some(delay));
    }
    let report = claim.session(Aim::Down).await?.run(never_interrupted(), &mut Silent).await;
    if let Some(delay) = claim.finish_cleanup(&report).await? {
        return cleanup::remove_unrecorded(claim).await.map(|_| Some(delay));
    }
    for node in nodes(claim, source) {
        remove_node(&context.cluster, &node).await?;
    }
    // A conflict is not retried here, since a newer version may have other finalizers.
    let object = claim.object();
    context.cluster.patch(&*object, PatchTarget::Object, without_finalizer(&*object)).await?;
    claim
        .emit_event(
            EventType::Normal,
            Reason::new("Terminated", "nothing of it is left in the cloud"),
        )
        .await;
    Ok(None)
}

/// Removes the finalizer from a Node whose machine is gone, and deletes the Node.
pub async fn remove_node(cluster: &Cluster, node: &Node) -> Result<(), ReconcileError> {
    unless_gone(cluster.patch(node, PatchTarget::Object, without_finalizer(node)).await)?;
    cluster.delete(node).await
}

/// All of a claim's Nodes, including those of earlier attempts and any that an upgrade added to its
/// agent pool. A KAITO claim that has no pool may share its name with somebody else's pool.
fn nodes(claim: &Claim, source: Source) -> Vec<Arc<Node>> {
    let object = claim.object();
    let has_had_pool = source == Source::Kaito
        && claim.stored_state().is_ok_and(|stored| {
            stored.fleet_state().intents.values().any(|it| !it.made.is_empty())
        });
    claim.context.nodes.state_filter(|node| {
        node::is_owned_by(node, object.id())
            || node::label(node, names::CLAIM) == Some(object.id())
            || object.status.provider_id.is_some() && is_node_of(&object, source, node)
            || has_had_pool && kaito::is_node_of(&object, node)
    })
}

/// Takes one step of a Node's drain, and returns how long to wait if it has not finished.
async fn drain_node(claim: &Claim, node: &Node) -> Next {
    drain::cordon(claim, node).await?;
    let Some(why) = drain::step(claim, node).await? else { return Ok(None) };
    let is_not_ready = !node::is_ready(node);
    if is_not_ready && cleanup::is_machine_gone(claim).await? {
        return Ok(None);
    }
    set_condition(claim, names::DRAINED, ConditionStatus::Unknown, why).await;
    Ok(Some(if is_not_ready { NOT_READY_POLL } else { DRAIN_POLL }))
}

/// Sets a condition, ignoring errors. The API server may refuse the status of a claim created under
/// an older CRD, and that claim must still terminate.
async fn set_condition(claim: &Claim, condition: &str, value: ConditionStatus, why: Reason) {
    let now = claim.context.now();
    let _: Result<(), ReconcileError> = match why.reason == drain::BLOCKED {
        true => claim.set_condition_and_warn(condition, value, why).await,
        false => {
            claim.update_status(|it| it.conditions.set(condition, value, why, now)).await.map(drop)
        }
    };
}

fn without_finalizer(object: &impl ResourceExt) -> Value {
    let others: Vec<_> = object.finalizers().iter().filter(|it| *it != names::FINALIZER).collect();
    json!({ "metadata": { "finalizers": others } })
}
