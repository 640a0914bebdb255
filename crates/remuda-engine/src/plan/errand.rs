//! One resource that no node needs, such as a lease of its own. It is wanted only once it works.

use std::sync::Arc;
use std::time::Duration;

use remuda_core::Timestamp;
use remuda_core::driver::{CloudError, ErrorKind, Inputs, Setting, Status};
use remuda_core::state::{Record, RecordId};
use remuda_core::units::HumanDuration;

use super::listing::Waits;
use super::view::View;
use super::{Batch, Decision, Schedule, Work};
use crate::world::retry::PATIENCE;
use crate::world::{Errand, Mode, describe};

/// A reservation that starts later than this is not waited for.
const SOON: Duration = Duration::from_secs(120);

/// Where an errand stands.
enum Progress {
    Absent,
    Requested,
    /// It should be active by now, and is given until then.
    Coming(Timestamp),
    Done,
    Failed(CloudError),
}

fn record<'v>(view: &View<'v>, errand: &Errand) -> Option<(RecordId, &'v Record)> {
    let mut records = view.world.state.records.iter();
    records
        .find(|(_, record)| !record.to_delete && record.key == errand.key)
        .map(|(id, r)| (*id, r))
}

fn progress(view: &View, errand: &Errand) -> Progress {
    let Some((id, record)) = record(view, errand) else { return Progress::Absent };
    let Some(resource) = view.world.resource(id) else { return Progress::Requested };
    let deadline = record.since + PATIENCE;
    match &resource.status {
        Status::Failed(error) => Progress::Failed(CloudError::new(
            error.kind,
            format!("{} failed: {error}", describe(record)),
        )),
        Status::Active => Progress::Done,
        _ if resource.starts_at.is_some_and(|start| start > record.since + SOON) => Progress::Done,
        _ if view.now < deadline => Progress::Coming(deadline),
        _ => {
            let message = format!(
                "{} is not active after {}",
                describe(record),
                HumanDuration::new(PATIENCE)
            );
            Progress::Failed(CloudError::new(ErrorKind::Capacity, message))
        }
    }
}

pub fn decide(view: &View) -> Option<Decision> {
    let world = view.world;
    let errand = world.errand()?;
    if world.memory.refusals.contains_key(&errand.key) {
        return record(view, errand).map(|(id, _)| Decision::Condemn(id));
    }
    let error = match progress(view, errand) {
        Progress::Done => return None,
        Progress::Failed(error) => error,
        _ if world.mode == Mode::RollBack => CloudError::new(ErrorKind::Unknown, "interrupted"),
        _ => world.lost(&errand.key.cloud)?.clone(),
    };
    Some(Decision::Refuse(errand.key.clone(), error))
}

pub fn schedule<'v>(view: &'v View, schedule: &mut Schedule, waits: &mut Waits<'v>) {
    let world = view.world;
    let Some(errand @ Errand { key, part }) = world.errand() else { return };
    if !world.is_surveyed(&key.cloud) || world.memory.refusals.contains_key(key) {
        return;
    }
    match progress(view, errand) {
        Progress::Absent => {
            let call = world.memory.creates.get(key);
            if call.is_none_or(|call| schedule.is_due(call.not_before, view.now)) {
                let known = |(name, setting): (&String, &Setting)| match setting {
                    Setting::Is(value) => Some((name.clone(), value.clone())),
                    _ => None,
                };
                let batch = Batch {
                    part: Arc::clone(part),
                    serial: false,
                    pool: String::new(),
                    keys: vec![key.clone()],
                    inputs: Inputs::new(),
                    settings: part.settings.iter().filter_map(known).collect(),
                    again: None,
                };
                schedule.push(&key.cloud, Work::Create(batch));
            }
        }
        Progress::Coming(deadline) => {
            waits.poll(&key.cloud, part.kind);
            schedule.wake_at(deadline);
        }
        Progress::Requested | Progress::Done | Progress::Failed(_) => {}
    }
}
