//! The project, its platforms, the tenant's capacity advice and the calculator.

use serde_json::{Value, json};

use super::PROJECT;
use super::project::{Account, Project};
use super::routes::page;
use super::wire::{absent, number, ok, refusal, require};
use crate::fake::json::text;
use crate::fake::{Answer, Api, Reply, Request};

const TENANT: &str = "tenant-e00fake";
const REGION: &str = "eu-north1";
const H100: &str = "gpu-h100-sxm";
const H200: &str = "gpu-h200-sxm";

/// Each fabric, its platform, and how many machines it has room for.
pub const FABRICS: [(&str, &str, u32); 5] = [
    ("fabric-2", H100, 0),
    ("fabric-3", H100, 4),
    ("fabric-4", H100, 1),
    ("fabric-6", H100, 0),
    ("fabric-7", H200, 2),
];

#[derive(Clone, Copy)]
pub struct Preset {
    pub platform: &'static str,
    pub gpus: u32,
    cpus: u32,
    gib: u32,
    dollars: f64,
}

const PRESETS: [Preset; 6] = [
    Preset { platform: "cpu-d3", gpus: 0, cpus: 4, gib: 16, dollars: 0.1 },
    Preset { platform: H100, gpus: 1, cpus: 16, gib: 200, dollars: 4.5 },
    Preset { platform: H100, gpus: 8, cpus: 128, gib: 1600, dollars: 36.0 },
    Preset { platform: H200, gpus: 8, cpus: 128, gib: 1600, dollars: 43.2 },
    Preset { platform: "gpu-l40s-a", gpus: 1, cpus: 8, gib: 32, dollars: 1.55 },
    Preset { platform: "gpu-rtx6000", gpus: 1, cpus: 24, gib: 218, dollars: 1.8 },
];

/// Each platform, and the memory of its GPUs.
const PLATFORMS: [(&str, u32); 5] =
    [("cpu-d3", 0), (H100, 80), (H200, 141), ("gpu-l40s-a", 48), ("gpu-rtx6000", 96)];

impl Preset {
    fn name(&self) -> String {
        let gpus = if self.gpus > 0 { format!("{}gpu-", self.gpus) } else { String::new() };
        format!("{gpus}{}vcpu-{}gb", self.cpus, self.gib)
    }

    fn show(&self) -> Value {
        let resources =
            json!({ "vcpuCount": self.cpus, "memoryGibibytes": self.gib, "gpuCount": self.gpus });
        json!({ "name": self.name(), "resources": resources, "allowGpuClustering": self.gpus == 8 })
    }
}

/// The preset that an instance's `spec` asks for.
pub fn preset(spec: &Value) -> Result<Preset, Reply> {
    let asked = &spec["resources"];
    let found = PRESETS
        .into_iter()
        .find(|it| asked["platform"] == it.platform && asked["preset"] == it.name());
    let allowed = found.filter(|it| it.gpus > 0 || spec["preemptible"].is_null());
    allowed.ok_or_else(|| refusal(3, "no such platform and preset"))
}

pub fn route(account: &Account, request: &Request, path: &[&str]) -> Answer {
    let parent = request.param("parentId").unwrap_or_default();
    match (request.method.as_str(), path) {
        ("GET", ["iam", "v2", "projects", PROJECT]) => {
            let metadata = json!({ "id": PROJECT, "parentId": TENANT, "name": "default-project" });
            Ok(ok(json!({ "metadata": metadata, "spec": { "region": REGION } })))
        }
        ("GET", ["iam", "v2", "projects", other]) => Err(absent(other)),
        ("GET", ["compute", "v1", "platforms"]) => {
            require(parent == PROJECT, 3, "parent_id must be a project")?;
            Ok(page(account, request, "items", PLATFORMS.map(platform).into()))
        }
        ("GET", ["capacity", "v1", "resource-advice"]) => {
            require(parent == TENANT && account.has_tenant_role, 7, "permission denied")?;
            let mut all = Vec::from(FABRICS.map(|it| advice(REGION, it)));
            all.push(advice("eu-west1", ("fabric-5", H200, 9)));
            Ok(page(account, request, "items", all))
        }
        ("POST", ["billing", "v1", "calculator", "estimate-batch"]) => {
            require(account.has_calculator, 7, "permission denied")?;
            estimate(&request.json()["resourceSpecs"][0]["spec"])
        }
        _ => Err(Project::no_route()),
    }
}

fn platform((name, gpu_gb): (&str, u32)) -> Value {
    let presets: Vec<_> =
        PRESETS.iter().filter(|it| it.platform == name).map(Preset::show).collect();
    json!({
        "metadata": { "name": name },
        "spec": { "presets": presets, "gpuMemoryGigabytes": gpu_gb },
        "status": { "allowedForPreemptibles": gpu_gb > 0 },
    })
}

fn advice(region: &str, (fabric, platform, room): (&str, &str, u32)) -> Value {
    let machine = json!({ "platform": platform, "preset": { "name": "8gpu-128vcpu-1600gb" } });
    json!({
        "spec": { "region": region, "fabric": fabric, "computeInstance": machine },
        "status": { "onDemand": { "dataState": "DATA_STATE_FRESH", "available": room } },
    })
}

fn estimate(create: &Value) -> Answer {
    let spec = &create["spec"];
    let dollars =
        match text(&create["@type"]).strip_prefix("type.googleapis.com/nebius.compute.v1.") {
            Some("CreateInstanceRequest") if spec["preemptible"].is_object() => {
                preset(spec)?.dollars / 4.0
            }
            Some("CreateInstanceRequest") => preset(spec)?.dollars,
            Some("CreateDiskRequest") => {
                let monthly = if spec["type"] == "NETWORK_SSD" { 0.073 } else { 0.0365 };
                monthly / 730.0 * number(&spec["sizeGibibytes"]) as f64
            }
            _ => return Err(refusal(3, "cannot price this type")),
        };
    let cost = json!({
        "aggregationUnit": { "unit": "hour", "unitType": "UNIT_TYPE_TIME_BASED" },
        "general": { "total": { "cost": dollars.to_string() } },
    });
    Ok(ok(json!({ "resourceCosts": [cost], "totalCosts": [cost], "currency": "usd" })))
}
