//! Tells whether the process behind a hold, a run or a keeper is still alive.
//!
//! Beside a SQLite ledger, a process keeps a file locked, and the kernel unlocks it however the
//! process ends. This only spares the next command the wait for the hold to expire: the `holder`
//! column decides who writes. In PostgreSQL, silence is the only sign.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use remuda_core::store::LOCK_EXPIRES;
use remuda_core::{Clock, Timestamp};
use tokio::task::JoinSet;

use crate::database::hold_clock;
use crate::error::Cause;
use crate::hold::RENEW_EVERY;
use crate::{Ledger, files};

pub(crate) struct Presence {
    pub id: String,
    locked: Option<(PathBuf, File)>,
}

/// A presence that lasts without its owner's attention, until it is dropped.
pub(crate) struct Heartbeat {
    presence: Presence,
    _renewal: JoinSet<()>,
}

impl Heartbeat {
    pub fn id(&self) -> &str {
        &self.presence.id
    }
}

impl Ledger {
    /// In PostgreSQL, repeats `renewal` with the presence's id and the time.
    pub(crate) fn heartbeat(&self, presence: Presence, renewal: &'static str) -> Heartbeat {
        let mut tasks = JoinSet::new();
        if self.is_shared() {
            tasks.spawn(self.clone().keep_renewing(presence.id.clone(), renewal));
        }
        Heartbeat { presence, _renewal: tasks }
    }

    async fn keep_renewing(self, id: String, renewal: &'static str) {
        loop {
            tokio::time::sleep(RENEW_EVERY).await;
            let id = id.as_str();
            let renew = |mut db: crate::Lent| async move {
                let now = hold_clock(&mut db, Clock::system().now()).await?;
                Ok(sqlx::query(renewal).bind(id).bind(now.0).execute(&mut *db).await?)
            };
            let _ = self.with(renew).await;
        }
    }

    /// Whether the process behind a [`Heartbeat`] lives.
    pub(crate) fn is_alive(&self, id: &str, renewed: Timestamp, now: Timestamp) -> bool {
        match self.is_shared() {
            true => self.holds(id, renewed, now),
            false => !id.is_empty() && !self.has_ended(id),
        }
    }

    pub(crate) fn announce(&self) -> Result<Presence, Cause> {
        let id = files::random_id()?;
        if self.is_shared() {
            return Ok(Presence { id, locked: None });
        }
        let path = self.holders().ok_or(Cause::InMemory)?.join(&id);
        let file = files::create_new_private(&path)?;
        // Where files cannot be locked, `has_ended` cannot lock them either, and says no.
        let _ = file.try_lock();
        Ok(Presence { id, locked: Some((path, file)) })
    }

    /// Whether a fleet's row shows a hold that must be respected.
    pub(crate) fn holds(&self, holder: &str, renewed: Timestamp, now: Timestamp) -> bool {
        !holder.is_empty() && now - renewed <= LOCK_EXPIRES && !self.has_ended(holder)
    }

    /// True only if the process is certainly gone.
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

impl Drop for Presence {
    fn drop(&mut self) {
        if let Some((path, _)) = &self.locked {
            let _ = fs::remove_file(path);
        }
    }
}
