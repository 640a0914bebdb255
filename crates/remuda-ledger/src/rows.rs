//! Reads and writes a fleet's state, many rows to a statement.

use remuda_core::state::{Change, FleetState};
use sqlx::any::AnyArguments;
use sqlx::query::Query;
use sqlx::{Any, AnyConnection, AssertSqlSafe};

use crate::database::is_postgres;
use crate::error::Cause;

pub(crate) const ROWS_PER_STATEMENT: usize = 256;
/// ASCII's record separator, which no JSON contains.
const SEPARATOR: char = '\x1e';

pub(crate) async fn load_state(
    connection: &mut AnyConnection,
    fleet: &str,
    tables: &[&str],
) -> Result<FleetState, Cause> {
    let mut state = FleetState::default();
    for table in tables {
        // A table comes as one value, since sqlx hands each of SQLite's rows to another thread.
        let sql = AssertSqlSafe(format!(
            "SELECT COALESCE(string_agg(id || '{SEPARATOR}' || body, '{SEPARATOR}'), '') \
             FROM {table} WHERE fleet = $1"
        ));
        let text: String = sqlx::query_scalar(sql).bind(fleet).fetch_one(&mut *connection).await?;
        let mut fields = text.split_terminator(SEPARATOR);
        while let Some(key) = fields.next() {
            state.restore(table, key, fields.next().unwrap_or_default())?;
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
            // Without the `WHERE`, SQLite would read the `ON` as a join's.
            let sql = format!(
                "INSERT INTO {table} (fleet, id, body) \
                 SELECT ?, column1, column2 FROM (VALUES {}) AS written WHERE true \
                 ON CONFLICT (fleet, id) DO UPDATE SET body = excluded.body",
                repeated("(?, ?)", chunk.len())
            );
            let query = bulk_query(connection, sql).bind(fleet);
            let query = chunk.iter().fold(query, |query, change| {
                query.bind(change.key.as_str()).bind(change.body.as_deref())
            });
            query.execute(&mut *connection).await?;
        }
        for chunk in removed.chunks(ROWS_PER_STATEMENT) {
            let keys = repeated("?", chunk.len());
            let sql = format!("DELETE FROM {table} WHERE fleet = ? AND id IN ({keys})");
            let query = bulk_query(connection, sql).bind(fleet);
            let query = chunk.iter().fold(query, |query, change| query.bind(change.key.as_str()));
            query.execute(&mut *connection).await?;
        }
    }
    Ok(())
}

pub(crate) fn repeated(item: &str, times: usize) -> String {
    vec![item; times].join(", ")
}

/// A statement with many parameters, each written as `?`. PostgreSQL needs them numbered. SQLite
/// takes numbered ones too, but its time to bind those grows with the square of their count.
pub(crate) fn bulk_query(db: &AnyConnection, mut sql: String) -> Query<'static, Any, AnyArguments> {
    if is_postgres(db) {
        let parts = (1..).zip(sql.split_inclusive('?'));
        sql = parts.map(|(number, part)| part.replace('?', &format!("${number}"))).collect();
    }
    sqlx::query(AssertSqlSafe(sql))
}
