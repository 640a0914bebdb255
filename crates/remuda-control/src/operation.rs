//! A request as it is stored, and how one is applied.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use jiff::tz::TimeZone;
use remuda_core::spec::{Problem, checks};
use remuda_core::state::FleetState;
use remuda_core::units::HumanDuration;
use remuda_engine::{Interrupt, Observer, Report, RunKind, Session, Task, Verdict};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::extension;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OperationKind {
    Up,
    Scale,
    Extend,
    RemoveNode,
    Down,
    Stop,
    Start,
    DeleteVolumes,
}

impl OperationKind {
    /// Whether it does what `remuda up` does, and so may buy, start and replace nodes.
    pub fn is_up(self) -> bool {
        matches!(self, Self::Up | Self::Scale)
    }

    /// Whether it is about the whole fleet, and so resets the [`Repair`](crate::Repair) state.
    pub(crate) fn affects_whole_fleet(self) -> bool {
        self.is_up() || self == Self::Down
    }

    /// Whether it sets no goal, but acts on some nodes or disks under whichever goal is stored.
    pub(crate) fn is_task_only(self) -> bool {
        matches!(self, Self::Stop | Self::Start | Self::DeleteVolumes)
    }
}

/// A fleet, and the version of its goal that the request has set.
pub struct OperationId {
    pub fleet: String,
    pub version: i64,
}

impl OperationId {
    pub fn new(fleet: &str, version: i64) -> Self {
        Self { fleet: fleet.to_owned(), version }
    }
}

impl fmt::Display for OperationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.fleet, self.version)
    }
}

impl FromStr for OperationId {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (fleet, version) = text.rsplit_once('.').ok_or(())?;
        checks::check_name(fleet).map_err(drop)?;
        Ok(Self::new(fleet, version.parse().map_err(drop)?))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub kind: OperationKind,
    pub actor: String,
    /// The ordinal of the last event before the request.
    pub events_after: i64,
    pub wait_for_capacity: Option<HumanDuration>,
    #[serde(default)]
    pub task: Option<Task>,
    /// For [`Task::Replace`]: the ids of the machines to replace, by their nodes' names.
    #[serde(default)]
    pub old_machines: BTreeMap<String, String>,
    #[serde(default)]
    pub delete_first: bool,
    /// The nodes that the sender has agreed may be replaced. `None` for any.
    #[serde(default)]
    pub may_replace: Option<BTreeSet<String>>,
}

#[derive(Serialize, Deserialize)]
pub struct Ending {
    pub outcome: Verdict,
    pub complaint: Option<String>,
}

impl Request {
    /// Whether it asks for the same as `earlier`, given the same goal.
    pub fn repeats(&self, earlier: &Self) -> bool {
        (self.kind, &self.task, self.delete_first, &self.may_replace)
            == (earlier.kind, &earlier.task, earlier.delete_first, &earlier.may_replace)
    }

    /// Gives a session the part of the request that is left, as a server that stopped may have done
    /// some of it.
    pub(crate) fn prepare(&self, session: &mut Session, state: &FleetState) -> Result<(), Problem> {
        let options = session.options_mut();
        (options.deletes_first, options.confirmed) = (self.delete_first, self.may_replace.clone());
        if let Some(task) = self.remaining_task(state) {
            session.set_task(&task)?;
        }

        Ok(())
    }

    fn remaining_task(&self, state: &FleetState) -> Option<Task> {
        let wanted = state.records.values().filter(|record| !record.to_delete);
        let existing: BTreeSet<_> = wanted.filter_map(|record| record.id.as_ref()).collect();
        match self.task.clone()? {
            Task::Replace { .. } => {
                let left = self.old_machines.iter().filter(|(_, id)| existing.contains(id));
                let nodes: Vec<_> = left.map(|(node, _)| node.clone()).collect();
                (!nodes.is_empty()).then_some(Task::Replace { nodes })
            }
            Task::DeleteVolumes { mut ids } => {
                ids.retain(|id| existing.contains(id));
                Some(Task::DeleteVolumes { ids })
            }
            task => Some(task),
        }
    }
}

/// Does what the command of that kind does, in a session whose goal has been stored.
pub async fn run_as(
    kind: Option<OperationKind>,
    mut session: Session,
    wait_for_capacity: Option<HumanDuration>,
    zone: &TimeZone,
    interrupts: watch::Receiver<Interrupt>,
    observer: &mut dyn Observer,
) -> Report {
    let until = session.goal().until.filter(|_| kind == Some(OperationKind::Extend));
    session.options_mut().waits_until = wait_for_capacity.map(|it| session.now() + it.duration());
    let is_edit = matches!(kind, Some(OperationKind::Extend | OperationKind::RemoveNode));
    if is_edit {
        session = session.with_kind(RunKind::Edit);
    }
    let mut report = session.run(interrupts, observer).await;
    if let Some(until) = until {
        extension::check_cloud_ends(&mut report, until, zone);
    }
    if is_edit {
        report.ignore_empty_slots();
    }
    report
}
