//! Applies decisions about a node: its launch, its removal, and its power, health and updates.

use std::cell::LazyCell;
use std::time::Duration;

use remuda_core::driver::{CloudError, Concern, ErrorKind, Stopping};
use remuda_core::spec::{Peers, Ready, Slot};
use remuda_core::state::{Key, Node, Place, PowerState, RecordId, ShapeId, StopCause, UpdateState};
use remuda_core::units::HumanDuration;
use remuda_core::{EventKind, Timestamp};

use super::{catalogues, decisions, disks, fabric};
use crate::model::{Attempt, Checks, FollowedZone, Replacement, RunState};
use crate::plan::{Cause, NodeView, Removal, UpdateFailure, View};

/// Fills in the peers of nodes that have none stored, such as adopted ones. A node is assumed to
/// have the stored addresses, unless one of those is newer than it. An update then checks that.
pub fn assume_peers(state: &mut RunState, now: Timestamp) {
    let mut assumed = Vec::new();
    for (name, pool) in state.desired.pools.iter().filter(|(_, it)| it.address_use.is_any()) {
        let view = LazyCell::new(|| View::new(state, now));
        let addresses = LazyCell::new(|| view.addresses_for(&pool.spec));
        let youngest = LazyCell::new(|| {
            let read = pool.pools_read.iter().flat_map(|name| view.nodes_of(name));
            read.filter_map(|it| it.node.ready_at).max()
        });
        let own = state.stored.nodes.iter().filter(|(slot, _)| slot.pool == *name);
        for (slot, node) in own.filter(|(_, it)| it.ready_at.is_some() && it.peers.is_none()) {
            let peers =
                state.desired.goal.fleet.peers(slot, &pool.spec, pool.spec.count, &addresses);
            let unknown = Peers { pool_size: pool.spec.count, ..Peers::default() };
            let peers = peers.unwrap_or(unknown);
            let may_be_old = pool.address_use.in_scripts
                && node.ready_at < *youngest
                && view.node(slot, node).is_some_and(|it| it.can_update());
            let peers =
                if may_be_old { Peers { first_boot: peers.first_boot, ..unknown } } else { peers };
            assumed.push((slot.clone(), peers));
        }
    }
    for (slot, peers) in assumed {
        state.stored.nodes.update(&slot, |node| node.peers = Some(peers));
    }
}

pub fn begin_attempt(state: &mut RunState, slot: Slot, now: Timestamp) {
    state.attempts.slots.entry(&slot).attempt.started = Some(now);
    if let Some(&Node { shape, ready_at: None, .. }) = state.stored.nodes.get(&slot) {
        fabric::warn_if_lacking(state, &slot, shape, now);
        let message = format!("launching on {}", state.stored.describe_shape(shape));
        state.emit(now, EventKind::NodeLaunching, &Place::Node(slot), message);
    }
}

/// Starts the `timeout` anew at a cloud's next turn to launch, for the nodes that only wait for one.
/// A node whose launch has failed gets no more time, so that every wait ends.
pub fn defer_timeouts(state: &mut RunState, cloud: &str, now: Timestamp, next_turn: Timestamp) {
    let view = View::new(state, now);
    let is_queued = |node: &NodeView| {
        let machine = &node.config.machine;
        let create = state.attempts.creates.get(&node.key(machine));
        node.config.cloud == cloud
            && node.machine().is_none()
            && create.is_none_or(|call| call.error.is_none())
            && node.inputs(machine).is_some()
    };
    let waiting =
        view.nodes().filter(|it| !it.is_ready() && it.deadline().is_some() && is_queued(it));
    for slot in waiting.map(|node| node.slot.clone()).collect::<Vec<_>>() {
        state.agenda.touch_slot(&slot);
        state.attempts.slots.entry(&slot).attempt.started = Some(next_turn);
    }
}

/// Notes the zone that a pool follows, and empties the slots that were filled without regard to it.
pub fn follow_zone(state: &mut RunState, pool: String, followed: FollowedZone, now: Timestamp) {
    let view = View::new(state, now);
    let unstarted = view.nodes_of(&pool).filter(|node| {
        !node.is_ready() && node.deadline().is_none() && view.records_in(node.slot).next().is_none()
    });
    for slot in unstarted.map(|node| node.slot.clone()).collect::<Vec<_>>() {
        state.stored.nodes.remove(&slot);
    }
    state.attempts.pools.entry(pool).or_default().followed = Some(followed);
}

/// Marks a node ready. `disks` are the node's, and may hold work from now on.
pub fn mark_ready(state: &mut RunState, slot: Slot, disks: &[RecordId], now: Timestamp) {
    state.stored.nodes.update(&slot, |node| node.ready_at = Some(now));
    for id in disks {
        state.stored.records.update(id, |disk| {
            (disk.is_blank, disk.is_spared, disk.is_superseded) = (false, false, false)
        });
    }
    end_attempt(state, slot, "ready", now);
}

/// Ends a successful attempt. A probe only sees `start` launched, so health checks follow.
fn end_attempt(state: &mut RunState, slot: Slot, message: &str, now: Timestamp) {
    set_ready(state, slot.clone(), message, now);
    let pool = state.desired.pools.get(slot.pool.as_str()).map(|pool| &pool.spec);
    if pool.is_some_and(|it| it.start.is_some() && it.ready != Ready::Running) {
        state.attempts.slots.entry(&slot).checks = Checks::after_launch(now);
    }
}

fn set_ready(state: &mut RunState, slot: Slot, message: &str, now: Timestamp) {
    state.stored.nodes.update(&slot, |node| (node.power, node.unhealthy) = (None, None));
    let attempts = state.attempts.slots.entry(&slot);
    attempts.next_attempt();
    attempts.checks = Checks::passed();
    state.emit(now, EventKind::NodeReady, &Place::Node(slot), message.to_owned());
}

/// Gives up a failed machine, but neither its node nor the time that the node has used.
pub fn relaunch(
    state: &mut RunState,
    slot: Slot,
    to_delete: &[RecordId],
    (at, error): (Timestamp, CloudError),
    now: Timestamp,
) {
    to_delete.iter().for_each(|id| decisions::mark_for_deletion(state, *id));
    forget_failures_in(state, &slot);
    let message = format!("trying again on its lease in {}: {error}", HumanDuration::new(at - now));
    let attempts = state.attempts.slots.entry(&slot);
    let started = attempts.next_attempt().started;
    attempts.attempt = Attempt { started, relaunch: Some((at, error)), ..Attempt::default() };
    state.emit(now, EventKind::Waiting, &Place::Node(slot), message);
}

pub fn terminate(
    state: &mut RunState,
    slot: &Slot,
    Removal { cause, to_delete, spared }: Removal,
    now: Timestamp,
) {
    let Some(node) = state.stored.nodes.remove(slot) else { return };
    if matches!(cause, Cause::Lost(_)) && node.ready_at.is_some() {
        to_delete.iter().for_each(|id| disks::note_loss(state, *id));
    }
    if node.ready_at.is_none() {
        note_failed_launch(state, &cause, &to_delete);
    }
    to_delete.iter().for_each(|id| decisions::mark_for_deletion(state, *id));
    spared.iter().for_each(|id| disks::spare(state, *id, now));
    forget_failures_in(state, slot);
    let rollout = state.attempts.pools.get_mut(slot.pool.as_str()).filter(|_| slot.is_regular());
    if let Some(replacement) = rollout.and_then(|pool| pool.rollout.active.get_mut(&slot.index)) {
        replacement.is_old_removed = true;
    }
    let attempts = state.attempts.slots.entry(slot);
    let had_started = attempts.next_attempt().started.is_some();
    attempts.was_replaced = true;
    if node.ready_at.is_some() {
        // A failed repair of the old node is no reason to leave its slot empty.
        attempts.given_up = None;
    }
    let reason = cause.reason().to_owned();
    let (kind, message) = match cause {
        Cause::Withdrawn(_) if !had_started && to_delete.is_empty() => return,
        Cause::Unwanted(_) | Cause::Withdrawn(_) => {
            (EventKind::NodeRemoved, format!("removing: {reason}"))
        }
        Cause::Idle(_) => {
            state.stored.terms.update(&(), |term| _ = term.idle_slots.insert(slot.clone()));
            (EventKind::NodeRemoved, format!("removing: {reason}"))
        }
        Cause::Drifted(_) => (EventKind::NodeRemoved, format!("replacing: {reason}")),
        Cause::Lost(_) => {
            attempts.losses += 1;
            attempts.given_up = (attempts.losses > 1).then(|| format!("lost twice: {reason}"));
            (EventKind::NodeFailed, format!("lost: {reason}"))
        }
        Cause::Broken(_) => {
            attempts.given_up = Some(reason.clone());
            (EventKind::NodeFailed, format!("failed: {reason}"))
        }
        Cause::Refused { error, of_machine } => {
            let is_mended = match error.concern {
                Some(Concern::Fabric) => {
                    fabric::give_up(state, &slot.pool, node.shape, &error, now)
                }
                Some(_) => false,
                None if error.kind == ErrorKind::Balance => false,
                None => leave_followed_zone(state, slot, node.shape, &error, &to_delete),
            };
            if !is_mended {
                catalogues::note_unavailable(
                    state, &slot.pool, node.shape, &error, of_machine, now,
                );
            }
            (
                EventKind::NodeFailed,
                format!("failed on {}: {reason}", state.stored.describe_shape(node.shape)),
            )
        }
    };
    state.emit(now, kind, &Place::Node(slot.clone()), message);
}

/// Leaves the zone to the cloud, if the one that the launch preferred may be why it was refused.
/// Returns whether it may.
fn leave_followed_zone(
    state: &mut RunState,
    slot: &Slot,
    shape: ShapeId,
    error: &CloudError,
    records: &[RecordId],
) -> bool {
    let tokens = records.iter().filter_map(|id| Some(state.stored.records.get(id)?.token));
    let mut intents = tokens.filter_map(|token| state.stored.intents.get(&token));
    let may_be_why = matches!(error.kind, ErrorKind::Capacity | ErrorKind::Invalid)
        && intents.any(|intent| intent.preferred_zone.is_some());
    let attempts = state.attempts.pools.get_mut(slot.pool.as_str()).filter(|_| may_be_why);
    let followed = attempts.and_then(|attempts| attempts.followed.as_mut());
    followed.map(|followed| followed.refused.insert(shape)).is_some()
}

/// Notes a failed launch, since it cost money and so would a retry. One that the cloud ends for
/// lack of capacity is not billed.
fn note_failed_launch(state: &mut RunState, cause: &Cause, to_delete: &[RecordId]) {
    let is_failure = match cause {
        Cause::Refused { error, .. } => error.kind != ErrorKind::Capacity,
        Cause::Lost(_) | Cause::Broken(_) | Cause::Withdrawn(_) => true,
        Cause::Unwanted(_) | Cause::Drifted(_) | Cause::Idle(_) => false,
    };
    let is_machine =
        |id: &&RecordId| state.stored.records.get(id).is_some_and(|it| state.is_machine(it));
    if is_failure && let Some(&machine) = to_delete.iter().find(is_machine) {
        state.attempts.failed_launches.insert(machine);
    }
}

/// Clears a slot's refusals and retries, since its next node may request something else.
fn forget_failures_in(state: &mut RunState, slot: &Slot) {
    let place = Place::Node(slot.clone());
    let first = Key { place: place.clone(), cloud: Default::default(), part: Default::default() };
    let attempts = &mut state.attempts;
    let refused =
        attempts.refusals.range(&first..).map(|(key, _)| key).take_while(|k| k.place == place);
    let retried =
        attempts.creates.range(&first..).map(|(key, _)| key).take_while(|k| k.place == place);
    for key in refused.chain(retried).cloned().collect::<Vec<_>>() {
        attempts.refusals.remove(&key);
        attempts.creates.remove(&key);
    }
}

pub fn confirm_losses(
    state: &mut RunState,
    pool: String,
    lost: usize,
    at: Timestamp,
    now: Timestamp,
) {
    let pause = HumanDuration::new(Duration::from_secs((at - now).as_secs().max(1)));
    let message = format!(
        "{lost} nodes of pool `{pool}` seem lost at once; looking again in {pause} before any is replaced"
    );
    state.emit(now, EventKind::Waiting, &Place::Fleet, message);
    state.attempts.pools.entry(pool).or_default().loss_confirmation = Some(at);
}

pub fn begin_replacement(
    state: &mut RunState,
    slot: Slot,
    replacement: Replacement,
    now: Timestamp,
) {
    if replacement.deletes_first.is_none() {
        let message = format!("stays until its replacement is there: {}", replacement.reason);
        state.emit(now, EventKind::Waiting, &Place::Node(slot.clone()), message);
    }
    state
        .attempts
        .pools
        .entry(slot.pool.into())
        .or_default()
        .rollout
        .active
        .insert(slot.index, replacement);
}

/// Moves a replacement, with its own records, into the slot that its predecessor has left.
pub fn promote(state: &mut RunState, surge: &Slot, own: &[RecordId], now: Timestamp) {
    let Some(node) = state.stored.nodes.remove(surge) else { return };
    let slot = surge.regular();
    let place = Place::Node(slot.clone());
    let moved: Vec<_> = own
        .iter()
        .map(|id| Key { place: place.clone(), ..state.stored.records[id].key.clone() })
        .collect();
    let conflicting =
        state.stored.records_in(&slot).filter(|(_, it)| !it.to_delete && moved.contains(&it.key));
    for id in conflicting.map(|(id, _)| id).collect::<Vec<_>>() {
        state.stored.records.update(&id, |record| record.unseat(id));
    }
    own.iter()
        .for_each(|id| state.stored.records.update(id, |record| record.key.place = place.clone()));
    forget_failures_in(state, surge);
    let passed = state.attempts.slots.entry(surge).next_attempt().passed;
    let attempts = state.attempts.slots.entry(&slot);
    attempts.next_attempt();
    (attempts.attempt, attempts.given_up) =
        (Attempt { started: Some(now), passed, ..Attempt::default() }, None);
    state.stored.nodes.insert(slot, node);
}

pub fn set_power(state: &mut RunState, slot: Slot, power: Option<PowerState>, now: Timestamp) {
    let Some(power) = power else { return end_attempt(state, slot, "running again", now) };
    let old = state.stored.nodes.get(&slot).and_then(|node| node.power);
    state.stored.nodes.update(&slot, |node| (node.power, node.unhealthy) = (Some(power), None));
    let attempts = state.attempts.slots.entry(&slot);
    attempts.next_attempt();
    let (kind, message) = match power {
        PowerState::Stopping(cause) => {
            attempts.has_changed_power = true;
            let why =
                if cause == StopCause::Idle { "it has been idle" } else { "that was asked for" };
            (EventKind::NodeStopped, format!("stopping: {why}"))
        }
        PowerState::Stopped(StopCause::Outside) => {
            let pool = state.desired.pools.get(slot.pool.as_str());
            let config = pool.and_then(|pool| pool.config_of(state.stored.nodes.get(&slot)?));
            let remedy = match config.map(|config| config.machine.stopping) {
                Some(Stopping::Impossible(_)) => "It cannot start again; `remuda up` replaces it",
                _ => "It keeps its disks; `remuda start` starts it",
            };
            (
                EventKind::NodeStopped,
                format!("its machine was stopped, and not by Remuda. {remedy}"),
            )
        }
        PowerState::Stopped(_) => (EventKind::NodeStopped, "stopped".to_owned()),
        PowerState::Starting(_) => {
            attempts.has_changed_power = true;
            (EventKind::NodeStarting, "starting".to_owned())
        }
        PowerState::Booting if matches!(old, Some(PowerState::Starting(_))) => return,
        PowerState::Booting => (EventKind::NodeStarting, "its machine was started".to_owned()),
    };
    state.emit(now, kind, &Place::Node(slot), message);
}

/// Applies a failed stop or start, which leaves the node in the state `power`.
pub fn fail_power_change(
    state: &mut RunState,
    slot: Slot,
    power: Option<PowerState>,
    reason: String,
    now: Timestamp,
) {
    state.stored.nodes.update(&slot, |node| node.power = power);
    let attempts = state.attempts.slots.entry(&slot);
    attempts.next_attempt();
    (attempts.has_changed_power, attempts.given_up) = (true, Some(reason.clone()));
    state.emit(now, EventKind::Warning, &Place::Node(slot), reason);
}

pub fn set_health(state: &mut RunState, slot: Slot, problem: Option<String>, now: Timestamp) {
    let Some(problem) = problem else { return set_ready(state, slot, "healthy again", now) };
    let was_healthy = state.stored.nodes.get(&slot).is_some_and(|node| node.unhealthy.is_none());
    state.stored.nodes.update(&slot, |node| node.unhealthy = Some(problem.clone()));
    if was_healthy {
        state.attempts.slots.entry(&slot).became_unhealthy = true;
        state.emit(
            now,
            EventKind::NodeUnhealthy,
            &Place::Node(slot),
            format!("unhealthy: {problem}"),
        );
    }
}

pub fn begin_update(
    state: &mut RunState,
    slot: Slot,
    update: UpdateState,
    reason: &str,
    now: Timestamp,
) {
    state.stored.nodes.update(&slot, |node| (node.update, node.unhealthy) = (Some(update), None));
    let attempts = state.attempts.slots.entry(&slot);
    attempts.next_attempt();
    attempts.was_updated = true;
    state.emit(now, EventKind::NodeUpdating, &Place::Node(slot), format!("updating: {reason}"));
}

pub fn end_update(
    state: &mut RunState,
    slot: Slot,
    shape: ShapeId,
    peers: Option<Peers>,
    now: Timestamp,
) {
    let took_steps = state.stored.nodes.get(&slot).is_some_and(|node| node.update.is_some());
    state
        .stored
        .nodes
        .update(&slot, |node| (node.shape, node.peers, node.update) = (shape, peers, None));
    match took_steps {
        true => end_attempt(state, slot, "updated", now),
        false => state.emit(
            now,
            EventKind::NodeUpdating,
            &Place::Node(slot),
            "its volumes are updated".to_owned(),
        ),
    }
}

/// Applies a failed update, or a failed boot after a start. The node stays, and is unhealthy.
pub fn fail_update(state: &mut RunState, slot: Slot, failure: UpdateFailure, now: Timestamp) {
    let (UpdateFailure::Failed(reason) | UpdateFailure::Undelivered(reason)) = &failure;
    state.stored.nodes.update(&slot, |node| {
        node.power = None;
        if let (Some(update), UpdateFailure::Failed(_)) = (&mut node.update, &failure) {
            update.failure = Some(reason.clone());
        }
    });
    let attempts = state.attempts.slots.entry(&slot);
    attempts.next_attempt();
    (attempts.was_updated, attempts.given_up) = (true, Some(reason.clone()));
    set_health(state, slot, Some(reason.clone()), now);
}
