//! When each fleet's next pass is due.
//!
//! Servers share the schedule through the ledger. Any other reconciler works out its own, from the
//! ledger alone, so that it delays no server's repair and calls no cloud before it has to.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::Duration;

use remuda_core::Timestamp;
use remuda_core::state::{Aim, Goal};
use remuda_core::store::Store;
use remuda_engine::Interrupt;
use remuda_ledger::{Overview, RunStatus};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::pass::PassError;
use super::{RETRY_PAUSE, Reconciler, Repair, Role, TICK, View};
use crate::jobs::FINISHED;
use crate::keeper::{has_unfinished_teardown, needs_keeper};
use crate::{Change, Edit};

/// How often leases are checked where the role sets no interval. Limits have alarms of their own.
const USUAL_INTERVAL: Duration = Duration::from_secs(5 * 60);
const LONGEST_IDLE_INTERVAL: Duration = Duration::from_secs(60);
const TEARDOWN_INTERVAL: Duration = Duration::from_secs(5);
/// The time that a command which has stored a goal gets to take the lock, and apply the goal
/// itself.
const HEAD_START: Duration = Duration::from_secs(2);
/// A fleet that is down is checked for late duplicates ever more rarely, and after this not at all.
const GC_WINDOW: Duration = Duration::from_secs(24 * 60 * 60);
/// A pass whose time is further in the future than this was timed by a wrong clock.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(60);

/// The state that one pass leaves to the next. A server stores it in the ledger, as JSON.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PassState {
    pub repair: Repair,
    pub down_since: Option<Timestamp>,
}

/// What a reconciler remembers of a fleet. A server's pass state and view are in the ledger
/// instead.
#[derive(Clone)]
pub struct TrackedFleet {
    pub pass_state: PassState,
    pub view: Arc<View>,
    /// The overview that the other fields were worked out from.
    seen: Option<Overview>,
    /// When the last pass ended, or before the first, when the reconciler began.
    pub passed_at: Timestamp,
    /// The aim that the last pass left the fleet with.
    pub passed_aim: Option<Aim>,
    due: Timestamp,
    /// Whether the role has nothing left to do for the fleet as it is.
    pub is_finished: bool,
    pub ended_by: Option<String>,
}

impl TrackedFleet {
    pub fn new(now: Timestamp) -> Self {
        let (pass_state, view, seen, passed_aim, is_finished, ended_by) = Default::default();
        Self { pass_state, view, seen, passed_at: now, passed_aim, due: now, is_finished, ended_by }
    }
}

impl Reconciler {
    pub(super) fn needs_attention(&self, fleet: &Overview, tracked: &TrackedFleet) -> bool {
        let (now, seen) = (self.routine.clock.now(), tracked.seen.as_ref());
        let wants = |it: &Overview| (it.goal_version, it.run, it.has_jobs, it.is_short);
        let has_new_goal = seen.is_none_or(|it| wants(it) != wants(fleet));
        match self.role {
            Role::Server => {
                is_due_for_server(fleet, now)
                    || (has_new_goal && fleet.run == Some(RunStatus::Abandoned))
            }
            Role::Reap => !tracked.is_finished,
            // The lock holder enforces the limits itself, and its state is still changing.
            _ if fleet.is_locked => has_new_goal,
            _ => {
                let is_due = tracked.due <= now || tracked.passed_at - now > CLOCK_TOLERANCE;
                has_new_goal
                    || seen.is_some_and(|it| it.state_version != fleet.state_version)
                    || (is_due && !tracked.is_finished)
            }
        }
    }

    /// Updates a fleet's schedule from its overview, and makes a pass over it if one is due.
    pub(super) async fn reconcile_fleet(
        &self,
        fleet: Overview,
        mut tracked: TrackedFleet,
        stops: watch::Receiver<Interrupt>,
    ) -> Result<TrackedFleet, PassError> {
        let name = fleet.name.clone();
        if fleet.run == Some(RunStatus::Abandoned) {
            self.control.draft_and_store(Change::new(&name, Edit::EndAbandonedRun)).await?;
            // A server ends the run in its next pass, which may be far off if the fleet was down.
            self.control.ledger.mark_due(&name).await?;
        }
        if self.role != Role::Server {
            self.reschedule(&fleet, &mut tracked).await?;
        }
        tracked.seen = Some(fleet);
        if self.role == Role::Server
            || (!tracked.is_finished && tracked.due <= self.routine.clock.now())
        {
            match self.pass(&name, &mut tracked, stops).await? {
                true if self.role != Role::Server => tracked.seen = None,
                true => {}
                false => {
                    tracked.due = self.routine.clock.now() + TICK;
                    self.listener.lock_busy(&name);
                }
            }
        }
        tracked.is_finished |= self.role == Role::Reap;
        Ok(tracked)
    }

    async fn reschedule(
        &self,
        fleet: &Overview,
        tracked: &mut TrackedFleet,
    ) -> Result<(), PassError> {
        let now = self.routine.clock.now();
        let snapshot = self.control.ledger.fleet(&fleet.name).load().await?;
        let Some(goal) = &snapshot.goal else { return Ok(()) };
        let is_down = goal.aim.is_down();
        let is_gone = is_down && !has_unfinished_teardown(&snapshot);
        if is_gone && fleet.run == Some(RunStatus::Abandoned) {
            self.control.ledger.end_abandoned_run(&fleet.name).await?;
        }
        tracked.ended_by.clone_from(&goal.ended_by);
        tracked.is_finished = match self.role {
            Role::Server => false,
            // A teardown that a limit began is this loop's to finish.
            Role::Watch => is_gone || (is_down && goal.ended_by.is_none()),
            Role::Keeper => !needs_keeper(&snapshot, fleet),
            Role::StandIn => false,
            Role::Run => goal.ended_by.is_some(),
            Role::Reap => {
                goal.aim == Aim::Hold || snapshot.state.clouds.values().all(|it| !it.in_use)
            }
        };
        if self.role == Role::Reap || tracked.passed_at - now > CLOCK_TOLERANCE {
            (tracked.passed_at, tracked.due) = (now, now);
            return Ok(());
        }
        let repair = &tracked.pass_state.repair;
        let interval = self.interval_for(goal);
        let interval = if fleet.is_short { interval.min(HEAD_START) } else { interval };
        let mut pause = repair.pause(interval, tracked.passed_at);
        if !is_down && self.role != Role::Watch {
            // Backing off from one pool's fault must not put off the `idle` of the others.
            pause = pause.min(interval.max(LONGEST_IDLE_INTERVAL));
        }
        let usual = tracked.passed_at + pause;
        tracked.due = if is_down && tracked.passed_aim != Some(goal.aim) {
            let is_new =
                tracked.seen.as_ref().is_none_or(|it| it.goal_version != fleet.goal_version);
            // No command is behind the end of a fleet by its jobs.
            let has_command = goal.ended_by.as_deref() != Some(FINISHED);
            if is_new { now + HEAD_START * u32::from(has_command) } else { tracked.due }
        } else {
            // A goal that cannot be used has no alarm, and its pass says why.
            let session = self.control.follow(&fleet.name).await.ok();
            let alarm = session.and_then(|session| session.alarm());
            let least_pause = if repair.is_failing() { RETRY_PAUSE } else { Duration::ZERO };
            alarm.map_or(usual, |alarm| alarm.max(tracked.passed_at + least_pause).min(usual))
        };
        Ok(())
    }

    fn interval_for(&self, Goal { fleet, aim, .. }: &Goal) -> Duration {
        let idle = fleet.pools.values().filter_map(|pool| fleet.idle_limit(pool)).min();
        self.interval.unwrap_or(match idle {
            _ if aim.is_down() => TEARDOWN_INTERVAL,
            Some(idle) => {
                (idle.duration() / 10).clamp(Duration::from_secs(1), LONGEST_IDLE_INTERVAL)
            }
            None => USUAL_INTERVAL,
        })
    }

    /// When a server's next pass is due, after one that has just ended.
    pub(super) fn next_for_server(
        &self,
        fleet: &str,
        pass_state: &mut PassState,
        is_gone: bool,
    ) -> Timestamp {
        let (now, interval) = (self.routine.clock.now(), self.interval.unwrap_or(USUAL_INTERVAL));
        pass_state.down_since = is_gone.then(|| pass_state.down_since.unwrap_or(now));
        match pass_state.down_since.map(|since| now - since) {
            None => match pass_state.repair.pause(interval, now) {
                usual if usual == interval => next_staggered(fleet, interval, now),
                pause => now + pause,
            },
            Some(quiet) if quiet < GC_WINDOW => now + quiet.max(interval),
            Some(_) => Timestamp(i64::MAX),
        }
    }
}

pub fn is_due_for_server(fleet: &Overview, now: Timestamp) -> bool {
    let is_stale = |(version, at)| version != fleet.goal_version || at - now > CLOCK_TOLERANCE;
    fleet.last_pass.is_none_or(is_stale) || fleet.pending.is_some() || fleet.due <= now
}

/// The next time of a routine pass. Each fleet has its own offset in the interval, so that fleets
/// which began together spread out.
fn next_staggered(fleet: &str, interval: Duration, now: Timestamp) -> Timestamp {
    let period = (interval.as_millis() as u64).max(1);
    let phase = BuildHasherDefault::<DefaultHasher>::new().hash_one(fleet) % period;
    now + Duration::from_millis(period - (now.0.unsigned_abs() + phase) % period)
}
