//! Starting a background keeper from another process.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use remuda_core::Environment;

use crate::Control;

/// Whether the user wants no background keeper started.
pub fn is_off(environment: &Environment) -> bool {
    environment.var("REMUDA_KEEPER").is_some_and(|value| value.eq_ignore_ascii_case("off"))
}

/// The variable that says what the command logs.
pub const LOG_FILTER: &str = "REMUDA_LOG";

/// A background keeper to start with this process's environment. It replaces any that its fleets
/// have.
#[derive(Clone, Copy)]
pub enum KeeperLaunch<'a> {
    /// For one fleet, from a command that has just read the fleet's secrets.
    WithSecrets(&'a str),
    Of(&'a str),
    /// For all fleets, in place of a server that has stopped.
    OfAll,
}

impl KeeperLaunch<'_> {
    /// The command that starts the keeper. `program` is the path of `remuda`.
    pub fn command(self, control: &Control, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.args(["keeper", "start"]).envs(control.environment.vars());
        match self {
            Self::WithSecrets(fleet) => command.args(["--fleet", fleet, "--with-secrets"]),
            Self::Of(fleet) => command.args(["--fleet", fleet]),
            Self::OfAll => command.arg("--one-for-all"),
        };
        // Not an argument, where every user could read a password.
        command.env("REMUDA_STATE", control.ledger.address());
        // Its stderr is read as the result, and nobody reads a background keeper's log.
        command.env_remove(LOG_FILTER);
        // In a group of its own, so that a Ctrl-C meant for this process does not reach it.
        command.process_group(0).stdin(Stdio::null());
        command
    }

    /// Starts the keeper. Both `Ok` and `Err` have what the command printed on stderr.
    pub async fn start(self, control: &Control, program: &Path) -> Result<String, String> {
        let output = tokio::process::Command::from(self.command(control, program)).output().await;
        let output =
            output.map_err(|error| format!("cannot run {}: {error}", program.display()))?;
        let said = String::from_utf8_lossy(&output.stderr);
        match output.status.success() {
            true => Ok(said.trim().to_owned()),
            false => Err(said.trim().trim_start_matches("error: ").to_owned()),
        }
    }
}
