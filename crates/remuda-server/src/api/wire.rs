//! The API's request and response types, besides the engine's documents, which commands print too.
//!
//! Clients depend on these keys: add, but never rename or remove. Doc comments here become the
//! descriptions in the OpenAPI document.

use std::collections::{BTreeMap, BTreeSet};

use remuda_control::jobs::{JobRequest, JobStatus};
pub use remuda_control::{OperationKind, SpendPoint};
use remuda_core::market::Money;
use remuda_core::spec::MAX_NODES;
use remuda_core::state::Aim;
use remuda_core::units::HumanDuration;
use remuda_core::{EventKind, Owner};
use remuda_engine::{Holding, NodeStatus, PoolProgress, Preview, Report, Time, Verdict};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An error, as RFC 9457 has it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    /// The name of the status.
    pub title: String,
    pub status: u16,
    /// The cause, for a person.
    pub detail: String,
    /// The fix.
    pub hint: Option<String>,
    /// For a mistake in a fleet: where it is in the body, counted from 1.
    pub line: Option<usize>,
    pub column: Option<usize>,
}

/// One page of a list.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}Page")]
pub struct Paged<T> {
    #[serde(flatten)]
    pub list: T,
    /// Pass it as `after` for the next page. `null` on the last one.
    pub next: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Health {
    pub status: String,
}

/// The bearer of a token, and the server that it has reached.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Me {
    /// The token's name, which events give as their `actor`.
    pub name: String,
    pub role: Role,
    /// The id of the server's ledger, which every resource carries.
    pub owner: Owner,
    /// The server's release.
    pub version: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Admin,
    /// May only GET.
    ReadOnly,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Fleets {
    pub fleets: Vec<FleetSummary>,
}

/// A fleet's goal, and what the repair loop last saw of it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FleetSummary {
    pub name: String,
    pub aim: Aim,
    pub state: FleetState,
    pub pools: Vec<PoolSummary>,
    /// How many nodes are in each state.
    pub nodes: BTreeMap<String, u32>,
    /// How many GPUs its nodes are known to have, but for those that are stopped.
    pub gpus: u32,
    /// When its `ttl` ends.
    pub expires_at: Option<Time>,
    /// The limit that comes first, or that has been passed.
    pub limit: Option<remuda_engine::Limit>,
    /// `null` if a price is unknown.
    pub hourly_cost: Option<Money>,
    /// Estimated, since the fleet was last brought up.
    pub spent: Money,
    pub budget: Limits,
    /// The path of the file that it came from, on its sender's computer.
    pub source: Option<String>,
    /// Resources marked `keep`, and disks that a lost node has left.
    pub kept: Vec<Holding>,
    /// Unwanted or unconfirmed, and perhaps billed.
    pub leftovers: Vec<Holding>,
    /// What went wrong in the last pass.
    pub complaint: Option<String>,
    /// The limit that brought it down, or that its `remuda run` was abandoned.
    pub expired: Option<String>,
    /// When the last pass ended.
    pub checked_at: Option<Time>,
    /// The id of the newest operation that has not finished.
    pub operation: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FleetState {
    /// On its way to its goal.
    Changing,
    Up,
    /// Every node is stopped, on request or because it was idle.
    Stopped,
    /// The last pass fell short, or left something behind. See `complaint`.
    Failing,
    Down,
    /// Left as it is, as after an adoption.
    Held,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PoolSummary {
    pub name: String,
    /// As the goal has it.
    pub count: u32,
    pub ready: u32,
    pub stopped: u32,
    /// The clouds of its `from`.
    pub clouds: Vec<String>,
    /// The names of its `volumes`.
    pub volumes: Vec<String>,
}

/// A fleet's `budget`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Limits {
    pub hourly: Option<Money>,
    pub total: Option<Money>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Nodes {
    pub nodes: Vec<FleetNode>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FleetNode {
    pub fleet: String,
    #[serde(flatten)]
    pub node: NodeStatus,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Volumes {
    pub volumes: Vec<Holding>,
}

/// What a fleet has spent since it was last brought up.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Spending {
    /// Oldest first. Spending is linear between two points, and the last is now or the fleet's end.
    pub points: Vec<SpendPoint>,
    pub budget: Limits,
    pub expires_at: Option<Time>,
}

/// What a request would do.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Plan {
    #[serde(flatten)]
    pub preview: Preview,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scale {
    pub pool: String,
    #[schemars(range(max = MAX_NODES))]
    pub count: u32,
}

/// Some of a fleet's nodes, or all.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Selection {
    /// The names of pools and of nodes. None stands for the whole fleet.
    #[serde(default)]
    pub nodes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeleteVolumes {
    /// Of kept or spared disks that no node uses.
    #[schemars(length(min = 1))]
    pub ids: BTreeSet<String>,
}

/// A new end for a fleet's `ttl`. Give one of the two.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Extend {
    /// How much longer it should last.
    pub by: Option<HumanDuration>,
    /// When it should end.
    pub until: Option<Time>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Operations {
    pub operations: Vec<Operation>,
}

/// The work that a request has started. Any replica can show it, until a day after its end.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Operation {
    pub id: String,
    pub fleet: String,
    pub kind: OperationKind,
    /// The name of the token that asked.
    pub actor: String,
    pub created_at: Time<3>,
    /// `null` while it goes on.
    pub finished_at: Option<Time<3>>,
    /// Pass it as `after` to the fleet's events, for those since the request.
    pub events_after: String,
    /// Each pool, while it goes on.
    pub progress: BTreeMap<String, PoolProgress>,
    /// `null` while it goes on.
    pub outcome: Option<Verdict>,
    /// What went wrong, for a person.
    pub complaint: Option<String>,
    /// What `remuda up --json` prints. `null` while it goes on, in a list, and if it could not begin.
    pub report: Option<Report>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Events {
    pub events: Vec<Event>,
}

/// The stream and the webhook send the same.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    /// Pass it as `after` for those that follow.
    pub id: String,
    pub fleet: String,
    pub at: Time<3>,
    pub kind: EventKind,
    pub node: Option<String>,
    pub message: String,
    /// The name of the token whose request caused it.
    pub actor: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Alerts {
    pub alerts: Vec<Alert>,
}

/// Something that may be leaking, or that needs a person. It goes when its cause does.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Alert {
    pub kind: AlertKind,
    pub fleet: Option<String>,
    pub cloud: Option<String>,
    pub node: Option<String>,
    pub message: String,
    /// What to do, where the server will not see to it by itself.
    pub remedy: Option<String>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum AlertKind {
    /// The ledger is gone, is on a full disk, or is locked by a suspended process.
    Ledger,
    /// A delete keeps failing. It is retried without end.
    FailingDelete,
    /// A create got no clear answer, and may have made something.
    Doubt,
    /// The cloud has not yet shown that something is gone.
    Unconfirmed,
    /// It bears this ledger's mark, as a copy does, but is not in it. It is never deleted unasked.
    Orphan,
    UnreachableCloud,
    /// The fleet is not repaired: its new nodes keep failing, or its goal cannot be used.
    Stalled,
    /// The cloud says that a node's machine is broken.
    FailedNode,
    /// A node that was ready fails its checks, or its update.
    UnhealthyNode,
    /// Something other than Remuda has stopped a node. No pass starts it again.
    StoppedNode,
    /// A disk has outlived its node, and is still billed.
    SparedDisk,
    /// A `remuda run` has died, and its fleet is not down yet.
    AbandonedRun,
}

impl AlertKind {
    pub const ALL: [Self; 12] = [
        Self::Ledger,
        Self::FailingDelete,
        Self::Doubt,
        Self::Unconfirmed,
        Self::Orphan,
        Self::UnreachableCloud,
        Self::Stalled,
        Self::FailedNode,
        Self::UnhealthyNode,
        Self::StoppedNode,
        Self::SparedDisk,
        Self::AbandonedRun,
    ];
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Clouds {
    pub clouds: Vec<CloudSummary>,
}

/// A cloud that the operator has configured.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CloudSummary {
    pub name: String,
    pub kind: String,
    pub region: Option<String>,
    /// Whether it bills.
    pub billed: bool,
    /// What its proxy lets through.
    pub proxy: Vec<ProxyPath>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ProxyPath {
    /// `*` stands for one segment.
    pub path: String,
    /// The names of its query's parameters. A final `*` stands for any ending.
    pub parameters: Vec<String>,
}

/// The header that says whether nothing will follow a piece of a job's log or outputs.
pub const IS_LAST: &str = "remuda-is-last";

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewJob {
    pub job: JobRequest,
    /// The text of the fleet's file. The fleet is brought up to it, unless it is so already.
    #[serde(default)]
    pub fleet_file: Option<String>,
    /// The path of that file on the sender's computer, to be remembered with the fleet.
    #[serde(default)]
    pub source: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Submitted {
    pub job: JobStatus,
    /// The operation that brings the fleet up, if it needed one.
    pub operation: Option<Operation>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Jobs {
    pub jobs: Vec<JobStatus>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SnapshotFiles {
    /// Each is `DIGEST.pack` or `DIGEST.manifest`.
    pub files: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Upload {
    /// Whether all of the file has come, and is stored.
    pub is_stored: bool,
}
