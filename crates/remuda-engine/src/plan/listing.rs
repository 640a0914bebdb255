//! When to look at a cloud. One listing serves everything that waits on its kind.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use remuda_core::Timestamp;

use super::view::View;
use super::{Operation, Schedule};
use crate::model::RunState;
use crate::model::memory::Listing;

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
    let state = view.state;
    wait_for_doubts(view, &mut waits);
    for (cloud, memory) in &state.memory.clouds {
        let owed = memory.listings.iter().filter(|(_, listing)| listing.needed_since.is_some());
        owed.for_each(|(kind, _)| waits.poll(cloud, kind));
        for (kind, until) in state.awaited_by_products(cloud) {
            waits.until(cloud, kind, until);
        }
    }
    for ((cloud, kind), wait) in waits.0 {
        let Some(listing) = state.listing(cloud, kind).filter(|_| state.is_refreshed(cloud)) else {
            continue;
        };
        let poll = state.desired.clients[cloud].capabilities.poll;
        let polled = wait.poll.then(|| next_poll(listing, poll, wait.deletes_under_way));
        let until =
            wait.until.filter(|until| listing.last.is_none_or(|(started, _)| started < *until));
        let Some(due) = polled.into_iter().chain(until).min() else { continue };
        if !listing.call.in_flight && schedule.is_due(due.max(listing.call.not_before), view.now) {
            schedule.push(cloud, Operation::List(kind));
        }
    }
}

fn wait_for_doubts<'v>(view: &'v View, waits: &mut Waits<'v>) {
    let state = view.state;
    for (_, intent, until) in view.open_doubts().filter(|(_, intent, _)| intent.sending.is_none()) {
        state.kinds_that_show(intent).for_each(|kind| waits.until(&intent.cloud, kind, until));
    }
    let requested = state.stored.records.values().filter(|record| record.id.is_none());
    for intent in requested.filter_map(|record| state.stored.intents.get(&record.token)) {
        if let Some(until) = state.unsettled_until(intent).filter(|_| intent.sending.is_none()) {
            state.kinds_that_show(intent).take(1).for_each(|kind| waits.poll(&intent.cloud, kind));
            state.kinds_that_show(intent).for_each(|kind| waits.until(&intent.cloud, kind, until));
        }
    }
}

/// The pause grows with the wait, so that it adds at most a tenth to it.
fn next_poll(listing: &Listing, poll: Duration, deletes_under_way: bool) -> Timestamp {
    let ended = listing.last.map(|(_, ended)| ended).unwrap_or_default();
    if deletes_under_way {
        ended + poll * 5
    } else if listing.is_urgent {
        ended
    } else {
        ended + ((ended - listing.last_change) / 10).clamp(poll, poll * 15)
    }
}

/// The first look at each cloud: its account, and then every kind.
pub fn schedule_refresh(state: &RunState, now: Timestamp, schedule: &mut Schedule) {
    for cloud in clouds_to_refresh(state) {
        let Some(client) = state.desired.clients.get(cloud) else { continue };
        let Some(memory) = state.memory.clouds.get(cloud) else {
            schedule.push(cloud, Operation::SignIn);
            continue;
        };
        if memory.lost.is_some() {
            continue;
        }
        if memory.account.is_none() {
            if !memory.identify.in_flight && schedule.is_due(memory.identify.not_before, now) {
                schedule.push(cloud, Operation::SignIn);
            }
            continue;
        }
        for kind in client.capabilities.kinds {
            let is_due = memory.listings.get(kind.name).is_none_or(|listing| {
                listing.last.is_none()
                    && !listing.call.in_flight
                    && schedule.is_due(listing.call.not_before, now)
            });
            if is_due {
                schedule.push(cloud, Operation::List(kind.name));
            }
        }
    }
}

/// Those that were ever used, since a late twin can turn up in any of them, and those that are
/// next to be. A fallback costs no call until it is needed.
fn clouds_to_refresh(state: &RunState) -> BTreeSet<&str> {
    let stored = &state.stored;
    let mut clouds: BTreeSet<_> =
        stored.clouds.keys().chain(state.memory.clouds.keys()).map(String::as_str).collect();
    clouds.extend(state.standalone().map(|standalone| standalone.key.cloud.as_str()));
    let shapes: BTreeSet<_> = stored.nodes.values().map(|node| node.shape).collect();
    clouds.extend(
        shapes.iter().filter_map(|id| Some(stored.shapes.get(id)?.placement.cloud.as_str())),
    );
    for pool in state.desired.goal.fleet.pools.values() {
        let mut placements = pool.from.iter().map(|placement| placement.cloud.as_str());
        if !state.aim().is_down() {
            clouds.extend(placements.find(|cloud| pool.count > 0 && state.lost(cloud).is_none()));
        } else if stored.clouds.is_empty() {
            // Nothing on record: perhaps the wrong ledger, which is worth a warning.
            clouds.extend(placements);
        }
    }
    clouds
}
