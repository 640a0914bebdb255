//! A YAML document to be written: keys in order, with comments.

use serde_json::Value;

use super::{is_special, looks_typed, read};

#[derive(Clone, Debug, PartialEq)]
pub enum Yaml {
    /// Reads back as this very text, in YAML 1.1 and 1.2.
    Text(String),
    /// Written as it is, so that `8` is a number and `true` a boolean.
    Bare(String),
    List(Vec<Yaml>),
    Map(Map),
    /// With the name of one of YAML's own tags, such as `binary`.
    Tagged(String, Box<Yaml>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Map(pub(super) Vec<Line>);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Line {
    Entry(Yaml, Yaml),
    Comment(String),
    Blank,
}

impl Map {
    pub fn push(&mut self, key: &str, value: impl Into<Yaml>) {
        self.0.push(Line::Entry(key.into(), value.into()));
    }

    /// Adds an entry, unless its value is absent or has no items.
    pub fn offer(&mut self, key: &str, value: Option<impl Into<Yaml>>) {
        match value.map(Into::into) {
            Some(Yaml::List(items)) if items.is_empty() => {}
            Some(Yaml::Map(map)) if map.0.is_empty() => {}
            Some(value) => self.push(key, value),
            None => {}
        }
    }

    #[must_use]
    pub fn with(mut self, key: &str, value: impl Into<Yaml>) -> Self {
        self.push(key, value);
        self
    }

    pub fn comment(&mut self, text: impl AsRef<str>) {
        self.0.push(Line::Comment(text.as_ref().replace(is_special, " ").replace('\n', " ")));
    }

    pub fn blank(&mut self) {
        self.0.push(Line::Blank);
    }

    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    #[must_use]
    pub fn joined(mut self, other: Self) -> Self {
        self.append(other);
        self
    }

    pub fn get(&self, key: &str) -> Option<&Yaml> {
        self.entries().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    pub fn entries(&self) -> impl Iterator<Item = (&str, &Yaml)> {
        self.0.iter().filter_map(|line| match line {
            Line::Entry(key, value) => Some((key.as_str()?, value)),
            Line::Comment(_) | Line::Blank => None,
        })
    }

    pub fn into_entries(self) -> impl Iterator<Item = (Yaml, Yaml)> {
        self.0.into_iter().filter_map(|line| match line {
            Line::Entry(key, value) => Some((key, value)),
            Line::Comment(_) | Line::Blank => None,
        })
    }
}

impl<K: Into<Yaml>> FromIterator<(K, Yaml)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, Yaml)>>(entries: I) -> Self {
        Self(entries.into_iter().map(|(key, value)| Line::Entry(key.into(), value)).collect())
    }
}

impl Yaml {
    pub fn bare(value: impl ToString) -> Self {
        Self::Bare(value.to_string())
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into())
    }

    pub fn texts<T: Into<String>>(items: impl IntoIterator<Item = T>) -> Self {
        Self::List(items.into_iter().map(Self::text).collect())
    }

    /// With keys that need no quotes.
    pub fn map(entries: impl IntoIterator<Item = (&'static str, Self)>) -> Self {
        Self::Map(entries.into_iter().map(|(key, value)| (Self::bare(key), value)).collect())
    }

    pub fn from_json(value: &Value) -> Self {
        let key = |name: &str| {
            let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
            if is_word && !looks_typed(name) { Self::bare(name) } else { Self::text(name) }
        };
        match value {
            Value::String(text) => Self::text(text),
            Value::Array(items) => Self::List(items.iter().map(Self::from_json).collect()),
            Value::Object(map) => {
                Self::Map(map.iter().map(|(name, it)| (key(name), Self::from_json(it))).collect())
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => Self::bare(value),
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Bare(text) | Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// What a fleet file's reader makes of it.
    pub fn to_value(&self) -> Value {
        match self {
            Self::Text(text) => text.as_str().into(),
            Self::Bare(text) => read(text).unwrap_or_else(|| text.as_str().into()),
            Self::List(items) => items.iter().map(Self::to_value).collect(),
            Self::Map(map) => map.entries().map(|(key, value)| (key, value.to_value())).collect(),
            Self::Tagged(_, value) => value.to_value(),
        }
    }
}

impl From<&str> for Yaml {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<&String> for Yaml {
    fn from(text: &String) -> Self {
        Self::text(text)
    }
}

impl From<String> for Yaml {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<Map> for Yaml {
    fn from(map: Map) -> Self {
        Self::Map(map)
    }
}

impl<T: Into<Self>> From<Vec<T>> for Yaml {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}
