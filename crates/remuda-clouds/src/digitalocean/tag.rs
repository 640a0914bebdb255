//! Tags. A tag outlives its resources, so a whole mark is one tag, which can be proved ours.

use remuda_driver_kit::prelude::*;

use super::droplet::Droplet;
use super::volume::Volume;
use super::{DROPLET, DigitalOcean, IN_FLEET, IN_POOL, VOLUME};

pub const LONGEST: usize = 255;
/// The attribute that says whether a tag was on no resource when it was listed.
const UNUSED: &str = "unused";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Tag {
    pub name: String,
    /// How many resources have the tag: in all, and by their kind.
    resources: Value,
}

impl Item for Tag {
    const COLLECTION: Collection = Collection { id: "name", ..Collection::new(&["tags"], "tag") };

    fn resource(&self) -> Resource {
        Resource::new(&self.name, one_tag::read(&self.name), Status::Active)
            .with_attribute(UNUSED, self.resources["count"] == 0)
    }
}

/// Returns the tag of this name, whether it is new or not.
pub async fn ensure(api: &Rest, name: &str) -> Result<Tag> {
    api.create(json!({ "name": name })).await
}

/// The kind and the id of a droplet or a volume. Our names for these kinds are DigitalOcean's.
type Bearer<'a> = (&'static str, &'a str);

/// POST puts the tag on, and DELETE takes it off.
pub async fn change(api: &Rest, method: Method, tag: &str, (kind, id): Bearer<'_>) -> Result<()> {
    let body = json!({ "resources": [{ "resource_id": id, "resource_type": kind }] });
    api.write(method, &["tags", tag, "resources"], body).await.map(drop)
}

/// Returns the tag in the spelling that DigitalOcean saw first, and keeps.
pub async fn put_on(api: &Rest, tag: &str, bearer: Bearer<'_>) -> Result<String> {
    let spelt = ensure(api, tag).await?.name;
    change(api, Method::POST, &spelt, bearer).await.map(|()| spelt)
}

/// Takes a tag of ours off. If nothing else bears it, it is deleted in the same call.
pub async fn take_off(api: &Rest, tag: &str, bearer: Bearer<'_>) -> Result<()> {
    match api.show::<Tag>(tag).await?.resources["count"].as_u64() {
        Some(1) => api.delete::<Tag>(tag).await,
        _ => change(api, Method::DELETE, tag, bearer).await,
    }
}

#[async_trait]
impl ItemHandler<DigitalOcean> for Tag {
    async fn create(cloud: &DigitalOcean, request: &Create) -> Result<Vec<Resource>> {
        Ok(vec![ensure(&cloud.api, &one_tag::write(&request.mark)).await?.resource()])
    }

    /// Deleting a tag strips it from everything, so it goes only when nothing bears it.
    async fn delete(cloud: &DigitalOcean, tag: &Resource) -> Result<()> {
        // A tag that selects droplets was last listed before the droplets were made.
        let selects = matches!(one_tag::field(&tag.id, "part"), Some(IN_FLEET | IN_POOL));
        if selects || tag.attribute(UNUSED) != Some("true") {
            refuse_if_borne(&cloud.api, tag).await?;
        }
        cloud.api.delete::<Tag>(&tag.id).await
    }
}

/// The counts of droplets and volumes lag behind their deletion, so those are looked for.
async fn refuse_if_borne(api: &Rest, tag: &Resource) -> Result<()> {
    let counts = api.show::<Tag>(&tag.id).await?.resources;
    if counts["count"] == 0 {
        return Ok(());
    }
    let other = counts.as_object().into_iter().flatten().find(|(kind, usage)| {
        !matches!(kind.as_str(), "droplets" | "volumes") && usage["count"].as_u64() > Some(0)
    });
    if let Some(kind) = other.map(|(kind, _)| excerpt(kind)) {
        return Err(invalid(format!("it is on {kind} that are not ours: take it off them")));
    }
    let (droplets, volumes) = (api.all::<Droplet>().await?, api.all::<Volume>().await?);
    let droplet = droplets.iter().find(|it| it.tags.contains(&tag.id));
    let volume = volumes.iter().find(|it| it.tags.contains(&tag.id));
    let bearer =
        droplet.map(|it| (DROPLET, it.resource())).or(volume.map(|it| (VOLUME, it.resource())));
    let Some((kind, Resource { id, mark, .. })) = bearer else { return Ok(()) };
    Err(match mark.map(|mark| mark.owner) == tag.mark.as_ref().map(|mark| mark.owner) {
        true => busy(format!("it is still on {kind} {id}")),
        false => invalid(format!("it is on {kind} {id}, which is not ours: take it off")),
    })
}
