//! The fleet file.
//!
//! [`Loader`] takes it from bytes (`text`) to a tree with positions (`yaml`) to types (`decode`),
//! then checks it: alone (`validate`, `template`) and against each cloud's driver (`kinds`).

mod config;
mod confinement;
mod decode;
mod document;
mod error;
mod inputs;
mod jinja;
mod kinds;
mod loader;
mod mentions;
mod model;
mod parcel;
mod places;
mod problem;
mod provision;
mod schema;
mod secret;
mod spending;
mod ssh;
mod suggest;
mod template;
mod text;
mod units;
mod validate;
mod validate_boot;
mod when;
mod yaml;

pub use confinement::{Confinement, Liberty};
pub use decode::decode;
pub use document::read_yaml;
pub use error::LoadError;
pub use inputs::{AddressUse, digest_of};
pub use loader::Loader;
pub use model::{
    Cloud, Fleet, OnFailure, OnIdle, OnUnhealthy, Options, Placement, Pool, PublicIp, Ready, Text,
    Volume,
};
pub use parcel::Parcel;
pub use problem::{Problem, Segment};
pub use provision::{
    File, Filesystem, GpuDriver, GpuVersions, Gpustack, Join, K3s, Kubeadm, Taint,
};
pub use schema::{placement_keys, schema};
pub use secret::{MaybeSecret, Secret};
pub use spending::{Budget, Prefer, Spot, TypeFacts};
pub use ssh::{Jump, SshAddress, SshSettings, is_ssh_name};
pub use suggest::nearest;
pub use template::{Addresses, PoolAddresses};
pub use units::{Cidr, Port, Protocol, Size, Span};
pub(crate) use units::{from_text, written_as_text};
pub use validate::MAX_NODES;
pub use when::When;

/// The fleet file's checks of single values, for flags that take the same values.
pub mod checks {
    pub use super::validate::check_name;
    pub use super::validate_boot::{
        EFFECTS, check_image, check_mount, check_pair, check_variable, require,
    };
}

/// The layers under the loader, for reading other tools' files with the same care and limits.
pub mod layers {
    pub use super::error::{Fault, Position};
    pub use super::jinja::render;
    pub use super::text::{MAX_BYTES, read, tidy};
    pub use super::yaml::{Content, Node, parse_with_tags};
}
