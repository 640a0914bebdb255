//! The keys that `gcp` adds to the fleet file.

use remuda_core::units::{HumanDuration, Size};
use remuda_driver_kit::prelude::*;

use super::disk::DiskType;

/// The least and the most that Google takes as `maxRunDuration`.
const RUNS: std::ops::RangeInclusive<u64> = 30..=120 * 24 * 3600;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CloudOptions {
    /// The id of a project, such as my-project.
    pub project: String,
    /// A region, such as us-central1.
    pub region: String,
    /// A service account's key file. Default: the application default credentials, or gcloud's.
    pub credentials: Option<Secret>,
    /// Whether to sign in as the service account of the Google machine that Remuda runs on.
    #[serde(default)]
    pub metadata_server: bool,
}

impl CloudOptions {
    pub fn read(options: &Options) -> Result<Self, Problem> {
        let read: Self = decode(options)?;
        if !is_project(&read.project) {
            return Err(Problem::at("project", "this is not the id of a project")
                .hint("`gcloud projects list` shows the ids, like my-project"));
        }
        if !is_region(&read.region) {
            return Err(Problem::at("region", "this is not a region")
                .hint("write it like us-central1; a zone goes in a placement's `zone`"));
        }
        if read.credentials.is_some() && read.metadata_server {
            let message = "`credentials` and `metadata_server` cannot both be set";
            return Err(Problem::at("metadata_server", message));
        }
        Ok(read)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PlacementOptions {
    /// A zone of the cloud's region, such as us-central1-a.
    pub zone: Option<String>,
    /// The name of a VPC network of the project. Default: default.
    pub network: Option<String>,
    /// The name of a subnet of that network, unless the network makes its own.
    pub subnet: Option<String>,
    /// The size of the boot disk.
    pub root_disk: Option<Size>,
    /// The type of the boot disk and the volumes. Default: the balanced one that the machine takes.
    pub disk_type: Option<DiskType>,
    /// Whether to place the pool's machines close together. Default: only with the fast network.
    pub compact: Option<bool>,
    /// The name of a reservation of the project to take the machines from.
    pub reservation: Option<String>,
    /// Google ends a machine this long after each start, whatever the fleet's limits say by then.
    pub max_run: Option<HumanDuration>,
}

impl PlacementOptions {
    pub fn read(options: &Options) -> Result<Self, Problem> {
        let read: Self = decode(options)?;
        for (key, name) in [
            ("zone", &read.zone),
            ("network", &read.network),
            ("subnet", &read.subnet),
            ("reservation", &read.reservation),
        ] {
            if name.as_deref().is_some_and(|name| !is_name(name)) {
                return Err(Problem::at(key, format!("this is not the name of a {key}"))
                    .hint("write only its name, in lower-case letters, digits and `-`"));
            }
        }
        if read.max_run.is_some_and(|it| !RUNS.contains(&it.duration().as_secs())) {
            return Err(Problem::at("max_run", "Google's timer runs from 30 seconds to 120 days"));
        }
        Ok(read)
    }

    pub fn network(&self) -> &str {
        self.network.as_deref().unwrap_or("default")
    }
}

/// Whether a resource could have this name.
pub fn is_name(text: &str) -> bool {
    text.len() <= 63
        && text.starts_with(|c: char| c.is_ascii_lowercase())
        && !text.ends_with('-')
        && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
}

/// An old project's id starts with its organisation's domain and a `:`.
pub fn is_project(text: &str) -> bool {
    is_name(&text.replace(['.', ':'], "-"))
}

pub fn is_region(text: &str) -> bool {
    is_name(text) && text.contains('-') && text.ends_with(|c: char| c.is_ascii_digit())
}
