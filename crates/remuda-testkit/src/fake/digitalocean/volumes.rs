//! Block storage.

use serde_json::{Value, json};

use super::wire::{Answer, LONG_AGO, not_found, page, refusal, require, text, unprocessable};
use super::{Account, catalogue};
use crate::fake::{Reply, Request};

pub struct Volume {
    name: String,
    region: String,
    size: u64,
    pub droplet: Option<u64>,
    pub tags: Vec<String>,
}

fn show(id: &str, volume: &Volume) -> Value {
    json!({
        "id": id, "name": volume.name, "region": catalogue::region(&volume.region),
        "size_gigabytes": volume.size, "droplet_ids": volume.droplet.map(|id| [id]),
        "created_at": LONG_AGO, "tags": volume.tags,
    })
}

pub fn serve(account: &mut Account, request: &Request, path: &[&str]) -> Answer {
    let volume = path.first().and_then(|id| account.volumes.get(*id)).ok_or_else(not_found);
    match (request.method.as_str(), path) {
        ("GET", []) => {
            let all = account.volumes.iter().map(|(id, volume)| show(id, volume)).collect();
            page(account, request, "volumes", all)
        }
        ("POST", []) => create(account, &request.json()),
        ("GET", [id]) => Ok(Reply::json(200, json!({ "volume": show(id, volume?) }))),
        ("DELETE", [id]) => match volume?.droplet {
            Some(_) => Err(refusal(409, "conflict", "Attached volume cannot be deleted.")),
            None => Ok(Reply::empty(204)).inspect(|_| _ = account.volumes.remove(*id)),
        },
        ("POST", [id, "actions"]) => act(account, id, &request.json()),
        _ => Err(not_found()),
    }
}

fn create(account: &mut Account, order: &Value) -> Answer {
    let (name, region) = (text(&order["name"]).to_owned(), text(&order["region"]).to_owned());
    let is_name = name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
    require(is_name, "invalid volume name")?;
    require(catalogue::region(&region).is_some(), "invalid region")?;
    let size = size_in(order)?;
    if account.volumes.values().any(|other| (&other.name, &other.region) == (&name, &region)) {
        return Err(refusal(409, "conflict", "a volume with that name already exists"));
    }
    if account.volumes.len() >= account.volume_limit {
        let words = "failed to create volume: volume/snapshot capacity limit exceeded";
        return Err(refusal(429, "too_many_requests", words));
    }
    let tags = account.make_tags(&order["tags"])?;
    let (id, volume) = (account.next_uuid(), Volume { name, region, size, droplet: None, tags });
    let reply = Reply::json(201, json!({ "volume": show(&id, &volume) }));
    account.volumes.insert(id, volume);
    Ok(reply)
}

fn size_in(order: &Value) -> Result<u64, Reply> {
    let size = order["size_gigabytes"].as_u64().filter(|size| (1..=16384).contains(size));
    size.ok_or_else(|| unprocessable("invalid size"))
}

fn act(account: &mut Account, id: &str, order: &Value) -> Answer {
    let volume = account.volumes.get(id).ok_or_else(not_found)?;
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
        let holder = holder.filter(|holder| account.droplets.contains_key(holder));
        let change = |volume: &mut Volume| match size {
            Some(size) => volume.size = size,
            None => volume.droplet = holder,
        };
        account.volumes.get_mut(&id).map(change).is_some()
    });
    Ok(Reply::json(202, json!({ "action": action })))
}
