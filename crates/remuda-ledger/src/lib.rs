//! The durable record of every resource that was asked for, in SQLite or PostgreSQL.
//!
//! This crate is internal and has no stable interface; depend on `remuda` instead.

mod database;
mod error;
mod events;
mod file_store;
mod files;
mod fleet;
mod goals;
mod keepers;
mod keys;
mod liveness;
mod location;
mod lock;
mod queues;
mod rows;
mod runs;
mod schema;
mod serving;
mod sqlite;
mod tokens;
mod transfer;

use std::path::PathBuf;
use std::sync::Arc;

use remuda_core::Owner;
use sqlx::Any;
use sqlx::any::AnyArguments;
use sqlx::query::Query;

pub use database::CallGuard;
use database::{ConnectionGuard, Database};
use error::Cause;
pub use error::LedgerError;
pub use file_store::FileStore;
pub use fleet::FleetStore;
pub use goals::{StoredGoal, Swap};
pub use keepers::{Keeper, KeeperKind, Registration};
pub use location::{Location, locate};
pub use queues::{FleetVersions, JobRow, QueueHead, QueueLease, QueueSwap};
pub use runs::{Run, RunStatus};
pub use serving::{
    FeedEntry, FeedQuery, LockGuard, Overview, PassResult, PendingOperation, StoredOperation,
};
use sqlite::LedgerFile;
pub use sqlite::between_writes;
pub use tokens::{ApiToken, Role};
pub use transfer::{Transferred, move_ledger};

/// An open ledger. Clones share its connections, and any call may be dropped halfway.
#[derive(Clone)]
pub struct Ledger {
    database: Arc<Database>,
    owner: Owner,
}

impl Ledger {
    /// Creates the ledger if it is not there. In PostgreSQL, the database itself must exist.
    pub async fn open(location: impl Into<Location>) -> Result<Self, LedgerError> {
        Self::prepare(Database::connect(location.into()).await?).await
    }

    /// Opens the ledger for a command that changes nothing. If there is none, it opens an empty one
    /// in memory.
    pub async fn open_or_empty(location: impl Into<Location>) -> Result<Self, LedgerError> {
        match Database::connect_if_used(location.into()).await? {
            Some(database) => Self::prepare(database).await,
            None => Self::open(Location::memory()).await,
        }
    }

    async fn prepare(database: Database) -> Result<Self, LedgerError> {
        let owner = schema::prepare(&database).await.map_err(|cause| database.error(cause))?;
        if let Some(file) = database.file() {
            file.identity.include_log();
        }
        let ledger = Self { database: Arc::new(database), owner };
        ledger.check_state_key().await?;
        Ok(ledger)
    }

    /// Stops waiting for the disk, and reserves no space on it. Commits still survive the process,
    /// but not a power cut, so this is for tests.
    pub async fn skip_sync(&self) -> Result<(), LedgerError> {
        if let Some(file) = self.database.file() {
            file.reserve.waive();
        }
        self.run_pragma("PRAGMA synchronous = OFF").await
    }

    /// Has each later call to the database await `guard` first, and keep its result until the call
    /// ends. A simulation stops its clock so, and crashes between two calls.
    pub fn guard_calls(&self, guard: CallGuard) {
        let _ = self.database.guard.set(guard);
    }

    /// The files and folders of the ledger on this computer all start with one of these paths.
    pub fn own_paths(&self) -> Vec<PathBuf> {
        let location = &self.database.location;
        let copies = location.postgres().and_then(|it| it.copies.clone());
        location.file().map(Into::into).into_iter().chain(copies).collect()
    }

    pub fn owner(&self) -> Owner {
        self.owner
    }

    /// Whether the ledger is persistent. The owner of one in memory means nothing.
    pub fn is_stored(&self) -> bool {
        self.is_shared() || self.database.location.file().is_some()
    }

    /// Whether the ledger is in PostgreSQL, where other computers may be using it.
    pub fn is_shared(&self) -> bool {
        self.database.is_postgres()
    }

    /// Whether the database answers, and is still this ledger.
    pub async fn ping(&self) -> Result<(), LedgerError> {
        self.with(|mut db| async move { schema::confirm(&mut db, self.owner).await }).await
    }

    /// Fails if a SQLite ledger is gone, is on a full disk, or is locked by a suspended process.
    /// Reading works in the last two cases, so [`ping`](Self::ping) does not show them.
    pub fn check_file(&self) -> Result<(), LedgerError> {
        self.database.file().map_or(Ok(()), LedgerFile::check).map_err(|cause| self.error(cause))
    }

    /// Reserves the disk space for a teardown. Fails unless the disk has room beyond that.
    fn fill_reserve(&self) -> Result<(), LedgerError> {
        let filled = self.database.file().map_or(Ok(()), |file| file.reserve.fill());
        filled.map_err(|cause| self.error(cause))
    }

    pub fn fleet(&self, name: &str) -> FleetStore {
        FleetStore::new(self.clone(), name)
    }

    /// Moves SQLite's log into the ledger's file, so that a copy of that one file is complete.
    async fn checkpoint(&self) -> Result<(), LedgerError> {
        // On a full disk, the log is not truncated, so that the next command has its space.
        let is_full = self.database.file().is_some_and(|file| file.reserve.is_disk_full());
        self.run_pragma(match is_full {
            true => "PRAGMA wal_checkpoint(FULL)",
            false => "PRAGMA wal_checkpoint(TRUNCATE)",
        })
        .await
    }

    async fn run_pragma(&self, pragma: &'static str) -> Result<(), LedgerError> {
        if self.is_shared() {
            return Ok(());
        }
        self.with(
            |mut db| async move { Ok(sqlx::raw_sql(pragma).execute(&mut *db).await.map(drop)?) },
        )
        .await
    }

    /// Runs `work` on a connection, and gives up on a database that takes too long. On a full disk
    /// it may run again, so it must be one transaction, or safe to repeat.
    async fn with<T: Send, Work: Future<Output = Result<T, Cause>> + Send>(
        &self,
        work: impl Fn(ConnectionGuard) -> Work + Send + Sync,
    ) -> Result<T, LedgerError> {
        self.database.within(database::DEADLINE, work).await.map_err(|cause| self.error(cause))
    }

    /// Runs one statement by itself.
    async fn execute<'q>(
        &self,
        query: impl Fn() -> Query<'q, Any, AnyArguments> + Sync,
    ) -> Result<(), LedgerError> {
        let query = &query;
        self.with(|mut db| async move { Ok(query().execute(&mut *db).await.map(drop)?) }).await
    }

    /// Commits a write that no fleet lock fences, unless the ledger has been moved. The check comes
    /// last: a move either waits for the write's database locks, or has finished and is seen.
    async fn commit(&self, mut transaction: sqlx::Transaction<'_, Any>) -> Result<(), Cause> {
        schema::confirm(&mut transaction, self.owner).await?;
        Ok(transaction.commit().await?)
    }

    fn error(&self, cause: impl Into<Cause>) -> LedgerError {
        self.database.error(cause.into())
    }
}
