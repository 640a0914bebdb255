//! Why an entry of `from` has nothing that its pool may buy.

use std::collections::BTreeSet;

use remuda_core::market::{Money, Offer};

use super::ranking::allowed;
use super::{CatalogueState, PlacementOption, Rules, quote};

const CLOSEST: usize = 3;
pub const NO_FABRIC: &str = "Remuda knows of no fast network on this kind of cloud";

/// Explains why a placement option gave no candidate.
pub fn why_nothing(option: &PlacementOption, rules: Rules) -> Option<String> {
    if rules.needs_fabric && option.client.driver.fabrics().is_none() {
        return Some(format!("`interconnect` is required, and {NO_FABRIC}"));
    }
    let failure = match &option.catalogue {
        CatalogueState::Failed(error) => Some(format!("cannot get its offers: {error}")),
        _ => None,
    };
    if !option.is_open {
        let rejection = rules.reject_price(quote(
            &option.client,
            option.catalogue.fetched(),
            &option.placement,
            None,
        ))?;
        return Some(failure.map_or(rejection.to_string(), |why| format!("{rejection} ({why})")));
    }
    let is_met = |offer: &Offer| rules.needs.are_met_by(offer);
    if !allowed(option).any(|(_, offer, _)| is_met(offer))
        && let Some(Offer { name, .. }) =
            option.catalogue.offers().iter().find(|offer| is_met(offer))
    {
        return Some(format!(
            "{name} would do, but not with this placement's `spot`, `zone` or `image`; \
             where the cloud has no image of its own for it, name one"
        ));
    }
    let offers = allowed(option).map(|(_, offer, price)| (offer, price));
    Some(failure.unwrap_or_else(|| match closest_offers(offers, rules) {
        Some(closest) => format!("no offer will do.{closest}"),
        None => "it has no offers that this placement's keys allow".to_owned(),
    }))
}

/// A line for each of the few offers that come closest to the rules, with what rules it out.
pub fn closest_offers<'a>(
    offers: impl Iterator<Item = (&'a Offer, Option<Money>)>,
    rules: Rules,
) -> Option<String> {
    let needs = rules.needs;
    let mut offers: Vec<_> = offers.collect();
    offers.sort_by_cached_key(|(offer, price)| {
        let is_wrong_sort = offer.gpus.is_some() != needs.gpu.is_some();
        // The right card in the wrong number is closer than the reverse.
        let is_other_card = needs.unmet(offer).any(|unmet| unmet == "GPU model");
        let cost = (price.is_none(), *price, offer.size());
        (is_wrong_sort, needs.unmet(offer).count(), is_other_card, cost)
    });
    let mut names = BTreeSet::new();
    let lines: Vec<_> = (offers.into_iter())
        .filter(|(offer, _)| names.insert(&offer.name))
        .take(CLOSEST)
        .map(|(offer, price)| {
            format!("\n{}: {}", facts(offer, price), why_rejected(offer, price, rules))
        })
        .collect();
    (!lines.is_empty()).then(|| format!(" The closest:{}", lines.concat()))
}

fn why_rejected(offer: &Offer, price: Option<Money>, rules: Rules) -> String {
    let fabric = (rules.needs_fabric && offer.fabric.is_none()).then_some("`interconnect`");
    let unmet: Vec<_> = rules.needs.unmet(offer).chain(fabric).collect();
    let unmet = (!unmet.is_empty()).then(|| format!("ruled out by {}", unmet.join(" and ")));
    let rejection = || Some(rules.reject_price(price)?.to_string());
    unmet.or(offer.unavailable.clone()).or_else(rejection).unwrap_or_default()
}

fn facts(offer: &Offer, price: Option<Money>) -> String {
    let facts = [
        offer.gpus.as_ref().map(ToString::to_string),
        offer.cpus.map(|cpus| format!("{cpus} CPUs")),
        offer.shown_memory().map(|gib| format!("{gib}GB")),
        Some(price.map_or("price unknown".to_owned(), |price| format!("{price} an hour"))),
    ];
    format!("{} ({})", offer.name, facts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}
