//! All that the planner may look at, and the only ways to change it.
//!
//! Three things change a world: a decision ([`decisions`]), the start of a call ([`calls`]), and an
//! answer ([`answers`], [`listings`]). None of them waits or touches the outside.

mod adoption;
mod answers;
pub mod calls;
mod clock;
mod decisions;
pub mod desired;
mod disks;
pub mod hardware;
pub mod hosts;
mod implicit_children;
mod limits;
mod listings;
pub mod memory;
pub mod meters;
mod nodes;
pub mod pool;
pub mod retry;
pub mod run;
mod shopping;
pub mod sign_in;
pub mod slots;
mod strays;
mod unavailable;
mod upkeep;
pub mod visits;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use remuda_core::driver::{CloudError, Connector, ErrorKind, Feature, Part, Resource};
use remuda_core::spec::Slot;
use remuda_core::state::{Aim, FleetState, Goal, Intent, Key, Place, Record, RecordId};
use remuda_core::{BootTime, Clock, Event, EventKind, Owner, Timestamp};

use crate::plan::view::View;
use desired::Desired;
use memory::{Listing, Memory, Observation, Replacement, Rollout};
use pool::LaunchConfig;
use run::RunOptions;
use slots::SlotAttempts;

/// No call is waited for longer than this.
pub const CALL_DEADLINE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Converge,
    /// Start nothing, and give back the nodes that are not ready.
    RollBack,
    /// Leave the nodes alone, and only finish deleting what is condemned.
    GarbageCollect,
}

/// A resource that is asked for by itself, in a fleet that has no pools.
#[derive(Clone)]
pub struct StandaloneResource {
    pub key: Key,
    pub part: Arc<Part>,
}

#[derive(Clone)]
pub struct RunState {
    pub owner: Owner,
    pub desired: Desired,
    pub stored: FleetState,
    pub memory: Memory,
    pub mode: Mode,
    pub standalone: Option<StandaloneResource>,
    pub run: RunOptions,
    /// Not yet handed to the executor.
    pub events: Vec<Event>,
    boot: Option<BootTime>,
    next_record: RecordId,
    random: fastrand::Rng,
}

impl RunState {
    pub fn new(
        owner: Owner,
        goal: Goal,
        mut stored: FleetState,
        connector: &dyn Connector,
        seed: u64,
        clock: &Clock,
    ) -> Self {
        let (boot, now) = (clock.boot_time(), clock.now());
        let clock_change = stored.follow_clock(boot.as_ref(), now);
        doubt_interrupted_sends(&mut stored, now);
        let ours_or_gone = stored.intents.values().flat_map(|intent| intent.made.clone()).collect();
        let mut state = Self {
            owner,
            desired: Desired::compile(goal, &mut stored, connector),
            memory: Memory { ours_or_gone, ..Memory::default() },
            mode: Mode::Converge,
            standalone: None,
            run: RunOptions::default(),
            events: Vec::new(),
            boot,
            next_record: stored.records.keys().next_back().map_or(0, |last| last + 1),
            random: fastrand::Rng::with_seed(seed),
            stored,
        };
        clock_change.into_iter().for_each(|change| state.report_clock_change(change, now));
        state.bound_watches(now);
        let settle = state.desired.clients.values().map(|client| client.settle).max();
        state.stored.fold_intents(settle.unwrap_or_default(), now);
        state.fail_unopened_clouds(now);
        state.rank_candidates();
        state.update_all_meters(now);
        state.assume_peers(now);
        state
    }

    /// A cloud that cannot be opened is treated as one that cannot be reached.
    fn fail_unopened_clouds(&mut self, now: Timestamp) {
        for (cloud, problem) in self.desired.unopened.clone() {
            if self.stored.clouds.get(&cloud).is_some_and(|binding| binding.in_use) {
                let error = CloudError::new(ErrorKind::Invalid, problem.to_string());
                self.fail_cloud(&cloud, error, now);
            }
        }
    }

    /// Takes up a goal that another command handed over. It starts with a clean slate of failures.
    pub fn change_goal(&mut self, goal: Goal, connector: &dyn Connector, now: Timestamp) {
        let mut desired = Desired::compile(goal, &mut self.stored, connector);
        // A cloud keeps its settings for the run: its account was checked with them, and answers
        // from it may still be on their way.
        for (name, client) in &self.desired.clients {
            if self.memory.clouds.contains_key(name) {
                desired.clients.insert(name.clone(), client.clone());
                desired.unopened.remove(name);
            }
        }
        if desired.goal.fleet != self.desired.goal.fleet {
            self.run.withdraw_consent();
        }
        self.desired = desired;
        self.memory.pools.clear();
        self.memory.refusals.clear();
        for attempts in self.memory.slots.all_mut() {
            (attempts.given_up, attempts.was_updated) = (None, false);
        }
        self.memory.expired = None;
        self.fail_unopened_clouds(now);
        self.rank_candidates();
    }

    /// Has clouds looked at that neither the goal's pools nor the ledger call for.
    pub fn also_refresh(&mut self, clouds: impl Iterator<Item = String>) {
        clouds.for_each(|cloud| _ = self.memory.clouds.entry(cloud).or_default());
    }

    /// Notes which clouds have shown that nothing of ours is left, so that later commands do not
    /// depend on reaching them.
    pub fn vacate_clouds(&mut self, now: Timestamp) {
        let view = View::new(self, now);
        let mut occupied: BTreeSet<_> =
            self.stored.records.values().map(|r| &r.key.cloud).collect();
        occupied.extend(view.open_doubts().map(|(_, intent, _)| &intent.cloud));
        let clouds = self.stored.clouds.keys();
        let vacant = clouds.filter(|cloud| {
            self.is_refreshed(cloud)
                && !occupied.contains(cloud)
                && self.awaited_by_products(cloud).is_empty()
        });
        for cloud in vacant.cloned().collect::<Vec<_>>() {
            self.stored.clouds.update(&cloud, |binding| {
                binding.in_use = false;
                // The next `up` chooses afresh.
                binding.choices.retain(|_| !self.desired.goal.aim.is_down());
            });
        }
    }

    pub fn aim(&self) -> Aim {
        self.desired.goal.aim
    }

    /// `None` also once another command has changed the goal.
    pub fn standalone(&self) -> Option<&StandaloneResource> {
        self.standalone.as_ref().filter(|_| self.aim() == Aim::Hold)
    }

    /// Whether nodes may be added or given up.
    pub fn manages_nodes(&self) -> bool {
        self.mode != Mode::GarbageCollect && self.aim() != Aim::Hold
    }

    pub fn lost(&self, cloud: &str) -> Option<&CloudError> {
        self.memory.clouds.get(cloud)?.lost.as_ref()
    }

    pub fn listing(&self, cloud: &str, kind: &str) -> Option<&Listing> {
        self.memory.clouds.get(cloud)?.listings.get(kind).map(Box::as_ref)
    }

    /// Whether the account is right and every kind has been listed. Until then, nothing on that
    /// cloud is created, deleted or forgotten.
    pub fn is_refreshed(&self, cloud: &str) -> bool {
        let (Some(client), Some(memory)) =
            (self.desired.clients.get(cloud), self.memory.clouds.get(cloud))
        else {
            return false;
        };
        let is_listed = |name| memory.listings.get(name).is_some_and(|kind| kind.last.is_some());
        memory.lost.is_none() && client.capabilities.kinds.iter().all(|kind| is_listed(kind.name))
    }

    /// When a listing must start to settle an intent's doubt, if none has yet.
    pub fn unsettled_until(&self, intent: &Intent) -> Option<Timestamp> {
        let until = intent.doubt? + self.desired.clients.get(&intent.cloud)?.settle;
        let is_stale = |kind| {
            let listed = self.listing(&intent.cloud, kind).and_then(|listing| listing.last);
            listed.is_none_or(|(started, _)| started < until)
        };
        self.kinds_that_show(intent).any(is_stale).then_some(until)
    }

    /// The kinds whose listings tell what became of a request. One that takes no mark shows only
    /// through its machine.
    pub fn kinds_that_show(&self, intent: &Intent) -> impl Iterator<Item = &'static str> + use<> {
        let own = self.desired.kind(&intent.cloud, &intent.kind);
        let kinds = self
            .desired
            .clients
            .get(&intent.cloud)
            .map_or(&[][..], |client| client.capabilities.kinds);
        let machine = kinds.iter().find(|kind| kind.machine && own.is_some_and(|own| !own.marked));
        own.into_iter().chain(machine).map(|kind| kind.name)
    }

    pub fn observation(&self, id: RecordId) -> Option<&Observation> {
        self.memory.observations.get(&id).map(Box::as_ref)
    }

    /// Every record with its sighting, in one pass over both.
    pub fn observed_records(
        &self,
    ) -> impl Iterator<Item = (RecordId, &Record, Option<&Observation>)> {
        let mut observations = self.memory.observations.iter().peekable();
        self.stored.records.iter().map(move |(&id, record)| {
            while observations.next_if(|(other, _)| **other < id).is_some() {}
            (id, record, observations.next_if(|(other, _)| **other == id).map(|(_, it)| &**it))
        })
    }

    pub fn resource(&self, id: RecordId) -> Option<&Resource> {
        self.observation(id)?.resource.as_ref()
    }

    pub fn attempts(&self, slot: &Slot) -> Option<&SlotAttempts> {
        self.memory.slots.get(slot)
    }

    pub fn is_machine(&self, record: &Record) -> bool {
        match self.desired.kind(&record.key.cloud, &record.kind) {
            Some(kind) => kind.machine,
            // With no driver to ask, only the purchase tells.
            None => self.stored.purchase_of(record).is_some(),
        }
    }

    pub fn is_disk(&self, record: &Record) -> bool {
        self.desired.kind(&record.key.cloud, &record.kind).is_some_and(|kind| kind.disk)
    }

    pub fn supports(&self, cloud: &str, feature: Feature) -> bool {
        self.desired.clients.get(cloud).is_some_and(|client| client.capabilities.supports(feature))
    }

    /// Whether the goal has a place with this slot's pool and index.
    pub fn has_place(&self, slot: &Slot) -> bool {
        let vacant = &self.desired.goal.vacant;
        self.desired.pools.get(&slot.pool).is_some_and(|pool| slot.index < pool.spec.count)
            && (vacant.is_empty() || !vacant.contains(&slot.regular()))
    }

    pub fn rollout(&self, pool: &str) -> Option<&Rollout> {
        Some(&self.memory.pools.get(pool)?.rollout)
    }

    /// The replacement of a slot's node that is under way.
    pub fn replacement(&self, slot: &Slot) -> Option<&Replacement> {
        self.rollout(&slot.pool)?.active.get(&slot.index)
    }

    /// Whether a slot's node is outdated or being replaced, so that no new node has to be near it.
    pub fn is_outgoing(&self, slot: &Slot) -> bool {
        let pool = self.desired.pools.get(&slot.pool);
        let config =
            pool.zip(self.stored.nodes.get(slot)).and_then(|(pool, node)| pool.config_of(node));
        config.is_some_and(LaunchConfig::is_drifted)
            || (slot.is_regular() && self.replacement(slot).is_some_and(|it| !it.is_old_removed))
    }

    /// Whether a resource still proves that it is this record's.
    pub fn bears_our_mark(&self, record: &Record, resource: &Resource) -> bool {
        let owner = self.stored.intents.get(&record.token).map(|intent| intent.owner);
        record.via_machine.is_some()
            || (resource.mark.as_ref())
                .is_some_and(|mark| mark.token == record.token && Some(mark.owner) == owner)
    }

    pub fn is_borrowable(&self, record: &Record) -> bool {
        self.desired.kind(&record.key.cloud, &record.kind).is_some_and(|kind| kind.borrowable)
    }

    /// Whether a record stands for somebody else's container, which we only use.
    pub fn is_borrowed(&self, id: RecordId) -> bool {
        let record = &self.stored.records[&id];
        let shown = || self.observation(id)?.resource.as_ref();
        self.is_borrowable(record) && shown().is_some_and(|it| !self.bears_our_mark(record, it))
    }

    /// A placement in a message: `aws g5.xlarge`.
    pub fn describe_shape(&self, shape: u32) -> String {
        let Some(shape) = self.stored.shapes.get(&shape) else { return String::new() };
        let placement = &shape.placement;
        let words = [
            Some(placement.cloud.as_str()),
            shape.machine_type(),
            shape.offer.as_ref().and_then(|offer| offer.zone.as_deref()),
            placement.is_spot().then_some("spot"),
        ];
        words.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    pub fn emit(&mut self, now: Timestamp, kind: EventKind, place: &Place, message: String) {
        let node = place.slot().map(Slot::to_string);
        self.events.push(Event { node, ..Event::new(now, kind, message) });
    }

    fn add_record(&mut self, record: Record) -> RecordId {
        let id = self.next_record;
        self.next_record += 1;
        self.stored.records.insert(id, record);
        id
    }

    fn listing_mut(&mut self, cloud: &str, kind: &'static str) -> &mut Listing {
        self.memory.clouds.entry(cloud.to_owned()).or_default().listings.entry(kind).or_default()
    }
}

/// A record in a message: `instance i-0abc on aws`.
pub fn describe(record: &Record) -> String {
    match &record.id {
        Some(id) => format!("{} {id} on {}", record.kind, record.key.cloud),
        None => format!("{} on {}", record.kind, record.key.cloud),
    }
}

/// A send that was under way when its process ended may have left at any time up to that end.
fn doubt_interrupted_sends(stored: &mut FleetState, now: Timestamp) {
    let sends: Vec<_> = stored
        .intents
        .iter()
        .filter_map(|(token, intent)| Some((*token, intent.sending?)))
        .collect();
    for (token, began) in sends {
        stored.intents.update(&token, |intent| {
            intent.sending = None;
            intent.doubt = Some(now.min(began + CALL_DEADLINE));
        });
    }
}
