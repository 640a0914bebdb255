//! Verda, formerly DataCrunch.

mod api;
mod blueprint;
mod credentials;
mod instance;
mod launch;
mod market;
mod named;
mod volume;

use remuda_driver_kit::prelude::*;

pub const KIND: CloudKind = CloudKind {
    name: "verda",
    cloud_schema: CloudOptions::json_schema,
    placement_schema: blueprint::PlacementOptions::json_schema,
    permission: |_, _| None,
    onboarding: Some(Onboarding { sign_in: credentials::SIGN_IN, find: credentials::find }),
    open,
};

const INSTANCE: &str = "instance";
const VOLUME: &str = "volume";
const SCRIPT: &str = "script";
const KEY: &str = "ssh-key";

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CloudOptions {
    /// The only location to use, such as FIN-03. Default: all.
    region: Option<String>,
    /// The id of the API credentials. Default: VERDA_CLIENT_ID, or that of Verda's CLI.
    client_id: Option<Secret>,
    /// Their secret. Default: VERDA_CLIENT_SECRET, or that of Verda's CLI.
    client_secret: Option<Secret>,
    /// The profile of Verda's CLI that has the credentials.
    profile: Option<String>,
}

struct Verda {
    api: Rest,
    /// The same API without credentials, for the catalogue.
    public: Rest,
    options: CloudOptions,
    /// What the API's URL takes from the environment.
    endpoint: Variables,
    ssh: Ssh,
}

fn open(cloud: &Cloud, environment: &Environment) -> Result<Arc<dyn Driver>, Problem> {
    let mut options: CloudOptions = decode(&cloud.options)?;
    options.region = options.region.map(|it| blueprint::code("region", &it)).transpose()?;
    credentials::check(&options)?;
    let (base, endpoint) = endpoint_of(cloud, api::URL_VARIABLE, api::URL, environment)?;
    let is_chosen = cloud.endpoint.is_some() || environment.var(api::URL_VARIABLE).is_some();
    let (own, chosen) = (options.clone(), is_chosen.then(|| base.clone()));
    let api = Rest::new(&api::SERVICE, environment, move |environment| {
        credentials::session(&own, chosen.clone(), environment)
    });
    let public = Rest::new(&api::SERVICE, environment, move |_| {
        Ok(Session { base: ending_in(base.clone(), "/v1"), credential: Credential::none() })
    });
    let ssh = Ssh::new(environment).with_login(|_| Some("root")).with_delivery(Delivery::Script);
    Ok(Verda { api, public, options, endpoint, ssh }.into_driver())
}

impl AsRef<Rest> for Verda {
    fn as_ref(&self) -> &Rest {
        &self.api
    }
}

#[async_trait]
impl Provider for Verda {
    const CAPABILITIES: &Capabilities = &Capabilities {
        kinds: &[
            ResourceKind {
                machine: true,
                implicit_children: &[VOLUME, SCRIPT],
                ..ResourceKind::new(INSTANCE)
            },
            ResourceKind { disk: true, ..ResourceKind::new(VOLUME) },
            ResourceKind { free: true, precedes_parent: true, ..ResourceKind::new(SCRIPT) },
            ResourceKind::new(KEY),
        ],
        settle: Duration::from_secs(90),
        poll: Duration::from_secs(3),
        billed: true,
        ssh_key: true,
        features: {
            use Feature::*;
            &[Volumes, KeptVolumes, Firewall, Spot, Steps, Container]
        },
    };
    const HANDLERS: Handlers<Self> = &[
        (INSTANCE, &items::<instance::Instance>()),
        (VOLUME, &items::<volume::Volume>()),
        (SCRIPT, &named::SCRIPTS),
        (KEY, &named::KEYS),
    ];

    fn blueprint(&self, request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem> {
        blueprint::build(self, request)
    }

    /// No call names the project, so this one only tries the credentials.
    async fn account(&self) -> Result<String> {
        self.api.field::<f64>(&self.api.get(&["balance"], &[]).await?, "amount")?;
        self.api.account_of_key()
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
            proxy: Some(&self.api),
            ..Extensions::default()
        }
    }
}
