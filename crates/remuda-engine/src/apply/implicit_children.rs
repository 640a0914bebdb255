//! Implicit children: resources that a create makes as a side effect, such as a machine's disks,
//! and that may outlive their parent.

use remuda_core::driver::Lifetime;
use remuda_core::state::Record;
use remuda_core::{EventKind, Timestamp};

use crate::model::{RunState, describe};
use crate::plan::listing::billed_children;

/// Asks for listings of the implicit children of a record that is being forgotten.
pub fn look_for_children(state: &mut RunState, record: &Record, now: Timestamp) {
    let cloud = &record.key.cloud;
    let Some(kind) = state.desired.kind(cloud, &record.kind) else { return };
    kind.implicit_children.iter().for_each(|child| ask_for_listing(state, cloud, child));

    expect_volumes_gone(state, record);
    // Listings may not show the children yet, and then one more would prove nothing.
    let client = &state.desired.clients[cloud.as_str()];
    let until = record.since + client.settle;
    let is_unseen =
        record.id.as_ref().is_some_and(|id| !state.observed.machines_with_children.contains(id));
    let billed = billed_children(client).find(|it| kind.implicit_children.contains(it));
    let Some(billed) = billed.filter(|_| is_unseen && now < until) else { return };
    let earlier = state.stored.clouds.get(cloud.as_str()).and_then(|binding| binding.watched_until);
    state
        .stored
        .clouds
        .update(&cloud.to_string(), |binding| binding.watched_until = earlier.max(Some(until)));
    if earlier.is_none_or(|earlier| earlier <= now) {
        let message = format!(
            "no listing has shown the {billed} that came with {}; one may yet until {:.0}",
            describe(record),
            until.to_jiff()
        );
        state.emit(now, EventKind::Waiting, &record.key.place, message);
    }
}

/// Asks for listings of what a create had made by the time that it was refused.
pub fn look_for_early_children(state: &mut RunState, record: &Record) {
    let cloud = &record.key.cloud;
    let Some(kind) = state.desired.kind(cloud, &record.kind) else { return };
    for child in kind.implicit_children {
        if state.desired.kind(cloud, child).is_some_and(|it| it.precedes_parent) {
            ask_for_listing(state, cloud, child);
        }
    }
}

fn ask_for_listing(state: &mut RunState, cloud: &str, kind: &'static str) {
    let tick = state.observed.tick;
    let listing = state.observed.listing_mut(cloud, kind);
    (listing.needed_since, listing.is_urgent) = (Some(tick), true);
}

/// Expects the volumes that came with a machine to have gone with it. A listing confirms that.
fn expect_volumes_gone(state: &mut RunState, machine: &Record) {
    if state.volumes_made_with(machine).next().is_none() {
        return;
    }
    let came_with_it = |it: &Record| {
        (it.token, it.member) == (machine.token, machine.member) && it.lifetime != Lifetime::Kept
    };
    let near = machine
        .key
        .place
        .slot()
        .map_or(&[][..], |it| state.stored.records.secondary_index().at(&it.pool, it.index));
    for id in near.iter().filter(|id| came_with_it(&state.stored.records[id])) {
        let observation = state.observed.observations.entry(*id);
        observation.deletion.accepted = true;
        (observation.changed, observation.awaits_listing) = (state.observed.tick, true);
    }
}
