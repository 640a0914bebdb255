//! Reading every page of a list. A list that cannot be read whole is an error, never a shorter one.

use std::collections::BTreeSet;

use http::Method;
use remuda_core::driver::{CloudError, ErrorKind};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Call, Rest, at};
use crate::Result;
use crate::listing::patiently;

/// The most pages that are read, which is more than any account has. It ends a listing whose pages
/// loop.
const MOST_PAGES: usize = 1000;

type Parameter = (&'static str, &'static str);

/// How a list is asked for in pieces. `size` is the parameter that asks for the longest page.
/// `total` and `next` are [places](at) in a reply.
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
    /// The parameter `page` counts from 1, and `total` is a header. A list without it is whole.
    Counted {
        page: &'static str,
        size: Parameter,
        total: &'static str,
    },
    /// The parameter `cursor` takes the last reply's `next`. Such pages do not shift.
    Cursor {
        cursor: &'static str,
        size: Option<Parameter>,
        next: &'static str,
    },
}

pub struct Listing {
    /// The items with their ids, without duplicates.
    pub items: Vec<(String, Value)>,
    /// Whether each view came whole in one reply.
    pub is_snapshot: bool,
}

/// One list: its path, its filter, and the key under which a reply holds it, which is empty if
/// the reply is the list.
#[derive(Clone, Copy)]
struct List<'a>(&'a [&'a str], &'a [(&'a str, &'a str)], &'a str);

impl List<'_> {
    fn name(&self) -> &str {
        self.0.last().copied().unwrap_or(self.2)
    }
}

/// Where a page begins.
struct Position {
    index: usize,
    skipped: usize,
    cursor: Option<String>,
}

struct Page {
    items: Vec<Value>,
    /// The link or the cursor for the next page.
    next: Option<String>,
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

    /// Lists resources from every page. An item's id is at the [place](at) `id`, and each of `views` is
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
            let (items, positions, is_whole) = self.forward(list).await?;
            is_snapshot &= is_whole && positions.len() == 1;
            all.extend(items);
            // A delete moves an item to a page already read. It cannot slip past a backward read.
            let can_shift = !matches!(self.service.paging, Paging::Cursor { .. });
            for position in positions.iter().rev().skip(1).filter(|_| can_shift) {
                all.extend(self.page(list, position).await?.items);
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
    async fn forward(&self, list: List<'_>) -> Result<(Vec<Value>, Vec<Position>, bool)> {
        let (mut items, mut positions, mut cursor) = (Vec::new(), Vec::new(), None);
        for index in 0..MOST_PAGES {
            let position = &*positions.push_mut(Position { index, skipped: items.len(), cursor });
            let page = match index > 0 && self.service.throttles_pages {
                true => patiently(|| self.page(list, position)).await?,
                false => self.page(list, position).await?,
            };
            let is_empty = page.items.is_empty();
            items.extend(page.items);
            if is_empty && page.falls_short && matches!(self.service.paging, Paging::Offset { .. })
            {
                return Err(unknown(format!("the list of {} ended early", list.name())));
            }
            if page.next.is_none() && (is_empty || !page.falls_short) {
                return Ok((items, positions, !page.falls_short));
            }
            if page.next == position.cursor && matches!(self.service.paging, Paging::Cursor { .. })
            {
                break;
            }
            cursor = page.next;
        }
        Err(unknown(format!("the list of {} does not end", list.name())))
    }

    async fn page(&self, List(path, filter, key): List<'_>, position: &Position) -> Result<Page> {
        let (number, start) = ((position.index + 1).to_string(), position.skipped.to_string());
        let paging = &self.service.paging;
        let parameters = match *paging {
            Paging::None => Vec::new(),
            Paging::Numbered { page, size, .. } | Paging::Counted { page, size, .. } => {
                vec![size, (page, &number)]
            }
            Paging::Offset { offset, size, .. } => vec![size, (offset, &start)],
            Paging::Cursor { cursor, size, .. } => {
                size.into_iter().chain(position.cursor.as_deref().map(|it| (cursor, it))).collect()
            }
        };
        let query = &[filter, &parameters].concat();
        let (head, body) =
            self.send(Call { query, ..Call::new(Method::GET, path) }).await?.into_parts();
        let mut reply: Value = serde_json::from_slice(&body).unwrap_or_default();
        let total = match *paging {
            Paging::Numbered { total, .. } => at(&reply, total).as_u64(),
            Paging::Offset { total, .. } => Some(self.field(&reply, total)?),
            Paging::Counted { total, .. } => {
                head.headers.get(total).and_then(|total| total.to_str().ok()?.trim().parse().ok())
            }
            Paging::None | Paging::Cursor { .. } => None,
        };
        let next = match *paging {
            Paging::Numbered { next, .. } | Paging::Cursor { next, .. } => {
                let next: Option<String> = self.field(&reply, next)?;
                next.filter(|next| !next.is_empty())
            }
            _ => None,
        };
        let may_be_absent = self.service.omits_empty_lists && reply.is_object();
        let list = if key.is_empty() { Some(&mut reply) } else { reply.get_mut(key) };
        let items = match list.map(Value::take) {
            Some(Value::Array(items)) => items,
            Some(Value::Null) if total == Some(0) => Vec::new(),
            None if may_be_absent => Vec::new(),
            _ => return Err(self.unreadable(key)),
        };
        let read = (position.skipped + items.len()) as u64;
        Ok(Page { items, next, falls_short: total.is_some_and(|total| total > read) })
    }
}

pub(super) fn id_in(item: &Value, key: &str) -> Option<String> {
    match at(item, key) {
        Value::String(id) if !id.is_empty() => Some(id.clone()),
        Value::Number(id) => Some(id.to_string()),
        _ => None,
    }
}

fn unknown(message: String) -> CloudError {
    CloudError::new(ErrorKind::Unknown, message)
}
