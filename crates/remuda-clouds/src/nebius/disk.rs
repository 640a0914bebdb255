//! Disks. A boot disk is managed by its instance, and goes with it. A volume is a disk of its own.

use remuda_driver_kit::marks::unique_name::fingerprint;
use remuda_driver_kit::prelude::*;

use super::api::{Api, Object, Path, number};
use super::{Nebius, instance};

const PATH: Path = ["compute", "v1", "disks"];
/// The attribute that has a disk's size, in GiB.
pub const SIZE: &str = "size";
/// Some types come only in multiples of this.
pub const UNIT_GIB: u32 = 93;
const LONGEST_DEVICE_ID: usize = 20;

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub enum DiskType {
    #[default]
    #[serde(rename = "network_ssd")]
    Ssd,
    #[serde(rename = "network_hdd")]
    Hdd,
    #[serde(rename = "network_ssd_non_replicated")]
    NonReplicated,
    #[serde(rename = "network_ssd_io_m3")]
    IoM3,
}

impl DiskType {
    pub const ALL: [Self; 4] = [Self::Ssd, Self::Hdd, Self::NonReplicated, Self::IoM3];

    pub fn name(self) -> &'static str {
        match self {
            Self::Ssd => "network_ssd",
            Self::Hdd => "network_hdd",
            Self::NonReplicated => "network_ssd_non_replicated",
            Self::IoM3 => "network_ssd_io_m3",
        }
    }

    /// The least size of this type that has `gib`.
    pub fn rounded(self, gib: u32) -> u32 {
        match self {
            Self::Ssd | Self::Hdd => gib,
            Self::NonReplicated | Self::IoM3 => gib.div_ceil(UNIT_GIB).saturating_mul(UNIT_GIB),
        }
    }

    pub fn spec(self, gib: u32) -> Value {
        json!({ "type": self.name().to_uppercase(), "sizeGibibytes": gib.to_string() })
    }
}

/// The serial number by which a guest finds one of its pool's `volumes`.
pub fn device_id(volume: &str) -> String {
    let whole = format!("v-{volume}");
    if whole.len() <= LONGEST_DEVICE_ID {
        return whole;
    }
    format!("{whole:.13}-{}", fingerprint(volume, 6))
}

pub fn device(volume: &str) -> Device {
    Device::Paths(vec![format!("/dev/disk/by-id/virtio-{}", device_id(volume))])
}

fn holder(disk: &Object) -> Option<&str> {
    let places =
        ["/status/readWriteAttachment", "/status/managedBy", "/status/readOnlyAttachments/0"];
    places.into_iter().find_map(|place| disk.text(place))
}

/// Fails while a disk is attached to any instance but the one with this mark. Nebius itself would
/// take it from a stopped one, which may be somebody else's.
pub async fn check_free(api: &Api, id: &str, taker: &Mark) -> Result<()> {
    let disk = api.show(PATH, id).await.map_err(recast(ErrorKind::NotFound, ErrorKind::Busy))?;
    let Some(holder) = holder(&disk) else { return Ok(()) };
    match api.find(instance::PATH, holder).await? {
        Some(other) if other.mark().is_none_or(|mark| mark.token != taker.token) => {
            Err(busy(format!("the disk {id} is still attached to {}", excerpt(holder))))
        }
        _ => Ok(()),
    }
}

fn resource(shown: &Object) -> Resource {
    let status = match shown.state() {
        "READY" if !shown.is_reconciling() => Status::Active,
        "DELETING" => Status::Deleting,
        "ERROR" | "BROKEN" => {
            let why = shown.text("/status/stateDescription").unwrap_or("it gives no reason");
            Status::Failed(invalid(format!("Nebius reports the disk as broken: {}", excerpt(why))))
        }
        _ => Status::Pending,
    };
    let mut disk = shown.resource(status);
    let gib = number(&shown.json["status"]["sizeBytes"]).map(|bytes| bytes >> 30);
    let gib = gib.or(number(&shown.json["spec"]["sizeGibibytes"]));
    disk.size = gib.and_then(|gib| gib.try_into().ok());
    disk.attributes.extend(disk.size.map(|size| (SIZE.to_owned(), size.to_string())));
    disk.disk_type = shown.text("/spec/type").map(|name| excerpt(name).to_lowercase());
    disk.attached_to = holder(shown).map(str::to_owned);
    let volume = disk.mark.as_ref().and_then(|mark| Part::volume_in(mark.part.as_ref()?));
    disk.device = volume.filter(|_| disk.attached_to.is_some()).map(device);
    disk
}

fn size_in(attributes: &Attributes) -> Option<u32> {
    attributes.get(SIZE)?.parse().ok()
}

pub struct Disks;

#[async_trait]
impl Handler<Nebius> for Disks {
    async fn list(&self, cloud: &Nebius, query: &ListQuery) -> Result<Vec<Resource>> {
        Ok(cloud.api.list(PATH, query).await?.iter().map(resource).collect())
    }

    async fn create(&self, cloud: &Nebius, request: &Create) -> Result<Vec<Resource>> {
        let gib = size_in(&request.attributes).ok_or_else(|| invalid("a disk needs a size"))?;
        let spec = request.part.params::<DiskType>()?.spec(gib);
        Ok(vec![cloud.api.create(PATH, request, spec).await?])
    }

    async fn update(&self, cloud: &Nebius, seen: &Resource, to: &Changes) -> Result<Resource> {
        let shown = cloud.api.show(PATH, &seen.id).await?;
        let now = resource(&shown);
        let larger = size_in(&to.attributes).filter(|new| Some(*new) > now.size);
        let is_remarked = to.keep.is_some() && now.mark.as_ref() != Some(seen.own_mark()?);
        if shown.is_reconciling() || (larger.is_none() && !is_remarked) {
            return Ok(now);
        }
        let labels = seen.mark.as_ref().filter(|_| is_remarked).map(|mark| {
            let others = shown.labels().filter(|(key, _)| !key.starts_with("remuda-"));
            let others = others.map(|(key, value)| (key.to_owned(), value.to_owned()));
            others.chain(mark.to_plain_tags()).collect()
        });
        let spec = json!(larger.map(|gib| json!({ "sizeGibibytes": gib.to_string() })));
        cloud.api.patch(PATH, &shown, (labels, spec), None).await?;
        Ok(Resource { status: Status::Pending, ..now })
    }

    /// A disk that is still attached is detached first.
    async fn delete(&self, cloud: &Nebius, seen: &Resource) -> Result<()> {
        let shown = cloud.api.show(PATH, &seen.id).await?;
        let Some(holder) = holder(&shown) else { return cloud.api.delete(PATH, &seen.id).await };
        // The engine must first see a new holder, which may not be ours.
        if seen.attached_to.as_deref() == Some(holder) {
            instance::detach(&cloud.api, holder, &seen.id).await?;
        }
        Err(busy(format!("it is still attached to {}", excerpt(holder))))
    }
}
