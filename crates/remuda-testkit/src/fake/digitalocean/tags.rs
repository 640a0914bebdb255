//! Tags. The first spelling of one sticks, and it stays when nothing bears it.

use serde_json::{Value, json};

use super::Account;
use super::wire::{one, require, unprocessable};
use crate::fake::json::{items, text};
use crate::fake::{Answer, Reply};

impl Account {
    /// Makes a tag unless it exists, and returns its spelling.
    pub(super) fn make_tag(&mut self, name: &str) -> Result<String, Reply> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "_-:".contains(c);
        require((1..=255).contains(&name.len()) && name.chars().all(allowed), "invalid tag name")?;
        let known = self.tags.all().map(|tag| &tag.id).find(|tag| tag.eq_ignore_ascii_case(name));
        Ok(known.cloned().unwrap_or_else(|| self.tags.insert(name, ()).id.clone()))
    }

    pub(super) fn make_tags(&mut self, names: &Value) -> Result<Vec<String>, Reply> {
        items(names).iter().map(|name| self.make_tag(text(name))).collect()
    }

    /// How many droplets bear a tag, and how many volumes.
    pub(super) fn bearers(&self, tag: &String) -> [usize; 2] {
        [
            self.droplets.all().filter(|droplet| droplet.tags.contains(tag)).count(),
            self.volumes.all().filter(|volume| volume.tags.contains(tag)).count(),
        ]
    }

    pub(super) fn show_tag(&self, tag: &String) -> Value {
        let [droplets, volumes] = self.bearers(tag);
        let resources = json!({
            "count": droplets + volumes, "droplets": { "count": droplets },
            "volumes": { "count": volumes }, "images": { "count": 0 },
        });
        json!({ "name": tag, "resources": resources })
    }
}

pub fn create(account: &mut Account, order: &Value) -> Answer {
    let tag = account.make_tag(text(&order["name"]))?;
    one(201, "tag", account.show_tag(&tag))
}

pub fn delete(account: &mut Account, tag: &str) -> Answer {
    account.droplets.all_mut().for_each(|droplet| droplet.tags.retain(|other| other != tag));
    account.volumes.all_mut().for_each(|volume| volume.tags.retain(|other| other != tag));
    account.tags.delete(tag)
}

/// Puts a tag on the resources that a request names, or takes it off.
pub fn set(account: &mut Account, tag: &str, order: &Value, is_on: bool) -> Answer {
    account.tags.get(tag)?;
    for resource in items(&order["resources"]) {
        let id = text(&resource["resource_id"]);
        let tags = match text(&resource["resource_type"]) {
            "droplet" => &mut account.droplets.get_mut(id)?.tags,
            "volume" => &mut account.volumes.get_mut(id)?.tags,
            _ => return Err(unprocessable("only droplets and volumes, in the fake")),
        };
        tags.retain(|other| other != tag);
        tags.extend(is_on.then(|| tag.to_owned()));
    }
    Ok(Reply::empty(204))
}
