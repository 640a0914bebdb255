//! Applies the planner's decisions to the run's state.

use std::time::Duration;

use remuda_core::driver::{Lifetime, Resource, Status};
use remuda_core::state::{Intent, Place, Record, RecordId};
use remuda_core::units::HumanDuration;
use remuda_core::{EventKind, Timestamp, Token};

use super::{catalogues, disks, hardware, implicit_children, limits, nodes, quarantine};
use crate::model::{NodePhase, OPERATION_TIMEOUT, Retry, RunState, describe};
use crate::plan;
use crate::plan::{Decision, View};

/// Plans and applies until nothing is left to decide. `note` sees each decision before it applies.
pub fn decide_all(
    state: &mut RunState,
    now: Timestamp,
    mut note: impl FnMut(&RunState, &Decision),
) {
    while let Some(reason) = decide_until_limit(state, now, &mut note) {
        limits::expire(state, reason, now);
    }
}

/// Like [`decide_all`], but stops at a limit that has been reached, and returns the reason. A run
/// has to store the teardown goal before it decides anything that follows from it.
pub fn decide_until_limit(
    state: &mut RunState,
    now: Timestamp,
    mut note: impl FnMut(&RunState, &Decision),
) -> Option<String> {
    loop {
        let view = View::new(state, now);
        let due = view.due();
        let decisions = plan::decide(&due);
        if decisions.is_empty() {
            if cfg!(debug_assertions) {
                let hidden = plan::decide(&View::of_everything(state, now).due());
                assert!(hidden.is_empty(), "the agenda hides {hidden:?}");
            }
            let verdicts = plan::agenda::review(&due);
            state.agenda.update(verdicts);
            return None;
        }
        for decision in decisions {
            note(state, &decision);
            match decision {
                Decision::Expire(reason) => return Some(reason),
                decision if cfg!(debug_assertions) => apply_checked(state, decision, now),
                decision => apply(state, decision, now),
            }
        }
    }
}

/// Applies a decision, and panics at an illegal phase transition, so that every test checks them.
fn apply_checked(state: &mut RunState, decision: Decision, now: Timestamp) {
    let slot = decision.slot().cloned();
    let phase = |state: &RunState| state.stored.nodes.get(slot.as_ref()?).map(NodePhase::of);
    let before = phase(state);
    apply(state, decision, now);
    if let Some((before, after)) = before.zip(phase(state)) {
        assert!(before.may_become(after), "a node went from {before:?} to {after:?}");
    }
}

/// Puts on the agenda the nodes that a decision may concern.
fn touch(state: &mut RunState, decision: &Decision) {
    match (decision, decision.slot()) {
        (
            Decision::MarkForDeletion(id) | Decision::Forget(id) | Decision::RecordVolume(id, ..),
            _,
        ) => state.touch(*id),
        // A failure can rule out an offer for a whole pool, or stop the pool.
        (Decision::Terminate(..) | Decision::Relaunch(..), _) | (_, None) => {
            state.agenda.touch_all()
        }
        (_, Some(slot)) => state.agenda.touch_slot(slot),
    }
}

fn apply(state: &mut RunState, decision: Decision, now: Timestamp) {
    touch(state, &decision);
    match decision {
        Decision::CreateNode(slot, shape) => {
            state.stored.nodes.insert(slot, hardware::new_node(state, shape))
        }
        Decision::BuildConfig(pool, candidate, fabric) => {
            catalogues::build_config(state, &pool, candidate, fabric)
        }
        Decision::FollowZone(pool, followed) => nodes::follow_zone(state, pool, followed, now),
        Decision::WaitForCapacity(pool, until) => {
            catalogues::wait_for_capacity(state, &pool, until, now)
        }
        Decision::RetryUnavailable(pool) => catalogues::retry_unavailable(state, &pool),
        Decision::BeginTerm => limits::begin_term(state, now),
        Decision::EndTerm => _ = state.stored.terms.remove(&()),
        Decision::RefillIdleSlots => state.stored.terms.update(&(), |term| term.idle_slots.clear()),
        Decision::WarnOfSpend { spent, total } => limits::warn_of_spend(state, spent, total, now),
        Decision::Expire(reason) => limits::expire(state, reason, now),
        Decision::BeginAttempt(slot) => nodes::begin_attempt(state, slot, now),
        Decision::MarkReady(slot, own) => nodes::mark_ready(state, slot, &own, now),
        Decision::Relaunch(slot, to_delete, at, error) => {
            nodes::relaunch(state, slot, &to_delete, (at, error), now)
        }
        Decision::Terminate(slot, removal) => nodes::terminate(state, &slot, removal, now),
        Decision::ConfirmLosses(pool, lost, at) => {
            nodes::confirm_losses(state, pool, lost, at, now)
        }
        Decision::BeginReplacement(slot, replacement) => {
            nodes::begin_replacement(state, slot, replacement, now)
        }
        Decision::Promote(slot, own) => nodes::promote(state, &slot, &own, now),
        Decision::EndReplacement(slot) => {
            let rollout = &mut state.attempts.pools.entry(slot.pool.into()).or_default().rollout;
            rollout.active.remove(&slot.index);
            rollout.finished += 1;
        }
        Decision::FailRollout(pool) => {
            state.attempts.pools.entry(pool).or_default().rollout.has_failed = true
        }
        Decision::SetPower(slot, power) => nodes::set_power(state, slot, power, now),
        Decision::FailPowerChange(slot, power, reason) => {
            nodes::fail_power_change(state, slot, power, reason, now)
        }
        Decision::SetHealth(slot, problem) => nodes::set_health(state, slot, problem, now),
        Decision::BeginUpdate(slot, update, reason) => {
            nodes::begin_update(state, slot, update, &reason, now)
        }
        Decision::EndUpdate(slot, shape, peers) => {
            nodes::end_update(state, slot, shape, peers, now)
        }
        Decision::FailUpdate(slot, failure) => nodes::fail_update(state, slot, failure, now),
        Decision::NotePeers(slot, peers) => {
            state.stored.nodes.update(&slot, |node| node.peers = Some(peers))
        }
        Decision::RecordVolume(machine, part, disk) => {
            disks::record_volume(state, machine, part, *disk, now)
        }
        Decision::SetLifetime(id, lifetime) => disks::set_lifetime(state, id, lifetime, now),
        Decision::Spare(id) => state.stored.records.update(&id, |record| record.is_spared = true),
        Decision::Supersede(id) => {
            state.stored.records.update(&id, |disk| disk.is_superseded = true)
        }
        Decision::Unspare(id) => {
            state.stored.records.update(&id, |record| record.is_spared = false)
        }
        Decision::Quarantine(slot, quarantine, own) => {
            quarantine::quarantine(state, slot, quarantine, &own, now)
        }
        Decision::GiveUpRepair(slot, reason) => {
            let message = format!("cannot be repaired: {reason}");
            state.emit(now, EventKind::Warning, &Place::Node(slot.clone()), message);
            state.attempts.slots.entry(&slot).given_up = Some(reason);
        }
        Decision::StopPool(pool, reason) => {
            state.attempts.pools.entry(pool).or_default().stopped = Some(reason);
        }
        Decision::Refuse(key, error) => _ = state.attempts.refusals.insert(key, error),
        Decision::MarkForDeletion(id) => mark_for_deletion(state, id),
        Decision::CancelDeletion(id, lifetime) => cancel_deletion(state, id, lifetime),
        Decision::Release(id) => {
            state.stored.records.remove(&id);
            state.observed.observations.remove(id);
        }
        Decision::GiveUpDeletion(id, reason) => give_up_deleting(state, id, reason, now),
        Decision::Forget(id) => forget(state, id, now),
        Decision::ExplainDoubt(token, until) => explain_doubt(state, token, until, now),
    }
}

/// Reports the wait for a doubt. One message covers all so far, as `token`'s is the last to settle.
fn explain_doubt(state: &mut RunState, token: Token, until: Timestamp, now: Timestamp) {
    let doubted = state.stored.intents_in_doubt();
    state.warned.doubts.extend(doubted.map(|(token, _)| *token));
    let Intent { kind, cloud, .. } = &state.stored.intents[&token];
    let wait = HumanDuration::new(Duration::from_secs((until - now).as_secs() + 1));
    let message = format!(
        "watching {cloud} for up to {wait}, in case an unanswered request for {kind} took effect"
    );
    state.emit(now, EventKind::Waiting, &Place::Fleet, message);
}

pub fn mark_for_deletion(state: &mut RunState, id: RecordId) {
    if state.stored.records.get(&id).is_some_and(|record| !record.to_delete) {
        state.stored.records.rewrite(&id, |record| record.to_delete = true);
    }
    if let Some(observation) = state
        .observed
        .observations
        .get_mut(id)
        .filter(|s| !s.call.in_flight && s.deletion.deadline.is_none())
    {
        observation.call = Retry::default();
    }
}

fn cancel_deletion(state: &mut RunState, id: RecordId, lifetime: Lifetime) {
    state
        .stored
        .records
        .update(&id, |record| (record.to_delete, record.lifetime) = (false, lifetime));
    if let Some(observation) = state.observed.observations.get_mut(id) {
        (observation.deletion, observation.call) = Default::default();
    }
}

pub fn give_up_deleting(state: &mut RunState, id: RecordId, reason: String, now: Timestamp) {
    let Some(record) = state.stored.records.get(&id).cloned() else { return };
    let message = format!("cannot delete {}: {reason}", describe(&record));
    state.emit(now, EventKind::Warning, &record.key.place, message);
    state.observed.observations.entry(id).deletion.stuck = Some(reason);
}

/// Sets the deadline of a resource that is being deleted, whoever deleted it.
pub fn expect_gone(state: &mut RunState, id: RecordId, now: Timestamp) {
    state.observed.observations.entry(id).deletion.deadline.get_or_insert(now + OPERATION_TIMEOUT);
}

/// Warns of a create in doubt that can no longer be traced. A kind that takes no mark is found only
/// through its machine. Once that is gone, the resource cannot be told from the user's own.
fn report_if_untraceable(state: &mut RunState, record: &Record, machine: &str, now: Timestamp) {
    let listed = || state.observed.observations.values().filter(|it| it.missing.is_none());
    let is_live = |found: &Resource| {
        found.id == machine && !matches!(found.status, Status::Deleting | Status::Gone)
    };
    if !listed().any(|observation| observation.resource.as_ref().is_some_and(is_live)) {
        let message = format!(
            "an unattached {} may be ours: its create got no clear answer, it takes no mark, and {machine} is gone",
            describe(record)
        );
        state.emit(now, EventKind::Warning, &record.key.place, message.clone());
        state.attempts.untraceable.push((record.clone(), message));
    }
}

fn forget(state: &mut RunState, id: RecordId, now: Timestamp) {
    if state.stored.records.get(&id).is_some_and(|it| !it.to_delete && !it.is_blank) {
        disks::note_loss(state, id);
    }
    let Some(record) = state.stored.records.remove(&id) else { return };
    state.observed.observations.remove(id);
    state.stored.close_meters(&record, now);
    if record.id.is_none() {
        state.attempts.failed_launches.remove(&id);
    }
    let was_in_doubt = state.stored.intents.get(&record.token).is_some_and(|i| i.doubt.is_some());
    if let (None, Some(machine), true) = (&record.id, &record.via_machine, was_in_doubt) {
        report_if_untraceable(state, &record, machine, now);
    }
    if record.id.is_some() || was_in_doubt {
        implicit_children::look_for_children(state, &record, now);
    } else {
        implicit_children::look_for_early_children(state, &record);
    }
    if record.id.is_some() {
        let message = format!("{} is gone", describe(&record));
        state.emit(now, EventKind::ResourceDeleted, &record.key.place, message);
    }
}
