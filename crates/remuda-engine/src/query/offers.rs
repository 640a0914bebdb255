//! What several clouds sell, by price.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use remuda_core::market::{Catalogue, Fabric, Gpus, Money, Needs, Offer};
use remuda_core::spec::Cloud;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::execute::{Freshness, Runtime, catalogue_of};
use crate::market::Rules;
use crate::report::Time;

/// The catalogues that were fetched, and why the others were not.
#[derive(Default)]
pub struct Market {
    pub catalogues: BTreeMap<String, Catalogue>,
    pub errors: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Offers {
    pub offers: Vec<OfferRow>,
    pub clouds: Vec<OfferSource>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Offer")]
pub struct OfferRow {
    pub cloud: String,
    pub region: Option<String>,
    pub zone: Option<String>,
    #[serde(rename = "type")]
    pub name: String,
    pub gpus: Option<Gpus>,
    /// The fast network that a pool of these can have.
    #[serde(default)]
    pub fabric: Option<Fabric>,
    pub cpus: Option<u32>,
    pub memory_gb: Option<f64>,
    pub spot: bool,
    pub hourly_price: Option<Money>,
    pub hourly_price_per_gpu: Option<Money>,
    /// Why this account cannot have it.
    pub unavailable: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum OfferSource {
    Fetched { name: String, fetched_at: Time, warnings: Vec<String> },
    Failed { name: String, error: String },
}

impl Market {
    /// Fetches all clouds' catalogues at once.
    pub async fn fetch(
        clouds: &BTreeMap<String, Cloud>,
        runtime: &Runtime,
        freshness: Freshness,
    ) -> Self {
        let results = join_all(clouds.values().map(|it| catalogue_of(it, runtime, freshness)));
        let mut market = Self::default();
        for (name, result) in clouds.keys().cloned().zip(results.await) {
            match result {
                Ok(catalogue) => market.catalogues.extend(catalogue.map(|it| (name, it))),
                Err(error) => _ = market.errors.insert(name, error.message),
            }
        }
        market
    }

    pub fn warnings(&self) -> Vec<String> {
        let gaps = self.catalogues.iter().flat_map(|(name, catalogue)| {
            catalogue.warnings.iter().map(move |warning| format!("cloud `{name}`: {warning}"))
        });
        let failure = |(name, error)| format!("cloud `{name}`: cannot get its offers: {error}");
        gaps.chain(self.errors.iter().map(failure)).collect()
    }

    /// The offers that the rules allow, cheapest first.
    pub fn offers(&self, rules: Rules) -> Offers {
        let Needs { gpu, cpus, memory } = rules.needs;
        let is_narrowed = gpu.is_some() || cpus.is_some() || memory.is_some();
        let is_allowed = |offer: &&Offer| {
            (!is_narrowed || rules.needs.are_met_by(offer))
                && rules.reject_price(offer.price).is_none()
        };
        let rows = self.catalogues.iter().flat_map(|(cloud, catalogue)| {
            catalogue.offers.iter().filter(is_allowed).map(|it| OfferRow::of(cloud, catalogue, it))
        });
        let mut offers: Vec<_> = rows.collect();
        offers.sort_by(|a, b| (a.likeness(), &a.zone).cmp(&(b.likeness(), &b.zone)));
        let fetched = self.catalogues.iter().map(|(name, catalogue)| OfferSource::Fetched {
            name: name.clone(),
            fetched_at: Time(catalogue.fetched),
            warnings: catalogue.warnings.clone(),
        });
        let failed = self.errors.clone().into_iter();
        let failed = failed.map(|(name, error)| OfferSource::Failed { name, error });
        Offers { offers, clouds: fetched.chain(failed).collect() }
    }
}

impl OfferRow {
    fn of(cloud: &str, catalogue: &Catalogue, offer: &Offer) -> Self {
        let priced_gpus = offer.price.zip(offer.gpus.as_ref());
        Self {
            cloud: cloud.to_owned(),
            region: catalogue.region.clone(),
            zone: offer.zone.clone(),
            name: offer.name.clone(),
            gpus: offer.gpus.clone(),
            fabric: offer.fabric,
            cpus: offer.cpus,
            memory_gb: offer.shown_memory(),
            spot: offer.spot,
            hourly_price: offer.price,
            hourly_price_per_gpu: priced_gpus.map(|(price, gpus)| price.shared_by(gpus.count)),
            unavailable: offer.unavailable.clone(),
        }
    }

    /// A sort key that is equal for rows that differ only in their zone. An unknown price sorts
    /// last, and the smallest machine first among those of one price.
    pub fn likeness(&self) -> impl Ord {
        let price = self.hourly_price;
        let gpus = self.gpus.as_ref().map_or(0, |gpus| gpus.count);
        let memory = self.memory_gb.map_or(u64::MAX, |gb| (gb * 10.0) as u64);
        let size = (gpus, self.cpus.unwrap_or(u32::MAX), memory);
        (price.is_none(), price, size, &self.cloud, &self.name, self.spot, &self.unavailable)
    }
}
