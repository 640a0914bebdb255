//! Key pairs. They belong to the user and not to the project, and have only a name.

use remuda_core::Mark;
use remuda_core::driver::{CloudError, Create, Resource, Status};
use serde::Deserialize;
use serde_json::json;

use super::api::{Api, Collection};
use super::catalog::Service;
use super::invalid;
use super::listing::Item;

pub const KEY_PAIRS: Collection =
    Collection { service: Service::Nova, path: "os-keypairs", one: "keypair", many: "keypairs" };
const LONGEST_NAME: usize = 255;

#[derive(Deserialize)]
#[serde(untagged)]
pub enum KeyPair {
    Listed { keypair: Box<KeyPair> },
    Shown { name: String },
}

impl Item for KeyPair {
    const COLLECTION: &'static Collection = &KEY_PAIRS;

    fn id(&self) -> &str {
        match self {
            Self::Listed { keypair } => keypair.id(),
            Self::Shown { name } => name,
        }
    }

    fn resource(&self) -> Resource {
        let mark = Mark::from_name(self.id()).map(|(_, mark)| mark);
        Resource::new(self.id(), mark, Status::Active)
    }
}

pub async fn import(api: &Api, request: &Create) -> Result<Resource, CloudError> {
    let key = request.public_key.as_ref().ok_or_else(|| invalid("the fleet has no SSH key"))?;
    let name = request.mark.to_name("", LONGEST_NAME);
    let call = KEY_PAIRS.post(&[], json!({ "keypair": { "name": name, "public_key": key } }));
    Ok(api.one::<KeyPair>(&call).await?.resource())
}
