//! Listings that the engine can take at their word.

use std::collections::BTreeSet;

use futures_util::{StreamExt, TryStreamExt, stream};
use remuda_core::Mark;
use remuda_core::driver::{CloudError, ErrorKind, ListQuery, Resource};
use serde::de::DeserializeOwned;

use super::api::{Api, Call, Collection};

pub const LOOKS_AT_ONCE: usize = 8;

/// A service's description of one resource.
pub trait Item: DeserializeOwned + Send {
    const COLLECTION: &'static Collection;

    fn id(&self) -> &str;

    fn resource(&self) -> Resource;
}

/// `None` if the service says that there is no such thing.
pub async fn find<T: Item>(api: &Api, id: &str) -> Result<Option<T>, CloudError> {
    match api.one(&T::COLLECTION.get(&[id])).await {
        Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}

/// What `call` lists, and those of `expected` that it misses although they exist.
pub async fn with_expected<T: Item>(
    api: &Api,
    call: &Call,
    expected: &[String],
) -> Result<Vec<T>, CloudError> {
    if expected.is_empty() && !api.session().await?.catalog.has(T::COLLECTION.service) {
        return Ok(Vec::new());
    }
    let mut items: Vec<T> = api.all(call).await?;
    let listed: BTreeSet<_> = items.iter().map(Item::id).collect();
    let missed = expected.iter().filter(|id| !listed.contains(id.as_str()));
    let found = by_ids(api, missed).await?;
    items.extend(found);
    Ok(items)
}

/// Those of `ids` that exist.
pub async fn by_ids<T: Item>(
    api: &Api,
    ids: impl Iterator<Item = &String>,
) -> Result<Vec<T>, CloudError> {
    let looks: Vec<_> = ids.map(|id| find::<T>(api, id)).collect();
    let found: Vec<_> = stream::iter(looks).buffer_unordered(LOOKS_AT_ONCE).try_collect().await?;
    Ok(found.into_iter().flatten().collect())
}

/// The resources that the query asks for. A site may ignore a filter.
pub fn covered<'a, T: Item + 'a>(
    items: impl IntoIterator<Item = &'a T>,
    query: &ListQuery,
) -> Vec<Resource> {
    let is_of_fleet = |mark: &Mark| query.asks_for(mark);
    let is_covered = |resource: &Resource| {
        resource.mark.as_ref().is_some_and(is_of_fleet) || query.expected.contains(&resource.id)
    };
    items.into_iter().map(Item::resource).filter(is_covered).collect()
}

pub async fn resources<T: Item>(
    api: &Api,
    call: &Call,
    query: &ListQuery,
) -> Result<Vec<Resource>, CloudError> {
    Ok(covered(&with_expected::<T>(api, call, &query.expected).await?, query))
}

/// A listing of Neutron's, which shows an administrator every project unless told otherwise.
pub async fn in_project(api: &Api, collection: &'static Collection) -> Result<Call, CloudError> {
    Ok(collection.get(&[]).filter("project_id", &api.session().await?.project))
}
