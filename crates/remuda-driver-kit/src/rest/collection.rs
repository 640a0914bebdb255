//! Resources that an API lists at one path, and shows singly below it.

use http::Method;
use remuda_core::driver::{ErrorKind, ListQuery, Resource};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::paging::id_in;
use super::{Call, Rest, at};
use crate::errors::recast;
use crate::{Result, listing};

/// Each key may also be any other [place](at).
pub struct Collection {
    pub path: &'static [&'static str],
    /// The key under which a reply holds one item.
    pub one: &'static str,
    /// The key under which a reply holds a list of items.
    pub many: &'static str,
    /// The key of an item's id.
    pub id: &'static str,
    /// The filters that together list all items.
    pub views: &'static [&'static [(&'static str, &'static str)]],
}

impl Collection {
    /// A collection whose items have an `id`, and whose list is under the last segment of its path.
    pub const fn new(path: &'static [&'static str], one: &'static str) -> Self {
        Self { path, one, many: path[path.len() - 1], id: "id", views: &[&[]] }
    }

    fn path_of<'a>(&self, below: &[&'a str]) -> Vec<&'a str> {
        [self.path, below].concat()
    }
}

/// A cloud's description of one resource.
///
/// A field that is null is read as absent, and an item without its id is never read. So the type
/// can have `#[serde(default)]` as a whole.
pub trait Item: DeserializeOwned + Send {
    const COLLECTION: Collection;

    fn resource(&self) -> Resource;
}

impl Rest {
    /// The resources that a query asks for. Each expected one that is left out does not exist.
    pub async fn list<T: Item>(&self, query: &ListQuery) -> Result<Vec<Resource>> {
        let items = self.in_region::<T>(&query.expected).await?;
        Ok(listing::covered(items.iter().map(T::resource), query))
    }

    /// All items in the region, marked or not, and the `expected` ones that exist in any region.
    pub async fn in_region<T: Item>(&self, expected: &[String]) -> Result<Vec<T>> {
        let mut items = self.confirmed(&T::COLLECTION, expected).await?;
        if let Some((pointer, region)) = &self.region {
            items.retain(|(id, item)| {
                let own = item.pointer(pointer).and_then(Value::as_str);
                own.is_none_or(|own| own == region) || expected.contains(id)
            });
        }
        items.into_iter().map(|(_, item)| self.read(item, T::COLLECTION.many)).collect()
    }

    /// All items that the account has, in any region.
    pub async fn all<T: Item>(&self) -> Result<Vec<T>> {
        let items = self.confirmed(&T::COLLECTION, &[]).await?;
        items.into_iter().map(|(_, item)| self.read(item, T::COLLECTION.many)).collect()
    }

    async fn confirmed(
        &self,
        of: &Collection,
        expected: &[String],
    ) -> Result<Vec<(String, Value)>> {
        let listed = self.listing(of.path, of.views, of.many, of.id).await?;
        if listed.is_snapshot && self.service.trusts_single_page {
            return Ok(listed.items);
        }
        let find = |id: String| async move {
            let reply = listing::if_found(self.get(&of.path_of(&[&id]), &[]).await)?;
            Ok(reply.map(|reply| (id, at(&reply, of.one).clone())))
        };
        listing::confirm_absences(listed.items, |(id, _)| id, expected, find).await
    }

    pub async fn show<T: Item>(&self, id: &str) -> Result<T> {
        self.one(&self.get(&T::COLLECTION.path_of(&[id]), &[]).await?)
    }

    /// `None` only if the cloud says that there is no such thing.
    pub async fn find<T: Item>(&self, id: &str) -> Result<Option<T>> {
        listing::if_found(self.show(id).await)
    }

    /// Posts a create, whose reply holds one item or a list. `NotFound` becomes `Invalid`, as it is
    /// about something that the user named.
    pub async fn create_many<T: Item>(&self, body: Value, secrets: &[&str]) -> Result<Vec<T>> {
        let reply = self.post(&T::COLLECTION, body, secrets).await?;
        match at(&reply, T::COLLECTION.many).as_array() {
            Some(items) => {
                items.iter().map(|it| self.read(it.clone(), T::COLLECTION.many)).collect()
            }
            None => Ok(vec![self.one(&reply)?]),
        }
    }

    /// Posts a create of one item, whose body has no secrets.
    pub async fn create<T: Item>(&self, body: Value) -> Result<T> {
        self.one(&self.post(&T::COLLECTION, body, &[]).await?)
    }

    async fn post(&self, to: &Collection, body: Value, secrets: &[&str]) -> Result<Value> {
        let call = Call { body: body.to_string(), secrets, ..Call::new(Method::POST, to.path) };
        self.json(call)
            .await
            .map_err(|it| recast(ErrorKind::NotFound, ErrorKind::Invalid)(it.error))
    }

    pub async fn put<T: Item>(&self, id: &str, body: Value) -> Result<T> {
        self.one(&self.write(Method::PUT, &T::COLLECTION.path_of(&[id]), body).await?)
    }

    /// Sends a call whose reply holds one item, and returns that as a resource.
    pub async fn resource_from<T: Item>(
        &self,
        method: Method,
        path: &[&str],
        body: Value,
    ) -> Result<Resource> {
        Ok(self.one::<T>(&self.write(method, path, body).await?)?.resource())
    }

    /// Posts to `action` below an item, and ignores the reply.
    pub async fn act<T: Item>(&self, id: &str, action: &str, body: Value) -> Result<()> {
        self.write(Method::POST, &T::COLLECTION.path_of(&[id, action]), body).await.map(drop)
    }

    pub async fn delete<T: Item>(&self, id: &str) -> Result<()> {
        self.send(Call::new(Method::DELETE, &T::COLLECTION.path_of(&[id]))).await?;
        Ok(())
    }

    fn one<T: Item>(&self, reply: &Value) -> Result<T> {
        self.read(at(reply, T::COLLECTION.one).clone(), T::COLLECTION.one)
    }

    /// Reads an item that was found under `key`.
    pub fn read<T: Item>(&self, item: Value, key: &str) -> Result<T> {
        let item =
            id_in(&item, T::COLLECTION.id).and_then(|_| T::deserialize(without_nulls(item)).ok());
        item.ok_or_else(|| self.unreadable(key))
    }
}

/// `json` without the fields that are null.
pub fn without_nulls(json: Value) -> Value {
    match json {
        Value::Object(fields) => (fields.into_iter())
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| (name, without_nulls(value)))
            .collect(),
        Value::Array(entries) => entries.into_iter().map(without_nulls).collect(),
        scalar => scalar,
    }
}
