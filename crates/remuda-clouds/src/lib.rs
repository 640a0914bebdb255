//! One driver for each kind of cloud, over one HTTP layer.
//!
//! This crate is internal and has no stable interface; depend on `remuda` instead.

#[cfg(feature = "azure")]
mod azure;
mod catalogue_cache;
#[cfg(feature = "cloudbroker")]
mod cloudbroker;
#[cfg(feature = "cloudsigma")]
mod cloudsigma;
#[cfg(any(feature = "local", feature = "qemu"))]
mod computer;
#[cfg(feature = "digitalocean")]
mod digitalocean;
#[cfg(feature = "ec2")]
mod ec2;
mod errors;
#[cfg(any(feature = "azure", feature = "digitalocean", feature = "ec2", feature = "openstack"))]
mod firewall;
mod gpustack;
pub mod http;
mod idle;
#[cfg(any(feature = "azure", feature = "cloudsigma", feature = "ec2", feature = "openstack"))]
mod labels;
#[cfg(feature = "local")]
mod local;
#[cfg(any(feature = "cloudbroker", feature = "cloudsigma"))]
mod login;
#[cfg(feature = "openstack")]
mod openstack;
pub mod probe;
#[cfg(feature = "qemu")]
mod qemu;
pub mod ssh;
mod tail;
#[cfg(any(feature = "cloudbroker", feature = "cloudsigma"))]
mod whole_name;

use std::sync::Arc;

use remuda_core::Environment;
use remuda_core::driver::{CloudKind, Connector, Driver};
use remuda_core::market::Catalogue;
use remuda_core::spec::{Cloud, Problem};

pub use gpustack::Registration as GpustackRegistration;

/// Every kind in this build.
pub const KINDS: &[CloudKind] = &[
    #[cfg(feature = "local")]
    local::KIND,
    #[cfg(feature = "qemu")]
    qemu::KIND,
    #[cfg(feature = "ec2")]
    ec2::KIND,
    #[cfg(feature = "openstack")]
    openstack::KIND,
    #[cfg(feature = "azure")]
    azure::vm::KIND,
    #[cfg(feature = "azure")]
    azure::aci::KIND,
    #[cfg(feature = "azure")]
    azure::aks::KIND,
    #[cfg(feature = "cloudsigma")]
    cloudsigma::KIND,
    #[cfg(feature = "cloudbroker")]
    cloudbroker::KIND,
    #[cfg(feature = "digitalocean")]
    digitalocean::KIND,
];

/// Opens clouds with the credentials and settings that an environment holds.
#[derive(Clone)]
pub struct Clouds(pub Environment);

impl Clouds {
    /// A cloud with leases that needs no entry of ours, since its own client's settings describe
    /// it, and what to call it.
    #[cfg_attr(not(feature = "openstack"), allow(unused_variables))]
    pub fn ambient(&self, name: Option<&str>) -> Option<(String, Cloud)> {
        #[cfg(feature = "openstack")]
        return openstack::ambient(name, &self.0);
        #[cfg(not(feature = "openstack"))]
        None
    }
}

impl Connector for Clouds {
    fn open(&self, cloud: &Cloud) -> Result<Arc<dyn Driver>, Problem> {
        let kind = KINDS.iter().find(|kind| kind.name == cloud.kind).ok_or_else(|| {
            Problem::at("kind", format!("this build has no cloud of kind `{}`", cloud.kind))
        })?;
        let environment = self.0.remembering(cloud.choices.clone().unwrap_or_default());
        Ok(gpustack::wrap(kind.name, (kind.open)(cloud, &environment)?, &self.0))
    }

    fn cached_catalogue(&self, cloud: &Cloud, account: &str) -> Option<Catalogue> {
        catalogue_cache::read(&self.0, cloud, account)
    }

    fn cache_catalogue(&self, cloud: &Cloud, account: &str, catalogue: &Catalogue) {
        catalogue_cache::write(&self.0, cloud, account, catalogue);
    }
}
