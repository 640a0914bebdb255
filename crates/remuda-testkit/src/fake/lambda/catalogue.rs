//! Regions and instance types.

use serde_json::{Value, json};

use super::wire::valid;
use super::{Account, CPU_TYPE, GPU_TYPE, OTHER_REGION, REGION};
use crate::fake::Reply;

pub const REGIONS: [&str; 2] = [REGION, OTHER_REGION];
pub const FAMILIES: [&str; 3] = ["lambda-stack-24-04", "gpu-base-24-04", "ubuntu-24-04"];

/// Each type's name, GPU, number of GPUs, CPUs, GiB of memory, cents an hour, and stock.
type Row = (&'static str, &'static str, u32, u32, u32, u32, &'static [&'static str]);
const TYPES: [Row; 7] = [
    (CPU_TYPE, "N/A", 0, 4, 16, 20, &REGIONS),
    ("gpu_1x_a10", "A10 (24 GB PCIe)", 1, 30, 200, 75, &REGIONS),
    ("gpu_1x_gh200", "GH200 (96 GB)", 1, 64, 432, 149, &[OTHER_REGION]),
    (GPU_TYPE, "H100 (80 GB PCIe)", 1, 26, 200, 249, &REGIONS),
    ("gpu_8x_a100_80gb_sxm4", "A100 (80 GB SXM4)", 8, 240, 1800, 1432, &[]),
    ("gpu_8x_h100_sxm5", "H100 (80 GB SXM5)", 8, 208, 1800, 2392, &[REGION]),
    ("gpu_8x_v100", "Tesla V100 (16 GB)", 8, 88, 448, 440, &[REGION]),
];

pub fn region(name: &Value) -> Result<Value, Reply> {
    valid(REGIONS.iter().any(|it| name == it), "Invalid region.")?;
    Ok(json!({ "name": name, "description": "USA" }))
}

pub fn regions<'a>(names: impl IntoIterator<Item = &'a &'a str>) -> Value {
    names.into_iter().filter_map(|name| region(&json!(name)).ok()).collect()
}

/// A map by the types' names.
pub fn types(account: &Account) -> Value {
    let entry = |(name, gpu, gpus, vcpus, memory, cents, stock): Row| {
        let is_sold_out = account.sold_out.iter().any(|it| it == name);
        let stock = regions(stock.iter().filter(|it| **it != REGION || !is_sold_out));
        let kind = json!({
            "name": name, "description": format!("{gpus}x {gpu}"), "gpu_description": gpu,
            "price_cents_per_hour": cents,
            "specs": { "vcpus": vcpus, "memory_gib": memory, "storage_gib": 1024, "gpus": gpus },
        });
        (name, json!({ "instance_type": kind, "regions_with_capacity_available": stock }))
    };
    TYPES.into_iter().map(entry).collect()
}
