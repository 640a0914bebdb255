//! Which nodes there should be: admissions, readiness, failures and retirements.

use std::collections::BTreeMap;

use remuda_core::driver::{CloudError, ErrorKind, Lifetime, Part, Status};
use remuda_core::market::Money;
use remuda_core::spec::{Ready, Slot};
use remuda_core::state::{Node, PowerState};
use remuda_core::units::HumanDuration;

use super::placing::{Placing, is_stopped};
use super::view::{NodeView, Stage, View};
use super::{Cause, Decision, disruption, health, power, quarantine, rollout, updates};
use crate::world::{Mode, describe};

/// Failures come first, since they change where the next node may come from and who may start.
pub fn decide(view: &View) -> Vec<Decision> {
    let world = view.world;
    let nodes = world.state.nodes.iter();
    let verdicts: Vec<_> = nodes.filter_map(|(slot, node)| judge(view, slot, node)).collect();
    if !verdicts.is_empty() || world.mode != Mode::Converge {
        return verdicts;
    }
    let placing = Placing::of(view);
    let stages: [&dyn Fn() -> Vec<Decision>; 5] = [
        &|| stops(view, &placing).collect(),
        &|| if world.orders.adds_nodes { placing.decisions() } else { Vec::new() },
        &|| rollout::decide(view, &placing),
        &|| updates::begin(view),
        &|| advance(view),
    ];
    stages.iter().map(|stage| stage()).find(|decisions| !decisions.is_empty()).unwrap_or_default()
}

fn judge(view: &View, slot: &Slot, node: &Node) -> Option<Decision> {
    let cause = match view.node(slot, node) {
        None => match &node.quarantine {
            Some(terms) => quarantine::end_of_stay(view, terms)?,
            None => disruption::misfit(view, slot, node)?,
        },
        Some(node) if node.is_ready() => return judge_ready(view, &node),
        // It can be neither finished nor judged until its pool is mended.
        Some(node) if !node.pool.is_usable() => return None,
        Some(node)
            if slot.is_surge
                && let Some(decision) = rollout::judge_surge(view, &node) =>
        {
            return Some(decision);
        }
        Some(node) => {
            let cause = launch_failure(view, &node)?;
            let mut open = view.world.open_candidates(&slot.pool, node.pool);
            let has_fallback = open
                .any(|it| node.pool.choice_for(it).is_none_or(|it| it.shape != node.node.shape));
            match quarantine::instead_of_retiring(view, &node, &cause, has_fallback) {
                Some(decision) => return Some(decision),
                None => cause,
            }
        }
    };
    Some(disruption::remove(view, slot, node, cause))
}

fn judge_ready(view: &View, node: &NodeView) -> Option<Decision> {
    if let Some(removal) = disruption::decide(view, node) {
        return Some(removal);
    }
    if view.world.mode != Mode::Converge
        || !view.is_surveyed(&node.choice.cloud)
        || disruption::loss(view, node).is_some()
    {
        return None;
    }
    if let Some(decision) = power::decide(view, node) {
        return Some(decision);
    }
    let about_fitness = match (node.node.power, &node.node.update) {
        (None, None) if node.is_given_up() && node.node.unhealthy.is_some() => None,
        (None, None) => health::decide(view, node),
        (None, Some(_)) if !node.pool.is_usable() => return None,
        (None | Some(PowerState::Booting), _) => updates::conclude(view, node),
        _ => return None,
    };
    if about_fitness.is_some()
        || node.is_given_up()
        || node.is_whole()
        || only_lacks_room_for_others(view, node)
    {
        return about_fitness;
    }
    let reason = refusal(view, node).map(|(error, _)| error.message);
    Some(Decision::Abandon(node.slot.clone(), reason.or(overdue(view, node))?))
}

/// Whether all that a ready node waits for is a shared part to grow for nodes that are not ready.
/// Should it not grow, they fail and this one is whole again.
fn only_lacks_room_for_others(view: &View, node: &NodeView) -> bool {
    let is_growing =
        |part: &Part| part.counts_nodes() && matches!(node.stage(part), Stage::Differs(..));
    node.parts().all(|part| node.is_usable(part) || is_growing(part))
        && view.nodes().any(|other| !other.is_ready() && other.node.shape == node.node.shape)
}

/// What became of the machine of a node that has never been ready, and so holds no work.
fn early_loss(view: &View, node: &NodeView) -> Option<String> {
    // Some machines are born stopped, and started by a setting.
    let has_stopped = matches!(node.status(), Some(Status::Stopping | Status::Stopped))
        && matches!(node.stage(&node.choice.machine), Stage::Coming(_))
        && view.is_surveyed(&node.choice.cloud);
    disruption::loss(view, node)
        .or_else(|| has_stopped.then(|| disruption::fate(view, node, "was stopped")))
}

fn launch_failure(view: &View, node: &NodeView) -> Option<Cause> {
    let world = view.world;
    if world.mode == Mode::RollBack {
        return Some(Cause::Withdrawn("interrupted before it was ready".to_owned()));
    }
    if world.is_named_for_replacement(node.slot) {
        return Some(Cause::Outdated("that was asked for".to_owned()));
    }
    if let Some(error) = world.lost(&node.choice.cloud) {
        // A machine that cannot be seen may be fine, so it is neither replaced nor given up.
        return node.machine().is_none().then(|| Cause::Withdrawn(error.message.clone()));
    }
    if let Some(reason) = node.launch().and_then(|launch| launch.broken.clone()) {
        return Some(Cause::Broken(reason));
    }
    if let Some(error) = node.launch().and_then(|launch| launch.refusal.as_ref()) {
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
        let pool = world.memory.pools.get(&node.slot.pool);
        let rest =
            node.pool.pick_of(node.choice).and_then(|pick| world.rest_of(&node.slot.pool, pick));
        if let Some(reason) = pool.and_then(|it| it.stopped.as_ref()).or(rest.map(|it| &it.answer))
        {
            return Some(Cause::Withdrawn(reason.clone()));
        }
    }
    if node.machine().is_none() && is_priced_out(view, node) {
        return Some(Cause::Withdrawn("the offers or the budget no longer allow it".to_owned()));
    }
    // One that only waits for the rest of its pool is not late.
    let reason = overdue(view, node).filter(|_| !rollout::can_take_over(node))?;
    Some(match node.is_whole() {
        true => Cause::Broken(reason),
        false => {
            Cause::Refused { error: CloudError::new(ErrorKind::Busy, reason), of_machine: false }
        }
    })
}

/// For a node that an earlier run admitted, under other prices or another budget.
fn is_priced_out(view: &View, node: &NodeView) -> bool {
    let cap = view
        .world
        .target
        .goal
        .fleet
        .budget
        .hourly
        .filter(|_| node.choice.price() > Some(Money::ZERO));
    node.choice.candidate.is_none()
        || cap.is_some_and(|cap| view.steady_rate().is_some_and(|rate| rate > cap))
}

/// Why the cloud ended a launch that it had accepted, if another would end alike.
fn late_refusal(node: &NodeView) -> Option<CloudError> {
    let why = node.resource(&node.choice.machine)?.ended_by.as_ref()?;
    (why.kind != ErrorKind::Unknown)
        .then(|| CloudError::new(why.kind, format!("the cloud ended its launch: {why}")))
}

/// The first of a node's parts that cannot be had, and whether that is its machine.
pub fn refusal(view: &View, node: &NodeView) -> Option<(CloudError, bool)> {
    let refusals = &view.world.memory.refusals;
    let of_part = |part: &Part| {
        if let Some(Status::Failed(error)) = node.resource(part).map(|resource| &resource.status) {
            return Some(CloudError::new(error.kind, format!("its {} failed: {error}", part.kind)));
        }
        if let Stage::Differs(id, _) = node.stage(part) {
            let record = &view.world.state.records[&id];
            let is_marked = view.world.bears_our_mark(record, node.resource(part)?);
            if !is_marked && view.now >= view.settled_at(record) {
                let message =
                    format!("{} has lost our mark, so it is not changed", describe(record));
                return Some(CloudError::new(ErrorKind::Invalid, message));
            }
        }
        if refusals.is_empty() { None } else { refusals.get(&node.key(part)).cloned() }
    };
    node.parts().find_map(|part| Some((of_part(part)?, part.name == node.choice.machine.name)))
}

/// What a node was still waiting for when its time ran out.
pub fn overdue(view: &View, node: &NodeView) -> Option<String> {
    node.deadline().filter(|deadline| view.now >= *deadline)?;
    let parts = node.parts().filter(|_| !node.is_whole());
    let waits: Vec<_> = parts.filter_map(|part| wait_of(view, node, part)).collect();
    let wait = match waits.is_empty() {
        true => node.launch()?.not_yet.clone().unwrap_or_else(|| "its check gave no answer".into()),
        false => waits.join("; "),
    };
    Some(format!("not ready after {}: {wait}", HumanDuration::new(node.pool.spec.timeout())))
}

fn wait_of(view: &View, node: &NodeView, part: &Part) -> Option<String> {
    let memory = &view.world.memory;
    let name = |id| describe(&view.world.state.records[&id]);
    let create = memory.creates.get(&node.key(part));
    let (wait, call) = match node.stage(part) {
        Stage::Usable(_) | Stage::Blocked => return None,
        Stage::Absent => (format!("its {} was not created", part.kind), Some(create?)),
        Stage::Expected => (format!("no listing has shown its {}", part.name), None),
        Stage::Requested(_) => (format!("the request for its {} got no answer", part.kind), create),
        Stage::Coming(id) => (format!("{} is not active", name(id)), None),
        Stage::Differs(id, _) => {
            (format!("{} was not set up", name(id)), memory.sightings.get(&id).map(|s| &s.call))
        }
    };
    Some(match call.and_then(|call| call.error.as_ref()) {
        Some(error) => format!("{wait} ({error})"),
        None => wait,
    })
}

pub fn has_passed(node: &NodeView) -> bool {
    let has_passed_check = node.launch().is_some_and(|launch| launch.passed);
    (node.pool.spec.ready == Ready::Running || has_passed_check) && node.is_whole()
}

fn stops(view: &View, placing: &Placing) -> impl Iterator<Item = Decision> {
    let world = view.world;
    let running = world.target.pools.iter().filter(move |(name, _)| !is_stopped(world, name));
    running.filter_map(move |(name, pool)| {
        let reason = match pool.spec.after.iter().find(|before| placing.falls_short(before)) {
            Some(before) => format!("pool `{before}`, which it comes after, fell short"),
            None if pool.spec.all_or_nothing && placing.falls_short(name) => {
                let obstacle = placing.prospects.get(&**name).and_then(|it| it.obstacle.clone());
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
    let Some(pool) = view.world.target.pools.get(name) else { return true };
    let is_fit = |node: &NodeView| {
        node.is_ready()
            && node.node.power.is_none()
            && node.is_whole()
            && view.is_surveyed(&node.choice.cloud)
    };
    view.nodes_of(name).filter(is_fit).count() == view.world.slots(name, pool).count()
        && !rollout::is_pending(view, name)
}

/// Whether this run has anything to do for a node.
pub fn is_unfinished(view: &View, node: &NodeView) -> bool {
    match node.node.power {
        None if !node.pool.is_usable() => false,
        None | Some(PowerState::Booting) => {
            !node.is_ready() || updates::is_under_way(node) || !node.is_whole()
        }
        Some(_) => power::is_switching(view, node),
    }
}

/// Starts the nodes that nothing holds back, and calls ready those that have passed.
fn advance(view: &View) -> Vec<Decision> {
    let world = view.world;
    // For each pool, its nodes that are ready or wait only for the rest.
    let mut passed: BTreeMap<&str, usize> = BTreeMap::new();
    let mut unfinished = Vec::new();
    for node in view.nodes().filter(|node| view.is_surveyed(&node.choice.cloud)) {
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
    passed.retain(|name, passed| *passed == world.slots(name, &world.target.pools[*name]).count());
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
                world.orders.adds_nodes
                    && spec
                        .after
                        .iter()
                        .all(|name| *fit.entry(name).or_insert_with(|| is_fit(view, name)))
                    && !awaits_predecessor(view, &node)
                    && allowance.take(view, &node)
            };
            let is_bought = |id| world.orders.adds_nodes || world.state.records[&id].id.is_some();
            let needs_secrets = !node.is_ready() || node.node.update.is_some();
            let is_held_back = needs_secrets && !world.orders.may_provision(&node.slot.pool, spec);
            if !is_held_back && node.machine().map_or_else(is_free, is_bought) {
                decisions.push(Decision::Start(node.slot.clone()));
            }
        } else if !node.is_ready()
            && node.slot.is_regular()
            && has_passed(&node)
            && (!spec.all_or_nothing || passed.contains_key(node.slot.pool.as_str()))
        {
            let own = node.parts().filter_map(|part| node.record(part));
            let disks = own.filter(|id| world.is_disk(&world.state.records[id]));
            decisions.push(Decision::MarkReady(node.slot.clone(), disks.collect()));
        }
    }
    decisions
}

/// A node needs the quota, the address and the volumes of a machine that had its slot before it.
fn awaits_predecessor(view: &View, node: &NodeView) -> bool {
    let failures =
        Slot { failure: 1, ..node.slot.regular() }..Slot::new(&node.slot.pool, node.slot.index + 1);
    let records = &view.world.state.records;
    let outlives = |part: &Part| {
        part.lifetime == Lifetime::Kept
            || node
                .record(part)
                .is_some_and(|id| records[&id].is_spared && records[&id].volume().is_some())
    };
    let is_volume_taken = node.parts().any(|part| outlives(part))
        && view.world.state.nodes.keys_in(failures).next().is_some();
    is_volume_taken || view.has_departing_machine(node.slot, &node.choice.cloud)
}
