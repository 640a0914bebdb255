//! Readiness and health, as the node itself sees them, so that no port but SSH's need be open.

use remuda_bootstrap::{Masks, gpus, node};
use remuda_core::driver::{CloudError, ErrorKind, Health, HealthReport, Host, Probe};
use remuda_core::spec::Ready;
use url::Url;

use super::client::{Answer, Queue};
use super::pins::Pins;
use super::{RUN_SCRIPT, Ssh, invalid, peers, wrapper};
use crate::http::excerpt;
use crate::tail::with_tail;

/// How many seconds a check may take. 0 leaves it to the engine.
#[derive(Clone, Copy)]
struct Limits {
    port_check: u8,
    command: u8,
}

const AT_BOOT: Limits = Limits { port_check: 0, command: 0 };
/// Health checks have limits, so that a hung service can be told from a node that does not answer.
const FOR_HEALTH: Limits = Limits { port_check: 4, command: 30 };

pub async fn probe(
    ssh: &Ssh,
    host: &Host,
    check: &Ready,
    masks: &Masks,
) -> Result<Probe, CloudError> {
    let (argv, input) = command_for(check, host, AT_BOOT)?;
    let route = ssh.open(Queue::Direct, host).await?;
    let line = node::command_line(&node::status(ssh.delivery, &argv));
    let answer = ssh.client.run(Queue::Direct, host, &route, &line, input.as_bytes()).await?;
    let stdout = masks.apply(&String::from_utf8_lossy(&answer.stdout));
    let (has_booted, warnings) =
        (node::parse_status(&stdout) == Probe::Passed, node::warnings(&stdout));
    let probe = read(answer, check, masks);
    if probe == Ok(Probe::Passed) {
        // The steps may have replaced `authorized_keys`, or added a container.
        peers::install(ssh, host, &route, Queue::Direct).await?;
    }
    if has_booted {
        // They may also have changed the login's groups or limits, which only a new login gets.
        Pins::of(host)?.connection().retire();
    }
    match probe {
        Ok(Probe::Passed) if !warnings.is_empty() => Ok(Probe::PassedWithWarnings(warnings)),
        probe => probe,
    }
}

/// Checks a node's health once. An error means that the node was not reached.
pub async fn health(
    ssh: &Ssh,
    host: &Host,
    check: &Ready,
    masks: &Masks,
) -> Result<HealthReport, CloudError> {
    let (argv, input) = command_for(check, host, FOR_HEALTH)?;
    let route = ssh.open(Queue::Health, host).await?;
    let checks = gpus::health(None, gpus::Limits::USUAL, &node::health(&host.volumes, &argv));
    let line = node::command_line(&node::status(ssh.delivery, &checks));
    let mut answer = ssh.client.run(Queue::Health, host, &route, &line, input.as_bytes()).await?;
    let (gpu_usage, stdout) = gpus::take_usage(&String::from_utf8_lossy(&answer.stdout));
    let has_answered = node::after_status(&stdout).is_some();
    answer.stdout = stdout.into_bytes();
    let why = match read(answer, check, masks) {
        Ok(Probe::Passed | Probe::PassedWithWarnings(_)) => {
            return Ok(HealthReport { health: Health::Healthy, gpu_usage });
        }
        Ok(Probe::NotYet(why) | Probe::Failed(why)) => why,
        Ok(Probe::AwaitsSecrets) => return Ok(Health::AwaitsUpdate.into()),
        Ok(Probe::AwaitsWorkdir) => "it waits for its `workdir`".to_owned(),
        Err(error) => error.message,
    };
    let health = if has_answered { Health::Failing(why) } else { Health::Unreachable(why) };
    Ok(HealthReport { health, gpu_usage })
}

/// A check's command and its stdin. What the user wrote goes on stdin, to stay out of the process
/// list.
fn command_for(
    check: &Ready,
    host: &Host,
    limits: Limits,
) -> Result<(Vec<String>, String), CloudError> {
    let port_check = || {
        let limit = limits.port_check.to_string();
        let arguments = Vec::from_iter([limit].into_iter().chain(host.machine.private_ip.clone()));
        wrapper::check(&node::python(include_str!("port_check.py"), &arguments))
    };
    Ok(match check {
        Ready::Running | Ready::Booted => Default::default(),
        Ready::Port(port) => (port_check(), port.to_string()),
        Ready::Http(url) => {
            let url = Url::parse(url).map_err(|_| invalid("the `http` check needs a URL"))?;
            (port_check(), url.into())
        }
        Ready::Command(script) => {
            let arguments = [RUN_SCRIPT.into(), limits.command.to_string()];
            (
                wrapper::ready_command(&node::script(include_str!("check.sh"), &arguments)),
                script.clone(),
            )
        }
    })
}

fn read(answer: Answer, check: &Ready, masks: &Masks) -> Result<Probe, CloudError> {
    let [stdout, stderr] =
        [answer.stdout, answer.stderr].map(|bytes| masks.apply(&String::from_utf8_lossy(&bytes)));
    let boot = node::parse_status(&stdout);
    if answer.status == 0 {
        return Ok(boot);
    }
    // A check that fails prints a line of its own, and then the reply or output that it got.
    let said = node::after_status(&stdout).unwrap_or(&stdout).trim();
    let (why, words) = said.split_once('\n').unwrap_or((said, ""));
    if boot != Probe::Passed || answer.status != 1 || why.is_empty() {
        let said = excerpt(if stderr.is_empty() { said } else { &stderr });
        let message = format!("the node answered with status {}: {said}", answer.status);
        return Err(CloudError::new(ErrorKind::Busy, message));
    }
    Ok(Probe::NotYet(match (check, excerpt(words)) {
        (Ready::Command(_), _) => with_tail(why.to_owned(), "its output", words),
        (_, words) if words.is_empty() => why.to_owned(),
        (_, words) => format!("{why}: {words}"),
    }))
}
