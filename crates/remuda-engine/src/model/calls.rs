//! Turns a step into a call, and notes that it is under way.

use std::collections::BTreeMap;
use std::sync::Arc;

use remuda_core::driver::{CloudError, Create, ErrorKind, Host, Lifetime, Query, Resource};
use remuda_core::market::Catalogue;
use remuda_core::spec::{Boot, Cloud, Peers, Placement, Problem, Slot};
use remuda_core::state::{Binding, Hardware, Intent, Key, Purchase, Record, RecordId, ShapeId};
use remuda_core::{EventKind, Mark, Timestamp, Token};

use super::RunState;
use super::memory::Tick;
use super::sign_in::{SignInRequest, SignedIn};
use super::visits::{NodeCall, NodeRequest, NodeResponse, NodeTarget};
use crate::plan::view::View;
use crate::plan::{Batch, Operation, Step, ends};

/// Everything that a driver needs for one call, and what its answer will be about.
pub enum Call {
    SignIn(SignInRequest),
    /// With the account.
    Catalogue(Box<Cloud>, String),
    /// The same, and the placement whose type is asked about.
    Describe(ShapeId, Box<Cloud>, String, Box<Placement>),

    List(ListRequest, Query),
    Create(Create, Vec<RecordId>),
    Adjust(RecordId, Resource, BTreeMap<String, String>),
    SetEnd(RecordId, Timestamp, Resource, BTreeMap<String, String>),
    Delete(&'static str, Vec<RecordId>, Vec<Resource>),
    NodeCall(NodeCall, Box<Host>, NodeRequest),
}

/// Which listing, and when it started.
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

    Listed(ListRequest, Result<Vec<Resource>, CloudError>),
    Created(Token, Vec<RecordId>, Result<Vec<Resource>, CloudError>),
    Adjusted(RecordId, Result<Box<Resource>, CloudError>),
    EndSet(RecordId, Timestamp, Result<Box<Resource>, CloudError>),
    Deleted(&'static str, Vec<RecordId>, Result<(), CloudError>),
    Node(NodeCall, NodeResponse),
}

impl Response {
    pub(super) fn resources_mut(&mut self) -> &mut [Resource] {
        match self {
            Self::Listed(_, Ok(all)) | Self::Created(_, _, Ok(all)) => all,
            Self::Adjusted(_, Ok(one)) | Self::EndSet(_, _, Ok(one)) => {
                std::slice::from_mut(&mut **one)
            }
            _ => &mut [],
        }
    }

    pub fn error(&self) -> Option<&CloudError> {
        match self {
            Self::SignedIn(Err(error))
            | Self::Catalogue(Err(error))
            | Self::Described(_, Err(error))
            | Self::Node(
                _,
                NodeResponse::IdleSampled(Err(error)) | NodeResponse::PowerSet(Err(error)),
            )
            | Self::Listed(_, Err(error))
            | Self::Created(_, _, Err(error))
            | Self::Adjusted(_, Err(error))
            | Self::EndSet(_, _, Err(error))
            | Self::Deleted(_, _, Err(error)) => Some(error),
            _ => None,
        }
    }
}

impl RunState {
    /// The call must not be made until the changes to `stored` are committed. `None` means that
    /// the step came to nothing, and the world knows why. A visit needs its `target`.
    pub fn begin(
        &mut self,
        step: Step,
        public_key: Option<&str>,
        target: Option<NodeTarget>,
        now: Timestamp,
    ) -> Option<Call> {
        let Step { cloud, operation } = step;
        self.memory.has_sent_changes |= operation.changes_something();
        match operation {
            Operation::SignIn => {
                let request = self.sign_in_request(&cloud);
                self.memory.clouds.entry(cloud).or_default().identify.in_flight = true;
                Some(Call::SignIn(request))
            }
            Operation::Describe(shape) => self.begin_description(&cloud, shape, now),
            Operation::Catalogue => {
                let (client, memory) =
                    (&self.desired.clients[&cloud], self.memory.clouds.get_mut(&cloud)?);
                memory.catalogue_call.in_flight = true;
                Some(Call::Catalogue(
                    Box::new(client.spec.clone()),
                    client.unqualify(memory.account.as_ref()?).to_owned(),
                ))
            }
            Operation::List(kind) => Some(self.begin_listing(&cloud, kind, now)),
            Operation::Create(batch) => self.begin_create(&cloud, batch, public_key, now),
            Operation::Adjust { record, settings, .. } => {
                let mut resource = self.take_in_flight(record)?;
                // A setting may start a stopped machine.
                self.resume_meter(record, now);
                let Record { token, key, lifetime, .. } = &self.stored.records[&record];
                let mark =
                    resource.mark.get_or_insert_with(|| self.mark_for(*token, key, *lifetime));
                if settings.contains_key(Resource::KEEP) {
                    // One that came with its machine bears the mark of that machine's batch.
                    let Mark { part, pool, index, keep, .. } =
                        self.mark_for(*token, key, *lifetime);
                    *mark = Mark { part, pool, index, keep, ..mark.clone() };
                }
                Some(Call::Adjust(record, resource, settings))
            }
            Operation::SetEnd { record, end, settings, .. } => {
                if settings.contains_key(Resource::END_BY) {
                    self.note_own_end(record);
                }
                Some(Call::SetEnd(record, end, self.take_in_flight(record)?, settings))
            }
            Operation::Delete { kind, records } => {
                records.iter().for_each(|id| self.expect_gone(*id, now));
                let resources = records.iter().filter_map(|id| self.take_in_flight(*id)).collect();
                Some(Call::Delete(kind, records, resources))
            }
            Operation::NodeCall { slot, machine, action } => {
                self.begin_node_call(slot, machine, action, target?, now)
            }
        }
    }

    fn take_in_flight(&mut self, id: RecordId) -> Option<Resource> {
        let observation = self.memory.observations.get_mut(&id)?;
        observation.call.in_flight = observation.resource.is_some();
        observation.resource.clone()
    }

    fn begin_listing(&mut self, cloud: &str, kind: &'static str, now: Timestamp) -> Call {
        let records =
            self.stored.records.values().filter(|r| r.key.cloud == cloud && r.kind == kind);
        let query = Query {
            fleet: Some(self.desired.fleet_name().to_owned()),
            expected: records.filter_map(|record| record.id.clone()).collect(),
        };
        let listing = self.listing_mut(cloud, kind);
        (listing.call.in_flight, listing.is_urgent) = (true, false);
        Call::List(ListRequest { kind, started: now, tick: self.memory.tick }, query)
    }

    fn begin_create(
        &mut self,
        cloud: &str,
        batch: Batch,
        public_key: Option<&str>,
        now: Timestamp,
    ) -> Option<Call> {
        let (boot, peers) = match self.boot_for(cloud, &batch, now) {
            Ok(boot) => boot,
            Err(problem) => {
                let error = CloudError::new(ErrorKind::Invalid, problem.to_string());
                self.memory.refusals.extend(batch.keys.into_iter().map(|key| (key, error.clone())));
                return None;
            }
        };
        self.bind_cloud(cloud)?;
        let (token, records) = match batch.again.clone() {
            Some(again) => again,
            None => {
                for slot in
                    batch.keys.iter().filter_map(|key| key.place.slot()).filter(|_| peers.is_some())
                {
                    self.stored.nodes.update(slot, |node| node.peers = peers);
                }
                let (token, records) = self.record_intent(cloud, &batch, now);
                if batch.part.has_timer && self.desired.goal.fleet.budget.total.is_some() {
                    let timer = ends::first_timer(&View::new(self, now));
                    self.stored.intents.update(&token, |intent| intent.timer = timer);
                }
                (token, records)
            }
        };
        self.stored.intents.update(&token, |intent| intent.sending = Some(now));
        let Batch { part, pool, keys, inputs, mut settings, .. } = batch;
        let timer = self.stored.intents[&token].timer;
        settings.extend(timer.map(|end| (Resource::END.to_owned(), end.to_jiff().to_string())));
        let mark = self.mark_for(token, keys.first()?, part.lifetime);
        if let Some(caveat) = part.caveat.filter(|caveat| self.memory.caveats.insert(caveat)) {
            self.emit(now, EventKind::Warning, &keys.first()?.place, caveat.to_owned());
        }
        let request = Create {
            part,
            mark,
            count: keys.len() as u32,
            whole: self.desired.pools.get(&pool).is_some_and(|pool| pool.spec.all_or_nothing),
            zone: self.stored.intents[&token].zone.clone(),
            inputs,
            settings,
            boot: Arc::new(boot),
            public_key: public_key.map(str::to_owned),
        };
        Some(Call::Create(request, records))
    }

    fn mark_for(&self, token: Token, key: &Key, lifetime: Lifetime) -> Mark {
        Mark {
            owner: self.owner,
            fleet: self.desired.fleet_name().to_owned(),
            token,
            part: Some(key.part.clone()),
            pool: key.place.pool().map(str::to_owned),
            index: key.place.slot().map(|slot| slot.index),
            keep: lifetime == Lifetime::Kept,
            expires: self.stored.intents.get(&token).and_then(|intent| intent.expires),
        }
    }

    /// Puts on record that the cloud may hold something of ours, and in which account.
    pub(super) fn bind_cloud(&mut self, cloud: &str) -> Option<()> {
        let client = self.desired.clients.get(cloud)?;
        let account = self.memory.clouds.get(cloud)?.account.clone()?;
        let watched_until = self.stored.clouds.get(cloud).and_then(|binding| binding.watched_until);
        let choices = self.stored.clouds.get(cloud).map(|binding| binding.choices.clone());
        let (spec, choices) = (client.spec.clone(), choices.unwrap_or_default());
        let mut binding = Binding { cloud: spec, account, in_use: true, watched_until, choices };
        if binding.choices.is_empty() {
            binding.remember(client.driver.choices());
        }
        self.stored.clouds.insert(cloud.to_owned(), binding);
        Some(())
    }

    fn record_intent(
        &mut self,
        cloud: &str,
        batch: &Batch,
        now: Timestamp,
    ) -> (Token, Vec<RecordId>) {
        let token = Token::from_bits(self.random.u64(..));
        let kind = batch.part.kind;
        let is_marked = self.desired.kind(cloud, kind).is_none_or(|kind| kind.marked);
        let config =
            (self.desired.pools.get(&batch.pool).into_iter()).flat_map(|pool| &pool.configs).find(
                |config| config.blueprint.parts.iter().any(|part| Arc::ptr_eq(part, &batch.part)),
            );
        let machine = config.and_then(|config| batch.inputs.get(&config.machine.name));
        let bought = config.filter(|config| Arc::ptr_eq(&config.machine, &batch.part));
        let intent = Intent {
            expires: self.expiry(),
            zone: bought.and_then(|_| self.zone_of_peers(cloud, &batch.pool)),
            purchase: bought.map(|it| Purchase::new(&batch.pool, it.shape, it.price(), now)),
            ..Intent::new(cloud, kind, self.owner, batch.keys.len() as u32)
        };
        self.stored.intents.insert(token, intent);
        let reservations: Vec<_> = (bought.into_iter())
            .flat_map(|config| &config.blueprint.parts)
            .filter(|part| part.counts_nodes())
            .map(|part| part.name.clone())
            .collect();
        let via_machine = machine.filter(|_| !is_marked).map(|machine| machine.id.clone());
        let records = (0..).zip(&batch.keys).map(|(member, key)| {
            let record = Record::new(key.clone(), kind, batch.part.lifetime, token, now);
            let (via_machine, reservations) = (via_machine.clone(), reservations.clone());
            let is_blank = self.is_disk(&record) && !self.has_ready_node(&key.place);
            self.add_record(Record { member, via_machine, reservations, is_blank, ..record })
        });
        (token, records.collect())
    }

    /// Where the machines of an `all_or_nothing` pool are.
    fn zone_of_peers(&self, cloud: &str, pool: &str) -> Option<String> {
        self.desired.pools.get(pool).filter(|pool| pool.spec.all_or_nothing)?;
        let mut peers = self.stored.records.values().filter(|record| {
            let is_in_pool =
                |slot: &Slot| slot.pool == pool && slot.failure == 0 && !self.is_outgoing(slot);
            !record.to_delete
                && record.key.cloud == cloud
                && record.key.place.slot().is_some_and(is_in_pool)
        });
        peers.find_map(|record| record.zone.clone().filter(|_| self.is_machine(record)))
    }

    /// Only a machine runs scripts, so only its create pays for filling them in.
    fn boot_for(
        &self,
        cloud: &str,
        batch: &Batch,
        now: Timestamp,
    ) -> Result<(Boot, Option<Peers>), Problem> {
        let fleet = &self.desired.goal.fleet;
        let Some(pool) = self.desired.pools.get(&batch.pool) else { return Ok(Default::default()) };
        let spec = &pool.spec;
        if !self.desired.kind(cloud, batch.part.kind).is_some_and(|kind| kind.machine) {
            return Ok((Boot { pool_size: spec.count, ..Boot::default() }, None));
        }
        let first = batch.keys.first().and_then(|key| key.place.slot());
        let first = first.ok_or_else(|| Problem::new("a machine needs a node"))?.regular();
        if !pool.address_use.is_any() {
            return Ok((fleet.boot(&first, spec, &Default::default())?, None));
        }
        let addresses = View::new(self, now).addresses_for(spec);
        let peers = fleet.peers(&first, spec, spec.count, &addresses)?;
        Ok((fleet.boot(&first, spec, &addresses)?, Some(peers)))
    }
}
