//! The repair loop of `up --watch` and of the server: what each pass may do, and when the next is due.

use std::time::Duration;

use remuda_core::Moment;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::{Concern, Interrupt, Observer, Report, Session, Verdict};

/// Passes in a row that may each buy a node that fails, before the loop stops buying.
const MOST_WASTED_PASSES: u32 = 3;
const LONGEST_PAUSE: Duration = Duration::from_secs(10 * 60);

/// All that one pass leaves to the next. The server stores it, so that any replica can go on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Repair {
    failed_passes: u32,
    wasted_passes: u32,
    is_halted: bool,
    has_seen_orphans: bool,
    alarm: Option<Moment>,
    /// The limit that began the teardown.
    expired: Option<String>,
}

impl Repair {
    /// Works towards the stored goal.
    pub async fn pass(
        &mut self,
        mut session: Session,
        interrupts: watch::Receiver<Interrupt>,
        observer: &mut dyn Observer,
    ) -> Report {
        if self.has_seen_orphans {
            session.skip_warning_of_orphans();
        }
        let earlier_limit = self.expired.take().filter(|_| session.goal().aim.is_down());
        let session = match self.is_stalled() || self.is_halted {
            true => session.following().without_new_nodes(),
            false => session.following(),
        };
        let mut report = session.run(interrupts, observer).await;
        report.expired = report.expired.or(earlier_limit);
        self.learn(&report);
        report
    }

    /// Takes in a run that was made by other means, such as the user's own request.
    pub fn learn(&mut self, report: &Report) {
        (self.alarm, self.expired) = (report.alarm, report.expired.clone());
        self.has_seen_orphans =
            report.status.leftovers.iter().any(|it| it.concern == Concern::Orphan);
        // Backing off from a stopped or unhealthy node would only put off the repair of the others.
        if report.verdict == Verdict::Done
            || (report.only_reports
                && report.errors.is_empty()
                && report.verdict != Verdict::Interrupted)
        {
            (self.failed_passes, self.wasted_passes, self.is_halted) = (0, 0, false);
        } else {
            self.fail();
            self.wasted_passes += u32::from(report.wasted_a_node);
        }
    }

    /// For a pass that could not begin.
    pub fn fail(&mut self) {
        self.failed_passes = self.failed_passes.saturating_add(1);
    }

    /// Buys nothing until the goal changes, as after an interrupt.
    pub fn halt(&mut self) {
        self.is_halted = true;
    }

    /// A new goal deserves new tries.
    pub fn forgive(&mut self) {
        (self.wasted_passes, self.is_halted) = (0, false);
    }

    /// Whether it has stopped buying, because new nodes keep failing.
    pub fn is_stalled(&self) -> bool {
        self.wasted_passes >= MOST_WASTED_PASSES
    }

    /// Until the next pass: longer after each failure, but never past a limit.
    pub fn pause(&self, interval: Duration, now: Moment) -> Duration {
        let backed_off = interval.saturating_mul(1 << self.failed_passes.min(10));
        let pause = backed_off.min(LONGEST_PAUSE.max(interval));
        self.alarm.map_or(pause, |alarm| pause.min(alarm - now))
    }
}
