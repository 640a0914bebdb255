//! Health checks of nodes that have been ready. The verdict is only reported, unless the pool's
//! `on_unhealthy` asks for more.

use std::cell::LazyCell;
use std::time::Duration;

use remuda_core::driver::{Health, Status};
use remuda_core::spec::Ready;

use super::{Decision, NodeAction, NodeView, Schedule, Selection, View, addresses, nodes};

/// Keeps a run from ending while a check is in flight. The response comes well before this.
const OUTSTANDING: Duration = Duration::from_secs(120);

/// A node's health, or `None` until this run knows it.
pub fn verdict(view: &View, node: &NodeView) -> Option<Health> {
    match node.status().filter(|_| view.is_refreshed(&node.config.cloud))? {
        Status::Failed(error) => Some(Health::Failing(format!("its machine failed: {error}"))),
        Status::Active if addresses::needs_new_machine(view, node) => Some(Health::Failing(
            "addresses that it reads have changed, and it cannot be updated; `remuda up` replaces it"
                .to_owned(),
        )),
        Status::Active if node.pool.spec.ready == Ready::Running => Some(Health::Healthy),
        Status::Active => {
            let checks = &view.state.attempts.slot(node.slot)?.checks;
            checks.last.clone().filter(|_| checks.are_over)
        }
        _ => None,
    }
}

/// Whether the verdict comes from the node's own checks, and not just from what the cloud reports.
pub fn has_answered(view: &View, node: &NodeView) -> bool {
    view.state.attempts.slot(node.slot).is_some_and(|attempts| attempts.checks.are_over)
}

/// The verdict on a node, if an earlier run has already found it unhealthy.
pub fn persistent_verdict(view: &View, node: &NodeView) -> Option<Health> {
    let is_new =
        view.state.attempts.slot(node.slot).is_some_and(|attempts| attempts.became_unhealthy);
    verdict(view, node).filter(|_| node.node.unhealthy.is_some() && !is_new)
}

pub fn problem(health: Health) -> Option<String> {
    match health {
        Health::Healthy => None,
        Health::Failing(why) => Some(why),
        Health::AwaitsUpdate => Some(
            "it has started afresh, and waits for its steps; `remuda up` sends them".to_owned(),
        ),
        Health::Unreachable(why) => Some(format!("it cannot be reached from here: {why}")),
    }
}

/// Stores a change in the health of a node that runs and is not being updated.
pub fn decide(view: &View, node: &NodeView) -> Option<Decision> {
    let problem = problem(verdict(view, node)?);
    (problem != node.node.unhealthy).then(|| Decision::SetHealth(node.slot.clone(), problem))
}

/// Whether a node gets a health check. It gets none that would add nothing to what the run knows.
pub fn is_checked(view: &View, node: &NodeView) -> bool {
    let is_updating = node.node.update.as_ref().is_some_and(|update| update.failure.is_none());
    node.is_ready()
        && node.pool.spec.ready != Ready::Running
        && node.status() == Some(&Status::Active)
        && view.is_refreshed(&node.config.cloud)
        && !is_updating
        && !node.is_given_up()
        && node.deadline().filter(|_| node.node.power.is_some()).is_none()
}

pub fn schedule(active: &Selection, schedule: &mut Schedule) {
    let (view, state) = (active.view, active.view.state);
    let nodes = active.nodes().filter(|node| node.slot.is_regular());
    if state.desired.pools.values().all(|pool| pool.spec.ready == Ready::Running) {
        return;
    }
    // A command about a few nodes does not wait for the checks of all the others.
    let checks_all = !state.run.kind.is_targeted();
    let is_any_launching = LazyCell::new(|| {
        let is_at_work = |it: &NodeView| it.deadline().is_some() && !it.is_given_up();
        active.nodes().any(|it| is_at_work(it) && nodes::is_unfinished(view, it))
    });
    for node in nodes
        .filter(|node| (checks_all || state.run.kind.starts(node.slot)) && is_checked(view, node))
    {
        match state.attempts.slot(node.slot).map(|attempts| &attempts.checks) {
            Some(checks) if checks.are_over => {}
            Some(checks) if checks.call.in_flight => schedule.wake_at(view.now + OUTSTANDING),
            Some(checks) if checks.follow_a_launch && *is_any_launching => {}
            Some(checks) if !schedule.is_due(checks.call.not_before, view.now) => {}
            _ => {
                schedule.node_call(node, NodeAction::Health);
                schedule.wake_at(view.now + OUTSTANDING);
            }
        }
    }
}
