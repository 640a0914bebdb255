//! When to look at a cloud. One listing serves everything that waits on its kind.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use remuda_core::Timestamp;

use super::view::View;
use super::{Schedule, Work};
use crate::world::World;
use crate::world::memory::Listing;

/// What is waiting on each kind of each cloud.
#[derive(Default)]
pub struct Waits<'v>(BTreeMap<(&'v str, &'static str), Wait>);

#[derive(Default)]
struct Wait {
    poll: bool,
    until: Option<Timestamp>,
    deletes_under_way: bool,
}

impl<'v> Waits<'v> {
    /// Something may change at any time.
    pub fn poll(&mut self, cloud: &'v str, kind: &'static str) {
        self.0.entry((cloud, kind)).or_default().poll = true;
    }

    /// A listing that starts at `moment` will settle something.
    pub fn until(&mut self, cloud: &'v str, kind: &'static str, moment: Timestamp) {
        let until = &mut self.0.entry((cloud, kind)).or_default().until;
        *until = Some(until.map_or(moment, |until| until.min(moment)));
    }

    /// Deletes are still going out, so a listing now would have to be repeated.
    pub fn hold_off(&mut self, cloud: &'v str, kind: &'static str) {
        self.0.entry((cloud, kind)).or_default().deletes_under_way = true;
    }
}

pub fn schedule_polls<'v>(view: &'v View, schedule: &mut Schedule, mut waits: Waits<'v>) {
    let world = view.world;
    wait_for_doubts(view, &mut waits);
    for (cloud, memory) in &world.memory.clouds {
        let owed = memory.listings.iter().filter(|(_, listing)| listing.owed_since.is_some());
        owed.for_each(|(kind, _)| waits.poll(cloud, kind));
        for (kind, until) in world.awaited_by_products(cloud) {
            waits.until(cloud, kind, until);
        }
    }
    for ((cloud, kind), wait) in waits.0 {
        let Some(listing) = world.listing(cloud, kind).filter(|_| world.is_surveyed(cloud)) else {
            continue;
        };
        let poll = world.target.sites[cloud].capabilities.poll;
        let polled = wait.poll.then(|| next_poll(listing, poll, wait.deletes_under_way));
        let until =
            wait.until.filter(|until| listing.last.is_none_or(|(started, _)| started < *until));
        let Some(due) = polled.into_iter().chain(until).min() else { continue };
        if !listing.call.in_flight && schedule.is_due(due.max(listing.call.not_before), view.now) {
            schedule.push(cloud, Work::List(kind));
        }
    }
}

fn wait_for_doubts<'v>(view: &'v View, waits: &mut Waits<'v>) {
    let world = view.world;
    for (_, intent, until) in view.open_doubts().filter(|(_, intent, _)| intent.sending.is_none()) {
        world.witnesses(intent).for_each(|kind| waits.until(&intent.cloud, kind, until));
    }
    let requested = world.state.records.values().filter(|record| record.id.is_none());
    for intent in requested.filter_map(|record| world.state.intents.get(&record.token)) {
        if let Some(until) = world.unsettled_until(intent).filter(|_| intent.sending.is_none()) {
            world.witnesses(intent).take(1).for_each(|kind| waits.poll(&intent.cloud, kind));
            world.witnesses(intent).for_each(|kind| waits.until(&intent.cloud, kind, until));
        }
    }
}

/// The pause grows with the wait, so that it adds at most a tenth to it.
fn next_poll(listing: &Listing, poll: Duration, deletes_under_way: bool) -> Timestamp {
    let ended = listing.last.map(|(_, ended)| ended).unwrap_or_default();
    if deletes_under_way {
        ended + poll * 5
    } else if listing.promising {
        ended
    } else {
        ended + ((ended - listing.stirred) / 10).clamp(poll, poll * 15)
    }
}

/// The first look at each cloud: its account, and then every kind.
pub fn schedule_survey(world: &World, now: Timestamp, schedule: &mut Schedule) {
    for cloud in clouds_to_survey(world) {
        let Some(site) = world.target.sites.get(cloud) else { continue };
        let Some(memory) = world.memory.clouds.get(cloud) else {
            schedule.push(cloud, Work::Identify);
            continue;
        };
        if memory.lost.is_some() {
            continue;
        }
        if memory.account.is_none() {
            if !memory.identify.in_flight && schedule.is_due(memory.identify.not_before, now) {
                schedule.push(cloud, Work::Identify);
            }
            continue;
        }
        for kind in site.capabilities.kinds {
            let is_due = memory.listings.get(kind.name).is_none_or(|listing| {
                listing.last.is_none()
                    && !listing.call.in_flight
                    && schedule.is_due(listing.call.not_before, now)
            });
            if is_due {
                schedule.push(cloud, Work::List(kind.name));
            }
        }
    }
}

/// Those that were ever used, since a late twin can turn up in any of them, and those that are
/// next to be. A fallback costs no call until it is needed.
fn clouds_to_survey(world: &World) -> BTreeSet<&str> {
    let state = &world.state;
    let mut clouds: BTreeSet<_> =
        state.clouds.keys().chain(world.memory.clouds.keys()).map(String::as_str).collect();
    clouds.extend(world.errand().map(|errand| errand.key.cloud.as_str()));
    let shapes: BTreeSet<_> = state.nodes.values().map(|node| node.shape).collect();
    clouds.extend(
        shapes.iter().filter_map(|id| Some(state.shapes.get(id)?.placement.cloud.as_str())),
    );
    for pool in world.target.goal.fleet.pools.values() {
        let mut placements = pool.from.iter().map(|placement| placement.cloud.as_str());
        if !world.aim().is_down() {
            clouds.extend(placements.find(|cloud| pool.count > 0 && world.lost(cloud).is_none()));
        } else if state.clouds.is_empty() {
            // Nothing on record: perhaps the wrong ledger, which is worth a warning.
            clouds.extend(placements);
        }
    }
    clouds
}
