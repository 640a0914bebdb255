//! Requests and listings. A reply's links are never followed: every path is built from an id.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use bytes::Bytes;
use http::{Method, Request, header};
use remuda_core::Environment;
use remuda_core::driver::{CloudError, ErrorKind, ListQuery, Resource};
use remuda_driver_kit::http::{Http, is_plain_id};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Position;

use super::credentials::{Session, Sources};
use super::error::{self, Failure};
use super::launch::USER_DATA;

/// A server or a drive.
pub trait Object: DeserializeOwned {
    const COLLECTION: &str;
    /// Text that the name of every marked one contains.
    const IN_NAME: Option<&str>;

    /// `is_known` says that its id is on record.
    fn resource(&self, is_known: bool) -> Resource;
    fn id(&self) -> &str;
}

#[derive(Deserialize)]
pub struct Reference {
    pub uuid: String,
}

#[derive(Deserialize)]
struct Objects<T> {
    meta: Option<Extent>,
    objects: Vec<T>,
}

#[derive(Deserialize)]
struct Extent {
    total_count: Option<usize>,
}

pub struct Api {
    http: Http,
    pub sources: Sources,
    session: OnceLock<Session>,
}

impl Api {
    pub fn new(sources: Sources, environment: &Environment) -> Self {
        Self { http: Http::new(environment), sources, session: OnceLock::new() }
    }

    fn session(&self) -> Result<&Session, CloudError> {
        if let Some(session) = self.session.get() {
            return Ok(session);
        }
        let session = self.sources.resolve()?;
        Ok(self.session.get_or_init(|| session))
    }

    /// Each location has accounts of its own.
    pub async fn account(&self) -> Result<String, CloudError> {
        let user: Reference = self.get("profile/", &[]).await?;
        let site = &self.session()?.base[Position::BeforeHost..Position::AfterPort];
        Ok(format!("{} at {site}", user.uuid))
    }

    /// Such as `zrh`. A partner's site has none that we know.
    pub fn location(&self) -> Option<String> {
        let host = self.session().ok()?.base.host_str()?;
        host.strip_suffix(".cloudsigma.com").map(str::to_owned)
    }

    /// The objects that a query covers, each with what it shows.
    pub async fn list<T: Object>(
        &self,
        query: &ListQuery,
    ) -> Result<Vec<(T, Resource)>, CloudError> {
        let mut missing: BTreeSet<_> = query.expected.iter().map(String::as_str).collect();
        let mut covered = Vec::new();
        for object in self.there_and_back::<T>().await? {
            let is_known = missing.remove(object.id());
            let resource = object.resource(is_known);
            if is_known || resource.mark.as_ref().is_some_and(|mark| query.asks_for(mark)) {
                covered.push((object, resource));
            }
        }
        for object in self.each_by_id::<T>(missing).await? {
            let resource = object.resource(true);
            covered.push((object, resource));
        }
        Ok(covered)
    }

    /// Those that exist of the objects with these ids.
    pub async fn find<T: Object>(&self, mut ids: BTreeSet<&str>) -> Result<Vec<T>, CloudError> {
        let mut found = if ids.len() > 1 { self.there_and_back::<T>().await? } else { Vec::new() };
        found.retain(|object| ids.remove(object.id()));
        found.extend(self.each_by_id(ids).await?);
        Ok(found)
    }

    async fn each_by_id<T: Object>(&self, ids: BTreeSet<&str>) -> Result<Vec<T>, CloudError> {
        let mut found = Vec::new();
        for id in ids {
            match self.get::<T>(&path::<T>(id)?, &[]).await {
                Ok(object) => found.push(object),
                Err(error) if error.kind == ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Ok(found)
    }

    /// A delete moves an object to a page already read. It cannot slip past a backward read.
    async fn there_and_back<T: Object>(&self) -> Result<Vec<T>, CloudError> {
        let filter = T::IN_NAME.map(|text| ("name__contains", text));
        let filter = filter.as_slice();
        let path = format!("{}/detail/", T::COLLECTION);
        let (mut objects, offsets) = self.pages::<T>(&path, filter).await?;
        for offset in offsets.into_iter().rev().skip(1) {
            objects.extend(self.page(&path, filter, offset).await?.objects);
        }
        let mut seen = BTreeSet::new();
        objects.retain(|object| seen.insert(object.id().to_owned()));
        Ok(objects)
    }

    /// For a catalogue, which does not change between pages.
    pub async fn all<T: DeserializeOwned>(
        &self,
        path: &str,
        filter: &[(&str, &str)],
    ) -> Result<Vec<T>, CloudError> {
        Ok(self.pages(path, filter).await?.0)
    }

    /// The objects, and where each page began.
    async fn pages<T: DeserializeOwned>(
        &self,
        path: &str,
        filter: &[(&str, &str)],
    ) -> Result<(Vec<T>, Vec<usize>), CloudError> {
        let (mut all, mut offsets) = (Vec::new(), Vec::new());
        loop {
            offsets.push(all.len());
            let page = self.page(path, filter, all.len()).await?;
            let total = page.meta.and_then(|extent| extent.total_count);
            let total = total.ok_or_else(|| unreadable("a listing has no count"))?;
            let is_empty = page.objects.is_empty();
            all.extend(page.objects);
            if all.len() >= total {
                return Ok((all, offsets));
            }
            if is_empty {
                return Err(unreadable("a listing ended early"));
            }
        }
    }

    /// `limit=0` asks for everything at once, but a site may give less.
    async fn page<T: DeserializeOwned>(
        &self,
        path: &str,
        filter: &[(&str, &str)],
        offset: usize,
    ) -> Result<Objects<T>, CloudError> {
        let offset = offset.to_string();
        self.get(path, &[filter, &[("limit", "0"), ("offset", &offset)]].concat()).await
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<T, CloudError> {
        let body = self.send(Method::GET, path, query, None).await.map_err(|failure| {
            // No read needs capacity, so this is a fault that may pass.
            let kind = if failure.is_unavailable { ErrorKind::Unknown } else { failure.error.kind };
            CloudError { kind, ..failure.error }
        });
        parse(&body?)
    }

    /// Posts to the `action/` of the object at `path`.
    pub async fn act(&self, path: &str, action: &str, body: &Value) -> Result<Bytes, Failure> {
        self.send(Method::POST, &format!("{path}action/"), &[("do", action)], Some(body)).await
    }

    /// Never with `recurse`, which would take the user's drives too.
    pub async fn delete<T: Object>(&self, id: &str) -> Result<(), CloudError> {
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
        let Session { base, login } = self.session()?;
        let mut url = base.clone();
        url.set_path(&format!("{}{path}", base.path()));
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let request = (Request::builder().method(method).uri(url.as_str()))
            .header(header::AUTHORIZATION, login.header()?)
            .header(header::ACCEPT, "application/json")
            .header(header::CONTENT_TYPE, "application/json")
            .body(body.map(Value::to_string).unwrap_or_default().into())
            .map_err(|error| super::invalid(format!("cannot write a request: {error}")))?;
        let reply = self.http.send(request).await?;
        if reply.status().is_success() {
            return Ok(reply.into_body());
        }
        Err(error::sort(&reply, |words| login.quote(words, &body.map(secrets).unwrap_or_default())))
    }
}

/// The secrets in a server's definition, wrapped or not.
fn secrets(body: &Value) -> Vec<&str> {
    let server = body.pointer("/objects/0").unwrap_or(body);
    let fields = [&server["vnc_password"], &server["meta"][USER_DATA]];
    fields.into_iter().filter_map(Value::as_str).collect()
}

pub fn path<T: Object>(id: &str) -> Result<String, CloudError> {
    match is_plain_id(id) {
        true => Ok(format!("{}/{id}/", T::COLLECTION)),
        false => Err(unreadable("an id is not a UUID")),
    }
}

/// serde's message would quote the value, so only the place is told.
pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, CloudError> {
    serde_json::from_slice(body).map_err(|error| {
        unreadable(&format!("it is not the expected JSON at {}:{}", error.line(), error.column()))
    })
}

/// The one object in the reply to a create or an action.
pub fn only<T: Object>(body: &[u8]) -> Result<T, CloudError> {
    let object = parse::<Objects<T>>(body)?.objects.into_iter().next();
    object.filter(|object| is_plain_id(object.id())).ok_or_else(|| unreadable("it holds no object"))
}

fn unreadable(why: &str) -> CloudError {
    CloudError::new(ErrorKind::Unknown, format!("cannot read CloudSigma's reply: {why}"))
}
