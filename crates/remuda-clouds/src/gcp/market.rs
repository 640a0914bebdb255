//! What a region sells: each type, in each of its zones, on demand and as spot.

use remuda_core::market::{Catalogue, Gpus, Money, Offer};
use remuda_driver_kit::listing::existing;
use remuda_driver_kit::prelude::*;

use super::api::{Api, Object, name_in};
use super::disk::DiskType;
use super::machine_type::{ACCELERATORS, ATTACHABLE, EXAMPLE, MachineType, TYPES};
use super::prices::{self, Prices};
use super::{Gcp, credentials, fabric};

/// A smaller N1 could not keep a GPU busy, but would be the cheapest offer that has one.
const LEAST_CPUS_WITH_A_GPU: u32 = 4;

#[derive(Clone)]
pub struct Hardware {
    pub machine_type: MachineType,
    pub cpus: u32,
    pub memory_mib: u64,
    /// Google's name for the GPUs, and their count.
    pub gpus: Option<(String, u32)>,
    pub local_ssds: u32,
}

impl Hardware {
    /// `None` for a type that is on its way out, or has a TPU or a part of a GPU.
    fn read(shown: &Object) -> Option<Self> {
        let number = |pointer| u32::try_from(shown.json.pointer(pointer)?.as_u64()?).ok();
        let machine_type = MachineType::named(name_in(&shown.id))?;
        let gpus = match shown.text("/accelerators/0/guestAcceleratorType") {
            Some(name) if !name.starts_with("nvidia-") => return None,
            Some(name) => Some((excerpt(name), number("/accelerators/0/guestAcceleratorCount")?)),
            None => None,
        };
        let (cpus, memory_mib) = (number("/guestCpus")?, number("/memoryMb")?.into());
        let is_sliced = machine_type.series() == "g4" && cpus < 48;
        let local_ssds = number("/bundledLocalSsds/partitionCount").unwrap_or(0);
        let hardware = Self { machine_type, cpus, memory_mib, gpus, local_ssds };
        (is_current(shown) && !is_sliced).then_some(hardware)
    }

    fn attaching(&self, machine_type: MachineType) -> Self {
        Self {
            gpus: machine_type.accelerator().or(self.gpus.clone()),
            machine_type,
            ..self.clone()
        }
    }

    /// Itself with each set of GPUs that it takes, of those that its zone has.
    fn with_gpus(&self, accelerators: &[Object]) -> Vec<Self> {
        let name = &self.machine_type.name;
        let is_host = (name.starts_with("n1-standard-") || name.starts_with("n1-highmem-"))
            && self.cpus >= LEAST_CPUS_WITH_A_GPU;
        let fitting = ATTACHABLE.iter().filter(|(.., cpus, gib)| {
            is_host && self.cpus <= *cpus && self.memory_mib <= gib << 10
        });
        let all = fitting.map(|(model, count, ..)| {
            let attached = Some(((*model).to_owned(), *count));
            self.attaching(MachineType { name: name.clone(), attached })
        });
        let is_sold =
            |gpu: &str| accelerators.iter().any(|it| name_in(&it.id) == gpu && is_current(it));
        all.filter(|it| it.gpus.as_ref().is_some_and(|(gpu, _)| is_sold(gpu))).collect()
    }

    fn offer(&self) -> Offer {
        let gpus = self.gpus.as_ref().map(|(name, count)| {
            // All of the A series are SXM, and Google's A100 of 40 GB has no size in its name.
            let form = if self.machine_type.series().starts_with('a') { "-sxm" } else { "" };
            Gpus::recognise(&format!("{name}{form}"), *count, None)
        });
        Offer {
            gpus,
            cpus: Some(self.cpus),
            memory_mib: Some(self.memory_mib),
            fabric: self.machine_type.has_roce().then_some(fabric::ROCE),
            ..Offer::named(self.machine_type.to_string())
        }
    }
}

fn is_current(shown: &Object) -> bool {
    shown.text("/deprecated/state").is_none_or(|state| state == "ACTIVE")
}

async fn sold_in(api: &Api, zone: String) -> Result<Vec<(String, Hardware)>> {
    let (types, accelerators) =
        tokio::try_join!(api.all(TYPES, &zone, None), api.all(ACCELERATORS, &zone, None))?;
    let plain = types.iter().filter_map(Hardware::read);
    let all = plain.flat_map(|it| [it.with_gpus(&accelerators), vec![it]].concat());
    Ok(all.map(|it| (zone.clone(), it)).collect())
}

impl Gcp {
    /// The prices, or else why there are none.
    async fn prices(&self) -> Result<(Option<Prices>, Vec<String>)> {
        let project = credentials::quota_project(&self.options, self.billing.environment());
        match Prices::fetch(&self.billing, &self.api.region, project.as_deref()).await {
            Ok(prices) => Ok((Some(prices), Vec::new())),
            Err(error) if matches!(error.kind, ErrorKind::Throttled(_)) => Err(error),
            Err(error) => {
                let error = match error.kind {
                    ErrorKind::Denied => {
                        error.hint("run `gcloud services enable cloudbilling.googleapis.com`")
                    }
                    _ => error,
                };
                Ok((None, vec![format!("Google's prices cannot be read: {error}")]))
            }
        }
    }
}

#[async_trait]
impl Market for Gcp {
    async fn catalogue(&self) -> Result<Catalogue> {
        let api = &self.api;
        let zones = api.zones().await?.into_iter().map(|zone| sold_in(api, zone)).collect();
        let (sold, (prices, warnings)) = tokio::try_join!(existing(zones), self.prices())?;
        let mut offers = Vec::new();
        for (zone, hardware) in sold {
            let plain = Offer { zone: Some(zone), ..hardware.offer() };
            let price = |spot| Money::from_dollars(prices.as_ref()?.machine(&hardware, spot)?);
            let (on_demand, spot) = (price(false), price(true));
            let is_scarce = hardware.machine_type.is_scarce();
            let unavailable = is_scarce.then(|| "sold only as spot or reserved".to_owned());
            offers.push(Offer { price: on_demand, unavailable, ..plain.clone() });
            // A type that has only the other price is not sold as spot.
            if spot.is_some() || on_demand.is_none() {
                offers.push(Offer { spot: true, price: spot, ..plain });
            }
        }
        let rates = prices.as_ref().map(Prices::rates).unwrap_or_default();
        let region = Some(api.region.clone());
        Ok(Catalogue { region, offers, rates, warnings, ..Catalogue::default() })
    }

    /// Google changes a spot price at most once a day, and the list is long.
    fn catalogue_lifetime(&self) -> Duration {
        Duration::from_secs(6 * 60 * 60)
    }

    async fn describe(&self, name: &str) -> Result<Option<Offer>> {
        let Some(wanted) = MachineType::named(name) else { return Ok(None) };
        for zone in self.api.zones().await? {
            if let Some(shown) = self.api.find(TYPES, &format!("{zone}/{}", wanted.name)).await? {
                return Ok(Hardware::read(&shown).map(|it| it.attaching(wanted).offer()));
            }
        }
        Ok(None)
    }

    fn example(&self) -> Offer {
        Offer { zone: Some("us-central1-a".to_owned()), ..Offer::named(EXAMPLE) }
    }

    /// An Arm machine is bought only by name, as most software and images are not built for it.
    fn allows(&self, placement: &Placement, offer: &Offer) -> bool {
        let suits = match &placement.machine_type {
            Some(name) => name.eq_ignore_ascii_case(&offer.name),
            None => !self.is_arm(offer),
        };
        suits && placement.allows_zone(offer.zone.as_deref())
    }

    fn is_arm(&self, offer: &Offer) -> bool {
        MachineType::plain(&offer.name).is_arm()
    }

    /// Quotas count the GPUs of a model, or the CPUs of a series.
    fn quota_scope(&self, name: &str) -> String {
        match MachineType::named(name) {
            Some(MachineType { attached: Some((model, _)), .. }) => model,
            Some(it) if it.gpus() == Some(0) => it.series().to_owned(),
            _ => Vec::from_iter(name.to_lowercase().split('-').take(2)).join("-"),
        }
    }

    fn price_list(&self) -> Option<&dyn PriceList> {
        Some(self)
    }

    fn default_root_gib(&self, _placement: &Placement, name: &str) -> Option<u32> {
        MachineType::named(name).as_ref().map(MachineType::usual_root_gib)
    }

    fn bills_every_address(&self) -> bool {
        true
    }
}

impl PriceList for Gcp {
    fn disk(&self, catalogue: &Catalogue, disk_type: Option<&str>, gb: u32) -> Option<Money> {
        let disk_type = disk_type.unwrap_or(DiskType::PdBalanced.name());
        Money::from_dollars(prices::disk(&catalogue.rates, disk_type, gb)?)
    }

    fn address(&self, catalogue: &Catalogue) -> Option<Money> {
        Money::from_dollars(*catalogue.rates.get(prices::ADDRESS)?)
    }
}
