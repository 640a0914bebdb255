//! One pass over one fleet: the oldest request that waits for a server, or else a repair.

use std::sync::Arc;

use remuda_core::spec::Problem;
use remuda_core::state::{Aim, Goal};
use remuda_core::store::{Store, StoreError};
use remuda_engine::{EngineError, Interrupt, Report, Session, Verdict};
use remuda_ledger::{FleetStore, LedgerError, LockGuard, PassResult};
use tokio::sync::watch;

use super::schedule::{PassState, TrackedFleet, is_due_for_server};
use super::snapshotter::{ProgressSnapshot, Snapshotter};
use super::{FinishedPass, Reconciler, Role, View};
use crate::{Ending, Request, operation};

const NOT_BUYING: &str = "new nodes keep failing, so no more are bought";

/// Why a pass stored no result. It is then still due.
#[derive(Debug, thiserror::Error)]
pub enum PassError {
    #[error(transparent)]
    Ledger(#[from] LedgerError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Edit(#[from] crate::Error),
    #[error("{0}")]
    Run(String),
    #[error("a row of the ledger cannot be read or written: {0}")]
    Json(#[from] serde_json::Error),
}

/// Why a pass has no session.
#[derive(Debug, thiserror::Error)]
enum OpenError {
    #[error(transparent)]
    Engine(#[from] EngineError),
    /// The fleet has changed since the request was checked. Only the request fails, not the fleet.
    #[error(transparent)]
    Refused(Problem),
}

struct Pass<'a> {
    reconciler: &'a Reconciler,
    fleet: &'a str,
    guard: &'a LockGuard,
    pass_state: PassState,
    view: View,
    /// The view as it was last stored.
    published: Arc<View>,
}

/// How a pass ended, unless it was suspended.
struct Outcome {
    ending: Ending,
    report: Option<Report>,
    aim: Aim,
}

impl Reconciler {
    /// Runs one pass under the fleet's lock. Returns false if another process has the lock.
    pub(super) async fn pass(
        &self,
        fleet: &str,
        tracked: &mut TrackedFleet,
        stops: watch::Receiver<Interrupt>,
    ) -> Result<bool, PassError> {
        let now = self.routine.clock.now();
        let Some((guard, store)) = self.control.ledger.lock_for_pass(fleet, now).await? else {
            return Ok(false);
        };
        let result = match self.role {
            Role::Server => self.shared_pass(fleet, &guard, store, stops).await,
            _ => self.private_pass(fleet, &guard, store, tracked, stops).await,
        };
        guard.release().await;
        result.map(|()| true)
    }

    /// A pass whose state and view stay in this process.
    async fn private_pass(
        &self,
        fleet: &str,
        guard: &LockGuard,
        store: FleetStore,
        tracked: &mut TrackedFleet,
        stops: watch::Receiver<Interrupt>,
    ) -> Result<(), PassError> {
        let mut pass =
            Pass::new(self, fleet, guard, tracked.pass_state.clone(), Arc::clone(&tracked.view));
        if let Some(Outcome { aim, .. }) = pass.execute(store, None, stops).await? {
            (tracked.pass_state, tracked.view) = (pass.pass_state, Arc::new(pass.view));
            (tracked.passed_at, tracked.passed_aim) = (self.routine.clock.now(), Some(aim));
        }
        Ok(())
    }

    /// A server's pass, whose state and view are in the ledger for any replica to go on from.
    async fn shared_pass(
        &self,
        fleet: &str,
        guard: &LockGuard,
        store: FleetStore,
        stops: watch::Receiver<Interrupt>,
    ) -> Result<(), PassError> {
        let (ledger, clock) = (&self.control.ledger, &self.routine.clock);
        // Another replica may have made this pass since the fleet was found due.
        let overview = ledger.overview(Some(fleet)).await?.pop();
        let Some(overview) = overview.filter(|it| is_due_for_server(it, clock.now())) else {
            return Ok(());
        };
        if *stops.borrow() == Interrupt::RollBack && !overview.is_interrupted {
            // The interrupt was meant for an operation which has finished since.
            return Ok(());
        }
        let (version, request) = match ledger.next_operation(fleet).await? {
            Some(next) => {
                let request: Request = serde_json::from_str(&next.request)?;
                (Some(next.version), Some((request, next.goal)))
            }
            None => (None, None),
        };
        let is_partial = request.as_ref().is_some_and(|(it, _)| !it.kind.affects_whole_fleet());
        let mut pass_state: PassState =
            serde_json::from_str(&ledger.pass_state(fleet).await?).unwrap_or_default();
        if overview.last_pass.is_none_or(|(version, _)| version != overview.goal_version) {
            pass_state.down_since = None;
        }
        let view = serde_json::from_str(&ledger.view(fleet).await?).unwrap_or_default();
        let mut pass = Pass::new(self, fleet, guard, pass_state, Arc::new(view));
        let Some(Outcome { ending, report, aim }) = pass.execute(store, request, stops).await?
        else {
            return Ok(());
        };
        let operation = match version {
            Some(version) => {
                Some((version, serde_json::to_string(&ending)?, serde_json::to_string(&report)?))
            }
            None => None,
        };
        let is_gone = aim.is_down() && ending.outcome == Verdict::Done;
        let due = match is_partial {
            // The report covers only what the request named, so a repair of the fleet is due now.
            true => clock.now(),
            false => self.next_for_server(fleet, &mut pass.pass_state, is_gone),
        };
        let (pass_state, view) = (serde_json::to_string(&pass.pass_state)?, pass.changed_view()?);
        let (goal_version, at) = (overview.goal_version, clock.now());
        guard
            .finish_pass(&PassResult { goal_version, at, due, pass_state, view, operation })
            .await?;
        Ok(())
    }
}

impl<'a> Pass<'a> {
    fn new(
        reconciler: &'a Reconciler,
        fleet: &'a str,
        guard: &'a LockGuard,
        pass_state: PassState,
        published: Arc<View>,
    ) -> Self {
        Self { reconciler, fleet, guard, pass_state, view: View::clone(&published), published }
    }

    /// Applies a request with its goal, or else repairs. `None` if the reconciler is stopping.
    async fn execute(
        &mut self,
        store: FleetStore,
        request: Option<(Request, Goal)>,
        stops: watch::Receiver<Interrupt>,
    ) -> Result<Option<Outcome>, PassError> {
        let Reconciler { control, listener, .. } = self.reconciler;
        let before = Arc::clone(&self.published);
        let (request, goal) = request.unzip();
        let (ending, report) = match self.open(store, request.as_ref().zip(goal)).await {
            Ok(session) => match self.run(session, request.as_ref(), stops).await? {
                Some(report) => (self.conclude(&report), Some(report)),
                None => return Ok(None),
            },
            Err(OpenError::Refused(problem)) => {
                (Ending { outcome: Verdict::Failed, complaint: Some(problem.to_string()) }, None)
            }
            Err(OpenError::Engine(EngineError::Store(error @ StoreError::Unavailable(_)))) => {
                return Err(error.into());
            }
            Err(OpenError::Engine(error)) => (self.give_up(&error), None),
        };
        let goal = control.ledger.goal(self.fleet).await?.map(|stored| stored.goal);
        let (aim, ended_by) = goal.map_or((Aim::Down, None), |goal| (goal.aim, goal.ended_by));
        self.view.expired = ended_by;
        if aim.is_down() && ending.outcome == Verdict::Done {
            control.ledger.end_abandoned_run(self.fleet).await?;
        }
        let (fleet, verdict, after) = (self.fleet, ending.outcome, &self.view);
        listener.passed(&FinishedPass {
            fleet,
            aim,
            verdict,
            report: report.as_ref(),
            before: &before,
            after,
        });
        Ok(Some(Outcome { ending, report, aim }))
    }

    async fn open(
        &self,
        mut store: FleetStore,
        request: Option<(&Request, Goal)>,
    ) -> Result<Session, OpenError> {
        let Reconciler { control, routine, .. } = self.reconciler;
        let Some((request, goal)) = request else {
            return Ok(Session::follow(Box::new(store), routine.clone()).await?);
        };
        let state = store.load().await.map_err(EngineError::from)?.state;
        let (store, runtime) = (Box::new(store), control.runtime.clone());
        let mut session = match request.kind.is_task_only() {
            true => Session::follow(store, runtime).await?,
            false => Session::open(store, goal, runtime).await?,
        };
        request.prepare(&mut session, &state).map_err(OpenError::Refused)?;
        Ok(session)
    }

    /// Runs the engine. `None` if the reconciler is stopping: the next lock holder then serves the
    /// request.
    async fn run(
        &mut self,
        mut session: Session,
        request: Option<&Request>,
        stops: watch::Receiver<Interrupt>,
    ) -> Result<Option<Report>, PassError> {
        let Reconciler { control, role, listener, .. } = self.reconciler;
        let is_server = *role == Role::Server;
        let options = session.options_mut();
        (options.secrets, options.wants_prices) = (self.reconciler.secrets.clone(), is_server);
        let (mut snapshotter, snapshots) =
            Snapshotter::new(listener.observer(self.fleet), is_server);
        let mut repair = self.pass_state.repair.clone();
        let is_short = control.ledger.queue_head(self.fleet).await?.is_short;
        let (stop, repairing) = (stops.clone(), &mut repair);
        // The snapshotter is dropped with the run, which ends the publishing.
        let running = async move {
            let Some(&Request { kind, wait_for_capacity, .. }) = request else {
                let may_buy = matches!(role, Role::Server | Role::Watch)
                    || (is_short && matches!(role, Role::Keeper | Role::StandIn));
                return repairing.pass(session, may_buy, stops, &mut snapshotter).await;
            };
            let zone = control.environment.time_zone();
            let report = operation::run_as(
                Some(kind),
                session,
                wait_for_capacity,
                &zone,
                stops,
                &mut snapshotter,
            )
            .await;
            repairing.record_request(kind, &report);
            report
        };
        let (report, ()) = tokio::join!(running, self.keep_publishing(snapshots));
        if report.lost_the_ledger {
            return Err(PassError::Run(report.errors.join("; ")));
        }
        match *stop.borrow() {
            Interrupt::Abort | Interrupt::Suspend => return Ok(None),
            Interrupt::RollBack => repair.halt(),
            Interrupt::None => {}
        }
        if is_short && repair.is_stalled() {
            control.fail_waiting_jobs(self.fleet, None, NOT_BUYING).await?;
        }
        self.pass_state.repair = repair;
        Ok(Some(report))
    }

    /// Stores the view after each snapshot. A ledger error is ignored, since the run meets it too.
    async fn keep_publishing(&mut self, mut snapshots: watch::Receiver<Option<ProgressSnapshot>>) {
        while snapshots.changed().await.is_ok() {
            let Some((status, pools)) = snapshots.borrow_and_update().clone() else { continue };
            self.view.update_mid_pass(status, self.reconciler.routine.clock.now());
            self.view.progress = pools;
            if let Ok(Some(changed_view)) = self.changed_view() {
                // A write that seems to fail may have been made.
                self.published = Arc::new(self.view.clone());
                let _ = self.guard.publish(&changed_view).await;
            }
        }
    }

    fn changed_view(&self) -> serde_json::Result<Option<String>> {
        (self.view != *self.published).then(|| serde_json::to_string(&self.view)).transpose()
    }

    fn conclude(&mut self, report: &Report) -> Ending {
        self.view.update(report.status.clone(), self.reconciler.routine.clock.now());
        self.view.stalled = self.pass_state.repair.is_stalled().then(|| NOT_BUYING.to_owned());
        self.end(report.verdict, Some(report.complaint()).filter(|text| !text.is_empty()))
    }

    fn give_up(&mut self, error: &EngineError) -> Ending {
        self.pass_state.repair.fail();
        self.view.is_changing = false;
        self.view.stalled = Some(format!("its goal cannot be used: {error}"));
        self.end(Verdict::Failed, Some(error.to_string()))
    }

    fn end(&mut self, outcome: Verdict, complaint: Option<String>) -> Ending {
        self.view.progress.clear();
        self.view.complaint.clone_from(&complaint);
        Ending { outcome, complaint }
    }
}
