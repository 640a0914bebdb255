//! Volumes that came with their machine, and volumes whose `keep` changes.

use remuda_core::driver::{Changes, Feature, Lifetime, Part, Resource};
use remuda_core::state::{Aim, Key, Record, RecordId};

use super::listing::Waits;
use super::{Decision, NodeView, Operation, Schedule, Selection, View};
use crate::model::{RunKind, RunState};

/// Decisions about volumes. They precede any removal, so that a volume's `keep` is stored in time.
pub fn decide(due: &Selection) -> Vec<Decision> {
    let (view, state) = (due.view, due.view.state);
    let mut decisions = Vec::new();
    let has_volumes = matches!(state.run.kind, RunKind::DeleteVolumes(_))
        || state.desired.goal.fleet.pools.values().any(|pool| !pool.volumes.is_empty());
    let mut listings = state.observed.clouds.values().flat_map(|cloud| cloud.listings.values());
    let has_unrecorded = listings.any(|listing| listing.has_attached_volumes);
    if !(has_volumes || has_unrecorded) {
        return decisions;
    }
    for (id, record, _) in due.records() {
        if record.id.as_ref().is_some_and(|id| state.run.kind.deletes_volume(id))
            && !record.to_delete
            && !is_in_use(view, id)
        {
            decisions.push(Decision::MarkForDeletion(id));
        } else if !state.manages_nodes() {
            continue;
        } else if let Some(lifetime) = new_lifetime(view, record) {
            decisions.push(Decision::SetLifetime(id, lifetime));
        } else if is_left_behind(view, record) {
            decisions.push(Decision::Supersede(id));
        } else if has_unrecorded && state.is_machine(record) {
            decisions.extend(volumes_to_record(view, id, record));
        }
    }
    decisions
}

/// Whether the goal says `keep` for a volume of the pool that a record is in.
fn is_to_be_kept(state: &RunState, record: &Record, volume: &str) -> Option<bool> {
    let pool = state.desired.goal.fleet.pools.get(record.key.place.pool()?)?;
    Some(
        pool.volumes.iter().find(|it| it.name == volume)?.keep && state.desired.aim() != Aim::Purge,
    )
}

fn new_lifetime(view: &View, disk: &Record) -> Option<Lifetime> {
    let (state, volume) = (view.state, disk.volume().filter(|_| !disk.to_delete)?);
    // Only a node that stays drops a volume's `keep`: a user who edits more may overlook it.
    let may_drop_keep = || {
        let (slot, node) = state.stored.nodes.get_key_value(disk.key.place.slot()?)?;
        let node =
            view.node(slot, node).filter(|node| node.is_ready() && !node.config.is_drifted())?;
        Some(
            state.stored.shapes.get(&node.node.shape)?.volume(volume)?.keep
                && !state.run.kind.replaces(slot),
        )
    };
    match (is_to_be_kept(state, disk, volume)?, disk.lifetime) {
        (true, Lifetime::Machine) => Some(Lifetime::Kept),
        (false, Lifetime::Kept) if may_drop_keep() == Some(true) => Some(Lifetime::Machine),
        _ => None,
    }
}

/// Whether a kept volume's node now uses a volume of the same name on another cloud. That occurs in
/// ledgers from before volumes pinned their nodes to a cloud.
fn is_left_behind(view: &View, disk: &Record) -> bool {
    let (state, Key { place, cloud, part }) = (view.state, &disk.key);
    let is_in_use_elsewhere = |slot| {
        let own = &state.stored.shapes.get(&state.stored.nodes.get(slot)?.shape)?.placement.cloud;
        let is_namesake = |it: &Record| it.key.cloud == *own && it.key.part == *part;
        Some(own != cloud && view.records_in(slot).any(|(_, it)| is_namesake(it)))
    };
    disk.lifetime == Lifetime::Kept
        && !disk.is_superseded
        && state.stored.has_ready_node(place)
        && place.slot().and_then(is_in_use_elsewhere) == Some(true)
}

fn volumes_to_record<'v>(
    view: &'v View,
    id: RecordId,
    machine: &'v Record,
) -> impl Iterator<Item = Decision> {
    let state = view.state;
    state.observed.disks_on(machine).filter_map(move |disk| {
        let disk = disk.volume.as_ref()?;
        let volume = state.stored.volume_served_by(machine, disk)?;
        let is_wanted = !machine.to_delete || is_to_be_kept(state, machine, volume) == Some(true);
        let part = Part::name_of_volume(volume);
        (is_wanted && !has_record(view, machine, &part))
            .then(|| Decision::RecordVolume(id, part, disk.clone()))
    })
}

/// Whether a listing shows a part on the node's machine, and no run has put it on record yet.
pub fn awaits_record(view: &View, node: &NodeView, part: &Part) -> bool {
    let is_for_part = |record_volume| matches!(record_volume, Decision::RecordVolume(_, name, _) if name == part.name);
    node.machine().is_some_and(|id| {
        volumes_to_record(view, id, &view.state.stored.records[&id]).any(is_for_part)
    })
}

fn has_record(view: &View, machine: &Record, part: &str) -> bool {
    let mut own = machine.key.place.slot().into_iter().flat_map(|slot| view.records_in(slot));
    own.any(|(_, it)| !it.to_delete && it.key.cloud == machine.key.cloud && it.key.part == part)
}

/// Whether a node has a disk, or is about to.
pub fn is_in_use(view: &View, id: RecordId) -> bool {
    let (state, disk) = (view.state, &view.state.stored.records[&id]);
    let attached_to = state.observed.resource(id).and_then(|it| it.attached_to.as_ref());
    let has_it = |slot| {
        let mut machines = view.records_in(slot).filter(|(_, it)| state.is_machine(it));
        let node =
            state.stored.nodes.get_key_value(slot).and_then(|(slot, node)| view.node(slot, node));
        node.is_some_and(|node| node.parts().any(|part| node.record(part) == Some(id)))
            || machines.any(|(_, it)| {
                it.key.cloud == disk.key.cloud
                    && ((it.to_delete && disk.volume().is_some())
                        || (attached_to.is_some() && it.id.as_ref() == attached_to))
            })
    };
    disk.key.place.slot().is_some_and(has_it) || view.is_used_in_quarantine(id)
}

/// Whether a volume's mark lacks a change to its `keep` or its name. One that came with its machine
/// needs no name in the mark while its position in `volumes` identifies it to a new ledger.
pub fn is_marked_wrongly(state: &RunState, record: &Record, resource: &Resource) -> bool {
    let Some((volume, mark)) = record.volume().zip(resource.mark.as_ref()) else { return false };
    let has_moved = || {
        let pool = state.desired.goal.fleet.pools.get(record.key.place.pool()?)?;
        Some(resource.position? != pool.volumes.iter().position(|it| it.name == volume)?)
    };
    mark.token == record.token
        && (mark.keep != (record.lifetime == Lifetime::Kept)
            || (mark.part.as_deref() != Some(&record.key.part) && has_moved() == Some(true)))
}

/// Whether a listing has had the time to show all the disks that came with a machine.
pub fn are_disks_listed(view: &View, machine: &Record) -> bool {
    let listing = view
        .state
        .desired
        .disk_kind_of(machine)
        .and_then(|kind| view.state.observed.listing(&machine.key.cloud, kind));
    listing.and_then(|it| it.last).is_none_or(|(started, _)| started >= view.settled_at(machine))
}

/// What blocks a machine's delete, because a volume that is to be kept would go with it.
pub enum DeleteBlocker {
    Unlisted(&'static str),
    Unmarked(RecordId),
}

pub fn delete_blocker(view: &View, machine: &Record) -> Option<DeleteBlocker> {
    let state = view.state;
    if !state.desired.supports(&machine.key.cloud, Feature::VolumesWithMachine)
        || !state.is_machine(machine)
        || machine.id.is_none()
    {
        return None;
    }
    let mut to_keep = state
        .volumes_made_with(machine)
        .filter(|it| is_to_be_kept(state, machine, it) == Some(true));
    if to_keep.any(|volume| !has_record(view, machine, &Part::name_of_volume(volume)))
        && !are_disks_listed(view, machine)
    {
        return state.desired.disk_kind_of(machine).map(DeleteBlocker::Unlisted);
    }
    let mut kept = view
        .records_in(machine.key.place.slot()?)
        .filter(|(_, it)| it.lifetime == Lifetime::Kept && !it.to_delete);
    let unmarked = kept.find(|(id, disk)| {
        disk.token == machine.token
            && !view.is_gone(*id)
            && state.observed.resource(*id).is_none_or(|it| is_marked_wrongly(state, disk, it))
    });
    unmarked.map(|(id, _)| DeleteBlocker::Unmarked(id))
}

pub fn schedule<'v>(due: &Selection<'v>, schedule: &mut Schedule, waits: &mut Waits<'v>) {
    let (view, state) = (due.view, due.view.state);
    for (id, disk, observation) in due.records().filter(|(_, it, _)| !it.to_delete) {
        let Some(observation) = observation
            .filter(|it| it.resource.as_ref().is_some_and(|it| is_marked_wrongly(state, disk, it)))
        else {
            continue;
        };
        let cloud = &disk.key.cloud;
        let Some(kind) = state.desired.kind(cloud, &disk.kind) else { continue };
        if !view.is_refreshed(cloud) || state.attempts.refusals.contains_key(&disk.key) {
            continue;
        }
        if observation.call.error.is_some() || observation.missing.is_some() {
            waits.poll(cloud, kind.name);
        }
        if !observation.call.in_flight && schedule.is_due(observation.call.not_before, view.now) {
            let changes =
                Changes { keep: Some(disk.lifetime == Lifetime::Kept), ..Changes::default() };
            schedule.push(cloud, Operation::Update { kind: kind.name, record: id, changes });
        }
    }
}
