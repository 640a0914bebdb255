//! Matches what a cloud shows with what is on record.

use std::collections::{BTreeMap, BTreeSet};

use remuda_core::driver::{CloudError, Resource, Status};
use remuda_core::state::{Record, RecordId};
use remuda_core::{EventKind, Timestamp, Token};

use super::answers::Received;
use super::calls::ListRequest;
use super::memory::AttachedDisk;
use super::{RunState, describe};

/// The records of one kind on one cloud, by what a listed resource is recognised by.
#[derive(Default)]
struct Expected {
    by_id: BTreeMap<String, RecordId>,
    by_token: BTreeMap<(Token, u32), RecordId>,
    /// Keys of `by_token`, for those that may show no mark.
    by_machine: BTreeMap<String, (Token, u32)>,
    /// Tokens that have a record, other than a disk that may outlive the machine that it came with.
    tokens: BTreeSet<Token>,
    /// The intents that stand for folded ones.
    folded: Vec<Token>,
}

impl RunState {
    pub(super) fn listed(
        &mut self,
        at: Received,
        request: ListRequest,
        result: Result<Vec<Resource>, CloudError>,
    ) {
        let listing = self.listing_mut(at.cloud, request.kind);
        let resources = match result {
            Ok(resources) => resources,
            Err(error) if at.fail(&mut listing.call, &error) => return,
            Err(error) => return self.fail_cloud(at.cloud, error, at.now),
        };
        listing.call = Default::default();
        listing.needed_since = listing.needed_since.filter(|since| *since > request.tick);
        listing.orphans.clear();
        listing.attached.clear();
        if listing.last.replace((request.started, at.now)).is_none() {
            listing.last_change = at.now;
        }

        let mut expected = self.expected(at.cloud, request.kind);
        let mut seen = BTreeSet::new();
        for resource in resources.into_iter().filter(|resource| seen.insert(resource.id.clone())) {
            if resource.status == Status::Gone {
                self.memory.ours_or_gone.insert(resource.id.clone());
            }
            match expected.by_id.remove(&resource.id) {
                Some(id) => self.observe_listed(id, Some(resource), request),
                None => self.match_unrecorded(at, request, &mut expected, resource),
            }
        }
        for id in expected.by_id.into_values() {
            self.observe_listed(id, None, request);
        }
        self.settle_doubts(at.cloud, request);
        self.update_meters_of_kind(at.cloud, request.kind, at.now);
    }

    fn expected(&self, cloud: &str, kind: &str) -> Expected {
        let folded = self.stored.intents.iter().filter(|(_, intent)| !intent.folded.is_empty());
        let mut expected =
            Expected { folded: folded.map(|(token, _)| *token).collect(), ..Expected::default() };
        for (&id, record) in self.stored.records.iter() {
            let came_with_a_machine = self.is_disk(record)
                && self.stored.intents.get(&record.token).is_some_and(|it| it.kind != record.kind);
            expected.tokens.extend((!came_with_a_machine).then_some(record.token));
            if record.key.cloud == cloud && record.kind == kind {
                if let Some(resource) = &record.id {
                    expected.by_id.insert(resource.clone(), id);
                    continue;
                }
                let request = (record.token, record.member);
                expected.by_token.insert(request, id);
                expected
                    .by_machine
                    .extend(record.via_machine.clone().map(|machine| (machine, request)));
            }
        }
        expected
    }

    /// Takes a listing's word on a record's resource, unless a reply has given a later one.
    fn observe_listed(&mut self, id: RecordId, resource: Option<Resource>, request: ListRequest) {
        let observation = self.memory.observations.entry(id).or_default();
        observation.last_listed =
            resource.as_ref().map(|_| request.started).or(observation.last_listed);
        if observation.changed > request.tick {
            return;
        }
        observation.awaits_listing = false;
        observation.missing = resource.is_none().then_some(request.started);
        let Some(resource) = resource else { return };
        if resource.status == Status::Deleting && observation.deletion.deadline.is_none() {
            // Not by this run's doing. It gets a moment to go by itself before we ask as well.
            let cloud = &self.stored.records[&id].key.cloud;
            observation.call.not_before =
                request.started + self.desired.clients[cloud].capabilities.poll * 10;
            self.expect_gone(id, request.started);
        }
        self.meter(id, &resource, request.started);
        self.note_resource(id, resource);
    }

    /// Deals with a listed resource whose id is on no record.
    fn match_unrecorded(
        &mut self,
        at: Received,
        request: ListRequest,
        expected: &mut Expected,
        resource: Resource,
    ) {
        let Some(mark) = resource.mark.clone() else {
            let key = resource.attached_to.as_ref().and_then(|m| expected.by_machine.get(m));
            let via_machine = key.and_then(|key| expected.by_token.remove(key));
            return via_machine
                .into_iter()
                .for_each(|id| self.assign_listed_id(id, resource.clone(), request, at.now));
        };
        if mark.fleet != self.desired.fleet_name() {
            return;
        }
        let intents = &self.stored.intents;
        let folded =
            || expected.folded.iter().map(|row| &intents[row]).find(|it| it.stands_for(mark.token));
        let intent = intents.get(&mark.token).or_else(folded).filter(|it| it.owner == mark.owner);
        let is_there = resource.status != Status::Gone;
        let Some(intent) = intent else {
            return if is_there {
                self.report_orphan(at, request.kind, &mark, resource)
            };
        };
        // Two clouds of one file may be the same account.
        if intent.cloud != at.cloud {
            return;
        }
        let member = if intent.count == 1 { 0 } else { resource.member };
        let is_implicit_child = intent.kind != request.kind;
        let is_ours = self.explains(intent, request.kind, &resource);
        let is_disk = self.desired.kind(at.cloud, request.kind).is_some_and(|kind| kind.disk);
        let is_loose = resource.attached_to.is_none() || !expected.tokens.contains(&mark.token);
        let may_hold_work =
            is_implicit_child && is_disk && is_loose && self.may_hold_work(mark.token, intent);
        if is_implicit_child {
            self.memory.machines_with_children.extend(resource.attached_to.clone());
        }
        if let Some(id) = expected.by_token.remove(&(mark.token, member)) {
            self.assign_listed_id(id, resource, request, at.now);
        } else if !is_there || (!is_ours && resource.status == Status::Deleting) {
            // It is going by itself.
        } else if !is_ours {
            self.report_copy(at, request.kind, resource);
        } else if is_implicit_child && !may_hold_work && expected.tokens.contains(&mark.token) {
            if let Some(machine) = resource.attached_to.clone().filter(|_| is_disk) {
                let (id, size, disk_type) =
                    (resource.id.clone(), resource.size, resource.disk_type.clone());
                let volume = resource.position.is_some().then(|| Box::new(resource));
                let attached = &mut self.listing_mut(at.cloud, request.kind).attached;
                attached.entry(machine).or_default().push(AttachedDisk {
                    id,
                    size,
                    disk_type,
                    volume,
                });
            }
        } else {
            self.stored.unfold(mark.token, at.now);
            let id = match may_hold_work {
                true => self.record_as_spared(at, request.kind, mark.token, resource.clone()),
                false => self.record_for_deletion(at, request.kind, mark.token, resource.clone()),
            };
            self.confirm(id, resource, request);
        }
    }

    fn assign_listed_id(
        &mut self,
        id: RecordId,
        resource: Resource,
        request: ListRequest,
        now: Timestamp,
    ) {
        self.assign_id(id, resource.clone(), now);
        self.confirm(id, resource, request);
    }

    /// For a record that got its id from this very listing.
    fn confirm(&mut self, id: RecordId, resource: Resource, request: ListRequest) {
        self.memory.observations.entry(id).or_default().changed = request.tick;
        self.observe_listed(id, Some(resource), request);
    }

    /// Gives a record the id that the cloud chose.
    pub(super) fn assign_id(&mut self, id: RecordId, resource: Resource, now: Timestamp) {
        let later = resource.starts_at.filter(|start| *start > now);
        let record = self.identify(id, resource, now);
        let (kind, message) = match self.is_borrowed(id) {
            true => (EventKind::ResourceChanged, format!("borrowing {}", describe(&record))),
            false => (EventKind::ResourceCreated, format!("{} exists", describe(&record))),
        };
        self.emit(now, kind, &record.key.place, message);
        if let Some(start) = later {
            let message = format!(
                "waiting for {}, which starts at {:.0}",
                describe(&record),
                start.to_jiff()
            );
            self.emit(now, EventKind::Waiting, &record.key.place, message);
        }
    }

    pub(super) fn identify(&mut self, id: RecordId, resource: Resource, now: Timestamp) -> Record {
        self.stored.records.rewrite(&id, |record| {
            (record.id, record.since) = (Some(resource.id.clone()), now);
        });
        let record = self.stored.records[&id].clone();
        let intent = &self.stored.intents[&record.token];
        if intent.kind == record.kind && !intent.made.contains(&resource.id) {
            self.stored
                .intents
                .rewrite(&record.token, |intent| intent.made.push(resource.id.clone()));
        }
        self.memory.ours_or_gone.insert(resource.id.clone());
        self.observe_reply(id, resource);
        self.update_meters(id, now);
        record
    }

    /// Takes a reply's word on a resource, until a later listing has another.
    pub(super) fn observe_reply(&mut self, id: RecordId, resource: Resource) {
        let observation = self.memory.observations.entry(id).or_default();
        (observation.changed, observation.missing) = (self.memory.tick, None);
        self.note_resource(id, resource);
    }

    fn note_resource(&mut self, id: RecordId, resource: Resource) {
        let shown = [&resource.zone, &resource.public_ip, &resource.private_ip];
        let differs = |it: &Record| [&it.zone, &it.public_ip, &it.private_ip] != shown;
        if self.stored.records.get(&id).is_some_and(differs) {
            self.stored.records.rewrite(&id, |record| {
                [record.zone, record.public_ip, record.private_ip] = shown.map(Clone::clone);
            });
        }

        self.memory.observations.entry(id).or_default().resource = Some(resource);
    }
}
