//! Presets as offers. There is no price list: the calculator prices each create that it is shown.

use remuda_core::market::{Catalogue, Gpus, Money, Offer};
use remuda_driver_kit::listing::existing;
use remuda_driver_kit::prelude::*;

use super::api::{Api, entries, number};
use super::cluster::Region;
use super::disk::{DiskType, UNIT_GIB};
use super::machine_type::{EXAMPLE, MachineType};
use super::options::PlacementOptions;
use super::{Nebius, blueprint, launch};

pub struct Preset {
    pub machine_type: MachineType,
    /// On demand, in no zone and without a price.
    pub offer: Offer,
    pub can_cluster: bool,
    has_spot: bool,
}

impl Preset {
    fn read(platform: &Value, preset: &Value) -> Option<Self> {
        let family = platform["metadata"]["name"].as_str()?;
        let machine_type = MachineType::named(&format!("{family}_{}", preset["name"].as_str()?))?;
        let small = |value: &Value| u32::try_from(number(value)?).ok().filter(|it| *it > 0);
        let in_mib = |value: &Value| small(value).map(|gib| u64::from(gib) << 10);
        let resources = &preset["resources"];
        // `gpu-rtx6000` is the RTX PRO 6000, and a last letter stands for the host's processor.
        let model = family.trim_start_matches("gpu-").replace("rtx6000", "rtx-pro-6000");
        let model = model.rsplit_once('-').filter(|it| it.1.len() == 1).map_or(&*model, |it| it.0);
        let memory = in_mib(&platform["spec"]["gpuMemoryGigabytes"]);
        let offer = Offer {
            gpus: small(&resources["gpuCount"]).map(|count| Gpus::recognise(model, count, memory)),
            cpus: small(&resources["vcpuCount"]),
            memory_mib: in_mib(&resources["memoryGibibytes"]),
            ..Offer::named(machine_type.to_string())
        };
        let can_cluster = preset["allowGpuClustering"] == true;
        let has_spot = platform["status"]["allowedForPreemptibles"] == true;
        Some(Self { machine_type, offer, can_cluster, has_spot })
    }

    /// One offer for each fabric that has it, or else one in no zone.
    fn offers(&self, region: &Region, spot: bool, price: Option<Money>) -> Vec<Offer> {
        let offer = Offer { spot, price, ..self.offer.clone() };
        let mut fabrics = region.fabrics(&self.machine_type, spot);
        if !self.can_cluster || fabrics.is_empty() {
            return vec![offer];
        }
        fabrics.dedup();
        let offer = Offer { fabric: Some(self.machine_type.infiniband()), ..offer };
        fabrics.into_iter().map(|it| Offer { zone: Some(it.to_owned()), ..offer.clone() }).collect()
    }
}

pub async fn presets(api: &Api) -> Result<Vec<Preset>> {
    let (path, filter) = (["compute", "v1", "platforms"], [("parentId", &*api.project)]);
    let platforms: Vec<Value> = api.rest.pages(&path, &filter, "items").await?;
    let presets = platforms.iter().flat_map(|platform| {
        let presets = entries(&platform["spec"]["presets"]).iter();
        presets.filter_map(move |preset| Preset::read(platform, preset))
    });
    Ok(presets.collect())
}

/// What a create would cost, in US dollars an hour.
async fn estimate(api: &Api, message: &str, spec: Value) -> Result<f64> {
    let create = json!({
        "@type": format!("type.googleapis.com/nebius.compute.v1.{message}"),
        "metadata": { "parentId": api.project, "name": "estimate" },
        "spec": spec,
    });
    let body = json!({
        "resourceSpecs": [{ "spec": create }],
        "currency": "usd",
        "filterAggregationUnit": { "filterAggregationUnitValues": ["FILTER_AGGREGATION_UNIT_HOUR"] },
    });
    let path = ["billing", "v1", "calculator", "estimate-batch"];
    let reply = api.rest.write(Method::POST, &path, body).await;
    let reply = reply.map_err(recast(ErrorKind::Quota, ErrorKind::Throttled(None)))?;
    let in_dollars = reply["currency"].as_str().is_none_or(|it| it.eq_ignore_ascii_case("usd"));
    let costs = entries(&reply["resourceCosts"]).iter();
    let hourly = costs.filter(|cost| in_dollars && cost["aggregationUnit"]["unit"] == "hour");
    let dollars = hourly.map(|it| it["general"]["total"]["cost"].as_str()?.parse::<f64>().ok());
    let total = dollars.sum::<Option<f64>>().filter(|total| total.is_finite() && *total > 0.0);
    total.ok_or_else(|| api.rest.unreadable("resourceCosts"))
}

/// The estimate for each create, and a warning if any is missing.
async fn estimates(
    api: &Api,
    creates: Vec<(&'static str, Value)>,
) -> Result<(Vec<Option<f64>>, Option<String>)> {
    let ask = |(message, spec): (&'static str, Value)| async move {
        match estimate(api, message, spec).await {
            Err(error) if matches!(error.kind, ErrorKind::Throttled(_)) => Err(error),
            outcome => Ok([outcome]),
        }
    };
    let outcomes = existing(creates.into_iter().map(ask).collect()).await?;
    let failure = outcomes.iter().find_map(|outcome| outcome.as_ref().err());
    let warning = failure.map(|error| format!("Nebius's calculator left prices out: {error}"));
    Ok((outcomes.into_iter().map(Result::ok).collect(), warning))
}

#[async_trait]
impl Market for Nebius {
    async fn catalogue(&self) -> Result<Catalogue> {
        let api = &self.api;
        let (region, presets) = (Region::of_project(api).await?, presets(api).await?);
        let (mut sold, mut creates) = (Vec::new(), Vec::new());
        for preset in &presets {
            for spot in [false].into_iter().chain(preset.has_spot.then_some(true)) {
                sold.push((preset, spot));
                creates.push(("CreateInstanceRequest", launch::priced(&preset.machine_type, spot)));
            }
        }
        creates.extend(DiskType::ALL.map(|it| ("CreateDiskRequest", it.spec(UNIT_GIB))));
        let (prices, warning) = estimates(api, creates).await?;
        let (of_machines, of_disks) = prices.split_at(sold.len());
        let offers = sold.iter().zip(of_machines).flat_map(|((preset, spot), price)| {
            preset.offers(&region, *spot, price.and_then(Money::from_dollars))
        });
        let rates = DiskType::ALL.iter().zip(of_disks).filter_map(|(disk_type, price)| {
            Some((disk_type.name().to_owned(), (*price)? / f64::from(UNIT_GIB)))
        });
        Ok(Catalogue {
            offers: offers.collect(),
            rates: rates.collect(),
            region: Some(region.name.clone()),
            warnings: warning.into_iter().collect(),
            ..Catalogue::default()
        })
    }

    /// Spot prices move with demand.
    fn catalogue_lifetime(&self) -> Duration {
        Duration::from_secs(15 * 60)
    }

    async fn describe(&self, name: &str) -> Result<Option<Offer>> {
        let mut offers = presets(&self.api).await?.into_iter().map(|preset| preset.offer);
        Ok(offers.find(|offer| offer.name.eq_ignore_ascii_case(name)))
    }

    fn example(&self) -> Offer {
        Offer::named(EXAMPLE)
    }

    /// Quotas count the GPUs of a platform.
    fn quota_scope(&self, name: &str) -> String {
        MachineType::named(name).map_or_else(|| name.to_owned(), |it| it.platform)
    }

    fn price_list(&self) -> Option<&dyn PriceList> {
        Some(self)
    }

    fn default_root_gib(&self, placement: &Placement, name: &str) -> Option<u32> {
        let disk_type = PlacementOptions::read(&placement.options).ok()?.disk_type;
        Some(blueprint::default_root_gib(&MachineType::named(name)?, disk_type))
    }
}

impl PriceList for Nebius {
    fn disk(&self, catalogue: &Catalogue, disk_type: Option<&str>, gb: u32) -> Option<Money> {
        let rate = catalogue.rates.get(disk_type.unwrap_or(DiskType::default().name()))?;
        Money::from_dollars(rate * f64::from(gb))
    }
}
