//! A request to change a fleet. It is validated as the matching command is, and then only stored,
//! as a goal and a request: the reconciler does the rest.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use remuda_control::{Change, Draft, Edit, OperationId, OperationKind, Request};
use remuda_core::state::Goal;
use remuda_core::{Event, EventKind};
use remuda_engine::{NodeState, NodeStatus, Observer, Silent, Task};

use super::gate::Caller;
use super::names::Names;
use super::wire::{Plan, Problem};
use super::{Reply, operations};
use crate::Shared;

/// How many of a fleet's newest operations are searched for one that has not finished.
const LONGEST_QUEUE: u32 = 100;

pub struct ChangeRequest<'a> {
    pub shared: &'a Shared,
    pub change: Change,
    pub may_replace: Option<Names>,
}

impl<'a> ChangeRequest<'a> {
    pub fn new(shared: &'a Shared, change: Change) -> Self {
        Self { shared, change, may_replace: None }
    }

    pub async fn plan_or_submit(self, dry_run: bool, caller: Caller) -> Result<Response, Problem> {
        match dry_run {
            true => Ok(self.plan().await?.into_response()),
            false => self.submit(caller).await,
        }
    }

    pub async fn plan(self) -> Reply<Plan> {
        let mut draft = self.draft().await?;
        let mut warnings = Warnings::default();
        draft.session.options_mut().wants_prices = true;
        draft.session.refresh(&mut warnings).await;
        draft.validate(&mut warnings).await?;
        Ok(Json(Plan { preview: draft.preview().await?, warnings: warnings.0 }))
    }

    pub async fn submit(self, caller: Caller) -> Result<Response, Problem> {
        operations::accepted(self.shared, &self.store(&caller).await?).await
    }

    pub async fn store(&self, caller: &Caller) -> Result<OperationId, Problem> {
        let kind = self.change.kind().ok_or_else(|| Problem::internal("a change has no route"))?;
        let mut draft = self.draft().await?;
        loop {
            if kind.is_up() {
                self.require_no_volume_deletion().await?;
            }
            draft.check_tools()?;
            draft.validate(&mut Silent).await?;
            let events_after = self.shared.ledger.advance_feed().await?;
            let request = self.request(kind, &draft, caller, events_after);
            if self.is_under_way(&request, draft.goal_to_store().clone(), draft.version).await?
                || draft.store_for_server(&request).await?
            {
                break;
            }
        }
        self.shared.new_work.notify_one();
        Ok(OperationId::new(&self.change.fleet, draft.version))
    }

    async fn draft(&self) -> Result<Draft, Problem> {
        // Either call also reports the cause if the ledger is gone.
        match self.change.edit {
            Edit::Up { .. } => self.shared.ledger.ping().await?,
            _ => _ = self.shared.fleet_entry(&self.change.fleet).await?,
        }
        Ok(self.shared.control.draft(self.change.clone()).await?)
    }

    fn request(
        &self,
        kind: OperationKind,
        draft: &Draft,
        caller: &Caller,
        events_after: i64,
    ) -> Request {
        let Change { task, wait_for_capacity, delete_first, .. } = &self.change;
        let mut nodes = draft.session.status().nodes;
        nodes.retain(|node| !matches!(node.state, NodeState::Deleting | NodeState::Kept));
        let is_to_be_replaced = |node: &&NodeStatus| match task {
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
            kind,
            actor: caller.name.clone(),
            events_after,
            wait_for_capacity: *wait_for_capacity,
            task: task.clone(),
            old_machines: old.filter_map(|it| Some((it.name.clone(), it.id.clone()?))).collect(),
            delete_first: *delete_first,
            may_replace: self.may_replace.as_ref().map(named),
        }
    }

    /// Whether `request` repeats the fleet's newest request, and that one has not finished.
    async fn is_under_way(
        &self,
        request: &Request,
        goal: Goal,
        version: i64,
    ) -> Result<bool, Problem> {
        let (ledger, fleet) = (&self.shared.ledger, &self.change.fleet);
        let overview = ledger.overview(Some(fleet)).await?.pop();
        if !overview.is_some_and(|it| it.pending == Some(version) && !it.is_interrupted) {
            return Ok(false);
        }
        let Some(newest) = ledger.operation(fleet, version).await? else { return Ok(false) };
        let stored = ledger.goal(fleet).await?;
        Ok(request.repeats(&serde_json::from_str(&newest.request)?)
            && stored.is_some_and(|stored| stored.version == version && stored.goal == goal))
    }

    /// Refuses the change while a deletion of volumes is queued. A running pass accepts a new goal
    /// at once, and would give a new node a volume that is about to be deleted.
    async fn require_no_volume_deletion(&self) -> Result<(), Problem> {
        let newest =
            self.shared.ledger.operations(Some(&self.change.fleet), 0, LONGEST_QUEUE).await?;
        for waiting in newest.iter().filter(|operation| operation.finished.is_none()) {
            let Request { kind, .. } = serde_json::from_str(&waiting.request)?;
            if kind == OperationKind::DeleteVolumes {
                let cause = format!("volumes of fleet `{}` are being deleted", self.change.fleet);
                let id = OperationId::new(&self.change.fleet, waiting.version);
                return Err(Problem::new(StatusCode::CONFLICT, cause)
                    .hint(format!("try again when operation {id} has finished")));
            }
        }
        Ok(())
    }
}

#[derive(Default)]
struct Warnings(Vec<String>);

impl Observer for Warnings {
    fn event(&mut self, event: &Event) {
        self.0.extend((event.kind == EventKind::Warning).then(|| event.message.clone()));
    }
}
