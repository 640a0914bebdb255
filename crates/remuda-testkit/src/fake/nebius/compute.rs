//! Instances, disks and GPU clusters.

use serde_json::{Value, json};

use super::project::{
    ALLOCATION, Account, CLUSTER, DISK, GROUP, INSTANCE, Project, Record, SUBNETS, becomes,
    operate, removal,
};
use super::wire::{detailed, number, refusal, require};
use super::{PROJECT, catalogue, vpc};
use crate::fake::json::{items, text};
use crate::fake::{Item, Reply};

const IMAGES: [&str; 3] = ["ubuntu24.04-cuda13.0", "ubuntu24.04-cuda12", "ubuntu24.04-driverless"];
const OVER_QUOTA: &str = "Quota limit exceeded: compute.instance.count";

/// The instance that has a disk, an allocation, a security group or a cluster in its `spec`.
pub fn user_of<'p>(project: &'p Project, id: &str) -> Option<&'p str> {
    let uses = |spec: &Value| {
        let interface = &spec["networkInterfaces"][0];
        items(&spec["secondaryDisks"]).iter().any(|it| it["existingDisk"]["id"] == id)
            || items(&interface["securityGroups"]).iter().any(|it| it["id"] == id)
            || interface["publicIpAddress"]["allocationId"] == id
            || spec["gpuCluster"]["id"] == id
    };
    project.all(INSTANCE).find(|it| uses(&it.spec)).map(|it| it.id.as_str())
}

pub fn status(project: &Project, item: &Item<Record>) -> Value {
    let (state, reconciling) = (item.phase, item.operation.is_some());
    match item.kind {
        CLUSTER => json!({ "reconciling": reconciling }),
        DISK => json!({
            "state": state,
            "reconciling": reconciling,
            "sizeBytes": (number(&item.spec["sizeGibibytes"]) << 30).to_string(),
            "readWriteAttachment": item.managed_by.as_deref().or(user_of(project, &item.id)),
            "managedBy": item.managed_by,
        }),
        _ => {
            let asked = &item.spec["networkInterfaces"][0]["publicIpAddress"];
            let public = match project.get(ALLOCATION, text(&asked["allocationId"])) {
                Ok(allocation) => Some(vpc::public_address(allocation)),
                // A dynamic address is released at a stop.
                Err(_) => {
                    (asked.is_object() && state != "STOPPED").then(|| vpc::public_address(item))
                }
            };
            let interface = json!({
                "name": "eth0",
                "ipAddress": { "address": format!("10.0.{}.{}/32", item.number / 250, item.number % 250 + 1) },
                "publicIpAddress": public.map(|address| json!({ "address": address })),
            });
            json!({ "state": state, "reconciling": reconciling, "networkInterfaces": [interface] })
        }
    }
}

pub fn check_disk(spec: &Value) -> Result<(), Reply> {
    let gib = number(&spec["sizeGibibytes"]);
    let is_whole =
        ["NETWORK_SSD", "NETWORK_HDD"].contains(&text(&spec["type"])) || gib.is_multiple_of(93);
    require(gib > 0 && is_whole && spec["type"].is_string(), 3, "invalid disk size or type")
}

pub fn check_cluster(project: &Project, spec: &Value) -> Result<(), Reply> {
    let fabric = text(&spec["infinibandFabric"]);
    require(
        catalogue::FABRICS.iter().any(|it| it.0 == fabric),
        3,
        format!("unknown fabric {fabric}"),
    )?;
    let has_room = project.all(CLUSTER).count() < project.cluster_quota;
    require(has_room, 8, "Quota limit exceeded: compute.gpucluster.count")
}

/// Gives an instance the disks in its `spec`, also those of another instance that is stopped.
pub fn take_disks(project: &mut Project, instance: &str, spec: &Value) -> Result<(), Reply> {
    for entry in items(&spec["secondaryDisks"]) {
        let id = text(&entry["existingDisk"]["id"]);
        require(project.get(DISK, id)?.phase != "CREATING", 9, format!("{id} is not ready"))?;
        require(text(&entry["deviceId"]).len() <= 20, 3, "device_id is too long")?;
        let Some(other) = user_of(project, id).filter(|other| *other != instance) else { continue };
        let other = other.to_owned();
        require(project.get(INSTANCE, &other)?.phase == "STOPPED", 9, format!("{id} is attached"))?;
        project.records.update(other, |other| {
            let disks = other.spec["secondaryDisks"].as_array_mut().expect("it has the disk");
            disks.retain(|it| it["existingDisk"]["id"] != id);
        });
    }
    Ok(())
}

fn check_instance(project: &Project, spec: &Value) -> Result<(), Reply> {
    let preset = catalogue::preset(spec)?;
    let is_failing = spec["recoveryPolicy"] == "FAIL";
    require(spec["preemptible"].is_null() || is_failing, 3, "a preemptible VM cannot recover")?;
    require(text(&spec["cloudInitUserData"]).chars().count() <= 32768, 3, "user data is too long")?;
    let interface = &spec["networkInterfaces"][0];
    require(interface["ipAddress"].is_object(), 3, "ip_address is required")?;
    project.get(SUBNETS, text(&interface["subnetId"]))?;
    for group in items(&interface["securityGroups"]) {
        project.get(GROUP, text(&group["id"]))?;
    }
    if let Some(id) = interface["publicIpAddress"]["allocationId"].as_str() {
        project.get(ALLOCATION, id)?;
        require(user_of(project, id).is_none(), 9, format!("{id} is already assigned"))?;
    }
    if let Some(id) = spec["gpuCluster"]["id"].as_str() {
        let fabric = &project.get(CLUSTER, id)?.spec["infinibandFabric"];
        let has_it = catalogue::FABRICS.iter().any(|it| *fabric == it.0 && preset.platform == it.1);
        require(has_it && preset.gpus == 8, 3, "the preset cannot join this GPU cluster")?;
    }
    let boot = &spec["bootDisk"]["managedDisk"]["spec"];
    check_disk(boot)?;
    match boot["sourceImageFamily"]["imageFamily"].as_str() {
        Some(family) if !IMAGES.contains(&family) => {
            Err(refusal(5, format!("no image of family {family}")))
        }
        _ => Ok(()),
    }
}

pub fn create_instance(
    account: &mut Account,
    metadata: &Value,
    spec: &Value,
) -> Result<usize, Reply> {
    check_instance(account, spec)?;
    let boot = &spec["bootDisk"]["managedDisk"];
    let of_disk = json!({ "parentId": PROJECT, "name": boot["name"], "labels": boot["labels"] });
    account.check_metadata(DISK, &of_disk)?;
    let has_room = account.all(INSTANCE).count() < account.instance_quota;
    require(has_room || account.checks_quota_late, 8, OVER_QUOTA)?;
    take_disks(account, "", spec)?;
    let id = account.insert(INSTANCE, metadata, spec, "STOPPED");
    let disk = account.insert(DISK, &of_disk, &boot["spec"], "READY");
    account.records.update(disk, |disk| disk.managed_by = Some(id.clone()));
    if has_room {
        return Ok(operate(account, &id, Some("STARTING"), start));
    }
    Ok(operate(account, &id, None, |project, id| {
        removal(project, id);
        detailed(8, OVER_QUOTA, "quotaFailure")
    }))
}

fn start(project: &mut Project, id: &str) -> Value {
    let spec = &project.get(INSTANCE, id).expect("it exists").spec;
    let name =
        format!("{}_{}", text(&spec["resources"]["platform"]), text(&spec["resources"]["preset"]));
    let cluster = project.get(CLUSTER, text(&spec["gpuCluster"]["id"]));
    let fabric = cluster.map_or("", |it| text(&it.spec["infinibandFabric"]));
    if !project.sold_out.iter().any(|it| *it == name || it == fabric) {
        return becomes("RUNNING")(project, id);
    }
    project.set_phase(id, "STOPPED");
    detailed(8, "VM schedule timeout: Not enough resources", "notEnoughResources")
}

pub fn power(account: &mut Account, id: &str, on: bool) -> Result<usize, Reply> {
    let phase = account.get(INSTANCE, id)?.phase;
    let may = if on { phase == "STOPPED" } else { !["STOPPED", "DELETING"].contains(&phase) };
    require(may, 9, format!("the instance is in the state {phase}"))?;
    account.records.update(id, |instance| instance.spec["stopped"] = json!(!on));
    Ok(match on {
        true => operate(account, id, Some("STARTING"), start),
        false => operate(account, id, Some("STOPPING"), becomes("STOPPED")),
    })
}
