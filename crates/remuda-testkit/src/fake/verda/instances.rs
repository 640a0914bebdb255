//! Instances, and what becomes of their volumes when they end.

use serde_json::{Value, json};

use super::project::{Account, Project};
use super::wire::{add_tags, refusal, require};
use super::{LOCATIONS, catalogue, volumes};
use crate::fake::json::{text, texts};
use crate::fake::{Answer, Api, Item, Reply, Request};

pub const DISCONTINUED: &str = "discontinued";
const SMALLEST_OS_VOLUME: u64 = 50;

pub struct Instance {
    /// The body of its create.
    pub order: Value,
    pub os_volume: String,
    tags: Vec<Value>,
    /// The volumes that go with it, and whether for good. The others are detached.
    doomed: (Vec<String>, bool),
}

pub fn route(fake: &mut Account, request: &Request, path: &[&str]) -> Answer {
    match (request.method.as_str(), path) {
        ("GET", []) => {
            let live = fake.instances.listed().filter(|it| it.state() != DISCONTINUED);
            Ok(Reply::json(200, live.map(|it| show(fake, it)).collect()))
        }
        ("GET", [id]) => Ok(Reply::json(200, show(fake, fake.instances.get(id)?))),
        ("POST", []) => create(fake, request.json()),
        ("PUT", []) => act(fake, &request.json()),
        _ => Err(Project::no_route()),
    }
}

fn show(project: &Project, it: &Item<Instance>) -> Value {
    let mut shown = catalogue::describe(text(&it.order["instance_type"])).expect("a known type");
    for key in ["hostname", "description", "image", "ssh_key_ids", "startup_script_id", "is_spot"] {
        shown[key] = it.order[key].clone();
    }
    let has_address = matches!(it.state(), "running" | "offline");
    let attached = project.volumes.all().filter(|volume| volume.instance.as_ref() == Some(&it.id));
    let own = json!({
        "id": it.id, "status": it.state(), "location": it.order["location_code"], "tags": it.tags,
        "ip": has_address.then(|| format!("192.0.2.{}", it.number % 250 + 1)),
        "price_per_hour": text(&shown["price_per_hour"]).parse::<f64>().ok(),
        "os_volume_id": it.os_volume, "volume_ids": Vec::from_iter(attached.map(|it| &it.id)),
        "created_at": "2026-01-01T00:00:00.000Z", "jupyter_token": "hush-jupyter",
    });
    own.as_object().into_iter().flatten().for_each(|(key, value)| shown[key] = value.clone());
    shown
}

fn check(project: &Project, order: &Value) -> Result<(), Reply> {
    let [name, location, host] =
        ["instance_type", "location_code", "hostname"].map(|key| text(&order[key]));
    require(catalogue::describe(name).is_some(), "Invalid instance type")?;
    require(LOCATIONS.contains(&location), "Invalid location")?;
    let is_plain = host.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    require(is_plain && (1..=60).contains(&host.len()), "Invalid hostname")?;
    require(order["description"].is_string(), "description must be a string")?;
    let suits = catalogue::images(name).contains(&text(&order["image"]));
    require(suits, "Operating system is not valid for this instance type")?;
    let keys = texts(&order["ssh_key_ids"]);
    require(!keys.is_empty(), "An SSH key is required")?;
    keys.iter().try_for_each(|id| project.keys.get(id).map(drop))?;
    order["startup_script_id"].as_str().map(|id| project.scripts.get(id)).transpose()?;
    for id in texts(&order["existing_volumes"]) {
        let volume = project.volumes.get(id)?;
        require(volume.state() == "detached", "The volume is not detached")?;
        require(volume.location == location, "The volume is in another location")?;
    }
    let (os, is_spot) = (&order["os_volume"], order["is_spot"] == true);
    let is_big_enough = os["size"].as_u64().is_none_or(|size| size >= SMALLEST_OS_VOLUME);
    require(is_big_enough, "Specified storage size is too low")?;
    require(is_spot || os["on_spot_discontinue"].is_null(), "on_spot_discontinue needs spot")?;
    project.check_balance()?;
    let no_stock = refusal(503, "service_unavailable", "Not enough resources to deploy");
    if project.has_stock(name, location, is_spot) { Ok(()) } else { Err(no_stock) }
}

fn create(fake: &mut Account, order: Value) -> Answer {
    check(fake, &order)?;
    let mut tags = Vec::new();
    add_tags(&mut tags, &order["tags"])?;
    let (id, os, outcome) = (fake.next_uuid(), &order["os_volume"], fake.outcome);
    let (name, size) = (os["name"].as_str().unwrap_or("OS volume"), os["size"].as_u64());
    let location = text(&order["location_code"]);
    let os_volume = volumes::add(fake, name, size.unwrap_or(SMALLEST_OS_VOLUME), location);
    fake.volumes.update(&os_volume, |volume| volume.is_os = true);
    // Nothing promises that devices follow the order of the request.
    for volume in
        [os_volume.clone()].into_iter().chain(texts(&order["existing_volumes"]).into_iter().rev())
    {
        volumes::attach(fake, &volume, &id)?;
    }
    let instance = Instance { order, os_volume, tags, doomed: Default::default() };
    fake.instances.insert(&id, instance).pass(&["ordered", "provisioning"], outcome);
    Ok(Reply::text(202, id))
}

fn act(fake: &mut Account, body: &Value) -> Answer {
    let mut results = Vec::new();
    for id in texts(&body["id"]) {
        let it = fake.instances.get_mut(&id)?;
        let error = match (text(&body["action"]), it.state()) {
            ("delete", state @ ("provisioning" | DISCONTINUED)) => {
                Some(format!("Can't discontinue a {state} instance"))
            }
            ("delete", "deleting") | ("start", "running") | ("shutdown", "offline") => continue,
            ("delete", _) => {
                it.doomed = match body["volume_ids"].is_array() {
                    true => (texts(&body["volume_ids"]), body["delete_permanently"] == true),
                    false => (vec![it.os_volume.clone()], false),
                };
                it.pass(&["deleting"], DISCONTINUED);
                None
            }
            ("start", "offline") | ("shutdown", "running") if !it.is_settled() => continue,
            (action @ "start", state @ "offline") | (action @ "shutdown", state @ "running") => {
                it.pass(&[state], if action == "start" { "running" } else { "offline" });
                None
            }
            (action, state) => Some(format!("Can't {action} a {state} instance")),
        };
        results.push(match error {
            Some(error) => {
                json!({ "instanceId": id, "status": "error", "error": error, "statusCode": 400 })
            }
            None => json!({ "instanceId": id, "status": "success" }),
        });
    }
    let status = if results.iter().any(|it| it["status"] == "error") { 207 } else { 202 };
    Ok(if results.is_empty() { Reply::empty(204) } else { Reply::json(status, results.into()) })
}

/// Deletes or detaches the volumes of instances that have ended.
pub fn release_volumes(project: &mut Project) {
    for volume in project.volumes.all_mut() {
        let holder = volume.instance.as_ref().and_then(|id| project.instances.get(id).ok());
        let Some(holder) = holder.filter(|it| it.state() == DISCONTINUED) else { continue };
        volume.instance = None;
        match &holder.doomed {
            (ids, is_permanent) if ids.contains(&volume.id) => volumes::end(volume, *is_permanent),
            _ => _ = volume.pass(&[], "detached"),
        }
    }
}

impl Project {
    /// Takes a spot instance back. Its OS volume stays, unless its create said otherwise.
    pub fn evict(&mut self, id: &str) {
        let it = self.instances.get_mut(id).expect("an instance");
        it.doomed = match text(&it.order["os_volume"]["on_spot_discontinue"]) {
            "delete_permanently" => (vec![it.os_volume.clone()], true),
            "move_to_trash" => (vec![it.os_volume.clone()], false),
            _ => (Vec::new(), false),
        };
        it.pass(&[], DISCONTINUED);
    }
}
