//! Which nodes there should be: admissions, readiness, failures and retirements.

use std::collections::BTreeMap;

use remuda_core::driver::{CloudError, ErrorKind, Lifetime, Part, Status};
use remuda_core::market::Money;
use remuda_core::spec::{Ready, Span};
use remuda_core::state::{Node, Slot};

use super::placing::{Placing, is_stopped};
use super::view::{NodeView, Stage, View};
use super::{Cause, Decision, aside, limits};
use crate::world::{Mode, World, describe};

/// Failures come first, since they change where the next node may come from and who may start.
pub fn decide(view: &View) -> Vec<Decision> {
    let nodes = view.world.state.nodes.iter();
    let mut decisions: Vec<_> = nodes.filter_map(|(slot, node)| judge(view, slot, node)).collect();
    if decisions.is_empty() && view.world.mode == Mode::Converge {
        let placing = Placing::of(view);
        decisions.extend(stops(view, &placing));
        if decisions.is_empty() {
            if view.world.orders.adds_nodes {
                decisions = placing.decisions();
            }
            advance(view, &mut decisions);
        }
    }
    decisions
}

fn judge(view: &View, slot: &Slot, node: &Node) -> Option<Decision> {
    let cause = match view.node(slot, node) {
        None if view.world.target.goal.vacant.contains(slot) => {
            Cause::Unwanted("that was asked for")
        }
        None => match &node.aside {
            Some(terms) => aside::end_of_stay(view, terms)?,
            None => misfit(view.world, slot, node),
        },
        Some(node) if node.is_ready() => match loss(view, &node) {
            // With no successor to come, a stopped machine and its disk are the user's to keep.
            Some(reason) if !view.world.orders.adds_nodes && node.is_standing() => {
                return (!node.is_given_up()).then(|| Decision::Abandon(slot.clone(), reason));
            }
            Some(reason) => Cause::Lost(reason),
            None if let Some(reason) = limits::idleness(view, &node) => Cause::Idle(reason),
            None if node.is_given_up()
                || node.is_whole()
                || only_lacks_room_for_others(view, &node) =>
            {
                return None;
            }
            None => {
                let reason = refusal(view, &node).map(|(error, _)| error.message);
                return Some(Decision::Abandon(slot.clone(), reason.or(overdue(view, &node))?));
            }
        },
        Some(node) => {
            let cause = launch_failure(view, &node)?;
            let mut open = view.world.open_candidates(&slot.pool, node.pool);
            let has_fallback = open
                .any(|it| node.pool.choice_for(it).is_none_or(|it| it.shape != node.node.shape));
            match aside::instead_of_retiring(view, &node, &cause, has_fallback) {
                Some(decision) => return Some(decision),
                None => cause,
            }
        }
    };
    let going = view.records_in(slot).filter(|(_, record)| record.lifetime == Lifetime::Machine);
    Some(Decision::Retire(slot.clone(), cause, going.map(|(id, _)| id).collect()))
}

/// Whether all that a ready node waits for is a shared part to grow for nodes that are not ready.
/// Should it not grow, they fail and this one is whole again.
fn only_lacks_room_for_others(view: &View, node: &NodeView) -> bool {
    let is_growing =
        |part: &Part| part.counts_nodes() && matches!(node.stage(part), Stage::Differs(..));
    node.parts().all(|part| node.is_usable(part) || is_growing(part))
        && view.nodes().any(|other| !other.is_ready() && other.node.shape == node.node.shape)
}

/// Why the goal has no place for a node.
fn misfit(world: &World, slot: &Slot, node: &Node) -> Cause {
    let Some(pool) = world.target.pools.get(&slot.pool) else {
        let is_down = world.aim().is_down();
        return Cause::Unwanted(if is_down {
            "the fleet is going down"
        } else {
            "its pool was removed"
        });
    };
    if slot.index >= pool.spec.count {
        return Cause::Unwanted("its pool was scaled down");
    }
    let shapes = &world.state.shapes;
    let differences = (pool.asks.iter())
        .filter_map(|ask| Some(shapes.get(&node.shape)?.differences(shapes.get(&ask.shape)?)));
    let fewest = differences.min_by_key(Vec::len).filter(|fewest| !fewest.is_empty());
    Cause::Outdated(
        fewest.map_or("`gpu`, `cpus` or `memory` changed".to_owned(), |it| it.join(", ")),
    )
}

/// What became of a node's machine behind our back.
pub fn loss(view: &View, node: &NodeView) -> Option<String> {
    if !view.is_surveyed(&node.choice.cloud) {
        return None;
    }
    let Some(id) = node.machine() else {
        return node.is_ready().then(|| "its machine is gone".to_owned());
    };
    let resource = node.resource(&node.choice.machine);
    let machine = |fate: &str| {
        let why = resource.and_then(|it| it.ended_by.as_ref()).map(|why| format!(": {why}"));
        format!("{} {fate}{}", describe(&view.world.state.records[&id]), why.unwrap_or_default())
    };
    if view.is_gone(id) {
        return Some(machine("is gone"));
    }
    // Some machines are born stopped, and started by a setting.
    let awaits_start =
        || !node.is_ready() && !matches!(node.stage(&node.choice.machine), Stage::Coming(_));
    match &resource?.status {
        Status::Deleting => Some(machine("is being deleted")),
        Status::Stopped if !awaits_start() => Some(machine("was stopped")),
        Status::Failed(error) if node.is_ready() => Some(machine(&format!("failed: {error}"))),
        _ => None,
    }
}

fn launch_failure(view: &View, node: &NodeView) -> Option<Cause> {
    let world = view.world;
    if world.mode == Mode::RollBack {
        return Some(Cause::Withdrawn("interrupted before it was ready".to_owned()));
    }
    if let Some(error) = world.lost(&node.choice.cloud) {
        // A machine that cannot be seen may be fine, so it is neither replaced nor given up.
        return node.machine().is_none().then(|| Cause::Withdrawn(error.message.clone()));
    }
    if let Some(reason) = node.launch().and_then(|launch| launch.broken.clone()) {
        return Some(Cause::Broken(reason));
    }
    if let Some(error) = late_refusal(node) {
        // A quota or a permission that fails this late is that of the machine's disks.
        return Some(Cause::Refused { error, of_machine: false });
    }
    if let Some((error, of_machine)) = refusal(view, node) {
        return Some(Cause::Refused { error, of_machine });
    }
    if let Some(reason) = loss(view, node) {
        return Some(Cause::Lost(reason));
    }
    if node.machine().is_none() || node.pool.spec.all_or_nothing {
        let pool = world.memory.pools.get(&node.slot.pool);
        let rest = world.rest_of(&node.slot.pool, node.pool.pick_of(node.choice));
        if let Some(reason) = pool.and_then(|it| it.stopped.as_ref()).or(rest.map(|it| &it.answer))
        {
            return Some(Cause::Withdrawn(reason.clone()));
        }
    }
    if node.machine().is_none() && is_priced_out(view, node) {
        return Some(Cause::Withdrawn("the offers or the budget no longer allow it".to_owned()));
    }
    // One that only waits for the rest of its pool is not late.
    let reason = overdue(view, node).filter(|_| !has_passed(node))?;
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
fn refusal(view: &View, node: &NodeView) -> Option<(CloudError, bool)> {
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
fn overdue(view: &View, node: &NodeView) -> Option<String> {
    node.deadline().filter(|deadline| view.now >= *deadline)?;
    let waits: Vec<_> = node.parts().filter_map(|part| wait_of(view, node, part)).collect();
    let wait = match waits.is_empty() {
        true => node.launch()?.not_yet.clone().unwrap_or_else(|| "its check gave no answer".into()),
        false => waits.join("; "),
    };
    Some(format!("not ready after {}: {wait}", Span::new(node.pool.spec.timeout())))
}

fn wait_of(view: &View, node: &NodeView, part: &Part) -> Option<String> {
    let memory = &view.world.memory;
    let name = |id| describe(&view.world.state.records[&id]);
    let create = memory.creates.get(&node.key(part));
    let (wait, call) = match node.stage(part) {
        Stage::Usable(_) | Stage::Blocked => return None,
        Stage::Absent => (format!("its {} was not created", part.kind), Some(create?)),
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

fn has_passed(node: &NodeView) -> bool {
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

#[derive(Default)]
struct Tally {
    wanted: u32,
    /// Ready, with every part in place.
    fit: u32,
    /// Ready, or waiting only for the rest of the pool.
    passed: u32,
}

/// Starts the nodes that nothing holds back, and calls ready those that have passed.
fn advance(view: &View, decisions: &mut Vec<Decision>) {
    let world = view.world;
    let mut tallies: BTreeMap<&str, Tally> = BTreeMap::new();
    let mut unfinished = Vec::new();
    for node in view.nodes().filter(|node| view.is_surveyed(&node.choice.cloud)) {
        let is_fit = node.is_ready() && node.is_whole();
        let tally = tallies.entry(&node.slot.pool).or_default();
        tally.fit += u32::from(is_fit);
        tally.passed += u32::from(node.is_ready() || has_passed(&node));
        if !is_fit {
            unfinished.push(node);
        }
    }
    for (name, pool) in &world.target.pools {
        tallies.entry(name).or_default().wanted = world.slots(name, pool).count() as u32;
    }
    let is_fit = |name: &String| tallies.get(name.as_str()).is_none_or(|it| it.fit == it.wanted);
    let mut allowance = view.allowance();
    for node in unfinished.iter().filter(|it| it.deadline().is_some() && it.machine().is_none()) {
        allowance.take(node);
    }
    for node in unfinished {
        let (spec, tally) = (&node.pool.spec, &tallies[node.slot.pool.as_str()]);
        if node.deadline().is_none() {
            let is_free = || {
                world.orders.adds_nodes
                    && spec.after.iter().all(is_fit)
                    && !awaits_predecessor(view, &node)
                    && allowance.take(&node)
            };
            let is_bought = |id| world.orders.adds_nodes || world.state.records[&id].id.is_some();
            if node.machine().map_or_else(is_free, is_bought) {
                decisions.push(Decision::Start(node.slot.clone()));
            }
        } else if !node.is_ready()
            && has_passed(&node)
            && (!spec.all_or_nothing || tally.passed == tally.wanted)
        {
            decisions.push(Decision::MarkReady(node.slot.clone()));
        }
    }
}

/// A replacement needs the quota, the address and the kept volumes of the machine before it.
fn awaits_predecessor(view: &View, node: &NodeView) -> bool {
    let failures =
        Slot { failure: 1, ..node.slot.clone() }..Slot::new(&node.slot.pool, node.slot.index + 1);
    let is_volume_taken = node.parts().any(|part| part.lifetime == Lifetime::Kept)
        && view.world.state.nodes.keys_in(failures).next().is_some();
    is_volume_taken
        || view.records_in(node.slot).any(|(_, record)| {
            record.condemned
                && record.id.is_some()
                && record.key.cloud == node.choice.cloud
                && view.world.is_machine(record)
        })
}
