//! Cloud firewalls. Two may have one name.

use serde_json::{Value, json};

use super::Account;
use super::account::BEAT;
use super::wire::{LONG_AGO, one, require};
use crate::fake::Answer;
use crate::fake::json::{items, text, texts};

/// Creates a firewall, or replaces the one that `old` names.
pub fn store(account: &mut Account, old: Option<&str>, order: &Value) -> Answer {
    let (id, status) = match old {
        Some(id) => (account.firewalls.get(id)?.id.clone(), 200),
        None => (account.next_uuid(), 202),
    };
    let [inbound, outbound] = ["inbound_rules", "outbound_rules"].map(|key| items(&order[key]));
    let name = text(&order["name"]);
    require(name.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c)), "invalid name")?;
    require((1..=50).contains(&(inbound.len() + outbound.len())), "must have 1 to 50 rules")?;
    require(items(&order["tags"]).len() <= 5, "must have at most 5 tags")?;
    let lists = inbound.iter().map(|rule| &rule["sources"]["tags"]).chain([&order["tags"]]);
    for tag in lists.flat_map(texts) {
        require(account.tags.get(&tag).is_ok(), &format!("tag {tag} does not exist"))?;
    }
    let firewall = json!({
        "id": id, "name": name, "status": "waiting", "created_at": LONG_AGO,
        "inbound_rules": inbound.iter().map(respelt).collect::<Vec<_>>(), "outbound_rules": outbound,
        "droplet_ids": items(&order["droplet_ids"]), "tags": items(&order["tags"]),
        "pending_changes": [],
    });
    if !account.firewalls.update(&id, |old| *old = firewall.clone()) {
        account.firewalls.insert(&id, firewall.clone());
    }
    account.later(2 * BEAT, move |account| {
        account.firewalls.update(id, |firewall| firewall["status"] = "succeeded".into());
    });
    one(status, "firewall", firewall)
}

/// A rule need not come back as it was sent.
fn respelt(rule: &Value) -> Value {
    let mut rule = rule.clone();
    if let Some(addresses) = rule["sources"].get_mut("addresses") {
        let all = texts(addresses);
        let bare =
            all.iter().rev().map(|a| if a.contains(':') { a } else { a.trim_end_matches("/32") });
        *addresses = bare.collect();
    }
    rule
}
