//! A world, indexed for one round of planning.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use remuda_core::driver::{Feature, Inputs, Lifetime, Part, Resource, Scope, Setting, Status};
use remuda_core::market::Money;
use remuda_core::state::{Intent, Key, Node, Place, Record, RecordId, Slot};
use remuda_core::{Moment, Token};

use super::index::{BySlot, Index, Live, PlaceRef};
use super::{addresses, disruption, volumes};
use crate::world::World;
use crate::world::efforts::Launch;
use crate::world::memory::Sighting;
use crate::world::pool::{Choice, PoolTarget};
use crate::world::target::Site;

pub struct View<'w> {
    pub world: &'w World,
    pub now: Moment,
    index: Index<'w>,
    surveyed: Vec<&'w str>,
    by_slot: OnceCell<BySlot>,
    /// How many records that are not condemned each token has.
    live_members: OnceCell<BTreeMap<Token, u32>>,
    users: OnceCell<BTreeMap<Key, usize>>,
    pub(super) steady_rate: OnceCell<Option<Money>>,
    pub(super) address_cache: addresses::Cache,
    /// By pool, the indices of the ready nodes that seem lost.
    losses: OnceCell<BTreeMap<String, Vec<u32>>>,
    has_condemned: OnceCell<bool>,
}

impl<'w> View<'w> {
    pub fn new(world: &'w World, now: Moment) -> Self {
        let clouds = world.memory.clouds.keys().map(String::as_str);
        let surveyed = clouds.filter(|cloud| world.is_surveyed(cloud)).collect();
        let (by_slot, live_members, users, steady_rate, address_cache, losses, has_condemned) =
            Default::default();
        let index = Index::of(world);
        Self {
            world,
            now,
            index,
            surveyed,
            by_slot,
            live_members,
            users,
            steady_rate,
            address_cache,
            losses,
            has_condemned,
        }
    }

    /// [`World::is_surveyed`], worked out once.
    pub fn is_surveyed(&self, cloud: &str) -> bool {
        self.surveyed.contains(&cloud)
    }

    pub fn records_in(&self, slot: &Slot) -> impl Iterator<Item = (RecordId, &'w Record)> {
        let records = &self.world.state.records;
        let by_slot = self.by_slot.get_or_init(|| BySlot::of(self.world));
        by_slot.find(slot).map(move |id| (id, &records[&id]))
    }

    /// Whether all that a request asked for is on record, and none of it is condemned.
    fn is_wholly_live(&self, token: Token, intent: &Intent) -> bool {
        let counts = self.live_members.get_or_init(|| {
            let mut counts = BTreeMap::new();
            let state = &self.world.state;
            let was_asked_for = |it: &Record| {
                it.former_volume().is_none()
                    || state.intents.get(&it.token).is_some_and(|intent| intent.kind == it.kind)
            };
            let live = state.records.values().filter(|it| !it.condemned && was_asked_for(it));
            live.for_each(|record| *counts.entry(record.token).or_default() += 1);
            counts
        });
        counts.get(&token) == Some(&intent.count)
    }

    /// `None` if the goal has no place for the node: its slot is unwanted, or it has never been
    /// ready and is of another shape.
    pub fn node<'v>(&'v self, slot: &'w Slot, node: &'w Node) -> Option<NodeView<'v>> {
        let world = self.world;
        let pool = world
            .target
            .pools
            .get(&slot.pool)
            .filter(|_| slot.failure == 0 && world.has_place(slot))?;
        let choice = pool.choice_of(node)?;
        let site = world.target.sites.get(&choice.cloud)?;
        let predecessor =
            slot.is_surge.then(|| world.state.nodes.get_key_value(&slot.regular())).flatten();
        let find = |part: &'w Arc<Part>| {
            let in_slot = |slot| self.index.find(place(slot, part), &choice.cloud, &part.name);
            in_slot(slot)
                .or_else(|| in_slot(predecessor?.0).filter(|it| it.record.lifetime != Lifetime::Machine))
        };
        let serving = choice.blueprint.parts.iter().map(find).collect();
        Some(NodeView { view: self, slot, node, pool, choice, site, serving })
    }

    /// The nodes that fit the goal, in the order of their slots.
    pub fn nodes(&self) -> impl Iterator<Item = NodeView<'_>> {
        self.world.state.nodes.iter().filter_map(|(slot, node)| self.node(slot, node))
    }

    /// One pool's, in its regular slots.
    pub fn nodes_of<'v>(&'v self, pool: &str) -> impl Iterator<Item = NodeView<'v>> + use<'v, 'w> {
        let nodes = &self.world.state.nodes;
        let slots = nodes.keys_in(Slot::new(pool, 0)..Slot::new(pool, u32::MAX));
        slots.filter(|slot| slot.is_regular()).filter_map(|slot| self.node(slot, &nodes[slot]))
    }

    /// The indices of a pool's ready nodes whose machines seem to have gone.
    pub fn losses(&self, pool: &str) -> &[u32] {
        let find_all = || {
            let mut losses: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for (slot, node) in
                self.world.state.nodes.iter().filter(|(_, it)| it.ready_at.is_some())
            {
                if self.node(slot, node).is_some_and(|node| disruption::loss(self, &node).is_some())
                {
                    losses.entry(slot.pool.clone()).or_default().push(slot.index);
                }
            }
            losses
        };
        self.losses.get_or_init(find_all).get(pool).map_or(&[], Vec::as_slice)
    }

    /// Whether an old machine of this slot is still on its way out of a cloud.
    pub fn has_departing_machine(&self, slot: &Slot, cloud: &str) -> bool {
        *self.has_condemned.get_or_init(|| self.world.state.records.values().any(|it| it.condemned))
            && self.records_in(slot).any(|(_, it)| {
                it.condemned
                    && it.id.is_some()
                    && it.key.cloud == cloud
                    && self.world.is_machine(it)
            })
    }

    /// How many nodes use a shared part: those that need it, or the machines that are still on it
    /// if they are more.
    fn users(&self, key: &Key) -> usize {
        let count_all = || {
            let mut needing: BTreeMap<Key, usize> = BTreeMap::new();
            for node in self.nodes() {
                let counted = node.parts().filter(|part| part.counts_nodes());
                counted.for_each(|part| *needing.entry(node.key(part)).or_default() += 1);
            }
            for (key, users) in &mut needing {
                let on_it = self.world.state.records.values().filter(|record| {
                    record.key.cloud == key.cloud
                        && record.stands_on.contains(&key.part)
                        && (key.place == Place::Fleet
                            || key.place.pool() == record.key.place.pool())
                });
                let is_aside = |record: &&Record| {
                    !record.condemned
                        && record.key.place.slot().is_some_and(|slot| slot.failure > 0)
                };
                *users = on_it.clone().count().max(*users + on_it.filter(is_aside).count());
            }
            needing
        };
        self.users.get_or_init(count_all).get(key).copied().unwrap_or_default()
    }

    /// Whether the cloud has shown that a resource with an id no longer exists.
    ///
    /// A listing that lacks it proves that only once it is too old to be lagging, or when the
    /// listings had caught up with it and we have since deleted it.
    pub fn is_gone(&self, id: RecordId) -> bool {
        self.shows_gone(&self.world.state.records[&id], self.world.sighting(id))
    }

    pub fn shows_gone(&self, record: &Record, sighting: Option<&Sighting>) -> bool {
        let Some(sighting) = sighting else { return false };
        sighting.resource.as_ref().is_some_and(|resource| resource.status == Status::Gone)
            || sighting.missing.is_some_and(|listed_at| {
                listed_at >= self.settled_at(record)
                    || (sighting.last_listed.is_some() && sighting.deletion.accepted)
            })
    }

    /// When every listing must show a record's resource, and its mark.
    pub fn settled_at(&self, record: &Record) -> Moment {
        let site = self.world.target.sites.get(&record.key.cloud);
        record.since + site.map(|site| site.settle).unwrap_or_default()
    }

    /// Whether the very same request may go out again without making a twin.
    pub fn may_repeat(&self, token: Token, intent: &Intent) -> bool {
        self.world.target.kind(&intent.cloud, &intent.kind).is_some_and(|kind| kind.idempotent)
            && (self.world.orders.adds_nodes || intent.purchase.is_none())
            && intent.doubt.is_some()
            && intent.made.is_empty()
            && self.is_wholly_live(token, intent)
            && !self.world.memory.spent.contains(&token)
    }

    /// Doubts that must settle before the run may end, and when each does. On the way up, one
    /// whose resources are found and wanted is left for a later run to look at again.
    pub fn open_doubts(&self) -> impl Iterator<Item = (Token, &'w Intent, Moment)> {
        self.world.state.intents.iter().filter_map(|(token, intent)| {
            let until = self.world.unsettled_until(intent)?;
            let is_in_use = self.world.state.clouds.get(&intent.cloud).is_some_and(|c| c.in_use);
            let is_wanted = self.is_wholly_live(*token, intent) && !self.world.aim().is_down();
            (is_in_use && !is_wanted).then_some((*token, intent, until))
        })
    }

    /// A slot's public and private address. An address that is a resource of its own comes first.
    pub fn addresses(&self, slot: &Slot) -> (Option<&'w str>, Option<&'w str>) {
        let mut records: Vec<_> =
            self.records_in(slot).map(|(_, record)| record).filter(|r| !r.condemned).collect();
        records.sort_by_key(|record| self.world.is_machine(record));
        (
            records.iter().find_map(|record| record.public_ip.as_deref()),
            records.iter().rev().find_map(|record| record.private_ip.as_deref()),
        )
    }
}

/// How far one part of a node has come.
pub enum Stage<'v> {
    Absent,
    /// Asked for, but the cloud has given no id.
    Requested(RecordId),
    /// It exists, and a listing will tell when it is active.
    Coming(RecordId),
    /// The machine's create makes it, and a listing will show it.
    Expected,
    /// It waits for something else: another part's id, or the machine that still has it.
    Blocked,
    Differs(RecordId, BTreeMap<String, String>),
    Usable(&'v Resource),
}

/// A node that fits the goal, with its blueprint.
pub struct NodeView<'v> {
    view: &'v View<'v>,
    pub slot: &'v Slot,
    pub node: &'v Node,
    pub pool: &'v PoolTarget,
    pub choice: &'v Choice,
    pub site: &'v Site,
    /// For each part of the blueprint, in its order.
    serving: Vec<Option<&'v Live<'v>>>,
}

fn place<'w>(slot: &'w Slot, part: &Part) -> PlaceRef<'w> {
    match part.scope {
        Scope::Fleet => PlaceRef::Fleet,
        Scope::Pool => PlaceRef::Pool(&slot.pool),
        Scope::Node => PlaceRef::Node(slot),
    }
}

impl<'v> NodeView<'v> {
    pub fn is_ready(&self) -> bool {
        self.node.ready_at.is_some()
    }

    pub fn parts(&self) -> impl Iterator<Item = &'v Arc<Part>> + use<'v> {
        self.choice.blueprint.parts.iter()
    }

    pub fn launch(&self) -> Option<&'v Launch> {
        Some(&self.view.world.effort(self.slot)?.launch)
    }

    pub fn can_update(&self) -> bool {
        self.site.can_update(&self.pool.spec)
    }

    /// Its machine's.
    pub fn status(&self) -> Option<&'v Status> {
        Some(&self.resource(&self.choice.machine)?.status)
    }

    /// When the latest listing that showed its machine started.
    pub fn last_listed(&self) -> Option<Moment> {
        self.live(&self.choice.machine)?.sighting?.last_listed
    }

    /// The hourly price of its machine, at the purchase.
    pub fn price_paid(&self) -> Option<Money> {
        self.view.world.state.purchase_of(self.live(&self.choice.machine)?.record)?.price
    }

    /// Whether a part passes to this node from a machine that still has it.
    pub fn is_withheld(&self, part: &Part) -> bool {
        let own = self.live(part).filter(|_| part.scope == Scope::Node && !self.is_ready());
        own.is_some_and(|Live { record, .. }| {
            (record.lifetime != Lifetime::Machine || record.is_spared)
                && (record.key.place.slot() != Some(self.slot)
                    || self.view.has_departing_machine(self.slot, &self.choice.cloud))
        })
    }

    /// The stage of a part that has no record.
    fn unrecorded_stage(&self, part: &Part) -> Stage<'v> {
        let volume = Part::volume_in(&part.name)
            .filter(|_| self.site.capabilities.supports(Feature::VolumesWithMachine));
        let Some(volume) = volume else { return Stage::Absent };
        match self.live(&self.choice.machine).map(|live| live.record) {
            None if part.lifetime == Lifetime::Kept => Stage::Absent,
            None => Stage::Blocked,
            Some(machine) if !self.view.world.volumes_made_with(machine).any(|it| it == volume) => {
                Stage::Absent
            }
            Some(Record { id: None, .. }) => Stage::Blocked,
            Some(machine) if self.is_ready() && volumes::are_disks_listed(self.view, machine) => {
                Stage::Absent
            }
            Some(_) => Stage::Expected,
        }
    }

    pub fn is_given_up(&self) -> bool {
        self.view.world.effort(self.slot).is_some_and(|effort| effort.given_up.is_some())
    }

    pub fn deadline(&self) -> Option<Moment> {
        let started = self.launch()?.started?;
        Some(self.starts_at().map_or(started, |at| at.max(started)) + self.pool.spec.timeout())
    }

    /// When the last of its reservations begins.
    pub fn starts_at(&self) -> Option<Moment> {
        self.parts().filter_map(|part| self.resource(part)?.starts_at).max()
    }

    /// Whether a listing has shown the resource long enough after its create to rule out a rival.
    fn is_confirmed(&self, live: &Live, part: &Part) -> bool {
        let pause = self.site.capabilities.kind(part.kind).map(|kind| kind.confirm_after);
        let listed = live.sighting.and_then(|sighting| sighting.last_listed);
        pause.is_none_or(|pause| pause.is_zero() || listed >= Some(live.record.since + pause))
    }

    pub fn key(&self, part: &Part) -> Key {
        let (cloud, name) = (self.choice.cloud.clone(), part.name.clone());
        Key { place: place(self.slot, part).into(), cloud, part: name }
    }

    fn live(&self, part: &Part) -> Option<&'v Live<'v>> {
        let is_it = |own: &Arc<Part>| std::ptr::eq(&**own, part) || own.name == part.name;
        self.serving[self.parts().position(is_it)?]
    }

    pub fn record(&self, part: &Part) -> Option<RecordId> {
        Some(self.live(part)?.id)
    }

    pub fn machine(&self) -> Option<RecordId> {
        self.record(&self.choice.machine)
    }

    /// Whether its machine is there, and not on its way out.
    pub fn is_standing(&self) -> bool {
        self.machine().is_some_and(|id| !self.view.is_gone(id))
            && self.resource(&self.choice.machine).is_some_and(|it| it.status != Status::Deleting)
    }

    /// The resource of a part, unless the latest listing lacked it.
    pub fn resource(&self, part: &Part) -> Option<&'v Resource> {
        self.live(part)?.resource()
    }

    pub fn stage(&self, part: &Part) -> Stage<'v> {
        let Some(live @ &Live { id, record, .. }) = self.live(part) else {
            return self.unrecorded_stage(part);
        };
        if self.is_withheld(part)
            || live.resource().is_some_and(|it| volumes::is_marked_wrongly(record, it))
        {
            return Stage::Blocked;
        }
        if record.id.is_none() {
            return Stage::Requested(id);
        }
        let is_steady = |r: &&Resource| {
            matches!(r.status, Status::Active | Status::Stopped) && self.is_confirmed(live, part)
        };
        let Some(resource) = live.resource().filter(is_steady) else {
            return Stage::Coming(id);
        };
        let mut differing = BTreeMap::new();
        let mut is_blocked = false;
        for (name, setting) in &part.settings {
            match self.value_of(part, setting) {
                Some(wanted) if setting.is_met(&wanted, resource.setting(name)) => {}
                Some(wanted) => drop(differing.insert(name.clone(), wanted.into_owned())),
                None => is_blocked = true,
            }
        }
        if !differing.is_empty() {
            Stage::Differs(id, differing)
        } else if is_blocked {
            Stage::Blocked
        } else if resource.status == Status::Active {
            Stage::Usable(resource)
        } else {
            Stage::Coming(id)
        }
    }

    /// The wanted settings of a part, as far as they are known.
    pub fn settings(&self, part: &Part) -> BTreeMap<String, String> {
        let known = |(name, setting): (&String, _)| {
            Some((name.clone(), self.value_of(part, setting)?.into_owned()))
        };
        part.settings.iter().filter_map(known).collect()
    }

    fn value_of<'s>(&'s self, part: &Part, setting: &'s Setting) -> Option<Cow<'s, str>> {
        match setting {
            Setting::Is(value) => Some(value.into()),
            Setting::AtLeast(number) => Some(number.to_string().into()),
            Setting::NodeCount | Setting::AtLeastNodeCount => {
                // A spared lease keeps the hosts of the nodes that failed on it.
                let spared =
                    self.live(part).filter(|live| live.record.is_spared).and_then(Live::resource);
                let mut settings = part.settings.iter().filter(|(_, it)| *it == setting);
                let held =
                    settings.find_map(|(name, _)| spared?.setting(name)?.parse::<usize>().ok());
                let held = held.unwrap_or_default().min(self.pool.spec.count as usize);
                Some(self.view.users(&self.key(part)).max(held).to_string().into())
            }
            Setting::IdOf(name) => {
                let other = self.choice.blueprint.part(name).filter(|it| !self.is_withheld(it))?;
                let resource = self.resource(other)?;
                (resource.status == Status::Active).then(|| resource.id.as_str().into())
            }
        }
    }

    /// Whether a part is only to be attached to a machine that the cloud has not granted yet. Made
    /// during the boot, it holds up no launch, and is not made at all for one that is refused.
    pub fn is_premature(&self, part: &Part) -> bool {
        let machine = &self.choice.machine;
        let names_it = |it: &Setting| matches!(it, Setting::IdOf(name) if *name == machine.name);
        part.settings.values().any(names_it)
            && matches!(self.stage(machine), Stage::Absent | Stage::Requested(_))
    }

    pub fn is_usable(&self, part: &Part) -> bool {
        matches!(self.stage(part), Stage::Usable(_))
    }

    /// Of an outdated node, only the machine counts: nothing more is made or changed for it.
    pub fn is_whole(&self) -> bool {
        match self.choice.is_outdated() {
            true => self.status() == Some(&Status::Active),
            false => self.parts().all(|part| self.is_usable(part)),
        }
    }

    /// What a part's create gets to see, once all that it needs is usable.
    pub fn inputs(&self, part: &Part) -> Option<Inputs> {
        let mut inputs = Inputs::new();
        for name in &part.needs {
            let Stage::Usable(resource) = self.stage(self.choice.blueprint.part(name)?) else {
                return None;
            };
            inputs.insert(name.clone(), resource.clone());
        }
        for name in &part.follows {
            let followed = self.choice.blueprint.part(name)?;
            if self.live(followed).is_some_and(|live| live.record.id.is_some()) {
                inputs.insert(name.clone(), self.resource(followed)?.clone());
            }
        }
        Some(inputs)
    }
}
