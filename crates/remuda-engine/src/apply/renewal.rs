//! Applies the responses to calls that move the end of a lease or a timer.

use remuda_core::driver::{CloudError, ErrorKind, Resource};
use remuda_core::state::RecordId;
use remuda_core::{EventKind, Timestamp};

use super::listings;
use super::responses::ResponseContext;
use crate::model::{EndChanges, RunState, describe};

/// Notes a lease's end before a limit shortens it.
pub fn note_own_end(state: &mut RunState, id: RecordId) {
    let end = state.observed.resource(id).and_then(|lease| lease.ends_at);
    state.stored.records.update(&id, |lease| lease.own_end = lease.own_end.max(end));
}

/// Applies the response about a timer, or about shortening a lease. Neither is granted in part.
fn receive_exact_end(
    state: &mut RunState,
    context: ResponseContext,
    id: RecordId,
    requested: Timestamp,
    result: Result<Resource, CloudError>,
) {
    let record = state.stored.records[&id].clone();
    let observation = state.observed.observations.entry(id);
    let (kind, message) = match result {
        Ok(resource) => {
            let end = resource.ends_at.unwrap_or(Resource::NEVER);
            // If the call had no effect, repeating it would go on for ever.
            let is_over = !(requested..=requested + Resource::END_PRECISION).contains(&end);
            observation.end_changes = EndChanges { is_over, ..EndChanges::default() };
            observation.call.succeed();
            listings::observe_response(state, id, resource);
            let change = match end {
                Resource::NEVER => "no longer ends by itself".to_owned(),
                end => format!("now ends at {:.0}", end.to_jiff()),
            };
            (EventKind::ResourceChanged, format!("{} {change}", describe(&record)))
        }
        Err(error) if context.fail(&mut observation.call, &error) => return,
        Err(error) => {
            observation.end_changes.is_over = true;
            observation.call.succeed();
            let message = format!("cannot move the end of {}: {error}", describe(&record));
            (EventKind::Warning, message)
        }
    };
    state.emit(context.now, kind, &record.key.place, message);
}

/// Applies the response to a change of end. A refusal fails no node: that works until the
/// reservation ends.
pub fn receive_end_change(
    state: &mut RunState,
    context: ResponseContext,
    id: RecordId,
    requested: Timestamp,
    result: Result<Resource, CloudError>,
) {
    let Some(record) = state.stored.records.get(&id).cloned() else { return };
    let observation = state.observed.observations.entry(id);
    let ended = observation.resource.as_ref().and_then(|resource| resource.ends_at);
    let has_timer = observation.resource.as_ref().is_some_and(|it| it.timer.is_some());
    if has_timer || Some(requested) < ended {
        return receive_exact_end(state, context, id, requested, result);
    }
    let end_changes = &mut observation.end_changes;
    let is_first_refusal = end_changes.refused.is_none();
    end_changes.first_requested.get_or_insert(requested);
    match result {
        Ok(resource) => {
            // Without progress, repeating the call would go on for ever.
            end_changes.is_over = resource.ends_at <= ended;
            end_changes.granted = Some(requested);
            observation.call.succeed();
            let message = format!(
                "{} now ends at {:.0}",
                describe(&record),
                resource.ends_at.unwrap_or(requested).to_jiff()
            );
            if resource.ends_at >= record.own_end {
                state.stored.records.update(&id, |lease| lease.own_end = None);
            }
            listings::observe_response(state, id, resource);
            state.emit(context.now, EventKind::ResourceChanged, &record.key.place, message);
        }
        Err(error) => {
            let is_refusal = matches!(
                error.kind,
                ErrorKind::Capacity
                    | ErrorKind::Quota
                    | ErrorKind::Balance
                    | ErrorKind::Invalid
                    | ErrorKind::Denied
            );
            if is_refusal {
                (end_changes.refused, end_changes.is_over) =
                    (Some(requested), Some(requested) <= ended);
                observation.call.succeed();
            } else if context.fail(&mut observation.call, &error) {
                return;
            } else {
                end_changes.is_over = true;
            }
            if is_first_refusal {
                let message = format!(
                    "cannot extend {} until {:.0}: {error}",
                    describe(&record),
                    requested.to_jiff()
                );
                state.emit(context.now, EventKind::Warning, &record.key.place, message);
            }
        }
    }
}
