//! `azure-vm`: a virtual machine for each node.

mod attachment;
mod blueprint;
mod disk;
mod image;
mod interface;
mod launch;
mod machine;
mod market;
mod options;
mod security_group;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use remuda_core::driver::{
    Access, Blueprint, Capabilities, CloudError, CloudKind, Create, Driver, Feature, Machine,
    Market, Order, Power, Proxy, Query, Resource, ResourceKind,
};
use remuda_core::spec::{Cloud, Problem};
use remuda_core::{Choices, Environment};
use schemars::JsonSchema;

use self::options::PlacementOptions;
use super::options::CloudOptions;
use super::site::Site;
use super::types::{ADDRESSES, DISKS, INTERFACES, MACHINES, SECURITY_GROUPS};
use super::{SETTLE, Settings, group, invalid, network, put_kind, subnet, surroundings, tags};
use crate::ssh::Ssh;

pub const KIND: CloudKind = CloudKind {
    name: "azure-vm",
    cloud_schema: CloudOptions::json_schema,
    placement_schema: PlacementOptions::json_schema,
    open,
};

const VIRTUAL_MACHINE: &str = "virtual-machine";
const DISK: &str = "disk";
const INTERFACE: &str = "network-interface";
const ADDRESS: &str = "address";
const SECURITY_GROUP: &str = "security-group";

static CAPABILITIES: Capabilities = Capabilities {
    kinds: &[
        ResourceKind { machine: true, implicit_children: &[DISK], ..put_kind(VIRTUAL_MACHINE) },
        put_kind(INTERFACE),
        ResourceKind { disk: true, ..put_kind(DISK) },
        ResourceKind { address: true, ..put_kind(ADDRESS) },
        put_kind(SECURITY_GROUP),
        subnet::KIND,
        network::KIND,
        group::KIND,
    ],
    settle: SETTLE,
    poll: Duration::from_secs(2),
    billed: true,
    ssh_key: true,
    features: &[
        Feature::Volumes,
        Feature::KeptVolumes,
        Feature::LiveVolumes,
        Feature::VolumesWithMachine,
        Feature::StaticIp,
        Feature::Firewall,
        Feature::Spot,
        Feature::Labels,
        Feature::UserData,
    ],
};

struct Machines {
    site: Site,
    environment: Environment,
    ssh: Ssh,
}

fn open(cloud: &Cloud, environment: &Environment) -> Result<Arc<dyn Driver>, Problem> {
    let site = Site::open(KIND.name, cloud, environment)?;
    Ok(Arc::new(Machines { site, environment: environment.clone(), ssh: Ssh::new(environment) }))
}

#[async_trait]
impl Driver for Machines {
    fn capabilities(&self) -> &'static Capabilities {
        &CAPABILITIES
    }

    fn blueprint(&self, order: &Order<'_>) -> Result<Blueprint, Problem> {
        blueprint::draw(&self.site, order, &self.environment)
    }

    fn describe_machine(&self, order: &Order<'_>) -> Option<Machine> {
        let blueprint = self.blueprint(order).ok()?;
        let part = blueprint.parts.iter().find(|part| part.kind == VIRTUAL_MACHINE)?;
        Some(part.params::<launch::Launch>().ok()?.machine())
    }

    fn choices(&self) -> Choices {
        self.site.arm.sign_in.choices()
    }

    async fn account(&self) -> Result<String, CloudError> {
        self.site.account().await
    }

    async fn list(&self, kind: &str, query: &Query) -> Result<Vec<Resource>, CloudError> {
        let site = &self.site;
        match kind {
            VIRTUAL_MACHINE => machine::list(site, query).await,
            DISK => disk::list(site, query).await,
            INTERFACE => site.resources(INTERFACES, query, interface::resource).await,
            ADDRESS => site.resources(ADDRESSES, query, interface::address).await,
            SECURITY_GROUP => {
                site.resources(SECURITY_GROUPS, query, security_group::resource).await
            }
            _ => surroundings::list(site, kind, query).await,
        }
    }

    async fn create(&self, request: &Create) -> Result<Vec<Resource>, CloudError> {
        let site = &self.site;
        let made = match request.part.kind {
            VIRTUAL_MACHINE => launch::run(site, request, &self.environment).await,
            DISK => disk::create(site, request).await,
            INTERFACE => interface::create(site, request).await,
            ADDRESS => interface::create_address(site, request).await,
            SECURITY_GROUP => security_group::create(site, request).await,
            _ => surroundings::create(site, request).await,
        };
        Ok(vec![made?])
    }

    async fn adjust(&self, resource: &Resource, wanted: &Settings) -> Result<Resource, CloudError> {
        let arm = &self.site.arm;
        match &resource.id {
            id if MACHINES.covers(id) => tags::adjust(arm, MACHINES, resource, wanted).await,
            id if DISKS.covers(id) => disk::adjust(&self.site, resource, wanted).await,
            id if SECURITY_GROUPS.covers(id) => security_group::adjust(arm, resource, wanted).await,
            id => Err(invalid(format!("{id} has no settings to change"))),
        }
    }

    async fn set_power(&self, machine: &Resource, power: Power) -> Result<(), CloudError> {
        machine::set_power(&self.site.arm, machine, power).await
    }

    async fn delete(&self, kind: &str, resources: &[Resource]) -> Result<(), CloudError> {
        let arm = &self.site.arm;
        for resource in resources {
            match kind {
                VIRTUAL_MACHINE => arm.delete(&resource.id, MACHINES.version).await?,
                DISK => arm.delete(&resource.id, DISKS.version).await?,
                INTERFACE => arm.delete(&resource.id, INTERFACES.version).await?,
                ADDRESS => arm.delete(&resource.id, ADDRESSES.version).await?,
                SECURITY_GROUP => security_group::delete(arm, resource).await?,
                _ => surroundings::delete(&self.site, kind, resource).await?,
            }
        }
        Ok(())
    }

    fn proxy(&self) -> Option<&dyn Proxy> {
        Some(&self.site.arm)
    }

    fn market(&self) -> Option<&dyn Market> {
        Some(self)
    }

    fn access(&self) -> Option<&dyn Access> {
        Some(&self.ssh)
    }
}
