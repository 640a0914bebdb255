//! When each fleet's next pass is due.
//!
//! Servers share that through the ledger. Any other reconciler works it out for itself, from the
//! ledger alone, so that it puts off no server's repair and calls no cloud before it has to.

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

use super::pass::Broken;
use super::{RETRY_PAUSE, Reconciler, Repair, Role, TICK, View};
use crate::keeper::{has_unfinished_teardown, needs_keeper};
use crate::{Change, Edit};

/// How often leases are looked at where the role sets no interval. Limits have alarms of their own.
const USUAL_INTERVAL: Duration = Duration::from_secs(5 * 60);
const LONGEST_IDLE_INTERVAL: Duration = Duration::from_secs(60);
const TEARDOWN_INTERVAL: Duration = Duration::from_secs(5);
/// For the command that has stored a goal to take the hold, and carry it out itself.
const HEAD_START: Duration = Duration::from_secs(2);
/// A fleet that is down is looked at for late twins ever more rarely, and after this not at all.
const LONGEST_VIGIL: Duration = Duration::from_secs(24 * 60 * 60);
/// A pass that seems to lie further ahead than this was timed by a clock that was wrong.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(60);

/// What one pass leaves to the next.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memo {
    pub repair: Repair,
    pub down_since: Option<Timestamp>,
}

/// What a reconciler remembers of a fleet. A server's memo and view are in the ledger instead.
#[derive(Clone)]
pub struct Track {
    pub memo: Memo,
    pub view: Arc<View>,
    /// The overview that the rest was worked out from.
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

impl Track {
    pub fn new(now: Timestamp) -> Self {
        let (memo, view, seen, passed_aim, is_finished, ended_by) = Default::default();
        Self { memo, view, seen, passed_at: now, passed_aim, due: now, is_finished, ended_by }
    }
}

impl Reconciler {
    pub(super) fn needs_attention(&self, fleet: &Overview, track: &Track) -> bool {
        let (now, seen) = (self.routine.clock.now(), track.seen.as_ref());
        let has_new_goal =
            seen.is_none_or(|it| (it.goal_version, it.run) != (fleet.goal_version, fleet.run));
        match self.role {
            Role::Server => {
                is_due_for_server(fleet, now)
                    || (has_new_goal && fleet.run == Some(RunStatus::Abandoned))
            }
            Role::Reap => !track.is_finished,
            // The holder enforces the limits itself, and its state is still changing.
            _ if fleet.is_held => has_new_goal,
            _ => {
                let is_due = track.due <= now || track.passed_at - now > CLOCK_TOLERANCE;
                has_new_goal
                    || seen.is_some_and(|it| it.state_version != fleet.state_version)
                    || (is_due && !track.is_finished)
            }
        }
    }

    /// Takes in what is new of a fleet, and makes a pass over it if one is due.
    pub(super) async fn look_after(
        &self,
        fleet: Overview,
        mut track: Track,
        stops: watch::Receiver<Interrupt>,
    ) -> Result<Track, Broken> {
        let name = fleet.name.clone();
        if fleet.run == Some(RunStatus::Abandoned) {
            self.control.store_unasked(Change::new(&name, Edit::EndAbandonedRun)).await?;
            // A server's pass ends the promise, and that of a fleet that was down may be far off.
            self.control.ledger.hasten(&name).await?;
        }
        if self.role != Role::Server {
            self.reschedule(&fleet, &mut track).await?;
        }
        track.seen = Some(fleet);
        if self.role == Role::Server
            || (!track.is_finished && track.due <= self.routine.clock.now())
        {
            match self.pass(&name, &mut track, stops).await? {
                true if self.role != Role::Server => track.seen = None,
                true => {}
                false => {
                    track.due = self.routine.clock.now() + TICK;
                    self.listener.held(&name);
                }
            }
        }
        track.is_finished |= self.role == Role::Reap;
        Ok(track)
    }

    async fn reschedule(&self, fleet: &Overview, track: &mut Track) -> Result<(), Broken> {
        let now = self.routine.clock.now();
        let snapshot = self.control.ledger.fleet(&fleet.name).load().await?;
        let Some(goal) = &snapshot.goal else { return Ok(()) };
        let is_down = goal.aim.is_down();
        let is_gone = is_down && !has_unfinished_teardown(&snapshot);
        if is_gone && fleet.run == Some(RunStatus::Abandoned) {
            self.control.ledger.end_abandoned_run(&fleet.name).await?;
        }
        track.ended_by.clone_from(&goal.ended_by);
        track.is_finished = match self.role {
            Role::Server => false,
            // A teardown that a limit began is this loop's to finish.
            Role::Watch => is_gone || (is_down && goal.ended_by.is_none()),
            Role::Keeper => !needs_keeper(&snapshot, fleet.run),
            Role::Run => goal.ended_by.is_some(),
            Role::Reap => {
                goal.aim == Aim::Hold || snapshot.state.clouds.values().all(|it| !it.in_use)
            }
        };
        if self.role == Role::Reap || track.passed_at - now > CLOCK_TOLERANCE {
            (track.passed_at, track.due) = (now, now);
            return Ok(());
        }
        let repair = &track.memo.repair;
        let interval = self.interval_for(goal);
        let mut pause = repair.pause(interval, track.passed_at);
        if !is_down && self.role != Role::Watch {
            // Backing off from one pool's fault must not put off the `idle` of the others.
            pause = pause.min(interval.max(LONGEST_IDLE_INTERVAL));
        }
        let usual = track.passed_at + pause;
        track.due = if is_down && track.passed_aim != Some(goal.aim) {
            let is_news =
                track.seen.as_ref().is_none_or(|it| it.goal_version != fleet.goal_version);
            if is_news { now + HEAD_START } else { track.due }
        } else {
            // A goal that cannot be taken up has no alarm, and its pass says why.
            let session = self.control.follow(&fleet.name).await.ok();
            let alarm = session.and_then(|session| session.alarm());
            let least_pause = if repair.is_failing() { RETRY_PAUSE } else { Duration::ZERO };
            alarm.map_or(usual, |alarm| alarm.max(track.passed_at + least_pause).min(usual))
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
    pub(super) fn next_for_server(&self, fleet: &str, memo: &mut Memo, is_gone: bool) -> Timestamp {
        let (now, interval) = (self.routine.clock.now(), self.interval.unwrap_or(USUAL_INTERVAL));
        memo.down_since = is_gone.then(|| memo.down_since.unwrap_or(now));
        match memo.down_since.map(|since| now - since) {
            None => match memo.repair.pause(interval, now) {
                usual if usual == interval => next_beat(fleet, interval, now),
                pause => now + pause,
            },
            Some(quiet) if quiet < LONGEST_VIGIL => now + quiet.max(interval),
            Some(_) => Timestamp(i64::MAX),
        }
    }
}

pub fn is_due_for_server(fleet: &Overview, now: Timestamp) -> bool {
    let is_outdated = |(version, at)| version != fleet.goal_version || at - now > CLOCK_TOLERANCE;
    fleet.last_pass.is_none_or(is_outdated) || fleet.pending.is_some() || fleet.due <= now
}

/// Each fleet has its own moment in the interval, so that those which began together spread out.
fn next_beat(fleet: &str, interval: Duration, now: Timestamp) -> Timestamp {
    let period = (interval.as_millis() as u64).max(1);
    let phase = BuildHasherDefault::<DefaultHasher>::new().hash_one(fleet) % period;
    now + Duration::from_millis(period - (now.0.unsigned_abs() + phase) % period)
}
