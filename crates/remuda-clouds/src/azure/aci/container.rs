//! Container groups: the request that creates one, and its status.

use std::collections::{BTreeMap, BTreeSet};

use remuda_core::Environment;
use remuda_core::driver::{CloudError, Create, ListQuery, Resource, Status};
use remuda_core::spec::{MaybeSecret, Options, Secret};
use remuda_core::units::Protocol;
use remuda_driver_kit::labels;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::options::{Gpu, Os, Registry};
use crate::azure::arm::Call;
use crate::azure::client::{self, RegionClient};
use crate::azure::extra::{self, Reserved};
use crate::azure::item::Item;
use crate::azure::types::CONTAINER_GROUPS;
use crate::azure::{Attributes, error, invalid, network};

/// The name of a group's one container.
pub const NAME: &str = "main";
pub const FQDN_VARIABLE: &str = "REMUDA_FQDN";
pub const VIEW: &str = "/properties/containers/0/properties/instanceView";

pub const RESERVED: Reserved = &[
    ("zones", "use `zone`"),
    ("properties.containers", "use `image`, `command`, `env`, `cpus` and `memory`"),
    ("properties.imageRegistryCredentials", "use `registry`"),
    ("properties.ipAddress", "use `ports` and `public_ip`"),
    ("properties.osType", "use `os`"),
    ("properties.priority", "use `spot`"),
    ("properties.subnetIds", "use `network` and `subnet`"),
];

/// The parameters of a container group's part.
#[derive(Serialize, Deserialize)]
pub struct Container {
    pub name: String,
    pub image: String,
    pub command: Vec<String>,
    pub env: Attributes,
    pub secure_env: BTreeMap<String, Secret>,
    pub cpus: f64,
    /// In GB.
    pub memory: f64,
    pub os: Os,
    pub gpu: Option<Gpu>,
    pub registry: Option<Registry>,
    pub spot: bool,
    pub zone: Option<String>,
    pub ports: BTreeSet<(u16, Protocol)>,
    /// The subnet's part. Without one, the container is public, or has no address if it is spot.
    pub subnet_part: Option<String>,
    pub extra: Options,
}

/// Reveals secrets for a request, and remembers them so that no error repeats one.
struct Revealed<'a> {
    environment: &'a Environment,
    values: Vec<SecretString>,
}

impl Revealed<'_> {
    fn add(&mut self, secret: &Secret) -> Result<Value, CloudError> {
        let value = secret.reveal(self.environment).map_err(invalid)?;
        let json = json!(value.expose_secret());
        self.values.push(value);
        Ok(json)
    }
}

pub async fn create(
    client: &RegionClient,
    request: &Create,
    environment: &Environment,
) -> Result<Resource, CloudError> {
    let wanted: Container = request.part.params()?;
    let name = client::unique_name(&wanted.name, request);
    let mut secrets = Revealed { environment, values: Vec::new() };
    let subnet =
        wanted.subnet_part.as_ref().map(|part| network::subnet_id(request, part)).transpose()?;
    let label = (subnet.is_none() && !wanted.spot).then_some(&name);
    let domain = client.arm.azure_environment.container_domain();
    let fqdn = label.map(|label| format!("{label}.{}.{domain}", client.region));
    let registry = match &wanted.registry {
        Some(Registry { server, username, password }) => {
            json!([{ "server": server, "username": username, "password": secrets.add(password)? }])
        }
        None => Value::Null,
    };
    let address = json!({
        "type": if subnet.is_some() { "Private" } else { "Public" },
        "ports": ports(&wanted),
        "dnsNameLabel": label,
    });
    let fields = json!({
        "zones": wanted.zone.as_ref().or(request.zone.as_ref()).map(|zone| [zone]),
        "properties": {
            "containers": [container(&wanted, request, fqdn, &mut secrets)?],
            "imageRegistryCredentials": registry,
            "osType": if wanted.os == Os::Windows { "Windows" } else { "Linux" },
            "restartPolicy": "Always",
            "priority": wanted.spot.then_some("Spot"),
            "subnetIds": subnet.as_ref().map(|id| [json!({ "id": id })]),
            "ipAddress": (!wanted.spot).then_some(address),
        },
    });
    let mut body = client.body(request, fields);
    extra::merge(&mut body, &wanted.extra);
    let id = client::id_for(CONTAINER_GROUPS, request, &name)?;
    let call = Call::put(&id, CONTAINER_GROUPS.version, body).hiding(secrets.values);
    Ok(resource(&client.put(call).await?))
}

fn container(
    wanted: &Container,
    request: &Create,
    fqdn: Option<String>,
    secrets: &mut Revealed,
) -> Result<Value, CloudError> {
    let (mut plain, mut secure) = (wanted.env.clone(), wanted.secure_env.clone());
    // The placement's own variables override the pool's.
    for (name, value) in &request.boot.env {
        match value {
            _ if plain.contains_key(name) || secure.contains_key(name) => {}
            MaybeSecret::Text(text) => drop(plain.insert(name.clone(), text.clone())),
            MaybeSecret::Secret(secret) => drop(secure.insert(name.clone(), secret.clone())),
        }
    }
    plain.extend(fqdn.map(|fqdn| (FQDN_VARIABLE.to_owned(), fqdn)));
    let mut variables: Vec<_> =
        plain.iter().map(|(name, value)| json!({ "name": name, "value": value })).collect();
    for (name, secret) in &secure {
        variables.push(json!({ "name": name, "secureValue": secrets.add(secret)? }));
    }
    let command = match &request.boot.start {
        Some(script) => json!(["/bin/sh", "-c", script]),
        None => json!(Some(&wanted.command).filter(|command| !command.is_empty())),
    };
    let gpu = |Gpu { model, count }: &Gpu| json!({ "sku": model.to_uppercase(), "count": count.unwrap_or(1) });
    let requests = json!({ "cpu": wanted.cpus, "memoryInGB": wanted.memory, "gpu": wanted.gpu.as_ref().map(gpu) });
    Ok(json!({
        "name": NAME,
        "properties": {
            "image": wanted.image,
            "command": command,
            "environmentVariables": variables,
            "ports": ports(wanted),
            "resources": { "requests": requests },
        },
    }))
}

fn ports(wanted: &Container) -> Value {
    let name = |protocol| if protocol == Protocol::Udp { "UDP" } else { "TCP" };
    wanted
        .ports
        .iter()
        .map(|(port, protocol)| json!({ "port": port, "protocol": name(*protocol) }))
        .collect()
}

/// Lists container groups. No listing says whether a container runs, so each that is neither being
/// created nor deleted is read by its id.
pub async fn list(client: &RegionClient, query: &ListQuery) -> Result<Vec<Resource>, CloudError> {
    let needs_reading = |group: &Item| {
        matches!(group.status(), Status::Active | Status::Failed(_))
            && group.text("/properties/instanceView/state").is_none()
    };
    let listed = client.list(CONTAINER_GROUPS, query).await?;
    let (unread, mut groups): (Vec<_>, Vec<_>) = listed.into_iter().partition(needs_reading);
    let reads = unread.iter().map(|group| Call::get(&group.id, CONTAINER_GROUPS.version));
    groups.extend(client::each_by_id(&client.arm, reads.collect()).await?);
    Ok(groups.iter().map(resource).collect())
}

fn resource(group: &Item) -> Resource {
    let ip =
        group.text("/properties/ipAddress/ip").filter(|ip| *ip != "0.0.0.0").map(str::to_owned);
    let (public_ip, private_ip) = match group.list("/properties/subnetIds") {
        [] => (ip, None),
        _ => (None, ip),
    };
    let attributes = labels::attributes(group.tags());
    Resource { public_ip, private_ip, attributes, status: status(group), ..group.resource() }
}

fn status(group: &Item) -> Status {
    let state = group.text("/properties/instanceView/state").unwrap_or_default().to_lowercase();
    let failed = json!({ "code": "Failed", "message": "Azure gives no reason" });
    match (group.status(), state.as_str()) {
        (Status::Failed(_), _) | (Status::Active, "failed") => {
            error::of_resource(&last_warning(group).unwrap_or(failed))
                .map_or(Status::Pending, Status::Failed)
        }
        (Status::Active, "running") => Status::Active,
        (Status::Active, "stopped" | "succeeded") => Status::Stopped,
        (Status::Active, _) => Status::Pending,
        (status, _) => status,
    }
}

/// The group's last warning event, in the form of an error.
fn last_warning(group: &Item) -> Option<Value> {
    let own = group.list("/properties/instanceView/events");
    let mut events = group.list(&format!("{VIEW}/events")).iter().chain(own);
    let event = events.rfind(|event| event["type"] != "Normal" && event["name"].is_string())?;
    Some(json!({ "code": event["name"], "message": event["message"] }))
}
