//! What the drivers of all clouds share, so that a driver holds only its cloud's own facts.
//!
//! This crate is internal and has no stable interface; depend on `remuda` instead.

pub mod errors;
pub mod firewall;
pub mod http;
pub mod idle;
pub mod labels;
pub mod login;
pub mod probe;
pub mod ssh;
pub mod tail;
pub mod whole_name;
