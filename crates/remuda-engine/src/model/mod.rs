//! The state of one run: what is desired, what is stored, what was observed and what was tried.
//!
//! `plan` reads it, and `apply` changes it.

mod agenda;
mod attempts;
mod by_record;
mod desired;
mod fabric;
mod observed;
mod phase;
mod pool;
pub mod prices;
mod retry;
mod run;
mod sign_ins;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use remuda_core::driver::{Feature, Resource};
use remuda_core::spec::Slot;
use remuda_core::state::{Aim, FleetState, Intent, Place, Record, RecordId};
use remuda_core::{BootTime, Event, EventKind, Owner, Timestamp, Token};

use crate::market::{Candidate, CatalogueState};
use attempts::Attempts;
use observed::Observed;

pub use agenda::{Agenda, Due};
pub use attempts::{Attempt, Checks, FirewallCall, FollowedZone, Replacement, SlotAttempts};
pub use desired::{CheckedGoal, Desired, intern_shape};
pub use fabric::{FabricLookup, FabricLookups};
pub use observed::{AttachedDisk, Description, EndChanges, Listing, Observation, Tick};
pub use phase::{NodePhase, RecordPhase};
pub use pool::{DesiredPool, LaunchConfig};
pub use prices::Quote;
pub use retry::{OPERATION_TIMEOUT, Retry};
pub use run::{RunKind, RunOptions, Secrets, StandaloneResource};
pub use sign_ins::SignIns;

/// No call is waited for longer than this.
pub const CALL_DEADLINE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Converge,
    /// Start nothing, and remove the nodes that are not ready.
    RollBack,
    /// Leave the nodes alone, and only finish deleting what is marked for deletion.
    GarbageCollect,
}

/// What the user has been warned of in this run, so that each warning comes once.
#[derive(Clone, Default)]
pub struct Warned {
    pub doubts: BTreeSet<Token>,
    /// The owners in the marks of this fleet's orphans.
    pub orphan_owners: BTreeSet<Owner>,
    pub caveats: BTreeSet<&'static str>,
    pub prices: BTreeSet<String>,
    pub fabrics: BTreeSet<String>,
    /// The ids of resources for which a cloud gave an address that is no IP address.
    pub bad_addresses: BTreeSet<String>,
    /// The ids of what a cloud cannot see, and that is on no record.
    pub unseen: BTreeSet<String>,
}

/// All that one run knows. Only `stored` outlives the run, and it is enough to resume after a
/// crash.
#[derive(Clone)]
pub struct RunState {
    pub owner: Owner,
    pub desired: Desired,
    pub stored: FleetState,
    pub observed: Observed,
    pub attempts: Attempts,
    pub warned: Warned,
    pub agenda: Agenda,
    pub mode: Mode,
    /// Set in the copy used for a preview, where every change is decided at once, with no wait.
    pub is_preview: bool,
    pub run: RunOptions,
    /// The events that the executor has yet to show and to store.
    pub events: Vec<Event>,
    pub boot: Option<BootTime>,
    pub random: fastrand::Rng,
    next_record: RecordId,
    last_token: Option<Token>,
}

impl RunState {
    pub fn new(
        owner: Owner,
        desired: Desired,
        stored: FleetState,
        seed: u64,
        boot: Option<BootTime>,
    ) -> Self {
        let made = stored.intents.values().flat_map(|intent| &intent.made);
        let ours_or_gone = made.map(Into::into).collect();
        Self {
            owner,
            desired,
            observed: Observed { ours_or_gone, ..Observed::default() },
            attempts: Attempts::default(),
            warned: Warned::default(),
            agenda: Agenda::default(),
            mode: Mode::Converge,
            is_preview: false,
            run: RunOptions::default(),
            events: Vec::new(),
            boot,
            random: fastrand::Rng::with_seed(seed),
            next_record: stored.records.keys().next_back().map_or(0, |last| last + 1),
            last_token: None,
            stored,
        }
    }

    /// The standalone resource that this run creates. `None` once another command changes the goal.
    pub fn standalone(&self) -> Option<&StandaloneResource> {
        match &self.run.kind {
            RunKind::Create(resource) if self.desired.aim() == Aim::Hold => Some(resource),
            _ => None,
        }
    }

    /// Whether nodes may be added or removed.
    pub fn manages_nodes(&self) -> bool {
        self.mode != Mode::GarbageCollect && self.desired.aim() != Aim::Hold
    }

    /// Whether the account is right and every kind has been listed. Until then, nothing on that
    /// cloud is created, deleted or forgotten.
    pub fn is_refreshed(&self, cloud: &str) -> bool {
        let (Some(client), Some(observed)) =
            (self.desired.clients.get(cloud), self.observed.clouds.get(cloud))
        else {
            return false;
        };
        let is_listed = |name| observed.listings.get(name).is_some_and(|kind| kind.last.is_some());
        observed.failure.is_none()
            && client.capabilities.kinds.iter().all(|kind| is_listed(kind.name))
    }

    pub fn catalogue(&self, cloud: &str) -> CatalogueState {
        let has_market =
            self.desired.clients.get(cloud).is_some_and(|it| it.driver.market().is_some());
        match (
            self.observed.clouds.get(cloud).map(|observed| &observed.catalogue),
            self.observed.cloud_failure(cloud),
        ) {
            _ if !has_market => CatalogueState::Fetched(Arc::default()),
            (Some(CatalogueState::NotFetched), Some(error)) => {
                CatalogueState::Failed(error.clone())
            }
            (catalogue, _) => catalogue.cloned().unwrap_or_default(),
        }
    }

    /// A pool's candidates that no refusal or cloud failure has ruled out, in order.
    pub fn open_candidates<'s>(
        &'s self,
        name: &'s str,
        pool: &'s DesiredPool,
    ) -> impl Iterator<Item = &'s Candidate> + Clone {
        pool.candidates.iter().filter(move |candidate| {
            let candidate_ref = pool.candidate_ref(candidate);
            self.observed.cloud_failure(candidate_ref.cloud()).is_none()
                && self.attempts.refusal_of(name, candidate_ref).is_none()
        })
    }

    /// The slots that a pool should have filled.
    pub fn slots(&self, name: &str, pool: &DesiredPool) -> impl Iterator<Item = Slot> {
        (0..pool.spec.count)
            .map(move |index| Slot::new(name, index))
            .filter(|slot| self.wants(slot))
    }

    /// Whether a regular slot should be filled. Only a user's request refills one emptied as idle.
    pub fn wants(&self, slot: &Slot) -> bool {
        let was_idle = || self.stored.term().is_some_and(|it| it.idle_slots.contains(slot));
        self.desired.has_slot(slot) && (self.run.kind.is_request() || !was_idle())
    }

    /// When the fleet's `ttl` ends, rounded up to whole seconds as in a mark.
    pub fn expiry(&self) -> Option<Timestamp> {
        let (goal, term) = (&self.desired.goal, self.stored.term()?);
        let end = goal.until.unwrap_or(term.began + goal.fleet.ttl?.duration());
        Some(Timestamp(end.0 + (-end.0).rem_euclid(1000)))
    }

    /// Whether `--replace` names the slot, and this run has not replaced its node yet.
    pub fn is_named_for_replacement(&self, slot: &Slot) -> bool {
        self.run.kind.replaces(slot) && !self.attempts.slot(slot).is_some_and(|it| it.was_replaced)
    }

    /// Whether a slot's node is drifted or being replaced, so that new nodes need not be near it.
    pub fn is_outgoing(&self, slot: &Slot) -> bool {
        let pool = self.desired.pools.get(slot.pool.as_str());
        let config =
            pool.zip(self.stored.nodes.get(slot)).and_then(|(pool, node)| pool.config_of(node));
        config.is_some_and(LaunchConfig::is_drifted)
            || (slot.is_regular()
                && self.attempts.replacement(slot).is_some_and(|it| !it.is_old_removed))
    }

    /// For an intent in doubt: the time from which a listing settles it, unless one already has.
    pub fn unsettled_until(&self, intent: &Intent) -> Option<Timestamp> {
        let until = intent.doubt? + self.desired.clients.get(&intent.cloud)?.settle;
        let is_stale = |kind| {
            let listed =
                self.observed.listing(&intent.cloud, kind).and_then(|listing| listing.last);
            listed.is_none_or(|(started, _)| started < until)
        };
        self.desired.kinds_that_show(intent).any(is_stale).then_some(until)
    }

    /// Every record with its observation.
    pub fn observed_records(
        &self,
    ) -> impl Iterator<Item = (RecordId, &Record, Option<&Observation>)> {
        self.stored.records.iter().map(|(&id, record)| (id, record, self.observed.observation(id)))
    }

    pub fn is_machine(&self, record: &Record) -> bool {
        match self.desired.kind(&record.key.cloud, &record.kind) {
            Some(kind) => kind.machine,
            // Without a driver, only the purchase shows that it is a machine.
            None => self.stored.purchase_of(record).is_some(),
        }
    }

    /// Whether a resource still bears the mark of this record's intent.
    pub fn bears_our_mark(&self, record: &Record, resource: &Resource) -> bool {
        let owner = self.stored.intents.get(&record.token).map(|intent| intent.owner);
        record.via_machine.is_some()
            || (resource.mark.as_ref())
                .is_some_and(|mark| mark.token == record.token && Some(mark.owner) == owner)
    }

    /// Whether a record is of somebody else's container, which we only use.
    pub fn is_borrowed(&self, id: RecordId) -> bool {
        let record = &self.stored.records[&id];
        let shown = || self.observed.observation(id)?.resource.as_ref();
        self.desired.is_borrowable(record)
            && shown().is_some_and(|it| !self.bears_our_mark(record, it))
    }

    /// The names of the volumes that a machine's own create made.
    pub fn volumes_made_with(&self, machine: &Record) -> impl Iterator<Item = &str> {
        let shape = self
            .stored
            .first_shape(machine)
            .filter(|_| self.desired.supports(&machine.key.cloud, Feature::VolumesWithMachine));
        let volumes = shape.into_iter().flat_map(|shape| &shape.volumes);
        volumes.filter(|volume| !volume.keep).map(|volume| volume.name.as_str())
    }

    pub fn emit(&mut self, now: Timestamp, kind: EventKind, place: &Place, message: String) {
        let node = place.slot().map(Slot::to_string);
        self.events.push(Event { node, ..Event::new(now, kind, message) });
    }

    pub fn new_token(&mut self) -> Token {
        let bits = self.random.u64(..);
        let token = self.last_token.map_or(Token::from_bits(bits), |last| last.next(bits));
        *self.last_token.insert(token)
    }

    pub fn add_record(&mut self, record: Record) -> RecordId {
        let id = self.next_record;
        self.next_record += 1;
        self.agenda.touch(&record.key.place);
        self.stored.records.insert(id, record);
        id
    }

    /// Puts the node of a record on the agenda.
    pub fn touch(&mut self, id: RecordId) {
        if let Some(record) = self.stored.records.get(&id) {
            self.agenda.touch(&record.key.place);
        }
    }
}

/// A record in a message: `instance i-0abc on aws`.
pub fn describe(record: &Record) -> String {
    match &record.id {
        Some(id) => format!("{} {id} on {}", record.kind, record.key.cloud),
        None => format!("{} on {}", record.kind, record.key.cloud),
    }
}
