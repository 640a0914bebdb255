//! Volumes. An OS volume has its instance's mark in its name, and any other its own in its tags.

use remuda_core::spec::checks::check_name;
use remuda_driver_kit::marks::pairs::{self, Tag};
use remuda_driver_kit::prelude::*;

use super::launch::Launch;
use super::{Verda, api};

/// In GiB.
pub const SIZE: &str = "size";
pub const TYPE: &str = "NVMe";
const KEEP: &str = "remuda-keep";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Volume {
    id: String,
    name: String,
    status: String,
    size: Option<u32>,
    location: Option<String>,
    instance_id: Option<String>,
    /// The name of its device, such as `vdb`.
    target: Option<String>,
    tags: Vec<Tag>,
}

pub fn device(target: &str) -> Device {
    Device::Paths(vec![format!("/dev/{target}")])
}

/// An OS volume takes no tags. The engine spares a disk only for a node, so the name has its place.
pub fn os_name(mark: &Mark) -> String {
    let place = format!("{}-{}", mark.pool.as_deref().unwrap_or("os"), mark.index.unwrap_or(0));
    mark.to_name(&place, usize::MAX)
}

/// Verda names a clone `CLONE-NAME`. That is the user's, and no pool's name has capitals.
fn mark_in_name(name: &str) -> Option<Mark> {
    let (place, mark) = Mark::from_name(name)?;
    let (pool, index) = place.rsplit_once('-').filter(|(pool, _)| check_name(pool).is_ok())?;
    Some(Mark { pool: Some(pool.to_owned()), index: Some(index.parse().ok()?), ..mark })
}

impl Item for Volume {
    const COLLECTION: Collection = Collection { many: "", ..Collection::new(&["volumes"], "") };

    fn resource(&self) -> Resource {
        let status = match self.status.as_str() {
            "attached" | "detached" | "created" => Status::Active,
            "deleting" => Status::Deleting,
            "deleted" => Status::Gone,
            _ => Status::Pending,
        };
        let mark = Mark::from_plain_tags(pairs::read(&self.tags)).or(mark_in_name(&self.name));
        let attached_to = self.instance_id.clone().filter(|_| self.status != "detached");
        let target = self.target.as_deref().filter(|it| attached_to.is_some() && is_plain_id(it));
        Resource {
            attached_to,
            device: target.map(device),
            size: self.size,
            zone: self.location.clone(),
            attributes: self.size.iter().map(|gib| (SIZE.to_owned(), gib.to_string())).collect(),
            ..Resource::new(&self.id, mark, status)
        }
    }
}

pub async fn attach(api: &Rest, id: &str, instance: &Resource) -> Result<()> {
    let volume = api.show::<Volume>(id).await?;
    if volume.status == "detached" && instance.status == Status::Active {
        return Err(invalid("Verda attaches a volume only to an instance that is shut down")
            .hint("run `remuda stop`, then `remuda up`"));
    } else if volume.status != "detached" || instance.status != Status::Stopped {
        return Err(busy(format!("volume {id} is `{}`", excerpt(&volume.status))));
    }
    let body = json!({ "id": id, "action": "attach", "instance_id": instance.id });
    api.write(Method::PUT, &["volumes"], body).await.map(drop)
}

/// Verda's SDK removes a tag by its key, and users report that the API wants its id.
async fn untag(api: &Rest, volume: &str, tag: &Tag) -> Result<()> {
    let remove = async |by: &str| {
        api.send(Call::new(Method::DELETE, &["volumes", volume, "tags", by])).await.map(drop)
    };
    match remove(&tag.key).await {
        Err(refusal) if matches!(refusal.status, Some(400 | 404)) => Ok(remove(&tag.id).await?),
        outcome => Ok(outcome?),
    }
}

#[async_trait]
impl ItemHandler<Verda> for Volume {
    async fn create(cloud: &Verda, request: &Create) -> Result<Vec<Resource>> {
        let (launch, mark): (Launch, _) = (request.part.params()?, &request.mark);
        let zone = launch.location(cloud, request).await?;
        let size = request.attributes.get(SIZE).and_then(|size| size.parse::<u32>().ok());
        let label = Part::volume_in(&request.part.name).unwrap_or_default();
        let name = format!("{}-{}-{label}", launch.prefix, mark.index.unwrap_or_default());
        let mut body = json!({ "type": TYPE, "name": name, "size": size, "location_code": zone });
        body["tags"] = pairs::write(mark.to_plain_tags());
        let id = api::post(&cloud.api, "volumes", body, "").await?;
        let made = Resource::new(id, Some(mark.clone()), Status::Pending);
        Ok(vec![Resource { zone: Some(zone), size, ..made }])
    }

    async fn update(Verda { api, .. }: &Verda, seen: &Resource, to: &Changes) -> Result<Resource> {
        let now: Volume = api.show(&seen.id).await?;
        let size = to.attributes.get(SIZE).and_then(|size| size.parse::<u32>().ok());
        match (to.keep, now.tags.iter().find(|tag| tag.key == KEEP)) {
            (Some(true), None) => {
                api.act::<Self>(&now.id, "tags", json!({ "key": KEEP, "value": "true" })).await?
            }
            (Some(false), Some(tag)) => untag(api, &now.id, tag).await?,
            _ if size > now.size => {
                let body = json!({ "id": now.id, "action": "resize", "size": size });
                api.write(Method::PUT, &["volumes"], body).await?;
            }
            _ => return Ok(now.resource()),
        }
        Ok(api.show::<Self>(&seen.id).await?.resource())
    }

    /// Without `is_permanent`, a volume would lie in the trash for four days.
    async fn delete(Verda { api, .. }: &Verda, seen: &Resource) -> Result<()> {
        if let Some(holder) = api.show::<Self>(&seen.id).await?.resource().attached_to {
            return Err(busy(format!("it is attached to instance {}", excerpt(&holder))));
        }
        let body = json!({ "is_permanent": true });
        api.write(Method::DELETE, &["volumes", &seen.id], body).await.map(drop)
    }
}
