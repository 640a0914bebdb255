//! SSH keys.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use md5::{Digest, Md5};
use serde_json::{Value, json};

use super::Account;
use super::wire::{not_found, one, require, unprocessable};
use crate::fake::json::text;
use crate::fake::{Answer, Item, Reply};

/// Finds a key by its id or its fingerprint.
pub fn find<'a>(account: &'a Account, name: &Value) -> Result<&'a Item<Value>, Reply> {
    let is_named =
        |key: &&Item<Value>| *name == key["id"] || *name == key.id || *name == key["fingerprint"];
    account.keys.all().find(is_named).ok_or_else(not_found)
}

pub fn delete(account: &mut Account, name: &str) -> Answer {
    let id = find(account, &json!(name))?.id.clone();
    account.keys.delete(id)
}

pub fn create(account: &mut Account, mut key: Value) -> Answer {
    let encoded = text(&key["public_key"]).split_whitespace().nth(1).unwrap_or("?");
    let blob = BASE64_STANDARD.decode(encoded).map_err(|_| unprocessable("Key invalid type"))?;
    let digits = Md5::digest(blob).into_iter().map(|byte| format!(":{byte:02x}"));
    key["fingerprint"] = digits.collect::<String>()[1..].into();
    let is_new = find(account, &key["fingerprint"]).is_err();
    require(is_new, "SSH Key is already in use on your account")?;
    let id = account.next_number();
    key["id"] = id.into();
    one(201, "ssh_key", &account.keys.insert(id, key).fields)
}
