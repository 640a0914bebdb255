//! Records orphans: resources that another ledger made, or that this one has lost track of.
//!
//! Nothing changes in the cloud: the intent keeps the owner that is in the mark.

use std::collections::BTreeSet;

use remuda_core::driver::{Lifetime, Part, Resource, ResourceKind, Scope, Status};
use remuda_core::spec::{Ready, Slot};
use remuda_core::state::{Intent, Key, Node, Place, PowerState, Purchase, Record, Shape, ShapeId};
use remuda_core::{EventKind, Mark, Timestamp};

use super::unrecorded::place_of;
use super::{calls, catalogues, limits, listings, responses};
use crate::model::{RunState, describe, intern_shape};

/// A resource with a Remuda mark that the ledger does not hold.
#[derive(Clone, Debug)]
pub struct Orphan {
    pub cloud: String,
    pub kind: &'static ResourceKind,
    pub mark: Mark,
    pub resource: Resource,
    /// Whether it goes with another orphan, as a machine's disk does.
    pub is_implicit_child: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recovery {
    Adopt,
    Delete,
}

/// Records orphans, to adopt or to delete them. Their clouds must be in the goal, and refreshed.
pub fn recover(state: &mut RunState, orphans: &[Orphan], recovery: Recovery, now: Timestamp) {
    state.agenda.touch_all();
    let live = state.stored.records.values().filter(|record| !record.to_delete);
    let mut taken: BTreeSet<_> = live.map(|record| record.key.clone()).collect();
    let recorded: BTreeSet<_> =
        state.stored.records.values().filter_map(|r| r.id.clone()).collect();
    let mut new: Vec<_> =
        orphans.iter().filter(|orphan| !recorded.contains(&orphan.resource.id)).collect();
    // Machines go first: a kept volume may bear a machine's token, and the intent is the machine's.
    new.sort_by_key(|orphan| !orphan.kind.machine);
    for orphan in new {
        // An implicit child is covered by its machine's intent.
        if !orphan.is_implicit_child && state.is_refreshed(&orphan.cloud) {
            let key = key_for(state, orphan, orphans);
            recover_one(state, orphan, key, recovery, &mut taken, now);
        }
    }
    for listing in state.observed.clouds.values_mut().flat_map(|cloud| cloud.listings.values_mut())
    {
        listing.orphans.clear();
    }
}

fn recover_one(
    state: &mut RunState,
    orphan: &Orphan,
    mut key: Key,
    recovery: Recovery,
    taken: &mut BTreeSet<Key>,
    now: Timestamp,
) {
    let Orphan { cloud, kind, mark, resource, .. } = orphan;
    calls::bind_cloud(state, cloud);
    state.stored.unfold(mark.token, now);
    if !state.stored.intents.contains_key(&mark.token) {
        state.stored.intents.insert(mark.token, Intent::new(cloud, kind.name, mark.owner, 0));
    }
    state
        .stored
        .intents
        .update(&mark.token, |intent| intent.count = intent.count.max(resource.member + 1));

    let part = part_for(state, &key);
    let lifetime = match part {
        _ if mark.keep => Lifetime::Kept,
        Some(part) => part.lifetime,
        None if kind.machine => Lifetime::Machine,
        None => Lifetime::Needed,
    };
    let to_delete = recovery == Recovery::Delete;
    let fits = part.is_none_or(|part| part.kind == kind.name);
    if to_delete || !fits || !taken.insert(key.clone()) {
        // No blueprint has such a part, so the next `up` offers to delete it.
        key.part = format!("{}-{}", kind.name, resource.id).into();
    } else if let (true, Place::Node(slot)) = (kind.machine, &key.place) {
        adopt_machine(state, slot, orphan, now);
    }
    let record = Record::new(key, kind.name, lifetime, mark.token, now);
    let id = state.add_record(Record { member: resource.member, to_delete, ..record });
    let mut resource = resource.clone();
    responses::parse_addresses(state, cloud, &mut resource, now);
    let record = listings::set_id(state, id, resource, now);
    state.observed.observations.entry(id).last_listed = Some(now);
    let verb = if to_delete { "removing the orphaned" } else { "adopted" };
    let message = format!("{verb} {} of owner {}", describe(&record), mark.owner);
    state.emit(now, EventKind::ResourceChanged, &record.key.place, message);
}

/// An orphan's key in its fleet, from its mark or else from a machine that uses it.
fn key_for(state: &RunState, orphan: &Orphan, all: &[Orphan]) -> Key {
    let Orphan { cloud, kind, mark, resource, .. } = orphan;
    let key = |place, part: &str| Key { place, cloud: cloud.as_str().into(), part: part.into() };
    let by_user = |user: &Orphan| {
        let (name, _) = user.resource.uses.iter().find(|(_, id)| **id == resource.id)?;
        let in_pool = key(Place::Pool(user.mark.pool.as_deref()?.into()), name);
        Some(match part_for(state, &in_pool).map_or(Scope::Pool, |part| part.scope) {
            Scope::Fleet => key(Place::Fleet, name),
            Scope::Pool => in_pool,
            Scope::Node => key(place_of(&user.resource), name),
        })
    };
    match &mark.part {
        Some(part) => key(place_of(resource), part),
        None => all.iter().find_map(by_user).unwrap_or_else(|| key(place_of(resource), kind.name)),
    }
}

fn part_for<'s>(state: &'s RunState, key: &Key) -> Option<&'s Part> {
    let pools = state.desired.pools.iter();
    let pools = pools.filter(|(name, _)| key.place.pool().is_none_or(|pool| pool == *name));
    let configs = pools.flat_map(|(_, pool)| &pool.configs).filter(|c| c.cloud == key.cloud);
    configs.filter_map(|config| config.blueprint.part(&key.part)).next().map(AsRef::as_ref)
}

/// Makes a node of an adopted machine. One that runs or is stopped may hold work, so it counts
/// as having been ready, and a failed check does not remove it.
fn adopt_machine(state: &mut RunState, slot: &Slot, orphan: &Orphan, now: Timestamp) {
    let pool = state.desired.pools.get(slot.pool.as_str());
    let needs_check = pool.is_some_and(|pool| pool.spec.ready != Ready::Running);
    let is_ready =
        matches!(orphan.resource.status, Status::Active | Status::Stopping | Status::Stopped);
    let power = (is_ready && needs_check).then_some(PowerState::Booting);
    let shape = shape_for(state, slot, orphan);
    let purchase = Purchase::new(&slot.pool, shape, None, now);
    state.stored.intents.update(&orphan.mark.token, |it| _ = it.purchase.get_or_insert(purchase));
    // The mark still has the `ttl`'s end, which was lost with the ledger.
    if let (Some(end), Some(ttl), None) =
        (orphan.mark.expires, state.desired.goal.fleet.ttl, state.stored.term())
    {
        limits::begin_term(state, Timestamp(end.0 - ttl.duration().as_millis() as i64).min(now));
    }
    state.stored.nodes.insert(
        slot.clone(),
        Node { ready_at: is_ready.then_some(now), power, ..Node::new(shape) },
    );
}

/// The shape of the candidate that matches a machine, where an offer or a fabric is part of it.
fn offer_shape_for(state: &mut RunState, slot: &Slot, orphan: &Orphan) -> Option<ShapeId> {
    let Resource { ref machine_type, ref zone, fabric, .. } = orphan.resource;
    let pool = state.desired.pools.get(slot.pool.as_str())?;
    let candidate = *pool.candidates.iter().find(|candidate| {
        let candidate_ref = pool.candidate_ref(candidate);
        candidate_ref.cloud() == orphan.cloud
            && (candidate_ref.offer.is_some() || fabric.is_some())
            && (candidate_ref.name().or(candidate_ref.option.placement.machine_type.as_deref()))
                .is_some_and(|name| Some(name) == machine_type.as_deref())
            && candidate_ref.zone().is_none_or(|own| Some(own) == zone.as_deref())
    })?;
    if pool.config_for(&candidate, fabric).is_none() {
        catalogues::build_config(state, &slot.pool, candidate, fabric);
    }
    Some(state.desired.pools[slot.pool.as_str()].config_for(&candidate, fabric)?.shape)
}

/// The pool's shape that matches a machine, or else a new shape that shows how it differs.
fn shape_for(state: &mut RunState, slot: &Slot, orphan: &Orphan) -> ShapeId {
    let machine_type = &orphan.resource.machine_type;
    if let Some(shape) = offer_shape_for(state, slot, orphan) {
        return shape;
    }
    let configs =
        state.desired.pools.get(slot.pool.as_str()).into_iter().flat_map(|pool| &pool.configs);
    let shapes: Vec<_> = (configs.filter(|config| config.cloud == orphan.cloud))
        .map(|config| &state.stored.shapes[&config.shape])
        .collect();
    let fitting = shapes.iter().find(|shape| shape.placement.machine_type == *machine_type);
    // A placement that gets by without a type, as on lent hosts, takes a machine of any.
    let fitting = fitting.or_else(|| shapes.iter().find(|shape| shape.machine_type().is_none()));
    let mut shape: Shape = fitting.or(shapes.first()).copied().cloned().unwrap_or_default();
    shape.placement.cloud.clone_from(&orphan.cloud);
    if machine_type.is_some() && fitting.is_none() {
        shape.placement.machine_type.clone_from(machine_type);
    }
    intern_shape(&mut state.stored, shape)
}
