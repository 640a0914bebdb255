//! What runs around a command on a node.
//!
//! The scripts are parts of one, since each further process would show in the time of a short
//! command.

use remuda_bootstrap::node;

/// The login's own `PATH`, for our tools, since the pool may set another.
const SAVE_PATH: &str = "remuda_path=$PATH\n";
const REGISTER: &str = include_str!("register.sh");
const CLAIM: &str = include_str!("claim.sh");
const IN_CONTAINER: &str = r#"[ ! -x "${REMUDA_ROOT-}/etc/remuda/enter" ] || set -- "${REMUDA_ROOT-}/etc/remuda/enter" "$@"
"#;

/// One of Remuda's own checks, which runs outside the node's container and is no work.
pub fn check(argv: &[String]) -> Vec<String> {
    wrap("check", &[], argv)
}

/// The user's `ready` command, which is no work.
pub fn ready_command(argv: &[String]) -> Vec<String> {
    wrap("check", &[IN_CONTAINER], argv)
}

/// A user's command, which counts as work for `idle`.
pub fn work(argv: &[String]) -> Vec<String> {
    wrap("session", &[CLAIM, IN_CONTAINER], argv)
}

/// Runs `argv` in the working folder with the node's environment, and ends it with its client.
fn wrap(note: &str, parts: &[&str], argv: &[String]) -> Vec<String> {
    let script = [&[SAVE_PATH, node::ENTER, REGISTER], parts, &[include_str!("supervise.sh")]];
    let watcher = bare(include_str!("kill_on_disconnect.sh"));
    node::script(&bare(&script.concat().concat()), &[&[note.to_owned(), watcher], argv].concat())
}

/// A script without its comments and indentation, which two shells would read for each command.
/// None of these has a text of several lines.
fn bare(script: &str) -> String {
    let code = script.lines().map(str::trim_start).filter(|line| !line.starts_with('#'));
    code.flat_map(|line| [line, "\n"]).collect()
}
