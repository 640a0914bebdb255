//! Requests and listings. Paths are written with slashes here, so every id in one is checked first.

use std::collections::BTreeSet;

use bytes::Bytes;
use remuda_driver_kit::http::is_plain_id;
use remuda_driver_kit::listing;
use remuda_driver_kit::prelude::*;
use remuda_driver_kit::rest::{Call, Failure};
use serde::de::DeserializeOwned;
use url::Position;

use super::credentials::Sources;
use super::error;
use super::launch::USER_DATA;

const OBJECTS: &str = "objects";

static SERVICE: Service = Service {
    final_slash: true,
    // `limit=0` asks for everything at once, but a site may give less.
    paging: Paging::Offset { offset: "offset", size: ("limit", "0"), total: "/meta/total_count" },
    limits: &[
        a_minute("GET", 10_000),
        a_minute("POST", 10_000),
        a_minute("PUT", 10_000),
        a_minute("DELETE", 1000),
    ],
    read_error: error::read,
    errors: error::RULES,
    catalogue_paths: &CataloguePath::all(
        ["capabilities", "libdrives", "libdrives/*", "locations", "pricing"],
        &["arch", "distribution", "image_type", "limit", "name*", "offset", "os"],
    ),
    ..Service::new(super::KIND.name, "CloudSigma")
};

const fn a_minute(method: &'static str, calls: usize) -> RateLimit {
    RateLimit::Fixed { method, calls, period: Period::Minute }
}

/// A server or a drive.
pub trait Object: DeserializeOwned {
    const COLLECTION: &str;
    /// Text that the name of every marked one contains.
    const IN_NAME: Option<&str>;

    /// The object as a resource. `is_known` says that its id is on record.
    fn resource(&self, is_known: bool) -> Resource;
    fn id(&self) -> &str;
}

#[derive(Deserialize)]
pub struct Reference {
    pub uuid: String,
}

#[derive(Deserialize)]
struct Objects<T> {
    objects: Vec<T>,
}

pub struct Api {
    pub rest: Rest,
}

impl Api {
    pub fn new(sources: Arc<Sources>, environment: &Environment) -> Self {
        Self { rest: Rest::new(&SERVICE, environment, move |_| sources.resolve()) }
    }

    /// The account's name, with its site, as each location has accounts of its own.
    pub async fn account(&self) -> Result<String> {
        let user: Reference = self.get("profile/", &[]).await?;
        let site = &self.rest.session()?.base[Position::BeforeHost..Position::AfterPort];
        Ok(format!("{} at {site}", user.uuid))
    }

    /// The location, such as `zrh`. A partner's site has none that we know.
    pub fn location(&self) -> Option<String> {
        self.rest
            .session()
            .ok()?
            .base
            .host_str()?
            .strip_suffix(".cloudsigma.com")
            .map(str::to_owned)
    }

    /// The objects that a query covers, each with what it shows.
    pub async fn list<T: Object>(&self, query: &ListQuery) -> Result<Vec<(T, Resource)>> {
        let objects = self.confirmed(self.listed::<T>().await?, &query.expected).await?;
        let covers = listing::coverage(query);
        let shown = |object: T| {
            let resource = object.resource(covers(object.id(), None));
            covers(&resource.id, resource.mark.as_ref()).then_some((object, resource))
        };
        Ok(objects.into_iter().filter_map(shown).collect())
    }

    /// The objects with these ids, as far as they exist.
    pub async fn find<T: Object>(&self, ids: BTreeSet<&str>) -> Result<Vec<T>> {
        let mut found = if ids.len() > 1 { self.listed::<T>().await? } else { Vec::new() };
        found.retain(|object| ids.contains(object.id()));
        let ids: Vec<_> = ids.into_iter().map(str::to_owned).collect();
        self.confirmed(found, &ids).await
    }

    async fn listed<T: Object>(&self) -> Result<Vec<T>> {
        let filter = T::IN_NAME.map(|text| ("name__contains", text));
        let listing = self
            .rest
            .listing(&[T::COLLECTION, "detail"], &[filter.as_slice()], OBJECTS, "uuid")
            .await?;
        listing.items.into_iter().map(|(_, object)| read(object)).collect()
    }

    async fn confirmed<T: Object>(&self, listed: Vec<T>, expected: &[String]) -> Result<Vec<T>> {
        let find =
            |id: String| async move { listing::if_found(self.get(&path::<T>(&id)?, &[]).await) };
        listing::confirm_absences(listed, T::id, expected, find).await
    }

    /// Every page of a catalogue, which does not change between pages.
    pub async fn all<T: DeserializeOwned>(
        &self,
        path: &str,
        filter: &[(&str, &str)],
    ) -> Result<Vec<T>> {
        self.rest.pages(&segments(path), filter, OBJECTS).await
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<T> {
        parse(&self.send(Method::GET, path, query, None).await?)
    }

    /// Posts to the `action/` of the object at `path`.
    pub async fn act(&self, path: &str, action: &str, body: &Value) -> Result<Bytes, Failure> {
        self.send(Method::POST, &format!("{path}action/"), &[("do", action)], Some(body)).await
    }

    /// Deletes an object, never with `recurse`, which would take the user's drives too.
    pub async fn delete<T: Object>(&self, id: &str) -> Result<()> {
        self.send(Method::DELETE, &path::<T>(id)?, &[], None).await?;
        Ok(())
    }

    pub async fn send(
        &self,
        method: Method,
        path: &str,
        query: &[(&str, &str)],
        body: Option<&Value>,
    ) -> Result<Bytes, Failure> {
        let (path, secrets) = (&segments(path), &body.map(secrets).unwrap_or_default());
        let body = body.map(Value::to_string).unwrap_or_default();
        Ok(self
            .rest
            .send(Call { query, body, secrets, ..Call::new(method, path) })
            .await?
            .into_body())
    }
}

fn segments(path: &str) -> Vec<&str> {
    path.split_terminator('/').collect()
}

fn read<T: DeserializeOwned>(object: Value) -> Result<T> {
    T::deserialize(object).map_err(|_| unreadable("a listing holds something unexpected"))
}

/// The secrets in a server's definition, wrapped or not.
fn secrets(body: &Value) -> Vec<&str> {
    let server = body.pointer("/objects/0").unwrap_or(body);
    let fields = [&server["vnc_password"], &server["meta"][USER_DATA]];
    fields.into_iter().filter_map(Value::as_str).collect()
}

pub fn path<T: Object>(id: &str) -> Result<String> {
    match is_plain_id(id) {
        true => Ok(format!("{}/{id}/", T::COLLECTION)),
        false => Err(unreadable("an id is not a UUID")),
    }
}

/// Parses a reply. serde's message would quote the value, so an error gives only the position.
pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(|error| {
        unreadable(&format!("it is not the expected JSON at {}:{}", error.line(), error.column()))
    })
}

/// The one object in the reply to a create or an action.
pub fn only<T: Object>(body: &[u8]) -> Result<T> {
    let object = parse::<Objects<T>>(body)?.objects.into_iter().next();
    object.filter(|object| is_plain_id(object.id())).ok_or_else(|| unreadable("it holds no object"))
}

fn unreadable(why: &str) -> CloudError {
    CloudError::new(ErrorKind::Unknown, format!("cannot read CloudSigma's reply: {why}"))
}
