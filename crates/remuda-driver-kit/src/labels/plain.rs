//! A pool's labels, among a machine's [plain tags](remuda_core::Mark::to_plain_tags). One more tag,
//! the roster, lists which are the pool's, so that those of somebody else stay.

use remuda_core::driver::Attributes;
use remuda_core::spec::{Pool, Problem};

use super::PREFIX;
use crate::marks::unique_name::fingerprint;

const RESERVED: &str = "remuda-";
/// The name of the roster, as a tag and as an attribute.
const ROSTER: &str = "remuda-labels";
/// How many characters of the roster each label takes.
pub const DIGITS: usize = 4;

/// The attributes of a machine with a pool's labels. A problem is relative to the pool.
pub fn wanted(pool: &Pool, cloud: &str) -> Result<Attributes, Problem> {
    if let Some(key) = pool.labels.keys().find(|key| key.starts_with(RESERVED)) {
        let message = format!("on {cloud}, labels that start with `{RESERVED}` are reserved");
        return Err(Problem::at(key, message).under("labels"));
    }
    let roster = pool.labels.keys().map(|key| fingerprint(key, DIGITS)).collect();
    let labels = pool.labels.iter().map(|(key, value)| (format!("{PREFIX}{key}"), value.clone()));
    Ok(labels.chain([(ROSTER.to_owned(), roster)]).collect())
}

/// The attributes that a machine's tags amount to.
pub fn attributes<'a>(tags: impl Iterator<Item = (&'a str, &'a str)>) -> Attributes {
    let mut attributes = Attributes::from([(ROSTER.to_owned(), String::new())]);
    for (key, value) in tags {
        if key == ROSTER {
            attributes.insert(ROSTER.to_owned(), value.to_owned());
        } else if !key.starts_with(RESERVED) {
            attributes.insert(format!("{PREFIX}{key}"), value.to_owned());
        }
    }
    attributes
}

/// `tags`, changed so that they amount to these attributes.
pub fn changed(mut tags: Attributes, attributes: &Attributes) -> Attributes {
    if let Some(new) = attributes.get(ROSTER) {
        let old = tags.remove(ROSTER).unwrap_or_default();
        let lists = |roster: &str, key: &str| {
            roster.as_bytes().chunks(DIGITS).any(|it| it == fingerprint(key, DIGITS).as_bytes())
        };
        tags.retain(|key, _| key.starts_with(RESERVED) || !lists(&old, key) || lists(new, key));
        tags.extend((!new.is_empty()).then(|| (ROSTER.to_owned(), new.clone())));
    }
    let label = |(name, value): (&String, &String)| {
        Some((name.strip_prefix(PREFIX)?.to_owned(), value.clone()))
    };
    tags.extend(attributes.iter().filter_map(label));
    tags
}
