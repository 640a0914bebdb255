//! What the project holds, and the operations that change it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::wire::{absent, require};
use super::{PROJECT, SUBNET};
use crate::fake::json::text;
use crate::fake::{Fake, Item, Reply, Store};
use crate::suite::Inventory;

pub type Account = Fake<Project>;

/// How long a listing lags, and a step of an operation takes.
pub const LAG: Duration = Duration::from_millis(15);
pub const NETWORK: &str = "vpcnetwork-e00default";

/// A kind of resource: its service, its collection, and the start of its ids.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Kind(pub &'static str, pub &'static str, &'static str);

pub const INSTANCE: Kind = Kind("compute", "instances", "computeinstance");
pub const DISK: Kind = Kind("compute", "disks", "computedisk");
pub const CLUSTER: Kind = Kind("compute", "gpu-clusters", "computegpucluster");
pub const ALLOCATION: Kind = Kind("vpc", "allocations", "vpcallocation");
pub const GROUP: Kind = Kind("vpc", "security-groups", "vpcsecuritygroup");
pub const RULE: Kind = Kind("vpc", "security-rules", "vpcsecurityrule");
pub const SUBNETS: Kind = Kind("vpc", "subnets", "vpcsubnet");
pub const KINDS: [Kind; 7] = [INSTANCE, DISK, CLUSTER, ALLOCATION, GROUP, RULE, SUBNETS];

pub struct Record {
    pub kind: Kind,
    pub metadata: Value,
    pub spec: Value,
    /// Its `status.state`.
    pub phase: &'static str,
    /// The position of the operation that is under way on it.
    pub operation: Option<usize>,
    /// For a boot disk: its instance.
    pub managed_by: Option<String>,
}

pub struct Project {
    /// Types, as `PLATFORM_PRESET`, and fabrics that have no room. An instance is accepted, and then
    /// does not start.
    pub sold_out: Vec<String>,
    /// The quota of instances, stopped ones included.
    pub instance_quota: usize,
    /// Whether an instance over the quota is accepted first, and then disappears.
    pub checks_quota_late: bool,
    pub cluster_quota: usize,
    /// Whether every create is refused for want of payment.
    pub is_suspended: bool,
    /// Whether the caller may read the tenant's capacity advice.
    pub has_tenant_role: bool,
    pub has_calculator: bool,
    pub(super) records: Store<Record>,
    pub(super) operations: Vec<Value>,
    /// The position of an operation, by its idempotency key.
    pub(super) keys: BTreeMap<String, usize>,
}

impl Default for Project {
    fn default() -> Self {
        let mut records = Store::new(LAG, absent);
        for (id, name) in [("vpcsubnet-e00other", "other"), (SUBNET, "default-subnet-x1")] {
            let metadata = json!({ "id": id, "parentId": PROJECT, "name": name });
            records.insert(
                id,
                Record::new(SUBNETS, metadata, json!({ "networkId": NETWORK }), "READY"),
            );
        }
        records.advance(std::time::Instant::now() + LAG, None);
        Self {
            sold_out: Vec::new(),
            instance_quota: 12,
            checks_quota_late: false,
            cluster_quota: 5,
            is_suspended: false,
            has_tenant_role: true,
            has_calculator: true,
            records,
            operations: Vec::new(),
            keys: BTreeMap::new(),
        }
    }
}

impl Record {
    fn new(kind: Kind, metadata: Value, spec: Value, phase: &'static str) -> Self {
        Self { kind, metadata, spec, phase, operation: None, managed_by: None }
    }
}

impl Project {
    pub fn inventory(&self) -> Inventory {
        let mut all = Inventory::new();
        for item in self.records.all().filter(|item| item.kind != SUBNETS) {
            all.entry(item.kind.1.trim_end_matches('s').to_owned())
                .or_default()
                .push(item.id.clone());
        }
        all
    }

    /// Stops an instance as a preemption does, with no operation.
    pub fn preempt(&mut self, id: &str) {
        self.set_phase(id, "STOPPED");
    }

    pub fn set_phase(&mut self, id: &str, phase: &'static str) {
        self.records.update(id, |record| record.phase = phase);
    }

    pub(super) fn all(&self, kind: Kind) -> impl Iterator<Item = &Item<Record>> {
        self.records.all().filter(move |item| item.kind == kind)
    }

    pub(super) fn get(&self, kind: Kind, id: &str) -> Result<&Item<Record>, Reply> {
        self.all(kind).find(|item| item.id == id).ok_or_else(|| absent(id))
    }

    pub(super) fn check_metadata(&self, kind: Kind, metadata: &Value) -> Result<(), Reply> {
        let (name, parent) = (text(&metadata["name"]), &metadata["parentId"]);
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        require((3..=63).contains(&name.len()) && name.chars().all(is_plain), 3, "invalid name")?;
        let mut keys = metadata["labels"].as_object().into_iter().flatten().map(|(key, _)| key);
        require(!keys.any(|key| key.contains(':')), 3, "invalid label key")?;
        let is_taken =
            |it: &Item<Record>| it.metadata["name"] == name && it.metadata["parentId"] == *parent;
        require(
            !self.all(kind).any(is_taken),
            6,
            format!("resource with name {name} already exists"),
        )
    }

    pub(super) fn insert(
        &mut self,
        kind: Kind,
        metadata: &Value,
        spec: &Value,
        phase: &'static str,
    ) -> String {
        let (id, mut metadata) =
            (format!("{}-e00{}", kind.2, self.records.next_number()), metadata.clone());
        (metadata["id"], metadata["resourceVersion"]) = (json!(id), json!("1"));
        self.records.insert(&id, Record::new(kind, metadata, spec.clone(), phase));
        id
    }

    /// Begins an operation on a resource, and aborts the one that was under way.
    fn begin(&mut self, id: &str) -> usize {
        let position = self.operations.len();
        let at = jiff::Timestamp::from_second(1_800_000_000 + position as i64).expect("a time");
        let own = json!({ "id": format!("operation-e00{position}"), "resourceId": id, "createdAt": at.to_string() });
        self.operations.push(own);
        let record = self.records.get_mut(id).expect("it exists");
        if let Some(older) = record.operation.replace(position) {
            self.operations[older]["status"] =
                json!({ "code": 10, "message": "aborted by a newer operation" });
        }
        position
    }

    pub(super) fn is_under_way(&self, operation: usize) -> bool {
        self.operations[operation]["status"].is_null()
    }
}

/// Begins an operation, and returns its position. Halfway, the resource enters the state `through`
/// if there is one. `end` then makes the change, and returns the operation's status.
pub fn operate(
    account: &mut Account,
    id: &str,
    through: Option<&'static str>,
    end: impl FnOnce(&mut Project, &str) -> Value + Send + 'static,
) -> usize {
    let (position, id) = (account.begin(id), id.to_owned());
    account.later(LAG, move |account| {
        if let Some(phase) = through.filter(|_| account.is_under_way(position)) {
            account.set_phase(&id, phase);
        }
        account.later(LAG, move |account| {
            if account.is_under_way(position) {
                account.records.update(&id, |record| record.operation = None);
                let status = end(account, &id);
                account.operations[position]["status"] = status;
            }
        });
    });
    position
}

/// An operation's end that leaves its resource in a state.
pub fn becomes(phase: &'static str) -> impl FnOnce(&mut Project, &str) -> Value + Send {
    move |project, id| {
        project.set_phase(id, phase);
        json!({})
    }
}

/// An operation's end that removes its resource, and the disks that it manages.
pub fn removal(project: &mut Project, id: &str) -> Value {
    let managed = project.all(DISK).filter(|disk| disk.managed_by.as_deref() == Some(id));
    for id in managed.map(|disk| disk.id.clone()).chain([id.to_owned()]).collect::<Vec<_>>() {
        project.records.delete(id).expect("it exists");
    }
    json!({})
}
