//! The clock of the computer that runs the engine. The clouds keep the true time.

use std::sync::{Arc, Mutex};

use remuda_core::{Clock, Timestamp};

use super::Shared;

#[derive(Clone)]
pub struct Computer {
    truth: Clock,
    /// How many milliseconds its clock is ahead, and when it truly booted.
    state: Shared<(i64, Timestamp)>,
}

impl Computer {
    pub(super) fn new(truth: &Clock) -> Self {
        Self { truth: truth.clone(), state: Arc::new(Mutex::new((0, truth.now()))) }
    }

    /// Sets the clock wrong by `hours`, which may be negative.
    pub fn set_clock_ahead(&self, hours: i64) {
        self.state.lock().unwrap().0 = hours * 3_600_000;
    }

    pub fn reboot(&self) {
        self.state.lock().unwrap().1 = self.truth.now();
    }

    pub(super) fn clock(&self) -> Clock {
        let (one, other) = (self.clone(), self.clone());
        let now = move || Timestamp(one.truth.now().0 + one.state.lock().unwrap().0);
        Clock::from_fn(now).with_uptime(move || {
            let booted = other.state.lock().unwrap().1;
            Some((booted.0.to_string(), other.truth.now() - booted))
        })
    }
}
