//! What a run is for, and the options that it was given.

use std::collections::BTreeSet;
use std::sync::Arc;

use remuda_core::Timestamp;
use remuda_core::driver::Part;
use remuda_core::spec::{Fleet, Pool, Slot};
use remuda_core::state::{Key, Place};

/// What a run is for. That settles whose goal it works towards, and whether it may buy.
#[derive(Clone, Debug, Default)]
pub enum RunKind {
    /// `up`, `scale` and `down`: brings the whole fleet to the goal that the user has just set.
    #[default]
    Apply,
    /// `up --replace`: the same, and these nodes get new machines.
    Replace(BTreeSet<Slot>),
    /// `extend`, or the removal of a node: carries out the user's new goal, but buys nothing.
    Edit,
    /// A pass of the reconciler that fills empty slots.
    Repair,
    /// A pass that only looks after what exists, as the background keeper's do.
    Maintain,
    Stop(BTreeSet<Slot>),
    Start(BTreeSet<Slot>),
    /// With the volumes' ids.
    DeleteVolumes(BTreeSet<String>),
    /// Creates one resource that no node needs. The goal must have no pools, and be to hold.
    Create(StandaloneResource),
}

/// A resource that is asked for by itself, such as a lease. It goes when its fleet is brought down.
#[derive(Clone, Debug)]
pub struct StandaloneResource {
    pub key: Key,
    pub part: Arc<Part>,
}

impl RunKind {
    pub fn create(cloud: &str, part: Part) -> Self {
        let key = Key { place: Place::Fleet, cloud: cloud.to_owned(), part: part.name.clone() };
        Self::Create(StandaloneResource { key, part: Arc::new(part) })
    }

    /// Whether the user has just asked for the whole fleet.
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

    /// Whether the run has no goal of its own. It takes whichever is stored once it has locked the
    /// fleet, so that it cannot undo a `down`.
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
    /// Whether each old machine is deleted before its replacement is granted.
    pub deletes_first: bool,
    /// The only nodes that may be replaced: those of the plan that the user has agreed to. `None`
    /// if they have agreed to any.
    pub confirmed: Option<BTreeSet<String>>,
    pub secrets: Secrets,
    /// Whether an earlier pass has warned of this ledger's orphans, so that this one need not.
    pub has_warned_of_orphans: bool,
}

/// Whose secrets the variables in a run's environment are taken to be.
#[derive(Clone, Default)]
pub enum Secrets {
    /// The user has chosen the environment for this run.
    #[default]
    OfAnyFleet,
    /// It is that of the `up` of this fleet, and of no later one.
    Of(Arc<Fleet>),
    /// It is that of some other command, where the same names may hold another project's values.
    Unknown,
}

impl RunOptions {
    /// For a request that now follows another's fleet. Its user has not seen that plan, so the
    /// replacements are left to the other command, which runs next.
    pub fn withdraw_consent(&mut self) {
        if self.kind.is_request() {
            (self.confirmed, self.deletes_first) = (Some(BTreeSet::new()), false);
        }
    }

    /// Whether the run may hand a pool's nodes their secrets, as a launch or an update does.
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
