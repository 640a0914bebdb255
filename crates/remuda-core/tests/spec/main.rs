//! The fleet file, from a user's side.

mod accepted;
mod fake;
mod files;
mod market;
mod provision;
mod refused;
mod schema;
mod template_limits;
mod templates;
mod units;

use std::path::Path;

use remuda_core::Environment;
use remuda_core::load::Loader;
use remuda_core::spec::{Fleet, LoadError};

const FULL: &str = include_str!("full.yaml");

fn parse(text: &str) -> Result<Fleet, LoadError> {
    let loader = Loader { kinds: fake::KINDS, environment: &Environment::default() };
    loader.parse(text, "remuda.yaml", Path::new("/project"))
}

/// A fleet with one remote pool, `web`, that has these further keys from line 7 on.
fn with_pool(keys: &str) -> String {
    let keys: String = keys.lines().map(|line| format!("    {line}\n")).collect();
    format!(
        "fleet: demo\nclouds: {{ aws: {{ kind: ec2, region: r }} }}\npools:\n  web:\n    \
         from: [{{ cloud: aws, type: t }}]\n    ready: running\n{keys}"
    )
}

/// [`FULL`] with one passage changed.
fn edited(old: &str, new: &str) -> String {
    assert_eq!(FULL.matches(old).count(), 1, "{old}");
    FULL.replace(old, new)
}
