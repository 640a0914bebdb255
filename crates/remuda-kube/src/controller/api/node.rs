//! Accessors for the parts of a Node that the controller reads.

use k8s_openapi::api::core::v1::{Node, NodeCondition, Taint};
use kube::ResourceExt;
use remuda_core::Timestamp;

use super::timestamp;

/// Drops large, unused fields, since every Node of the cluster is cached in memory.
pub fn trim(node: &mut Node) {
    node.metadata.managed_fields = None;
    if let Some(status) = &mut node.status {
        (status.images, status.node_info, status.addresses) = (None, None, None);
        status.conditions.iter_mut().for_each(|all| all.retain(|it| it.type_ == "Ready"));
    }
}

pub fn provider_id(node: &Node) -> Option<&str> {
    node.spec.as_ref()?.provider_id.as_deref().filter(|id| !id.is_empty())
}

pub fn label<'n>(node: &'n Node, key: &str) -> Option<&'n str> {
    node.labels().get(key).map(String::as_str)
}

pub fn taints(node: &Node) -> &[Taint] {
    node.spec.as_ref().and_then(|spec| spec.taints.as_deref()).unwrap_or_default()
}

pub fn has_taint(taints: &[Taint], wanted: &Taint) -> bool {
    taints.iter().any(|taint| (&taint.key, &taint.effect) == (&wanted.key, &wanted.effect))
}

/// Formats a taint as `key=value:Effect`, or `key:Effect`.
pub fn format_taint(taint: &Taint) -> String {
    match taint.value.as_deref().unwrap_or_default() {
        "" => format!("{}:{}", taint.key, taint.effect),
        value => format!("{}={value}:{}", taint.key, taint.effect),
    }
}

pub fn is_owned_by(node: &Node, uid: &str) -> bool {
    node.owner_references().iter().any(|owner| owner.uid == uid)
}

fn readiness(node: &Node) -> Option<&NodeCondition> {
    node.status.as_ref()?.conditions.iter().flatten().find(|it| it.type_ == "Ready")
}

pub fn is_ready(node: &Node) -> bool {
    readiness(node).is_some_and(|condition| condition.status == "True")
}

/// When the Node last became ready, or stopped being ready.
pub fn last_transition(node: &Node) -> Timestamp {
    let time = readiness(node).and_then(|condition| condition.last_transition_time.as_ref());
    time.or(node.metadata.creation_timestamp.as_ref()).map(timestamp).unwrap_or_default()
}
