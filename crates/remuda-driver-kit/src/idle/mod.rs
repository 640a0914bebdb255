//! Asks a node for how long it has had no work: no load on a GPU, and no user's command.

use std::path::Path;
use std::time::Duration;

use remuda_core::driver::{CloudError, ErrorKind};

/// Starts the answer, so that whatever a login prints is not mistaken for it.
const NAME: &str = "remuda-gpu-idle";

/// The command that asks a node for its idle time. A further argument names the directory for the
/// sampler's notes.
pub const ARGV: [&str; 4] = ["sh", "-c", include_str!("sampler.sh"), NAME];

/// A command that runs `argv` word for word, in the same process, and counts as work until it
/// ends, however short it is. It is for the user's commands on this computer; over SSH,
/// `ssh/register.sh` leaves the same note.
///
/// `notes` is the directory that [`ARGV`] is given.
pub fn as_work(notes: &Path, argv: &[String]) -> Vec<String> {
    let notes = notes.to_string_lossy();
    let hook = ["sh", "-c", include_str!("session.sh"), "remuda", &notes].map(String::from);
    [&hook, argv].concat()
}

/// Reads what the command printed, if it succeeded.
pub fn read(stdout: &[u8]) -> Result<Option<Duration>, CloudError> {
    let stdout = String::from_utf8_lossy(stdout);
    let answer = stdout.rsplit_once(NAME).and_then(|(_, rest)| rest.split_whitespace().next());
    if answer == Some("none") {
        return Ok(None);
    }
    let seconds = answer.and_then(|seconds| seconds.parse().ok()).ok_or_else(|| {
        CloudError::new(ErrorKind::Busy, "the node did not say how long its GPUs have been idle")
    })?;
    Ok(Some(Duration::from_secs(seconds)))
}
