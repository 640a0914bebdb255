//! A pool's labels, for a cloud whose tags have no values and ignore case.
//!
//! A label is the tag `NAME:VALUE`. The roster, which lists the tags that are labels, is a
//! [`one_tag`] mark with one more field.

use std::collections::BTreeSet;

use remuda_core::Mark;
use remuda_core::driver::Attributes;
use remuda_core::spec::{Pool, Problem};
use ring::digest;

use super::{PREFIX, ROSTER};
use crate::marks::one_tag;

/// The most labels that fit in a roster of 255 characters.
const MOST_LABELS: usize = 20;

/// The attributes of a machine with a pool's labels, on a cloud whose tags have at most `longest`
/// characters. A problem is relative to the pool.
pub fn wanted(pool: &Pool, cloud: &str, longest: usize) -> Result<Attributes, Problem> {
    if pool.labels.len() > MOST_LABELS {
        return Err(Problem::at(
            "labels",
            format!("{cloud} has room for at most {MOST_LABELS} labels"),
        ));
    }
    let tag = |(key, value): (&String, &String)| {
        let tag = if value.is_empty() { key.clone() } else { format!("{key}:{value}") };
        let tag = tag.to_ascii_lowercase();
        let fault = if !tag.chars().all(|c| c.is_ascii_alphanumeric() || ":-_".contains(c)) {
            format!("on {cloud} a label has only letters, digits, `:`, `-` and `_`")
        } else if key.is_empty() || tag.len() > longest {
            format!("on {cloud} `NAME:VALUE` has 1 to {longest} characters")
        } else if tag.starts_with(Mark::TAG_PREFIX) {
            format!("tags that start with `{}` are reserved", Mark::TAG_PREFIX)
        } else {
            return Ok(tag);
        };
        Err(Problem::at(key, fault).under("labels"))
    };
    let tags = pool.labels.iter().map(tag).collect::<Result<BTreeSet<_>, _>>()?;
    let roster = tags.iter().map(|tag| fingerprint(tag)).collect::<Vec<_>>().join("-");
    let labels = tags.iter().map(|tag| (format!("{PREFIX}{tag}"), tag.clone()));
    Ok(labels.chain([(ROSTER.to_owned(), roster)]).collect())
}

/// Stands for a label in the roster, where the labels themselves would not fit.
fn fingerprint(tag: &str) -> String {
    let hash = digest::digest(&digest::SHA256, tag.to_ascii_lowercase().as_bytes());
    hash.as_ref().iter().take(3).map(|byte| format!("{byte:02x}")).collect()
}

fn rosters(tags: &[String]) -> impl Iterator<Item = (&String, &str)> {
    tags.iter().filter_map(|tag| Some((tag, one_tag::field(tag, ROSTER)?)))
}

/// The attributes that a machine's tags amount to.
pub fn attributes(tags: &[String]) -> Attributes {
    let labels = tags.iter().filter(|tag| !tag.starts_with(Mark::TAG_PREFIX));
    let labels =
        labels.map(|tag| tag.to_ascii_lowercase()).map(|tag| (format!("{PREFIX}{tag}"), tag));
    // There are two while a change is half made, and then the attribute matches neither.
    let roster = rosters(tags).map(|(_, roster)| roster).collect::<Vec<_>>().join("+");
    labels.chain([(ROSTER.to_owned(), roster)]).collect()
}

/// The tags that give a machine these attributes, with the roster last. The value of any attribute
/// that is no label counts as a tag too.
pub fn tags(mark: &Mark, attributes: &Attributes) -> Vec<String> {
    let others = attributes.iter().filter(|(name, _)| *name != ROSTER).map(|(_, tag)| tag.clone());
    let roster = attributes.get(ROSTER).filter(|roster| !roster.is_empty());
    let bare = Mark { part: None, pool: None, index: None, expires: None, ..mark.clone() };
    others.chain(roster.map(|roster| one_tag::with_field(&bare, ROSTER, roster))).collect()
}

/// The tags to put on a machine that has `present`, and then those to take off, in that order. The
/// new roster goes on first and the old comes off last, so no label is ever unlisted.
pub fn changes(present: &[String], mark: &Mark, wanted: &Attributes) -> (Vec<String>, Vec<String>) {
    let is_new = |tag: &String| !present.iter().any(|has| has.eq_ignore_ascii_case(tag));
    let added = tags(mark, wanted).into_iter().rev().filter(is_new).collect();
    let Some(new) = wanted.get(ROSTER) else { return (added, Vec::new()) };
    let lists = |roster: &str, tag| roster.split('-').any(|entry| entry == fingerprint(tag));
    let old = || rosters(present).filter(|(_, roster)| roster != new);
    let labels =
        present.iter().filter(|tag| old().any(|(_, old)| lists(old, tag)) && !lists(new, tag));
    (added, labels.chain(old().map(|(tag, _)| tag)).cloned().collect())
}
