//! Disks. A boot disk comes and goes with its instance. A volume is made in its instance's zone once
//! that runs, and is never deleted with it.

use remuda_driver_kit::marks::unique_name::fingerprint;
use remuda_driver_kit::prelude::*;

use super::api::{Api, Object, Reach, Sort, entries, name_in, name_of_part, zone_of};
use super::instance::INSTANCES;
use super::options::is_name;
use super::{Gcp, MACHINE};

const DISKS: Sort = Sort { reach: Reach::Zone, name: "disks" };
const TYPES: Sort = Sort { reach: Reach::Zone, name: "diskTypes" };
/// The attribute that has a disk's size, in GiB.
pub const SIZE: &str = "size";
pub const LARGEST_GIB: u32 = 64 * 1024;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(inline)]
pub enum DiskType {
    PdBalanced,
    PdSsd,
    PdStandard,
    HyperdiskBalanced,
}

impl DiskType {
    pub fn name(self) -> &'static str {
        match self {
            Self::PdBalanced => "pd-balanced",
            Self::PdSsd => "pd-ssd",
            Self::PdStandard => "pd-standard",
            Self::HyperdiskBalanced => "hyperdisk-balanced",
        }
    }

    pub fn link(self, api: &Api, zone: &str) -> String {
        api.link(TYPES, &format!("{zone}/{}", self.name()))
    }

    fn least_gib(self) -> u32 {
        if self == Self::HyperdiskBalanced { 4 } else { 1 }
    }
}

/// The name by which a guest finds one of its pool's `volumes`.
fn device_name(volume: &str) -> String {
    let plain = format!("v-{volume}");
    if is_name(&plain) { plain } else { format!("h-{}", fingerprint(volume, 12)) }
}

pub fn device(volume: &str) -> Device {
    Device::Paths(vec![format!("/dev/disk/by-id/google-{}", device_name(volume))])
}

fn volume_of(disk: &Resource) -> Option<&str> {
    Part::volume_in(disk.mark.as_ref()?.part.as_ref()?)
}

fn resource(shown: &Object) -> Resource {
    let mut disk = shown.resource(match shown.state() {
        "READY" => Status::Active,
        "DELETING" => Status::Deleting,
        "FAILED" => Status::Failed(invalid("Google could not make the disk")),
        _ => Status::Pending,
    });
    disk.size = shown.text("/sizeGb").and_then(|gib| gib.parse().ok());
    disk.disk_type = shown.text("/type").map(|link| excerpt(name_in(link)));
    disk.attached_to = shown.user();
    disk.device = volume_of(&disk).filter(|_| disk.attached_to.is_some()).map(device);
    disk.attributes.extend(disk.size.map(|size| (SIZE.to_owned(), size.to_string())));
    disk.attributes.extend(shown.user().map(|user| (MACHINE.to_owned(), user)));
    disk
}

fn size_in(attributes: &Attributes) -> Option<u32> {
    attributes.get(SIZE)?.parse().ok()
}

/// Never takes a disk from another instance: that is `Busy` until the other lets go.
async fn attach(api: &Api, disk: &Resource, instance: &str) -> Result<()> {
    if let Some(other) = &disk.attached_to {
        return Err(busy(format!("{} is attached to {other}", disk.id)));
    }
    let volume = volume_of(disk).ok_or_else(|| invalid(format!("{} has no mark", disk.id)))?;
    let body = json!({
        "source": api.link(DISKS, &disk.id),
        "deviceName": device_name(volume),
        "autoDelete": false,
    });
    api.change((INSTANCES, instance), Some("attachDisk"), body, &[]).await
}

/// Begins to take a volume off an instance. A boot disk stays.
async fn detach(api: &Api, disk: &str, instance: &str) -> Result<()> {
    let Some(shown) = api.find(INSTANCES, instance).await? else { return Ok(()) };
    let link = api.link(DISKS, disk);
    let is_it = |it: &&Value| it["source"].as_str().is_some_and(|it| it.ends_with(&link));
    let own = entries(&shown.json["disks"]).iter().find(is_it).filter(|it| it["boot"] != true);
    let Some(name) = own.and_then(|it| it["deviceName"].as_str()) else { return Ok(()) };
    let outcome = api.act(INSTANCES, instance, "detachDisk", &[("deviceName", name)]).await;
    // `NotFound` would say that the disk is gone.
    outcome.map(drop).map_err(recast(ErrorKind::NotFound, ErrorKind::Busy))
}

pub struct Disks;

#[async_trait]
impl Handler<Gcp> for Disks {
    async fn list(&self, cloud: &Gcp, query: &ListQuery) -> Result<Vec<Resource>> {
        cloud.api.list(DISKS, query, resource).await
    }

    async fn create(&self, cloud: &Gcp, request: &Create) -> Result<Vec<Resource>> {
        let (api, mark, disk_type) =
            (&cloud.api, &request.mark, request.part.params::<DiskType>()?);
        let zone = zone_of(&request.input(MACHINE)?.id).unwrap_or_default();
        let gib = size_in(&request.attributes).ok_or_else(|| invalid("a disk needs a size"))?;
        let body = json!({
            "sizeGb": gib.max(disk_type.least_gib()).to_string(),
            "type": disk_type.link(api, zone),
            "labels": Attributes::from_iter(mark.to_plain_tags()),
        });
        api.create(DISKS, &format!("{zone}/{}", name_of_part(request)), mark, body).await
    }

    /// Marks, grows or attaches a disk, in that order, so that a new node finds it at its full size.
    async fn update(&self, cloud: &Gcp, seen: &Resource, to: &Changes) -> Result<Resource> {
        let (api, mark) = (&cloud.api, seen.own_mark()?);
        let shown = api.show(DISKS, &seen.id).await?;
        let now = resource(&shown);
        let taker = to.attributes.get(MACHINE).filter(|it| now.attached_to.as_ref() != Some(*it));
        if to.keep.is_some() && now.mark.as_ref() != Some(mark) {
            let others = shown.labels().filter(|(key, _)| !key.starts_with("remuda-"));
            let others = others.map(|(key, value)| (key.to_owned(), value.to_owned()));
            let labels: Attributes = others.chain(mark.to_plain_tags()).collect();
            api.set_labels(DISKS, &shown, &labels).await?;
        } else if let Some(gib) = size_in(&to.attributes).filter(|new| Some(*new) > now.size) {
            let body = json!({ "sizeGb": gib.to_string() });
            api.change((DISKS, &seen.id), Some("resize"), body, &[]).await?;
        } else if let Some(instance) = taker {
            attach(api, &now, instance).await?;
        } else {
            return Ok(now);
        }
        Ok(resource(&api.show(DISKS, &seen.id).await?))
    }

    /// A disk that is still attached is detached first.
    async fn delete(&self, cloud: &Gcp, seen: &Resource) -> Result<()> {
        let Some(user) = cloud.api.show(DISKS, &seen.id).await?.user() else {
            return cloud.api.delete(DISKS, &seen.id).await;
        };
        // The engine must first see a new user, which may not be ours.
        if seen.attached_to.as_ref() == Some(&user) {
            detach(&cloud.api, &seen.id, &user).await?;
        }
        Err(busy(format!("it is still attached to {user}")))
    }
}
