//! The keys that `local` adds to the fleet file.

use std::sync::Arc;

use remuda_core::Environment;
use remuda_core::spec::{Cloud, Problem, decode};
use schemars::JsonSchema;
use serde::Deserialize;

use super::variables::Inherited;
use super::{FLAVOR, Local};
use crate::computer::Computer;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CloudKeys {
    /// Where nodes and volumes are kept. Default: `local` in Remuda's state directory.
    #[serde(default)]
    dir: Option<String>,
    /// Names of further environment variables that nodes inherit.
    #[serde(default)]
    pass_env: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PlacementKeys {}

pub fn open(cloud: &Cloud, environment: &Environment) -> Result<Local, Problem> {
    let keys: CloudKeys = decode(&cloud.options)?;
    if let Some(position) = keys.pass_env.iter().position(|name| !is_variable_name(name)) {
        // The entry may be NAME=secret, so it is not quoted.
        return Err(Problem::new("this is not the name of an environment variable")
            .hint("give the name alone, such as HF_TOKEN")
            .under(position)
            .under("pass_env"));
    }
    let computer = Computer::open(cloud, keys.dir.as_deref(), &FLAVOR, environment)?;
    Ok(Local { computer, inherited: Arc::new(Inherited::new(environment, &keys.pass_env)) })
}

fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
