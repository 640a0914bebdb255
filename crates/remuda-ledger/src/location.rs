//! Where a ledger is.

use std::fmt;
use std::path::{Path, PathBuf};

use remuda_core::Environment;
use secrecy::SecretString;
use url::Url;

use crate::keys::StateKey;

/// A file or a database. It prints without its password.
#[derive(Clone)]
pub struct Location(pub(crate) LocationKind);

#[derive(Clone)]
pub(crate) enum LocationKind {
    Memory,
    File(PathBuf),
    Postgres(Postgres),
}

#[derive(Clone)]
pub(crate) struct Postgres {
    pub url: SecretString,
    shown: String,
    pub key: Option<StateKey>,
    /// The directory of this computer's copies of keys and pins, since OpenSSH reads only files.
    pub copies: Option<PathBuf>,
}

/// The ledger that the user chose, by argument or by `REMUDA_STATE`, or else the default one.
pub fn locate(chosen: Option<&Path>, environment: &Environment) -> Result<Location, String> {
    let Some(path) = chosen.or(environment.var("REMUDA_STATE").map(Path::new)) else {
        let directory = environment
            .state_dir()
            .ok_or("there is no place for the ledger: set HOME, or name a file in REMUDA_STATE")?;
        return Ok(Location::from(&directory.join("ledger.db")));
    };
    let text = path.to_string_lossy();
    // A mistyped connection string must not become the name of a file.
    let is_file = ["://", "postgres:", "postgresql:", "password=", "dbname="]
        .iter()
        .all(|sign| !text.contains(sign));
    if is_file {
        return Ok(path.into());
    }
    // The text may hold a password, so it is not repeated.
    let shown = without_secrets(&text).ok_or(
        "the ledger must be a file's path, or a URL like postgres://USER@HOST:PORT/DATABASE. \
         Give a password in PGPASSWORD, or percent-encode it",
    )?;
    Ok(Location(LocationKind::Postgres(Postgres {
        url: text.as_ref().into(),
        shown,
        key: StateKey::from_environment(environment)?,
        copies: environment.state_dir().map(|directory| directory.join("shared")),
    })))
}

/// The URL without its password and query. `None` unless it is a PostgreSQL URL in which no
/// password can be hiding elsewhere.
fn without_secrets(text: &str) -> Option<String> {
    let (scheme, rest) = text.split_once("://")?;
    let after_host = rest.find(['/', '?', '#']).map_or("", |start| &rest[start..]);
    if !matches!(scheme, "postgres" | "postgresql") || after_host.contains(['@', '#']) {
        return None;
    }
    let mut url = Url::parse(text).ok()?;
    let _ = url.set_password(None);
    url.set_query(None);
    (!url.as_str().contains('=')).then(|| url.into())
}

impl Location {
    pub(crate) fn memory() -> Self {
        Self(LocationKind::Memory)
    }

    pub(crate) fn file(&self) -> Option<&Path> {
        match &self.0 {
            LocationKind::File(path) => Some(path),
            _ => None,
        }
    }

    pub(crate) fn postgres(&self) -> Option<&Postgres> {
        match &self.0 {
            LocationKind::Postgres(postgres) => Some(postgres),
            _ => None,
        }
    }
}

impl From<&Path> for Location {
    fn from(path: &Path) -> Self {
        Self(LocationKind::File(path.to_owned()))
    }
}

impl From<&PathBuf> for Location {
    fn from(path: &PathBuf) -> Self {
        path.as_path().into()
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            LocationKind::Memory => f.write_str("in memory"),
            LocationKind::File(path) => write!(f, "{}", path.display()),
            LocationKind::Postgres(postgres) => f.write_str(&postgres.shown),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: &str) -> Result<String, String> {
        locate(Some(Path::new(text)), &Environment::default()).map(|it| it.to_string())
    }

    #[test]
    fn a_password_is_never_shown_wherever_it_stands() {
        for url in ["postgres://me:s3cr%40t@db:5/x", "postgres://me@db:5/x?password=s3cret"] {
            assert_eq!(shown(url).unwrap(), "postgres://me@db:5/x");
        }
        for mistake in [
            "postgres://me:53/s3cret@db/x",
            "postgres://me:53?s3cret@db/x",
            "postgres://me:s3cret#@db/x",
            "postgres://me:s3cret",
            "postgres://db/x&password=s3cret",
            "postgres:/me:s3cret@db/x",
            "mysql://me:s3cret@db/x",
            "host=db password=s3cret",
        ] {
            assert!(!shown(mistake).unwrap_err().contains("s3cret"), "{mistake}");
        }
    }
}
