//! Reserved IPs.

use serde_json::{Value, json};

use super::wire::{Answer, not_found, page, require, text, unprocessable};
use super::{Account, catalogue};
use crate::fake::{Reply, Request};

const LIMIT: usize = 10;

pub struct Address {
    region: String,
    is_locked: bool,
    pub droplet: Option<u64>,
}

fn show(account: &Account, ip: &str) -> Result<Value, Reply> {
    let Address { region, is_locked, droplet } = account.addresses.get(ip).ok_or_else(not_found)?;
    let droplet = droplet.and_then(|id| account.show_droplet(id));
    let region = catalogue::region(region);
    Ok(json!({ "ip": ip, "region": region, "droplet": droplet, "locked": is_locked }))
}

pub fn serve(account: &mut Account, request: &Request, path: &[&str]) -> Answer {
    let order = request.json();
    match (request.method.as_str(), path) {
        ("GET", []) => {
            let all = account.addresses.keys().flat_map(|ip| show(account, ip)).collect();
            page(account, request, "reserved_ips", all)
        }
        ("POST", []) => create(account, &order),
        ("GET", [ip]) => Ok(Reply::json(200, json!({ "reserved_ip": show(account, ip)? }))),
        ("DELETE", [ip]) => {
            require(idle(account, ip)?.droplet.is_none(), "Unassign the reserved IP first.")?;
            account.addresses.remove(*ip);
            Ok(Reply::empty(204))
        }
        ("POST", [ip, "actions"]) => {
            let holder = idle(account, ip)?.droplet;
            let droplet = match text(&order["type"]) {
                "assign" => Some(free_droplet(account, &order)?.0),
                "unassign" if holder.is_some() => None,
                _ => return Err(unprocessable("The reserved IP is not assigned.")),
            };
            Ok(Reply::json(201, json!({ "action": pass(account, ip, droplet) })))
        }
        _ => Err(not_found()),
    }
}

fn idle<'a>(account: &'a Account, ip: &str) -> Result<&'a Address, Reply> {
    let address = account.addresses.get(ip).ok_or_else(not_found)?;
    require(!address.is_locked, "The reserved IP already has a pending event.").map(|()| address)
}

/// The id and the region of the droplet that a request names, if it can take an address.
fn free_droplet(account: &Account, order: &Value) -> Result<(u64, String), Reply> {
    let (id, droplet) = account.idle_droplet(&order["droplet_id"])?;
    let has_none = account.addresses.values().all(|address| address.droplet != Some(id));
    require(has_none, "Droplet is already assigned a reserved IP.")?;
    Ok((id, text(&droplet.order["region"]).to_owned()))
}

fn create(account: &mut Account, order: &Value) -> Answer {
    let (droplet, region) = match order["region"].as_str() {
        Some(region) => (None, region.to_owned()),
        None => free_droplet(account, order).map(|(id, region)| (Some(id), region))?,
    };
    require(account.addresses.len() < LIMIT, "This will exceed your reserved IP limit.")?;
    let candidates = std::iter::repeat_with(|| account.next_number() % 251 + 1).take(LIMIT);
    let candidates: Vec<_> = candidates.map(|last| format!("203.0.113.{last}")).collect();
    let ip =
        candidates.iter().find(|ip| !account.addresses.contains_key(*ip)).expect("one is free");
    account.addresses.insert(ip.clone(), Address { region, is_locked: false, droplet: None });
    if droplet.is_some() {
        pass(account, ip, droplet);
    }
    Ok(Reply::json(202, json!({ "reserved_ip": show(account, ip)?, "links": {} })))
}

fn pass(account: &mut Account, ip: &str, droplet: Option<u64>) -> Value {
    let ip = ip.to_owned();
    account.addresses.entry(ip.clone()).and_modify(|address| address.is_locked = true);
    let verb = if droplet.is_some() { "assign_ip" } else { "unassign_ip" };
    account.act((verb, "reserved_ip"), droplet, move |account| {
        let change =
            |address: &mut Address| (address.is_locked, address.droplet) = (false, droplet);
        account.addresses.get_mut(&ip).map(change).is_some()
    })
}
