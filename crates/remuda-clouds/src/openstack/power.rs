//! Stopping and starting a server.
//!
//! A stop only powers it off. Shelving would cost less on many sites, but it erases ephemeral
//! disks and gives up the host, whose GPUs may be taken by the time of the start.

use remuda_core::driver::{CloudError, Power, Status};
use remuda_driver_kit::errors::busy;
use remuda_driver_kit::http::excerpt;
use serde_json::json;

use super::api::Api;
use super::server::{SERVERS, Server};

/// The statuses of a server that does not run, each with the action that makes it run again.
const STARTS: [(&str, &str); 6] = [
    ("SHUTOFF", "os-start"),
    ("PAUSED", "unpause"),
    ("SUSPENDED", "resume"),
    ("SHELVED", "unshelve"),
    ("SHELVED_OFFLOADED", "unshelve"),
    ("SOFT_DELETED", "restore"),
];

fn action_to_start(status: &str) -> Option<&'static str> {
    STARTS.iter().find(|(stopped, _)| *stopped == status).map(|(_, action)| *action)
}

pub fn is_stopped(status: &str) -> bool {
    action_to_start(status).is_some()
}

/// Where one of Nova's tasks leads. The server keeps its old status until the task is done.
pub fn outcome_of(task: &str) -> Option<Power> {
    match task {
        "powering-off" | "pausing" | "suspending" => Some(Power::Off),
        _ if task.starts_with("shelving") => Some(Power::Off),
        "powering-on" | "unpausing" | "resuming" | "restoring" => Some(Power::On),
        "unshelving" | "spawning" => Some(Power::On),
        _ => None,
    }
}

pub async fn set(api: &Api, id: &str, power: Power) -> Result<(), CloudError> {
    let server: Server = api.one(&SERVERS.get(&[id])).await?;
    let action = match (power, server.status()) {
        _ if server.changing_to() == Some(power) => return Ok(()),
        (Power::On, Status::Active) | (Power::Off, Status::Stopped) => return Ok(()),
        (Power::On, Status::Failed(error)) => return Err(error),
        (Power::On, Status::Stopped) => action_to_start(&server.status),
        (Power::Off, Status::Active | Status::Failed(_)) => Some("os-stop"),
        _ => None,
    };
    let doing = excerpt(server.task.as_ref().unwrap_or(&server.status));
    let action = action.ok_or_else(|| busy(format!("Nova is busy with the server ({doing})")))?;
    api.execute(&SERVERS.post(&[id, "action"], json!({ action: null }))).await
}
