//! What a run is for, and the options that it was given.

use std::collections::BTreeSet;
use std::sync::Arc;

use remuda_core::Timestamp;
use remuda_core::driver::Part;
use remuda_core::spec::{Fleet, Pool, Slot};
use remuda_core::state::{Key, Place};

/// What a run is for. It determines which goal the run follows, and whether it may buy.
#[derive(Clone, Debug, Default)]
pub enum RunKind {
    /// `up`, `scale` and `down`: brings the whole fleet to the goal that the user has just set.
    #[default]
    Apply,
    /// `up --replace`: like `Apply`, and these nodes get new machines.
    Replace(BTreeSet<Slot>),
    /// `extend`, or the removal of a node: applies the user's new goal, but buys nothing.
    Edit,
    /// A pass of the reconciler that fills empty slots.
    Repair,
    /// A pass that only maintains what exists, as the background keeper's passes do.
    Maintain,
    Stop(BTreeSet<Slot>),
    Start(BTreeSet<Slot>),
    /// Deletes the volumes with these ids.
    DeleteVolumes(BTreeSet<String>),
    /// Creates one resource that no node needs. The goal must have no pools, and
    /// [`Aim::Hold`](remuda_core::state::Aim::Hold).
    Create(StandaloneResource),
}

/// A resource that is requested on its own, such as a lease. `down` deletes it with its fleet.
#[derive(Clone, Debug)]
pub struct StandaloneResource {
    pub key: Key,
    pub part: Arc<Part>,
}

impl RunKind {
    pub fn create(cloud: &str, part: Part) -> Self {
        let key = Key { place: Place::Fleet, cloud: cloud.into(), part: part.name.as_str().into() };
        Self::Create(StandaloneResource { key, part: Arc::new(part) })
    }

    /// Whether the run is a user's request that covers the whole fleet.
    pub fn is_request(&self) -> bool {
        matches!(self, Self::Apply | Self::Replace(_) | Self::Create(_))
    }

    /// Whether the run is a pass of the reconciler.
    pub fn is_pass(&self) -> bool {
        matches!(self, Self::Repair | Self::Maintain)
    }

    /// Whether the run is only about the nodes or the volumes that it names.
    pub fn is_targeted(&self) -> bool {
        matches!(self, Self::Stop(_) | Self::Start(_) | Self::DeleteVolumes(_))
    }

    /// Whether the run has no goal of its own. It uses the one that is stored once it has locked
    /// the fleet, so that it cannot undo a `down`.
    pub fn follows_stored_goal(&self) -> bool {
        self.is_pass() || self.is_targeted()
    }

    pub fn adds_nodes(&self) -> bool {
        self.is_request() || matches!(self, Self::Repair)
    }

    pub fn stops(&self, slot: &Slot) -> bool {
        matches!(self, Self::Stop(slots) if slots.contains(slot))
    }

    pub fn starts(&self, slot: &Slot) -> bool {
        self.is_request() || matches!(self, Self::Start(slots) if slots.contains(slot))
    }

    pub fn replaces(&self, slot: &Slot) -> bool {
        matches!(self, Self::Replace(slots) if slots.contains(slot))
    }

    pub fn deletes_volume(&self, id: &str) -> bool {
        matches!(self, Self::DeleteVolumes(ids) if ids.contains(id))
    }
}

#[derive(Clone, Default)]
pub struct RunOptions {
    pub kind: RunKind,
    /// Whether to fetch prices that are only to be shown.
    pub wants_prices: bool,
    /// Until when a pool that finds no capacity keeps trying.
    pub waits_until: Option<Timestamp>,
    /// Whether each old machine is deleted before its replacement is created.
    pub deletes_first: bool,
    /// The only nodes that may be replaced: those in the plan that the user confirmed. `None`
    /// allows any.
    pub confirmed: Option<BTreeSet<String>>,
    pub secrets: Secrets,
    /// Whether an earlier pass has warned of this ledger's orphans, so that this one need not.
    pub has_warned_of_orphans: bool,
}

/// Which fleets may take their secrets from this run's environment variables.
#[derive(Clone, Default)]
pub enum Secrets {
    /// Any fleet: the user chose the environment for this run.
    #[default]
    OfAnyFleet,
    /// Only this spec: the environment is that of its `up`, and not of a later one.
    Of(Arc<Fleet>),
    /// None: the environment is another command's, and may hold another project's values.
    Unknown,
}

impl RunOptions {
    /// Cancels the user's confirmation when their request comes to follow another command's goal.
    /// They have not seen that plan, so replacements are left to the other command, which runs
    /// next.
    pub fn withdraw_consent(&mut self) {
        if self.kind.is_request() {
            (self.confirmed, self.deletes_first) = (Some(BTreeSet::new()), false);
        }
    }

    /// Whether the run may give a pool's nodes their secrets, as a launch or an update does.
    pub fn may_provision(&self, name: &str, pool: &Pool) -> bool {
        match &self.secrets {
            Secrets::OfAnyFleet => true,
            Secrets::Of(fleet) if fleet.pools.get(name).is_some_and(|it| **it == *pool) => true,
            _ => !pool.has_secret_in_environment(),
        }
    }

    pub fn waits_for_capacity(&self, now: Timestamp) -> bool {
        self.waits_until.is_some_and(|until| now < until)
    }
}
