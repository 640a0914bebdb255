//! A pool's labels, among an instance's. One more label, the roster, lists which are the pool's, so
//! that those of somebody else stay.

use remuda_driver_kit::labels::PREFIX;
use remuda_driver_kit::prelude::*;

use super::api::{Object, fingerprint};

const RESERVED: &str = "remuda-";
/// The name of the roster, as a label and as an attribute.
const ROSTER: &str = "remuda-labels";
const DIGITS: usize = 4;

/// The attributes of an instance with a pool's labels. A problem is relative to the pool.
pub fn wanted(pool: &Pool) -> Result<Attributes, Problem> {
    if let Some(key) = pool.labels.keys().find(|key| key.starts_with(RESERVED)) {
        let message = format!("on Nebius, labels that start with `{RESERVED}` are reserved");
        return Err(Problem::at(key, message).under("labels"));
    }
    let roster = pool.labels.keys().map(|key| fingerprint(key, DIGITS)).collect();
    let labels = pool.labels.iter().map(|(key, value)| (format!("{PREFIX}{key}"), value.clone()));
    Ok(labels.chain([(ROSTER.to_owned(), roster)]).collect())
}

pub fn attributes(instance: &Object) -> Attributes {
    let own = instance.labels().filter(|(key, _)| !key.starts_with(RESERVED));
    let own = own.map(|(key, value)| (format!("{PREFIX}{key}"), value.to_owned()));
    let roster = instance.labels().find(|(key, _)| *key == ROSTER).map_or("", |(_, it)| it);
    own.chain([(ROSTER.to_owned(), roster.to_owned())]).collect()
}

/// `labels`, changed so that they amount to these attributes.
pub fn changed(mut labels: Attributes, attributes: &Attributes) -> Attributes {
    if let Some(new) = attributes.get(ROSTER) {
        let old = labels.remove(ROSTER).unwrap_or_default();
        let lists = |roster: &str, key: &str| {
            roster.as_bytes().chunks(DIGITS).any(|it| it == fingerprint(key, DIGITS).as_bytes())
        };
        labels.retain(|key, _| key.starts_with(RESERVED) || !lists(&old, key) || lists(new, key));
        labels.extend((!new.is_empty()).then(|| (ROSTER.to_owned(), new.clone())));
    }
    let label = |(name, value): (&String, &String)| {
        Some((name.strip_prefix(PREFIX)?.to_owned(), value.clone()))
    };
    labels.extend(attributes.iter().filter_map(label));
    labels
}
