//! All that the planner may look at, and the only ways to change it.
//!
//! Three things change a world: a decision ([`decisions`]), the start of a call ([`calls`]), and an
//! answer ([`answers`], [`listings`]). None of them waits or touches the outside.

mod adoption;
mod answers;
pub mod calls;
mod clock;
mod decisions;
mod disks;
pub mod efforts;
pub mod hardware;
pub mod hosts;
mod implicit_children;
mod limits;
mod listings;
pub mod memory;
pub mod meters;
mod nodes;
pub mod orders;
pub mod pool;
mod rests;
pub mod retry;
mod shopping;
pub mod sign_in;
mod strays;
pub mod target;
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
use efforts::Effort;
use memory::{Listing, Memory, Replacement, Rollout, Sighting};
use orders::Orders;
use pool::Choice;
use target::Target;

/// No call is waited for longer than this.
pub const CALL_DEADLINE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Converge,
    /// Start nothing, and give back the nodes that are not ready.
    RollBack,
    /// Leave the nodes alone, and only finish deleting what is condemned.
    Tidy,
}

/// A resource that is asked for by itself, in a fleet that has no pools.
#[derive(Clone)]
pub struct Errand {
    pub key: Key,
    pub part: Arc<Part>,
}

#[derive(Clone)]
pub struct World {
    pub owner: Owner,
    pub target: Target,
    pub state: FleetState,
    pub memory: Memory,
    pub mode: Mode,
    pub errand: Option<Errand>,
    pub orders: Orders,
    /// Not yet handed to the executor.
    pub events: Vec<Event>,
    boot: Option<BootTime>,
    next_record: RecordId,
    random: fastrand::Rng,
}

impl World {
    pub fn new(
        owner: Owner,
        goal: Goal,
        mut state: FleetState,
        connector: &dyn Connector,
        seed: u64,
        clock: &Clock,
    ) -> Self {
        let (boot, now) = (clock.boot_time(), clock.now());
        let clock_change = state.follow_clock(boot.as_ref(), now);
        doubt_interrupted_sends(&mut state, now);
        let harmless = state.intents.values().flat_map(|intent| intent.made.clone()).collect();
        let mut world = Self {
            owner,
            target: Target::compile(goal, &mut state, connector),
            memory: Memory { harmless, ..Memory::default() },
            mode: Mode::Converge,
            errand: None,
            orders: Orders::default(),
            events: Vec::new(),
            boot,
            next_record: state.records.keys().next_back().map_or(0, |last| last + 1),
            random: fastrand::Rng::with_seed(seed),
            state,
        };
        clock_change.into_iter().for_each(|change| world.report_clock_change(change, now));
        world.bound_watches(now);
        let settle = world.target.sites.values().map(|site| site.settle).max();
        world.state.fold_intents(settle.unwrap_or_default(), now);
        world.lose_unopened_clouds(now);
        world.restock();
        world.update_all_meters(now);
        world.assume_peers(now);
        world
    }

    /// A cloud that cannot be opened is treated as one that cannot be reached.
    fn lose_unopened_clouds(&mut self, now: Timestamp) {
        for (cloud, problem) in self.target.unopened.clone() {
            if self.state.clouds.get(&cloud).is_some_and(|binding| binding.in_use) {
                let error = CloudError::new(ErrorKind::Invalid, problem.to_string());
                self.lose_cloud(&cloud, error, now);
            }
        }
    }

    /// Takes up a goal that another command handed over. It starts with a clean slate of failures.
    pub fn retarget(&mut self, goal: Goal, connector: &dyn Connector, now: Timestamp) {
        let mut target = Target::compile(goal, &mut self.state, connector);
        // A cloud keeps its settings for the run: its account was checked with them, and answers
        // from it may still be on their way.
        for (name, site) in &self.target.sites {
            if self.memory.clouds.contains_key(name) {
                target.sites.insert(name.clone(), site.clone());
                target.unopened.remove(name);
            }
        }
        if target.goal.fleet != self.target.goal.fleet {
            self.orders.withdraw_consent();
        }
        self.target = target;
        self.memory.pools.clear();
        self.memory.refusals.clear();
        for effort in self.memory.efforts.all_mut() {
            (effort.given_up, effort.was_updated) = (None, false);
        }
        self.memory.expired = None;
        self.lose_unopened_clouds(now);
        self.restock();
    }

    /// Has clouds looked at that neither the goal's pools nor the ledger call for.
    pub fn also_survey(&mut self, clouds: impl Iterator<Item = String>) {
        clouds.for_each(|cloud| _ = self.memory.clouds.entry(cloud).or_default());
    }

    /// Notes which clouds have shown that nothing of ours is left, so that later commands do not
    /// depend on reaching them.
    pub fn vacate_clouds(&mut self, now: Timestamp) {
        let view = View::new(self, now);
        let mut occupied: BTreeSet<_> = self.state.records.values().map(|r| &r.key.cloud).collect();
        occupied.extend(view.open_doubts().map(|(_, intent, _)| &intent.cloud));
        let clouds = self.state.clouds.keys();
        let vacant = clouds.filter(|cloud| {
            self.is_surveyed(cloud)
                && !occupied.contains(cloud)
                && self.awaited_by_products(cloud).is_empty()
        });
        for cloud in vacant.cloned().collect::<Vec<_>>() {
            self.state.clouds.update(&cloud, |binding| {
                binding.in_use = false;
                // The next `up` chooses afresh.
                binding.choices.retain(|_| !self.target.goal.aim.is_down());
            });
        }
    }

    pub fn aim(&self) -> Aim {
        self.target.goal.aim
    }

    /// `None` also once another command has changed the goal.
    pub fn errand(&self) -> Option<&Errand> {
        self.errand.as_ref().filter(|_| self.aim() == Aim::Hold)
    }

    /// Whether nodes may be added or given up.
    pub fn manages_nodes(&self) -> bool {
        self.mode != Mode::Tidy && self.aim() != Aim::Hold
    }

    pub fn lost(&self, cloud: &str) -> Option<&CloudError> {
        self.memory.clouds.get(cloud)?.lost.as_ref()
    }

    pub fn listing(&self, cloud: &str, kind: &str) -> Option<&Listing> {
        self.memory.clouds.get(cloud)?.listings.get(kind).map(Box::as_ref)
    }

    /// Whether the account is right and every kind has been listed. Until then, nothing on that
    /// cloud is created, deleted or forgotten.
    pub fn is_surveyed(&self, cloud: &str) -> bool {
        let (Some(site), Some(memory)) =
            (self.target.sites.get(cloud), self.memory.clouds.get(cloud))
        else {
            return false;
        };
        let is_listed = |name| memory.listings.get(name).is_some_and(|kind| kind.last.is_some());
        memory.lost.is_none() && site.capabilities.kinds.iter().all(|kind| is_listed(kind.name))
    }

    /// When a listing must start to settle an intent's doubt, if none has yet.
    pub fn unsettled_until(&self, intent: &Intent) -> Option<Timestamp> {
        let until = intent.doubt? + self.target.sites.get(&intent.cloud)?.settle;
        let is_stale = |kind| {
            let listed = self.listing(&intent.cloud, kind).and_then(|listing| listing.last);
            listed.is_none_or(|(started, _)| started < until)
        };
        self.witnesses(intent).any(is_stale).then_some(until)
    }

    /// The kinds whose listings tell what became of a request. One that takes no mark shows only
    /// through its machine.
    pub fn witnesses(&self, intent: &Intent) -> impl Iterator<Item = &'static str> + use<> {
        let own = self.target.kind(&intent.cloud, &intent.kind);
        let kinds =
            self.target.sites.get(&intent.cloud).map_or(&[][..], |site| site.capabilities.kinds);
        let machine = kinds.iter().find(|kind| kind.machine && own.is_some_and(|own| !own.marked));
        own.into_iter().chain(machine).map(|kind| kind.name)
    }

    pub fn sighting(&self, id: RecordId) -> Option<&Sighting> {
        self.memory.sightings.get(&id).map(Box::as_ref)
    }

    /// Every record with its sighting, in one pass over both.
    pub fn sighted_records(&self) -> impl Iterator<Item = (RecordId, &Record, Option<&Sighting>)> {
        let mut sightings = self.memory.sightings.iter().peekable();
        self.state.records.iter().map(move |(&id, record)| {
            while sightings.next_if(|(other, _)| **other < id).is_some() {}
            (id, record, sightings.next_if(|(other, _)| **other == id).map(|(_, it)| &**it))
        })
    }

    pub fn resource(&self, id: RecordId) -> Option<&Resource> {
        self.sighting(id)?.resource.as_ref()
    }

    pub fn effort(&self, slot: &Slot) -> Option<&Effort> {
        self.memory.efforts.get(slot)
    }

    pub fn is_machine(&self, record: &Record) -> bool {
        match self.target.kind(&record.key.cloud, &record.kind) {
            Some(kind) => kind.machine,
            // With no driver to ask, only the purchase tells.
            None => self.state.purchase_of(record).is_some(),
        }
    }

    pub fn is_disk(&self, record: &Record) -> bool {
        self.target.kind(&record.key.cloud, &record.kind).is_some_and(|kind| kind.disk)
    }

    pub fn supports(&self, cloud: &str, feature: Feature) -> bool {
        self.target.sites.get(cloud).is_some_and(|site| site.capabilities.supports(feature))
    }

    /// Whether the goal has a place with this slot's pool and index.
    pub fn has_place(&self, slot: &Slot) -> bool {
        let vacant = &self.target.goal.vacant;
        self.target.pools.get(&slot.pool).is_some_and(|pool| slot.index < pool.spec.count)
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
        let pool = self.target.pools.get(&slot.pool);
        let choice =
            pool.zip(self.state.nodes.get(slot)).and_then(|(pool, node)| pool.choice_of(node));
        choice.is_some_and(Choice::is_outdated)
            || (slot.is_regular() && self.replacement(slot).is_some_and(|it| !it.is_old_removed))
    }

    /// Whether a resource still proves that it is this record's.
    pub fn bears_our_mark(&self, record: &Record, resource: &Resource) -> bool {
        let owner = self.state.intents.get(&record.token).map(|intent| intent.owner);
        record.via_machine.is_some()
            || (resource.mark.as_ref())
                .is_some_and(|mark| mark.token == record.token && Some(mark.owner) == owner)
    }

    pub fn is_borrowable(&self, record: &Record) -> bool {
        self.target.kind(&record.key.cloud, &record.kind).is_some_and(|kind| kind.borrowable)
    }

    /// Whether a record stands for somebody else's container, which we only use.
    pub fn is_borrowed(&self, id: RecordId) -> bool {
        let record = &self.state.records[&id];
        let shown = || self.sighting(id)?.resource.as_ref();
        self.is_borrowable(record) && shown().is_some_and(|it| !self.bears_our_mark(record, it))
    }

    /// A placement in a message: `aws g5.xlarge`.
    pub fn describe_shape(&self, shape: u32) -> String {
        let Some(shape) = self.state.shapes.get(&shape) else { return String::new() };
        let placement = &shape.placement;
        let words = [
            Some(placement.cloud.as_str()),
            shape.machine_type(),
            shape.offer.as_ref().and_then(|offer| offer.zone.as_deref()),
            placement.is_spot().then_some("spot"),
        ];
        words.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    pub fn tell(&mut self, now: Timestamp, kind: EventKind, place: &Place, message: String) {
        let node = place.slot().map(Slot::to_string);
        self.events.push(Event { node, ..Event::new(now, kind, message) });
    }

    fn add_record(&mut self, record: Record) -> RecordId {
        let id = self.next_record;
        self.next_record += 1;
        self.state.records.insert(id, record);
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
fn doubt_interrupted_sends(state: &mut FleetState, now: Timestamp) {
    let sends: Vec<_> = state
        .intents
        .iter()
        .filter_map(|(token, intent)| Some((*token, intent.sending?)))
        .collect();
    for (token, began) in sends {
        state.intents.update(&token, |intent| {
            intent.sending = None;
            intent.doubt = Some(now.min(began + CALL_DEADLINE));
        });
    }
}
