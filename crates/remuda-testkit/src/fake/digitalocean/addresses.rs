//! Reserved IPs.

use serde_json::{Value, json};

use super::wire::{one, require, unprocessable};
use super::{Account, catalogue};
use crate::fake::json::text;
use crate::fake::{Answer, Item, Reply};

const LIMIT: usize = 10;

pub struct Address {
    region: String,
    is_locked: bool,
    pub droplet: Option<u64>,
}

pub fn show(account: &Account, address: &Item<Address>) -> Value {
    let droplet = address.droplet.and_then(|id| account.droplets.get(id).ok());
    json!({
        "ip": address.id, "region": catalogue::region(&address.region),
        "droplet": droplet.map(|it| account.show_droplet(it)), "locked": address.is_locked,
    })
}

pub fn delete(account: &mut Account, ip: &str) -> Answer {
    require(idle(account, ip)?.droplet.is_none(), "Unassign the reserved IP first.")?;
    account.addresses.delete(ip)
}

pub fn act(account: &mut Account, ip: &str, order: &Value) -> Answer {
    let holder = idle(account, ip)?.droplet;
    let droplet = match text(&order["type"]) {
        "assign" => Some(free_droplet(account, order)?.0),
        "unassign" if holder.is_some() => None,
        _ => return Err(unprocessable("The reserved IP is not assigned.")),
    };
    one(201, "action", reassign(account, ip, droplet))
}

fn idle<'a>(account: &'a Account, ip: &str) -> Result<&'a Address, Reply> {
    let address = &account.addresses.get(ip)?.fields;
    require(!address.is_locked, "The reserved IP already has a pending event.").map(|()| address)
}

/// The id and the region of the droplet that a request names, if it can take an address.
fn free_droplet(account: &Account, order: &Value) -> Result<(u64, String), Reply> {
    let (id, droplet) = account.idle_droplet(&order["droplet_id"])?;
    let has_none = account.addresses.all().all(|address| address.droplet != Some(id));
    require(has_none, "Droplet is already assigned a reserved IP.")?;
    Ok((id, text(&droplet.order["region"]).to_owned()))
}

pub fn create(account: &mut Account, order: &Value) -> Answer {
    let (droplet, region) = match order["region"].as_str() {
        Some(region) => (None, region.to_owned()),
        None => free_droplet(account, order).map(|(id, region)| (Some(id), region))?,
    };
    require(account.addresses.all().len() < LIMIT, "This will exceed your reserved IP limit.")?;
    let candidates = std::iter::repeat_with(|| account.next_number() % 251 + 1).take(LIMIT);
    let candidates: Vec<_> = candidates.map(|last| format!("203.0.113.{last}")).collect();
    let ip = candidates.iter().find(|ip| account.addresses.get(ip).is_err()).expect("one is free");
    account.addresses.insert(ip, Address { region, is_locked: false, droplet: None });
    if droplet.is_some() {
        reassign(account, ip, droplet);
    }
    let shown = show(account, account.addresses.get(ip)?);
    Ok(Reply::json(202, json!({ "reserved_ip": shown, "links": {} })))
}

fn reassign(account: &mut Account, ip: &str, droplet: Option<u64>) -> Value {
    let ip = ip.to_owned();
    account.addresses.update(&ip, |address| address.is_locked = true);
    let verb = if droplet.is_some() { "assign_ip" } else { "unassign_ip" };
    account.act((verb, "reserved_ip"), droplet, move |account| {
        account.addresses.update(ip, |it| (it.is_locked, it.droplet) = (false, droplet))
    })
}
