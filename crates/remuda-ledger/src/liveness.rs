//! Whether the process behind a lock, a run or a keeper is still alive.
//!
//! Beside a SQLite ledger, a process keeps a file locked, and the kernel unlocks it however the
//! process ends. This only saves the next command the wait for the fleet's lock to expire: the
//! `holder` column decides who writes. In PostgreSQL, missed renewals are the only sign.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use remuda_core::store::LOCK_EXPIRES;
use remuda_core::{Clock, Timestamp};
use tokio::task::JoinSet;

use crate::database::ledger_time;
use crate::error::Cause;
use crate::lock::RENEW_EVERY;
use crate::{Ledger, files};

pub(crate) struct Liveness {
    pub id: String,
    locked: Option<(PathBuf, File)>,
}

/// A [`Liveness`] that is renewed in the background until it is dropped.
pub(crate) struct Heartbeat {
    liveness: Liveness,
    _renewal: JoinSet<()>,
}

impl Heartbeat {
    pub fn id(&self) -> &str {
        &self.liveness.id
    }
}

impl Ledger {
    /// Starts a heartbeat. In PostgreSQL, it repeats the SQL `renewal` with the id and the time.
    pub(crate) fn heartbeat(&self, liveness: Liveness, renewal: &'static str) -> Heartbeat {
        let mut tasks = JoinSet::new();
        if self.is_shared() {
            tasks.spawn(self.clone().keep_renewing(liveness.id.clone(), renewal));
        }
        Heartbeat { liveness, _renewal: tasks }
    }

    async fn keep_renewing(self, id: String, renewal: &'static str) {
        loop {
            tokio::time::sleep(RENEW_EVERY).await;
            let id = id.as_str();
            let renew = |mut db: crate::ConnectionGuard| async move {
                let now = ledger_time(&mut db, Clock::system().now()).await?;
                Ok(sqlx::query(renewal).bind(id).bind(now.0).execute(&mut *db).await?)
            };
            let _ = self.with(renew).await;
        }
    }

    /// Whether the process behind a [`Heartbeat`] lives.
    pub(crate) fn is_alive(&self, id: &str, renewed: Timestamp, now: Timestamp) -> bool {
        match self.is_shared() {
            true => self.is_lock_held(id, renewed, now),
            false => !id.is_empty() && !self.has_ended(id),
        }
    }

    pub(crate) fn new_liveness(&self) -> Result<Liveness, Cause> {
        let id = files::random_id()?;
        if self.is_shared() {
            return Ok(Liveness { id, locked: None });
        }
        let path = self.holders().ok_or(Cause::InMemory)?.join(&id);
        let file = files::create_new_private(&path)?;
        // Where files cannot be locked, `has_ended` cannot lock them either, and returns false.
        let _ = file.try_lock();
        Ok(Liveness { id, locked: Some((path, file)) })
    }

    /// Whether a fleet's row shows a lock that has not expired, and whose holder is not known dead.
    pub(crate) fn is_lock_held(&self, holder: &str, renewed: Timestamp, now: Timestamp) -> bool {
        !holder.is_empty() && now - renewed <= LOCK_EXPIRES && !self.has_ended(holder)
    }

    /// Whether the process with this id is certainly gone.
    pub(crate) fn has_ended(&self, id: &str) -> bool {
        let (Some(holders), Ok(id)) = (self.holders(), u64::from_str_radix(id, 16)) else {
            return false;
        };
        let path = holders.join(format!("{id:016x}"));
        match File::open(&path) {
            Ok(file) if file.try_lock().is_ok() => {
                let _ = fs::remove_file(path);
                true
            }
            Ok(_) => false,
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        }
    }

    fn holders(&self) -> Option<PathBuf> {
        Some(self.database.location.file()?.with_added_extension("holders"))
    }
}

impl Drop for Liveness {
    fn drop(&mut self) {
        if let Some((path, _)) = &self.locked {
            let _ = fs::remove_file(path);
        }
    }
}
