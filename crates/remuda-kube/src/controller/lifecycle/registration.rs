//! Registration: from a running machine to a Node that has the claim's labels and can run pods.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{Node, Taint};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::runtime::reflector::ObjectRef;
use kube::{Resource, ResourceExt};
use remuda_core::units::HumanDuration;
use serde_json::json;

use super::Next;
use crate::controller::api::{ClaimStatus, ConditionStatus, NodeClaim, Reason, names, node};
use crate::controller::claim::{Claim, EventType};
use crate::controller::claim_state::Machine;
use crate::controller::cluster::{PatchTarget, ReconcileError};
use crate::controller::context::Context;
use crate::controller::requests::{Source, kaito};

/// Taints that are removed automatically once a Node is healthy and registered.
const EPHEMERAL_TAINTS: [&str; 4] = [
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.cloudprovider.kubernetes.io/uninitialized",
    names::UNREGISTERED_TAINT,
];
/// Labels for which the Node's own value, from the kubelet or the cloud, wins over the claim's.
const NODES_OWN: [&str; 3] = [names::ZONE, names::REGION, names::ARCHITECTURE];
const NOT_COPIED: [&str; 2] = [names::LEDGER, "kubectl.kubernetes.io/last-applied-configuration"];

/// Whether a Node is the claim's: by provider id once that is known, and until then by the labels
/// that the machine joins with.
pub fn is_node_of(claim: &NodeClaim, source: Source, candidate: &Node) -> bool {
    match (claim.status.provider_id.as_deref().filter(|id| !id.is_empty()), source) {
        (Some(id), _) => node::provider_id(candidate) == Some(id),
        (None, Source::Kaito) => {
            kaito::is_node_of(claim, candidate) && node::provider_id(candidate).is_some()
        }
        (None, Source::Class) => node::label(candidate, names::CLAIM) == Some(claim.id()),
    }
}

/// The Node of a claim that is registered.
pub fn node_of(context: &Context, claim: &NodeClaim, source: Source) -> Option<Arc<Node>> {
    let named = context.nodes.get(&ObjectRef::new(claim.status.node_name.as_deref()?));
    named.filter(|node| is_node_of(claim, source, node))
}

/// Whether the claim's Node is ready, which proves its machine alive whatever a listing says.
pub fn is_node_ready(context: &Context, claim: &NodeClaim, source: Source) -> bool {
    node_of(context, claim, source).is_some_and(|node| node::is_ready(&node))
}

pub async fn register(claim: &Claim, source: Source, machine: &Machine) -> Next {
    let (context, now) = (&claim.context, claim.context.now());
    claim
        .update_status(|status| {
            if !status.conditions.is_true(names::LAUNCHED) {
                status.conditions.set_true(names::LAUNCHED, now);
            }
            status.provider_id = status.provider_id.take().or(machine.provider_id.clone());
            status.image_id = status.image_id.take().or(machine.at_launch.image.clone());
        })
        .await?;
    let object = claim.object();
    let mut nodes = match node_of(context, &object, source) {
        Some(node) => vec![node],
        None => context.nodes.state_filter(|node| is_node_of(&object, source, node)),
    };
    // A Node that is being deleted for another reason will be replaced by the claim's.
    nodes.retain(|it| {
        it.metadata.deletion_timestamp.is_none() || node::is_owned_by(it, object.id())
    });
    let (value, why) = match &nodes[..] {
        [node] => return attach(claim, node).await.map(|()| None),
        _ if object.status.conditions.is_true(names::REGISTERED) => return Ok(None),
        [] => (
            ConditionStatus::Unknown,
            Reason::new("NodeNotFound", "the machine has not joined yet"),
        ),
        _ => (
            ConditionStatus::False,
            Reason::new("MultipleNodesFound", "several Nodes pass for its machine"),
        ),
    };
    let timeout = context.settings.registration_timeout;
    let deadline = machine.since + timeout;
    if now >= deadline {
        let message =
            format!("not registered after {}: {}", HumanDuration::new(timeout), why.message);
        claim.delete(EventType::Warning, Reason::new("RegistrationTimeout", message)).await?;
        return Ok(None);
    }
    claim.update_status(|status| status.conditions.set(names::REGISTERED, value, why, now)).await?;
    Ok(Some(deadline - now))
}

async fn attach(claim: &Claim, node: &Node) -> Result<(), ReconcileError> {
    let (cluster, object, now) = (&claim.context.cluster, claim.object(), claim.context.now());
    if node.metadata.deletion_timestamp.is_some() {
        let message = format!("its Node, {}, was deleted", node.name_any());
        return claim.delete(EventType::Normal, Reason::new("NodeDeleted", message)).await;
    }
    let mut node = node.clone();
    if !node::is_owned_by(&node, object.id()) {
        node = cluster.patch(&node, PatchTarget::Object, adoption(&object, &node)).await?;
    }
    let was_initialized = object.status.conditions.is_true(names::INITIALIZED);
    let blocker = blocker(&object, &node).filter(|_| !was_initialized);
    let initialized = blocker.is_none().then_some((names::INITIALIZED_LABEL, "true"));
    let labels: BTreeMap<_, _> =
        initialized.into_iter().chain([(names::CLAIM, object.id())]).collect();
    if labels.iter().any(|(key, value)| node::label(&node, key) != Some(value)) {
        let change = json!({ "metadata": { "labels": labels } });
        node = cluster.patch(&node, PatchTarget::Object, change).await?;
    }
    let amounts = |of: &Option<_>| serde_json::from_value(json!(of)).unwrap_or_default();
    let room = node.status.as_ref().map(|it| (amounts(&it.capacity), amounts(&it.allocatable)));
    let change = |status: &mut ClaimStatus| {
        status.node_name.clone_from(&node.metadata.name);
        status.provider_id = node::provider_id(&node).map(str::to_owned);
        if !status.conditions.is_true(names::REGISTERED) {
            status.conditions.set_true(names::REGISTERED, now);
        }
        match blocker {
            Some(why) => {
                status.conditions.set(names::INITIALIZED, ConditionStatus::Unknown, why, now)
            }
            None if was_initialized => {}
            None => {
                status.conditions.set_true(names::INITIALIZED, now);
                (status.capacity, status.allocatable) = room.unwrap_or_default();
            }
        }
    };
    claim.update_status(change).await.map(drop)
}

/// The patch that makes a Node the claim's.
fn adoption(claim: &NodeClaim, node: &Node) -> serde_json::Value {
    let mut finalizers = node.finalizers().to_vec();
    finalizers.retain(|name| name != names::FINALIZER);
    finalizers.push(names::FINALIZER.to_owned());
    let owner =
        claim.owner_ref(&()).map(|it| OwnerReference { block_owner_deletion: Some(true), ..it });
    let owners: Vec<_> = node.owner_references().iter().cloned().chain(owner).collect();
    let mut labels = claim.labels().clone();
    labels.retain(|key, _| !(NODES_OWN.contains(&key.as_str()) && node.labels().contains_key(key)));
    labels.insert(names::REGISTERED_LABEL.to_owned(), "true".to_owned());
    let mut annotations = claim.annotations().clone();
    annotations.retain(|key, _| !NOT_COPIED.contains(&key.as_str()));

    let mut taints = node::taints(node).to_vec();
    taints.retain(|taint| taint.key != names::UNREGISTERED_TAINT);
    if node::label(node, names::DO_NOT_SYNC_TAINTS) != Some("true") {
        // On a Node that comes back, nothing would take the startup taints off again.
        let is_new = !claim.status.conditions.is_true(names::INITIALIZED);
        for taint in
            claim.spec.taints.iter().chain(claim.spec.startup_taints.iter().filter(|_| is_new))
        {
            if !node::has_taint(&taints, taint) {
                taints.push(taint.clone());
            }
        }
    }
    json!({
        "metadata": { "finalizers": finalizers, "ownerReferences": owners, "labels": labels, "annotations": annotations },
        "spec": { "taints": taints },
    })
}

fn blocker(claim: &NodeClaim, node: &Node) -> Option<Reason> {
    let tainted = |reason, is_it: &dyn Fn(&Taint) -> bool| {
        let taint = node::taints(node).iter().find(|taint| is_it(taint))?;
        Some(Reason::new(reason, format!("its Node has the taint {}", node::format_taint(taint))))
    };
    let lacking = || {
        let allocatable = node.status.as_ref().and_then(|status| status.allocatable.clone());
        let resource = claim.missing_from(&allocatable.unwrap_or_default())?;
        Some(Reason::new(
            "ResourceNotRegistered",
            format!("its Node has no {resource} to allocate"),
        ))
    };
    (!node::is_ready(node))
        .then(|| Reason::new("NodeNotReady", "its Node is not ready"))
        .or_else(|| {
            tainted("StartupTaintsExist", &|it| node::has_taint(&claim.spec.startup_taints, it))
        })
        .or_else(|| {
            tainted("KnownEphemeralTaintsExist", &|it| EPHEMERAL_TAINTS.contains(&it.key.as_str()))
        })
        .or_else(lacking)
}
