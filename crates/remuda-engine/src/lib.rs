//! The planner and the executor: one loop for bring-up, scaling, repair, rollback and teardown.
//!
//! Its layers are `market`, `model`, `plan`, `apply`, `report`, `execute` and `query`. Each imports
//! only those before it, and only the last two do I/O. [`Session`] is the entry point above them.
//! No layer knows a cloud by name.
//!
//! This crate is internal and has no stable interface; depend on `remuda` instead.

mod apply;
mod execute;
mod market;
mod model;
mod plan;
mod query;
mod report;
mod session;
#[cfg(test)]
mod tests;

pub use apply::{Orphan, Recovery};
pub use execute::hosts::check_tools;
pub use execute::machines::{Link, Machine, Presence};
pub use execute::{
    CachingConnector, Called, EngineError, Evacuation, Freshness, Interrupt, Observer, Occupied,
    PoolProgress, Progress, Runtime, Silent, Work, account_of, bounded, catalogue_of, with_retries,
};
pub use market::{Rules, closest_offers};
pub use model::{RunKind, RunOptions, Secrets};
pub use plan::Task;
pub use query::{
    Cost, LeaseStatus, Leases, Market, OfferRow, Offers, OrphanRow, Orphans, Search, find_orphans,
};
pub use report::{
    Action, Concern, Disk, EndedJob, FleetStatus, Holding, ItemKind, KeptVolume, LeftOut, Limit,
    LimitKind, NodeChange, NodeState, NodeStatus, Preview, Report, ResourceChange, Shortfall,
    Spend, Time, Verdict, spend_of,
};
pub use session::Session;
