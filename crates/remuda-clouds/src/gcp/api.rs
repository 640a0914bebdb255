//! The calls that are alike for every kind of resource.
//!
//! A resource's id is its name, after its zone and a `/` if it has one. Our names hold the create's
//! token, so no call can reach a successor of the same name.

use remuda_driver_kit::listing::{self, existing, if_found};
use remuda_driver_kit::marks::unique_name::unique_name;
use remuda_driver_kit::prelude::*;
use tokio::sync::OnceCell;

use super::errors;
use super::operation::{self, Operation, PREEMPTION};
use super::options::{CloudOptions, is_name};

pub const URL: &str = "https://compute.googleapis.com";
/// The field of a description's mark that tells whose a global resource is.
const REGION: &str = "region";

pub static SERVICE: Service = Service {
    paging: Paging::Cursor { cursor: "pageToken", size: None, next: "nextPageToken" },
    omits_empty_lists: true,
    read_error: |reply| errors::read(&serde_json::from_slice(reply.body()).ok()?),
    errors: errors::TABLE,
    ..Service::new(super::KIND.name, super::NAME)
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// These have their mark in their labels, and the others in their description.
    Zone,
    Region,
    Global,
}

/// A collection of resources.
#[derive(Clone, Copy)]
pub struct Sort {
    pub reach: Reach,
    pub name: &'static str,
}

/// One resource as Google shows it. It may hold user data.
pub struct Object {
    pub id: String,
    pub json: Value,
}

impl Object {
    pub fn text(&self, pointer: &str) -> Option<&str> {
        self.json.pointer(pointer)?.as_str().filter(|text| !text.is_empty())
    }

    pub fn state(&self) -> &str {
        self.text("/status").unwrap_or_default()
    }

    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        let labels = self.json["labels"].as_object().into_iter().flatten();
        labels.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)))
    }

    pub fn mark(&self) -> Option<Mark> {
        match zone_of(&self.id) {
            Some(_) => Mark::from_plain_tags(self.labels()),
            None => one_tag::read(self.text("/description")?),
        }
    }

    /// The id of the instance that has a disk or an address.
    pub fn user(&self) -> Option<String> {
        let mut words = self.text("/users/0")?.rsplit('/');
        let (name, zone) = (words.next()?, words.nth(1)?);
        Some(excerpt(&format!("{zone}/{name}")))
    }

    pub fn resource(&self, status: Status) -> Resource {
        let zone = zone_of(&self.id).map(str::to_owned);
        Resource { zone, ..Resource::new(&self.id, self.mark(), status) }
    }
}

pub fn entries(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The name that a link ends in.
pub fn name_in(link: &str) -> &str {
    link.rsplit('/').next().unwrap_or(link)
}

pub fn zone_of(id: &str) -> Option<&str> {
    id.split_once('/').map(|(zone, _)| zone)
}

/// A name that is one create's own. A fleet's name may start with a digit, and this may not.
pub fn name(prefix: &str, mark: &Mark) -> String {
    let start = if prefix.starts_with(|c: char| c.is_ascii_lowercase()) { "" } else { "r" };
    unique_name(&format!("{start}{prefix}"), mark)
}

/// The name of a part other than a machine: after its fleet, its pool and itself.
pub fn name_of_part(request: &Create) -> String {
    let Create { mark, part, .. } = request;
    let words = [Some(&mark.fleet), mark.pool.as_ref(), Some(&part.name)];
    name(&Vec::from_iter(words.into_iter().flatten().map(String::as_str)).join("-"), mark)
}

pub struct Api {
    pub rest: Rest,
    pub project: String,
    pub region: String,
    zones: OnceCell<Vec<String>>,
}

impl Api {
    pub fn new(rest: Rest, options: &CloudOptions) -> Self {
        let CloudOptions { project, region, .. } = options.clone();
        Self { rest, project, region, zones: OnceCell::new() }
    }

    /// A path in the zone, the region or the project of a resource.
    pub fn beside<'a>(&'a self, sort: Sort, id: &'a str, rest: &[&'a str]) -> Vec<&'a str> {
        let place = match sort.reach {
            Reach::Zone => vec!["zones", id.split('/').next().unwrap_or(id)],
            Reach::Region => vec!["regions", &self.region],
            Reach::Global => vec!["global"],
        };
        [&["compute", "v1", "projects", &self.project][..], &place, rest].concat()
    }

    fn path<'a>(&'a self, sort: Sort, id: &'a str) -> Vec<&'a str> {
        self.beside(sort, id, &[sort.name, name_in(id)])
    }

    /// How a request refers to a resource.
    pub fn link(&self, sort: Sort, id: &str) -> String {
        self.path(sort, id)[2..].join("/")
    }

    /// The region's zones, as Google shows them now.
    pub async fn read_zones(&self) -> Result<Vec<String>> {
        let path = ["compute", "v1", "projects", &self.project, "regions", &self.region];
        let shown = self.rest.get(&path, &[]).await.map_err(|error| match error.kind {
            ErrorKind::NotFound | ErrorKind::Invalid => denied(error.message).hint(
                "check the cloud's `project` and `region` with `gcloud compute regions list`",
            ),
            _ => error,
        })?;
        let links: Vec<String> = self.rest.field(&shown, "zones")?;
        let mut zones: Vec<_> = links.iter().map(|link| name_in(link).to_owned()).collect();
        zones.sort();
        if zones.is_empty() || !zones.iter().all(|zone| is_name(zone)) {
            return Err(self.rest.unreadable("zones"));
        }
        let _ = self.zones.set(zones.clone());
        Ok(zones)
    }

    pub async fn zones(&self) -> Result<Vec<String>> {
        match self.zones.get() {
            Some(known) => Ok(known.clone()),
            None => self.read_zones().await,
        }
    }

    /// A collection's resources in one zone, or else in the region or the project.
    pub async fn all(&self, sort: Sort, zone: &str, filter: Option<&str>) -> Result<Vec<Object>> {
        let view = Vec::from_iter(filter.map(|filter| ("filter", filter)));
        let path = self.beside(sort, zone, &[sort.name]);
        let listed = self.rest.listing(&path, &[&view], "items", "name").await?.items;
        let start = if sort.reach == Reach::Zone { format!("{zone}/") } else { String::new() };
        let object = |(name, json): (String, Value)| match is_name(&name) {
            true => Ok(Object { id: format!("{start}{name}"), json }),
            false => Err(self.rest.unreadable("name")),
        };
        listed.into_iter().map(object).collect()
    }

    /// The resources that a query covers. Zones are asked singly, as a listing of them all would
    /// fail for an outage in any other region.
    pub async fn list(
        &self,
        sort: Sort,
        query: &ListQuery,
        read: fn(&Object) -> Resource,
    ) -> Result<Vec<Resource>> {
        let listed = if sort.reach == Reach::Zone {
            let filter = match &query.fleet {
                Some(fleet) => format!("labels.remuda-fleet = \"{fleet}\""),
                None => "labels.remuda-fleet:*".to_owned(),
            };
            let zones = self.zones().await?;
            existing(zones.iter().map(|zone| self.all(sort, zone, Some(&filter))).collect()).await?
        } else {
            let mut all = self.all(sort, "", None).await?;
            all.retain(|it| {
                let region = it.text("/description").and_then(|it| one_tag::field(it, REGION));
                region.is_none_or(|region| region == self.region)
            });
            all
        };
        let find = |id: String| async move {
            match self.find(sort, &id).await? {
                Some(shown) => Ok(Some(read(&shown))),
                None => self.unseen(sort, &id, query, read).await,
            }
        };
        let listed = listed.iter().map(read).collect();
        let all = listing::confirm_absences(listed, |it| &it.id, &query.expected, find).await?;
        Ok(listing::covered(all, query))
    }

    /// A resource that is not found, if it is yet to be made, or if Google says why it is gone.
    async fn unseen(
        &self,
        sort: Sort,
        id: &str,
        query: &ListQuery,
        read: fn(&Object) -> Resource,
    ) -> Result<Option<Resource>> {
        let Some(last) = operation::last(self, sort, id).await? else { return Ok(None) };
        let why = match (last.verb(), last.refusal(self)) {
            ("insert", _) if !last.is_done() => {
                let mark = query.fleet.as_ref().and_then(|fleet| last.mark(fleet));
                return Ok(Some(begun(id, mark)));
            }
            // It has come since it was looked for.
            ("insert", None) => return Ok(self.find(sort, id).await?.as_ref().map(read)),
            ("insert", Some(why)) => why,
            (PREEMPTION, _) => CloudError::new(ErrorKind::Unknown, "Google preempted it"),
            _ => return Ok(None),
        };
        Ok(Some(Resource { status: Status::Gone, ended_by: Some(why), ..begun(id, None) }))
    }

    pub async fn show(&self, sort: Sort, id: &str) -> Result<Object> {
        let json = self.rest.get(&self.path(sort, id), &[]).await?;
        match json["name"] == name_in(id) {
            true => Ok(Object { id: id.to_owned(), json }),
            false => Err(self.rest.unreadable("name")),
        }
    }

    pub async fn find(&self, sort: Sort, id: &str) -> Result<Option<Object>> {
        if_found(self.show(sort, id).await)
    }

    /// Sends a call whose reply is an operation, which may have failed already.
    pub async fn begin(&self, call: Call<'_>) -> Result<Operation> {
        let secrets = call.secrets;
        let operation = Operation::read(self, self.rest.json(call).await?)?;
        operation.failure(self, secrets).map_or(Ok(operation), Err)
    }

    /// Begins the create of the resource with this id.
    pub async fn insert(
        &self,
        sort: Sort,
        id: &str,
        mark: &Mark,
        mut body: Value,
        secrets: &[&str],
    ) -> Result<Operation> {
        body["name"] = json!(name_in(id));
        if sort.reach != Reach::Zone {
            body["description"] = json!(one_tag::with_field(mark, REGION, &self.region));
        }
        let path = self.beside(sort, id, &[sort.name]);
        let query = &[("requestId", &*operation::request_id(mark))];
        let call =
            Call { query, secrets, body: body.to_string(), ..Call::new(Method::POST, &path) };
        self.begin(call).await.map_err(errors::of_create)
    }

    /// Creates a resource that takes only moments, so that a late failure is still a refusal.
    pub async fn create(
        &self,
        sort: Sort,
        id: &str,
        mark: &Mark,
        body: Value,
    ) -> Result<Vec<Resource>> {
        let operation = self.insert(sort, id, mark, body, &[]).await?;
        // If the wait fails, the create goes on, and listings will tell.
        let ended = operation::awaited(self, sort, id, operation).await.ok();
        match ended.and_then(|it| it.failure(self, &[])) {
            Some(failure) => Err(errors::of_create(failure)),
            None => Ok(vec![begun(id, Some(mark.clone()))]),
        }
    }

    /// Begins one of a resource's methods, such as `stop`.
    pub async fn act(
        &self,
        sort: Sort,
        id: &str,
        method: &str,
        query: &[(&str, &str)],
    ) -> Result<Operation> {
        let path = [self.path(sort, id), vec![method]].concat();
        self.begin(Call { query, ..Call::new(Method::POST, &path) }).await
    }

    /// Calls one of a resource's methods, or without one patches it, and waits for the outcome.
    pub async fn change(
        &self,
        (sort, id): (Sort, &str),
        method: Option<&str>,
        body: Value,
        secrets: &[&str],
    ) -> Result<()> {
        let path = [self.path(sort, id), Vec::from_iter(method)].concat();
        let verb = if method.is_some() { Method::POST } else { Method::PATCH };
        let call = Call { body: body.to_string(), secrets, ..Call::new(verb, &path) };
        let operation = operation::awaited(self, sort, id, self.begin(call).await?).await?;
        match operation.failure(self, secrets) {
            Some(failure) => Err(failure),
            None if operation.is_done() => Ok(()),
            None => Err(busy("Google is still making the change")),
        }
    }

    /// Replaces a resource's labels, unless they have changed since it was shown.
    pub async fn set_labels(&self, sort: Sort, shown: &Object, labels: &Attributes) -> Result<()> {
        let body = json!({ "labels": labels, "labelFingerprint": shown.json["labelFingerprint"] });
        self.change((sort, &shown.id), Some("setLabels"), body, &[]).await
    }

    /// Begins a delete, unless one is under way. If the last one failed late, this says why.
    pub async fn delete(&self, sort: Sort, id: &str) -> Result<()> {
        // A delete is sent even if the operations cannot be read.
        let last = operation::last(self, sort, id).await.ok().flatten();
        let last = last.filter(|it| it.verb() == "delete");
        if last.as_ref().is_some_and(|it| !it.is_done()) {
            return Ok(());
        }
        self.begin(Call::new(Method::DELETE, &self.path(sort, id))).await?;
        let failure = last.and_then(|it| it.failure(self, &[]));
        failure.map_or(Ok(()), |why| Err(busy(format!("the last delete failed: {why}"))))
    }
}

/// A resource whose create has been accepted.
pub fn begun(id: &str, mark: Option<Mark>) -> Resource {
    Resource { zone: zone_of(id).map(str::to_owned), ..Resource::new(id, mark, Status::Pending) }
}
