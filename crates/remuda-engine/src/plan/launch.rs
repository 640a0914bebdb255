//! Whether the launch of a node that has never been ready has passed, or has failed and why.

use std::time::Duration;

use remuda_core::driver::{CloudError, Concern, ErrorKind, Lifetime, Part, Status};
use remuda_core::market::Money;
use remuda_core::spec::Ready;
use remuda_core::state::Record;
use remuda_core::units::HumanDuration;

use super::{Cause, Decision, NodeView, PartPhase, View, disruption, fabric, quarantine, rollout};
use crate::model::{Mode, describe};

/// The pause before a reserved machine is launched again. Nova frees a host about once a minute.
const RELAUNCH_PAUSE: Duration = Duration::from_secs(60);

/// The relaunch, the removal or the quarantine of a node whose launch has failed.
pub fn decide(view: &View, node: &NodeView) -> Option<Decision> {
    // The launch can be neither finished nor judged until its pool is valid again.
    if !node.pool.is_usable() {
        return None;
    }
    if node.slot.is_surge
        && let Some(decision) = rollout::decide_surge(view, node)
    {
        return Some(decision);
    }
    let cause = failure(view, node)?;
    if let Some(decision) = relaunch(view, node, &cause) {
        return Some(decision);
    }
    let mut open = view.state.open_candidates(&node.slot.pool, node.pool);
    let has_fallback = open.any(|it| !node.pool.is_config_of(node.config, it));
    quarantine::instead_of_terminating(view, node, &cause, has_fallback)
        .or_else(|| Some(disruption::remove(view, node.slot, node.node, cause)))
}

/// Another launch on the same lease, if the fault may pass and there is time to see whether it has.
fn relaunch(view: &View, node: &NodeView, cause: &Cause) -> Option<Decision> {
    let Cause::Refused { error, of_machine: true } = cause else { return None };
    let at = view.now + RELAUNCH_PAUSE;
    let is_worth_it = node.config.machine.is_reserved
        && matches!(node.status(), Some(Status::Failed(_)))
        && matches!(error.kind, ErrorKind::Capacity | ErrorKind::Unknown)
        && view.state.run.kind.adds_nodes()
        && node.deadline().is_none_or(|deadline| at + RELAUNCH_PAUSE <= deadline);
    let own = view.records_in(node.slot).filter(|(_, record)| {
        record.lifetime == Lifetime::Machine && !record.to_delete && !record.is_spared
    });
    is_worth_it.then(|| {
        Decision::Relaunch(node.slot.clone(), own.map(|(id, _)| id).collect(), at, error.clone())
    })
}

/// How the machine of a node that has never been ready, and so holds no work, was lost.
fn early_loss(view: &View, node: &NodeView) -> Option<String> {
    // Some machines are created stopped and started by an update, which is no loss.
    let has_stopped = matches!(node.status(), Some(Status::Stopping | Status::Stopped))
        && matches!(node.part_phase(&node.config.machine), PartPhase::Provisioning(_))
        && view.is_refreshed(&node.config.cloud);
    disruption::loss(view, node)
        .or_else(|| has_stopped.then(|| disruption::fate(view, node, "was stopped")))
}

fn failure(view: &View, node: &NodeView) -> Option<Cause> {
    let state = view.state;
    if state.mode == Mode::RollBack {
        return Some(Cause::Withdrawn("interrupted before it was ready".to_owned()));
    }
    if state.is_named_for_replacement(node.slot) {
        return Some(Cause::Drifted("that was asked for".to_owned()));
    }
    if let Some(error) = state.observed.cloud_failure(&node.config.cloud) {
        // A machine that cannot be listed may be fine, so it is neither replaced nor given up.
        return node.machine().is_none().then(|| Cause::Withdrawn(error.message.clone()));
    }
    if let Some(reason) = node.attempt().and_then(|attempt| attempt.broken.clone()) {
        return Some(Cause::Broken(reason));
    }
    if let Some(error) = node.attempt().and_then(|attempt| attempt.refusal.as_ref()) {
        return Some(Cause::Broken(format!("it cannot be given its secrets: {error}")));
    }
    if let Some(error) = late_refusal(node) {
        // A quota or permission error that comes this late is mostly about the machine's disks.
        let of_machine = error.concern == Some(Concern::Machine);
        return Some(Cause::Refused { error, of_machine });
    }
    if let Some((error, of_machine)) = refusal(view, node) {
        return Some(Cause::Refused { error, of_machine });
    }
    if let Some(reason) = early_loss(view, node) {
        return Some(Cause::Lost(reason));
    }
    if let Some(reason) = fabric::withdrawal(view, node) {
        return Some(Cause::Withdrawn(reason));
    }
    if node.machine().is_none() || node.pool.spec.all_or_nothing {
        let pool = state.attempts.pools.get(node.slot.pool.as_str());
        let offering = node
            .pool
            .candidate_of(node.config)
            .and_then(|candidate_ref| state.attempts.refusal_of(&node.slot.pool, candidate_ref));
        if let Some(reason) =
            pool.and_then(|it| it.stopped.as_ref()).or(offering.map(|it| &it.reason))
        {
            return Some(Cause::Withdrawn(reason.clone()));
        }
    }
    if node.machine().is_none() && is_priced_out(view, node) {
        return Some(Cause::Withdrawn("the offers or the budget no longer allow it".to_owned()));
    }
    // A node that only waits for the rest of its pool is not late.
    let reason = overdue(view, node).filter(|_| !rollout::can_take_over(node))?;
    Some(match node.is_complete() {
        true => Cause::Broken(reason),
        false => {
            Cause::Refused { error: CloudError::new(ErrorKind::Busy, reason), of_machine: false }
        }
    })
}

/// Whether a node that an earlier run planned is ruled out by today's prices or budget.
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
    (why.kind != ErrorKind::Unknown).then(|| why.context("the cloud ended its launch"))
}

/// The error of the first of a node's parts that failed, and whether that part is its machine.
pub fn refusal(view: &View, node: &NodeView) -> Option<(CloudError, bool)> {
    let refusals = &view.state.attempts.refusals;
    let of_part = |part: &Part| {
        if let Some(Status::Failed(error)) = node.resource(part).map(|resource| &resource.status) {
            return Some(error.context(format!("its {} failed", part.kind)));
        }
        if let Some(record) =
            unmarked(view, node, part).filter(|it| view.now >= view.settled_at(it))
        {
            let message = format!("{} has lost our mark, so it is not changed", describe(record));
            return Some(CloudError::new(ErrorKind::Invalid, message));
        }
        if refusals.is_empty() { None } else { refusals.get(&node.key(part)).cloned() }
    };
    node.parts().find_map(|part| Some((of_part(part)?, part.name == node.config.machine.name)))
}

/// The record of a part that needs an update, if its resource lacks our mark.
pub fn unmarked<'v>(view: &'v View, node: &NodeView, part: &Part) -> Option<&'v Record> {
    let PartPhase::NeedsUpdate(id, _) = node.part_phase(part) else { return None };
    let record = &view.state.stored.records[&id];
    (!view.state.bears_our_mark(record, node.resource(part)?)).then_some(record)
}

/// What a node was still waiting for when its time ran out.
pub fn overdue(view: &View, node: &NodeView) -> Option<String> {
    node.deadline().filter(|deadline| view.now >= *deadline)?;
    let parts = node.parts().filter(|_| !node.is_complete());
    let mut waits: Vec<_> = parts.filter_map(|part| wait_of(view, node, part)).collect();
    let relaunch = node.relaunch().filter(|_| !node.is_complete());
    waits.extend(relaunch.map(|(_, error)| format!("at the last try, {error}")));
    let wait = match waits.is_empty() {
        true => {
            node.attempt()?.not_yet.clone().unwrap_or_else(|| "its check gave no answer".into())
        }
        false => waits.join("; "),
    };
    Some(format!("not ready after {}: {wait}", HumanDuration::new(node.timeout())))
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
        PartPhase::Provisioning(id) => match node.resource(part).map(|it| &it.status) {
            Some(Status::Unknown(error)) => (error.message.clone(), None),
            _ => (format!("{} is not active", name(id)), None),
        },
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
