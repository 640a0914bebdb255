//! Keeps the calls of a whole process within an account's rate limits.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use http::{HeaderMap, Method, header};
use remuda_core::driver::{CloudError, ErrorKind};
use tokio::time::Instant;

use super::{Service, Session};
use crate::http::server_time;

/// The shortest wait, as the headers count whole seconds.
const TICK: Duration = Duration::from_secs(1);

pub enum RateLimit {
    /// At most so many calls with this method in any such period.
    Fixed { method: &'static str, calls: usize, period: Period },
    /// Replies report in two headers how many calls are left, and when, in seconds since 1970, the
    /// oldest stops counting. A service has at most one of these.
    Reported { remaining: &'static str, reset: &'static str, period: Period },
}

#[derive(Clone, Copy)]
pub enum Period {
    Minute,
    Hour,
}

impl Period {
    fn length(self) -> Duration {
        Duration::from_secs(match self {
            Self::Minute => 60,
            Self::Hour => 3600,
        })
    }

    fn used_up(self, whose: &str, calls: &str, wait: Option<Duration>) -> CloudError {
        let period = match self {
            Self::Minute => "minute",
            Self::Hour => "hour",
        };
        let message = format!("the {whose} has used up its {calls} calls for this {period}");
        CloudError::new(ErrorKind::Throttled(wait), message)
    }
}

pub(super) struct Limiter {
    limits: &'static [RateLimit],
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// When each call that still counts was sent, by the position of its limit.
    sent: BTreeMap<usize, VecDeque<Instant>>,
    reported: Option<Report>,
    in_flight: u64,
}

#[derive(Clone, Copy)]
struct Report {
    remaining: u64,
    /// When the oldest call stops counting, by the server's clock.
    reset: i64,
    /// `reset`, by our clock.
    refill: Instant,
}

/// Counts as one call in flight until it is dropped.
pub(super) struct Ticket<'a>(&'a Limiter);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Limiter {
    /// The limiter for this API and credential. It outlives the drivers that use it.
    pub fn shared(service: &'static Service, session: &Session) -> Arc<Self> {
        static ALL: Mutex<BTreeMap<String, Arc<Limiter>>> = Mutex::new(BTreeMap::new());
        let origin = session.base.origin().ascii_serialization();
        let key = [service.kind, &origin, &session.credential.digest].join(" ");
        let new = || Arc::new(Self { limits: service.limits, state: Mutex::default() });
        Arc::clone(lock(&ALL).entry(key).or_insert_with(new))
    }

    /// Refuses a call that the cloud would refuse.
    pub fn take(&self, method: &Method) -> Result<Ticket<'_>, CloudError> {
        let (mut state, now) = (lock(&self.state), Instant::now());
        let mut counting = Vec::new();
        for (position, limit) in self.limits.iter().enumerate() {
            match *limit {
                RateLimit::Fixed { method: limited, calls, period } if method == limited => {
                    let sent = state.sent.entry(position).or_default();
                    sent.drain(..sent.partition_point(|at| *at + period.length() <= now));
                    if let Some(oldest) = sent.front().filter(|_| sent.len() >= calls) {
                        return Err(period.used_up(
                            "account",
                            limited,
                            Some(*oldest + period.length() - now),
                        ));
                    }
                    counting.push(position);
                }
                RateLimit::Fixed { .. } => {}
                RateLimit::Reported { period, .. } => state.check_report(period, now)?,
            }
        }
        for position in counting {
            state.sent.entry(position).or_default().push_back(now);
        }
        state.in_flight += 1;
        Ok(Ticket(self))
    }
}

impl State {
    fn check_report(&self, period: Period, now: Instant) -> Result<(), CloudError> {
        let Some(report) = self.reported.filter(|report| report.remaining <= self.in_flight) else {
            return Ok(());
        };
        // A refill may be of just one call, whose reply tells whether there are more.
        match (report.refill.saturating_duration_since(now), self.in_flight) {
            (Duration::ZERO, 0) => Ok(()),
            (wait, in_flight) => {
                Err(period.used_up("token", "API", (in_flight == 0).then_some(wait)))
            }
        }
    }
}

impl Ticket<'_> {
    pub fn answered(self, headers: &HeaderMap) {
        // A refusal for a shorter period also says that no calls remain, whatever this one has.
        if headers.contains_key(header::RETRY_AFTER) {
            return;
        }
        let Some(new) = self.0.limits.iter().find_map(|limit| Report::read(limit, headers)) else {
            return;
        };
        let reported = &mut lock(&self.0.state).reported;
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
        lock(&self.0.state).in_flight -= 1;
    }
}

impl Report {
    fn read(limit: &RateLimit, headers: &HeaderMap) -> Option<Self> {
        let RateLimit::Reported { remaining, reset, period } = *limit else { return None };
        let text = |name| headers.get(name)?.to_str().ok();
        let remaining = text(remaining)?.parse().ok()?;
        let reset: i64 = text(reset)?.parse().ok()?;
        let seconds = reset.saturating_sub(server_time(headers).as_second());
        let wait =
            Duration::from_secs(seconds.try_into().unwrap_or(0)).clamp(TICK, period.length());
        Some(Self { remaining, reset, refill: Instant::now() + wait })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rest::Credential;

    static SERVICE: Service = Service {
        limits: &[RateLimit::Fixed { method: "DELETE", calls: 2, period: Period::Minute }],
        ..Service::new("test", "Test")
    };

    fn call(token: &str, method: &Method) -> Result<(), ErrorKind> {
        let (base, credential) = ("http://127.0.0.1".parse(), Credential::bearer(token, ""));
        let session = Session { base: base.unwrap(), credential: credential.unwrap() };
        Limiter::shared(&SERVICE, &session).take(method).map(drop).map_err(|error| error.kind)
    }

    #[tokio::test(start_paused = true)]
    async fn a_limit_counts_all_sessions_of_one_account_in_a_sliding_period() {
        let wait = |seconds| Err(ErrorKind::Throttled(Some(Duration::from_secs(seconds))));
        assert_eq!(call("a", &Method::DELETE), Ok(()));
        tokio::time::advance(Duration::from_secs(20)).await;
        assert_eq!([call("a", &Method::DELETE), call("a", &Method::DELETE)], [Ok(()), wait(40)]);
        assert_eq!([call("a", &Method::GET), call("b", &Method::DELETE)], [Ok(()); 2]);
        tokio::time::advance(Duration::from_secs(40)).await;
        assert_eq!([call("a", &Method::DELETE), call("a", &Method::DELETE)], [Ok(()), wait(20)]);
    }
}
