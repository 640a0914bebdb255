//! Droplet sizes, as offers.

use async_trait::async_trait;
use remuda_core::driver::{CloudError, Market};
use remuda_core::market::{Catalogue, Gpus, Money, Offer};
use remuda_core::spec::Placement;
use remuda_driver_kit::http::excerpt;
use serde::Deserialize;

use super::api::Item;
use super::listing::{self, or_default};
use super::{DigitalOcean, catalogue};

#[derive(Deserialize)]
pub struct Size {
    pub slug: String,
    available: Option<bool>,
    #[serde(default, deserialize_with = "or_default")]
    regions: Vec<String>,
    vcpus: Option<u32>,
    /// In MiB.
    memory: Option<u64>,
    price_hourly: Option<f64>,
    gpu_info: Option<GpuInfo>,
}

#[derive(Deserialize)]
struct GpuInfo {
    count: Option<u32>,
    model: Option<String>,
    vram: Option<Vram>,
}

#[derive(Deserialize)]
struct Vram {
    amount: Option<u64>,
    unit: Option<String>,
}

impl Item for Size {
    const PATH: &[&str] = &["sizes"];
    const ONE: &str = "size";
    const MANY: &str = "sizes";
}

impl Size {
    /// Why it cannot be had in a region, as the end of a sentence.
    pub fn lack_in(&self, region: &str) -> Option<String> {
        if self.available == Some(false) || self.regions.is_empty() {
            return Some("in no region at present".to_owned());
        }
        let regions = excerpt(&self.regions.join(", "));
        (!self.regions.iter().any(|offered| offered == region))
            .then(|| format!("in {regions}, and not in {region}"))
    }

    fn gpus(&self) -> Option<Gpus> {
        let info = self.gpu_info.as_ref();
        let count = info.and_then(|info| info.count).or(catalogue::gpus(&self.slug));
        let count = count.filter(|count| *count > 0)?;
        let model = excerpt(info.and_then(|info| info.model.as_deref()).unwrap_or(&self.slug));
        let mib = info.and_then(|info| info.vram.as_ref()?.mib());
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
            // No droplet is free: the price of such a one is in a contract.
            price: self.price_hourly.filter(|price| *price > 0.0).and_then(Money::from_dollars),
            unavailable: self.lack_in(region).map(|lack| format!("offered {lack}")),
            ..Offer::named(excerpt(&self.slug))
        }
    }
}

impl Vram {
    fn mib(&self) -> Option<u64> {
        match self.unit.as_ref()?.to_lowercase().as_str() {
            "mib" | "mb" => self.amount,
            "gib" | "gb" => self.amount?.checked_mul(1 << 10),
            "tib" | "tb" => self.amount?.checked_mul(1 << 20),
            _ => None,
        }
    }
}

#[async_trait]
impl Market for DigitalOcean {
    async fn catalogue(&self) -> Result<Catalogue, CloudError> {
        let region = self.api.region();
        let sizes = listing::pages::<Size>(&self.api, &[]).await?.items;
        let offers = sizes.iter().map(|size| size.offer(region)).collect();
        Ok(Catalogue { region: Some(region.to_owned()), offers, ..Catalogue::default() })
    }

    fn example(&self) -> Offer {
        Offer::named("gpu-h100x1-80gb")
    }

    /// A spot droplet is asked for by its size, with no `spot` key to match its offer by.
    fn made_to_measure(&self, placement: &Placement, catalogue: &Catalogue) -> Option<Offer> {
        let name = self.named(placement)?;
        let mut spot = catalogue.offers.iter().filter(|offer| offer.spot);
        spot.find(|offer| offer.name.eq_ignore_ascii_case(name)).cloned()
    }

    fn quota_scope(&self, name: &str) -> String {
        if catalogue::gpus(name).is_some() { "GPU droplets" } else { "droplets" }.to_owned()
    }
}
