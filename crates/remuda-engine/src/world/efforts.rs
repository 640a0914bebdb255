//! This run's attempts to fill each slot.

use std::collections::BTreeMap;
use std::time::Duration;

use remuda_core::Moment;
use remuda_core::state::{Position, Slot};

use super::retry::Retry;

/// The attempt to fill one slot.
#[derive(Clone, Default)]
pub struct Effort {
    pub launch: Launch,
    pub losses: u32,
    /// Why this run has stopped trying.
    pub given_up: Option<String>,
}

/// The part of an effort that starts afresh with each node.
#[derive(Clone, Default)]
pub struct Launch {
    /// When it was free to start. Its `timeout` runs from here.
    pub started: Option<Moment>,
    pub probe: Retry,
    pub passed: bool,
    pub not_yet: Option<String>,
    pub broken: Option<String>,
    pub was_sampled: bool,
    pub idle_for: Option<Duration>,
}

/// By pool and then by position, so that a search compares numbers and not names.
#[derive(Clone, Default)]
pub struct Efforts(BTreeMap<String, BTreeMap<Position, Box<Effort>>>);

impl Efforts {
    pub fn get(&self, slot: &Slot) -> Option<&Effort> {
        Some(self.0.get(&slot.pool)?.get(&slot.position())?)
    }

    pub fn get_mut(&mut self, slot: &Slot) -> Option<&mut Effort> {
        Some(self.0.get_mut(&slot.pool)?.get_mut(&slot.position())?)
    }

    /// A slot's effort, begun if it has none.
    pub fn entry(&mut self, slot: &Slot) -> &mut Effort {
        self.0.entry(slot.pool.clone()).or_default().entry(slot.position()).or_default()
    }

    pub fn given_up(&self) -> impl Iterator<Item = Slot> {
        self.0.iter().flat_map(|(pool, efforts)| {
            let given_up = efforts.iter().filter(|(_, effort)| effort.given_up.is_some());
            given_up.map(|(position, _)| Slot::at(pool, *position))
        })
    }

    pub fn resume_all(&mut self) {
        let efforts = self.0.values_mut().flat_map(BTreeMap::values_mut);
        efforts.for_each(|effort| effort.given_up = None);
    }
}
