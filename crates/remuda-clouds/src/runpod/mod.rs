//! RunPod, through version 2 of its REST API. A node is a pod: one container on a shared host.

mod blueprint;
mod market;
mod pod;
mod volume;

use remuda_driver_kit::http::is_plain_id;
use remuda_driver_kit::prelude::*;

pub const KIND: CloudKind = CloudKind {
    name: "runpod",
    cloud_schema: CloudOptions::json_schema,
    placement_schema: blueprint::PlacementOptions::json_schema,
    permission: |_, _| None,
    onboarding: Some(Onboarding { sign_in: API_KEY.sign_in, find: |it| API_KEY.find(it) }),
    open,
};

const POD: &str = "pod";
const VOLUME: &str = "network-volume";
/// Where a pod has the one mount that outlasts a restart.
const WORKSPACE: &str = "/workspace";

const API_KEY: ApiKey = ApiKey {
    variable: "RUNPOD_API_KEY",
    files: |it| Vec::from_iter(it.home().map(|home| home.join(".runpod/config.toml"))),
    in_text: key_in,
    sign_in: "set RUNPOD_API_KEY to a key from https://console.runpod.io/user/settings",
};

/// The key as `runpodctl` stores it, in either spelling, or else as the Python package does.
fn key_in(config: &str) -> Option<String> {
    let config: Value = toml::from_str(config).ok()?;
    let places = [&config["apiKey"], &config["apikey"], &config["default"]["api_key"]];
    places.into_iter().filter_map(Value::as_str).find(|key| !key.is_empty()).map(str::to_owned)
}

static SERVICE: Service = Service {
    paging: Paging::Cursor {
        cursor: "cursor",
        size: Some(("limit", "1000")),
        next: "/pagination/nextCursor",
    },
    read_error: |reply| ApiError::in_json(reply, "/title", &["/errors/0", "/detail"]),
    errors: &[
        when("404").then(ErrorKind::NotFound),
        when("409").then(ErrorKind::Busy),
        when("402").hint("add credit at https://console.runpod.io/user/billing"),
        when("400").says(&["balance"]).then(ErrorKind::Balance),
        when("400 403").says(&["spend limit", "spending limit"]).then(ErrorKind::Quota),
        // An account may be barred from one pool of GPUs, and not from the next.
        when("403").about(Concern::Type),
    ],
    ..Service::new(KIND.name, "RunPod")
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CloudOptions {
    /// A data centre, such as EU-RO-1. Default: any.
    region: Option<String>,
    /// An API key. Default: RUNPOD_API_KEY, or the one in ~/.runpod/config.toml.
    api_key: Option<Secret>,
}

struct RunPod {
    api: Rest,
    region: Option<String>,
    /// Running pods as they were last shown singly, by id.
    routes: Recent<String, pod::Pod>,
    ssh: Ssh,
}

fn open(cloud: &Cloud, environment: &Environment) -> Result<Arc<dyn Driver>, Problem> {
    let CloudOptions { region, api_key } = decode(&cloud.options)?;
    if let Some(region) = region.as_ref().filter(|it| !is_plain_id(it) || !it.contains('-')) {
        return Err(Problem::at("region", format!("`{region}` is not a data centre"))
            .hint("write its id, like EU-RO-1, or remove the key to use any"));
    }
    let mut base = endpoint(cloud.endpoint.as_deref().unwrap_or("https://api.runpod.io"))?;
    base.set_path(&format!("{}/v2", base.path().trim_end_matches('/').trim_end_matches("/v2")));
    let api = Rest::new(&SERVICE, environment, move |environment| {
        let credential = API_KEY.credential(api_key.as_ref(), environment)?;
        Ok(Session { base: base.clone(), credential })
    });
    let region = region.map(|region| region.to_ascii_uppercase());
    let ssh = Ssh::new(environment).with_login(|_| Some("root")).with_delivery(delivery(22));
    Ok(RunPod { api, region, routes: Recent::default(), ssh }.into_driver())
}

fn delivery(ssh_port: u16) -> Delivery {
    Delivery::Container { sshd_port: Some(ssh_port), kept_folder: Some(WORKSPACE) }
}

impl AsRef<Rest> for RunPod {
    fn as_ref(&self) -> &Rest {
        &self.api
    }
}

#[async_trait]
impl Provider for RunPod {
    const CAPABILITIES: &Capabilities = &Capabilities {
        kinds: &[
            ResourceKind { machine: true, ..ResourceKind::new(POD) },
            ResourceKind { disk: true, ..ResourceKind::new(VOLUME) },
        ],
        settle: Duration::from_secs(120),
        // A user has about one call a second, over all routes.
        poll: Duration::from_secs(5),
        billed: true,
        ssh_key: true,
        features: &[
            Feature::Volumes,
            Feature::KeptVolumes,
            Feature::LiveVolumes,
            Feature::FixedVolumes,
            Feature::FixedImage,
            Feature::Firewall,
            Feature::Steps,
        ],
    };
    const HANDLERS: Handlers<Self> =
        &[(POD, &items::<pod::Pod>()), (VOLUME, &items::<volume::Volume>())];

    fn blueprint(&self, request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem> {
        blueprint::build(self, request)
    }

    /// No documented call names the account, so a short listing only tries the key.
    async fn account(&self) -> Result<String> {
        self.api.field::<Vec<Value>>(&self.api.get(&["pods"], &[("limit", "1")]).await?, "pods")?;
        self.api.account_of_key()
    }

    fn choices(&self) -> Choices {
        API_KEY.choices(self.api.environment())
    }

    fn extensions(&self) -> Extensions<'_> {
        let access = Some(&self.ssh as &dyn Access);
        Extensions { access, market: Some(self), power: Some(self), ..Extensions::default() }
    }
}
