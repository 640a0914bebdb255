//! Block storage volumes.

use remuda_driver_kit::prelude::*;

use super::api::{attached, begin, delete_attached, number};
use super::{DigitalOcean, MACHINE, VOLUME, tag};

/// In GiB.
pub const SIZE: &str = "size";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Volume {
    id: String,
    size_gigabytes: Option<u32>,
    droplet_ids: Vec<u64>,
    pub tags: Vec<String>,
}

impl Item for Volume {
    const COLLECTION: Collection = Collection::new(&["volumes"], "volume");

    fn resource(&self) -> Resource {
        // A half-made change of `keep` leaves two marks. The one with `keep` counts.
        let mark = self.tags.iter().filter_map(|tag| mark_in(tag)).min_by_key(|mark| !mark.keep);
        let device = mark.as_ref().and_then(volume_name).map(device);
        let mut volume = Resource::new(&self.id, mark, Status::Active);
        volume.size = self.size_gigabytes;
        volume.device = device.filter(|_| !self.droplet_ids.is_empty());
        volume.attributes.extend(volume.size.map(|size| (SIZE.to_owned(), size.to_string())));
        attached(volume, self.droplet_ids.first().copied())
    }
}

/// The mark that a tag is, if it is that of a volume.
fn mark_in(tag: &str) -> Option<Mark> {
    one_tag::read(tag).filter(|mark| volume_name(mark).is_some())
}

/// The name that a marked volume has in its pool's `volumes`.
fn volume_name(mark: &Mark) -> Option<&str> {
    Part::volume_in(mark.part.as_ref()?)
}

/// A volume's name. It is unique in a region, so the token in it makes a repeat harmless.
fn full_name(token: &str, name: &str) -> String {
    format!("remuda-{token}-{}", name.replace('_', "-"))
}

/// Matches the device of this volume on any node of a batch.
pub fn device(name: &str) -> Device {
    let name = full_name("????????????", name);
    Device::Paths(vec![format!("/dev/disk/by-id/scsi-0DO_Volume_{name}")])
}

fn size_in(attributes: &Attributes) -> Option<u32> {
    attributes.get(SIZE)?.parse().ok()
}

#[async_trait]
impl ItemHandler<DigitalOcean> for Volume {
    async fn create(cloud: &DigitalOcean, request: &Create) -> Result<Vec<Resource>> {
        let body = json!({
            "name": full_name(&request.mark.token.to_string(), &request.part.params::<String>()?),
            "region": cloud.options.region,
            "size_gigabytes": size_in(&request.attributes),
            "tags": [one_tag::write(&request.mark)],
        });
        let volume = cloud.api.create::<Volume>(body).await?.resource();
        Ok(vec![Resource { mark: Some(request.mark.clone()), ..volume }])
    }

    async fn update(cloud: &DigitalOcean, seen: &Resource, to: &Changes) -> Result<Resource> {
        // An action that has finished since the last listing would be refused a second time.
        let mut shown: Volume = cloud.api.show(&seen.id).await?;
        if to.keep.is_some() {
            replace_mark(&cloud.api, &mut shown, seen.own_mark()?).await?;
        }
        let now = shown.resource();
        let larger = size_in(&to.attributes).filter(|new| now.size.is_some_and(|old| *new > old));
        let action = match (larger, to.attributes.get(MACHINE), &now.attached_to) {
            (Some(size), ..) => json!({ "type": "resize", "size_gigabytes": size }),
            (_, Some(droplet), None) => json!({ "type": "attach", "droplet_id": number(droplet)? }),
            (_, Some(droplet), Some(other)) if droplet != other => {
                return Err(busy(format!("it is still attached to droplet {other}")));
            }
            _ => return Ok(now),
        };
        begin::<Volume>(&cloud.api, now, action).await
    }

    async fn delete(cloud: &DigitalOcean, volume: &Resource) -> Result<()> {
        delete_attached::<Volume>(&cloud.api, volume, "detach").await
    }
}

/// The new tag goes on before the old comes off, so that the volume is never without a mark.
async fn replace_mark(api: &Rest, volume: &mut Volume, mark: &Mark) -> Result<()> {
    let new = one_tag::write(mark);
    if !volume.tags.contains(&new) {
        volume.tags.push(tag::put_on(api, &new, (VOLUME, &volume.id)).await?);
    }
    let is_old =
        |tag: &mut String| *tag != new && mark_in(tag).is_some_and(|it| it.token == mark.token);
    for old in Vec::from_iter(volume.tags.extract_if(.., is_old)) {
        tag::take_off(api, &old, (VOLUME, &volume.id)).await?;
    }
    Ok(())
}
