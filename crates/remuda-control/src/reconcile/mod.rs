//! The reconciler: the one loop behind the server, `up --watch`, `run`, `reap` and the background
//! keeper.
//!
//! Each pass is a task of its own, so a slow cloud holds up only the fleets that are on it. A pass
//! takes the fleet's lock, so any number of reconcilers can share a fleet.

mod pass;
mod repair;
mod schedule;
mod snapshotter;
mod view;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use remuda_core::state::Aim;
use remuda_engine::{CachingConnector, Interrupt, Observer, Report, Runtime, Secrets, Verdict};
use remuda_ledger::{LedgerError, Overview, RunStatus};
use tokio::sync::{Notify, watch};
use tokio::task::{Id, JoinError, JoinSet};
use tokio::time::{Instant, sleep, timeout};

pub use repair::Repair;
pub use view::{SpendPoint, View, sort_key};

use crate::jobs::{Dispatcher, Mode};
use crate::{Control, OperationKind};
use pass::PassError;
use schedule::TrackedFleet;

/// How often the ledger is polled for changes, which may be another process's.
const TICK: Duration = Duration::from_millis(400);
/// The pause after a pass that stored no result, and so is still due.
const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// How long running passes get at shutdown, to commit what they have and release their locks.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);
/// How long an idle background keeper stays. It starts before its command has bought anything, and
/// must not conclude that there is nothing to enforce.
const LINGER: Duration = Duration::from_secs(3);
/// How long a `run` must look abandoned in PostgreSQL before its fleet is brought down. One that is
/// cut off from the database looks dead, though its work goes on.
const ABANDONED_RUN_GRACE: Duration = Duration::from_secs(10 * 60);

/// What a reconciler runs as, which decides what it may do and when it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Repairs, applies the API's requests, and shares its schedule with other servers. It never
    /// ends.
    Server,
    /// Repairs, until the fleet is down.
    Watch,
    /// Buys only the nodes that jobs wait for, and ends when nothing is left to enforce.
    Keeper,
    /// Does a keeper's work for a command that waits for a job, until it is stopped.
    StandIn,
    /// Buys nothing, as a new node would not be doing the work, and ends when a limit ends the
    /// fleet.
    Run,
    /// Buys nothing, and ends after one pass over each fleet.
    Reap,
}

/// The callbacks by which a front end follows a reconciler. No method may block.
pub trait Listener: Send + Sync {
    /// The observer for one pass.
    fn observer(&self, fleet: &str) -> Box<dyn Observer + '_>;

    fn passed(&self, _pass: &FinishedPass<'_>) {}

    /// A pass was due, but another process has the fleet's lock.
    fn lock_busy(&self, _fleet: &str) {}

    /// The ledger cannot be used. The reconciler tries again.
    fn failed(&self, message: &str);

    /// A pass has ended without a report. The reconciler tries again.
    fn broke_off(&self, fleet: &str, cause: &str) {
        self.failed(&format!("{fleet}: a pass broke off: {cause}"));
    }

    /// The ledger can be used again.
    fn recovered(&self) {}
}

/// A pass that has ended.
pub struct FinishedPass<'a> {
    pub fleet: &'a str,
    pub aim: Aim,
    pub verdict: Verdict,
    /// `None` if the run could not begin. The view's complaint then says why.
    pub report: Option<&'a Report>,
    pub before: &'a View,
    pub after: &'a View,
}

pub struct Reconciler {
    control: Control,
    /// The runtime of routine passes, which caches its drivers. Requests use fresh ones, so as to
    /// see a new credential at once.
    routine: Runtime,
    role: Role,
    fleet: Option<String>,
    /// The pause between two passes. `None` derives it from each fleet's limits.
    interval: Option<Duration>,
    listener: Arc<dyn Listener>,
    wakeup: Arc<Notify>,
    secrets: Secrets,
    first: TrackedFleet,
}

/// The loop's state for one fleet.
struct Entry {
    tracked: TrackedFleet,
    running: Option<(Id, watch::Sender<Interrupt>)>,
    not_before: Instant,
    abandoned_since: Option<Instant>,
    /// The task that moves its jobs on, while it has any.
    dispatcher: JoinSet<()>,
}

type Tasks = JoinSet<Result<TrackedFleet, PassError>>;

impl Reconciler {
    /// A reconciler for every fleet of the ledger.
    pub fn new(control: Control, role: Role, listener: Arc<dyn Listener>) -> Self {
        let mut routine = control.runtime.clone();
        if role == Role::Server {
            routine.connector = Arc::new(CachingConnector::new(routine.connector));
        }
        let first = TrackedFleet::new(control.runtime.clock.now());
        let (fleet, interval, wakeup) = Default::default();
        Self {
            control,
            routine,
            role,
            fleet,
            interval,
            listener,
            wakeup,
            secrets: Secrets::OfAnyFleet,
            first,
        }
    }

    #[must_use]
    pub fn only(self, fleet: &str) -> Self {
        Self { fleet: Some(fleet.to_owned()), ..self }
    }

    #[must_use]
    pub fn every(self, interval: Duration) -> Self {
        Self { interval: Some(interval), ..self }
    }

    #[must_use]
    pub fn with_secrets(self, secrets: Secrets) -> Self {
        Self { secrets, ..self }
    }

    /// Starts from the result of the `up` that this process has just run.
    #[must_use]
    pub fn after_up(mut self, report: &Report) -> Self {
        self.first.pass_state.repair.record_request(OperationKind::Up, report);
        self
    }

    /// Has the loop check for changes as soon as `wakeup` is notified, and not only at each tick.
    #[must_use]
    pub fn woken_by(self, wakeup: Arc<Notify>) -> Self {
        Self { wakeup, ..self }
    }

    /// The runtime of routine passes, with its cached drivers.
    pub fn routine(&self) -> &Runtime {
        &self.routine
    }

    /// Runs until `stop`, or until its role has nothing left to do. Running passes are then
    /// suspended: nothing is rolled back. Returns the limit that has ended the fleet, if one has.
    /// It fails only if the ledger is gone, and a server not even then.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<Option<String>, LedgerError> {
        let (this, mut entries, mut tasks) = (Arc::new(self), BTreeMap::new(), JoinSet::new());
        let result = tokio::select! {
            result = this.reconcile(&mut entries, &mut tasks) => result,
            () = stop => Ok(()),
        };
        for (_, stop) in entries.values().filter_map(|entry| entry.running.as_ref()) {
            stop.send_replace(Interrupt::Suspend);
        }
        let _ =
            timeout(SHUTDOWN_TIMEOUT, async { while tasks.join_next().await.is_some() {} }).await;
        result.map(|()| entries.into_values().find_map(|entry| entry.tracked.ended_by))
    }

    async fn reconcile(
        self: &Arc<Self>,
        entries: &mut BTreeMap<String, Entry>,
        tasks: &mut Tasks,
    ) -> Result<(), LedgerError> {
        let tick = self.interval.map_or(TICK, |interval| interval.min(TICK));
        let linger = if self.role == Role::Keeper { LINGER } else { Duration::ZERO };
        let (mut is_failing, mut idle_since) = (false, None);
        loop {
            while let Some(ended) = tasks.try_join_next_with_id() {
                self.collect_pass(entries, ended);
            }
            match self.control.ledger.overview(self.fleet.as_deref()).await {
                Ok(fleets) => {
                    if std::mem::take(&mut is_failing) {
                        self.listener.recovered();
                    }
                    let mut is_idle = self.role != Role::Server;
                    for fleet in fleets {
                        let entry =
                            entries.entry(fleet.name.clone()).or_insert_with(|| self.entry());
                        self.dispatch(&fleet, entry);
                        is_idle &= self.start_if_due(fleet, entry, tasks);
                    }
                    idle_since = is_idle.then(|| idle_since.unwrap_or_else(Instant::now));
                    if idle_since.is_some_and(|since| since.elapsed() >= linger) {
                        return Ok(());
                    }
                }
                Err(error) if self.role == Role::Reap => return Err(error),
                Err(error) if error.is_gone() && self.role != Role::Server => return Err(error),
                Err(error) => {
                    entries.values_mut().for_each(|entry| entry.abandoned_since = None);
                    if !std::mem::replace(&mut is_failing, true) {
                        self.listener.failed(&format!("the repair loop is held up: {error}"));
                    }
                }
            }
            tokio::select! {
                () = sleep(tick) => {}
                () = self.wakeup.notified() => {}
                // A server's passes end several times a second, and each overview is of all fleets.
                Some(ended) = tasks.join_next_with_id(), if self.role != Role::Server => {
                    self.collect_pass(entries, ended);
                }
            }
        }
    }

    fn entry(&self) -> Entry {
        let (tracked, not_before) = (self.first.clone(), Instant::now());
        Entry {
            tracked,
            running: None,
            not_before,
            abandoned_since: None,
            dispatcher: JoinSet::new(),
        }
    }

    /// Starts a dispatcher if the fleet has jobs. It is no part of a pass, which may take many minutes.
    fn dispatch(self: &Arc<Self>, fleet: &Overview, entry: &mut Entry) {
        while entry.dispatcher.try_join_next().is_some() {}
        if !fleet.has_jobs || !entry.dispatcher.is_empty() || self.role == Role::Reap {
            return;
        }
        let (this, name) = (Arc::clone(self), fleet.name.clone());
        entry.dispatcher.spawn(async move {
            let serving = async {
                Dispatcher::new(&this.control, &name, Mode::Serve, Arc::new(drop))?.run().await
            };
            match serving.await {
                Ok(()) => {
                    this.wakeup.notify_one();
                    this.control.prune_snapshots().await;
                }
                Err(error) => {
                    this.listener.failed(&format!("{name}: its jobs are held up: {error}"));
                    sleep(RETRY_PAUSE).await;
                    this.listener.recovered();
                }
            }
        });
    }

    /// Starts a pass if the fleet needs one. Returns whether this role has nothing left to do for
    /// it.
    fn start_if_due(
        self: &Arc<Self>,
        mut fleet: Overview,
        entry: &mut Entry,
        tasks: &mut Tasks,
    ) -> bool {
        let is_abandoned = fleet.run == Some(RunStatus::Abandoned);
        entry.abandoned_since =
            is_abandoned.then(|| entry.abandoned_since.unwrap_or_else(Instant::now));
        if self.control.ledger.is_shared()
            && entry.abandoned_since.is_some_and(|since| since.elapsed() < ABANDONED_RUN_GRACE)
        {
            fleet.run = Some(RunStatus::Running);
        }
        let is_interrupted = self.role == Role::Server && fleet.is_interrupted;
        if let Some((_, stop)) = &entry.running {
            if is_interrupted && *stop.borrow() == Interrupt::None {
                stop.send_replace(Interrupt::RollBack);
            }
            return false;
        }
        if !self.needs_attention(&fleet, &entry.tracked) {
            return entry.tracked.is_finished && !(self.role == Role::Keeper && fleet.is_locked);
        }
        if entry.not_before <= Instant::now() {
            let first = if is_interrupted { Interrupt::RollBack } else { Interrupt::None };
            let (stop, stops) = watch::channel(first);
            let (this, tracked) = (Arc::clone(self), entry.tracked.clone());
            let task =
                tasks.spawn(async move { this.reconcile_fleet(fleet, tracked, stops).await });
            entry.running = Some((task.id(), stop));
        }
        false
    }

    fn collect_pass(
        &self,
        entries: &mut BTreeMap<String, Entry>,
        ended: Result<(Id, Result<TrackedFleet, PassError>), JoinError>,
    ) {
        let (task, result) = match ended {
            Ok((task, result)) => (task, result.map_err(|error| error.to_string())),
            Err(panic) => (panic.id(), Err(panic.to_string())),
        };
        let is_its = |entry: &Entry| entry.running.as_ref().is_some_and(|(id, _)| *id == task);
        let Some((fleet, entry)) = entries.iter_mut().find(|(_, entry)| is_its(entry)) else {
            return;
        };
        entry.running = None;
        match result {
            Ok(tracked) => entry.tracked = tracked,
            Err(error) => {
                self.listener.broke_off(fleet, &error);
                entry.not_before = Instant::now() + RETRY_PAUSE;
                entry.tracked.is_finished = self.role == Role::Reap;
            }
        }
    }
}
