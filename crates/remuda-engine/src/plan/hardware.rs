//! When to ask what GPUs a named type has: once in a run, while its machines boot.

use std::collections::BTreeSet;
use std::time::Duration;

use super::view::View;
use super::{Schedule, Work};
use crate::market::Stock;
use crate::world::Mode;
use crate::world::hardware::Description;

/// How long after the question a run with nothing else to do stays for the answer.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub fn schedule(view: &View, schedule: &mut Schedule) {
    let world = view.world;
    if !(world.manages_nodes() && world.mode == Mode::Converge) {
        return;
    }
    let unknown = world.state.nodes.values().filter(|node| node.hardware.is_none());
    for id in unknown.map(|node| node.shape).collect::<BTreeSet<_>>() {
        let Some(shape) = world.state.shapes.get(&id).filter(|it| it.offer.is_none()) else {
            continue;
        };
        let cloud = &shape.placement.cloud;
        if !view.is_surveyed(cloud) || world.target.sites[cloud].driver.market().is_none() {
            continue;
        }
        let is_catalogue_due = world.memory.clouds[cloud].stocking.in_flight
            || (schedule.steps.iter())
                .any(|step| matches!(step.work, Work::Catalogue) && step.cloud == *cloud);
        match (world.memory.descriptions.get(&id), world.stock(cloud)) {
            (Some(Description::Asked(at)), _) => _ = schedule.is_due(*at + LONGEST_WAIT, view.now),
            (None, Stock::Unasked) if is_catalogue_due => {}
            (None, Stock::Unasked | Stock::Known(_)) => {
                schedule.push(cloud, Work::Describe(id));
                schedule.wake_at(view.now + LONGEST_WAIT);
            }
            _ => {}
        }
    }
}
