//! Commands for a node that booted with our user data.
//!
//! Each is a list of words, and most run another when they are done, so that one connection serves
//! several. They need only a POSIX `sh`. `REMUDA_ROOT` moves the node's tree.

use remuda_core::driver::{Delivery, LogRange, Probe};
use remuda_core::spec::Volume;

use crate::shell::{line, minified};

/// Starts the status, so that whatever a login prints is not mistaken for it.
const STATUS: &str = "remuda-status\n";
/// A marker in the arguments or the environment of every command of ours, which tells it from a
/// plain `ssh`.
const OURS: &str = "export REMUDA_SSH=1\n";
/// The status with which [`receive_update`] says that the node cannot take one yet.
pub const TOO_EARLY: i32 = 75;
/// The start of a script, which gives it the node's environment and working folder.
pub const ENTER: &str = include_str!("scripts/enter.sh");
/// Runs Python. The fallback path is where Red Hat's images have the one that cloud-init uses.
const PYTHON: &str = r#"exec "$(command -v python3 || echo /usr/libexec/platform-python)" "$@""#;

/// `argv` as one string for the login shell, as `ssh` takes it.
pub fn command_line(argv: &[String]) -> String {
    format!("exec {}", line(argv.iter().map(String::as_str)))
}

/// Prints how far the steps have come, for [`parse_status`]. It waits only briefly, for an update
/// that has just come. If all have passed, it runs `next`, which may be empty.
pub fn status(delivery: Delivery, next: &[String]) -> Vec<String> {
    let flag = if delivery == Delivery::CloudInit { "" } else { "is_scripted=1\n" };
    script(&[flag, include_str!("scripts/status.sh")].concat(), next)
}

/// Prints in one line what is wrong with `start` or a volume, and exits with 1. Else runs `next`.
pub fn health(volumes: &[Volume], next: &[String]) -> Vec<String> {
    let mounts = volumes.iter().filter_map(|volume| {
        Some([volume.name.clone(), volume.mount.as_ref()?.trim_end_matches('/').to_owned()])
    });
    let arguments: Vec<_> = mounts.flatten().chain(["--".to_owned()]).collect();
    script(include_str!("scripts/health.sh"), &[&arguments, next].concat())
}

/// Prints what the steps and `start` have printed, with the pool's secrets masked.
pub fn logs(range: LogRange) -> Vec<String> {
    if range == LogRange::default() {
        return script(include_str!("scripts/logs.sh"), &[]);
    }
    let tail = range.tail.map_or_else(|| "all".to_owned(), |lines| lines.to_string());
    let mode = if range.follow { "follow" } else { "once" };
    as_root(&python(include_str!("scripts/follow_log.py"), &[tail, mode.to_owned()]))
}

/// Takes an [`update_script`](crate::update_script) on stdin, and does not wait for its steps.
pub fn receive_update() -> Vec<String> {
    as_root(&script(include_str!("scripts/receive.sh"), &[]))
}

pub fn as_root(argv: &[String]) -> Vec<String> {
    script(include_str!("scripts/as_root.sh"), argv)
}

/// One of our Python programs as a command.
pub fn python(text: &str, arguments: &[String]) -> Vec<String> {
    script(PYTHON, &[&["-Ic".to_owned(), text.to_owned()], arguments].concat())
}

/// What the command that followed [`status`] wrote to stdout. `None` if there was no status.
pub fn after_status(output: &str) -> Option<&str> {
    Some(output.split_once(STATUS)?.1.split_once('\n').unwrap_or_default().1)
}

/// The warnings of the node's steps, from what [`status`] wrote to stdout.
pub fn warnings(output: &str) -> Vec<String> {
    let before_status = output.split_once(STATUS).unwrap_or_default().0;
    let warnings = before_status.lines().filter_map(|line| line.split_once("remuda-warning "));
    warnings.map(|(_, warning)| warning.replace(is_unprintable, " ")).collect()
}

/// Reads what [`status`] wrote to stdout.
pub fn parse_status(output: &str) -> Probe {
    let Some((_, status)) = output.split_once(STATUS) else {
        return Probe::NotYet("the node did not say how its boot is going".into());
    };
    let (headline, log) = status.split_once('\n').unwrap_or((status, ""));
    let with_log = |why: String| match log.trim_end() {
        "" => why,
        log => format!("{why}; its log ends:\n{}", log.replace(is_unprintable, " ")),
    };
    match headline.split_whitespace().collect::<Vec<_>>()[..] {
        ["done"] => Probe::Passed,
        ["awaiting"] => Probe::AwaitsSecrets,
        ["awaiting", "workdir"] => Probe::AwaitsWorkdir,
        ["failed", "update", ..] => Probe::Failed(with_log("the update cannot be applied".into())),
        ["running", "update"] => Probe::NotYet("the update has not finished".into()),
        ["failed", "cloud-init", ..] => Probe::Failed(with_log("cloud-init failed".into())),
        ["failed", step, "interrupted"] => {
            Probe::Failed(with_log(format!("`{step}` was cut short by one reboot after another")))
        }
        ["failed", step, status] => {
            Probe::Failed(with_log(format!("`{step}` exited with status {status}")))
        }
        ["running", step] => Probe::NotYet(with_log(format!("`{step}` has not finished"))),
        ["rebooting", step] => Probe::NotYet(format!("the node is rebooting after `{step}`")),
        ["unstarted"] => Probe::NotYet("its start-up script has not finished".into()),
        ["absent"] => Probe::NotYet("the image shows no sign of cloud-init".into()),
        ["ignored"] => Probe::Failed(with_log("cloud-init did not get the user data".into())),
        _ => Probe::NotYet("cloud-init has not finished".into()),
    }
}

/// Whether a character in a node's log could control the user's terminal.
fn is_unprintable(character: char) -> bool {
    character.is_control() && !matches!(character, '\n' | '\t')
}

/// One of our scripts as a command. Each ends in `exec`, so that a chain of them is one process.
pub fn script(text: &str, arguments: &[String]) -> Vec<String> {
    let head = ["sh", "-c", &format!("{OURS}{}", minified(text)), "remuda"].map(String::from);
    [&head, arguments].concat()
}
