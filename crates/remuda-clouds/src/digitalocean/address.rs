//! Reserved IPs. They take neither a tag nor a name.
//!
//! One is made on its droplet, and is found there if the reply is lost. Once its address is known,
//! a tag that holds the mark and the address is made as a receipt, for when the ledger is lost.

use std::net::Ipv4Addr;

use remuda_core::Mark;
use remuda_core::driver::{CloudError, Create, ErrorKind, ListQuery, Resource, Status};
use serde::Deserialize;
use serde_json::json;

use super::api::{Api, Item};
use super::error::already_as_busy;
use super::listing::{self, Listed, Region, or_default};
use super::tag::{self, Tag};
use super::{Attributes, MACHINE, attached, droplet_number, input, invalid};

/// The attribute that says whether an address has its receipt.
pub const RECEIPT: &str = "receipt";
/// The field of a receipt that has the address.
const FIELD: &str = "ip";

#[derive(Deserialize)]
pub struct Address {
    ip: Ipv4Addr,
    region: Option<Region>,
    #[serde(default, deserialize_with = "or_default")]
    droplet: Holder,
    /// Whether an action on it is under way.
    #[serde(default, deserialize_with = "or_default")]
    locked: bool,
}

#[derive(Default, Deserialize)]
struct Holder {
    id: Option<u64>,
}

impl Item for Address {
    const PATH: &[&str] = &["reserved_ips"];
    const ONE: &str = "reserved_ip";
    const MANY: &str = "reserved_ips";
}

impl Listed for Address {
    fn id(&self) -> String {
        self.ip.to_string()
    }

    fn region(&self) -> Option<&Region> {
        self.region.as_ref()
    }

    fn resource(&self) -> Resource {
        let status = if self.locked { Status::Pending } else { Status::Active };
        let mut address = Resource::new(self.id(), None, status);
        address.public_ip = Some(self.id());
        attached(address, self.droplet.id)
    }
}

pub async fn list(api: &Api, query: &ListQuery) -> Result<Vec<Resource>, CloudError> {
    let addresses = listing::in_region::<Address>(api, query).await?;
    let tags =
        if addresses.is_empty() { Vec::new() } else { listing::all::<Tag>(api, &[]).await? };
    let resource = |address: &Address| {
        let written = as_field(&address.id());
        let receipt = tags.iter().find(|tag| tag::field(&tag.name, FIELD) == Some(&written));
        with_receipt(address.resource(), receipt.and_then(|tag| tag::mark(&tag.name)))
    };
    Ok(addresses.iter().map(resource).collect())
}

fn as_field(address: &str) -> String {
    address.replace('.', "-")
}

fn with_receipt(mut address: Resource, mark: Option<Mark>) -> Resource {
    address.attributes.insert(RECEIPT.to_owned(), mark.is_some().to_string());
    Resource { mark, ..address }
}

pub async fn create(api: &Api, request: &Create) -> Result<Resource, CloudError> {
    let droplet = droplet_number(&input(request, MACHINE)?.id)?;
    let address: Address = api.create(json!({ "droplet_id": droplet })).await?;
    Ok(Resource { status: Status::Pending, ..address.resource() })
}

pub async fn update(
    api: &Api,
    address: &Resource,
    wanted: &Attributes,
) -> Result<Resource, CloudError> {
    if !wanted.contains_key(RECEIPT) {
        return Ok(with_receipt(assign(api, &address.id, wanted).await?, address.mark.clone()));
    }
    let mark = address.mark.as_ref().ok_or_else(|| invalid("the address came with no mark"))?;
    tag::ensure(api, &tag::with_field(mark, FIELD, &as_field(&address.id))).await?;
    Ok(with_receipt(address.clone(), Some(mark.clone())))
}

/// Passes the address to a node's replacement.
async fn assign(api: &Api, ip: &str, wanted: &Attributes) -> Result<Resource, CloudError> {
    let address = api.show::<Address>(ip).await?.resource();
    let droplet = wanted.get(MACHINE).filter(|droplet| address.attribute(MACHINE) != Some(droplet));
    let Some(droplet) = droplet.filter(|_| address.status == Status::Active) else {
        return Ok(address);
    };
    // DigitalOcean would take it from the other droplet, which may not be ours.
    if let Some(other) = &address.attached_to {
        let message = format!("it is still assigned to droplet {other}");
        return Err(CloudError::new(ErrorKind::Busy, message));
    }
    let action = json!({ "type": "assign", "droplet_id": droplet_number(droplet)? });
    api.act::<Address>(&address.id, action).await.map_err(already_as_busy)?;
    Ok(Resource { status: Status::Pending, ..address })
}
