//! A placement's `extra`, merged into the body that creates a machine.

use remuda_core::spec::{Options, Problem};
use serde_json::Value;

/// Dotted paths that `extra` may not set, with all that lies under them, and why.
pub type Reserved = &'static [(&'static str, &'static str)];

const ALWAYS: Reserved = &[
    ("tags", "use `labels`"),
    ("properties.tags", "use `labels`"),
    ("location", "use the cloud's `region`"),
    ("name", "use `name`"),
    ("id", "use `name`"),
];

/// Azure ignores the case of field names, and so does this.
pub fn check(extra: &Options, reserved: Reserved) -> Result<(), Problem> {
    check_under("", extra, reserved).map_err(|problem| problem.under("extra"))
}

fn check_under(parent: &str, fields: &Options, reserved: Reserved) -> Result<(), Problem> {
    for (name, value) in fields {
        let path = format!("{parent}{}.", name.to_lowercase());
        for (taken, why) in ALWAYS.iter().chain(reserved) {
            let beneath = format!("{}.", taken.to_lowercase());
            // Anything but a mapping replaces all that lies under it.
            if beneath == path || (beneath.starts_with(&path) && !value.is_object()) {
                return Err(Problem::at(name, format!("`extra` cannot set {taken}")).hint(*why));
            }
        }
        if let Value::Object(inner) = value {
            check_under(&path, inner, reserved).map_err(|problem| problem.under(name))?;
        }
    }
    Ok(())
}

/// Whether `extra` has a mapping at this path.
pub fn sets(extra: &Options, path: &[&str]) -> bool {
    let Some((first, rest)) = path.split_first() else { return true };
    let mut named = extra.iter().filter(|(name, _)| name.eq_ignore_ascii_case(first));
    named.any(|(_, value)| value.as_object().is_some_and(|inner| sets(inner, rest)))
}

pub fn merge(body: &mut Value, extra: &Options) {
    let Value::Object(fields) = body else { return };
    for (name, value) in extra {
        let ours = fields.iter_mut().find(|(ours, _)| ours.eq_ignore_ascii_case(name));
        match (ours, value) {
            (Some((_, ours @ Value::Object(_))), Value::Object(inner)) => merge(ours, inner),
            (Some((_, ours)), _) => *ours = value.clone(),
            (None, _) => drop(fields.insert(name.clone(), value.clone())),
        }
    }
}
