//! The API's routes, and the resources that have only a name.

use std::time::Instant;

use serde_json::{Value, json};

use super::account::State;
use super::wire::{LONG_AGO, data, not_found, refusal, require, throttled, valid};
use super::{API_KEY, Account, catalogue, instances};
use crate::fake::json::text;
use crate::fake::{Answer, Api, Item, Reply, Request};

impl Api for State {
    const PREFIX: &str = "/api/v1/";

    fn screen(&mut self, request: &Request) -> Option<Reply> {
        if request.header("user-agent").is_none() {
            return Some(Reply::text(403, "<html>error code: 1010</html>"));
        }
        if request.header("authorization") != Some(&format!("Bearer {API_KEY}")) {
            return Some(refusal(401, "global/invalid-api-key", "The API key is invalid."));
        }
        (!self.is_active)
            .then(|| refusal(403, "global/account-inactive", "The account is inactive."))
    }

    fn throttled(&self) -> Reply {
        throttled(0)
    }

    fn no_route() -> Reply {
        not_found()
    }

    fn advance(&mut self, now: Instant) {
        self.instances.advance(now, None);
    }

    fn route(account: &mut Account, request: &Request, path: &[&str]) -> Answer {
        let body = request.json();
        match (request.method.as_str(), path) {
            ("GET", ["regions"]) => data(catalogue::regions(&catalogue::REGIONS)),
            ("GET", ["instance-types"]) => data(catalogue::types(account)),
            ("GET", ["instances"]) => {
                data(Value::from_iter(account.instances.listed().map(instances::shown)))
            }
            ("GET", ["instances", id]) => data(instances::shown(account.instances.get(id)?)),
            ("POST", ["instances", id]) => instances::update(account, id, &body),
            ("POST", ["instance-operations", "launch"]) => instances::launch(account, &body),
            ("POST", ["instance-operations", "terminate"]) => instances::terminate(account, &body),
            ("GET", ["ssh-keys"]) => {
                data(Value::from_iter(account.keys.all().map(|it| it.fields.clone())))
            }
            ("POST", ["ssh-keys"]) => create_key(account, body),
            ("DELETE", ["ssh-keys", id]) => account.keys.delete(id).and(data(json!({}))),
            (_, ["firewall-rules"] | ["firewall-rulesets", "global"]) => {
                panic!("the global firewall is the whole account's")
            }
            ("GET", ["firewall-rulesets"]) => {
                data(Value::from_iter(account.rulesets.all().map(|it| ruleset(account, it))))
            }
            ("POST", ["firewall-rulesets"]) => create_ruleset(account, body),
            ("PATCH", ["firewall-rulesets", id]) => {
                account.rulesets.get_mut(id)?["rules"] = body["rules"].clone();
                data(ruleset(account, account.rulesets.get(id)?))
            }
            ("DELETE", ["firewall-rulesets", id]) => {
                let is_free =
                    ruleset(account, account.rulesets.get(id)?)["instance_ids"] == json!([]);
                require(is_free, "firewall-rulesets/firewall-ruleset-in-use", "It is in use.")?;
                account.rulesets.delete(id).and(data(json!({})))
            }
            ("GET", ["file-systems"]) => {
                data(Value::from_iter(account.filesystems.all().map(|it| filesystem(account, it))))
            }
            ("POST", ["filesystems"]) => create_filesystem(account, &body),
            ("DELETE", ["filesystems", id]) => {
                let is_free =
                    filesystem(account, account.filesystems.get(id)?)["is_in_use"] == false;
                require(is_free, "filesystems/filesystem-in-use", "It is in use.")?;
                account.filesystems.delete(id).and(data(json!({ "deleted_ids": [id] })))
            }
            _ => Err(Self::no_route()),
        }
    }
}

fn create_key(account: &mut Account, mut key: Value) -> Answer {
    assert!(key["public_key"].is_string(), "Lambda would generate a key pair");
    valid(text(&key["name"]).len() <= 64, "The name is too long.")?;
    valid(account.keys.all().all(|it| it["name"] != key["name"]), "Key name must be unique")?;
    let id = account.next_id();
    key["id"] = json!(id);
    data(account.keys.insert(id, key).fields.clone())
}

fn ruleset(account: &Account, ruleset: &Item<Value>) -> Value {
    let mut shown = ruleset.fields.clone();
    shown["instance_ids"] =
        instances::users(account, "firewall_rulesets", "id", &ruleset.id).into();
    shown
}

fn create_ruleset(account: &mut Account, mut new: Value) -> Answer {
    valid(text(&new["name"]).len() <= 64, "The name is too long.")?;
    let (id, region) = (account.next_id(), catalogue::region(&new["region"])?);
    (new["id"], new["region"], new["created"]) = (json!(id), region, json!(LONG_AGO));
    account.rulesets.insert(&id, new);
    data(ruleset(account, account.rulesets.get(id)?))
}

fn filesystem(account: &Account, filesystem: &Item<Value>) -> Value {
    let users = instances::users(account, "file_system_mounts", "file_system_id", &filesystem.id);
    let mut shown = filesystem.fields.clone();
    shown["is_in_use"] = (!users.is_empty()).into();
    shown
}

fn create_filesystem(account: &mut Account, body: &Value) -> Answer {
    let name = text(&body["name"]);
    let is_valid = name.len() <= 60
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    valid(is_valid, "The name is invalid.")?;
    let is_new = account.filesystems.all().all(|it| it["name"] != name);
    require(is_new, "global/duplicate", "A filesystem has this name.")?;
    require(account.filesystems.all().len() < 24, "global/quota-exceeded", "Quota exceeded.")?;
    let id = account.next_id();
    let new = json!({
        "id": id, "name": name, "mount_point": format!("/lambda/nfs/{name}"), "created": LONG_AGO,
        "created_by": { "id": "1", "email": "me@example.org", "status": "active" },
        "region": catalogue::region(&body["region"])?,
    });
    account.filesystems.insert(&id, new);
    data(filesystem(account, account.filesystems.get(id)?))
}
