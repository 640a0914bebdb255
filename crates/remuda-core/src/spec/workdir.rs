//! A pool's `workdir`: a folder of the user's, and the snapshot of it that the nodes are to have.

use std::borrow::Cow;
use std::fmt;
use std::path::PathBuf;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

/// A user writes only the folder. `up` adds the snapshot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Written", into = "Written")]
pub struct Workdir {
    pub folder: PathBuf,
    pub snapshot: Option<Digest>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "expected a folder, such as `.`")]
enum Written {
    Folder(PathBuf),
    Taken { folder: PathBuf, snapshot: Digest },
}

impl From<Written> for Workdir {
    fn from(written: Written) -> Self {
        match written {
            Written::Folder(folder) => Self { folder, snapshot: None },
            Written::Taken { folder, snapshot } => Self { folder, snapshot: Some(snapshot) },
        }
    }
}

impl From<Workdir> for Written {
    fn from(Workdir { folder, snapshot }: Workdir) -> Self {
        match snapshot {
            None => Self::Folder(folder),
            Some(snapshot) => Self::Taken { folder, snapshot },
        }
    }
}

impl JsonSchema for Workdir {
    fn schema_name() -> Cow<'static, str> {
        "Workdir".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}

/// The first half of a SHA-256, which names a snapshot or what is in it. It is written in hex.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String", into = "String")]
pub struct Digest(#[schemars(with = "String")] pub u128);

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl std::str::FromStr for Digest {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_digest =
            text.len() == 32 && text.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'));
        let number = u128::from_str_radix(text, 16).ok().filter(|_| is_digest);
        number.map(Self).ok_or("a digest has 32 hexadecimal digits")
    }
}

impl TryFrom<String> for Digest {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}
