//! The environment of a node's processes.

use std::collections::BTreeMap;
use std::io;
use std::process::Command;

use remuda_core::Environment;
use remuda_core::driver::Host;
use remuda_core::spec::MaybeSecret;
use secrecy::ExposeSecret;

use super::masks::Masker;
use super::{FILES, provision};
use crate::computer::directory::{Entry, MARKER, NodeRecord, SUPERVISOR};
use crate::computer::process::Identity;

pub type Variables = BTreeMap<String, String>;

/// Variables that never hold a credential. Proxy settings can, so they are not here.
const HARMLESS: &[&str] = &[
    "CARGO_HOME",
    "CONDA_PREFIX",
    "CUDA_DEVICE_ORDER",
    "CUDA_HOME",
    "CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "HOME",
    "LANG",
    "LANGUAGE",
    "LC_ALL",
    "LC_COLLATE",
    "LC_CTYPE",
    "LC_MESSAGES",
    "LC_MONETARY",
    "LC_NUMERIC",
    "LC_TIME",
    "LD_LIBRARY_PATH",
    "LOGNAME",
    "NVIDIA_VISIBLE_DEVICES",
    "PATH",
    "ROCR_VISIBLE_DEVICES",
    "RUSTUP_HOME",
    "RUSTUP_TOOLCHAIN",
    "SHELL",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "TERM",
    "TMPDIR",
    "TZ",
    "USER",
    "VIRTUAL_ENV",
];

/// What nodes take from Remuda's own environment.
pub struct Inherited {
    /// The [`HARMLESS`] variables. They are stored with a node, so that later commands see what its
    /// scripts saw.
    pub harmless: Variables,
    /// The variables named in `pass_env`. They may be secrets, so they are never stored.
    pub passed: Variables,
    pub pass_env: Vec<String>,
    /// Where the secrets that a pool refers to are looked for.
    pub environment: Environment,
}

impl Inherited {
    pub fn new(environment: &Environment, pass_env: &[String]) -> Self {
        // Empty values pass too: an empty CUDA_VISIBLE_DEVICES hides every GPU.
        let select = |wanted: &dyn Fn(&str) -> bool| {
            let chosen = environment.vars().filter(|(name, _)| wanted(name));
            chosen.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
        };
        Self {
            harmless: select(&|name| HARMLESS.contains(&name)),
            passed: select(&|name| pass_env.iter().any(|passed| passed == name)),
            pass_env: pass_env.to_vec(),
            environment: environment.clone(),
        }
    }

    /// The secret and passed variables that a node's supervisor runs with.
    pub fn running_with(&self, node: &Entry, record: &NodeRecord) -> Variables {
        let is_wanted = |name: &String| match record.env.get(name) {
            Some(value) => matches!(value, MaybeSecret::Secret(_)),
            None => {
                self.pass_env.contains(name)
                    && name != MARKER
                    && !record.variables.contains_key(name)
            }
        };
        let supervisor = node.load::<Identity>(SUPERVISOR).ok().flatten();
        let variables = supervisor.map(|it| it.variables()).unwrap_or_default();
        variables.into_iter().filter(|(name, _)| is_wanted(name)).collect()
    }

    /// The values of a node's secret and passed variables, both here and in its supervisor.
    pub fn secret_values(&self, node: &Entry, record: &NodeRecord) -> Vec<String> {
        let mut here = provision::known_variables(&record.env, &self.environment);
        here.retain(|name, _| matches!(record.env[name], MaybeSecret::Secret(_)));
        let all = [here, self.passed.clone(), self.running_with(node, record)];
        all.into_iter().flat_map(Variables::into_values).collect()
    }

    pub fn masker(&self, node: &Entry, record: &NodeRecord, host: &Host) -> io::Result<Masker> {
        let mut values = self.secret_values(node, record);
        let of_pool = host.secrets.iter().flat_map(|secret| secret.reveal(&self.environment));
        values.extend(of_pool.map(|value| value.expose_secret().to_owned()));
        Masker::new(node, values)
    }

    /// A process of the node: in its working directory, with its environment and no other.
    pub fn command(&self, program: &str, node: &Entry, record: &NodeRecord) -> Command {
        let mut command = node.command(program);
        let passed = self.passed.iter().filter(|(name, _)| *name != MARKER);
        command.current_dir(node.path.join(FILES)).envs(passed).envs(&record.variables);
        command.envs(provision::known_variables(&record.env, &self.environment));
        command
    }
}
