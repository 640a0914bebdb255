//! Rolls out a pool's replacements: a few at a time, and none after the first that fails.
//!
//! [`disruption`] decides which nodes are replaced, how many at once, and which are deleted first.

use remuda_core::driver::Status;
use remuda_core::spec::Slot;

use super::placing::awaits_offers;
use super::{Cause, Decision, NodeView, PartPhase, Placing, View, disruption, launch, nodes};
use crate::model::{DesiredPool, Replacement, RunState};

/// The slots beside a pool's old nodes in which their replacements come up.
pub fn surge_slots(state: &RunState, pool: &str) -> impl Iterator<Item = Slot> {
    let active = state
        .attempts
        .rollout(pool)
        .filter(|it| !it.has_failed)
        .into_iter()
        .flat_map(|it| &it.active);
    let beside = active.filter(|(_, it)| it.deletes_first.is_none() && !it.is_old_removed);
    beside.map(move |(index, _)| Slot::new(pool, *index).surge())
}

/// Whether this run still has nodes of a pool to replace.
pub fn is_pending(view: &View, name: &str) -> bool {
    let (pool, rollout) = (view.state.desired.pools.get(name), view.state.attempts.rollout(name));
    !rollout.is_some_and(|it| it.has_failed)
        && (rollout.is_some_and(|it| !it.active.is_empty())
            || pool.is_some_and(|pool| !to_replace(view, name, pool).is_empty()))
}

/// A pool's nodes whose replacement has yet to begin.
fn to_replace<'v>(view: &'v View, name: &str, pool: &DesiredPool) -> Vec<NodeView<'v>> {
    if !disruption::may_replace_any(view, name, pool) {
        return Vec::new();
    }
    let waiting =
        view.nodes_of(name).filter(|node| view.state.attempts.replacement(node.slot).is_none());
    waiting.filter(|node| disruption::replacement(view, node).is_some()).collect()
}

/// Promotes, resumes or withdraws a replacement in its surge slot, however its launch is going.
pub fn decide_surge(view: &View, surge: &NodeView) -> Option<Decision> {
    let (state, slot) = (view.state, surge.slot.regular());
    let Some((slot, old)) = state.stored.nodes.get_key_value(&slot) else {
        let own = view.records_in(surge.slot).filter(|(_, record)| !record.to_delete);
        return Some(Decision::Promote(surge.slot.clone(), own.map(|(id, _)| id).collect()));
    };
    let has_failed = state.attempts.rollout(&slot.pool).is_some_and(|it| it.has_failed);
    let is_wanted = match state.attempts.replacement(slot) {
        Some(_) => !(has_failed && (surge.pool.spec.all_or_nothing || surge.machine().is_none())),
        // An earlier run left this replacement unfinished.
        None => match view.node(slot, old).and_then(|old| disruption::replacement(view, &old)) {
            Some(reason) => {
                let resumed = Replacement { reason, deletes_first: None, is_old_removed: false };
                return Some(Decision::BeginReplacement(slot.clone(), resumed));
            }
            None => false,
        },
    };
    let cause = || Cause::Withdrawn(format!("{slot} is not being replaced any more"));
    (!is_wanted).then(|| disruption::remove(view, surge.slot, surge.node, cause()))
}

pub fn decide(view: &View, placing: &Placing) -> Vec<Decision> {
    let mut decisions = Vec::new();
    for (name, pool) in &view.state.desired.pools {
        let under_way = advance(view, placing, name, pool);
        decisions.extend(if under_way.is_empty() {
            begin(view, placing, name, pool)
        } else {
            under_way
        });
    }
    decisions
}

fn advance(view: &View, placing: &Placing, name: &str, pool: &DesiredPool) -> Vec<Decision> {
    let state = view.state;
    let Some(rollout) = state.attempts.rollout(name) else { return Vec::new() };
    let node_in = |slot: &Slot| {
        state.stored.nodes.get_key_value(slot).and_then(|(slot, node)| view.node(slot, node))
    };
    let is_there = |slot: &Slot| node_in(&slot.surge()).is_some_and(|new| can_take_over(&new));
    let may_change =
        !pool.spec.all_or_nothing || surge_slots(state, name).all(|slot| is_there(&slot));
    let mut decisions = Vec::new();
    for (index, replacement) in &rollout.active {
        let slot = Slot::new(name, *index);
        let next = if replacement.is_old_removed { slot.clone() } else { slot.surge() };
        match state.stored.nodes.get(&slot) {
            Some(new) if replacement.is_old_removed => {
                decisions.extend(new.ready_at.map(|_| Decision::EndReplacement(slot)));
            }
            Some(old)
                if replacement.deletes_first.is_some()
                    || state.is_preview
                    || (may_change && is_there(&slot)) =>
            {
                decisions.push(disruption::remove(
                    view,
                    &slot,
                    old,
                    Cause::Drifted(replacement.reason.clone()),
                ));
            }
            _ if !rollout.has_failed && !state.is_preview && placing.cannot_fill(&next) => {
                return vec![Decision::FailRollout(name.to_owned())];
            }
            _ => {}
        }
    }
    decisions
}

/// Whether a replacement is ready, or lacks only the parts that its predecessor still has.
pub fn can_take_over(new: &NodeView) -> bool {
    let is_done = |part| matches!(new.part_phase(part), PartPhase::Usable(_) | PartPhase::Blocked);
    match new.slot.is_surge && new.parts().any(|part| new.is_withheld(part)) {
        true => new.status() == Some(&Status::Active) && new.parts().all(|part| is_done(part)),
        false => launch::has_passed(new),
    }
}

fn begin(view: &View, placing: &Placing, name: &str, pool: &DesiredPool) -> Vec<Decision> {
    let state = view.state;
    let rollout = state.attempts.rollout(name);
    let to_replace = to_replace(view, name, pool);
    if to_replace.is_empty() || rollout.is_some_and(|it| it.has_failed) {
        return Vec::new();
    }
    let is_informed = to_replace.iter().all(|node| {
        view.is_refreshed(&node.config.cloud)
            || state.observed.cloud_failure(&node.config.cloud).is_some()
    }) && !awaits_offers(state, name, pool)
        && !(state.desired.goal.fleet.budget.hourly.is_some() && view.awaits_prices());
    let may_begin =
        || is_informed && pool.spec.after.iter().all(|before| nodes::is_fully_ready(view, before));
    if !(state.is_preview || may_begin()) {
        return Vec::new();
    }
    let room = disruption::most_at_once(view, name, pool, &to_replace)
        .saturating_sub(rollout.map_or(0, |it| it.active.len()));
    let mut decisions = Vec::new();
    // On a cloud that cannot be reached, the old machine could not be deleted.
    for node in to_replace.iter().filter(|node| view.is_refreshed(&node.config.cloud)).take(room) {
        let Some(reason) = disruption::replacement(view, node) else { continue };
        if !state.is_preview && !placing.has_candidate_for(node.slot, pool) {
            return vec![Decision::FailRollout(name.to_owned())];
        }
        if disruption::exceeds_planned_price(view, node, &to_replace) {
            let reason = "`budget.hourly` has no room for a dearer machine beside the old one";
            let is_last = decisions.is_empty() && rollout.is_none_or(|it| it.active.is_empty());
            decisions
                .extend(is_last.then(|| Decision::StopPool(name.to_owned(), reason.to_owned())));
            break;
        }
        let deletes_first = disruption::deletes_first(view, node, &to_replace);
        let replacement = Replacement { reason, deletes_first, is_old_removed: false };
        decisions.push(Decision::BeginReplacement(node.slot.clone(), replacement));
    }
    decisions
}
