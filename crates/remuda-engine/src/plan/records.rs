//! A record's phase, and whether to mark it for deletion, spare it, give up on it or forget it.

use std::collections::BTreeSet;

use foldhash::HashSet;
use remuda_core::driver::{ErrorKind, Lifetime, Status};
use remuda_core::state::{Aim, Intent, Key, Place, Record, RecordId};
use remuda_core::units::HumanDuration;

use super::view::ObservedRecord;
use super::volumes::DeleteBlocker;
use super::{Decision, Selection, View, deleting, disruption, volumes};
use crate::model::{OPERATION_TIMEOUT, Observation, RecordPhase};

pub fn phase(view: &View, record: &Record, observation: Option<&Observation>) -> RecordPhase {
    let state = view.state;
    let unanswered = record.id.is_none().then(|| state.stored.intents.get(&record.token)).flatten();
    // If this is wrong, the token is still stored, and a resource that appears with it is deleted.
    let is_over = |intent: &Intent| {
        intent.sending.is_none()
            && state.unsettled_until(intent).is_none()
            && !(state.manages_nodes() && view.may_repeat(record.token, intent))
    };
    match unanswered {
        Some(intent) if is_over(intent) => RecordPhase::NeverCreated,
        _ if view.is_refreshed(&record.key.cloud) && view.shows_gone(record, observation) => {
            RecordPhase::Gone
        }
        _ if record.to_delete => RecordPhase::Deleting,
        _ if record.is_spared => RecordPhase::Spared,
        Some(intent) if intent.doubt.is_some() => RecordPhase::InDoubt,
        Some(_) => RecordPhase::Requested,
        None => RecordPhase::Exists,
    }
}

pub fn decide(due: &Selection) -> Vec<Decision> {
    let (view, state) = (due.view, due.view.state);
    let mut needed = HashSet::default();
    for node in due.nodes() {
        needed.extend(node.parts().filter_map(|part| node.record(part)));
    }
    // A drifted node's blueprint is only a guess at the one that it was made from.
    let mut shared_with_drifted = BTreeSet::new();
    for (slot, node, _) in due.stored_nodes() {
        if let Some(quarantine) = &node.quarantine {
            needed.extend(
                quarantine.uses.iter().copied().chain(view.records_in(slot).map(|(id, _)| id)),
            );
        }
        let pool =
            state.desired.pools.get(slot.pool.as_str()).filter(|pool| pool.has_changed_shape());
        if let Some(config) =
            pool.and_then(|pool| pool.config_of(node)).filter(|it| it.is_drifted())
        {
            needed.extend(view.records_in(slot).map(|(id, _)| id));
            shared_with_drifted
                .extend([Some(slot.pool.as_str()), None].map(|pool| (config.cloud.as_str(), pool)));
        }
    }
    let is_needed = |id, record: &Record| {
        let Key { place, cloud, .. } = &record.key;
        needed.contains(&id)
            || (record.lifetime == Lifetime::Kept && state.desired.aim() != Aim::Purge)
            || (place.slot().is_none()
                && shared_with_drifted.contains(&(cloud.as_str(), place.pool())))
            || (state.stored.has_ready_node(place) && state.is_machine(record))
            || (place.slot().is_none() && is_used_by_any(view, id, record))
    };
    let decide_one = |(id, record, observation): ObservedRecord| {
        let decision = match phase(view, record, observation) {
            // Without a driver no blueprint says what is needed, so only a teardown deletes.
            _ if state.desired.unopened.contains_key(record.key.cloud.as_str()) => {
                let is_due =
                    state.manages_nodes() && state.desired.aim().is_down() && !record.to_delete;
                return (is_due && !is_needed(id, record)).then_some(Decision::MarkForDeletion(id));
            }
            RecordPhase::NeverCreated | RecordPhase::Gone => {
                return (!disruption::is_in_question(view, record)).then_some(Decision::Forget(id));
            }
            RecordPhase::Deleting if !view.is_refreshed(&record.key.cloud) => return None,
            RecordPhase::Deleting => Decision::GiveUpDeletion(id, obstacle(view, id, record)?),
            _ if !state.manages_nodes() => return None,
            RecordPhase::Spared if !state.desired.is_disk(record) => {
                return (!is_lease_awaited(view, id, record)).then_some(Decision::Unspare(id));
            }
            RecordPhase::Spared if is_needed(id, record) => {
                let is_reused =
                    state.stored.has_ready_node(&record.key.place) && volumes::is_in_use(view, id);
                return is_reused.then_some(Decision::Unspare(id));
            }
            RecordPhase::Spared if is_protected(view, record) => return None,
            RecordPhase::Spared => Decision::MarkForDeletion(id),
            _ if is_needed(id, record) => return None,
            RecordPhase::Exists if is_protected(view, record) => Decision::Spare(id),
            RecordPhase::Requested | RecordPhase::InDoubt | RecordPhase::Exists => {
                Decision::MarkForDeletion(id)
            }
        };
        Some(decision)
    };
    due.records().filter_map(decide_one).chain(unexplained_doubts(due)).collect()
}

/// Whether any node uses a shared record, due or not. Usually the first node checked does.
fn is_used_by_any(view: &View, id: RecordId, Record { key, .. }: &Record) -> bool {
    let mut pools = view.state.desired.pools.iter().filter(|(name, pool)| {
        key.place.pool().is_none_or(|it| it == *name)
            && pool.configs.iter().any(|it| it.blueprint.part(&key.part).is_some())
    });
    pools.any(|(name, _)| {
        view.nodes_of(name).any(|node| node.parts().any(|part| node.record(part) == Some(id)))
    })
}

/// Whether a disk that no blueprint has may hold work that the user has not given up.
fn is_protected(view: &View, disk: &Record) -> bool {
    let state = view.state;
    let has_slot =
        disk.key.place.slot().is_some_and(|slot| slot.is_regular() && state.desired.has_slot(slot));
    has_slot
        && state.desired.is_disk(disk)
        && disk.id.is_some()
        && !disk.is_blank
        && (disk.is_spared
            || state.stored.has_ready_node(&disk.key.place)
            || !state.run.kind.is_request())
}

/// Whether a pool that could use a spared lease still lacks a ready node.
fn is_lease_awaited(view: &View, id: RecordId, lease: &Record) -> bool {
    let (state, Key { place, cloud, part }) = (view.state, &lease.key);
    let has_failed =
        state.observed.resource(id).is_some_and(|it| matches!(it.status, Status::Failed(_)));
    let mut pools =
        state.desired.pools.iter().filter(|(name, _)| place.pool().is_none_or(|it| it == *name));
    !has_failed
        && pools.any(|(name, pool)| {
            let could_use = !pool.is_usable()
                || pool
                    .options
                    .iter()
                    .any(|option| option.is_open && option.placement.cloud == *cloud)
                || pool
                    .configs
                    .iter()
                    .any(|it| it.cloud == *cloud && it.blueprint.part(part).is_some());
            could_use
                && state
                    .slots(name, pool)
                    .any(|slot| !state.stored.has_ready_node(&Place::Node(slot)))
        })
}

fn unexplained_doubts(due: &Selection) -> impl Iterator<Item = Decision> {
    let (view, state) = (due.view, due.view.state);
    let requested = due.records().map(|it| it.1).filter(|record| record.id.is_none());
    let blocking = requested.filter_map(|record| {
        let intent = state.stored.intents.get(&record.token)?;
        Some((record.token, intent, state.unsettled_until(intent)?))
            .filter(|_| !view.may_repeat(record.token, intent))
    });
    let unexplained = blocking.chain(view.open_doubts()).filter(|(token, intent, _)| {
        intent.sending.is_none()
            && view.is_refreshed(&intent.cloud)
            && !state.warned.doubts.contains(token)
    });
    let last = unexplained.max_by_key(|(_, _, until)| *until);
    last.map(|(token, _, until)| Decision::ExplainDoubt(token, until)).into_iter()
}

/// Why a resource that is marked for deletion must not or cannot be deleted.
fn obstacle(view: &View, id: RecordId, record: &Record) -> Option<String> {
    let state = view.state;
    let observation = state
        .observed
        .observation(id)
        .filter(|observation| observation.deletion.stuck.is_none())?;
    if observation.deletion.deadline.is_some_and(|deadline| view.now >= deadline) {
        let last_error = observation.call.error.as_ref().map(|error| format!(": {error}"));
        return Some(format!(
            "still there after {}{}",
            HumanDuration::new(OPERATION_TIMEOUT),
            last_error.unwrap_or_default()
        ));
    }
    if let Some(orphan) = orphan_in_the_way(view, record, observation) {
        return Some(format!("it stays in use, perhaps by {orphan}, which is not in the ledger"));
    }
    if let Some(DeleteBlocker::Unmarked(disk)) = volumes::delete_blocker(view, record)
        && let Some(error) = state.attempts.refusals.get(&state.stored.records[&disk].key)
    {
        return Some(format!("a volume that is to be kept would go with it: {error}"));
    }
    let resource = observation.resource.as_ref().filter(|_| observation.missing.is_none())?;
    if !state.bears_our_mark(record, resource) && view.now >= view.settled_at(record) {
        return Some("it has lost our mark, so it is not ours to delete".to_owned());
    }
    let user = state.observed.foreign_user(resource)?;
    (!waits_for_unidentified_part(view, record))
        .then(|| format!("it is attached to {user}, which is not ours"))
}

/// An orphaned machine that probably blocks a delete. A copy of a machine shares its firewall and
/// its tags, and waiting will not free those.
fn orphan_in_the_way<'v>(
    view: &'v View,
    record: &Record,
    observation: &Observation,
) -> Option<&'v str> {
    let (state, cloud) = (view.state, &record.key.cloud);
    observation.call.error.as_ref().filter(|error| error.kind == ErrorKind::Busy)?;
    let client = state.desired.clients.get(cloud.as_str())?;
    let machines = client.capabilities.kinds.iter().find(|kind| kind.machine)?;
    let orphan = state.observed.listing(cloud, machines.name)?.orphans.first()?;
    let has_waited = view.now + OPERATION_TIMEOUT >= observation.deletion.deadline? + client.settle;
    let is_deleting = |it: &Record| {
        it.to_delete
            && it.key.cloud == *cloud
            && (state.is_machine(it) || state.desired.is_disk(it))
    };
    (has_waited && !state.stored.records.values().any(is_deleting)).then_some(&orphan.id)
}

/// Whether a resource's delete waits for that of a part of its node whose id is not known yet.
/// Whatever it is attached to may then be that part: a machine, or an interface that has an address.
fn waits_for_unidentified_part(view: &View, record: &Record) -> bool {
    let (state, cloud) = (view.state, &record.key.cloud);
    let kinds = state
        .desired
        .clients
        .get(cloud.as_str())
        .map_or(&[][..], |client| client.capabilities.kinds);
    let earlier = || kinds.iter().take_while(|kind| kind.name != record.kind);
    let mut neighbours = record.key.place.slot().into_iter().flat_map(|slot| view.records_in(slot));
    neighbours.any(|(id, other)| {
        let is_awaited = other.to_delete && other.id.is_none() && other.key.cloud == *cloud;
        is_awaited
            && earlier().any(|kind| {
                kind.name == other.kind && deleting::blocks(kind, state.observed.observation(id))
            })
    })
}
