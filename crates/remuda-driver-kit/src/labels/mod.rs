//! A pool's labels, as tags that change in place.
//!
//! One further tag lists which tags are labels. So a label that leaves the fleet file is taken
//! off, and a tag that somebody else added stays.

pub mod plain;
pub mod words;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use remuda_core::Mark;
use remuda_core::driver::{Attributes, Resource};
use ring::digest;

pub const PREFIX: &str = "label:";
const ROSTER: &str = "labels";
pub const ROSTER_TAG: &str = "remuda:labels";

/// The attributes of a machine with these labels.
pub fn wanted(labels: &Attributes) -> Attributes {
    let roster = labels.keys().map(|key| fingerprint(key)).collect::<Vec<_>>().join(" ");
    let labels = labels.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    attributes(labels.chain([(ROSTER_TAG, roster.as_str())]))
}

/// A short hash of a label's name for the roster, the tag that lists the labels, where the names
/// themselves would not fit.
fn fingerprint(key: &str) -> String {
    let hash = BASE64_STANDARD.encode(digest::digest(&digest::SHA256, key.as_bytes()));
    hash.chars().take(5).collect()
}

/// The attributes that a machine's tags amount to.
pub fn attributes<'a>(tags: impl Iterator<Item = (&'a str, &'a str)>) -> Attributes {
    let mut attributes = Attributes::from([(ROSTER.to_owned(), String::new())]);
    for (key, value) in tags {
        if key == ROSTER_TAG {
            attributes.insert(ROSTER.to_owned(), value.to_owned());
        } else if !key.starts_with(Mark::TAG_PREFIX) {
            attributes.insert(format!("{PREFIX}{key}"), value.to_owned());
        }
    }
    attributes
}

/// The tags that give a machine these attributes.
pub fn tags(attributes: &Attributes) -> Attributes {
    let tag = |(name, value): (&String, &String)| {
        let key = if name == ROSTER { ROSTER_TAG } else { name.strip_prefix(PREFIX)? };
        Some((key.to_owned(), value.clone()))
    };
    attributes.iter().filter_map(tag).collect()
}

/// The tags that were labels of a machine, and are not among its `wanted` attributes.
pub fn dropped(machine: &Resource, wanted: &Attributes) -> Vec<String> {
    let Some(new_roster) = wanted.get(ROSTER) else { return Vec::new() };
    let old_roster = machine.attribute(ROSTER).unwrap_or_default();
    let lists = |roster: &str, key| roster.split(' ').any(|entry| entry == fingerprint(key));
    let keys = machine.attributes.keys().filter_map(|name| name.strip_prefix(PREFIX));
    keys.filter(|key| lists(old_roster, key) && !lists(new_roster, key)).map(Into::into).collect()
}
