//! OpenStack: Nova, Neutron and Cinder, with Blazar for sites that reserve.

mod address;
mod api;
mod attachment;
mod bare_metal;
mod blueprint;
mod catalog;
mod error;
mod grants;
mod group;
mod image;
mod key_pair;
mod keystone;
mod launch;
mod lease;
mod listing;
mod lookup;
mod market;
mod options;
mod power;
mod profile;
mod proxy;
mod review;
mod server;
mod suggest;
mod volume;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use remuda_core::driver::{
    Attributes, Blueprint, BlueprintRequest, Capabilities, Changes, CloudError, CloudKind, Create,
    Drift, Driver, Extensions, Feature, Found, ListQuery, Onboarding, Power, PowerControl,
    Resource, ResourceKind,
};
use remuda_core::spec::{Cloud, Options, Placement, Problem};
use remuda_core::{Choices, Environment, Timestamp};
use remuda_driver_kit::errors::{denied, invalid};
use remuda_driver_kit::ssh::{Ssh, usual_login};
use schemars::JsonSchema;

use self::api::Api;
use self::group::{GROUPS, Group};
use self::key_pair::{KEY_PAIRS, KeyPair};
use self::lease::{LEASES, Lease};
use self::listing::resources;
use self::options::{CloudOptions, PlacementOptions};
use self::volume::Volume;

pub const KIND: CloudKind = CloudKind {
    name: "openstack",
    cloud_schema: CloudOptions::json_schema,
    placement_schema: PlacementOptions::json_schema,
    permission: |_, _| None,
    onboarding: Some(ONBOARDING),
    open,
};

const SERVER: &str = "server";
const VOLUME: &str = "volume";
const ADDRESS: &str = "floating-ip";
const CLAIM: &str = "floating-ip-claim";
const LEASE: &str = "lease";
const GROUP: &str = "security-group";
const KEY_PAIR: &str = "key-pair";

/// The part that is the server, and the attribute that attaches an address to it.
const MACHINE: &str = "machine";

static CAPABILITIES: Capabilities = Capabilities {
    kinds: &[
        ResourceKind { machine: true, ..ResourceKind::new(SERVER) },
        ResourceKind { disk: true, ..ResourceKind::new(VOLUME) },
        ResourceKind { address: true, ..ResourceKind::new(ADDRESS) },
        // Neutron lets two claims through at once, and the later one stands.
        ResourceKind {
            address: true,
            serial: true,
            confirm_after: Duration::from_secs(5),
            ..ResourceKind::new(CLAIM)
        },
        // Blazar grants the same host to two requests at once.
        ResourceKind { serial: true, ..ResourceKind::new(LEASE) },
        ResourceKind::new(GROUP),
        ResourceKind { idempotent: true, ..ResourceKind::new(KEY_PAIR) },
    ],
    // Listings do not lag, but a request can wait this long in a service's queue.
    settle: Duration::from_secs(120),
    poll: Duration::from_secs(1),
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

struct OpenStack {
    api: Api,
    recent: lookup::Recent,
    /// The names in the cloud's `types`.
    stated_types: Vec<String>,
    environment: Environment,
    ssh: Ssh,
}

fn open(cloud: &Cloud, environment: &Environment) -> Result<Arc<dyn Driver>, Problem> {
    cloud.endpoint.as_deref().map(remuda_driver_kit::http::endpoint).transpose()?;
    let options = CloudOptions::read(&cloud.options)?;
    let api = Api::new(options, cloud.endpoint.clone(), environment.clone());
    Ok(Arc::new(OpenStack {
        api,
        recent: Default::default(),
        stated_types: cloud.types.keys().cloned().collect(),
        environment: environment.clone(),
        ssh: Ssh::new(environment).with_login(login),
    }))
}

/// The default image is Chameleon's.
fn login(image: &str) -> Option<&'static str> {
    if image.is_empty() { Some("cc") } else { usual_login(image) }
}

const ONBOARDING: Onboarding = Onboarding {
    sign_in: "source the site's openrc file, or set OS_CLOUD to an entry of clouds.yaml",
    find: |environment| {
        let found = Found::among(environment, &["OS_CLOUD", "OS_AUTH_URL"], &[])?;
        Some(Found { keys: ambient(None, environment)?.1.options, ..found })
    },
};

/// The entry of clouds.yaml that has this name, or else the site that the variables lead to.
pub fn ambient(name: Option<&str>, environment: &Environment) -> Option<(String, Cloud)> {
    let entry = name.or(environment.var("OS_CLOUD"));
    let name = entry.or(environment.var("OS_AUTH_URL").map(|_| KIND.name))?;
    let options = Options::from_iter(entry.map(|entry| ("cloud".to_owned(), entry.into())));
    Some((name.to_owned(), Cloud { kind: KIND.name.to_owned(), options, ..Cloud::default() }))
}

impl OpenStack {
    fn shown(&self, time: Timestamp) -> String {
        time.shown_in(&self.environment.time_zone())
    }
}

#[async_trait]
impl Driver for OpenStack {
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
        Ok(self.api.session().await?.account())
    }

    async fn list(&self, kind: &str, query: &ListQuery) -> Result<Vec<Resource>, CloudError> {
        let api = &self.api;
        match kind {
            SERVER => server::list(api, query).await,
            VOLUME => resources::<Volume>(api, &volume::listing(query), query).await,
            ADDRESS | CLAIM => address::list(api, kind, query).await,
            LEASE => resources::<Lease>(api, &LEASES.get(&[]), query).await,
            GROUP => {
                resources::<Group>(api, &listing::in_project(api, &GROUPS).await?, query).await
            }
            KEY_PAIR => resources::<KeyPair>(api, &KEY_PAIRS.get(&[]), query).await,
            _ => Err(no_such_kind(kind)),
        }
    }

    async fn create(&self, request: &Create) -> Result<Vec<Resource>, CloudError> {
        let made = match request.part.kind {
            SERVER => launch::create(self, request).await,
            VOLUME => volume::create(self, request).await,
            ADDRESS => address::allocate(self, request).await,
            CLAIM => address::claim(self, request).await,
            LEASE => lease::create(self, request).await,
            GROUP => group::create(&self.api, request).await,
            KEY_PAIR => key_pair::import(&self.api, request).await,
            kind => Err(no_such_kind(kind)),
        };
        Ok(vec![made?])
    }

    async fn update(
        &self,
        kind: &str,
        resource: &Resource,
        changes: &Changes,
    ) -> Result<Resource, CloudError> {
        let (api, id, wanted) = (&self.api, &resource.id, &changes.attributes);
        match kind {
            SERVER => server::update(api, id, wanted).await,
            VOLUME => volume::update(api, resource, changes).await,
            ADDRESS | CLAIM => address::update(api, resource, wanted).await,
            LEASE => lease::update(api, id, changes).await,
            GROUP => group::update(api, id, wanted).await,
            _ => Err(invalid(format!("{id} has no settings to change"))),
        }
    }

    async fn delete(&self, kind: &str, resources: &[Resource]) -> Result<(), CloudError> {
        let api = &self.api;
        for resource @ Resource { id, .. } in resources {
            match kind {
                SERVER => server::delete(api, resource).await?,
                VOLUME => volume::delete(api, id).await?,
                ADDRESS | CLAIM => address::delete(api, resource).await?,
                LEASE => lease::delete(api, id).await?,
                GROUP => api.execute(&GROUPS.delete(&[id])).await?,
                KEY_PAIR => api.execute(&KEY_PAIRS.delete(&[id])).await?,
                _ => return Err(no_such_kind(kind)),
            }
        }
        Ok(())
    }

    fn extensions(&self) -> Extensions<'_> {
        Extensions {
            drift: Some(self),
            power: Some(self),
            proxy: Some(&self.api),
            market: Some(self),
            leases: Some(self),
            review: Some(self),
            access: Some(&self.ssh),
            ..Extensions::default()
        }
    }
}

impl Drift for OpenStack {
    fn drift_fields(&self, placement: &Placement) -> Placement {
        let mut placement = placement.clone();
        if let Some(serde_json::Value::Object(lease)) = placement.options.get_mut(LEASE) {
            lease.retain(|key, _| !["name", "length", "end", "renew"].contains(&key.as_str()));
        }
        placement
    }
}

#[async_trait]
impl PowerControl for OpenStack {
    async fn set_power(&self, machine: &Resource, power: Power) -> Result<(), CloudError> {
        power::set(&self.api, &machine.id, power).await
    }
}

fn no_such_kind(kind: &str) -> CloudError {
    invalid(format!("OpenStack has no resources of kind `{kind}`"))
}
