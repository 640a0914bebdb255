//! A firewall's inbound rules as one attribute.
//!
//! A rule reads `PROTOCOL FIRST LAST SOURCE`, such as `tcp 22 22 0.0.0.0/0`, with `-1` for any
//! protocol or port. The attribute is the sorted rules, joined by commas.

use std::collections::BTreeSet;

use remuda_core::spec::Pool;
use remuda_core::units::{Cidr, Protocol};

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

/// One rule, from ports such as `22` or `8000-8100`. A range of addresses gets its usual spelling,
/// so that a rule which a cloud shows equals the one that was asked for.
pub fn rule(protocol: &str, ports: &str, source: &str) -> String {
    let (first, last) = ports.split_once('-').unwrap_or((ports, ports));
    let source = source.parse::<Cidr>().map_or(source.to_owned(), |range| range.to_string());
    format!("{protocol} {first} {last} {source}")
}

/// The protocol, the ports and the source of each rule, as [`rule`] takes them.
pub fn parse(rules: &str) -> impl Iterator<Item = (&str, String, &str)> {
    split(rules).into_iter().filter_map(|rule| match rule.split(' ').collect::<Vec<_>>()[..] {
        [protocol, first, last, source] if first == last => {
            Some((protocol, first.to_owned(), source))
        }
        [protocol, first, last, source] => Some((protocol, format!("{first}-{last}"), source)),
        _ => None,
    })
}
