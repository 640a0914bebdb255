//! Listings that are complete, or else fail.

use std::collections::{BTreeMap, BTreeSet};

use remuda_core::Mark;
use remuda_core::driver::{CloudError, ErrorKind, ListQuery, Resource};
use remuda_driver_kit::listing::confirm_absences_in_batches;
use serde::de::DeserializeOwned;

use super::api::Api;
use super::call::Call;

const MOST_FILTER_VALUES: usize = 200;

/// One reply of a Describe action that pages.
pub trait Page: DeserializeOwned {
    /// The filter by id. Unlike a request for ids, it gives no error when one is gone.
    const ID_FILTER: &str;

    /// The call for the first page, with the largest page size.
    fn call() -> Call;

    /// What the page holds, and the token of the next.
    fn open(self) -> (Vec<Resource>, Option<String>);
}

/// Lists by tag, then asks by id for what was expected and did not show.
pub async fn filtered<P: Page>(api: &Api, query: &ListQuery) -> Result<Vec<Resource>, CloudError> {
    let call = match &query.fleet {
        Some(fleet) => P::call().filter(&format!("tag:{}", Mark::FLEET_TAG), [fleet]),
        None => P::call().filter("tag-key", [Mark::FLEET_TAG]),
    };
    let resources =
        |call| async move { Ok(Vec::from_iter(by_id::<P>(api, call).await?.into_values())) };
    let find = |ids| resources(P::call().filter(P::ID_FILTER, ids));
    let listed = resources(call).await?;
    confirm_absences_in_batches(listed, |it| &it.id, &query.expected, MOST_FILTER_VALUES, find)
        .await
}

/// Reads one resource afresh.
pub async fn one<P: Page>(api: &Api, id: &str) -> Result<Option<Resource>, CloudError> {
    Ok(by_id::<P>(api, P::call().filter(P::ID_FILTER, [id])).await?.remove(id))
}

async fn by_id<P: Page>(api: &Api, call: Call) -> Result<BTreeMap<String, Resource>, CloudError> {
    let resources = pages(api, call, P::open).await?;
    Ok(resources.into_iter().map(|resource| (resource.id.clone(), resource)).collect())
}

/// The items of every page. `open` gives those of one, and the token of the next.
pub async fn pages<P: DeserializeOwned, T>(
    api: &Api,
    mut call: Call,
    open: fn(P) -> (Vec<T>, Option<String>),
) -> Result<Vec<T>, CloudError> {
    let mut found = Vec::new();
    let mut tokens = BTreeSet::new();
    loop {
        let (items, next) = open(api.invoke::<P>(&call).await?);
        found.extend(items);
        let Some(token) = next else { return Ok(found) };
        if !tokens.insert(token.clone()) {
            let message = format!("{}: the pages go round in a circle", call.action);
            return Err(CloudError::new(ErrorKind::Unknown, message));
        }
        call = call.set("NextToken", token);
    }
}
