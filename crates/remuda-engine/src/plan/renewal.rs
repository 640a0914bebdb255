//! Schedules changes to the end times that clouds enforce. Timers follow the limits. A lease is
//! extended while a wanted or quarantined node uses it, but never past a limit.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::time::Duration;

use remuda_core::Timestamp;
use remuda_core::driver::{EndChange, Length, Resource, Status, Timer};
use remuda_core::state::{Record, RecordId};

use super::ends::Window;
use super::{Operation, Schedule, Selection, View, ends};
use crate::model::EndChanges;

/// The search for the latest end that a cloud allows stops when it is this close.
const CLOSE_ENOUGH: Duration = Duration::from_secs(60 * 60);

/// The end that the nodes on a lease want, before the limits are applied.
#[derive(Clone, Default)]
struct WantedEnd {
    end: Timestamp,
    kept_for: Option<String>,
}

pub fn schedule(active: &Selection, schedule: &mut Schedule) {
    let (view, state) = (active.view, active.view.state);
    let wanted_ends = LazyCell::new(|| wanted_ends(view));
    let for_timers = LazyCell::new(|| ends::of_timers(view));
    let is_rate_changing = LazyCell::new(|| ends::is_rate_changing(view));
    for (id, record, observation) in active.records() {
        let Some((observation, resource)) =
            observation.and_then(|it| Some((it, it.resource.as_ref()?)))
        else {
            continue;
        };
        let may_change = (resource.timer.is_some() || resource.ends_at.is_some())
            && matches!(resource.status, Status::Active | Status::Stopped)
            && !(record.to_delete || observation.end_changes.is_over || observation.call.in_flight)
            && observation.missing.is_none()
            && view.is_refreshed(&record.key.cloud)
            && state.bears_our_mark(record, resource);
        let kind = || state.desired.kind(&record.key.cloud, &record.kind);
        let Some(kind) = may_change.then(kind).flatten() else { continue };
        let (change, kept_for) = match (resource.timer, resource.ends_at) {
            (Some(timer), end) => (move_timer(view, timer, end, *for_timers), None),
            (None, Some(end)) => {
                let wanted = wanted_ends.get(&id).cloned().unwrap_or_default();
                (move_lease(view, record, &observation.end_changes, end, &wanted), wanted.kept_for)
            }
            (None, None) => continue,
        };
        let Some(end) = change else { continue };
        let sooner = resource.ends_at.map_or(end.time(), |old| old.min(end.time()));
        if (ends::is_near(view, sooner) || !*is_rate_changing)
            && schedule.is_due(observation.call.not_before, view.now)
        {
            let operation = Operation::SetEnd { kind: kind.name, record: id, end, kept_for };
            schedule.push(&record.key.cloud, operation);
        }
    }
}

fn move_timer(
    view: &View,
    timer: Timer,
    end: Option<Timestamp>,
    limit: Option<Window>,
) -> Option<EndChange> {
    let wanted = match (timer, limit) {
        // The driver refuses this, and its error tells the user why the machine will end early.
        (Timer::Fixed, _) => {
            let expiry = view.state.expiry().unwrap_or(Resource::NEVER);
            (expiry - end? >= Resource::END_PRECISION).then_some(expiry)
        }
        (Timer::Movable, None) => end.map(|_| Resource::NEVER),
        (Timer::Movable, Some(limit)) => {
            end.is_none_or(|end| !limit.contains(end)).then_some(limit.best)
        }
    };
    Some(EndChange::MoveTo(wanted?))
}

fn move_lease(
    view: &View,
    lease: &Record,
    end_changes: &EndChanges,
    ends_at: Timestamp,
    wanted: &WantedEnd,
) -> Option<EndChange> {
    let wanted_end = [lease.own_end, longer_ttl(view, lease)].into_iter().flatten();
    let wanted_end = wanted_end.fold(wanted.end, Timestamp::max);
    let allowed = match ends::of_lease(view, lease) {
        Some(limit) if limit.is_before(ends_at) => return Some(EndChange::ShortenTo(limit.best)),
        Some(limit) if limit.contains(ends_at) => ends_at,
        Some(limit) => wanted_end.min(limit.best),
        None => wanted_end,
    };
    Some(EndChange::MoveTo(next_end(end_changes, ends_at, allowed, wanted.kept_for.is_some())?))
}

/// The end of the fleet's `ttl` as it was when a resource was requested.
fn first_expiry(view: &View, record: &Record) -> Option<Timestamp> {
    view.state.stored.intents.get(&record.token)?.expires
}

/// The end of the `ttl`, if the user has extended it since the lease was made.
fn longer_ttl(view: &View, lease: &Record) -> Option<Timestamp> {
    view.state.expiry().filter(|expiry| {
        view.state.desired.goal.until.is_some()
            || first_expiry(view, lease).is_some_and(|first| first < *expiry)
    })
}

fn wanted_ends(view: &View) -> BTreeMap<RecordId, WantedEnd> {
    let state = view.state;
    let mut wanted_ends = BTreeMap::new();
    for node in view.nodes() {
        for part in node.parts().filter(|it| it.renewal.is_some() || it.length.is_some()) {
            let Some((id, lease)) = node.record(part).zip(node.resource(part)) else { continue };
            let record = &state.stored.records[&id];
            let began = state
                .observed
                .observation(id)
                .and_then(|observation| observation.end_changes.first_requested);
            let renewed = part.renewal.zip(lease.ends_at).and_then(|(renewal, ends_at)| {
                (ends_at - view.now <= renewal.within).then_some(view.now + renewal.length)
            });
            let was_ttl_removed = state.expiry().is_none() && first_expiry(view, record).is_some();
            let uncut = part.length.as_ref().filter(|_| was_ttl_removed).and_then(|it| match it {
                Length::For(length) => Some(lease.starts_at.unwrap_or(record.since) + *length),
                Length::Until(when, zone) => when.resolve(record.since, zone),
            });
            // A renewal that is under way keeps the end that it first requested.
            let renewed = began.filter(|_| part.renewal.is_some()).or(renewed);
            wanted_ends
                .extend(renewed.max(uncut).map(|end| (id, WantedEnd { end, kept_for: None })));
        }
    }
    for node in state.stored.nodes.values() {
        let Some(quarantine) =
            node.quarantine.as_ref().filter(|quarantine| !quarantine.has_extended_leases)
        else {
            continue;
        };
        for id in &quarantine.uses {
            wanted_ends.insert(
                *id,
                WantedEnd {
                    end: quarantine.until,
                    kept_for: Some(quarantine.machine_name.clone()),
                },
            );
        }
    }
    wanted_ends
}

/// The next end to request: the wanted one first, and after a refusal, halfway between the granted
/// end and the refused one.
fn next_end(
    end_changes: &EndChanges,
    ends_at: Timestamp,
    wanted_end: Timestamp,
    renames: bool,
) -> Option<Timestamp> {
    let only_rename = (renames && end_changes.granted.is_none()).then_some(ends_at);
    match end_changes.refused {
        None if wanted_end > ends_at && Some(wanted_end) > end_changes.granted => Some(wanted_end),
        Some(refused) if refused.min(wanted_end) - ends_at > CLOSE_ENOUGH => {
            Some(ends_at + (refused.min(wanted_end) - ends_at) / 2)
        }
        _ => only_rename,
    }
}
