//! One driver for each kind of cloud, built on `remuda-driver-kit`.
//!
//! This crate is internal and has no stable interface; depend on `remuda` instead.

mod azure;
mod catalogue_cache;
mod cloudbroker;
mod cloudsigma;
mod computer;
mod digitalocean;
mod discovery;
mod ec2;
mod gcp;
mod gpustack;
mod lambda;
mod lent;
mod local;
mod nebius;
mod openstack;
mod qemu;
mod runpod;
mod vast;
mod verda;

use std::sync::Arc;

use remuda_core::Environment;
use remuda_core::driver::{CloudKind, Connector, Driver};
use remuda_core::market::Catalogue;
use remuda_core::spec::{Cloud, Problem};

pub use discovery::{Account, Prospect};
pub use gpustack::Registration as GpustackRegistration;

/// Every kind of cloud. This is the one place where a kind is registered.
pub const KINDS: &[CloudKind] = &[
    local::KIND,
    qemu::KIND,
    lent::KIND,
    ec2::KIND,
    openstack::KIND,
    azure::vm::KIND,
    azure::aci::KIND,
    azure::aks::KIND,
    gcp::KIND,
    cloudsigma::KIND,
    cloudbroker::KIND,
    digitalocean::KIND,
    lambda::KIND,
    nebius::KIND,
    verda::KIND,
    runpod::KIND,
    vast::KIND,
];

/// Opens clouds with the credentials and settings that an environment holds.
#[derive(Clone)]
pub struct Clouds(pub Environment);

impl Clouds {
    /// A cloud with leases that needs no entry of ours, since its own client's settings describe
    /// it, and what to call it.
    pub fn ambient(&self, name: Option<&str>) -> Option<(String, Cloud)> {
        openstack::ambient(name, &self.0)
    }
}

impl Connector for Clouds {
    fn open(&self, cloud: &Cloud) -> Result<Arc<dyn Driver>, Problem> {
        let kind = KINDS.iter().find(|kind| kind.name == cloud.kind).ok_or_else(|| {
            Problem::at("kind", format!("there is no cloud of kind `{}`", cloud.kind))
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
