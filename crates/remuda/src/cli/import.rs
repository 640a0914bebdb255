//! `import`: the fleet file that does what another tool's files do.

use std::path::PathBuf;

use remuda_import::{dstack, occopus, skypilot};

use super::context::Context;
use super::exit::{Exit, Failure};
use super::output;

#[derive(clap::Subcommand)]
pub enum ImportSource {
    /// From a task of SkyPilot
    Skypilot {
        /// The task's YAML file
        #[arg(value_name = "FILE")]
        task: PathBuf,
    },
    /// From a task, a service or a dev environment of dstack
    Dstack {
        /// The configuration, such as .dstack.yml
        #[arg(value_name = "FILE")]
        task: PathBuf,
    },
    /// From an infrastructure description of Occopus and its node definitions
    Occopus {
        /// The infrastructure description
        infra: PathBuf,
        /// The node definitions [default: nodes/node_definitions.yaml beside INFRA]
        #[arg(long, value_name = "FILE")]
        nodes: Option<PathBuf>,
        /// Credentials to refer to; none of their values is printed
        #[arg(long, value_name = "FILE")]
        auth_data: Option<PathBuf>,
    },
}

pub fn import(context: &Context, source: &ImportSource) -> Result<Exit, Failure> {
    let import = match source {
        ImportSource::Skypilot { task } => skypilot::import(task, context.loader()),
        ImportSource::Dstack { task } => dstack::import(task, context.loader()),
        ImportSource::Occopus { infra, nodes, auth_data } => {
            occopus::import(infra, nodes.as_deref(), auth_data.as_deref())
        }
    }?;
    if context.options.json {
        output::json(&import);
    } else {
        output::raw(import.fleet_file.as_bytes());
    }
    import.warnings.iter().for_each(|warning| output::warn(warning.to_string()));
    Ok(Exit::DONE)
}
