//! The lock that makes one process a fleet's only writer.

use std::sync::Arc;
use std::time::Duration;

use remuda_core::state::Change;
use remuda_core::{Event, Timestamp};
use sqlx::Connection;

use crate::database::{DEADLINE, ledger_time};
use crate::error::Cause;
use crate::liveness::Liveness;
use crate::{Ledger, LedgerError, StoredGoal, Swap, events, rows};

/// How often a renewal writes to the database. Renewals in between only read.
pub(crate) const RENEW_EVERY: Duration = Duration::from_secs(4);
/// How long a lock holder retries an unavailable database, which is enough for a restart.
const RETRY_TIMEOUT: Duration = Duration::from_secs(12);
const RETRY_PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub(crate) struct Lock {
    ledger: Ledger,
    fleet: String,
    liveness: Arc<Liveness>,
    /// When the lock was last renewed, by this process's clock.
    renewed: Timestamp,
    /// The state version of the last commit that was tried.
    version: i64,
}

impl Lock {
    /// Takes a fleet's lock. `None` if a live process has it.
    pub async fn take(
        ledger: &Ledger,
        fleet: &str,
        now: Timestamp,
    ) -> Result<Option<Self>, LedgerError> {
        ledger
            .with(|mut db| async move {
                let (holder, renewed): (String, i64) =
                    sqlx::query_as("SELECT holder, renewed FROM fleets WHERE name = $1")
                        .bind(fleet)
                        .fetch_one(&mut *db)
                        .await?;
                let time = ledger_time(&mut db, now).await?;
                if ledger.is_lock_held(&holder, Timestamp(renewed), time) {
                    return Ok(None);
                }
                let liveness = Arc::new(ledger.new_liveness()?);
                let mut transaction = db.begin().await?;
                let version: Option<i64> = sqlx::query_scalar(
                    "UPDATE fleets SET holder = $2, renewed = $3 \
                     WHERE name = $1 AND holder = $4 AND renewed = $5 RETURNING state_version",
                )
                .bind(fleet)
                .bind(liveness.id.as_str())
                .bind(time.0)
                .bind(holder)
                .bind(renewed)
                .fetch_optional(&mut *transaction)
                .await?;
                ledger.commit(transaction).await?;
                let (ledger, fleet) = (ledger.clone(), fleet.to_owned());
                Ok(version.map(|version| Self { ledger, fleet, liveness, renewed: now, version }))
            })
            .await
    }

    pub fn id(&self) -> &str {
        &self.liveness.id
    }

    /// Renews the lock. Returns the goal, unless it still has the version `known`.
    pub async fn renew(
        &mut self,
        known: i64,
        now: Timestamp,
    ) -> Result<Option<StoredGoal>, LedgerError> {
        let is_due = now < self.renewed || now - self.renewed >= RENEW_EVERY;
        let goal =
            retry_while_unavailable(|| self.renew_once(known, is_due.then_some(now))).await?;
        if is_due {
            self.renewed = now;
        }
        Ok(goal)
    }

    async fn renew_once(
        &self,
        known: i64,
        due: Option<Timestamp>,
    ) -> Result<Option<StoredGoal>, LedgerError> {
        let work = |mut db: crate::ConnectionGuard| async move {
            if let Some(now) = due {
                let time = ledger_time(&mut db, now).await?;
                sqlx::query("UPDATE fleets SET renewed = $3 WHERE name = $1 AND holder = $2")
                    .bind(self.fleet.as_str())
                    .bind(self.id())
                    .bind(time.0)
                    .execute(&mut *db)
                    .await?;
            }
            let row: Option<(i64, String)> = sqlx::query_as(
                "SELECT goal_version, CASE WHEN goal_version = $3 THEN '' ELSE goal END \
                 FROM fleets WHERE name = $1 AND holder = $2",
            )
            .bind(self.fleet.as_str())
            .bind(self.id())
            .bind(known)
            .fetch_optional(&mut *db)
            .await?;
            match row.ok_or(Cause::LockLost)? {
                (version, _) if version == known => Ok(None),
                (version, goal) => {
                    Ok(Some(StoredGoal { goal: serde_json::from_str(&goal)?, version }))
                }
            }
        };
        self.ledger.with(work).await
    }

    pub async fn swap_goal(&self, swap: Swap<'_>) -> Result<Option<i64>, LedgerError> {
        retry_while_unavailable(|| self.ledger.swap_goal_as(Some(self.id()), swap)).await
    }

    pub async fn commit(
        &mut self,
        changes: &[Change],
        events: &[Event],
    ) -> Result<(), LedgerError> {
        self.version += 1;
        // Events are what makes a ledger grow, and nothing is decided by them.
        let is_short = self.ledger.database.file().is_some_and(|it| it.reserve.is_running_out());
        let events = if is_short { &[] } else { events };
        retry_while_unavailable(|| self.write(changes, events)).await
    }

    /// Writes one commit. It is safe to repeat after a lost answer, since the version shows whether
    /// it was made.
    async fn write(&self, changes: &[Change], events: &[Event]) -> Result<(), LedgerError> {
        let work = |mut db: crate::ConnectionGuard| async move {
            let mut transaction = db.begin().await?;
            // The fence. It also locks the row, so no takeover can come between it and the commit.
            let fenced = sqlx::query(
                "UPDATE fleets SET state_version = $3 \
                 WHERE name = $1 AND holder = $2 AND state_version < $3",
            )
            .bind(self.fleet.as_str())
            .bind(self.id())
            .bind(self.version)
            .execute(&mut *transaction)
            .await?;
            if fenced.rows_affected() == 1 {
                rows::write_changes(&mut transaction, &self.fleet, changes).await?;
                events::append(&mut transaction, &self.fleet, events).await?;
                return Ok(transaction.commit().await?);
            }
            transaction.rollback().await?;
            let ours = sqlx::query("SELECT name FROM fleets WHERE name = $1 AND holder = $2");
            let ours = ours.bind(self.fleet.as_str()).bind(self.id());
            ours.fetch_optional(&mut *db).await?.map(drop).ok_or(Cause::LockLost)
        };
        let deadline = DEADLINE + Duration::from_millis((changes.len() + events.len()) as u64);
        self.ledger.database.within(deadline, work).await.map_err(|cause| self.ledger.error(cause))
    }

    /// Releases the lock. A failure costs only time: the lock ends with its [`Liveness`], or
    /// expires.
    pub async fn release(self) {
        let sql = "UPDATE fleets SET holder = '' WHERE name = $1 AND holder = $2";
        let query = || sqlx::query(sql).bind(self.fleet.as_str()).bind(self.id());
        let _ = self.ledger.execute(query).await;
    }
}

/// Retries while the database is unavailable. Giving up at once would lose the answers to the cloud
/// calls in flight, and leave each of those calls in doubt.
pub(crate) async fn retry_while_unavailable<T, Attempt: Future<Output = Result<T, LedgerError>>>(
    attempt: impl Fn() -> Attempt,
) -> Result<T, LedgerError> {
    let began = tokio::time::Instant::now();
    loop {
        match attempt().await {
            Err(error) if error.is_unavailable() && began.elapsed() < RETRY_TIMEOUT => {}
            result => return result,
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}
