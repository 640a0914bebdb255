//! Reading every page of a collection.

use std::collections::BTreeSet;

use remuda_core::driver::{CloudError, ErrorKind, ListQuery, Resource};
use serde::{Deserialize, Deserializer};

use super::api::{Api, Item, field};

pub const PAGE_SIZE: (&str, &str) = ("per_page", "200");
/// More than any account has. It ends a listing whose pages go round in a circle.
const MOST_PAGES: u32 = 1000;

/// An item that stands for a resource.
pub trait Listed: Item {
    /// The queries that together list all of them.
    const VIEWS: &[&[(&str, &str)]] = &[&[]];

    fn id(&self) -> String;

    fn resource(&self) -> Resource;

    /// Its data centre, unless it belongs to the whole account.
    fn region(&self) -> Option<&Region> {
        None
    }
}

#[derive(Deserialize)]
pub struct Region {
    slug: Option<String>,
}

/// For a field in which null means the same as its absence.
pub fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

struct Page<T> {
    items: Vec<T>,
    total: Option<u64>,
    has_next: bool,
}

async fn page<T: Item>(
    api: &Api,
    filter: &[(&str, &str)],
    number: u32,
) -> Result<Page<T>, CloudError> {
    let number = number.to_string();
    let reply = api.get(T::PATH, &[filter, &[PAGE_SIZE, ("page", &number)]].concat()).await?;
    let total = reply["meta"]["total"].as_u64();
    let items = match total {
        Some(0) if reply.get(T::MANY).is_some_and(|list| list.is_null()) => Vec::new(),
        _ => field(&reply, T::MANY)?,
    };
    Ok(Page { items, total, has_next: reply["links"]["pages"]["next"].is_string() })
}

pub struct Pages<T> {
    pub items: Vec<T>,
    last: u32,
    /// Whether all came in one reply.
    is_snapshot: bool,
}

pub async fn pages<T: Item>(api: &Api, filter: &[(&str, &str)]) -> Result<Pages<T>, CloudError> {
    let mut items = Vec::new();
    for number in 1..=MOST_PAGES {
        let page = page::<T>(api, filter, number).await?;
        let is_empty = page.items.is_empty();
        items.extend(page.items);
        let falls_short = page.total.is_some_and(|total| total > items.len() as u64);
        if !page.has_next && (is_empty || !falls_short) {
            return Ok(Pages { items, last: number, is_snapshot: number == 1 && !falls_short });
        }
    }
    let message = format!("the list of {} has not ended after {MOST_PAGES} pages", T::MANY);
    Err(CloudError::new(ErrorKind::Unknown, message))
}

/// All that the account has, in any region. Each of `expected` that is left out does not exist.
pub async fn all<T: Listed>(api: &Api, expected: &[String]) -> Result<Vec<T>, CloudError> {
    let mut items = Vec::new();
    let mut is_snapshot = true;
    for view in T::VIEWS {
        let pages = pages::<T>(api, view).await?;
        is_snapshot &= pages.is_snapshot;
        items.extend(pages.items);
        // A delete moves an item to a page already read. It cannot slip past a backward read.
        for number in (1..pages.last).rev() {
            items.extend(page::<T>(api, view, number).await?.items);
        }
    }
    let mut seen = BTreeSet::new();
    items.retain(|item| seen.insert(item.id()));
    for missing in expected.iter().filter(|id| !is_snapshot && !seen.contains(*id)) {
        items.extend(api.find::<T>(missing).await?);
    }
    Ok(items)
}

/// As [`all`], without those of other regions, which are another cloud's.
pub async fn in_region<T: Listed>(api: &Api, query: &ListQuery) -> Result<Vec<T>, CloudError> {
    let mut items = all::<T>(api, &query.expected).await?;
    items.retain(|item| {
        let slug = item.region().and_then(|region| region.slug.as_deref());
        slug.is_none_or(|slug| slug == api.region()) || query.expected.contains(&item.id())
    });
    Ok(items)
}

pub async fn covered<T: Listed>(api: &Api, query: &ListQuery) -> Result<Vec<Resource>, CloudError> {
    let expected: BTreeSet<_> = query.expected.iter().collect();
    let is_covered = |resource: &Resource| {
        expected.contains(&resource.id)
            || resource.mark.as_ref().is_some_and(|mark| query.asks_for(mark))
    };
    Ok(in_region::<T>(api, query).await?.iter().map(T::resource).filter(is_covered).collect())
}
