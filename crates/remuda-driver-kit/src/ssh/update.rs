//! Sends a node an update. It goes on stdin, to stay out of the process list.

use remuda_bootstrap::{Masks, node};
use remuda_core::driver::{CloudError, ErrorKind, Host, Update};

use super::Ssh;
use super::client::Queue;
use crate::http::excerpt;

pub async fn send(ssh: &Ssh, host: &Host, update: &Update) -> Result<(), CloudError> {
    let script =
        remuda_bootstrap::update_script(update, &host.slot, ssh.delivery, &ssh.environment)?;
    let route = ssh.open(Queue::Direct, host).await?;
    let line = node::command_line(&node::receive_update());
    let answer = ssh.client.run(Queue::Direct, host, &route, &line, script.as_bytes()).await?;
    if answer.status == 0 {
        return Ok(());
    }
    let masks = Masks::of(&host.secrets, &ssh.environment);
    let said = excerpt(&masks.apply(&String::from_utf8_lossy(&answer.stderr)));
    let (name, user) = (&host.name, &route.user);
    if answer.status != node::TOO_EARLY && needs_sudo(&said) {
        let message = format!(
            "updates and secrets need root on {name}: let `{user}` use `sudo` without a password, \
             or set `ssh.user` to a login that may ({said})"
        );
        return Err(CloudError::new(ErrorKind::Denied, message));
    }
    Err(CloudError::new(ErrorKind::Busy, format!("{name} has not taken the update: {said}")))
}

pub(super) fn needs_sudo(said: &str) -> bool {
    ["password is required", "authentication is required", "sudoers", "sudo: not found"]
        .iter()
        .any(|sign| said.contains(sign))
}
