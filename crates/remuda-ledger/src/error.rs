//! What can go wrong with a ledger, and what the user can do about it.

use std::fmt;
use std::io::ErrorKind;

use remuda_core::store::StoreError;
use sqlx::error::DatabaseError;
use sqlx::postgres::PgDatabaseError;

use crate::Location;
use crate::sqlite::Locker;

const SQLITE_BUSY: i32 = 5;
const SQLITE_CORRUPT: i32 = 11;
const SQLITE_FULL: i32 = 13;
const SQLITE_NOTADB: i32 = 26;

/// The prefixes of PostgreSQL's transient error codes: a broken connection, a standby, a session or
/// transaction that was ended, a lack of resources, a lock, and a shutdown.
const POSTGRES_TRANSIENT: [&str; 7] = ["08", "25006", "25P03", "40", "53", "55P03", "57"];

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error(
        "it was written by a newer release (format {found}; this one reads up to {known}). \
         Upgrade Remuda; the ledger was not changed"
    )]
    Newer { found: i64, known: i64 },
    #[error("it is another program's database. Give Remuda a file or an empty database of its own")]
    Foreign,
    #[error(
        "it is damaged ({0}). Restore a copy, or move it aside and get its resources back with \
         `remuda orphans`"
    )]
    Damaged(String),
    #[error("{0}. Check that the disk has room and that the file may be written")]
    Unusable(String),
    #[error("the database is not available ({0}). Check that it is running, and try again")]
    Unavailable(String),
    #[error("{0}. Check the URL, the password, and that the user may create tables there")]
    Refused(String),
    #[error("it was moved to {0}. Name that with --state or REMUDA_STATE")]
    Retired(String),
    #[error("the copy from {0} is not finished. Run the same `remuda state` command again")]
    Arriving(String),
    #[error("another ledger has taken its place since it was opened")]
    Replaced,
    #[error("it has been deleted or moved away since it was opened")]
    Deleted,
    #[error("its disk is full")]
    Full,
    #[error("it is locked by {}", .0.as_ref().map_or("another process".into(), Locker::to_string))]
    Locked(Option<Locker>),
    #[error(
        "another `remuda run` is using fleet `{0}`. Wait for it, or give this one another name"
    )]
    AlreadyRunning(String),
    /// A message that includes its remedy.
    #[error("{0}")]
    Other(String),
    #[error("it is in memory, and takes no writes")]
    InMemory,
    #[error("another process has taken over this fleet")]
    LockLost,
}

impl From<sqlx::Error> for Cause {
    fn from(error: sqlx::Error) -> Self {
        use sqlx::Error::{ColumnDecode, Configuration, Database, Io, Protocol, RowNotFound, Tls};
        match &error {
            Database(database) => Self::of_database(&**database),
            ColumnDecode { .. } | RowNotFound => Self::Damaged(error.to_string()),
            Io(error) => Self::Unavailable(error.to_string()),
            Protocol(_) => Self::Unavailable(error.to_string()),
            Configuration(_) | Tls(_) => Self::Refused(error.to_string()),
            _ => Self::Unusable(error.to_string()),
        }
    }
}

impl Cause {
    fn of_database(error: &dyn DatabaseError) -> Self {
        let (code, message) = (error.code().unwrap_or_default(), error.message().to_owned());
        if error.as_error().is::<PgDatabaseError>() {
            return match POSTGRES_TRANSIENT.iter().any(|start| code.starts_with(start)) {
                true => Self::Unavailable(message),
                false => Self::Refused(message),
            };
        }
        // The low byte of an extended result code is the primary one.
        match code.parse::<i32>().map(|code| code & 0xff) {
            Ok(SQLITE_BUSY) => Self::Locked(None),
            Ok(SQLITE_FULL) => Self::Full,
            Ok(SQLITE_CORRUPT | SQLITE_NOTADB) => Self::Damaged(message),
            _ => Self::Unusable(message),
        }
    }
}

impl From<std::io::Error> for Cause {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Self::Full,
            _ => Self::Unusable(error.to_string()),
        }
    }
}

impl From<getrandom::Error> for Cause {
    fn from(error: getrandom::Error) -> Self {
        Self::Other(format!("the system gave no random numbers: {error}"))
    }
}

impl From<serde_json::Error> for Cause {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(format!("a row cannot be read: {error}"))
    }
}

#[derive(Debug)]
pub struct LedgerError {
    location: String,
    cause: Cause,
}

impl LedgerError {
    pub(crate) fn new(location: &Location, cause: Cause) -> Self {
        Self { location: location.to_string(), cause }
    }

    /// Whether the database is unavailable, so that the same call may work later. A write that
    /// fails this way may still have been made.
    pub fn is_unavailable(&self) -> bool {
        matches!(self.cause, Cause::Unavailable(_) | Cause::Locked(_))
    }

    /// Whether the ledger that was opened has been deleted, replaced or moved away.
    pub fn is_gone(&self) -> bool {
        matches!(self.cause, Cause::Deleted | Cause::Replaced | Cause::Retired(_))
    }

    /// Whether the disk under a SQLite ledger is full.
    pub fn is_full(&self) -> bool {
        matches!(self.cause, Cause::Full)
    }

    /// Whether another process has a SQLite ledger locked.
    pub fn is_locked(&self) -> bool {
        matches!(self.cause, Cause::Locked(_))
    }

    /// The message without its [`remedy`](Self::remedy).
    pub fn summary(&self) -> String {
        format!("cannot use the ledger {}: {}", self.location, self.cause)
    }

    /// What to do, unless the [`summary`](Self::summary) says it.
    pub fn remedy(&self) -> Option<String> {
        Some(match &self.cause {
            Cause::Replaced => "Start Remuda again".into(),
            Cause::Deleted => "Nothing is bought or deleted, and no limit is enforced. Put it \
                               back, or start Remuda again and run `remuda orphans`"
                .into(),
            Cause::Full => "Free some space there; until then nothing new is bought".into(),
            Cause::Locked(Some(Locker { pid, .. })) => format!(
                "Resume that with `fg` or `kill -CONT {pid}`, or end it with `kill -KILL {pid}`, \
                 which loses nothing that is recorded"
            ),
            Cause::Locked(None) => "Try again".into(),
            _ => return None,
        })
    }
}

impl fmt::Display for LedgerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary())?;
        self.remedy().iter().try_for_each(|remedy| write!(f, ". {remedy}"))
    }
}

impl std::error::Error for LedgerError {}

impl From<LedgerError> for StoreError {
    fn from(error: LedgerError) -> Self {
        match error.cause {
            Cause::LockLost => Self::LockLost,
            _ if error.is_unavailable() => Self::Unavailable(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}
