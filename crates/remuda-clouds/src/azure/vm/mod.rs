//! `azure-vm`: a virtual machine for each node.

mod attachment;
mod blueprint;
mod disk;
mod fabric;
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
    Blueprint, BlueprintRequest, Capabilities, Changes, CloudError, CloudKind, Create, Driver,
    Extensions, Feature, ListQuery, Power, PowerControl, Resource, ResourceKind, Review,
};
use remuda_core::spec::{Cloud, Problem};
use remuda_core::{Choices, Environment};
use remuda_driver_kit::ssh::Ssh;
use schemars::JsonSchema;

use self::launch::Launch;
use self::options::PlacementOptions;
use super::client::RegionClient;
use super::market::Skus;
use super::options::CloudOptions;
use super::types::{ADDRESSES, DISKS, INTERFACES, MACHINES, SECURITY_GROUPS};
use super::{
    MACHINE, SETTLE, group, invalid, network, permissions, put_kind, shared, subnet, tags,
};

pub const KIND: CloudKind = CloudKind {
    name: "azure-vm",
    cloud_schema: CloudOptions::json_schema,
    placement_schema: PlacementOptions::json_schema,
    permission: |_, _| None,
    onboarding: Some(super::sign_in::ONBOARDING),
    open,
};

const VIRTUAL_MACHINE: &str = "virtual-machine";
const DISK: &str = "disk";
const INTERFACE: &str = "network-interface";
const ADDRESS: &str = "address";
const SECURITY_GROUP: &str = "security-group";
const AVAILABILITY_SET: &str = "availability-set";

static CAPABILITIES: Capabilities = Capabilities {
    kinds: &[
        ResourceKind { machine: true, implicit_children: &[DISK], ..put_kind(VIRTUAL_MACHINE) },
        put_kind(INTERFACE),
        ResourceKind { disk: true, ..put_kind(DISK) },
        ResourceKind { address: true, ..put_kind(ADDRESS) },
        put_kind(SECURITY_GROUP),
        put_kind(AVAILABILITY_SET),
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
    client: RegionClient,
    environment: Environment,
    skus: Skus,
    ssh: Ssh,
}

fn open(cloud: &Cloud, environment: &Environment) -> Result<Arc<dyn Driver>, Problem> {
    let client = RegionClient::open(KIND.name, cloud, environment)?;
    let (skus, ssh) = (Skus::default(), Ssh::new(environment));
    Ok(Arc::new(Machines { client, environment: environment.clone(), skus, ssh }))
}

#[async_trait]
impl Driver for Machines {
    fn capabilities(&self) -> &'static Capabilities {
        &CAPABILITIES
    }

    fn blueprint(&self, request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem> {
        blueprint::build(&self.client, request, &self.environment)
    }

    fn choices(&self) -> Choices {
        self.client.arm.sign_in.choices()
    }

    async fn account(&self) -> Result<String, CloudError> {
        self.client.account().await
    }

    async fn list(&self, kind: &str, query: &ListQuery) -> Result<Vec<Resource>, CloudError> {
        let client = &self.client;
        match kind {
            VIRTUAL_MACHINE => machine::list(client, query).await,
            DISK => disk::list(client, query).await,
            INTERFACE => client.resources(INTERFACES, query, interface::resource).await,
            ADDRESS => client.resources(ADDRESSES, query, interface::address).await,
            SECURITY_GROUP => {
                client.resources(SECURITY_GROUPS, query, security_group::resource).await
            }
            AVAILABILITY_SET => fabric::list(client, query).await,
            _ => shared::list(client, kind, query).await,
        }
    }

    async fn create(&self, request: &Create) -> Result<Vec<Resource>, CloudError> {
        let client = &self.client;
        let made = match request.part.kind {
            VIRTUAL_MACHINE => launch::run(client, request, &self.environment).await,
            DISK => disk::create(client, request).await,
            INTERFACE => interface::create(client, &self.skus, request).await,
            ADDRESS => interface::create_address(client, request).await,
            SECURITY_GROUP => security_group::create(client, request).await,
            AVAILABILITY_SET => fabric::create(client, request).await,
            _ => shared::create(client, request).await,
        };
        Ok(vec![made?])
    }

    async fn update(
        &self,
        kind: &str,
        resource: &Resource,
        changes: &Changes,
    ) -> Result<Resource, CloudError> {
        let (arm, wanted) = (&self.client.arm, &changes.attributes);
        match kind {
            VIRTUAL_MACHINE => tags::update(arm, MACHINES, resource, wanted).await,
            DISK => disk::update(&self.client, resource, changes).await,
            SECURITY_GROUP => security_group::update(arm, resource, wanted).await,
            _ => Err(invalid(format!("{} has no settings to change", resource.id))),
        }
    }

    async fn delete(&self, kind: &str, resources: &[Resource]) -> Result<(), CloudError> {
        let arm = &self.client.arm;
        for resource in resources {
            match kind {
                VIRTUAL_MACHINE => arm.delete(&resource.id, MACHINES.version).await?,
                DISK => arm.delete(&resource.id, DISKS.version).await?,
                INTERFACE => arm.delete(&resource.id, INTERFACES.version).await?,
                ADDRESS => arm.delete(&resource.id, ADDRESSES.version).await?,
                SECURITY_GROUP => security_group::delete(arm, resource).await?,
                AVAILABILITY_SET => fabric::delete(arm, resource).await?,
                _ => shared::delete(&self.client, kind, resource).await?,
            }
        }
        Ok(())
    }

    fn extensions(&self) -> Extensions<'_> {
        Extensions {
            power: Some(self),
            proxy: Some(&self.client.arm),
            market: Some(self),
            fabrics: Some(self),
            review: Some(self),
            access: Some(&self.ssh),
            ..Extensions::default()
        }
    }
}

#[async_trait]
impl Review for Machines {
    async fn review(&self, blueprint: &Blueprint) -> Vec<String> {
        let client = &self.client;
        let used = [
            (VIRTUAL_MACHINE, MACHINES),
            (VIRTUAL_MACHINE, DISKS),
            (INTERFACE, INTERFACES),
            (ADDRESS, ADDRESSES),
            (SECURITY_GROUP, SECURITY_GROUPS),
        ];
        let has = |kind| blueprint.parts.iter().any(|part| part.kind == kind);
        let types: Vec<_> = used.iter().filter(|it| has(it.0)).map(|it| it.1.name).collect();
        let mut warnings = permissions::review(client, &types, blueprint).await;
        if let Some(Ok(launch)) = blueprint.part(MACHINE).map(|part| part.params::<Launch>()) {
            warnings.extend(launch.demand.review(&client.arm, &self.skus, &client.region).await);
        }
        warnings
    }
}

#[async_trait]
impl PowerControl for Machines {
    async fn set_power(&self, machine: &Resource, power: Power) -> Result<(), CloudError> {
        machine::set_power(&self.client.arm, machine, power).await
    }
}
