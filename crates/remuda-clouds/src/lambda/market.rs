//! Instance types as offers. One call has their hardware, their prices and their stock.

use remuda_core::market::{Catalogue, Gpus, Money, Offer};
use remuda_driver_kit::prelude::*;

use super::Lambda;

/// The number of GPUs in a name such as `gpu_8x_h100_sxm5`.
pub fn gpu_count(name: &str) -> Option<u32> {
    let count = || name.strip_prefix("gpu_")?.split_once("x_")?.0.parse().ok();
    if name.starts_with("cpu_") { Some(0) } else { count() }
}

fn offer(name: &str, entry: &Value, region: &str) -> Offer {
    let (kind, stock) = (&entry["instance_type"], &entry["regions_with_capacity_available"]);
    let number = |key| u32::try_from(kind["specs"][key].as_u64()?).ok();
    let model = kind["gpu_description"].as_str().unwrap_or(name).replace(['(', ')'], "");
    let stock = stock.as_array().into_iter().flatten().filter_map(|it| it["name"].as_str());
    let cents = kind["price_cents_per_hour"].as_f64().filter(|cents| *cents > 0.0);
    Offer {
        gpus: number("gpus")
            .filter(|it| *it > 0)
            .map(|it| Gpus::recognise(&excerpt(&model), it, None)),
        cpus: number("vcpus"),
        memory_mib: number("memory_gib").map(|gib| u64::from(gib) << 10),
        price: cents.and_then(|cents| Money::from_dollars(cents / 100.0)),
        unavailable: match &Vec::from_iter(stock)[..] {
            [] => Some("sold out in every region".to_owned()),
            stock if stock.contains(&region) => None,
            stock => {
                Some(excerpt(&format!("in stock in {}, and not in {region}", stock.join(", "))))
            }
        },
        ..Offer::named(excerpt(name))
    }
}

#[async_trait]
impl Market for Lambda {
    async fn catalogue(&self) -> Result<Catalogue> {
        let types: Options =
            self.api.field(&self.api.get(&["instance-types"], &[]).await?, "data")?;
        let offers = types.iter().map(|(name, entry)| offer(name, entry, &self.region)).collect();
        Ok(Catalogue { region: Some(self.region.clone()), offers, ..Catalogue::default() })
    }

    /// Stock changes by the minute.
    fn catalogue_lifetime(&self) -> Duration {
        Duration::from_secs(10)
    }

    fn example(&self) -> Offer {
        Offer::named("gpu_1x_h100_pcie")
    }

    fn is_arm(&self, offer: &Offer) -> bool {
        offer.name.contains("_gh") || offer.name.contains("_gb")
    }
}
