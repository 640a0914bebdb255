//! Amazon EC2, through its Query API.

mod address;
mod api;
mod blueprint;
mod call;
mod cards;
mod credentials;
mod device;
mod error;
mod extra;
mod fabric;
mod gpu_driver;
mod group;
mod hints;
mod host;
mod image;
mod instance;
mod key_pair;
mod labels;
mod launch;
mod listing;
mod lookup;
mod mappings;
mod market;
mod options;
mod performance;
mod placement_group;
mod power;
mod prices;
mod proxy;
mod quota;
mod reservation;
mod review;
mod timer;
mod types;
mod volume;
mod wire;
mod zone;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use remuda_core::driver::{
    Attributes, Blueprint, BlueprintRequest, Capabilities, Changes, CloudError, CloudKind, Create,
    Driver, ErrorKind, Extensions, Feature, ListQuery, Power, PowerControl, Resource, ResourceKind,
};
use remuda_core::spec::{Cloud, Problem};
use remuda_core::{Choices, Environment};
use remuda_driver_kit::errors::invalid;
use remuda_driver_kit::listing::covered;
use remuda_driver_kit::ssh::{Ssh, usual_login};
use schemars::JsonSchema;

use self::api::Api;
use self::lookup::Lookups;
use self::options::{CloudOptions, PlacementOptions};

pub const KIND: CloudKind = CloudKind {
    name: "ec2",
    cloud_schema: CloudOptions::json_schema,
    placement_schema: PlacementOptions::json_schema,
    permission: |_, _| None,
    onboarding: Some(credentials::ONBOARDING),
    open,
};

const INSTANCE: &str = "instance";
const VOLUME: &str = "volume";
const ADDRESS: &str = "address";
const PLACEMENT_GROUP: &str = "placement-group";
const GROUP: &str = "security-group";
const KEY_PAIR: &str = "key-pair";

/// The part that is the instance, and the attribute that attaches an address to it.
const MACHINE: &str = "machine";

static CAPABILITIES: Capabilities = Capabilities {
    kinds: &[
        ResourceKind {
            machine: true,
            create_batch: 100,
            delete_batch: 1000,
            idempotent: true,
            implicit_children: &[VOLUME],
            ..ResourceKind::new(INSTANCE)
        },
        // Addresses come first, so as not to wait for the volumes that go with their instance.
        ResourceKind { address: true, ..ResourceKind::new(ADDRESS) },
        ResourceKind { disk: true, idempotent: true, ..ResourceKind::new(VOLUME) },
        ResourceKind { idempotent: true, ..ResourceKind::new(PLACEMENT_GROUP) },
        ResourceKind { idempotent: true, ..ResourceKind::new(GROUP) },
        ResourceKind { idempotent: true, ..ResourceKind::new(KEY_PAIR) },
    ],
    settle: Duration::from_secs(90),
    poll: Duration::from_secs(1),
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

struct Ec2 {
    api: Api,
    lookups: Lookups,
    ssh: Ssh,
    environment: Environment,
}

fn open(cloud: &Cloud, environment: &Environment) -> Result<Arc<dyn Driver>, Problem> {
    let endpoint = cloud.endpoint.as_deref().map(remuda_driver_kit::http::endpoint).transpose()?;
    let options = CloudOptions::read(&cloud.options, endpoint.is_some())?;
    let api = Api::new(options, endpoint, environment);
    let ssh = Ssh::new(environment).with_login(login);
    Ok(Arc::new(Ec2 { api, lookups: Lookups::default(), environment: environment.clone(), ssh }))
}

/// Debian's images for EC2 differ from those for other clouds. Both default images are Ubuntu.
fn login(image: &str) -> Option<&'static str> {
    let image = if image.is_empty() { "ubuntu" } else { image };
    usual_login(image).map(|login| if login == "debian" { "admin" } else { login })
}

#[async_trait]
impl Driver for Ec2 {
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
        self.api.account().await
    }

    async fn list(&self, kind: &str, query: &ListQuery) -> Result<Vec<Resource>, CloudError> {
        match kind {
            INSTANCE => {
                let mut instances = listing::filtered::<instance::Page>(&self.api, query).await?;
                fabric::add_bandwidth(&self.api, &self.lookups, &mut instances).await;
                Ok(instances)
            }
            PLACEMENT_GROUP => placement_group::list(&self.api, query).await,
            VOLUME => listing::filtered::<volume::Page>(&self.api, query).await,
            GROUP => listing::filtered::<group::Page>(&self.api, query).await,
            ADDRESS => Ok(covered(address::all(&self.api).await?, query)),
            KEY_PAIR => Ok(covered(key_pair::all(&self.api).await?, query)),
            _ => Err(no_such_kind(kind)),
        }
    }

    async fn create(&self, request: &Create) -> Result<Vec<Resource>, CloudError> {
        let Self { api, lookups, environment, .. } = self;
        let one = |resource| vec![resource];
        let made = match request.part.kind {
            INSTANCE => launch::run(api, lookups, environment, request).await,
            VOLUME => volume::create(api, request).await.map(one),
            ADDRESS => address::allocate(api, request).await.map(one),
            PLACEMENT_GROUP => placement_group::create(api, request).await.map(one),
            GROUP => group::create(api, lookups, request).await.map(one),
            KEY_PAIR => key_pair::import(api, request).await.map(one),
            kind => Err(no_such_kind(kind)),
        };
        let made = made.map_err(|error| fabric::blame(Some(&request.part.name), error));
        // What is missing here is something that the user named.
        made.map_err(|error| error::not_found_as(ErrorKind::Invalid, error))
    }

    async fn update(
        &self,
        kind: &str,
        resource: &Resource,
        changes: &Changes,
    ) -> Result<Resource, CloudError> {
        let api = &self.api;
        let updated = match kind {
            INSTANCE => instance::update(api, resource, changes).await,
            VOLUME => volume::update(api, resource, changes).await,
            ADDRESS => address::update(api, resource, &changes.attributes).await,
            GROUP => group::update(api, resource, &changes.attributes).await,
            _ => Err(invalid(format!("{} has no settings to change", resource.id))),
        };
        let part = resource.mark.as_ref().and_then(|mark| mark.part.as_deref());
        let updated = updated.map_err(|error| fabric::blame(part, error));
        // What is missing here is ours, and may be too new to show.
        updated.map_err(|error| error::not_found_as(ErrorKind::Busy, error))
    }

    async fn delete(&self, kind: &str, resources: &[Resource]) -> Result<(), CloudError> {
        if kind == INSTANCE {
            return instance::terminate(&self.api, resources).await;
        }
        for resource in resources {
            match kind {
                VOLUME => volume::delete(&self.api, resource).await?,
                ADDRESS => address::release(&self.api, resource).await?,
                PLACEMENT_GROUP => placement_group::delete(&self.api, resource).await?,
                GROUP => group::delete(&self.api, resource).await?,
                KEY_PAIR => key_pair::delete(&self.api, resource).await?,
                _ => return Err(no_such_kind(kind)),
            }
        }
        Ok(())
    }

    fn extensions(&self) -> Extensions<'_> {
        Extensions {
            power: Some(self),
            proxy: Some(&self.api),
            market: Some(self),
            fabrics: Some(self),
            review: Some(self),
            access: Some(&self.ssh),
            ..Extensions::default()
        }
    }
}

#[async_trait]
impl PowerControl for Ec2 {
    async fn set_power(&self, machine: &Resource, power: Power) -> Result<(), CloudError> {
        let asked = power::set(&self.api, machine, power).await;
        asked.map_err(|error| error::not_found_as(ErrorKind::Busy, error))
    }
}

fn no_such_kind(kind: &str) -> CloudError {
    invalid(format!("EC2 has no resources of kind `{kind}`"))
}

/// The name of a key pair or a group. EC2 refuses a second of one name, so a repeat is harmless.
fn unique_name(request: &Create) -> String {
    format!("remuda-{}-{}", request.mark.fleet, request.mark.token)
}

/// `resource` as it is after a change of one attribute.
fn with_attribute(resource: &Resource, name: &str, value: impl Into<String>) -> Resource {
    let mut changed = resource.clone();
    changed.attributes.insert(name.to_owned(), value.into());
    changed
}

/// Makes a repeat of RunInstances or CreateVolume harmless.
fn client_token(request: &Create) -> String {
    format!("remuda-{}-{}", request.mark.owner, request.mark.token)
}
