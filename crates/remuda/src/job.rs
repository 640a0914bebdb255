use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use remuda_control::Control;
use remuda_control::jobs::{self, JobSource, LogFilter, Reader};
use remuda_core::units::HumanDuration;

use crate::listener::Listener;
use crate::{Error, ErrorKind};

/// What [`Fleet::submit`](crate::Fleet::submit) is to run. Each setting is that of `remuda job submit`.
#[derive(Clone, Debug)]
#[must_use]
pub struct JobRequest {
    request: jobs::JobRequest,
    array: Option<String>,
}

impl JobRequest {
    /// An entry of the fleet file's `jobs`.
    pub fn named(name: &str) -> Self {
        Self {
            request: jobs::JobRequest { name: Some(name.into()), ..Default::default() },
            array: None,
        }
    }

    /// A program and its arguments, which arrive as they are.
    pub fn command(words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let command = words.into_iter().map(Into::into).collect();
        Self { request: jobs::JobRequest { command, ..Default::default() }, array: None }
    }

    /// Runs on this pool. It is needed only if the fleet has several.
    pub fn pool(self, pool: &str) -> Self {
        self.with(|it| it.pool = Some(pool.into()))
    }

    /// Runs on this many nodes at once, and not on the whole pool.
    pub fn nodes(self, nodes: u32) -> Self {
        self.with(|it| it.nodes = Some(nodes))
    }

    /// Has this many GPUs on each node, which it shares with other jobs that fit.
    pub fn gpus(self, gpus: u32) -> Self {
        self.with(|it| it.gpus = Some(gpus))
    }

    /// Runs a task for each of these indices, such as `0-19`.
    pub fn array(self, indices: &str) -> Self {
        Self { array: Some(indices.into()), ..self }
    }

    /// Sets a variable.
    pub fn env(self, name: &str, value: &str) -> Self {
        self.with(|it| _ = it.env.insert(name.into(), value.into()))
    }

    /// Saves this file or folder when the job ends.
    pub fn output(self, path: &str) -> Self {
        self.with(|it| it.outputs.push(path.into()))
    }

    /// Starts again this often after a lost node.
    pub fn retries(self, retries: u32) -> Self {
        self.with(|it| it.retries = Some(retries))
    }

    /// Ends an attempt that runs for longer.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|it| it.timeout = Some(HumanDuration::new(timeout)))
    }

    /// Brings the fleet down when its queue is empty and the results are saved.
    pub fn down(self) -> Self {
        self.with(|it| it.down = true)
    }

    fn with(mut self, change: impl FnOnce(&mut jobs::JobRequest)) -> Self {
        change(&mut self.request);
        self
    }

    pub(crate) fn finish(self) -> Result<jobs::JobRequest, Error> {
        let array = self.array.map(|it| it.parse()).transpose().map_err(Error::bad_input)?;
        Ok(jobs::JobRequest { array, ..self.request })
    }
}

/// A job in the ledger. Dropping this leaves it running.
#[derive(Clone)]
pub struct Job {
    control: Control,
    id: i64,
    listener: Listener,
}

/// How far a job has come.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct JobStatus {
    /// Whether it waits, runs or has ended.
    pub state: JobState,
    /// What `remuda job wait` exits with, once it has ended.
    pub exit_code: Option<u8>,
    /// Why it waits, or has not succeeded.
    pub reason: Option<String>,
    /// Why some of its results are not saved, if it has ended so.
    pub unsaved: Option<String>,
    /// What its share of its nodes has cost, in US dollars, if their prices are known.
    pub cost: Option<f64>,
}

/// Whether a job waits, runs or has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum JobState {
    /// It waits for nodes, perhaps to start again.
    Queued,
    /// It has nodes.
    Running,
    /// Every rank of every task has exited with 0.
    Succeeded,
    /// It has ended otherwise.
    Failed,
    /// It was cancelled, or its nodes were taken down.
    Cancelled,
}

impl JobStatus {
    fn of(job: jobs::JobStatus) -> Self {
        let state = match job.state {
            jobs::JobState::Queued => JobState::Queued,
            jobs::JobState::Starting | jobs::JobState::Running => JobState::Running,
            jobs::JobState::Succeeded => JobState::Succeeded,
            jobs::JobState::Failed => JobState::Failed,
            jobs::JobState::Cancelled => JobState::Cancelled,
        };
        let jobs::JobStatus { exit_code, reason, unsaved, cost, .. } = job;
        Self { state, exit_code, reason, unsaved, cost: cost.map(|it| it.dollars()) }
    }
}

impl Job {
    pub(crate) fn new(control: Control, id: i64, listener: Listener) -> Self {
        Self { control, id, listener }
    }

    /// The id that `remuda job` and [`Fleet::job`](crate::Fleet::job) take.
    pub fn id(&self) -> i64 {
        self.id
    }

    /// The job as the ledger has it.
    pub async fn status(&self) -> Result<JobStatus, Error> {
        self.control.job(self.id).await.map(JobStatus::of).map_err(Error::of_control)
    }

    /// Waits until the job has ended and its results are saved. A job that fails is no error.
    ///
    /// If the fleet has no keeper, this moves its queue on, replaces the job's lost nodes, enforces the
    /// fleet's limits, and brings it [down](JobRequest::down) if that was asked for.
    pub async fn wait(&self) -> Result<JobStatus, Error> {
        let relay = self.listener.relay();
        let ended = self.control.wait_for_job(self.id, Arc::new(relay.sender())).await;
        relay.finish().await;
        ended.map(JobStatus::of).map_err(Error::of_control)
    }

    /// Ends the job unless it has ended, and [waits](Self::wait) for that.
    pub async fn cancel(&self) -> Result<JobStatus, Error> {
        self.control.cancel_job(self.id).await.map_err(Error::of_control)?;
        self.wait().await
    }

    /// What the job has printed so far, as `remuda job logs` shows it.
    pub async fn logs(&self) -> Result<Vec<u8>, Error> {
        let (reader, mut log) = (Reader::new(&self.control, self.id), Vec::new());
        match jobs::print_logs(&reader, LogFilter::default(), &mut log, &drop)
            .await
            .map_err(Error::of_control)?
        {
            (true, _) => Ok(log),
            (false, _) => Err(Error::new(ErrorKind::Failed, "a node of the job cannot be reached")),
        }
    }

    /// [Waits](Self::wait), and writes the job's outputs into a folder for each rank or task, which it
    /// returns. Each has its log beside it.
    pub async fn fetch(&self, into: impl AsRef<Path>) -> Result<Vec<PathBuf>, Error> {
        self.control.save_again(self.id).await.map_err(Error::of_control)?;
        self.wait().await?;
        let reader = Reader::new(&self.control, self.id);
        let job = reader.status().await.map_err(Error::of_control)?;
        let folders = jobs::fetch(&reader, &job, into.as_ref()).await.map_err(Error::of_control)?;
        job.unsaved.map_or(Ok(folders), |why| {
            Err(Error::new(ErrorKind::Failed, format!("job {}: {why}", self.id)))
        })
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("id", &self.id).finish_non_exhaustive()
    }
}
