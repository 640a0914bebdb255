//! One pass over one fleet: the oldest request that waits, or else a repair.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::Duration;

use remuda_core::Moment;
use remuda_core::spec::Problem;
use remuda_core::state::{Aim, Goal};
use remuda_core::store::{Store, StoreError};
use remuda_engine::{EngineError, Interrupt, Observer, Repair, Report, Session, Verdict};
use remuda_ledger::{Closing, FleetStore, LedgerError, Turn};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::watcher::{Glimpse, Watcher};
use super::{Ending, Request, is_due};
use crate::view::View;
use crate::{Shared, log};

/// A fleet that is down is looked at for late twins ever more rarely, and after this not at all.
const LONGEST_VIGIL: Duration = Duration::from_secs(24 * 60 * 60);
const NOT_BUYING: &str = "new nodes keep failing, so no more are bought";

/// Why a pass left nothing on record. It is then still due.
#[derive(Debug, thiserror::Error)]
pub enum Broken {
    #[error(transparent)]
    Ledger(#[from] LedgerError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("{0}")]
    Run(String),
    #[error("a row of the ledger cannot be read or written: {0}")]
    Json(#[from] serde_json::Error),
}

/// Why a pass has no session.
#[derive(Debug, thiserror::Error)]
enum Unopened {
    #[error(transparent)]
    Engine(#[from] EngineError),
    /// The fleet has changed since the request was checked. It is no fault of the fleet's.
    #[error(transparent)]
    Refused(Problem),
}

/// What one pass leaves to the next.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Memo {
    repair: Repair,
    down_since: Option<Moment>,
}

struct Pass<'a> {
    shared: &'a Shared,
    fleet: &'a str,
    turn: &'a Turn,
    memo: Memo,
    view: View,
    /// As the ledger has it.
    published: Arc<View>,
}

pub async fn make(
    shared: Arc<Shared>,
    fleet: String,
    stops: watch::Receiver<Interrupt>,
) -> Result<(), Broken> {
    let Some((turn, store)) = shared.ledger.take_turn(&fleet, shared.now()).await? else {
        return Ok(());
    };
    let result = while_holding(&shared, &fleet, &turn, store, stops).await;
    turn.release().await;
    result
}

async fn while_holding(
    shared: &Shared,
    fleet: &str,
    turn: &Turn,
    store: FleetStore,
    stops: watch::Receiver<Interrupt>,
) -> Result<(), Broken> {
    let ledger = &shared.ledger;
    // Another replica may have made this pass since the fleet was found due.
    let card = shared.board.read(Some(fleet)).await?.pop();
    let Some(card) = card.filter(|card| is_due(&card.overview, shared.now())) else {
        return Ok(());
    };
    if *stops.borrow() == Interrupt::RollBack && !card.overview.is_interrupted {
        // That was meant for an operation which has finished since.
        return Ok(());
    }
    let Some(stored) = ledger.goal(fleet).await? else { return Ok(()) };
    let (goal, request) = match ledger.next_operation(fleet).await? {
        Some(next) => {
            let request: Request = serde_json::from_str(&next.request)?;
            let goal = if request.is_task_only() { stored.goal.clone() } else { next.goal };
            (goal, Some((next.version, request)))
        }
        None => (stored.goal.clone(), None),
    };
    let (version, request) = request.unzip();
    let is_task_only = request.as_ref().is_some_and(Request::is_task_only);
    let mut memo: Memo = serde_json::from_str(&ledger.memo(fleet).await?).unwrap_or_default();
    if card.overview.last_pass.is_none_or(|(version, _)| version != stored.version) {
        memo.down_since = None;
        // A stop must not be what sets a halted or stalled fleet buying again.
        if !is_task_only {
            memo.repair.forgive();
        }
    }
    let (view, published) = (View::clone(&card.view), card.view);
    let aim = goal.aim;
    let mut pass = Pass { shared, fleet, turn, memo, view, published };
    let (ending, report) = match open(shared, store, goal, request.as_ref()).await {
        Ok(session) => match pass.run(session, request.as_ref(), stops).await? {
            Some(report) => (pass.conclude(&report), Some(report)),
            None => return Ok(()),
        },
        Err(Unopened::Refused(problem)) => {
            (Ending { outcome: Verdict::Failed, complaint: Some(problem.to_string()) }, None)
        }
        Err(Unopened::Engine(EngineError::Store(error @ StoreError::Unavailable(_)))) => {
            return Err(error.into());
        }
        Err(Unopened::Engine(error)) => (pass.give_up(&error), None),
    };
    if request.is_some() && !is_task_only && ending.outcome == Verdict::Done {
        let _ = ledger.supersede_run(fleet, aim).await;
    }
    let operation = match version {
        Some(version) => {
            Some((version, serde_json::to_string(&ending)?, serde_json::to_string(&report)?))
        }
        None => None,
    };
    let at = shared.now();
    let due = match is_task_only {
        // Its report judges only what it named, and a repair judges the fleet.
        true => at,
        false => pass.next_due(stored.goal.aim.is_down() && ending.outcome == Verdict::Done, at),
    };
    let (memo, view) = (serde_json::to_string(&pass.memo)?, pass.news()?);
    turn.close(&Closing { goal_version: stored.version, at, due, memo, view, operation }).await?;
    Ok(())
}

/// A session for a request towards `goal`, or for a repair.
async fn open(
    shared: &Shared,
    mut store: FleetStore,
    goal: Goal,
    request: Option<&Request>,
) -> Result<Session, Unopened> {
    let Some(request) = request else {
        return Ok(Session::open(Box::new(store), goal, shared.routine.clone()).await?);
    };
    let state = store.load().await.map_err(EngineError::from)?.state;
    let mut session = Session::open(Box::new(store), goal, shared.settings.runtime.clone()).await?;
    request.prepare(&mut session, &state).map_err(Unopened::Refused)?;
    Ok(session)
}

impl Pass<'_> {
    /// `None` if the server is stopping. The next holder then serves the request.
    async fn run(
        &mut self,
        session: Session,
        request: Option<&Request>,
        stops: watch::Receiver<Interrupt>,
    ) -> Result<Option<Report>, Broken> {
        let mut session = session.already_held();
        session.ask_for_prices();
        let Shared { metrics, settings, .. } = self.shared;
        let (mut watcher, glimpses) = Watcher::new(self.fleet, metrics);
        let mut repair = self.memo.repair.clone();
        let is_stopped = session.goal().aim == Aim::Up && self.view.is_stopped_on_request();
        let (stop, repairing) = (stops.clone(), &mut repair);
        // The watcher ends with the run, and so does the publishing.
        let running = async move {
            let Some(request) = request else {
                return match is_stopped {
                    true => pass_over_stopped(repairing, session, stops, &mut watcher).await,
                    false => repairing.pass(session, stops, &mut watcher).await,
                };
            };
            let report =
                request.carry_out(session, &settings.environment, stops, &mut watcher).await;
            if request.is_for_all() {
                *repairing = Repair::default();
            }
            if !request.is_task_only() || report.expired.is_some() {
                repairing.learn(&report);
            }
            report
        };
        let (report, ()) = tokio::join!(running, self.keep_publishing(glimpses));
        if report.lost_the_ledger {
            return Err(Broken::Run(report.errors.join("; ")));
        }
        match *stop.borrow() {
            Interrupt::Abort | Interrupt::Suspend => return Ok(None),
            Interrupt::RollBack => repair.halt(),
            Interrupt::None => {}
        }
        self.memo.repair = repair;
        Ok(Some(report))
    }

    /// A failure is left to the run, which meets it too.
    async fn keep_publishing(&mut self, mut glimpses: watch::Receiver<Option<Glimpse>>) {
        while glimpses.changed().await.is_ok() {
            let Some((status, pools)) = glimpses.borrow_and_update().clone() else { continue };
            self.view.glimpse(status, self.shared.now());
            self.view.progress = pools;
            if let Ok(Some(news)) = self.news() {
                // A write that seems to fail may have been made.
                self.published = Arc::new(self.view.clone());
                let _ = self.turn.publish(&news).await;
            }
        }
    }

    fn news(&self) -> serde_json::Result<Option<String>> {
        (self.view != *self.published).then(|| serde_json::to_string(&self.view)).transpose()
    }

    fn conclude(&mut self, report: &Report) -> Ending {
        self.view.see(report.status.clone(), self.shared.now());
        self.view.expired.clone_from(&report.expired);
        self.view.stalled = self.memo.repair.is_stalled().then(|| NOT_BUYING.to_owned());
        self.end(report.verdict, Some(report.complaint()).filter(|text| !text.is_empty()))
    }

    fn give_up(&mut self, error: &EngineError) -> Ending {
        self.memo.repair.fail();
        self.view.is_changing = false;
        self.view.stalled = Some(format!("its goal cannot be taken up: {error}"));
        self.end(Verdict::Failed, Some(error.to_string()))
    }

    fn end(&mut self, outcome: Verdict, complaint: Option<String>) -> Ending {
        if let Some(new) = complaint.as_ref().filter(|_| complaint != self.view.complaint) {
            log::line(format_args!("{}: error: {new}", self.fleet));
        }
        self.shared.metrics.passed(outcome);
        self.view.progress.clear();
        self.view.complaint.clone_from(&complaint);
        Ending { outcome, complaint }
    }

    fn next_due(&mut self, is_gone: bool, now: Moment) -> Moment {
        let interval = self.shared.settings.interval;
        self.memo.down_since = is_gone.then(|| self.memo.down_since.unwrap_or(now));
        match self.memo.down_since.map(|since| now - since) {
            None => match self.memo.repair.pause(interval, now) {
                usual if usual == interval => next_beat(self.fleet, interval, now),
                pause => now + pause,
            },
            Some(quiet) if quiet < LONGEST_VIGIL => now + quiet.max(interval),
            Some(_) => Moment(i64::MAX),
        }
    }
}

/// A fleet that the user has stopped buys no node for its empty places, and is not short of them.
async fn pass_over_stopped(
    repair: &mut Repair,
    session: Session,
    stops: watch::Receiver<Interrupt>,
    observer: &mut dyn Observer,
) -> Report {
    let mut report = repair.pass(session.without_new_nodes(), stops, observer).await;
    report.settle_for_what_exists();
    if report.verdict == Verdict::Done {
        repair.learn(&report);
    }
    report
}

/// Each fleet has its own moment in the interval, so that those which began together spread out.
fn next_beat(fleet: &str, interval: Duration, now: Moment) -> Moment {
    let period = (interval.as_millis() as u64).max(1);
    let phase = BuildHasherDefault::<DefaultHasher>::new().hash_one(fleet) % period;
    now + Duration::from_millis(period - (now.0.unsigned_abs() + phase) % period)
}
