//! A change to a fleet. It is checked as its command is, and then only stored, as a goal and a
//! request: the loop does the rest.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use remuda_core::spec::{self, Fleet, Span};
use remuda_core::state::{Aim, Goal};
use remuda_core::{Event, EventKind};
use remuda_engine::{NodeState, NodeStatus, Observer, Session, Task};

use super::gate::Caller;
use super::names::Names;
use super::wire::{OperationKind, Plan, Problem, Scale};
use super::{Reply, operations};
use crate::Shared;
use crate::keeping::{OperationId, Request};

/// How often a request is worked out again, because another has changed the goal meanwhile.
const MOST_TRIES: u32 = 8;
/// How many of a fleet's newest operations are searched for one that has not finished.
const LONGEST_QUEUE: u32 = 100;

pub enum Change {
    Up(Fleet),
    Scale { scale: Scale, keep: Names },
    Extend(remuda_engine::Extension),
    RemoveNode(String),
    Down { aim: Aim, keep: Names },
    Stop,
    Start,
    DeleteVolumes,
}

pub struct Order<'a> {
    pub shared: &'a Shared,
    pub fleet: String,
    pub change: Change,
    pub task: Option<Task>,
    pub wait_for_capacity: Option<Span>,
    pub delete_first: bool,
    pub may_replace: Option<Names>,
}

impl<'a> Order<'a> {
    pub fn new(shared: &'a Shared, fleet: String, change: Change) -> Self {
        let (task, wait_for_capacity, delete_first, may_replace) = Default::default();
        Self { shared, fleet, change, task, wait_for_capacity, delete_first, may_replace }
    }

    pub async fn plan_or_place(self, dry_run: bool, caller: Caller) -> Result<Response, Problem> {
        match dry_run {
            true => Ok(self.plan().await?.into_response()),
            false => self.place(caller).await,
        }
    }

    pub async fn plan(self) -> Reply<Plan> {
        let (mut session, _) = self.open().await?;
        let mut warnings = Warnings::default();
        session.ask_for_prices();
        session.survey(&mut warnings).await;
        session.vet(&mut warnings).await?;
        Ok(Json(Plan { preview: session.preview(), warnings: warnings.0 }))
    }

    pub async fn place(self, caller: Caller) -> Result<Response, Problem> {
        let ledger = &self.shared.ledger;
        for _ in 0..MOST_TRIES {
            let (mut session, version) = self.open().await?;
            if self.change.kind().is_up() {
                self.require_no_volume_deletion().await?;
            }
            if self.change.kind().is_up() || matches!(self.change, Change::Start) {
                session.check_tools(false)?;
            }
            if !matches!(self.change, Change::Extend(_) | Change::RemoveNode(_)) {
                session.vet(&mut Warnings::default()).await?;
            }
            let events_after = ledger.advance_feed().await?;
            let request = self.request(&session, &caller, events_after);
            let goal = session.goal().clone();
            drop(session);
            if self.is_under_way(&request, &goal, version).await? {
                return operations::accepted(self.shared, &OperationId::new(&self.fleet, version))
                    .await;
            }
            let event = Event::new(self.shared.now(), EventKind::GoalChanged, self.describe(&goal));
            let event = Event { actor: Some(caller.name.clone()), ..event };
            let request = serde_json::to_string(&request)?;
            if let Some(version) = ledger.begin_operation(version, &goal, &event, &request).await? {
                self.shared.new_work.notify_one();
                return operations::accepted(self.shared, &OperationId::new(&self.fleet, version))
                    .await;
            }
        }
        let cause = format!("other requests keep changing fleet `{}`", self.fleet);
        Err(Problem::new(StatusCode::CONFLICT, cause).hint("try again"))
    }

    fn request(&self, session: &Session, caller: &Caller, events_after: i64) -> Request {
        let mut nodes = session.status().nodes;
        nodes.retain(|node| !matches!(node.state, NodeState::Deleting | NodeState::Kept));
        let is_to_be_replaced = |node: &&NodeStatus| match &self.task {
            Some(Task::Replace { nodes }) => {
                nodes.contains(&node.name) || nodes.contains(&node.pool)
            }
            _ => false,
        };
        let old = nodes.iter().filter(is_to_be_replaced);
        let named = |names: &Names| {
            nodes.iter().filter(|node| names.include(node)).map(|it| it.name.clone()).collect()
        };
        Request {
            kind: self.change.kind(),
            actor: caller.name.clone(),
            events_after,
            wait_for_capacity: self.wait_for_capacity,
            task: self.task.clone(),
            old_machines: old.filter_map(|it| Some((it.name.clone(), it.id.clone()?))).collect(),
            delete_first: self.delete_first,
            may_replace: self.may_replace.as_ref().map(named),
        }
    }

    /// For the event that says who asked for what.
    fn describe(&self, goal: &Goal) -> String {
        let named = |nodes: &[String]| match nodes {
            [] => "every node".to_owned(),
            _ => nodes.join(", "),
        };
        match &self.task {
            None => goal.to_string(),
            Some(Task::Replace { nodes }) => format!("{goal}, replacing {}", named(nodes)),
            Some(Task::Stop { nodes }) => format!("stop {}", named(nodes)),
            Some(Task::Start { nodes }) => format!("start {}", named(nodes)),
            Some(Task::DeleteVolumes { ids }) => {
                format!("delete the volumes {}", Vec::from_iter(ids.iter().cloned()).join(", "))
            }
        }
    }

    /// Whether it repeats the fleet's newest request, and that one has not finished.
    async fn is_under_way(
        &self,
        request: &Request,
        goal: &Goal,
        version: i64,
    ) -> Result<bool, Problem> {
        let ledger = &self.shared.ledger;
        let overview = ledger.overview(Some(&self.fleet)).await?.pop();
        if !overview.is_some_and(|it| it.pending == Some(version) && !it.is_interrupted) {
            return Ok(false);
        }
        let Some(newest) = ledger.operation(&self.fleet, version).await? else { return Ok(false) };
        let stored = ledger.goal(&self.fleet).await?;
        Ok(request.repeats(&serde_json::from_str(&newest.request)?)
            && stored.is_some_and(|stored| stored.version == version && stored.goal == *goal))
    }

    /// A pass that is at work takes up a new goal at once, and would hand a new node the volume
    /// whose deletion is still waiting for its turn.
    async fn require_no_volume_deletion(&self) -> Result<(), Problem> {
        let newest = self.shared.ledger.operations(Some(&self.fleet), 0, LONGEST_QUEUE).await?;
        for waiting in newest.iter().filter(|operation| operation.finished.is_none()) {
            let Request { kind, .. } = serde_json::from_str(&waiting.request)?;
            if kind == OperationKind::DeleteVolumes {
                let cause = format!("volumes of fleet `{}` are being deleted", self.fleet);
                let id = OperationId::new(&self.fleet, waiting.version);
                return Err(Problem::new(StatusCode::CONFLICT, cause)
                    .hint(format!("try again when operation {id} has finished")));
            }
        }
        Ok(())
    }

    /// A session for the change, and the version of the goal that its own is to replace.
    async fn open(&self) -> Result<(Session, i64), Problem> {
        let (goal, version) = self.goal().await?;
        if self.change.kind().is_up() {
            goal.fleet.check_secrets(&self.shared.settings.environment)?;
        }
        let mut session = self.shared.session(goal).await?;
        if self.delete_first {
            session.delete_first();
        }
        if let Some(task) = &self.task {
            session.ask(task)?;
        }
        Ok((session, version))
    }

    async fn goal(&self) -> Result<(Goal, i64), Problem> {
        let shared = self.shared;
        Ok(match &self.change {
            Change::Up(fleet) => {
                let stored = shared.ledger.overview(Some(&self.fleet)).await?.pop();
                (Goal::new(fleet.clone(), Aim::Up), stored.map_or(0, |it| it.goal_version))
            }
            Change::Scale { scale: Scale { pool, count }, keep } => {
                let (Goal { mut fleet, aim, .. }, version, _) = shared.stored(&self.fleet).await?;
                self.require_up(!aim.is_down())?;
                keep.0.iter().try_for_each(|volume| mark_kept(&mut fleet, volume))?;
                fleet.scale(pool, *count)?;
                (Goal::new(fleet, Aim::Up), version)
            }
            Change::Extend(extension) => {
                let (goal, version, _) = shared.stored(&self.fleet).await?;
                let zone = shared.settings.environment.time_zone();
                let until = shared.session(goal.clone()).await?.later_end(*extension, &zone);
                let until = until.map_err(|problem| Problem::of(StatusCode::CONFLICT, problem))?;
                (Goal { until: Some(until), ..goal }, version)
            }
            Change::RemoveNode(name) => {
                let (mut goal, version, snapshot) = shared.stored(&self.fleet).await?;
                self.require_up(goal.aim == Aim::Up)?;
                let mut slots = snapshot.state.nodes.keys().chain(&goal.vacant);
                let slot = slots.find(|slot| slot.to_string() == *name).cloned();
                goal.vacant.insert(slot.ok_or_else(|| Problem::unknown("node", name, []))?);
                (goal, version)
            }
            Change::Down { aim, keep } => {
                let (Goal { mut fleet, .. }, version, _) = shared.stored(&self.fleet).await?;
                keep.0.iter().try_for_each(|volume| mark_kept(&mut fleet, volume))?;
                (Goal::new(fleet, *aim), version)
            }
            Change::Stop | Change::Start | Change::DeleteVolumes => {
                let (goal, version, snapshot) = shared.stored(&self.fleet).await?;
                let needs_nodes = !matches!(self.change, Change::DeleteVolumes);
                self.require_up(!(needs_nodes && goal.aim.is_down()))?;
                // Exactly as it is stored, so that the work of earlier requests is not overtaken.
                (snapshot.goal.unwrap_or(goal), version)
            }
        })
    }

    fn require_up(&self, is_up: bool) -> Result<(), Problem> {
        let cause = format!("fleet `{}` is not up", self.fleet);
        is_up
            .then_some(())
            .ok_or_else(|| Problem::new(StatusCode::CONFLICT, cause).hint("run `remuda up`"))
    }
}

/// `name` is `POOL/VOLUME`. A misspelt one is refused, or the volume that was meant would be erased.
fn mark_kept(fleet: &mut Fleet, name: &str) -> Result<(), spec::Problem> {
    let mut known = Vec::new();
    for (pool_name, pool) in &mut fleet.pools {
        for volume in &mut pool.volumes {
            let own = format!("{pool_name}/{}", volume.name);
            if own == name {
                volume.keep = true;
                return Ok(());
            }
            known.push(own);
        }
    }
    Err(spec::Problem::unknown("volume", name, known.iter().map(String::as_str)))
}

impl Change {
    fn kind(&self) -> OperationKind {
        match self {
            Self::Up(_) => OperationKind::Up,
            Self::Scale { .. } => OperationKind::Scale,
            Self::Extend(_) => OperationKind::Extend,
            Self::RemoveNode(_) => OperationKind::RemoveNode,
            Self::Down { .. } => OperationKind::Down,
            Self::Stop => OperationKind::Stop,
            Self::Start => OperationKind::Start,
            Self::DeleteVolumes => OperationKind::DeleteVolumes,
        }
    }
}

#[derive(Default)]
struct Warnings(Vec<String>);

impl Observer for Warnings {
    fn event(&mut self, event: &Event) {
        self.0.extend((event.kind == EventKind::Warning).then(|| event.message.clone()));
    }
}
