//! A machine's list of data disks, which alone says at which LUN a disk is and whether it goes
//! with the machine.

use std::collections::{BTreeMap, BTreeSet};

use remuda_core::driver::{CloudError, Device};
use serde_json::{Value, json};

use crate::azure::arm::{Arm, Call};
use crate::azure::client::{self, RegionClient};
use crate::azure::item::{Item, id_at, text_at};
use crate::azure::types::MACHINES;
use crate::azure::{busy, invalid};

/// How many LUNs a machine has.
pub const LUNS: u32 = 64;
const DATA_DISKS: &str = "/properties/storageProfile/dataDisks";

pub fn device(lun: u32) -> Device {
    // The first is for sizes with SCSI, the second for those with NVMe.
    let links = ["scsi1/lun", "data/by-lun/"].map(|at| format!("/dev/disk/azure/{at}{lun}"));
    Device::Paths(links.into())
}

/// The LUNs of disks by their ids. `attached` has the id of each disk, and that of its machine.
pub async fn luns(
    client: &RegionClient,
    attached: &[(&str, &str)],
) -> Result<BTreeMap<String, u32>, CloudError> {
    let unplaced = |luns: &BTreeMap<String, u32>| -> BTreeSet<&str> {
        let unplaced = attached.iter().filter(|(disk, _)| !luns.contains_key(*disk));
        unplaced.map(|(_, machine)| *machine).filter(|id| MACHINES.covers(id)).collect()
    };
    let mut luns = BTreeMap::new();
    if unplaced(&luns).len() > 1 {
        luns.extend(client.all(MACHINES).await?.iter().flat_map(luns_on));
    }
    // That listing lags.
    let reads = unplaced(&luns).into_iter().map(|id| Call::get(id, MACHINES.version)).collect();
    luns.extend(client::each_by_id(&client.arm, reads).await?.iter().flat_map(luns_on));
    Ok(luns)
}

fn luns_on(machine: &Item) -> Vec<(String, u32)> {
    let placed = |entry| Some((disk_of(entry)?, lun_of(entry)?));
    machine.list(DATA_DISKS).iter().filter_map(placed).collect()
}

fn disk_of(entry: &Value) -> Option<String> {
    id_at(entry, "/managedDisk/id")
}

fn lun_of(entry: &Value) -> Option<u32> {
    entry["lun"].as_u64()?.try_into().ok()
}

/// Attaches a disk at the LUN that it prefers, or else at the first that is free.
pub async fn add(
    arm: &Arm,
    machine: &str,
    disk: &str,
    preferred: Option<u32>,
) -> Result<(), CloudError> {
    let machine = arm.reread(machine, MACHINES.version).await?;
    let mut entries = machine.list(DATA_DISKS).to_vec();
    if entries.iter().any(|entry| disk_of(entry).as_deref() == Some(disk)) {
        return Err(busy("Azure has yet to attach it"));
    }
    let is_free = |lun: &u32| entries.iter().all(|entry| lun_of(entry) != Some(*lun));
    let lun = preferred.into_iter().chain(0..LUNS).find(is_free);
    let lun = lun.ok_or_else(|| invalid(format!("{} has no free LUN", machine.id)))?;
    entries.push(json!({
        "lun": lun,
        "createOption": "Attach",
        "managedDisk": { "id": disk },
        "deleteOption": "Detach",
    }));
    write(arm, &machine, entries).await
}

/// Whether a disk would survive its machine's deletion. If not, this asks for that.
pub async fn ensure_survival(arm: &Arm, machine: &str, disk: &str) -> Result<bool, CloudError> {
    let Some(machine) = arm.look_up(machine, MACHINES.version).await? else { return Ok(true) };
    let mut entries = machine.list(DATA_DISKS).to_vec();
    let is_deleted_with_machine = |entry: &&mut Value| {
        disk_of(entry).as_deref() == Some(disk)
            && text_at(entry, "/deleteOption").is_some_and(|it| it.eq_ignore_ascii_case("Delete"))
    };
    match entries.iter_mut().find(is_deleted_with_machine) {
        Some(entry) => entry["deleteOption"] = json!("Detach"),
        // A machine shows a change as soon as it is accepted.
        None if machine.state() == "updating" => return Err(busy("its machine is being changed")),
        None => return Ok(true),
    }
    write(arm, &machine, entries).await.map(|()| false)
}

async fn write(arm: &Arm, machine: &Item, mut entries: Vec<Value>) -> Result<(), CloudError> {
    // The size here may be from before the disk grew, and Azure refuses one that differs.
    for entry in entries.iter_mut().filter_map(Value::as_object_mut) {
        entry.remove("diskSizeGB");
    }
    let body = json!({ "properties": { "storageProfile": { "dataDisks": entries } } });
    arm.write(Call::patch(&machine.id, MACHINES.version, body).only_if_still(machine)).await?;
    Ok(())
}
