//! Decisions about the limits: `ttl`, `budget.total` and `idle`.

use std::time::Duration;

use remuda_core::Timestamp;
use remuda_core::driver::{Lifetime, Status};
use remuda_core::market::Money;
use remuda_core::state::{Aim, Term};
use remuda_core::units::HumanDuration;

use super::{Decision, NodeAction, NodeView, Schedule, Selection, View, updates};

/// The spend at which the user is warned: four fifths of the total.
fn warning_level(total: Money) -> Money {
    total - total.shared_by(5)
}

pub fn decide(view: &View) -> Option<Decision> {
    let state = view.state;
    let is_up = state.manages_nodes() && state.desired.aim() == Aim::Up;
    let Some(term) = state.stored.term() else {
        let is_under_way = |node: NodeView| node.deadline().is_some() || node.machine().is_some();
        return (is_up && view.nodes().any(is_under_way)).then_some(Decision::BeginTerm);
    };
    if is_over(view, term) {
        return Some(Decision::EndTerm);
    }
    if !is_up {
        return None;
    }
    if state.run.kind.is_request() && !term.idle_slots.is_empty() {
        return Some(Decision::RefillIdleSlots);
    }
    if let Some(total) =
        state.desired.goal.fleet.budget.total.filter(|it| Some(*it) != term.warned_of)
    {
        let spent = state.stored.spent(view.now);
        if spent >= warning_level(total) && spent > Money::ZERO {
            return Some(Decision::WarnOfSpend { spent, total });
        }
    }
    limit_reached(view).map(Decision::Expire)
}

/// Whether the term is over. Losing all nodes does not end it, or a repair would reset the budget.
fn is_over(view: &View, term: &Term) -> bool {
    let (state, stored) = (view.state, &view.state.stored);
    let is_empty = || stored.records.values().all(|record| record.lifetime == Lifetime::Kept);
    let has_bought = || {
        let successful = stored.intents.values().filter(|intent| !intent.made.is_empty());
        successful.filter_map(|intent| intent.purchase.as_ref()).any(|it| it.at >= term.began)
    };
    let starts_afresh = || {
        state.run.kind.is_request()
            && !state.attempts.has_sent_changes
            && limit_reached(view).is_some()
    };
    stored.nodes.is_empty()
        && (state.desired.aim().is_down() || (is_empty() && (!has_bought() || starts_afresh())))
}

pub fn limit_reached(view: &View) -> Option<String> {
    let state = view.state;
    if let Some(end) = state.expiry().filter(|end| *end <= view.now) {
        return Some(format!("its time ran out at {:.0}", end.to_jiff()));
    }
    let total = state.desired.goal.fleet.budget.total?;
    let spent = state.stored.spent(view.now);
    (spent >= total && spent > Money::ZERO)
        .then(|| format!("it has spent an estimated {spent} of its `budget.total` of {total}"))
}

/// When a limit next needs action, if no machine is added or removed until then.
pub fn alarm(view: &View) -> Option<Timestamp> {
    let state = view.state;
    let term =
        state.stored.term().filter(|_| state.manages_nodes() && state.desired.aim() == Aim::Up)?;
    let spent_out = state.desired.goal.fleet.budget.total.and_then(|total| {
        let level = if term.warned_of == Some(total) { total } else { warning_level(total) };
        // A keeper asks again when the alarm rings, so one that is due must not move on.
        let spent = state.stored.spent(view.now);
        if spent >= level && spent > Money::ZERO {
            return Some(view.now);
        }
        // A request in doubt is in the rate before it is in the spend.
        Some(view.spend_reaches(level)?.max(view.now + Duration::from_millis(10)))
    });
    state.expiry().into_iter().chain(spent_out).min()
}

/// Whether a node's idle time has yet to be sampled. Each pass samples each ready node once.
pub fn awaits_sample(view: &View, node: &NodeView) -> bool {
    view.state.run.kind.is_pass()
        && view.state.desired.goal.fleet.idle_limit(&node.pool.spec).is_some()
        && view.is_refreshed(&node.config.cloud)
        && node.attempt().is_none_or(|attempt| !attempt.was_sampled)
}

pub fn schedule_samples(active: &Selection, schedule: &mut Schedule) {
    let view = active.view;
    if !view.state.run.kind.is_pass() {
        return;
    }
    for node in active.nodes().filter(|node| node.is_ready() && awaits_sample(view, node)) {
        let is_running = node.node.power.is_none() && node.status() == Some(&Status::Active);
        if is_running && !updates::is_under_way(node) {
            schedule.node_call(node, NodeAction::SampleIdle);
        }
    }
}

pub fn idleness(view: &View, node: &NodeView) -> Option<String> {
    let limit = view.state.desired.goal.fleet.idle_limit(&node.pool.spec)?;
    let idle = HumanDuration::new(node.attempt()?.idle_for?);
    (idle >= limit).then(|| format!("its GPUs have been idle for {idle}"))
}
