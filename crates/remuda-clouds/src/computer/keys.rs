//! Keys of the fleet file that mean the same, or nothing, on every kind that runs here.

use std::path::PathBuf;

use remuda_core::Environment;
use remuda_core::driver::{Attribute, BlueprintRequest, Lifetime, Part, ResourceKind, Stopping};
use remuda_core::spec::{Pool, Problem, PublicIp, Volume};
use serde::Serialize;

use super::volumes;

/// Requires an absolute path, since a relative one would name another file from each working
/// directory.
pub fn absolute(key: &str, written: &str, environment: &Environment) -> Result<PathBuf, Problem> {
    let path = match (written.strip_prefix("~/"), environment.home()) {
        (Some(rest), Some(home)) => home.join(rest.trim_start_matches('/')),
        _ => PathBuf::from(written),
    };
    if path.is_absolute() {
        return Ok(path);
    }
    Err(Problem::at(key, format!("`{written}` is not an absolute path"))
        .hint("start it with `/`, or with `~/` if HOME is set"))
}

pub fn refuse(kind: &str, key: &str, present: bool, reason: &str) -> Result<(), Problem> {
    if !present {
        return Ok(());
    }
    Err(Problem::at(key, format!("`{key}` means nothing on `{kind}`: {reason}"))
        .hint(format!("remove `{key}`")))
}

/// Refuses what only a remote cloud has.
pub fn check(kind: &str, request: &BlueprintRequest<'_>) -> Result<(), Problem> {
    let BlueprintRequest { placement, pool, .. } = request;
    refuse(kind, "spot", placement.is_spot(), "nothing is billed")
        .and(refuse(
            kind,
            "extra",
            !placement.extra.is_empty(),
            "there is no request to add fields to",
        ))
        .map_err(|problem| request.placement_problem(problem))?;
    refuse(kind, "allow_from", pool.allow_from.is_some(), "ports are open on loopback only")
        .map_err(|problem| request.pool_problem(problem))?;
    if pool.public_ip == PublicIp::Static {
        let problem = Problem::at("public_ip", format!("`{kind}` has no static addresses"))
            .hint("use `auto`: a node keeps its loopback address for as long as it exists");
        return Err(request.pool_problem(problem));
    }
    Ok(())
}

pub fn volume_part(volume: &Volume, kind: &ResourceKind, params: &impl Serialize) -> Part {
    let lifetime = if volume.keep { Lifetime::Kept } else { Lifetime::Machine };
    Part::new(Part::name_of_volume(&volume.name), kind.name, params)
        .lasting(lifetime)
        .with(volumes::SIZE, Attribute::AtLeast(volume.size.gib()))
}

/// A node that has its pool's labels and volumes. It can be made while its predecessor still has a
/// kept volume, and runs nothing until it gets that.
pub fn node_part(pool: &Pool, kind: &ResourceKind, params: &impl Serialize) -> Part {
    let mut node = Part::new("machine", kind.name, params);
    node.stopping = Stopping::Free;
    for (key, value) in &pool.labels {
        node = node.with(format!("label:{key}"), Attribute::Is(value.clone()));
    }
    for volume in &pool.volumes {
        let part = Part::name_of_volume(&volume.name);
        node = node.with(volumes::attribute(&volume.name), Attribute::IdOf(part.clone()));
        if volume.keep { &mut node.soft_dependencies } else { &mut node.dependencies }.push(part);
    }
    node
}
