//! A job as the commands, the API and the library show it.

use remuda_core::Timestamp;
use remuda_core::market::Money;
use remuda_engine::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::model::{Attempt, Cause, Job, Results};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    /// It waits for nodes, perhaps to start again.
    Queued,
    /// Its nodes are being sent its files.
    Starting,
    Running,
    Succeeded,
    Failed,
    Cancelled,
}

impl JobState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Starting => "starting",
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }

    /// What follows the job in a sentence.
    pub fn in_a_sentence(self) -> String {
        match self {
            Self::Succeeded | Self::Failed => self.as_str().to_owned(),
            Self::Cancelled => "was cancelled".to_owned(),
            _ => format!("is {}", self.as_str()),
        }
    }

    pub fn has_ended(self) -> bool {
        self >= Self::Succeeded
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct JobStatus {
    pub id: i64,
    pub fleet: String,
    /// Its name in the fleet file, or else the start of its command.
    pub name: String,
    pub pool: String,
    /// On how many nodes each of its tasks runs.
    pub nodes: usize,
    /// The indices of its tasks, if it is an array.
    pub array: Option<String>,
    pub state: JobState,
    /// What `job wait` exits with, once it has ended.
    pub exit_code: Option<u8>,
    /// Why it waits, or has not succeeded.
    pub reason: Option<String>,
    /// Why some of its results are not saved, if it has ended so.
    pub unsaved: Option<String>,
    /// Whether results that could not be saved are being tried again.
    pub is_saving: bool,
    /// The most attempts that any of its tasks has had.
    pub attempts: usize,
    pub tasks_in_all: usize,
    pub tasks_ended: usize,
    pub submitted_at: Time,
    pub started_at: Option<Time>,
    pub ended_at: Option<Time>,
    /// The estimated price of its share of its nodes, while it ran. `None` if a price is unknown.
    pub cost: Option<Money>,
    /// Its tasks that have been given nodes. A list of jobs leaves them out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<TaskStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TaskStatus {
    /// 0 unless the job is an array.
    pub index: u32,
    pub state: JobState,
    pub exit_code: Option<u8>,
    pub attempts: Vec<AttemptStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AttemptStatus {
    pub started_at: Option<Time>,
    /// Why it has not succeeded.
    pub reason: Option<String>,
    pub ranks: Vec<RankStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RankStatus {
    pub node: String,
    /// The status with which its command ended by itself.
    pub exit_code: Option<u8>,
    /// Whether any of its outputs is saved.
    pub has_outputs: bool,
}

impl Job {
    pub fn status(&self, with_tasks: bool, now: Timestamp) -> JobStatus {
        let attempts = || self.tasks.values().flat_map(|task| &task.attempts);
        let usage = attempts().flat_map(|attempt| {
            let start = attempt.started_at.into_iter();
            start.flat_map(|start| {
                attempt
                    .ranks
                    .iter()
                    .map(move |it| Some((it.hourly_price?, it.ended_at.unwrap_or(now) - start)))
            })
        });
        let task = |(&index, task): (&u32, &super::model::Task)| TaskStatus {
            index,
            state: self.end_of(index).map_or(state_of(task.current()), |end| end.state),
            exit_code: self.end_of(index).map(|end| end.exit_code),
            attempts: task.attempts.iter().map(attempt_status).collect(),
        };
        let current = self.current().map(|(_, attempt)| state_of(Some(attempt))).max();
        JobStatus {
            id: self.id,
            fleet: self.fleet.clone(),
            name: self.title(),
            pool: self.pool().to_owned(),
            nodes: self.nodes(),
            array: self.array.as_ref().map(ToString::to_string),
            state: self.end.as_ref().map_or(current.unwrap_or(JobState::Queued), |end| end.state),
            exit_code: self.end.as_ref().map(|end| end.exit_code),
            reason: self
                .end
                .as_ref()
                .map_or(self.waiting.clone().filter(|_| current.is_none()), |end| {
                    end.reason.clone()
                }),
            is_saving: self.has_ended() && self.is_saving(),
            unsaved: self.why_unsaved(),
            attempts: self.tasks.values().map(|task| task.attempts.len()).max().unwrap_or(0),
            tasks_in_all: self.indices().count(),
            tasks_ended: self.indices().filter(|index| self.end_of(*index).is_some()).count(),
            submitted_at: Time(self.submitted_at),
            started_at: attempts().filter_map(|it| it.started_at).min().map(Time),
            ended_at: self.end.as_ref().map(|end| Time(end.at)),
            cost: usage.collect::<Option<Vec<_>>>().map(Money::accrued),
            tasks: self.tasks.iter().filter(|_| with_tasks).map(task).collect(),
        }
    }

    /// Whether it has succeeded without making any of its `outputs`. They may be misspelt, and its
    /// work somewhere else on the nodes.
    pub fn lacks_outputs(&self) -> bool {
        self.end.as_ref().is_some_and(|end| end.state == JobState::Succeeded)
            && !self.spec.outputs.is_empty()
            && self.ranks().all(|rank| rank.results == Results::Saved { has_outputs: false })
    }

    fn why_unsaved(&self) -> Option<String> {
        let mut ranks =
            self.tasks.values().filter_map(|task| task.attempts.last()).flat_map(|it| &it.ranks);
        let why = ranks.find_map(|rank| match &rank.results {
            Results::OnNode(why) => Some(format!("its results are still on {}: {why}", rank.node)),
            Results::Lost => Some(format!("its results on {} went with the machine", rank.node)),
            Results::Pending | Results::Saved { .. } => None,
        });
        let lacking =
            || self.lacks_outputs().then(|| "it has made none of its `outputs`".to_owned());
        why.or_else(lacking).filter(|_| self.has_ended())
    }
}

fn state_of(current: Option<&Attempt>) -> JobState {
    match current.map(|attempt| attempt.started_at) {
        None => JobState::Queued,
        Some(None) => JobState::Starting,
        Some(Some(_)) => JobState::Running,
    }
}

fn attempt_status(attempt: &Attempt) -> AttemptStatus {
    let ranks = attempt.ranks.iter().map(|rank| RankStatus {
        node: rank.node.clone(),
        exit_code: rank.exit_code,
        has_outputs: rank.results == Results::Saved { has_outputs: true },
    });
    let reason = attempt.cause.clone().and_then(|cause| match cause {
        Cause::Lost(why) => Some(why),
        Cause::Final(end) => end.reason,
    });
    AttemptStatus { started_at: attempt.started_at.map(Time), reason, ranks: ranks.collect() }
}
