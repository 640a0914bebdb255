//! Reading every page of a list. A list that cannot be read whole is an error, never a shorter one.

use std::collections::BTreeSet;

use remuda_core::driver::{CloudError, ErrorKind};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Rest;
use crate::Result;

/// The most pages that are read, which is more than any account has. It ends a listing whose pages
/// loop.
const MOST_PAGES: usize = 1000;

type Parameter = (&'static str, &'static str);

/// How a list is asked for in pieces. `size` is the parameter that asks for the longest page.
/// `total` and `next` are JSON pointers into a reply.
pub enum Paging {
    None,
    /// The parameter `page` counts from 1. A reply may lack its total or its link to the next.
    Numbered {
        page: &'static str,
        size: Parameter,
        total: &'static str,
        next: &'static str,
    },
    /// The parameter `offset` says how many items to skip. Each reply must give the total.
    Offset {
        offset: &'static str,
        size: Parameter,
        total: &'static str,
    },
}

pub struct Listing {
    /// The items with their ids, without duplicates.
    pub items: Vec<(String, Value)>,
    /// Whether each view came whole in one reply.
    pub is_snapshot: bool,
}

/// One list: its path, its filter, and the key under which a reply holds it.
#[derive(Clone, Copy)]
struct List<'a>(&'a [&'a str], &'a [(&'a str, &'a str)], &'a str);

struct Page {
    items: Vec<Value>,
    has_next: bool,
    /// Whether the total is more than this page and those before it.
    falls_short: bool,
}

impl Rest {
    /// The items under `key` of every page, for a catalogue, which does not change between pages.
    pub async fn pages<T: DeserializeOwned>(
        &self,
        path: &[&str],
        filter: &[(&str, &str)],
        key: &str,
    ) -> Result<Vec<T>> {
        let (items, ..) = self.forward(List(path, filter, key)).await?;
        serde_json::from_value(items.into()).map_err(|_| self.unreadable(key))
    }

    /// Lists resources from every page. An item's id is under the key `id`, and each of `views` is
    /// a filter.
    pub async fn listing(
        &self,
        path: &[&str],
        views: &[&[(&str, &str)]],
        key: &str,
        id: &str,
    ) -> Result<Listing> {
        let (mut all, mut is_snapshot) = (Vec::new(), true);
        for filter in views {
            let list = List(path, filter, key);
            let (items, offsets, is_whole) = self.forward(list).await?;
            is_snapshot &= is_whole && offsets.len() == 1;
            all.extend(items);
            // A delete moves an item to a page already read. It cannot slip past a backward read.
            for index in (0..offsets.len() - 1).rev() {
                all.extend(self.page(list, index, offsets[index]).await?.items);
            }
        }
        let (mut items, mut seen) = (Vec::new(), BTreeSet::new());
        for item in all {
            let id = id_in(&item, id).ok_or_else(|| self.unreadable(key))?;
            items.extend(seen.insert(id.clone()).then_some((id, item)));
        }
        Ok(Listing { items, is_snapshot })
    }

    /// The items, where each page began, and whether they come to the total.
    async fn forward(&self, list: List<'_>) -> Result<(Vec<Value>, Vec<usize>, bool)> {
        let (mut items, mut offsets) = (Vec::new(), Vec::new());
        for index in 0..MOST_PAGES {
            offsets.push(items.len());
            let page = self.page(list, index, items.len()).await?;
            let is_empty = page.items.is_empty();
            items.extend(page.items);
            if is_empty && page.falls_short && matches!(self.service.paging, Paging::Offset { .. })
            {
                return Err(unknown(format!("the list of {} ended early", list.2)));
            }
            if !page.has_next && (is_empty || !page.falls_short) {
                return Ok((items, offsets, !page.falls_short));
            }
        }
        Err(unknown(format!("the list of {} has not ended after {MOST_PAGES} pages", list.2)))
    }

    async fn page(
        &self,
        List(path, filter, key): List<'_>,
        index: usize,
        skipped: usize,
    ) -> Result<Page> {
        let (number, start) = ((index + 1).to_string(), skipped.to_string());
        let (position, total, next) = match self.service.paging {
            Paging::None => (Vec::new(), None, None),
            Paging::Numbered { page, size, total, next } => {
                (vec![size, (page, &number)], Some(total), Some(next))
            }
            Paging::Offset { offset, size, total } => {
                (vec![size, (offset, &start)], Some(total), None)
            }
        };
        let mut reply = self.get(path, &[filter, &position].concat()).await?;
        let total = total.and_then(|pointer| reply.pointer(pointer)?.as_u64());
        if total.is_none() && matches!(self.service.paging, Paging::Offset { .. }) {
            return Err(self.unreadable(key));
        }
        let items = match reply.get_mut(key).map(Value::take) {
            Some(Value::Array(items)) => items,
            Some(Value::Null) if total == Some(0) => Vec::new(),
            _ => return Err(self.unreadable(key)),
        };
        let has_next =
            next.and_then(|pointer| reply.pointer(pointer)).is_some_and(Value::is_string);
        let falls_short = total.is_some_and(|total| total > (skipped + items.len()) as u64);
        Ok(Page { items, has_next, falls_short })
    }
}

pub(super) fn id_in(item: &Value, key: &str) -> Option<String> {
    match &item[key] {
        Value::String(id) if !id.is_empty() => Some(id.clone()),
        Value::Number(id) => Some(id.to_string()),
        _ => None,
    }
}

fn unknown(message: String) -> CloudError {
    CloudError::new(ErrorKind::Unknown, message)
}
