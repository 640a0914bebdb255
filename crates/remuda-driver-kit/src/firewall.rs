//! A firewall's inbound rules as one attribute.
//!
//! A rule reads `PROTOCOL FIRST LAST SOURCE`, such as `tcp 22 22 0.0.0.0/0`, with `-1` for any
//! protocol or port. The attribute is the sorted rules, joined by commas.

use std::collections::BTreeSet;

use remuda_core::spec::Pool;
use remuda_core::units::Protocol;

pub const RULES: &str = "rules";

/// The rules that a pool's `ports` and `allow_from` ask for.
pub fn rules_of(pool: &Pool) -> String {
    let sources = match &pool.allow_from {
        Some(ranges) => ranges.iter().map(ToString::to_string).collect(),
        None => vec!["0.0.0.0/0".to_owned()],
    };
    join(pool.ports().iter().flat_map(|port| {
        let protocol = if port.protocol == Protocol::Udp { "udp" } else { "tcp" };
        sources
            .iter()
            .map(move |source| format!("{protocol} {} {} {source}", port.first, port.last))
    }))
}

pub fn join(rules: impl Iterator<Item = String>) -> String {
    Vec::from_iter(rules.collect::<BTreeSet<_>>()).join(",")
}

pub fn split(rules: &str) -> BTreeSet<&str> {
    rules.split(',').filter(|rule| !rule.is_empty()).collect()
}
