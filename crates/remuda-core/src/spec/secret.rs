//! References to secrets. Only these are stored, never the values.

use std::path::PathBuf;

use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

use super::Problem;
use super::decode::{decode_value, only_entry};
use crate::Environment;

/// What serde calls [`Secret`].
pub(crate) const TYPE_NAME: &str = "Secret";

/// Where a secret is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Secret {
    /// In this environment variable.
    Env(String),
    /// In this file.
    File(PathBuf),
    /// Where the configuration file's `secrets` says.
    Secret(String),
}

impl Secret {
    /// The value, or a sentence that says where it was looked for.
    pub fn reveal(&self, environment: &Environment) -> Result<SecretString, String> {
        match self {
            Self::Env(name) => (environment.own_var(name).map(SecretString::from))
                .ok_or_else(|| format!("the environment variable {name} is not set")),
            Self::File(path) => std::fs::read_to_string(path)
                .map(|text| text.trim_end_matches(['\r', '\n']).into())
                .map_err(|error| format!("cannot read {}: {error}", path.display())),
            Self::Secret(name) => Err(format!("the configuration file has no secret `{name}`")),
        }
    }

    /// [`reveal`](Self::reveal) for a value that a node needs, and that its shell must hold.
    pub fn for_node(&self, environment: &Environment) -> Result<SecretString, Problem> {
        let value = self.reveal(environment).map_err(|cause| {
            Problem::new(cause).hint("this secret is needed to create the pool's nodes")
        })?;
        match value.expose_secret() {
            text if text.is_empty() || text.contains('\0') => {
                Err(Problem::new("the secret is empty or holds a NUL character")
                    .hint("it must be text; write other data in base64"))
            }
            _ => Ok(value),
        }
    }

    /// [`for_node`](Self::for_node) for the whole of a file, which needs its last line end.
    pub fn for_file(&self, environment: &Environment) -> Result<SecretString, Problem> {
        let value = self.for_node(environment)?;
        let Self::File(path) = self else { return Ok(value) };
        Ok(std::fs::read_to_string(path).map_or(value, SecretString::from))
    }
}

/// Text, or where a secret is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum MaybeSecret {
    Text(#[schemars(extend("type" = ["string", "number", "boolean"]))] String),
    Secret(Secret),
}

/// By hand, since serde's untagged enums take no number for text and lose the cause of an error.
impl<'de> Deserialize<'de> for MaybeSecret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let read = match Value::deserialize(deserializer)? {
            Value::Null => Ok(Self::Text(String::new())),
            value @ Value::Object(_) => decode_value(&value).map(Self::Secret),
            value => decode_value(&value).map(Self::Text),
        };
        read.map_err(|Problem { message, hint, .. }| {
            de::Error::custom([message].into_iter().chain(hint).collect::<Vec<_>>().join("; "))
        })
    }
}

/// Refuses anything but a reference, without repeating what may be the secret itself.
pub(crate) fn check_written(value: &Value) -> Result<(), Problem> {
    let is_variable = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    match only_entry(value) {
        None => Err(Problem::new("a secret cannot be written here, only where to find it")
            .hint("write `{ env: NAME }`, `{ file: PATH }` or `{ secret: NAME }`")),
        Some((key, Value::String(name)))
            if key.eq_ignore_ascii_case("env") && (name.is_empty() || !is_variable(name)) =>
        {
            Err(Problem::at(key, "not the name of an environment variable")
                .hint("write the name alone, without `$` and not its value"))
        }
        Some(_) => Ok(()),
    }
}
