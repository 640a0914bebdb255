//! The planner: pure functions from a world and the time to what should happen next.
//!
//! [`decide`] returns changes to the books, and is repeated until it has none. [`schedule`] then
//! returns the calls whose inputs are ready. Neither remembers anything, so a plan made after a
//! crash is as good as the one before it.

pub mod addresses;
mod building;
mod catalogues;
mod containers;
mod deleting;
pub mod disruption;
pub mod ends;
mod hardware;
pub mod health;
mod index;
mod limits;
pub mod listing;
mod nodes;
pub mod placing;
mod power;
mod quarantine;
mod rates;
mod records;
mod renewal;
mod rollout;
mod standalone;
mod task;
pub mod updates;
pub mod view;
pub mod volumes;

use std::collections::BTreeMap;
use std::sync::Arc;

use remuda_core::driver::{CloudError, Inputs, Lifetime, Part, Power, Resource};
use remuda_core::market::Money;
use remuda_core::spec::{Peers, Slot};
use remuda_core::state::{Key, PowerState, Quarantine, RecordId, ShapeId, UpdateState};
use remuda_core::{Timestamp, Token};

use crate::market::Candidate;
use crate::model::{Mode, Replacement, RunState};

pub use disruption::POOL_REMOVED;
pub use limits::{alarm, limit_reached};
pub use placing::Placing;
pub use task::{Task, check_deletable};
pub use view::{NodeView, PartPhase, View};

#[derive(Clone, Debug)]
pub enum Decision {
    /// Draw the blueprint of a pool's candidate, whose turn has come.
    BuildConfig(String, Candidate),
    /// A pool has nothing left to try. Pause, but not past this time, and then...
    WaitForCapacity(String, Timestamp),
    /// ...try again what may have passed.
    RetryUnavailable(String),
    /// The limits start to count.
    BeginTerm,
    EndTerm,
    /// Want again the nodes that were removed as idle.
    RefillIdleSlots,
    WarnOfSpend {
        spent: Money,
        total: Money,
    },
    /// A limit is reached: the goal is now down.
    Expire(String),
    /// Fill an empty slot with a node of this shape.
    CreateNode(Slot, ShapeId),
    /// Nothing holds the node back any more, so its time starts to run.
    Start(Slot),
    /// With its disks.
    MarkReady(Slot, Vec<RecordId>),
    /// Empty the slot.
    Terminate(Slot, Removal),
    /// So many of a pool's nodes seem lost that a listing from this time on has to confirm it.
    ConfirmLosses(String, usize, Timestamp),
    BeginReplacement(Slot, Replacement),
    /// Move a replacement, with these records of its own, into its predecessor's slot.
    Promote(Slot, Vec<RecordId>),
    EndReplacement(Slot),
    /// Replace no more of a pool's nodes in this run.
    FailRollout(String),
    SetPower(Slot, Option<PowerState>),
    /// A stop or a start has failed, for this reason, and leaves the node in this state.
    FailPowerChange(Slot, Option<PowerState>, String),
    /// What is wrong with a ready node, if anything.
    SetHealth(Slot, Option<String>),
    /// With the reason.
    BeginUpdate(Slot, UpdateState, String),
    /// The node has this shape and these peers now.
    EndUpdate(Slot, ShapeId, Option<Peers>),
    FailChange(Slot, UpdateFailure),
    /// Addresses have changed, but none that the node reads.
    NotePeers(Slot, Peers),
    /// Record a disk that came with this machine as the part of this name.
    RecordVolume(RecordId, String, Box<Resource>),
    /// A volume's `keep` has changed.
    SetLifetime(RecordId, Lifetime),
    /// A kept volume no longer holds its place to its cloud.
    Supersede(RecordId),
    /// A disk that no blueprint has stays, since it may hold work.
    Spare(RecordId),
    /// What was spared stays only as far as nodes need it.
    Unspare(RecordId),
    /// Keep a failed node, with these records of its own, and empty its slot.
    Quarantine(Slot, Quarantine, Vec<RecordId>),
    /// Stop mending a ready node, and leave it as it is.
    GiveUpRepair(Slot, String),
    StopPool(String, String),
    /// Stop asking for a part.
    Refuse(Key, CloudError),
    MarkForDeletion(RecordId),
    /// A container is needed again, or for longer, so it stays for this lifetime.
    CancelDeletion(RecordId, Lifetime),
    /// A borrowed container is no longer needed. It leaves the books, and stays in the cloud.
    Release(RecordId),
    /// Stop trying to delete it.
    GiveUpDeletion(RecordId, String),
    /// The cloud has shown that it is gone, or that it never was.
    Forget(RecordId),
    /// Tell the user why the run is waiting, and until when.
    ExplainDoubt(Token, Timestamp),
}

/// A node's removal, and what becomes of its records.
#[derive(Clone, Debug)]
pub struct Removal {
    pub cause: Cause,
    pub to_delete: Vec<RecordId>,
    pub spared: Vec<RecordId>,
}

/// Why an update, or the boot after a start, has come to nothing.
#[derive(Clone, Debug)]
pub enum UpdateFailure {
    /// The node tried. Another try would fail alike.
    Failed(String),
    /// The update did not reach it. The next run tries again.
    Undelivered(String),
}

/// Why a node is retired. It decides what fills the slot next.
#[derive(Clone, Debug)]
pub enum Cause {
    Unwanted(&'static str),
    /// Its slot stays empty.
    Idle(String),
    /// Another takes its place.
    Drifted(String),
    /// Through no fault of its own: an interrupt, or a failure elsewhere in its pool.
    Withdrawn(String),
    /// Its machine went behind our back, or stopped before it was ready. It is replaced once.
    Lost(String),
    /// The cloud would not or could not make its machine, or another part.
    Refused {
        error: CloudError,
        of_machine: bool,
    },
    /// It ran, but did not become ready. Another would fail alike.
    Broken(String),
}

impl Cause {
    pub fn reason(&self) -> &str {
        match self {
            Self::Unwanted(reason) => reason,
            Self::Refused { error, .. } => &error.message,
            Self::Drifted(reason)
            | Self::Idle(reason)
            | Self::Withdrawn(reason)
            | Self::Lost(reason)
            | Self::Broken(reason) => reason,
        }
    }
}

/// One call to make.
#[derive(Clone, Debug)]
pub struct Step {
    pub cloud: String,
    pub operation: Operation,
}

#[derive(Clone, Debug)]
pub enum Operation {
    SignIn,
    Catalogue,
    /// Ask what GPUs a shape's named type has.
    Describe(ShapeId),
    List(&'static str),
    Create(Batch),
    Adjust {
        kind: &'static str,
        record: RecordId,
        settings: BTreeMap<String, String>,
    },
    SetEnd {
        kind: &'static str,
        record: RecordId,
        end: Timestamp,
        settings: BTreeMap<String, String>,
    },
    Delete {
        kind: &'static str,
        records: Vec<RecordId>,
    },
    NodeCall {
        slot: Slot,
        machine: RecordId,
        action: NodeAction,
    },
}

/// What a call about one node is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeAction {
    /// Whether it has become ready.
    Probe,
    /// Whether an update's steps have passed.
    Steps,
    /// Whether it still is ready.
    Health,
    Update,
    Power(Power),
    /// How long it has been idle.
    SampleIdle,
}

impl Operation {
    pub fn changes_something(&self) -> bool {
        matches!(
            self,
            Self::Create(_)
                | Self::Adjust { .. }
                | Self::SetEnd { .. }
                | Self::Delete { .. }
                | Self::NodeCall { action: NodeAction::Update | NodeAction::Power(_), .. }
        )
    }
}

/// Like parts that one request creates.
#[derive(Clone, Debug)]
pub struct Batch {
    pub part: Arc<Part>,
    /// Whether it must wait for other creates of its kind.
    pub serial: bool,
    pub pool: String,
    pub keys: Vec<Key>,
    pub inputs: Inputs,
    pub settings: BTreeMap<String, String>,
    /// For a repeat of a request that got no clear answer: its token and its records.
    pub again: Option<(Token, Vec<RecordId>)>,
}

#[derive(Debug, Default)]
pub struct Schedule {
    pub steps: Vec<Step>,
    /// When to plan again if no answer comes first. With no steps, no calls in flight and no
    /// such time, the run is over.
    pub wake: Option<Timestamp>,
    /// When a limit calls for planning again, should the run last that long.
    pub alarm: Option<Timestamp>,
}

impl Schedule {
    fn push(&mut self, cloud: &str, operation: Operation) {
        self.steps.push(Step { cloud: cloud.to_owned(), operation });
    }

    fn node_call(&mut self, node: &NodeView, action: NodeAction) {
        if let Some(machine) = node.machine() {
            self.push(
                &node.config.cloud,
                Operation::NodeCall { slot: node.slot.clone(), machine, action },
            );
        }
    }

    pub fn wake_at(&mut self, at: Timestamp) {
        self.wake = Some(self.wake.map_or(at, |wake| wake.min(at)));
    }

    /// Whether `at` has come. If not, plans to wake for it.
    fn is_due(&mut self, at: Timestamp, now: Timestamp) -> bool {
        if at > now {
            self.wake_at(at);
        }
        at <= now
    }
}

/// Nodes come first: a record is condemned only once it is clear that no successor needs it.
pub fn decide(state: &RunState, now: Timestamp) -> Vec<Decision> {
    let view = View::new(state, now);
    if let Some(decision) = standalone::decide(&view).or_else(|| limits::decide(&view)) {
        return vec![decision];
    }
    let about_volumes = volumes::decide(&view);
    if !about_volumes.is_empty() {
        return about_volumes;
    }
    let about_nodes = if state.manages_nodes() { nodes::decide(&view) } else { Vec::new() };
    if !about_nodes.is_empty() {
        return about_nodes;
    }
    let about_containers = containers::decide(&view);
    if about_containers.is_empty() { records::decide(&view) } else { about_containers }
}

/// Deletes come first, so that they get the first of a scarce allowance of calls.
pub fn schedule(state: &RunState, now: Timestamp) -> Schedule {
    let view = View::new(state, now);
    let mut schedule = Schedule { alarm: alarm(&view), ..Schedule::default() };
    let mut waits = listing::Waits::default();
    deleting::schedule(&view, &mut schedule, &mut waits);
    volumes::schedule(&view, &mut schedule, &mut waits);
    disruption::schedule(&view, &mut waits);
    if state.manages_nodes() && state.mode == Mode::Converge {
        building::schedule(&view, &mut schedule, &mut waits);
        health::schedule(&view, &mut schedule);
        limits::schedule_samples(&view, &mut schedule);
    }
    // A rollback lowers the rate, and would otherwise leave ends that come too soon.
    if state.manages_nodes() {
        renewal::schedule(&view, &mut schedule);
    }
    standalone::schedule(&view, &mut schedule, &mut waits);
    listing::schedule_polls(&view, &mut schedule, waits);
    listing::schedule_refresh(state, now, &mut schedule);
    catalogues::schedule(&view, &mut schedule);
    hardware::schedule(&view, &mut schedule);
    schedule
}

/// Only the calls that take a first look at each cloud.
pub fn refresh(state: &RunState, now: Timestamp) -> Schedule {
    let mut schedule = Schedule::default();
    listing::schedule_refresh(state, now, &mut schedule);
    catalogues::schedule(&View::new(state, now), &mut schedule);
    schedule
}

/// Only the health checks, for a command that changes nothing.
pub fn checks(state: &RunState, now: Timestamp) -> Schedule {
    let mut schedule = Schedule::default();
    health::schedule(&View::new(state, now), &mut schedule);
    schedule
}
