//! Block storage.

use serde_json::{Value, json};

use super::wire::{LONG_AGO, one, refusal, require, unprocessable};
use super::{Account, catalogue};
use crate::fake::json::text;
use crate::fake::{Answer, Item, Reply};

pub struct Volume {
    name: String,
    region: String,
    size: u64,
    pub droplet: Option<u64>,
    pub tags: Vec<String>,
}

pub fn show(volume: &Item<Volume>) -> Value {
    json!({
        "id": volume.id, "name": volume.name, "region": catalogue::region(&volume.region),
        "size_gigabytes": volume.size, "droplet_ids": volume.droplet.map(|id| [id]),
        "created_at": LONG_AGO, "tags": volume.tags,
    })
}

pub fn delete(account: &mut Account, id: &str) -> Answer {
    match account.volumes.get(id)?.droplet {
        Some(_) => Err(refusal(409, "conflict", "Attached volume cannot be deleted.")),
        None => account.volumes.delete(id),
    }
}

pub fn create(account: &mut Account, order: &Value) -> Answer {
    let (name, region) = (text(&order["name"]).to_owned(), text(&order["region"]).to_owned());
    let is_name = name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
    require(is_name, "invalid volume name")?;
    require(catalogue::region(&region).is_some(), "invalid region")?;
    let size = size_in(order)?;
    if account.volumes.all().any(|other| (&other.name, &other.region) == (&name, &region)) {
        return Err(refusal(409, "conflict", "a volume with that name already exists"));
    }
    if account.volumes.all().len() >= account.volume_limit {
        let words = "failed to create volume: volume/snapshot capacity limit exceeded";
        return Err(refusal(429, "too_many_requests", words));
    }
    let tags = account.make_tags(&order["tags"])?;
    let (id, volume) = (account.next_uuid(), Volume { name, region, size, droplet: None, tags });
    one(201, "volume", show(account.volumes.insert(id, volume)))
}

fn size_in(order: &Value) -> Result<u64, Reply> {
    let size = order["size_gigabytes"].as_u64().filter(|size| (1..=16384).contains(size));
    size.ok_or_else(|| unprocessable("invalid size"))
}

pub fn act(account: &mut Account, id: &str, order: &Value) -> Answer {
    let volume = account.volumes.get(id)?;
    let (verb, named) = (text(&order["type"]), &order["droplet_id"]);
    let (mut holder, mut size) = (volume.droplet, None);
    match verb {
        "attach" => {
            let (id, droplet) = account.idle_droplet(named)?;
            require(droplet.order["region"] == volume.region, "they are in different regions")?;
            require(holder.replace(id).is_none(), "The volume is already attached to a Droplet.")?;
        }
        "detach" => {
            require(holder.take() == Some(account.idle_droplet(named)?.0), "Attachment not found")?;
        }
        "resize" => {
            size = Some(size_in(order)?);
            require(size > Some(volume.size), "the new size must be larger than the current size")?;
        }
        _ => return Err(unprocessable("invalid action type")),
    }
    let id = id.to_owned();
    let action = account.act((verb, "volume"), named.as_u64(), move |account| {
        let holder = holder.filter(|holder| account.droplets.get(holder).is_ok());
        account.volumes.update(id, |volume| match size {
            Some(size) => volume.size = size,
            None => volume.droplet = holder,
        })
    });
    one(202, "action", action)
}
