//! The keys that `azure-aci` adds to a placement.

use std::collections::BTreeMap;

use remuda_core::spec::Secret;
use remuda_core::units::Cidr;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PlacementOptions {
    /// The program and its arguments. Default: the pool's `start`, or else the image's.
    #[serde(default)]
    pub command: Vec<String>,
    /// Environment variables.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Environment variables whose values Azure shows to nobody.
    #[serde(default)]
    pub secure_env: BTreeMap<String, Secret>,
    /// How many CPUs. Default: 1.
    pub cpus: Option<f64>,
    /// How much memory, such as 1.5GB. Default: 1.5GB.
    #[schemars(with = "Option<Memory>")]
    pub memory: Option<String>,
    /// The image's operating system.
    #[serde(default)]
    pub os: Os,
    /// Azure retired GPUs for containers in July 2025. They are asked for all the same.
    pub gpu: Option<Gpu>,
    /// How to sign in to the image's registry.
    pub registry: Option<Registry>,
    /// An availability zone, such as 1. Default: none.
    pub zone: Option<String>,
    /// With `public_ip: none`, a virtual network, as NAME or GROUP/NAME. Default: a new one.
    pub network: Option<String>,
    /// A subnet of `network` that is delegated to Container Instances. Default: a new one.
    pub subnet: Option<String>,
    /// The addresses of a subnet that has to be made. Default: the first free /24.
    pub subnet_range: Option<Cidr>,
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes the key")]
enum Memory {
    WithUnit(String),
    Gigabytes(f64),
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Os {
    #[default]
    Linux,
    Windows,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Gpu {
    /// K80, P100 or V100.
    #[serde(rename = "type")]
    pub model: String,
    /// Default: 1.
    pub count: Option<u32>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Registry {
    /// Such as example.azurecr.io.
    pub server: String,
    pub username: String,
    pub password: Secret,
}
