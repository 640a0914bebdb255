//! Listed resources that bear the fleet's mark and have no record: duplicates, copies and orphans.

use remuda_core::driver::{Lifetime, Resource};
use remuda_core::spec::Slot;
use remuda_core::state::{Intent, Key, Place, Record, RecordId};
use remuda_core::{EventKind, Mark, Owner, Token};

use super::calls::ListRequest;
use super::responses::ResponseContext;
use super::{calls, disks, listings};
use crate::model::{Mode, RunState, describe};

/// Settles the intents that have made all they requested, and no duplicate within `settle`.
pub fn settle_doubts(state: &mut RunState, cloud: &str, request: ListRequest) {
    let settle = state.desired.clients[cloud].settle;
    let open = state.stored.intents_in_doubt().filter(|(_, it)| {
        it.doubt.is_some_and(|doubt| request.started >= doubt + settle) && !it.is_settled
    });
    let over = open.filter(|(_, it)| {
        it.cloud == cloud
            && it.kind == request.kind
            && it.sending.is_none()
            && it.made.len() >= it.count as usize
    });
    for token in over.map(|(token, _)| *token).collect::<Vec<_>>() {
        state.stored.intents.update(&token, |intent| intent.is_settled = true);
    }
}

/// Whether a resource with a recorded token and no record is ours to delete.
pub fn explains(state: &RunState, intent: &Intent, kind: &str, resource: &Resource) -> bool {
    let is_answered = intent.sending.or(intent.doubt).is_none() && !intent.made.is_empty();
    let came_with_a_copy =
        intent.kind != kind && is_answered && state.observed.foreign_user(resource).is_some();
    let kind = state.desired.kind(&intent.cloud, kind);
    !came_with_a_copy && kind.is_some_and(|kind| state.stored.explains(kind, resource))
}

/// Whether the user has yet to be warned of an owner's orphans. From now on they count as warned.
fn is_first_orphan_of(state: &mut RunState, owner: Owner) -> bool {
    !(owner == state.owner && state.run.has_warned_of_orphans)
        && state.warned.orphan_owners.insert(owner)
}

pub fn report_copy(
    state: &mut RunState,
    context: ResponseContext,
    kind: &'static str,
    resource: Resource,
) {
    let is_kept = resource.mark.as_ref().is_some_and(|mark| mark.keep);
    if !is_kept && is_first_orphan_of(state, state.owner) {
        let message = format!(
            "{kind} {} on {} bears the fleet's mark, but no request explains it. It is left alone; if \
                 it is your copy, take the `remuda:` tags off it",
            resource.id, context.cloud
        );
        state.emit(context.now, EventKind::Warning, &Place::Fleet, message);
    }
    state.observed.listing_mut(context.cloud, kind).orphans.push(resource);
}

pub fn report_orphan(
    state: &mut RunState,
    context: ResponseContext,
    kind: &'static str,
    mark: &Mark,
    resource: Resource,
) {
    // A recovery is about these very orphans, so it needs no warning.
    if state.mode == Mode::GarbageCollect {
        return;
    }
    let is_ours = mark.owner == state.owner;
    if is_ours {
        state.observed.listing_mut(context.cloud, kind).orphans.push(resource);
    }
    if !is_first_orphan_of(state, mark.owner) {
        return;
    }
    let (cloud, fleet, owner) = (context.cloud, &mark.fleet, mark.owner);
    let message = match is_ours {
        true => format!(
            "cloud `{cloud}` holds resources of fleet `{fleet}` that bear this ledger's mark \
                 but are not in it, as after restoring an old copy. They are left alone; \
                 `remuda orphans` lists them"
        ),
        false => format!(
            "cloud `{cloud}` already holds a fleet named `{fleet}` under another owner, \
                 {owner}. It is left alone; if it is yours, see `remuda orphans --owner {owner}`"
        ),
    };
    state.emit(context.now, EventKind::Warning, &Place::Fleet, message);
}

/// Whether a disk with a machine's token, which has no record and no machine, may hold work:
/// one of the request's machines was lost, or some are in use and Remuda is removing none.
pub fn may_hold_work(state: &RunState, token: Token, intent: &Intent) -> bool {
    let machines =
        || state.stored.records.values().filter(|it| it.token == token && it.kind == intent.kind);
    !intent.lost.is_empty()
        || (machines().any(|it| state.stored.has_ready_node(&it.key.place))
            && !machines().any(|it| it.to_delete))
}

/// Records and spares a disk that [may hold work](may_hold_work).
pub fn record_as_spared(
    state: &mut RunState,
    context: ResponseContext,
    kind: &str,
    token: Token,
    disk: Resource,
) -> RecordId {
    let key = Key { place: place_of(&disk), cloud: context.cloud.into(), part: kind.into() };
    let id = state.add_record(Record::new(key, kind, Lifetime::Needed, token, context.now));
    listings::set_id(state, id, disk, context.now);
    disks::spare(state, id, context.now);
    calls::bind_cloud(state, context.cloud);
    id
}

/// Records for deletion an unwanted result of a stored intent: a duplicate, a late arrival, or an
/// implicit child that outlived its machine.
pub fn record_for_deletion(
    state: &mut RunState,
    context: ResponseContext,
    kind: &str,
    token: Token,
    resource: Resource,
) -> RecordId {
    let key = Key { place: place_of(&resource), cloud: context.cloud.into(), part: kind.into() };
    let record = Record::new(key, kind, Lifetime::Needed, token, context.now);
    let id = state.add_record(Record { to_delete: true, ..record });
    let record = listings::set_id(state, id, resource, context.now);
    calls::bind_cloud(state, context.cloud);
    let (event, why) = match state.stored.intents[&token].kind.as_str() {
        requested if requested == kind => (EventKind::Doubt, "from an earlier request".to_owned()),
        requested => (EventKind::ResourceChanged, format!("from its {requested}")),
    };
    let message = format!("removing {}, left over {why}", describe(&record));
    state.emit(context.now, event, &record.key.place, message);
    id
}

/// The node, pool or fleet that a resource belongs to, according to its mark.
pub fn place_of(resource: &Resource) -> Place {
    match resource.mark.as_ref().map(|mark| (mark.pool.clone(), mark.index)) {
        Some((Some(pool), Some(first))) => {
            Place::Node(Slot::new(&pool, first.saturating_add(resource.member)))
        }
        Some((Some(pool), None)) => Place::Pool(pool.into()),
        _ => Place::Fleet,
    }
}
