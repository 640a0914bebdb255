//! DigitalOcean, through version 2 of its API.

mod address;
mod api;
mod blueprint;
mod credentials;
mod droplet;
mod firewall;
mod image;
mod key;
mod launch;
mod market;
mod options;
mod power;
mod review;
mod tag;
mod volume;

use remuda_driver_kit::prelude::*;
use tokio::sync::OnceCell;

use self::options::{CloudOptions, PlacementOptions};

pub const KIND: CloudKind = CloudKind {
    name: "digitalocean",
    cloud_schema: CloudOptions::json_schema,
    placement_schema: PlacementOptions::json_schema,
    permission: |_, _| None,
    onboarding: Some(credentials::ONBOARDING),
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
        ResourceKind { address: true, marked: false, ..tagged(ADDRESS) },
        ResourceKind { machine: true, create_batch: 10, ..tagged(DROPLET) },
        ResourceKind { disk: true, idempotent: true, ..tagged(VOLUME) },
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

/// A kind whose create also makes tags, which outlive it.
const fn tagged(name: &'static str) -> ResourceKind {
    ResourceKind { implicit_children: &[TAG], ..ResourceKind::new(name) }
}

struct DigitalOcean {
    api: Rest,
    options: CloudOptions,
    /// What the API's URL takes from the environment.
    endpoint: Variables,
    /// The account's SSH keys, which DigitalOcean lists only ten times a minute.
    keys: OnceCell<Vec<key::Key>>,
    ssh: Ssh,
}

fn open(cloud: &Cloud, environment: &Environment) -> Result<Arc<dyn Driver>, Problem> {
    let options = CloudOptions::read(&cloud.options)?;
    let (base, endpoint) = endpoint_of(cloud, "DIGITALOCEAN_API_URL", api::URL, environment)?;
    let base = ending_in(base, "/v2");
    let own = options.clone();
    let api = Rest::new(&api::SERVICE, environment, move |environment| {
        Ok(Session { base: base.clone(), credential: credentials::token(&own, environment)? })
    });
    let api = api.only_in_region("/region/slug", &options.region);
    let ssh = Ssh::new(environment).with_login(|_| Some(launch::LOGIN));
    Ok(DigitalOcean { api, options, endpoint, keys: OnceCell::new(), ssh }.into_driver())
}

impl AsRef<Rest> for DigitalOcean {
    fn as_ref(&self) -> &Rest {
        &self.api
    }
}

#[async_trait]
impl Provider for DigitalOcean {
    const CAPABILITIES: &Capabilities = &CAPABILITIES;
    const HANDLERS: Handlers<Self> = &[
        (ADDRESS, &items::<address::Address>()),
        (DROPLET, &items::<droplet::Droplet>()),
        (VOLUME, &items::<volume::Volume>()),
        (FIREWALL, &items::<firewall::Firewall>()),
        (KEY, &items::<key::Key>()),
        (TAG, &items::<tag::Tag>()),
    ];

    fn blueprint(&self, request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem> {
        blueprint::build(&self.api, request)
    }

    /// Resources belong to the team, whichever member's token reaches them.
    async fn account(&self) -> Result<String> {
        let account = &self.api.get(&["account"], &[]).await?["account"];
        let user: String = self.api.field(account, "uuid")?;
        let owner = account["team"]["uuid"].as_str().unwrap_or(&user);
        Ok(format!("{}/{}", excerpt(owner), self.options.region))
    }

    fn choices(&self) -> Choices {
        let sign_in = credentials::choices(&self.options, self.api.environment());
        Choices { endpoint: self.endpoint.clone(), sign_in, ..Choices::default() }
    }

    fn extensions(&self) -> Extensions<'_> {
        Extensions {
            access: Some(&self.ssh),
            market: Some(self),
            power: Some(self),
            review: Some(self),
            proxy: Some(&self.api),
            ..Extensions::default()
        }
    }
}
