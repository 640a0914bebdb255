//! How times and clouds' errors are written in JSON.

use std::borrow::Cow;

use remuda_core::Timestamp;
use remuda_core::driver::{CloudError, ErrorKind};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A time that is written as in RFC 3339, with `DIGITS` fractional digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time<const DIGITS: usize = 0>(pub Timestamp);

impl<const DIGITS: usize> Serialize for Time<DIGITS> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:.*}", DIGITS, self.0.to_jiff()))
    }
}

impl<'de, const DIGITS: usize> Deserialize<'de> for Time<DIGITS> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let read = String::deserialize(deserializer)?.parse::<jiff::Timestamp>();
        let unreadable = |_| de::Error::custom("not a time; write it like `2030-06-01T14:30:00Z`");
        read.map(|timestamp| Self(timestamp.into())).map_err(unreadable)
    }
}

impl<const DIGITS: usize> JsonSchema for Time<DIGITS> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "format": "date-time" })
    }
}

/// Serde functions for an `Option<Timestamp>` field.
pub mod optional_time {
    use super::*;

    pub fn serialize<S: Serializer>(at: &Option<Timestamp>, to: S) -> Result<S::Ok, S::Error> {
        at.map(Time::<0>).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Timestamp>, D::Error> {
        Ok(Option::<Time>::deserialize(from)?.map(|time| time.0))
    }
}

/// A cloud that could not be asked.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Unreachable {
    cloud: String,
    error: String,
    /// Whether it refused the credentials.
    denied: bool,
}

/// Serde functions for a field that holds clouds' names and their errors.
pub mod unreachable {
    use super::*;

    type Clouds = Vec<(String, CloudError)>;

    pub fn serialize<S: Serializer>(clouds: &Clouds, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(clouds.iter().map(|(cloud, error)| Unreachable {
            cloud: cloud.clone(),
            error: error.message.clone(),
            denied: error.kind == ErrorKind::Denied,
        }))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Clouds, D::Error> {
        let read = |Unreachable { cloud, error, denied }| {
            let kind = if denied { ErrorKind::Denied } else { ErrorKind::Unreachable };
            (cloud, CloudError::new(kind, error))
        };
        Ok(Vec::deserialize(from)?.into_iter().map(read).collect())
    }
}
