//! Promises to bring a fleet down, so that one broken by a crash does not go unnoticed.

use remuda_core::state::Aim;
use remuda_core::{Clock, Moment};
use sqlx::{AnyConnection, Connection};
use tokio::task::JoinSet;

use crate::database::hold_clock;
use crate::error::Cause;
use crate::hold::RENEW_EVERY;
use crate::presence::Presence;
use crate::{Ledger, LedgerError};

/// A promise that this process is keeping. Dropping it before [`Ledger::end_run`] breaks it.
pub struct Run {
    _presence: Presence,
    _renewal: JoinSet<()>,
}

pub(crate) struct StoredRun {
    pub fleet: String,
    runner: String,
    pub is_broken: bool,
}

impl Ledger {
    pub async fn begin_run(&self, fleet: &str) -> Result<Run, LedgerError> {
        let begin = |mut db: crate::Lent| async move {
            let runs = self.runs(&mut db).await?;
            let broken = runs.into_iter().find(|run| run.fleet == fleet && run.is_broken);
            let presence = self.announce()?;
            let now = hold_clock(&mut db, Clock::system().now()).await?;
            let mut transaction = db.begin().await?;
            let taken = sqlx::query(
                "INSERT INTO runs (fleet, runner, renewed) VALUES ($1, $2, $3) ON CONFLICT (fleet) \
                 DO UPDATE SET runner = $2, renewed = $3 WHERE runs.runner = $4",
            )
            .bind(fleet)
            .bind(presence.id.as_str())
            .bind(now.0)
            .bind(broken.map(|run| run.runner).unwrap_or_default())
            .execute(&mut *transaction)
            .await?;
            self.commit(transaction).await?;
            match taken.rows_affected() {
                1 => Ok(presence),
                _ => Err(Cause::AlreadyRunning(fleet.to_owned())),
            }
        };
        let presence = self.with(begin).await?;
        let mut renewal = JoinSet::new();
        if self.is_shared() {
            renewal.spawn(self.clone().keep_renewing(presence.id.clone()));
        }
        Ok(Run { _presence: presence, _renewal: renewal })
    }

    async fn keep_renewing(self, runner: String) {
        loop {
            tokio::time::sleep(RENEW_EVERY).await;
            let runner = runner.as_str();
            let renew = |mut db: crate::Lent| async move {
                let now = hold_clock(&mut db, Clock::system().now()).await?;
                let query = sqlx::query("UPDATE runs SET renewed = $2 WHERE runner = $1");
                Ok(query.bind(runner).bind(now.0).execute(&mut *db).await?)
            };
            let _ = self.with(renew).await;
        }
    }

    /// The fleet is down, or the user has taken it over.
    pub async fn end_run(&self, fleet: &str) -> Result<(), LedgerError> {
        self.execute(|| sqlx::query("DELETE FROM runs WHERE fleet = $1").bind(fleet)).await
    }

    /// After another command has brought the fleet to `aim`. A living run still owes its teardown
    /// of a fleet that stays up.
    pub async fn supersede_run(&self, fleet: &str, aim: Aim) -> Result<(), LedgerError> {
        if aim.is_down() || self.broken_runs().await?.iter().any(|broken| broken == fleet) {
            self.end_run(fleet).await?;
        }
        Ok(())
    }

    /// The fleets whose runs ended without bringing them down.
    pub async fn broken_runs(&self) -> Result<Vec<String>, LedgerError> {
        let runs = self.with(|mut db| async move { self.runs(&mut db).await }).await?;
        Ok(runs.into_iter().filter(|run| run.is_broken).map(|run| run.fleet).collect())
    }

    pub(crate) async fn runs(&self, db: &mut AnyConnection) -> Result<Vec<StoredRun>, Cause> {
        let query = sqlx::query_as("SELECT fleet, runner, renewed FROM runs");
        let mut rows: Vec<(String, String, i64)> = query.fetch_all(&mut *db).await?;
        rows.sort();
        let now = hold_clock(db, Clock::system().now()).await?;
        let runs = rows.into_iter().map(|(fleet, runner, renewed)| {
            let is_broken = match self.is_shared() {
                true => !self.holds(&runner, Moment(renewed), now),
                false => runner.is_empty() || self.has_ended(&runner),
            };
            StoredRun { fleet, runner, is_broken }
        });
        Ok(runs.collect())
    }
}
