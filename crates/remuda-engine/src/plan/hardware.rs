//! When to look up a named type's GPUs: once per run, while its machines boot.

use std::time::Duration;

use super::{Operation, Schedule, View};
use crate::market::CatalogueState;
use crate::model::{Description, Mode};

/// How long a run with nothing else to do waits for the lookup.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub fn schedule(view: &View, schedule: &mut Schedule) {
    let state = view.state;
    if !(state.manages_nodes() && state.mode == Mode::Converge) {
        return;
    }
    for id in state.stored.nodes.secondary_index().shapes_without_hardware() {
        let Some(shape) = state.stored.shapes.get(&id).filter(|it| it.offer.is_none()) else {
            continue;
        };
        let cloud = &shape.placement.cloud;
        if !view.is_refreshed(cloud) || state.desired.clients[cloud].driver.market().is_none() {
            continue;
        }
        let is_catalogue_due = state.observed.clouds[cloud].catalogue_call.in_flight
            || (schedule.steps.iter())
                .any(|step| matches!(step.operation, Operation::Catalogue) && step.cloud == *cloud);
        match (state.observed.descriptions.get(&id), state.catalogue(cloud)) {
            (Some(Description::Requested(at)), _) => {
                _ = schedule.is_due(*at + LONGEST_WAIT, view.now)
            }
            (None, CatalogueState::NotFetched) if is_catalogue_due => {}
            (None, CatalogueState::NotFetched | CatalogueState::Fetched(_)) => {
                schedule.push(cloud, Operation::Describe(id));
                schedule.wake_at(view.now + LONGEST_WAIT);
            }
            _ => {}
        }
    }
}
