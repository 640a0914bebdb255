//! Vast.ai: a market of other people's hosts, whose instances are containers.

mod api;
mod blueprint;
mod class;
mod instance;
mod launch;
mod market;
mod notes;
mod options;
mod search;

use remuda_driver_kit::prelude::*;

use self::notes::Notes;
use self::options::{CloudOptions, PlacementOptions};
use self::search::Search;

pub const KIND: CloudKind = CloudKind {
    name: "vast",
    cloud_schema: CloudOptions::json_schema,
    placement_schema: PlacementOptions::json_schema,
    permission: |_, _| None,
    onboarding: Some(Onboarding {
        sign_in: api::SIGN_IN,
        find: |environment| api::KEY.find(environment),
    }),
    open,
};

const INSTANCE: &str = "instance";
const LOGIN: &str = "root";
/// Vast.ai runs sshd, and a container's files outlast a stop.
const DELIVERY: Delivery = Delivery::Container { sshd_port: None, kept_folder: None };

struct Vast {
    api: Rest,
    search: Search,
    options: CloudOptions,
    /// What the API's URL takes from the environment.
    endpoint: Variables,
    notes: Notes,
    ssh: Ssh,
}

fn open(cloud: &Cloud, environment: &Environment) -> Result<Arc<dyn Driver>, Problem> {
    let options: CloudOptions = decode(&cloud.options)?;
    let (mut base, endpoint) = endpoint_of(cloud, "VAST_URL", api::URL, environment)?;
    let path = base.path().trim_end_matches('/').trim_end_matches("/v0").trim_end_matches("/api");
    base.set_path(&format!("{path}/api"));
    let client = |needs_key: bool| {
        let (base, own) = (base.clone(), options.api_key.clone());
        Rest::new(&api::SERVICE, environment, move |environment| {
            let credential = if needs_key || own.is_some() || api::KEY.find(environment).is_some() {
                api::KEY.credential(own.as_ref(), environment)?
            } else {
                Credential::none()
            };
            Ok(Session { base: base.clone(), credential })
        })
    };
    let (api, search) = (client(true), Search::new(client(false), &options, cloud.disk_price)?);
    let ssh = Ssh::new(environment).with_login(|_| Some(LOGIN)).with_delivery(DELIVERY);
    Ok(Vast { api, search, options, endpoint, notes: Notes::default(), ssh }.into_driver())
}

#[async_trait]
impl Provider for Vast {
    const CAPABILITIES: &Capabilities = &Capabilities {
        // Two creates at once would choose the same host.
        kinds: &[ResourceKind { machine: true, serial: true, ..ResourceKind::new(INSTANCE) }],
        settle: Duration::from_secs(90),
        poll: Duration::from_secs(5),
        billed: true,
        ssh_key: true,
        features: &[Feature::Firewall, Feature::FixedImage, Feature::Spot, Feature::Steps],
    };
    const HANDLERS: Handlers<Self> = &[(INSTANCE, &instance::Instances)];

    fn blueprint(&self, request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem> {
        blueprint::build(self, request)
    }

    async fn account(&self) -> Result<String> {
        let user =
            api::call(&self.api, Call::new(Method::GET, &["v0", "users", "current"])).await?;
        Ok(format!("user {}", self.api.field::<u64>(&user, "id")?))
    }

    fn choices(&self) -> Choices {
        Choices { endpoint: self.endpoint.clone(), ..api::KEY.choices(self.api.environment()) }
    }

    fn extensions(&self) -> Extensions<'_> {
        Extensions {
            access: Some(&self.ssh),
            market: Some(self),
            power: Some(self),
            ..Extensions::default()
        }
    }
}
