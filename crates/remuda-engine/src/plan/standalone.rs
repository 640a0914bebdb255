//! Creates a standalone resource: one that no node needs, such as a lease. It is deleted again
//! unless it comes to work.

use std::sync::Arc;
use std::time::Duration;

use remuda_core::driver::{Attribute, CloudError, ErrorKind, Inputs, Status};
use remuda_core::state::{Record, RecordId};
use remuda_core::units::HumanDuration;
use remuda_core::{Name, Timestamp};

use super::listing::Waits;
use super::{Batch, Decision, Operation, Schedule, View};
use crate::model::{Mode, OPERATION_TIMEOUT, StandaloneResource, describe};

/// A reservation that starts later than this is not waited for.
const SOON: Duration = Duration::from_secs(120);

/// The progress of a standalone resource.
enum Progress {
    Absent,
    Requested,
    /// It is not active yet, and has until this deadline.
    Provisioning(Timestamp),
    Done,
    Failed(CloudError),
}

fn record<'v>(view: &View<'v>, standalone: &StandaloneResource) -> Option<(RecordId, &'v Record)> {
    let mut records = view.state.stored.records.iter();
    records
        .find(|(_, record)| !record.to_delete && record.key == standalone.key)
        .map(|(id, r)| (*id, r))
}

fn progress(view: &View, standalone: &StandaloneResource) -> Progress {
    let Some((id, record)) = record(view, standalone) else { return Progress::Absent };
    let Some(resource) = view.state.observed.resource(id) else { return Progress::Requested };
    let deadline = record.since + OPERATION_TIMEOUT;
    match &resource.status {
        Status::Failed(error) => Progress::Failed(CloudError::new(
            error.kind,
            format!("{} failed: {error}", describe(record)),
        )),
        Status::Active => Progress::Done,
        _ if resource.starts_at.is_some_and(|start| start > record.since + SOON) => Progress::Done,
        _ if view.now < deadline => Progress::Provisioning(deadline),
        _ => {
            let message = format!(
                "{} is not active after {}",
                describe(record),
                HumanDuration::new(OPERATION_TIMEOUT)
            );
            Progress::Failed(CloudError::new(ErrorKind::Capacity, message))
        }
    }
}

pub fn decide(view: &View) -> Option<Decision> {
    let state = view.state;
    let standalone = state.standalone()?;
    if state.attempts.refusals.contains_key(&standalone.key) {
        return record(view, standalone).map(|(id, _)| Decision::MarkForDeletion(id));
    }
    let error = match progress(view, standalone) {
        Progress::Done => return None,
        Progress::Failed(error) => error,
        _ if state.mode == Mode::RollBack => CloudError::new(ErrorKind::Unknown, "interrupted"),
        _ => state.observed.cloud_failure(&standalone.key.cloud)?.clone(),
    };
    Some(Decision::Refuse(standalone.key.clone(), error))
}

pub fn schedule<'v>(view: &'v View, schedule: &mut Schedule, waits: &mut Waits<'v>) {
    let state = view.state;
    let Some(standalone @ StandaloneResource { key, part }) = state.standalone() else { return };
    if !state.is_refreshed(&key.cloud) || state.attempts.refusals.contains_key(key) {
        return;
    }
    match progress(view, standalone) {
        Progress::Absent => {
            let call = state.attempts.creates.get(key);
            if call.is_none_or(|call| schedule.is_due(call.not_before, view.now)) {
                let known = |(name, attribute): (&String, &Attribute)| match attribute {
                    Attribute::Is(value) => Some((name.clone(), value.clone())),
                    _ => None,
                };
                let batch = Batch {
                    part: Arc::clone(part),
                    serial: false,
                    pool: Name::default(),
                    keys: vec![key.clone()],
                    inputs: Inputs::new(),
                    attributes: part.attributes.iter().filter_map(known).collect(),
                    repeat_of: None,
                };
                schedule.push(&key.cloud, Operation::Create(Box::new(batch)));
            }
        }
        Progress::Provisioning(deadline) => {
            waits.poll(&key.cloud, part.kind);
            schedule.wake_at(deadline);
        }
        Progress::Requested | Progress::Done | Progress::Failed(_) => {}
    }
}
