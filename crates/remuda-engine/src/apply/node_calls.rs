//! Calls about one node rather than one resource: probes, health checks, updates and power.

use std::time::Duration;

use remuda_core::driver::{
    CloudError, ErrorKind, Firewall, FirewallOutcome, Health, HealthReport, Host, Power, Probe,
    Update,
};
use remuda_core::spec::{Problem, Ready, Slot};
use remuda_core::state::{Place, PowerState, RecordId};
use remuda_core::{Backoff, EventKind, Timestamp};

use super::responses::ResponseContext;
use super::{Call, firewall, limits};
use crate::model::{RunState, SlotAttempts};
use crate::plan::{NodeAction, View};

/// A node is unhealthy after this many failed checks in a row.
const FAILED_CHECKS: u32 = 3;
/// The limit just after a launch. It is higher, so that a `start` that has recovered can show it.
const FAILED_CHECKS_AFTER_LAUNCH: u32 = 10;
/// A node is also unhealthy after failing for this long, since a check that hangs is slow to fail.
const FAILING_FOR: Duration = Duration::from_secs(20);
const BETWEEN_CHECKS: Duration = Duration::from_secs(1);

/// Which node a call is about, and which of its attempts.
#[derive(Clone)]
pub struct NodeCall {
    slot: Slot,
    machine: RecordId,
    round: u32,
}

pub enum NodeRequest {
    Probe(Ready),
    /// Checks whether an update's steps have passed.
    Steps,
    Health(Ready),
    Update(Box<Update>),
    Firewall(Box<Firewall>),
    Power(Power),
    SampleIdle,
}

pub enum NodeResponse {
    Probed(Probe),
    Steps(Probe),
    Health(HealthReport),
    Updated(Result<(), CloudError>),
    /// With the digest of the rules that were sent.
    FirewallSet(u64, Result<FirewallOutcome, CloudError>),
    PowerSet(Result<(), CloudError>),
    IdleSampled(Result<Option<Duration>, CloudError>),
}

/// What a node call needs from a [`View`], gathered before the state is changed.
pub struct NodeTarget {
    pub host: Host,
    pub update: Option<Result<Update, Problem>>,
    pub firewall: Option<Firewall>,
}

pub fn update_for(view: &View, slot: &Slot) -> Result<Update, Problem> {
    let (state, fleet) = (view.state, &view.state.desired.goal.fleet);
    let pool =
        fleet.pools.get(slot.pool.as_str()).ok_or_else(|| Problem::new("its pool was removed"))?;
    let live = view.records_in(slot).filter(|(_, record)| !record.to_delete);
    let volumes = live.filter_map(|(id, record)| {
        Some((record.volume()?.to_owned(), state.observed.resource(id)?.clone()))
    });
    let update = state.stored.nodes.get(slot).and_then(|node| node.update.as_ref());
    Ok(Update {
        fleet: fleet.name.clone(),
        boot: fleet.boot(&slot.regular(), pool, &view.addresses_for(pool))?,
        volumes: volumes.collect(),
        restarts: update.is_some_and(|update| update.restarts),
    })
}

pub fn begin_node_call(
    state: &mut RunState,
    slot: Slot,
    machine: RecordId,
    action: NodeAction,
    NodeTarget { host, update, firewall: rules }: NodeTarget,
    now: Timestamp,
) -> Option<Call> {
    state.agenda.touch_slot(&slot);
    let check = state.desired.pools.get(slot.pool.as_str())?.spec.ready.clone();
    if action == NodeAction::Power(Power::On) {
        limits::resume_meter(state, machine, now);
    }
    if action == NodeAction::Firewall {
        firewall::begin(state, &slot, now);
    }
    let SlotAttempts { attempt, checks, round, .. } = state.attempts.slots.entry(&slot);
    let request = match action {
        NodeAction::Probe => NodeRequest::Probe(check),
        NodeAction::Steps => NodeRequest::Steps,
        NodeAction::Health => NodeRequest::Health(check),
        NodeAction::Power(power) => NodeRequest::Power(power),
        NodeAction::SampleIdle => NodeRequest::SampleIdle,
        NodeAction::Firewall => NodeRequest::Firewall(Box::new(rules?)),
        NodeAction::Update => match update? {
            Ok(update) => NodeRequest::Update(Box::new(update)),
            Err(problem) => {
                attempt.refusal = Some(CloudError::new(ErrorKind::Invalid, problem.to_string()));
                return None;
            }
        },
    };
    match action {
        NodeAction::Probe | NodeAction::Steps => attempt.probe.in_flight = true,
        NodeAction::Update | NodeAction::Power(_) => attempt.change.in_flight = true,
        NodeAction::SampleIdle => attempt.was_sampled = true,
        NodeAction::Firewall => {}
        NodeAction::Health => {
            checks.call.in_flight = true;
            checks.began.get_or_insert(now);
        }
    }
    Some(Call::Node(NodeCall { slot, machine, round: *round }, Box::new(host), request))
}

pub fn receive_from_node(
    state: &mut RunState,
    context: ResponseContext,
    NodeCall { slot, machine, round }: NodeCall,
    response: NodeResponse,
) {
    state.agenda.touch_slot(&slot);
    let Some(record) = state.stored.records.get(&machine).filter(|it| !it.to_delete) else {
        return;
    };
    let kind = state.desired.kind(context.cloud, &record.kind);
    let node = state.stored.nodes.get(&slot);
    let is_booting =
        node.is_some_and(|it| it.ready_at.is_none() || it.power == Some(PowerState::Booting));
    let is_launching = node.is_some_and(|it| it.ready_at.is_none());
    let is_waiting = state.run.waits_for_capacity(context.now);
    let attempts = state.attempts.slots.get_mut(&slot).filter(|attempts| attempts.round == round);
    let Some(SlotAttempts { attempt, checks, .. }) = attempts else { return };
    match response {
        NodeResponse::Steps(Probe::Passed | Probe::PassedWithWarnings(_)) => {
            (attempt.has_run_steps, attempt.probe) = (true, Default::default())
        }
        NodeResponse::Probed(probe) | NodeResponse::Steps(probe) => {
            attempt.probe.pause(
                context.now,
                Backoff::new(context.poll, context.poll * 5),
                context.jitter,
            );
            match probe {
                Probe::Passed | Probe::PassedWithWarnings(_)
                    if is_launching && attempt.firewall.is_pending =>
                {
                    let why = attempt.firewall.call.error.as_ref().map(|it| format!(": {it}"));
                    attempt.not_yet =
                        Some(format!("its firewall is not set{}", why.unwrap_or_default()));
                }
                Probe::Passed => attempt.passed = true,
                Probe::PassedWithWarnings(warnings) => {
                    attempt.passed = true;
                    let place = Place::Node(slot);
                    for warning in warnings {
                        state.emit(context.now, EventKind::Warning, &place, warning);
                    }
                }
                Probe::NotYet(reason) => attempt.not_yet = Some(reason),
                Probe::Failed(reason) => attempt.broken = Some(reason),
                Probe::AwaitsSecrets => {
                    attempt.not_yet = Some("it waits for its secrets or steps".to_owned());
                    attempt.awaits_update = true;
                }
                Probe::AwaitsWorkdir => {
                    attempt.not_yet = Some("it waits for its `workdir`".to_owned());
                    attempt.awaits_update = true;
                }
            }
        }
        NodeResponse::Health(HealthReport { health, gpu_usage }) => {
            checks.failures += u32::from(health != Health::Healthy);
            let is_slow = checks.began.is_some_and(|began| context.now - began >= FAILING_FOR);
            let most =
                if checks.follow_a_launch { FAILED_CHECKS_AFTER_LAUNCH } else { FAILED_CHECKS };
            let is_certain = matches!(health, Health::Healthy | Health::AwaitsUpdate);
            checks.are_over = is_certain || checks.failures >= most || is_slow;
            (checks.last, checks.gpu_usage) = (Some(health), gpu_usage);
            (checks.call.in_flight, checks.call.not_before) = (false, context.now + BETWEEN_CHECKS);
        }
        NodeResponse::Updated(Ok(())) => {
            attempt.change.succeed();
            (attempt.accepted, attempt.awaits_update) = (attempt.accepted + 1, false);
        }
        NodeResponse::Updated(Err(error)) => {
            // A node that is booting has its whole `timeout` to accept a connection.
            let is_early = is_booting && error.kind != ErrorKind::Invalid;
            attempt.not_yet = Some(error.message.clone());
            if !context.fail(&mut attempt.change, &error) && !is_early {
                attempt.refusal = Some(error);
            }
        }
        NodeResponse::FirewallSet(digest, result) => {
            firewall::receive(state, context, slot, is_booting, (digest, result))
        }
        NodeResponse::PowerSet(Ok(())) => {
            attempt.change.succeed();
            attempt.change.pause(
                context.now,
                Backoff::new(context.poll * 5, context.poll * 60),
                context.jitter,
            );
            attempt.accepted += 1;
            attempt.first_accepted.get_or_insert(context.now);
            if let Some(kind) = kind {
                let listing = state.observed.listing_mut(context.cloud, kind.name);
                (listing.last_change, listing.is_urgent) = (context.now, true);
            }
        }
        NodeResponse::PowerSet(Err(error)) if is_waiting && error.kind == ErrorKind::Capacity => {
            attempt.change.pause(
                context.now,
                Backoff::new(context.poll * 10, context.poll * 100),
                context.jitter,
            );
            attempt.started = Some(context.now);
        }
        NodeResponse::PowerSet(Err(error)) => {
            if !context.fail(&mut attempt.change, &error) {
                attempt.refusal = Some(error);
            }
        }
        NodeResponse::IdleSampled(Ok(idle_for)) => attempt.idle_for = idle_for,
        NodeResponse::IdleSampled(Err(error)) => {
            if state.warned.caveats.insert("idle") {
                let message =
                    format!("cannot tell whether its GPUs are idle, so it stays: {error}");
                state.emit(context.now, EventKind::Warning, &Place::Node(slot), message);
            }
        }
    }
}

/// Ends the health checks for a command that cannot wait. One failure then counts as failing.
pub fn cut_checks_short(state: &mut RunState) {
    state.attempts.are_checks_cut_short = true;
    for SlotAttempts { checks, .. } in state.attempts.slots.all_mut() {
        checks.are_over |= checks.failures > 0;
    }
}
