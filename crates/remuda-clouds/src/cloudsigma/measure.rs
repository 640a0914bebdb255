//! The hardware of a server. CloudSigma has no types, so ours are names that spell it out.

use std::fmt;

use remuda_core::spec::Options;
use serde_json::Value;

pub const MHZ_PER_CORE: u64 = 2000;
pub const GIB: u64 = 1 << 30;

/// Written `4c-16gb`, or with GPUs `nvidia_a100x2-16c-128gb`. Ledgers store these names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Measure {
    pub cores: u32,
    pub memory_gib: u32,
    /// The model, and how many.
    pub gpus: Option<(String, u32)>,
}

impl Measure {
    pub fn named(name: &str) -> Option<Self> {
        let name = name.to_lowercase();
        let count = |text: &str| text.parse().ok().filter(|count| *count > 0);
        let mut words = name.rsplitn(3, '-');
        let memory_gib = count(words.next()?.strip_suffix("gb")?)?;
        let cores = count(words.next()?.strip_suffix('c')?)?;
        let gpus = match words.next() {
            Some(gpus) => {
                let (model, number) =
                    gpus.rsplit_once('x').filter(|(model, _)| !model.is_empty())?;
                Some((model.to_owned(), count(number)?))
            }
            None => None,
        };
        Some(Self { cores, memory_gib, gpus })
    }

    /// The measure nearest to a server's definition.
    pub fn of(fields: &Options) -> Option<Self> {
        let number = |field| fields.get(field)?.as_u64();
        let cores = number("smp").or_else(|| Some(number("cpu")?.div_ceil(MHZ_PER_CORE)))?;
        let models = models(fields);
        Some(Self {
            cores: cores.try_into().ok()?,
            memory_gib: number("mem")?.div_ceil(GIB).try_into().ok()?,
            gpus: models.first().map(|model| ((*model).to_owned(), models.len() as u32)),
        })
    }

    pub fn mhz(&self) -> u64 {
        u64::from(self.cores) * MHZ_PER_CORE
    }

    pub fn bytes(&self) -> u64 {
        u64::from(self.memory_gib) * GIB
    }
}

/// The model of each GPU in a server's definition.
pub fn models(fields: &Options) -> Vec<&str> {
    let gpus = fields.get("gpus").and_then(Value::as_array).into_iter().flatten();
    gpus.map(|gpu| gpu["model"].as_str().unwrap_or_default()).collect()
}

impl fmt::Display for Measure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.gpus.iter().try_for_each(|(model, count)| write!(f, "{model}x{count}-"))?;
        write!(f, "{}c-{}gb", self.cores, self.memory_gib)
    }
}
