//! `azure-aci`: a container group of one container for each node.

mod access;
mod blueprint;
mod container;
mod options;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use remuda_core::driver::{
    Blueprint, BlueprintRequest, Capabilities, Changes, CloudError, CloudKind, Create, Driver,
    Extensions, Feature, ListQuery, Permission, RequiredPermission, Resource, ResourceKind, Review,
};
use remuda_core::spec::{Cloud, Placement, Pool, Problem, PublicIp, Ready};
use remuda_core::{Choices, Environment};
use schemars::JsonSchema;

use self::options::PlacementOptions;
use super::client::RegionClient;
use super::options::CloudOptions;
use super::types::CONTAINER_GROUPS;
use super::{MACHINE, SETTLE, group, network, permissions, put_kind, shared, subnet, tags};

pub const KIND: CloudKind = CloudKind {
    name: "azure-aci",
    cloud_schema: CloudOptions::json_schema,
    placement_schema: PlacementOptions::json_schema,
    permission,
    onboarding: None,
    open,
};

const CONTAINER_GROUP: &str = "container-group";

static CAPABILITIES: Capabilities = Capabilities {
    kinds: &[
        ResourceKind { machine: true, ..put_kind(CONTAINER_GROUP) },
        subnet::KIND,
        network::KIND,
        group::KIND,
    ],
    settle: SETTLE,
    poll: Duration::from_secs(3),
    billed: true,
    ssh_key: false,
    features: &[Feature::Firewall, Feature::Spot, Feature::Labels, Feature::Env],
};

struct Containers {
    client: RegionClient,
    environment: Environment,
}

/// A container group is checked from here, where its private address may be another host's.
fn permission(pool: &Pool, _: &Placement) -> Option<RequiredPermission> {
    let is_checked = matches!(pool.ready, Ready::Port(_) | Ready::Http(_));
    (is_checked && pool.public_ip == PublicIp::None)
        .then_some(Permission::Hosts.because_of("cloud"))
}

fn open(cloud: &Cloud, environment: &Environment) -> Result<Arc<dyn Driver>, Problem> {
    let client = RegionClient::open(KIND.name, cloud, environment)?;
    Ok(Arc::new(Containers { client, environment: environment.clone() }))
}

#[async_trait]
impl Driver for Containers {
    fn capabilities(&self) -> &'static Capabilities {
        &CAPABILITIES
    }

    fn blueprint(&self, request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem> {
        blueprint::build(&self.client, request)
    }

    fn choices(&self) -> Choices {
        self.client.arm.sign_in.choices()
    }

    async fn account(&self) -> Result<String, CloudError> {
        self.client.account().await
    }

    async fn list(&self, kind: &str, query: &ListQuery) -> Result<Vec<Resource>, CloudError> {
        match kind {
            CONTAINER_GROUP => container::list(&self.client, query).await,
            _ => shared::list(&self.client, kind, query).await,
        }
    }

    async fn create(&self, request: &Create) -> Result<Vec<Resource>, CloudError> {
        Ok(vec![match request.part.kind {
            CONTAINER_GROUP => container::create(&self.client, request, &self.environment).await?,
            _ => shared::create(&self.client, request).await?,
        }])
    }

    async fn update(
        &self,
        _kind: &str,
        resource: &Resource,
        changes: &Changes,
    ) -> Result<Resource, CloudError> {
        tags::update(&self.client.arm, CONTAINER_GROUPS, resource, &changes.attributes).await
    }

    async fn delete(&self, kind: &str, resources: &[Resource]) -> Result<(), CloudError> {
        for resource in resources {
            match kind {
                CONTAINER_GROUP => {
                    self.client.arm.delete(&resource.id, CONTAINER_GROUPS.version).await?
                }
                _ => shared::delete(&self.client, kind, resource).await?,
            }
        }
        Ok(())
    }

    fn extensions(&self) -> Extensions<'_> {
        Extensions {
            review: Some(self),
            proxy: Some(&self.client.arm),
            access: Some(self),
            ..Extensions::default()
        }
    }
}

#[async_trait]
impl Review for Containers {
    async fn review(&self, blueprint: &Blueprint) -> Vec<String> {
        let types = [CONTAINER_GROUPS.name];
        let mut warnings = permissions::review(&self.client, &types, blueprint).await;
        warnings.extend(blueprint.part(MACHINE).and_then(|it| it.caveat).map(str::to_owned));
        warnings
    }
}
