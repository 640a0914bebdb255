//! Schedules the delete of each resource marked for deletion, once nothing of ours uses it.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashMapExt};
use remuda_core::driver::{Part, ResourceKind, Status};
use remuda_core::state::{Record, RecordId};

use super::listing::Waits;
use super::view::PlaceRef;
use super::volumes::DeleteBlocker;
use super::{Operation, Schedule, Selection, View, volumes};
use crate::model::Observation;

struct ToDelete<'v> {
    id: RecordId,
    record: &'v Record,
    observation: Option<&'v Observation>,
    kind: &'static ResourceKind,
    /// The kind's position in its cloud's order of deletion.
    rank: usize,
}

fn is_stuck(observation: Option<&Observation>) -> bool {
    observation.is_some_and(|observation| observation.deletion.stuck.is_some())
}

/// Whether the kinds that are deleted later wait for this delete. A stuck one blocks nothing, unless
/// it is a machine's: that still uses its parts.
pub fn blocks(kind: &ResourceKind, observation: Option<&Observation>) -> bool {
    kind.machine || !is_stuck(observation)
}

pub fn schedule<'v>(active: &Selection<'v>, schedule: &mut Schedule, waits: &mut Waits<'v>) {
    let (view, state) = (active.view, active.view.state);
    let to_delete = to_delete(active);
    let first_ranks = first_ranks(&to_delete);
    let mut batches: BTreeMap<(&str, &'static str, usize), Vec<RecordId>> = BTreeMap::new();
    for one in to_delete.iter().filter(|one| !is_stuck(one.observation)) {
        let ToDelete { id, record, observation, kind, rank } = one;
        let cloud = record.key.cloud.as_str();
        let Some(observation) = observation.filter(|_| record.id.is_some()) else { continue };
        if first_ranks.get(&(cloud, (&record.key.place).into())).is_some_and(|it| it < rank) {
            continue;
        }
        match volumes::delete_blocker(view, record) {
            Some(DeleteBlocker::Unlisted(disks)) => {
                waits.poll(cloud, disks);
                continue;
            }
            Some(DeleteBlocker::Unmarked(disk)) => {
                let disks = state.desired.kind(cloud, &state.stored.records[&disk].kind);
                disks.into_iter().for_each(|kind| waits.poll(cloud, kind.name));
                continue;
            }
            None => {}
        }
        observation.deletion.deadline.into_iter().for_each(|deadline| schedule.wake_at(deadline));
        let resource = observation.resource.as_ref();
        let can_be_sent = resource.is_some_and(|resource| state.bears_our_mark(record, resource));
        let is_deleting = resource.is_some_and(|resource| resource.status == Status::Deleting);
        // After an accepted delete, only a listing that shows no effect calls for another.
        let is_answered =
            observation.deletion.accepted && (is_deleting || !observation.is_still_listed());
        if !can_be_sent
            || is_deleting
            || observation.deletion.accepted
            || observation.call.error.is_some()
        {
            waits.poll(cloud, kind.name);
        }
        if observation.missing.is_some() {
            waits.until(cloud, kind.name, view.settled_at(record));
        }
        if observation.call.in_flight {
            waits.slow_down(cloud, kind.name);
        } else if can_be_sent
            && !is_answered
            && schedule.is_due(observation.call.not_before, view.now)
        {
            let limit = observation.deletion.batch_limit.unwrap_or(kind.delete_batch);
            batches.entry((cloud, kind.name, limit)).or_default().push(*id);
            waits.slow_down(cloud, kind.name);
        }
    }
    for ((cloud, kind, limit), records) in batches {
        for records in records.chunks(limit.max(1)) {
            schedule.push(cloud, Operation::Delete { kind, records: records.to_vec() });
        }
    }
}

/// Whether a new reservation must wait for the delete of an old one, which may have the hosts that
/// it needs.
pub fn blocks_create(view: &View, cloud: &str, part: &Part) -> bool {
    let is_competing = |one: &ToDelete| {
        !is_stuck(one.observation) && one.record.key.cloud == cloud && one.kind.name == part.kind
    };
    part.counts_nodes() && to_delete(&view.active()).iter().any(is_competing)
}

fn to_delete<'v>(active: &Selection<'v>) -> Vec<ToDelete<'v>> {
    let (view, state) = (active.view, active.view.state);
    let records = active.records();
    let visible = records.filter(|(_, r, _)| r.to_delete && view.is_refreshed(&r.key.cloud));
    let classify = |(id, record, observation): (RecordId, &'v Record, Option<&'v Observation>)| {
        let kinds = state.desired.clients.get(record.key.cloud.as_str())?.capabilities.kinds;
        let rank = kinds.iter().position(|kind| kind.name == record.kind)?;
        Some(ToDelete { id, record, observation, kind: &kinds[rank], rank })
    };
    visible.filter_map(classify).collect()
}

/// For each place, the lowest rank still to be deleted there or in a place inside it. The highest
/// rank of all blocks nothing, and is left out.
///
/// Only resources marked for deletion count, as no wanted node uses an unwanted resource.
fn first_ranks<'v>(to_delete: &[ToDelete<'v>]) -> HashMap<(&'v str, PlaceRef<'v>), usize> {
    let last = to_delete.iter().map(|one| one.rank).max();
    let blocking =
        to_delete.iter().filter(|one| Some(one.rank) < last && blocks(one.kind, one.observation));
    let mut ranks = HashMap::with_capacity(blocking.clone().count());
    for one in blocking {
        let place = &one.record.key.place;
        let pool = place.pool().map(PlaceRef::Pool);
        for place in [Some(place.into()), pool, Some(PlaceRef::Fleet)].into_iter().flatten() {
            let rank = ranks.entry((one.record.key.cloud.as_str(), place)).or_insert(one.rank);
            *rank = one.rank.min(*rank);
        }
    }
    ranks
}
