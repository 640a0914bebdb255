//! What a world has to tell the user: before a run, after it, and at any time.
//!
//! The serialised forms here are the command line's `--json` output, and so are promised.

mod cost;
mod disks;
mod fitness;
pub(crate) mod forms;
mod holding;
mod left_out;
mod limit;
mod objection;
mod preview;
mod report;
mod shortfall;
mod status;
mod volume_objections;

pub use cost::{ItemKind, Spend, spend_of};
pub use disks::Disk;
pub use forms::Time;
pub use holding::{Concern, Holding, KeptVolume};
pub use left_out::LeftOut;
pub use limit::{Limit, LimitKind};
pub(crate) use objection::objection;
pub use preview::{Action, NodeChange, Preview, ResourceChange};
pub use report::{Report, Verdict};
pub use shortfall::Shortfall;
pub use status::{FleetStatus, NodeState, NodeStatus};
