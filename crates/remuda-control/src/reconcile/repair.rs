//! What each repair pass may do, and when the next is due.

use std::time::Duration;

use remuda_core::{Backoff, Timestamp};
use remuda_engine::{Concern, Interrupt, Observer, Report, RunKind, Session, Verdict};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::OperationKind;

/// Passes in a row that may each buy a node that fails, before the reconciler stops buying.
const MOST_WASTED_PASSES: u32 = 3;
const LONGEST_PAUSE: Duration = Duration::from_secs(10 * 60);

/// The repair state that one pass leaves to the next. The server stores it, so that any replica can
/// go on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Repair {
    failed_passes: u32,
    wasted_passes: u32,
    is_halted: bool,
    has_seen_orphans: bool,
    alarm: Option<Timestamp>,
}

impl Repair {
    /// Runs a session that follows the stored goal. Unless it `may_buy`, it fills no empty slot.
    pub async fn pass(
        &mut self,
        mut session: Session,
        may_buy: bool,
        interrupts: watch::Receiver<Interrupt>,
        observer: &mut dyn Observer,
    ) -> Report {
        session.options_mut().has_warned_of_orphans = self.has_seen_orphans;
        // A fleet that the user has stopped is not short of the nodes for its empty slots.
        let wants_every_node = may_buy && !session.is_stopped_on_request();
        if !wants_every_node || self.is_stalled() || self.is_halted {
            session = session.with_kind(RunKind::Maintain);
        }
        let mut report = session.run(interrupts, observer).await;
        if wants_every_node {
            *self = self.after(&report);
        } else {
            report.ignore_empty_slots();
            *self = Self {
                wasted_passes: self.wasted_passes,
                is_halted: self.is_halted,
                ..self.after(&report)
            };
        }
        report
    }

    /// Records the result of a user's request. Only one for the whole fleet resets the failure
    /// counts.
    pub fn record_request(&mut self, kind: OperationKind, report: &Report) {
        match kind.affects_whole_fleet() {
            true => *self = Self::default().after(report),
            false => self.alarm = report.alarm,
        }
    }

    fn after(&self, report: &Report) -> Self {
        let has_seen_orphans =
            report.status.leftovers.iter().any(|it| it.concern == Concern::Orphan);
        let fresh = Self { alarm: report.alarm, has_seen_orphans, ..Self::default() };
        // Backing off from a stopped or unhealthy node would only put off the repair of the others.
        let is_for_the_user = report.only_needs_the_user
            && report.errors.is_empty()
            && report.verdict != Verdict::Interrupted;
        if report.verdict == Verdict::Done || is_for_the_user {
            return fresh;
        }
        Self {
            failed_passes: self.failed_passes.saturating_add(1),
            wasted_passes: self.wasted_passes.saturating_add(report.wasted_a_node.into()),
            is_halted: self.is_halted,
            ..fresh
        }
    }

    /// Counts a pass that could not begin as failed.
    pub(super) fn fail(&mut self) {
        (self.failed_passes, self.alarm) = (self.failed_passes.saturating_add(1), None);
    }

    /// Buys nothing until the next request for the whole fleet, as after an interrupt.
    pub(super) fn halt(&mut self) {
        self.is_halted = true;
    }

    /// Whether repair has stopped buying, because new nodes keep failing.
    pub fn is_stalled(&self) -> bool {
        self.wasted_passes >= MOST_WASTED_PASSES
    }

    pub(super) fn is_failing(&self) -> bool {
        self.failed_passes > 0
    }

    /// The pause until the next pass: longer after each failure, but never past a limit.
    pub fn pause(&self, interval: Duration, now: Timestamp) -> Duration {
        let backoff = Backoff::new(interval, LONGEST_PAUSE.max(interval));
        let pause = backoff.pause(self.failed_passes.min(10));
        self.alarm.map_or(pause, |alarm| pause.min(alarm - now))
    }
}
