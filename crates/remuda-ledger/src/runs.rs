//! Each `remuda run` stores a promise to bring its fleet down, so that a crash does not go
//! unnoticed.

use remuda_core::{Clock, Timestamp};
use sqlx::{AnyConnection, Connection};

use crate::database::ledger_time;
use crate::error::Cause;
use crate::liveness::Heartbeat;
use crate::{Ledger, LedgerError};

pub(crate) const END_RUN: &str = "DELETE FROM runs WHERE fleet = $1 AND runner = $2";

/// This process's promise to bring a fleet down. Dropped before [`Ledger::end_run`], the run is
/// abandoned.
pub struct Run(Heartbeat);

impl Run {
    pub fn id(&self) -> &str {
        self.0.id()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunStatus {
    Running,
    /// The run's process ended, or in PostgreSQL stopped renewing, before its fleet was down.
    Abandoned,
}

pub(crate) struct StoredRun {
    pub fleet: String,
    runner: String,
    pub is_abandoned: bool,
}

impl Ledger {
    pub async fn begin_run(&self, fleet: &str) -> Result<Run, LedgerError> {
        let begin = |mut db: crate::ConnectionGuard| async move {
            let runs = self.runs(&mut db).await?;
            let abandoned = runs.into_iter().find(|run| run.fleet == fleet && run.is_abandoned);
            let liveness = self.new_liveness()?;
            let now = ledger_time(&mut db, Clock::system().now()).await?;
            let mut transaction = db.begin().await?;
            let taken = sqlx::query(
                "INSERT INTO runs (fleet, runner, renewed) VALUES ($1, $2, $3) ON CONFLICT (fleet) \
                 DO UPDATE SET runner = $2, renewed = $3 WHERE runs.runner = $4",
            )
            .bind(fleet)
            .bind(liveness.id.as_str())
            .bind(now.0)
            .bind(abandoned.map(|run| run.runner).unwrap_or_default())
            .execute(&mut *transaction)
            .await?;
            self.commit(transaction).await?;
            match taken.rows_affected() {
                1 => Ok(liveness),
                _ => Err(Cause::AlreadyRunning(fleet.to_owned())),
            }
        };
        let liveness = self.with(begin).await?;
        Ok(Run(self.heartbeat(liveness, "UPDATE runs SET renewed = $2 WHERE runner = $1")))
    }

    /// The id and status of a fleet's latest run, unless it has ended.
    pub async fn run_of(&self, fleet: &str) -> Result<Option<(String, RunStatus)>, LedgerError> {
        let runs = self.with(|mut db| async move { self.runs(&mut db).await }).await?;
        let run = runs.into_iter().find(|run| run.fleet == fleet);
        Ok(run.map(|run| (run.runner.clone(), run.state())))
    }

    /// Ends the run with this id, and never a later one of the same fleet.
    pub async fn end_run(&self, fleet: &str, id: &str) -> Result<(), LedgerError> {
        self.execute(|| sqlx::query(END_RUN).bind(fleet).bind(id)).await
    }

    /// Ends the abandoned run of a fleet that is down. A live `run` ends its own.
    pub async fn end_abandoned_run(&self, fleet: &str) -> Result<(), LedgerError> {
        match self.run_of(fleet).await? {
            Some((id, RunStatus::Abandoned)) => self.end_run(fleet, &id).await,
            _ => Ok(()),
        }
    }

    /// The fleets whose runs ended without bringing them down.
    pub async fn abandoned_runs(&self) -> Result<Vec<String>, LedgerError> {
        let runs = self.with(|mut db| async move { self.runs(&mut db).await }).await?;
        Ok(runs.into_iter().filter(|run| run.is_abandoned).map(|run| run.fleet).collect())
    }

    pub(crate) async fn runs(&self, db: &mut AnyConnection) -> Result<Vec<StoredRun>, Cause> {
        let query = sqlx::query_as("SELECT fleet, runner, renewed FROM runs");
        let mut rows: Vec<(String, String, i64)> = query.fetch_all(&mut *db).await?;
        rows.sort();
        let now = ledger_time(db, Clock::system().now()).await?;
        let runs = rows.into_iter().map(|(fleet, runner, renewed)| {
            let is_abandoned = !self.is_alive(&runner, Timestamp(renewed), now);
            StoredRun { fleet, runner, is_abandoned }
        });
        Ok(runs.collect())
    }
}

impl StoredRun {
    pub fn state(&self) -> RunStatus {
        if self.is_abandoned { RunStatus::Abandoned } else { RunStatus::Running }
    }
}
