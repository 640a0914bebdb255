//! Recognises a ledger, and brings it to this release's format.

use std::time::Duration;

use remuda_core::Owner;
use sqlx::AnyConnection;

use crate::database::{BULK_DEADLINE, Database, begin_exclusive, is_postgres};
use crate::error::Cause;

/// Format `n` is the result of the first `n` of these. A released one is never edited.
const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/1.sql"),
    include_str!("../migrations/2.sql"),
    include_str!("../migrations/3.sql"),
    include_str!("../migrations/4.sql"),
];
const FORMAT: i64 = MIGRATIONS.len() as i64;

/// The one row of the `ledger` table.
pub(crate) struct Header {
    format: i64,
    pub owner: Owner,
    pub standing: Standing,
    pub move_id: String,
    pub other_end: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    Live,
    Arriving,
    Retired,
}

impl Standing {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Live => "live",
            Self::Arriving => "arriving",
            Self::Retired => "retired",
        }
    }
}

impl Header {
    pub fn owner_if_live(&self) -> Result<Owner, Cause> {
        match self.standing {
            Standing::Live => Ok(self.owner),
            Standing::Arriving => Err(Cause::Arriving(self.other_end.clone())),
            Standing::Retired => Err(Cause::Retired(self.other_end.clone())),
        }
    }
}

/// Checks and migrates the ledger, and returns its owner. It writes nothing to a database that is
/// damaged, foreign, moved or too new.
pub(crate) async fn prepare(database: &Database) -> Result<Owner, Cause> {
    let work = |mut db: crate::ConnectionGuard| async move {
        check_integrity(&mut db).await?;
        if let Some(header) = header(&mut db).await? {
            let owner = header.owner_if_live()?;
            if header.format == FORMAT {
                return Ok(owner);
            }
        }
        use_write_ahead_log(&mut db).await?;
        let mut transaction = begin_exclusive(&mut db).await?;
        migrate(&mut transaction).await?;
        transaction.commit().await?;
        read_header(&mut db).await?.owner_if_live()
    };
    database.within(BULK_DEADLINE, work).await
}

/// Fails if the ledger has been moved, replaced or upgraded since it was opened.
pub(crate) async fn confirm(db: &mut AnyConnection, owner: Owner) -> Result<(), Cause> {
    match read_header(db).await?.owner_if_live()? == owner {
        true => Ok(()),
        false => Err(Cause::Replaced),
    }
}

pub(crate) async fn check_integrity(db: &mut AnyConnection) -> Result<(), Cause> {
    if is_postgres(db) {
        return Ok(());
    }
    let verdict: String = sqlx::query_scalar("PRAGMA quick_check(1)").fetch_one(db).await?;
    if verdict == "ok" { Ok(()) } else { Err(Cause::Damaged(verdict.replace('\n', " "))) }
}

/// The ledger's header. `None` for an empty database.
pub(crate) async fn header(db: &mut AnyConnection) -> Result<Option<Header>, Cause> {
    let listing = match is_postgres(db) {
        true => "SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema()",
        false => "SELECT name FROM sqlite_master WHERE type = 'table'",
    };
    let tables: Vec<String> = sqlx::query_scalar(listing).fetch_all(&mut *db).await?;
    if tables.is_empty() {
        return Ok(None);
    }
    if !["ledger", "fleets"].iter().all(|ours| tables.iter().any(|table| table == ours)) {
        return Err(Cause::Foreign);
    }
    read_header(db).await.map(Some)
}

/// Reads the header. Every format has these columns, so that an older release can say why it must
/// stop.
pub(crate) async fn read_header(db: &mut AnyConnection) -> Result<Header, Cause> {
    let (format, owner, standing, move_id, other_end): (i64, String, String, String, String) =
        sqlx::query_as("SELECT format, owner, standing, move_id, other_end FROM ledger")
            .fetch_one(db)
            .await?;
    let invalid = |what| Cause::Damaged(format!("its {what} is not valid"));
    match format {
        found if found > FORMAT => return Err(Cause::Newer { found, known: FORMAT }),
        ..1 => return Err(invalid("format")),
        _ => {}
    }
    let standing = [Standing::Live, Standing::Arriving, Standing::Retired]
        .into_iter()
        .find(|known| known.as_str() == standing)
        .ok_or_else(|| invalid("standing"))?;
    let owner = owner.parse().map_err(|_| invalid("owner id"))?;
    Ok(Header { format, owner, standing, move_id, other_end })
}

/// Turns on SQLite's write-ahead log. It retries, since SQLite does not wait for this lock, and two
/// processes may be creating the ledger at once.
pub(crate) async fn use_write_ahead_log(db: &mut AnyConnection) -> Result<(), Cause> {
    if is_postgres(db) {
        return Ok(());
    }
    let mut tries_left = 50;
    loop {
        match sqlx::raw_sql("PRAGMA journal_mode = WAL").execute(&mut *db).await {
            Ok(_) => return Ok(()),
            Err(error) if tries_left == 0 => return Err(error.into()),
            Err(_) => tries_left -= 1,
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Applies the missing migrations, within [`begin_exclusive`]. It reads the format again, since
/// another process may have migrated first.
pub(crate) async fn migrate(db: &mut AnyConnection) -> Result<(), Cause> {
    let found = header(db).await?.map_or(0, |header| header.format);
    for migration in &MIGRATIONS[found as usize..] {
        sqlx::raw_sql(*migration).execute(&mut *db).await?;
    }
    if found == 0 {
        sqlx::query("INSERT INTO ledger (format, owner) VALUES (0, $1)")
            .bind(Owner::from_bits(getrandom::u64()?).to_string())
            .execute(&mut *db)
            .await?;
    }
    sqlx::query("UPDATE ledger SET format = $1").bind(FORMAT).execute(db).await?;
    Ok(())
}
