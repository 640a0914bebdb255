//! The end times of timers and leases that make the clouds enforce the fleet's limits.
//!
//! Such an end applies with no Remuda running, and may erase disks, so it must never come before
//! the limit would. The end of `budget.total` therefore counts only machines that are sure to keep
//! running.

use std::time::Duration;

use remuda_core::Timestamp;
use remuda_core::driver::Resource;
use remuda_core::market::Money;
use remuda_core::state::{Key, Place, PowerState, Record};

use super::{NodeView, View};
use crate::model::Mode;

/// How long after `budget.total` runs out an end is set, so that a small change needs no call.
const MARGIN: Duration = Duration::from_secs(10);
/// An end that is this near is moved at once, even while the rate is changing.
const NEAR: Duration = Duration::from_secs(60 * 60);

/// The range of end times that are acceptable for a limit.
#[derive(Clone, Copy)]
pub struct Window {
    earliest: Timestamp,
    /// The end to request.
    pub best: Timestamp,
    latest: Timestamp,
}

impl Window {
    fn exactly(end: Timestamp) -> Self {
        Self { earliest: end, best: end, latest: end }
    }

    pub fn contains(self, end: Timestamp) -> bool {
        (self.earliest..=self.latest).contains(&end)
    }

    pub fn is_before(self, end: Timestamp) -> bool {
        self.latest < end
    }
}

/// The window for movable timers. `None` if no limit ends the fleet.
pub fn of_timers(view: &View) -> Option<Window> {
    first(view.state.expiry().map(Window::exactly), of_total(view, None))
}

/// The end that a new machine's timer starts with, unless that is the `ttl`'s.
pub fn first_timer(view: &View) -> Option<Timestamp> {
    of_timers(view).map(|it| it.best).filter(|end| Some(*end) != view.state.expiry())
}

pub fn of_lease(view: &View, lease: &Record) -> Option<Window> {
    let to_the_minute =
        |end| Window { latest: end + Resource::END_PRECISION, ..Window::exactly(end) };
    first(view.state.expiry().map(to_the_minute), of_total(view, Some(lease)))
}

fn first(ttl: Option<Window>, total: Option<Window>) -> Option<Window> {
    match ttl.zip(total) {
        Some((ttl, total)) if ttl.best <= total.best => Some(ttl),
        Some((ttl, total)) => Some(Window { latest: total.latest.min(ttl.latest), ..total }),
        None => ttl.or(total),
    }
}

fn of_total(view: &View, for_lease: Option<&Record>) -> Option<Window> {
    let (stored, total) = (&view.state.stored, view.state.desired.goal.fleet.budget.total?);
    let at_present_rate = view.total_runs_out()?;
    let ending_first = leases_that_end_before(view, at_present_rate, for_lease);
    let may_end_sooner = |record: &Record| {
        let slot = record.key.place.slot();
        let node = slot.and_then(|slot| stored.nodes.get(slot));
        let shape = node.and_then(|node| stored.shapes.get(&node.shape));
        let is_spot = shape.is_some_and(|shape| shape.placement.is_spot());
        record.to_delete
            || slot.is_some_and(|slot| slot.is_surge)
            || node.is_some_and(|node| matches!(node.power, Some(PowerState::Stopping(_))))
            || ending_first.iter().any(|lease| is_on_lease(record, lease))
            // A lease's end erases disks. A timer erases only a spot machine's, as its cloud may.
            || (for_lease.is_some() && (is_spot || record.id.is_none()))
    };
    let rate_of = |record: &Record| {
        let running = stored.machine_meter(record).filter(|_| record.stopped_at.is_none());
        running.and_then(|meter| meter.price).unwrap_or_default() + record.extras_rate()
    };
    let uncertain: Money = view.existing().filter(|it| may_end_sooner(it)).map(rate_of).sum();
    let (earliest, drift) = if uncertain == Money::ZERO {
        (at_present_rate, Duration::ZERO)
    } else {
        let rate = view.billed_prices().flatten().sum::<Money>() - uncertain;
        let left = total.lasts_after(stored.priced_time(view.now), rate)?;
        // What the uncertain machines spend keeps bringing this end forward.
        (view.now + left, left / 10)
    };
    if earliest + NEAR >= Resource::NEVER {
        return None;
    }
    let best = earliest + MARGIN;
    let latest = best + Resource::END_PRECISION + MARGIN + drift;
    Some(Window { earliest, best: Timestamp(best.0 - best.0.rem_euclid(1000)), latest })
}

/// The leases, other than `except`, whose own ends come before `time`.
fn leases_that_end_before<'v>(
    view: &'v View,
    time: Timestamp,
    except: Option<&Record>,
) -> Vec<&'v Key> {
    let shared = view.state.observed_records().filter(|(_, it, _)| it.key.place.slot().is_none());
    let ending = shared.filter_map(|(_, record, observation)| {
        let end = observation?.resource.as_ref()?.ends_at.max(record.own_end)?;
        (end < time && except.is_none_or(|it| it.key != record.key)).then_some(&record.key)
    });
    ending.collect()
}

fn is_on_lease(machine: &Record, Key { place, cloud, part }: &Key) -> bool {
    machine.key.cloud == *cloud
        && machine.reservations.contains(part)
        && (*place == Place::Fleet || place.pool() == machine.key.place.pool())
}

/// Whether the hourly cost is about to change, so that an end moved now would be moved twice.
pub fn is_rate_changing(view: &View) -> bool {
    let state = view.state;
    let is_unknown =
        |cloud: &String| !view.is_refreshed(cloud) && state.observed.cloud_failure(cloud).is_none();
    let is_being_bought = |node: NodeView| {
        let exists = |id| state.stored.records[&id].id.is_some();
        let has_all_parts = || node.parts().all(|part| node.record(part).is_some_and(exists));
        node.deadline().is_some()
            && !(node.is_ready() || node.is_given_up() || node.starts_at() > Some(view.now))
            && !has_all_parts()
    };
    let mut rollouts = state.attempts.pools.values().map(|pool| &pool.rollout);
    state.desired.goal.fleet.budget.total.is_some()
        && state.mode == Mode::Converge
        && (state.stored.clouds.keys().any(is_unknown)
            || rollouts.any(|it| !it.has_failed && !it.active.is_empty())
            || view.nodes().any(is_being_bought))
}

pub fn is_near(view: &View, end: Timestamp) -> bool {
    end < view.now + NEAR
}
