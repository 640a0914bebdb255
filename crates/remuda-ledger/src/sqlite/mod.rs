//! A ledger in a file, which can be deleted, run out of disk, or be locked by another process.

mod identity;
mod locker;
mod reserve;
mod suspend;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use sqlx::Connection;

use crate::database::{ConnectionGuard, SharedConnection, set_up};
use crate::error::Cause;
use crate::files;
use identity::Identity;
pub(crate) use locker::Locker;
use reserve::Reserve;
use suspend::InUse;
pub use suspend::between_writes;

/// Temporary tables stay in memory, since a teardown must not need room in `/tmp`.
pub(crate) const SETTINGS: &str = "PRAGMA busy_timeout = 10000; PRAGMA synchronous = FULL; \
                                   PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY";

pub(crate) struct LedgerFile {
    path: PathBuf,
    connection: SharedConnection,
    pub identity: Identity,
    pub reserve: Reserve,
}

impl LedgerFile {
    pub async fn open(path: &Path) -> Result<Self, Cause> {
        let (url, reserve) = (files::sqlite_url(path)?, Reserve::beside(path));
        let _in_use = InUse::begin();
        let mut shortage = reserve.shortage_to_open();
        let connection = loop {
            match set_up(&url, SETTINGS).await {
                Ok(connection) => break Arc::new(connection.into()),
                Err(cause) => shortage.relieve(name_locker(path, cause))?,
            }
        };
        Ok(Self { path: path.to_owned(), connection, identity: Identity::of(path)?, reserve })
    }

    /// Runs `work`. While it finds the disk full, this makes room and runs it again.
    pub async fn run<T, Work: Future<Output = Result<T, Cause>>>(
        &self,
        work: impl Fn(ConnectionGuard) -> Work,
    ) -> Result<T, Cause> {
        let mut shortage = self.reserve.shortage_to_write();
        loop {
            match self.run_once(&work).await {
                Ok(result) => return Ok(result),
                Err(cause) => shortage.relieve(cause)?,
            }
            // After a checkpoint, SQLite writes its log from the start, in space that it has
            // already.
            let checkpoint = |mut db: ConnectionGuard| async move {
                Ok(sqlx::raw_sql("PRAGMA wal_checkpoint(PASSIVE)").execute(&mut *db).await?)
            };
            let _ = self.run_once(checkpoint).await;
        }
    }

    /// Runs `work` once, and checks before and after that the file is in place. The second check
    /// stops a caller from acting on a commit that only an unlinked file has.
    pub async fn run_once<T, Work: Future<Output = Result<T, Cause>>>(
        &self,
        work: impl FnOnce(ConnectionGuard) -> Work,
    ) -> Result<T, Cause> {
        let db = self.acquire().await;
        self.identity.check()?;
        let _in_use = InUse::begin();
        let result = work(db).await;
        if result.is_err()
            && let Ok(mut db) = self.connection.try_lock()
        {
            // A dropped transaction rolls back in the background, and has the lock until then.
            let _ = db.ping().await;
        }
        self.identity.check()?;
        result.map_err(|cause| name_locker(&self.path, cause))
    }

    /// The connection, even if its file is gone.
    pub async fn acquire(&self) -> ConnectionGuard {
        Arc::clone(&self.connection).lock_owned().await
    }

    pub fn check(&self) -> Result<(), Cause> {
        self.identity.check()?;
        match Locker::of(&self.path).filter(|locker| locker.is_suspended) {
            Some(locker) => Err(Cause::Locked(Some(locker))),
            None => self.reserve.fill(),
        }
    }
}

/// Closing the last connection deletes SQLite's log. On a full disk, whatever filled it would take
/// that space, and each command would use up more of the reserve. So the connection stays open.
impl Drop for LedgerFile {
    fn drop(&mut self) {
        static KEPT_OPEN: Mutex<Option<SharedConnection>> = Mutex::new(None);
        if self.reserve.is_disk_full() {
            let connection = Arc::clone(&self.connection);
            *KEPT_OPEN.lock().unwrap_or_else(PoisonError::into_inner) = Some(connection);
        }
    }
}

fn name_locker(path: &Path, cause: Cause) -> Cause {
    match cause {
        Cause::Locked(None) => Cause::Locked(Locker::of(path)),
        cause => cause,
    }
}

/// The path of one of SQLite's side files, such as `ledger.db-wal` or `ledger.db-shm`.
pub(crate) fn side_file(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
