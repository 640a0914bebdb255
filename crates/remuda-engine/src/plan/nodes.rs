//! Which nodes there should be: admissions, readiness, failures and retirements.

use std::collections::BTreeMap;

use remuda_core::driver::{CloudError, ErrorKind, Lifetime, Part, Status};
use remuda_core::market::Money;
use remuda_core::spec::{Ready, Slot};
use remuda_core::state::{Node, PowerState};
use remuda_core::units::HumanDuration;

use super::placing::is_stopped;
use super::{
    Cause, Decision, NodeView, PartPhase, Placing, View, disruption, health, power, quarantine,
    rollout, updates,
};
use crate::model::{Mode, describe};

/// Failures come first, since they change where the next node may come from and who may start.
pub fn decide(view: &View) -> Vec<Decision> {
    let state = view.state;
    let nodes = state.stored.nodes.iter();
    let verdicts: Vec<_> = nodes.filter_map(|(slot, node)| decide_node(view, slot, node)).collect();
    if !verdicts.is_empty() || state.mode != Mode::Converge {
        return verdicts;
    }
    let placing = Placing::of(view);
    let stages: [&dyn Fn() -> Vec<Decision>; 5] = [
        &|| stops(view, &placing).collect(),
        &|| if state.run.kind.adds_nodes() { placing.decisions() } else { Vec::new() },
        &|| rollout::decide(view, &placing),
        &|| updates::begin(view),
        &|| advance(view),
    ];
    stages
        .iter()
        .map(|part_phase| part_phase())
        .find(|decisions| !decisions.is_empty())
        .unwrap_or_default()
}

fn decide_node(view: &View, slot: &Slot, node: &Node) -> Option<Decision> {
    let cause = match view.node(slot, node) {
        None => match &node.quarantine {
            Some(terms) => quarantine::end_of_quarantine(view, terms)?,
            None => disruption::unwanted_cause(view, slot, node)?,
        },
        Some(node) if node.is_ready() => return decide_ready_node(view, &node),
        // It can be neither finished nor judged until its pool is mended.
        Some(node) if !node.pool.is_usable() => return None,
        Some(node)
            if slot.is_surge
                && let Some(decision) = rollout::decide_surge(view, &node) =>
        {
            return Some(decision);
        }
        Some(node) => {
            let cause = launch_failure(view, &node)?;
            let mut open = view.state.open_candidates(&slot.pool, node.pool);
            let has_fallback = open
                .any(|it| node.pool.config_for(it).is_none_or(|it| it.shape != node.node.shape));
            match quarantine::instead_of_terminating(view, &node, &cause, has_fallback) {
                Some(decision) => return Some(decision),
                None => cause,
            }
        }
    };
    Some(disruption::remove(view, slot, node, cause))
}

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
    let about_readiness = match (node.node.power, &node.node.update) {
        (None, None) if node.is_given_up() && node.node.unhealthy.is_some() => None,
        (None, None) => health::decide(view, node),
        (None, Some(_)) if !node.pool.is_usable() => return None,
        (None | Some(PowerState::Booting), _) => updates::conclude(view, node),
        _ => return None,
    };
    if about_readiness.is_some()
        || node.is_given_up()
        || node.is_complete()
        || only_lacks_room_for_others(view, node)
    {
        return about_readiness;
    }
    let reason = refusal(view, node).map(|(error, _)| error.message);
    Some(Decision::GiveUpRepair(node.slot.clone(), reason.or(overdue(view, node))?))
}

/// Whether all that a ready node waits for is a shared part to grow for nodes that are not ready.
/// Should it not grow, they fail and this one is whole again.
fn only_lacks_room_for_others(view: &View, node: &NodeView) -> bool {
    let is_growing = |part: &Part| {
        part.counts_nodes() && matches!(node.part_phase(part), PartPhase::NeedsUpdate(..))
    };
    node.parts().all(|part| node.is_usable(part) || is_growing(part))
        && view.nodes().any(|other| !other.is_ready() && other.node.shape == node.node.shape)
}

/// What became of the machine of a node that has never been ready, and so holds no work.
fn early_loss(view: &View, node: &NodeView) -> Option<String> {
    // Some machines are born stopped, and started by a setting.
    let has_stopped = matches!(node.status(), Some(Status::Stopping | Status::Stopped))
        && matches!(node.part_phase(&node.config.machine), PartPhase::Provisioning(_))
        && view.is_refreshed(&node.config.cloud);
    disruption::loss(view, node)
        .or_else(|| has_stopped.then(|| disruption::fate(view, node, "was stopped")))
}

fn launch_failure(view: &View, node: &NodeView) -> Option<Cause> {
    let state = view.state;
    if state.mode == Mode::RollBack {
        return Some(Cause::Withdrawn("interrupted before it was ready".to_owned()));
    }
    if state.is_named_for_replacement(node.slot) {
        return Some(Cause::Drifted("that was asked for".to_owned()));
    }
    if let Some(error) = state.observed.lost(&node.config.cloud) {
        // A machine that cannot be seen may be fine, so it is neither replaced nor given up.
        return node.machine().is_none().then(|| Cause::Withdrawn(error.message.clone()));
    }
    if let Some(reason) = node.attempt().and_then(|attempt| attempt.broken.clone()) {
        return Some(Cause::Broken(reason));
    }
    if let Some(error) = node.attempt().and_then(|attempt| attempt.refusal.as_ref()) {
        return Some(Cause::Broken(format!("it cannot be given its secrets: {error}")));
    }
    if let Some(error) = late_refusal(node) {
        // A quota or a permission that fails this late is that of the machine's disks.
        return Some(Cause::Refused { error, of_machine: false });
    }
    if let Some((error, of_machine)) = refusal(view, node) {
        return Some(Cause::Refused { error, of_machine });
    }
    if let Some(reason) = early_loss(view, node) {
        return Some(Cause::Lost(reason));
    }
    if node.machine().is_none() || node.pool.spec.all_or_nothing {
        let pool = state.attempts.pools.get(&node.slot.pool);
        let offering = node
            .pool
            .candidate_of(node.config)
            .and_then(|candidate_ref| state.attempts.refusal_of(&node.slot.pool, candidate_ref));
        if let Some(reason) =
            pool.and_then(|it| it.stopped.as_ref()).or(offering.map(|it| &it.answer))
        {
            return Some(Cause::Withdrawn(reason.clone()));
        }
    }
    if node.machine().is_none() && is_priced_out(view, node) {
        return Some(Cause::Withdrawn("the offers or the budget no longer allow it".to_owned()));
    }
    // One that only waits for the rest of its pool is not late.
    let reason = overdue(view, node).filter(|_| !rollout::can_take_over(node))?;
    Some(match node.is_complete() {
        true => Cause::Broken(reason),
        false => {
            Cause::Refused { error: CloudError::new(ErrorKind::Busy, reason), of_machine: false }
        }
    })
}

/// For a node that an earlier run admitted, under other prices or another budget.
fn is_priced_out(view: &View, node: &NodeView) -> bool {
    let cap = view
        .state
        .desired
        .goal
        .fleet
        .budget
        .hourly
        .filter(|_| node.config.price() > Some(Money::ZERO));
    node.config.candidate.is_none()
        || cap.is_some_and(|cap| view.steady_rate().is_some_and(|rate| rate > cap))
}

/// Why the cloud ended a launch that it had accepted, if another would end alike.
fn late_refusal(node: &NodeView) -> Option<CloudError> {
    let why = node.resource(&node.config.machine)?.ended_by.as_ref()?;
    (why.kind != ErrorKind::Unknown)
        .then(|| CloudError::new(why.kind, format!("the cloud ended its launch: {why}")))
}

/// The first of a node's parts that cannot be had, and whether that is its machine.
pub fn refusal(view: &View, node: &NodeView) -> Option<(CloudError, bool)> {
    let refusals = &view.state.attempts.refusals;
    let of_part = |part: &Part| {
        if let Some(Status::Failed(error)) = node.resource(part).map(|resource| &resource.status) {
            return Some(CloudError::new(error.kind, format!("its {} failed: {error}", part.kind)));
        }
        if let PartPhase::NeedsUpdate(id, _) = node.part_phase(part) {
            let record = &view.state.stored.records[&id];
            let is_marked = view.state.bears_our_mark(record, node.resource(part)?);
            if !is_marked && view.now >= view.settled_at(record) {
                let message =
                    format!("{} has lost our mark, so it is not changed", describe(record));
                return Some(CloudError::new(ErrorKind::Invalid, message));
            }
        }
        if refusals.is_empty() { None } else { refusals.get(&node.key(part)).cloned() }
    };
    node.parts().find_map(|part| Some((of_part(part)?, part.name == node.config.machine.name)))
}

/// What a node was still waiting for when its time ran out.
pub fn overdue(view: &View, node: &NodeView) -> Option<String> {
    node.deadline().filter(|deadline| view.now >= *deadline)?;
    let parts = node.parts().filter(|_| !node.is_complete());
    let waits: Vec<_> = parts.filter_map(|part| wait_of(view, node, part)).collect();
    let wait = match waits.is_empty() {
        true => {
            node.attempt()?.not_yet.clone().unwrap_or_else(|| "its check gave no answer".into())
        }
        false => waits.join("; "),
    };
    Some(format!("not ready after {}: {wait}", HumanDuration::new(node.pool.spec.timeout())))
}

fn wait_of(view: &View, node: &NodeView, part: &Part) -> Option<String> {
    let state = view.state;
    let name = |id| describe(&view.state.stored.records[&id]);
    let create = state.attempts.creates.get(&node.key(part));
    let (wait, call) = match node.part_phase(part) {
        PartPhase::Usable(_) | PartPhase::Blocked => return None,
        PartPhase::Absent => (format!("its {} was not created", part.kind), Some(create?)),
        PartPhase::Expected => (format!("no listing has shown its {}", part.name), None),
        PartPhase::Requested(_) => {
            (format!("the request for its {} got no answer", part.kind), create)
        }
        PartPhase::Provisioning(id) => (format!("{} is not active", name(id)), None),
        PartPhase::NeedsUpdate(id, _) => (
            format!("{} was not set up", name(id)),
            state.observed.observation(id).map(|s| &s.call),
        ),
    };
    Some(match call.and_then(|call| call.error.as_ref()) {
        Some(error) => format!("{wait} ({error})"),
        None => wait,
    })
}

pub fn has_passed(node: &NodeView) -> bool {
    let has_passed_check = node.attempt().is_some_and(|attempt| attempt.passed);
    (node.pool.spec.ready == Ready::Running || has_passed_check) && node.is_complete()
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
pub fn is_fit(view: &View, name: &str) -> bool {
    let Some(pool) = view.state.desired.pools.get(name) else { return true };
    let is_fit = |node: &NodeView| {
        node.is_ready()
            && node.node.power.is_none()
            && node.is_complete()
            && view.is_refreshed(&node.config.cloud)
    };
    view.nodes_of(name).filter(is_fit).count() == view.state.slots(name, pool).count()
        && !rollout::is_pending(view, name)
}

/// Whether this run has anything to do for a node.
pub fn is_unfinished(view: &View, node: &NodeView) -> bool {
    match node.node.power {
        None if !node.pool.is_usable() => false,
        None | Some(PowerState::Booting) => {
            !node.is_ready() || updates::is_under_way(node) || !node.is_complete()
        }
        Some(_) => power::is_changing_power(view, node),
    }
}

/// Starts the nodes that nothing holds back, and calls ready those that have passed.
fn advance(view: &View) -> Vec<Decision> {
    let state = view.state;
    // For each pool, its nodes that are ready or wait only for the rest.
    let mut passed: BTreeMap<&str, usize> = BTreeMap::new();
    let mut unfinished = Vec::new();
    for node in view.nodes().filter(|node| view.is_refreshed(&node.config.cloud)) {
        if node.pool.spec.all_or_nothing
            && node.slot.is_regular()
            && (node.is_ready() || has_passed(&node))
        {
            *passed.entry(&node.slot.pool).or_default() += 1;
        }
        if is_unfinished(view, &node) {
            unfinished.push(node);
        }
    }
    passed.retain(|name, passed| *passed == state.slots(name, &state.desired.pools[*name]).count());
    let mut fit = BTreeMap::new();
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
                    && spec
                        .after
                        .iter()
                        .all(|name| *fit.entry(name).or_insert_with(|| is_fit(view, name)))
                    && !awaits_predecessor(view, &node)
                    && allowance.take(view, &node)
            };
            let is_bought =
                |id| state.run.kind.adds_nodes() || state.stored.records[&id].id.is_some();
            let needs_secrets = !node.is_ready() || node.node.update.is_some();
            let is_held_back = needs_secrets && !state.run.may_provision(&node.slot.pool, spec);
            if !is_held_back && node.machine().map_or_else(is_free, is_bought) {
                decisions.push(Decision::Start(node.slot.clone()));
            }
        } else if !node.is_ready()
            && node.slot.is_regular()
            && has_passed(&node)
            && (!spec.all_or_nothing || passed.contains_key(node.slot.pool.as_str()))
        {
            let own = node.parts().filter_map(|part| node.record(part));
            let disks = own.filter(|id| state.desired.is_disk(&state.stored.records[id]));
            decisions.push(Decision::MarkReady(node.slot.clone(), disks.collect()));
        }
    }
    decisions
}

/// A node needs the quota, the address and the volumes of a machine that had its slot before it.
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
