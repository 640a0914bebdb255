//! Enters what becomes of disks: those that came with a machine, and those that outlive one.

use remuda_core::driver::{Feature, Lifetime, Part, Resource};
use remuda_core::state::{Key, Record, RecordId, Shape};
use remuda_core::{EventKind, Timestamp};

use super::memory::AttachedDisk;
use super::{RunState, describe};

impl RunState {
    /// The disks without a record that the last listing showed on a machine.
    pub fn disks_on(&self, machine: &Record) -> impl Iterator<Item = &AttachedDisk> {
        let listings = self
            .memory
            .clouds
            .get(&machine.key.cloud)
            .into_iter()
            .flat_map(|it| it.listings.values());
        listings.filter_map(|listing| listing.attached.get(machine.id.as_ref()?)).flatten()
    }

    /// What a machine was made from.
    pub fn first_shape(&self, machine: &Record) -> Option<&Shape> {
        self.stored.shapes.get(&self.stored.purchase_of(machine)?.shape)
    }

    /// Names a disk that came with a machine. Its mark counts before its position, since an adopted
    /// machine has today's shape, whose `volumes` may be in another order.
    pub fn volume_served_by(&self, machine: &Record, disk: &Resource) -> Option<&str> {
        let shape = self.first_shape(machine)?;
        let volume = match disk.mark.as_ref().and_then(|it| Part::volume_in(it.part.as_ref()?)) {
            Some(name) => shape.volume(name),
            None => shape.volumes.get(disk.position?),
        };
        Some(&volume?.name)
    }

    /// The names of the volumes that a machine's own create made.
    pub fn volumes_made_with(&self, machine: &Record) -> impl Iterator<Item = &str> {
        let shape = self
            .first_shape(machine)
            .filter(|_| self.supports(&machine.key.cloud, Feature::VolumesWithMachine));
        let volumes = shape.into_iter().flat_map(|shape| &shape.volumes);
        volumes.filter(|volume| !volume.keep).map(|volume| volume.name.as_str())
    }

    /// The kind of the disks that come with a machine.
    pub fn disk_kind_of(&self, machine: &Record) -> Option<&'static str> {
        let kind = |name| self.desired.kind(&machine.key.cloud, name);
        kind(&machine.kind)?
            .implicit_children
            .iter()
            .copied()
            .find(|name| kind(name).is_some_and(|it| it.disk))
    }

    /// Gives a disk that came with a machine a record of its own, as the part of this name.
    pub(super) fn record_volume(
        &mut self,
        machine: RecordId,
        part: String,
        disk: Resource,
        now: Timestamp,
    ) {
        let machine = self.stored.records[&machine].clone();
        let Some(kind) = self.disk_kind_of(&machine) else { return };
        let listing = self.listing_mut(&machine.key.cloud, kind);
        let listed = listing.last.map(|(started, _)| started);
        listing
            .attached
            .entry(machine.id.clone().unwrap_or_default())
            .or_default()
            .retain(|it| it.id != disk.id);
        let is_blank = !machine.to_delete && !self.has_ready_node(&machine.key.place);
        let record = Record::new(
            Key { part, ..machine.key },
            kind,
            Lifetime::Machine,
            machine.token,
            machine.since,
        );
        let id = self.add_record(Record {
            id: Some(disk.id.clone()),
            member: machine.member,
            is_blank,
            ..record
        });
        self.observe_reply(id, disk);
        self.update_meters(id, now);
        self.memory.observations.entry(id).or_default().last_listed = listed;
    }

    pub(super) fn set_lifetime(&mut self, id: RecordId, lifetime: Lifetime, now: Timestamp) {
        self.stored.records.update(&id, |disk| (disk.lifetime, disk.is_spared) = (lifetime, false));
        let disk = self.stored.records[&id].clone();
        let fate = if lifetime == Lifetime::Kept { "is kept" } else { "goes with its node" };
        self.emit(
            now,
            EventKind::ResourceChanged,
            &disk.key.place,
            format!("{} {fate} from now on", describe(&disk)),
        );
    }

    /// Notes that a machine or a disk went without our asking, so that it is not deleted if it shows again.
    pub(super) fn note_loss(&mut self, id: RecordId) {
        let record = &self.stored.records[&id];
        if let Some(lost) =
            record.id.clone().filter(|_| self.is_machine(record) || self.is_disk(record))
        {
            self.stored.intents.update(&record.token, |intent| intent.lost.push(lost));
        }
    }

    /// A spared volume passes to the next node, unless that one's machine will bring its own.
    pub(super) fn spare(&mut self, id: RecordId, now: Timestamp) {
        let record = &self.stored.records[&id].clone();
        if self.is_disk(record) && !record.is_spared {
            let message = format!("{} is spared, since it may hold work", describe(record));
            self.emit(now, EventKind::ResourceChanged, &record.key.place, message);
        }
        let passes_on = record.volume().is_some()
            && !self.supports(&record.key.cloud, Feature::VolumesWithMachine);
        let is_left_over = self.is_disk(record) && !passes_on && !record.is_spared;
        self.stored.records.update(&id, |record| {
            record.is_spared = true;
            if is_left_over {
                record.unseat(id);
            }
        });
    }
}
