//! Decisions about `borrowable` kinds: containers whose names the user chooses. One may be somebody
//! else's, and no second one can exist under the same name.

use std::collections::{BTreeMap, BTreeSet};

use remuda_core::Name;
use remuda_core::driver::{ErrorKind, Lifetime, Part, Status};
use remuda_core::state::{Aim, Record, RecordId};

use super::listing::Waits;
use super::view::ObservedRecord;
use super::{Decision, NodeView, Selection, View};

pub fn decide(due: &Selection) -> Vec<Decision> {
    let (view, state) = (due.view, due.view.state);
    let mut kinds = state.desired.clients.values().flat_map(|client| client.capabilities.kinds);
    if !kinds.any(|kind| kind.borrowable) {
        return Vec::new();
    }
    let records: Vec<_> =
        due.records().filter(|(_, it, _)| state.desired.is_borrowable(it)).collect();
    if records.is_empty() {
        return Vec::new();
    }
    // By key: whether any node wants the container kept, and the record that the nodes use now.
    let mut needed = BTreeMap::new();
    for node in view.nodes() {
        for part in node.parts().filter(|part| is_container(&node, part)) {
            let (is_kept, _) = needed.entry(node.key(part)).or_insert((false, node.record(part)));
            *is_kept |= part.lifetime == Lifetime::Kept;
        }
    }
    let with_kept_volumes = containers_of_kept_volumes(view);
    let decide_one = |(id, record, _): ObservedRecord| {
        let need = needed.get_mut(&record.key).filter(|(_, it)| it.is_none_or(|it| it == id));
        let Some((is_kept, serving)) = need.filter(|_| state.manages_nodes()) else {
            let is_over = record.to_delete || state.manages_nodes();
            if state.is_borrowed(id) {
                return is_over.then_some(Decision::Release(id));
            }
            let has_kept_volume =
                with_kept_volumes.contains(&(record.key.cloud.clone(), record.key.part.clone()));
            let is_due = if record.to_delete {
                is_intact(view, id)
            } else {
                record.lifetime != Lifetime::Kept
            };
            return (has_kept_volume && is_due)
                .then_some(Decision::CancelDeletion(id, Lifetime::Kept));
        };
        let lifetime = if *is_kept { Lifetime::Kept } else { record.lifetime };
        let is_due =
            if record.to_delete { is_intact(view, id) } else { lifetime != record.lifetime };
        is_due.then(|| Decision::CancelDeletion(*serving.insert(id), lifetime))
    };
    records.into_iter().filter_map(decide_one).collect()
}

/// The cloud and name of each dependency of a machine that is being deleted and has a kept volume,
/// since the volume is in the same container. No blueprint shows this for a volume that becomes
/// `keep` only as its node is removed.
fn containers_of_kept_volumes(view: &View) -> BTreeSet<(Name, Name)> {
    let state = view.state;
    let (mut with_kept_volumes, mut seen) = (BTreeSet::new(), BTreeSet::new());
    let is_kept = |it: &&Record| it.lifetime == Lifetime::Kept && !it.to_delete;
    let mut needs_of = |disk: &Record| {
        let slot = disk.key.place.slot().filter(|_| disk.volume().is_some())?;
        let mut own = view.records_in(slot).map(|(_, record)| record);
        let machine =
            own.find(|it| it.to_delete && it.key.cloud == disk.key.cloud && state.is_machine(it))?;
        let shape = state.stored.purchase_of(machine)?.shape;
        seen.insert(shape).then_some(())?;
        Some(
            state.desired.config_of_shape(slot, shape, &state.stored)?.machine.dependencies.clone(),
        )
    };
    if state.manages_nodes() && state.desired.aim() != Aim::Purge {
        for disk in state.stored.records.values().filter(is_kept) {
            let needs = needs_of(disk).into_iter().flatten();
            with_kept_volumes.extend(needs.map(|part| (disk.key.cloud.clone(), part.into())));
        }
    }
    with_kept_volumes
}

/// Whether a container that is marked for deletion still exists, with no delete under way.
fn is_intact(view: &View, id: RecordId) -> bool {
    view.state.observed.observation(id).is_some_and(|observation| {
        let is_active = observation.resource.as_ref().is_some_and(|it| it.status == Status::Active);
        let is_deleting = observation.deletion.accepted && observation.deletion.stuck.is_none();
        is_active && observation.missing.is_none() && !observation.call.in_flight && !is_deleting
    })
}

/// Whether a container's create must wait for the delete of the previous one with its name.
pub fn is_name_taken(view: &View, node: &NodeView, part: &Part) -> bool {
    is_container(node, part) && {
        let key = node.key(part);
        view.state.stored.records.values().any(|record| record.key == key)
    }
}

/// Polls a node's containers after a `Busy` create: a borrowed one's owner may have deleted it.
pub fn watch<'v>(view: &View, node: &NodeView<'v>, part: &Part, waits: &mut Waits<'v>) {
    let mut containers = node.parts().filter(|part| is_container(node, part)).peekable();
    let last_answer =
        || Some(view.state.attempts.creates.get(&node.key(part))?.error.as_ref()?.kind);
    if containers.peek().is_some() && last_answer() == Some(ErrorKind::Busy) {
        containers.for_each(|container| waits.poll(&node.config.cloud, container.kind));
    }
}

fn is_container(node: &NodeView, part: &Part) -> bool {
    node.client.capabilities.kind(part.kind).is_some_and(|kind| kind.borrowable)
}
