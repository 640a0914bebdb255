//! What a dispatcher asks of a node. Every call is safe to repeat, and to drop.

use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use remuda_engine::Link;

use super::NodeError;
use crate::workdir::{Delivery, Snapshots};

/// All that one rank needs to start.
pub struct Launch {
    pub key: String,
    /// The program and its arguments. If there is none, `script` is run.
    pub command: Vec<String>,
    pub script: String,
    pub variables: Vec<(String, String)>,
    /// The job's own variables, which override the others.
    pub env: Vec<(String, String)>,
    /// The ranks' addresses.
    pub addresses: Vec<String>,
    /// The places of its GPUs among the node's. `None` for all.
    pub gpus: Option<Vec<u32>>,
    pub timeout: Option<Duration>,
    pub workdir: Option<(Snapshots, Delivery)>,
    /// Whether the node has been sent the workdir for this job, unless it has had another since.
    pub was_sent: bool,
    /// An archive of the outputs that an earlier attempt left on another machine.
    pub restore: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Look,
    /// Start the rank, unless it ever has been started or stopped.
    Launch,
    /// End it, with this many seconds from SIGTERM to SIGKILL, and keep it from starting.
    Stop(u32),
}

pub struct Watch {
    pub key: String,
    pub action: Action,
    /// How long to wait for the rank's end.
    pub wait: Duration,
    /// From where its log is wanted.
    pub offset: u64,
    /// The pool's secrets, to be masked in the log: each `$VARIABLE`, or the path of a file.
    pub secrets: Vec<String>,
}

pub struct Watched {
    /// How it ended, and after how long. `None` while it runs.
    pub end: Option<(Ending, Option<Duration>)>,
    pub log: Vec<u8>,
    /// Whether the node has more of the log.
    pub has_more: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Exited(u8),
    TimedOut,
    DiskFull,
    /// By an [`Action::Stop`].
    Stopped,
    /// The cloud gave notice that it takes the machine.
    Preempted,
    /// Its runner ended before it did, as at a reboot.
    Vanished,
    /// Its folder on the node was removed.
    Missing,
}

#[async_trait]
pub trait Runner: Send + Sync {
    async fn count_gpus(&self, link: &Link) -> Result<u32, NodeError>;

    /// Makes a rank ready to be launched. Returns false if the cloud is about to take the machine.
    async fn prepare(&self, link: &Link, launch: Launch) -> Result<bool, NodeError>;

    async fn watch(&self, link: &Link, watch: Watch) -> Result<Watched, NodeError>;

    /// Writes tar archives of these paths to a file, and nothing if none of them exists.
    async fn fetch_outputs(
        &self,
        link: &Link,
        paths: Vec<String>,
        to: File,
    ) -> Result<(), NodeError>;
}
