//! What fills each empty slot: the first candidate that its zone and the hourly budget allow.

use std::collections::{BTreeMap, BTreeSet};

use remuda_core::driver::Lifetime;
use remuda_core::market::Money;
use remuda_core::spec::Slot;
use remuda_core::state::Record;

use super::Decision;
use super::rollout::surge_slots;
use super::view::View;
use crate::market::Candidate;
use crate::world::World;
use crate::world::pool::{Pick, PoolTarget};

/// What can be done for one pool now.
#[derive(Default)]
pub struct Prospect {
    picks: Vec<(Slot, Candidate)>,
    /// The slots for which nothing is left to try.
    unfilled: BTreeSet<Slot>,
    /// Why candidates that are open could not be taken.
    pub obstacle: Option<String>,
}

pub struct Placing<'w> {
    view: &'w View<'w>,
    pub prospects: BTreeMap<&'w str, Prospect>,
}

/// What the hourly budget leaves.
struct Purse {
    cap: Money,
    /// `None` if a machine's price is unknown.
    left: Option<Money>,
    /// The least that the slots still to be filled will cost.
    reserved: Money,
}

struct Vacancy<'w> {
    name: &'w str,
    pool: &'w PoolTarget,
    slots: Vec<Slot>,
}

impl<'w> Placing<'w> {
    /// One that has filled no slot.
    pub fn of_nothing(view: &'w View<'w>) -> Self {
        Self { view, prospects: BTreeMap::new() }
    }

    pub fn of(view: &'w View<'w>) -> Self {
        let world = view.world;
        let pools = world.target.pools.iter().filter(|(name, _)| !is_stopped(world, name));
        let (waiting, vacancies): (Vec<_>, Vec<_>) = pools
            .map(|(name, pool)| {
                let beside = surge_slots(world, name).filter(|slot| {
                    !world.state.nodes.contains_key(slot) && !world.orders.is_preview
                });
                let slots = empty_slots(world, name, pool)
                    .chain(beside)
                    .filter(|slot| !is_given_up(world, slot));
                Vacancy { name, pool, slots: slots.collect() }
            })
            .filter(|vacancy| !vacancy.slots.is_empty())
            .partition(|vacancy| awaits_offers(world, vacancy.name, vacancy.pool));
        let mut placing = Self::of_nothing(view);
        let cap = world.target.goal.fleet.budget.hourly.filter(|_| !vacancies.is_empty());
        if cap.is_some() && (!waiting.is_empty() || view.awaits_prices()) {
            return placing;
        }
        let mut purse = cap.map(|cap| Purse {
            cap,
            left: view.steady_rate().map(|rate| cap - rate),
            reserved: vacancies.iter().map(|it| least(view, it) * it.slots.len()).sum(),
        });
        for vacancy in vacancies {
            let prospect = placing.fill(&vacancy, purse.as_mut());
            placing.prospects.insert(vacancy.name, prospect);
        }
        placing
    }

    fn fill(&self, vacancy: &Vacancy<'w>, mut purse: Option<&mut Purse>) -> Prospect {
        let (world, Vacancy { name, pool, slots }) = (self.view.world, vacancy);
        let open: Vec<_> = world.open_candidates(name, pool).copied().collect();
        let least = if purse.is_some() { least(self.view, vacancy) } else { Money::ZERO };
        let mut prospect = Prospect::default();
        let together = if pool.spec.all_or_nothing { slots.len() } else { 1 };
        for group in slots.chunks(together) {
            let ties = self.ties(pool, group);
            let mut near =
                open.iter().filter(|it| ties.iter().all(|tie| tie.allows(pool.pick(it))));
            let first = near.clone().next();
            let chosen = match purse.as_deref_mut() {
                Some(purse) => {
                    let extras = |shape| {
                        group.iter().map(|slot| self.view.extras_to_come(slot, shape)).sum()
                    };
                    let extras: Vec<_> = pool.asks.iter().map(|ask| extras(ask.shape)).collect();
                    purse.pay(near, &extras, group.len(), least)
                }
                None => near.next(),
            };
            match (chosen, first, purse.as_deref()) {
                (Some(chosen), ..) => {
                    prospect.picks.extend(group.iter().map(|slot| (slot.clone(), *chosen)));
                    continue;
                }
                (None, Some(_), Some(purse)) => prospect.obstacle = Some(purse.complaint()),
                _ => {
                    let binding = ties.iter().find(|tie| !open.is_empty() || tie.is_of_data());
                    prospect.obstacle = binding.map(Tie::complaint);
                }
            }
            prospect.unfilled.extend(group.iter().cloned());
        }
        prospect
    }

    fn ties(&self, pool: &PoolTarget, group: &[Slot]) -> Vec<Tie<'w>> {
        let world = self.view.world;
        let mut ties = Vec::new();
        for slot in group.iter().filter(|_| !pool.spec.volumes.is_empty()) {
            let lasting = lasting_volumes(self.view, slot, pool);
            ties.extend(anchors(&lasting, pool).pop().map(Tie::Data));
            ties.extend(lasting.into_iter().map(Tie::Volume));
        }
        if let Some(slot) = group.first().filter(|_| pool.spec.all_or_nothing) {
            let peers = self
                .view
                .nodes()
                .filter(|node| node.slot.pool == slot.pool && !world.is_outgoing(node.slot));
            let peer = peers.max_by_key(|node| (node.is_ready(), node.machine().is_some()));
            ties.extend(peer.map(|node| {
                let machine = node.machine().map(|id| &self.view.world.state.records[&id]);
                let zone = machine.and_then(|machine| machine.zone.as_deref());
                let zone = zone.or(node.pool.pick_of(node.choice).and_then(Pick::zone));
                Tie::Peers { cloud: &node.choice.cloud, zone }
            }));
        }
        ties
    }

    /// Whether anything that may still be tried could serve a slot, going by its volumes.
    pub fn has_candidate_for(&self, slot: &Slot, pool: &PoolTarget) -> bool {
        let mut ties = self.ties(pool, std::slice::from_ref(slot));
        ties.retain(|tie| !matches!(tie, Tie::Peers { .. }));
        let mut open = self.view.world.open_candidates(&slot.pool, pool);
        !is_stopped(self.view.world, &slot.pool)
            && open.any(|it| ties.iter().all(|tie| tie.allows(pool.pick(it))))
    }

    /// Whether this run can no longer bring a pool to its count.
    pub fn falls_short(&self, name: &str) -> bool {
        let world = self.view.world;
        world
            .target
            .pools
            .get(name)
            .is_some_and(|pool| empty_slots(world, name, pool).any(|slot| self.cannot_fill(&slot)))
    }

    /// Whether a slot is empty, and stays so in this run.
    pub fn cannot_fill(&self, slot: &Slot) -> bool {
        let (world, name) = (self.view.world, slot.pool.as_str());
        let is_exhausted = self.prospects.get(name).is_some_and(|it| it.unfilled.contains(slot));
        !world.state.nodes.contains_key(slot)
            && (is_stopped(world, name)
                || is_given_up(world, slot)
                || (is_exhausted && self.wait(name).is_none() && !is_waiting(world, name)))
    }

    /// For a pool with nothing left to try: the start of a pause, if one is allowed and could help.
    fn wait(&self, name: &str) -> Option<Decision> {
        let world = self.view.world;
        let until = world.orders.waits_until.filter(|until| self.view.now < *until)?;
        let memory = world.memory.pools.get(name).filter(|memory| memory.reopens.is_none())?;
        let could_help = memory.rests.iter().any(|rest| rest.may_pass);
        could_help.then(|| Decision::WaitForCapacity(name.to_owned(), until))
    }

    /// Whether a slot has come to a candidate whose catalogue is not in, past one that it cannot take.
    pub fn has_reached_pending(&self, name: &str) -> bool {
        self.prospects.get(name).is_some_and(|it| it.picks.iter().any(|(_, it)| it.is_pending))
    }

    pub fn decisions(&self) -> Vec<Decision> {
        let world = self.view.world;
        let mut decisions = Vec::new();
        for (name, prospect) in &self.prospects {
            let pool = &world.target.pools[*name];
            let reopens = world.memory.pools.get(*name).and_then(|memory| memory.reopens);
            if reopens.is_some_and(|at| at <= self.view.now) {
                return vec![Decision::Reopen((*name).to_owned())];
            }
            decisions.extend(self.wait(name).filter(|_| !prospect.unfilled.is_empty()));
            for (slot, candidate) in prospect.picks.iter().filter(|(_, it)| !it.is_pending) {
                match pool.choice_for(candidate) {
                    Some(choice) => decisions.push(Decision::Admit(slot.clone(), choice.shape)),
                    None => return vec![Decision::Draw((*name).to_owned(), *candidate)],
                }
            }
        }
        decisions
    }
}

impl Purse {
    /// The first candidate that leaves enough for the other slots, or else the cheapest that fits.
    /// `extras` is what the nodes' disks and addresses add, for each ask.
    fn pay<'c>(
        &mut self,
        candidates: impl Iterator<Item = &'c Candidate> + Clone,
        extras: &[Money],
        nodes: usize,
        least: Money,
    ) -> Option<&'c Candidate> {
        self.reserved = self.reserved - least * nodes;
        let left = self.left.as_mut()?;
        let priced = candidates.filter_map(|it| Some((it, it.price? * nodes + extras[it.ask])));
        let mut fitting = priced.filter(|(_, cost)| *cost <= *left);
        let cheapest = fitting.clone();
        let (chosen, cost) = (fitting.find(|(_, cost)| *cost + self.reserved <= *left))
            .or_else(|| cheapest.min_by_key(|(_, cost)| *cost))?;
        *left = *left - cost;
        Some(chosen)
    }

    fn complaint(&self) -> String {
        match self.left {
            Some(left) => format!(
                "`budget.hourly` is {}, and the {left} that it leaves buys nothing that can be had",
                self.cap
            ),
            None => {
                "`budget.hourly` cannot be kept, as the price of a running machine is unknown; \
                     state it with `price`"
                    .to_owned()
            }
        }
    }
}

/// What holds a slot to a place.
enum Tie<'w> {
    /// A volume with data: the node has to be on its cloud.
    Data(&'w Record),
    /// Any volume that the node takes up if it is on that cloud: then it has to be in its zone.
    Volume(&'w Record),
    Peers {
        cloud: &'w str,
        zone: Option<&'w str>,
    },
}

impl Tie<'_> {
    fn allows(&self, pick: Pick) -> bool {
        let is_in = |zone| pick.zone().is_none_or(|own| own == zone);
        match *self {
            Self::Data(disk) => pick.cloud() == disk.key.cloud,
            Self::Volume(disk) => {
                pick.cloud() != disk.key.cloud
                    || disk.zone.as_deref().is_none_or(|zone| {
                        is_in(zone) && pick.ask.placement.allows_zone(Some(zone))
                    })
            }
            Self::Peers { cloud, zone } => pick.cloud() == cloud && zone.is_none_or(is_in),
        }
    }

    fn is_of_data(&self) -> bool {
        matches!(self, Self::Data(_))
    }

    fn complaint(&self) -> String {
        match *self {
            Self::Data(disk) | Self::Volume(disk) => {
                let place = [Some(disk.key.cloud.as_str()), disk.zone.as_deref()];
                let place = place.into_iter().flatten().collect::<Vec<_>>().join(" ");
                let node = disk.key.place.slot().map(Slot::to_string).unwrap_or_default();
                let (volume, id) =
                    (disk.volume().unwrap_or_default(), disk.id.as_deref().unwrap_or_default());
                format!(
                    "the volume `{volume}` of {node} is in {place}, where nothing more can be had; to do without it, run: remuda volumes delete {id}"
                )
            }
            Self::Peers { cloud, zone } => format!(
                "the pool is `all_or_nothing`, and nothing more can be had beside its nodes in {}",
                [Some(cloud), zone].into_iter().flatten().collect::<Vec<_>>().join(" ")
            ),
        }
    }
}

/// The volumes that the next node in a slot takes up, oldest first.
pub fn lasting_volumes<'w>(view: &View<'w>, slot: &Slot, pool: &PoolTarget) -> Vec<&'w Record> {
    let is_in_pool = |name: &str| pool.spec.volumes.iter().any(|volume| volume.name == name);
    let is_lasting = |it: &&Record| {
        (it.lifetime == Lifetime::Kept || it.is_spared)
            && !it.to_delete
            && it.id.is_some()
            && it.volume().is_some_and(is_in_pool)
    };
    view.records_in(&slot.regular()).map(|(_, record)| record).filter(is_lasting).collect()
}

/// The volumes that hold a slot's node to their cloud: those with work on them. Where that is more
/// than one cloud, `from` chooses.
pub fn anchors<'w>(volumes: &[&'w Record], pool: &PoolTarget) -> Vec<&'w Record> {
    let used = volumes.iter().copied().filter(|disk| !disk.is_blank && !disk.is_superseded);
    let is_in_from = |it: &&Record| pool.asks.iter().any(|ask| ask.placement.cloud == it.key.cloud);
    let (chosen, others): (Vec<_>, _) = used.partition(is_in_from);
    if chosen.is_empty() { others } else { chosen }
}

/// For one of the slots.
fn least(view: &View, Vacancy { name, pool, slots }: &Vacancy) -> Money {
    view.least_cost(pool, view.world.open_candidates(name, pool), slots.iter().take(1).cloned())
}

/// Whether a pool cannot choose until a catalogue has come.
pub fn awaits_offers(world: &World, name: &str, pool: &PoolTarget) -> bool {
    world.open_candidates(name, pool).next().is_some_and(|next| next.is_pending)
}

pub fn is_stopped(world: &World, pool: &str) -> bool {
    world.memory.pools.get(pool).is_some_and(|pool| pool.stopped.is_some())
}

fn is_waiting(world: &World, pool: &str) -> bool {
    world.memory.pools.get(pool).is_some_and(|pool| pool.reopens.is_some())
}

fn is_given_up(world: &World, slot: &Slot) -> bool {
    world.effort(slot).is_some_and(|effort| effort.given_up.is_some())
}

pub fn empty_slots(world: &World, name: &str, pool: &PoolTarget) -> impl Iterator<Item = Slot> {
    let all = Slot::new(name, 0)..Slot::new(name, pool.spec.count);
    let mut filled = world.state.nodes.keys_in(all).map(Slot::position).peekable();
    world.slots(name, pool).filter(move |slot| {
        while filled.next_if(|other| *other < slot.position()).is_some() {}
        filled.peek() != Some(&slot.position())
    })
}
