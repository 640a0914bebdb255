//! Static external addresses, for `public_ip: static`.

use remuda_driver_kit::prelude::*;

use super::Gcp;
use super::api::{Object, Reach, Sort, name_of_part};

const ADDRESSES: Sort = Sort { reach: Reach::Region, name: "addresses" };

pub struct Addresses;

fn resource(shown: &Object) -> Resource {
    let public_ip = shown.text("/address").and_then(parse_address);
    let status = match shown.state() {
        "RESERVED" | "IN_USE" if public_ip.is_some() => Status::Active,
        _ => Status::Pending,
    };
    Resource { public_ip, attached_to: shown.user(), ..shown.resource(status) }
}

#[async_trait]
impl Handler<Gcp> for Addresses {
    async fn list(&self, cloud: &Gcp, query: &ListQuery) -> Result<Vec<Resource>> {
        cloud.api.list(ADDRESSES, query, resource).await
    }

    async fn create(&self, cloud: &Gcp, request: &Create) -> Result<Vec<Resource>> {
        let body = json!({ "addressType": "EXTERNAL" });
        cloud.api.create(ADDRESSES, &name_of_part(request), &request.mark, body).await
    }

    async fn delete(&self, cloud: &Gcp, resource: &Resource) -> Result<()> {
        cloud.api.delete(ADDRESSES, &resource.id).await
    }
}
