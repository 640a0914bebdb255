//! Key pairs. Their id is their name, which holds the token.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use remuda_core::driver::{CloudError, Create, Resource, Status};
use serde::Deserialize;

use super::api::Api;
use super::call::Call;
use super::wire::{self, Set, Tag};
use super::{Attributes, invalid, unique_name};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct KeyPairs {
    key_set: Set<KeyPair>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct KeyPair {
    #[serde(deserialize_with = "wire::id")]
    key_name: String,
    #[serde(default)]
    tag_set: Set<Tag>,
}

/// Every key pair in the region. EC2 does not page them.
pub async fn all(api: &Api) -> Result<Vec<Resource>, CloudError> {
    let reply: KeyPairs = api.invoke(&Call::new("DescribeKeyPairs")).await?;
    let resource = |key: KeyPair| Resource::new(key.key_name, key.tag_set.mark(), Status::Active);
    Ok(reply.key_set.items.into_iter().map(resource).collect())
}

pub async fn import(api: &Api, request: &Create) -> Result<Resource, CloudError> {
    let key = request.public_key.as_ref().ok_or_else(|| invalid("the fleet has no public key"))?;
    let name = unique_name(request);
    let call = Call::new("ImportKeyPair")
        .set("KeyName", &name)
        .set("PublicKeyMaterial", BASE64_STANDARD.encode(key))
        .marking("key-pair", &request.mark, &Attributes::new());
    api.execute(&call).await?;
    Ok(Resource::new(name, Some(request.mark.clone()), Status::Active))
}

pub async fn delete(api: &Api, key: &Resource) -> Result<(), CloudError> {
    Ok(api.execute(&Call::new("DeleteKeyPair").set("KeyName", &key.id)).await?)
}
