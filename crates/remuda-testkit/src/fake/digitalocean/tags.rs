//! Tags. The first spelling of one sticks, and it stays when nothing bears it.

use serde_json::{Value, json};

use super::Account;
use super::wire::{Answer, items, not_found, page, require, text, unprocessable};
use crate::fake::{Reply, Request};

impl Account {
    /// Returns the tag's spelling.
    pub(super) fn make_tag(&mut self, name: &str) -> Result<String, Reply> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "_-:".contains(c);
        require((1..=255).contains(&name.len()) && name.chars().all(allowed), "invalid tag name")?;
        let known = self.tags.iter().find(|tag| tag.eq_ignore_ascii_case(name)).cloned();
        self.tags.extend(known.is_none().then(|| name.to_owned()));
        Ok(known.unwrap_or_else(|| name.to_owned()))
    }

    pub(super) fn make_tags(&mut self, names: &Value) -> Result<Vec<String>, Reply> {
        items(names).iter().map(|name| self.make_tag(text(name))).collect()
    }

    /// How many droplets bear a tag, and how many volumes.
    pub(super) fn bearers(&self, tag: &String) -> [usize; 2] {
        [
            self.droplets.values().filter(|droplet| droplet.tags.contains(tag)).count(),
            self.volumes.values().filter(|volume| volume.tags.contains(tag)).count(),
        ]
    }
}

fn show(account: &Account, tag: &String) -> Value {
    let [droplets, volumes] = account.bearers(tag);
    let resources = json!({
        "count": droplets + volumes, "droplets": { "count": droplets },
        "volumes": { "count": volumes }, "images": { "count": 0 },
    });
    json!({ "name": tag, "resources": resources })
}

pub fn serve(account: &mut Account, request: &Request, path: &[&str]) -> Answer {
    let named = account.tags.iter().find(|tag| Some(&tag.as_str()) == path.first());
    let tag = named.cloned().ok_or_else(not_found);
    match (request.method.as_str(), path) {
        ("GET", []) => {
            page(account, request, "tags", account.tags.iter().map(|t| show(account, t)).collect())
        }
        ("POST", []) => {
            let tag = account.make_tag(text(&request.json()["name"]))?;
            Ok(Reply::json(201, json!({ "tag": show(account, &tag) })))
        }
        ("GET", [_]) => Ok(Reply::json(200, json!({ "tag": show(account, &tag?) }))),
        ("DELETE", [_]) => {
            let tag = tag?;
            let droplets = account.droplets.values_mut().map(|droplet| &mut droplet.tags);
            let volumes = account.volumes.values_mut().map(|volume| &mut volume.tags);
            for tags in droplets.chain(volumes).chain([&mut account.tags]) {
                tags.retain(|other| *other != tag);
            }
            Ok(Reply::empty(204))
        }
        (method @ ("POST" | "DELETE"), [_, "resources"]) => {
            let tag = tag?;
            for resource in items(&request.json()["resources"]) {
                let id = text(&resource["resource_id"]);
                let tags = match text(&resource["resource_type"]) {
                    "droplet" => {
                        let droplet = account.droplets.get_mut(&id.parse().unwrap_or_default());
                        &mut droplet.ok_or_else(not_found)?.tags
                    }
                    "volume" => &mut account.volumes.get_mut(id).ok_or_else(not_found)?.tags,
                    _ => return Err(unprocessable("only droplets and volumes, in the fake")),
                };
                tags.retain(|other| *other != tag);
                tags.extend((method == "POST").then(|| tag.clone()));
            }
            Ok(Reply::empty(204))
        }
        _ => Err(not_found()),
    }
}
