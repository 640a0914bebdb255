//! The keys that `nebius` adds to the fleet file.

use remuda_core::units::Size;
use remuda_driver_kit::http::is_plain_id;
use remuda_driver_kit::prelude::*;

use super::disk::DiskType;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CloudOptions {
    /// The id of a project, such as project-e00abc. It decides the region.
    pub project: String,
    /// A service account's credentials file. Default: NEBIUS_IAM_TOKEN, or the Nebius CLI's profile.
    pub credentials: Option<Secret>,
    /// The profile of the Nebius CLI to sign in with.
    pub profile: Option<String>,
}

impl CloudOptions {
    pub fn read(options: &Options) -> Result<Self, Problem> {
        let read: Self = decode(options)?;
        if !is_id(&read.project, "project-") {
            return Err(Problem::at("project", "this is not the id of a project")
                .hint("`nebius config get parent-id` shows one, like project-e00abc"));
        }
        if read.credentials.is_some() && read.profile.is_some() {
            return Err(Problem::at("profile", "`credentials` and `profile` cannot both be set"));
        }
        Ok(read)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PlacementOptions {
    /// The InfiniBand fabric, such as fabric-3, for a pool that gets one.
    pub zone: Option<String>,
    /// The id of a subnet. Default: the project's only one, or else its default one.
    pub subnet: Option<String>,
    /// The size of the boot disk.
    pub root_disk: Option<Size>,
    /// The type of the boot disk and the volumes.
    #[serde(default)]
    pub disk_type: DiskType,
}

impl PlacementOptions {
    pub fn read(options: &Options) -> Result<Self, Problem> {
        let read: Self = decode(options)?;
        if read.zone.as_ref().is_some_and(|zone| !is_id(zone, "")) {
            return Err(Problem::at("zone", "on Nebius a zone is an InfiniBand fabric")
                .hint("`remuda offers` shows them, like fabric-3"));
        }
        if read.subnet.as_ref().is_some_and(|subnet| !is_id(subnet, "vpcsubnet-")) {
            return Err(Problem::at("subnet", "this is not the id of a subnet")
                .hint("`nebius vpc subnet list` shows the ids, like vpcsubnet-e00abc"));
        }
        Ok(read)
    }
}

pub fn is_id(text: &str, prefix: &str) -> bool {
    text.strip_prefix(prefix).is_some_and(is_plain_id) && !text.contains(char::is_uppercase)
}
