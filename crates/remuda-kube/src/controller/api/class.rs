//! RemudaNodeClass: a pool of the fleet file, as an object of the cluster.

use std::collections::BTreeSet;

use kube::api::ObjectMeta;
use remuda_core::spec::Options;
use serde::{Deserialize, Serialize};

use super::Conditions;

#[derive(Clone, Debug, Deserialize)]
pub struct NodeClass {
    pub metadata: ObjectMeta,
    /// The spec, undecoded, so that one invalid class cannot stop the watch on all.
    #[serde(default)]
    pub spec: Options,
    #[serde(default)]
    pub status: ClassStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClassStatus {
    pub conditions: Conditions,
    pub instance_types: Vec<InstanceType>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct InstanceType {
    pub name: String,
    pub cloud: String,
    pub zones: BTreeSet<String>,
    pub capacity_types: BTreeSet<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu: Option<String>,
    pub gpu_count: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpus: Option<u32>,
    #[serde(rename = "memoryMiB", skip_serializing_if = "Option::is_none")]
    pub memory_mib: Option<u64>,
    /// The type's lowest price, in US dollars an hour.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price: Option<f64>,
}

impl NodeClass {
    /// The UID and generation. They change with the spec, even if the class is deleted and
    /// recreated.
    pub fn generation(&self) -> String {
        let ObjectMeta { uid, generation, .. } = &self.metadata;
        format!("{}/{}", uid.as_deref().unwrap_or_default(), generation.unwrap_or_default())
    }
}
