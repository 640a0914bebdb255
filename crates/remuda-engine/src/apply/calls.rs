//! Turns a step into a call, and notes that it is under way.

use std::sync::Arc;

use remuda_core::driver::{
    Changes, CloudError, Create, EndChange, ErrorKind, FabricRequest, Host, Lifetime, ListQuery,
    Resource,
};
use remuda_core::market::{Catalogue, Fabric, Money};
use remuda_core::spec::{Boot, Cloud, Peers, Placement, Problem, Slot};
use remuda_core::state::{Binding, Hardware, Intent, Key, Purchase, Record, RecordId, ShapeId};
use remuda_core::{EventKind, Mark, Timestamp, Token};

use super::fabric::{self, FabricCall};
use super::node_calls::NodeCall;
use super::{
    NodeRequest, NodeResponse, NodeTarget, SignInRequest, SignedIn, decisions, hardware, limits,
    node_calls, nodes, renewal, sign_in,
};
use crate::model::{LaunchConfig, RunState, Tick};
use crate::plan::{Batch, Operation, Step, View, ends, zones};

/// Everything that a driver needs for one call, and what its response will be about.
pub enum Call {
    SignIn(SignInRequest),
    /// Fetches the catalogue of this cloud and account.
    Catalogue(Box<Cloud>, String),
    /// Looks up the hardware of a placement's type, on this cloud and account.
    Describe(ShapeId, Box<Cloud>, String, Box<Placement>),
    LookUpFabric(Box<FabricCall>, Box<FabricRequest>),
    List(ListRequest, ListQuery),
    Create(Create, Vec<RecordId>),
    Update(&'static str, RecordId, Resource, Changes),
    SetEnd(&'static str, RecordId, Timestamp, Resource, Changes),
    Delete(&'static str, Vec<RecordId>, Vec<Resource>),
    Node(NodeCall, Box<Host>, NodeRequest),
}

/// Which kind a listing is of, and when it started.
#[derive(Clone, Copy)]
pub struct ListRequest {
    pub kind: &'static str,
    pub started: Timestamp,
    pub tick: Tick,
}

pub enum Response {
    SignedIn(Result<SignedIn, CloudError>),
    Described(ShapeId, Result<Hardware, CloudError>),
    Catalogue(Result<Catalogue, CloudError>),
    FabricLookedUp(Box<FabricCall>, Result<Option<Fabric>, CloudError>),
    Listed(ListRequest, Result<Vec<Resource>, CloudError>),
    Created(Token, Vec<RecordId>, Result<Vec<Resource>, CloudError>),
    Updated(RecordId, Result<Box<Resource>, CloudError>),
    EndSet(RecordId, Timestamp, Result<Box<Resource>, CloudError>),
    Deleted(&'static str, Vec<RecordId>, Result<(), CloudError>),
    Node(NodeCall, NodeResponse),
}

impl Response {
    pub(super) fn resources_mut(&mut self) -> &mut [Resource] {
        match self {
            Self::Listed(_, Ok(all)) | Self::Created(_, _, Ok(all)) => all,
            Self::Updated(_, Ok(one)) | Self::EndSet(_, _, Ok(one)) => {
                std::slice::from_mut(&mut **one)
            }
            _ => &mut [],
        }
    }

    /// The records that the call was about.
    pub(super) fn records(&self) -> &[RecordId] {
        match self {
            Self::Created(_, all, _) | Self::Deleted(_, all, _) => all,
            Self::Updated(one, _) | Self::EndSet(one, ..) => std::slice::from_ref(one),
            _ => &[],
        }
    }

    pub fn error(&self) -> Option<&CloudError> {
        match self {
            Self::SignedIn(Err(error))
            | Self::Catalogue(Err(error))
            | Self::Described(_, Err(error))
            | Self::FabricLookedUp(_, Err(error))
            | Self::Node(
                _,
                NodeResponse::IdleSampled(Err(error)) | NodeResponse::PowerSet(Err(error)),
            )
            | Self::Listed(_, Err(error))
            | Self::Created(_, _, Err(error))
            | Self::Updated(_, Err(error))
            | Self::EndSet(_, _, Err(error))
            | Self::Deleted(_, _, Err(error)) => Some(error),
            _ => None,
        }
    }
}

/// Turns a step into a call, which must not be made until the changes to `stored` are committed.
/// `None` means that there is nothing to call, and the state has the reason. A node call needs
/// `target`.
pub fn begin(
    state: &mut RunState,
    step: Step,
    public_key: Option<&str>,
    target: Option<NodeTarget>,
    now: Timestamp,
) -> Option<Call> {
    let (cloud, operation) = (step.cloud.as_str(), step.operation);
    state.attempts.has_sent_changes |= operation.changes_something();
    match operation {
        Operation::SignIn => {
            let request = sign_in::sign_in_request(state, cloud);
            state.observed.clouds.entry(cloud.to_owned()).or_default().sign_in_call.in_flight =
                true;
            Some(Call::SignIn(request))
        }
        Operation::Describe(shape) => hardware::begin_description(state, cloud, shape, now),
        Operation::LookUpFabric(pool, candidate) => {
            fabric::begin_lookup(state, pool, candidate, now)
        }
        Operation::Catalogue => {
            let (client, observed) =
                (&state.desired.clients[cloud], state.observed.clouds.get_mut(cloud)?);
            observed.catalogue_call.in_flight = true;
            Some(Call::Catalogue(
                Box::new(client.spec.clone()),
                client.unqualify(observed.account.as_ref()?).to_owned(),
            ))
        }
        Operation::List(kind) => Some(begin_listing(state, cloud, kind, now)),
        Operation::Create(batch) => begin_create(state, cloud, *batch, public_key, now),
        Operation::Update { kind, record, changes } => {
            let mut resource = take_in_flight(state, record)?;
            // An update may start a stopped machine.
            limits::resume_meter(state, record, now);
            let Record { token, key, lifetime, .. } = &state.stored.records[&record];
            let mark = resource.mark.get_or_insert_with(|| mark_for(state, *token, key, *lifetime));
            if changes.keep.is_some() {
                // A volume that came with its machine bears the mark of that machine's batch.
                let Mark { part, pool, index, keep, .. } = mark_for(state, *token, key, *lifetime);
                *mark = Mark { part, pool, index, keep, ..mark.clone() };
            }
            Some(Call::Update(kind, record, resource, changes))
        }
        Operation::SetEnd { kind, record, end, kept_for } => {
            if matches!(end, EndChange::ShortenTo(_)) {
                renewal::note_own_end(state, record);
            }
            let changes = Changes { kept_for, ..end.into() };
            Some(Call::SetEnd(kind, record, end.time(), take_in_flight(state, record)?, changes))
        }
        Operation::Delete { kind, records } => {
            records.iter().for_each(|id| decisions::expect_gone(state, *id, now));
            let resources = records.iter().filter_map(|id| take_in_flight(state, *id)).collect();
            Some(Call::Delete(kind, records, resources))
        }
        Operation::NodeCall { slot, machine, action } => {
            node_calls::begin_node_call(state, slot, machine, action, target?, now)
        }
    }
}

/// Gives up a create that cannot be sent.
pub fn refuse(state: &mut RunState, keys: &[Key], error: &CloudError) {
    for key in keys {
        state.agenda.touch(&key.place);
        state.attempts.refusals.insert(key.clone(), error.clone());
    }
}

fn take_in_flight(state: &mut RunState, id: RecordId) -> Option<Resource> {
    state.touch(id);
    let observation = state.observed.observations.get_mut(id)?;
    observation.call.in_flight = observation.resource.is_some();
    observation.resource.clone()
}

fn begin_listing(state: &mut RunState, cloud: &str, kind: &'static str, now: Timestamp) -> Call {
    let records = state.stored.records.values().filter(|r| r.key.cloud == cloud && r.kind == kind);
    let query = ListQuery {
        fleet: Some(state.desired.fleet_name().to_owned()),
        expected: records.filter_map(|record| record.id.clone()).collect(),
    };
    let listing = state.observed.listing_mut(cloud, kind);
    (listing.call.in_flight, listing.is_urgent) = (true, false);
    Call::List(ListRequest { kind, started: now, tick: state.observed.tick }, query)
}

fn begin_create(
    state: &mut RunState,
    cloud: &str,
    batch: Batch,
    public_key: Option<&str>,
    now: Timestamp,
) -> Option<Call> {
    let (boot, peers) = match boot_for(state, cloud, &batch, now) {
        Ok(boot) => boot,
        Err(problem) => {
            let error = CloudError::new(ErrorKind::Invalid, problem.to_string());
            refuse(state, &batch.keys, &error);
            return None;
        }
    };
    bind_cloud(state, cloud)?;
    let (token, records) = match batch.repeat_of.clone() {
        Some(repeat_of) => repeat_of,
        None => {
            for slot in
                batch.keys.iter().filter_map(|key| key.place.slot()).filter(|_| peers.is_some())
            {
                state.stored.nodes.update(slot, |node| node.peers = peers);
            }
            let (token, records) = record_intent(state, cloud, &batch, now);
            if batch.part.has_timer && state.desired.goal.fleet.budget.total.is_some() {
                let timer = ends::first_timer(&View::new(state, now));
                state.stored.intents.update(&token, |intent| intent.timer = timer);
            }
            (token, records)
        }
    };
    state.stored.intents.rewrite(&token, |intent| intent.sending = Some(now));
    let price = price_allowed(state, token, &batch);
    let Batch { part, pool, keys, inputs, attributes, .. } = batch;
    if !part.spacing.is_zero() {
        nodes::defer_timeouts(state, cloud, now, now + part.spacing);
    }
    let mark = mark_for(state, token, keys.first()?, part.lifetime);
    if let Some(caveat) = part.caveat.filter(|caveat| state.warned.caveats.insert(caveat)) {
        state.emit(now, EventKind::Warning, &keys.first()?.place, caveat.to_owned());
    }
    let request = Create {
        part,
        mark,
        count: keys.len() as u32,
        whole: state.desired.pools.get(pool.as_str()).is_some_and(|pool| pool.spec.all_or_nothing),
        zone: state.stored.intents[&token].zone.clone(),
        preferred_zone: state.stored.intents[&token].preferred_zone.clone(),
        inputs,
        attributes,
        end: state.stored.intents[&token].timer,
        price,
        boot: Arc::new(boot),
        public_key: public_key.map(str::to_owned),
    };
    Some(Call::Create(request, records))
}

/// The most that a machine may cost. A repeated create has the price of its first send on record,
/// and the limits may have been set or lowered since.
fn price_allowed(state: &RunState, token: Token, batch: &Batch) -> Option<Money> {
    let recorded = state.stored.intents[&token].purchase.as_ref()?.price;
    let configs =
        state.desired.pools.get(batch.pool.as_str()).into_iter().flat_map(|it| &it.configs);
    let today =
        configs.filter(|it| Arc::ptr_eq(&it.machine, &batch.part)).find_map(LaunchConfig::price);
    recorded.into_iter().chain(today).min()
}

fn mark_for(state: &RunState, token: Token, key: &Key, lifetime: Lifetime) -> Mark {
    Mark {
        owner: state.owner,
        fleet: state.desired.fleet_name().to_owned(),
        token,
        part: Some(key.part.to_string()),
        pool: key.place.pool().map(str::to_owned),
        index: key.place.slot().map(|slot| slot.index),
        keep: lifetime == Lifetime::Kept,
        expires: state.stored.intents.get(&token).and_then(|intent| intent.expires),
    }
}

/// Stores that the cloud may have resources of ours, and in which account.
pub fn bind_cloud(state: &mut RunState, cloud: &str) -> Option<()> {
    let client = state.desired.clients.get(cloud)?;
    let account = state.observed.clouds.get(cloud)?.account.clone()?;
    let watched_until = state.stored.clouds.get(cloud).and_then(|binding| binding.watched_until);
    let choices = state.stored.clouds.get(cloud).map(|binding| binding.choices.clone());
    let (spec, choices) = (client.spec.clone(), choices.unwrap_or_default());
    let mut binding = Binding { cloud: spec, account, in_use: true, watched_until, choices };
    if binding.choices.is_empty() {
        binding.remember(client.driver.choices());
    }
    state.stored.clouds.insert(cloud.to_owned(), binding);
    Some(())
}

fn record_intent(
    state: &mut RunState,
    cloud: &str,
    batch: &Batch,
    now: Timestamp,
) -> (Token, Vec<RecordId>) {
    let token = state.new_token();
    let kind = batch.part.kind;
    let is_marked = state.desired.kind(cloud, kind).is_none_or(|kind| kind.marked);
    let config = (state.desired.pools.get(batch.pool.as_str()).into_iter())
        .flat_map(|pool| &pool.configs)
        .find(|config| config.blueprint.parts.iter().any(|part| Arc::ptr_eq(part, &batch.part)));
    let machine = config.and_then(|config| batch.inputs.get(&config.machine.name));
    let bought = config.filter(|config| Arc::ptr_eq(&config.machine, &batch.part));
    let zone = bought.and_then(|config| zone_of_peers(state, &batch.pool, config));
    let is_free = bought.filter(|_| zone.is_none());
    let intent = Intent {
        expires: state.expiry(),
        preferred_zone: is_free.and_then(|config| zones::preferred(state, &batch.pool, config)),
        zone,
        purchase: bought.map(|it| Purchase::new(&batch.pool, it.shape, it.price(), now)),
        ..Intent::new(cloud, kind, state.owner, batch.keys.len() as u32)
    };
    state.stored.intents.insert(token, intent);
    let reservations: Vec<_> = (bought.into_iter())
        .flat_map(|config| &config.blueprint.parts)
        .filter(|part| part.counts_nodes())
        .map(|part| part.name.as_str().into())
        .collect();
    let via_machine = machine.filter(|_| !is_marked).map(|machine| machine.id.clone());
    let records = (0..).zip(&batch.keys).map(|(member, key)| {
        let record = Record::new(key.clone(), kind, batch.part.lifetime, token, now);
        let (via_machine, reservations) = (via_machine.clone(), reservations.clone());
        let is_blank = state.desired.is_disk(&record) && !state.stored.has_ready_node(&key.place);
        state.add_record(Record { member, via_machine, reservations, is_blank, ..record })
    });
    (token, records.collect())
}

/// The zone of a pool's existing machines, if those of `config` have to join them.
fn zone_of_peers(state: &RunState, pool: &str, config: &LaunchConfig) -> Option<String> {
    let desired = state.desired.pools.get(pool).filter(|pool| pool.keeps_together(config))?;
    // A node without the fabric is only there until it is replaced.
    let is_joined = |slot: &Slot| {
        let own = state.stored.nodes.get(slot).and_then(|node| desired.config_of(node));
        config.fabric.is_none() || own.is_some_and(|own| own.fabric.is_some())
    };
    let mut peers = state.stored.records.values().filter(|record| {
        let is_in_pool = |slot: &Slot| {
            slot.pool == pool && slot.failure == 0 && !state.is_outgoing(slot) && is_joined(slot)
        };
        !record.to_delete
            && record.key.cloud == config.cloud
            && record.key.place.slot().is_some_and(is_in_pool)
    });
    peers.find_map(|record| record.zone.clone().filter(|_| state.is_machine(record)))
}

/// The boot configuration for a create. Scripts are rendered only for a machine.
fn boot_for(
    state: &RunState,
    cloud: &str,
    batch: &Batch,
    now: Timestamp,
) -> Result<(Boot, Option<Peers>), Problem> {
    let fleet = &state.desired.goal.fleet;
    let Some(pool) = state.desired.pools.get(batch.pool.as_str()) else {
        return Ok(Default::default());
    };
    let spec = &pool.spec;
    if !state.desired.kind(cloud, batch.part.kind).is_some_and(|kind| kind.machine) {
        return Ok((Boot { pool_size: spec.count, ..Boot::default() }, None));
    }
    let first = batch.keys.first().and_then(|key| key.place.slot());
    let first = first.ok_or_else(|| Problem::new("a machine needs a node"))?.regular();
    if !pool.address_use.is_any() {
        return Ok((fleet.boot(&first, spec, &Default::default())?, None));
    }
    let addresses = View::new(state, now).addresses_for(spec);
    let peers = fleet.peers(&first, spec, spec.count, &addresses)?;
    Ok((fleet.boot(&first, spec, &addresses)?, Some(peers)))
}
