//! The planner and the executor: one loop for bring-up, scaling, repair, rollback and teardown.
//!
//! [`plan`] is a pure function of a [`model::RunState`] and the time. [`execute`] carries out what it
//! returns, and feeds the answers back. Nothing here knows a cloud by name.
//!
//! This crate is internal and has no stable interface; depend on `remuda` instead.

mod execute;
mod inquiry;
mod market;
mod model;
mod orphans;
mod outcome;
mod plan;
mod request;
mod reusing;
mod session;

pub use execute::{Called, Interrupt, Observer, PoolProgress, Silent, bounded};
pub use inquiry::{
    Cost, LeaseStatus, Leases, Market, OfferRow, Offers, OrphanRow, Orphans, Search,
};
pub use market::{Freshness, Rules, catalogue_of, closest_offers};
pub use model::hosts::check_tools;
pub use model::run::Secrets;
pub use orphans::{Orphan, Recovery, account_of, find_orphans, with_retries};
pub use outcome::{
    Action, Concern, Disk, FleetStatus, Holding, ItemKind, KeptVolume, LeftOut, Limit, LimitKind,
    NodeChange, NodeState, NodeStatus, Preview, Report, ResourceChange, Shortfall, Spend, Time,
    Verdict, spend_of,
};
pub use request::Task;
pub use reusing::CachingConnector;
pub use session::{EngineError, Runtime, Session};
