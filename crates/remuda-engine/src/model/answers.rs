//! Enters the clouds' answers in the books.

use std::time::Duration;

use remuda_core::driver::{CloudError, ErrorKind, Resource, parse_address};
use remuda_core::state::{Place, RecordId};
use remuda_core::{EventKind, Timestamp, Token};

use super::calls::Response;
use super::retry::Retry;
use super::{RunState, describe};

/// Adjustments that follow one another with no pause. More suggest that they have no effect.
const QUICK_ADJUSTMENTS: u32 = 3;

/// What every answer comes with.
#[derive(Clone, Copy)]
pub(super) struct Received<'a> {
    pub cloud: &'a str,
    pub now: Timestamp,
    pub poll: Duration,
    pub jitter: f64,
}

impl Received<'_> {
    /// Returns whether the call is worth making again.
    pub fn fail(self, call: &mut Retry, error: &CloudError) -> bool {
        call.fail(error, self.now, self.poll, self.jitter)
    }
}

impl RunState {
    pub fn receive(&mut self, cloud: &str, mut answer: Response, now: Timestamp) {
        self.memory.tick += 1;
        answer.resources_mut().iter_mut().for_each(|it| self.parse_addresses(cloud, it, now));
        let Some(client) = self.desired.clients.get(cloud) else { return };
        let at = Received { cloud, now, poll: client.capabilities.poll, jitter: self.random.f64() };
        match answer {
            Response::SignedIn(result) => self.signed_in(at, result),
            Response::Catalogue(result) => self.catalogue_fetched(at, result),
            Response::Described(shape, result) => self.described(shape, result.ok()),

            Response::Listed(request, result) => self.listed(at, request, result),
            Response::Created(token, records, result) => {
                self.stored.intents.update(&token, |intent| intent.sending = None);
                match result {
                    Ok(resources) => self.created(at, token, &records, resources),
                    Err(error) => self.create_failed(at, token, &records, &error),
                }
            }
            Response::Adjusted(id, result) => self.adjusted(at, id, result.map(|boxed| *boxed)),
            Response::EndSet(id, end, result) => {
                self.end_set(at, id, end, result.map(|boxed| *boxed))
            }
            Response::Deleted(kind, records, result) => self.deleted(at, kind, &records, &result),
            Response::Node(node_call, reply) => self.receive_from_node(at, node_call, reply),
        }
    }

    /// Addresses go into hostfiles, scripts and command lines, so nothing else may pass for one.
    pub(super) fn parse_addresses(&mut self, cloud: &str, resource: &mut Resource, now: Timestamp) {
        const SHOWN: usize = 60;
        for address in [&mut resource.public_ip, &mut resource.private_ip] {
            let Some(text) = address.take().filter(|text| !text.is_empty()) else { continue };
            *address = parse_address(&text);
            let is_ours = resource.mark.as_ref().is_some_and(|it| self.stored.has_asked_for(it));
            if address.is_none() && is_ours && self.memory.odd_addresses.insert(resource.id.clone())
            {
                let shown: String = text.chars().take(SHOWN).collect();
                let message = format!(
                    "cloud `{cloud}` gives {shown:?} for {}, which is not an IP address and is left out",
                    resource.id.escape_debug(),
                );
                self.emit(now, EventKind::Warning, &Place::Fleet, message);
            }
        }
    }

    pub(super) fn fail_cloud(&mut self, cloud: &str, error: CloudError, now: Timestamp) {
        if self.lost(cloud).is_none() {
            let message = format!("cannot use cloud `{cloud}`: {error}");
            self.emit(now, EventKind::Warning, &Place::Fleet, message);
            self.memory.clouds.entry(cloud.to_owned()).or_default().lost = Some(error);
            self.rank_candidates();
        }
    }

    fn created(&mut self, at: Received, token: Token, records: &[RecordId], made: Vec<Resource>) {
        let Some(kind) = self.kind_of(token) else { return };
        self.listing_mut(at.cloud, kind).last_change = at.now;
        // What a partial batch left out is asked for again: the cloud may have it in another zone.
        let is_refused = made.is_empty();
        for resource in made {
            let member = records.get(if records.len() == 1 { 0 } else { resource.member as usize });
            let record =
                member.and_then(|id| Some((*id, self.stored.records.get(id)?.id.as_ref())));
            match record {
                Some((id, None)) => self.assign_id(id, resource, at.now),
                // A listing was quicker, and has the later word.
                _ if self.stored.intents[&token].made.contains(&resource.id) => {}
                _ => _ = self.record_for_deletion(at, kind, token, resource),
            }
        }
        self.memory.spent.insert(token);
        for record in records.iter().filter_map(|id| self.stored.records.get(id)) {
            self.memory.creates.remove(&record.key);
            if is_refused && record.id.is_none() && !record.to_delete {
                let message = format!("cannot create its {kind}: the cloud made none");
                let error = CloudError::new(ErrorKind::Capacity, message);
                self.memory.refusals.insert(record.key.clone(), error);
            }
        }
    }

    fn create_failed(&mut self, at: Received, token: Token, ids: &[RecordId], error: &CloudError) {
        let Some(kind) = self.kind_of(token) else { return };
        if matches!(error.kind, ErrorKind::Unknown | ErrorKind::Exists) {
            self.stored.intents.update(&token, |intent| intent.doubt = Some(at.now));
            let listing = self.listing_mut(at.cloud, kind);
            (listing.last_change, listing.is_urgent) = (at.now, true);
        }
        match error.kind {
            ErrorKind::Exists => _ = self.memory.spent.insert(token),
            ErrorKind::Unknown => {
                let message =
                    format!("no clear answer to the request for {kind} on {}: {error}", at.cloud);
                let only = ids
                    .first()
                    .filter(|_| ids.len() == 1)
                    .and_then(|id| self.stored.records.get(id));
                let place = only.map_or(Place::Fleet, |record| record.key.place.clone());
                self.emit(at.now, EventKind::Doubt, &place, message);
            }
            _ => {}
        }
        let records = ids.iter().filter_map(|id| self.stored.records.get(id));
        let waiting: Vec<_> = records.filter(|r| !r.to_delete && r.id.is_none()).collect();
        // The members share one history, so that they are sent together again.
        let history = waiting.first().and_then(|first| self.memory.creates.get(&first.key));
        let mut call = history.cloned().unwrap_or_default();
        let is_worth_retrying = at.fail(&mut call, error);
        for record in waiting {
            self.memory.creates.insert(record.key.clone(), call.clone());
            if !is_worth_retrying {
                let refusal =
                    CloudError::new(error.kind, format!("cannot create its {kind}: {error}"));
                self.memory.refusals.insert(record.key.clone(), refusal);
                self.memory.spent.insert(token);
            }
        }
    }

    fn adjusted(&mut self, at: Received, id: RecordId, result: Result<Resource, CloudError>) {
        let Some(record) = self.stored.records.get(&id).cloned() else { return };
        let Some(kind) = self.desired.kind(at.cloud, &record.kind) else { return };
        let observation = self.memory.observations.entry(id).or_default();
        match result {
            Ok(resource) => {
                observation.call.succeed();
                observation.adjustments += 1;
                if observation.adjustments > QUICK_ADJUSTMENTS && !record.to_delete {
                    observation.call.pause(at.now, at.poll, at.poll * 30, at.jitter);
                }
                self.observe_reply(id, resource);
                self.update_meters(id, at.now);
                self.listing_mut(at.cloud, kind.name).last_change = at.now;
                let message = format!("{} is set up", describe(&record));
                self.emit(at.now, EventKind::ResourceChanged, &record.key.place, message);
            }
            Err(_) if record.to_delete => observation.call = Retry::default(),
            Err(mut error) => {
                // Too new to be found, or deleted behind our back: a listing will tell which.
                if error.kind == ErrorKind::NotFound {
                    error.kind = ErrorKind::Busy;
                }
                if !at.fail(&mut observation.call, &error) {
                    error.message = format!("cannot set up {}: {error}", describe(&record));
                    self.memory.refusals.insert(record.key, error);
                }
            }
        }
    }

    fn deleted(
        &mut self,
        at: Received,
        kind: &'static str,
        ids: &[RecordId],
        result: &Result<(), CloudError>,
    ) {
        let is_refusal =
            |kind| matches!(kind, ErrorKind::NotFound | ErrorKind::Invalid | ErrorKind::Denied);
        for id in ids {
            let Some(observation) = self.memory.observations.get_mut(id) else { continue };
            match result {
                // One bad member fails a whole batch.
                Err(error) if ids.len() > 1 && is_refusal(error.kind) => {
                    observation.call.in_flight = false;
                    observation.deletion.batch_limit = Some(ids.len().div_ceil(2));
                }
                Ok(()) | Err(CloudError { kind: ErrorKind::NotFound, .. }) => {
                    observation.call.succeed();
                    observation.call.pause(at.now, at.poll * 5, at.poll * 60, at.jitter);
                    observation.deletion.accepted = true;
                    (observation.changed, observation.awaits_listing) = (self.memory.tick, true);
                    observation.missing = None;
                }
                Err(error) if at.fail(&mut observation.call, error) => {
                    if error.kind == ErrorKind::Busy {
                        observation.deletion.batch_limit = Some(ids.len().div_ceil(2));
                    }
                }
                Err(error) => {
                    self.give_up_deleting(*id, error.message.clone(), at.now);
                    // Some clouds refuse the delete of what is gone already, so look once more.
                    self.listing_mut(at.cloud, kind).needed_since = Some(self.memory.tick);
                }
            }
        }
        if !matches!(
            result,
            Err(CloudError { kind: ErrorKind::Busy | ErrorKind::Throttled(_), .. })
        ) {
            let listing = self.listing_mut(at.cloud, kind);
            (listing.last_change, listing.is_urgent) = (at.now, true);
        }
    }

    fn kind_of(&self, token: Token) -> Option<&'static str> {
        let intent = self.stored.intents.get(&token)?;
        Some(self.desired.kind(&intent.cloud, &intent.kind)?.name)
    }
}
