//! Hosts that the user lends. The user's own SSH configuration and known hosts say how to reach
//! one, and a node is a folder on it.

use std::fmt;
use std::process::{Command, Stdio};

use remuda_bootstrap::shell;
use remuda_core::Environment;
use remuda_core::driver::{CloudError, Delivery, ErrorKind, SshRoute};
use remuda_core::spec::{Jump, Pool, Problem};

use super::client::{SSH_FAILED, run_to_end};
use super::{Ssh, invalid};
use crate::errors::{denied, says};
use crate::http::excerpt;

/// The port of a route that leaves it to the configuration, as an empty user does.
const CONFIGURED_PORT: u16 = 0;
/// Runs the script on stdin, whatever the login shell is. The argument marks it as ours.
const READ_SCRIPT: &str = "exec sh -s REMUDA_SSH=1";

/// A master of the user's own is used, since it may hold a second factor, but none is started.
const FIXED: [(&str, &str); 3] =
    [("ControlMaster", "no"), ("ForwardAgent", "no"), ("ServerAliveInterval", "30")];

/// What another alias needs of a host's configuration, and whether the value is one path.
const EXPORTED: [(&str, bool); 9] = [
    ("ProxyJump", false),
    ("ProxyCommand", false),
    ("HostKeyAlias", false),
    ("UserKnownHostsFile", false),
    ("StrictHostKeyChecking", false),
    ("IdentitiesOnly", false),
    ("IdentityFile", true),
    ("IdentityAgent", true),
    ("CertificateFile", true),
];

/// Where a node is. As text it is the machine's id, such as `me@gpu1:/home/me/remuda-…`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Folder {
    /// As `[user@]host[:port]`.
    pub host: String,
    /// Absolute.
    pub path: String,
}

impl Folder {
    pub fn of(id: &str) -> Result<Self, CloudError> {
        let parts = id.split_once(":/").filter(|(host, _)| Jump::parse(host).is_ok());
        let (host, path) =
            parts.ok_or_else(|| invalid(format!("{id:?} is no folder of a host")))?;
        Ok(Self { host: host.to_owned(), path: format!("/{path}") })
    }

    /// What goes ahead of each of the node's command lines.
    pub(super) fn export(&self) -> String {
        format!("export REMUDA_LENT=1 REMUDA_ROOT={}; ", shell::quote(&self.path))
    }
}

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.path)
    }
}

impl Ssh {
    /// For machines whose ids are [`Folder`]s. It pins no host key and installs no key.
    pub fn lent(environment: &Environment) -> Self {
        let mut ssh = Self::new(environment).with_delivery(Delivery::Lent);
        ssh.client.is_lent = true;
        ssh
    }

    /// Runs a POSIX script on a lent host, outside any node, and returns its stdout. After
    /// `Unreachable` the script may still have run. Dropping the future ends only the connection.
    pub async fn run_on(&self, host: &str, script: &str) -> Result<String, CloudError> {
        let mut command = self.client.unattended(&route(host)?, None, &[], &[])?;
        command.arg(READ_SCRIPT);
        // The shell runs no part of a group that it has not read to its end.
        let script = format!("{{\n{script}\n}} </dev/null\n");
        let answer =
            run_to_end(&mut command.into(), script.as_bytes()).await.map_err(cannot_run)?;
        if answer.status == SSH_FAILED {
            return Err(explain(host, &String::from_utf8_lossy(&answer.stderr)));
        }
        let stdout = answer.into_stdout().map_err(|error| error.context(host))?;
        Ok(String::from_utf8_lossy(&stdout).into_owned())
    }

    /// A route with what the configuration says of it, so that it works under another name.
    pub(super) fn spell_out(&self, route: &SshRoute) -> Result<SshRoute, CloudError> {
        let mut command = self.client.unattended(route, None, &[], &["-G"])?;
        let output = command.stdin(Stdio::null()).output().map_err(cannot_run)?;
        let settings = String::from_utf8_lossy(&output.stdout);
        read_settings(&settings, &route.address)
            .ok_or_else(|| explain(&route.address, &String::from_utf8_lossy(&output.stderr)))
    }
}

fn cannot_run(error: std::io::Error) -> CloudError {
    CloudError::new(ErrorKind::Unreachable, format!("cannot run `ssh`: {error}"))
}

pub(super) fn check(pool: &Pool) -> Result<(), Problem> {
    if pool.ssh.is_default() {
        return Ok(());
    }
    Err(Problem::at("ssh", "a lent host is reached as your own SSH configuration says")
        .hint("remove the key, and set `User`, `Port`, `IdentityFile` or `ProxyJump` there"))
}

pub(super) fn route(host: &str) -> Result<SshRoute, CloudError> {
    let parts = Jump::parse(host).map_err(|_| invalid(format!("{host:?} is no host's name")))?;
    Ok(SshRoute {
        address: parts.host.to_owned(),
        port: parts.port.map_or(CONFIGURED_PORT, u16::from),
        user: parts.user.unwrap_or_default().to_owned(),
        options: FIXED.map(|(keyword, value)| (keyword, value.to_owned())).into(),
    })
}

/// Adds a route's destination to an `ssh` command.
pub(super) fn aim(command: &mut Command, route: &SshRoute) {
    // `ProxyJump` passes no `BatchMode` on, so a jump host's prompt goes to a program that fails.
    if command.get_args().any(|it| it == "BatchMode=yes") {
        command.env("SSH_ASKPASS", "false").env("SSH_ASKPASS_REQUIRE", "force");
    }
    if !route.user.is_empty() {
        command.args(["-l", &route.user]);
    }
    if route.port != CONFIGURED_PORT {
        command.args(["-p", &route.port.to_string()]);
    }
    command.args(["--", &route.address]);
}

pub(super) fn explain(host: &str, said: &str) -> CloudError {
    let lines: Vec<_> = said.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let last = excerpt(&lines[lines.len().saturating_sub(3)..].join("; "));
    let last = if last.is_empty() { "the connection was closed" } else { &last };
    let message = format!("no SSH to {host}: {last}");
    if says(last, &["host key verification failed"]) {
        denied(message).hint("log in with `ssh` yourself, and check the host key that it shows")
    } else if says(last, &[": permission denied ("]) {
        denied(message).hint("`ssh` has to get in without a prompt: add your key to your agent")
    } else {
        CloudError::new(ErrorKind::Unreachable, message)
    }
}

/// Reads the output of `ssh -G` for the host `name`.
fn read_settings(text: &str, name: &str) -> Option<SshRoute> {
    let values = |keyword: &'static str| {
        let pairs = text.lines().filter_map(|line| line.split_once(' '));
        pairs.filter(move |(it, _)| it.eq_ignore_ascii_case(keyword)).map(|(_, value)| value)
    };
    // `ssh` lists its default keys too, and objects to a missing one only once that is named.
    let has_default_keys =
        values("IdentityFile").filter(|it| it.starts_with("~/.ssh/id_")).count() > 4;
    let mut options = Vec::new();
    for (keyword, is_path) in EXPORTED {
        for value in values(keyword).filter(|_| keyword != "IdentityFile" || !has_default_keys) {
            let value = value.replace("%n", name);
            let needs_quotes = is_path && value.contains(' ');
            options.push((keyword, if needs_quotes { format!("\"{value}\"") } else { value }));
        }
    }
    Some(SshRoute {
        address: values("HostName").next()?.to_owned(),
        port: values("Port").next()?.parse().ok()?,
        user: values("User").next()?.to_owned(),
        options,
    })
}
