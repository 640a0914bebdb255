//! A placement's `extra`: further fields of the request that creates a machine.

use remuda_core::spec::{Options, Problem};

/// Fields that `extra` may not set, each with a hint that says why or what to use.
pub type Reserved = &'static [(&'static str, &'static str)];

/// Refuses a reserved field, in any spelling that a cloud might take for it. A problem is relative
/// to the placement.
pub fn check(extra: &Options, reserved: Reserved) -> Result<(), Problem> {
    extra.keys().try_for_each(|key| {
        let taken = reserved.iter().find(|(field, _)| letters(field) == letters(key));
        taken.map_or(Ok(()), |(_, hint)| Err(refusal(key, hint)))
    })
}

/// A field's name in lower case, with `_` for `-`.
pub fn spelling(field: &str) -> String {
    field.to_lowercase().replace('-', "_")
}

/// A field's name in lower case and without `_`, by which camel case and snake case are equal.
pub fn letters(field: &str) -> String {
    spelling(field).replace('_', "")
}

/// The problem for a reserved field. It is relative to the placement.
pub fn refusal(key: &str, hint: &str) -> Problem {
    Problem::at(key, format!("`extra` cannot set {key}")).hint(hint).under("extra")
}
