//! Views: what the last pass over each fleet saw, and when the next is due. Only the lock holder
//! writes a view.

use remuda_core::store::{Store, StoreError};
use remuda_core::{Clock, Timestamp};
use sqlx::{AnyConnection, AssertSqlSafe, Connection};

use super::operations;
use crate::database::ledger_time;
use crate::error::Cause;
use crate::lock::{Lock, retry_while_unavailable};
use crate::runs::StoredRun;
use crate::{FleetStore, Ledger, LedgerError, RunStatus, schema};

/// Enough of a fleet to tell whether it needs a pass, and whether a copy of its view is current.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Overview {
    pub name: String,
    pub goal_version: i64,
    /// Rises with every commit.
    pub state_version: i64,
    /// Whether a live process has the fleet's lock.
    pub is_locked: bool,
    /// The `run` that has promised to bring it down.
    pub run: Option<RunStatus>,
    /// Rises with every new view.
    pub revision: i64,
    /// The goal version that the last pass began with, and when that pass ended.
    pub last_pass: Option<(i64, Timestamp)>,
    pub due: Timestamp,
    /// The newest operation that has not finished.
    pub pending: Option<i64>,
    /// Whether the operation that set the goal has been interrupted, and has not finished.
    pub is_interrupted: bool,
    /// Whether its queue has to be moved on.
    pub has_jobs: bool,
    /// Whether a job waits for a node that has to be bought.
    pub is_short: bool,
}

/// What a server stores at the end of a pass.
pub struct PassResult {
    pub goal_version: i64,
    pub at: Timestamp,
    pub due: Timestamp,
    /// The reconciler's state for the next pass, as JSON. It is stored in the `memo` column.
    pub pass_state: String,
    /// The new view. `None` if it has not changed.
    pub view: Option<String>,
    /// The version, the ending and the report of the operation that the pass has finished.
    pub operation: Option<(i64, String, String)>,
}

/// A fleet's lock that outlasts the engine's run, so that nobody starts another before the result
/// is stored. It must be [released](Self::release); dropping it does not update the fleet's row.
pub struct LockGuard {
    ledger: Ledger,
    fleet: String,
    lock: Lock,
}

impl Ledger {
    /// The overview of one fleet or of all, sorted by name.
    pub async fn overview(&self, fleet: Option<&str>) -> Result<Vec<Overview>, LedgerError> {
        let filter = if fleet.is_some() { "name = $1" } else { "$1 = ''" };
        let sql = &format!(
            "SELECT name, fleets.goal_version, COALESCE(revision, 0), \
             COALESCE(views.goal_version, 0), COALESCE(checked, 0), COALESCE(due, 0), \
             COALESCE(pending, 0), COALESCE(stopped, 0), COALESCE(is_active, 0), \
             COALESCE(is_short, 0), state_version, fleets.holder, fleets.renewed \
             FROM fleets LEFT JOIN queues ON queues.fleet = name \
             LEFT JOIN views ON views.fleet = name LEFT JOIN ( \
             SELECT fleet, MAX(version) AS pending, MAX(version * interrupted) AS stopped \
             FROM operations WHERE finished = 0 GROUP BY fleet) AS begun ON begun.fleet = name \
             WHERE {filter}"
        );
        type Row = (String, i64, i64, i64, i64, i64, i64, i64, i64, i64, i64, String, i64);
        let read = |mut db: crate::ConnectionGuard| async move {
            schema::confirm(&mut db, self.owner).await?;
            let query = sqlx::query_as(AssertSqlSafe(sql.as_str()));
            let rows: Vec<Row> = query.bind(fleet.unwrap_or_default()).fetch_all(&mut *db).await?;
            Ok((
                rows,
                self.runs(&mut db).await?,
                ledger_time(&mut db, Clock::system().now()).await?,
            ))
        };
        let (mut rows, runs, now) = self.with(read).await?;
        rows.sort_by(|one, other| one.0.cmp(&other.0));
        let overview = |row: Row| {
            let (name, goal_version, revision, passed, checked, due, pending, stopped, ..) = row;
            let (.., is_active, is_short, state_version, holder, renewed) = row;
            Overview {
                goal_version,
                state_version,
                is_locked: self.is_lock_held(&holder, Timestamp(renewed), now),
                run: runs.iter().find(|run| run.fleet == name).map(StoredRun::state),
                revision,
                last_pass: (passed != 0).then_some((passed, Timestamp(checked))),
                due: Timestamp(due),
                pending: (pending != 0).then_some(pending),
                is_interrupted: stopped == goal_version,
                has_jobs: is_active != 0,
                is_short: is_short != 0,
                name,
            }
        };
        Ok(rows.into_iter().map(overview).collect())
    }

    /// A fleet's stored view, which is empty until one is written.
    pub async fn view(&self, fleet: &str) -> Result<String, LedgerError> {
        self.read_view_column("SELECT body FROM views WHERE fleet = $1", fleet).await
    }

    /// The state that the last pass left for the next, which is empty before the first pass.
    pub async fn pass_state(&self, fleet: &str) -> Result<String, LedgerError> {
        self.read_view_column("SELECT memo FROM views WHERE fleet = $1", fleet).await
    }

    async fn read_view_column(
        &self,
        sql: &'static str,
        fleet: &str,
    ) -> Result<String, LedgerError> {
        let query = || sqlx::query_scalar(sql).bind(fleet);
        let text = self.with(|mut db| async move { Ok(query().fetch_optional(&mut *db).await?) });
        Ok(text.await?.unwrap_or_default())
    }

    /// Makes a fleet's next pass due now.
    pub async fn mark_due(&self, fleet: &str) -> Result<(), LedgerError> {
        self.execute(|| sqlx::query("UPDATE views SET due = 0 WHERE fleet = $1").bind(fleet)).await
    }

    /// Takes a fleet's lock for a pass, and returns it with a store that shares it. `None` if a
    /// live process has the lock.
    pub async fn lock_for_pass(
        &self,
        fleet: &str,
        now: Timestamp,
    ) -> Result<Option<(LockGuard, FleetStore)>, StoreError> {
        let mut store = self.fleet(fleet);
        if !store.try_lock(now).await? {
            return Ok(None);
        }
        let lock = store.lend_lock()?;
        Ok(Some((LockGuard { ledger: self.clone(), fleet: fleet.to_owned(), lock }, store)))
    }
}

impl LockGuard {
    /// Stores a view while the pass is still running.
    pub async fn publish(&self, view: &str) -> Result<(), LedgerError> {
        let work = |mut db: crate::ConnectionGuard| async move {
            let mut transaction = db.begin().await?;
            self.write_view(&mut transaction, Some(view)).await?;
            Ok(transaction.commit().await?)
        };
        self.ledger.with(work).await
    }

    pub async fn finish_pass(&self, result: &PassResult) -> Result<(), LedgerError> {
        let work = |mut db: crate::ConnectionGuard| async move {
            let mut transaction = db.begin().await?;
            self.write_view(&mut transaction, result.view.as_deref()).await?;
            sqlx::query(
                "UPDATE views SET goal_version = $2, checked = $3, due = $4, memo = $5 \
                 WHERE fleet = $1",
            )
            .bind(self.fleet.as_str())
            .bind(result.goal_version)
            .bind(result.at.0)
            .bind(result.due.0)
            .bind(result.pass_state.as_str())
            .execute(&mut *transaction)
            .await?;
            if let Some((version, ending, report)) = &result.operation {
                let finished = (*version, ending.as_str(), report.as_str());
                operations::finish(&mut transaction, &self.fleet, finished, result.at).await?;
            }
            Ok(transaction.commit().await?)
        };
        retry_while_unavailable(|| self.ledger.with(work)).await
    }

    pub async fn release(self) {
        self.lock.release().await;
    }

    /// Fences the transaction, creates the fleet's row in `views` if needed, and stores any `view`.
    async fn write_view(&self, db: &mut AnyConnection, view: Option<&str>) -> Result<(), Cause> {
        let fence = sqlx::query("UPDATE fleets SET holder = $2 WHERE name = $1 AND holder = $2");
        let fence = fence.bind(self.fleet.as_str()).bind(self.lock.id());
        if fence.execute(&mut *db).await?.rows_affected() != 1 {
            return Err(Cause::LockLost);
        }
        let query = sqlx::query(
            "INSERT INTO views (fleet, revision, goal_version, checked, due, memo, body) \
             VALUES ($1, 1, 0, 0, 0, '', $2) ON CONFLICT (fleet) \
             DO UPDATE SET revision = views.revision + 1, body = $2 WHERE $2 <> ''",
        );
        query.bind(self.fleet.as_str()).bind(view.unwrap_or_default()).execute(db).await?;
        Ok(())
    }
}
