//! The keys that `azure-aks` adds to the fleet file.

use std::collections::BTreeMap;

use remuda_core::spec::{Options, Problem, decode};
use remuda_core::units::Size;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::azure::options::{Identity, check_name, check_zone};

const DISK_GIB: std::ops::RangeInclusive<u32> = 30..=2048;
const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

#[derive(Deserialize, JsonSchema)]
pub struct CloudOptions {
    /// The resource group that the cluster is in.
    pub resource_group: String,
    /// The name of a cluster that exists.
    pub cluster: String,
    #[serde(flatten)]
    #[schemars(with = "Identity")]
    pub identity: Options,
}

impl CloudOptions {
    pub fn read(options: &Options) -> Result<Self, Problem> {
        let read: Self = decode(options)?;
        check_name("resource_group", &read.resource_group)?;
        check_name("cluster", &read.cluster)?;
        Ok(read)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PlacementOptions {
    /// The whole name of the agent pool, in a pool of one node. Default: `name` and a token.
    pub agent_pool: Option<String>,
    /// An availability zone, such as 1. Default: none.
    pub zone: Option<String>,
    /// The size of the disk that a node boots from. Default: what AKS gives the size.
    pub root_disk: Option<Size>,
    /// The node's Linux, such as Ubuntu or AzureLinux. Default: Ubuntu.
    pub os_sku: Option<String>,
    /// Kubernetes labels for the node.
    #[serde(default)]
    pub node_labels: BTreeMap<String, String>,
    /// Kubernetes taints for the node, each like `sku=gpu:NoSchedule`.
    #[serde(default)]
    pub taints: Vec<String>,
}

impl PlacementOptions {
    pub fn read(options: &Options) -> Result<Self, Problem> {
        let read: Self = decode(options)?;
        check_zone(read.zone.as_deref())?;
        if read.root_disk.is_some_and(|size| !DISK_GIB.contains(&size.gib())) {
            let (least, most) = DISK_GIB.into_inner();
            return Err(Problem::at("root_disk", format!("AKS takes from {least} to {most} GiB")));
        }
        if let Some((key, _)) = read.node_labels.iter().find(|(key, value)| !is_label(key, value)) {
            let hint = "use up to 63 letters, digits and `-_.` for its name and for its value";
            return Err(Problem::at(key, "not a Kubernetes label").hint(hint).under("node_labels"));
        }
        if let Some(position) = read.taints.iter().position(|taint| !is_taint(taint)) {
            let hint = format!("write KEY=VALUE:EFFECT, with one of {}", EFFECTS.join(", "));
            return Err(Problem::new("not a taint").hint(hint).under(position).under("taints"));
        }
        Ok(read)
    }
}

fn is_taint(taint: &str) -> bool {
    taint.rsplit_once(':').is_some_and(|(label, effect)| {
        let (key, value) = label.split_once('=').unwrap_or((label, ""));
        is_label(key, value) && EFFECTS.contains(&effect)
    })
}

fn is_label(key: &str, value: &str) -> bool {
    let is_word = |word: &str, longest| {
        let is_plain = |c: char| c.is_ascii_alphanumeric();
        let has_plain_ends = word.starts_with(is_plain) && word.ends_with(is_plain);
        has_plain_ends
            && word.len() <= longest
            && word.chars().all(|c| is_plain(c) || "-_.".contains(c))
    };
    let (domain, name) =
        key.split_once('/').map_or((None, key), |(domain, name)| (Some(domain), name));
    domain.is_none_or(|domain| is_word(domain, 253))
        && is_word(name, 63)
        && (value.is_empty() || is_word(value, 63))
}
