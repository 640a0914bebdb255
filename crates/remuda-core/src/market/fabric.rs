//! The fast network between the machines of one pool.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FabricKind {
    /// EC2's Elastic Fabric Adapter.
    Efa,
    InfiniBand,
    /// RDMA over Converged Ethernet.
    Roce,
}

/// What one machine has of a fabric.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Fabric {
    pub kind: FabricKind,
    /// How many network cards carry it.
    pub cards: u16,
    /// The bandwidth of all of them together, in Gbit/s, if it is known.
    pub gbps: Option<u16>,
}

impl FabricKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Efa => "EFA",
            Self::InfiniBand => "InfiniBand",
            Self::Roce => "RoCE",
        }
    }
}

/// `EFA 3200 Gbps`.
impl fmt::Display for Fabric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.kind.name())?;
        self.gbps.iter().try_for_each(|gbps| write!(f, " {gbps} Gbps"))
    }
}
