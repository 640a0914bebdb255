//! `azure-aci`: a container group of one container for each node.

mod access;
mod blueprint;
mod container;
mod options;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use remuda_core::driver::{
    Access, Blueprint, Capabilities, CloudError, CloudKind, Create, Driver, Feature, Order, Proxy,
    Query, Resource, ResourceKind,
};
use remuda_core::spec::{Cloud, Problem};
use remuda_core::{Choices, Environment};
use schemars::JsonSchema;

use self::options::PlacementOptions;
use super::options::CloudOptions;
use super::site::Site;
use super::types::CONTAINER_GROUPS;
use super::{MACHINE, SETTLE, Settings, group, network, put_kind, subnet, surroundings, tags};

pub const KIND: CloudKind = CloudKind {
    name: "azure-aci",
    cloud_schema: CloudOptions::json_schema,
    placement_schema: PlacementOptions::json_schema,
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
    site: Site,
    environment: Environment,
}

fn open(cloud: &Cloud, environment: &Environment) -> Result<Arc<dyn Driver>, Problem> {
    let site = Site::open(KIND.name, cloud, environment)?;
    Ok(Arc::new(Containers { site, environment: environment.clone() }))
}

#[async_trait]
impl Driver for Containers {
    fn capabilities(&self) -> &'static Capabilities {
        &CAPABILITIES
    }

    fn blueprint(&self, order: &Order<'_>) -> Result<Blueprint, Problem> {
        blueprint::draw(&self.site, order)
    }

    fn choices(&self) -> Choices {
        self.site.arm.sign_in.choices()
    }

    async fn account(&self) -> Result<String, CloudError> {
        self.site.account().await
    }

    async fn list(&self, kind: &str, query: &Query) -> Result<Vec<Resource>, CloudError> {
        match kind {
            CONTAINER_GROUP => container::list(&self.site, query).await,
            _ => surroundings::list(&self.site, kind, query).await,
        }
    }

    async fn create(&self, request: &Create) -> Result<Vec<Resource>, CloudError> {
        Ok(vec![match request.part.kind {
            CONTAINER_GROUP => container::create(&self.site, request, &self.environment).await?,
            _ => surroundings::create(&self.site, request).await?,
        }])
    }

    async fn adjust(&self, resource: &Resource, wanted: &Settings) -> Result<Resource, CloudError> {
        tags::adjust(&self.site.arm, CONTAINER_GROUPS, resource, wanted).await
    }

    async fn delete(&self, kind: &str, resources: &[Resource]) -> Result<(), CloudError> {
        for resource in resources {
            match kind {
                CONTAINER_GROUP => {
                    self.site.arm.delete(&resource.id, CONTAINER_GROUPS.version).await?
                }
                _ => surroundings::delete(&self.site, kind, resource).await?,
            }
        }
        Ok(())
    }

    async fn review(&self, blueprint: &Blueprint) -> Vec<String> {
        Vec::from_iter(
            blueprint.part(MACHINE).and_then(|machine| machine.caveat).map(str::to_owned),
        )
    }

    fn proxy(&self) -> Option<&dyn Proxy> {
        Some(&self.site.arm)
    }

    fn access(&self) -> Option<&dyn Access> {
        Some(self)
    }
}
