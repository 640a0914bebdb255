//! The phases of a node and of a record. Both are derived, and never stored.

use remuda_core::state::{Node, PowerState, StopCause};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodePhase {
    /// It has never been ready, so it holds no work, and a failure may remove it.
    Launching,
    /// Its machine runs. Health is tracked apart from the phase.
    Ready,
    Updating,
    /// A step of its update has failed. It runs, between its old shape and its new one.
    UpdateFailed,
    Stopping(StopCause),
    Stopped(StopCause),
    /// Its machine is to be started. A failure returns it to `Stopped` with this cause.
    Starting(StopCause),
    /// Its machine runs again, and has yet to pass its checks.
    Booting,
    /// Its launch failed, and `on_failure: keep` leaves it running outside its slot for a while.
    Quarantined,
}

impl NodePhase {
    pub fn of(node: &Node) -> Self {
        match (node.power, &node.update) {
            _ if node.quarantine.is_some() => Self::Quarantined,
            _ if node.ready_at.is_none() => Self::Launching,
            (Some(PowerState::Stopping(cause)), _) => Self::Stopping(cause),
            (Some(PowerState::Stopped(cause)), _) => Self::Stopped(cause),
            (Some(PowerState::Starting(cause)), _) => Self::Starting(cause),
            (Some(PowerState::Booting), _) => Self::Booting,
            (None, Some(update)) if update.failure.is_some() => Self::UpdateFailed,
            (None, Some(_)) => Self::Updating,
            (None, None) => Self::Ready,
        }
    }

    /// Whether the node has been ready, and its machine should be running now.
    pub fn is_running(self) -> bool {
        matches!(self, Self::Ready | Self::Updating | Self::UpdateFailed | Self::Booting)
    }

    /// The legal transitions, which debug builds check at every decision. A node can be removed in
    /// any phase.
    pub fn may_become(self, next: Self) -> bool {
        use NodePhase::{
            Booting, Launching, Quarantined, Ready, Starting, Stopped, Stopping, UpdateFailed,
            Updating,
        };
        self == next
            || match self {
                Launching => matches!(next, Ready | Quarantined),
                Ready => matches!(next, Updating | Stopping(_) | Stopped(_)),
                Updating | UpdateFailed | Booting => {
                    matches!(next, Ready | Updating | UpdateFailed | Stopping(_) | Stopped(_))
                }
                // A stop that fails leaves the node as it was.
                Stopping(_) => matches!(next, Stopped(_) | Ready | Updating | UpdateFailed),
                Stopped(_) => matches!(next, Starting(_) | Booting | Stopping(_)),
                Starting(_) => matches!(next, Booting | Stopped(_) | Stopping(_)),
                Quarantined => false,
            }
    }
}

/// Where a record is in its life, derived from the record, its intent and the latest listing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordPhase {
    /// Its create has been sent, or is about to be.
    Requested,
    /// Its create got no clear answer, so the resource may exist.
    InDoubt,
    /// Its create is over, and made nothing.
    NeverCreated,
    /// The cloud has given its id.
    Exists,
    /// It has outlived a node that was lost or failed, and is not deleted.
    Spared,
    /// It is marked for deletion, and may still exist.
    Deleting,
    /// The cloud has shown that it no longer exists.
    Gone,
}
