//! The resources that machines and containers both need: resource groups, networks and subnets.

use remuda_core::driver::{CloudError, Create, ListQuery, Resource};

use super::client::RegionClient;
use super::item::Item;
use super::types::NETWORKS;
use super::{group, invalid, network, subnet};

pub async fn list(
    client: &RegionClient,
    kind: &str,
    query: &ListQuery,
) -> Result<Vec<Resource>, CloudError> {
    match kind {
        group::NAME => group::list(client, query).await,
        network::NAME => client.resources(NETWORKS, query, Item::resource).await,
        subnet::NAME => subnet::list(client, query).await,
        _ => Err(no_such_kind(client, kind)),
    }
}

pub async fn create(client: &RegionClient, request: &Create) -> Result<Resource, CloudError> {
    match request.part.kind {
        group::NAME => group::create(client, request).await,
        network::NAME => network::create(client, request).await,
        subnet::NAME => subnet::create(client, request).await,
        kind => Err(no_such_kind(client, kind)),
    }
}

pub async fn delete(
    client: &RegionClient,
    kind: &str,
    resource: &Resource,
) -> Result<(), CloudError> {
    match kind {
        group::NAME => group::delete(client, resource).await,
        network::NAME => network::delete(client, resource).await,
        subnet::NAME => subnet::delete(client, resource).await,
        _ => Err(no_such_kind(client, kind)),
    }
}

fn no_such_kind(client: &RegionClient, kind: &str) -> CloudError {
    invalid(format!("{} has no resources of kind `{kind}`", client.kind))
}
