//! The shapes that every service's JSON shares.

use std::collections::BTreeMap;

use remuda_core::driver::{CloudError, ErrorKind};
use remuda_core::{Mark, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use url::Url;

pub const JSON: &str = "application/json";

/// Anything that a user can name.
#[derive(Clone, Deserialize)]
pub struct Named {
    pub id: String,
    #[serde(default, deserialize_with = "or_default")]
    pub name: String,
}

/// For a field that may be null.
pub fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Default + Deserialize<'de>,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// Reads one field of a reply. The error quotes nothing, as a reply may hold a secret.
pub fn under<T: DeserializeOwned>(mut reply: Value, key: &str) -> Result<T, CloudError> {
    let value = reply.get_mut(key).map(Value::take);
    value.and_then(|value| serde_json::from_value(value).ok()).ok_or_else(|| unreadable(key))
}

pub fn unreadable(what: &str) -> CloudError {
    CloudError::new(ErrorKind::Unknown, format!("cannot read the `{what}` of the site's reply"))
}

/// Appends path segments to a URL. Each stays one segment, whatever it holds.
pub fn beneath<'a>(base: &Url, segments: impl IntoIterator<Item = &'a str>) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

/// Reads a time. One that names no zone is in UTC.
pub fn timestamp(text: &str) -> Option<Timestamp> {
    let in_utc = || jiff::tz::TimeZone::UTC.to_timestamp(text.parse().ok()?).ok();
    text.parse().ok().or_else(in_utc).map(Timestamp::from)
}

pub fn mark_of_metadata(metadata: &BTreeMap<String, String>) -> Option<Mark> {
    Mark::from_tags(metadata.iter().map(|(key, value)| (key.as_str(), value.as_str())))
}

/// A mark for Neutron, which takes no tags in a create: `remuda:owner=… remuda:fleet=…`.
pub fn description(mark: &Mark) -> String {
    let tags = mark.to_tags().into_iter().map(|(key, value)| format!("{key}={value}"));
    tags.collect::<Vec<_>>().join(" ")
}

pub fn mark_of_description(description: &str) -> Option<Mark> {
    Mark::from_tags(description.split_whitespace().filter_map(|word| word.split_once('=')))
}
