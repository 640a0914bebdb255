//! What this run has tried for each slot and each pool, and what came of it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use remuda_core::driver::{CloudError, Health};
use remuda_core::spec::{Position, Slot};
use remuda_core::state::{Key, Record, RecordId};
use remuda_core::{Timestamp, Token};

use super::Retry;
use crate::market::{CandidateRef, UnavailableOffering};

/// Enough for a mistyped `start` to end.
const TIME_TO_FAIL: Duration = Duration::from_millis(500);

#[derive(Clone, Default)]
pub struct Attempts {
    pub slots: Slots,
    pub pools: BTreeMap<String, PoolAttempts>,
    pub creates: BTreeMap<Key, Retry>,
    /// The parts that cannot be had in this run.
    pub refusals: BTreeMap<Key, CloudError>,
    /// The tokens of the creates that are not worth sending again.
    pub used_tokens: BTreeSet<Token>,
    /// Creates in doubt whose results can no longer be recognised, and why.
    pub untraceable: Vec<(Record, String)>,
    pub has_sent_changes: bool,
    /// The machines of launches that have failed. One that was never granted leaves with its record.
    pub failed_launches: BTreeSet<RecordId>,
    /// The limit that has turned the goal to down.
    pub expired: Option<String>,
    /// Whether health checks were cut short, so that a node without a verdict may be unhealthy.
    pub are_checks_cut_short: bool,
}

impl Attempts {
    pub fn slot(&self, slot: &Slot) -> Option<&SlotAttempts> {
        self.slots.get(slot)
    }

    pub fn rollout(&self, pool: &str) -> Option<&Rollout> {
        Some(&self.pools.get(pool)?.rollout)
    }

    /// The replacement of a slot's node that is under way.
    pub fn replacement(&self, slot: &Slot) -> Option<&Replacement> {
        self.rollout(&slot.pool)?.active.get(&slot.index)
    }

    /// The answer that rules something out for a pool, if there is one.
    pub fn refusal_of(
        &self,
        pool: &str,
        candidate_ref: CandidateRef,
    ) -> Option<&UnavailableOffering> {
        self.pools.get(pool)?.unavailable.iter().find(|offering| offering.covers(candidate_ref))
    }
}

/// The attempt to fill one slot, and to keep its node fit.
#[derive(Clone, Default)]
pub struct SlotAttempts {
    pub attempt: Attempt,
    /// Rises with each fresh `attempt`, so that a late answer to an earlier one is ignored.
    pub round: u32,
    pub checks: Checks,
    pub losses: u32,
    /// Why this run has stopped trying.
    pub given_up: Option<String>,
    /// What this run has done to the slot's node already, and does only once.
    pub was_replaced: bool,
    pub has_changed_power: bool,
    pub was_updated: bool,
    /// Whether the node became unhealthy in this run. `on_unhealthy` waits for the next.
    pub became_unhealthy: bool,
}

impl SlotAttempts {
    /// Begins a fresh launch, with a whole `timeout` of its own. Returns the one before.
    pub fn next_attempt(&mut self) -> Attempt {
        self.round += 1;
        self.checks = Checks::default();
        std::mem::take(&mut self.attempt)
    }
}

/// The part of an effort that starts afresh with each boot, update, stop or start.
#[derive(Clone, Default)]
pub struct Attempt {
    /// When it was free to start. Its `timeout` runs from here.
    pub started: Option<Timestamp>,
    pub probe: Retry,
    /// Whether an update's steps have passed, with its `ready` check still to come.
    pub has_run_steps: bool,
    pub passed: bool,
    pub not_yet: Option<String>,
    pub broken: Option<String>,
    pub awaits_secrets: bool,
    /// The call that hands over an update, or that stops or starts the machine.
    pub change: Retry,
    /// How often that call was accepted, and when it first was.
    pub accepted: u32,
    pub first_accepted: Option<Timestamp>,
    /// Why it will not be made again.
    pub refusal: Option<CloudError>,
    pub was_sampled: bool,
    pub idle_for: Option<Duration>,
}

/// This run's health checks of a node.
#[derive(Clone, Default)]
pub struct Checks {
    pub call: Retry,
    pub began: Option<Timestamp>,
    pub failures: u32,
    pub last: Option<Health>,
    /// Whether `last` is the verdict.
    pub are_over: bool,
    /// Whether the node has just booted or been updated. Its `start` may fail until its peers are
    /// up, so these checks wait for them, and allow for more failures.
    pub follow_a_launch: bool,
}

impl Checks {
    /// For a node that has just been found ready.
    pub fn passed() -> Self {
        Self { last: Some(Health::Healthy), are_over: true, ..Self::default() }
    }

    /// For one whose `start` has just been launched.
    pub fn after_launch(now: Timestamp) -> Self {
        let mut checks = Self { follow_a_launch: true, ..Self::default() };
        checks.call.not_before = now + TIME_TO_FAIL;
        checks
    }
}

/// By pool and then by position, so that a search compares numbers and not names.
#[derive(Clone, Default)]
pub struct Slots(BTreeMap<String, BTreeMap<Position, Box<SlotAttempts>>>);

impl Slots {
    pub fn get(&self, slot: &Slot) -> Option<&SlotAttempts> {
        Some(self.0.get(&slot.pool)?.get(&slot.position())?)
    }

    pub fn get_mut(&mut self, slot: &Slot) -> Option<&mut SlotAttempts> {
        Some(self.0.get_mut(&slot.pool)?.get_mut(&slot.position())?)
    }

    /// A slot's effort, begun if it has none.
    pub fn entry(&mut self, slot: &Slot) -> &mut SlotAttempts {
        self.0.entry(slot.pool.clone()).or_default().entry(slot.position()).or_default()
    }

    pub fn given_up(&self) -> impl Iterator<Item = Slot> {
        self.0.iter().flat_map(|(pool, slots)| {
            let given_up = slots.iter().filter(|(_, attempts)| attempts.given_up.is_some());
            given_up.map(|(position, _)| Slot::at(pool, *position))
        })
    }

    pub fn all_mut(&mut self) -> impl Iterator<Item = &mut SlotAttempts> {
        self.0.values_mut().flat_map(BTreeMap::values_mut).map(Box::as_mut)
    }
}

#[derive(Clone, Default)]
pub struct PoolAttempts {
    /// What has failed, in the order of the attempts.
    pub unavailable: Vec<UnavailableOffering>,
    /// When it tries them again, and the pauses so far.
    pub retry_at: Option<Timestamp>,
    pub waiting: Retry,
    /// Why it gains no more nodes.
    pub stopped: Option<String>,
    /// When many of its nodes seem lost at once: the time from which a listing confirms that.
    pub loss_confirmation: Option<Timestamp>,
    pub rollout: Rollout,
}

/// This run's replacements of a pool's ready nodes.
#[derive(Clone, Default)]
pub struct Rollout {
    /// Those under way, by the node's index.
    pub active: BTreeMap<u32, Replacement>,
    pub finished: u32,
    /// After a failure no further one begins.
    pub has_failed: bool,
}

#[derive(Clone, Debug)]
pub struct Replacement {
    pub reason: String,
    /// Why the old machine goes before the new one is granted, if it does.
    pub deletes_first: Option<String>,
    pub is_old_removed: bool,
}
