//! How one run goes about its goal.

use std::collections::BTreeSet;
use std::sync::Arc;

use remuda_core::Timestamp;
use remuda_core::spec::{Fleet, Pool, Slot};

#[derive(Clone)]
pub struct RunOptions {
    pub adds_nodes: bool,
    /// Whether it is a pass of a repair loop, which sets no goal.
    pub is_following: bool,
    /// Whether to fetch prices that are only to be shown.
    pub wants_prices: bool,
    /// Until when a pool that finds no capacity keeps trying.
    pub waits_until: Option<Timestamp>,
    pub selection: Option<Selection>,
    /// Whether old machines go before their replacements are granted.
    pub deletes_first: bool,
    /// The nodes whose replacement the user was shown. `None` if they agreed to all unseen.
    pub confirmed: Option<BTreeSet<String>>,
    pub secrets: Secrets,
    /// For a copy of the world that shows a plan: every change is decided at once, with no wait.
    pub is_preview: bool,
}

/// Whose secrets the variables in a run's environment are taken to be.
#[derive(Clone)]
pub enum Secrets {
    /// The user has chosen the environment for this run.
    OfAnyFleet,
    /// It is that of the `up` of this fleet, and of no later one.
    Of(Arc<Fleet>),
    /// It is that of some other command, where the same names may hold another project's values.
    Unknown,
}

/// A [`Task`](crate::Task), with its names looked up.
#[derive(Clone)]
pub enum Selection {
    Stop(BTreeSet<Slot>),
    Start(BTreeSet<Slot>),
    Replace(BTreeSet<Slot>),
    DeleteVolumes(BTreeSet<String>),
}

impl Default for RunOptions {
    fn default() -> Self {
        Self {
            adds_nodes: true,
            is_following: false,
            wants_prices: false,
            waits_until: None,
            selection: None,
            deletes_first: false,
            confirmed: None,
            secrets: Secrets::OfAnyFleet,
            is_preview: false,
        }
    }
}

impl RunOptions {
    /// Whether the user has just asked for the whole fleet.
    pub fn is_request(&self) -> bool {
        self.adds_nodes && !self.is_following
    }

    /// For a request that now follows another's fleet. Its user has not seen that plan, so the
    /// replacements are left to the other command, which runs next.
    pub fn withdraw_consent(&mut self) {
        if self.is_request() {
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

    pub fn stops(&self, slot: &Slot) -> bool {
        matches!(&self.selection, Some(Selection::Stop(slots)) if slots.contains(slot))
    }

    pub fn starts(&self, slot: &Slot) -> bool {
        self.is_request()
            || matches!(&self.selection, Some(Selection::Start(slots)) if slots.contains(slot))
    }

    pub fn replaces(&self, slot: &Slot) -> bool {
        matches!(&self.selection, Some(Selection::Replace(slots)) if slots.contains(slot))
    }

    pub fn deletes_volume(&self, id: &str) -> bool {
        matches!(&self.selection, Some(Selection::DeleteVolumes(ids)) if ids.contains(id))
    }
}
