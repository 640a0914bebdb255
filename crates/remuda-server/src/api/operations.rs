//! The routes for following and interrupting the operation that a request has started.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use remuda_control::{Ending, OperationId, Request};
use remuda_engine::Time;
use remuda_ledger::StoredOperation;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::{Instant, sleep};

use super::fleets::FleetFilter;
use super::paging::Page;
use super::wire::{Operation, Operations, Paged, Problem};
use super::{Reply, State};
use crate::Shared;

const LONGEST_WAIT: u32 = 60;
const POLL: Duration = Duration::from_millis(100);

#[derive(Deserialize, JsonSchema)]
pub struct Wait {
    /// Answer when it has finished, or after this many seconds. More than 60 count as 60.
    #[serde(default)]
    wait: u32,
}

pub async fn by_id(shared: &Shared, id: &OperationId) -> Result<Operation, Problem> {
    describe(shared, find(shared, &id.to_string()).await?).await
}

pub async fn accepted(shared: &Shared, id: &OperationId) -> Result<Response, Problem> {
    let operation = by_id(shared, id).await?;
    let location = [(header::LOCATION, format!("/v1/operations/{id}"))];
    Ok((StatusCode::ACCEPTED, location, Json(operation)).into_response())
}

pub async fn read(
    shared: State,
    Path(id): Path<String>,
    Query(Wait { wait }): Query<Wait>,
) -> Reply<Operation> {
    let deadline = Instant::now() + Duration::from_secs(wait.min(LONGEST_WAIT).into());
    loop {
        let stored = find(&shared, &id).await?;
        if stored.finished.is_some() || Instant::now() >= deadline || *shared.stopping.borrow() {
            return Ok(Json(describe(&shared, stored).await?));
        }
        sleep(POLL).await;
    }
}

pub async fn list(
    shared: State,
    Query(page): Query<Page>,
    Query(filter): Query<FleetFilter>,
) -> Reply<Paged<Operations>> {
    let (skip, limit) = (i64::from(page.cursor::<u32>()?.unwrap_or_default()), page.limit()?);
    let stored = shared.ledger.operations(filter.checked(&shared).await?, skip, limit + 1).await?;
    let (stored, next) = page.take(stored, |_| (skip + i64::from(limit)).to_string())?;
    let mut operations = Vec::new();
    for one in stored {
        operations.push(describe(&shared, one).await?);
    }
    Ok(Json(Paged { list: Operations { operations }, next }))
}

/// Interrupts an operation, unless it has finished or a later request has replaced its goal.
pub async fn interrupt(shared: State, Path(id): Path<String>) -> Result<Response, Problem> {
    let StoredOperation { fleet, version, .. } = find(&shared, &id).await?;
    shared.ledger.interrupt_operation(&fleet, version).await?;
    shared.new_work.notify_one();
    accepted(&shared, &OperationId { fleet, version }).await
}

async fn find(shared: &Shared, id: &str) -> Result<StoredOperation, Problem> {
    let found = match id.parse() {
        Ok(OperationId { fleet, version }) => shared.ledger.operation(&fleet, version).await?,
        Err(()) => None,
    };
    found.ok_or_else(|| {
        Problem::unknown("operation", id, []).hint("one is kept for a day after its end")
    })
}

async fn describe(shared: &Shared, stored: StoredOperation) -> Result<Operation, Problem> {
    let Request { kind, actor, events_after, .. } = serde_json::from_str(&stored.request)?;
    let (ending, progress) = match stored.finished {
        Some(_) => (Some(serde_json::from_str::<Ending>(&stored.ending)?), Default::default()),
        None => (None, shared.fleet_entry(&stored.fleet).await?.view.progress.clone()),
    };
    let report =
        if stored.report.is_empty() { None } else { serde_json::from_str(&stored.report)? };
    Ok(Operation {
        id: OperationId::new(&stored.fleet, stored.version).to_string(),
        fleet: stored.fleet,
        kind,
        actor,
        created_at: Time(stored.created),
        finished_at: stored.finished.map(Time),
        events_after: events_after.to_string(),
        progress,
        outcome: ending.as_ref().map(|ending| ending.outcome),
        complaint: ending.and_then(|ending| ending.complaint),
        report,
    })
}
