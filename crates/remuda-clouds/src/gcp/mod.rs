//! Google Compute Engine.

mod address;
mod api;
mod blueprint;
mod credentials;
mod disk;
mod errors;
mod fabric;
mod firewall;
mod instance;
mod launch;
mod machine_type;
mod market;
mod operation;
mod options;
mod power;
mod prices;
mod timer;
mod zone;

use remuda_driver_kit::prelude::*;

use self::api::Api;
use self::options::{CloudOptions, PlacementOptions};

pub const KIND: CloudKind = CloudKind {
    name: "gcp",
    cloud_schema: CloudOptions::json_schema,
    placement_schema: PlacementOptions::json_schema,
    permission: |_, _| None,
    onboarding: Some(Onboarding { sign_in: credentials::SIGN_IN, find: credentials::find }),
    open,
};

/// The cloud as a message names it.
const NAME: &str = "Google Cloud";
/// The name of an instance's part.
const MACHINE: &str = "machine";

const INSTANCE: &str = "instance";
const DISK: &str = "disk";
const ADDRESS: &str = "address";
const POLICY: &str = "resource-policy";
const SUBNET: &str = "subnetwork";
const NETWORK: &str = "network";
const FIREWALL: &str = "firewall";

static CAPABILITIES: Capabilities = Capabilities {
    kinds: &[
        ResourceKind { machine: true, implicit_children: &[DISK], ..named(INSTANCE) },
        ResourceKind { disk: true, ..named(DISK) },
        ResourceKind { address: true, ..named(ADDRESS) },
        named(POLICY),
        named(SUBNET),
        named(NETWORK),
        named(FIREWALL),
    ],
    settle: Duration::from_secs(120),
    poll: Duration::from_secs(3),
    billed: true,
    ssh_key: true,
    features: &[
        Feature::Volumes,
        Feature::KeptVolumes,
        Feature::LiveVolumes,
        Feature::StaticIp,
        Feature::Firewall,
        Feature::Spot,
        Feature::Labels,
        Feature::UserData,
    ],
};

/// A kind whose name and request id hold the token, so that a repeat makes nothing.
const fn named(name: &'static str) -> ResourceKind {
    ResourceKind { idempotent: true, ..ResourceKind::new(name) }
}

struct Gcp {
    api: Api,
    billing: Rest,
    zones: zone::Sellers,
    options: CloudOptions,
    ssh: Ssh,
}

fn open(cloud: &Cloud, environment: &Environment) -> Result<Arc<dyn Driver>, Problem> {
    let options = CloudOptions::read(&cloud.options)?;
    let own_endpoint = cloud.endpoint.as_deref().map(endpoint).transpose()?;
    let client = |service, usual: &str| -> Result<Rest, Problem> {
        let base = own_endpoint.clone().map_or_else(|| endpoint(usual), Ok)?;
        let (options, own_endpoint) = (options.clone(), own_endpoint.clone());
        Ok(Rest::new(service, environment, move |environment| {
            let credential = credentials::credential(&options, own_endpoint.as_ref(), environment)?;
            Ok(Session { base: base.clone(), credential })
        }))
    };
    let api = Api::new(client(&api::SERVICE, api::URL)?, &options);
    let billing = client(&prices::SERVICE, prices::URL)?;
    let ssh = Ssh::new(environment).with_login(|_| Some(launch::LOGIN));
    Ok(Gcp { api, billing, zones: zone::Sellers::default(), options, ssh }.into_driver())
}

#[async_trait]
impl Provider for Gcp {
    const CAPABILITIES: &Capabilities = &CAPABILITIES;
    const HANDLERS: Handlers<Self> = &[
        (INSTANCE, &instance::Instances),
        (DISK, &disk::Disks),
        (ADDRESS, &address::Addresses),
        (POLICY, &fabric::Policies),
        (SUBNET, &fabric::Subnets),
        (NETWORK, &fabric::Networks),
        (FIREWALL, &firewall::Firewalls),
    ];

    fn blueprint(&self, request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem> {
        blueprint::build(request, self.api.rest.environment())
    }

    async fn account(&self) -> Result<String> {
        self.api.read_zones().await?;
        Ok(format!("{} in {}", self.api.project, self.api.region))
    }

    fn choices(&self) -> Choices {
        let sign_in = credentials::choices(&self.options, self.api.rest.environment());
        Choices { sign_in, ..Choices::default() }
    }

    fn extensions(&self) -> Extensions<'_> {
        Extensions {
            access: Some(&self.ssh),
            market: Some(self),
            fabrics: Some(self),
            power: Some(self),
            ..Extensions::default()
        }
    }
}
