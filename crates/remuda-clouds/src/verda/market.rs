//! Instance types as offers, in each location, on demand and as spot.

use remuda_core::market::{Catalogue, Gpus, Money, Offer};
use remuda_driver_kit::prelude::*;

use super::{Verda, volume};

/// The number of GPUs, with which a type's name starts, as in `8H100.80S.176V`.
pub fn gpus(name: &str) -> Option<u32> {
    let digits = name.split(|c: char| !c.is_ascii_digit()).next()?;
    if name.starts_with("CPU") { Some(0) } else { digits.parse().ok() }
}

pub fn root_gib(name: &str) -> u32 {
    if gpus(&name.to_ascii_uppercase()) == Some(0) { 50 } else { 100 }
}

/// Prices come as text or as numbers.
fn price(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok()).filter(|price| *price > 0.0)
}

fn rate(of: &Value) -> Option<(String, f64)> {
    Some((excerpt(of["type"].as_str()?), price(&of["price"]["price_per_month_per_gb"])?))
}

fn entries(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

async fn list(api: &Rest, path: &str, query: &[(&str, &str)]) -> Result<Vec<Value>> {
    api.pages(&[path], query, "").await
}

fn hardware(of: &Value) -> Option<Offer> {
    let count = |value: &Value| u32::try_from(value.as_u64()?).ok().filter(|count| *count > 0);
    let mib = |key: &str| count(&of[key]["size_in_gigabytes"]).map(|gb| u64::from(gb) << 10);
    // Only the description, such as `8x H100 SXM5 80GB`, has the form. The memory is that of all.
    let described = of["gpu"]["description"].as_str().and_then(|it| Some(it.split_once("x ")?.1));
    let model = excerpt(described.or(of["model"].as_str()).unwrap_or_default());
    let gpus = |n: u32| Gpus::recognise(&model, n, mib("gpu_memory").map(|it| it / u64::from(n)));
    Some(Offer {
        gpus: count(&of["gpu"]["number_of_gpus"]).map(gpus),
        cpus: count(&of["cpu"]["number_of_cores"]),
        memory_mib: mib("memory"),
        ..Offer::named(excerpt(of["instance_type"].as_str()?))
    })
}

/// Every offer. Without credentials their stock is unknown.
pub async fn offers(cloud: &Verda) -> Result<Vec<Offer>> {
    let is_signed_in = cloud.api.session().is_ok();
    let api = if is_signed_in { &cloud.api } else { &cloud.public };
    let (types, mut offers) = (list(api, "instance-types", &[("currency", "usd")]).await?, vec![]);
    for (spot, price_key) in [(false, "price_per_hour"), (true, "spot_price")] {
        let query = [("is_spot", if spot { "true" } else { "false" })];
        let stock =
            if is_signed_in { list(api, "instance-availability", &query).await? } else { vec![] };
        for (of, offer) in types.iter().filter_map(|of| Some((of, hardware(of)?))) {
            let priced = entries(&of["location_prices"]);
            let codes = priced.iter().chain(&stock).filter_map(|it| it["location_code"].as_str());
            let mut zones = std::collections::BTreeSet::from_iter(codes.map(Some));
            if cloud.options.region.is_some() || zones.is_empty() {
                zones = [cloud.options.region.as_deref()].into();
            }
            for zone in zones {
                let is_here = |it: &&Value| it["location_code"].as_str() == zone;
                let sold =
                    stock.iter().filter(is_here).flat_map(|it| entries(&it["availabilities"]));
                let is_out = is_signed_in && !sold.into_iter().any(|it| *it == offer.name);
                let price = price(&priced.iter().find(is_here).unwrap_or(of)[price_key]);
                offers.push(Offer {
                    zone: zone.map(excerpt),
                    spot,
                    price: price.and_then(Money::from_dollars),
                    unavailable: is_out.then(|| "out of stock".to_owned()),
                    ..offer.clone()
                });
            }
        }
    }
    Ok(offers)
}

#[async_trait]
impl Market for Verda {
    async fn catalogue(&self) -> Result<Catalogue> {
        let (offers, region) = (offers(self).await?, self.options.region.clone());
        let mut catalogue = Catalogue { offers, region, ..Catalogue::default() };
        match list(&self.api, "volume-types", &[("currency", "usd")]).await {
            Ok(types) => catalogue.rates.extend(types.iter().filter_map(rate)),
            Err(error) if self.api.session().is_ok() => return Err(error),
            Err(error) => catalogue.warnings.push(format!("the stock is unknown: {error}")),
        }
        Ok(catalogue)
    }

    fn is_public(&self) -> bool {
        true
    }

    /// The catalogue holds the stock, which changes by the minute.
    fn catalogue_lifetime(&self) -> Duration {
        Duration::from_secs(120)
    }

    fn example(&self) -> Offer {
        Offer::named("1H100.80S.30V")
    }

    fn is_arm(&self, offer: &Offer) -> bool {
        offer.gpus.as_ref().is_some_and(|gpus| says(&gpus.model, &["gb200", "gb300", "gh200"]))
    }

    fn price_list(&self) -> Option<&dyn PriceList> {
        Some(self)
    }

    fn default_root_gib(&self, _: &Placement, name: &str) -> Option<u32> {
        Some(root_gib(name))
    }
}

impl PriceList for Verda {
    fn disk(&self, catalogue: &Catalogue, disk_type: Option<&str>, gb: u32) -> Option<Money> {
        let monthly = catalogue.rates.get(disk_type.unwrap_or(volume::TYPE))?;
        Money::from_dollars(monthly * f64::from(gb) / f64::from(Money::HOURS_A_MONTH))
    }
}
