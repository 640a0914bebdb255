//! What the ledger holds of one node.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{RecordId, ShapeId};
use crate::Timestamp;
use crate::is_default;
use crate::market::Gpus;
use crate::spec::Peers;

/// The node that fills a slot. One that is given up leaves this table at once; its records stay
/// until the cloud shows them gone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    /// What it was made from, or last updated to.
    pub shape: ShapeId,
    /// When it first was ready. From then on it may hold the user's work.
    pub ready_at: Option<Timestamp>,
    #[serde(rename = "aside", default, skip_serializing_if = "Option::is_none")]
    pub quarantine: Option<Quarantine>,
    /// For a pool whose templates read other pools' addresses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peers: Option<Peers>,
    /// `None` while it runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub power: Option<PowerState>,
    /// An update that has begun and not finished, so that the node may be between two shapes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub update: Option<UpdateState>,
    /// Why it failed its last checks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unhealthy: Option<String>,
    /// For a named type, once its cloud has told. A chosen offer has it in the shape.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hardware: Option<Hardware>,
}

/// What a cloud says of a machine type.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hardware {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpus: Option<Gpus>,
}

impl Node {
    pub fn new(shape: ShapeId) -> Self {
        Self {
            shape,
            ready_at: None,
            quarantine: None,
            peers: None,
            power: None,
            update: None,
            unhealthy: None,
            hardware: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PowerState {
    /// To be stopped. Written before the call is sent.
    Stopping(StopCause),
    Stopped(StopCause),
    /// To be started. It falls back to stopped, for the same cause, if that fails.
    Starting(StopCause),
    /// Its machine runs again, and has yet to pass its checks.
    Booting,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StopCause {
    /// `remuda stop`.
    Request,
    /// `on_idle: stop`.
    Idle,
    /// Anything but Remuda: the cloud's console, `poweroff`, or a timer.
    Outside,
}

/// What an update is to bring a node to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UpdateState {
    pub shape: ShapeId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peers: Option<Peers>,
    /// For `on_unhealthy: restart`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restarts: bool,
    /// The step that failed. Only the user's next request, or another change, runs it again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

/// The terms on which a failed node is kept.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quarantine {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    pub until: Timestamp,
    pub reason: String,
    pub machine_name: String,
    /// The shared and kept resources that have to stay for it.
    pub uses: Vec<RecordId>,
    /// Whether the cloud has been asked to prolong those of them that end.
    #[serde(rename = "is_provided_for")]
    pub has_extended_leases: bool,
}
