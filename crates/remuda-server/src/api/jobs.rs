//! The routes about jobs. They store and read; the reconciler moves the queues on.

use axum::extract::{Path, Query};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use remuda_control::Change;
use remuda_control::jobs::{JobSource, JobStatus, Piece, Stream, StreamKind, Submission};
use remuda_engine::Preview;
use schemars::JsonSchema;
use serde::Deserialize;

use super::body::{Parsed, Raw};
use super::change_request::ChangeRequest;
use super::changes::{self, DryRun, MayReplace, WaitForCapacity};
use super::fleets::FleetFilter;
use super::gate::Caller;
use super::paging::Page;
use super::route::BYTES;
use super::wire::{IS_LAST, Jobs, NewJob, Paged, Plan, Problem, Submitted};
use super::{Reply, State, operations};

#[derive(Deserialize, JsonSchema)]
pub struct Position {
    /// The index of an array's task.
    #[serde(default)]
    task: u32,
    /// The attempt, from 1. Default: 1.
    attempt: Option<u32>,
    #[serde(default)]
    rank: u32,
    /// How many bytes to pass over.
    #[serde(default)]
    offset: u64,
}

fn id(written: &str) -> Result<i64, Problem> {
    written.parse().map_err(|_| Problem::unknown("job", written, []))
}

pub async fn submit(
    shared: State,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
    Query(DryRun { dry_run }): Query<DryRun>,
    Query(WaitForCapacity { wait_for_capacity }): Query<WaitForCapacity>,
    Query(MayReplace { may_replace }): Query<MayReplace>,
    Parsed(NewJob { job, fleet_file, source }): Parsed<NewJob>,
) -> Result<Response, Problem> {
    changes::check_source(source.as_deref())?;
    let file = match fleet_file {
        Some(text) => Some((changes::receive(&shared, &name, Raw(text.into())).await?, source)),
        None => shared.fleet_entry(&name).await.map(|_| None)?,
    };
    let Submission { request, fleet, up } =
        shared.control.prepare_job(&name, file, job, None).await?;
    let up = up.map(|draft| Change { wait_for_capacity, ..draft.change });
    let up = up.map(|change| ChangeRequest { may_replace, ..ChangeRequest::new(&shared, change) });
    let operation = match up {
        Some(up) if dry_run => return Ok(up.plan().await?.into_response()),
        None if dry_run => {
            return Ok(Json(Plan { preview: Preview::of_nothing(name), warnings: Vec::new() })
                .into_response());
        }
        Some(up) => Some(up.store(&caller).await?),
        None => None,
    };
    let id = shared.control.submit(&fleet, &request, Some(&caller.name)).await?;
    shared.new_work.notify_one();
    let operation = match operation {
        Some(operation) => Some(operations::by_id(&shared, &operation).await?),
        None => None,
    };
    let submitted = Submitted { job: shared.control.job(id).await?, operation };
    Ok((StatusCode::ACCEPTED, [(header::LOCATION, format!("/v1/jobs/{id}"))], Json(submitted))
        .into_response())
}

pub async fn list(
    shared: State,
    Query(page): Query<Page>,
    Query(filter): Query<FleetFilter>,
) -> Reply<Paged<Jobs>> {
    // No fleet has a name that PostgreSQL would refuse.
    let is_name =
        filter.fleet.as_deref().is_none_or(|it| remuda_core::spec::checks::check_name(it).is_ok());
    let (after, most) = (page.cursor()?.unwrap_or(0), page.limit()? + 1);
    let jobs = if is_name {
        shared.control.jobs(filter.fleet.as_deref(), after, most).await?
    } else {
        Vec::new()
    };
    let (jobs, next) = page.take(jobs, |job| job.id.to_string())?;
    Ok(Json(Paged { list: Jobs { jobs }, next }))
}

pub async fn read(shared: State, Path(job): Path<String>) -> Reply<JobStatus> {
    Ok(Json(shared.control.job(id(&job)?).await?))
}

pub async fn delete(shared: State, Path(job): Path<String>) -> Reply<JobStatus> {
    let job = shared.control.job(id(&job)?).await?;
    shared.control.delete_job(job.id).await?;
    Ok(Json(job))
}

pub async fn cancel(shared: State, Path(job): Path<String>) -> Result<Response, Problem> {
    shared.control.cancel_job(id(&job)?).await?;
    accepted(shared, job).await
}

pub async fn save(shared: State, Path(job): Path<String>) -> Result<Response, Problem> {
    shared.control.save_again(id(&job)?).await?;
    accepted(shared, job).await
}

async fn accepted(shared: State, job: String) -> Result<Response, Problem> {
    shared.new_work.notify_one();
    Ok((StatusCode::ACCEPTED, read(shared, Path(job)).await?).into_response())
}

pub async fn log(
    shared: State,
    Path(job): Path<String>,
    Query(at): Query<Position>,
) -> Result<Response, Problem> {
    piece(shared, &job, StreamKind::Log, at).await
}

pub async fn outputs(
    shared: State,
    Path(job): Path<String>,
    Query(at): Query<Position>,
) -> Result<Response, Problem> {
    piece(shared, &job, StreamKind::Outputs, at).await
}

async fn piece(
    shared: State,
    job: &str,
    kind: StreamKind,
    at: Position,
) -> Result<Response, Problem> {
    let stream = Stream { task: at.task, attempt: at.attempt.unwrap_or(1), rank: at.rank };
    let piece = shared
        .job_reader
        .of(id(job)?)
        .read(stream, kind, at.offset.min(i64::MAX as u64 - 1))
        .await?;
    let Piece { bytes, is_last } =
        piece.map_err(|why| Problem::new(StatusCode::BAD_GATEWAY, why))?;
    let is_last = if is_last { "true" } else { "false" };
    Ok(([(header::CONTENT_TYPE.as_str(), BYTES), (IS_LAST, is_last)], bytes).into_response())
}
