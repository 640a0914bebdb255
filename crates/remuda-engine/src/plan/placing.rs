//! What fills each empty slot: the first candidate that its zone and the hourly budget allow.

use std::collections::BTreeMap;

use remuda_core::driver::Lifetime;
use remuda_core::market::Money;
use remuda_core::state::Slot;

use super::Decision;
use super::view::View;
use crate::market::Candidate;
use crate::world::World;
use crate::world::pool::{Pick, PoolTarget};

/// What can be done for one pool now.
#[derive(Default)]
pub struct Prospect {
    picks: Vec<(Slot, Candidate)>,
    /// Whether nothing is left to try for some slot.
    is_exhausted: bool,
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
    pub fn of(view: &'w View<'w>) -> Self {
        let world = view.world;
        let pools = world.target.pools.iter().filter(|(name, _)| !is_stopped(world, name));
        let (waiting, vacancies): (Vec<_>, Vec<_>) = pools
            .map(|(name, pool)| {
                let slots = empty_slots(world, name, pool).filter(|slot| !is_given_up(world, slot));
                Vacancy { name, pool, slots: slots.collect() }
            })
            .filter(|vacancy| !vacancy.slots.is_empty())
            .partition(|vacancy| awaits_offers(world, vacancy.name, vacancy.pool));
        let mut placing = Self { view, prospects: BTreeMap::new() };
        let cap = world.target.goal.fleet.budget.hourly.filter(|_| !vacancies.is_empty());
        if cap.is_some() && (!waiting.is_empty() || view.awaits_prices()) {
            return placing;
        }
        let mut purse = cap.map(|cap| Purse {
            cap,
            left: view.steady_rate().map(|rate| cap - rate),
            reserved: vacancies.iter().map(|it| least(world, it) * it.slots.len()).sum(),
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
        let least = if purse.is_some() { least(world, vacancy) } else { Money::ZERO };
        let mut prospect = Prospect::default();
        let together = if pool.spec.all_or_nothing { slots.len() } else { 1 };
        for group in slots.chunks(together) {
            let ties = self.ties(vacancy, group);
            let mut near =
                open.iter().filter(|it| ties.iter().all(|tie| tie.allows(pool.pick(it))));
            let first = near.clone().next();
            let chosen = match purse.as_deref_mut() {
                Some(purse) => purse.pay(near, group.len(), least),
                None => near.next(),
            };
            match (chosen, first, purse.as_deref()) {
                (Some(chosen), ..) => {
                    prospect.picks.extend(group.iter().map(|slot| (slot.clone(), *chosen)));
                    continue;
                }
                (None, Some(_), Some(purse)) => prospect.obstacle = Some(purse.complaint()),
                _ if !open.is_empty() => prospect.obstacle = ties.first().map(Tie::complaint),
                _ => {}
            }
            prospect.is_exhausted = true;
        }
        prospect
    }

    fn ties(&self, Vacancy { name, pool, .. }: &Vacancy<'w>, group: &[Slot]) -> Vec<Tie<'w>> {
        let records = group.iter().flat_map(|slot| self.view.records_in(slot));
        let kept =
            records.filter(|(_, record)| record.lifetime == Lifetime::Kept && !record.condemned);
        let mut ties: Vec<_> = (kept.filter_map(|(_, record)| {
            Some(Tie::Volume { cloud: &record.key.cloud, zone: record.zone.as_deref()? })
        }))
        .collect();
        if pool.spec.all_or_nothing {
            let peers = self.view.nodes().filter(|node| node.slot.pool == *name);
            let peer = peers.max_by_key(|node| (node.is_ready(), node.machine().is_some()));
            ties.extend(peer.map(|node| {
                let machine = node.machine().map(|id| &self.view.world.state.records[&id]);
                let zone = machine.and_then(|machine| machine.zone.as_deref());
                let zone = zone.or(pool.pick_of(node.choice).zone());
                Tie::Peers { cloud: &node.choice.cloud, zone }
            }));
        }
        ties
    }

    /// Whether this run can no longer bring a pool to its count.
    pub fn falls_short(&self, name: &str) -> bool {
        let world = self.view.world;
        let Some(pool) = world.target.pools.get(name) else { return false };
        let is_exhausted = self.prospects.get(name).is_some_and(|it| it.is_exhausted);
        let is_closed = is_stopped(world, name)
            || (is_exhausted && self.wait(name).is_none() && !is_waiting(world, name));
        empty_slots(world, name, pool).any(|slot| is_closed || is_given_up(world, &slot))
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
            decisions.extend(self.wait(name).filter(|_| prospect.is_exhausted));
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
    fn pay<'c>(
        &mut self,
        candidates: impl Iterator<Item = &'c Candidate> + Clone,
        nodes: usize,
        least: Money,
    ) -> Option<&'c Candidate> {
        self.reserved = self.reserved - least * nodes;
        let left = self.left.as_mut()?;
        let priced = candidates.filter_map(|it| Some((it, it.price? * nodes)));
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
    Volume { cloud: &'w str, zone: &'w str },
    Peers { cloud: &'w str, zone: Option<&'w str> },
}

impl Tie<'_> {
    fn allows(&self, pick: Pick) -> bool {
        let is_in = |zone| pick.zone().is_none_or(|own| own == zone);
        match *self {
            Self::Volume { cloud, zone } => pick.cloud() != cloud || is_in(zone),
            Self::Peers { cloud, zone } => pick.cloud() == cloud && zone.is_none_or(is_in),
        }
    }

    fn complaint(&self) -> String {
        match *self {
            Self::Volume { cloud, zone } => {
                format!("a kept volume is in {cloud} {zone}, where nothing more can be had")
            }
            Self::Peers { cloud, zone } => format!(
                "the pool is `all_or_nothing`, and nothing more can be had beside its nodes in {}",
                [Some(cloud), zone].into_iter().flatten().collect::<Vec<_>>().join(" ")
            ),
        }
    }
}

fn least(world: &World, vacancy: &Vacancy) -> Money {
    let prices = world.open_candidates(vacancy.name, vacancy.pool).filter_map(|it| it.price);
    prices.min().unwrap_or_default()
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
