//! Reading and changing what is asked of fleets. None of it needs a hold.

use remuda_core::Event;
use remuda_core::state::Goal;
use sqlx::{AnyConnection, Connection};

use crate::error::Cause;
use crate::{Ledger, LedgerError, events};

#[derive(Clone, Debug, PartialEq)]
pub struct StoredGoal {
    pub goal: Goal,
    pub version: i64,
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

    /// `None` for a fleet that the ledger has never held.
    pub async fn goal(&self, fleet: &str) -> Result<Option<StoredGoal>, LedgerError> {
        self.with(|mut db| async move {
            let query = sqlx::query_as("SELECT goal, goal_version FROM fleets WHERE name = $1");
            let row: Option<(String, i64)> = query.bind(fleet).fetch_optional(&mut *db).await?;
            let Some((goal, version)) = row else { return Ok(None) };
            Ok(Some(StoredGoal { goal: serde_json::from_str(&goal)?, version }))
        })
        .await
    }

    /// Stores `goal` over any other. Given a `holder`, only while the fleet is that holder's.
    pub(crate) async fn put_goal(
        &self,
        fleet: &str,
        goal: &Goal,
        holder: Option<&str>,
    ) -> Result<(), LedgerError> {
        self.with(|mut db| async move {
            let mut transaction = db.begin().await?;
            let actual: String = sqlx::query_scalar(
                "INSERT INTO fleets (name, goal, goal_version, state_version, holder, renewed) \
                 VALUES ($1, $2, 1, 0, '', 0) \
                 ON CONFLICT (name) DO UPDATE SET goal = excluded.goal, goal_version = \
                 fleets.goal_version + CASE WHEN fleets.goal = excluded.goal THEN 0 ELSE 1 END \
                 RETURNING holder",
            )
            .bind(fleet)
            .bind(serde_json::to_string(goal)?)
            .fetch_one(&mut *transaction)
            .await?;
            if holder.is_some_and(|holder| holder != actual) {
                transaction.rollback().await?;
                return Err(Cause::Deposed);
            }
            self.commit(transaction).await
        })
        .await
    }
}

/// The goal's part of [`Ledger::begin_operation`].
pub(crate) async fn swap(
    db: &mut AnyConnection,
    expected: i64,
    goal: &Goal,
    request: &Event,
) -> Result<Option<i64>, Cause> {
    let statement = match expected {
        0 => {
            "INSERT INTO fleets (name, goal, goal_version, state_version, holder, renewed) \
                 VALUES ($1, $2, $3 + 1, 0, '', 0) ON CONFLICT (name) DO NOTHING"
        }
        _ => {
            "UPDATE fleets SET goal = $2, goal_version = $3 + 1 \
                 WHERE name = $1 AND goal_version = $3"
        }
    };
    let name = goal.fleet.name.as_str();
    let query = sqlx::query(statement).bind(name).bind(serde_json::to_string(goal)?);
    if query.bind(expected).execute(&mut *db).await?.rows_affected() != 1 {
        return Ok(None);
    }
    events::append(db, name, std::slice::from_ref(request)).await?;
    Ok(Some(expected + 1))
}
