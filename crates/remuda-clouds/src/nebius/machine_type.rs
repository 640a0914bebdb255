//! A machine type is a platform and one of its presets, written `PLATFORM_PRESET`.

use std::fmt;

use remuda_core::market::{Fabric, FabricKind};
use remuda_driver_kit::http::is_plain_id;
use remuda_driver_kit::prelude::*;

pub const EXAMPLE: &str = "gpu-h100-sxm_8gpu-128vcpu-1600gb";

/// It is also the `resources` of an instance's `spec`.
#[derive(Clone, Serialize, Deserialize)]
pub struct MachineType {
    pub platform: String,
    pub preset: String,
}

impl MachineType {
    pub fn named(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        let (platform, preset) = name.split_once('_')?;
        (is_plain_id(platform) && is_plain_id(preset) && !preset.contains('_'))
            .then(|| Self { platform: platform.to_owned(), preset: preset.to_owned() })
    }

    /// The number of GPUs, as a preset such as `8gpu-128vcpu-1600gb` gives it.
    pub fn gpus(&self) -> Option<u32> {
        match self.preset.split_once("gpu-") {
            Some((count, _)) => count.parse().ok(),
            None => self.platform.starts_with("cpu-").then_some(0),
        }
    }

    /// What it has in a GPU cluster: a card of 400 Gbit/s for each GPU.
    pub fn infiniband(&self) -> Fabric {
        let cards = self.gpus().and_then(|count| u8::try_from(count).ok()).map_or(1, u16::from);
        Fabric { kind: FabricKind::InfiniBand, cards, gbps: cards.checked_mul(400) }
    }
}

impl fmt::Display for MachineType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}", self.platform, self.preset)
    }
}
