//! DigitalOcean, through version 2 of its API.

mod action;
mod address;
mod allowance;
mod api;
mod blueprint;
mod catalogue;
mod credentials;
mod droplet;
mod error;
mod firewall;
mod key;
mod labels;
mod launch;
mod listing;
mod market;
mod options;
mod proxy;
mod tag;
mod volume;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use remuda_core::driver::{
    Blueprint, BlueprintRequest, Capabilities, Changes, CloudError, CloudKind, Create, Driver,
    Extensions, Feature, ListQuery, Power, PowerControl, Resource, ResourceKind, Review,
};
use remuda_core::spec::{Cloud, Problem};
use remuda_core::{Choices, Environment};
use remuda_driver_kit::errors::invalid;
use remuda_driver_kit::ssh::Ssh;
use schemars::JsonSchema;

use self::api::Api;
use self::options::{CloudOptions, PlacementOptions};

pub const KIND: CloudKind = CloudKind {
    name: "digitalocean",
    cloud_schema: CloudOptions::json_schema,
    placement_schema: PlacementOptions::json_schema,
    permission: |_, _| None,
    open,
};

const ADDRESS: &str = "reserved-ip";
const DROPLET: &str = "droplet";
const VOLUME: &str = "volume";
const FIREWALL: &str = "firewall";
const KEY: &str = "ssh-key";
const TAG: &str = "tag";

/// The part that is the droplet, and the attribute that attaches something to it.
const MACHINE: &str = "machine";
/// The parts that are tags for a firewall to select droplets by, and the attributes that name them.
const IN_FLEET: &str = "in-fleet";
const IN_POOL: &str = "in-pool";

static CAPABILITIES: Capabilities = Capabilities {
    kinds: &[
        ResourceKind {
            address: true,
            marked: false,
            implicit_children: &[TAG],
            ..ResourceKind::new(ADDRESS)
        },
        ResourceKind {
            machine: true,
            create_batch: 10,
            implicit_children: &[TAG],
            ..ResourceKind::new(DROPLET)
        },
        ResourceKind {
            disk: true,
            idempotent: true,
            implicit_children: &[TAG],
            ..ResourceKind::new(VOLUME)
        },
        ResourceKind::new(FIREWALL),
        ResourceKind { idempotent: true, ..ResourceKind::new(KEY) },
        ResourceKind { idempotent: true, free: true, ..ResourceKind::new(TAG) },
    ],
    // A droplet's tags are applied after it is created.
    settle: Duration::from_secs(90),
    // A listing of droplets takes up to three of the 83 calls a minute that a token can keep up.
    poll: Duration::from_secs(3),
    billed: true,
    ssh_key: true,
    features: &[
        Feature::Volumes,
        Feature::KeptVolumes,
        Feature::LiveVolumes,
        Feature::StaticIp,
        Feature::Firewall,
        Feature::Labels,
        Feature::UserData,
    ],
};

type Attributes = BTreeMap<String, String>;

struct DigitalOcean {
    api: Api,
    account_keys: key::AccountKeys,
    ssh: Ssh,
    environment: Environment,
}

fn open(cloud: &Cloud, environment: &Environment) -> Result<Arc<dyn Driver>, Problem> {
    let options = CloudOptions::read(&cloud.options)?;
    Ok(Arc::new(DigitalOcean {
        api: Api::new(options, cloud.endpoint.as_deref(), environment)?,
        account_keys: key::AccountKeys::default(),
        ssh: Ssh::new(environment).with_login(|_| Some(launch::LOGIN)),
        environment: environment.clone(),
    }))
}

#[async_trait]
impl Driver for DigitalOcean {
    fn capabilities(&self) -> &'static Capabilities {
        &CAPABILITIES
    }

    fn blueprint(&self, request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem> {
        blueprint::build(request, &self.environment)
    }

    fn choices(&self) -> Choices {
        self.api.choices()
    }

    async fn account(&self) -> Result<String, CloudError> {
        catalogue::account(&self.api).await
    }

    async fn list(&self, kind: &str, query: &ListQuery) -> Result<Vec<Resource>, CloudError> {
        let api = &self.api;
        match kind {
            ADDRESS => address::list(api, query).await,
            DROPLET => droplet::list(api, query).await,
            VOLUME => listing::covered::<volume::Volume>(api, query).await,
            FIREWALL => listing::covered::<firewall::Firewall>(api, query).await,
            KEY => listing::covered::<key::Key>(api, query).await,
            TAG => listing::covered::<tag::Tag>(api, query).await,
            _ => Err(no_such_kind(kind)),
        }
    }

    async fn create(&self, request: &Create) -> Result<Vec<Resource>, CloudError> {
        let Self { api, account_keys, environment, .. } = self;
        let one = |resource| vec![resource];
        match request.part.kind {
            ADDRESS => address::create(api, request).await.map(one),
            DROPLET => launch::run(api, account_keys, environment, request).await,
            VOLUME => volume::create(api, request).await.map(one),
            FIREWALL => firewall::create(api, request).await.map(one),
            KEY => key::upload(api, request).await.map(one),
            TAG => tag::create(api, request).await.map(one),
            kind => Err(no_such_kind(kind)),
        }
    }

    async fn update(
        &self,
        kind: &str,
        resource: &Resource,
        changes: &Changes,
    ) -> Result<Resource, CloudError> {
        let (api, wanted) = (&self.api, &changes.attributes);
        match kind {
            ADDRESS => address::update(api, resource, wanted).await,
            DROPLET => labels::update(api, resource, wanted).await,
            VOLUME => volume::update(api, resource, changes).await,
            FIREWALL => firewall::update(api, resource, wanted).await,
            _ => Err(invalid(format!("{} has no settings to change", resource.id))),
        }
    }

    async fn delete(&self, kind: &str, resources: &[Resource]) -> Result<(), CloudError> {
        let api = &self.api;
        for resource in resources {
            match kind {
                ADDRESS => api.delete_attached::<address::Address>(resource, "unassign").await?,
                DROPLET => api.delete::<droplet::Droplet>(&resource.id).await?,
                VOLUME => api.delete_attached::<volume::Volume>(resource, "detach").await?,
                FIREWALL => firewall::delete(api, resource).await?,
                KEY => api.delete::<key::Key>(&resource.id).await?,
                TAG => tag::delete(api, resource).await?,
                _ => return Err(no_such_kind(kind)),
            }
        }
        Ok(())
    }

    fn extensions(&self) -> Extensions<'_> {
        Extensions {
            power: Some(self),
            review: Some(self),
            proxy: Some(&self.api),
            market: Some(self),
            access: Some(&self.ssh),
            ..Extensions::default()
        }
    }
}

#[async_trait]
impl PowerControl for DigitalOcean {
    async fn set_power(&self, machine: &Resource, power: Power) -> Result<(), CloudError> {
        droplet::set_power(&self.api, &machine.id, power).await
    }
}

#[async_trait]
impl Review for DigitalOcean {
    async fn review(&self, blueprint: &Blueprint) -> Vec<String> {
        match blueprint.part(MACHINE).and_then(|machine| machine.params().ok()) {
            Some(launch) => catalogue::review(&self.api, &self.account_keys, &launch).await,
            None => Vec::new(),
        }
    }
}

fn no_such_kind(kind: &str) -> CloudError {
    invalid(format!("DigitalOcean has no resources of kind `{kind}`"))
}

/// The resource of a part that a create `needs`.
fn input<'r>(request: &'r Create, part: &str) -> Result<&'r Resource, CloudError> {
    request.inputs.get(part).ok_or_else(|| invalid(format!("the part `{part}` does not exist")))
}

/// A droplet's id, as requests spell it.
fn droplet_number(id: &str) -> Result<u64, CloudError> {
    id.parse().map_err(|_| invalid(format!("`{id}` is not the id of a droplet")))
}

/// `resource`, showing the droplet that it is attached to.
fn attached(mut resource: Resource, droplet: Option<u64>) -> Resource {
    resource.attached_to = droplet.map(|id| id.to_string());
    resource.attributes.extend(droplet.map(|id| (MACHINE.to_owned(), id.to_string())));
    resource
}
