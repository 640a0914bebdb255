//! The disks that a change erases.

use std::collections::BTreeMap;

use remuda_core::driver::Status;
use remuda_core::spec::Slot;
use remuda_core::state::{Record, RecordId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{NodePhase, RunState};
use crate::plan::View;

/// A disk that may hold the user's work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Disk {
    /// The node that has it, or had it.
    pub node: Option<String>,
    /// `boot disk`, `volume NAME`, the cloud's word for a machine's own scratch disks, or `disk`.
    pub name: String,
    pub cloud: String,
    /// `None` for one that is no resource of its own, or that no listing has shown yet.
    pub id: Option<String>,
    pub size_gb: Option<u32>,
}

const BOOT: &str = "boot disk";

/// The disks of all that is marked for deletion in `after` but not in `before`, and those that a
/// stop erases.
pub(super) fn erased(before: &RunState, after: &View) -> Vec<Disk> {
    let state = after.state;
    let is_new = |id: &RecordId| before.stored.records.get(id).is_none_or(|it| !it.to_delete);
    let is_there =
        |id: &RecordId| state.observed.resource(*id).is_none_or(|it| it.status != Status::Deleting);
    let deleted = state
        .stored
        .records
        .iter()
        .filter(|(id, it)| it.to_delete && it.id.is_some() && is_new(id) && is_there(id));
    let mut parts = BTreeMap::new();
    let mut disks = Vec::new();
    for (&id, record) in deleted {
        if state.desired.is_disk(record) {
            let name =
                record.former_volume().map_or(BOOT.to_owned(), |name| format!("volume {name}"));
            disks.push(disk(
                record,
                name,
                record.id.clone(),
                state.observed.resource(id).and_then(|it| it.size),
            ));
        } else if state.is_machine(record) && !has_gone_by_itself(state, record) {
            let shape = state.stored.purchase_of(record).map(|purchase| purchase.shape);
            let part = parts.entry(shape).or_insert_with(|| {
                let slot = record.key.place.slot()?;
                Some(state.desired.config_of_shape(slot, shape?, &state.stored)?.machine)
            });
            let own_disk = part.as_ref().and_then(|it| it.own_disk);
            disks.extend(unrecorded(after, record, own_disk.unwrap_or(BOOT)));
            let scratch = part.as_ref().and_then(|it| it.scratch);
            disks.extend(scratch.map(|it| disk(record, it.name.to_owned(), None, None)));
        }
    }
    for node in after.nodes().filter(|node| matches!(node.phase(), NodePhase::Stopping(_))) {
        let wiped = node
            .config
            .machine
            .scratch
            .filter(|it| !it.survives_stop && node.status() == Some(&Status::Active));
        disks.extend(
            wiped
                .zip(node.machine())
                .map(|(it, id)| disk(&state.stored.records[&id], it.name.to_owned(), None, None)),
        );
    }
    let sort_key = |disk: &Disk| {
        (
            disk.node
                .as_ref()
                .map(|it| (it.rsplit_once('-').map(|it| it.0.to_owned()), it.len(), it.clone())),
            disk.name != BOOT,
            disk.name.clone(),
        )
    };
    disks.sort_by_cached_key(sort_key);
    disks
}

fn has_gone_by_itself(state: &RunState, machine: &Record) -> bool {
    machine.id.as_ref().is_some_and(|id| state.stored.intents[&machine.token].lost.contains(id))
}

/// A machine's disks that have no record: those listed on it, and those that it must have.
fn unrecorded(view: &View, machine: &Record, own_disk: &str) -> Vec<Disk> {
    let state = view.state;
    let volumes = state.stored.first_shape(machine).map_or(&[][..], |shape| &shape.volumes);
    let own = machine.key.place.slot().into_iter().flat_map(|slot| view.records_in(slot));
    let own: Vec<_> = own
        .map(|(_, it)| it)
        .filter(|it| state.desired.is_disk(it) && it.key.cloud == machine.key.cloud)
        .collect();
    let mut has_boot = own.iter().any(|it| it.former_volume().is_none() && !it.is_spared);
    let mut disks = Vec::new();
    for attached in state.observed.disks_on(machine) {
        let name = match attached
            .volume
            .as_ref()
            .and_then(|it| state.stored.volume_served_by(machine, it))
        {
            Some(volume) => format!("volume {volume}"),
            None if std::mem::replace(&mut has_boot, true) => "disk".to_owned(),
            None => BOOT.to_owned(),
        };
        disks.push(disk(machine, name, Some(attached.id.clone()), attached.size));
    }
    disks.extend((!has_boot).then(|| disk(machine, own_disk.to_owned(), None, None)));
    for volume in
        volumes.iter().filter(|it| state.volumes_made_with(machine).any(|name| name == it.name))
    {
        let name = format!("volume {}", volume.name);
        if disks.iter().all(|it| it.name != name)
            && own.iter().all(|it| it.volume() != Some(&volume.name))
        {
            disks.push(disk(machine, name, None, Some(volume.size.gib())));
        }
    }
    disks
}

fn disk(of: &Record, name: String, id: Option<String>, size_gb: Option<u32>) -> Disk {
    Disk {
        node: of.key.place.slot().map(Slot::to_string),
        name,
        cloud: of.key.cloud.to_string(),
        id,
        size_gb,
    }
}
