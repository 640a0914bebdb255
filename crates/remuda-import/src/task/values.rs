//! Values that both tools write much as a fleet file does.

use std::str::FromStr;
use std::time::Duration;

use remuda_core::market::GpuRequest;
use remuda_core::spec::LoadError;
use remuda_core::spec::yaml::{Map, Yaml};
use remuda_core::units::HumanDuration;

use crate::notes::Notes;
use crate::source::Node;

/// `text`, if a fleet file reads it as a `T`. If not, it warns that `key` is left out.
pub fn checked<T>(key: &str, text: &str, origin: &Node, notes: &Notes) -> Option<Yaml>
where
    T: FromStr<Err: std::fmt::Display>,
{
    match text.parse::<T>() {
        Ok(_) => Some(plain(text)),
        Err(cause) => {
            notes.warn(&origin.place, format!("`{key}` is left out: {cause}"));
            None
        }
    }
}

/// A number without quotes, and anything else as text.
pub fn plain(text: &str) -> Yaml {
    let is_number = text.parse::<u32>().is_ok_and(|number| number.to_string() == text);
    if is_number { Yaml::bare(text) } else { text.into() }
}

/// A pool's `gpu`, for those of `models` that Remuda knows and the other `conditions`.
pub fn gpu(models: &[&str], conditions: &[&str], origin: &Node, notes: &Notes) -> Option<Yaml> {
    let is_known = |model: &&str| model.parse::<GpuRequest>().is_ok();
    let (known, unknown): (Vec<_>, Vec<_>) = models.iter().copied().partition(is_known);
    for model in &unknown {
        let result = if known.is_empty() { ", so the pool has no `gpu`" } else { "" };
        notes.warn(
            &origin.place,
            format!("`{model}` is no GPU that Remuda knows, and is left out{result}"),
        );
    }
    if known.is_empty() && !unknown.is_empty() {
        return None;
    }
    let known = known.join(",");
    let parts: Vec<_> = [&*known]
        .into_iter()
        .chain(conditions.iter().copied())
        .filter(|it| !it.is_empty())
        .collect();
    checked::<GpuRequest>("gpu", &parts.join(":"), origin, notes)
}

/// A duration, in which a bare number counts `unit`s and `w` is a week.
pub fn duration(node: &Node, unit: Duration) -> Result<Duration, LoadError> {
    const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);
    let text = node.text()?.trim();
    let (number, unit) = text.strip_suffix('w').map_or((text, unit), |weeks| (weeks, WEEK));
    let text = number
        .parse::<u32>()
        .map_or_else(|_| text.to_owned(), |count| format!("{}s", (unit * count).as_secs()));
    let parsed = text.parse::<HumanDuration>();
    parsed.map(HumanDuration::duration).map_err(|_| {
        node.place.error("not a duration of up to ten years", "write it like `30m` or `2h`")
    })
}

/// A pool's `idle`. Both tools take zero for "at once", which a fleet file refuses.
pub fn idle(duration: Duration) -> Yaml {
    HumanDuration::new(duration.max(Duration::from_secs(60))).to_string().into()
}

pub fn labels(node: &Node) -> Result<Map, LoadError> {
    let label = |(key, value): &(String, Node)| Ok((key.clone(), value.text()?.into()));
    node.entries()?.iter().map(label).collect()
}
