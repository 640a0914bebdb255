//! Which nodes the planner has to check, so that a plan costs in proportion to what has changed.
//!
//! `apply` notes each change here. Once nothing is left to decide, `plan::agenda` says when each
//! node is next due, and removes those that need no check until they change again.

use std::collections::BTreeMap;

use remuda_core::spec::Slot;
use remuda_core::state::Place;
use remuda_core::{Name, Timestamp};

/// When the planner next has to decide about a node. Until then it only schedules its calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Due {
    /// It has changed, or what is decided about it depends on other nodes.
    Now,
    At(Timestamp),
    /// Only when it changes.
    OnChange,
}

/// The nodes that are due, by pool and index. An entry covers all slots with that pool and index,
/// since a node, its replacement and its quarantined predecessors depend on one another. Shared
/// records are checked in every plan.
#[derive(Clone, Default)]
pub struct Agenda {
    /// `None` after a change that may concern any node, and at the start of a run.
    entries: Option<BTreeMap<Name, BTreeMap<u32, Due>>>,
}

impl Agenda {
    pub fn touch_all(&mut self) {
        self.entries = None;
    }

    pub fn touch_slot(&mut self, slot: &Slot) {
        if self.entries.is_some() {
            self.set(&slot.pool, slot.index, Some(Due::Now));
        }
    }

    /// Makes the node at a place due. A change to a shared resource makes every node due.
    pub fn touch(&mut self, place: &Place) {
        match place.slot() {
            Some(slot) => self.touch_slot(slot),
            None => self.touch_all(),
        }
    }

    /// Whether the node at a place, or a shared resource, may have changed since the last plan.
    pub fn is_touched(&self, place: &Place) -> bool {
        let Some((pools, slot)) = self.entries.as_ref().zip(place.slot()) else { return true };
        pools.get(&slot.pool).and_then(|it| it.get(&slot.index)) == Some(&Due::Now)
    }

    /// Each entry's pool, index and due time. `None` means that every node is due.
    pub fn entries(&self) -> Option<impl Iterator<Item = (&str, u32, Due)>> {
        let pools = self.entries.as_ref()?.iter();
        Some(
            pools.flat_map(|(pool, all)| {
                all.iter().map(|(index, due)| (pool.as_str(), *index, *due))
            }),
        )
    }

    /// Stores when each node that was due is next due. `None` removes its entry.
    pub fn update(&mut self, verdicts: Vec<(Slot, Option<Due>)>) {
        self.entries.get_or_insert_default();
        verdicts.into_iter().for_each(|(slot, due)| self.set(&slot.pool, slot.index, due));
    }

    fn set(&mut self, pool: &str, index: u32, due: Option<Due>) {
        let pools = self.entries.get_or_insert_default();
        match (pools.get_mut(pool), due) {
            (Some(entries), Some(due)) => _ = entries.insert(index, due),
            (Some(entries), None) => _ = entries.remove(&index),
            (None, _) => {
                _ = pools.insert(pool.into(), due.map(|due| (index, due)).into_iter().collect())
            }
        }
    }
}
