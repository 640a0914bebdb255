//! Instances.

use serde_json::{Value, json};

use super::catalogue;
use super::project::{Account, Project, operate, setting};
use super::resources::{check_fingerprint, disk, fingerprint, ready};
use super::wire::{
    Fault, absent, check_labels, is_name, last_word, path_in, refusal, require, scope_of, url,
};
use crate::fake::json::{items, text};
use crate::fake::{Api, Reply, Request};

const FAMILIES: [&str; 2] = [
    "projects/ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-amd64",
    "projects/ubuntu-os-accelerator-images/global/images/family/ubuntu-accelerator-2404-amd64-with-nvidia-580",
];

/// The machine type or the accelerator that a link names, if the zone has it.
fn sold(zone: &str, sort: &str, link: &Value) -> Result<Value, Reply> {
    let path = path_in(link);
    let mut all = catalogue::sold_in(zone, sort).into_iter();
    let found = all.find(|it| path == format!("zones/{zone}/{sort}/{}", text(&it["name"])));
    found
        .ok_or_else(|| refusal(400, "invalid", format!("'{path}' does not exist in zone '{zone}'")))
}

fn check_interfaces(project: &Project, zone: &str, body: &Value) -> Result<(), Reply> {
    for card in items(&body["networkInterfaces"]) {
        let network = match card["subnetwork"].is_string() {
            true => &ready(project, path_in(&card["subnetwork"]))?["network"],
            false => &card["network"],
        };
        let profile = &project.get(path_in(network))?["networkProfile"];
        let is_for_roce = last_word(text(profile)) == format!("{zone}-vpc-roce");
        require(is_for_roce == (card["nicType"] == "MRDMA"), "The network takes no such card")?;
        let Some(address) = card["accessConfigs"][0].get("natIP") else { continue };
        let reserved = project.all("addresses").find(|it| it["address"] == *address);
        let reserved = reserved.ok_or_else(|| refusal(400, "invalid", "The IP was not found"))?;
        require(project.user_of(&reserved.id).is_none(), "The external IP is already in-use")?;
    }
    Ok(())
}

/// Returns the machine type.
fn check(project: &Project, zone: &str, body: &Value) -> Result<Value, Reply> {
    let machine_type = sold(zone, "machineTypes", &body["machineType"])?;
    let (name, scheduling) = (text(&machine_type["name"]), &body["scheduling"]);
    for gpus in items(&body["guestAccelerators"]) {
        sold(zone, "acceleratorTypes", &gpus["acceleratorType"])?;
        require(name.starts_with("n1-"), "The machine type takes no accelerators")?;
    }
    let has_gpus = machine_type["accelerators"].is_array() || body["guestAccelerators"].is_array();
    let stays = scheduling["onHostMaintenance"] == "TERMINATE";
    require(stays || !has_gpus, "Instances with guest accelerators do not support live migration")?;
    let is_spot = scheduling["provisioningModel"] == "SPOT";
    require(!is_spot || scheduling["automaticRestart"] == false, "A Spot VM cannot be restarted")?;
    let boot = &body["disks"][0]["initializeParams"];
    if name == super::CLUSTER_TYPE {
        require(scheduling["provisioningModel"].is_string(), "It is not sold on demand")?;
        require(text(&boot["diskType"]).contains("hyperdisk"), "It takes only Hyperdisk")?;
    }
    let image = text(&boot["sourceImage"]);
    if !FAMILIES.contains(&image) {
        return Err(absent(image));
    }
    for policy in items(&body["resourcePolicies"]) {
        ready(project, path_in(policy))?;
    }
    require(items(&body["tags"]["items"]).iter().all(|tag| is_name(text(tag))), "Invalid tag")?;
    let mut values = items(&body["metadata"]["items"]).iter().map(|it| text(&it["value"]));
    require(values.all(|value| value.len() <= 256 * 1024), "A metadata value is too large")?;
    check_labels(&body["labels"])?;
    check_interfaces(project, zone, body).map(|()| machine_type)
}

pub fn insert(account: &mut Account, path: &str, mut body: Value) -> Result<usize, Reply> {
    let scope = scope_of(path);
    let machine_type = check(account, last_word(scope), &body)?;
    let asked = body["disks"][0].take();
    let boot = &asked["initializeParams"];
    let boot_path = format!("{scope}/disks/{}", text(&boot["diskName"]));
    let mut boot =
        disk(account, &boot_path, [&boot["diskSizeGb"], &boot["diskType"], &boot["labels"]])?;
    boot["status"] = json!("READY");
    // A disk of that name would be attached as it is.
    if account.records.get(&boot_path).is_err() {
        account.records.insert(&boot_path, boot);
    }
    let mut disks = vec![json!({
        "boot": true,
        "autoDelete": asked["autoDelete"] == true,
        "deviceName": "persistent-disk-0",
        "source": url(&boot_path),
        "type": "PERSISTENT",
    })];
    disks.extend(machine_type.get("bundledLocalSsds").map(|_| json!({ "type": "SCRATCH" })));
    body["disks"] = disks.into();
    let number = account.records.next_number();
    let first = &mut body["networkInterfaces"][0];
    first["networkIP"] = json!(format!("10.128.{}.{}", number / 250, number % 250 + 2));
    if first["accessConfigs"][0].is_object() && first["accessConfigs"][0]["natIP"].is_null() {
        first["accessConfigs"][0]["natIP"] = json!(format!("198.51.100.{}", number % 250 + 1));
    }
    body["machineType"] = json!(url(path_in(&body["machineType"])));
    body["labelFingerprint"] = fingerprint(account);
    body["metadata"]["fingerprint"] = fingerprint(account);
    body["status"] = json!("PROVISIONING");
    account.records.insert(path, body);
    Ok(operate(account, "insert", path, |project, path| {
        start(project, path).inspect_err(|_| project.remove(path))
    }))
}

fn start(project: &mut Project, path: &str) -> Result<(), Fault> {
    let Ok(instance) = project.records.get(path) else { return Ok(()) };
    let name = last_word(text(&instance["machineType"])).to_owned();
    let zone = last_word(scope_of(path));
    project.set(path, "status", "TERMINATED");
    if project.without_quota.iter().any(|start| name.starts_with(start)) {
        let message = "Quota 'GPUS_PER_GPU_FAMILY' exceeded. Limit: 0.0 in region us-central1.";
        return Err((403, "QUOTA_EXCEEDED", message.to_owned()));
    }
    if project.sold_out.iter().any(|it| *it == name || it == zone) {
        let message = format!("The zone '{zone}' does not have enough resources available.");
        return Err((503, "ZONE_RESOURCE_POOL_EXHAUSTED", message));
    }
    project.set(path, "status", "RUNNING");
    Ok(())
}

pub fn act(
    account: &mut Account,
    path: &str,
    method: &str,
    call: &Request,
) -> Result<usize, Reply> {
    let (instance, mut body) = (ready(account, path)?.clone(), call.json());
    let mut disks = items(&instance["disks"]).to_vec();
    let new = match method {
        // It stays `TERMINATED` for a while.
        "start" => return Ok(operate(account, method, path, start)),
        "stop" => {
            let has_local = disks.iter().any(|disk| disk["type"] == "SCRATCH");
            require(!has_local || call.param("discardLocalSsd").is_some(), "It has Local SSD")?;
            account.set(path, "status", "STOPPING");
            json!({ "status": "TERMINATED" })
        }
        "setMetadata" => {
            check_fingerprint(&body["fingerprint"], &instance["metadata"]["fingerprint"])?;
            body["fingerprint"] = fingerprint(account);
            json!({ "metadata": body })
        }
        "attachDisk" => {
            let (source, name) = (path_in(&body["source"]).to_owned(), &body["deviceName"]);
            ready(account, &source)?;
            require(scope_of(&source) == scope_of(path), "The disk is in another zone")?;
            require(account.user_of(&source).is_none(), "The disk is already being used")?;
            let is_free = disks.iter().all(|disk| disk["deviceName"] != *name);
            require(is_free && is_name(text(name)), "Invalid device name")?;
            body["source"] = json!(url(&source));
            disks.push(body);
            json!({ "disks": disks })
        }
        "detachDisk" => {
            let name = call.param("deviceName").unwrap_or_default();
            let position = disks.iter().position(|disk| disk["deviceName"] == name);
            let position = position.ok_or_else(|| refusal(400, "invalid", "No such device"))?;
            require(disks.remove(position)["boot"] != true, "A boot disk cannot be detached")?;
            json!({ "disks": disks })
        }
        _ => return Err(Project::no_route()),
    };
    Ok(setting(account, method, path, new))
}
