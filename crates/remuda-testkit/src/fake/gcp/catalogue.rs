//! Machine types, accelerators and SKUs.

use serde_json::{Value, json};

use super::project::Account;
use super::routes::page;
use super::wire::refusal;
use super::{CLUSTER_TYPE, CPU_TYPE, GPU_TYPE, REGION};
use crate::fake::{Answer, Request};

/// A name, the last letters of its zones, CPUs, GiB, GPUs with their count, and Local SSDs.
type MachineType = (&'static str, &'static str, u32, u32, Option<(&'static str, u32)>, u32);

const TYPES: [MachineType; 12] = [
    (CPU_TYPE, "abc", 4, 16, None, 0),
    ("e2-micro", "a", 2, 1, None, 0),
    ("t2a-standard-4", "a", 4, 16, None, 0),
    ("n1-standard-1", "a", 1, 4, None, 0),
    ("n1-standard-8", "ab", 8, 30, None, 0),
    ("n1-standard-64", "b", 64, 240, None, 0),
    (GPU_TYPE, "bc", 8, 32, Some(("nvidia-l4", 1)), 0),
    ("g2-standard-24", "b", 24, 96, Some(("nvidia-l4", 2)), 0),
    ("a3-highgpu-8g", "a", 208, 1872, Some(("nvidia-h100-80gb", 8)), 16),
    (CLUSTER_TYPE, "b", 224, 2952, Some(("nvidia-h200-141gb", 8)), 32),
    ("a4-highgpu-8g", "c", 224, 3968, Some(("nvidia-b200", 8)), 32),
    ("ct5lp-hightpu-1t", "a", 24, 48, Some(("ct5lp", 1)), 0),
];

const ACCELERATORS: [(&str, &str); 2] = [("nvidia-tesla-t4", "bc"), ("nvidia-l4", "bc")];

/// A description, a unit, and dollars. The last few must price no machine.
const SKUS: [(&str, &str, f64); 32] = [
    ("E2 Instance Core running in Americas", "h", 0.02),
    ("E2 Instance Ram running in Americas", "GiBy.h", 0.003),
    ("N1 Predefined Instance Core running in Americas", "h", 0.03),
    ("N1 Predefined Instance Ram running in Americas", "GiBy.h", 0.004),
    ("Nvidia Tesla T4 GPU running in Americas", "h", 0.35),
    ("G2 Instance Core running in Americas", "h", 0.025),
    ("G2 Instance Ram running in Americas", "GiBy.h", 0.003),
    ("Nvidia L4 GPU running in Americas", "h", 0.56),
    ("Spot Preemptible G2 Instance Core running in Americas", "h", 0.01),
    ("Spot Preemptible G2 Instance Ram running in Americas", "GiBy.h", 0.001),
    ("Nvidia L4 GPU attached to Spot Preemptible VMs running in Americas", "h", 0.2),
    ("A3 Instance Core running in Americas", "h", 0.025),
    ("A3 Instance Ram running in Americas", "GiBy.h", 0.002),
    ("Nvidia H100 80GB GPU running in Americas", "h", 9.8),
    ("Spot Preemptible A3Ultra Instance Core running in Americas", "h", 0.01),
    ("Spot Preemptible A3Ultra Instance Ram running in Americas", "GiBy.h", 0.001),
    ("H200 141GB GPU attached to Spot Preemptible VMs running in Americas", "h", 3.0),
    ("Spot Preemptible A4 Nvidia B200 (1 gpu slice) running in Americas", "h", 4.0),
    ("SSD backed Local Storage", "GiBy.mo", 0.073),
    ("SSD backed Local Storage attached to Spot Preemptible VMs", "GiBy.mo", 0.0365),
    ("Balanced PD Capacity", "GiBy.mo", 0.073),
    ("Hyperdisk Balanced Capacity in Iowa", "GiBy.mo", 0.073),
    ("Hyperdisk Balanced IOPS in Iowa", "mo", 0.0073),
    ("Hyperdisk Balanced Throughput in Iowa", "mo", 0.073),
    ("External IP Charge on a Standard VM", "h", 0.005),
    ("T2A Arm Instance Core running in Americas", "h", 0.001),
    ("G2 Instance Core running in Belgium", "h", 9.0),
    ("G2 Custom Instance Core running in Americas", "h", 9.0),
    ("G2 Sole Tenancy Instance Core running in Americas", "h", 9.0),
    ("Nvidia L4 GPU attached to DWS Defined Duration VMs running in Americas", "h", 9.0),
    ("Commitment v1: Nvidia L4 GPU running in Americas for 1 Year", "h", 9.0),
    ("Regional Balanced PD Capacity", "GiBy.mo", 9.0),
];

/// A zone's `machineTypes` or `acceleratorTypes`.
pub fn sold_in(zone: &str, sort: &str) -> Vec<Value> {
    let is_here = |letters: &str| letters.contains(&zone[zone.len() - 1..]);
    if sort == "acceleratorTypes" {
        let here = ACCELERATORS.iter().filter(|(_, zones)| is_here(zones));
        return here.map(|(name, _)| json!({ "name": name })).collect();
    }
    let show = |(name, _, cpus, gib, gpus, local): &MachineType| {
        let mut shown = json!({ "name": name, "guestCpus": cpus, "memoryMb": gib * 1024 });
        if let Some((model, count)) = gpus {
            shown["accelerators"] =
                json!([{ "guestAcceleratorType": model, "guestAcceleratorCount": count }]);
        }
        if *local > 0 {
            shown["bundledLocalSsds"] = json!({ "partitionCount": local });
        }
        shown
    };
    TYPES.iter().filter(|it| is_here(it.1)).map(show).collect()
}

fn sku((description, unit, dollars): (&str, &str, f64)) -> Value {
    let tier = |start: u32, dollars: f64| {
        let (units, nanos) = (dollars.trunc().to_string(), (dollars.fract() * 1e9).round() as i32);
        let price = json!({ "currencyCode": "USD", "units": units, "nanos": nanos });
        json!({ "startUsageAmount": start, "unitPrice": price })
    };
    let (region, tiers) = match description {
        _ if description.contains("Belgium") => ("europe-west1", vec![tier(0, dollars)]),
        _ if description.contains("IP") => ("global", vec![tier(0, 0.0), tier(720, dollars)]),
        _ => (REGION, vec![tier(0, dollars)]),
    };
    let usage = match description {
        _ if description.contains("Spot") => "Preemptible",
        _ if description.contains("Commitment") => "Commit1Yr",
        _ => "OnDemand",
    };
    json!({
        "description": description,
        "category": { "usageType": usage },
        "serviceRegions": [region],
        "pricingInfo": [{ "pricingExpression": { "usageUnit": unit, "tieredRates": tiers } }],
    })
}

pub fn skus(account: &Account, request: &Request) -> Answer {
    if !account.has_price_list {
        let message =
            "Cloud Billing API has not been used in project 1234 before or it is disabled.";
        return Err(refusal(403, "accessNotConfigured", message));
    }
    Ok(page(account, request, "skus", SKUS.map(sku).into()))
}
