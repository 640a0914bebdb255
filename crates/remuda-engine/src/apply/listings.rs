//! Matches the resources in a listing with the stored records.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use remuda_core::driver::{CloudError, Resource, Status};
use remuda_core::state::{Place, Record, RecordId};
use remuda_core::{EventKind, Mark, Name, Timestamp, Token};

use super::calls::ListRequest;
use super::responses::ResponseContext;
use super::{decisions, limits, meters, responses, unrecorded};
use crate::model::{AttachedDisk, RunState, describe};

/// The records of one kind on one cloud, indexed by what identifies a listed resource.
#[derive(Default)]
struct Expected {
    by_id: foldhash::HashMap<Name, KnownId>,
    by_token: BTreeMap<(Token, u32), RecordId>,
    /// Keys of `by_token` by machine id, for resources that may show no mark.
    by_machine: BTreeMap<String, (Token, u32)>,
    /// Looked up at the first resource that is not in `by_id`. Most listings have none.
    tokens: OnceCell<KnownTokens>,
}

enum KnownId {
    /// This record has it, and the listing has yet to show it.
    Awaited(RecordId),
    /// The listing has shown it, and may again if its pages overlap.
    Shown,
}

struct KnownTokens {
    /// Those that have a record, other than an implicit child's, which may outlive its parent.
    recorded: foldhash::HashSet<Token>,
    /// Those of the intents that others have been folded into.
    folded: Vec<Token>,
}

pub fn receive_listing(
    state: &mut RunState,
    context: ResponseContext,
    request: ListRequest,
    result: Result<Vec<Resource>, CloudError>,
) {
    let listing = state.observed.listing_mut(context.cloud, request.kind);
    let resources = match result {
        Ok(resources) => resources,
        Err(error) if context.fail(&mut listing.call, &error) => return,
        Err(error) => return responses::fail_cloud(state, context.cloud, error, context.now),
    };
    listing.call = Default::default();
    listing.needed_since = listing.needed_since.filter(|since| *since > request.tick);
    listing.orphans.clear();
    listing.gap = None;
    listing.attached.clear();
    let had_volumes = std::mem::take(&mut listing.has_attached_volumes);
    let is_first = listing.last.replace((request.started, context.now)).is_none();
    if is_first {
        listing.last_change = context.now;
    }
    // If the time of a listing matters, a node may have changed although its resources have not.
    let is_timed = state
        .desired
        .kind(context.cloud, request.kind)
        .is_some_and(|it| !it.confirm_after.is_zero());
    if is_first || is_timed || had_volumes {
        state.agenda.touch_all();
    }

    let mut expected = expected_in(state, context.cloud, request.kind, resources.len());
    for resource in resources {
        let record = match expected.by_id.insert(Name::new(&resource.id), KnownId::Shown) {
            Some(KnownId::Shown) => continue,
            Some(KnownId::Awaited(id)) => Some(id),
            None => None,
        };
        if resource.status == Status::Gone {
            state.observed.ours_or_gone.insert(Name::new(&resource.id));
        }
        match record {
            Some(id) if matches!(resource.status, Status::Unknown(_)) => {
                let resource = as_recorded(state, id, resource);
                observe_listed(state, id, Some(resource), request);
            }
            Some(id) => observe_listed(state, id, Some(resource), request),
            None if let Status::Unknown(error) = &resource.status => {
                state.observed.listing_mut(context.cloud, request.kind).gap =
                    Some(error.message.clone());
                if state.warned.unseen.insert(resource.id.clone()) {
                    let message = format!("cloud `{}`: {error}", context.cloud);
                    state.emit(context.now, EventKind::Warning, &Place::Fleet, message);
                }
            }
            None => match_unrecorded(state, context, request, &mut expected, resource),
        }
    }
    let awaited = |known| if let KnownId::Awaited(id) = known { Some(id) } else { None };
    let mut missing: Vec<_> = expected.by_id.into_values().filter_map(awaited).collect();
    missing.sort_unstable();
    missing.into_iter().for_each(|id| observe_listed(state, id, None, request));
    unrecorded::settle_doubts(state, context.cloud, request);
    meters::update_meters_of_kind(state, context.cloud, request.kind, context.now);
}

/// A resource that its cloud cannot see, with the mark and the addresses that the ledger has.
fn as_recorded(state: &RunState, id: RecordId, resource: Resource) -> Resource {
    let Record { token, zone, public_ip, private_ip, .. } = state.stored.records[&id].clone();
    let intent = state.stored.intents.get(&token);
    let mark = intent.map(|it| Mark::new(it.owner, state.desired.fleet_name(), token));
    Resource { mark, zone, public_ip, private_ip, ..resource }
}

fn expected_in(state: &RunState, cloud: &str, kind: &str, listed: usize) -> Expected {
    let mut expected = Expected::default();
    expected.by_id.reserve(listed);
    for (&id, record) in state.stored.records.iter() {
        if record.key.cloud == cloud && record.kind == kind {
            if let Some(resource) = &record.id {
                expected.by_id.insert(resource.into(), KnownId::Awaited(id));
                continue;
            }
            let key = (record.token, record.member);
            expected.by_token.insert(key, id);
            expected.by_machine.extend(record.via_machine.clone().map(|machine| (machine, key)));
        }
    }
    expected
}

fn known_tokens(state: &RunState) -> KnownTokens {
    let folded = state.stored.intents.iter().filter(|(_, intent)| !intent.folded.is_empty());
    let is_implicit_child = |record: &Record| {
        state.stored.intents.get(&record.token).is_some_and(|it| it.kind != record.kind)
    };
    let requested = state.stored.records.values().filter(|it| !is_implicit_child(it));
    KnownTokens {
        recorded: requested.map(|record| record.token).collect(),
        folded: folded.map(|(token, _)| *token).collect(),
    }
}

/// Stores what a listing reports of a record's resource, unless a later response has changed it.
fn observe_listed(
    state: &mut RunState,
    id: RecordId,
    resource: Option<Resource>,
    request: ListRequest,
) {
    let observation = state.observed.observations.entry(id);
    observation.last_listed =
        resource.as_ref().map(|_| request.started).or(observation.last_listed);
    if observation.changed > request.tick {
        return;
    }
    let is_same = observation.resource == resource;
    if observation.awaits_listing || observation.missing.is_some() || !is_same {
        state.agenda.touch(&state.stored.records[&id].key.place);
    }
    observation.awaits_listing = false;
    observation.missing = resource.is_none().then_some(request.started);
    let Some(resource) = resource else { return };
    if resource.status == Status::Deleting && observation.deletion.deadline.is_none() {
        // Somebody else is deleting it. Give that time to finish before sending a delete too.
        let cloud = &state.stored.records[&id].key.cloud;
        observation.call.not_before =
            request.started + state.desired.clients[cloud.as_str()].capabilities.poll * 10;
        decisions::expect_gone(state, id, request.started);
    }
    limits::note_power(state, id, &resource, request.started);
    if !is_same {
        note_resource(state, id, resource);
    }
}

/// Deals with a listed resource whose id is on no record.
fn match_unrecorded(
    state: &mut RunState,
    context: ResponseContext,
    request: ListRequest,
    expected: &mut Expected,
    resource: Resource,
) {
    let tokens = expected.tokens.get_or_init(|| known_tokens(state));
    let Some(mark) = resource.mark.clone() else {
        let key = resource.attached_to.as_ref().and_then(|m| expected.by_machine.get(m));
        let via_machine = key.and_then(|key| expected.by_token.remove(key));
        return via_machine
            .into_iter()
            .for_each(|id| assign_listed_id(state, id, resource.clone(), request, context.now));
    };
    if mark.fleet != state.desired.fleet_name() {
        return;
    }
    let intents = &state.stored.intents;
    let folded =
        || tokens.folded.iter().map(|token| &intents[token]).find(|it| it.stands_for(mark.token));
    let intent = intents.get(&mark.token).or_else(folded).filter(|it| it.owner == mark.owner);
    let is_there = resource.status != Status::Gone;
    let Some(intent) = intent else {
        return if is_there {
            unrecorded::report_orphan(state, context, request.kind, &mark, resource)
        };
    };
    // Two clouds of one fleet file may be the same account.
    if intent.cloud != context.cloud {
        return;
    }
    let member = if intent.count == 1 { 0 } else { resource.member };
    let is_implicit_child = intent.kind != request.kind;
    let is_ours = unrecorded::explains(state, intent, request.kind, &resource);
    let is_disk = state.desired.kind(context.cloud, request.kind).is_some_and(|kind| kind.disk);
    let is_loose = resource.attached_to.is_none() || !tokens.recorded.contains(&mark.token);
    let may_hold_work = is_implicit_child
        && is_disk
        && is_loose
        && unrecorded::may_hold_work(state, mark.token, intent);
    if is_implicit_child {
        state.observed.machines_with_children.extend(resource.attached_to.clone());
    }
    if let Some(id) = expected.by_token.remove(&(mark.token, member)) {
        assign_listed_id(state, id, resource, request, context.now);
    } else if !is_there || (!is_ours && resource.status == Status::Deleting) {
        // It is gone, or somebody else is deleting it.
    } else if !is_ours {
        unrecorded::report_copy(state, context, request.kind, resource);
    } else if is_implicit_child && !may_hold_work && tokens.recorded.contains(&mark.token) {
        if let Some(machine) = resource.attached_to.clone().filter(|_| is_disk) {
            let (id, size, disk_type) =
                (resource.id.clone(), resource.size, resource.disk_type.clone());
            let volume = resource.position.is_some().then(|| Box::new(resource));
            if volume.is_some() {
                state.agenda.touch_all();
            }
            let listing = state.observed.listing_mut(context.cloud, request.kind);
            listing.has_attached_volumes |= volume.is_some();
            listing.attached.entry(machine).or_default().push(AttachedDisk {
                id,
                size,
                disk_type,
                volume,
            });
        }
    } else {
        state.stored.unfold(mark.token, context.now);
        let id = match may_hold_work {
            true => unrecorded::record_as_spared(
                state,
                context,
                request.kind,
                mark.token,
                resource.clone(),
            ),
            false => unrecorded::record_for_deletion(
                state,
                context,
                request.kind,
                mark.token,
                resource.clone(),
            ),
        };
        observe_new(state, id, resource, request);
    }
}

fn assign_listed_id(
    state: &mut RunState,
    id: RecordId,
    resource: Resource,
    request: ListRequest,
    now: Timestamp,
) {
    assign_id(state, id, resource.clone(), now);
    observe_new(state, id, resource, request);
}

/// Observes the resource of a record that got its id from this same listing.
fn observe_new(state: &mut RunState, id: RecordId, resource: Resource, request: ListRequest) {
    state.observed.observations.entry(id).changed = request.tick;
    observe_listed(state, id, Some(resource), request);
}

/// Gives a record the id that the cloud chose.
pub fn assign_id(state: &mut RunState, id: RecordId, resource: Resource, now: Timestamp) {
    let later = resource.starts_at.filter(|start| *start > now);
    let record = set_id(state, id, resource, now);
    let (kind, message) = match state.is_borrowed(id) {
        true => (EventKind::ResourceChanged, format!("borrowing {}", describe(&record))),
        false => (EventKind::ResourceCreated, format!("{} exists", describe(&record))),
    };
    state.emit(now, kind, &record.key.place, message);
    if let Some(start) = later {
        let message =
            format!("waiting for {}, which starts at {:.0}", describe(&record), start.to_jiff());
        state.emit(now, EventKind::Waiting, &record.key.place, message);
    }
}

pub fn set_id(state: &mut RunState, id: RecordId, resource: Resource, now: Timestamp) -> Record {
    state.stored.records.rewrite(&id, |record| {
        (record.id, record.since) = (Some(resource.id.clone()), now);
    });
    let record = state.stored.records[&id].clone();
    let intent = &state.stored.intents[&record.token];
    if intent.kind == record.kind && !intent.made.contains(&resource.id) {
        state.stored.intents.rewrite(&record.token, |intent| intent.made.push(resource.id.clone()));
    }
    state.observed.ours_or_gone.insert(Name::new(&resource.id));
    observe_response(state, id, resource);
    meters::update_meters(state, id, now);
    record
}

/// Stores what a response reports of a resource, until a later listing reports otherwise.
pub fn observe_response(state: &mut RunState, id: RecordId, resource: Resource) {
    state.touch(id);
    let observation = state.observed.observations.entry(id);
    (observation.changed, observation.missing) = (state.observed.tick, None);
    note_resource(state, id, resource);
}

fn note_resource(state: &mut RunState, id: RecordId, resource: Resource) {
    let shown = [&resource.zone, &resource.public_ip, &resource.private_ip];
    let differs = |it: &Record| {
        [&it.zone, &it.public_ip, &it.private_ip] != shown
            || (it.first_type.is_none() && resource.machine_type.is_some())
    };
    if state.stored.records.get(&id).is_some_and(differs) {
        state.stored.records.rewrite(&id, |record| {
            [record.zone, record.public_ip, record.private_ip] = shown.map(Clone::clone);
            record.first_type = record.first_type.take().or_else(|| resource.machine_type.clone());
        });
    }
    state.observed.observations.entry(id).resource = Some(resource);
}
