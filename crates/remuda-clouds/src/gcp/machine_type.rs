//! What a machine type's name says. An N1 with GPUs attached is written `n1-standard-8+2xt4`.

use std::fmt;

use remuda_driver_kit::prelude::*;

use super::api::{Reach, Sort, name_in};
use super::disk::DiskType;
use super::options::is_name;

pub const TYPES: Sort = Sort { reach: Reach::Zone, name: "machineTypes" };
pub const ACCELERATORS: Sort = Sort { reach: Reach::Zone, name: "acceleratorTypes" };
pub const EXAMPLE: &str = "g2-standard-8";
const TESLA: &str = "nvidia-tesla-";

/// The GPUs that an N1 takes: the model, the count, and the most CPUs and GiB beside them.
pub const ATTACHABLE: [(&str, u32, u32, u64); 13] = [
    ("t4", 1, 48, 312),
    ("t4", 2, 48, 312),
    ("t4", 4, 96, 624),
    ("p4", 1, 24, 156),
    ("p4", 2, 48, 312),
    ("p4", 4, 96, 624),
    ("p100", 1, 16, 104),
    ("p100", 2, 32, 208),
    ("p100", 4, 96, 624),
    ("v100", 1, 12, 78),
    ("v100", 2, 24, 156),
    ("v100", 4, 48, 312),
    ("v100", 8, 96, 624),
];

/// The series that take persistent disks. Later ones take only Hyperdisk.
const WITH_PD: [&str; 21] = [
    "a2", "a3", "c2", "c2d", "c3", "c3d", "custom", "e2", "f1", "g1", "g2", "h3", "m1", "m2", "m3",
    "n1", "n2", "n2d", "t2a", "t2d", "z3",
];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MachineType {
    /// Google's name for it.
    pub name: String,
    /// The model and the count of GPUs that do not come with the type.
    pub attached: Option<(String, u32)>,
}

impl MachineType {
    pub fn plain(name: &str) -> Self {
        Self { name: name.to_owned(), attached: None }
    }

    pub fn named(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase();
        let (name, gpus) = text.split_once('+').map_or((&*text, None), |it| (it.0, Some(it.1)));
        let plain = Some(Self::plain(name)).filter(|_| is_name(name) && name.contains('-'))?;
        let Some(gpus) = gpus else { return Some(plain) };
        let (model, count, ..) =
            ATTACHABLE.iter().find(|(model, count, ..)| gpus == format!("{count}x{model}"))?;
        let is_n1 = matches!(plain.series(), "n1" | "custom");
        is_n1.then(|| Self { attached: Some(((*model).to_owned(), *count)), ..plain })
    }

    pub fn of_instance(instance: &Value) -> Option<Self> {
        let (name, gpus) =
            (name_in(instance["machineType"].as_str()?), &instance["guestAccelerators"][0]);
        let attached = || {
            let model = name_in(gpus["acceleratorType"].as_str()?).strip_prefix(TESLA)?;
            Self::named(&format!("{name}+{}x{model}", gpus["acceleratorCount"]))
        };
        attached().or_else(|| Self::named(name))
    }

    pub fn series(&self) -> &str {
        self.name.split('-').next().unwrap_or_default()
    }

    /// Google's name for the attached GPUs, and their count.
    pub fn accelerator(&self) -> Option<(String, u32)> {
        self.attached.as_ref().map(|(model, count)| (format!("{TESLA}{model}"), *count))
    }

    /// The number of GPUs, if the name tells.
    pub fn gpus(&self) -> Option<u32> {
        if let Some((_, count)) = self.attached {
            return Some(count);
        }
        let size = self.name.split('-').nth(2);
        let cpus = || size?.parse::<u32>().ok();
        match self.series() {
            "g1" => Some(0),
            "g2" => cpus().map(|cpus| if cpus.is_multiple_of(24) { cpus / 12 } else { 1 }),
            "g4" => cpus().map(|cpus| cpus.div_ceil(48)),
            series if series.starts_with(['a', 'g']) => size?.strip_suffix('g')?.parse().ok(),
            _ => Some(0),
        }
    }

    pub fn is_arm(&self) -> bool {
        self.series().ends_with('a') || self.series() == "a4x"
    }

    /// Whether its GPUs are joined to those of other machines by RoCE.
    pub fn has_roce(&self) -> bool {
        matches!(&*self.name, "a3-ultragpu-8g" | "a4-highgpu-8g")
    }

    /// Whether Google sells it only as spot or through a reservation.
    pub fn is_scarce(&self) -> bool {
        self.has_roce()
            || self.series() == "a4x"
            || (self.name.starts_with("a3-highgpu-") && self.gpus() != Some(8))
    }

    pub fn has_local_ssd(&self) -> bool {
        matches!(self.series(), "a3" | "a4" | "a4x")
            || self.name.starts_with("a2-ultragpu-")
            || self.name.contains("lssd")
    }

    pub fn usual_disk(&self) -> DiskType {
        let is_older = WITH_PD.contains(&self.series()) && !self.name.ends_with("-metal");
        if is_older && !self.has_roce() {
            DiskType::PdBalanced
        } else {
            DiskType::HyperdiskBalanced
        }
    }

    /// A machine with GPUs gets room for CUDA and a framework.
    pub fn usual_root_gib(&self) -> u32 {
        if self.gpus() == Some(0) { 30 } else { 100 }
    }
}

impl fmt::Display for MachineType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.attached.iter().try_for_each(|(model, count)| write!(f, "+{count}x{model}"))
    }
}
