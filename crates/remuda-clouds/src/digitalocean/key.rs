//! SSH keys. They take no tags, so the mark is in the name.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use md5::{Digest, Md5};
use remuda_core::Mark;
use remuda_core::driver::{CloudError, Create, ErrorKind, Resource, Status};
use remuda_driver_kit::errors::recast;
use ring::digest;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::OnceCell;

use super::api::{Api, Item};
use super::invalid;
use super::listing::{self, Listed, or_default};

pub const PART: &str = "key";
const FINGERPRINT: &str = "fingerprint";

#[derive(Deserialize)]
pub struct Key {
    pub id: u64,
    #[serde(default, deserialize_with = "or_default")]
    name: String,
    #[serde(default, deserialize_with = "or_default")]
    fingerprint: String,
}

impl Item for Key {
    const PATH: &[&str] = &["account", "keys"];
    const ONE: &str = "ssh_key";
    const MANY: &str = "ssh_keys";
}

impl Listed for Key {
    fn id(&self) -> String {
        self.id.to_string()
    }

    fn resource(&self) -> Resource {
        let part = Some(PART.to_owned());
        let mark = Mark::from_name(&self.name).map(|(_, mark)| Mark { part, ..mark });
        let mut resource = Resource::new(self.id(), mark, Status::Active);
        resource.attributes.insert(FINGERPRINT.to_owned(), self.fingerprint.clone());
        resource
    }
}

/// The account's keys. DigitalOcean lists them only ten times a minute.
#[derive(Default)]
pub struct AccountKeys(OnceCell<Vec<Key>>);

impl AccountKeys {
    pub async fn id(&self, api: &Api, name: &str) -> Result<u64, CloudError> {
        let keys = self.0.get_or_try_init(|| listing::all::<Key>(api, &[])).await?;
        let fingerprint = name.strip_prefix("MD5:").unwrap_or(name);
        let mut found =
            keys.iter().filter(|key| key.name == name || key.fingerprint == fingerprint);
        match (found.next(), found.next()) {
            (Some(key), None) => Ok(key.id),
            (None, _) => Err(invalid(format!(
                "the account has no SSH key `{name}`: `doctl compute ssh-key list` shows those it has"
            ))),
            _ => Err(invalid(format!("several SSH keys are named `{name}`: use a fingerprint"))),
        }
    }
}

/// The MD5 fingerprint of the fleet's key, by which DigitalOcean knows it.
pub fn fleet_fingerprint(request: &Create) -> Result<String, CloudError> {
    fingerprint(request.public_key.as_deref().unwrap_or_default())
}

fn fingerprint(public_key: &str) -> Result<String, CloudError> {
    let blob = public_key.split(' ').nth(1).and_then(|text| BASE64_STANDARD.decode(text).ok());
    let hash = Md5::digest(blob.ok_or_else(|| invalid("the fleet has no public key"))?);
    Ok(hash.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(":"))
}

pub fn is_placeholder(key: &Resource, request: &Create) -> Result<bool, CloudError> {
    Ok(key.attribute(FINGERPRINT) != Some(&fleet_fingerprint(request)?))
}

/// An account takes a key only once, and may have the fleet's already: from the user, or from this
/// fleet in another region. That one is borrowed, and may go at any time. But a droplet must have
/// some key, or root gets a password, so then the part is a placeholder that opens nothing.
pub async fn upload(api: &Api, request: &Create) -> Result<Resource, CloudError> {
    let key = request.public_key.as_deref().unwrap_or_default();
    let placeholder = placeholder(&request.mark);
    // A repeat of a request that got through must not now take the other way.
    for key in [&placeholder, key] {
        let found =
            api.find::<Key>(&fingerprint(key)?).await.map_err(CloudError::before_sending)?;
        match found.map(|found| found.resource()) {
            Some(ours) if ours.mark.as_ref().is_some_and(|m| m.token == request.mark.token) => {
                return Ok(ours);
            }
            Some(_) => return send(api, &request.mark, &placeholder).await,
            None => {}
        }
    }
    // If another request was quicker, the next attempt finds its key.
    send(api, &request.mark, key).await
}

async fn send(api: &Api, mark: &Mark, key: &str) -> Result<Resource, CloudError> {
    let made = api.create::<Key>(json!({ "name": mark.to_name("", 0), "public_key": key })).await;
    Ok(made.map_err(recast(ErrorKind::Exists, ErrorKind::Busy))?.resource())
}

/// The point is a hash, so nobody knows a private half for it.
fn placeholder(mark: &Mark) -> String {
    let point = digest::digest(&digest::SHA256, mark.to_name("", 0).as_bytes());
    let blob = [b"\0\0\0\x0bssh-ed25519\0\0\0\x20", point.as_ref()].concat();
    format!("ssh-ed25519 {}", BASE64_STANDARD.encode(blob))
}
