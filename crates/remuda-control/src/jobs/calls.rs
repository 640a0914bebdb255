//! A dispatcher's calls about one rank: which is due, and how it is made.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Duration;

use remuda_core::Timestamp;
use remuda_core::spec::{MaybeSecret, Pool};
use remuda_engine::{Link, Progress};
use remuda_ledger::FileStore;
use tokio::time::timeout;

use super::model::{Attempt, Job, Rank, Results};
use super::{Action, Ending, Launch, NodeError, Runner, Stream, StreamKind, Watch, Watched};
use crate::workdir::{Delivery, Snapshots};

/// How long a call that moves little may take, beyond any wait that it was asked for.
pub const SHORT_CALL: Duration = Duration::from_secs(90);

/// What a dispatcher has learnt of a rank, and may not have stored yet.
#[derive(Default)]
pub struct Seen {
    pub is_prepared: bool,
    /// Whether the cloud is about to take its machine.
    pub is_doomed: bool,
    pub end: Option<(Ending, Option<Duration>)>,
    pub results: Option<Results>,
    /// The error of a call that will not be made again.
    pub given_up: Option<NodeError>,
    /// The calls in a row that have failed: since when, and how many.
    pub failing: Option<(Timestamp, u32)>,
    pub not_before: Option<Timestamp>,
    /// Whether it has been found running.
    pub was_watched: bool,
    /// Whether a step has stopped calling its node.
    pub is_left_alone: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Prepare,
    Watch(Action),
    Save,
    /// Stores what has been copied of the log, since no more can be had.
    Salvage,
}

/// What a call has brought.
#[derive(Default)]
pub struct Answer {
    pub is_doomed: bool,
    pub end: Option<(Ending, Option<Duration>)>,
    pub has_outputs: Option<bool>,
}

/// One rank, with what it belongs to.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub job: &'a Job,
    pub attempt: &'a Attempt,
    pub stream: Stream,
}

impl<'a> Place<'a> {
    /// The ranks of a job whose results are still to be saved.
    pub fn pending_in(job: &'a Job) -> impl Iterator<Item = Self> {
        let attempts = job
            .tasks
            .iter()
            .flat_map(|(task, it)| (1..).zip(&it.attempts).map(|(n, it)| (*task, n, it)));
        attempts.flat_map(move |(task, number, attempt)| {
            let pending =
                (0..).zip(&attempt.ranks).filter(|(_, it)| it.results == Results::Pending);
            pending.map(move |(rank, _)| Self {
                job,
                attempt,
                stream: Stream { task, attempt: number, rank },
            })
        })
    }

    pub fn rank(self) -> &'a Rank {
        &self.attempt.ranks[self.stream.rank as usize]
    }

    pub fn key(self) -> String {
        self.job.key(self.stream.task, self.attempt, self.stream.rank as usize)
    }

    /// The call that it needs of a machine that can be reached.
    pub fn next_call(self, seen: &Seen, now: Timestamp) -> Option<Call> {
        Some(match (self.attempt.started_at, self.attempt.stop) {
            (None, _) if seen.is_prepared => return None,
            (None, _) => Call::Prepare,
            _ if self.rank().ended_at.is_some() => Call::Save,
            (_, None) => Call::Watch(Action::Launch),
            (_, Some(stop)) if stop.at <= now => Call::Watch(Action::Stop(stop.grace)),
            (_, Some(_)) => Call::Watch(Action::Look),
        })
    }

    fn variables(self) -> Vec<(String, String)> {
        let (Self { job, attempt, stream }, ranks) = (self, &self.attempt.ranks);
        let addresses: Vec<_> = ranks.iter().map(|it| it.address.as_str()).collect();
        // Its own port, below the ephemeral ones, since jobs may share a node or `local` a computer.
        let (master, port) =
            (addresses[0].to_owned(), (20_000 + attempt.nonce % 9_000).to_string());
        let variables = [
            (&["REMUDA_JOB"][..], job.id.to_string()),
            (&["REMUDA_ATTEMPT"], stream.attempt.to_string()),
            (&["REMUDA_RANK", "PET_NODE_RANK"], stream.rank.to_string()),
            (&["REMUDA_NUM_NODES", "PET_NNODES"], ranks.len().to_string()),
            (&["REMUDA_NODE_IPS"], addresses.join("\n")),
            (&["REMUDA_MASTER_ADDR", "MASTER_ADDR", "PET_MASTER_ADDR"], master),
            (&["MASTER_PORT", "PET_MASTER_PORT"], port),
            (
                if job.array.is_some() { &["REMUDA_TASK_INDEX"] } else { &[] },
                stream.task.to_string(),
            ),
        ];
        let each = |(names, value): (&'static [&str], String)| {
            names.iter().map(move |it| (it.to_string(), value.clone()))
        };
        variables.into_iter().flat_map(each).collect()
    }

    /// The latest outputs of this rank that were saved, unless its machine has them itself.
    fn to_restore(self) -> Option<Stream> {
        let attempts =
            &self.job.tasks[&self.stream.task].attempts[..self.stream.attempt as usize - 1];
        let ranks = attempts.iter().map(|it| &it.ranks[self.stream.rank as usize]);
        let is_saved = |it: &Rank| it.results == Results::Saved { has_outputs: true };
        let (number, latest) = ranks.enumerate().rfind(|(_, it)| is_saved(it))?;
        (latest.machine != self.rank().machine)
            .then_some(Stream { attempt: number as u32 + 1, ..self.stream })
    }
}

/// How [`Watch::secrets`] names those of a pool.
pub fn secrets_of(pool: Option<&Pool>) -> Vec<String> {
    let is_secret = |value: &MaybeSecret| matches!(value, MaybeSecret::Secret(_));
    let variables = pool.iter().flat_map(|it| &it.env).filter(|(_, value)| is_secret(value));
    let files = pool
        .iter()
        .flat_map(|it| &it.files)
        .filter(|it| it.content.as_ref().is_some_and(is_secret));
    let files = files.map(|it| std::path::Path::new(".").join(&it.path).display().to_string());
    variables.map(|(name, _)| format!("${name}")).chain(files).collect()
}

/// All that the calls about one rank need, so that they can run on their own.
pub struct Caller {
    pub runner: Arc<dyn Runner>,
    pub files: FileStore,
    pub link: Option<Arc<Link>>,
    pub job: i64,
    pub stream: Stream,
    pub key: String,
    pub outputs: Vec<String>,
    pub secrets: Vec<String>,
}

impl Caller {
    /// Prepares the rank. `was_sent` says whether its node has been sent this job's workdir.
    pub fn prepare(
        self,
        place: Place<'_>,
        was_sent: bool,
        progress: Progress,
    ) -> impl Future<Output = Result<Answer, NodeError>> + use<> {
        let (job, restore) = (place.job, place.to_restore());
        let text = |value: &MaybeSecret| match value {
            MaybeSecret::Text(text) => text.clone(),
            MaybeSecret::Secret(_) => String::new(),
        };
        let workdir = job.snapshot.map(|snapshot| {
            let delivery = Delivery {
                snapshot,
                outputs: self.outputs.clone(),
                rank: Some(place.key()),
                progress,
            };
            (Snapshots::new(self.files.clone(), &job.fleet), delivery)
        });
        let mut launch = Launch {
            key: place.key(),
            command: job.command.clone(),
            script: job.spec.run.clone(),
            variables: place.variables(),
            env: job.spec.env.iter().map(|(name, value)| (name.clone(), text(value))).collect(),
            addresses: place.attempt.ranks.iter().map(|it| it.address.clone()).collect(),
            gpus: place.rank().gpus.clone(),
            timeout: job.spec.timeout.map(|it| it.duration()),
            workdir,
            was_sent,
            restore: None,
        };
        async move {
            if let Some(earlier) = restore {
                launch.restore =
                    self.files.get(&earlier.file(self.job, StreamKind::Outputs)).await?;
            }
            let is_staying = self.runner.prepare(self.link()?, launch).await?;
            Ok(Answer { is_doomed: !is_staying, ..Answer::default() })
        }
    }

    /// Waits for the rank's end, and copies what it has printed meanwhile.
    pub async fn watch(self, action: Action, wait: Duration) -> Result<Answer, NodeError> {
        let end = self.copy_log(action, wait).await?;
        let is_saved = end.is_some() && self.outputs.is_empty() && self.store_log().await.is_ok();
        Ok(Answer { end, has_outputs: is_saved.then_some(false), ..Answer::default() })
    }

    pub async fn save(self) -> Result<Answer, NodeError> {
        let (name, draft) = (self.stream.file(self.job, StreamKind::Outputs), self.files.draft()?);
        // Once another process has saved them, a later job may have written over the node's.
        let mut has_outputs = self.files.get(&name).await?.is_some();
        if !has_outputs && !self.outputs.is_empty() {
            self.runner.fetch_outputs(self.link()?, self.outputs.clone(), draft.reopen()?).await?;
            has_outputs = draft.as_file().metadata()?.len() > 0;
            if has_outputs && self.files.get(&name).await?.is_none() {
                self.files.put(&name, draft.path()).await?;
            }
        }
        self.copy_log(Action::Look, Duration::ZERO).await?;
        self.store_log().await?;
        Ok(Answer { has_outputs: Some(has_outputs), ..Answer::default() })
    }

    /// Stores what has been copied. Its answer says whether an earlier call stored the outputs.
    pub async fn salvage(self) -> Result<Answer, NodeError> {
        if self.files.get(&self.stream.file(self.job, StreamKind::Log)).await?.is_none() {
            // There may be nothing to store.
            let _ = self.store_log().await;
        }
        let outputs = self.files.get(&self.stream.file(self.job, StreamKind::Outputs)).await?;
        Ok(Answer { has_outputs: outputs.map(|_| true), ..Answer::default() })
    }

    fn link(&self) -> Result<&Link, NodeError> {
        self.link
            .as_deref()
            .ok_or_else(|| NodeError::Unreachable("its cloud has not said where it is".into()))
    }

    /// Adds to this computer's copy of the log. Returns the rank's end once all of it is there.
    async fn copy_log(
        &self,
        action: Action,
        wait: Duration,
    ) -> Result<Option<(Ending, Option<Duration>)>, NodeError> {
        let path = self.files.note(&self.stream.file(self.job, StreamKind::Log))?;
        // The rank has to be followed even if this computer has no room for its log.
        let copy = File::options().create(true).write(true).truncate(false).open(&path);
        let mut offset =
            copy.as_ref().ok().and_then(|it| it.metadata().ok()).map_or(0, |it| it.len());
        let mut wait = wait;
        loop {
            let watch = Watch {
                key: self.key.clone(),
                action,
                wait,
                offset,
                secrets: self.secrets.clone(),
            };
            let watched = timeout(wait + SHORT_CALL, self.runner.watch(self.link()?, watch)).await;
            let late = |_| NodeError::Unreachable("it does not answer".into());
            let Watched { end, log, has_more } = watched.map_err(late)??;
            let written = copy
                .as_ref()
                .map_err(|it| io::Error::from(it.kind()))
                .and_then(|it| it.write_all_at(&log, offset));
            match written {
                Err(_) if action != Action::Look => {
                    // What is there must not be stored as the whole log.
                    let _ = end.map(|_| fs::remove_file(&path));
                    return Ok(end);
                }
                written => written?,
            }
            if !has_more {
                return Ok(end);
            }
            (offset, wait) = (offset + log.len() as u64, Duration::ZERO);
        }
    }

    async fn store_log(&self) -> io::Result<()> {
        let name = self.stream.file(self.job, StreamKind::Log);
        let copy = self.files.note(&name)?;
        if copy.metadata()?.len() > 0 {
            self.files.put(&name, &copy).await?;
        }
        let _ = fs::remove_file(copy);
        Ok(())
    }
}
