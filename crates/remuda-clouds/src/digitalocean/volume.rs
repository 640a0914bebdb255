//! Block storage volumes.

use http::Method;
use remuda_core::Mark;
use remuda_core::driver::{Changes, CloudError, Create, Device, ErrorKind, Part, Resource, Status};
use serde::Deserialize;
use serde_json::json;

use super::api::{Api, Item};
use super::listing::{Listed, Region, or_default};
use super::{Attributes, MACHINE, VOLUME, attached, droplet_number, invalid, tag};

/// In GiB.
pub const SIZE: &str = "size";

#[derive(Deserialize)]
pub struct Volume {
    id: String,
    size_gigabytes: Option<u32>,
    region: Option<Region>,
    #[serde(default, deserialize_with = "or_default")]
    droplet_ids: Vec<u64>,
    #[serde(default, deserialize_with = "or_default")]
    pub tags: Vec<String>,
}

impl Item for Volume {
    const PATH: &[&str] = &["volumes"];
    const ONE: &str = "volume";
    const MANY: &str = "volumes";
}

impl Listed for Volume {
    fn id(&self) -> String {
        self.id.clone()
    }

    fn region(&self) -> Option<&Region> {
        self.region.as_ref()
    }

    fn resource(&self) -> Resource {
        // There are two while a change of `keep` is half made. The one that keeps it counts.
        let mark = self.marks().map(|(_, mark)| mark).min_by_key(|mark| !mark.keep);
        let device = mark.as_ref().and_then(volume_name).map(device);
        let mut volume = Resource::new(&self.id, mark, Status::Active);
        volume.size = self.size_gigabytes;
        volume.device = device.filter(|_| !self.droplet_ids.is_empty());
        volume
            .attributes
            .extend(self.size_gigabytes.map(|size| (SIZE.to_owned(), size.to_string())));
        attached(volume, self.droplet_ids.first().copied())
    }
}

impl Volume {
    /// Its tags that are marks of a volume, each with its mark.
    fn marks(&self) -> impl Iterator<Item = (&String, Mark)> {
        let marks = self.tags.iter().filter_map(|tag| Some((tag, tag::mark(tag)?)));
        marks.filter(|(_, mark)| volume_name(mark).is_some())
    }
}

/// The name that a marked volume has in its pool's `volumes`.
fn volume_name(mark: &Mark) -> Option<&str> {
    Part::volume_in(mark.part.as_ref()?)
}

/// A region takes a name only once, so the token in it makes a repeat harmless.
fn full_name(token: &str, name: &str) -> String {
    format!("remuda-{token}-{}", name.replace('_', "-"))
}

/// Matches the device of this volume on any node of a batch.
pub fn device_path(name: &str) -> String {
    format!("/dev/disk/by-id/scsi-0DO_Volume_{}", full_name("????????????", name))
}

pub fn device(name: &str) -> Device {
    Device::Paths(vec![device_path(name)])
}

pub async fn create(api: &Api, request: &Create) -> Result<Resource, CloudError> {
    let name: String = request.part.params()?;
    let mark = &request.mark;
    let body = json!({
        "name": full_name(&mark.token.to_string(), &name),
        "region": api.region(),
        "size_gigabytes": size_in(&request.attributes),
        "tags": [tag::of_mark(mark)],
    });
    let volume = api.create::<Volume>(body).await?.resource();
    Ok(Resource { mark: Some(mark.clone()), ..volume })
}

fn size_in(attributes: &Attributes) -> Option<u32> {
    attributes.get(SIZE)?.parse().ok()
}

pub async fn update(
    api: &Api,
    volume: &Resource,
    changes: &Changes,
) -> Result<Resource, CloudError> {
    let wanted = &changes.attributes;
    // An action that has finished since the last listing would be refused a second time.
    let mut shown: Volume = api.show(&volume.id).await?;
    if changes.keep.is_some() {
        let mark = volume.mark.as_ref().ok_or_else(|| invalid("the volume came with no mark"))?;
        replace_mark(api, &mut shown, mark).await?;
    }
    let volume = shown.resource();
    let (size, droplet) = (volume.size, wanted.get(MACHINE));
    let action = match (size_in(wanted).zip(size), droplet, &volume.attached_to) {
        (Some((new, old)), ..) if new > old => json!({ "type": "resize", "size_gigabytes": new }),
        (_, Some(droplet), None) => {
            json!({ "type": "attach", "droplet_id": droplet_number(droplet)? })
        }
        (_, Some(droplet), Some(other)) if droplet != other => {
            let message = format!("it is still attached to droplet {other}");
            return Err(CloudError::new(ErrorKind::Busy, message));
        }
        _ => return Ok(volume),
    };
    api.act::<Volume>(&volume.id, action).await.map_err(super::error::already_as_busy)?;
    Ok(Resource { status: Status::Pending, ..volume })
}

/// The new tag goes on before the old comes off, so that the volume is never without a mark.
async fn replace_mark(api: &Api, volume: &mut Volume, mark: &Mark) -> Result<(), CloudError> {
    let new = tag::of_mark(mark);
    if !volume.tags.contains(&new) {
        tag::ensure(api, &new).await?;
        tag::change(api, Method::POST, &new, (VOLUME, &volume.id)).await?;
        volume.tags.push(new.clone());
    }
    let old = volume.marks().filter(|(tag, old)| **tag != new && old.token == mark.token);
    for old in Vec::from_iter(old.map(|(tag, _)| tag.clone())) {
        tag::take_off(api, &old, (VOLUME, &volume.id)).await?;
        volume.tags.retain(|tag| *tag != old);
    }
    Ok(())
}
