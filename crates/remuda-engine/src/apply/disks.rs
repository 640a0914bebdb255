//! Applies decisions about disks: those that came with a machine, and those that outlive one.

use remuda_core::driver::{Feature, Lifetime, Resource};
use remuda_core::state::{Key, Record, RecordId};
use remuda_core::{EventKind, Timestamp};

use super::{listings, meters};
use crate::model::{RunState, describe};

/// Gives a disk that came with a machine a record of its own, as the part of this name.
pub fn record_volume(
    state: &mut RunState,
    machine: RecordId,
    part: String,
    disk: Resource,
    now: Timestamp,
) {
    let machine = state.stored.records[&machine].clone();
    let Some(kind) = state.desired.disk_kind_of(&machine) else { return };
    let listing = state.observed.listing_mut(&machine.key.cloud, kind);
    let listed = listing.last.map(|(started, _)| started);
    listing
        .attached
        .entry(machine.id.clone().unwrap_or_default())
        .or_default()
        .retain(|it| it.id != disk.id);
    let is_blank = !machine.to_delete && !state.stored.has_ready_node(&machine.key.place);
    let record = Record::new(
        Key { part: part.into(), ..machine.key },
        kind,
        Lifetime::Machine,
        machine.token,
        machine.since,
    );
    let id = state.add_record(Record {
        id: Some(disk.id.clone()),
        member: machine.member,
        is_blank,
        ..record
    });
    listings::observe_response(state, id, disk);
    meters::update_meters(state, id, now);
    state.observed.observations.entry(id).last_listed = listed;
}

pub fn set_lifetime(state: &mut RunState, id: RecordId, lifetime: Lifetime, now: Timestamp) {
    state.stored.records.update(&id, |disk| (disk.lifetime, disk.is_spared) = (lifetime, false));
    let disk = state.stored.records[&id].clone();
    let fate = if lifetime == Lifetime::Kept { "is kept" } else { "goes with its node" };
    state.emit(
        now,
        EventKind::ResourceChanged,
        &disk.key.place,
        format!("{} {fate} from now on", describe(&disk)),
    );
}

/// Notes that a machine or a disk went without our delete, so that it is not deleted if it
/// reappears.
pub fn note_loss(state: &mut RunState, id: RecordId) {
    let record = &state.stored.records[&id];
    if let Some(lost) =
        record.id.clone().filter(|_| state.is_machine(record) || state.desired.is_disk(record))
    {
        state.stored.intents.update(&record.token, |intent| intent.lost.push(lost));
    }
}

/// Spares a record. A spared volume passes to the next node, unless that machine brings its own.
pub fn spare(state: &mut RunState, id: RecordId, now: Timestamp) {
    let record = &state.stored.records[&id].clone();
    if state.desired.is_disk(record) && !record.is_spared {
        let message = format!("{} is spared, since it may hold work", describe(record));
        state.emit(now, EventKind::ResourceChanged, &record.key.place, message);
    }
    let passes_on = record.volume().is_some()
        && !state.desired.supports(&record.key.cloud, Feature::VolumesWithMachine);
    let is_left_over = state.desired.is_disk(record) && !passes_on && !record.is_spared;
    state.stored.records.update(&id, |record| {
        record.is_spared = true;
        if is_left_over {
            record.unseat(id);
        }
    });
}
