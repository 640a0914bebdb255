//! Decisions about nodes: which to create, start, mark ready or terminate.

use std::collections::BTreeMap;

use remuda_core::driver::{Lifetime, Part, Status};
use remuda_core::spec::Slot;

use super::placing::is_stopped;
use super::view::SelectedNode;
use super::{
    Decision, NodeView, PartPhase, Placing, Selection, View, disruption, health, launch, power,
    quarantine, rollout, updates, zones,
};
use crate::model::{Mode, NodePhase};

/// The next decisions about nodes. Failures come first, since they change where the next node may
/// come from and which nodes may start.
pub fn decide(due: &Selection) -> Vec<Decision> {
    let (view, state) = (due.view, due.view.state);
    let verdicts: Vec<_> =
        due.stored_nodes().iter().filter_map(|it| decide_node(view, it)).collect();
    if !verdicts.is_empty() || state.mode != Mode::Converge {
        return verdicts;
    }
    let placing = Placing::of(view);
    let stages: [&dyn Fn() -> Vec<Decision>; 6] = [
        &|| stops(view, &placing).collect(),
        &|| if state.run.kind.adds_nodes() { zones::decide(view) } else { Vec::new() },
        &|| if state.run.kind.adds_nodes() { placing.decisions() } else { Vec::new() },
        &|| rollout::decide(view, &placing),
        &|| updates::begin(due),
        &|| advance(due),
    ];
    stages.iter().map(|stage| stage()).find(|decisions| !decisions.is_empty()).unwrap_or_default()
}

fn decide_node(view: &View, (slot, node, wanted): &SelectedNode) -> Option<Decision> {
    let cause = match (NodePhase::of(node), wanted) {
        (NodePhase::Quarantined, _) => {
            quarantine::end_of_quarantine(view, node.quarantine.as_ref()?)?
        }
        (_, None) => disruption::unwanted_cause(view, slot, node)?,
        (NodePhase::Launching, Some(node)) => return launch::decide(view, node),
        (_, Some(node)) => return decide_ready_node(view, node),
    };
    Some(disruption::remove(view, slot, node, cause))
}

/// Decides about a node that has been ready, and so may hold work.
fn decide_ready_node(view: &View, node: &NodeView) -> Option<Decision> {
    if let Some(removal) = disruption::decide(view, node) {
        return Some(removal);
    }
    if view.state.mode != Mode::Converge
        || !view.is_refreshed(&node.config.cloud)
        || disruption::loss(view, node).is_some()
    {
        return None;
    }
    if let Some(decision) = power::decide(view, node) {
        return Some(decision);
    }
    let about_readiness = match node.phase() {
        NodePhase::Ready if node.is_given_up() && node.node.unhealthy.is_some() => None,
        NodePhase::Ready => health::decide(view, node),
        NodePhase::Updating | NodePhase::UpdateFailed if !node.pool.is_usable() => return None,
        NodePhase::Updating | NodePhase::UpdateFailed | NodePhase::Booting => {
            updates::conclude(view, node)
        }
        _ => return None,
    };
    if about_readiness.is_some()
        || node.is_given_up()
        || node.is_complete()
        || only_lacks_room_for_others(view, node)
    {
        return about_readiness;
    }
    let reason = match node.status() {
        // A wait would only hold up the run. The next one looks again.
        Some(Status::Unknown(error)) => Some(error.message.clone()),
        _ => launch::refusal(view, node).map(|(error, _)| error.message),
    };
    Some(Decision::GiveUpRepair(node.slot.clone(), reason.or(launch::overdue(view, node))?))
}

/// Whether a ready node only waits for a shared part to grow for nodes that are not ready. If it
/// does not grow, those nodes fail and this one is complete again.
fn only_lacks_room_for_others(view: &View, node: &NodeView) -> bool {
    let is_growing = |part: &Part| {
        part.counts_nodes() && matches!(node.part_phase(part), PartPhase::NeedsUpdate(..))
    };
    node.parts().all(|part| node.is_usable(part) || is_growing(part))
        && view.nodes().any(|other| !other.is_ready() && other.node.shape == node.node.shape)
}

fn stops(view: &View, placing: &Placing) -> impl Iterator<Item = Decision> {
    let state = view.state;
    let running = state.desired.pools.iter().filter(move |(name, _)| !is_stopped(state, name));
    running.filter_map(move |(name, pool)| {
        let reason = match pool.spec.after.iter().find(|before| placing.falls_short(before)) {
            Some(before) => format!("pool `{before}`, which it comes after, fell short"),
            None if pool.spec.all_or_nothing && placing.falls_short(name) => {
                let obstacle = placing.pools.get(&**name).and_then(|it| it.obstacle.clone());
                obstacle.unwrap_or(
                    "the pool is `all_or_nothing`, and not all of it could be had".into(),
                )
            }
            None => return None,
        };
        Some(Decision::StopPool(name.clone(), reason))
    })
}

/// Whether every node of a pool is ready and running, with no replacement to come.
pub fn is_fully_ready(view: &View, name: &str) -> bool {
    let Some(pool) = view.state.desired.pools.get(name) else { return true };
    let is_fully_ready = |node: &NodeView| {
        node.is_ready()
            && node.node.power.is_none()
            && node.is_complete()
            && view.is_refreshed(&node.config.cloud)
    };
    view.nodes_of(name).filter(is_fully_ready).count() == view.state.slots(name, pool).count()
        && !rollout::is_pending(view, name)
}

/// Whether this run has anything to do for a node.
pub fn is_unfinished(view: &View, node: &NodeView) -> bool {
    match node.phase() {
        NodePhase::Stopping(_) | NodePhase::Stopped(_) | NodePhase::Starting(_) => {
            power::is_changing_power(view, node)
        }
        NodePhase::Booting => true,
        _ if !node.pool.is_usable() => false,
        NodePhase::Launching => true,
        _ => updates::is_under_way(node) || !node.is_complete(),
    }
}

/// Starts the nodes that nothing blocks, and marks ready those that have passed their checks.
fn advance(due: &Selection) -> Vec<Decision> {
    let (view, state) = (due.view, due.view.state);
    // Per `all_or_nothing` pool, how many nodes are ready or wait only for the rest.
    let mut passed: BTreeMap<&str, usize> = BTreeMap::new();
    let mut unfinished = Vec::new();
    for node in due.nodes().filter(|node| view.is_refreshed(&node.config.cloud)) {
        if node.pool.spec.all_or_nothing
            && node.slot.is_regular()
            && (node.is_ready() || launch::has_passed(node))
        {
            *passed.entry(&node.slot.pool).or_default() += 1;
        }
        if is_unfinished(view, node) {
            unfinished.push(node);
        }
    }
    passed.retain(|name, passed| *passed == state.slots(name, &state.desired.pools[*name]).count());
    let mut ready_pools = BTreeMap::new();
    let mut allowance = view.allowance();
    for node in unfinished.iter().filter(|it| it.deadline().is_some() && it.machine().is_none()) {
        allowance.take(view, node);
    }
    let mut decisions = Vec::new();
    for node in unfinished {
        let spec = &node.pool.spec;
        if node.deadline().is_none() {
            let is_free = || {
                state.run.kind.adds_nodes()
                    && spec.after.iter().all(|name| {
                        *ready_pools.entry(name).or_insert_with(|| is_fully_ready(view, name))
                    })
                    && !awaits_predecessor(view, node)
                    && allowance.take(view, node)
            };
            let is_bought =
                |id| state.run.kind.adds_nodes() || state.stored.records[&id].id.is_some();
            let needs_secrets = !node.is_ready() || node.node.update.is_some();
            let lacks_secrets = needs_secrets && !state.run.may_provision(&node.slot.pool, spec);
            if !lacks_secrets && node.machine().map_or_else(is_free, is_bought) {
                decisions.push(Decision::BeginAttempt(node.slot.clone()));
            }
        } else if !node.is_ready()
            && node.slot.is_regular()
            && launch::has_passed(node)
            && (!spec.all_or_nothing || passed.contains_key(node.slot.pool.as_str()))
        {
            let own = node.parts().filter_map(|part| node.record(part));
            let disks = own.filter(|id| state.desired.is_disk(&state.stored.records[id]));
            decisions.push(Decision::MarkReady(node.slot.clone(), disks.collect()));
        }
    }
    decisions
}

/// Whether a node must wait for its slot's previous machine, whose quota, address and volumes it
/// needs.
fn awaits_predecessor(view: &View, node: &NodeView) -> bool {
    let failures =
        Slot { failure: 1, ..node.slot.regular() }..Slot::new(&node.slot.pool, node.slot.index + 1);
    let records = &view.state.stored.records;
    let outlives = |part: &Part| {
        part.lifetime == Lifetime::Kept
            || node
                .record(part)
                .is_some_and(|id| records[&id].is_spared && records[&id].volume().is_some())
    };
    let is_volume_taken = node.parts().any(|part| outlives(part))
        && view.state.stored.nodes.keys_in(failures).next().is_some();
    is_volume_taken || view.has_departing_machine(node.slot, &node.config.cloud)
}
