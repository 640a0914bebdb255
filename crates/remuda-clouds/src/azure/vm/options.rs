//! The keys that `azure-vm` adds to a placement.

use remuda_core::units::{Cidr, Size};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PlacementOptions {
    /// An availability zone, such as 1. Default: none.
    pub zone: Option<String>,
    /// A virtual network, as NAME or GROUP/NAME. Default: one that is made for the fleet.
    pub network: Option<String>,
    /// A subnet of `network`. Default: one that is made for the fleet.
    pub subnet: Option<String>,
    /// The addresses of a subnet that has to be made. Default: the first free /24.
    pub subnet_range: Option<Cidr>,
    /// A network security group of your own, as NAME or GROUP/NAME.
    pub security_group: Option<String>,
    /// An SSH key of your own in Azure, as NAME or GROUP/NAME. Default: one that Remuda generates.
    pub key_name: Option<String>,
    /// The user who may log in. Default: azureuser.
    pub admin_user: Option<String>,
    /// The size of the disk that a node boots from. Default: the image's.
    pub root_disk: Option<Size>,
    /// The type of all disks, such as Premium_LRS. Default: StandardSSD_LRS.
    pub disk_type: Option<String>,
}
