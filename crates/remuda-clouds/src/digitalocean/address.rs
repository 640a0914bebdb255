//! Reserved IPs. They take neither a tag nor a name.
//!
//! One is made on its droplet, and is found there if the reply is lost. Once its address is known,
//! a tag that holds the mark and the address is made as a receipt, for when the ledger is lost.

use remuda_driver_kit::prelude::*;

use super::api::{attached, begin, delete_attached, number};
use super::tag::{self, Tag};
use super::{DigitalOcean, MACHINE};

/// The attribute that says whether an address has its receipt.
pub const RECEIPT: &str = "receipt";
/// The field of a receipt that has the address, with `-` for `.`.
const FIELD: &str = "ip";

#[derive(Deserialize)]
pub struct Address {
    ip: std::net::Ipv4Addr,
    droplet: Option<Value>,
    /// Whether an action on it is under way.
    locked: Option<bool>,
}

impl Item for Address {
    const COLLECTION: Collection =
        Collection { id: "ip", ..Collection::new(&["reserved_ips"], "reserved_ip") };

    fn resource(&self) -> Resource {
        let status = if self.locked == Some(true) { Status::Pending } else { Status::Active };
        let mut address = Resource::new(self.ip.to_string(), None, status);
        address.public_ip = Some(self.ip.to_string());
        attached(address, self.droplet.as_ref().and_then(|droplet| droplet["id"].as_u64()))
    }
}

fn with_receipt(address: Resource, mark: Option<Mark>) -> Resource {
    let address = address.with_attribute(RECEIPT, mark.is_some());
    Resource { mark, ..address }
}

#[async_trait]
impl ItemHandler<DigitalOcean> for Address {
    async fn list(cloud: &DigitalOcean, query: &ListQuery) -> Result<Vec<Resource>> {
        let addresses = cloud.api.in_region::<Address>(&query.expected).await?;
        let tags = if addresses.is_empty() { Vec::new() } else { cloud.api.all::<Tag>().await? };
        let resource = |address: &Address| {
            let written = address.ip.to_string().replace('.', "-");
            let receipt = tags.iter().find(|it| one_tag::field(&it.name, FIELD) == Some(&written));
            with_receipt(address.resource(), receipt.and_then(|tag| one_tag::read(&tag.name)))
        };
        Ok(addresses.iter().map(resource).collect())
    }

    async fn create(cloud: &DigitalOcean, request: &Create) -> Result<Vec<Resource>> {
        let droplet = number(&request.input(MACHINE)?.id)?;
        let address: Address = cloud.api.create(json!({ "droplet_id": droplet })).await?;
        Ok(vec![Resource { status: Status::Pending, ..address.resource() }])
    }

    /// Writes the receipt, or else passes the address to a node's replacement.
    async fn update(cloud: &DigitalOcean, seen: &Resource, to: &Changes) -> Result<Resource> {
        let api = &cloud.api;
        if to.attributes.contains_key(RECEIPT) {
            let receipt = one_tag::with_field(seen.own_mark()?, FIELD, &seen.id.replace('.', "-"));
            tag::ensure(api, &receipt).await?;
            return Ok(with_receipt(seen.clone(), seen.mark.clone()));
        }
        let now = with_receipt(api.show::<Address>(&seen.id).await?.resource(), seen.mark.clone());
        match (
            to.attributes.get(MACHINE).filter(|_| now.status == Status::Active),
            &now.attached_to,
        ) {
            (Some(droplet), None) => {
                let action = json!({ "type": "assign", "droplet_id": number(droplet)? });
                begin::<Address>(api, now, action).await
            }
            // DigitalOcean would take it from the other droplet, which may not be ours.
            (Some(droplet), Some(other)) if droplet != other => {
                Err(busy(format!("it is still assigned to droplet {other}")))
            }
            _ => Ok(now),
        }
    }

    async fn delete(cloud: &DigitalOcean, address: &Resource) -> Result<()> {
        delete_attached::<Address>(&cloud.api, address, "unassign").await
    }
}
