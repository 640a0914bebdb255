//! Each fleet's events, numbered from 1 in the order of their commits. Old ones are pruned.

use std::time::Duration;

use remuda_core::{Event, Timestamp};
use serde::Deserialize;
use sqlx::{AnyConnection, AssertSqlSafe};

use crate::error::Cause;
use crate::rows::{ROWS_PER_STATEMENT, bulk_query, repeated};
use crate::{Ledger, LedgerError};

/// This many of a fleet's newest events are never pruned, however old.
const KEPT_COUNT: i64 = 10_000;
const DAY: u64 = 24 * 60 * 60;
/// No event this recent is pruned, so that a burst reaches the feed's readers.
const KEPT_FOR: Duration = Duration::from_secs(7 * DAY);
/// An event that a reader has not received stays longer, but not for ever: its webhook may have
/// been abandoned.
const KEPT_UNDELIVERED_FOR: Duration = Duration::from_secs(90 * DAY);
const PRUNE_EVERY: i64 = 1000;
/// The most events that one prune deletes: more than are added between two prunes, so that a
/// backlog shrinks, and few enough for a short write.
const PRUNE_AT_MOST: i64 = 5000;

impl Ledger {
    /// A fleet's last `limit` events, oldest first.
    pub async fn events(&self, fleet: &str, limit: u32) -> Result<Vec<Event>, LedgerError> {
        let sql = "SELECT body FROM events WHERE fleet = $1 ORDER BY sequence DESC LIMIT $2";
        self.with(|mut db| async move {
            let query = sqlx::query_scalar(sql).bind(fleet).bind(i64::from(limit));
            let bodies: Vec<String> = query.fetch_all(&mut *db).await?;
            bodies.iter().rev().map(|body| Ok(serde_json::from_str(body)?)).collect()
        })
        .await
    }
}

/// Appends events. The transaction must have written to the fleet's row, whose row lock keeps the
/// numbers in order.
pub(crate) async fn append(
    db: &mut AnyConnection,
    fleet: &str,
    events: &[Event],
) -> Result<(), Cause> {
    if events.is_empty() {
        return Ok(());
    }
    let last = sqlx::query_scalar("SELECT COALESCE(MAX(sequence), 0) FROM events WHERE fleet = $1");
    let last: i64 = last.bind(fleet).fetch_one(&mut *db).await?;
    let chunks = events.chunks(ROWS_PER_STATEMENT);
    for (last, chunk) in (last..).step_by(ROWS_PER_STATEMENT).zip(chunks) {
        let sql = format!(
            "INSERT INTO events (fleet, sequence, body) \
             SELECT ?, column1, column2 FROM (VALUES {}) AS appended",
            repeated("(?, ?)", chunk.len())
        );
        let mut query = bulk_query(db, sql).bind(fleet);
        for (sequence, event) in (last + 1..).zip(chunk) {
            query = query.bind(sequence).bind(serde_json::to_string(event)?);
        }
        query.execute(&mut *db).await?;
        let newest = last + chunk.len() as i64;
        if newest > KEPT_COUNT && newest / PRUNE_EVERY > last / PRUNE_EVERY {
            prune(db, fleet, newest - KEPT_COUNT, chunk[0].at).await?;
        }
    }
    Ok(())
}

/// Deletes the old events among those up to the sequence number `end`.
async fn prune(db: &mut AnyConnection, fleet: &str, end: i64, now: Timestamp) -> Result<(), Cause> {
    #[derive(Deserialize)]
    struct Dated {
        at: Timestamp,
    }
    // A burst of new events must not read thousands of old ones, only to find that none has
    // expired.
    let first =
        sqlx::query_scalar("SELECT body FROM events WHERE fleet = $1 ORDER BY sequence LIMIT 1");
    let first: String = first.bind(fleet).fetch_one(&mut *db).await?;
    if serde_json::from_str(&first).is_ok_and(|Dated { at }| (at..=at + KEPT_FOR).contains(&now)) {
        return Ok(());
    }
    // The event with the highest ordinal stays, since the feed counts on from it.
    let oldest: Vec<(i64, i64, String)> = sqlx::query_as(
        "SELECT sequence, ordinal, body FROM events WHERE fleet = $1 AND sequence <= $2 \
         AND (ordinal = 0 OR ordinal < (SELECT MAX(ordinal) FROM events)) \
         ORDER BY sequence LIMIT $3",
    )
    .bind(fleet)
    .bind(end)
    .bind(PRUNE_AT_MOST)
    .fetch_all(&mut *db)
    .await?;
    let slowest_reader = sqlx::query_scalar("SELECT ordinal FROM readers ORDER BY ordinal LIMIT 1");
    let delivered: Option<i64> = slowest_reader.fetch_optional(&mut *db).await?;
    let expired = oldest.into_iter().filter_map(|(sequence, ordinal, body)| {
        let is_awaited = delivered.is_some_and(|place| !(1..=place).contains(&ordinal));
        let kept_for = if is_awaited { KEPT_UNDELIVERED_FOR } else { KEPT_FOR };
        let Dated { at } = serde_json::from_str(&body).ok()?;
        (at + kept_for < now).then(|| sequence.to_string())
    });
    let expired = expired.collect::<Vec<_>>().join(", ");
    if !expired.is_empty() {
        let sql = format!("DELETE FROM events WHERE fleet = $1 AND sequence IN ({expired})");
        sqlx::query(AssertSqlSafe(sql)).bind(fleet).persistent(false).execute(db).await?;
    }
    Ok(())
}
