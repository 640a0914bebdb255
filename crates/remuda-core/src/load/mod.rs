//! Reads a fleet file and the user's configuration, and checks both against the clouds' drivers.

mod admission;
mod bundle;
mod config;
mod kinds;
mod loader;
mod schema;

pub use admission::AdmissionPolicy;
pub use bundle::FleetBundle;
pub use loader::Loader;
pub use schema::{placement_keys, schema};
