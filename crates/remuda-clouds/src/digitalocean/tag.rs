//! Tags, and marks written as tags.
//!
//! A tag is a thing of its own that outlives what bears it. So a whole mark is one tag, such as
//! `remuda:owner:…:fleet:…:token:…:part:machine`, which can then be proved ours and deleted.

use http::Method;
use remuda_core::driver::{CloudError, Create, ErrorKind, Resource, Status};
use remuda_core::{Mark, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{Api, Item};
use super::droplet::Droplet;
use super::listing::{self, Listed};
use super::volume::Volume;
use super::{DROPLET, IN_FLEET, IN_POOL, VOLUME, invalid};

pub const LONGEST: usize = 255;
/// The attribute of a tag that nothing bore when it was listed.
const UNUSED: &str = "unused";
/// In seconds since 1970, since a time of day has the `:` that parts the fields.
const EXPIRES: &str = "expires";

pub fn of_mark(mark: &Mark) -> String {
    let expires = mark.expires.map(|at| (EXPIRES.to_owned(), (at.0 / 1000).to_string()));
    let fields = Mark { expires: None, ..mark.clone() }.to_tags().into_iter().chain(expires);
    let fields =
        fields.map(|(key, value)| format!("{}:{value}", key.replace(Mark::TAG_PREFIX, "")));
    format!("{}{}", Mark::TAG_PREFIX, fields.collect::<Vec<_>>().join(":"))
}

/// A mark with one more field, which is not the mark's own.
pub fn with_field(mark: &Mark, name: &str, value: &str) -> String {
    format!("{}:{name}:{value}", of_mark(mark))
}

fn fields(tag: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut words = tag.strip_prefix(Mark::TAG_PREFIX).unwrap_or_default().split(':');
    std::iter::from_fn(move || words.next().zip(words.next()))
}

pub fn field<'t>(tag: &'t str, name: &str) -> Option<&'t str> {
    fields(tag).find(|(key, _)| *key == name).map(|(_, value)| value)
}

pub fn mark(tag: &str) -> Option<Mark> {
    let prefixed = |(key, value)| (format!("{}{key}", Mark::TAG_PREFIX), value);
    let fields: Vec<_> = fields(tag).map(prefixed).collect();
    let mark = Mark::from_tags(fields.iter().map(|(key, value)| (key.as_str(), *value)))?;
    let expires = field(tag, EXPIRES).and_then(|at| at.parse::<i64>().ok()?.checked_mul(1000));
    Some(Mark { expires: expires.map(Timestamp), ..mark })
}

/// The one among `tags` that is the mark of a part.
pub fn of_part<'t>(tags: &'t [String], part: &str) -> Option<&'t str> {
    tags.iter().map(String::as_str).find(|tag| field(tag, "part") == Some(part))
}

#[derive(Deserialize)]
pub struct Tag {
    pub name: String,
    /// How many things bear it: in all, and by their kind.
    #[serde(default)]
    resources: Value,
}

impl Item for Tag {
    const PATH: &[&str] = &["tags"];
    const ONE: &str = "tag";
    const MANY: &str = "tags";
}

impl Listed for Tag {
    fn id(&self) -> String {
        self.name.clone()
    }

    fn resource(&self) -> Resource {
        let mut resource = Resource::new(&self.name, mark(&self.name), Status::Active);
        resource.attributes.extend(self.is_unused().then(|| (UNUSED.to_owned(), String::new())));
        resource
    }
}

impl Tag {
    fn is_unused(&self) -> bool {
        self.resources["count"] == 0
    }
}

/// Returns the tag of this name, whether it is new or not.
pub async fn ensure(api: &Api, name: &str) -> Result<Tag, CloudError> {
    api.create(json!({ "name": name })).await
}

pub async fn create(api: &Api, request: &Create) -> Result<Resource, CloudError> {
    Ok(ensure(api, &of_mark(&request.mark)).await?.resource())
}

/// The kind and the id of a droplet or a volume. Our names for these kinds are DigitalOcean's.
type Bearer<'a> = (&'static str, &'a str);

/// POST puts the tag on, and DELETE takes it off.
pub async fn change(
    api: &Api,
    method: Method,
    tag: &str,
    (kind, id): Bearer<'_>,
) -> Result<(), CloudError> {
    let body = json!({ "resources": [{ "resource_id": id, "resource_type": kind }] });
    api.send(method, &["tags", tag, "resources"], body).await.map(drop)
}

/// Takes a tag of ours off. If nothing else bears it, it is deleted in the same call.
pub async fn take_off(api: &Api, tag: &str, bearer: Bearer<'_>) -> Result<(), CloudError> {
    match api.show::<Tag>(tag).await?.resources["count"].as_u64() {
        Some(1) => api.delete::<Tag>(tag).await,
        _ => change(api, Method::DELETE, tag, bearer).await,
    }
}

/// Deleting a tag strips it from everything, so it goes only when nothing bears it.
pub async fn delete(api: &Api, tag: &Resource) -> Result<(), CloudError> {
    // Those that select droplets were last seen before the droplets were made.
    let selects = matches!(field(&tag.id, "part"), Some(IN_FLEET | IN_POOL));
    if selects || tag.attribute(UNUSED).is_none() {
        let now: Tag = api.show(&tag.id).await?;
        if !now.is_unused() {
            refuse_if_borne(api, tag, &now).await?;
        }
    }
    api.delete::<Tag>(&tag.id).await
}

/// The counts of droplets and volumes lag behind their deletion, so those are looked for.
async fn refuse_if_borne(api: &Api, tag: &Resource, now: &Tag) -> Result<(), CloudError> {
    let mut counts = now.resources.as_object().into_iter().flatten();
    let other = counts.find(|(kind, usage)| {
        !matches!(kind.as_str(), "droplets" | "volumes") && usage["count"].as_u64() > Some(0)
    });
    if let Some((kind, _)) = other {
        let kind = remuda_driver_kit::http::excerpt(kind);
        return Err(invalid(format!("it is on {kind} that are not ours: take it off them")));
    }
    let droplets = listing::all::<Droplet>(api, &[]).await?;
    let volumes = listing::all::<Volume>(api, &[]).await?;
    let droplets = droplets.iter().filter(|one| one.tags.contains(&tag.id));
    let volumes = volumes.iter().filter(|one| one.tags.contains(&tag.id));
    let mut bearers = (droplets.map(|one| (DROPLET, one.resource())))
        .chain(volumes.map(|one| (VOLUME, one.resource())));
    let Some((kind, bearer)) = bearers.next() else { return Ok(()) };
    let owner = |resource: &Resource| resource.mark.as_ref().map(|mark| mark.owner);
    Err(match owner(&bearer) == owner(tag) {
        true => CloudError::new(ErrorKind::Busy, format!("it is still on {kind} {}", bearer.id)),
        false => invalid(format!("it is on {kind} {}, which is not ours: take it off", bearer.id)),
    })
}
