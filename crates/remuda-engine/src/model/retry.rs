//! When a failed call is retried, and when it is given up.

use std::time::Duration;

use remuda_core::driver::{CloudError, ErrorKind};
use remuda_core::{Backoff, Timestamp};

/// How long a cloud may keep failing.
const FAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// The fewest failures before giving up, however far apart they are.
const LEAST_FAULTS: u32 = 4;
/// How long a cloud may stay busy or throttled, or take to finish a delete.
pub const OPERATION_TIMEOUT: Duration = Duration::from_secs(20 * 60);

/// The state of one call that may have to be repeated.
#[derive(Clone, Debug, Default)]
pub struct Retry {
    pub in_flight: bool,
    pub not_before: Timestamp,
    /// The latest error, until a call succeeds.
    pub error: Option<CloudError>,
    pauses: u32,
    faults: u32,
    failing_since: Option<Timestamp>,
    faulty_since: Option<Timestamp>,
}

impl Retry {
    /// Delays the next call, for longer each time.
    pub fn pause(&mut self, now: Timestamp, backoff: Backoff, jitter: f64) {
        self.in_flight = false;
        self.not_before = now + backoff.jittered(self.pauses, jitter);
        self.pauses += 1;
    }

    pub fn succeed(&mut self) {
        *self = Self { pauses: self.pauses, ..Self::default() };
    }

    /// Notes a failure, and returns whether to retry. `poll` is the cloud's polling interval.
    pub fn fail(
        &mut self,
        error: &CloudError,
        now: Timestamp,
        poll: Duration,
        jitter: f64,
    ) -> bool {
        self.pause(now, Backoff::new(poll.min(Duration::from_millis(250)), poll * 10), jitter);
        if let ErrorKind::Throttled(Some(wait)) = error.kind {
            self.not_before = self.not_before.max(now + wait.min(OPERATION_TIMEOUT));
        }
        self.error = Some(error.clone());
        let failing = now - *self.failing_since.get_or_insert(now);
        match error.kind {
            ErrorKind::Busy | ErrorKind::Throttled(_) => {
                (self.faults, self.faulty_since) = (0, None);
                failing < OPERATION_TIMEOUT
            }
            ErrorKind::Unknown | ErrorKind::Unreachable | ErrorKind::Exists => {
                self.faults += 1;
                let faulty = now - *self.faulty_since.get_or_insert(now);
                !self.has_had_several_faults() || faulty < FAULT_TIMEOUT
            }
            _ => false,
        }
    }

    pub fn has_had_several_faults(&self) -> bool {
        self.faults >= LEAST_FAULTS
    }
}
