//! Applies what affects a pool's candidates: catalogues, prices, refusals and waits for capacity.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use remuda_core::driver::{CloudError, ErrorKind};
use remuda_core::market::{Catalogue, Fabric};
use remuda_core::spec::Interconnect;
use remuda_core::state::{Place, ShapeId};
use remuda_core::units::HumanDuration;
use remuda_core::{Backoff, EventKind, Timestamp};

use super::meters;
use super::responses::ResponseContext;
use crate::market::{Candidate, CatalogueState, UnavailableOffering, quote, rank};
use crate::model::{FabricLookup, RunState, prices};

const CAPACITY_BACKOFF: Backoff =
    Backoff::new(Duration::from_secs(30), Duration::from_secs(10 * 60));

pub fn catalogue_fetched(
    state: &mut RunState,
    context: ResponseContext,
    result: Result<Catalogue, CloudError>,
) {
    let observed = state.observed.clouds.entry(context.cloud.to_owned()).or_default();
    let (catalogue, warnings) = match result {
        Err(error)
            if context.fail(&mut observed.catalogue_call, &error)
                && !observed.catalogue_call.has_had_several_faults() =>
        {
            return;
        }
        Err(error) => {
            (CatalogueState::Failed(error.clone()), vec![format!("cannot get its offers: {error}")])
        }
        Ok(mut catalogue) => {
            let warnings = std::mem::take(&mut catalogue.warnings);
            (CatalogueState::Fetched(Arc::new(catalogue)), warnings)
        }
    };
    observed.catalogue = catalogue;
    for warning in warnings {
        let message = format!("cloud `{}`: {warning}", context.cloud);
        state.emit(context.now, EventKind::Warning, &Place::Fleet, message);
    }
    rank_candidates(state);
    meters::update_all_meters(state, context.now);
    let is_uncounted = state.desired.goal.fleet.budget.total.is_some()
        && prices::unpriced(state).any(|(_, intent, _)| intent.cloud == context.cloud);
    if is_uncounted {
        let message = format!(
            "`budget.total` leaves out machines on `{}`, whose price is unknown; state it with `price`",
            context.cloud
        );
        state.emit(context.now, EventKind::Warning, &Place::Fleet, message);
    }
}

/// Recomputes all that depends on the catalogues: candidates, and the prices of purchases.
pub fn rank_candidates(state: &mut RunState) {
    let mut pools = std::mem::take(&mut state.desired.pools);
    for pool in pools.values_mut() {
        pool.options
            .iter_mut()
            .for_each(|option| option.catalogue = state.catalogue(&option.placement.cloud));
        pool.set_candidates(rank(&pool.options, state.desired.rules(pool)));
    }
    state.desired.pools = pools;
    state.agenda.touch_all();
    price_purchases(state);
}

/// Fills in the prices of machines that were bought when no price was needed.
fn price_purchases(state: &mut RunState) {
    let mut quotes = BTreeMap::new();
    let mut prices = BTreeMap::new();
    for (token, intent, purchase) in prices::unpriced(state) {
        let price = quotes.entry((&purchase.pool, purchase.shape)).or_insert_with(|| {
            let (shape, cloud) = (state.stored.shapes.get(&purchase.shape)?, &intent.cloud);
            // Only the pool's own entry has the price that the user may have stated.
            let stated =
                prices::placement_of(state, &purchase.pool, purchase.shape).and_then(|it| it.price);
            let (client, catalogue) = (state.desired.clients.get(cloud)?, state.catalogue(cloud));
            stated.or_else(|| {
                quote(client, catalogue.fetched(), &shape.placement, shape.offer.as_ref())
            })
        });
        prices.insert(token, *price);
    }
    for (token, price) in prices {
        state.stored.intents.update(&token, |intent| {
            intent.purchase.iter_mut().for_each(|purchase| purchase.price = price);
        });
    }
}

/// Builds a candidate's launch config. An offer that its driver rejects becomes unavailable.
pub fn build_config(
    state: &mut RunState,
    name: &str,
    candidate: Candidate,
    fabric: Option<Fabric>,
) {
    let Some(pool) = state.desired.pools.get_mut(name) else { return };
    let offer = pool.candidate_ref(&candidate).offer.cloned();
    let built = pool.build_config(candidate.option, offer, fabric, &mut state.stored);
    let Err(problem) = built.map(|config| config.candidate = Some(candidate)) else { return };
    let problem = problem.to_string();
    let candidate = pool.candidate_ref(&candidate);
    let attempts = state.attempts.pools.entry(name.to_owned()).or_default();
    let is_available = matches!(attempts.fabrics.get(candidate), Some(FabricLookup::Available(_)));
    if pool.spec.interconnect == Interconnect::Auto && fabric.is_some() && is_available {
        *attempts.fabrics.entry(candidate) = FabricLookup::Refused(problem);
        return;
    }
    let error = CloudError::new(ErrorKind::Capacity, problem);
    let mut offering = UnavailableOffering::new(candidate, &error, true, candidate.label());
    offering.is_temporary = false;
    attempts.unavailable.push(offering);
}

/// Rules out what a refusal of a node of this shape concerns.
pub fn note_unavailable(
    state: &mut RunState,
    name: &str,
    shape: ShapeId,
    error: &CloudError,
    of_machine: bool,
    now: Timestamp,
) {
    let label = state.stored.describe_shape(shape);
    let pool = state.desired.pools.get(name);
    let Some(candidate) = pool.and_then(|pool| pool.candidate_of(pool.config(shape)?)) else {
        return;
    };
    let offering = UnavailableOffering::new(candidate, error, of_machine, label);
    let cloud = candidate.cloud().to_owned();
    let unavailable = &mut state.attempts.pools.entry(name.to_owned()).or_default().unavailable;
    if unavailable.iter().any(|earlier| earlier.repeats(&offering)) {
        return;
    }
    unavailable.push(offering);
    if error.kind == ErrorKind::Balance {
        let message = format!(
            "pool `{name}` skips cloud `{cloud}`, whose balance is too low. A cloud may stop or \
             delete what runs there when its money is used up"
        );
        state.emit(now, EventKind::Warning, &Place::Fleet, message);
    }
}

pub fn wait_for_capacity(state: &mut RunState, name: &str, until: Timestamp, now: Timestamp) {
    let attempts = state.attempts.pools.entry(name.to_owned()).or_default();
    attempts.waiting.pause(now, CAPACITY_BACKOFF, state.random.f64());
    let retry_at = *attempts.retry_at.insert(attempts.waiting.not_before.min(until));
    let pause = HumanDuration::new(Duration::from_secs((retry_at - now).as_secs().max(1)));
    let message = format!("pool `{name}` found no capacity; trying again in {pause}");
    state.emit(now, EventKind::Waiting, &Place::Fleet, message);
}

pub fn retry_unavailable(state: &mut RunState, name: &str) {
    let attempts = state.attempts.pools.entry(name.to_owned()).or_default();
    attempts.retry_at = None;
    attempts.unavailable.retain(|offering| !offering.is_temporary);
    attempts.fabrics.forget_refusals();
    attempts.followed.iter_mut().for_each(|followed| followed.refused.clear());
    // The refusals of a node's own parts were cleared with the node.
    let is_shared =
        |place: &Place| place.slot().is_none() && place.pool().is_none_or(|it| it == name);
    state.attempts.refusals.retain(|key, _| !is_shared(&key.place));
    state.attempts.creates.retain(|key, _| !is_shared(&key.place));
    // Prices may have changed during the wait, so the catalogues are fetched again.
    for cloud in state
        .observed
        .clouds
        .values_mut()
        .filter(|it| !matches!(it.catalogue, CatalogueState::NotFetched))
    {
        (cloud.catalogue, cloud.catalogue_call) = Default::default();
    }
    rank_candidates(state);
}
