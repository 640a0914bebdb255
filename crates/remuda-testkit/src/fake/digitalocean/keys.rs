//! SSH keys.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use md5::{Digest, Md5};
use serde_json::{Value, json};

use super::Account;
use super::wire::{Answer, not_found, page, require, text, unprocessable};
use crate::fake::{Reply, Request};

/// By its id or its fingerprint.
pub fn find(account: &Account, name: &Value) -> Option<u64> {
    let is_named = |(id, key): &(&u64, &Value)| {
        name == *id || *name == id.to_string() || *name == key["fingerprint"]
    };
    account.keys.iter().find(is_named).map(|(id, _)| *id)
}

pub fn serve(account: &mut Account, request: &Request, path: &[&str]) -> Answer {
    let id = find(account, &json!(path.first())).ok_or_else(not_found);
    match (request.method.as_str(), path) {
        ("GET", []) => page(account, request, "ssh_keys", account.keys.values().cloned().collect()),
        ("POST", []) => create(account, request.json()),
        ("GET", [_]) => Ok(Reply::json(200, json!({ "ssh_key": account.keys[&id?] }))),
        ("DELETE", [_]) => {
            account.keys.remove(&id?);
            Ok(Reply::empty(204))
        }
        _ => Err(not_found()),
    }
}

fn create(account: &mut Account, mut key: Value) -> Answer {
    let encoded = text(&key["public_key"]).split_whitespace().nth(1).unwrap_or("?");
    let blob = BASE64_STANDARD.decode(encoded).map_err(|_| unprocessable("Key invalid type"))?;
    let digits = Md5::digest(blob).into_iter().map(|byte| format!(":{byte:02x}"));
    key["fingerprint"] = digits.collect::<String>()[1..].into();
    let is_new = find(account, &key["fingerprint"]).is_none();
    require(is_new, "SSH Key is already in use on your account")?;
    let id = account.next_number();
    key["id"] = id.into();
    account.keys.insert(id, key.clone());
    Ok(Reply::json(201, json!({ "ssh_key": key })))
}
