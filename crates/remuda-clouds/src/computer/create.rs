//! The steps of a create. Each can be repeated, so a second create completes a first.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::thread;

use remuda_core::driver::{CloudError, Create, ErrorKind, Resource, ResourceKind};

use super::directory::{
    DELETING, Describe, Entry, LOG, Lock, Root, SUPERVISOR, cannot, if_present, make_private,
};
use super::process::Identity;
use super::refusal;

/// Takes the root's lock, and gives the resource's directory, which may not exist yet.
pub fn begin(
    root: &Root,
    kind: &ResourceKind,
    request: &Create,
) -> Result<(Option<Lock>, Entry), CloudError> {
    let entry = root.place_for(kind, &request.mark).map_err(refusal)?;
    Ok((make_private(root.path()).and_then(|()| root.lock()).map_err(refusal)?, entry))
}

/// Whether an earlier create got as far as a process, or a delete has begun.
pub fn is_made(node: &Entry) -> Result<bool, CloudError> {
    Ok(node.has(SUPERVISOR).map_err(refusal)? || node.has(DELETING).map_err(refusal)?)
}

/// Makes the resource's directory and fills it, unless a delete has got there first.
pub fn complete(
    entry: &Entry,
    describe: Describe,
    fill: impl FnOnce() -> io::Result<()>,
) -> Result<Resource, CloudError> {
    make_private(&entry.path).map_err(refusal)?;
    if !entry.has(DELETING).map_err(doubt)? {
        fill().map_err(doubt)?;
    }
    describe(entry).map_err(doubt)
}

/// Classifies a failure that leaves a directory behind.
pub fn doubt(error: io::Error) -> CloudError {
    CloudError::new(ErrorKind::Unknown, error.to_string())
}

/// What a new supervisor waits for.
#[must_use]
pub struct Gate(PipeWriter);

impl Gate {
    pub fn open(mut self) -> io::Result<()> {
        self.0.write_all(b"\n")
    }
}

/// Starts the node's supervisor: a shell script in its directory, whose output is the node's log.
///
/// The script must first wait for a line on its stdin. The [`Gate`] sends it, once the process is
/// on record, so one that a crash leaves unrecorded reads the end of the pipe and exits.
pub fn launch(
    node: &Entry,
    script: &str,
    arguments: &[OsString],
    command: impl Fn(&str) -> Command,
) -> io::Result<Gate> {
    let (log, script) = (node.path.join(LOG), node.path.join(script));
    let log = (File::options().create(true).append(true).mode(0o600).open(&log))
        .map_err(cannot("create", &log))?;
    let (gate, release) = io::pipe()?;
    let spawn = |command: &mut Command| {
        command.arg(&script).args(arguments).stdin(Stdio::from(gate.try_clone()?));
        command.stdout(log.try_clone()?).stderr(log.try_clone()?).spawn()
    };
    // Safe Rust can give a child its own group, but only `setsid` takes its terminal away.
    let in_session = if_present(spawn(command("setsid").arg("/bin/sh")));
    let supervisor = in_session
        .transpose()
        .unwrap_or_else(|| spawn(command("/bin/sh").process_group(0)))
        .map_err(cannot("run", &script))?;

    // The PID is ours until the child is reaped.
    let identity = Identity::of_child(&supervisor);
    reap(supervisor)?;
    node.store(SUPERVISOR, &identity?)?;
    Ok(Gate(release))
}

/// A program that outlives its nodes must not collect zombies.
fn reap(mut child: Child) -> io::Result<()> {
    let reaper = thread::Builder::new().name("remuda-reaper".into()).stack_size(64 * 1024);
    reaper.spawn(move || child.wait()).map(drop)
}
