//! Reaching into a machine: readiness checks, commands and logs.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use async_trait::async_trait;

use super::{BlueprintRequest, CloudError, ErrorKind, Resource};
use crate::spec::{Boot, Slot};
use crate::spec::{Join, Options, Pool, Problem, Ready, Secret, SshSettings, Volume};

/// The result of one look at a machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Probe {
    Passed,
    /// Why not, for the message that ends the wait.
    NotYet(String),
    /// It never will pass: the step that failed, and the end of its log.
    Failed(String),
    /// Its first boot waits for the secrets that an [`Update`] brings.
    AwaitsSecrets,
}

/// The result of one check of a node that has been ready.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Healthy,
    /// The node answered, and this is wrong with it.
    Failing(String),
    /// There is no way into it from here, which may be no fault of the node's.
    Unreachable(String),
}

/// What a running node is to have from now on.
#[derive(Clone, Debug)]
pub struct Update {
    pub fleet: String,
    /// Its `cloud_init`, GPU drivers and `join` are not carried out again.
    pub boot: Boot,
    /// The node's volumes by their names, attached and at their full size.
    pub volumes: BTreeMap<String, Resource>,
    /// Whether to mount the volumes and launch `start` again even if nothing has changed.
    pub restarts: bool,
}

/// A node's machine, and all that is known of the way to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// The node's name.
    pub name: String,
    /// The place that it fills, or is about to.
    pub slot: Slot,
    /// With the node's addresses, which may be those of a resource of its own.
    pub machine: Resource,
    pub image: Option<String>,
    pub ssh: SshSettings,
    pub join: Option<Join>,
    /// Those that it should have.
    pub volumes: Vec<Volume>,
    /// The keys that its kind adds to a placement.
    pub options: Options,
    /// Its pool's secrets. What a [`Probe`] quotes of the machine must not hold their values.
    pub secrets: Vec<Secret>,
    /// `None` if the ledger is not on disk.
    pub keys: Option<Keys>,
}

impl Host {
    /// A machine of which nothing else is known.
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

/// What is kept beside the ledger to log in to one machine. Neither path need exist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Keys {
    /// The fleet's generated private key.
    pub private_key: PathBuf,
    /// A directory for what is learnt of this machine, such as its host key. It goes when the
    /// machine does, and no other machine ever has it.
    pub pins: PathBuf,
}

impl Keys {
    /// The files in `pins` that a first login leaves. A shared ledger passes them on.
    pub const HOST_KEY: &str = "known_hosts";
    pub const LOGIN: &str = "login.json";
}

/// Takes a log piece by piece, since a whole one may not fit in memory.
#[async_trait]
pub trait LogSink: Send {
    /// Breaks if no more is wanted. A piece may end within a line or a character.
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

    /// Whether this computer has what it takes. A problem is relative to the pool.
    fn check_tools(&self, _settings: &SshSettings) -> Result<(), Problem> {
        Ok(())
    }

    /// Looks once whether the machine has booted and passes `check`. The engine bounds its time.
    async fn probe(&self, host: &Host, check: &Ready) -> Probe;

    /// Looks once whether a node that has been ready still is: its steps have passed, its volumes
    /// are mounted, `start` does not keep failing, and it passes `check`.
    async fn health(&self, host: &Host, check: &Ready) -> Health {
        match self.probe(host, check).await {
            Probe::Passed => Health::Healthy,
            Probe::NotYet(why) | Probe::Failed(why) => Health::Failing(why),
            Probe::AwaitsSecrets => Health::Failing("its boot waits for its secrets".to_owned()),
        }
    }

    /// Whether a pool's nodes can be given an [`update`](Self::update).
    fn can_update(&self, _pool: &Pool) -> bool {
        false
    }

    /// Hands a node all of an update, or none of it, and does not wait for its steps. Those whose
    /// inputs have changed run again, with those after them, also across a reboot. From the return
    /// on, [`probe`](Self::probe) tells how they fare. A repeat disturbs no step that runs or has
    /// passed, and has one that failed run again.
    async fn update(&self, _host: &Host, _update: &Update) -> Result<(), CloudError> {
        Err(CloudError::new(ErrorKind::Invalid, "this kind of cloud cannot update a node"))
    }

    /// Learns what the methods below need to know of a machine, unless that is known already.
    async fn connect(&self, _host: &Host) -> Result<(), CloudError> {
        Ok(())
    }

    /// A process that runs `argv` on the machine, word for word, and exits with its status.
    /// Ending the process ends the command.
    fn command(&self, host: &Host, argv: &[String]) -> Result<Command, CloudError>;

    /// As [`command`](Self::command), for a person at a terminal. Without `argv`, a shell.
    fn terminal(&self, host: &Host, argv: &[String]) -> Result<Command, CloudError> {
        let shell = ["sh", "-c", r#"exec "${SHELL:-sh}""#].map(String::from);
        self.command(host, if argv.is_empty() { &shell } else { argv })
    }

    /// Why a command ended with `status`, if that was for want of a way in.
    async fn diagnose(&self, _host: &Host, _status: u8) -> Option<CloudError> {
        None
    }

    /// For how long none of a machine's GPUs has had work, counted from the first such question at
    /// the earliest. `None` for a machine without GPUs.
    async fn gpus_idle_for(&self, _host: &Host) -> Result<Option<Duration>, CloudError> {
        Err(CloudError::new(ErrorKind::Invalid, "this kind of cloud cannot tell"))
    }

    /// Passes on what `setup` and `start` have printed so far, with its secrets masked.
    async fn logs(&self, host: &Host, sink: &mut dyn LogSink) -> Result<(), CloudError>;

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
