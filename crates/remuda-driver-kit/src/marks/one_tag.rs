//! A whole mark as one word, for a cloud whose tags have no values.
//!
//! The form is `remuda:owner:…:fleet:…:token:…:part:machine`. It stays on users' resources across
//! releases.

use remuda_core::{Mark, Timestamp};

/// The field for `expires`. It is in seconds since 1970, as a time of day has the `:` that
/// separates the fields.
const EXPIRES: &str = "expires";

pub fn write(mark: &Mark) -> String {
    let expires = mark.expires.map(|at| (EXPIRES.to_owned(), (at.0 / 1000).to_string()));
    let fields = Mark { expires: None, ..mark.clone() }.to_tags().into_iter().chain(expires);
    let fields =
        fields.map(|(key, value)| format!("{}:{value}", key.replace(Mark::TAG_PREFIX, "")));
    format!("{}{}", Mark::TAG_PREFIX, fields.collect::<Vec<_>>().join(":"))
}

/// A mark with one more field, which is not the mark's own.
pub fn with_field(mark: &Mark, name: &str, value: &str) -> String {
    format!("{}:{name}:{value}", write(mark))
}

fn fields(tag: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut words = tag.strip_prefix(Mark::TAG_PREFIX).unwrap_or_default().split(':');
    std::iter::from_fn(move || words.next().zip(words.next()))
}

pub fn field<'t>(tag: &'t str, name: &str) -> Option<&'t str> {
    fields(tag).find(|(key, _)| *key == name).map(|(_, value)| value)
}

pub fn read(tag: &str) -> Option<Mark> {
    let prefixed = |(key, value)| (format!("{}{key}", Mark::TAG_PREFIX), value);
    let fields: Vec<_> = fields(tag).map(prefixed).collect();
    let mark = Mark::from_tags(fields.iter().map(|(key, value)| (key.as_str(), *value)))?;
    let expires = field(tag, EXPIRES).and_then(|at| at.parse::<i64>().ok()?.checked_mul(1000));
    Some(Mark { expires: expires.map(Timestamp), ..mark })
}

/// The one among `tags` that is the mark of a part.
pub fn of_part<'t>(tags: &'t [String], part: &str) -> Option<&'t str> {
    tags.iter().map(String::as_str).find(|tag| field(tag, "part") == Some(part))
}
