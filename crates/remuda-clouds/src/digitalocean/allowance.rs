//! The calls that a token has left, as the `ratelimit-*` headers tell.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use http::{HeaderMap, header};
use remuda_core::driver::{CloudError, ErrorKind};
use tokio::time::Instant;

/// The limit counts the calls of the last hour.
const WINDOW: Duration = Duration::from_secs(3600);
/// The headers count whole seconds.
const TICK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Allowance(Mutex<State>);

#[derive(Default)]
struct State {
    reported: Option<Report>,
    in_flight: u64,
}

#[derive(Clone, Copy)]
struct Report {
    remaining: u64,
    /// When the oldest call stops counting, by the server's clock...
    reset: i64,
    /// ...and by ours.
    refill: Instant,
}

/// Counts as one call until it is dropped.
pub struct Ticket<'a>(&'a Allowance);

impl Allowance {
    /// Refuses a call that DigitalOcean would refuse.
    pub fn take(&self) -> Result<Ticket<'_>, CloudError> {
        let mut state = self.state();
        if let Some(report) = state.reported.filter(|report| report.remaining <= state.in_flight) {
            let wait = report.refill.saturating_duration_since(Instant::now());
            // A refill may be of just one call, whose reply tells whether there are more.
            if !wait.is_zero() || state.in_flight > 0 {
                let wait = (state.in_flight == 0).then_some(wait);
                let message = "the token has used up its API calls for this hour";
                return Err(CloudError::new(ErrorKind::Throttled(wait), message));
            }
        }
        state.in_flight += 1;
        Ok(Ticket(self))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Ticket<'_> {
    pub fn answered(self, headers: &HeaderMap) {
        // A refusal for the minute's limit also says that no calls remain, whatever the hour has.
        if headers.contains_key(header::RETRY_AFTER) {
            return;
        }
        let Some(new) = Report::read(headers) else { return };
        let reported = &mut self.0.state().reported;
        // Replies overtake each other, and until a refill the count only falls.
        let is_stale = reported.is_some_and(|old| {
            new.reset <= old.reset && new.remaining > old.remaining && Instant::now() < old.refill
        });
        if !is_stale {
            *reported = Some(new);
        }
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.0.state().in_flight -= 1;
    }
}

impl Report {
    fn read(headers: &HeaderMap) -> Option<Self> {
        let text = |name| headers.get(name)?.to_str().ok();
        let remaining = text("ratelimit-remaining")?.parse().ok()?;
        let reset: i64 = text("ratelimit-reset")?.parse().ok()?;
        let seconds =
            reset.saturating_sub(remuda_driver_kit::http::server_time(headers).as_second());
        let wait = Duration::from_secs(seconds.try_into().unwrap_or(0)).clamp(TICK, WINDOW);
        Some(Self { remaining, reset, refill: Instant::now() + wait })
    }
}
