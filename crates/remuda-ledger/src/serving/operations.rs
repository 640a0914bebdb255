//! Operations: API requests whose progress a client can follow. Each is identified by its fleet and
//! the goal version that it made.

use std::time::Duration;

use remuda_core::Timestamp;
use remuda_core::state::Goal;
use sqlx::{AnyConnection, AssertSqlSafe};

use crate::error::Cause;
use crate::{Ledger, LedgerError};

/// How long a finished operation can still be read.
const KEPT_FOR: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredOperation {
    pub fleet: String,
    pub version: i64,
    pub created: Timestamp,
    pub finished: Option<Timestamp>,
    pub request: String,
    /// `ending` and `report` are empty until the operation has finished.
    pub ending: String,
    pub report: String,
}

/// An operation that waits to be applied.
#[derive(Clone, Debug)]
pub struct PendingOperation {
    pub version: i64,
    pub goal: Goal,
    pub request: String,
}

type Row = (String, i64, i64, i64, String, String, String);

impl StoredOperation {
    fn from_row((fleet, version, created, finished, request, ending, report): Row) -> Self {
        let (created, finished) =
            (Timestamp(created), (finished != 0).then_some(Timestamp(finished)));
        Self { fleet, version, created, finished, request, ending, report }
    }
}

impl Ledger {
    pub async fn operation(
        &self,
        fleet: &str,
        version: i64,
    ) -> Result<Option<StoredOperation>, LedgerError> {
        let sql = "SELECT fleet, version, created, finished, request, ending, report \
                   FROM operations WHERE fleet = $1 AND version = $2";
        let query = || sqlx::query_as(sql).bind(fleet).bind(version);
        let row = self.with(|mut db| async move { Ok(query().fetch_optional(&mut *db).await?) });
        Ok(row.await?.map(StoredOperation::from_row))
    }

    /// Lists operations, newest first and without their reports.
    pub async fn operations(
        &self,
        fleet: Option<&str>,
        skip: i64,
        limit: u32,
    ) -> Result<Vec<StoredOperation>, LedgerError> {
        let filter = if fleet.is_some() { "fleet = $1" } else { "$1 = ''" };
        let sql = &format!(
            "SELECT fleet, version, created, finished, request, ending, CAST('' AS TEXT) \
             FROM operations WHERE {filter} ORDER BY created DESC, fleet, version DESC \
             LIMIT $2 OFFSET $3"
        );
        let rows = self.with(|mut db| async move {
            let query = sqlx::query_as(AssertSqlSafe(sql.as_str())).bind(fleet.unwrap_or_default());
            Ok(query.bind(i64::from(limit)).bind(skip).fetch_all(&mut *db).await?)
        });
        Ok(rows.await?.into_iter().map(StoredOperation::from_row).collect())
    }

    /// The oldest of a fleet's operations that have not finished.
    pub async fn next_operation(
        &self,
        fleet: &str,
    ) -> Result<Option<PendingOperation>, LedgerError> {
        self.with(|mut db| async move {
            let query = sqlx::query_as(
                "SELECT version, goal, request FROM operations \
                 WHERE fleet = $1 AND finished = 0 ORDER BY version LIMIT 1",
            );
            let row: Option<(i64, String, String)> =
                query.bind(fleet).fetch_optional(&mut *db).await?;
            let Some((version, goal, request)) = row else { return Ok(None) };
            Ok(Some(PendingOperation { version, goal: serde_json::from_str(&goal)?, request }))
        })
        .await
    }

    pub async fn interrupt_operation(&self, fleet: &str, version: i64) -> Result<(), LedgerError> {
        let sql = "UPDATE operations SET interrupted = 1 WHERE fleet = $1 AND version = $2";
        self.execute(|| sqlx::query(sql).bind(fleet).bind(version)).await
    }
}

/// Stores an operation in the same transaction as its goal, so that it is on record whichever
/// process has the fleet's lock.
pub(crate) async fn begin_operation(
    db: &mut AnyConnection,
    fleet: &str,
    (version, goal, request): (i64, &str, &str),
    now: Timestamp,
) -> Result<(), Cause> {
    let query = sqlx::query(
        "INSERT INTO operations \
         (fleet, version, created, finished, interrupted, request, ending, goal, report) \
         VALUES ($1, $2, $3, 0, 0, $4, '', $5, '')",
    );
    query.bind(fleet).bind(version).bind(now.0).bind(request).bind(goal).execute(db).await?;
    Ok(())
}

/// Marks an operation finished, and deletes the fleet's operations that ended long ago.
pub(super) async fn finish(
    db: &mut AnyConnection,
    fleet: &str,
    (version, ending, report): (i64, &str, &str),
    now: Timestamp,
) -> Result<(), Cause> {
    let query = sqlx::query(
        "UPDATE operations SET finished = $3, ending = $4, report = $5, goal = '' \
         WHERE fleet = $1 AND version = $2",
    );
    query.bind(fleet).bind(version).bind(now.0).bind(ending).bind(report).execute(&mut *db).await?;
    let old = sqlx::query("DELETE FROM operations WHERE fleet = $1 AND finished BETWEEN 1 AND $2");
    old.bind(fleet).bind(now.0 - KEPT_FOR.as_millis() as i64).execute(db).await?;
    Ok(())
}
