//! Remuda's vocabulary: the fleet file, the driver trait and the records of the ledger.
//!
//! Each of `market`, `spec`, `driver`, `state` and `load` imports only those before it.
//!
//! Nothing here opens a connection or a database. This crate is internal and has no stable
//! interface; depend on `remuda` instead.

mod backoff;
mod choices;
pub mod console;
pub mod driver;
mod environment;
mod event;
pub mod load;
mod mark;
pub mod market;
pub mod spec;
pub mod state;
pub mod store;
pub mod suggest;
mod time;
pub mod units;

pub use backoff::Backoff;
pub use choices::{Choices, Variables};
pub use environment::Environment;
pub use event::{Event, EventKind};
pub use mark::{InvalidId, Mark, Owner, Token};
pub use time::{BootTime, Clock, Timestamp};

/// The name of a pool, a cloud, a part or a kind in a stored row. It is kept inline, since a plan
/// compares such names millions of times.
pub type Name = compact_str::CompactString;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
