//! The user's work on the nodes, as far as a run has to mind it. Workdirs and jobs stand above the
//! engine, which only knows when they are due a call.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use remuda_core::driver::{Access, CloudError, Host, Power};
use remuda_core::spec::{Fleet, Slot};
use remuda_core::state::{Aim, Place, RecordId};
use remuda_core::store::StoreError;
use remuda_core::{Event, EventKind};
use tokio::sync::mpsc;

use super::Executor;
use super::hosts::identity;
use super::machines::{self, Machine};
use crate::apply::{Call, NodeRequest};

/// Takes a line of progress for the user.
pub type Progress = Arc<dyn Fn(String) + Send + Sync>;

pub trait Work: Send + Sync {
    /// Gives a node the snapshot of its pool's `workdir`.
    fn send_workdir<'a>(
        &'a self,
        fleet: &'a Fleet,
        access: &'a dyn Access,
        host: &'a Host,
        progress: Progress,
    ) -> BoxFuture<'a, Result<(), CloudError>>;

    fn occupied<'a>(&'a self, fleet: &'a str) -> BoxFuture<'a, Result<Occupied, StoreError>>;

    /// Ends the jobs on machines that are about to be deleted or stopped, and saves their results.
    /// It has to end in a bounded time, whatever it could save.
    fn evacuate(&self, evacuation: Evacuation) -> BoxFuture<'static, ()>;
}

/// What a fleet's jobs are using.
#[derive(Default)]
pub struct Occupied {
    /// The ids of the machines that run a job.
    pub running: BTreeSet<String>,
    /// The ids of the machines that hold results which have not been saved.
    pub unsaved: BTreeSet<String>,
    /// The pools that a job waits for.
    pub awaited: BTreeSet<String>,
}

pub struct Evacuation {
    pub fleet: Fleet,
    pub machines: Vec<Machine>,
    /// Whether the goal or the user asked for it. If not, it is a repair.
    pub is_asked_for: bool,
    pub progress: Progress,
}

type Gate = Shared<BoxFuture<'static, ()>>;

/// A run's dealings with the user's work.
pub struct WorkState {
    /// The evacuations that have begun, by the records of their machines.
    gates: BTreeMap<RecordId, (Slot, Gate)>,
    occupied: Occupied,
    notices: mpsc::UnboundedSender<(Option<String>, String)>,
    pub inbox: mpsc::UnboundedReceiver<(Option<String>, String)>,
}

impl Default for WorkState {
    fn default() -> Self {
        let (notices, inbox) = mpsc::unbounded_channel();
        Self { gates: BTreeMap::new(), occupied: Occupied::default(), notices, inbox }
    }
}

/// What a call does about the user's work.
pub enum WorkStep {
    None,
    /// It waits for these evacuations.
    After(Vec<Gate>),
    /// If its node turns out to wait for the `workdir`, it sends that.
    SendWorkdir(Arc<Fleet>, Progress),
    /// Its node has a job, and so is not idle.
    Busy,
}

fn removes_work(call: &Call) -> bool {
    matches!(call, Call::Delete(..) | Call::Node(_, _, NodeRequest::Power(Power::Off)))
}

impl Executor {
    /// Asks what the jobs are using, if any of these calls depends on that, and begins the
    /// evacuations that are due. It follows the commit, so that no job can start there afterwards.
    pub(super) async fn mind_work<'c>(
        &mut self,
        mut calls: impl Iterator<Item = &'c Call> + Clone,
    ) -> Result<(), StoreError> {
        let samples = |call: &Call| matches!(call, Call::Node(_, _, NodeRequest::SampleIdle));
        let removes = calls.clone().any(removes_work);
        let Some(work) = self.runtime.work.clone().filter(|_| removes || calls.any(samples)) else {
            return Ok(());
        };
        let goal = &self.state.desired.goal;
        self.work.occupied = work.occupied(&goal.fleet.name).await?;
        let Occupied { running, unsaved, .. } = &self.work.occupied;
        if !removes || (running.is_empty() && unsaved.is_empty()) {
            return Ok(());
        }
        let mut machines = machines::all(&self.state, &*self.store, self.runtime.clock.now());
        machines.retain(|it| {
            it.is_leaving
                && (running.contains(&it.id) || unsaved.contains(&it.id))
                && self.state.is_refreshed(&it.cloud)
                && !self.work.gates.contains_key(&it.record)
        });
        if machines.is_empty() {
            return Ok(());
        }
        let places: Vec<_> = machines.iter().map(|it| (it.record, it.slot.clone())).collect();
        let is_asked_for = goal.aim != Aim::Up || !self.state.run.kind.is_pass();
        let (fleet, progress) = (goal.fleet.clone(), self.progress_of(None));
        let gate = work.evacuate(Evacuation { fleet, machines, is_asked_for, progress }).shared();
        self.work.gates.extend(places.into_iter().map(|(id, slot)| (id, (slot, gate.clone()))));
        Ok(())
    }

    /// `fleet` caches a copy of the goal's, for all the calls that are sent together.
    pub(super) fn work_step(&self, call: &Call, fleet: &mut Option<Arc<Fleet>>) -> WorkStep {
        let (state, WorkState { gates, occupied, .. }) = (&self.state, &self.work);
        let gates_of = |has: &dyn Fn(&Slot) -> bool| {
            let due = gates.values().filter(|(slot, _)| has(slot));
            WorkStep::After(due.map(|(_, gate)| gate.clone()).collect())
        };
        match call {
            Call::Delete(_, records, _) if !gates.is_empty() => gates_of(&|slot| {
                let mut records = records.iter().filter_map(|id| state.stored.records.get(id));
                records.any(|it| match &it.key.place {
                    Place::Node(own) => own == slot,
                    shared => shared.pool().is_none_or(|pool| pool == slot.pool),
                })
            }),
            Call::Node(_, host, NodeRequest::Power(Power::Off)) => gates_of(&|it| *it == host.slot),
            Call::Node(_, host, NodeRequest::Probe(_) | NodeRequest::Steps)
                if state
                    .desired
                    .pools
                    .get(host.slot.pool.as_str())
                    .is_some_and(|it| it.spec.workdir.is_some()) =>
            {
                let fleet = fleet.get_or_insert_with(|| Arc::new(state.desired.goal.fleet.clone()));
                WorkStep::SendWorkdir(Arc::clone(fleet), self.progress_of(Some(host.name.clone())))
            }
            Call::Node(_, host, NodeRequest::SampleIdle)
                if occupied.awaited.contains(host.slot.pool.as_str())
                    || (state.stored.records_in(&host.slot).map(|(_, it)| identity(it))).any(
                        |id| occupied.running.contains(&id) || occupied.unsaved.contains(&id),
                    ) =>
            {
                WorkStep::Busy
            }
            _ => WorkStep::None,
        }
    }

    fn progress_of(&self, node: Option<String>) -> Progress {
        let notices = self.work.notices.clone();
        Arc::new(move |line| _ = notices.send((node.clone(), line)))
    }

    pub(super) fn note_progress(&mut self, (node, line): (Option<String>, String)) {
        let event = Event::new(self.runtime.clock.now(), EventKind::Waiting, line);
        self.state.events.push(Event { node, ..event });
    }
}
