//! Allocations of public addresses, for `public_ip: static`.

use remuda_driver_kit::prelude::*;

use super::api::{Object, Path, address};
use super::{Nebius, subnet};

const PATH: Path = ["vpc", "v1", "allocations"];

pub struct Addresses;

fn resource(shown: &Object) -> Resource {
    let public_ip = address(&shown.json["status"]["details"]["allocatedCidr"]);
    let status = match shown.state() {
        "ALLOCATED" | "ASSIGNED" if public_ip.is_some() => Status::Active,
        "DELETING" => Status::Deleting,
        _ => Status::Pending,
    };
    let holder = shown.text("/status/assignment/networkInterface/instanceId");
    Resource { public_ip, attached_to: holder.map(str::to_owned), ..shown.resource(status) }
}

#[async_trait]
impl Handler<Nebius> for Addresses {
    async fn list(&self, cloud: &Nebius, query: &ListQuery) -> Result<Vec<Resource>> {
        Ok(cloud.api.list(PATH, query).await?.iter().map(resource).collect())
    }

    async fn create(&self, cloud: &Nebius, request: &Create) -> Result<Vec<Resource>> {
        let named: Option<String> = request.part.params()?;
        let subnet = subnet::choose(&cloud.api, named.as_deref()).await?;
        let spec = json!({ "ipv4Public": { "subnetId": subnet.id } });
        Ok(vec![cloud.api.create(PATH, request, spec).await?])
    }

    async fn delete(&self, cloud: &Nebius, resource: &Resource) -> Result<()> {
        cloud.api.delete(PATH, &resource.id).await
    }
}
