//! Applies `on_failure: keep`: a failed node leaves its slot, and stays for debugging.

use remuda_core::spec::Slot;
use remuda_core::state::{Node, Place, Quarantine, RecordId};
use remuda_core::units::HumanDuration;
use remuda_core::{EventKind, Timestamp};

use crate::model::RunState;

/// Moves a failed node and its own records to a slot that no pool counts.
pub fn quarantine(
    state: &mut RunState,
    slot: Slot,
    quarantine: Quarantine,
    own: &[RecordId],
    now: Timestamp,
) {
    let Some(node) = state.stored.nodes.remove(&slot) else { return };
    let mut moved = Slot { failure: 1, ..slot.regular() };
    while state.stored.nodes.contains_key(&moved) {
        moved.failure += 1;
    }
    for id in own {
        state.stored.records.update(id, |record| record.key.place = Place::Node(moved.clone()));
    }
    for id in &quarantine.uses {
        state.observed.observations.entry(*id).end_changes = Default::default();
    }
    let message = format!(
        "failed: {}\nIt is kept as {moved} for {}, until {:.0}. The first `remuda up` or pass of \
             `up --watch` after that removes it, and `remuda down` does at any time",
        quarantine.reason.trim_end(),
        HumanDuration::new(quarantine.until - now),
        quarantine.until.to_jiff(),
    );
    state.emit(now, EventKind::NodeFailed, &Place::Node(slot.clone()), message);
    let given_up = Some(format!("kept as {moved}: {}", quarantine.reason));
    let attempts = state.attempts.slots.entry(&slot);
    attempts.next_attempt();
    attempts.given_up = given_up;
    state.stored.nodes.insert(moved, Node { quarantine: Some(quarantine), ..node });
}

/// Notes at the end of a run that quarantined nodes' leases were extended or refused, so that later
/// runs do not ask again.
pub fn note_leases_extended(state: &mut RunState) {
    let was_seen = |id: &RecordId| {
        state.stored.records.get(id).is_none_or(|r| state.is_refreshed(&r.key.cloud))
    };
    let nodes = state.stored.nodes.iter();
    let done = nodes.filter(|(_, node)| {
        node.quarantine.as_ref().is_some_and(|quarantine| quarantine.uses.iter().all(was_seen))
    });
    for slot in done.map(|(slot, _)| slot.clone()).collect::<Vec<_>>() {
        state.stored.nodes.update(&slot, |node| {
            node.quarantine.iter_mut().for_each(|quarantine| quarantine.has_extended_leases = true)
        });
    }
}
