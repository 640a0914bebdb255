//! What a create makes besides, such as a machine's disks, and may outlive what it came with.

use remuda_core::driver::Lifetime;
use remuda_core::state::Record;
use remuda_core::{EventKind, Timestamp};

use super::desired::CloudClient;
use super::{RunState, describe};

impl RunState {
    /// For a record that is being forgotten.
    pub(super) fn look_for_by_products(&mut self, record: &Record, now: Timestamp) {
        let cloud = &record.key.cloud;
        let Some(kind) = self.desired.kind(cloud, &record.kind) else { return };
        for implicit_child in kind.implicit_children {
            let tick = self.memory.tick;
            let listing = self.listing_mut(cloud, implicit_child);
            (listing.needed_since, listing.is_urgent) = (Some(tick), true);
        }

        self.expect_volumes_gone(record);
        // Listings may not have caught up with them yet, so that one more would prove nothing.
        let client = &self.desired.clients[cloud];
        let until = record.since + client.settle;
        let is_unseen =
            record.id.as_ref().is_some_and(|id| !self.memory.machines_with_children.contains(id));
        let billed = billed_by_products(client).find(|it| kind.implicit_children.contains(it));
        let Some(billed) = billed.filter(|_| is_unseen && now < until) else { return };
        let earlier = self.stored.clouds.get(cloud).and_then(|binding| binding.watched_until);
        self.stored
            .clouds
            .update(cloud, |binding| binding.watched_until = earlier.max(Some(until)));
        if earlier.is_none_or(|earlier| earlier <= now) {
            let message = format!(
                "no listing has shown the {billed} that came with {}; one may yet until {:.0}",
                describe(record),
                until.to_jiff()
            );
            self.emit(now, EventKind::Waiting, &record.key.place, message);
        }
    }

    /// The volumes that came with a machine should have gone with it, and a listing is to tell.
    fn expect_volumes_gone(&mut self, machine: &Record) {
        if self.volumes_made_with(machine).next().is_none() {
            return;
        }
        let came_with_it = |it: &Record| {
            (it.token, it.member) == (machine.token, machine.member)
                && it.lifetime != Lifetime::Kept
        };
        for (id, _) in self.stored.records.iter().filter(|(_, it)| came_with_it(it)) {
            let observation = self.memory.observations.entry(*id).or_default();
            observation.deletion.accepted = true;
            (observation.changed, observation.awaits_listing) = (self.memory.tick, true);
        }
    }

    /// The kinds that must be listed once more before a cloud counts as empty, and from when.
    /// While a fleet stands on it, that is left to the `down` to come.
    pub fn awaited_by_products(&self, cloud: &str) -> Vec<(&'static str, Timestamp)> {
        let until = self.stored.clouds.get(cloud).and_then(|binding| binding.watched_until);
        let Some((client, until)) = self.desired.clients.get(cloud).zip(until) else {
            return Vec::new();
        };
        let is_stale = |kind: &&str| {
            let listed = self.listing(cloud, kind).and_then(|listing| listing.last);
            listed.is_none_or(|(started, _)| started < until)
        };
        let is_left = || {
            let mut here = self.stored.records.values().filter(|it| it.key.cloud == cloud);
            self.aim().is_down() || !here.any(|it| !it.to_delete && self.is_machine(it))
        };
        let stale = billed_by_products(client).filter(is_stale);
        stale.filter(|_| is_left()).map(|kind| (kind, until)).collect()
    }
}

fn billed_by_products(client: &CloudClient) -> impl Iterator<Item = &'static str> {
    let capabilities = client.capabilities;
    let all = capabilities.kinds.iter().flat_map(|kind| kind.implicit_children).copied();
    all.filter(|name| capabilities.kind(name).is_some_and(|kind| !kind.free))
}
