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

use remuda_driver_kit::prelude::*;

use self::api::Api;
use self::options::{CloudOptions, PlacementOptions};

pub const KIND: CloudKind = CloudKind {
    name: "cloudbroker",
    cloud_schema: CloudOptions::json_schema,
    placement_schema: PlacementOptions::json_schema,
    permission: |_, _| None,
    onboarding: None,
    open,
};

const INSTANCE: &str = "instance";

static CAPABILITIES: Capabilities = Capabilities {
    // One create at a time, so that the first reveals a platform which drops our names.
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
}

fn open(cloud: &Cloud, environment: &Environment) -> Result<Arc<dyn Driver>, Problem> {
    let (api, ssh) = (Api::new(cloud, environment)?, Ssh::new(environment));
    Ok(CloudBroker { api, ssh }.into_driver())
}

#[async_trait]
impl Provider for CloudBroker {
    const CAPABILITIES: &Capabilities = &CAPABILITIES;
    const HANDLERS: Handlers<Self> = &[(INSTANCE, &Instances)];

    fn blueprint(&self, request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem> {
        blueprint::build(request, self.api.rest.environment())
    }

    async fn account(&self) -> Result<String> {
        instance::list(&self.api, &ListQuery::default()).await?;
        self.api.account()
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

struct Instances;

#[async_trait]
impl Handler<CloudBroker> for Instances {
    async fn list(&self, cloud: &CloudBroker, query: &ListQuery) -> Result<Vec<Resource>> {
        instance::list(&cloud.api, query).await
    }

    async fn create(&self, cloud: &CloudBroker, request: &Create) -> Result<Vec<Resource>> {
        Ok(vec![instance::create(&cloud.api, request, cloud.api.rest.environment()).await?])
    }

    /// The one attribute is the ports.
    async fn update(&self, _: &CloudBroker, _: &Resource, _: &Changes) -> Result<Resource> {
        Err(invalid(
            "CloudBroker cannot change the ports of an instance. Change `ports` back, or scale \
             the pool to 0 and up again",
        ))
    }

    async fn delete(&self, cloud: &CloudBroker, instance: &Resource) -> Result<()> {
        instance::stop(&cloud.api, instance).await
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
