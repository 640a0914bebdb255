//! One connection to each machine, which the commands of all Remuda's processes share.
//!
//! Sharing only saves time. A command that finds no master, or that the server refuses for its
//! `MaxSessions`, connects by itself.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use remuda_core::Environment;
use remuda_core::driver::{CloudError, Host, SshRoute};
use ring::digest::{SHA256, digest};
use tokio::time::{sleep, timeout};

use super::client::{Client, Queue, SSH_FAILED, run_to_end};
use super::mux::{Request, Session};
use super::pins::Pins;
use super::route::path_value;
use crate::probe::KillGroupOnDrop;

/// The most masters that one user has. Further machines get a connection for each command.
const MOST_MASTERS: usize = 128;
const WHILE_UNUSED: &str = "ControlPersist=60";
/// For how long a master takes new commands. A login's groups and limits are fixed at its start.
const LONGEST_LIFE: Duration = Duration::from_secs(10 * 60);
/// For how long a connection that has answered is not tested again.
const TRUSTED_FOR: Duration = Duration::from_secs(2);
const PING_TIMEOUT: Duration = Duration::from_secs(2);
/// How old an error in the log may be, and still explain a command's failure.
const RECENT: Duration = Duration::from_secs(30);
const START_TIMEOUT: Duration = Duration::from_secs(45);
/// What leaves room in a socket's 104 bytes for our name and the suffix that `ssh` adds at first.
const LONGEST_DIRECTORY: usize = 60;

impl Client {
    /// The socket of the master that serves this route, if there is one.
    pub(super) fn socket(&self, host: &Host, route: &SshRoute) -> Option<PathBuf> {
        let pins = Pins::of(host).ok()?;
        let socket = pins.connection().path().filter(|_| is_on(self.environment()))?;
        let is_for_route = socket.file_name()?.to_str()?.starts_with(&fingerprint(&pins, route));
        (is_for_route && is_private(socket.parent()?) && socket.exists()).then_some(socket)
    }

    /// Sees to it that the machine has a master that answers, if it can have one. It fails only if
    /// the machine has timed out, which a command of its own would take as long to find.
    pub(super) async fn share(
        &self,
        queue: Queue,
        host: &Host,
        route: &SshRoute,
    ) -> Result<(), CloudError> {
        let pins = Pins::of(host)?;
        if !is_on(self.environment()) {
            return Ok(());
        }
        let Ok(lock) = File::options().create(true).append(true).open(pins.connection_lock())
        else {
            return Ok(());
        };
        let is_busy = || matches!(lock.try_lock(), Err(TryLockError::WouldBlock));
        if is_busy() {
            // Whatever the holder finds holds for us too.
            let released = async {
                while is_busy() {
                    sleep(Duration::from_millis(10)).await;
                }
            };
            let _ = timeout(START_TIMEOUT, released).await;
            return Ok(());
        }
        if self.is_connected(host, route).await {
            return Ok(());
        }
        pins.connection().retire();
        let _ = fs::remove_file(pins.connection_log());
        if self.is_lent && self.has_users_master(route).await {
            return Ok(());
        }
        let _permit = queue.permit(host).await;
        let said = self.start_master(&pins, route).await.unwrap_or_default();
        note_answer(&pins);
        match said.contains("timed out") {
            true => Err(self.explain(host, route, &said)?),
            false => Ok(()),
        }
    }

    /// Whether the route has a master that answers. One that does not is retired.
    pub(super) async fn is_connected(&self, host: &Host, route: &SshRoute) -> bool {
        let socket = self.socket(host, route).filter(|it| is_newer(it, LONGEST_LIFE));
        let (Some(socket), Ok(pins)) = (socket, Pins::of(host)) else { return false };
        if is_newer(&pins.connection_lock(), TRUSTED_FOR) && is_listening(&socket) {
            return true;
        }
        let answers = matches!(timeout(PING_TIMEOUT, ping(&socket)).await, Ok(Ok(())));
        if answers {
            note_answer(&pins);
        } else if pins.connection().path() == Some(socket) {
            pins.connection().retire();
        }
        answers
    }

    /// Runs `line` through the route's master, and returns its status. `None` if it has not started.
    pub(super) async fn run_shared(
        &self,
        host: &Host,
        route: &SshRoute,
        line: &str,
        stdio: [BorrowedFd<'_>; 3],
    ) -> Option<u8> {
        let (socket, line) = (self.socket(host, route)?, self.line_for(host, line).ok()?);
        let request = Request::Command(&line, self.environment());
        let session = Session::open(&socket, request, stdio).await.ok()??;
        let status = session.wait().await;
        if let (Some(_), Ok(pins)) = (status, Pins::of(host)) {
            note_answer(&pins);
        }
        Some(status.unwrap_or(SSH_FAILED as u8))
    }

    /// Whether the user's configuration names a master that runs. It may hold a second factor,
    /// without which each login of ours would count as a failed one.
    async fn has_users_master(&self, route: &SshRoute) -> bool {
        let Ok(command) = self.unattended(route, None, &[], &["-O", "check"]) else { return false };
        let answer = timeout(PING_TIMEOUT, run_to_end(&mut command.into(), b"")).await;
        matches!(answer, Ok(Ok(answer)) if answer.status == 0)
    }

    /// Returns what `ssh` said. The master has a process group of its own and none of our pipes.
    async fn start_master(&self, pins: &Pins<'_>, route: &SshRoute) -> Option<String> {
        let directory = directory(self.environment()).filter(|it| has_room(it))?;
        // A name is not used again, since a master that ends removes whatever has its name.
        let unique = RandomState::new().hash_one(()) as u32;
        let socket = directory.join(format!("{}{unique:08x}", fingerprint(pins, route)));
        let log = StartLog(socket.with_extension("log"));
        let options = ["ControlMaster=yes", WHILE_UNUSED];
        let command = self.unattended(route, Some(&socket), &options, &["-N"]).ok()?;
        let mut command = tokio::process::Command::from(command);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&log.0).ok()?);
        pins.note_port(route.port).ok()?;
        pins.connection().set(&socket).ok()?;
        let mut starting = KillGroupOnDrop(command.process_group(0).spawn().ok()?);
        timeout(START_TIMEOUT, starting.0.wait()).await.ok()?.ok()?;
        fs::read_to_string(&log.0).ok()
    }
}

/// Waits for any answer from the server. It refuses the subsystem without starting a process.
async fn ping(socket: &Path) -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    Session::open(socket, Request::Subsystem("remuda-ping"), [null.as_fd(); 3]).await.map(drop)
}

/// The lock's time is that of the connection's last answer.
fn note_answer(pins: &Pins) {
    let _ = File::open(pins.connection_lock()).and_then(|it| it.set_modified(SystemTime::now()));
}

/// The error of a command that has just fallen back to a connection of its own, and failed.
pub fn recent_failure(client: &Client, host: &Host, route: &SshRoute) -> Option<CloudError> {
    let log = Pins::of(host).ok()?.connection_log();
    let said = fs::read_to_string(&log).ok().filter(|_| is_newer(&log, RECENT))?;
    let errors = said.lines().filter(|line| !line.starts_with("mux_client"));
    let said = Vec::from_iter(errors).join("\n");
    (!said.is_empty()).then(|| client.explain(host, route, &said).unwrap_or_else(|it| it))
}

/// A starting master's stderr, which also takes its place among [`MOST_MASTERS`].
struct StartLog(PathBuf);

impl Drop for StartLog {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

fn is_on(environment: &Environment) -> bool {
    !environment.var("REMUDA_SSH_SHARING").is_some_and(|value| value.eq_ignore_ascii_case("off"))
}

/// A digest of the route and the pinned host key, so that a change to either needs a new login.
fn fingerprint(pins: &Pins, route: &SshRoute) -> String {
    let facts = [format!("{route:?}").into_bytes(), fs::read(pins.host_key()).unwrap_or_default()];
    digest(&SHA256, &facts.concat()).as_ref()[..8].iter().map(|it| format!("{it:02x}")).collect()
}

fn directory(environment: &Environment) -> Option<PathBuf> {
    let name = format!("remuda-ssh-{}", rustix::process::geteuid().as_raw());
    let parents = [environment.var("XDG_RUNTIME_DIR"), environment.var("TMPDIR"), Some("/tmp")];
    parents.into_iter().flatten().map(|parent| Path::new(parent).join(&name)).find(|directory| {
        let is_usable = directory.is_absolute()
            && directory.as_os_str().len() <= LONGEST_DIRECTORY
            && path_value(directory).is_ok();
        is_usable && {
            let _ = DirBuilder::new().mode(0o700).create(directory);
            is_private(directory)
        }
    })
}

fn is_private(directory: &Path) -> bool {
    let owner = rustix::process::geteuid().as_raw();
    let facts = directory.symlink_metadata();
    facts.is_ok_and(|it| it.is_dir() && it.uid() == owner && it.mode() & 0o077 == 0)
}

/// Whether another master may start. It removes the sockets that are too old to be used, such as
/// those of masters that were killed.
fn has_room(directory: &Path) -> bool {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten().map(|it| it.path());
    let is_in_use = |path: &PathBuf| is_newer(path, LONGEST_LIFE) || fs::remove_file(path).is_err();
    entries.filter(is_in_use).count() < MOST_MASTERS
}

/// By the wall clock, which also counts the time that the computer has slept.
fn is_newer(path: &Path, limit: Duration) -> bool {
    let modified = path.metadata().and_then(|it| it.modified());
    modified.is_ok_and(|at| at.elapsed().is_ok_and(|age| age < limit))
}

fn is_listening(socket: &Path) -> bool {
    UnixStream::connect(socket).is_ok()
}
