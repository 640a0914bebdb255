//! What managed disks and public addresses cost, from the Retail Prices API.

use std::collections::BTreeMap;

use remuda_core::market::{Catalogue, Money};
use serde_json::Value;

use super::prices::{in_force, meters};
use crate::azure::arm::Arm;
use crate::azure::item::text_at;

const ADDRESS: &str = "Standard IPv4 Static Public IP";
/// A disk is billed as the smallest tier that holds it: the number in its name, and its GiB.
#[rustfmt::skip]
const TIERS: [(u32, u32); 14] = [
    (1, 4), (2, 8), (3, 16), (4, 32), (6, 64), (10, 128), (15, 256), (20, 512), (30, 1024),
    (40, 2048), (50, 4096), (60, 8192), (70, 16_384), (80, 32_767),
];

/// Dollars by a meter's name: a month for a disk, and an hour for an address. What cannot be read is
/// left out.
pub async fn fetch(arm: &Arm, region: &str) -> BTreeMap<String, f64> {
    let (disks, addresses) = tokio::join!(
        meters(arm, region, "serviceName eq 'Storage' and contains(productName, 'Managed Disks')"),
        meters(arm, region, "serviceName eq 'Virtual Network' and productName eq 'IP Addresses'"),
    );
    let lists = [disks, addresses].into_iter().flat_map(|meters| in_force(&meters?, name));
    lists.flatten().map(|(name, price)| (name, price.dollars())).collect()
}

/// The name of a meter that we price by. A disk also has meters for its operations and its mounts.
fn name(meter: &Value) -> Option<String> {
    let name = text_at(meter, "/meterName")?;
    let is_wanted = match text_at(meter, "/unitOfMeasure")? {
        "1/Month" => name.ends_with("RS Disk"),
        unit => unit == "1 Hour" && name == ADDRESS,
    };
    (is_wanted && meter["type"] == "Consumption").then(|| name.to_owned())
}

/// A disk's hourly price. `None` also for Premium SSD v2 and Ultra, which are billed by their speed
/// too.
pub fn disk(catalogue: &Catalogue, disk_type: &str, gb: u32) -> Option<Money> {
    let disk_type = disk_type.to_ascii_uppercase();
    let (class, redundancy) = disk_type.split_once('_')?;
    let (letter, least_gb) = match class {
        "PREMIUM" => ('P', 0),
        "STANDARDSSD" => ('E', 0),
        "STANDARD" => ('S', 32),
        _ => return None,
    };
    let (tier, _) = TIERS.into_iter().find(|(_, most)| *most >= gb.max(least_gb))?;
    let monthly = catalogue.rates.get(&format!("{letter}{tier} {redundancy} Disk"))?;
    Money::from_dollars(monthly / f64::from(Money::HOURS_A_MONTH))
}

pub fn address(catalogue: &Catalogue) -> Option<Money> {
    Money::from_dollars(*catalogue.rates.get(ADDRESS)?)
}
