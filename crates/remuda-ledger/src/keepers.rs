//! Which processes enforce which fleets' limits, and whether they are alive.

use std::ffi::OsString;

use remuda_core::{Clock, Timestamp};
use secrecy::ExposeSecret;
use serde::Serialize;
use sqlx::Connection;
use url::Url;

use crate::database::ledger_time;
use crate::liveness::Heartbeat;
use crate::{Ledger, LedgerError};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum KeeperKind {
    Background,
    Watch,
    Server,
    /// A command that is changing the fleet. It is listed only once it has died, or has failed to
    /// start a keeper.
    Command,
}

impl KeeperKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Background => "background",
            Self::Watch => "watch",
            Self::Server => "server",
            Self::Command => "command",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Keeper {
    #[serde(skip)]
    pub id: String,
    /// `None` for a keeper of every fleet.
    pub fleet: Option<String>,
    pub kind: KeeperKind,
    pub host: String,
    pub pid: u32,
    #[serde(rename = "running")]
    pub is_running: bool,
    /// What its last pass could not do.
    pub complaint: Option<String>,
}

impl Keeper {
    pub fn is_on_this_host(&self) -> bool {
        self.host == this_host()
    }

    pub fn covers(&self, fleet: &str) -> bool {
        self.fleet.as_deref().is_none_or(|own| own == fleet)
    }
}

fn this_host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// This process's row among the keepers. Once it is dropped, the row shows a keeper that has died.
pub struct Registration {
    ledger: Ledger,
    heartbeat: Heartbeat,
}

impl Ledger {
    /// The value of `REMUDA_STATE` that names this ledger to another process. A URL may contain a
    /// password.
    pub fn address(&self) -> OsString {
        match self.database.location.postgres() {
            Some(postgres) => postgres.url.expose_secret().into(),
            None => self.path().into(),
        }
    }

    /// Whether the ledger's [address](Self::address) contains a password.
    pub fn has_password(&self) -> bool {
        let url = self.database.location.postgres().map(|it| Url::parse(it.url.expose_secret()));
        url.and_then(Result::ok).is_some_and(|url| {
            url.password().is_some() || url.query_pairs().any(|(key, _)| key.contains("password"))
        })
    }

    /// Whether a keeper's process is known to be running, even if its row is gone. Always false in
    /// PostgreSQL, which cannot show that.
    pub fn is_running_locally(&self, keeper: &Keeper) -> bool {
        !self.is_shared() && !self.has_ended(&keeper.id)
    }

    fn path(&self) -> String {
        self.database.location.file().map(|path| path.display().to_string()).unwrap_or_default()
    }

    /// Registers this process as a keeper, in place of the fleet's dead ones. A background keeper
    /// also replaces a running background keeper, which then exits.
    pub async fn register_keeper(
        &self,
        kind: KeeperKind,
        fleet: Option<&str>,
    ) -> Result<Registration, LedgerError> {
        let mut replaced = self.keepers().await?;
        replaced.retain(|it| it.fleet.as_deref() == fleet && !it.is_running);
        let replaced = &replaced;
        let register = |mut db: crate::ConnectionGuard| async move {
            let (liveness, fleet) = (self.new_liveness()?, fleet.unwrap_or_default());
            let now = ledger_time(&mut db, Clock::system().now()).await?;
            let mut transaction = db.begin().await?;
            if kind == KeeperKind::Background {
                let rivals = sqlx::query("DELETE FROM keepers WHERE fleet = $1 AND kind = $2");
                rivals.bind(fleet).bind(kind.as_str()).execute(&mut *transaction).await?;
            }
            for Keeper { id, .. } in replaced {
                let dead = sqlx::query("DELETE FROM keepers WHERE id = $1");
                dead.bind(id.as_str()).execute(&mut *transaction).await?;
            }
            sqlx::query(
                "INSERT INTO keepers (id, fleet, kind, ledger, host, pid, renewed, complaint) \
                 VALUES ($1, $2, $3, $4, $5, $6, $7, '')",
            )
            .bind(liveness.id.as_str())
            .bind(fleet)
            .bind(kind.as_str())
            .bind(self.path())
            .bind(this_host())
            .bind(i64::from(std::process::id()))
            .bind(now.0)
            .execute(&mut *transaction)
            .await?;
            self.commit(transaction).await?;
            Ok(liveness)
        };
        let liveness = self.with(register).await?;
        let heartbeat = self.heartbeat(liveness, "UPDATE keepers SET renewed = $2 WHERE id = $1");
        Ok(Registration { ledger: self.clone(), heartbeat })
    }

    /// Every keeper, running or dead, sorted by fleet.
    pub async fn keepers(&self) -> Result<Vec<Keeper>, LedgerError> {
        use KeeperKind::{Background, Command, Server, Watch};
        let sql =
            "SELECT fleet, kind, id, host, pid, renewed, complaint FROM keepers WHERE ledger = $1";
        self.with(|mut db| async move {
            let mut rows: Vec<(String, String, String, String, i64, i64, String)> =
                sqlx::query_as(sql).bind(self.path()).fetch_all(&mut *db).await?;
            rows.sort();
            let now = ledger_time(&mut db, Clock::system().now()).await?;
            let unless_empty = |text: String| Some(text).filter(|text| !text.is_empty());
            let keepers =
                rows.into_iter().map(|(fleet, kind, id, host, pid, renewed, complaint)| Keeper {
                    fleet: unless_empty(fleet),
                    kind: [Watch, Server, Command]
                        .into_iter()
                        .find(|it| it.as_str() == kind)
                        .unwrap_or(Background),
                    host,
                    pid: pid as u32,
                    is_running: self.is_alive(&id, Timestamp(renewed), now),
                    complaint: unless_empty(complaint),
                    id,
                });
            Ok(keepers.filter(|it| !(it.kind == Command && it.is_running)).collect())
        })
        .await
    }

    /// Removes a keeper's row. A background keeper exits when it finds its own gone.
    pub async fn deregister_keeper(&self, id: &str) -> Result<(), LedgerError> {
        self.execute(|| sqlx::query("DELETE FROM keepers WHERE id = $1").bind(id)).await
    }
}

impl Registration {
    pub fn id(&self) -> &str {
        self.heartbeat.id()
    }

    /// Whether this keeper's row has been removed.
    pub async fn is_deregistered(&self) -> Result<bool, LedgerError> {
        let query = || sqlx::query("SELECT id FROM keepers WHERE id = $1").bind(self.id());
        let row =
            self.ledger.with(|mut db| async move { Ok(query().fetch_optional(&mut *db).await?) });
        Ok(row.await?.is_none())
    }

    /// Stores what this keeper could not do, for later commands to show. An empty text clears it.
    pub async fn set_complaint(&self, complaint: &str) -> Result<(), LedgerError> {
        // PostgreSQL takes no NUL, and a complaint quotes clouds and logs.
        let complaint = &complaint.replace('\0', "");
        let sql = "UPDATE keepers SET complaint = $2 WHERE id = $1";
        self.ledger.execute(|| sqlx::query(sql).bind(self.id()).bind(complaint.as_str())).await
    }
}
