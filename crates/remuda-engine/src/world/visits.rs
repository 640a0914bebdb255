//! Calls about one node rather than one resource: probes, health checks, updates and power.

use std::time::Duration;

use remuda_core::driver::{CloudError, ErrorKind, Health, Host, Power, Probe, Update};
use remuda_core::spec::{Problem, Ready, Slot};
use remuda_core::state::{Place, PowerState, RecordId};
use remuda_core::{EventKind, Timestamp};

use super::World;
use super::answers::Arrival;
use super::calls::Call;
use super::efforts::Effort;
use crate::plan::Purpose;
use crate::plan::view::View;

/// A node is unhealthy after this many failed checks in a row...
const FAILED_CHECKS: u32 = 3;
/// ...or this many just after a launch, which gives a `start` that has stopped failing time to show it...
const FAILED_CHECKS_AFTER_LAUNCH: u32 = 10;
/// ...or after failing for this long, since a check that hangs is slow to fail.
const FAILING_FOR: Duration = Duration::from_secs(20);
const BETWEEN_CHECKS: Duration = Duration::from_secs(1);

/// Which node a call is about, and which of its launches.
#[derive(Clone)]
pub struct Visit {
    slot: Slot,
    machine: RecordId,
    round: u32,
}

pub enum Question {
    Probe(Ready),
    /// Whether an update's steps have passed.
    Steps,
    Health(Ready),
    Update(Box<Update>),
    Power(Power),
    Sample,
}

pub enum Reply {
    Probed(Probe),
    Steps(Probe),
    Health(Health),
    Updated(Result<(), CloudError>),
    Switched(Result<(), CloudError>),
    Sampled(Result<Option<Duration>, CloudError>),
}

/// What a call about a node needs from a view of the world.
pub struct Destination {
    pub host: Host,
    pub update: Option<Result<Update, Problem>>,
}

impl View<'_> {
    pub fn update_for(&self, slot: &Slot) -> Result<Update, Problem> {
        let (world, fleet) = (self.world, &self.world.target.goal.fleet);
        let pool =
            fleet.pools.get(&slot.pool).ok_or_else(|| Problem::new("its pool was removed"))?;
        let live = self.records_in(slot).filter(|(_, record)| !record.to_delete);
        let volumes = live.filter_map(|(id, record)| {
            Some((record.volume()?.to_owned(), world.resource(id)?.clone()))
        });
        let update = world.state.nodes.get(slot).and_then(|node| node.update.as_ref());
        Ok(Update {
            fleet: fleet.name.clone(),
            boot: fleet.boot(&slot.regular(), pool, &self.addresses_for(pool))?,
            volumes: volumes.collect(),
            restarts: update.is_some_and(|update| update.restarts),
        })
    }
}

impl World {
    pub(super) fn begin_visit(
        &mut self,
        slot: Slot,
        machine: RecordId,
        purpose: Purpose,
        Destination { host, update }: Destination,
        now: Timestamp,
    ) -> Option<Call> {
        let check = self.target.pools.get(&slot.pool)?.spec.ready.clone();
        if purpose == Purpose::Power(Power::On) {
            self.resume_meter(machine, now);
        }
        let Effort { launch, checks, round, .. } = self.memory.efforts.entry(&slot);
        let question = match purpose {
            Purpose::Probe => Question::Probe(check),
            Purpose::Steps => Question::Steps,
            Purpose::Health => Question::Health(check),
            Purpose::Power(power) => Question::Power(power),
            Purpose::Sample => Question::Sample,
            Purpose::Update => match update? {
                Ok(update) => Question::Update(Box::new(update)),
                Err(problem) => {
                    launch.refusal = Some(CloudError::new(ErrorKind::Invalid, problem.to_string()));
                    return None;
                }
            },
        };
        match purpose {
            Purpose::Probe | Purpose::Steps => launch.probe.in_flight = true,
            Purpose::Update | Purpose::Power(_) => launch.change.in_flight = true,
            Purpose::Sample => launch.was_sampled = true,
            Purpose::Health => {
                checks.call.in_flight = true;
                checks.began.get_or_insert(now);
            }
        }
        Some(Call::Visit(Visit { slot, machine, round: *round }, Box::new(host), question))
    }

    pub(super) fn visited(
        &mut self,
        at: Arrival,
        Visit { slot, machine, round }: Visit,
        reply: Reply,
    ) {
        let Some(record) = self.state.records.get(&machine).filter(|it| !it.to_delete) else {
            return;
        };
        let kind = self.target.kind(at.cloud, &record.kind);
        let node = self.state.nodes.get(&slot);
        let is_booting =
            node.is_some_and(|it| it.ready_at.is_none() || it.power == Some(PowerState::Booting));
        let is_waiting = self.orders.waits_for_capacity(at.now);
        let effort = self.memory.efforts.get_mut(&slot).filter(|effort| effort.round == round);
        let Some(Effort { launch, checks, .. }) = effort else { return };
        match reply {
            Reply::Steps(Probe::Passed) => {
                (launch.has_run_steps, launch.probe) = (true, Default::default())
            }
            Reply::Probed(probe) | Reply::Steps(probe) => {
                launch.probe.pause(at.now, at.poll, at.poll * 5, at.jitter);
                match probe {
                    Probe::Passed => launch.passed = true,
                    Probe::NotYet(reason) => launch.not_yet = Some(reason),
                    Probe::Failed(reason) => launch.broken = Some(reason),
                    Probe::AwaitsSecrets => {
                        launch.not_yet = Some("it waits for its secrets".to_owned());
                        launch.awaits_secrets = true;
                    }
                }
            }
            Reply::Health(health) => {
                checks.failures += u32::from(health != Health::Healthy);
                let is_slow = checks.began.is_some_and(|began| at.now - began >= FAILING_FOR);
                let most =
                    if checks.follow_a_launch { FAILED_CHECKS_AFTER_LAUNCH } else { FAILED_CHECKS };
                checks.are_over = health == Health::Healthy || checks.failures >= most || is_slow;
                checks.last = Some(health);
                (checks.call.in_flight, checks.call.not_before) = (false, at.now + BETWEEN_CHECKS);
            }
            Reply::Updated(Ok(())) => {
                launch.change.succeed();
                (launch.accepted, launch.awaits_secrets) = (launch.accepted + 1, false);
            }
            Reply::Updated(Err(error)) => {
                // A node that is booting has its whole `timeout` to let us in.
                let is_early = is_booting && error.kind != ErrorKind::Invalid;
                launch.not_yet = Some(error.message.clone());
                if !at.fail(&mut launch.change, &error) && !is_early {
                    launch.refusal = Some(error);
                }
            }
            Reply::Switched(Ok(())) => {
                launch.change.succeed();
                launch.change.pause(at.now, at.poll * 5, at.poll * 60, at.jitter);
                launch.accepted += 1;
                launch.first_accepted.get_or_insert(at.now);
                if let Some(kind) = kind {
                    let listing = self.listing_mut(at.cloud, kind.name);
                    (listing.stirred, listing.promising) = (at.now, true);
                }
            }
            Reply::Switched(Err(error)) if is_waiting && error.kind == ErrorKind::Capacity => {
                launch.change.pause(at.now, at.poll * 10, at.poll * 100, at.jitter);
                launch.started = Some(at.now);
            }
            Reply::Switched(Err(error)) => {
                if !at.fail(&mut launch.change, &error) {
                    launch.refusal = Some(error);
                }
            }
            Reply::Sampled(Ok(idle_for)) => launch.idle_for = idle_for,
            Reply::Sampled(Err(error)) => {
                if self.memory.caveats.insert("idle") {
                    let message =
                        format!("cannot tell whether its GPUs are idle, so it stays: {error}");
                    self.tell(at.now, EventKind::Warning, &Place::Node(slot), message);
                }
            }
        }
    }

    /// For a command that cannot wait for every check: a node that has failed once counts as failing.
    pub fn cut_checks_short(&mut self) {
        self.memory.are_checks_cut_short = true;
        for Effort { checks, .. } in self.memory.efforts.all_mut() {
            checks.are_over |= checks.failures > 0;
        }
    }
}
