//! What a machine, a disk or an address costs, as far as this run knows.

use std::collections::BTreeSet;

use remuda_core::Token;
use remuda_core::driver::Feature;
use remuda_core::market::Money;
use remuda_core::spec::Placement;
use remuda_core::state::{Intent, Item, Meter, PriceSource, Purchase, ShapeId, Term};

use super::RunState;
use crate::market::{CatalogueState, has_price_list, quote_item};

/// What is known of an item's price today.
#[derive(Clone, Copy)]
pub struct Quote {
    pub price: Option<Money>,
    pub source: PriceSource,
}

/// The purchases with no price that a limit depends on: of machines that may exist, and of those
/// that have run in this term.
pub fn unpriced(state: &RunState) -> impl Iterator<Item = (Token, &Intent, &Purchase)> {
    let on_record: BTreeSet<_> = state
        .stored
        .records
        .values()
        .filter(|it| state.is_machine(it))
        .map(|it| it.token)
        .collect();
    let began = state.stored.term().map(|term| term.began);
    state.stored.intents.iter().filter_map(move |(token, intent)| {
        let purchase = intent.purchase.as_ref().filter(|it| it.price.is_none())?;
        let has_run = purchase.ran_ms > 0 && began.is_some_and(|began| purchase.at >= began);
        (has_run || on_record.contains(token)).then_some((*token, intent, purchase))
    })
}

/// The entry of `from` that a pool's machine of this shape was bought with, if it is still there.
pub fn placement_of<'s>(state: &'s RunState, pool: &str, shape: ShapeId) -> Option<&'s Placement> {
    let (pool, bought) =
        (state.desired.goal.fleet.pools.get(pool)?, &state.stored.shapes.get(&shape)?.placement);
    let driver = &state.desired.clients.get(&bought.cloud)?.driver;
    let has_spot = state.desired.supports(&bought.cloud, Feature::Spot);
    pool.from.iter().filter(|written| written.cloud == bought.cloud).find(|written| {
        let mut variants = pool.settle_spot(written, has_spot).into_iter();
        variants
            .any(|variant| Placement { price: None, ..driver.drift_fields(&variant) } == *bought)
    })
}

/// Today's price of an item in a pool. `None` for a machine whose placement has left the fleet
/// file, since that placement may have stated its price.
pub fn quote_in(state: &RunState, cloud: &str, pool: &str, item: &Item) -> Option<Quote> {
    let Item::Machine { shape, resized_to } = item else {
        return Some(quote_today(state, cloud, item, None));
    };
    let written = placement_of(state, pool, *shape);
    (written.is_some() || resized_to.is_some())
        .then(|| quote_today(state, cloud, item, written.and_then(|it| it.price)))
}

/// Today's price of an item. `stated` is the `price` of a machine's placement.
pub fn quote_today(state: &RunState, cloud: &str, item: &Item, stated: Option<Money>) -> Quote {
    let missing = Quote { price: None, source: PriceSource::Missing };
    let Some(client) = state.desired.clients.get(cloud) else { return missing };
    let machine = match item {
        Item::Machine { shape, .. } => state.stored.shapes.get(shape).map(|it| (it, stated)),
        _ => None,
    };
    if let price @ Some(_) = quote_item(client, None, item, machine) {
        return Quote { price, source: PriceSource::Stated };
    }
    match state.catalogue(cloud) {
        _ if !(item.is_machine() || has_price_list(client)) => missing,
        CatalogueState::NotFetched => Quote { source: PriceSource::Unasked, ..missing },
        catalogue => match quote_item(client, catalogue.fetched(), item, machine) {
            None => missing,
            price => Quote { price, source: PriceSource::Listed },
        },
    }
}

/// The clouds whose catalogues a meter needs: one that still uses an old price, or under a budget
/// any without a price. A price that a catalogue lacked is looked up again at the user's next
/// request.
pub fn clouds_to_quote(state: &RunState) -> BTreeSet<&str> {
    let has_budget = !state.desired.goal.fleet.budget.is_unset();
    let waits = |cloud: &str, meter: &Meter| {
        let is_due = match meter.source {
            PriceSource::Stated | PriceSource::Listed => false,
            PriceSource::Unasked => true,
            PriceSource::Missing if meter.item.is_machine() => {
                has_budget || state.run.kind.is_request()
            }
            PriceSource::Missing => {
                state.run.kind.is_request()
                    && state.desired.clients.get(cloud).is_some_and(has_price_list)
            }
        };
        is_due && (has_budget || meter.price.is_some())
    };
    let records = state.stored.records.values();
    let waiting = records.filter(|it| it.meters.iter().any(|meter| waits(&it.key.cloud, meter)));
    let past = state.stored.intents.values().filter(|intent| {
        let mut unpriced = intent.usage.iter().filter(|it| has_budget && it.price.is_none());
        unpriced.any(|it| it.item.is_machine() && Term::has(state.stored.term(), it.at))
    });
    waiting.map(|it| it.key.cloud.as_str()).chain(past.map(|it| it.cloud.as_str())).collect()
}
