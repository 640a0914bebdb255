//! What Verda sells, and the balance.

use serde_json::{Value, json};

use super::project::Project;
use super::{CPU_TYPE, GPU_TYPE, LOCATIONS};
use crate::fake::{Answer, Api, Reply, Request};

/// A name, the number and description of the GPUs, the memory of each, cores, memory and a price.
type Type = (&'static str, u32, &'static str, u32, u32, u32, f64);

const TYPES: [Type; 4] = [
    (GPU_TYPE, 1, "H100 SXM5 80GB", 80, 30, 120, 2.5),
    ("8H100.80S.176V", 8, "H100 SXM5 80GB", 80, 176, 1480, 20.0),
    ("1V100.6V", 1, "Tesla V100 16GB", 16, 6, 23, 0.25),
    (CPU_TYPE, 0, "", 0, 4, 16, 0.04),
];
/// How much dearer than the first each of the locations is.
const SURCHARGES: [f64; 2] = [1.0, 1.25];

/// The images that suit a type.
pub fn images(name: &str) -> &'static [&'static str] {
    match name {
        "1V100.6V" => &["24.04.base", "22.04.cuda12.4.docker", "24.04.cuda12.9-v100.docker"],
        CPU_TYPE => &["jupyter", "22.04.base", "24.04.base", "24.04.cuda13.0.docker"],
        _ => &["24.04.base", "24.04.cuda13.0.docker", "24.04.cuda13.1", "26.04.cuda13.2.docker"],
    }
}

/// A type's entry in the catalogue. Its prices are text.
pub fn describe(name: &str) -> Option<Value> {
    let &(_, count, gpu, each, cores, memory, price) = TYPES.iter().find(|it| it.0 == name)?;
    let located = LOCATIONS.iter().zip(SURCHARGES).map(|(code, factor)| {
        let (full, spot) = ((price * factor).to_string(), (price * factor / 2.0).to_string());
        json!({ "location_code": code, "price_per_hour": full, "spot_price": spot })
    });
    let description = if count == 0 { String::new() } else { format!("{count}x {gpu}") };
    Some(json!({
        "id": name, "instance_type": name, "name": gpu, "display_name": gpu, "description": "",
        "model": gpu.split(' ').find(|word| word.ends_with("00")).unwrap_or("CPU Node"),
        "manufacturer": if count == 0 { "AMD" } else { "NVIDIA" }, "p2p": "", "best_for": [],
        "gpu": { "description": description, "number_of_gpus": count },
        "gpu_memory": { "description": "", "size_in_gigabytes": count * each },
        "cpu": { "description": "", "number_of_cores": cores },
        "memory": { "description": "", "size_in_gigabytes": memory },
        "storage": { "description": "dynamic" }, "supported_os": images(name),
        "price_per_hour": price.to_string(), "spot_price": (price / 2.0).to_string(),
        "currency": "usd", "location_prices": Vec::from_iter(located),
    }))
}

pub fn get(project: &Project, request: &Request, name: &str) -> Answer {
    let names = TYPES.map(|it| it.0);
    let body = match name {
        "balance" => json!({ "amount": project.balance, "currency": "usd" }),
        "instance-types" => names.into_iter().filter_map(describe).collect(),
        "instance-availability" => {
            let is_spot = request.param("is_spot") == Some("true");
            let of = |code| {
                let sold = names.iter().filter(|name| project.has_stock(name, code, is_spot));
                json!({ "location_code": code, "availabilities": Vec::from_iter(sold) })
            };
            LOCATIONS.into_iter().map(of).collect()
        }
        "images" => (images(request.param("instance_type").unwrap_or_default()).iter())
            .map(|it| json!({ "id": it, "image_type": it, "name": it, "details": [] }))
            .collect(),
        "volume-types" => json!([{ "type": "NVMe", "price": { "price_per_month_per_gb": 0.2 } }]),
        _ => return Err(Project::no_route()),
    };
    Ok(Reply::json(200, body))
}
