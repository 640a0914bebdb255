//! What the ledger holds of a job. These types are a stored format.

use std::collections::BTreeMap;
use std::time::Duration;

use remuda_core::Timestamp;
use remuda_core::market::Money;
use remuda_core::spec::{self, Digest};
use serde::{Deserialize, Serialize};

use super::JobState;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: i64,
    pub fleet: String,
    /// Its name in the fleet file.
    pub name: Option<String>,
    /// With its templates filled in, and its `pool` and `nodes` set.
    pub spec: spec::Job,
    /// The program and its arguments, if they take the place of `run`.
    pub command: Vec<String>,
    pub array: Option<super::Array>,
    pub snapshot: Option<Digest>,
    /// Whether it was submitted with `--down`.
    pub ends_fleet: bool,
    pub submitted_at: Timestamp,
    /// Why its next task has no nodes.
    pub waiting: Option<String>,
    /// How its tasks are to end that have not ended yet, once it has been cancelled or cannot go on.
    pub abort: Option<End>,
    pub end: Option<End>,
    /// The tasks that have been given nodes, by index. Each has a row of its own.
    #[serde(skip)]
    pub tasks: BTreeMap<u32, Task>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct End {
    pub state: JobState,
    pub exit_code: u8,
    pub reason: Option<String>,
    pub at: Timestamp,
}

impl End {
    pub fn failed(reason: impl Into<String>, at: Timestamp) -> Self {
        Self { state: JobState::Failed, exit_code: 1, reason: Some(reason.into()), at }
    }

    /// Its status is that of a program which SIGTERM has ended.
    pub fn cancelled(reason: impl Into<String>, at: Timestamp) -> Self {
        Self { state: JobState::Cancelled, exit_code: 143, reason: Some(reason.into()), at }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub attempts: Vec<Attempt>,
    pub end: Option<End>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    /// Tells its folders on the nodes from those of any other attempt.
    pub nonce: u32,
    pub ranks: Vec<Rank>,
    /// When all of its nodes were prepared. No rank is launched before this is stored.
    pub started_at: Option<Timestamp>,
    /// Why it cannot succeed.
    pub cause: Option<Cause>,
    /// When its ranks are to be stopped.
    pub stop: Option<Stop>,
    pub is_over: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// It has lost a node, and its task may start again.
    Lost(String),
    Final(End),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stop {
    pub at: Timestamp,
    /// The seconds from SIGTERM to SIGKILL.
    pub grace: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rank {
    pub node: String,
    /// The [`Machine::id`](remuda_engine::Machine::id).
    pub machine: String,
    /// Where the other ranks reach it.
    pub address: String,
    /// The places of its GPUs among the node's. `None` if it has the whole node.
    pub gpus: Option<Vec<u32>>,
    /// Its share of the node's price.
    pub hourly_price: Option<Money>,
    pub ended_at: Option<Timestamp>,
    /// The status with which its command ended by itself.
    pub exit_code: Option<u8>,
    pub results: Results,
}

/// Where a rank's log and outputs are.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Results {
    Pending,
    Saved {
        has_outputs: bool,
    },
    /// They could not be saved, for this reason, and the machine still has them.
    OnNode(String),
    /// They went with the machine, but for the part of the log that had been copied.
    Lost,
}

impl Job {
    pub fn pool(&self) -> &str {
        self.spec.pool.as_deref().unwrap_or_default()
    }

    pub fn nodes(&self) -> usize {
        self.spec.nodes.unwrap_or(1) as usize
    }

    pub fn has_ended(&self) -> bool {
        self.end.is_some()
    }

    /// Whether it still has to be read with its queue.
    pub fn is_open(&self) -> bool {
        !self.has_ended() || self.is_saving() || self.unsaved().next().is_some()
    }

    pub fn is_saving(&self) -> bool {
        self.ranks().any(|rank| rank.results == Results::Pending)
    }

    pub fn indices(&self) -> impl Iterator<Item = u32> {
        let only = self.array.is_none().then_some(0);
        self.array.iter().flat_map(super::Array::indices).chain(only)
    }

    /// The tasks that wait for nodes.
    pub fn queued(&self) -> impl Iterator<Item = u32> {
        let may_run = self.abort.is_none() && !self.has_ended();
        let waits = |it: &Task| it.end.is_none() && it.current().is_none();
        self.indices()
            .take_while(move |_| may_run)
            .filter(move |it| self.tasks.get(it).is_none_or(waits))
    }

    /// How a task has ended, if it has.
    pub fn end_of(&self, index: u32) -> Option<&End> {
        let task = self.tasks.get(&index);
        let is_waiting = task.is_none_or(|it| it.current().is_none());
        task.and_then(|it| it.end.as_ref()).or(self.abort.as_ref().filter(|_| is_waiting))
    }

    /// The attempts that are under way, with their tasks' indices.
    pub fn current(&self) -> impl Iterator<Item = (u32, &Attempt)> {
        self.tasks.iter().filter_map(|(index, task)| Some((*index, task.current()?)))
    }

    pub fn ranks(&self) -> impl Iterator<Item = &Rank> {
        self.tasks.values().flat_map(|task| &task.attempts).flat_map(|attempt| &attempt.ranks)
    }

    /// The ranks whose results could not be saved, and are still on their machines.
    pub fn unsaved(&self) -> impl Iterator<Item = &Rank> {
        self.ranks().filter(|rank| matches!(rank.results, Results::OnNode(_)))
    }

    /// Its name, or else the start of its command.
    pub fn title(&self) -> String {
        let command = remuda_bootstrap::shell::line(self.command.iter().map(String::as_str));
        let title = self.name.clone().unwrap_or(if command.is_empty() {
            self.spec.run.clone()
        } else {
            command
        });
        let shown: String =
            title.chars().take(60).map(|it| if it.is_control() { ' ' } else { it }).collect();
        if shown.chars().count() < title.chars().count() { shown + "..." } else { shown }
    }

    /// What names a rank on its node.
    pub fn key(&self, task: u32, attempt: &Attempt, rank: usize) -> String {
        format!("{}.{task}.{rank}.{:08x}", self.id, attempt.nonce)
    }

    /// Its `outputs` for one task.
    pub fn outputs(&self, task: u32) -> Vec<String> {
        let fill = |path: &String| {
            let index = task.to_string();
            path.replace("${REMUDA_TASK_INDEX}", &index).replace("$REMUDA_TASK_INDEX", &index)
        };
        self.spec.outputs.iter().map(fill).collect()
    }
}

impl Task {
    pub fn current(&self) -> Option<&Attempt> {
        self.attempts.last().filter(|attempt| !attempt.is_over)
    }
}

impl Attempt {
    /// Has its ranks stopped by `at`, unless they are to be stopped sooner.
    pub fn stop_by(&mut self, at: Timestamp, grace: Duration) {
        if self.stop.is_none_or(|stop| at < stop.at) {
            self.stop = Some(Stop { at, grace: grace.as_secs() as u32 });
        }
    }
}
