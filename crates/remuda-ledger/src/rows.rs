//! Reads and writes a fleet's state, many rows to a statement.

use std::sync::LazyLock;

use remuda_core::state::{Change, FleetState};
use sqlx::{AnyConnection, AssertSqlSafe};

use crate::error::Cause;

/// Small, since SQLite's time to bind grows with the square of a statement's parameters.
pub(crate) const ROWS_PER_STATEMENT: usize = 64;

pub(crate) async fn load_state(
    connection: &mut AnyConnection,
    fleet: &str,
    tables: &[&str],
) -> Result<FleetState, Cause> {
    let mut state = FleetState::default();
    for table in tables {
        let sql = AssertSqlSafe(format!("SELECT id, body FROM {table} WHERE fleet = $1"));
        let rows: Vec<(String, String)> =
            sqlx::query_as(sql).bind(fleet).fetch_all(&mut *connection).await?;
        for (key, body) in rows {
            state.restore(table, &key, &body)?;
        }
    }
    Ok(state)
}

pub(crate) async fn write_changes(
    connection: &mut AnyConnection,
    fleet: &str,
    changes: &[Change],
) -> Result<(), Cause> {
    for table in FleetState::TABLES {
        let (written, removed): (Vec<_>, Vec<_>) =
            changes.iter().filter(|c| c.table == table).partition(|change| change.body.is_some());
        for chunk in written.chunks(ROWS_PER_STATEMENT) {
            let mut query = sqlx::query(AssertSqlSafe(format!(
                "INSERT INTO {table} (fleet, id, body) VALUES {} \
                 ON CONFLICT (fleet, id) DO UPDATE SET body = excluded.body",
                triples(chunk.len())
            )))
            .bind(fleet);
            for change in chunk {
                query = query.bind(change.key.as_str()).bind(change.body.as_deref());
            }
            query.execute(&mut *connection).await?;
        }
        for chunk in removed.chunks(ROWS_PER_STATEMENT) {
            let keys: Vec<_> = (0..chunk.len()).map(|row| format!("${}", row + 2)).collect();
            let sql =
                format!("DELETE FROM {table} WHERE fleet = $1 AND id IN ({})", keys.join(", "));
            let query = sqlx::query(AssertSqlSafe(sql)).bind(fleet);
            let query = chunk.iter().fold(query, |query, change| query.bind(change.key.as_str()));
            query.execute(&mut *connection).await?;
        }
    }
    Ok(())
}

/// `($1, $2, $3), ($1, $4, $5), ...`: the fleet, then two values of each row.
pub(crate) fn triples(rows: usize) -> String {
    static ALL: LazyLock<[String; ROWS_PER_STATEMENT]> = LazyLock::new(|| {
        std::array::from_fn(|row| format!("($1, ${}, ${})", 2 * row + 2, 2 * row + 3))
    });
    ALL[..rows].join(", ")
}
