//! The changes to a run's state that the planner can decide on.

use remuda_core::driver::{CloudError, Lifetime, Resource};
use remuda_core::market::Money;
use remuda_core::spec::{Peers, Slot};
use remuda_core::state::{Key, PowerState, Quarantine, RecordId, ShapeId, UpdateState};
use remuda_core::{Timestamp, Token};

use crate::market::Candidate;
use crate::model::Replacement;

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
    BeginAttempt(Slot),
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

impl Decision {
    /// The slot of the node that it changes.
    pub fn slot(&self) -> Option<&Slot> {
        match self {
            Self::CreateNode(slot, ..)
            | Self::BeginAttempt(slot)
            | Self::MarkReady(slot, ..)
            | Self::Terminate(slot, ..)
            | Self::SetPower(slot, ..)
            | Self::FailPowerChange(slot, ..)
            | Self::SetHealth(slot, ..)
            | Self::BeginUpdate(slot, ..)
            | Self::EndUpdate(slot, ..)
            | Self::FailChange(slot, ..)
            | Self::NotePeers(slot, ..)
            | Self::GiveUpRepair(slot, ..) => Some(slot),
            _ => None,
        }
    }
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
