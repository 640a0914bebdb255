//! Refuses changes to volumes that are known to fail, before anything is deleted.

use remuda_core::driver::{Feature, Lifetime, Part};
use remuda_core::spec::{Problem, Slot, Volume};
use remuda_core::state::{Place, Shape};

use crate::model::{DesiredPool, RunState};
use crate::plan::View;
use crate::plan::placing::{persistent_volumes, pinning_volumes};

/// Checks every pool's volumes. `after` is `before` with all decisions applied.
pub fn check(before: &RunState, after: &View) -> Result<(), Problem> {
    for (name, pool) in
        after.state.desired.pools.iter().filter(|(_, it)| !it.spec.volumes.is_empty())
    {
        let in_pool = |problem: Problem| problem.under(name.as_str()).under("pools");
        for slot in after.state.slots(name, pool) {
            let old = before.stored.nodes.get(&slot).filter(|node| node.ready_at.is_some());
            let old = old.and_then(|node| before.stored.shapes.get(&node.shape));
            for (position, volume) in pool.spec.volumes.iter().enumerate() {
                check_volume(after, &slot, old, volume)
                    .map_err(|it| in_pool(it.under(position).under("volumes")))?;
            }
            check_place(after, &slot, pool).map_err(in_pool)?;
        }
    }
    Ok(())
}

fn check_volume(
    view: &View,
    slot: &Slot,
    old: Option<&Shape>,
    volume: &Volume,
) -> Result<(), Problem> {
    let (state, name, wanted) = (view.state, &volume.name, volume.size.gib());
    let Some(node) =
        state.stored.nodes.get_key_value(slot).and_then(|(slot, node)| view.node(slot, node))
    else {
        return Ok(());
    };
    let part = node.config.blueprint.part(&Part::name_of_volume(name));
    let record = part.and_then(|part| node.record(part)).map(|id| &state.stored.records[&id]);
    let kept = record.filter(|it| it.lifetime == Lifetime::Kept);
    let earlier = old.and_then(|shape| shape.volume(name));
    let size = match earlier {
        Some(earlier) => (earlier.keep || volume.keep).then(|| earlier.size.gib()),
        None => kept.filter(|it| !it.is_blank).and(part).and_then(|part| node.resource(part)?.size),
    };
    if let Some(size) = size.filter(|size| *size > wanted) {
        return Err(Problem::at(
            "size",
            format!(
                "the kept volume `{name}` of {slot} has {size} GiB, and cannot shrink to {wanted}"
            ),
        )
        .hint("put its size back, or give it a new name to get a new, blank one"));
    }
    let supports = |feature| node.client.capabilities.supports(feature);
    if let Some(id) = kept.and_then(|it| it.id.as_ref()).filter(|_| {
        !volume.keep && node.machine().is_none() && supports(Feature::VolumesWithMachine)
    }) {
        return Err(Problem::at(
            "keep",
            format!("{slot} has a kept volume `{name}`, which its new machine could not take up"),
        )
        .hint(format!(
            "write `keep: true`, give the volume a new name, or run: remuda volumes delete {id}"
        )));
    }
    let is_running = node.phase().is_running();
    let changes = !node.config.is_drifted() && earlier.is_none_or(|it| it.size < volume.size);
    if is_running && changes && !node.is_complete() && !supports(Feature::LiveVolumes) {
        let message = format!(
            "on `{}` a volume is added or grown only while its machine is stopped, and {slot} runs",
            node.config.cloud
        );
        return Err(Problem::new(message).hint(format!(
            "run `remuda stop {}`; the next `up` then makes the change and starts it",
            slot.pool
        )));
    }
    Ok(())
}

/// Checks that `from` allows the cloud and zone of a slot's volumes, where a new node has to go.
fn check_place(view: &View, slot: &Slot, pool: &DesiredPool) -> Result<(), Problem> {
    let pinning_volumes = pinning_volumes(&persistent_volumes(view, slot, pool), pool);
    let Some(disk) = pinning_volumes
        .last()
        .filter(|_| !view.state.stored.has_ready_node(&Place::Node(slot.clone())))
    else {
        return Ok(());
    };
    let (cloud, zone) = (&disk.key.cloud, disk.zone.as_deref());
    if let Some(other) = pinning_volumes.iter().map(|it| &it.key.cloud).find(|it| *it != cloud) {
        let message = format!(
            "{slot} has kept volumes on both `{other}` and `{cloud}`, and can use only one cloud's"
        );
        return Err(Problem::at("from", message).hint(
            "leave the other cloud out of `from` for one `up`, or delete its volumes with `remuda volumes delete`",
        ));
    }
    if pool
        .options
        .iter()
        .any(|option| option.placement.cloud == *cloud && option.placement.allows_zone(zone))
    {
        return Ok(());
    }
    let place = zone.map_or(cloud.to_string(), |zone| format!("{cloud} {zone}"));
    let volume = disk.volume().unwrap_or_default();
    Err(Problem::at("from", format!("the volume `{volume}` of {slot} is in {place}, and no entry leads there"))
        .hint("add one, give the volume a new name to get a new, blank one, or delete it with `remuda volumes delete`"))
}
