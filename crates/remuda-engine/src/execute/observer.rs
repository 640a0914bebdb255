//! How a run is watched and stopped from outside.

use std::collections::BTreeMap;
use std::time::Duration;

use remuda_core::Event;
use remuda_core::driver::ErrorKind;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::RunState;
use crate::report::FleetStatus;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Interrupt {
    #[default]
    None,
    /// Start nothing new, and remove the nodes that are not ready.
    RollBack,
    /// Stop now, and leave the nodes that are not ready for the next run to remove.
    Abort,
    /// Stop now, and leave those nodes for the next run to finish. This and `Abort` are crash-safe.
    Suspend,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PoolProgress {
    pub wanted: u32,
    pub ready: u32,
    pub starting: u32,
    /// Resources, not nodes.
    pub deleting: u32,
}

/// A call to a cloud that has ended.
pub struct Called<'a> {
    pub cloud: &'a str,
    /// `read`, `create`, `update`, `delete`, `probe` or `sample`.
    pub operation: &'static str,
    pub took: Duration,
    pub error: Option<ErrorKind>,
}

pub trait Observer: Send {
    fn event(&mut self, event: &Event);

    fn progress(&mut self, _pools: &BTreeMap<String, PoolProgress>) {}

    /// Called at every iteration and heartbeat of a run. Calling `status` costs as much as a plan.
    fn status(&mut self, _status: &dyn Fn() -> FleetStatus) {}

    fn called(&mut self, _call: &Called<'_>) {}
}

pub struct Silent;

impl Observer for Silent {
    fn event(&mut self, _: &Event) {}
}

pub fn progress(state: &RunState) -> BTreeMap<String, PoolProgress> {
    let mut pools: BTreeMap<&str, PoolProgress> = BTreeMap::new();
    for (name, pool) in state.desired.pools.iter().filter(|_| state.manages_nodes()) {
        pools.entry(name).or_default().wanted = state.slots(name, pool).count() as u32;
    }
    for (slot, node) in state.stored.nodes.iter().filter(|_| state.manages_nodes()) {
        let pool = pools.entry(&slot.pool).or_default();
        let has_started =
            || state.attempts.slot(slot).is_some_and(|it| it.attempt.started.is_some());
        let is_changing = node.power.is_some() || node.update.is_some();
        let is_ready = node.ready_at.is_some() && !is_changing && node.unhealthy.is_none();
        pool.ready += u32::from(is_ready);
        pool.starting += u32::from(!is_ready && has_started());
    }
    let to_delete = state.stored.records.values().filter(|record| record.to_delete);
    for pool in to_delete.filter_map(|record| record.key.place.pool()) {
        pools.entry(pool).or_default().deleting += 1;
    }
    pools.into_iter().map(|(name, pool)| (name.to_owned(), pool)).collect()
}
