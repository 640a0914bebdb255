//! What happened to a fleet, and why.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Timestamp;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    pub at: Timestamp,
    pub kind: EventKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    pub message: String,
    /// Who asked for it: the name of an API token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub actor: Option<String>,
}

impl Event {
    /// An event about the whole fleet, with no actor.
    pub fn new(at: Timestamp, kind: EventKind, message: impl Into<String>) -> Self {
        Self { at, kind, node: None, message: message.into(), actor: None }
    }

    /// Whether the event is more than the create, update or delete of one resource.
    pub fn is_notable(&self) -> bool {
        use EventKind::{ResourceChanged, ResourceCreated, ResourceDeleted};
        !matches!(self.kind, ResourceCreated | ResourceChanged | ResourceDeleted)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    GoalChanged,
    NodeLaunching,
    NodeReady,
    NodeFailed,
    NodeRemoved,
    NodeUpdating,
    NodeStopped,
    NodeStarting,
    NodeUnhealthy,
    ResourceCreated,
    ResourceChanged,
    ResourceDeleted,
    /// A job was submitted, has lost a node, or has ended.
    Job,
    /// A create got no clear answer.
    Doubt,
    /// Nothing can happen before a stated time.
    Waiting,
    Warning,
}

impl EventKind {
    /// The name in JSON output.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::GoalChanged => "goal_changed",
            Self::NodeLaunching => "node_launching",
            Self::NodeReady => "node_ready",
            Self::NodeFailed => "node_failed",
            Self::NodeRemoved => "node_removed",
            Self::NodeUpdating => "node_updating",
            Self::NodeStopped => "node_stopped",
            Self::NodeStarting => "node_starting",
            Self::NodeUnhealthy => "node_unhealthy",
            Self::ResourceCreated => "resource_created",
            Self::ResourceChanged => "resource_changed",
            Self::ResourceDeleted => "resource_deleted",
            Self::Job => "job",
            Self::Doubt => "doubt",
            Self::Waiting => "waiting",
            Self::Warning => "warning",
        }
    }
}
