//! Copies all that a ledger holds from one open transaction to another.

use futures_util::TryStreamExt;
use remuda_core::state::FleetState;
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, AssertSqlSafe, Row};

use crate::error::Cause;
use crate::rows::{ROWS_PER_STATEMENT, bulk_query, repeated};
use crate::{Ledger, LedgerError};

/// A table, its columns, and the expressions that are read for them. A copy has no live lock or
/// run.
type Table = (&'static str, &'static str, &'static str);

fn tables() -> Vec<Table> {
    let whole = |name, columns| (name, columns, columns);
    let mut tables = vec![
        (
            "fleets",
            "name, goal, goal_version, state_version, holder, renewed",
            "name, goal, goal_version, state_version, CAST('' AS TEXT), renewed",
        ),
        ("runs", "fleet, runner, renewed", "fleet, CAST('' AS TEXT), renewed"),
        whole("events", "fleet, sequence, body, ordinal"),
        whole("readers", "name, ordinal, busy_until"),
        whole("views", "fleet, revision, goal_version, checked, due, memo, body"),
        whole(
            "operations",
            "fleet, version, created, finished, interrupted, request, ending, goal, report",
        ),
        (
            "queues",
            "fleet, version, is_active, is_short, ends_fleet, cancelled_through, holder, renewed",
            "fleet, version, is_active, is_short, ends_fleet, cancelled_through, CAST('' AS TEXT), renewed",
        ),
        whole("jobs", "id, task, fleet, version, is_open, body"),
        whole("tokens", "name, role, hash, created"),
    ];
    tables.extend(FleetState::TABLES.map(|name| whole(name, "fleet, id, body")));
    tables
}

/// One end of a copy. Its errors name its own ledger.
pub(super) struct End<'a> {
    pub ledger: &'a Ledger,
    pub db: &'a mut AnyConnection,
}

/// Replaces the contents of `to` with those of `from`.
pub(super) async fn everything(from: End<'_>, to: End<'_>) -> Result<(), LedgerError> {
    let (source, target) = (from.ledger, to.ledger);
    for name in tables()
        .into_iter()
        .map(|table| table.0)
        .chain(["ssh_keys", "pins", "files"])
        .collect::<Vec<_>>()
    {
        let clear = sqlx::query(AssertSqlSafe(format!("DELETE FROM {name}")));
        clear.execute(&mut *to.db).await.map_err(|cause| target.error(cause))?;
    }
    for (name, columns, read) in tables() {
        let select = sqlx::query(AssertSqlSafe(format!("SELECT {read} FROM {name}")));
        let mut chunks = select.fetch(&mut *from.db).try_chunks(ROWS_PER_STATEMENT);
        while let Some(rows) = chunks.try_next().await.map_err(|error| source.error(error.1))? {
            insert(to.db, name, columns, &rows).await.map_err(|cause| target.error(cause))?;
        }
    }
    let fleets = sqlx::query_scalar("SELECT name FROM fleets").fetch_all(&mut *from.db).await;
    let fleets: Vec<String> = fleets.map_err(|cause| source.error(cause))?;
    for fleet in &fleets {
        if let Some(key) = source.private_key(from.db, fleet).await.map_err(|e| source.error(e))? {
            target.store_private_key(to.db, fleet, &key).await.map_err(|e| target.error(e))?;
        }
        for (machine, pin) in
            source.export_pins(from.db, fleet).await.map_err(|e| source.error(e))?
        {
            target.import_pin(to.db, fleet, &machine, &pin).await.map_err(|e| target.error(e))?;
        }
    }
    let copied = source.files()?.copy_to(from.db, &target.files()?, to.db).await;
    copied.map_err(|cause| target.error(cause))
}

/// Inserts rows, in which every column must be a number or text.
async fn insert(
    db: &mut AnyConnection,
    table: &str,
    columns: &str,
    rows: &[AnyRow],
) -> Result<(), Cause> {
    let width = columns.split(',').count();
    let tuples = repeated(&format!("({})", repeated("?", width)), rows.len());
    let mut query = bulk_query(db, format!("INSERT INTO {table} ({columns}) VALUES {tuples}"));
    for row in rows {
        for column in 0..width {
            query = match row.try_get::<i64, _>(column) {
                Ok(number) => query.bind(number),
                Err(_) => query.bind(row.try_get::<String, _>(column)?),
            };
        }
    }
    query.execute(db).await?;
    Ok(())
}
