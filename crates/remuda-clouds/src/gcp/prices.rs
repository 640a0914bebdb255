//! List prices, from the Cloud Billing catalogue. A machine is the sum of its cores, memory, GPUs and
//! Local SSD, whose SKUs only their descriptions tell apart. With any of them missing it has no price.

use std::collections::BTreeMap;

use remuda_driver_kit::prelude::*;

use super::api::entries;
use super::machine_type::MachineType;
use super::market::Hardware;
use super::{KIND, errors};

pub const URL: &str = "https://cloudbilling.googleapis.com";
/// Compute Engine's SKUs.
const PATH: [&str; 4] = ["v1", "services", "6F81-5844-456A", "skus"];
const MOST_PAGES: usize = 100;
const HOURS_IN_A_MONTH: f64 = 730.0;
const LOCAL_SSD_GIB: f64 = 375.0;

pub static SERVICE: Service = Service {
    read_error: |reply| errors::read(&serde_json::from_slice(reply.body()).ok()?),
    errors: errors::TABLE,
    ..Service::new(KIND.name, "Cloud Billing")
};

pub const ADDRESS: &str = "address";
const IOPS: &str = "hyperdisk-iops";
const THROUGHPUT: &str = "hyperdisk-throughput";

/// The keys of a catalogue's `rates`, and their SKUs.
const RATES: [(&str, &str); 7] = [
    ("pd-balanced", "balanced pd capacity"),
    ("pd-ssd", "ssd backed pd capacity"),
    ("pd-standard", "storage pd capacity"),
    ("hyperdisk-balanced", "hyperdisk balanced capacity"),
    (IOPS, "hyperdisk balanced iops"),
    (THROUGHPUT, "hyperdisk balanced throughput"),
    (ADDRESS, "external ip charge on a standard vm"),
];

/// Each accelerator, and the SKUs that it may have.
const GPUS: [(&str, &str); 12] = [
    ("nvidia-tesla-t4", "nvidia tesla t4 gpu"),
    ("nvidia-tesla-p4", "nvidia tesla p4 gpu"),
    ("nvidia-tesla-p100", "nvidia tesla p100 gpu"),
    ("nvidia-tesla-v100", "nvidia tesla v100 gpu"),
    ("nvidia-tesla-a100", "nvidia tesla a100 gpu"),
    ("nvidia-a100-80gb", "nvidia tesla a100 80gb gpu"),
    ("nvidia-l4", "nvidia l4 gpu"),
    ("nvidia-h100-80gb", "nvidia h100 80gb gpu"),
    ("nvidia-h100-mega-80gb", "nvidia h100 80gb mega gpu"),
    ("nvidia-h100-mega-80gb", "nvidia h100 80gb plus gpu"),
    ("nvidia-h200-141gb", "h200 141gb gpu"),
    ("nvidia-rtx-pro-6000", "rtx 6000 96gb"),
];

/// One region's dollars an hour, by a SKU's [`stem`] and whether it is for spot.
#[derive(Default)]
pub struct Prices(BTreeMap<(String, bool), f64>);

/// A description without its place and its words for spot.
fn stem(description: &str) -> String {
    let whole = description.to_lowercase();
    let text = whole.strip_prefix("spot preemptible ").unwrap_or(&whole);
    let ends = [" attached to spot preemptible vms", " running in ", " in "];
    let end = ends.iter().filter_map(|end| text.find(end)).min();
    text[..end.unwrap_or(text.len())].to_owned()
}

/// The dearest tier counts, as the first may be a free allowance.
fn hourly(sku: &Value) -> Option<f64> {
    let expression = &entries(&sku["pricingInfo"]).last()?["pricingExpression"];
    let dollars = |tier: &Value| {
        let price = Some(&tier["unitPrice"]).filter(|it| it["currencyCode"] == "USD")?;
        let units: f64 = price["units"].as_str().unwrap_or("0").parse().ok()?;
        Some(units + price["nanos"].as_f64().unwrap_or(0.0) / 1e9)
    };
    let dearest =
        entries(&expression["tieredRates"]).iter().filter_map(dollars).reduce(f64::max)?;
    let hours = match expression["usageUnit"].as_str()?.rsplit('.').next()? {
        "h" => 1.0,
        "mo" => HOURS_IN_A_MONTH,
        _ => return None,
    };
    Some(dearest / hours).filter(|rate| rate.is_finite() && *rate > 0.0)
}

impl Prices {
    /// The list is of all regions and tens of megabytes, so each page is sifted before the next.
    pub async fn fetch(billing: &Rest, region: &str, quota_project: Option<&str>) -> Result<Self> {
        let (mut prices, mut cursor) = (Self::default(), None::<String>);
        let headers = &Vec::from_iter(quota_project.map(|it| ("x-goog-user-project", it)));
        for _ in 0..MOST_PAGES {
            let mut query = vec![("currencyCode", "USD"), ("pageSize", "5000")];
            query.extend(cursor.as_deref().map(|it| ("pageToken", it)));
            let call = Call { query: &query, headers, ..Call::new(Method::GET, &PATH) };
            let page = billing.json(call).await?;
            let skus = page["skus"].as_array().ok_or_else(|| billing.unreadable("skus"))?;
            skus.iter().for_each(|sku| _ = prices.add(sku, region));
            cursor = billing.field(&page, "nextPageToken")?;
            if cursor.as_ref().is_none_or(String::is_empty) {
                return Ok(prices);
            }
        }
        Err(CloudError::new(ErrorKind::Unknown, "the list of SKUs does not end"))
    }

    fn add(&mut self, sku: &Value, region: &str) -> Option<()> {
        entries(&sku["serviceRegions"]).iter().find(|it| *it == region || *it == "global")?;
        let spot = match sku["category"]["usageType"].as_str()? {
            "OnDemand" => false,
            "Preemptible" => true,
            _ => return None,
        };
        let rate = hourly(sku)?;
        let known = self.0.entry((stem(sku["description"].as_str()?), spot)).or_default();
        *known = known.max(rate);
        Some(())
    }

    fn rate(&self, stem: &str, spot: bool) -> Option<f64> {
        self.0.get(&(stem.to_owned(), spot)).copied()
    }

    pub fn rates(&self) -> BTreeMap<String, f64> {
        let rate = |(key, stem): (&str, _)| Some((key.to_owned(), self.rate(stem, false)?));
        RATES.into_iter().filter_map(rate).collect()
    }

    pub fn machine(&self, of: &Hardware, spot: bool) -> Option<f64> {
        let gpus = match &of.gpus {
            // The price of a B200 includes its share of the machine.
            Some((name, count)) if name == "nvidia-b200" => {
                return Some(self.rate("a4 nvidia b200 (1 gpu slice)", spot)? * f64::from(*count));
            }
            Some((name, count)) => {
                let mut stems = GPUS.iter().filter(|(own, _)| *own == name.as_str());
                stems.find_map(|(_, stem)| self.rate(stem, spot))? * f64::from(*count)
            }
            None => 0.0,
        };
        let local = match of.local_ssds {
            0 if of.machine_type.has_local_ssd() => return None,
            0 => 0.0,
            count => {
                self.rate("ssd backed local storage", spot)? * LOCAL_SSD_GIB * f64::from(count)
            }
        };
        let cores = match &*of.machine_type.name {
            "e2-micro" => 0.25,
            "e2-small" => 0.5,
            "e2-medium" => 1.0,
            _ => f64::from(of.cpus),
        };
        let (core, gib) = series_stems(&of.machine_type).into_iter().find_map(|series| {
            let rate = |part| self.rate(&format!("{series} {part}"), spot);
            rate("core").zip(rate("ram"))
        })?;
        Some(gpus + local + core * cores + gib * of.memory_mib as f64 / 1024.0)
    }
}

/// What the SKUs of a type's cores and memory may start with.
fn series_stems(of: &MachineType) -> Vec<String> {
    let own = match (of.series(), of.name.split('-').nth(1)) {
        ("a3", Some("megagpu")) => "a3plus instance",
        ("a3", Some("ultragpu")) => "a3ultra instance",
        ("c2", _) => "compute optimized",
        ("m1", _) => "memory-optimized instance",
        // These have surcharges, or disks of another size.
        ("m2" | "z3", _) | ("m4", Some("ultramem")) => return Vec::new(),
        (series, _) => {
            let makes = ["", " predefined", " amd", " arm", " memory-optimized"];
            return makes.map(|make| format!("{series}{make} instance")).into();
        }
    };
    vec![own.to_owned()]
}

/// The hourly price of a disk. A Hyperdisk is also billed for the performance that its size gives
/// it, beyond the first 3000 IOPS and 140 MiB/s.
pub fn disk(rates: &BTreeMap<String, f64>, disk_type: &str, gib: u32) -> Option<f64> {
    let (rate, gib) = (rates.get(disk_type)?, f64::from(gib));
    if disk_type != "hyperdisk-balanced" {
        return Some(rate * gib);
    }
    let (iops, throughput) = ((6.0 * gib).min(157_000.0), (1.5 * gib).min(2260.0));
    Some(rate * gib + rates.get(IOPS)? * iops + rates.get(THROUGHPUT)? * throughput)
}
