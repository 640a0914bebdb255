//! What the drivers of all clouds share, so that a driver holds only its cloud's own facts.
//!
//! A driver is a [`Provider`] with one [`Handler`] for each kind of resource, and calls its cloud
//! through a [`rest::Rest`]. `examples/nimbus.rs` is a whole one.
//!
//! This crate is internal and has no stable interface; depend on `remuda` instead.

pub mod api_key;
pub mod container;
pub mod demand;
pub mod errors;
pub mod extra;
pub mod firewall;
pub mod http;
pub mod idle;
pub mod jwt;
pub mod labels;
pub mod listing;
pub mod marks;
pub mod prelude;
pub mod probe;
mod provider;
pub mod recent;
pub mod rest;
pub mod ssh;
pub mod ssh_key;
pub mod tail;
mod tls;
pub mod token;

use std::path::Path;

pub use provider::{Handler, Handlers, Provider};
use remuda_core::Environment;
use remuda_core::driver::{CloudError, Create, Machine};
use remuda_core::spec::layers;

pub type Result<T, E = CloudError> = std::result::Result<T, E>;

/// The text of another tool's file, with an error that quotes none of it. `None` if it is absent.
pub fn read_credentials(path: &Path) -> Result<Option<String>> {
    let text = layers::read(path).and_then(|text| text.as_deref().map(layers::tidy).transpose());
    text.map_err(|fault| errors::denied(format!("{}: {}", path.display(), fault.problem)))
}

/// The user data of a create, for a cloud that takes it as plain text.
pub fn user_data_text(
    request: &Create,
    machine: &Machine,
    environment: &Environment,
) -> Result<String> {
    String::from_utf8(remuda_bootstrap::user_data(request, machine, environment)?)
        .map_err(|_| errors::invalid(format!("{} takes only text as user data", machine.cloud)))
}

/// As [`user_data_text`], for a part that has its `description`.
pub fn described_user_data(request: &Create, environment: &Environment) -> Result<String> {
    let machine = request.part.description.as_ref();
    let machine = machine.ok_or_else(|| errors::invalid("this part is no machine"))?;
    user_data_text(request, machine, environment)
}
