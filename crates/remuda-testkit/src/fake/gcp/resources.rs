//! Creating, changing and deleting, for every kind of resource.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::instances;
use super::project::{Account, Project, collection_of, operate, setting};
use super::wire::{check_labels, is_name, last_word, path_in, refusal, require, scope_of, url};
use crate::fake::Reply;
use crate::fake::json::{items, text};

const NO_BILLING: &str = "This API method requires billing to be enabled. Please enable billing \
    on project #1234 by visiting https://console.developers.google.com/billing/enable then retry.";

pub fn fingerprint(account: &mut Account) -> Value {
    json!(BASE64_STANDARD.encode(account.next_number().to_be_bytes()))
}

pub fn check_fingerprint(sent: &Value, own: &Value) -> Result<(), Reply> {
    let stale = refusal(412, "conditionNotMet", "The fingerprint is invalid or has changed");
    if sent == own { Ok(()) } else { Err(stale) }
}

/// A resource that exists, and has no operation under way.
pub fn ready<'p>(project: &'p Project, path: &str) -> Result<&'p Value, Reply> {
    let fields = project.get(path)?;
    let not_ready = refusal(400, "resourceNotReady", format!("The resource '{path}' is not ready"));
    if project.is_changing(path) { Err(not_ready) } else { Ok(fields) }
}

pub fn gib(size: &Value) -> u64 {
    text(size).parse().unwrap_or_default()
}

/// The fields of a new disk.
pub fn disk(account: &mut Account, path: &str, asked: [&Value; 3]) -> Result<Value, Reply> {
    let [size, disk_type, labels] = asked;
    let disk_type = path_in(disk_type);
    let least = if last_word(disk_type).starts_with("hyperdisk") { 4 } else { 1 };
    require(gib(size) >= least && scope_of(disk_type) == scope_of(path), "Invalid size or type")?;
    check_labels(labels)?;
    Ok(json!({
        "name": last_word(path),
        "sizeGb": size,
        "type": url(disk_type),
        "labels": labels,
        "labelFingerprint": fingerprint(account),
        "status": "CREATING",
    }))
}

fn check_firewall(project: &Project, rule: &Value) -> Result<(), Reply> {
    project.get(path_in(&rule["network"]))?;
    let sorts = ["allowed", "denied"].iter().filter(|sort| !items(&rule[sort]).is_empty());
    require(sorts.count() == 1, "Exactly one of 'allowed' or 'denied' must be specified")?;
    let mut tags = ["sourceTags", "targetTags"].iter().flat_map(|key| items(&rule[key]));
    require(tags.all(|tag| is_name(text(tag))), "Invalid tag")
}

pub fn insert(account: &mut Account, parent: &str, mut body: Value) -> Result<usize, Reply> {
    let (path, collection) = (format!("{parent}/{}", text(&body["name"])), last_word(parent));
    if !account.has_billing {
        return Err(refusal(403, "forbidden", NO_BILLING));
    }
    require(is_name(text(&body["name"])), "Invalid value for field 'resource.name'")?;
    if account.records.get(&path).is_ok() {
        return Err(refusal(409, "alreadyExists", format!("The resource '{path}' already exists")));
    }
    let made = match collection {
        "instances" => return instances::insert(account, &path, body),
        "disks" => {
            body = disk(account, &path, [&body["sizeGb"], &body["type"], &body["labels"]])?;
            json!({ "status": "READY" })
        }
        "addresses" => {
            body["status"] = json!("RESERVING");
            let address = format!("203.0.113.{}", account.records.next_number() % 250 + 1);
            json!({ "status": "RESERVED", "address": address })
        }
        "resourcePolicies" => {
            body["status"] = json!("CREATING");
            json!({ "status": "READY" })
        }
        "firewalls" => check_firewall(account, &body).map(|()| json!({}))?,
        "subnetworks" => account.get(path_in(&body["network"])).map(|_| json!({}))?,
        "networks" => {
            require(body["autoCreateSubnetworks"] == false, "The fake makes no subnets itself")?;
            json!({})
        }
        _ => return Err(refusal(400, "invalid", "The fake makes none of these")),
    };
    if account.quotas.get(collection).is_some_and(|most| account.all(collection).count() >= *most) {
        let message = format!("Quota '{}' exceeded.", collection.to_uppercase());
        return Ok(operate(account, "insert", &path, |_, _| Err((403, "QUOTA_EXCEEDED", message))));
    }
    account.records.insert(&path, body);
    Ok(setting(account, "insert", &path, made))
}

pub fn delete(account: &mut Account, path: &str) -> Result<usize, Reply> {
    let before = ready(account, path)?["status"].clone();
    if let Some(user) = account.user_of(path) {
        let message = format!("The resource '{path}' is already being used by '{user}'");
        return Err(refusal(400, "resourceInUseByAnotherResource", message));
    }
    match collection_of(path) {
        "instances" if before == "RUNNING" => account.set(path, "status", "STOPPING"),
        "disks" | "resourcePolicies" => account.set(path, "status", "DELETING"),
        _ => {}
    }
    Ok(operate(account, "delete", path, |project, path| {
        if project.failing_deletes > 0 {
            project.failing_deletes -= 1;
            project.set(path, "status", before);
            return Err((503, "INTERNAL_ERROR", "Internal error. Please try again.".to_owned()));
        }
        project.remove(path);
        Ok(())
    }))
}

/// A list in the request takes the place of the old one.
pub fn patch_firewall(account: &mut Account, path: &str, body: Value) -> Result<usize, Reply> {
    let mut new = ready(account, path)?.clone();
    body.as_object().into_iter().flatten().for_each(|(key, value)| new[key] = value.clone());
    check_firewall(account, &new)?;
    Ok(setting(account, "patch", path, body))
}

pub fn set_labels(account: &mut Account, path: &str, body: &Value) -> Result<usize, Reply> {
    check_fingerprint(&body["labelFingerprint"], &ready(account, path)?["labelFingerprint"])?;
    check_labels(&body["labels"])?;
    let new = json!({ "labels": body["labels"], "labelFingerprint": fingerprint(account) });
    Ok(setting(account, "setLabels", path, new))
}

pub fn resize(account: &mut Account, path: &str, body: Value) -> Result<usize, Reply> {
    let grows = gib(&body["sizeGb"]) > gib(&ready(account, path)?["sizeGb"]);
    require(grows, "The new size must be larger than the existing size")?;
    Ok(setting(account, "resizeDisk", path, body))
}
