//! A node, and its place in the fleet.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{RecordId, ShapeId, is_default};
use crate::Moment;
use crate::market::Gpus;

/// The place of one node in a fleet. It prints as the node's name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Slot {
    pub pool: String,
    pub index: u32,
    /// From 1, for the failed nodes of this place that are kept for debugging.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failure: u32,
    /// For a replacement that is brought up beside the node that still has this place.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_surge: bool,
}

/// What tells a slot from the others of its pool, and orders them.
pub type Position = (u32, u32, bool);

impl Slot {
    pub fn new(pool: &str, index: u32) -> Self {
        Self::at(pool, (index, 0, false))
    }

    pub fn at(pool: &str, (index, failure, is_surge): Position) -> Self {
        Self { pool: pool.to_owned(), index, failure, is_surge }
    }

    pub fn position(&self) -> Position {
        (self.index, self.failure, self.is_surge)
    }

    /// Whether it is one of those that its pool counts.
    pub fn is_regular(&self) -> bool {
        self.failure == 0 && !self.is_surge
    }

    #[must_use]
    pub fn regular(&self) -> Self {
        Self::new(&self.pool, self.index)
    }

    #[must_use]
    pub fn surge(&self) -> Self {
        Self::at(&self.pool, (self.index, 0, true))
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.pool, self.index)?;
        match self.failure {
            0 if self.is_surge => f.write_str("-new"),
            0 => Ok(()),
            1 => f.write_str("-failed"),
            failure => write!(f, "-failed{failure}"),
        }
    }
}

/// The node that fills a slot. One that is given up leaves this table at once; its records stay
/// until the cloud shows them gone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    /// What it was made from, or last updated to.
    pub shape: ShapeId,
    /// When it first was ready. From then on it may hold the user's work.
    pub ready_at: Option<Moment>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub aside: Option<Aside>,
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
            aside: None,
            peers: None,
            power: None,
            update: None,
            unhealthy: None,
            hardware: None,
        }
    }
}

/// Digests of what a node has been told of the pools that it comes after.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Peers {
    /// Of all their addresses. While these stay, no template has to be filled in.
    pub addresses: u64,
    /// Of the templates that read them and that an update carries out, filled in.
    pub scripts: u64,
    /// The same for those that run only at the first boot.
    pub first_boot: u64,
    /// The pool's `count` that they were filled in with.
    pub pool_size: u32,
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
pub struct Aside {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Moment>,
    pub until: Moment,
    pub reason: String,
    pub machine_name: String,
    /// The shared and kept resources that have to stay for it.
    pub uses: Vec<RecordId>,
    /// Whether the cloud has been asked to prolong those of them that end.
    pub is_provided_for: bool,
}
