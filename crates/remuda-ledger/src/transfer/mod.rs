//! Moving a ledger, and backing it up.
//!
//! Two live ledgers with one owner would each act on the other's resources, so a move has three
//! commits: the copy arrives but cannot be used, the source is marked `retired`, and the copy goes
//! live. A move that stops before the second leaves the source in use. Run again, it finishes.

mod copy;

use std::sync::Arc;
use std::time::Duration;

use remuda_core::{Clock, Owner, Timestamp};
use sqlx::AnyConnection;

use crate::database::{Database, begin_exclusive, begin_snapshot, is_postgres, ledger_time};
use crate::error::Cause;
use crate::schema::{self, Header, Standing};
use crate::{ConnectionGuard, Ledger, LedgerError, Location, files};
use copy::End;

const DEADLINE: Duration = Duration::from_secs(15 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transferred {
    pub owner: Owner,
    pub fleets: usize,
}

/// Moves a ledger that nothing is working on to an empty location, and closes the source for good.
pub async fn move_ledger(from: Location, to: Location) -> Result<Transferred, LedgerError> {
    let missing = LedgerError::new(&from, Cause::Other("there is none to move".to_owned()));
    let database = Database::connect_if_used(from).await?.ok_or(missing)?;
    let read = |mut db: ConnectionGuard| async move { schema::read_header(&mut db).await };
    let header = database.within(DEADLINE, read).await.map_err(|cause| database.error(cause))?;
    let Err(refusal) = header.owner_if_live() else {
        let source = Ledger::prepare(database).await?;
        let target = source.target(to).await?;
        let move_id = source.hand_over(&target).await?;
        return target.go_live(&move_id).await;
    };
    // Perhaps this very move was stopped before its last commit.
    let target = Database::connect_if_used(to).await?.map(Arc::new);
    let target = target.map(|database| Ledger { database, owner: header.owner });
    if let Some(target) = target.filter(|_| header.standing == Standing::Retired)
        && target.header().await?.is_some_and(|theirs| theirs.move_id == header.move_id)
    {
        return target.go_live(&header.move_id).await;
    }
    Err(database.error(refusal))
}

impl Ledger {
    /// Copies a consistent snapshot of the ledger, while others go on using it. The copy has the
    /// same owner, and is a ledger itself.
    pub async fn back_up(&self, to: Location) -> Result<Transferred, LedgerError> {
        let target = &self.target(to).await?;
        let move_id = &files::random_id().map_err(|cause| self.error(cause))?;
        let copy = |mut db: ConnectionGuard| async move {
            let mut transaction = begin_snapshot(&mut db).await?;
            allow_pauses(&mut transaction).await?;
            let copied = target.receive(End { ledger: self, db: &mut transaction }, move_id).await;
            transaction.commit().await?;
            Ok(copied)
        };
        self.with_long_deadline(copy).await??;
        target.go_live(move_id).await
    }

    /// Connects to the target of a transfer, which is not a ledger yet.
    async fn target(&self, to: Location) -> Result<Self, LedgerError> {
        let target = Self { database: Arc::new(Database::connect(to).await?), owner: self.owner };
        // Checked before any lock is taken, since both ends may be the same database.
        match target.header().await? {
            Some(header) if header.owner == self.owner && header.standing == Standing::Live => {
                Err(target.error(Cause::Other(
                    "it is the same ledger, or a copy of it. Name a new place".into(),
                )))
            }
            _ => Ok(target),
        }
    }

    /// Copies this ledger to `target` and marks it `retired`, with every writer locked out. Returns
    /// the move's id.
    async fn hand_over(&self, target: &Self) -> Result<String, LedgerError> {
        let work = |mut db: ConnectionGuard| async move {
            let mut transaction = begin_exclusive(&mut db).await?;
            lock_out_writers(&mut transaction).await?;
            schema::confirm(&mut transaction, self.owner).await?;
            self.refuse_if_busy(&mut transaction).await?;
            let move_id = files::random_id()?;
            let copied = target.receive(End { ledger: self, db: &mut transaction }, &move_id).await;
            if copied.is_ok() {
                // A frozen lock holder finds that it has lost the lock when it wakes.
                sqlx::query("UPDATE fleets SET holder = ''").execute(&mut *transaction).await?;
                self.set_standing(&mut transaction, Standing::Retired, &move_id, target).await?;
            }
            transaction.commit().await?;
            Ok(copied.map(|()| move_id))
        };
        let move_id = self.with_long_deadline(work).await??;
        let _ = self.checkpoint().await;
        Ok(move_id)
    }

    async fn refuse_if_busy(&self, db: &mut AnyConnection) -> Result<(), Cause> {
        let now = ledger_time(db, Clock::system().now()).await?;
        let query = sqlx::query_as("SELECT name, holder, renewed FROM fleets");
        let fleets: Vec<(String, String, i64)> = query.fetch_all(&mut *db).await?;
        let locked = fleets
            .into_iter()
            .find(|(_, holder, at)| self.is_lock_held(holder, Timestamp(*at), now));
        let running = self.runs(db).await?.into_iter().find(|run| !run.is_abandoned);
        match locked.map(|(name, ..)| name).or(running.map(|run| run.fleet)) {
            Some(fleet) => Err(Cause::Other(format!(
                "a command or a server is working on fleet `{fleet}`. Stop it, and move the \
                 ledger then; nothing was moved"
            ))),
            None => Ok(()),
        }
    }

    /// Receives a copy, which cannot be used until it goes live.
    async fn receive(&self, from: End<'_>, move_id: &str) -> Result<(), LedgerError> {
        let work = |mut db: ConnectionGuard| async move {
            if schema::header(&mut db).await?.is_none() {
                schema::use_write_ahead_log(&mut db).await?;
            }
            let mut transaction = begin_exclusive(&mut db).await?;
            schema::migrate(&mut transaction).await?;
            lock_out_writers(&mut transaction).await?;
            self.refuse_if_occupied(&mut transaction).await?;
            let source = from.ledger;
            let copied = copy::everything(from, End { ledger: self, db: &mut transaction }).await;
            if let Err(error) = copied {
                transaction.rollback().await?;
                return Ok(Err(error));
            }
            self.set_standing(&mut transaction, Standing::Arriving, move_id, source).await?;
            transaction.commit().await?;
            Ok(Ok(()))
        };
        self.with_long_deadline(work).await?
    }

    /// Refuses a target that is in use. An unused ledger may be replaced, and so may an unfinished
    /// copy of the same source.
    async fn refuse_if_occupied(&self, db: &mut AnyConnection) -> Result<(), Cause> {
        let header = schema::read_header(db).await?;
        let count = "SELECT (SELECT COUNT(*) FROM fleets) + (SELECT COUNT(*) FROM tokens)";
        let rows: i64 = sqlx::query_scalar(count).fetch_one(db).await?;
        match header.standing {
            Standing::Arriving if header.owner == self.owner => Ok(()),
            Standing::Live if rows == 0 => Ok(()),
            _ => Err(Cause::Other(
                "it already holds a ledger. Name a new file or an empty database; nothing was copied"
                    .to_owned(),
            )),
        }
    }

    async fn set_standing(
        &self,
        db: &mut AnyConnection,
        standing: Standing,
        move_id: &str,
        other_end: &Self,
    ) -> Result<(), Cause> {
        sqlx::query("UPDATE ledger SET owner = $1, standing = $2, move_id = $3, other_end = $4")
            .bind(self.owner.to_string())
            .bind(standing.as_str())
            .bind(move_id)
            .bind(other_end.database.location.to_string())
            .execute(db)
            .await?;
        Ok(())
    }

    async fn go_live(&self, move_id: &str) -> Result<Transferred, LedgerError> {
        let sql =
            "UPDATE ledger SET standing = 'live' WHERE standing = 'arriving' AND move_id = $1";
        self.execute(|| sqlx::query(sql).bind(move_id)).await?;
        self.ping().await?;
        self.checkpoint().await?;
        Ok(Transferred { owner: self.owner, fleets: self.fleet_names().await?.len() })
    }

    async fn header(&self) -> Result<Option<Header>, LedgerError> {
        self.with(|mut db| async move { schema::header(&mut db).await }).await
    }

    async fn with_long_deadline<T, Work: Future<Output = Result<T, Cause>>>(
        &self,
        work: impl FnOnce(ConnectionGuard) -> Work,
    ) -> Result<T, LedgerError> {
        self.database.once_within(DEADLINE, work).await.map_err(|cause| self.error(cause))
    }
}

/// Locks the tables in which every write that a move must not lose begins. In SQLite, the
/// transaction's own lock is enough.
async fn lock_out_writers(db: &mut AnyConnection) -> Result<(), Cause> {
    allow_pauses(db).await?;
    if is_postgres(db) {
        let lock = sqlx::raw_sql("LOCK TABLE fleets, runs, tokens, ssh_keys IN EXCLUSIVE MODE");
        lock.execute(db).await?;
    }
    Ok(())
}

/// Raises PostgreSQL's timeouts, since each end of a copy waits while the other works.
async fn allow_pauses(db: &mut AnyConnection) -> Result<(), Cause> {
    if is_postgres(db) {
        let settings = "SET LOCAL idle_in_transaction_session_timeout = '15min'; \
                        SET LOCAL statement_timeout = '15min'";
        sqlx::raw_sql(settings).execute(db).await?;
    }
    Ok(())
}
