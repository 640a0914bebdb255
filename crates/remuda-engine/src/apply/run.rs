//! The start and the end of a run, and a change of goal in between.

use std::collections::BTreeSet;
use std::time::Duration;

use remuda_core::driver::{CloudError, Connector, ErrorKind};
use remuda_core::state::{ClockChange, FleetState, Place};
use remuda_core::units::HumanDuration;
use remuda_core::{BootTime, EventKind, Owner, Timestamp};

use super::{catalogues, meters, nodes, responses};
use crate::model::{CALL_DEADLINE, CheckedGoal, Desired, RunState};
use crate::plan::{View, listing};

pub fn report_clock_change(state: &mut RunState, change: ClockChange, now: Timestamp) {
    let (way, by) = match change {
        ClockChange::Back(by) => ("back", by),
        ClockChange::Forward(by) => ("forward again", by),
    };
    let by = HumanDuration::new(Duration::from_secs((by.as_secs() + 30) / 60 * 60));
    let message =
        format!("the clock has been set {way}; the fleet's times are moved with it, by {by}");
    state.emit(now, EventKind::Warning, &Place::Fleet, message);
}

/// Limits the wait for a deleted machine's disks to `settle` from now.
pub fn cap_watches(state: &mut RunState, now: Timestamp) {
    for (name, client) in &state.desired.clients {
        let latest = Some(now + client.settle);
        if state.stored.clouds.get(name).is_some_and(|it| it.watched_until > latest) {
            state.stored.clouds.rewrite(name, |binding| binding.watched_until = latest);
        }
    }
}

pub fn start(
    owner: Owner,
    goal: CheckedGoal,
    mut stored: FleetState,
    connector: &dyn Connector,
    seed: u64,
    boot: Option<BootTime>,
    now: Timestamp,
) -> RunState {
    let clock_change = stored.follow_clock(boot.as_ref(), now);
    doubt_interrupted_sends(&mut stored, now);
    let desired = Desired::compile(goal, &mut stored, connector);
    let mut new = RunState::new(owner, desired, stored, seed, boot);
    let state = &mut new;
    clock_change.into_iter().for_each(|change| report_clock_change(state, change, now));
    cap_watches(state, now);
    let settle = state.desired.clients.values().map(|client| client.settle).max();
    state.stored.fold_intents(settle.unwrap_or_default(), now);
    fail_unopened_clouds(state, now);
    catalogues::rank_candidates(state);
    meters::update_all_meters(state, now);
    nodes::assume_peers(state, now);
    new
}

/// A cloud that cannot be opened is treated as one that cannot be reached.
fn fail_unopened_clouds(state: &mut RunState, now: Timestamp) {
    for (cloud, problem) in state.desired.unopened.clone() {
        if state.stored.clouds.get(&cloud).is_some_and(|binding| binding.in_use) {
            let error = CloudError::new(ErrorKind::Invalid, problem.to_string());
            responses::fail_cloud(state, &cloud, error, now);
        }
    }
}

/// Switches to a goal that another command has stored, and clears this run's failures.
pub fn change_goal(
    state: &mut RunState,
    goal: CheckedGoal,
    connector: &dyn Connector,
    now: Timestamp,
) {
    let mut desired = Desired::compile(goal, &mut state.stored, connector);
    // A cloud keeps its settings for the run: its account was checked with them, and calls to it
    // may still be in flight.
    for (name, client) in &state.desired.clients {
        if state.observed.clouds.contains_key(name) {
            desired.clients.insert(name.clone(), client.clone());
            desired.sign_ins.insert(name.clone(), state.desired.sign_ins[name].clone());
            desired.unopened.remove(name);
        }
    }
    if desired.goal.fleet != state.desired.goal.fleet {
        state.run.withdraw_consent();
    }
    state.desired = desired;
    state.agenda.touch_all();
    state.attempts.pools.clear();
    state.attempts.refusals.clear();
    for attempts in state.attempts.slots.all_mut() {
        (attempts.given_up, attempts.was_updated) = (None, false);
    }
    state.attempts.expired = None;
    fail_unopened_clouds(state, now);
    catalogues::rank_candidates(state);
}

/// Notes which clouds have shown that nothing of ours is left, so that later commands do not
/// depend on reaching them.
pub fn mark_clouds_unused(state: &mut RunState, now: Timestamp) {
    let view = View::new(state, now);
    let mut occupied: BTreeSet<_> =
        state.stored.records.values().map(|r| r.key.cloud.as_str()).collect();
    occupied.extend(view.open_doubts().map(|(_, intent, _)| intent.cloud.as_str()));
    let clouds = state.stored.clouds.keys();
    let vacant = clouds.filter(|cloud| {
        state.is_refreshed(cloud)
            && !occupied.contains(cloud.as_str())
            && listing::awaited_children(state, cloud).is_empty()
    });
    for cloud in vacant.cloned().collect::<Vec<_>>() {
        state.stored.clouds.update(&cloud, |binding| {
            binding.in_use = false;
            // The next `up` takes its sign-in from its own environment.
            binding.choices.retain(|_| !state.desired.goal.aim.is_down());
        });
    }
}

/// Puts in doubt the creates that were being sent when their process ended. Each may have gone out
/// at any time until then.
fn doubt_interrupted_sends(stored: &mut FleetState, now: Timestamp) {
    let sends: Vec<_> = stored
        .intents
        .iter()
        .filter_map(|(token, intent)| Some((*token, intent.sending?)))
        .collect();
    for (token, began) in sends {
        stored.intents.update(&token, |intent| {
            intent.sending = None;
            intent.doubt = Some(now.min(began + CALL_DEADLINE));
        });
    }
}
