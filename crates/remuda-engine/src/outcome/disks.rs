//! The disks that a change erases.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A disk that may hold the user's work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Disk {
    /// The node that has it, or had it.
    pub node: Option<String>,
    /// `boot disk`, `volume NAME`, the cloud's word for a machine's own scratch disks, or `disk`.
    pub name: String,
    pub cloud: String,
    /// `None` for one that is no resource of its own, or that no listing has shown yet.
    pub id: Option<String>,
    pub size_gb: Option<u32>,
}
