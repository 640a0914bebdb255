//! What a run has left undone, and why.

use remuda_core::driver::{ErrorKind, Status};
use remuda_core::spec::Slot;
use remuda_core::state::StopCause;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::validate::rejections;
use super::{NodeState, readiness};
use crate::model::{DesiredPool, Mode, NodePhase, RunKind, RunState, describe};
use crate::plan::{NodeView, Placing, View, disruption, updates};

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
    /// Whether something is left that no cloud has refused, such as an offer whose node was lost.
    #[serde(skip)]
    pub has_candidates_left: bool,
}

/// `None` if a node that has been ready still is. Otherwise the reason, if that is known.
fn why_not_ready(view: &View, node: &NodeView) -> Option<Option<String>> {
    if !view.is_refreshed(&node.config.cloud) {
        return Some(None);
    }
    let given_up =
        view.state.attempts.slot(node.slot).and_then(|attempts| attempts.given_up.clone());
    match node.status() {
        Some(Status::Active) => match readiness::of(view, node) {
            (NodeState::Ready, _) => (!node.is_complete()).then_some(given_up),
            (node_state, None) => Some(given_up.or(Some(node_state.as_str().to_owned()))),
            (node_state, Some(reason)) => Some(Some(format!("{}: {reason}", node_state.as_str()))),
        },
        Some(Status::Stopping | Status::Stopped) => {
            let start = || format!("stopped; to start it, run: remuda start {}", node.slot);
            Some(given_up.or_else(|| Some(start())))
        }
        Some(Status::Failed(error)) => Some(Some(format!(
            "its machine failed: {error}; to erase its disks and get another, run: remuda up --replace {}",
            node.slot
        ))),
        Some(Status::Unknown(error)) => Some(Some(format!("unknown: {error}"))),
        _ => Some(given_up),
    }
}

fn is_stopped_on_purpose(node: &NodeView) -> bool {
    use StopCause::{Idle, Request};
    matches!(node.phase(), NodePhase::Stopping(Request | Idle) | NodePhase::Stopped(Request | Idle))
}

pub fn of_pool(view: &View, name: &str, pool: &DesiredPool) -> Option<Shortfall> {
    let state = view.state;
    let (mut wanted, mut ready) = (0, 0);
    let mut reasons = Vec::new();
    let mut is_waiting = false;
    for slot in state.slots(name, pool) {
        let node = state.stored.nodes.get(&slot).and_then(|node| view.node(&slot, node));
        let reason = match node {
            Some(node) if is_stopped_on_purpose(&node) && !state.run.kind.is_request() => continue,
            Some(node) if node.is_ready() => why_not_ready(view, &node),
            Some(node) if node.deadline().is_none() => {
                is_waiting |= state.is_refreshed(&node.config.cloud);
                Some(None)
            }
            _ => Some(given_up(state, &slot)),
        };
        wanted += 1;
        ready += u32::from(reason.is_none());
        reasons.extend(reason.flatten().map(|reason| format!("{slot}: {reason}")));
    }
    if ready == wanted {
        return None;
    }
    let unavailable = state.attempts.pools.get(name).into_iter().flat_map(|pool| &pool.unavailable);
    let failures = pool
        .options
        .iter()
        .filter_map(|option| state.observed.cloud_failure(&option.placement.cloud));
    let refusals = unavailable.map(|it| it.kind).chain(failures.map(|it| it.kind)).collect();
    reasons.extend(attempts(view, name, pool));
    if state.mode != Mode::RollBack && is_waiting {
        reasons.push("still waiting for a pool in `after`, or for an old machine to go".to_owned());
    }
    let spared = state
        .stored
        .records
        .values()
        .filter(|it| it.is_spared && !it.to_delete && !state.desired.is_disk(it));
    reasons.extend(spared.filter(|it| it.key.place.pool() == Some(name)).map(|lease| {
        format!("{} stays for the next `up`; `remuda down` gives it up", describe(lease))
    }));
    let has_candidates_left = state.open_candidates(name, pool).next().is_some();
    Some(Shortfall { pool: name.to_owned(), wanted, ready, reasons, refusals, has_candidates_left })
}

fn given_up(state: &RunState, slot: &Slot) -> Option<String> {
    state.attempts.slot(slot)?.given_up.clone()
}

/// What was tried for a pool's new nodes, and what stood in the way.
fn attempts(view: &View, name: &str, pool: &DesiredPool) -> Vec<String> {
    let (state, attempts) = (view.state, view.state.attempts.pools.get(name));
    let unavailable = attempts.iter().flat_map(|pool| &pool.unavailable);
    let mut reasons: Vec<_> =
        unavailable.map(|it| format!("{}: {}", it.label, it.reason)).collect();
    reasons.extend(pool.options.iter().filter_map(|option| {
        Some(format!(
            "{}: {}",
            state.stored.describe_shape(option.shape),
            state.observed.cloud_failure(&option.placement.cloud)?
        ))
    }));
    reasons.extend(rejections(state, pool));
    reasons.extend(Placing::of(view).pools.remove(name).and_then(|assignment| assignment.obstacle));
    reasons.extend(attempts.and_then(|pool| pool.stopped.clone()));
    let mut unavailable = attempts.iter().flat_map(|pool| &pool.unavailable);
    if unavailable.any(|it| it.kind == ErrorKind::Capacity && it.is_temporary) {
        reasons.push("for want of capacity, add entries to `from`, or keep trying with `--wait-for-capacity 6h`".to_owned());
    }
    reasons.extend((state.mode == Mode::RollBack).then(|| "interrupted".to_owned()));
    reasons
}

/// Messages about a pool's ready nodes that a user's request has failed to replace or update.
pub fn unchanged(view: &View, name: &str, pool: &DesiredPool) -> Vec<String> {
    let state = view.state;
    let (mut old, mut behind) = (Vec::new(), Vec::new());
    for node in view.nodes_of(name).filter(NodeView::is_ready) {
        if state.is_named_for_replacement(node.slot)
            || disruption::needs_replacement(view, &node).is_some()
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
        let mut reasons: Vec<_> = old.iter().filter_map(|slot| Some(format!("{}: {}", slot.surge(), given_up(state, &slot.surge())?))).collect();
        reasons.extend(attempts(view, name, pool));
        let confirmed = state.run.confirmed.as_ref();
        if old.iter().any(|slot| confirmed.is_some_and(|it| !it.contains(&slot.to_string()))) {
            reasons.push("the plan that you confirmed did not name all of them; run `remuda up` again".to_owned());
        }
        let mut unavailable = state.attempts.pools.get(name).into_iter().flat_map(|pool| &pool.unavailable);
        if unavailable.any(|it| matches!(it.kind, ErrorKind::Quota | ErrorKind::Capacity)) {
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

/// Messages about the nodes that a `stop` or a `start` named, and failed to stop or start.
pub fn of_power_change(view: &View) -> Vec<String> {
    let kind = &view.state.run.kind;
    let (RunKind::Stop(slots) | RunKind::Start(slots)) = kind else { return Vec::new() };
    let state = view.state;
    let failure = |slot: &Slot| {
        let Some(node) = state.stored.nodes.get(slot).and_then(|node| view.node(slot, node)) else {
            return Some("its machine is gone".to_owned());
        };
        let unseen = || {
            state
                .observed
                .cloud_failure(&node.config.cloud)
                .map_or("interrupted".to_owned(), ToString::to_string)
        };
        let is_stopped = matches!(node.phase(), NodePhase::Stopped(_))
            && !node.is_given_up()
            && view.is_refreshed(&node.config.cloud);
        match kind {
            RunKind::Stop(_) => (!is_stopped).then(|| given_up(state, slot).unwrap_or_else(unseen)),
            _ => why_not_ready(view, &node).map(|reason| reason.unwrap_or_else(unseen)),
        }
    };
    slots.iter().filter_map(|slot| Some(format!("{slot}: {}", failure(slot)?))).collect()
}
