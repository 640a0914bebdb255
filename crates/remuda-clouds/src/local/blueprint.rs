//! What a local node is made of, and which keys mean nothing on this machine.

use remuda_core::driver::{Blueprint, BlueprintRequest};
use remuda_core::spec::{Problem, PublicIp, decode};
use serde::{Deserialize, Serialize};

use super::config::PlacementKeys;
use super::{KIND, NODE, VOLUME};
use crate::computer::directory::is_plain_name;
use crate::computer::keys::{self, refuse};

#[derive(Serialize, Deserialize)]
pub struct NodeParams {
    pub pool: String,
    pub name_prefix: String,
    pub public: bool,
}

pub fn build(request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem> {
    keys::check(KIND.name, request)?;
    check_placement(request).map_err(|problem| request.placement_problem(problem))?;
    check_pool(request).map_err(|problem| request.pool_problem(problem))?;

    let pool = request.pool;
    let params = NodeParams {
        pool: request.pool_name.to_owned(),
        name_prefix: request.name_prefix(),
        public: pool.public_ip != PublicIp::None,
    };
    let volumes = pool.volumes.iter().map(|volume| keys::volume_part(volume, &VOLUME, &()));
    Ok(volumes.chain([keys::node_part(pool, &NODE, &params)]).collect())
}

fn check_placement(request: &BlueprintRequest<'_>) -> Result<(), Problem> {
    let placement = request.placement;
    refuse(
        KIND.name,
        "type",
        placement.machine_type.is_some(),
        "a local node shares this machine",
    )?;
    refuse(
        KIND.name,
        "image",
        placement.image.is_some(),
        "a local node runs on this machine's system",
    )?;
    decode::<PlacementKeys>(&placement.options).map(drop)
}

fn check_pool(request: &BlueprintRequest<'_>) -> Result<(), Problem> {
    let pool = request.pool;
    refuse(
        KIND.name,
        "cloud_init",
        pool.cloud_init.is_some(),
        "a local node does not boot; use `setup`",
    )?;
    for (position, file) in pool.files.iter().enumerate() {
        let checked = match file.path.starts_with('/') {
            true => Err(Problem::at("path", "on `local` a file goes in the node's own directory")
                .hint("write a relative path")),
            false => refuse(KIND.name, "owner", file.owner.is_some(), "a local node runs as you"),
        };
        checked.map_err(|problem| problem.under(position).under("files"))?;
    }
    match pool.volumes.iter().position(|volume| !is_plain_name(&volume.name)) {
        Some(position) => Err(Problem::at("name", "this cannot be the name of a directory")
            .hint("use letters, digits and hyphens")
            .under(position)
            .under("volumes")),
        None => Ok(()),
    }
}
