//! Remuda's vocabulary: the fleet file, the driver trait and the records of the ledger.
//!
//! Nothing here opens a connection or a database. This crate is internal and has no stable
//! interface; depend on `remuda` instead.

pub mod console;
pub mod driver;
mod environment;
mod event;
mod mark;
pub mod market;
pub mod spec;
pub mod state;
pub mod store;
mod time;

pub use environment::Environment;
pub use event::{Event, EventKind};
pub use mark::{InvalidId, Mark, Owner, Token};
pub use time::{BootTime, Clock, Moment};
