//! Cloud firewalls. Two may have one name.

use serde_json::{Value, json};

use super::Account;
use super::wire::{Answer, LONG_AGO, items, not_found, page, require, text, texts};
use crate::fake::{Reply, Request};

pub fn serve(account: &mut Account, request: &Request, path: &[&str]) -> Answer {
    let found = path.first().and_then(|id| account.firewalls.get(*id)).ok_or_else(not_found);
    match (request.method.as_str(), path) {
        ("GET", []) => {
            page(account, request, "firewalls", account.firewalls.values().cloned().collect())
        }
        ("POST", []) => {
            let id = account.next_uuid();
            store(account, id, &request.json(), 202)
        }
        ("GET", [_]) => Ok(Reply::json(200, json!({ "firewall": found? }))),
        ("PUT", [id]) if found.is_ok() => store(account, (*id).to_owned(), &request.json(), 200),
        ("DELETE", [id]) => {
            account.firewalls.remove(*id).map(|_| Reply::empty(204)).ok_or_else(not_found)
        }
        _ => Err(not_found()),
    }
}

fn store(account: &mut Account, id: String, order: &Value, status: u16) -> Answer {
    let [inbound, outbound] = ["inbound_rules", "outbound_rules"].map(|key| items(&order[key]));
    let name = text(&order["name"]);
    require(name.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c)), "invalid name")?;
    require((1..=50).contains(&(inbound.len() + outbound.len())), "must have 1 to 50 rules")?;
    require(items(&order["tags"]).len() <= 5, "must have at most 5 tags")?;
    let lists = inbound.iter().map(|rule| &rule["sources"]["tags"]).chain([&order["tags"]]);
    for tag in lists.flat_map(texts) {
        require(account.tags.contains(&tag), &format!("tag {tag} does not exist"))?;
    }
    let firewall = json!({
        "id": id, "name": name, "status": "waiting", "created_at": LONG_AGO,
        "inbound_rules": inbound.iter().map(respelt).collect::<Vec<_>>(), "outbound_rules": outbound,
        "droplet_ids": items(&order["droplet_ids"]), "tags": items(&order["tags"]),
        "pending_changes": [],
    });
    account.firewalls.insert(id.clone(), firewall.clone());
    account.later(2, move |account| {
        account.firewalls.entry(id).and_modify(|firewall| firewall["status"] = "succeeded".into());
    });
    Ok(Reply::json(status, json!({ "firewall": firewall })))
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
