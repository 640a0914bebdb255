//! Checks, before any machine is bought, that a pool's nodes will be reachable.

use std::fs::File;
use std::os::unix::fs::PermissionsExt;

use remuda_core::spec::{Pool, Problem, PublicIp, Ready, SshAddress, SshSettings};
use remuda_core::units::Protocol;

use super::route::path_value;

const OR_RUNNING: &str = "or write `ready: running` to take the cloud's word for the nodes";

/// Whether a pool's nodes can be found ready from here.
pub fn check(pool: &Pool) -> Result<(), Problem> {
    if pool.ready == Ready::Running || pool.ssh.address() == SshAddress::Private {
        return Ok(());
    }
    if pool.public_ip == PublicIp::None {
        let message = "these nodes cannot be reached from here, so none would be found ready";
        return Err(Problem::at("public_ip", message).hint(format!(
            "add `ssh: {{ jump: HOST }}`, or `ssh: {{ address: private }}` if this computer is in \
             their network, {OR_RUNNING}"
        )));
    }
    let port = pool.ssh.port();
    let mut open = pool.ports().iter().filter(|open| open.protocol == Protocol::Tcp);
    if open.any(|open| (open.first..=open.last).contains(&port)) {
        return Ok(());
    }
    let message = format!("port {port} is not open for SSH, so no node would be found ready");
    Err(Problem::at("ports", message).hint(format!("add {port} to `ports`, {OR_RUNNING}")))
}

pub fn check_identity_file(settings: &SshSettings) -> Result<(), Problem> {
    let Some(path) = &settings.identity_file else { return Ok(()) };
    let problem = |message: String| Problem::at("identity_file", message).under("ssh");
    path_value(path).map_err(|error| problem(error.message))?;
    let name = path.display();
    let metadata = File::open(path).and_then(|file| file.metadata());
    let metadata = metadata.map_err(|error| problem(format!("cannot read {name}: {error}")))?;
    if !metadata.is_file() {
        return Err(problem(format!("{name} is not a file")));
    }
    // A public key stands for its other half in the agent.
    let is_private = path.extension().is_none_or(|extension| extension != "pub");
    if is_private && metadata.permissions().mode() & 0o077 != 0 {
        return Err(problem(format!("`ssh` will not use {name}, since others have access to it"))
            .hint("change its mode with `chmod 600`"));
    }
    Ok(())
}
