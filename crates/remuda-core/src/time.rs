//! Wall-clock time, in a form that outlives a process and that a simulation can replace.

use std::fs;
use std::ops::{Add, Sub};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Timestamp(pub i64);

impl Timestamp {
    pub fn to_jiff(self) -> jiff::Timestamp {
        jiff::Timestamp::from_millisecond(self.0).unwrap_or(jiff::Timestamp::MAX)
    }

    /// To the minute and with its zone, as in `2026-12-25 09:30 CST`.
    pub fn shown_in(self, zone: &jiff::tz::TimeZone) -> String {
        self.to_jiff().to_zoned_datetime(zone.clone()).strftime("%Y-%m-%d %H:%M %Z").to_string()
    }
}

impl From<jiff::Timestamp> for Timestamp {
    fn from(timestamp: jiff::Timestamp) -> Self {
        Self(timestamp.as_millisecond())
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span.as_millis().try_into().unwrap_or(i64::MAX)))
    }
}

/// The time from `earlier` to `self`, or zero if the clock went back.
impl Sub for Timestamp {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }
}

/// One boot of one computer. Nobody can set its uptime, so a change in `at` shows by how much its
/// clock has been set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BootTime {
    pub id: String,
    /// When the boot began, by the clock as it is now set.
    pub at: Timestamp,
}

/// The id of this boot, and how long it has lasted.
type Uptime = Option<(String, Duration)>;

/// Where the time comes from.
#[derive(Clone)]
pub struct Clock {
    now: Arc<dyn Fn() -> Timestamp + Send + Sync>,
    uptime: Arc<dyn Fn() -> Uptime + Send + Sync>,
}

impl Clock {
    pub fn system() -> Self {
        Self::from_fn(|| jiff::Timestamp::now().into()).with_uptime(linux_uptime)
    }

    pub fn from_fn(now: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        Self { now: Arc::new(now), uptime: Arc::new(|| None) }
    }

    #[must_use]
    pub fn with_uptime(self, uptime: impl Fn() -> Uptime + Send + Sync + 'static) -> Self {
        Self { uptime: Arc::new(uptime), ..self }
    }

    /// This clock, but when it is set back, the time goes on from where it was. `elapsed` reads a
    /// monotonic clock.
    #[must_use]
    pub fn never_going_back(self, elapsed: impl Fn() -> Duration + Send + Sync + 'static) -> Self {
        let (wall, latest) = (self.now, Mutex::new((Timestamp(i64::MIN), Duration::ZERO)));
        let now = move || {
            let mut latest = latest.lock().unwrap_or_else(PoisonError::into_inner);
            let (wall, elapsed) = (wall(), elapsed());
            let expected = latest.0 + elapsed.saturating_sub(latest.1);
            if wall >= expected {
                *latest = (wall, elapsed);
            }
            wall.max(expected)
        };
        Self { now: Arc::new(now), ..self }
    }

    pub fn now(&self) -> Timestamp {
        (self.now)()
    }

    /// The current boot. `None` where the system does not report it.
    pub fn boot_time(&self) -> Option<BootTime> {
        let (id, uptime) = (self.uptime)()?;
        Some(BootTime { id, at: Timestamp(self.now().0 - i64::try_from(uptime.as_millis()).ok()?) })
    }
}

/// The boot's id and uptime on Linux. A container may have an uptime of its own under its host's
/// boot id, so the id includes its namespace.
fn linux_uptime() -> Uptime {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let container = fs::read_link("/proc/self/ns/pid").ok()?;
    let seconds = fs::read_to_string("/proc/uptime").ok()?.split(' ').next()?.parse().ok()?;
    let id = format!("{} {}", boot.trim(), container.display());
    Some((id, Duration::try_from_secs_f64(seconds).ok()?))
}
