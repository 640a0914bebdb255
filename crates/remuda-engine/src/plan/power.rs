//! Stopping and starting ready nodes. A stopped machine stays stopped until the user starts it,
//! whoever stopped it.
//! One that cannot start again is replaced by `up`: see [`disruption::needs_replacement`].

use remuda_core::Timestamp;
use remuda_core::driver::{ErrorKind, Feature, Part, Power, Status, Stopping};
use remuda_core::spec::OnIdle;
use remuda_core::state::{PowerState, StopCause};
use remuda_core::units::HumanDuration;

use super::listing::Waits;
use super::{
    Decision, NodeAction, NodeView, PartPhase, Schedule, View, disruption, launch, limits,
};
use crate::model::{NodePhase, OPERATION_TIMEOUT};

/// A start is given up after it was accepted this often, and the machine stopped again each time.
const MOST_STARTS: u32 = 3;

pub fn decide(view: &View, node: &NodeView) -> Option<Decision> {
    let (state, status) = (view.state, node.status()?);
    let is_off = matches!(status, Status::Stopping | Status::Stopped);
    let may_change =
        !state.attempts.slot(node.slot).is_some_and(|attempts| attempts.has_changed_power)
            && !matches!(node.config.machine.stopping, Stopping::Impossible(_));
    let is_idle =
        || node.pool.spec.on_idle == Some(OnIdle::Stop) && limits::idleness(view, node).is_some();
    let fail = |power, reason| Some(Decision::FailPowerChange(node.slot.clone(), power, reason));
    let next = match node.phase() {
        NodePhase::Stopping(cause) => match is_stopped_enough(node) && is_listed_since_call(node) {
            true => PowerState::Stopped(cause),
            false => {
                let left = is_off.then_some(PowerState::Stopped(cause));
                return fail(left, format!("cannot be stopped: {}", failure(view, node)?));
            }
        },
        _ if may_change && state.run.kind.stops(node.slot) && !is_stopped_as_asked(node) => {
            PowerState::Stopping(StopCause::Request)
        }
        phase if phase.is_running() && is_off => PowerState::Stopped(StopCause::Outside),
        NodePhase::Ready | NodePhase::Updating | NodePhase::UpdateFailed
            if may_change && is_idle() =>
        {
            PowerState::Stopping(StopCause::Idle)
        }
        NodePhase::Stopped(_) | NodePhase::Starting(_) if *status == Status::Active => {
            PowerState::Booting
        }
        NodePhase::Stopped(cause)
            if may_change && state.run.kind.starts(node.slot) && !is_replaced(view, node) =>
        {
            let cap = state
                .desired
                .goal
                .fleet
                .budget
                .hourly
                .filter(|_| node.config.machine.stopping == Stopping::Free);
            match cap.zip(view.steady_rate()).filter(|(cap, rate)| rate > cap) {
                Some((cap, rate)) => {
                    return fail(
                        node.node.power,
                        format!(
                            "cannot be started: the fleet would cost {rate} an hour, and `budget.hourly` is {cap}"
                        ),
                    );
                }
                None => PowerState::Starting(cause),
            }
        }
        NodePhase::Starting(cause) => {
            let reason = failure(view, node).or_else(|| why_stopped_again(view, node))?;
            return fail(
                Some(PowerState::Stopped(cause)),
                format!("cannot be started, and keeps its disks: {reason}"),
            );
        }
        _ => return None,
    };
    Some(Decision::SetPower(node.slot.clone(), Some(next)))
}

fn is_replaced(view: &View, node: &NodeView) -> bool {
    disruption::replacement(view, node).is_some()
}

/// Whether a machine is stopped as our own stop would leave it. One that was only powered off may
/// still be billed, and one may be waiting to start.
fn is_stopped_enough(node: &NodeView) -> bool {
    node.resource(&node.config.machine).is_some_and(|machine| {
        machine.status == Status::Stopped
            && !machine.is_start_queued
            && !(machine.is_billed_stopped && node.config.machine.stopping == Stopping::Free)
    })
}

fn is_stopped_as_asked(node: &NodeView) -> bool {
    node.phase() == NodePhase::Stopped(StopCause::Request) && is_stopped_enough(node)
}

/// Whether the machine was listed after the stop was accepted. An older listing may show it stopped
/// although an earlier start has taken effect since.
fn is_listed_since_call(node: &NodeView) -> bool {
    let accepted_at = node.attempt().and_then(|attempt| attempt.first_accepted);
    accepted_at.is_some() && node.last_listed() >= accepted_at
}

fn deadline(node: &NodeView) -> Option<Timestamp> {
    Some(node.attempt()?.started? + OPERATION_TIMEOUT)
}

fn failure(view: &View, node: &NodeView) -> Option<String> {
    let refusal = node.attempt()?.refusal.clone();
    let of_parts =
        || prepares_volumes(node).then(|| launch::refusal(view, node))?.map(|(error, _)| error);
    let late = || {
        (view.now >= deadline(node)?).then(|| {
            format!("the cloud has not done it in {}", HumanDuration::new(OPERATION_TIMEOUT))
        })
    };
    refusal.or_else(of_parts).map(|error| error.message).or_else(late)
}

/// Why a start that the cloud accepted has left the machine stopped.
fn why_stopped_again(view: &View, node: &NodeView) -> Option<String> {
    let (attempt, machine) = (node.attempt()?, node.resource(&node.config.machine)?);
    let is_refused = machine.ended_by.as_ref().is_some_and(|why| why.kind != ErrorKind::Unknown);
    let is_waiting = view.state.run.waits_for_capacity(view.now);
    let has_had_time = node.last_listed()
        >= Some((attempt.first_accepted? + node.client.settle).max(attempt.change.not_before));
    (machine.status == Status::Stopped
        && has_had_time
        && !is_waiting
        && (is_refused || attempt.accepted >= MOST_STARTS))
        .then(|| disruption::fate(view, node, "is stopped again"))
}

/// Whether a node's volumes are changed before it is started, since they cannot be afterwards.
pub fn prepares_volumes(node: &NodeView) -> bool {
    matches!(node.phase(), NodePhase::Starting(_))
        && !node.client.capabilities.supports(Feature::LiveVolumes)
        && !node.config.is_drifted()
        && (node.node.shape != node.config.shape || lacks_a_volume(node))
}

/// Whether a volume was deleted or detached while the machine was stopped.
fn lacks_a_volume(node: &NodeView) -> bool {
    let mut volumes = node.parts().filter(|part| Part::volume_in(&part.name).is_some());
    volumes.any(|it| {
        !matches!(node.part_phase(it), PartPhase::Usable(_) | PartPhase::Blocked)
            || node.awaits_attachment_of(it)
    })
}

/// The parts to change before a node is started: its volumes, and then its machine's attributes.
pub fn unprepared<'v>(node: &NodeView<'v>) -> Vec<&'v std::sync::Arc<Part>> {
    let volumes = node.parts().filter(|part| Part::volume_in(&part.name).is_some());
    let mut parts: Vec<_> = volumes
        .filter(|part| !matches!(node.part_phase(part), PartPhase::Usable(_) | PartPhase::Blocked))
        .collect();
    if parts.is_empty()
        && matches!(node.part_phase(&node.config.machine), PartPhase::NeedsUpdate(..))
    {
        parts.push(&node.config.machine);
    }
    parts
}

/// Whether this run has a stop or a start of the node to finish. A start costs money, so a run that
/// buys nothing leaves an unfinished one alone.
pub fn is_changing_power(view: &View, node: &NodeView) -> bool {
    match node.phase() {
        NodePhase::Stopping(_) => true,
        NodePhase::Starting(_) => {
            view.state.run.kind.adds_nodes() || view.state.run.kind.starts(node.slot)
        }
        _ => false,
    }
}

pub fn schedule<'v>(
    view: &View,
    node: &NodeView<'v>,
    is_prepared: bool,
    schedule: &mut Schedule,
    waits: &mut Waits<'v>,
) {
    let Some((attempt, deadline)) = node.attempt().zip(deadline(node)) else { return };
    waits.poll(&node.config.cloud, node.config.machine.kind);
    schedule.wake_at(deadline);
    let is_waiting = view.state.run.waits_for_capacity(view.now);
    let power = match (node.phase(), node.status()) {
        (NodePhase::Stopping(_), Some(Status::Stopping | Status::Stopped))
            if attempt.accepted > 0 && is_under_way(node) =>
        {
            return;
        }
        (NodePhase::Stopping(_), Some(_)) => Power::Off,
        (_, Some(Status::Stopped))
            if is_prepared && (attempt.accepted < MOST_STARTS || is_waiting) =>
        {
            Power::On
        }
        _ => return,
    };
    if !attempt.change.in_flight
        && attempt.refusal.is_none()
        && schedule.is_due(attempt.change.not_before, view.now)
    {
        schedule.node_call(node, NodeAction::Power(power));
    }
}

fn is_under_way(node: &NodeView) -> bool {
    node.status() == Some(&Status::Stopping) || is_stopped_enough(node)
}
