//! A request for GPUs, as users of SkyPilot and dstack write it.

use std::fmt;
use std::str::FromStr;

use super::gpu::{MODELS, Model, gigabytes, words};
use super::{Count, Gpus, Memory, Vendor};
use crate::suggest::nearest;
use crate::units::written_as_text;

const EXAMPLES: &str = "write it like `H100:8`, `A100,H100:2` or `nvidia:80GB+:8`";

/// Conditions joined by `:`, in any order: a vendor, models, the memory of each GPU, and a count.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GpuRequest {
    vendor: Option<Vendor>,
    /// The acceptable models, each perhaps in one memory size only.
    models: Option<Vec<(&'static Model, Option<u32>)>>,
    memory: Option<Memory>,
    /// How many GPUs. `None` means at least one.
    count: Option<Count>,
}

impl GpuRequest {
    /// The conditions that a machine's GPUs fail, most telling first.
    pub(super) fn unmet(&self, gpus: Option<&Gpus>) -> impl Iterator<Item = &'static str> + use<> {
        let count = gpus.map_or(0, |gpus| gpus.count);
        let is_model = |(model, size): &(&Model, Option<u32>)| {
            gpus.is_some_and(|it| {
                it.model == model.name
                    && !it.slice
                    && size.is_none_or(|gb| it.memory_gb == Some(gb))
            })
        };
        let (vendor, memory) = (gpus.and_then(|it| it.vendor), gpus.and_then(|it| it.memory_gb));
        let conditions = [
            ("GPU vendor", self.vendor.is_none_or(|wanted| vendor == Some(wanted))),
            ("GPU model", self.models.as_ref().is_none_or(|models| models.iter().any(is_model))),
            ("GPU memory", self.memory.is_none_or(|it| memory.is_some_and(|gb| it.contains(gb)))),
            ("GPU count", self.count.map_or(count > 0, |wanted| wanted.contains(count))),
        ];
        conditions.into_iter().filter(|(_, is_met)| !is_met).map(|(condition, _)| condition)
    }

    /// The most GPUs that a machine which meets the request can have.
    pub fn most(&self) -> Option<u32> {
        self.count?.most()
    }

    /// Reads the request as a statement of what a machine has. `Ok(None)` is `0`, for no GPU.
    pub fn as_fact(&self) -> Result<Option<Gpus>, String> {
        let vague = || "must say exactly what the type has; write it like `A100-80GB:4`".to_owned();
        let count = self.count.map_or(Some(1), Count::exactly).ok_or_else(vague)?;
        let memory_gb = self.memory.map(|memory| memory.exactly().ok_or_else(vague)).transpose()?;
        let (model, vendor, memory_gb) = match self.models.as_deref() {
            _ if count == 0 => return Ok(None),
            None => ("GPU", self.vendor, memory_gb),
            Some([(model, size)]) => {
                (model.name, Some(model.vendor), memory_gb.or(*size).or(Some(model.memories[0])))
            }
            Some(_) => return Err(vague()),
        };
        Ok(Some(Gpus { count, model: model.to_owned(), vendor, memory_gb, slice: false }))
    }

    fn add(&mut self, part: &str) -> Result<(), String> {
        let is_amount = part.starts_with(|c: char| c.is_ascii_digit() || c == '.' || c == '-');
        let (condition, was_given) = match Vendor::named(part) {
            _ if part.is_empty() => return Err(format!("a part is empty; {EXAMPLES}")),
            Some(vendor) => ("vendor", self.vendor.replace(vendor).is_some()),
            None if !is_amount => {
                let models = part.split(',').map(model).collect::<Result<_, _>>()?;
                ("model", self.models.replace(models).is_some())
            }
            None if part.contains(char::is_alphabetic) => {
                ("memory", self.memory.replace(part.parse()?).is_some())
            }
            None => ("count", self.count.replace(part.parse()?).is_some()),
        };
        if was_given { Err(format!("the {condition} is given twice; {EXAMPLES}")) } else { Ok(()) }
    }
}

/// `H100`, `a100-80gb` or `NVIDIA RTX 6000 Ada`.
fn model(text: &str) -> Result<(&'static Model, Option<u32>), String> {
    let mut words = words(text);
    words.retain(|word| Vendor::named(word).is_none() && word != "tesla");
    let size = words.last().and_then(|word| gigabytes(word));
    let name = &words[..words.len() - usize::from(size.is_some())];
    // Dropping the `+` of `A100-40GB+` would change its meaning.
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || " -_".contains(c));
    let Some(model) = Model::spelt(name).filter(|_| is_plain) else {
        let names = MODELS.iter().map(|model| model.name);
        let names = names.chain(Vendor::ALL.map(Vendor::as_str));
        let typed = name.concat().replace('o', "0");
        return Err(match nearest(&typed, names).filter(|_| is_plain) {
            Some(near) => format!("unknown GPU; did you mean `{near}`?"),
            None => format!("unknown GPU; {EXAMPLES}"),
        });
    };
    if size.is_some_and(|gb| !model.memories.contains(&gb)) {
        let sizes: Vec<_> =
            model.memories.iter().map(|gb| format!("{}-{gb}GB", model.name)).collect();
        return Err(format!(
            "no {} has that much memory; write `{}`",
            model.name,
            sizes.join("` or `")
        ));
    }
    Ok((model, size))
}

impl FromStr for GpuRequest {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut request = Self::default();
        text.split(':').try_for_each(|part| request.add(part.trim()))?;
        let mut models = request.models.iter().flatten().map(|(model, _)| model);
        match models.find(|model| request.vendor.is_some_and(|vendor| vendor != model.vendor)) {
            Some(model) => {
                Err(format!("the {} is another vendor's; remove one of the two", model.name))
            }
            None => Ok(request),
        }
    }
}

impl fmt::Display for GpuRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |(model, size): &(&Model, Option<u32>)| match size {
            Some(gb) => format!("{}-{gb}GB", model.name),
            None => model.name.to_owned(),
        };
        let parts = [
            self.vendor.map(|vendor| vendor.as_str().to_owned()),
            self.models.as_ref().map(|all| all.iter().map(name).collect::<Vec<_>>().join(",")),
            self.memory.map(|memory| memory.to_string()),
            self.count.map(|count| count.to_string()),
        ];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(":"))
    }
}

written_as_text!(GpuRequest, {
    "type": ["string", "integer"],
    "pattern": r"\S",
    "minimum": 0,
    "examples": ["H100:8", "A100,H100:2", "24GB+", "nvidia:80GB+:8"],
});
