//! What a run has left undone, and why.

use remuda_core::driver::{ErrorKind, Status};
use remuda_core::spec::Slot;
use remuda_core::state::{PowerState, StopCause};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::objection::rejections;
use super::{NodeState, fitness};
use crate::plan::placing::Placing;
use crate::plan::view::{NodeView, View};
use crate::plan::{disruption, updates};
use crate::world::orders::Selection;
use crate::world::pool::PoolTarget;
use crate::world::{Mode, World};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Shortfall {
    pub pool: String,
    pub wanted: u32,
    pub ready: u32,
    /// Each attempt and its answer.
    pub reasons: Vec<String>,
    /// How the clouds refused each attempt.
    #[serde(skip)]
    pub refusals: Vec<ErrorKind>,
}

/// Whether a node that has been ready still is, and if not, what is known of the reason.
fn unfitness(view: &View, node: &NodeView) -> Option<Option<String>> {
    if !view.is_surveyed(&node.choice.cloud) {
        return Some(None);
    }
    let given_up = view.world.effort(node.slot).and_then(|effort| effort.given_up.clone());
    match node.status() {
        Some(Status::Active) => match fitness::of(view, node) {
            (NodeState::Ready, _) => (!node.is_whole()).then_some(given_up),
            (state, None) => Some(given_up.or(Some(state.as_str().to_owned()))),
            (state, Some(reason)) => Some(Some(format!("{}: {reason}", state.as_str()))),
        },
        Some(Status::Stopping | Status::Stopped) => {
            let start = || format!("stopped; to start it, run: remuda start {}", node.slot);
            Some(given_up.or_else(|| Some(start())))
        }
        Some(Status::Failed(error)) => Some(Some(format!(
            "its machine failed: {error}; to erase its disks and get another, run: remuda up --replace {}",
            node.slot
        ))),
        _ => Some(given_up),
    }
}

fn is_stopped_on_purpose(node: &NodeView) -> bool {
    use StopCause::{Idle, Request};
    matches!(
        node.node.power,
        Some(PowerState::Stopping(Request | Idle) | PowerState::Stopped(Request | Idle))
    )
}

pub fn of_pool(view: &View, name: &str, pool: &PoolTarget) -> Option<Shortfall> {
    let world = view.world;
    let (mut wanted, mut ready) = (0, 0);
    let mut reasons = Vec::new();
    let mut is_waiting = false;
    for slot in world.slots(name, pool) {
        let node = world.state.nodes.get(&slot).and_then(|node| view.node(&slot, node));
        let reason = match node {
            Some(node) if is_stopped_on_purpose(&node) && !world.orders.is_request() => continue,
            Some(node) if node.is_ready() => unfitness(view, &node),
            Some(node) if node.deadline().is_none() => {
                is_waiting |= world.is_surveyed(&node.choice.cloud);
                Some(None)
            }
            _ => Some(given_up(world, &slot)),
        };
        wanted += 1;
        ready += u32::from(reason.is_none());
        reasons.extend(reason.flatten().map(|reason| format!("{slot}: {reason}")));
    }
    if ready == wanted {
        return None;
    }
    let rests = world.memory.pools.get(name).into_iter().flat_map(|pool| &pool.rests);
    let lost = pool.asks.iter().filter_map(|ask| world.lost(&ask.placement.cloud));
    let refusals = rests.map(|it| it.kind).chain(lost.map(|it| it.kind)).collect();
    reasons.extend(attempts(view, name, pool));
    if world.mode != Mode::RollBack && is_waiting {
        reasons.push("still waiting for a pool in `after`, or for an old machine to go".to_owned());
    }
    let spared = world
        .state
        .records
        .values()
        .filter(|it| it.is_spared && !it.to_delete && !world.is_disk(it));
    reasons.extend(spared.filter(|it| it.key.place.pool() == Some(name)).map(|lease| {
        format!(
            "{} stays for the next `up`; `remuda down` gives it up",
            crate::world::describe(lease)
        )
    }));
    Some(Shortfall { pool: name.to_owned(), wanted, ready, reasons, refusals })
}

fn given_up(world: &World, slot: &Slot) -> Option<String> {
    world.effort(slot)?.given_up.clone()
}

/// What was tried for a pool's new nodes, and what stood in the way.
fn attempts(view: &View, name: &str, pool: &PoolTarget) -> Vec<String> {
    let (world, memory) = (view.world, view.world.memory.pools.get(name));
    let rests = memory.iter().flat_map(|pool| &pool.rests);
    let mut reasons: Vec<_> =
        rests.map(|rest| format!("{}: {}", rest.attempt, rest.answer)).collect();
    reasons.extend(pool.asks.iter().filter_map(|ask| {
        Some(format!("{}: {}", world.describe_shape(ask.shape), world.lost(&ask.placement.cloud)?))
    }));
    reasons.extend(rejections(world, pool));
    reasons.extend(Placing::of(view).prospects.remove(name).and_then(|prospect| prospect.obstacle));
    reasons.extend(memory.and_then(|pool| pool.stopped.clone()));
    reasons.extend((world.mode == Mode::RollBack).then(|| "interrupted".to_owned()));
    reasons
}

/// For a user's request: the ready nodes of a pool that are not as its spec says.
pub fn unchanged(view: &View, name: &str, pool: &PoolTarget) -> Vec<String> {
    let world = view.world;
    let (mut old, mut behind) = (Vec::new(), Vec::new());
    for node in view.nodes_of(name).filter(NodeView::is_ready) {
        if world.is_named_for_replacement(node.slot)
            || disruption::obsolescence(view, &node).is_some()
        {
            old.push(node.slot);
        } else if node.node.update.is_none() && updates::drift(view, &node).is_some() {
            behind.push(node.slot);
        }
    }
    let subject = |slots: &[&Slot]| match slots {
        [] => None,
        [one] => Some(format!("{one} was")),
        [first, rest @ ..] => Some(format!("{first} and {} more were", rest.len())),
    };
    let not_replaced = subject(&old).map(|subject| {
        let mut reasons: Vec<_> = old.iter().filter_map(|slot| Some(format!("{}: {}", slot.surge(), given_up(world, &slot.surge())?))).collect();
        reasons.extend(attempts(view, name, pool));
        let confirmed = world.orders.confirmed.as_ref();
        if old.iter().any(|slot| confirmed.is_some_and(|it| !it.contains(&slot.to_string()))) {
            reasons.push("the plan that you confirmed did not name all of them; run `remuda up` again".to_owned());
        }
        let mut rests = world.memory.pools.get(name).into_iter().flat_map(|pool| &pool.rests);
        if rests.any(|rest| matches!(rest.kind, ErrorKind::Quota | ErrorKind::Capacity)) {
            reasons.push("if the old machines take the room, `--delete-first` erases each before it is known whether its replacement can be had".to_owned());
        }
        let reasons = reasons.iter().map(|it| format!("\n  {}", it.trim_end().replace('\n', "\n    ")));
        format!("{subject} not replaced, and nothing of it is erased{}", reasons.collect::<String>())
    });
    let not_updated = subject(&behind).map(|subject| {
        format!("{subject} not updated: an update waits for a node's volumes, for the pools in `after`, and to pass on one node first")
    });
    not_replaced.into_iter().chain(not_updated).collect()
}

/// What became of the nodes that a `stop` or a `start` named, if not what it asked for.
pub fn of_selection(view: &View, selection: &Selection) -> Vec<String> {
    let (Selection::Stop(slots) | Selection::Start(slots)) = selection else { return Vec::new() };
    let world = view.world;
    let failure = |slot: &Slot| {
        let Some(node) = world.state.nodes.get(slot).and_then(|node| view.node(slot, node)) else {
            return Some("its machine is gone".to_owned());
        };
        let unseen =
            || world.lost(&node.choice.cloud).map_or("interrupted".to_owned(), ToString::to_string);
        let is_stopped = matches!(node.node.power, Some(PowerState::Stopped(_)))
            && !node.is_given_up()
            && view.is_surveyed(&node.choice.cloud);
        match selection {
            Selection::Stop(_) => {
                (!is_stopped).then(|| given_up(world, slot).unwrap_or_else(unseen))
            }
            _ => unfitness(view, &node).map(|reason| reason.unwrap_or_else(unseen)),
        }
    };
    slots.iter().filter_map(|slot| Some(format!("{slot}: {}", failure(slot)?))).collect()
}
