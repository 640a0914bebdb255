//! Managed disks: those that a launch makes, and those that are made and attached singly.

use remuda_core::Mark;
use remuda_core::driver::{Changes, CloudError, Create, ErrorKind, ListQuery, Resource, Status};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::attachment;
use crate::azure::arm::{Arm, Call};
use crate::azure::client::{self, RegionClient};
use crate::azure::item::{Item, id_at};
use crate::azure::types::DISKS;
use crate::azure::{Attributes, MACHINE, busy, input, invalid, tags};

/// The default disk type, which every size of machine takes.
pub const USUAL_TYPE: &str = "StandardSSD_LRS";
pub const SIZE: &str = "size";
/// The LUN at which the first boot of the disk's next machine looks for it.
const LUN_TAG: &str = "remuda:lun";

/// The parameters of a volume's part.
#[derive(Serialize, Deserialize)]
pub struct Disk {
    pub name: String,
    pub disk_type: String,
    pub lun: u32,
}

pub async fn list(client: &RegionClient, query: &ListQuery) -> Result<Vec<Resource>, CloudError> {
    let in_name = |disk: &Item| disk.mark_in_name().filter(|_| disk.is_in(&client.region));
    let mark_of = |disk: &Item| client.mark_of(disk).filter(is_own).or_else(|| in_name(disk));
    let all = client.all(DISKS).await?;
    let disks = client::covered(&client.arm, all, DISKS.version, query, mark_of).await?;
    let mut resources: Vec<_> = disks.iter().map(resource).collect();
    let volumes = disks.iter().zip(&resources).filter(|(disk, _)| preferred_lun(disk).is_some());
    let attached: Vec<_> =
        volumes.filter_map(|(_, it)| Some((it.id.as_str(), it.attached_to.as_deref()?))).collect();
    let luns = attachment::luns(client, &attached).await?;
    for disk in resources.iter_mut().filter(|disk| disk.attached_to.is_some()) {
        disk.device = luns.get(&disk.id).copied().map(attachment::device);
    }
    Ok(resources)
}

/// Whether a mark is a disk's own. Azure copies a machine's tags to a disk that is made through it,
/// whoever asked for that disk.
fn is_own(mark: &Mark) -> bool {
    mark.part.as_deref() != Some(MACHINE)
}

fn resource(disk: &Item) -> Resource {
    let attached_to = id_at(&disk.json, "/managedBy");
    let size = disk.json["properties"]["diskSizeGB"].as_u64().and_then(|gib| gib.try_into().ok());
    let attributes = [(SIZE, size.as_ref().map(u32::to_string)), (MACHINE, attached_to.clone())];
    let attributes = attributes.into_iter().filter_map(|(name, value)| Some((name.into(), value?)));
    let mark = disk.mark().filter(is_own).or_else(|| disk.mark_in_name());
    // A machine's name ends in its token.
    let is_on_its_maker = (attached_to.as_ref().zip(mark.as_ref()))
        .is_some_and(|(machine, mark)| machine.ends_with(&mark.token.to_string()));
    let position = lun_in_name(disk).filter(|_| is_on_its_maker).map(|lun| lun as usize);
    let disk_type = disk.text("/sku/name").map(str::to_owned);
    Resource {
        mark,
        attached_to,
        size,
        disk_type,
        position,
        attributes: attributes.collect(),
        ..disk.resource()
    }
}

/// How the name starts of a data disk that is made with its machine.
pub fn name_prefix(lun: u32, volume: &str) -> String {
    format!("lun{lun}-{volume}")
}

fn lun_in_name(disk: &Item) -> Option<u32> {
    let (prefix, _) = Mark::from_name(disk.name())?;
    prefix.strip_prefix("lun")?.split('-').next()?.parse().ok()
}

/// `None` for the disk that a machine boots from.
fn preferred_lun(disk: &Item) -> Option<u32> {
    number(disk.tag(LUN_TAG)).or_else(|| lun_in_name(disk))
}

pub fn is_in_every_zone(disk_type: &str) -> bool {
    disk_type.ends_with("_ZRS")
}

pub async fn create(client: &RegionClient, request: &Create) -> Result<Resource, CloudError> {
    let Disk { name, disk_type, lun } = request.part.params()?;
    let zone = input(request, MACHINE)?.zone.as_ref().filter(|_| !is_in_every_zone(&disk_type));
    let fields = json!({
        "zones": zone.map(|zone| [zone]),
        "sku": { "name": disk_type },
        "properties": {
            "creationData": { "createOption": "Empty" },
            "diskSizeGB": number(request.attributes.get(SIZE).map(String::as_str)),
        },
    });
    let mut body = client.body(request, fields);
    body["tags"][LUN_TAG] = json!(lun.to_string());
    let id = client::id_for(DISKS, request, &client::unique_name(&name, request))?;
    Ok(resource(&client.put(Call::put(&id, DISKS.version, body)).await?))
}

pub async fn update(
    client: &RegionClient,
    disk: &Resource,
    changes: &Changes,
) -> Result<Resource, CloudError> {
    let wanted = &changes.attributes;
    if changes.keep.is_some() {
        write_mark(client, disk).await?;
    } else if let Some(size) = number(wanted.get(SIZE).map(String::as_str)) {
        grow(&client.arm, disk, size).await?;
    } else if let Some(machine) = wanted.get(MACHINE) {
        attach(&client.arm, disk, machine).await?;
    } else {
        return Ok(disk.clone());
    }
    Ok(awaiting_listing(disk))
}

/// Writes a disk's mark, but not `keep` while the disk would still be deleted with its machine.
async fn write_mark(client: &RegionClient, disk: &Resource) -> Result<(), CloudError> {
    let mark = disk.mark.as_ref().ok_or_else(|| invalid("the disk came without its mark"))?;
    let now = client.arm.reread(&disk.id, DISKS.version).await?;
    if let Some(machine) = id_at(&now.json, "/managedBy").filter(|_| mark.keep)
        && !attachment::ensure_survival(&client.arm, &machine, &disk.id).await?
    {
        return Err(busy("Azure has yet to exempt it from its machine's deletion"));
    }
    let is_mark = |name: &str| {
        name.to_lowercase().starts_with(Mark::TAG_PREFIX) && !name.eq_ignore_ascii_case(LUN_TAG)
    };
    let staying = now.tags().filter(|(name, _)| !is_mark(name));
    let mut tags: Attributes = staying.map(|(name, value)| (name.into(), value.into())).collect();
    tags.extend(mark.to_tags());
    tags.insert(tags::KIND.to_owned(), client.kind.to_owned());
    patch(&client.arm, &disk.id, json!({ "tags": tags })).await
}

async fn grow(arm: &Arm, disk: &Resource, gib: u32) -> Result<(), CloudError> {
    let change = json!({ "properties": { "diskSizeGB": gib } });
    patch(arm, &disk.id, change).await.map_err(|error| match error.kind {
        ErrorKind::Invalid if disk.attached_to.is_some() => invalid(format!(
            "{error} Some disks grow only while their machine is deallocated: run `remuda stop`, \
             resize the disk in Azure, and run `remuda up`"
        )),
        _ => error,
    })
}

/// Never takes the disk from another machine: that is `Busy` until the other lets go.
async fn attach(arm: &Arm, disk: &Resource, machine: &str) -> Result<(), CloudError> {
    let now = arm.reread(&disk.id, DISKS.version).await?;
    match id_at(&now.json, "/managedBy") {
        Some(holder) if holder == machine => Ok(()),
        Some(other) => Err(busy(format!("it is attached to {other}"))),
        None => attachment::add(arm, machine, &disk.id, preferred_lun(&now)).await,
    }
}

/// Tags a disk with the LUN at which its next machine will look for it. It is not moved now.
pub async fn prefer_lun(arm: &Arm, id: &str, lun: u32) -> Result<(), CloudError> {
    let now = arm.look_up(id, DISKS.version).await?;
    let Some(now) = now.filter(|now| preferred_lun(now) != Some(lun)) else { return Ok(()) };
    let mut tags: Attributes =
        now.tags().map(|(name, value)| (name.into(), value.into())).collect();
    tags.insert(LUN_TAG.to_owned(), lun.to_string());
    patch(arm, id, json!({ "tags": tags })).await
}

async fn patch(arm: &Arm, id: &str, change: Value) -> Result<(), CloudError> {
    arm.write(Call::patch(id, DISKS.version, change)).await?;
    Ok(())
}

/// The disk as pending: Azure has only accepted the change, and may yet fail at it.
fn awaiting_listing(disk: &Resource) -> Resource {
    Resource { status: Status::Pending, ..disk.clone() }
}

fn number(attribute: Option<&str>) -> Option<u32> {
    attribute?.parse().ok()
}
