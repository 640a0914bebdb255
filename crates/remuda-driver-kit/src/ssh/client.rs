//! Runs `ssh`, and reads its failures.

use std::io::{self, IsTerminal};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use remuda_bootstrap::shell;
use remuda_core::Environment;
use remuda_core::driver::{CloudError, ErrorKind, Host, LogSink, SshRoute};
use rustix::process::{Resource, getrlimit};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::pins::{Pins, keys_of};
use super::route::{CONNECT_TIMEOUT, path_value};
use super::{invalid, lent};
use crate::http::excerpt;
use crate::probe::KillGroupOnDrop;

/// The exit status with which `ssh` reports a failure of its own.
pub const SSH_FAILED: i32 = 255;

/// Limits how many short SSH commands run at once, on all clouds together.
static DIRECT: Semaphore = Semaphore::const_new(32);
/// A separate limit for health checks, where nodes that do not answer must not use up the others'
/// time.
static CHECKING: LazyLock<Semaphore> = LazyLock::new(|| {
    let open_files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    Semaphore::new((open_files / 8).clamp(16, 256) as usize)
});
/// The limit through jump hosts, which by default start to drop connections once ten are logging
/// in.
static JUMPING: Semaphore = Semaphore::const_new(8);
/// The limit on a command's output, so that a node cannot fill our memory.
const MOST_BYTES: u64 = 64 << 20;

/// Options that switch off what the user's configuration may set for every host.
const UNATTENDED: &[&str] = &[
    "BatchMode=yes",
    "ClearAllForwardings=yes",
    "ForwardX11=no",
    "PermitLocalCommand=no",
    "RequestTTY=no",
];

/// The limit that a short command or a login waits for.
#[derive(Clone, Copy)]
pub enum Queue {
    Direct,
    /// For what is sent to all nodes at once.
    Health,
}

impl Queue {
    pub async fn permit(self, host: &Host) -> Option<SemaphorePermit<'static>> {
        let permits: &Semaphore = match self {
            _ if host.ssh.jump.is_some() => &JUMPING,
            Self::Direct => &DIRECT,
            Self::Health => &CHECKING,
        };
        permits.acquire().await.ok()
    }
}

pub struct Client {
    environment: Environment,
    /// Whether the machines are [`lent`] hosts.
    pub is_lent: bool,
}

/// What a command did on a machine that let us in.
pub struct Answer {
    pub status: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Answer {
    pub fn into_stdout(self) -> Result<Vec<u8>, CloudError> {
        if self.status == 0 {
            return Ok(self.stdout);
        }
        let said = if self.stderr.is_empty() { &self.stdout } else { &self.stderr };
        let said = excerpt(&String::from_utf8_lossy(said));
        let message = format!("the node answered with status {}: {said}", self.status);
        Err(CloudError::new(ErrorKind::Busy, message))
    }
}

impl Client {
    pub fn new(environment: &Environment) -> Self {
        Self { environment: environment.clone(), is_lent: false }
    }

    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    pub fn program(&self) -> Result<PathBuf, CloudError> {
        let runs = |path: &PathBuf| {
            path.metadata().is_ok_and(|f| f.is_file() && f.permissions().mode() & 0o111 != 0)
        };
        let directories =
            self.environment.var("PATH").unwrap_or("/usr/bin:/bin").split(':').map(Path::new);
        let mut programs = directories.filter(|dir| dir.is_absolute()).map(|dir| dir.join("ssh"));
        programs.find(runs).ok_or_else(|| {
            invalid(
                "there is no `ssh` in PATH to reach the nodes with; install OpenSSH's client \
                 (the package openssh-client or openssh-clients)",
            )
        })
    }

    /// A node's command line as its host must get it.
    pub(super) fn line_for(&self, host: &Host, line: &str) -> Result<String, CloudError> {
        Ok(match self.is_lent {
            true => lent::Folder::of(&host.machine.id)?.export() + line,
            false => line.to_owned(),
        })
    }

    /// An `ssh` command for the user's work, which never prompts. `line` is for the login shell.
    pub fn batch(&self, host: &Host, route: &SshRoute, line: &str) -> Result<Command, CloudError> {
        let socket = self.socket(host, route);
        // `ssh` logs an error when it falls back to a connection of its own, which is no fault.
        let log = Pins::of(host)?.connection_log();
        let log = socket.as_ref().and(log.to_str()).map(|log| ["-E", log]);
        let flags = log.as_ref().map_or(&[][..], |flags| flags);
        let mut command = self.unattended(route, socket.as_deref(), &[], flags)?;
        command.arg(self.line_for(host, line)?);
        Ok(command)
    }

    /// An `ssh` command with a login of its own, which has the user's groups as they are now.
    pub fn interactive(
        &self,
        host: &Host,
        route: &SshRoute,
        line: &str,
    ) -> Result<Command, CloudError> {
        // A terminal would mangle what goes down a pipe.
        let wants_terminal = io::stdin().is_terminal() && io::stdout().is_terminal();
        let options = wants_terminal.then_some("RequestTTY=yes");
        let mut command = self.command(route, None, options.as_slice(), &[])?;
        command.arg(self.line_for(host, line)?);
        Ok(command)
    }

    /// An `ssh` command whose stdin and stdout lead to `target`, as the node sees it.
    pub fn tunnel(
        &self,
        host: &Host,
        route: &SshRoute,
        target: &str,
    ) -> Result<Command, CloudError> {
        self.unattended(route, self.socket(host, route).as_deref(), &[], &["-W", target])
    }

    fn internal(
        &self,
        host: &Host,
        route: &SshRoute,
        line: &str,
    ) -> Result<tokio::process::Command, CloudError> {
        let mut command = self.unattended(route, self.socket(host, route).as_deref(), &[], &[])?;
        command.arg(self.line_for(host, line)?);
        Ok(command.into())
    }

    pub(super) fn unattended(
        &self,
        route: &SshRoute,
        socket: Option<&Path>,
        options: &[&str],
        flags: &[&str],
    ) -> Result<Command, CloudError> {
        self.command(route, socket, &[options, UNATTENDED].concat(), flags)
    }

    /// `ssh` up to its remote command. Of two values for an option, it takes the first.
    fn command(
        &self,
        route: &SshRoute,
        socket: Option<&Path>,
        options: &[&str],
        flags: &[&str],
    ) -> Result<Command, CloudError> {
        let mut command = Command::new(self.program()?);
        command.env_clear().envs(self.environment.vars()).args(flags);
        for option in
            options.iter().chain(&[CONNECT_TIMEOUT, "LogLevel=ERROR", "RemoteCommand=none"])
        {
            command.args(["-o", option]);
        }
        if let Some(socket) = socket {
            command.args(["-o", "ControlMaster=no", "-o"]);
            command.arg(format!("ControlPath={}", path_value(socket)?));
        }
        for (keyword, value) in &route.options {
            command.arg("-o").arg(format!("{keyword}={value}"));
        }
        if self.is_lent {
            lent::aim(&mut command, route);
        } else {
            command.args(["-l", &route.user, "-p", &route.port.to_string(), "--", &route.address]);
        }
        Ok(command)
    }

    /// Runs a short command. Dropping the future ends it.
    pub async fn run(
        &self,
        queue: Queue,
        host: &Host,
        route: &SshRoute,
        line: &str,
        input: &[u8],
    ) -> Result<Answer, CloudError> {
        let _permit = queue.permit(host).await;
        let mut command = self.internal(host, route, line)?;
        self.check_connection(host, route, run_to_end(&mut command, input).await)
    }

    /// Runs a command whose output may be of any length, and passes that on as it comes.
    pub async fn stream(
        &self,
        host: &Host,
        route: &SshRoute,
        line: &str,
        sink: &mut dyn LogSink,
    ) -> Result<(), CloudError> {
        let mut command = self.internal(host, route, line)?;
        self.check_connection(host, route, stream_to(&mut command, sink).await)?
            .into_stdout()
            .map(drop)
    }

    fn check_connection(
        &self,
        host: &Host,
        route: &SshRoute,
        answer: io::Result<Answer>,
    ) -> Result<Answer, CloudError> {
        let answer = answer.map_err(|error| {
            CloudError::new(ErrorKind::Unreachable, format!("cannot run `ssh`: {error}"))
        })?;
        match answer.status {
            SSH_FAILED => {
                Err(self.explain(host, route, &String::from_utf8_lossy(&answer.stderr))?)
            }
            _ => Ok(answer),
        }
    }

    /// The error behind what a failed `ssh` has said.
    pub fn explain(
        &self,
        host: &Host,
        route: &SshRoute,
        said: &str,
    ) -> Result<CloudError, CloudError> {
        match self.is_lent {
            true => Ok(lent::explain(&lent::Folder::of(&host.machine.id)?.host, said)),
            false => explain(host, route, said),
        }
    }
}

/// Streams a command's stdout to `sink`, so the answer has none. If the sink wants no more, the
/// command is ended and counts as passed.
async fn stream_to(
    command: &mut tokio::process::Command,
    sink: &mut dyn LogSink,
) -> io::Result<Answer> {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let mut group = KillGroupOnDrop(command.spawn()?);
    let child = &mut group.0;
    let mut stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let copy = async {
        let mut piece = vec![0; 64 << 10];
        while let length @ 1.. = stdout.read(&mut piece).await? {
            if sink.write(&piece[..length]).await.is_break() {
                return Err(io::ErrorKind::WriteZero.into());
            }
        }
        Ok(())
    };
    let (status, stderr) = match tokio::try_join!(copy, drain(child.stderr.take())) {
        Ok(((), stderr)) => (child.wait().await?.code().unwrap_or(SSH_FAILED), stderr),
        Err(error) if error.kind() == io::ErrorKind::WriteZero => (0, Vec::new()),
        Err(error) => return Err(error),
    };
    Ok(Answer { status, stdout: Vec::new(), stderr })
}

pub async fn run_to_end(command: &mut tokio::process::Command, input: &[u8]) -> io::Result<Answer> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let mut group = KillGroupOnDrop(command.spawn()?);
    let child = &mut group.0;
    let stdin = child.stdin.take();
    // If it is not read, the exit status says why.
    let feed = async { stdin?.write_all(input).await.ok() };
    let (_, stdout, stderr) =
        tokio::join!(feed, drain(child.stdout.take()), drain(child.stderr.take()));
    let status = child.wait().await?.code().unwrap_or(SSH_FAILED);
    Ok(Answer { status, stdout: stdout?, stderr: stderr? })
}

/// Reads to the end, and keeps the last of it.
pub async fn drain(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let Some(mut pipe) = pipe else { return Ok(bytes) };
    while (&mut pipe).take(MOST_BYTES / 8).read_to_end(&mut bytes).await? > 0 {
        bytes.drain(..bytes.len().saturating_sub(MOST_BYTES as usize));
    }
    Ok(bytes)
}

fn explain(host: &Host, route: &SshRoute, said: &str) -> Result<CloudError, CloudError> {
    let (name, SshRoute { user, address, port, .. }) = (&host.name, route);
    if said.contains("Host key for remuda-node has changed") {
        let pin = Pins::of(host)?.host_key();
        return Ok(invalid(format!(
            "{address} does not have the host key that {name} had, so it may be another machine. \
             If you changed the key yourself, run: {}",
            shell::line(["rm", &pin.to_string_lossy()])
        )));
    }
    // The last lines say what happened; those before them may be a banner, or a jump host's.
    let lines: Vec<_> = said.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let last = lines.last().and_then(|line| line.strip_prefix(user.as_str()));
    if last.is_some_and(|line| line.starts_with('@') && line.contains(": Permission denied")) {
        let key = &keys_of(host)?.private_key;
        let why = match key.exists() {
            true => "check `ssh.user` and `ssh.identity_file`. A node that was adopted knows only",
            false => "this ledger has no key for the fleet. A node that was adopted knows only",
        };
        let message = format!(
            "{name} does not let `{user}` in: {why} the key of the ledger that made it; name that \
             key in `ssh.identity_file`, or copy it to {}",
            key.display()
        );
        return Ok(CloudError::new(ErrorKind::Denied, message));
    }
    let said = excerpt(&lines[lines.len().saturating_sub(4)..].join("; "));
    let said = if said.is_empty() { "the connection was closed" } else { &said };
    let through = host.ssh.jump.as_ref().map(|jump| format!(" through {jump}")).unwrap_or_default();
    let message = format!("no SSH to {address} port {port}{through}: {said}");
    Ok(CloudError::new(ErrorKind::Unreachable, message))
}
