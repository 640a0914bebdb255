//! Reads a fleet file and the user's configuration, and checks both against the clouds' drivers.

mod config;
mod confinement;
mod kinds;
mod loader;
mod parcel;
mod schema;

pub use confinement::{Confinement, Liberty};
pub use loader::Loader;
pub use parcel::Parcel;
pub use schema::{placement_keys, schema};
