//! Moves the ends that the clouds enforce. Timers follow the limits. A lease is prolonged under a
//! node that is wanted or kept for debugging, and never lasts past a limit.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::time::Duration;

use remuda_core::Timestamp;
use remuda_core::driver::{Length, Resource, Status, Timer};
use remuda_core::state::{Record, RecordId};

use super::ends::{self, Window};
use super::view::View;
use super::{Schedule, Work};
use crate::world::memory::Upkeep;

/// The search for the latest end that a cloud allows stops when it is this close.
const CLOSE_ENOUGH: Duration = Duration::from_secs(60 * 60);

/// How long the nodes on a lease want it, the limits aside.
#[derive(Clone, Default)]
struct Wish {
    end: Timestamp,
    kept_for: Option<String>,
}

/// A new end, and the setting that asks for it.
type Move = (&'static str, Timestamp);

pub fn schedule(view: &View, schedule: &mut Schedule) {
    let world = view.world;
    let wishes = LazyCell::new(|| wishes(view));
    let for_timers = LazyCell::new(|| ends::of_timers(view));
    let is_rate_changing = LazyCell::new(|| ends::is_rate_changing(view));
    for (id, record, sighting) in world.sighted_records() {
        let Some((sighting, resource)) = sighting.and_then(|it| Some((it, it.resource.as_ref()?)))
        else {
            continue;
        };
        let may_change = (resource.timer.is_some() || resource.ends_at.is_some())
            && matches!(resource.status, Status::Active | Status::Stopped)
            && !(record.to_delete || sighting.upkeep.is_over || sighting.call.in_flight)
            && sighting.missing.is_none()
            && view.is_surveyed(&record.key.cloud)
            && world.bears_our_mark(record, resource);
        let kind = || world.target.kind(&record.key.cloud, &record.kind);
        let Some(kind) = may_change.then(kind).flatten() else { continue };
        let (change, kept_for) = match (resource.timer, resource.ends_at) {
            (Some(timer), end) => (move_timer(view, timer, end, *for_timers), None),
            (None, Some(end)) => {
                let wish = wishes.get(&id).cloned().unwrap_or_default();
                (move_lease(view, record, &sighting.upkeep, end, &wish), wish.kept_for)
            }
            (None, None) => continue,
        };
        let Some((setting, end)) = change else { continue };
        let sooner = resource.ends_at.map_or(end, |old| old.min(end));
        if (ends::is_near(view, sooner) || !*is_rate_changing)
            && schedule.is_due(sighting.call.not_before, view.now)
        {
            let mut settings = BTreeMap::from([(setting.to_owned(), end.to_jiff().to_string())]);
            settings.extend(kept_for.map(|name| (Resource::KEPT_FOR.to_owned(), name)));
            let work = Work::Prolong { kind: kind.name, record: id, end, settings };
            schedule.push(&record.key.cloud, work);
        }
    }
}

fn move_timer(
    view: &View,
    timer: Timer,
    end: Option<Timestamp>,
    limit: Option<Window>,
) -> Option<Move> {
    let wanted = match (timer, limit) {
        // The driver refuses, and so tells the user why the machine will end early.
        (Timer::Fixed, _) => {
            let expiry = view.world.expiry().unwrap_or(Resource::NEVER);
            (expiry - end? >= Resource::END_PRECISION).then_some(expiry)
        }
        (Timer::Movable, None) => end.map(|_| Resource::NEVER),
        (Timer::Movable, Some(limit)) => {
            end.is_none_or(|end| !limit.contains(end)).then_some(limit.best)
        }
    };
    Some((Resource::END, wanted?))
}

fn move_lease(
    view: &View,
    lease: &Record,
    upkeep: &Upkeep,
    ends_at: Timestamp,
    wish: &Wish,
) -> Option<Move> {
    let wished = [lease.own_end, longer_ttl(view, lease)].into_iter().flatten();
    let wished = wished.fold(wish.end, Timestamp::max);
    let allowed = match ends::of_lease(view, lease) {
        Some(limit) if limit.is_before(ends_at) => return Some((Resource::END_BY, limit.best)),
        Some(limit) if limit.contains(ends_at) => ends_at,
        Some(limit) => wished.min(limit.best),
        None => wished,
    };
    Some((Resource::END, next_end(upkeep, ends_at, allowed, wish.kept_for.is_some())?))
}

/// The end of the fleet's `ttl` when a resource was asked for.
fn first_expiry(view: &View, record: &Record) -> Option<Timestamp> {
    view.world.state.intents.get(&record.token)?.expires
}

/// The end of the `ttl`, if the user has put that off since the lease was made.
fn longer_ttl(view: &View, lease: &Record) -> Option<Timestamp> {
    view.world.expiry().filter(|expiry| {
        view.world.target.goal.until.is_some()
            || first_expiry(view, lease).is_some_and(|first| first < *expiry)
    })
}

fn wishes(view: &View) -> BTreeMap<RecordId, Wish> {
    let world = view.world;
    let mut wishes = BTreeMap::new();
    for node in view.nodes() {
        for part in node.parts().filter(|it| it.renewal.is_some() || it.length.is_some()) {
            let Some((id, lease)) = node.record(part).zip(node.resource(part)) else { continue };
            let record = &world.state.records[&id];
            let began = world.sighting(id).and_then(|sighting| sighting.upkeep.first_ask);
            let renewed = part.renewal.zip(lease.ends_at).and_then(|(renewal, ends_at)| {
                (ends_at - view.now <= renewal.within).then_some(view.now + renewal.length)
            });
            let was_ttl_removed = world.expiry().is_none() && first_expiry(view, record).is_some();
            let uncut = part.length.as_ref().filter(|_| was_ttl_removed).and_then(|it| match it {
                Length::For(length) => Some(lease.starts_at.unwrap_or(record.since) + *length),
                Length::Until(when, zone) => when.resolve(record.since, zone),
            });
            // A renewal that is under way keeps its aim, although time passes.
            let renewed = began.filter(|_| part.renewal.is_some()).or(renewed);
            wishes.extend(renewed.max(uncut).map(|end| (id, Wish { end, kept_for: None })));
        }
    }
    for node in world.state.nodes.values() {
        let Some(quarantine) =
            node.quarantine.as_ref().filter(|quarantine| !quarantine.has_extended_leases)
        else {
            continue;
        };
        for id in &quarantine.uses {
            wishes.insert(
                *id,
                Wish { end: quarantine.until, kept_for: Some(quarantine.machine_name.clone()) },
            );
        }
    }
    wishes
}

/// All of it first; after a refusal, halfway between what was granted and what was refused.
fn next_end(
    upkeep: &Upkeep,
    ends_at: Timestamp,
    wished: Timestamp,
    renames: bool,
) -> Option<Timestamp> {
    let only_rename = (renames && upkeep.granted.is_none()).then_some(ends_at);
    match upkeep.refused {
        None if wished > ends_at && Some(wished) > upkeep.granted => Some(wished),
        Some(refused) if refused.min(wished) - ends_at > CLOSE_ENOUGH => {
            Some(ends_at + (refused.min(wished) - ends_at) / 2)
        }
        _ => only_rename,
    }
}
