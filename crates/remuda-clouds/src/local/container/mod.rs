//! The scripts with which a local node makes its container, and runs commands in it.

use std::io;
use std::path::PathBuf;

use remuda_bootstrap::container::{ENSURE, INSIDE, TETHER, account, shm_size};
use remuda_bootstrap::shell::{joined, quote};
use remuda_core::driver::{CloudError, ErrorKind};
use remuda_core::spec::{Container, Secret};
use secrecy::ExposeSecret;

use super::variables::Inherited;
use crate::computer::directory::{Entry, NodeRecord, make_private};
use crate::computer::docker::{self, Docker};

const FOLDER: &str = "container";
/// The script that a supervisor runs before `setup`, if it is there.
const START: &str = "container/start";
/// This script is there only while the pool has a container.
const ENTER: &str = "container/enter";
/// Where the registry's password is to be found.
const PASSWORD: &str = "container/password.json";
/// The exit status of [`START`] under the present supervisor.
pub const STATUS: &str = "container/status";
/// The variable in which a supervisor has the registry's password.
pub const PASSWORD_VARIABLE: &str = "REMUDA_PASSWORD";

/// The inherited variables that mean the same in a container.
const PORTABLE: &[&str] = &[
    "CUDA_DEVICE_ORDER",
    "CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "TZ",
];

/// Finds Docker and the registry's password, so that a lack of either shows before any change.
pub fn prepare(container: &Container, inherited: &Inherited) -> Result<Docker, CloudError> {
    if let Some(registry) = &container.registry {
        registry.password.for_node(&inherited.environment).map_err(|problem| {
            let problem = problem.under("password").under("registry").under("container");
            CloudError::new(ErrorKind::Invalid, problem.to_string())
        })?;
    }
    Docker::find(&inherited.environment)
        .map_err(|problem| CloudError::new(ErrorKind::Denied, problem.to_string()))
}

/// Writes the scripts for the container that a node is to have, or for stopping one that it had.
pub fn configure(
    node: &Entry,
    record: &NodeRecord,
    inherited: &Inherited,
    wanted: Option<(&Container, &Docker)>,
) -> io::Result<()> {
    let Some((container, found)) = wanted else {
        let Some(docker) = Docker::of(node)?.filter(|_| enter(node).is_some()) else {
            return Ok(());
        };
        write_start(node, &docker, "REMUDA_IMAGE=\n")?;
        node.remove(PASSWORD)?;
        return node.remove(ENTER);
    };
    let docker = found.assign(node)?;
    make_private(&node.path.join(FOLDER))?;
    let password = container.registry.as_ref().map(|registry| &registry.password);
    node.store(PASSWORD, &password)?;

    let own = record.variables.keys().filter(|name| name.starts_with("REMUDA_"));
    let names = own.chain(record.env.keys()).chain(&inherited.pass_env).map(String::as_str);
    let names = names.chain(PORTABLE.iter().copied()).collect::<Vec<_>>().join(" ");
    let name = assignment("REMUDA_CONTAINER", &docker::name(node));
    let common = name.clone() + &assignment("REMUDA_NAMES", &names);
    let inside = common.clone() + &joined(&[include_str!("inside.sh"), INSIDE]);
    node.write("container/inside", inside.as_bytes())?;

    let image = assignment("REMUDA_IMAGE", &container.image);
    let shm_size = assignment("REMUDA_SHM_SIZE", &shm_size(container));
    write_start(node, &docker, &[name, image, shm_size, account(container)].concat())?;
    let enter = common + &use_client(&docker) + &joined(&[TETHER, include_str!("enter.sh")]);
    node.write(ENTER, enter.as_bytes())
}

fn write_start(node: &Entry, docker: &Docker, settings: &str) -> io::Result<()> {
    let label = assignment("REMUDA_LABEL", &docker::label(node));
    let code = joined(&[ENSURE, include_str!("start.sh")]);
    node.write(START, [settings, &label, &use_client(docker), &code].concat().as_bytes())
}

fn assignment(name: &str, value: &str) -> String {
    format!("{name}={}\n", quote(value))
}

/// A shell function that puts the client's variables in the place of the pool's.
fn use_client(docker: &Docker) -> String {
    let exports = docker.variables.iter().map(|(name, value)| assignment(name, value));
    let exports: String = exports.map(|line| format!("export {line}")).collect();
    format!("use_client() {{\nunset DOCKER_CONFIG DOCKER_CONTEXT DOCKER_HOST\n{exports}}}\n")
}

/// The script that runs its arguments in the node's container, if it has one.
pub fn enter(node: &Entry) -> Option<PathBuf> {
    Some(node.path.join(ENTER)).filter(|path| path.exists())
}

/// The registry's password, if it can be read. Only a pull needs it.
pub fn password(node: &Entry, inherited: &Inherited) -> io::Result<Option<String>> {
    let secret = node.load::<Option<Secret>>(PASSWORD)?.flatten();
    let value = secret.and_then(|secret| secret.for_node(&inherited.environment).ok());
    Ok(value.map(|value| value.expose_secret().to_owned()))
}

/// The exit status of the step `container`: 0 if there is no such step, `None` until it has ended.
pub fn status(node: &Entry) -> io::Result<Option<u32>> {
    if !node.has(START)? {
        return Ok(Some(0));
    }
    Ok(String::from_utf8_lossy(&node.read(STATUS)?.unwrap_or_default()).trim().parse().ok())
}
