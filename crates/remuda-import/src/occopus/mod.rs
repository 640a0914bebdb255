//! From Occopus's infrastructure description and node definitions to a fleet file.
//!
//! `infra`, `definitions` and `auth` make sense of the files. `pool` then writes each node with the
//! help of `resource`, `cloud_init` and `health`, which share `template`.

mod auth;
mod cloud_init;
mod container;
mod definitions;
mod health;
mod infra;
mod pool;
mod resource;
mod template;
mod variables;

use std::path::Path;

use remuda_core::spec::LoadError;
use remuda_core::spec::layers::MAX_BYTES;
use remuda_core::spec::yaml::{Map, Style};

use crate::Import;
use crate::notes::Notes;
use crate::source::Node;
use auth::AuthData;
use infra::Infra;
use resource::Clouds;
use variables::Variables;

/// Where the tutorials keep the node definitions, from the description's folder.
const DEFINITIONS: &str = "nodes/node_definitions.yaml";

/// What every part of one import reads.
struct Context<'a> {
    infra: Infra<'a>,
    variables: Variables,
    auth: AuthData,
    notes: &'a Notes,
    /// For each implementation of each node, whether it has a public address.
    is_public: Vec<Vec<bool>>,
}

pub fn import(
    description: &Path,
    definitions: Option<&Path>,
    auth_data: Option<&Path>,
) -> Result<Import, LoadError> {
    let notes = Notes::default();
    let root = Node::read_with_imports(description)?;
    let infra = Infra::read(&root, &notes)?;
    let definitions = match definitions {
        Some(path) => Node::read_with_imports(path)?,
        None => Node::read_with_imports(&description.with_file_name(DEFINITIONS)).map_err(
            |mut error| {
                error
                    .hint
                    .get_or_insert_with(|| "name the node definitions with --nodes".to_owned());
                error
            },
        )?,
    };
    let auth = auth_data.map(|path| AuthData::read(path, &notes)).transpose()?.unwrap_or_default();
    let variables = Variables::read(&infra, &auth, &notes)?;
    let nodes = infra.nodes.iter().map(|it| definitions::implementations(&definitions, it, &notes));
    let nodes = nodes.collect::<Result<Vec<_>, _>>()?;
    let is_public = nodes.iter().map(|all| all.iter().map(resource::is_public).collect()).collect();
    let context = Context { infra, variables, auth, notes: &notes, is_public };

    let mut clouds = Clouds::default();
    let mut pools = Map::default();
    let mut size = 0;
    for (position, (node, implementations)) in context.infra.nodes.iter().zip(&nodes).enumerate() {
        let pool = pool::translate(&context, position, implementations, &mut clouds)?;
        size += pool.to_document(Style::Readable).len();
        if size > MAX_BYTES {
            let message = "with this node, the fleet file is larger than its limit of 4 MiB";
            return Err(node.place.error(message, "have the nodes download large data instead"));
        }
        if position > 0 {
            pools.blank();
        }
        pools.push(&node.pool, pool);
    }

    let mut file = Map::default().with("fleet", &*context.infra.fleet);
    let sections =
        [("vars", context.variables.section), ("clouds", clouds.section), ("pools", pools)];
    for (key, section) in sections.into_iter().filter(|(_, it)| it.entries().next().is_some()) {
        file.blank();
        file.push(key, section);
    }
    Ok(Import { fleet_file: file.to_document(Style::Readable), warnings: notes.finish() })
}
