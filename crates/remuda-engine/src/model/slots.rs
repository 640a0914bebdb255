//! This run's attempts to fill each slot.

use std::collections::BTreeMap;
use std::time::Duration;

use remuda_core::Timestamp;
use remuda_core::driver::{CloudError, Health};
use remuda_core::spec::{Position, Slot};

use super::retry::Retry;

/// Enough for a mistyped `start` to end.
const TIME_TO_FAIL: Duration = Duration::from_millis(500);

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
