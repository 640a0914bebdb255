//! EBS volumes: those that a launch makes, and those that are made and attached singly.

use remuda_core::driver::{Changes, CloudError, Create, Device, ErrorKind, Resource, Status};
use serde::{Deserialize, Serialize};

use super::api::Api;
use super::call::Call;
use super::listing::{self, Page as _};
use super::performance::Performance;
use super::wire::{self, Set, Tag, Text};
use super::{Attributes, MACHINE, client_token, device, invalid};

pub const TYPE: &str = "gp3";
pub const SIZE: &str = "size";
const ATTACHMENT: &str = "attachment:";
const KEEP_TAG: &str = "remuda:keep";

/// The parameters of a volume's part.
#[derive(Serialize, Deserialize)]
pub struct Wanted {
    pub name: String,
    pub performance: Performance,
}

/// The attribute that attaches a volume to an instance, as `device` if that is free. A new node
/// looks for it there. An attached volume shows this attribute for every device, so that it is not
/// moved when its place in the pool's list changes.
pub fn attachment_attribute(device: &str) -> String {
    format!("{ATTACHMENT}{device}")
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    volume_set: Set<Volume>,
    #[serde(default)]
    next_token: Text,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    #[serde(deserialize_with = "wire::id")]
    volume_id: String,
    #[serde(default)]
    size: Text,
    #[serde(default)]
    volume_type: Text,
    #[serde(default)]
    availability_zone: Text,
    #[serde(default)]
    status: Text,
    #[serde(default)]
    attachment_set: Set<Attachment>,
    #[serde(default)]
    tag_set: Set<Tag>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Attachment {
    instance_id: Text,
    device: Text,
    status: Text,
    delete_on_termination: Text,
}

impl listing::Page for Page {
    const ID_FILTER: &str = "volume-id";

    fn call() -> Call {
        Call::new("DescribeVolumes").set("MaxResults", 500)
    }

    fn open(self) -> (Vec<Resource>, Option<String>) {
        (self.volume_set.items.into_iter().map(Volume::resource).collect(), self.next_token.some())
    }
}

impl Volume {
    fn resource(self) -> Resource {
        let mut attachments = self.attachment_set.items.into_iter();
        let attachment = attachments.find(|a| a.status.as_str() != "detached").unwrap_or_default();
        let goes_too = attachment.delete_on_termination.as_str() == "true";
        let status = match (self.status.as_str(), attachment.status.as_str()) {
            ("deleted", _) => Status::Gone,
            ("deleting", _) => Status::Deleting,
            ("error", _) => Status::Failed(CloudError::new(
                ErrorKind::Capacity,
                format!("EC2 reports that the volume {} has failed", self.volume_id),
            )),
            (_, "detaching") if goes_too => Status::Deleting,
            ("available" | "in-use", "" | "attached") => Status::Active,
            _ => Status::Pending,
        };
        let volume = Resource {
            size: self.size.as_str().parse().ok(),
            disk_type: self.volume_type.some(),
            zone: self.availability_zone.some(),
            attributes: self.size.some().map(|size| (SIZE.to_owned(), size)).into_iter().collect(),
            ..Resource::new(self.volume_id, self.tag_set.mark(), status)
        };
        match attachment.instance_id.some() {
            Some(instance) => attached(volume, &instance, attachment.device.some()),
            None => volume,
        }
    }
}

fn attached(mut volume: Resource, instance: &str, device: Option<String>) -> Resource {
    let attributes = device::names().map(|name| (attachment_attribute(&name), instance.to_owned()));
    volume.attributes.extend(attributes);
    Resource {
        attached_to: Some(instance.to_owned()),
        position: device.as_deref().and_then(device::position),
        device: device.map(|name| Device::Named(&remuda_bootstrap::EBS, name)),
        ..volume
    }
}

fn device_of(volume: &Resource) -> Option<&str> {
    match volume.device.as_ref()? {
        Device::Named(_, name) => Some(name),
        Device::Paths(_) | Device::Mounted => None,
    }
}

pub async fn create(api: &Api, request: &Create) -> Result<Resource, CloudError> {
    let zone = request.inputs.get(MACHINE).and_then(|machine| machine.zone.as_ref());
    let zone =
        zone.ok_or_else(|| CloudError::new(ErrorKind::Busy, "the machine has no zone yet"))?;
    let Wanted { name, performance } = request.part.params()?;
    let tags = Attributes::from([("Name".to_owned(), name)]);
    let call = Call::new("CreateVolume")
        .set("ClientToken", client_token(request))
        .set("AvailabilityZone", zone)
        .set("VolumeType", TYPE)
        .set_some("Size", request.attributes.get(SIZE))
        .marking("volume", &request.mark, &tags);
    let gib = request.attributes.get(SIZE).and_then(|size| size.parse().ok());
    let call = performance.parameters(gib).fold(call, |call, (name, value)| call.set(name, value));
    let volume = api.invoke::<Volume>(&call).await?.resource();
    Ok(Resource { mark: Some(request.mark.clone()), ..volume })
}

pub async fn update(
    api: &Api,
    volume: &Resource,
    changes: &Changes,
) -> Result<Resource, CloudError> {
    let wanted = &changes.attributes;
    let attachment =
        wanted.iter().find_map(|(name, id)| Some((name.strip_prefix(ATTACHMENT)?, id)));
    if let Some(keep) = changes.keep {
        set_keep(api, volume, keep).await
    } else if let Some(size) = wanted.get(SIZE) {
        // Before the attach, so that a new node finds it at its full size.
        grow(api, volume, size).await
    } else if let Some((device, instance)) = attachment {
        attach(api, volume, instance, device).await
    } else {
        Ok(volume.clone())
    }
}

/// Changes `keep`. A volume that is no longer kept is not tied to its instance again: the engine
/// deletes it.
async fn set_keep(api: &Api, volume: &Resource, keep: bool) -> Result<Resource, CloudError> {
    let id = &volume.id;
    let mark = volume.mark.as_ref().ok_or_else(|| invalid(format!("{id} has no mark to bear")))?;
    if let Some(instance) = volume.attached_to.as_ref().filter(|_| keep) {
        let call = Call::new("ModifyInstanceAttribute")
            .set("InstanceId", instance)
            .set_some("BlockDeviceMapping.1.DeviceName", device_of(volume))
            .set("BlockDeviceMapping.1.Ebs.VolumeId", id)
            .set("BlockDeviceMapping.1.Ebs.DeleteOnTermination", false);
        api.execute(&call).await?;
    }
    // The whole mark is written: a volume that came with its instance has that instance's part and
    // batch.
    let tags = mark.to_tags().into_iter().collect();
    api.execute(&Call::new("CreateTags").set("ResourceId.1", id).tags("Tag", &tags)).await?;
    if !keep {
        let call = Call::new("DeleteTags").set("ResourceId.1", id).set("Tag.1.Key", KEEP_TAG);
        api.execute(&call).await?;
    }
    Ok(volume.clone())
}

/// Grows a volume. The instance does not see the new size at once, so it is pending until a listing
/// shows that.
async fn grow(api: &Api, volume: &Resource, size: &str) -> Result<Resource, CloudError> {
    api.execute(&Call::new("ModifyVolume").set("VolumeId", &volume.id).set("Size", size)).await?;
    Ok(Resource { status: Status::Pending, ..volume.clone() })
}

/// Never takes the volume from another instance: that is `Busy` until the other lets go.
async fn attach(
    api: &Api,
    volume: &Resource,
    instance: &str,
    preferred: &str,
) -> Result<Resource, CloudError> {
    let id = &volume.id;
    if let Some(other) = volume.attached_to.as_ref().filter(|holder| *holder != instance) {
        return Err(CloudError::new(ErrorKind::Busy, format!("{id} is attached to {other}")));
    }
    let call = Page::call().filter("attachment.instance-id", [instance]);
    let present = listing::pages(api, call, Page::open).await?;
    // An earlier call may have got through.
    if let Some(now) = present.iter().find(|it| it.id == *id && it.attached_to.is_some()) {
        return Ok(now.clone());
    }
    let taken: Vec<_> = present.iter().filter_map(device_of).collect();
    let device = device::choose(preferred, &taken).ok_or_else(|| {
        invalid(format!("{instance} has no device name left for {id}: detach another volume"))
    })?;
    let call = Call::new("AttachVolume")
        .set("VolumeId", id)
        .set("InstanceId", instance)
        .set("Device", &device);
    let is_done = api.invoke::<Attachment>(&call).await?.status.as_str() == "attached";
    let status = if is_done { Status::Active } else { Status::Pending };
    Ok(attached(Resource { status, ..volume.clone() }, instance, Some(device)))
}

pub async fn delete(api: &Api, volume: &Resource) -> Result<(), CloudError> {
    Ok(api.execute(&Call::new("DeleteVolume").set("VolumeId", &volume.id)).await?)
}
