//! Droplet sizes as offers, and whether the account can have what a placement names.

use remuda_core::market::{Catalogue, Gpus, Money, Offer};
use remuda_driver_kit::prelude::*;

use super::launch::Launch;
use super::{DigitalOcean, MACHINE, key};

/// The model and the number of GPUs in a slug such as `gpu-h100x8-640gb`.
pub fn model_and_count(size: &str) -> Option<(&str, u32)> {
    let (model, count) = size.strip_prefix("gpu-")?.split('-').next()?.rsplit_once('x')?;
    Some((model, count.parse().ok()?))
}

pub fn gpus(size: &str) -> Option<u32> {
    model_and_count(size).map(|(_, count)| count)
}

#[derive(Deserialize)]
struct Size {
    slug: String,
    available: Option<bool>,
    regions: Option<Vec<String>>,
    vcpus: Option<u32>,
    /// In MiB.
    memory: Option<u64>,
    price_hourly: Option<f64>,
    #[serde(default)]
    gpu_info: Value,
}

impl Size {
    async fn all(api: &Rest) -> Result<Vec<Self>> {
        api.pages(&["sizes"], &[], "sizes").await
    }

    /// Why it cannot be had in a region, as the end of a sentence.
    fn lack_in(&self, region: &str) -> Option<String> {
        match self.regions.as_deref().filter(|_| self.available != Some(false)) {
            None | Some([]) => Some("in no region at present".to_owned()),
            Some(regions) if regions.iter().any(|offered| offered == region) => None,
            Some(regions) => {
                Some(format!("in {}, and not in {region}", excerpt(&regions.join(", "))))
            }
        }
    }

    fn gpus(&self) -> Option<Gpus> {
        let count = self.gpu_info["count"].as_u64().and_then(|count| count.try_into().ok());
        let count = count.or(gpus(&self.slug)).filter(|count| *count > 0)?;
        let model = excerpt(self.gpu_info["model"].as_str().unwrap_or(&self.slug));
        let mib = mib(&self.gpu_info["vram"]);
        // The API gives the sum, though its specification reads as if it gave that of one GPU.
        let shared = Gpus::recognise(&model, count, mib.map(|mib| mib / u64::from(count)));
        Some(if shared.slice { Gpus::recognise(&model, count, mib) } else { shared })
    }

    fn offer(&self, region: &str) -> Offer {
        Offer {
            spot: self.slug.ends_with("-spot"),
            gpus: self.gpus(),
            cpus: self.vcpus,
            memory_mib: self.memory,
            // No droplet is free: one that is listed at zero has its price in a contract.
            price: self.price_hourly.filter(|price| *price > 0.0).and_then(Money::from_dollars),
            unavailable: self.lack_in(region).map(|lack| format!("offered {lack}")),
            ..Offer::named(excerpt(&self.slug))
        }
    }
}

fn mib(vram: &Value) -> Option<u64> {
    vram["amount"].as_u64()?.checked_mul(match vram["unit"].as_str()?.to_lowercase().as_str() {
        "mib" | "mb" => 1,
        "gib" | "gb" => 1 << 10,
        "tib" | "tb" => 1 << 20,
        _ => return None,
    })
}

#[async_trait]
impl Market for DigitalOcean {
    async fn catalogue(&self) -> Result<Catalogue> {
        let region = &self.options.region;
        let offers = Size::all(&self.api).await?.iter().map(|size| size.offer(region)).collect();
        Ok(Catalogue { region: Some(region.clone()), offers, ..Catalogue::default() })
    }

    fn example(&self) -> Offer {
        Offer::named("gpu-h100x1-80gb")
    }

    /// A spot droplet is asked for by its size, with no `spot` key to match its offer by.
    fn custom_offer(&self, placement: &Placement, catalogue: &Catalogue) -> Option<Offer> {
        let name = self.named(placement)?;
        let mut spot = catalogue.offers.iter().filter(|offer| offer.spot);
        spot.find(|offer| offer.name.eq_ignore_ascii_case(name)).cloned()
    }

    fn quota_scope(&self, name: &str) -> String {
        if gpus(name).is_some() { "GPU droplets" } else { "droplets" }.to_owned()
    }
}

#[async_trait]
impl Review for DigitalOcean {
    /// Only warnings: sizes that come with a contract are not listed, and capacity changes.
    async fn review(&self, blueprint: &Blueprint) -> Vec<String> {
        let launch = blueprint.part(MACHINE).and_then(|machine| machine.params().ok());
        let Some(Launch { size, image, existing_key, .. }) = launch else { return Vec::new() };
        let mut warnings = Vec::new();
        if let Ok(sizes) = Size::all(&self.api).await {
            let found = sizes.iter().find(|listed| listed.slug == size);
            warnings.extend(match found.map(|found| found.lack_in(&self.options.region)) {
                Some(lack) => lack.map(|lack| format!("DigitalOcean offers `{size}` {lack}")),
                None => Some(format!("DigitalOcean lists no size `{size}`")),
            });
        }
        let shown = self.api.get(&["images", &image], &[]).await;
        if shown.is_err_and(|error| error.kind == ErrorKind::NotFound) {
            warnings.push(format!("DigitalOcean has no image `{image}`"));
        }
        if let Some(name) = existing_key {
            let error = key::existing(self, &name).await.err();
            warnings.extend(error.filter(|e| e.kind == ErrorKind::Invalid).map(|e| e.message));
        }
        warnings
    }
}
