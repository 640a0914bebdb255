//! The books' side of choosing: catalogues, prices, refusals, and the wait for capacity.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use remuda_core::driver::{CloudError, ErrorKind};
use remuda_core::market::Catalogue;
use remuda_core::state::{Place, ShapeId};
use remuda_core::units::HumanDuration;
use remuda_core::{EventKind, Timestamp};

use super::RunState;
use super::answers::Received;
use super::pool::{CandidateRef, DesiredPool};
use super::unavailable::UnavailableOffering;
use crate::market::{Candidate, CatalogueState, Rules, quote, rank};

const FIRST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(10 * 60);

impl RunState {
    pub fn stock(&self, cloud: &str) -> CatalogueState {
        let has_market =
            self.desired.clients.get(cloud).is_some_and(|it| it.driver.market().is_some());
        match (self.memory.clouds.get(cloud).map(|memory| &memory.stock), self.lost(cloud)) {
            _ if !has_market => CatalogueState::Fetched(Arc::default()),
            (Some(CatalogueState::Unasked), Some(error)) => CatalogueState::Failed(error.clone()),
            (stock, _) => stock.cloned().unwrap_or_default(),
        }
    }

    pub fn rules<'a>(&self, pool: &'a DesiredPool) -> Rules<'a> {
        Rules::of(&pool.spec, self.desired.goal.fleet.budget)
    }

    /// The answer that rules something out for a pool, if there is one.
    pub fn refusal_of(
        &self,
        pool: &str,
        candidate_ref: CandidateRef,
    ) -> Option<&UnavailableOffering> {
        self.memory.pools.get(pool)?.unavailable.iter().find(|rest| rest.covers(candidate_ref))
    }

    /// A pool's candidates that nothing has ruled out, in order.
    pub fn open_candidates<'w>(
        &'w self,
        name: &'w str,
        pool: &'w DesiredPool,
    ) -> impl Iterator<Item = &'w Candidate> + Clone {
        pool.candidates.iter().filter(move |candidate| {
            let candidate_ref = pool.candidate_ref(candidate);
            self.lost(candidate_ref.cloud()).is_none()
                && self.refusal_of(name, candidate_ref).is_none()
        })
    }

    pub(super) fn catalogue_fetched(
        &mut self,
        at: Received,
        result: Result<Catalogue, CloudError>,
    ) {
        let memory = self.memory.clouds.entry(at.cloud.to_owned()).or_default();
        let (stock, warnings) = match result {
            Err(error)
                if at.fail(&mut memory.catalogue_call, &error)
                    && !memory.catalogue_call.has_had_several_faults() =>
            {
                return;
            }
            Err(error) => (
                CatalogueState::Failed(error.clone()),
                vec![format!("cannot get its offers: {error}")],
            ),
            Ok(mut catalogue) => {
                let warnings = std::mem::take(&mut catalogue.warnings);
                (CatalogueState::Fetched(Arc::new(catalogue)), warnings)
            }
        };
        memory.stock = stock;
        for warning in warnings {
            let message = format!("cloud `{}`: {warning}", at.cloud);
            self.emit(at.now, EventKind::Warning, &Place::Fleet, message);
        }
        self.rank_candidates();
        self.update_all_meters(at.now);
        let is_uncounted = self.desired.goal.fleet.budget.total.is_some()
            && self.unpriced().any(|(_, intent, _)| intent.cloud == at.cloud);
        if is_uncounted {
            let message = format!(
                "`budget.total` leaves out machines on `{}`, whose price is unknown; state it with `price`",
                at.cloud
            );
            self.emit(at.now, EventKind::Warning, &Place::Fleet, message);
        }
    }

    /// Works out again all that follows from the catalogues.
    pub(super) fn rank_candidates(&mut self) {
        let mut pools = std::mem::take(&mut self.desired.pools);
        for pool in pools.values_mut() {
            pool.options
                .iter_mut()
                .for_each(|option| option.stock = self.stock(&option.placement.cloud));
            pool.set_candidates(rank(&pool.options, self.rules(pool)));
        }
        self.desired.pools = pools;
        self.price_purchases();
    }

    /// For machines that were bought when no price was needed.
    fn price_purchases(&mut self) {
        let mut quotes = BTreeMap::new();
        let mut prices = BTreeMap::new();
        for (token, intent, purchase) in self.unpriced() {
            let price = quotes.entry((&purchase.pool, purchase.shape)).or_insert_with(|| {
                let (shape, cloud) = (self.stored.shapes.get(&purchase.shape)?, &intent.cloud);
                // Only the pool's own entry has the price that the user may have stated.
                let stated =
                    self.placement_of(&purchase.pool, purchase.shape).and_then(|it| it.price);
                let (client, stock) = (self.desired.clients.get(cloud)?, self.stock(cloud));
                stated.or_else(|| {
                    quote(client, stock.catalogue(), &shape.placement, shape.offer.as_ref())
                })
            });
            prices.insert(token, *price);
        }
        for (token, price) in prices {
            self.stored.intents.update(&token, |intent| {
                intent.purchase.iter_mut().for_each(|purchase| purchase.price = price);
            });
        }
    }

    /// An offer that its own driver will not draw is skipped like one that is sold out.
    pub(super) fn build_config(&mut self, name: &str, candidate: Candidate) {
        let Some(pool) = self.desired.pools.get_mut(name) else { return };
        let offer = pool.candidate_ref(&candidate).offer.cloned();
        match pool.build_config(candidate.option, offer, &mut self.stored) {
            Ok(config) => config.candidate = Some(candidate),
            Err(problem) => {
                let candidate_ref = pool.candidate_ref(&candidate);
                let attempt = format!(
                    "{} {}",
                    candidate_ref.cloud(),
                    candidate_ref.name().unwrap_or_default()
                );
                let mut rest = UnavailableOffering::new(
                    candidate_ref,
                    ErrorKind::Capacity,
                    true,
                    attempt,
                    problem.to_string(),
                );
                rest.is_temporary = false;
                self.memory.pools.entry(name.to_owned()).or_default().unavailable.push(rest);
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
        let pool = self.desired.pools.get(name);
        let Some(candidate_ref) = pool.and_then(|pool| pool.candidate_of(pool.config(shape)?))
        else {
            return;
        };
        let rest = UnavailableOffering::new(
            candidate_ref,
            error.kind,
            of_machine,
            attempt,
            error.message.clone(),
        );
        if !memory.unavailable.iter().any(|earlier| earlier.repeats(&rest)) {
            memory.unavailable.push(rest);
        }
    }

    pub(super) fn wait_for_capacity(&mut self, name: &str, until: Timestamp, now: Timestamp) {
        let memory = self.memory.pools.entry(name.to_owned()).or_default();
        memory.waiting.pause(now, FIRST_PAUSE, LONGEST_PAUSE, self.random.f64());
        let retry_at = *memory.retry_at.insert(memory.waiting.not_before.min(until));
        let pause = HumanDuration::new(Duration::from_secs((retry_at - now).as_secs().max(1)));
        let message = format!("pool `{name}` found no capacity; trying again in {pause}");
        self.emit(now, EventKind::Waiting, &Place::Fleet, message);
    }

    pub(super) fn retry_unavailable(&mut self, name: &str) {
        let memory = self.memory.pools.entry(name.to_owned()).or_default();
        memory.retry_at = None;
        memory.unavailable.retain(|rest| !rest.is_temporary);
        // Those of single nodes went with the nodes.
        let is_shared =
            |place: &Place| place.slot().is_none() && place.pool().is_none_or(|it| it == name);
        self.memory.refusals.retain(|key, _| !is_shared(&key.place));
        self.memory.creates.retain(|key, _| !is_shared(&key.place));
        // Prices move while it waits.
        for cloud in self
            .memory
            .clouds
            .values_mut()
            .filter(|it| !matches!(it.stock, CatalogueState::Unasked))
        {
            (cloud.stock, cloud.catalogue_call) = Default::default();
        }
        self.rank_candidates();
    }
}
