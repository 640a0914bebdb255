//! The GPUs that are sold, and where.

use serde_json::{Value, json};

use super::account::{Account, require};
use super::{H100, L40S};
use crate::fake::{Answer, Reply, Request};

/// The first has the most GPUs, and no network volumes.
const DATA_CENTERS: [&str; 3] = ["US-TX-3", "EU-RO-1", "US-KS-2"];
pub const WITH_VOLUMES: [&str; 2] = ["EU-RO-1", "US-KS-2"];

pub struct Gpu {
    pub id: &'static str,
    name: &'static str,
    memory: u32,
    /// For one GPU on Secure Cloud.
    pub price: f64,
    /// The most that one pod of Secure Cloud can have.
    most: u64,
    /// The most that are free on one host, in each data centre.
    free: [u64; 3],
}

pub const GPUS: [Gpu; 4] = [
    Gpu { id: H100, name: "H100 SXM", memory: 80, price: 2.99, most: 8, free: [8, 4, 0] },
    Gpu { id: L40S, name: "L40S", memory: 48, price: 0.86, most: 4, free: [2, 1, 1] },
    Gpu {
        id: "AMD Instinct MI300X OAM",
        name: "MI300X",
        memory: 192,
        price: 2.49,
        most: 1,
        free: [0, 1, 0],
    },
    Gpu {
        id: "NVIDIA GeForce RTX 3080",
        name: "RTX 3080",
        memory: 10,
        price: 0.0,
        most: 0,
        free: [0; 3],
    },
];

/// The CUDA version of a data centre's hosts.
pub fn cuda_in(place: &str) -> &'static str {
    if place == "US-KS-2" { "12.11" } else { "12.8" }
}

fn numbers(version: &str) -> Vec<u32> {
    version.split('.').filter_map(|number| number.parse().ok()).collect()
}

impl Gpu {
    /// The data centres that can place a pod of `count`.
    pub fn places(
        &self,
        account: &Account,
        count: u64,
        min_cuda: Option<&str>,
    ) -> Vec<&'static str> {
        let places = DATA_CENTERS.into_iter().zip(self.free);
        let places = places.filter(|(id, _)| Some(numbers(cuda_in(id))) >= min_cuda.map(numbers));
        places.filter(|(_, free)| !account.is_sold_out && *free >= count).map(|it| it.0).collect()
    }
}

pub fn gpus(account: &Account, request: &Request) -> Answer {
    let with_stock = request.param("include") == Some("AVAILABILITY");
    require(!with_stock || request.param("product").is_some(), 400, "product is required")?;
    let count = request.param("count").and_then(|count| count.parse().ok()).unwrap_or(1);
    let shown = GPUS.map(|gpu| {
        let mut shown = json!({
            "id": gpu.id, "name": gpu.name, "pool": null, "memory": gpu.memory,
            "manufacturer": gpu.id.split(' ').next(), "secure": gpu.most > 0, "community": true,
            "price": { "secure": gpu.price, "community": 0.17 },
            "maxCount": { "secure": gpu.most, "community": 8 },
        });
        let places = gpu.places(account, count, request.param("minCudaVersion"));
        if with_stock {
            shown["availability"] = json!(if places.is_empty() { "NONE" } else { "LOW" });
        }
        if with_stock && !places.is_empty() {
            let entry = |id| json!({ "id": id, "name": id, "availability": "LOW" });
            shown["dataCenters"] = places.into_iter().map(entry).collect();
        }
        shown
    });
    Ok(Reply::json(200, json!({ "gpus": shown })))
}

pub fn data_centers(request: &Request) -> Value {
    let shown = DATA_CENTERS.into_iter().filter_map(|id| {
        let types: &[&str] =
            if WITH_VOLUMES.contains(&id) { &["STANDARD", "HIGH_PERFORMANCE"] } else { &[] };
        let region = if id.starts_with("EU") { "EUROPE" } else { "NORTH_AMERICA" };
        request.param("networkVolumeTypes").is_none_or(|it| types.contains(&it)).then(|| {
            json!({
                "id": id, "name": id, "region": region, "networkVolumeTypes": types,
                "compliance": [], "globalNetwork": false,
            })
        })
    });
    json!({ "dataCenters": Value::from_iter(shown) })
}
