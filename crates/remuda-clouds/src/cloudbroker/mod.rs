//! The CloudBroker Platform, through its XML API. Experimental: the API is known from two old
//! clients only.

mod api;
mod blueprint;
mod error;
mod instance;
mod market;
mod options;
mod proxy;
mod xml;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use remuda_core::Environment;
use remuda_core::driver::{
    Billing, Blueprint, BlueprintRequest, Capabilities, Changes, CloudError, CloudKind, Create,
    Driver, ErrorKind, Extensions, Feature, ListQuery, Resource, ResourceKind, Review,
};
use remuda_core::spec::{Cloud, Problem};
use remuda_driver_kit::errors::invalid;
use remuda_driver_kit::ssh::Ssh;
use schemars::JsonSchema;

use self::api::Api;
use self::options::{CloudOptions, PlacementOptions};

pub const KIND: CloudKind = CloudKind {
    name: "cloudbroker",
    cloud_schema: CloudOptions::json_schema,
    placement_schema: PlacementOptions::json_schema,
    permission: |_, _| None,
    open,
};

const INSTANCE: &str = "instance";

static CAPABILITIES: Capabilities = Capabilities {
    // One at a time, so that a platform which drops our names is found out by the first.
    kinds: &[ResourceKind { machine: true, serial: true, ..ResourceKind::new(INSTANCE) }],
    settle: Duration::from_secs(120),
    poll: Duration::from_secs(2),
    billed: true,
    ssh_key: true,
    features: &[Feature::Firewall, Feature::UserData],
};

struct CloudBroker {
    api: Api,
    ssh: Ssh,
    environment: Environment,
}

fn open(cloud: &Cloud, environment: &Environment) -> Result<Arc<dyn Driver>, Problem> {
    let (api, ssh) = (Api::new(cloud, environment)?, Ssh::new(environment));
    Ok(Arc::new(CloudBroker { api, ssh, environment: environment.clone() }))
}

#[async_trait]
impl Driver for CloudBroker {
    fn capabilities(&self) -> &'static Capabilities {
        &CAPABILITIES
    }

    fn blueprint(&self, request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem> {
        blueprint::build(request, &self.environment)
    }

    async fn account(&self) -> Result<String, CloudError> {
        instance::list(&self.api, &ListQuery::default()).await?;
        self.api.account()
    }

    async fn list(&self, _kind: &str, query: &ListQuery) -> Result<Vec<Resource>, CloudError> {
        instance::list(&self.api, query).await
    }

    async fn create(&self, request: &Create) -> Result<Vec<Resource>, CloudError> {
        Ok(vec![instance::create(&self.api, request, &self.environment).await?])
    }

    /// The one attribute is the ports.
    async fn update(
        &self,
        _kind: &str,
        _resource: &Resource,
        _changes: &Changes,
    ) -> Result<Resource, CloudError> {
        Err(invalid(
            "CloudBroker cannot change the ports of an instance. Change `ports` back, or scale \
             the pool to 0 and up again",
        ))
    }

    async fn delete(&self, _kind: &str, resources: &[Resource]) -> Result<(), CloudError> {
        for resource in resources {
            instance::stop(&self.api, resource).await?;
        }
        Ok(())
    }

    fn extensions(&self) -> Extensions<'_> {
        Extensions {
            review: Some(self),
            billing: Some(self),
            proxy: Some(&self.api),
            market: Some(self),
            access: Some(&self.ssh),
            ..Extensions::default()
        }
    }
}

#[async_trait]
impl Review for CloudBroker {
    async fn review(&self, _blueprint: &Blueprint) -> Vec<String> {
        let warning = "the cloudbroker driver is experimental and has met no real platform; \
                       after `down`, look in the platform's console for instances that still run";
        vec![warning.to_owned()]
    }
}

#[async_trait]
impl Billing for CloudBroker {
    async fn charged(&self, machine: &str) -> Option<f64> {
        instance::charged(&self.api, machine).await
    }
}

fn unreadable(why: &str) -> CloudError {
    CloudError::new(ErrorKind::Unknown, format!("cannot read CloudBroker's reply: {why}"))
}

/// The first `bytes` of the text's SHA-256, in hexadecimal.
fn digest(text: &str, bytes: usize) -> String {
    let hash = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
    hash.as_ref().iter().take(bytes).map(|byte| format!("{byte:02x}")).collect()
}
