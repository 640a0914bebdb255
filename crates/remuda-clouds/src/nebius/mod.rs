//! Nebius AI Cloud, through the REST form of its gRPC API.

mod address;
mod api;
mod blueprint;
mod cluster;
mod credentials;
mod disk;
mod errors;
mod group;
mod instance;
mod launch;
mod machine_type;
mod market;
mod options;
mod power;
mod subnet;

use remuda_driver_kit::prelude::*;

use self::api::Api;
use self::options::{CloudOptions, PlacementOptions};

pub const KIND: CloudKind = CloudKind {
    name: "nebius",
    cloud_schema: CloudOptions::json_schema,
    placement_schema: PlacementOptions::json_schema,
    permission: |_, _| None,
    onboarding: Some(Onboarding { sign_in: credentials::SIGN_IN, find: credentials::find }),
    open,
};

const INSTANCE: &str = "instance";
const DISK: &str = "disk";
const ADDRESS: &str = "allocation";
const CLUSTER: &str = "gpu-cluster";
const GROUP: &str = "security-group";

static CAPABILITIES: Capabilities = Capabilities {
    kinds: &[
        ResourceKind { machine: true, implicit_children: &[DISK], ..named(INSTANCE) },
        ResourceKind { disk: true, ..named(DISK) },
        ResourceKind { address: true, ..named(ADDRESS) },
        named(CLUSTER),
        named(GROUP),
    ],
    settle: Duration::from_secs(60),
    poll: Duration::from_secs(3),
    billed: true,
    ssh_key: true,
    // No `LiveVolumes`: a guest sees a disk's new size only after a restart.
    features: &[
        Feature::Volumes,
        Feature::KeptVolumes,
        Feature::StaticIp,
        Feature::Firewall,
        Feature::Spot,
        Feature::Labels,
        Feature::UserData,
    ],
};

/// A kind whose names are unique in a project. Ours hold the token, so a repeat makes nothing.
const fn named(name: &'static str) -> ResourceKind {
    ResourceKind { idempotent: true, ..ResourceKind::new(name) }
}

struct Nebius {
    api: Api,
    options: CloudOptions,
    ssh: Ssh,
}

fn open(cloud: &Cloud, environment: &Environment) -> Result<Arc<dyn Driver>, Problem> {
    let options = CloudOptions::read(&cloud.options)?;
    let own_endpoint = cloud.endpoint.as_deref().map(endpoint).transpose()?;
    let base = own_endpoint.clone().map_or_else(|| endpoint(api::URL), Ok)?;
    let own = options.clone();
    let rest = Rest::new(&api::SERVICE, environment, move |environment| {
        let credential = credentials::credential(&own, own_endpoint.as_ref(), environment)?;
        Ok(Session { base: base.clone(), credential })
    });
    let api = Api { rest, project: options.project.clone() };
    let ssh = Ssh::new(environment).with_login(|_| Some(launch::LOGIN));
    Ok(Nebius { api, options, ssh }.into_driver())
}

#[async_trait]
impl Provider for Nebius {
    const CAPABILITIES: &Capabilities = &CAPABILITIES;
    const HANDLERS: Handlers<Self> = &[
        (INSTANCE, &instance::Instances),
        (DISK, &disk::Disks),
        (ADDRESS, &address::Addresses),
        (CLUSTER, &cluster::Clusters),
        (GROUP, &group::Groups),
    ];

    fn blueprint(&self, request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem> {
        blueprint::build(request, self.api.rest.environment())
    }

    /// A project is of one region, so its id names both.
    async fn account(&self) -> Result<String> {
        self.api.project().await.map(|_| self.api.project.clone())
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
