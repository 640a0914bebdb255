//! What the replicas of a server share besides the fleets themselves.
//!
//! The JSON in these tables is the server's own, and the ledger does not read it.

mod feed;
mod operations;
mod views;

pub use feed::{FeedEntry, FeedQuery};
pub(crate) use operations::begin_operation;
pub use operations::{PendingOperation, StoredOperation};
pub use views::{LockGuard, Overview, PassResult};
