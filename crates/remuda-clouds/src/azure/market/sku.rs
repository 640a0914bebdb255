//! One size of machine, as Resource SKUs shows it for a region.

use std::collections::BTreeSet;

use remuda_core::driver::CloudError;
use remuda_core::market::Offer;
use remuda_driver_kit::http::excerpt;
use serde_json::Value;

use super::prices::Prices;
use super::{BOOTS, PREMIUM_DISKS};
use crate::azure::arm::{Arm, Call};
use crate::azure::item::{list_at, text_at};
use crate::azure::options::{check_zone, machine_size};
use crate::azure::size::{Platform, Size};
use crate::azure::types::SKUS;

pub struct Sku<'r> {
    name: String,
    json: Value,
    region: &'r str,
}

pub async fn fetch<'r>(arm: &Arm, region: &'r str) -> Result<Vec<Sku<'r>>, CloudError> {
    let call = Call::get(&SKUS.within(&arm.subscription().await?), SKUS.version);
    let entries = arm.entries(&call.param("$filter", format!("location eq '{region}'"))).await?;
    let sku = |json: Value| {
        let name = machine_size(text_at(&json, "/name")).ok()?;
        let is_here = names(&json, "/locations", region);
        (json["resourceType"] == "virtualMachines" && is_here).then_some(Sku { name, json, region })
    };
    Ok(entries.into_iter().filter_map(sku).collect())
}

/// Whether a list has this text. Azure spells regions in any case.
fn names(json: &Value, pointer: &str, wanted: &str) -> bool {
    list_at(json, pointer)
        .iter()
        .filter_map(Value::as_str)
        .any(|it| it.eq_ignore_ascii_case(wanted))
}

impl Sku<'_> {
    /// The size's offers: one for each zone, on demand and as spot. A size that no zone has may
    /// still be had without.
    pub fn offers(&self, prices: &Prices) -> Vec<Offer> {
        let mut zones: Vec<_> = self.zones().into_iter().map(Some).collect();
        if self.restriction(None).is_some() {
            zones.clear();
        }
        if zones.iter().all(|zone| self.restriction(*zone).is_some()) {
            zones.insert(0, None);
        }
        let hardware = self.hardware();
        let offer = |zone: Option<&str>, spot| Offer {
            zone: zone.map(str::to_owned),
            spot,
            price: prices.get(&(self.name.to_lowercase(), spot)).copied(),
            unavailable: self.restriction(zone),
            ..hardware.clone()
        };
        let ways: &[_] = if self.is("LowPriorityCapable") { &[false, true] } else { &[false] };
        ways.iter().flat_map(|spot| zones.iter().map(|zone| offer(*zone, *spot))).collect()
    }

    fn hardware(&self) -> Offer {
        let number = |name| self.capability(name)?.parse::<f64>().ok().filter(|n| *n > 0.0);
        let details = [(BOOTS, self.boots()), (PREMIUM_DISKS, self.is("PremiumIO").to_string())];
        Offer {
            gpus: Size::named(&self.name).gpus(number("GPUs").map(|count| count.ceil() as u32)),
            cpus: number("vCPUsAvailable").or(number("vCPUs")).map(|cpus| cpus as u32),
            memory_mib: number("MemoryGB").map(|gib| (gib * 1024.0) as u64),
            details: details.map(|(name, value)| (name.to_owned(), value)).into(),
            ..Offer::named(&self.name)
        }
    }

    /// The platforms that the size boots. A confidential machine boots no ordinary image.
    fn boots(&self) -> String {
        if self.capability("ConfidentialComputingType").is_some() {
            return "confidential".to_owned();
        }
        match self.capability("CpuArchitectureType") {
            Some(cpu) if cpu.eq_ignore_ascii_case("Arm64") => Platform::Arm.word().to_owned(),
            _ => self.capability("HyperVGenerations").unwrap_or("V1").to_lowercase(),
        }
    }

    fn capability(&self, name: &str) -> Option<&str> {
        let found = list_at(&self.json, "/capabilities").iter().find(|pair| pair["name"] == name);
        text_at(found?, "/value")
    }

    fn is(&self, capability: &str) -> bool {
        self.capability(capability).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    fn zones(&self) -> BTreeSet<&str> {
        let is_here = |info: &&Value| {
            text_at(info, "/location").is_some_and(|at| at.eq_ignore_ascii_case(self.region))
        };
        let infos = list_at(&self.json, "/locationInfo").iter().filter(is_here);
        let zones = infos.flat_map(|info| list_at(info, "/zones")).filter_map(Value::as_str);
        zones.filter(|zone| check_zone(Some(zone)).is_ok()).collect()
    }

    fn restriction(&self, zone: Option<&str>) -> Option<String> {
        let (kind, place) = match zone {
            Some(zone) => ("Zone", format!("zone {zone}")),
            None => ("Location", self.region.to_owned()),
        };
        let restriction = list_at(&self.json, "/restrictions").iter().find(|it| {
            let is_here =
                ["/values", "/restrictionInfo/locations"].map(|at| names(it, at, self.region));
            it["type"] == kind
                && is_here.contains(&true)
                && zone.is_none_or(|zone| names(it, "/restrictionInfo/zones", zone))
        })?;
        let code = excerpt(text_at(restriction, "/reasonCode").unwrap_or("no reason given"));
        Some(format!("not offered to this subscription in {place} ({code})"))
    }
}
