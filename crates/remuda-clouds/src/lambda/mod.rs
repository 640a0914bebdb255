//! Lambda Cloud, through version 1 of its API.

mod api;
mod blueprint;
mod instance;
mod market;
mod named;

use remuda_core::units::HumanDuration;
use remuda_driver_kit::prelude::*;

pub const KIND: CloudKind = CloudKind {
    name: "lambda",
    cloud_schema: CloudOptions::json_schema,
    placement_schema: blueprint::PlacementOptions::json_schema,
    permission: |_, _| None,
    onboarding: Some(Onboarding {
        sign_in: api::API_KEY.sign_in,
        find: |environment| Some(api::API_KEY.find(environment)?.with("region", "us-east-1")),
    }),
    open,
};

const INSTANCE: &str = "instance";
const FILESYSTEM: &str = "filesystem";
/// Both a kind and the name of its part.
const RULESET: &str = "firewall-ruleset";
const KEY: &str = "ssh-key";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CloudOptions {
    /// A region, such as us-east-1.
    region: String,
    /// An API key. Default: LAMBDA_API_KEY, or the one in ~/.lambda_cloud/lambda_keys.
    api_key: Option<Secret>,
    /// The least time between two launches. Default: 12s, which is Lambda's limit.
    launch_interval: Option<HumanDuration>,
}

struct Lambda {
    api: Rest,
    region: String,
    spacing: Duration,
    ssh: Ssh,
}

fn open(cloud: &Cloud, environment: &Environment) -> Result<Arc<dyn Driver>, Problem> {
    let CloudOptions { region, api_key, launch_interval } = decode(&cloud.options)?;
    let message = format!("`{region}` is not a region");
    require(is_plain_id(&region), "region", &message, "write it like us-east-1")?;
    let base = ending_in(endpoint(cloud.endpoint.as_deref().unwrap_or(api::URL))?, "/api/v1");
    let api = api::API_KEY.client(&api::SERVICE, base, api_key, environment);
    let region = region.to_ascii_lowercase();
    let spacing = launch_interval.map_or(Duration::from_secs(12), HumanDuration::duration);
    let ssh = Ssh::new(environment).with_login(|_| Some("ubuntu"));
    let api = api.only_in_region("/region/name", &region);
    Ok(Lambda { api, region, spacing, ssh }.into_driver())
}

impl AsRef<Rest> for Lambda {
    fn as_ref(&self) -> &Rest {
        &self.api
    }
}

#[async_trait]
impl Provider for Lambda {
    const CAPABILITIES: &Capabilities = &Capabilities {
        kinds: &[
            ResourceKind { machine: true, ..ResourceKind::new(INSTANCE) },
            ResourceKind { disk: true, idempotent: true, ..ResourceKind::new(FILESYSTEM) },
            ResourceKind::new(RULESET),
            // Lambda can take two keys of one name, and then fails every launch that names them.
            ResourceKind::new(KEY),
        ],
        settle: Duration::from_secs(90),
        // An account has about one call a second.
        poll: Duration::from_secs(5),
        billed: true,
        ssh_key: true,
        features: {
            use Feature::{Firewall, FixedVolumes, KeptVolumes, Labels, UserData, Volumes};
            &[Volumes, KeptVolumes, FixedVolumes, Firewall, Labels, UserData]
        },
    };
    const HANDLERS: Handlers<Self> = &[
        (INSTANCE, &items::<instance::Instance>()),
        (FILESYSTEM, &items::<named::Filesystem>()),
        (RULESET, &items::<named::Ruleset>()),
        (KEY, &items::<named::Key>()),
    ];

    fn blueprint(&self, request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem> {
        blueprint::build(self, request)
    }

    async fn account(&self) -> Result<String> {
        self.api.pages::<Value>(&["regions"], &[], "data").await?;
        Ok(format!("{} in {}", self.api.account_of_key()?, self.region))
    }

    fn choices(&self) -> Choices {
        api::API_KEY.choices(self.api.environment())
    }

    fn extensions(&self) -> Extensions<'_> {
        Extensions { access: Some(&self.ssh), market: Some(self), ..Extensions::default() }
    }
}
