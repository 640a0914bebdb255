//! Listings that the engine can trust to be complete.

use remuda_core::driver::{CloudError, ListQuery, Resource};
use remuda_driver_kit::listing::{self, confirm_absences, existing, if_found};
use serde::de::DeserializeOwned;

use super::api::{Api, Call, Collection};

/// A service's description of one resource.
pub trait Item: DeserializeOwned + Send {
    const COLLECTION: &'static Collection;

    fn id(&self) -> &str;

    fn resource(&self) -> Resource;
}

/// `None` if the service says that there is no such thing.
pub async fn find<T: Item>(api: &Api, id: &str) -> Result<Option<T>, CloudError> {
    if_found(api.one(&T::COLLECTION.get(&[id])).await)
}

/// What `call` lists, and the `expected` items that it misses although they exist.
pub async fn with_expected<T: Item>(
    api: &Api,
    call: &Call,
    expected: &[String],
) -> Result<Vec<T>, CloudError> {
    if expected.is_empty() && !api.session().await?.catalog.has(T::COLLECTION.service) {
        return Ok(Vec::new());
    }
    let by_id = |id: String| async move { find::<T>(api, &id).await };
    confirm_absences(api.all(call).await?, T::id, expected, by_id).await
}

/// The items with these ids, as far as they exist.
pub async fn by_ids<T: Item>(
    api: &Api,
    ids: impl Iterator<Item = &String>,
) -> Result<Vec<T>, CloudError> {
    existing(ids.map(|id| find::<T>(api, id)).collect()).await
}

/// The resources that the query asks for. A site may ignore a filter.
pub fn covered<'a, T: Item + 'a>(
    items: impl IntoIterator<Item = &'a T>,
    query: &ListQuery,
) -> Vec<Resource> {
    listing::covered(items.into_iter().map(Item::resource), query)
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
