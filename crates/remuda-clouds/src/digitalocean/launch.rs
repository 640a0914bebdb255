//! The request that creates droplets.

use http::Method;
use remuda_bootstrap::{Key, LaunchIndex, Machine};
use remuda_core::Environment;
use remuda_core::driver::{CloudError, Create, ErrorKind, Resource};
use remuda_core::spec::Options;
use remuda_driver_kit::errors::recast;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::{Api, Item, field};
use super::droplet::Droplet;
use super::{catalogue, input, invalid, key, labels, tag, volume};

const LONGEST_USER_DATA: usize = 64 * 1024;
pub const LOGIN: &str = "root";

/// The parameters of a droplet's part.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    /// A droplet's name is this and its index.
    pub name: String,
    pub size: String,
    pub image: String,
    pub vpc: Option<String>,
    pub is_public: bool,
    pub existing_key: Option<String>,
    pub volumes: Vec<String>,
    pub extra: Options,
}

impl Launch {
    pub fn machine(&self, first: u32, key_from_cloud: bool) -> Machine {
        let device = |name: &String| (name.clone(), volume::device(name));
        Machine {
            launch_index: LaunchIndex::Hostname { first },
            devices: self.volumes.iter().map(device).collect(),
            key: if key_from_cloud { Key::FromCloud } else { Key::ForUser(LOGIN.to_owned()) },
            gpus: catalogue::gpus(&self.size),
            provider_id: Some("digitalocean://{id}".to_owned()),
            ..Machine::new("DigitalOcean", LONGEST_USER_DATA)
        }
    }
}

pub async fn run(
    api: &Api,
    account_keys: &key::AccountKeys,
    environment: &Environment,
    request: &Create,
) -> Result<Vec<Resource>, CloudError> {
    let launch: Launch = request.part.params()?;
    let keys =
        keys(api, account_keys, &launch, request).await.map_err(CloudError::before_sending)?;
    let first = request.mark.index.unwrap_or_default();
    let machine = launch.machine(first, !keys.has_placeholder);
    let user_data = String::from_utf8(remuda_bootstrap::user_data(request, &machine, environment)?)
        .map_err(|_| invalid("DigitalOcean takes only text as user data"))?;
    let mut tags = labels::tags(&request.mark, &request.attributes);
    tags.push(tag::of_mark(&request.mark));

    let mut body = json!({
        "region": api.region(),
        "size": launch.size,
        "image": launch.image.parse::<u64>().map_or(json!(launch.image), Value::from),
        "ssh_keys": keys.ids,
        "tags": tags,
        "user_data": user_data,
    });
    let names: Vec<_> =
        (first..).take(request.count as usize).map(|n| format!("{}-{n}", launch.name)).collect();
    let optional = [
        Some(if let [name] = &names[..] { ("name", json!(name)) } else { ("names", json!(names)) }),
        launch.vpc.as_ref().map(|vpc| ("vpc_uuid", json!(vpc))),
        (!launch.is_public).then_some(("public_networking", json!(false))),
    ];
    optional.into_iter().flatten().for_each(|(key, value)| body[key] = value);
    launch.extra.iter().for_each(|(key, value)| body[key] = value.clone());

    let reply = api.send(Method::POST, Droplet::PATH, body).await.map_err(|error| {
        // Ours may be too new to be known everywhere, and a borrowed one may just have gone.
        let is_key_missing = error.message.to_lowercase().contains("invalid key identifiers");
        match is_key_missing && launch.existing_key.is_none() {
            true => recast(ErrorKind::Invalid, ErrorKind::Busy)(error),
            false => recast(ErrorKind::NotFound, ErrorKind::Invalid)(error),
        }
    })?;
    let droplets: Vec<Droplet> = match names.len() {
        1 => vec![field(&reply, Droplet::ONE)?],
        _ => field(&reply, Droplet::MANY)?,
    };
    Ok(droplets.iter().map(|droplet| droplet.bearing(&tags)).collect())
}

struct Keys {
    ids: Vec<u64>,
    /// Whether cloud-init has to deliver the fleet's key.
    has_placeholder: bool,
}

async fn keys(
    api: &Api,
    account_keys: &key::AccountKeys,
    launch: &Launch,
    request: &Create,
) -> Result<Keys, CloudError> {
    if let Some(name) = &launch.existing_key {
        return Ok(Keys { ids: vec![account_keys.id(api, name).await?], has_placeholder: false });
    }
    let ours = input(request, key::PART)?;
    let mut ids = vec![ours.id.parse().map_err(|_| invalid("the fleet's key has no id"))?];
    let has_placeholder = key::is_placeholder(ours, request)?;
    if has_placeholder {
        let borrowed = api.find::<key::Key>(&key::fleet_fingerprint(request)?).await?;
        ids.extend(borrowed.map(|key| key.id));
    }
    Ok(Keys { ids, has_placeholder })
}
