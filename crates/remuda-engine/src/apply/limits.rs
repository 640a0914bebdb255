//! Applies decisions about `ttl` and `budget.total`, and tracks the time that machines are stopped.

use remuda_core::driver::{Resource, Status};
use remuda_core::market::Money;
use remuda_core::state::{Place, PowerState, Record, RecordId, Term};
use remuda_core::{EventKind, Timestamp};

use crate::model::RunState;

/// Begins the term at `latest`, or at the purchase of the oldest existing machine if that is
/// earlier.
pub fn begin_term(state: &mut RunState, latest: Timestamp) {
    let wanted = state.stored.records.values().filter(|record| !record.to_delete);
    let purchases = wanted.filter_map(|record| state.stored.purchase_of(record));
    let began = purchases.map(|purchase| purchase.at).fold(latest, Timestamp::min);
    let clock = state.boot.clone().map(Into::into);
    state.stored.terms.insert((), Term { began, clock, ..Term::default() });
}

pub fn warn_of_spend(state: &mut RunState, spent: Money, total: Money, now: Timestamp) {
    state.stored.terms.update(&(), |term| term.warned_of = Some(total));
    let message = format!(
        "the fleet has spent an estimated {spent}, and is brought down at its `budget.total` of {total}"
    );
    state.emit(now, EventKind::Warning, &Place::Fleet, message);
}

pub fn expire(state: &mut RunState, reason: String, now: Timestamp) {
    state.desired.goal = state.desired.ended_goal(&reason);
    state.desired.pools.clear();
    state.agenda.touch_all();
    state.emit(
        now,
        EventKind::Warning,
        &Place::Fleet,
        format!("bringing the fleet down: {reason}"),
    );
    state.attempts.expired = Some(reason);
}

/// Pauses or resumes a machine's billed time, from what a listing shows. A machine that is about to
/// be started counts as running, since no listing may follow the start for a long time.
pub fn note_power(state: &mut RunState, id: RecordId, machine: &Resource, now: Timestamp) {
    let stays_stopped = |record: &Record| {
        let node = record.key.place.slot().and_then(|slot| state.stored.nodes.get(slot));
        record.to_delete
            || node.is_some_and(|it| {
                it.ready_at.is_some() && !matches!(it.power, Some(PowerState::Starting(_)))
            })
    };
    let is_free = machine.status == Status::Stopped && !machine.is_billed_stopped;
    let has_just_stopped = |record: &Record| record.stopped_at.is_none() && stays_stopped(record);
    if let Some(record) = state.stored.records.get(&id).filter(|it| is_free && has_just_stopped(it))
    {
        // A timer stops a machine while no Remuda runs, perhaps days before this listing.
        let metered = state.stored.machine_meter(record).map_or(now, |meter| meter.since);
        let at = machine.ends_at.map_or(now, |end| end.max(metered).min(now));
        state.stored.records.rewrite(&id, |record| record.stopped_at = Some(at));
    } else if !is_free
        && matches!(machine.status, Status::Active | Status::Pending | Status::Stopped)
    {
        resume_meter(state, id, now);
    }
}

pub fn resume_meter(state: &mut RunState, id: RecordId, now: Timestamp) {
    if let Some(since) = state.stored.records.get(&id).and_then(|record| record.stopped_at) {
        state.stored.records.rewrite(&id, |it| {
            (it.stopped_at, it.stopped_ms) =
                (None, it.stopped_ms + (now - since).as_millis() as u64);
        });
    }
}
