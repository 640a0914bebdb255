//! The routes that change a fleet: their parameters, and the [`ChangeRequest`] that each builds.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use axum::response::Response;
use remuda_control::{Change, Edit, Keep};
use remuda_core::spec::Fleet;
use remuda_core::units::HumanDuration;
use remuda_engine::Task;
use schemars::JsonSchema;
use serde::Deserialize;

use super::body::{Parsed, Raw};
use super::change_request::ChangeRequest;
use super::gate::Caller;
use super::names::Names;
use super::wire::{DeleteVolumes, Extend, Plan, Problem, Scale, Selection};
use super::{Reply, State};
use crate::Shared;

const LONGEST_PATH: usize = 4096;

#[derive(Deserialize, JsonSchema)]
pub struct DryRun {
    /// Answer with what would be done, and change nothing.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct WaitForCapacity {
    /// Where no cloud has capacity, keep trying for this long.
    pub wait_for_capacity: Option<HumanDuration>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Replacement {
    /// Pools and nodes to give fresh machines, with commas between them.
    #[schemars(with = "Option<String>")]
    replace: Option<Names>,
    /// Delete each old machine before its replacement is asked for.
    #[serde(default)]
    delete_first: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct MayReplace {
    /// The only nodes that may be replaced, as in `head-0,workers-0..7`. Empty: none. Default: any.
    #[schemars(with = "Option<String>")]
    pub may_replace: Option<Names>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Source {
    /// The path of the fleet's file on the sender's computer, to be remembered with the fleet.
    #[schemars(length(max = LONGEST_PATH))]
    source: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct IncludeKept {
    /// Delete the volumes marked `keep` too.
    #[serde(default)]
    include_kept: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct KeepVolumes {
    /// Volumes to mark `keep` first, as in `workers/data,head/models`.
    #[schemars(with = "Option<String>")]
    keep: Option<Names>,
}

pub async fn up(
    shared: State,
    Extension(caller): Extension<Caller>,
    Path(fleet): Path<String>,
    Query(WaitForCapacity { wait_for_capacity }): Query<WaitForCapacity>,
    Query(replacement): Query<Replacement>,
    (Query(MayReplace { may_replace }), Query(Source { source })): (
        Query<MayReplace>,
        Query<Source>,
    ),
    body: Raw,
) -> Result<Response, Problem> {
    check_source(source.as_deref())?;
    let change = change_to_put(&shared, &fleet, source, replacement, body).await?;
    let change = Change { wait_for_capacity, ..change };
    ChangeRequest { may_replace, ..ChangeRequest::new(&shared, change) }.submit(caller).await
}

pub fn check_source(source: Option<&str>) -> Result<(), Problem> {
    if source.is_some_and(|path| path.chars().count() > LONGEST_PATH) {
        let cause = format!("`source` has over {LONGEST_PATH} characters");
        return Err(Problem::new(StatusCode::BAD_REQUEST, cause).hint("give a file's path"));
    }
    Ok(())
}

pub async fn plan(
    shared: State,
    Path(fleet): Path<String>,
    Query(replacement): Query<Replacement>,
    body: Raw,
) -> Reply<Plan> {
    ChangeRequest::new(&shared, change_to_put(&shared, &fleet, None, replacement, body).await?)
        .plan()
        .await
}

pub async fn scale(
    shared: State,
    Extension(caller): Extension<Caller>,
    Path(fleet): Path<String>,
    Query(DryRun { dry_run }): Query<DryRun>,
    (Query(WaitForCapacity { wait_for_capacity }), Query(MayReplace { may_replace })): (
        Query<WaitForCapacity>,
        Query<MayReplace>,
    ),
    Query(KeepVolumes { keep }): Query<KeepVolumes>,
    Parsed(Scale { pool, count }): Parsed<Scale>,
) -> Result<Response, Problem> {
    let keep = Keep::Named(keep.unwrap_or_default().0);
    let change =
        Change { keep, wait_for_capacity, ..Change::new(&fleet, Edit::Scale { pool, count }) };
    ChangeRequest { may_replace, ..ChangeRequest::new(&shared, change) }
        .plan_or_submit(dry_run, caller)
        .await
}

pub async fn extend(
    shared: State,
    Extension(caller): Extension<Caller>,
    Path(fleet): Path<String>,
    Parsed(extend): Parsed<Extend>,
) -> Result<Response, Problem> {
    let extension = match (extend.by, extend.until) {
        (Some(duration), None) => remuda_control::Extension::By(duration),
        (None, Some(time)) => remuda_control::Extension::Until(time.0),
        _ => {
            return Err(Problem::new(
                StatusCode::UNPROCESSABLE_ENTITY,
                "give one of `by` and `until`",
            ));
        }
    };
    ChangeRequest::new(&shared, Change::new(&fleet, Edit::Extend(extension))).submit(caller).await
}

pub async fn stop(
    shared: State,
    Extension(caller): Extension<Caller>,
    Path(fleet): Path<String>,
    Query(DryRun { dry_run }): Query<DryRun>,
    Parsed(Selection { nodes }): Parsed<Selection>,
) -> Result<Response, Problem> {
    let change = Change::task(&fleet, Task::Stop { nodes });
    ChangeRequest::new(&shared, change).plan_or_submit(dry_run, caller).await
}

pub async fn start(
    shared: State,
    Extension(caller): Extension<Caller>,
    Path(fleet): Path<String>,
    Query(DryRun { dry_run }): Query<DryRun>,
    Query(WaitForCapacity { wait_for_capacity }): Query<WaitForCapacity>,
    Parsed(Selection { nodes }): Parsed<Selection>,
) -> Result<Response, Problem> {
    let change = Change { wait_for_capacity, ..Change::task(&fleet, Task::Start { nodes }) };
    ChangeRequest::new(&shared, change).plan_or_submit(dry_run, caller).await
}

pub async fn down(
    shared: State,
    Extension(caller): Extension<Caller>,
    Path(fleet): Path<String>,
    Query(DryRun { dry_run }): Query<DryRun>,
    Query(IncludeKept { include_kept }): Query<IncludeKept>,
    Query(KeepVolumes { keep }): Query<KeepVolumes>,
) -> Result<Response, Problem> {
    let keep = keep.unwrap_or_default();
    if include_kept && !keep.0.is_empty() {
        let cause = "`include_kept` would delete the volumes in `keep`";
        return Err(Problem::new(StatusCode::BAD_REQUEST, cause).hint("give one of the two"));
    }
    let change = Change::new(&fleet, Edit::Down { include_kept });
    let change = Change { keep: Keep::Named(keep.0), ..change };
    ChangeRequest::new(&shared, change).plan_or_submit(dry_run, caller).await
}

pub async fn remove_node(
    shared: State,
    Extension(caller): Extension<Caller>,
    Path((fleet, node)): Path<(String, String)>,
    Query(DryRun { dry_run }): Query<DryRun>,
) -> Result<Response, Problem> {
    ChangeRequest::new(&shared, Change::new(&fleet, Edit::RemoveNode(node)))
        .plan_or_submit(dry_run, caller)
        .await
}

pub async fn delete_volumes(
    shared: State,
    Extension(caller): Extension<Caller>,
    Path(fleet): Path<String>,
    Query(DryRun { dry_run }): Query<DryRun>,
    Parsed(DeleteVolumes { ids }): Parsed<DeleteVolumes>,
) -> Result<Response, Problem> {
    if ids.is_empty() {
        return Err(Problem::new(StatusCode::UNPROCESSABLE_ENTITY, "`ids` names no volume")
            .hint("`remuda volumes` lists them"));
    }
    let change = Change::task(&fleet, Task::DeleteVolumes { ids });
    ChangeRequest::new(&shared, change).plan_or_submit(dry_run, caller).await
}

async fn change_to_put(
    shared: &Arc<Shared>,
    fleet: &str,
    source: Option<String>,
    Replacement { replace, delete_first }: Replacement,
    body: Raw,
) -> Result<Change, Problem> {
    let change = Change::up(receive(shared, fleet, body).await?, source);
    // To the engine, a task without names is for the whole fleet.
    let nodes = replace.map(|names| names.0).filter(|names| !names.is_empty());
    Ok(Change { task: nodes.map(|nodes| Task::Replace { nodes }), delete_first, ..change })
}

/// Loads a fleet file on a blocking thread, as a large file's templates take a while.
pub async fn receive(shared: &Arc<Shared>, name: &str, Raw(body): Raw) -> Result<Fleet, Problem> {
    let shared = Arc::clone(shared);
    let loading = move || shared.loader().receive(&body, &shared.settings.policy);
    let loaded = tokio::task::spawn_blocking(loading).await.map_err(Problem::internal)?;
    let fleet = loaded.map_err(Problem::in_fleet)?;
    if fleet.name != name {
        let cause =
            format!("the path names the fleet `{name}`, and the file names `{}`", fleet.name);
        return Err(
            Problem::new(StatusCode::UNPROCESSABLE_ENTITY, cause).hint("make them the same")
        );
    }
    Ok(fleet)
}
