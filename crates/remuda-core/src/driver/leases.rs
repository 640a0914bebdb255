//! Leases that are created and listed on their own, outside any pool.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CloudError, Part, Resource};
use crate::spec::{Problem, When};
use crate::units::HumanDuration;

/// What a lease should hold, and for how long. A driver refuses a mix that makes no sense.
#[derive(Clone, Debug)]
pub struct LeaseRequest {
    pub name: Option<String>,
    /// How many nodes it has room for.
    pub count: u32,
    pub node_type: Option<String>,
    /// A filter on hosts, in the cloud's own syntax.
    pub resource_properties: Option<String>,
    /// Room for machines of this type, in place of whole hosts.
    pub machine_type: Option<String>,
    pub floating_ips: bool,
    pub floating_ip_pool: Option<String>,
    pub start: Option<When>,
    pub length: Option<HumanDuration>,
    pub end: Option<When>,
}

#[derive(Clone, Debug)]
pub struct Lease {
    /// The lease's name, without its mark.
    pub name: String,
    pub state: LeaseState,
    pub reservations: Vec<Reservation>,
    /// The lease as a resource, which [`Driver::update`](super::Driver::update) can extend.
    pub resource: Resource,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeaseState {
    Waiting,
    Active,
    Ended,
    Failed,
    Deleting,
}

impl LeaseState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Active => "active",
            Self::Ended => "ended",
            Self::Failed => "failed",
            Self::Deleting => "deleting",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Reservation {
    pub id: String,
    /// The cloud's own word.
    #[serde(rename = "type")]
    pub kind: String,
    pub count: u32,
    /// What is counted, for a person: `gpu_p100 host`.
    pub unit: String,
}

#[async_trait]
pub trait Leases: Send + Sync {
    /// The name of the leases' [`ResourceKind`](super::ResourceKind).
    fn kind(&self) -> &'static str;

    /// The one part of a fleet that is nothing but this lease. Pure, and also the validation.
    fn part(&self, fleet: &str, request: &LeaseRequest) -> Result<Part, Problem>;

    /// Every lease of the account, whoever made it.
    async fn all(&self) -> Result<Vec<Lease>, CloudError>;

    /// The lease with this id or name.
    async fn named(&self, word: &str) -> Result<Lease, CloudError>;
}
