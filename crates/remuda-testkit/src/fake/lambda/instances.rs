//! Instances.

use std::time::Instant;

use serde_json::{Value, json};

use super::wire::{absent, data, require, throttled, valid};
use super::{Account, JUPYTER_TOKEN, catalogue};
use crate::fake::json::{items, text};
use crate::fake::{Answer, GONE, Item};

/// Shown as `booting`. An instance in this state cannot be terminated.
const UNLAUNCHED: &str = "unlaunched";
/// Shown as `active`, before the instance has an address.
const UNADDRESSED: &str = "unaddressed";
/// Shown as `active`. An instance in this state cannot be terminated either.
const RESTARTING: &str = "restarting";

pub fn shown(instance: &Item<Value>) -> Value {
    let (mut shown, state) = (instance.fields.clone(), instance.state());
    shown["status"] = json!(match state {
        UNLAUNCHED => "booting",
        UNADDRESSED | RESTARTING => "active",
        state => state,
    });
    let action = match state {
        UNLAUNCHED => json!({ "available": false, "reason_code": "vm-has-not-launched" }),
        RESTARTING => json!({ "available": false, "reason_code": "vm-action-in-progress" }),
        "terminating" | "terminated" => {
            json!({ "available": false, "reason_code": "vm-is-terminating" })
        }
        _ => json!({ "available": true }),
    };
    let actions = ["migrate", "rebuild", "restart", "cold_reboot", "terminate"];
    shown["actions"] = actions.into_iter().map(|name| (name, action.clone())).collect();
    if matches!(state, "active" | "unhealthy" | RESTARTING) {
        let host = instance.number % 250 + 1;
        shown["ip"] = format!("203.0.113.{host}").into();
        shown["jupyter_token"] = JUPYTER_TOKEN.into();
        // Some running instances show no private address.
        if !instance.number.is_multiple_of(3) {
            shown["private_ip"] = format!("10.19.0.{host}").into();
        }
    }
    shown
}

/// The ids of the instances whose `list` has an entry with this `key` and `id`.
pub fn users(account: &Account, list: &str, key: &str, id: &str) -> Vec<String> {
    let uses = |it: &&Item<Value>| items(&it[list]).iter().any(|entry| entry[key] == id);
    account.live().filter(uses).map(|it| it.id.clone()).collect()
}

pub fn launch(account: &mut Account, body: &Value) -> Answer {
    let next = account.last_launch.map(|last| last + account.launch_interval);
    if let Some(wait) = next.and_then(|next| next.checked_duration_since(Instant::now())) {
        return Err(throttled(wait.as_secs()));
    }
    account.last_launch = Some(Instant::now());
    let region = catalogue::region(&body["region_name"])?;
    let name = text(&body["instance_type_name"]);
    let entry = catalogue::types(account).get(name).cloned().ok_or_else(|| absent(name))?;
    valid(items(&body["ssh_key_names"]).len() == 1, "Exactly one SSH key must be given.")?;
    let key = &body["ssh_key_names"][0];
    account.keys.all().find(|it| it["name"] == *key).ok_or_else(|| absent(text(key)))?;
    if let Some(family) = body["image"]["family"].as_str() {
        catalogue::FAMILIES.iter().find(|it| **it == family).ok_or_else(|| absent(family))?;
    }
    for ruleset in items(&body["firewall_rulesets"]) {
        let is_here = account.rulesets.get(text(&ruleset["id"]))?["region"] == region;
        valid(is_here, "The firewall ruleset is in another region.")?;
    }
    let mut filesystems = Vec::new();
    for mount in items(&body["file_system_mounts"]) {
        let filesystem = account.filesystems.get(text(&mount["file_system_id"]))?;
        let code = "instance-operations/launch/file-system-in-wrong-region";
        require(filesystem["region"] == region, code, "The filesystem is in another region.")?;
        filesystems.push(filesystem["name"].clone());
    }
    let has_room = account.live().count() < account.instance_limit;
    require(has_room, "global/quota-exceeded", "Quota exceeded.")?;
    let is_in_stock = items(&entry["regions_with_capacity_available"]).contains(&region);
    let code = "instance-operations/launch/insufficient-capacity";
    require(is_in_stock && !account.is_full, code, "Not enough capacity for the launch.")?;

    let id = account.next_id();
    let mut instance = json!({
        "id": id, "region": region, "instance_type": entry["instance_type"],
        "file_system_names": filesystems,
    });
    for key in ["name", "ssh_key_names", "tags", "firewall_rulesets", "file_system_mounts"] {
        body.get(key).into_iter().for_each(|value| instance[key] = value.clone());
    }
    let boot = [UNLAUNCHED, UNLAUNCHED, "booting", UNADDRESSED];
    account.instances.insert(&id, instance).pass(&boot, "active");
    data(json!({ "instance_ids": [id] }))
}

pub fn update(account: &mut Account, id: &str, body: &Value) -> Answer {
    let is_reserved = |tag: &Value| text(&tag["key"]).starts_with("lambda-ai-");
    valid(!items(&body["tags"]).iter().any(is_reserved), "The key of a tag is reserved.")?;
    let instance = account.instances.get_mut(id)?;
    for key in ["name", "tags"] {
        body.get(key).into_iter().for_each(|value| instance[key] = value.clone());
    }
    data(shown(instance))
}

/// One unknown id spoils a batch. Every other instance stays listed as `terminated` for good.
pub fn terminate(account: &mut Account, body: &Value) -> Answer {
    let ids = Vec::from_iter(items(&body["instance_ids"]).iter().map(text));
    for id in &ids {
        let is_busy = matches!(account.instances.get(id)?.state(), UNLAUNCHED | RESTARTING);
        valid(!is_busy, "The VM cannot be terminated now.")?;
    }
    let mut ended = Vec::new();
    for id in ids {
        let instance = account.instances.get_mut(id)?;
        let end = if instance.number.is_multiple_of(2) { "terminated" } else { GONE };
        if !matches!(instance.state(), "terminating" | "terminated") {
            instance.pass(&["terminating"], end);
        }
        ended.push(shown(instance));
    }
    data(json!({ "terminated_instances": ended }))
}
