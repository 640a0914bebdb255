//! The books' side of choosing: catalogues, prices, refusals, and the wait for capacity.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use remuda_core::driver::{CloudError, ErrorKind};
use remuda_core::market::Catalogue;
use remuda_core::state::{Place, ShapeId};
use remuda_core::units::HumanDuration;
use remuda_core::{EventKind, Timestamp};

use super::World;
use super::answers::Arrival;
use super::pool::{Pick, PoolTarget};
use super::rests::Rest;
use crate::market::{Candidate, Rules, Stock, quote, rank};

const FIRST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(10 * 60);

impl World {
    pub fn stock(&self, cloud: &str) -> Stock {
        let has_market =
            self.target.sites.get(cloud).is_some_and(|it| it.driver.market().is_some());
        match (self.memory.clouds.get(cloud).map(|memory| &memory.stock), self.lost(cloud)) {
            _ if !has_market => Stock::Known(Arc::default()),
            (Some(Stock::Unasked), Some(error)) => Stock::Failed(error.clone()),
            (stock, _) => stock.cloned().unwrap_or_default(),
        }
    }

    pub fn rules<'a>(&self, pool: &'a PoolTarget) -> Rules<'a> {
        Rules::of(&pool.spec, self.target.goal.fleet.budget)
    }

    /// The answer that rules something out for a pool, if there is one.
    pub fn rest_of(&self, pool: &str, pick: Pick) -> Option<&Rest> {
        self.memory.pools.get(pool)?.rests.iter().find(|rest| rest.covers(pick))
    }

    /// A pool's candidates that nothing has ruled out, in order.
    pub fn open_candidates<'w>(
        &'w self,
        name: &'w str,
        pool: &'w PoolTarget,
    ) -> impl Iterator<Item = &'w Candidate> + Clone {
        pool.candidates.iter().filter(move |candidate| {
            let pick = pool.pick(candidate);
            self.lost(pick.cloud()).is_none() && self.rest_of(name, pick).is_none()
        })
    }

    pub(super) fn stocked(&mut self, at: Arrival, result: Result<Catalogue, CloudError>) {
        let memory = self.memory.clouds.entry(at.cloud.to_owned()).or_default();
        let (stock, warnings) = match result {
            Err(error)
                if at.fail(&mut memory.stocking, &error)
                    && !memory.stocking.has_had_several_faults() =>
            {
                return;
            }
            Err(error) => {
                (Stock::Failed(error.clone()), vec![format!("cannot get its offers: {error}")])
            }
            Ok(mut catalogue) => {
                let warnings = std::mem::take(&mut catalogue.warnings);
                (Stock::Known(Arc::new(catalogue)), warnings)
            }
        };
        memory.stock = stock;
        for warning in warnings {
            let message = format!("cloud `{}`: {warning}", at.cloud);
            self.tell(at.now, EventKind::Warning, &Place::Fleet, message);
        }
        self.restock();
        self.update_all_meters(at.now);
        let is_uncounted = self.target.goal.fleet.budget.total.is_some()
            && self.unpriced().any(|(_, intent, _)| intent.cloud == at.cloud);
        if is_uncounted {
            let message = format!(
                "`budget.total` leaves out machines on `{}`, whose price is unknown; state it with `price`",
                at.cloud
            );
            self.tell(at.now, EventKind::Warning, &Place::Fleet, message);
        }
    }

    /// Works out again all that follows from the catalogues.
    pub(super) fn restock(&mut self) {
        let mut pools = std::mem::take(&mut self.target.pools);
        for pool in pools.values_mut() {
            pool.asks.iter_mut().for_each(|ask| ask.stock = self.stock(&ask.placement.cloud));
            pool.set_candidates(rank(&pool.asks, self.rules(pool)));
        }
        self.target.pools = pools;
        self.price_purchases();
    }

    /// For machines that were bought when no price was needed.
    fn price_purchases(&mut self) {
        let mut quotes = BTreeMap::new();
        let mut prices = BTreeMap::new();
        for (token, intent, purchase) in self.unpriced() {
            let price = quotes.entry((&purchase.pool, purchase.shape)).or_insert_with(|| {
                let (shape, cloud) = (self.state.shapes.get(&purchase.shape)?, &intent.cloud);
                // Only the pool's own entry has the price that the user may have stated.
                let stated =
                    self.placement_of(&purchase.pool, purchase.shape).and_then(|it| it.price);
                let (site, stock) = (self.target.sites.get(cloud)?, self.stock(cloud));
                stated.or_else(|| {
                    quote(site, stock.catalogue(), &shape.placement, shape.offer.as_ref())
                })
            });
            prices.insert(token, *price);
        }
        for (token, price) in prices {
            self.state.intents.update(&token, |intent| {
                intent.purchase.iter_mut().for_each(|purchase| purchase.price = price);
            });
        }
    }

    /// An offer that its own driver will not draw is skipped like one that is sold out.
    pub(super) fn draw(&mut self, name: &str, candidate: Candidate) {
        let Some(pool) = self.target.pools.get_mut(name) else { return };
        let offer = pool.pick(&candidate).offer.cloned();
        match pool.draw(candidate.ask, offer, &mut self.state) {
            Ok(choice) => choice.candidate = Some(candidate),
            Err(problem) => {
                let pick = pool.pick(&candidate);
                let attempt = format!("{} {}", pick.cloud(), pick.name().unwrap_or_default());
                let mut rest =
                    Rest::new(pick, ErrorKind::Capacity, true, attempt, problem.to_string());
                rest.may_pass = false;
                self.memory.pools.entry(name.to_owned()).or_default().rests.push(rest);
            }
        }
    }

    pub(super) fn rest(
        &mut self,
        name: &str,
        shape: ShapeId,
        error: &CloudError,
        of_machine: bool,
    ) {
        let attempt = self.describe_shape(shape);
        let memory = self.memory.pools.entry(name.to_owned()).or_default();
        if matches!(error.kind, ErrorKind::Invalid | ErrorKind::NotFound) {
            memory.stopped.get_or_insert_with(|| "a cloud refused the request".to_owned());
        }
        let pool = self.target.pools.get(name);
        let Some(pick) = pool.and_then(|pool| pool.pick_of(pool.choice(shape)?)) else {
            return;
        };
        let rest = Rest::new(pick, error.kind, of_machine, attempt, error.message.clone());
        if !memory.rests.iter().any(|earlier| earlier.repeats(&rest)) {
            memory.rests.push(rest);
        }
    }

    pub(super) fn wait_for_capacity(&mut self, name: &str, until: Timestamp, now: Timestamp) {
        let memory = self.memory.pools.entry(name.to_owned()).or_default();
        memory.waiting.pause(now, FIRST_PAUSE, LONGEST_PAUSE, self.random.f64());
        let reopens = *memory.reopens.insert(memory.waiting.not_before.min(until));
        let pause = HumanDuration::new(Duration::from_secs((reopens - now).as_secs().max(1)));
        let message = format!("pool `{name}` found no capacity; trying again in {pause}");
        self.tell(now, EventKind::Waiting, &Place::Fleet, message);
    }

    pub(super) fn reopen(&mut self, name: &str) {
        let memory = self.memory.pools.entry(name.to_owned()).or_default();
        memory.reopens = None;
        memory.rests.retain(|rest| !rest.may_pass);
        // Those of single nodes went with the nodes.
        let is_shared =
            |place: &Place| place.slot().is_none() && place.pool().is_none_or(|it| it == name);
        self.memory.refusals.retain(|key, _| !is_shared(&key.place));
        self.memory.creates.retain(|key, _| !is_shared(&key.place));
        // Prices move while it waits.
        for cloud in
            self.memory.clouds.values_mut().filter(|it| !matches!(it.stock, Stock::Unasked))
        {
            (cloud.stock, cloud.stocking) = Default::default();
        }
        self.restock();
    }
}
