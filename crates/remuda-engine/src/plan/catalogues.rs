//! When to fetch a catalogue: only if a choice of machine or a price depends on it.

use std::collections::BTreeSet;

use remuda_core::spec::Slot;

use super::disruption::{loss, replacement};
use super::placing::{awaits_offers, is_stopped};
use super::{NodeView, Operation, Placing, Schedule, View};
use crate::market::CatalogueState;
use crate::model::{DesiredPool, Mode, prices};

pub fn schedule(view: &View, schedule: &mut Schedule) {
    let state = view.state;
    if state.mode == Mode::RollBack || state.desired.aim().is_down() {
        return;
    }
    for cloud in wanted(view)
        .into_iter()
        .filter(|it| matches!(state.catalogue(it), CatalogueState::NotFetched))
    {
        match state.observed.clouds.get(cloud) {
            Some(observed) if observed.account.is_some() => {
                let call = &observed.catalogue_call;
                if !call.in_flight && schedule.is_due(call.not_before, view.now) {
                    schedule.push(cloud, Operation::Catalogue);
                }
            }
            // Only the first sign-in is scheduled here. The refresh retries it.
            None if !schedule.steps.iter().any(|step| step.cloud == cloud) => {
                schedule.push(cloud, Operation::SignIn);
            }
            _ => {}
        }
    }
    let pools = state.attempts.pools.iter().filter(|(name, _)| !is_stopped(state, name));
    let retries = pools.filter_map(|(_, attempts)| attempts.retry_at).filter(|at| *at > view.now);
    retries.for_each(|at| schedule.wake_at(at));
}

fn wanted<'v>(view: &'v View) -> BTreeSet<&'v str> {
    let state = view.state;
    let mut clouds = prices::clouds_to_quote(state);
    clouds.extend(view.awaited_price_lists());
    let mut prices_matter = !state.desired.goal.fleet.budget.is_unset();
    let placing = std::cell::LazyCell::new(|| Placing::of(view));
    for (name, pool) in state.desired.pools.iter().filter(|_| state.run.kind.adds_nodes()) {
        let pending = pool.candidates.iter().filter(|candidate| candidate.is_pending);
        let has_pending = pending.clone().next().is_some();
        if !(has_pending || state.run.wants_prices) || view.to_buy(name, pool) == 0 {
            continue;
        }
        let is_unquoted = |node: NodeView| {
            node.slot.pool == *name && node.machine().is_none() && node.awaits_price()
        };
        if awaits_offers(state, name, pool)
            || (has_pending && (placing.has_reached_pending(name) || view.nodes().any(is_unquoted)))
        {
            clouds.extend(pending.map(|candidate| pool.candidate_ref(candidate).cloud()));
        }
        if state.run.wants_prices {
            let next = state.open_candidates(name, pool).next().filter(|it| it.price.is_none());
            clouds.extend(next.map(|candidate| pool.candidate_ref(candidate).cloud()));
            prices_matter = true;
        }
    }
    if prices_matter {
        clouds.extend(prices::unpriced(state).map(|(_, intent, _)| intent.cloud.as_str()));
    }
    clouds
}

impl View<'_> {
    /// How many machines a pool lacks, whether or not the stored state shows that yet.
    pub fn to_buy(&self, name: &str, pool: &DesiredPool) -> usize {
        self.slots_to_buy(name, pool).count()
    }

    pub fn slots_to_buy(&self, name: &str, pool: &DesiredPool) -> impl Iterator<Item = Slot> {
        let has_machine = |slot: &Slot| {
            let node = self.state.stored.nodes.get_key_value(slot);
            let node = node.and_then(|(slot, node)| self.node(slot, node));
            node.is_some_and(|node| {
                node.machine().is_some()
                    && loss(self, &node).is_none()
                    && replacement(self, &node).is_none()
            })
        };
        self.state.slots(name, pool).filter(move |slot| !has_machine(slot))
    }
}
