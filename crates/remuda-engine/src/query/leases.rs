//! Clouds' leases, and which of them are a ledger's.

use remuda_core::Owner;
use remuda_core::driver::{CloudError, Lease, Reservation, Resource};
use remuda_core::state::FleetState;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::report::json::unreachable;
use crate::report::{Time, Unreachable};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Leases {
    pub leases: Vec<LeaseStatus>,
    #[serde(default, with = "unreachable", skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<Unreachable>")]
    pub unreachable: Vec<(String, CloudError)>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Lease")]
pub struct LeaseStatus {
    pub cloud: String,
    pub id: String,
    pub name: String,
    /// `waiting`, `active`, `ended`, `failed` or `deleting`.
    pub state: String,
    pub starts_at: Option<Time>,
    pub ends_at: Option<Time>,
    pub reservations: Vec<Reservation>,
    /// Whether this ledger asked for it.
    pub ours: bool,
    pub owner: Option<Owner>,
    pub fleet: Option<String>,
}

impl LeaseStatus {
    /// The status of a lease. `stored` is the state of the fleet that the lease's mark names.
    pub fn of(cloud: &str, lease: &Lease, stored: &FleetState) -> Self {
        let Resource { id, mark, starts_at, ends_at, .. } = &lease.resource;
        Self {
            cloud: cloud.to_owned(),
            id: id.clone(),
            name: lease.name.clone(),
            state: lease.state.as_str().to_owned(),
            starts_at: starts_at.map(Time),
            ends_at: ends_at.map(Time),
            reservations: lease.reservations.clone(),
            ours: mark.as_ref().is_some_and(|mark| stored.has_intent_for(mark)),
            owner: mark.as_ref().map(|mark| mark.owner),
            fleet: mark.as_ref().map(|mark| mark.fleet.clone()),
        }
    }

    /// The key that lists of leases are sorted by.
    pub fn order(&self) -> impl Ord + use<> {
        (self.starts_at, self.name.clone())
    }
}
