//! Volumes, and their trash.

use serde_json::{Value, json};

use super::LOCATIONS;
use super::project::{Account, Project};
use super::wire::{add_tags, not_found, require};
use crate::fake::json::text;
use crate::fake::{Answer, Api, GONE, Item, Reply, Request};

/// The state of a volume in the trash.
const DELETED: &str = "deleted";

#[derive(Default)]
pub struct Volume {
    pub name: String,
    pub size: u64,
    pub location: String,
    pub instance: Option<String>,
    pub is_os: bool,
    target: Option<String>,
    tags: Vec<Value>,
}

pub fn route(fake: &mut Account, request: &Request, path: &[&str]) -> Answer {
    let body = request.json();
    match (request.method.as_str(), path) {
        ("GET", [] | ["trash"]) => {
            let shown =
                fake.volumes.listed().filter(|it| (it.state() == DELETED) != path.is_empty());
            Ok(Reply::json(200, shown.map(show).collect()))
        }
        ("GET", [id]) => Ok(Reply::json(200, show(fake.volumes.get(id)?))),
        ("POST", []) => create(fake, &body),
        ("PUT", []) => act(fake, &body).map(|()| Reply::empty(202)),
        ("DELETE", [id]) => {
            let volume = fake.volumes.get_mut(id)?;
            require(volume.instance.is_none(), "The volume is attached")?;
            end(volume, body["is_permanent"] == true);
            Ok(Reply::empty(202))
        }
        ("POST", [id, "tags"]) => {
            let tags = &mut fake.volumes.get_mut(id)?.tags;
            add_tags(tags, &json!([body]))?;
            Ok(Reply::json(201, json!(tags.last())))
        }
        ("DELETE", [id, "tags", tag]) => {
            let by = if fake.untags_by_id { "id" } else { "key" };
            let tags = &mut fake.volumes.get_mut(id)?.tags;
            tags.remove(tags.iter().position(|it| it[by] == *tag).ok_or_else(|| not_found(tag))?);
            Ok(Reply::empty(204))
        }
        _ => Err(Project::no_route()),
    }
}

fn show(it: &Item<Volume>) -> Value {
    json!({
        "id": it.id, "status": it.state(), "name": it.name, "size": it.size, "type": "NVMe",
        "location": it.location, "instance_id": it.instance, "is_os_volume": it.is_os,
        "target": it.target, "tags": it.tags, "created_at": "2026-01-01T00:00:00.000Z",
    })
}

pub fn add(fake: &mut Account, name: &str, size: u64, location: &str) -> String {
    let (id, name, location) = (fake.next_uuid(), name.to_owned(), location.to_owned());
    let volume = Volume { name, size, location, ..Volume::default() };
    fake.volumes.insert(&id, volume).pass(&["ordered"], "detached");
    id
}

fn create(fake: &mut Account, body: &Value) -> Answer {
    let (name, location) = (text(&body["name"]), text(&body["location_code"]));
    let size = body["size"].as_u64().unwrap_or_default();
    require(body["type"] == "NVMe" && !name.is_empty() && size > 0, "Invalid volume")?;
    require(LOCATIONS.contains(&location), "Invalid location")?;
    let mut tags = Vec::new();
    add_tags(&mut tags, &body["tags"])?;
    fake.check_balance()?;
    let id = add(fake, name, size, location);
    fake.volumes.update(&id, |volume| volume.tags = tags);
    Ok(Reply::text(202, id))
}

pub fn attach(project: &mut Project, id: &str, instance: &str) -> Result<(), Reply> {
    let beside = project.volumes.all().filter(|it| it.instance.as_deref() == Some(instance));
    let taken = Vec::from_iter(beside.map(|it| it.target.clone()));
    let target = ('a'..='z').map(|it| Some(format!("vd{it}"))).find(|it| !taken.contains(it));
    let volume = project.volumes.get_mut(id)?.pass(&["attaching"], "attached");
    (volume.instance, volume.target) = (Some(instance.to_owned()), target.flatten());
    Ok(())
}

pub fn end(volume: &mut Item<Volume>, is_permanent: bool) {
    if volume.state() != "deleting" {
        volume.pass(&["deleting"], if is_permanent { GONE } else { DELETED });
    }
}

fn act(fake: &mut Account, body: &Value) -> Result<(), Reply> {
    let (id, new_holder) = (text(&body["id"]), text(&body["instance_id"]));
    let volume = fake.volumes.get(id)?;
    if let Some(holder) = volume.instance.as_deref().or(body["instance_id"].as_str()) {
        let holder = fake.instances.get(holder)?;
        require(holder.state() == "offline", "Instance should be shut down")?;
        require(holder.order["location_code"] == volume.location, "Another location")?;
    }
    match text(&body["action"]) {
        "attach" => {
            require(volume.state() == "detached", "The volume is not detached")?;
            attach(fake, id, new_holder)?;
        }
        "detach" => fake.volumes.get_mut(id)?.pass(&["detaching"], "detached").instance = None,
        "resize" => {
            let size = body["size"].as_u64().unwrap_or_default();
            require(size > volume.size, "A volume can only grow")?;
            fake.volumes.get_mut(id)?.size = size;
        }
        _ => require(false, "Invalid action")?,
    }
    Ok(())
}
