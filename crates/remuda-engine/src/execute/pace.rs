//! Adaptive rate limiting: full speed until a cloud throttles, and then the rate that it accepts.

use std::collections::BTreeMap;
use std::time::Duration;

use remuda_core::driver::{CloudError, ErrorKind};
use remuda_core::{Name, Timestamp};

use super::Called;
use crate::plan::{NodeAction, Operation, Step};

/// The most calls in flight per cloud, for changes and for probes separately. Reads have no limit.
const MOST_IN_FLIGHT: usize = 64;
const FIRST_GAP: Duration = Duration::from_millis(150);
const LONGEST_GAP: Duration = Duration::from_secs(10);
/// The cap on a pause that a cloud asks for. If it means a longer one, it will ask again.
const LONGEST_PAUSE: Duration = Duration::from_secs(5 * 60);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Verb {
    Read,
    /// A read that nothing depends on.
    Describe,
    Create,
    Update,
    Delete,
    Probe,
    SampleIdle,
}

/// The calls that share one rate limit. Clouds limit each action on each kind separately.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lane(Verb, &'static str);

impl Lane {
    pub fn of(operation: &Operation) -> Self {
        match operation {
            Operation::SignIn => Self(Verb::Read, ""),
            Operation::Catalogue | Operation::LookUpFabric(..) => Self(Verb::Read, "catalogue"),
            Operation::Describe(_) => Self(Verb::Describe, ""),
            Operation::NodeCall { action: NodeAction::SampleIdle, .. } => {
                Self(Verb::SampleIdle, "")
            }
            Operation::NodeCall { action: NodeAction::Power(_), .. } => Self(Verb::Update, "power"),
            Operation::List(kind) => Self(Verb::Read, kind),
            Operation::Create(batch) => Self(Verb::Create, batch.part.kind),
            Operation::Update { kind, .. } | Operation::SetEnd { kind, .. } => {
                Self(Verb::Update, kind)
            }
            Operation::Delete { kind, .. } => Self(Verb::Delete, kind),
            Operation::NodeCall { .. } => Self(Verb::Probe, ""),
        }
    }
}

#[derive(Default)]
struct Rate {
    /// The time between two calls. Zero until the cloud has throttled one.
    gap: Duration,
    next: Timestamp,
    /// Rises with each slowdown, so that one burst of throttled calls causes only one.
    round: u32,
    in_flight: usize,
}

#[derive(Default)]
struct CloudPace {
    paused_until: Timestamp,
    changes: usize,
    probes: usize,
    rates: BTreeMap<Lane, Rate>,
}

impl CloudPace {
    fn in_flight(&mut self, verb: Verb) -> Option<&mut usize> {
        match verb {
            Verb::Read | Verb::Describe => None,
            Verb::Probe | Verb::SampleIdle => Some(&mut self.probes),
            _ => Some(&mut self.changes),
        }
    }
}

/// The right to make one call. It is returned with the response.
pub struct Permit {
    pub cloud: Name,
    lane: Lane,
    round: u32,
    since: Timestamp,
}

impl Permit {
    pub fn ended(&self, error: Option<&CloudError>, now: Timestamp) -> Called<'_> {
        let operation = match self.lane.0 {
            Verb::Read | Verb::Describe => "read",
            Verb::Create => "create",
            Verb::Update => "adjust",
            Verb::Delete => "delete",
            Verb::Probe => "probe",
            Verb::SampleIdle => "sample",
        };
        let (took, error) = (now - self.since, error.map(|error| error.kind));
        Called { cloud: &self.cloud, operation, took, error }
    }

    /// Whether the call is safe to drop, so that no run waits for it.
    pub fn is_for_probe(&self) -> bool {
        matches!(self.lane.0, Verb::Probe | Verb::Describe)
    }
}

pub enum Availability {
    Now(Permit),
    At(Timestamp),
    /// Not until a call in flight has ended.
    Later,
}

#[derive(Default)]
pub struct Pace(BTreeMap<Name, CloudPace>);

impl Pace {
    pub fn try_acquire(&mut self, step: &Step, now: Timestamp) -> Availability {
        let lane = Lane::of(&step.operation);
        let cloud = self.0.entry(step.cloud.clone()).or_default();
        if cloud.in_flight(lane.0).is_some_and(|count| *count >= MOST_IN_FLIGHT) {
            return Availability::Later;
        }
        let rate = cloud.rates.entry(lane).or_default();
        if rate.in_flight > 0 && matches!(&step.operation, Operation::Create(batch) if batch.serial)
        {
            return Availability::Later;
        }
        let earliest = rate.next.max(cloud.paused_until);
        if earliest > now {
            return Availability::At(earliest);
        }
        let spacing = match &step.operation {
            Operation::Create(batch) => batch.part.spacing,
            _ => Duration::ZERO,
        };
        rate.next = now + rate.gap.max(spacing);
        rate.in_flight += 1;
        let round = rate.round;
        cloud.in_flight(lane.0).into_iter().for_each(|count| *count += 1);
        Availability::Now(Permit { cloud: step.cloud.clone(), lane, round, since: now })
    }

    pub fn finish(&mut self, permit: &Permit, error: Option<&CloudError>, now: Timestamp) {
        let cloud = self.0.entry(permit.cloud.clone()).or_default();
        cloud.in_flight(permit.lane.0).into_iter().for_each(|count| *count -= 1);
        let rate = cloud.rates.entry(permit.lane).or_default();
        rate.in_flight -= 1;
        match error.map(|error| error.kind) {
            Some(ErrorKind::Throttled(wait)) => {
                if permit.round == rate.round {
                    rate.round += 1;
                    rate.gap = rate.gap.mul_f64(1.4).clamp(FIRST_GAP, LONGEST_GAP);
                    rate.next = rate.next.max(now + rate.gap);
                }
                let until = now + wait.unwrap_or_default().min(LONGEST_PAUSE);
                cloud.paused_until = cloud.paused_until.max(until);
            }
            None if permit.round == rate.round => rate.gap = rate.gap.mul_f64(0.97),
            _ => {}
        }
    }
}
