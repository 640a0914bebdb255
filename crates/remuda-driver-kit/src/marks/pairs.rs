//! Tags as a list of `{ "key": KEY, "value": VALUE }`.

use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Tag {
    /// Empty where tags have no ids.
    pub id: String,
    pub key: String,
    pub value: String,
}

pub fn write(tags: impl IntoIterator<Item = (String, String)>) -> Value {
    tags.into_iter().map(|(key, value)| json!({ "key": key, "value": value })).collect()
}

pub fn read(tags: &[Tag]) -> impl Iterator<Item = (&str, &str)> {
    tags.iter().map(|tag| (&*tag.key, &*tag.value))
}
