//! The keys that `vast` adds to the fleet file.

use std::collections::BTreeMap;

use remuda_core::units::{HumanDuration, Size};
use remuda_driver_kit::prelude::*;

pub const DEFAULT_DISK_GIB: u32 = 50;

/// Conditions on a host, by the name of the field and then of the operator.
pub type Filters = BTreeMap<String, BTreeMap<String, Value>>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CloudOptions {
    /// An API key. Default: VAST_API_KEY, or the file that `vastai set api-key` writes.
    pub api_key: Option<Secret>,
    /// Whose machines may be rented. Default: verified.
    #[serde(default)]
    pub hosts: Hosts,
    /// The countries that hosts may be in, such as [US, CA]. Default: all.
    #[serde(default)]
    pub countries: Vec<String>,
    /// Conditions on hosts as Vast.ai's search takes them, such as { inet_down: { gte: 500 } }.
    #[serde(default)]
    pub filters: Filters,
    /// The least time between two creates. Default: 5s.
    pub launch_interval: Option<HumanDuration>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum Hosts {
    /// Machines that have passed Vast.ai's tests.
    #[default]
    Verified,
    /// Verified machines of Vast.ai's data centre partners.
    Datacenter,
    /// Also machines that are not verified.
    Any,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PlacementOptions {
    /// The size of the container's disk, which cannot be changed later. Default: 50GB.
    pub root_disk: Option<Size>,
}
