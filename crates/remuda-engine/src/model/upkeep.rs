//! The books' side of keeping failed nodes, and of moving the ends of leases and timers.

use remuda_core::driver::{CloudError, ErrorKind, Resource};
use remuda_core::spec::Slot;
use remuda_core::state::{Node, Place, Quarantine, RecordId};
use remuda_core::units::HumanDuration;
use remuda_core::{EventKind, Timestamp};

use super::answers::Received;
use super::memory::EndChanges;
use super::{RunState, describe};

impl RunState {
    /// Moves a node and its own records to a slot that no pool counts.
    pub(super) fn quarantine(
        &mut self,
        slot: Slot,
        quarantine: Quarantine,
        own: &[RecordId],
        now: Timestamp,
    ) {
        let Some(node) = self.stored.nodes.remove(&slot) else { return };
        let mut moved = Slot { failure: 1, ..slot.regular() };
        while self.stored.nodes.contains_key(&moved) {
            moved.failure += 1;
        }
        for id in own {
            self.stored.records.update(id, |record| record.key.place = Place::Node(moved.clone()));
        }
        for id in &quarantine.uses {
            self.memory.observations.entry(*id).or_default().upkeep = Default::default();
        }
        let message = format!(
            "failed: {}\nIt is kept as {moved} for {}, until {:.0}. The first `remuda up` or pass of \
             `up --watch` after that removes it, and `remuda down` does at any time",
            quarantine.reason.trim_end(),
            HumanDuration::new(quarantine.until - now),
            quarantine.until.to_jiff(),
        );
        self.emit(now, EventKind::NodeFailed, &Place::Node(slot.clone()), message);
        let given_up = Some(format!("kept as {moved}: {}", quarantine.reason));
        let attempts = self.memory.slots.entry(&slot);
        attempts.next_attempt();
        attempts.given_up = given_up;
        self.stored.nodes.insert(moved, Node { quarantine: Some(quarantine), ..node });
    }

    /// Notes a lease's end before a limit shortens it.
    pub(super) fn note_own_end(&mut self, id: RecordId) {
        let end = self.resource(id).and_then(|lease| lease.ends_at);
        self.stored.records.update(&id, |lease| lease.own_end = lease.own_end.max(end));
    }

    /// The answer about a timer, or about a lease that was to be shortened. Either is granted whole
    /// or not at all.
    fn end_moved(
        &mut self,
        at: Received,
        id: RecordId,
        asked: Timestamp,
        result: Result<Resource, CloudError>,
    ) {
        let record = self.stored.records[&id].clone();
        let observation = self.memory.observations.entry(id).or_default();
        let (kind, message) = match result {
            Ok(resource) => {
                let end = resource.ends_at.unwrap_or(Resource::NEVER);
                // If it has had no effect, asking again would go on for ever.
                let is_over = !(asked..=asked + Resource::END_PRECISION).contains(&end);
                observation.upkeep = EndChanges { is_over, ..EndChanges::default() };
                observation.call.succeed();
                self.observe_reply(id, resource);
                let change = match end {
                    Resource::NEVER => "no longer ends by itself".to_owned(),
                    end => format!("now ends at {:.0}", end.to_jiff()),
                };
                (EventKind::ResourceChanged, format!("{} {change}", describe(&record)))
            }
            Err(error) if at.fail(&mut observation.call, &error) => return,
            Err(error) => {
                observation.upkeep.is_over = true;
                observation.call.succeed();
                let message = format!("cannot move the end of {}: {error}", describe(&record));
                (EventKind::Warning, message)
            }
        };
        self.emit(at.now, kind, &record.key.place, message);
    }

    /// A refusal fails no node: it goes on working until the reservation ends.
    pub(super) fn end_set(
        &mut self,
        at: Received,
        id: RecordId,
        asked: Timestamp,
        result: Result<Resource, CloudError>,
    ) {
        let Some(record) = self.stored.records.get(&id).cloned() else { return };
        let observation = self.memory.observations.entry(id).or_default();
        let ended = observation.resource.as_ref().and_then(|resource| resource.ends_at);
        let has_timer = observation.resource.as_ref().is_some_and(|it| it.timer.is_some());
        if has_timer || Some(asked) < ended {
            return self.end_moved(at, id, asked, result);
        }
        let upkeep = &mut observation.upkeep;
        let is_first_refusal = upkeep.refused.is_none();
        upkeep.first_requested.get_or_insert(asked);
        match result {
            Ok(resource) => {
                // With no progress, asking again would go on for ever.
                upkeep.is_over = resource.ends_at <= ended;
                upkeep.granted = Some(asked);
                observation.call.succeed();
                let message = format!(
                    "{} now ends at {:.0}",
                    describe(&record),
                    resource.ends_at.unwrap_or(asked).to_jiff()
                );
                if resource.ends_at >= record.own_end {
                    self.stored.records.update(&id, |lease| lease.own_end = None);
                }
                self.observe_reply(id, resource);
                self.emit(at.now, EventKind::ResourceChanged, &record.key.place, message);
            }
            Err(error) => {
                let is_refusal = matches!(
                    error.kind,
                    ErrorKind::Capacity | ErrorKind::Quota | ErrorKind::Invalid | ErrorKind::Denied
                );
                if is_refusal {
                    (upkeep.refused, upkeep.is_over) = (Some(asked), Some(asked) <= ended);
                    observation.call.succeed();
                } else if at.fail(&mut observation.call, &error) {
                    return;
                } else {
                    upkeep.is_over = true;
                }
                if is_first_refusal {
                    let message = format!(
                        "cannot prolong {} until {:.0}: {error}",
                        describe(&record),
                        asked.to_jiff()
                    );
                    self.emit(at.now, EventKind::Warning, &record.key.place, message);
                }
            }
        }
    }

    /// At the end of a run: spares later runs from asking again for what was granted or refused.
    pub fn note_leases_extended(&mut self) {
        let was_seen = |id: &RecordId| {
            self.stored.records.get(id).is_none_or(|r| self.is_refreshed(&r.key.cloud))
        };
        let nodes = self.stored.nodes.iter();
        let done = nodes.filter(|(_, node)| {
            node.quarantine.as_ref().is_some_and(|quarantine| quarantine.uses.iter().all(was_seen))
        });
        for slot in done.map(|(slot, _)| slot.clone()).collect::<Vec<_>>() {
            self.stored.nodes.update(&slot, |node| {
                node.quarantine
                    .iter_mut()
                    .for_each(|quarantine| quarantine.has_extended_leases = true)
            });
        }
    }
}
