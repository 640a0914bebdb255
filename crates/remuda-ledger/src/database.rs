//! Connections, deadlines, and the little that differs between SQLite and PostgreSQL.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use futures_util::future::BoxFuture;
use remuda_core::Timestamp;
use secrecy::ExposeSecret;
use sqlx::{Any, AnyConnection, Connection, Transaction};
use tokio::sync::{OwnedMutexGuard, Semaphore};
use tokio::time::timeout;

use crate::error::{Cause, LedgerError};
use crate::location::{Location, LocationKind, Postgres};
use crate::sqlite::{self, LedgerFile};
use crate::{files, schema};

/// The deadline of one PostgreSQL call, including the wait for a connection.
pub(crate) const DEADLINE: Duration = Duration::from_secs(12);
/// The deadline of a call that reads or writes a fleet's whole state.
pub(crate) const BULK_DEADLINE: Duration = Duration::from_secs(60);
const PING_DEADLINE: Duration = Duration::from_secs(3);
const CONNECT_DEADLINE: Duration = Duration::from_secs(8);
const MOST_CONNECTIONS: usize = 8;

/// A process that freezes in a transaction must lose its row locks well before it loses its fleet's
/// lock, and an intent must be on disk before its create is sent, whatever the server's defaults
/// are.
const POSTGRES_SETTINGS: &str = "\
    SET idle_in_transaction_session_timeout = '8s'; \
    SET statement_timeout = '60s'; \
    SET default_transaction_isolation = 'read committed'; \
    SET application_name = 'remuda'; \
    SELECT set_config('synchronous_commit', 'on', false) \
    WHERE current_setting('synchronous_commit') = 'off'";

pub(crate) type ConnectionGuard = OwnedMutexGuard<AnyConnection>;
pub(crate) type SharedConnection = Arc<tokio::sync::Mutex<AnyConnection>>;

/// See [`Ledger::guard_calls`](crate::Ledger::guard_calls).
pub type CallGuard = Box<dyn Fn() -> BoxFuture<'static, Box<dyn Send>> + Send + Sync>;

type BoxedWork<'a, T> =
    Box<dyn Fn(ConnectionGuard) -> BoxFuture<'a, Result<T, Cause>> + Send + Sync + 'a>;

pub(crate) struct Database {
    pub location: Location,
    connections: Connections,
    pub guard: OnceLock<CallGuard>,
}

enum Connections {
    Memory(SharedConnection),
    File(LedgerFile),
    Postgres(Pool),
}

/// A connection pool that closes any connection whose call did not succeed. sqlx's own pool tests a
/// returned connection with no deadline, so a network that drops packets would use up its
/// connections for good.
struct Pool {
    server: Postgres,
    idle: Mutex<Vec<SharedConnection>>,
    permits: Semaphore,
    /// Signing in is costly for both sides, so a burst opens one connection at a time.
    dialling: tokio::sync::Mutex<()>,
}

impl Database {
    /// Connects to the database. A missing SQLite file is created, and left empty.
    pub async fn connect(mut location: Location) -> Result<Self, LedgerError> {
        sqlx::any::install_default_drivers();
        if let LocationKind::File(path) = &mut location.0 {
            match files::create_private(path) {
                Ok(real) => *path = real,
                Err(error) => return Err(LedgerError::new(&location, error.into())),
            }
        }
        let connections = Connections::open(&location.0).await;
        let connections = connections.map_err(|cause| LedgerError::new(&location, cause))?;
        Ok(Self { location, connections, guard: OnceLock::new() })
    }

    /// Connects without creating anything. `None` if there is no file, or the database is empty.
    pub async fn connect_if_used(location: Location) -> Result<Option<Self>, LedgerError> {
        if location.file().is_some_and(|path| matches!(path.try_exists(), Ok(false))) {
            return Ok(None);
        }
        let database = Self::connect(location).await?;
        let header =
            database.within(DEADLINE, |mut db| async move { schema::header(&mut db).await });
        let header = header.await.map_err(|cause| database.error(cause))?;
        Ok(header.map(|_| database))
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self.connections, Connections::Postgres(_))
    }

    pub fn file(&self) -> Option<&LedgerFile> {
        match &self.connections {
            Connections::File(file) => Some(file),
            _ => None,
        }
    }

    /// Runs `work` on a connection, within `deadline`. `work` runs again if it finds the disk full
    /// and room can be made, so it must be one transaction, or safe to repeat.
    pub fn within<'a, T: Send + 'a, Work: Future<Output = Result<T, Cause>> + Send + 'a>(
        &'a self,
        deadline: Duration,
        work: impl Fn(ConnectionGuard) -> Work + Send + Sync + 'a,
    ) -> BoxFuture<'a, Result<T, Cause>> {
        Box::pin(self.run(deadline, Box::new(move |db| Box::pin(work(db)))))
    }

    /// `work` is boxed, so that this is not compiled again for every query.
    async fn run<T>(&self, deadline: Duration, work: BoxedWork<'_, T>) -> Result<T, Cause> {
        let _guard = match self.guard.get() {
            Some(guard) => Some(guard().await),
            None => None,
        };
        match self.file() {
            Some(file) => file.run(work).await,
            None => self.once_within(deadline, work).await,
        }
    }

    /// Runs `work` once. SQLite ignores `deadline`: it is in this process, and gives up on a lock
    /// by itself.
    pub async fn once_within<T, Work: Future<Output = Result<T, Cause>>>(
        &self,
        deadline: Duration,
        work: impl FnOnce(ConnectionGuard) -> Work,
    ) -> Result<T, Cause> {
        match &self.connections {
            Connections::Memory(only) => work(Arc::clone(only).lock_owned().await).await,
            Connections::File(file) => file.run_once(work).await,
            Connections::Postgres(pool) => {
                with_deadline(deadline, async {
                    let _permit = pool.permits.acquire().await;
                    let connection = pool.take().await?;
                    let result = work(Arc::clone(&connection).lock_owned().await).await?;
                    pool.idle().push(connection);
                    Ok(result)
                })
                .await
            }
        }
    }

    pub fn error(&self, cause: Cause) -> LedgerError {
        LedgerError::new(&self.location, cause)
    }
}

impl Connections {
    async fn open(kind: &LocationKind) -> Result<Self, Cause> {
        Ok(match kind {
            LocationKind::Memory => {
                Self::Memory(Arc::new(set_up("sqlite::memory:", sqlite::SETTINGS).await?.into()))
            }
            LocationKind::File(path) => Self::File(LedgerFile::open(path).await?),
            LocationKind::Postgres(server) => Self::Postgres(Pool {
                idle: Mutex::new(vec![dial(server).await?]),
                server: server.clone(),
                permits: Semaphore::new(MOST_CONNECTIONS),
                dialling: Default::default(),
            }),
        })
    }
}

impl Pool {
    async fn take(&self) -> Result<SharedConnection, Cause> {
        if let Some(idle) = self.reuse().await {
            return Ok(idle);
        }
        let _guard = self.dialling.lock().await;
        match self.reuse().await {
            Some(idle) => Ok(idle),
            None => dial(&self.server).await,
        }
    }

    async fn reuse(&self) -> Option<SharedConnection> {
        let idle = self.idle().pop()?;
        if with_deadline(PING_DEADLINE, async { Ok(idle.lock().await.ping().await?) })
            .await
            .is_err()
        {
            // Whatever broke this connection has most likely broken the others.
            self.idle().clear();
            return None;
        }
        Some(idle)
    }

    fn idle(&self) -> std::sync::MutexGuard<'_, Vec<SharedConnection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn dial(server: &Postgres) -> Result<SharedConnection, Cause> {
    let connecting = set_up(server.url.expose_secret(), POSTGRES_SETTINGS);
    Ok(Arc::new(with_deadline(CONNECT_DEADLINE, connecting).await?.into()))
}

pub(crate) async fn set_up(url: &str, settings: &'static str) -> Result<AnyConnection, Cause> {
    let mut connection = AnyConnection::connect(url).await?;
    sqlx::raw_sql(settings).execute(&mut connection).await?;
    Ok(connection)
}

async fn with_deadline<T>(
    deadline: Duration,
    work: impl Future<Output = Result<T, Cause>>,
) -> Result<T, Cause> {
    let timed_out = |_| Cause::Unavailable(format!("no answer within {} s", deadline.as_secs()));
    timeout(deadline, work).await.map_err(timed_out)?
}

pub(crate) fn is_postgres(connection: &AnyConnection) -> bool {
    connection.backend_name() == "PostgreSQL"
}

/// Begins a read-only transaction that sees one consistent snapshot.
pub(crate) async fn begin_snapshot(db: &mut AnyConnection) -> Result<Transaction<'_, Any>, Cause> {
    Ok(match is_postgres(db) {
        true => db.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?,
        false => db.begin().await?,
    })
}

/// Begins a transaction that excludes every other one begun by this function.
pub(crate) async fn begin_exclusive(db: &mut AnyConnection) -> Result<Transaction<'_, Any>, Cause> {
    if !is_postgres(db) {
        return Ok(db.begin_with("BEGIN IMMEDIATE").await?);
    }
    let mut transaction = db.begin().await?;
    let lock = "SELECT 1 FROM pg_advisory_xact_lock(hashtext('remuda ' || current_schema()))";
    sqlx::raw_sql(lock).execute(&mut *transaction).await?;
    Ok(transaction)
}

/// The time by which locks and heartbeats are dated and expire. Computers that share a database
/// disagree about the time, so in PostgreSQL it is the database's.
pub(crate) async fn ledger_time(
    db: &mut AnyConnection,
    ours: Timestamp,
) -> Result<Timestamp, Cause> {
    if !is_postgres(db) {
        return Ok(ours);
    }
    let now = sqlx::query_scalar("SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint");
    Ok(Timestamp(now.fetch_one(db).await?))
}
