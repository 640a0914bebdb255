//! Reading and changing fleets' goals. None of it needs the fleet's lock.

use remuda_core::Event;
use remuda_core::state::Goal;
use sqlx::Connection;

use crate::error::Cause;
use crate::{Ledger, LedgerError, events, queues, runs, serving};

#[derive(Clone, Debug, PartialEq)]
pub struct StoredGoal {
    pub goal: Goal,
    pub version: i64,
}

/// A compare-and-swap of a goal: the new one is stored only over the one that it was derived from.
#[derive(Clone, Copy)]
pub struct Swap<'a> {
    /// The version of the goal to replace, or 0 for a new fleet.
    pub expected: i64,
    pub goal: &'a Goal,
    /// Says who asked for what. It is stored only with a new version.
    pub event: Option<&'a Event>,
    /// A request for a server to apply, which needs an `event`. It makes a new version even if the
    /// goal is the same.
    pub operation: Option<&'a str>,
    /// The id of a `run` that this goal takes the fleet over from. It too makes a new version.
    pub ends_run: Option<&'a str>,
    /// For a goal of being down: the version that the fleet's queue must still have.
    pub queue: Option<i64>,
}

impl<'a> Swap<'a> {
    pub fn new(expected: i64, goal: &'a Goal) -> Self {
        Self { expected, goal, event: None, operation: None, ends_run: None, queue: None }
    }
}

impl Ledger {
    pub async fn fleet_names(&self) -> Result<Vec<String>, LedgerError> {
        let query = || sqlx::query_scalar("SELECT name FROM fleets");
        let mut names: Vec<String> =
            self.with(|mut db| async move { Ok(query().fetch_all(&mut *db).await?) }).await?;
        // PostgreSQL's order depends on its locale.
        names.sort();
        Ok(names)
    }

    /// A fleet's stored goal. `None` for a fleet that the ledger has never had.
    pub async fn goal(&self, fleet: &str) -> Result<Option<StoredGoal>, LedgerError> {
        self.with(|mut db| async move {
            let query = sqlx::query_as("SELECT goal, goal_version FROM fleets WHERE name = $1");
            let row: Option<(String, i64)> = query.bind(fleet).fetch_optional(&mut *db).await?;
            let Some((goal, version)) = row else { return Ok(None) };
            Ok(Some(StoredGoal { goal: serde_json::from_str(&goal)?, version }))
        })
        .await
    }

    /// Returns the goal's version afterwards, or `None` if another change came first.
    pub async fn swap_goal(&self, swap: Swap<'_>) -> Result<Option<i64>, LedgerError> {
        self.swap_goal_as(None, swap).await
    }

    /// The only write of a goal. Given a `holder`, it is made only while that holder has the lock.
    pub(crate) async fn swap_goal_as(
        &self,
        holder: Option<&str>,
        Swap { expected, goal, event, operation, ends_run, queue }: Swap<'_>,
    ) -> Result<Option<i64>, LedgerError> {
        self.with(|mut db| async move {
            let (name, body) = (goal.fleet.name.as_str(), serde_json::to_string(goal)?);
            let mut transaction = db.begin().await?;
            let row: Option<(i64, String)> = sqlx::query_as(
                "INSERT INTO fleets (name, goal, goal_version, state_version, holder, renewed) \
                 VALUES ($1, $2, 1, 0, '', 0) \
                 ON CONFLICT (name) DO UPDATE SET goal = excluded.goal, goal_version = \
                 fleets.goal_version + CASE WHEN fleets.goal = excluded.goal THEN $4 ELSE 1 END \
                 WHERE fleets.goal_version = $3 RETURNING goal_version, holder",
            )
            .bind(name)
            .bind(body.as_str())
            .bind(expected)
            .bind(i64::from(operation.or(ends_run).is_some()))
            .fetch_optional(&mut *transaction)
            .await?;
            if let Some((version, actual)) = &row {
                if holder.is_some_and(|holder| holder != actual) {
                    transaction.rollback().await?;
                    return Err(Cause::LockLost);
                }
                if goal.aim.is_down() && !queues::cancel_all(&mut transaction, name, queue).await? {
                    transaction.rollback().await?;
                    return Ok(None);
                }
                if let Some(id) = ends_run {
                    sqlx::query(runs::END_RUN)
                        .bind(name)
                        .bind(id)
                        .execute(&mut *transaction)
                        .await?;
                }
                if let Some(event) = event.filter(|_| *version != expected) {
                    events::append(&mut transaction, name, std::slice::from_ref(event)).await?;
                    if let Some(request) = operation {
                        let begun = (*version, body.as_str(), request);
                        serving::begin_operation(&mut transaction, name, begun, event.at).await?;
                    }
                }
            }
            self.commit(transaction).await?;
            Ok(row.map(|(version, _)| version))
        })
        .await
    }
}
