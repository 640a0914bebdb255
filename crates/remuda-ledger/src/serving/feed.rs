//! The feed: the events of all fleets in one order, so that one number is a reader's position.
//!
//! Fleets commit concurrently, so a number that was assigned with its event could appear after a
//! higher one. Events are therefore numbered after their commit, by one reader at a time.

use std::time::Duration;

use remuda_core::{Event, Timestamp};
use sqlx::{AnyConnection, AssertSqlSafe};

use crate::database::{BULK_DEADLINE, begin_exclusive, ledger_time};
use crate::error::Cause;
use crate::{ConnectionGuard, Ledger, LedgerError};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FeedEntry {
    pub ordinal: i64,
    pub fleet: String,
    pub event: Event,
}

/// Which events to read.
#[derive(Clone, Copy, Debug, Default)]
pub struct FeedQuery<'a> {
    pub fleet: Option<&'a str>,
    pub node: Option<&'a str>,
    /// The ordinal to start after, in the order of reading.
    pub after: Option<i64>,
    pub newest_first: bool,
    pub limit: u32,
}

impl Ledger {
    /// Numbers the events that are new, and returns the highest number.
    pub async fn advance_feed(&self) -> Result<i64, LedgerError> {
        let work = |mut db: ConnectionGuard| async move {
            if let (last, 0) = extent(&mut db).await? {
                return Ok(last);
            }
            let mut transaction = begin_exclusive(&mut db).await?;
            let (last, _) = extent(&mut transaction).await?;
            let numbered = sqlx::query(
                "UPDATE events SET ordinal = $1 + fresh.place FROM ( \
                 SELECT fleet, sequence, ROW_NUMBER() OVER (ORDER BY fleet, sequence) AS place \
                 FROM events WHERE ordinal = 0) AS fresh \
                 WHERE events.fleet = fresh.fleet AND events.sequence = fresh.sequence",
            );
            let count = numbered.bind(last).execute(&mut *transaction).await?.rows_affected();
            self.commit(transaction).await?;
            Ok(last + count as i64)
        };
        self.database.within(BULK_DEADLINE, work).await.map_err(|cause| self.error(cause))
    }

    /// Reads events, among those that [`advance_feed`](Self::advance_feed) has numbered.
    pub async fn feed(&self, selection: FeedQuery<'_>) -> Result<Vec<FeedEntry>, LedgerError> {
        let (range, start) = match selection.newest_first {
            true => ("ordinal > 0 AND ordinal < $3 ORDER BY ordinal DESC", i64::MAX),
            false => ("ordinal > 0 AND ordinal > $3 ORDER BY ordinal", 0),
        };
        let fleet = if selection.fleet.is_some() { "fleet = $1" } else { "$1 = ''" };
        let sql = &format!(
            "SELECT ordinal, fleet, body FROM events \
             WHERE {fleet} AND body LIKE $2 ESCAPE '!' AND {range} LIMIT $4"
        );
        self.with(|mut db| async move {
            let rows: Vec<(i64, String, String)> = sqlx::query_as(AssertSqlSafe(sql.as_str()))
                .bind(selection.fleet.unwrap_or_default())
                .bind(selection.node.map_or_else(|| Ok("%".to_owned()), about_node)?)
                .bind(selection.after.unwrap_or(start))
                .bind(i64::from(selection.limit))
                .fetch_all(&mut *db)
                .await?;
            let parse = |(ordinal, fleet, body): (i64, String, String)| {
                Ok(FeedEntry { ordinal, fleet, event: serde_json::from_str(&body)? })
            };
            rows.into_iter().map(parse).collect()
        })
        .await
    }

    /// Adds a reader that starts after `ordinal`, unless it exists.
    pub async fn add_reader(&self, name: &str, ordinal: i64) -> Result<(), LedgerError> {
        let sql = "INSERT INTO readers (name, ordinal, busy_until) VALUES ($1, $2, 0) \
                   ON CONFLICT (name) DO NOTHING";
        self.execute(|| sqlx::query(sql).bind(name).bind(ordinal)).await
    }

    /// Claims a reader for `span`, or until it is moved, and returns its position. `None` if it has
    /// reached `last`, or another process has claimed it.
    pub async fn claim_reader(
        &self,
        name: &str,
        last: i64,
        span: Duration,
        now: Timestamp,
    ) -> Result<Option<i64>, LedgerError> {
        self.with(|mut db| async move {
            let now = ledger_time(&mut db, now).await?;
            let claim = sqlx::query_scalar(
                "UPDATE readers SET busy_until = $4 \
                 WHERE name = $1 AND ordinal < $2 AND busy_until <= $3 RETURNING ordinal",
            );
            let claim = claim.bind(name).bind(last).bind(now.0).bind((now + span).0);
            Ok(claim.fetch_all(&mut *db).await?.pop())
        })
        .await
    }

    /// Sets a reader's position and ends its claim. A reader never moves back.
    pub async fn move_reader(&self, name: &str, ordinal: i64) -> Result<(), LedgerError> {
        let sql =
            "UPDATE readers SET ordinal = $2, busy_until = 0 WHERE name = $1 AND ordinal <= $2";
        self.execute(|| sqlx::query(sql).bind(name).bind(ordinal)).await
    }
}

/// The highest ordinal, and how many events have none.
async fn extent(db: &mut AnyConnection) -> Result<(i64, i64), Cause> {
    let query = sqlx::query_as(
        "SELECT (SELECT COALESCE(MAX(ordinal), 0) FROM events), \
         (SELECT COUNT(*) FROM events WHERE ordinal = 0)",
    );
    Ok(query.fetch_one(db).await?)
}

/// A `LIKE` pattern for the JSON of a node's events. A message cannot match it, as its quotes are
/// escaped.
fn about_node(node: &str) -> Result<String, serde_json::Error> {
    let name =
        serde_json::to_string(node)?.replace('!', "!!").replace('%', "!%").replace('_', "!_");
    Ok(format!("%\"node\":{name}%"))
}
