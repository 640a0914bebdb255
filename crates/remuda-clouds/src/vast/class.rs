//! Classes of hosts, which stand in for the machine types that Vast.ai lacks.
//!
//! A class is named `COUNTx-GPU[-VRAMGB][-CPUScpu][-GIBram]`, as in `8x-H100_SXM-80GB-64cpu-512ram`.
//! Ledgers store such names, so their form and their meaning never change.

use std::fmt;

use remuda_core::market::{Gpus, Offer};
use remuda_driver_kit::prelude::*;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Class {
    /// Vast.ai's name for the model, with its spaces.
    pub gpu: String,
    pub count: u32,
    /// The memory of each GPU, as it is sold.
    pub gpu_gb: Option<u32>,
    /// The least number of CPUs.
    pub cpus: Option<u32>,
    /// The least memory.
    pub memory_gib: Option<u32>,
}

impl Class {
    pub fn parse(name: &str) -> Option<Self> {
        let (count, mut rest) = name.split_once("x-")?;
        let mut take = |unit: &str| {
            let (start, amount) = rest.strip_suffix(unit)?.rsplit_once('-')?;
            let amount = number(amount)?;
            rest = start;
            Some(amount)
        };
        let (memory_gib, cpus, gpu_gb) = (take("ram"), take("cpu"), take("GB"));
        // A `Max-Q` has a dash. Any other is a misspelt amount.
        let plain = rest.strip_suffix("-Q").unwrap_or(rest);
        let is_model = (1..=64).contains(&plain.len())
            && plain.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '.'));
        let gpu = is_model.then(|| rest.replace('_', " "))?;
        Some(Self { gpu, count: number(count)?, gpu_gb, cpus, memory_gib })
    }

    /// Whether every host of `other` is one of this class too.
    pub fn contains(&self, other: &Self) -> bool {
        (&self.gpu, self.count) == (&other.gpu, other.count)
            && self.gpu_gb.is_none_or(|gb| other.gpu_gb == Some(gb))
            && self.cpus <= other.cpus
            && self.memory_gib <= other.memory_gib
    }

    /// The class with its CPUs and memory rounded down to powers of two, so that like hosts share it.
    pub fn widened(&self) -> Self {
        let floor = |amount: Option<u32>| Some(1 << amount?.checked_ilog2()?);
        Self { cpus: floor(self.cpus), memory_gib: floor(self.memory_gib), ..self.clone() }
    }

    pub fn offer(&self) -> Offer {
        let mib = |gib: u32| u64::from(gib) * 1024;
        Offer {
            gpus: Some(Gpus::recognise(&self.gpu, self.count, self.gpu_gb.map(mib))),
            cpus: self.cpus,
            memory_mib: self.memory_gib.map(mib),
            ..Offer::named(self.to_string())
        }
    }
}

/// A number above zero, in the one way that a name spells it.
fn number(text: &str) -> Option<u32> {
    text.parse().ok().filter(|_| !text.starts_with(['0', '+']))
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x-{}", self.count, self.gpu.replace(' ', "_"))?;
        for (amount, unit) in [(self.gpu_gb, "GB"), (self.cpus, "cpu"), (self.memory_gib, "ram")] {
            amount.iter().try_for_each(|amount| write!(f, "-{amount}{unit}"))?;
        }
        Ok(())
    }
}
