//! When to list a cloud's resources. One listing serves everything that waits on its kind.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use remuda_core::Timestamp;

use super::{Operation, Schedule, Selection};
use crate::market::CloudClient;
use crate::model::{Listing, RunState};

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
    /// Asks for regular listings, since something may change at any time.
    pub fn poll(&mut self, cloud: &'v str, kind: &'static str) {
        self.0.entry((cloud, kind)).or_default().poll = true;
    }

    /// Asks for one listing that starts at `time` or later.
    pub fn until(&mut self, cloud: &'v str, kind: &'static str, time: Timestamp) {
        let until = &mut self.0.entry((cloud, kind)).or_default().until;
        *until = Some(until.map_or(time, |until| until.min(time)));
    }

    /// Slows the polls while deletes are still being sent, since a listing now would be repeated.
    pub fn slow_down(&mut self, cloud: &'v str, kind: &'static str) {
        self.0.entry((cloud, kind)).or_default().deletes_under_way = true;
    }
}

pub fn schedule_polls<'v>(due: &Selection<'v>, schedule: &mut Schedule, mut waits: Waits<'v>) {
    let (view, state) = (due.view, due.view.state);
    wait_for_doubts(due, &mut waits);
    for (cloud, observed) in &state.observed.clouds {
        let needed = observed.listings.iter().filter(|(_, listing)| listing.needed_since.is_some());
        needed.for_each(|(kind, _)| waits.poll(cloud, kind));
        for (kind, until) in awaited_children(state, cloud) {
            waits.until(cloud, kind, until);
        }
    }
    for ((cloud, kind), wait) in waits.0 {
        let Some(listing) =
            state.observed.listing(cloud, kind).filter(|_| state.is_refreshed(cloud))
        else {
            continue;
        };
        let poll = state.desired.clients[cloud].capabilities.poll;
        let polled = wait.poll.then(|| next_poll(listing, poll, wait.deletes_under_way));
        let until =
            wait.until.filter(|until| listing.last.is_none_or(|(started, _)| started < *until));
        let Some(due) = polled.into_iter().chain(until).min() else { continue };
        if !listing.call.in_flight {
            schedule.poll(cloud, kind, due.max(listing.call.not_before), view.now);
        }
    }
}

fn wait_for_doubts<'v>(due: &Selection<'v>, waits: &mut Waits<'v>) {
    let (view, state) = (due.view, due.view.state);
    for (_, intent, until) in view.open_doubts().filter(|(_, intent, _)| intent.sending.is_none()) {
        state
            .desired
            .kinds_that_show(intent)
            .for_each(|kind| waits.until(&intent.cloud, kind, until));
    }
    let requested = due.records().map(|it| it.1).filter(|record| record.id.is_none());
    for intent in requested.filter_map(|record| state.stored.intents.get(&record.token)) {
        if let Some(until) = state.unsettled_until(intent).filter(|_| intent.sending.is_none()) {
            state
                .desired
                .kinds_that_show(intent)
                .take(1)
                .for_each(|kind| waits.poll(&intent.cloud, kind));
            state
                .desired
                .kinds_that_show(intent)
                .for_each(|kind| waits.until(&intent.cloud, kind, until));
        }
    }
}

/// When to poll next. The pause grows with the wait, so that it adds at most a tenth to it.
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

/// Schedules each cloud's refresh: a sign-in, and then one listing of every kind.
pub fn schedule_refresh(state: &RunState, now: Timestamp, schedule: &mut Schedule) {
    for cloud in clouds_to_refresh(state) {
        let Some(client) = state.desired.clients.get(cloud) else { continue };
        let Some(observed) = state.observed.clouds.get(cloud) else {
            schedule.push(cloud, Operation::SignIn);
            continue;
        };
        if observed.failure.is_some() {
            continue;
        }
        if observed.account.is_none() {
            if !observed.sign_in_call.in_flight
                && schedule.is_due(observed.sign_in_call.not_before, now)
            {
                schedule.push(cloud, Operation::SignIn);
            }
            continue;
        }
        for kind in client.capabilities.kinds {
            let is_due = observed.listings.get(kind.name).is_none_or(|listing| {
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

/// The clouds that were ever used, since a late duplicate can appear in any of them, and those that
/// are used next. A fallback costs no call until it is needed.
fn clouds_to_refresh(state: &RunState) -> BTreeSet<&str> {
    let stored = &state.stored;
    let mut clouds: BTreeSet<_> =
        stored.clouds.keys().chain(state.observed.clouds.keys()).map(String::as_str).collect();
    clouds.extend(state.standalone().map(|standalone| standalone.key.cloud.as_str()));
    let shapes = stored.nodes.secondary_index().shapes();
    clouds.extend(shapes.filter_map(|id| Some(stored.shapes.get(&id)?.placement.cloud.as_str())));
    for pool in state.desired.goal.fleet.pools.values() {
        let mut placements = pool.from.iter().map(|placement| placement.cloud.as_str());
        if !state.desired.aim().is_down() {
            clouds.extend(
                placements
                    .find(|cloud| pool.count > 0 && state.observed.cloud_failure(cloud).is_none()),
            );
        } else if stored.clouds.is_empty() {
            // Nothing on record: perhaps the wrong ledger, which is worth a warning.
            clouds.extend(placements);
        }
    }
    clouds
}

/// The kinds of implicit children that must be listed once more before a cloud counts as empty, and
/// from when. While the fleet has machines there, that is left to a later `down`.
pub fn awaited_children(state: &RunState, cloud: &str) -> Vec<(&'static str, Timestamp)> {
    let until = state.stored.clouds.get(cloud).and_then(|binding| binding.watched_until);
    let Some((client, until)) = state.desired.clients.get(cloud).zip(until) else {
        return Vec::new();
    };
    let is_stale = |kind: &&str| {
        let listed = state.observed.listing(cloud, kind).and_then(|listing| listing.last);
        listed.is_none_or(|(started, _)| started < until)
    };
    let is_left = || {
        let mut here = state.stored.records.values().filter(|it| it.key.cloud == cloud);
        state.desired.aim().is_down() || !here.any(|it| !it.to_delete && state.is_machine(it))
    };
    let stale = billed_children(client).filter(is_stale);
    stale.filter(|_| is_left()).map(|kind| (kind, until)).collect()
}

pub fn billed_children(client: &CloudClient) -> impl Iterator<Item = &'static str> {
    let capabilities = client.capabilities;
    let all = capabilities.kinds.iter().flat_map(|kind| kind.implicit_children).copied();
    all.filter(|name| capabilities.kind(name).is_some_and(|kind| !kind.free))
}
