//! What a run does about a clock that has been set since the last one.

use std::time::Duration;

use remuda_core::state::{ClockChange, Place};
use remuda_core::units::HumanDuration;
use remuda_core::{EventKind, Timestamp};

use super::RunState;

impl RunState {
    pub(super) fn report_clock_change(&mut self, change: ClockChange, now: Timestamp) {
        let (way, by) = match change {
            ClockChange::Back(by) => ("back", by),
            ClockChange::Forward(by) => ("forward again", by),
        };
        let by = HumanDuration::new(Duration::from_secs((by.as_secs() + 30) / 60 * 60));
        let message =
            format!("the clock has been set {way}; the fleet's times are moved with it, by {by}");
        self.emit(now, EventKind::Warning, &Place::Fleet, message);
    }

    /// The wait for a gone machine's disks is never longer than `settle`.
    pub(super) fn bound_watches(&mut self, now: Timestamp) {
        for (name, client) in &self.desired.clients {
            let latest = Some(now + client.settle);
            if self.stored.clouds.get(name).is_some_and(|it| it.watched_until > latest) {
                self.stored.clouds.rewrite(name, |binding| binding.watched_until = latest);
            }
        }
    }
}
