//! Gets GPU machines from any cloud, makes them ready for work, and gives all of them back.
//!
//! This is the engine of the `remuda` command as a library. Both use the same ledger, so what a
//! program leaves behind, `remuda down` removes. It never asks before it spends money or
//! erases a disk.
//!
//! ```no_run
//! # async fn example() -> Result<(), remuda::Error> {
//! let fleet = remuda::Fleet::load("remuda.yaml")?.on_event(|event| eprintln!("{event}"));
//! for node in fleet.up().await? {
//!     println!("{} is at {:?}", node.name, node.public_ip);
//! }
//! fleet.down().await
//! # }
//! ```
//!
//! The futures need a Tokio runtime with I/O and time enabled.
//!
//! The default feature, `cli`, builds the `remuda` command, with the server, Kubernetes and the
//! importers. The library is whole without it, so depend on it with `default-features = false`.
//!
//! Each request to a cloud is a `tracing` event at the debug level. The library installs no
//! subscriber. Have yours pass only targets that start with `remuda`: others may log secrets.

#![warn(missing_docs)]

mod error;
mod event;
mod fleet;
mod job;
mod listener;
mod node;

pub use error::{Error, ErrorKind};
pub use event::Event;
pub use fleet::Fleet;
pub use job::{Job, JobRequest, JobState, JobStatus};
pub use node::Node;
