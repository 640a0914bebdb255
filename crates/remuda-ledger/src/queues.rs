//! Each fleet's queue of jobs. It is written by compare-and-swap, and needs no lock on the fleet.

use remuda_core::{Event, Timestamp};
use sqlx::{AnyConnection, AssertSqlSafe, Connection};

use crate::database::{BULK_DEADLINE, begin_snapshot, ledger_time};
use crate::error::Cause;
use crate::liveness::Liveness;
use crate::{ConnectionGuard, Ledger, LedgerError, events};

/// What a queue says of itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueHead {
    pub version: i64,
    /// Whether a job has not ended, or the fleet is still to be ended.
    pub is_active: bool,
    /// Whether a job waits for a node that has to be bought.
    pub is_short: bool,
    /// Whether the fleet is to go down once its jobs have ended.
    pub ends_fleet: bool,
    /// The newest job when the fleet last went down.
    pub cancelled_through: i64,
}

/// A job, or one of its tasks.
#[derive(Clone, Debug)]
pub struct JobRow {
    pub id: i64,
    pub task: Option<u32>,
    /// For a job: whether it is still read with its queue.
    pub is_open: bool,
    pub body: String,
}

/// The versions of a fleet's goal and state, to tell whether what was read of them still holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FleetVersions {
    pub goal: i64,
    pub state: i64,
}

/// One write to a queue.
pub struct QueueSwap<'a> {
    /// The head as it is to be, with the version that it was read at.
    pub head: QueueHead,
    /// The versions that the fleet must still have.
    pub fleet: Option<FleetVersions>,
    pub rows: &'a [JobRow],
    pub events: &'a [Event],
}

/// This process's claim to be the one that moves a queue on.
pub struct QueueLease {
    ledger: Ledger,
    fleet: String,
    liveness: Liveness,
}

const COLUMNS: &str = "SELECT id, task, is_open, body FROM jobs";

fn job_row((id, task, is_open, body): (i64, i64, i64, String)) -> JobRow {
    JobRow { id, task: task.try_into().ok(), is_open: is_open != 0, body }
}

impl Ledger {
    /// A queue's head, and its rows that were written after the version `since`. For 0, the rows of
    /// its open jobs.
    pub async fn queue(
        &self,
        fleet: &str,
        since: i64,
    ) -> Result<(QueueHead, FleetVersions, Vec<JobRow>), LedgerError> {
        let open = "AND id IN (SELECT id FROM jobs WHERE fleet = $1 AND task = -1 AND is_open = 1)";
        let open = if since == 0 { open } else { "" };
        let sql = &format!("{COLUMNS} WHERE fleet = $1 AND version > $2 {open} ORDER BY id, task");
        self.with(|mut db| async move {
            let mut transaction = begin_snapshot(&mut db).await?;
            let (head, versions) = read_head(&mut transaction, fleet).await?;
            let mut rows = Vec::new();
            if head.version > since {
                let query = sqlx::query_as(AssertSqlSafe(sql.as_str())).bind(fleet).bind(since);
                rows = query.fetch_all(&mut *transaction).await?;
            }
            transaction.commit().await?;
            Ok((head, versions, rows.into_iter().map(job_row).collect()))
        })
        .await
    }

    pub async fn queue_head(&self, fleet: &str) -> Result<QueueHead, LedgerError> {
        self.with(|mut db| async move { Ok(read_head(&mut db, fleet).await?.0) }).await
    }

    /// A job's own row, and then its tasks' if they are asked for. Empty if there is no such job.
    pub async fn job(&self, id: i64, with_tasks: bool) -> Result<Vec<JobRow>, LedgerError> {
        let sql = &format!("{COLUMNS} WHERE id = $1 AND task < $2 AND body <> '' ORDER BY task");
        self.with(|mut db| async move {
            let query = sqlx::query_as(AssertSqlSafe(sql.as_str())).bind(id);
            let query = query.bind(if with_tasks { i64::MAX } else { 0 });
            Ok(query.fetch_all(&mut *db).await?.into_iter().map(job_row).collect())
        })
        .await
    }

    /// The rows of the first `most` jobs after the id `after`, of one fleet or of all.
    pub async fn jobs(
        &self,
        fleet: Option<&str>,
        after: i64,
        most: u32,
    ) -> Result<Vec<JobRow>, LedgerError> {
        let sql = &format!(
            "{COLUMNS} WHERE id IN (SELECT id FROM jobs WHERE task = -1 AND body <> '' \
             AND ($1 = '' OR fleet = $1) AND id > $2 ORDER BY id LIMIT $3) ORDER BY id, task"
        );
        let read = |mut db: ConnectionGuard| async move {
            let query = sqlx::query_as(AssertSqlSafe(sql.as_str())).bind(fleet.unwrap_or_default());
            let rows = query.bind(after).bind(i64::from(most)).fetch_all(&mut *db).await?;
            Ok(rows.into_iter().map(job_row).collect())
        };
        self.database.within(BULK_DEADLINE, read).await.map_err(|cause| self.error(cause))
    }

    /// The id for a new job. Another fleet may take it first, and the swap then fails.
    pub async fn next_job_id(&self) -> Result<i64, LedgerError> {
        let query = || sqlx::query_scalar("SELECT COALESCE(MAX(id), 0) + 1 FROM jobs");
        self.with(|mut db| async move { Ok(query().fetch_one(&mut *db).await?) }).await
    }

    /// Writes to a queue, whose version then is one higher. Returns false if another change came
    /// first.
    pub async fn swap_queue(&self, fleet: &str, swap: &QueueSwap<'_>) -> Result<bool, LedgerError> {
        self.with(|mut db| async move {
            let mut transaction = db.begin().await?;
            if !write(&mut transaction, fleet, swap).await? {
                transaction.rollback().await?;
                return Ok(false);
            }
            events::append(&mut transaction, fleet, swap.events).await?;
            self.commit(transaction).await?;
            Ok(true)
        })
        .await
    }

    /// Forgets a job that has ended.
    pub async fn delete_job(&self, id: i64) -> Result<(), LedgerError> {
        self.with(|mut db| async move {
            let mut transaction = db.begin().await?;
            for sql in [
                "DELETE FROM jobs WHERE id = $1 AND task >= 0",
                "UPDATE jobs SET body = '', is_open = 0 WHERE id = $1",
            ] {
                sqlx::query(sql).bind(id).execute(&mut *transaction).await?;
            }
            self.commit(transaction).await
        })
        .await
    }

    /// A lease that has yet to be [taken](QueueLease::renew).
    pub fn queue_lease(&self, fleet: &str) -> Result<QueueLease, LedgerError> {
        let liveness = self.new_liveness().map_err(|cause| self.error(cause))?;
        Ok(QueueLease { ledger: self.clone(), fleet: fleet.to_owned(), liveness })
    }
}

async fn read_head(
    db: &mut AnyConnection,
    fleet: &str,
) -> Result<(QueueHead, FleetVersions), Cause> {
    let query = sqlx::query_as(
        "SELECT goal_version, state_version, COALESCE(version, 0), COALESCE(is_active, 0), \
         COALESCE(is_short, 0), COALESCE(ends_fleet, 0), COALESCE(cancelled_through, 0) \
         FROM fleets LEFT JOIN queues ON fleet = name WHERE name = $1",
    );
    let row: Option<(i64, i64, i64, i64, i64, i64, i64)> =
        query.bind(fleet).fetch_optional(db).await?;
    let (goal, state, version, active, short, ends, cancelled_through) = row.unwrap_or_default();
    let (is_active, is_short, ends_fleet) = (active != 0, short != 0, ends != 0);
    let head = QueueHead { version, is_active, is_short, ends_fleet, cancelled_through };
    Ok((head, FleetVersions { goal, state }))
}

async fn write(db: &mut AnyConnection, fleet: &str, swap: &QueueSwap<'_>) -> Result<bool, Cause> {
    // The write locks the fleet's row, so no teardown and no other event comes before the commit.
    let lock =
        "UPDATE fleets SET holder = holder WHERE name = $1 RETURNING goal_version, state_version";
    let (goal, state) = sqlx::query_as(lock).bind(fleet).fetch_one(&mut *db).await?;
    if swap.fleet.is_some_and(|expected| expected != FleetVersions { goal, state }) {
        return Ok(false);
    }
    let QueueHead { version, is_active, is_short, ends_fleet, .. } = swap.head;
    let head = sqlx::query(
        "INSERT INTO queues \
         (fleet, version, is_active, is_short, ends_fleet, cancelled_through, holder, renewed) \
         VALUES ($1, $2, $3, $4, $5, 0, '', 0) ON CONFLICT (fleet) DO UPDATE \
         SET version = $2, is_active = $3, is_short = $4, ends_fleet = $5 \
         WHERE queues.version = $2 - 1",
    );
    let flags = [is_active, is_short, ends_fleet].map(i64::from);
    let head = flags.into_iter().fold(head.bind(fleet).bind(version + 1), |it, flag| it.bind(flag));
    if head.execute(&mut *db).await?.rows_affected() != 1 {
        return Ok(false);
    }
    for JobRow { id, task, is_open, body } in swap.rows {
        let row = sqlx::query(
            "INSERT INTO jobs (id, task, fleet, version, is_open, body) \
             VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (id, task) DO UPDATE \
             SET version = $4, is_open = $5, body = $6 WHERE jobs.fleet = $3 AND jobs.body <> ''",
        );
        let row = row.bind(*id).bind(task.map_or(-1, i64::from)).bind(fleet).bind(version + 1);
        let row = row.bind(i64::from(*is_open)).bind(body.as_str());
        if row.execute(&mut *db).await?.rows_affected() != 1 {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Notes that a fleet goes down, so that its jobs do not go on if it comes up again. Returns false
/// if the queue no longer has the version `expected`.
pub(crate) async fn cancel_all(
    db: &mut AnyConnection,
    fleet: &str,
    expected: Option<i64>,
) -> Result<bool, Cause> {
    let query = sqlx::query_scalar(
        "UPDATE queues SET version = version + 1, ends_fleet = 0, is_short = 0, cancelled_through = \
         (SELECT COALESCE(MAX(id), 0) FROM jobs) WHERE fleet = $1 RETURNING version",
    );
    let version: Option<i64> = query.bind(fleet).fetch_optional(db).await?;
    Ok(expected.is_none_or(|expected| version == Some(expected + 1)))
}

impl QueueLease {
    /// Takes or renews the lease. Returns false if a live process has it.
    pub async fn renew(&self, now: Timestamp) -> Result<bool, LedgerError> {
        let Self { ledger, fleet, liveness } = self;
        let work = |mut db: ConnectionGuard| async move {
            let query = sqlx::query_as("SELECT holder, renewed FROM queues WHERE fleet = $1");
            let row: Option<(String, i64)> = query.bind(fleet).fetch_optional(&mut *db).await?;
            let Some((holder, renewed)) = row else { return Ok(false) };
            let time = ledger_time(&mut db, now).await?;
            if holder != liveness.id && ledger.is_lock_held(&holder, Timestamp(renewed), time) {
                return Ok(false);
            }
            let sql =
                "UPDATE queues SET holder = $2, renewed = $3 WHERE fleet = $1 AND holder = $4";
            let query = sqlx::query(sql).bind(fleet).bind(&liveness.id).bind(time.0).bind(holder);
            Ok(query.execute(&mut *db).await?.rows_affected() == 1)
        };
        ledger.with(work).await
    }

    /// Gives the lease up. A failure costs only time, as it expires.
    pub async fn release(self) {
        // Beside SQLite, the end of its liveness says so.
        if self.ledger.is_shared() {
            let sql = "UPDATE queues SET holder = '' WHERE fleet = $1 AND holder = $2";
            let query = || sqlx::query(sql).bind(&self.fleet).bind(&self.liveness.id);
            let _ = self.ledger.execute(query).await;
        }
    }
}
