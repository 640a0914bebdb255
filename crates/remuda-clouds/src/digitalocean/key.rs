//! SSH keys. An account takes each public key only once, and knows it by its fingerprint.

use remuda_driver_kit::prelude::*;

use super::DigitalOcean;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Key {
    pub id: u64,
    name: String,
    fingerprint: String,
}

impl Item for Key {
    const COLLECTION: Collection =
        Collection { many: "ssh_keys", ..Collection::new(&["account", "keys"], "ssh_key") };

    fn resource(&self) -> Resource {
        ssh_key::resource(self.id, &self.name, &self.fingerprint)
    }
}

/// The id of a key of the user's, by its name or its fingerprint.
pub async fn existing(cloud: &DigitalOcean, name: &str) -> Result<u64> {
    let keys = cloud.keys.get_or_try_init(|| cloud.api.all::<Key>()).await?;
    let fingerprint = name.strip_prefix("MD5:").unwrap_or(name);
    let mut found = keys.iter().filter(|key| key.name == name || key.fingerprint == fingerprint);
    match (found.next(), found.next()) {
        (Some(key), None) => Ok(key.id),
        (None, _) => Err(invalid(format!(
            "the account has no SSH key `{name}`: `doctl compute ssh-key list` shows those it has"
        ))),
        _ => Err(invalid(format!("several SSH keys are named `{name}`: use a fingerprint"))),
    }
}

#[async_trait]
impl ItemHandler<DigitalOcean> for Key {
    async fn create(cloud: &DigitalOcean, request: &Create) -> Result<Vec<Resource>> {
        let find = |fingerprint: String| async move {
            Ok(cloud.api.find::<Key>(&fingerprint).await?.map(|key| key.resource()))
        };
        let upload = |name, key| async move {
            Ok(cloud
                .api
                .create::<Key>(json!({ "name": name, "public_key": key }))
                .await?
                .resource())
        };
        Ok(vec![ssh_key::create(request, find, upload).await?])
    }
}
