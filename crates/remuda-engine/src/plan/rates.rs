//! What the fleet costs an hour. Each sum is `None` if a price in it is unknown.

use remuda_core::Moment;
use remuda_core::market::Money;
use remuda_core::state::Record;

use super::view::{NodeView, View};
use crate::market::Stock;

impl<'w> View<'w> {
    fn machines(&self) -> impl Iterator<Item = (&'w Record, Option<Money>)> + use<'_, 'w> {
        let state = &self.world.state;
        let existing = state.records.iter().filter(|(id, _)| !self.is_gone(**id));
        existing.filter_map(|(_, record)| Some((record, state.purchase_of(record)?.price)))
    }

    /// Of all machines that may exist: those in doubt or being deleted, and stopped ones, which
    /// anybody may start.
    fn burn_rate(&self) -> Option<Money> {
        self.machines().map(|(_, price)| price).sum()
    }

    /// The prices of those that are billed now, which a stopped one may not be.
    pub fn billed_prices(&self) -> impl Iterator<Item = Option<Money>> {
        self.machines().filter(|(record, _)| record.stopped_at.is_none()).map(|(_, price)| price)
    }

    /// When `budget.total` runs out at the present rate, which is now if it has. `None` if the fleet
    /// has none, is not up, or costs nothing. It stays the same for as long as the rate does.
    pub fn total_runs_out(&self) -> Option<Moment> {
        self.spend_reaches(self.world.target.goal.fleet.budget.total?)
    }

    /// The same for any amount.
    pub(super) fn spend_reaches(&self, amount: Money) -> Option<Moment> {
        let state = &self.world.state;
        state.term()?;
        let rate = self.billed_prices().flatten().sum();
        let left = amount.lasts_after(state.priced_time(self.now), rate);
        let is_reached =
            || Some(state.spent(self.now)).filter(|it| *it > Money::ZERO) >= Some(amount);
        left.map(|left| self.now + left).or_else(|| is_reached().then_some(self.now))
    }

    /// Once every node has its machine, and what is unwanted has gone.
    pub fn steady_rate(&self) -> Option<Money> {
        *self.steady_rate.get_or_init(|| {
            let bought = self.machines().filter(|(record, _)| !record.condemned);
            let to_buy = self.nodes().filter(|node| node.machine().is_none());
            bought.map(|(_, price)| price).chain(to_buy.map(|node| node.choice.price())).sum()
        })
    }

    /// Whether a price in the steady rate may yet come with a catalogue.
    pub fn awaits_prices(&self) -> bool {
        self.world
            .unpriced()
            .any(|(_, it, _)| matches!(self.world.stock(&it.cloud), Stock::Unasked))
            || self.nodes().any(|node| node.machine().is_none() && node.awaits_price())
    }

    /// What `budget.hourly` allows on top of what may be billed right now.
    pub fn allowance(&self) -> Allowance {
        match self.world.target.goal.fleet.budget.hourly {
            Some(cap) => Allowance::Left(self.burn_rate().map(|rate| cap - rate)),
            None => Allowance::Unlimited,
        }
    }
}

impl NodeView<'_> {
    pub fn awaits_price(&self) -> bool {
        self.choice.candidate.is_some_and(|candidate| candidate.is_pending)
    }
}

pub enum Allowance {
    Unlimited,
    Left(Option<Money>),
}

impl Allowance {
    /// Whether a node's machine may be bought. If so, it is taken off what is left.
    pub fn take(&mut self, node: &NodeView) -> bool {
        match (self, node.choice.price()) {
            _ if node.awaits_price() => false,
            (Self::Unlimited, _) => true,
            (Self::Left(Some(left)), Some(price)) if price <= *left => {
                *left = *left - price;
                true
            }
            _ => false,
        }
    }
}
