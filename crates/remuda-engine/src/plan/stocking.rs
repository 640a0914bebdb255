//! When to ask for a catalogue: only where a choice or a price depends on it.

use std::collections::BTreeSet;

use remuda_core::spec::Slot;

use super::disruption::{loss, replacement};
use super::placing::{Placing, awaits_offers, is_stopped};
use super::view::{NodeView, View};
use super::{Schedule, Work};
use crate::market::Stock;
use crate::world::Mode;
use crate::world::pool::PoolTarget;

pub fn schedule(view: &View, schedule: &mut Schedule) {
    let world = view.world;
    if world.mode == Mode::RollBack || world.aim().is_down() {
        return;
    }
    for cloud in wanted(view).into_iter().filter(|it| matches!(world.stock(it), Stock::Unasked)) {
        match world.memory.clouds.get(cloud) {
            Some(memory) if memory.account.is_some() => {
                let call = &memory.stocking;
                if !call.in_flight && schedule.is_due(call.not_before, view.now) {
                    schedule.push(cloud, Work::Catalogue);
                }
            }
            // The survey sees to it from then on.
            None if !schedule.steps.iter().any(|step| step.cloud == cloud) => {
                schedule.push(cloud, Work::Identify);
            }
            _ => {}
        }
    }
    let pools = world.memory.pools.iter().filter(|(name, _)| !is_stopped(world, name));
    let reopenings = pools.filter_map(|(_, memory)| memory.reopens).filter(|at| *at > view.now);
    reopenings.for_each(|at| schedule.wake_at(at));
}

fn wanted<'v>(view: &'v View) -> BTreeSet<&'v str> {
    let world = view.world;
    let mut clouds = world.clouds_to_quote();
    clouds.extend(view.awaited_price_lists());
    let mut prices_matter = !world.target.goal.fleet.budget.is_unset();
    let placing = std::cell::LazyCell::new(|| Placing::of(view));
    for (name, pool) in world.target.pools.iter().filter(|_| world.orders.adds_nodes) {
        let pending = pool.candidates.iter().filter(|candidate| candidate.is_pending);
        let has_pending = pending.clone().next().is_some();
        if !(has_pending || world.orders.wants_prices) || view.to_buy(name, pool) == 0 {
            continue;
        }
        let is_unquoted = |node: NodeView| {
            node.slot.pool == *name && node.machine().is_none() && node.awaits_price()
        };
        if awaits_offers(world, name, pool)
            || (has_pending && (placing.has_reached_pending(name) || view.nodes().any(is_unquoted)))
        {
            clouds.extend(pending.map(|candidate| pool.pick(candidate).cloud()));
        }
        if world.orders.wants_prices {
            let next = world.open_candidates(name, pool).next().filter(|it| it.price.is_none());
            clouds.extend(next.map(|candidate| pool.pick(candidate).cloud()));
            prices_matter = true;
        }
    }
    if prices_matter {
        clouds.extend(world.unpriced().map(|(_, intent, _)| intent.cloud.as_str()));
    }
    clouds
}

impl View<'_> {
    /// How many machines a pool lacks, whether or not the books show that yet.
    pub fn to_buy(&self, name: &str, pool: &PoolTarget) -> usize {
        self.slots_to_buy(name, pool).count()
    }

    pub fn slots_to_buy(&self, name: &str, pool: &PoolTarget) -> impl Iterator<Item = Slot> {
        let has_machine = |slot: &Slot| {
            let node = self.world.state.nodes.get_key_value(slot);
            let node = node.and_then(|(slot, node)| self.node(slot, node));
            node.is_some_and(|node| {
                node.machine().is_some()
                    && loss(self, &node).is_none()
                    && replacement(self, &node).is_none()
            })
        };
        self.world.slots(name, pool).filter(move |slot| !has_machine(slot))
    }
}
