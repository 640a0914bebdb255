//! What the project holds, and the operations that change it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::REGION;
use super::wire::{Fault, absent, last_word, path_in, scope_of, url};
use crate::fake::json::items;
use crate::fake::{Fake, Item, Reply, Store};
use crate::suite::Inventory;

pub type Account = Fake<Project>;

/// How long a listing lags. An operation takes twice that.
const LAG: Duration = Duration::from_millis(15);
const DEFAULT_NETWORK: &str = "global/networks/default";

type Ending = Box<dyn FnOnce(&mut Project, &str) -> Result<(), Fault> + Send>;

pub struct Project {
    /// Types and zones that have no room. An instance is accepted there, and then vanishes.
    pub sold_out: Vec<String>,
    /// The starts of the types for whose GPUs the project has no quota.
    pub without_quota: Vec<String>,
    /// The most resources in a collection, by its name.
    pub quotas: BTreeMap<&'static str, usize>,
    pub has_billing: bool,
    /// Whether the Cloud Billing API is enabled.
    pub has_price_list: bool,
    /// Whether an instance cannot be seen until its insert has ended.
    pub hides_new_instances: bool,
    /// How many of the next deletes are accepted, and then fail.
    pub failing_deletes: usize,
    /// By their paths below the project.
    pub(super) records: Store<Value>,
    pub(super) operations: Vec<Value>,
    /// What the operations under way will do, by their positions.
    endings: BTreeMap<usize, Ending>,
}

impl Default for Project {
    fn default() -> Self {
        let mut records = Store::new(LAG, absent);
        records.insert(DEFAULT_NETWORK, json!({ "name": "default" }));
        let subnet = json!({ "name": "default", "network": url(DEFAULT_NETWORK) });
        records.insert(format!("regions/{REGION}/subnetworks/default"), subnet);
        records.advance(Instant::now() + LAG, None);
        Self {
            sold_out: Vec::new(),
            without_quota: Vec::new(),
            quotas: BTreeMap::new(),
            has_billing: true,
            has_price_list: true,
            hides_new_instances: false,
            failing_deletes: 0,
            records,
            operations: Vec::new(),
            endings: BTreeMap::new(),
        }
    }
}

pub fn collection_of(path: &str) -> &str {
    path.rsplit('/').nth(1).unwrap_or_default()
}

impl Project {
    /// What is in a zone goes by `ZONE/NAME`.
    pub fn inventory(&self) -> Inventory {
        let mut all = Inventory::new();
        for item in self.records.all().filter(|item| last_word(&item.id) != "default") {
            let kind = match collection_of(&item.id) {
                "addresses" => "address",
                "resourcePolicies" => "resource-policy",
                other => other.trim_end_matches('s'),
            };
            let zone = scope_of(&item.id).strip_prefix("zones/").map(|zone| format!("{zone}/"));
            let id = zone.unwrap_or_default() + last_word(&item.id);
            all.entry(kind.to_owned()).or_default().push(id);
        }
        all
    }

    /// Takes a spot instance back, at once.
    pub fn preempt(&mut self, path: &str) {
        let position = self.begin("compute.instances.preempted", path);
        self.operations[position]["status"] = json!("DONE");
        self.remove(path);
    }

    pub(super) fn all<'p>(&'p self, collection: &'p str) -> impl Iterator<Item = &'p Item<Value>> {
        self.records.all().filter(move |item| collection_of(&item.id) == collection)
    }

    pub(super) fn is_hidden(&self, fields: &Value) -> bool {
        self.hides_new_instances && fields["status"] == "PROVISIONING"
    }

    pub(super) fn get(&self, path: &str) -> Result<&Value, Reply> {
        let fields = &self.records.get(path)?.fields;
        if self.is_hidden(fields) { Err(absent(path)) } else { Ok(fields) }
    }

    pub(super) fn set(&mut self, path: &str, key: &str, value: impl Into<Value>) {
        self.records.update(path, |fields| fields[key] = value.into());
    }

    /// The path of something that refers to a resource, and so keeps it from being deleted.
    pub(super) fn user_of(&self, path: &str) -> Option<&str> {
        let own = &self.records.get(path).ok()?.fields;
        let is_it = |link: &Value| path_in(link) == path;
        let uses = |other: &Value| {
            is_it(&other["network"])
                || items(&other["resourcePolicies"]).iter().any(is_it)
                || items(&other["disks"]).iter().any(|disk| is_it(&disk["source"]))
                || items(&other["networkInterfaces"]).iter().any(|card| {
                    let address = &card["accessConfigs"][0]["natIP"];
                    is_it(&card["subnetwork"])
                        || (address.is_string() && *address == own["address"])
                })
        };
        self.records.all().find(|other| uses(other)).map(|other| other.id.as_str())
    }

    /// Removes a resource, and the disks that go with it.
    pub(super) fn remove(&mut self, path: &str) {
        let Ok(item) = self.records.get(path) else { return };
        let going = items(&item["disks"]).iter().filter(|disk| disk["autoDelete"] == true);
        let paths: Vec<_> = going.map(|disk| path_in(&disk["source"]).to_owned()).collect();
        for path in paths.iter().map(String::as_str).chain([path]) {
            let _ = self.records.delete(path);
        }
    }

    fn begin(&mut self, verb: &str, path: &str) -> usize {
        let position = self.operations.len();
        let at = jiff::Timestamp::from_second(1_800_000_000 + position as i64).expect("a time");
        let name = format!("operation-{position}");
        self.operations.push(json!({
            "name": name,
            "selfLink": url(&format!("{}/operations/{name}", scope_of(path))),
            "operationType": verb,
            "targetLink": url(path),
            "status": "RUNNING",
            "insertTime": at.to_string(),
        }));
        position
    }

    /// Whether an operation on a resource is under way.
    pub(super) fn is_changing(&self, path: &str) -> bool {
        self.endings.keys().any(|at| path_in(&self.operations[*at]["targetLink"]) == path)
    }

    /// Ends an operation, unless it has ended.
    pub(super) fn finish(&mut self, position: usize) {
        let Some(ending) = self.endings.remove(&position) else { return };
        let path = path_in(&self.operations[position]["targetLink"]).to_owned();
        let (outcome, operation) = (ending(self, &path), &mut self.operations[position]);
        operation["status"] = json!("DONE");
        if let Err((status, code, message)) = outcome {
            operation["httpErrorStatusCode"] = json!(status);
            operation["error"] = json!({ "errors": [{ "code": code, "message": message }] });
        }
    }
}

/// Begins an operation on the resource at `path`, and returns its position.
pub fn operate(
    account: &mut Account,
    verb: &str,
    path: &str,
    ending: impl FnOnce(&mut Project, &str) -> Result<(), Fault> + Send + 'static,
) -> usize {
    let position = account.begin(verb, path);
    account.endings.insert(position, Box::new(ending));
    account.later(LAG * 2, move |account| account.finish(position));
    position
}

/// Begins an operation that only sets fields of its resource.
pub fn setting(account: &mut Account, verb: &str, path: &str, fields: Value) -> usize {
    operate(account, verb, path, move |project, path| {
        for (key, value) in fields.as_object().into_iter().flatten() {
            project.set(path, key, value.clone());
        }
        Ok(())
    })
}
