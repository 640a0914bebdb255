//! A whole driver, for a made-up cloud that sells one kind of machine through a REST API.

use remuda_driver_kit::prelude::*;

pub const KIND: CloudKind = CloudKind {
    name: "nimbus",
    cloud_schema: NoKeys::json_schema,
    placement_schema: NoKeys::json_schema,
    permission: |_, _| None,
    onboarding: None,
    open,
};

static SERVICE: Service = Service {
    errors: &[
        when("404").code(&["no_such_server"]).then(ErrorKind::NotFound),
        when("409").says(&["sold out"]).then(ErrorKind::Capacity),
    ],
    ..Service::new(KIND.name, "Nimbus")
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NoKeys {}

struct Nimbus {
    api: Rest,
    ssh: Ssh,
}

fn open(cloud: &Cloud, environment: &Environment) -> Result<Arc<dyn Driver>, Problem> {
    let NoKeys {} = decode(&cloud.options)?;
    let base = endpoint(cloud.endpoint.as_deref().unwrap_or("https://api.nimbus.example/v1"))?;
    let api = Rest::new(&SERVICE, environment, move |environment| {
        let token = environment.var("NIMBUS_TOKEN").unwrap_or_default();
        Ok(Session { base: base.clone(), credential: Credential::bearer(token, "NIMBUS_TOKEN")? })
    });
    Ok(Nimbus { api, ssh: Ssh::new(environment) }.into_driver())
}

fn machine() -> Machine {
    Machine { key: Key::ForDefaultUser, ..Machine::new("Nimbus", 64 * 1024) }
}

impl AsRef<Rest> for Nimbus {
    fn as_ref(&self) -> &Rest {
        &self.api
    }
}

#[async_trait]
impl Provider for Nimbus {
    const CAPABILITIES: &Capabilities = &Capabilities {
        kinds: &[ResourceKind { machine: true, ..ResourceKind::new("server") }],
        settle: Duration::from_secs(60),
        poll: Duration::from_secs(2),
        billed: true,
        ssh_key: true,
        features: &[Feature::UserData],
    };
    const HANDLERS: Handlers<Self> = &[("server", &items::<Server>())];

    fn blueprint(&self, request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem> {
        let in_placement = |problem| request.placement_problem(problem);
        let Placement { options, machine_type: size, image, extra, .. } = request.placement;
        let NoKeys {} = decode(options).map_err(in_placement)?;
        extra::check(extra, &[("name", "use `name`")]).map_err(in_placement)?;
        remuda_bootstrap::check(request, &machine(), self.api.environment())?;
        let mut fields = json!({ "name": request.name_prefix(), "size": size, "image": image });
        extra.iter().for_each(|(key, value)| fields[key] = value.clone());
        Ok([Part::new("machine", "server", &fields)].into_iter().collect())
    }

    async fn account(&self) -> Result<String> {
        self.api.field(&self.api.get(&["account"], &[]).await?, "id")
    }

    fn extensions(&self) -> Extensions<'_> {
        Extensions { access: Some(&self.ssh), ..Extensions::default() }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Server {
    id: String,
    state: String,
    ip: Option<String>,
    tags: Attributes,
}

impl Item for Server {
    const COLLECTION: Collection = Collection::new(&["servers"], "server");

    fn resource(&self) -> Resource {
        let mark = Mark::from_plain_tags(self.tags.iter().map(|(key, value)| (&**key, &**value)));
        let status = if self.state == "running" { Status::Active } else { Status::Pending };
        Resource { public_ip: self.ip.clone(), ..Resource::new(&self.id, mark, status) }
    }
}

#[async_trait]
impl ItemHandler<Nimbus> for Server {
    async fn create(cloud: &Nimbus, request: &Create) -> Result<Vec<Resource>> {
        let user_data = user_data_text(request, &machine(), cloud.api.environment())?;
        let mut body: Value = request.part.params()?;
        body["tags"] = Value::from_iter(request.mark.to_plain_tags());
        body["user_data"] = json!(user_data);
        let made = cloud.api.create_many::<Server>(body, &[&user_data]).await?;
        Ok(made.iter().map(Server::resource).collect())
    }
}
