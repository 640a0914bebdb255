//! Droplets.

use serde_json::{Value, json};

use super::wire::{Answer, LONG_AGO, items, not_found, page, require, text, texts, unprocessable};
use super::{Account, catalogue, keys};
use crate::fake::{Reply, Request};

pub struct Droplet {
    pub name: String,
    /// The body of the request that made it.
    pub order: Value,
    pub status: &'static str,
    pub tags: Vec<String>,
    pub is_listed: bool,
    /// It takes one action at a time.
    pub is_busy: bool,
}

impl Account {
    pub(super) fn show_droplet(&self, id: u64) -> Option<Value> {
        let Droplet { name, order, status, tags, is_busy, .. } = self.droplets.get(&id)?;
        let network = |side, start| {
            let address = format!("{start}.{}", id % 250 + 1);
            json!({ "ip_address": address, "netmask": "255.255.255.0", "type": side })
        };
        let mut v4 = vec![network("private", "192.0.2"), network("public", "198.51.100")];
        v4.truncate(match *status {
            "new" => 0,
            _ if order["public_networking"] == false => 1,
            _ => 2,
        });
        let volumes = self.volumes.iter().filter(|(_, volume)| volume.droplet == Some(id));
        Some(json!({
            "id": id, "name": name, "memory": 1024, "vcpus": 1, "disk": 25, "locked": is_busy,
            "status": status, "kernel": null, "created_at": LONG_AGO, "features": [],
            "backup_ids": [], "next_backup_window": null, "snapshot_ids": [],
            "image": catalogue::image(&order["image"]),
            "volume_ids": volumes.map(|(id, _)| id).collect::<Vec<_>>(),
            "size": catalogue::size(text(&order["size"])), "size_slug": order["size"],
            "networks": { "v4": v4, "v6": [] },
            "region": catalogue::region(text(&order["region"])), "tags": tags,
        }))
    }

    /// The droplet that a request names, if it can take an action now.
    pub(super) fn idle_droplet(&self, id: &Value) -> Result<(u64, &Droplet), Reply> {
        let found = id.as_u64().and_then(|id| Some((id, self.droplets.get(&id)?)));
        let (id, droplet) = found.ok_or_else(not_found)?;
        require(!droplet.is_busy, "Droplet already has a pending event.")?;
        Ok((id, droplet))
    }

    fn change_droplet(&mut self, id: u64, change: impl FnOnce(&mut Droplet)) -> bool {
        self.droplets.get_mut(&id).map(change).is_some()
    }
}

pub fn serve(account: &mut Account, request: &Request, path: &[&str]) -> Answer {
    let id = path.first().and_then(|id| id.parse().ok()).unwrap_or_default();
    let shown = account.show_droplet(id).ok_or_else(not_found);
    match (request.method.as_str(), path) {
        ("GET", []) => list(account, request),
        ("POST", []) => create(account, request),
        ("GET", [_]) => Ok(Reply::json(200, json!({ "droplet": shown? }))),
        ("DELETE", [_]) => shown.and_then(|_| delete(account, id)),
        ("POST", [_, "actions"]) => switch(account, id, text(&request.json()["type"])),
        _ => {
            assert_ne!(request.method, "DELETE", "{} deletes more than one thing", request.path);
            Err(not_found())
        }
    }
}

fn list(account: &Account, request: &Request) -> Answer {
    let wants_gpus = request.param("type") == Some("gpus");
    let tag = request.param("tag_name");
    require(tag.is_none() || request.param("type").is_none(), "tag_name cannot be used with type")?;
    let shown = account.droplets.iter().filter(|(_, droplet)| {
        droplet.is_listed
            && catalogue::is_gpu(text(&droplet.order["size"])) == wants_gpus
            && tag.is_none_or(|tag| droplet.tags.iter().any(|has| has == tag))
    });
    let shown = shown.filter_map(|(id, _)| account.show_droplet(*id)).collect();
    page(account, request, "droplets", shown)
}

fn create(account: &mut Account, request: &Request) -> Answer {
    let order = request.json();
    let single = order["name"].as_str();
    let names = single.map_or_else(|| texts(&order["names"]), |name| vec![name.to_owned()]);
    check(account, &order, &names)?;
    let tags = account.make_tags(&order["tags"])?;
    let (mut droplets, mut actions) = (Vec::new(), Vec::new());
    for name in names {
        let id = account.next_number();
        let order = order.clone();
        let droplet =
            Droplet { name, order, status: "new", tags: vec![], is_listed: false, is_busy: false };
        account.droplets.insert(id, droplet);
        account.later(1, move |account| _ = account.change_droplet(id, |d| d.is_listed = true));
        let tags = tags.clone();
        account.later(2, move |account| {
            tags.iter().for_each(|tag| _ = account.make_tag(tag));
            account.change_droplet(id, |droplet| droplet.tags = tags);
        });
        let fails = account.failing_builds > 0;
        account.failing_builds -= usize::from(fails);
        let action = account.act(("create", "droplet"), Some(id), move |account| {
            !fails && account.change_droplet(id, |droplet| droplet.status = "active")
        });
        let href = format!("{}/v2/actions/{}", request.origin, action["id"]);
        actions.push(json!({ "id": action["id"], "rel": "create", "href": href }));
        droplets.extend(account.show_droplet(id));
    }
    let links = json!({ "actions": actions });
    Ok(match single {
        Some(_) => Reply::json(202, json!({ "droplet": droplets[0], "links": links })),
        None => Reply::json(202, json!({ "droplets": droplets, "links": links })),
    })
}

fn check(account: &Account, order: &Value, names: &[String]) -> Result<(), Reply> {
    let is_host_name = |name: &String| {
        name.ends_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
    };
    require((1..=10).contains(&names.len()), "You may create 1 to 10 Droplets at a time.")?;
    require(names.iter().all(is_host_name), "Only valid hostname characters are allowed.")?;
    let slug = text(&order["size"]);
    let size =
        catalogue::size(slug).ok_or_else(|| unprocessable("You specified an invalid size."))?;
    require(
        catalogue::image(&order["image"]).is_some(),
        "The image you selected is not available.",
    )?;
    let is_offered = items(&size["regions"]).contains(&order["region"])
        && !account.sold_out.iter().any(|sold_out| sold_out == slug);
    require(is_offered, "Size is not available in this region.")?;
    let named_keys = items(&order["ssh_keys"]);
    let has_keys = named_keys.iter().all(|key| keys::find(account, key).is_some());
    require(has_keys, "Those are invalid key identifiers for Droplet creation.")?;
    let demands_key = catalogue::is_gpu(text(&order["image"]));
    require(!demands_key || !named_keys.is_empty(), "This image requires an SSH key.")?;
    require(text(&order["user_data"]).len() <= 64 * 1024, "User data is too long.")?;
    require(
        account.droplets.len() + names.len() <= account.droplet_limit,
        "creating this/these droplet(s) will exceed your droplet limit",
    )
}

fn switch(account: &mut Account, id: u64, verb: &str) -> Answer {
    let (status, refusal) = match verb {
        "power_on" => ("active", "Droplet is already powered on."),
        "shutdown" | "power_off" => ("off", "Droplet is already powered off."),
        _ => return Err(unprocessable("invalid action type")),
    };
    require(account.idle_droplet(&id.into())?.1.status != status, refusal)?;
    let fails = verb == "power_on" && account.failing_starts > 0;
    account.failing_starts -= usize::from(fails);
    let action = account.act((verb, "droplet"), Some(id), move |account| {
        !fails && account.change_droplet(id, |droplet| droplet.status = status)
    });
    Ok(Reply::json(201, json!({ "action": action })))
}

/// Its address and its volumes stay, and the volumes look attached for a while longer.
fn delete(account: &mut Account, id: u64) -> Answer {
    account.idle_droplet(&id.into())?;
    account.act(("destroy", "droplet"), Some(id), move |account| {
        for address in account.addresses.values_mut() {
            address.droplet.take_if(|holder| *holder == id);
        }
        account.later(3, move |account| {
            for volume in account.volumes.values_mut() {
                volume.droplet.take_if(|holder| *holder == id);
            }
        });
        account.droplets.remove(&id).is_some()
    });
    Ok(Reply::empty(204))
}
