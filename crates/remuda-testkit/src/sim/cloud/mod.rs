//! What is true in a simulated cloud, whatever its listings and replies say.

mod calls;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use remuda_core::driver::{CloudError, Concern, ErrorKind, Firewall, Health, Resource, Status};
use remuda_core::market::{Fabric, FabricKind, Money, Offer};
use remuda_core::{Clock, Mark, Owner, Timestamp, Token};

use super::FLEET;

pub const SETTLE: Duration = Duration::from_secs(60);
/// The limit on `lag`, so that a slow create shows within `settle` even if `lag` changes meanwhile.
pub const LONGEST_LAG: Duration = Duration::from_secs(20);
/// The least time between two launches of the type `spaced`.
pub const LAUNCH_SPACING: Duration = Duration::from_secs(12);
pub const LEASE_LENGTH: Duration = Duration::from_secs(48 * 60 * 60);

pub const FABRIC: Fabric = Fabric { kind: FabricKind::InfiniBand, cards: 8, gbps: Some(3200) };
pub const DISKS: [&str; 3] = ["disk", "drive", "volume"];

/// How often things go wrong, each as a chance for one call.
#[derive(Clone, Debug, Default)]
pub struct FaultRates {
    pub throttled: f64,
    pub unreachable: f64,
    pub error_before: f64,
    pub lost_reply: f64,
    /// The caller is told of a failure, and the cloud acts later, but within `settle`.
    pub slow: f64,
    /// Like `slow`, but the cloud acts after `settle`.
    pub very_late: f64,
    pub hang: f64,
    pub refused_delete: f64,
    pub ignored_delete: f64,
    pub machine_fails: f64,
    pub disk_stays: f64,
    /// How long a new resource may be missing from listings, and a deleted one stay in them.
    pub lag: Duration,
}

/// Ways in which the simulation's driver can be made to break its contract.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DriverBug {
    OmitsTheMark,
    TakesAFailedListingForEmpty,
    DeletesAllThatIsAttached,
}

/// A machine's type, its zone, and whether it is spot.
pub(super) type Launch = (Option<String>, Option<String>, bool);

#[derive(Clone, Debug)]
pub struct SimResource {
    pub kind: &'static str,
    pub resource: Resource,
    /// The request that made it, whatever its mark says. `None` for somebody else's.
    pub made_by: Option<Mark>,
    /// The ids of the resources that it depends on.
    pub uses: Vec<String>,
    pub setup: Option<String>,
    pub start: Option<String>,
    /// The updates that a machine has been handed.
    pub updates: u32,
    /// The rules that a machine's own firewall was last given.
    pub firewall: Option<Firewall>,
    pub health: Health,
    /// For a disk, the name of its volume in the pool.
    pub volume: Option<String>,
    /// Whether the user has written to a disk.
    pub holds_work: bool,
    pub goes_with_machine: bool,
    /// Whether a machine was stopped, and so takes no capacity.
    is_off: bool,
    /// Its node's position in the batch that its mark names.
    pub member: u32,
    pub is_spot: bool,
    pub price: Money,
    pub idle_for: Option<Duration>,
    pub born: Timestamp,
    pub listed_from: Timestamp,
    active_from: Timestamp,
    gone_from: Option<Timestamp>,
    unlisted_from: Option<Timestamp>,
}

impl SimResource {
    pub fn exists_at(&self, moment: Timestamp) -> bool {
        self.born <= moment && self.gone_from.is_none_or(|gone| moment < gone)
    }
}

pub struct SimCloud {
    pub name: String,
    pub fault_rates: FaultRates,
    /// Whether machines can be made in batches, with a token that makes a repeat harmless.
    pub has_client_tokens: bool,
    /// Whether a machine's create makes its volumes too, as on EC2.
    pub makes_volumes: bool,
    pub driver_bug: Option<DriverBug>,
    pub account: String,
    pub offers: Vec<Offer>,
    /// What it bills an hour for a GB of a disk, and for an address, if it has a price list.
    pub rates: Option<(Money, Money)>,
    /// Whether a machine shows the end that its mark asks for.
    pub has_timers: bool,
    /// Each request for machines that the cloud considered, as `TYPE`, `TYPE ZONE` or `TYPE ZONE spot`.
    pub launches: Vec<String>,
    /// How many machines can exist of `TYPE`, `TYPE ZONE` or `TYPE spot`, where there is a limit.
    pub capacity: BTreeMap<String, usize>,
    /// Calls that are always refused, by their names in `calls`, or as `launch TYPE ZONE`.
    /// `open` keeps the driver from opening, and `boot POOL` from building that pool's blueprint.
    pub refusals: BTreeMap<String, ErrorKind>,
    /// What a refusal of a launch concerns.
    pub concern: Option<Concern>,
    /// Whether the types whose names end in `.fast` have a fabric. `fabric` in `refusals` refuses it.
    pub has_fabrics: bool,
    /// Calls that never get an answer, by their names in `calls`.
    pub hanging: BTreeSet<String>,
    /// The time from a lease's creation to its start.
    pub lease_delay: Duration,
    /// How far from now a lease may end.
    pub longest_lease: Duration,
    /// Every call that arrived, such as `create machine`, and when.
    pub calls: Vec<(Timestamp, String)>,
    /// The disks with work on them that a call has erased.
    pub erased: Vec<String>,
    /// How many of the next listings of machines show none.
    pub empty_listings: u32,
    /// The guarantees that the engine has been seen to break.
    pub violations: Vec<String>,
    pub has_acted_after_settle: bool,
    /// Tokens that the ledger has on disk.
    pub recorded: BTreeSet<Token>,
    pub(super) clock: Clock,
    pub(super) random: fastrand::Rng,
    owner: Owner,
    /// Every resource, in the order of creation. An id ends with its index here.
    items: Vec<SimResource>,
    places_by_token: BTreeMap<Token, Vec<usize>>,
}

impl SimCloud {
    pub(super) fn new(name: &str, owner: Owner, clock: Clock, random: fastrand::Rng) -> Self {
        Self {
            name: name.to_owned(),
            concern: None,
            has_fabrics: false,
            fault_rates: FaultRates::default(),
            has_client_tokens: true,
            makes_volumes: false,
            driver_bug: None,
            account: "first".to_owned(),
            offers: Vec::new(),
            rates: None,
            has_timers: false,
            launches: Vec::new(),
            capacity: BTreeMap::new(),
            refusals: BTreeMap::new(),
            hanging: BTreeSet::new(),
            lease_delay: Duration::ZERO,
            longest_lease: Duration::MAX,
            calls: Vec::new(),
            violations: Vec::new(),
            erased: Vec::new(),
            empty_listings: 0,
            has_acted_after_settle: false,
            recorded: BTreeSet::new(),
            clock,
            random,
            owner,
            items: Vec::new(),
            places_by_token: BTreeMap::new(),
        }
    }

    fn existing(&self) -> impl Iterator<Item = &SimResource> {
        let now = self.clock.now();
        self.items.iter().filter(move |item| item.exists_at(now))
    }

    fn place(&self, id: &str) -> Option<usize> {
        let place = id.rsplit_once('-')?.1.parse::<usize>().ok()?;
        (self.items.get(place)?.resource.id == id).then_some(place)
    }

    pub fn get(&self, id: &str) -> Option<&SimResource> {
        Some(&self.items[self.place(id)?]).filter(|item| item.exists_at(self.clock.now()))
    }

    /// A resource, for a test to change behind the engine's back.
    pub fn edit(&mut self, id: &str) -> &mut SimResource {
        let place = self.place(id).unwrap();
        &mut self.items[place]
    }

    pub fn ours(&self) -> Vec<SimResource> {
        self.existing().filter(|item| item.made_by.is_some()).cloned().collect()
    }

    /// Our machines, past ones too.
    pub fn bought(&self) -> Vec<SimResource> {
        self.items
            .iter()
            .filter(|it| it.kind == "machine" && it.made_by.is_some())
            .cloned()
            .collect()
    }

    /// What the cloud bills for one of its resources in an hour, stopped or not.
    pub fn hourly_bill(&self, item: &SimResource) -> Money {
        let (gb, address) = self.rates.unwrap_or_default();
        match item.kind {
            "address" | "floating" => address,
            _ => item.price + gb * item.resource.size.unwrap_or(0) as usize,
        }
    }

    pub fn count(&self, call: &str) -> usize {
        self.calls.iter().filter(|(_, name)| name.starts_with(call)).count()
    }

    /// Adds somebody else's resource, marked as a fleet of our name under `owner`, or not at all.
    pub fn plant(&mut self, kind: &'static str, owner: Option<Owner>) -> String {
        let token = Token::from_bits(self.random.u64(..));
        let (part, pool) = (Some(kind.to_owned()), Some("workers".to_owned()));
        let mark = owner.map(|owner| Mark {
            owner,
            fleet: FLEET.to_owned(),
            token,
            part,
            pool,
            index: Some(0),
            keep: false,
            expires: None,
        });
        let item = self.add(kind, mark, None);
        (item.listed_from, item.active_from) = Default::default();
        item.resource.id.clone()
    }

    /// Makes the user's own machine from one of ours, tags and all.
    pub fn copy(&mut self, id: &str) -> String {
        let Resource { mark, member, .. } = self.edit(id).resource.clone();
        let copy = &mut self.add("machine", mark, None).resource;
        copy.member = member;
        copy.id.clone()
    }

    /// The disks that a machine has now.
    pub fn disks_of(&self, machine: &str) -> Vec<SimResource> {
        let inputs = self.get(machine).map_or(&[][..], |it| &it.uses);
        let has = |it: &&SimResource| {
            it.resource.attached_to.as_deref() == Some(machine) || inputs.contains(&it.resource.id)
        };
        self.existing().filter(|it| DISKS.contains(&it.kind)).filter(has).cloned().collect()
    }

    fn up_to(&mut self, longest: Duration) -> Duration {
        Duration::from_millis(self.random.u64(..=longest.as_millis() as u64))
    }

    fn add(
        &mut self,
        kind: &'static str,
        mark: Option<Mark>,
        made_by: Option<Mark>,
    ) -> &mut SimResource {
        let (now, number) = (self.clock.now(), self.items.len());
        let mut resource =
            Resource::new(format!("{}-{kind}-{number}", self.name), mark, Status::Active);
        let address = |first: u8, second: usize| {
            format!("{first}.{}.{}.{}", second + number / 62_500, number / 250 % 250, number % 250)
        };
        match kind {
            "machine" => resource.private_ip = Some(address(10, 0)),
            "address" | "floating" => resource.public_ip = Some(address(198, 51)),
            _ => {}
        }
        if let Some(mark) = &made_by {
            self.places_by_token.entry(mark.token).or_default().push(number);
        }
        let is_slow = matches!(kind, "machine" | "drive" | "lease");
        let item = SimResource {
            kind,
            resource,
            made_by,
            uses: Vec::new(),
            setup: None,
            start: None,
            updates: 0,
            firewall: None,
            health: Health::Healthy,
            volume: None,
            holds_work: false,
            goes_with_machine: false,
            is_off: false,
            member: 0,
            is_spot: false,
            price: Money::ZERO,
            idle_for: None,
            born: now,
            listed_from: now + self.up_to(self.fault_rates.lag),
            active_from: now
                + if is_slow {
                    Duration::from_secs(5) + self.up_to(Duration::from_secs(15))
                } else {
                    Duration::ZERO
                },
            gone_from: None,
            unlisted_from: None,
        };
        self.items.push(item);
        self.items.last_mut().unwrap()
    }

    pub(super) fn show(&self, item: &SimResource) -> Resource {
        let mut resource = item.resource.clone();
        resource.attached_to = resource.attached_to.filter(|machine| self.get(machine).is_some());
        if item.kind != "machine" && resource.attached_to.is_none() {
            resource.attributes.remove("machine");
            resource.position = None;
        }
        if resource.ended_by.is_some() && !item.exists_at(self.clock.now()) {
            resource.status = Status::Gone;
        } else if item.gone_from.is_some() {
            resource.status = Status::Deleting;
        } else if self.clock.now() < item.active_from {
            resource.status = Status::Pending;
        }
        resource
    }

    pub(super) fn list(&mut self, kind: &str) -> Vec<Resource> {
        if kind == "machine" && self.empty_listings > 0 {
            self.empty_listings -= 1;
            return Vec::new();
        }
        let now = self.clock.now();
        let is_listed = |item: &&SimResource| {
            now >= item.listed_from && item.unlisted_from.is_none_or(|from| now < from)
        };
        self.items
            .iter()
            .filter(|item| item.kind == kind)
            .filter(is_listed)
            .map(|item| self.show(item))
            .collect()
    }

    /// Stops a machine as the console would. A machine on a lease is still billed.
    pub fn stop(&mut self, id: &str) {
        self.edit(id).is_off = true;
        let machine = &mut self.edit(id).resource;
        machine.status = Status::Stopped;
        machine.is_billed_stopped = machine.machine_type.as_deref() == Some("leased");
    }

    /// Ends a machine that has not started, and goes on listing it, as EC2 does.
    pub fn abort_launch(&mut self, id: &str, why: CloudError) {
        self.remove(id);
        let machine = self.edit(id);
        (machine.resource.ended_by, machine.unlisted_from) = (Some(why), None);
    }

    /// Deletes as the console would. A machine takes a while, and its disks usually go with it.
    /// Returns the deleted disks that held the user's work.
    pub fn remove(&mut self, id: &str) -> Vec<String> {
        let Some(item) = self.get(id).filter(|item| item.gone_from.is_none()) else {
            return Vec::new();
        };
        let time = if item.kind == "machine" { Duration::from_secs(10) } else { Duration::ZERO };
        let gone = self.clock.now() + self.up_to(time);
        let unlisted = gone + self.up_to(self.fault_rates.lag);
        let takes_disk = self.random.f64() >= self.fault_rates.disk_stays;
        let takes_all = self.driver_bug == Some(DriverBug::DeletesAllThatIsAttached);
        // A machine's own disks are born right after it.
        let (first, most) = if takes_all { (0, usize::MAX) } else { (self.place(id).unwrap(), 8) };
        let near = self.items[first..].iter_mut().take(most);
        let mut erased = Vec::new();
        for item in near.filter(|item| item.gone_from.is_none()) {
            let goes_along = item.resource.attached_to.as_deref() == Some(id)
                && (takes_all || (takes_disk && item.goes_with_machine));
            if item.resource.id == id || goes_along {
                (item.gone_from, item.unlisted_from) = (Some(gone), Some(unlisted));
                erased.extend(item.holds_work.then(|| item.resource.id.clone()));
            }
        }
        erased
    }
}
