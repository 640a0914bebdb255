//! The routes by which a client uploads the snapshots of its workdirs.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use remuda_control::workdir::{MOST_BYTES, SnapshotFile, Snapshots};
use remuda_core::spec::checks::check_name;
use schemars::JsonSchema;
use serde::Deserialize;

use super::body::Raw;
use super::wire::{Problem, SnapshotFiles, Upload};
use super::{Reply, State};

#[derive(Deserialize, JsonSchema)]
pub struct Extent {
    /// Where in the file this piece begins. Pieces come in order.
    #[serde(default)]
    offset: u64,
    /// The length of the whole file. Default: this piece is its last.
    size: Option<u64>,
}

/// The fleet need not be on record yet.
fn snapshots(shared: &State, fleet: &str) -> Result<Snapshots, Problem> {
    check_name(fleet).map_err(|_| Problem::unknown("fleet", fleet, []))?;
    Ok(shared.control.snapshots(fleet)?)
}

pub async fn list(shared: State, Path(fleet): Path<String>) -> Reply<SnapshotFiles> {
    let stored = snapshots(&shared, &fleet)?.stored().await.map_err(Problem::internal)?;
    Ok(Json(SnapshotFiles { files: stored.into_iter().map(SnapshotFile::name).collect() }))
}

pub async fn upload(
    shared: State,
    Path((fleet, name)): Path<(String, String)>,
    Query(Extent { offset, size }): Query<Extent>,
    Raw(piece): Raw,
) -> Reply<Upload> {
    let file = SnapshotFile::parse(&name)
        .ok_or_else(|| Problem::unknown("file of a snapshot", &name, []))?;
    let (snapshots, end) = (snapshots(&shared, &fleet)?, offset.saturating_add(piece.len() as u64));
    if size.unwrap_or(end) > MOST_BYTES || size.is_some_and(|size| end > size) {
        let cause = "the piece ends past the file's `size`, or past the limit of 10 GiB";
        return Err(Problem::new(StatusCode::UNPROCESSABLE_ENTITY, cause));
    }
    let path = snapshots.upload_path(file).map_err(Problem::internal)?;
    let write = move || {
        let file = File::options().create(true).write(true).truncate(offset == 0).open(path)?;
        let is_next = file.metadata()?.len() >= offset;
        is_next.then(|| file.write_all_at(&piece, offset)).transpose()
    };
    if tokio::task::spawn_blocking(write)
        .await
        .map_err(io::Error::other)
        .flatten()
        .map_err(Problem::internal)?
        .is_none()
    {
        let problem = Problem::new(
            StatusCode::CONFLICT,
            "the pieces before this one have not come to this server",
        );
        return Err(problem.hint(
            "start again; among replicas, one client's requests have to reach the same one",
        ));
    }
    let is_stored = size.is_none_or(|size| end == size);
    if is_stored {
        snapshots.accept_upload(file).await.map_err(|error| match error.kind() {
            io::ErrorKind::InvalidData => Problem::new(StatusCode::UNPROCESSABLE_ENTITY, error),
            _ => Problem::internal(error),
        })?;
    }
    Ok(Json(Upload { is_stored }))
}
