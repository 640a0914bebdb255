//! Reaching into a machine: readiness checks, commands and logs.

use std::collections::BTreeMap;
use std::net::TcpStream;
use std::ops::ControlFlow;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BlueprintRequest, CloudError, ErrorKind, Firewall, FirewallOutcome, Resource};
use crate::spec::{Boot, Slot};
use crate::spec::{Join, Options, Pool, Problem, Ready, Secret, SshSettings, Volume};

/// The result of one readiness check of a machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Probe {
    Passed,
    /// As `Passed`, with what the node's steps have to tell the user.
    PassedWithWarnings(Vec<String>),
    /// Not ready yet. The reason is shown if the wait times out.
    NotYet(String),
    /// The machine will never be ready: the step that failed, and the end of its log.
    Failed(String),
    /// The machine's first boot is waiting for the secrets that an [`Update`] brings.
    AwaitsSecrets,
    /// The machine's steps wait for its `workdir`, and go on with the [`Update`] that follows it.
    AwaitsWorkdir,
}

/// The result of one check of a node that has been ready.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Healthy,
    /// The node answered, and this is wrong with it.
    Failing(String),
    /// The node has lost its steps, as a container does whose files are wiped, and waits for an
    /// [`Update`].
    AwaitsUpdate,
    /// The node cannot be reached from here, which may be no fault of the node's.
    Unreachable(String),
}

/// What one health check has found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HealthReport {
    pub health: Health,
    pub gpu_usage: Vec<GpuUsage>,
}

impl From<Health> for HealthReport {
    fn from(health: Health) -> Self {
        Self { health, gpu_usage: Vec::new() }
    }
}

/// The readings of one GPU. One that its driver does not give is `null`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GpuUsage {
    /// As `nvidia-smi` numbers it. AMD's GPUs are numbered in the order of their PCI addresses.
    pub index: u32,
    pub utilization_percent: Option<u32>,
    pub memory_used_mib: Option<u32>,
    pub memory_total_mib: Option<u32>,
    pub temperature_celsius: Option<u32>,
}

/// The new configuration of a running node, which is applied in place.
#[derive(Clone, Debug)]
pub struct Update {
    pub fleet: String,
    /// What the node is to run. `cloud_init`, GPU drivers and `join` are not applied again.
    pub boot: Boot,
    /// The node's volumes by their names, attached and at their full size.
    pub volumes: BTreeMap<String, Resource>,
    /// Whether to mount the volumes and launch `start` again even if nothing has changed.
    pub restarts: bool,
}

/// A node's machine, and all that is needed to reach it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// The node's name.
    pub name: String,
    /// The slot that the node fills, or is about to.
    pub slot: Slot,
    /// The machine, with the node's addresses. These may come from a separate address resource.
    pub machine: Resource,
    pub image: Option<String>,
    pub ssh: SshSettings,
    pub join: Option<Join>,
    /// The volumes that the node should have.
    pub volumes: Vec<Volume>,
    /// The placement's keys that are specific to its kind of cloud.
    pub options: Options,
    /// The pool's secrets. Their values must be masked in any output that a [`Probe`] quotes.
    pub secrets: Vec<Secret>,
    /// The files for logging in. `None` if the ledger is not on disk.
    pub keys: Option<Keys>,
}

impl Host {
    /// A host of which only the machine is known.
    pub fn of(machine: &Resource) -> Self {
        let (name, machine) = (machine.id.clone(), machine.clone());
        Self {
            name,
            machine,
            slot: Slot::new("", 0),
            volumes: Vec::new(),
            image: None,
            ssh: SshSettings::default(),
            join: None,
            options: Options::default(),
            secrets: Vec::new(),
            keys: None,
        }
    }
}

/// The files beside the ledger that are used to log in to one machine. Neither path need exist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Keys {
    /// The fleet's generated private key.
    pub private_key: PathBuf,
    /// A directory for what is learnt of this machine, such as its host key. It is deleted with the
    /// machine, and never reused for another.
    pub pins: PathBuf,
}

impl Keys {
    /// The files in `pins` that a first login leaves. A shared ledger passes them on.
    pub const HOST_KEY: &str = "known_hosts";
    pub const LOGIN: &str = "login.json";
}

/// Which part of a log is wanted. The default is all that it has now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LogRange {
    /// Only this many of the last lines.
    pub tail: Option<u32>,
    /// Also each further line, until the sink wants no more or the node is lost.
    pub follow: bool,
}

/// Receives a log piece by piece, since a whole one may not fit in memory.
#[async_trait]
pub trait LogSink: Send {
    /// Takes the next piece, which may end within a line or a character. Returns `Break` if no more
    /// is wanted.
    async fn write(&mut self, bytes: &[u8]) -> ControlFlow<()>;
}

#[async_trait]
impl LogSink for Vec<u8> {
    async fn write(&mut self, bytes: &[u8]) -> ControlFlow<()> {
        self.extend_from_slice(bytes);
        ControlFlow::Continue(())
    }
}

#[async_trait]
pub trait Access: Send + Sync {
    /// Whether a placement's nodes could be reached. Pure, as [`blueprint`] is.
    ///
    /// [`blueprint`]: super::Driver::blueprint
    fn check(&self, request: &BlueprintRequest<'_>) -> Result<(), Problem> {
        request.refuse_ssh_settings()
    }

    /// Checks that this computer has the tools to reach the nodes. A problem is relative to the
    /// pool.
    fn check_tools(&self, _settings: &SshSettings) -> Result<(), Problem> {
        Ok(())
    }

    /// Checks that this computer can run a pool's `container`, if that runs here.
    fn check_docker(&self) -> Result<(), Problem> {
        Ok(())
    }

    /// Checks once whether the machine has booted and passes `check`. The engine sets the timeout.
    async fn probe(&self, host: &Host, check: &Ready) -> Probe;

    /// Checks once whether a node that has been ready still is: its steps have passed, its volumes
    /// are mounted, its GPUs are fit, `start` does not keep failing, and it passes `check`.
    async fn health(&self, host: &Host, check: &Ready) -> HealthReport {
        HealthReport::from(match self.probe(host, check).await {
            Probe::Passed | Probe::PassedWithWarnings(_) => Health::Healthy,
            Probe::NotYet(why) | Probe::Failed(why) => Health::Failing(why),
            Probe::AwaitsSecrets => Health::AwaitsUpdate,
            Probe::AwaitsWorkdir => Health::Failing("it waits for its `workdir`".to_owned()),
        })
    }

    /// Whether a pool's nodes can be given an [`update`](Self::update).
    fn can_update(&self, _pool: &Pool) -> bool {
        false
    }

    /// Delivers an update to a node atomically, and does not wait for its steps. The steps whose
    /// inputs have changed run again, with all later ones, even across a reboot. Once this returns,
    /// [`probe`](Self::probe) reports their progress. A repeat leaves running and passed steps
    /// alone, and retries a failed one.
    async fn update(&self, _host: &Host, _update: &Update) -> Result<(), CloudError> {
        Err(CloudError::new(ErrorKind::Invalid, "this kind of cloud cannot update a node"))
    }

    /// Gives a node whose machine has a [`firewall`](super::Machine::firewall) new rules, and waits
    /// until they apply. Rules that would lock Remuda out are refused as `Invalid`.
    async fn set_firewall(
        &self,
        _host: &Host,
        _firewall: &Firewall,
    ) -> Result<FirewallOutcome, CloudError> {
        Ok(FirewallOutcome::Unmanaged)
    }

    /// Finds out how to reach a machine, such as its login and host key, unless that is known
    /// already, and opens the connection that its commands share. The methods below rely on it.
    async fn connect(&self, _host: &Host) -> Result<(), CloudError> {
        Ok(())
    }

    /// Completes a host of which only the ledger's record is known, if its shared connection still
    /// answers. Commands can then run on it with no call to its cloud.
    async fn still_connected(&self, _recorded: &Host) -> Option<Host> {
        None
    }

    /// A process that runs `argv` on the machine, word for word, and exits with its status.
    /// Ending the process ends the command.
    fn command(&self, host: &Host, argv: &[String]) -> Result<Command, CloudError>;

    /// Does the work of [`command`](Self::command) on `stdio` without a process, and returns the
    /// status. `None` if nothing was started. Dropping the future ends the command.
    async fn run_directly(
        &self,
        _host: &Host,
        _argv: &[String],
        _stdio: [BorrowedFd<'_>; 3],
    ) -> Option<u8> {
        None
    }

    /// As [`command`](Self::command), for a person at a terminal. Without `argv`, a shell.
    fn terminal(&self, host: &Host, argv: &[String]) -> Result<Command, CloudError> {
        let shell = ["sh", "-c", r#"exec "${SHELL:-sh}""#].map(String::from);
        self.command(host, if argv.is_empty() { &shell } else { argv })
    }

    /// The connection error behind a command's exit `status`, if the machine could not be reached.
    async fn diagnose(&self, _host: &Host, _status: u8) -> Option<CloudError> {
        None
    }

    /// How long all of a machine's GPUs have been idle, counted from the first call at the
    /// earliest. `None` for a machine without GPUs.
    async fn gpus_idle_for(&self, _host: &Host) -> Result<Option<Duration>, CloudError> {
        Err(CloudError::new(ErrorKind::Invalid, "this kind of cloud cannot tell"))
    }

    /// Passes on what `setup` and `start` have printed so far, with its secrets masked.
    async fn logs(
        &self,
        host: &Host,
        range: LogRange,
        sink: &mut dyn LogSink,
    ) -> Result<(), CloudError>;

    fn can_forward(&self) -> bool {
        false
    }

    /// Connects `client` to a TCP port of the machine, until both sides have closed.
    async fn forward(
        &self,
        _host: &Host,
        _port: u16,
        _client: TcpStream,
    ) -> Result<(), CloudError> {
        Err(CloudError::new(ErrorKind::Invalid, "this kind of cloud cannot forward a port"))
    }

    /// How other programs can log in. `None` for a machine that is not reached by SSH.
    fn ssh_route(&self, _host: &Host) -> Result<Option<SshRoute>, CloudError> {
        Ok(None)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SshRoute {
    pub address: String,
    pub port: u16,
    pub user: String,
    /// Further keywords of `ssh_config`, with their values as that file takes them.
    pub options: Vec<(&'static str, String)>,
}
