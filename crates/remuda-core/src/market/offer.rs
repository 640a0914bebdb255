//! What a cloud sells.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Fabric, Gpus, Money};
use crate::Timestamp;

/// One machine type, in one zone, as spot or on demand. Shapes store it, so a new field needs a
/// default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Offer {
    /// What users call it: a machine type, or a testbed's node type.
    pub name: String,
    /// `None` where the cloud chooses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub spot: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpus: Option<Gpus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fabric: Option<Fabric>,
    pub cpus: Option<u32>,
    pub memory_mib: Option<u64>,
    /// The price of one machine for an hour. `None` if the cloud does not say: never zero for that.
    pub price: Option<Money>,
    /// Why this account cannot have it, if that is known beforehand.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unavailable: Option<String>,
    /// Whatever else its driver needs to buy it. Only what stays the same from day to day.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub details: BTreeMap<String, String>,
}

impl Offer {
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// The memory in whole GiB. Clouds reserve a little of it, so up to a sixteenth may be missing.
    pub fn memory_gib(&self) -> Option<u32> {
        self.memory_mib.map(|mib| {
            let nearest = mib.saturating_add(512) / 1024;
            (if nearest * 960 <= mib { nearest } else { mib / 1024 }) as u32
        })
    }

    /// The memory as it is shown: in GiB, to a tenth.
    pub fn shown_memory(&self) -> Option<f64> {
        self.memory_mib.map(|mib| (mib as f64 / 102.4).round() / 10.0)
    }

    /// Orders offers that cost the same: by GPUs, then CPUs, then memory. Unknown counts as large.
    pub fn size(&self) -> (u32, u32, u64) {
        let gpus = self.gpus.as_ref().map_or(0, |gpus| gpus.count);
        (gpus, self.cpus.unwrap_or(u32::MAX), self.memory_mib.unwrap_or(u64::MAX))
    }
}

/// All that one cloud sells.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Catalogue {
    pub region: Option<String>,
    pub offers: Vec<Offer>,
    /// Prices of disks, addresses, and the components of custom-sized machines. The keys are its
    /// driver's.
    pub rates: BTreeMap<String, f64>,
    /// What is missing and why, such as a price list that the account may not read.
    pub warnings: Vec<String>,
    /// When the catalogue was fetched. The engine sets it.
    pub fetched: Timestamp,
}
