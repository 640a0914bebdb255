//! A change on its way into the ledger: drafted, shown to the user, stored, and applied.

use futures_util::future::BoxFuture;
use remuda_core::spec::Problem;
use remuda_core::state::Goal;
use remuda_core::store::Store;
use remuda_core::{Event, EventKind};
use remuda_engine::{Interrupt, Observer, Preview, Report, Session, Task};
use remuda_ledger::{RunStatus, Swap};
use tokio::sync::watch;

use crate::workdir::Taking;
use crate::{Change, Control, Edit, Error, OperationKind, Request, operation};

/// The most times that a change is drafted, when other changes keep being stored first.
const MOST_TRIES: u32 = 8;

/// A change, and the new goal that it derives from the stored one.
pub struct Draft {
    /// A session with the new goal.
    pub session: Session,
    /// The stored goal that the draft replaces. `None` for a fleet that the ledger has never had.
    pub replaces: Option<Goal>,
    /// The version of the replaced goal, or of the new one once that is stored.
    pub version: i64,
    pub change: Change,
    pub control: Control,
    /// The id of the `run` that this change itself belongs to.
    pub(crate) own_run: Option<String>,
    tries: u32,
}

impl Control {
    /// Drafts a change, and refuses one that the ledger alone shows to be impossible. It writes
    /// nothing but the snapshots of workdirs that have none yet.
    pub fn draft(&self, mut change: Change) -> BoxFuture<'_, Result<Draft, Error>> {
        Box::pin(async move {
            if let Edit::Up { fleet, .. } = &mut change.edit {
                self.take_snapshots(fleet, Taking::new(&self.environment)).await?;
            }
            let mut store = self.ledger.fleet(&change.fleet);
            let stored = store.load().await?;
            let goal = self.edit(&change, &stored).await?;
            if change.kind().is_some_and(OperationKind::is_up) {
                goal.fleet.check_secrets(&self.environment)?;
            }
            let (replaces, version) = (stored.goal, store.goal_version());
            drop(stored.state);
            let mut session = self.session(goal).await?;
            session.options_mut().deletes_first = change.delete_first;
            change.task.iter().try_for_each(|task| session.set_task(task))?;
            Ok(Draft {
                session,
                replaces,
                version,
                change,
                control: self.clone(),
                own_run: None,
                tries: 1,
            })
        })
    }

    /// Drafts and stores a change that needs nobody's consent.
    pub async fn draft_and_store(&self, change: Change) -> Result<Draft, Error> {
        let mut draft = self.draft(change).await?;
        while !draft.store().await? {}
        Ok(draft)
    }
}

impl Draft {
    pub fn goal(&self) -> &Goal {
        self.session.goal()
    }

    /// Refuses a change that would need a program which this computer lacks.
    pub fn check_tools(&self) -> Result<(), Problem> {
        use OperationKind::{Scale, Start, Up};
        match self.change.kind() {
            Some(Up | Scale | Start) => self.session.check_tools(false),
            _ => Ok(()),
        }
    }

    /// Refuses a change that is known to fail. It may ask the clouds.
    pub async fn validate(&mut self, observer: &mut dyn Observer) -> Result<(), Problem> {
        match self.change.edit {
            // These buy nothing, and must work on a fleet that could not be bought now.
            Edit::Extend(_) | Edit::RemoveNode(_) => Ok(()),
            _ => self.session.validate(observer).await,
        }
    }

    /// The plan, with the jobs that it would end. The session has to have been refreshed.
    pub async fn preview(&mut self) -> Result<Preview, Error> {
        let mut preview = self.session.preview();
        let goes_down = self.goal().aim.is_down() || preview.expired.is_some();
        preview.ended_jobs = self.control.jobs_ended_by(&preview, goes_down).await?;
        Ok(preview)
    }

    /// Limits the nodes that may be replaced to those in the plan that the user has confirmed.
    pub fn confirm(&mut self, plan: &Preview) {
        self.session.options_mut().confirmed = Some(plan.replaced().map(Into::into).collect());
    }

    /// Stores the goal, for this process to [apply](Self::apply). Returns false if another change
    /// came first: this is then a new draft of the same change, which nobody has confirmed.
    pub async fn store(&mut self) -> Result<bool, Error> {
        // A mistyped name should not add a fleet to the ledger.
        let has_nothing_to_store = match self.change.edit {
            Edit::Nothing => true,
            Edit::Down { .. } => self.replaces.is_none(),
            _ => false,
        };
        Ok(has_nothing_to_store || self.swap(None).await?)
    }

    /// Like [`store`](Self::store), but with a request for whichever server first locks the fleet.
    pub async fn store_for_server(&mut self, request: &Request) -> Result<bool, Error> {
        self.swap(Some(request)).await
    }

    /// The goal to store. A task leaves it exactly as it is, so as not to supersede an earlier
    /// request.
    pub fn goal_to_store(&self) -> &Goal {
        match (&self.change.edit, &self.replaces) {
            (Edit::Nothing, Some(stored)) => stored,
            _ => self.goal(),
        }
    }

    fn swap<'a>(&'a mut self, request: Option<&'a Request>) -> BoxFuture<'a, Result<bool, Error>> {
        Box::pin(async move {
            if let Edit::Up { fleet, .. } = &self.change.edit {
                for snapshot in Vec::from_iter(fleet.pools.values().map(|pool| pool.snapshot())) {
                    self.control.require_snapshot(&fleet.name, snapshot).await?;
                }
            }
            let ends_run = self.superseded_run().await?;
            let Control { ledger, runtime, .. } = &self.control;
            let event = Event::new(runtime.clock.now(), EventKind::GoalChanged, self.describe());
            let event = Event { actor: request.map(|request| request.actor.clone()), ..event };
            let operation = request.map(|request| serde_json::json!(request).to_string());
            let swap = Swap {
                expected: self.version,
                goal: self.goal_to_store(),
                event: Some(&event),
                operation: operation.as_deref(),
                ends_run: ends_run.as_deref(),
                queue: match self.change.edit {
                    Edit::EndWithJobs { queue } => Some(queue),
                    _ => None,
                },
            };
            if let Some(version) = ledger.swap_goal(swap).await? {
                self.version = version;
                return Ok(true);
            }
            if self.tries == MOST_TRIES {
                let cause = format!("other requests keep changing fleet `{}`", self.change.fleet);
                return Err(Error::Conflict(Problem::new(cause).hint("try again")));
            }
            *self =
                Self { tries: self.tries + 1, ..self.control.draft(self.change.clone()).await? };
            Ok(false)
        })
    }

    /// The id of the `run` that an `up` or a `scale` ends. A live `run` still owes its teardown,
    /// unless the fleet has been down since.
    async fn superseded_run(&mut self) -> Result<Option<String>, Error> {
        if !self.change.kind().is_some_and(OperationKind::is_up) {
            return Ok(None);
        }
        let was_down = self.replaces.as_ref().is_none_or(|goal| goal.aim.is_down());
        let run = self.control.ledger.run_of(&self.change.fleet).await?;
        let run = run.filter(|(_, state)| was_down || *state == RunStatus::Abandoned);
        Ok(run.map(|(id, _)| id).filter(|id| Some(id) != self.own_run.as_ref()))
    }

    /// The message of the event that says what was asked for.
    fn describe(&self) -> String {
        let goal = self.goal();
        let named = |nodes: &[String]| match nodes {
            [] => "every node".to_owned(),
            _ => nodes.join(", "),
        };
        match (&self.change.task, &goal.ended_by) {
            (None, Some(reason)) => format!("{goal}: {reason}"),
            (None, None) => goal.to_string(),
            (Some(Task::Replace { nodes }), _) => format!("{goal}, replacing {}", named(nodes)),
            (Some(Task::Stop { nodes }), _) => format!("stop {}", named(nodes)),
            (Some(Task::Start { nodes }), _) => format!("start {}", named(nodes)),
            (Some(Task::DeleteVolumes { ids }), _) => {
                format!("delete the volumes {}", Vec::from_iter(ids.iter().cloned()).join(", "))
            }
        }
    }

    /// Applies the goal, which must have been stored. It waits for any command that has the lock.
    pub async fn apply(
        self,
        interrupts: watch::Receiver<Interrupt>,
        observer: &mut dyn Observer,
    ) -> Report {
        let Self { session, change, control, .. } = self;
        let (kind, zone) = (change.kind(), control.environment.time_zone());
        let wait_for_capacity = change.wait_for_capacity;
        let report =
            operation::run_as(kind, session, wait_for_capacity, &zone, interrupts, observer).await;
        if report.lost_the_ledger {
            return report;
        }
        // Neither call is worth failing for: the reconciler makes up for both.
        if kind == Some(OperationKind::Down) && report.complaint().is_empty() {
            let _ = control.ledger.end_abandoned_run(&change.fleet).await;
        }
        let _ = control.ledger.mark_due(&change.fleet).await;
        if kind == Some(OperationKind::Down) {
            // Jobs that never had a node are cancelled here.
            let _ = control.step_jobs(&change.fleet, None, std::sync::Arc::new(drop)).await;
        }
        if kind.is_some_and(OperationKind::affects_whole_fleet) {
            control.prune_snapshots().await;
        }
        report
    }
}
