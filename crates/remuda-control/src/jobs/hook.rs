//! What the engine calls on: it sends a launching node its workdir, and clears a leaving one of jobs.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::BoxFuture;
use remuda_core::driver::{Access, CloudError, ErrorKind, Host};
use remuda_core::spec::Fleet;
use remuda_core::store::StoreError;
use remuda_engine::{Evacuation, Occupied, Progress, Work};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::advance::{CHECKPOINT_GRACE, spoil};
use super::calls::Place;
use super::model::{Cause, End, Results};
use super::nodes::Nodes;
use super::{Dispatcher, Mode, NodeError, Queue};
use crate::workdir::{Delivery, size};
use crate::{Control, Error};

/// How long a teardown waits for jobs to end and for their results.
const EVACUATION: Duration = Duration::from_secs(10 * 60);
/// How much longer it waits for the ledger, to note what could not be saved.
const LAST_WRITE: Duration = Duration::from_secs(30);

/// Its control has no hook itself.
pub struct Hook(pub Control);

impl Work for Hook {
    fn send_workdir<'a>(
        &'a self,
        fleet: &'a Fleet,
        access: &'a dyn Access,
        host: &'a Host,
        progress: Progress,
    ) -> BoxFuture<'a, Result<(), CloudError>> {
        Box::pin(async move {
            let invalid = |why: String| {
                CloudError::new(
                    ErrorKind::Invalid,
                    format!("it cannot be sent its `workdir`: {why}"),
                )
            };
            let snapshot =
                fleet.pools.get(host.slot.pool.as_str()).and_then(|pool| pool.snapshot());
            let snapshot = snapshot.ok_or_else(|| invalid("its pool has none".into()))?;
            let snapshots =
                self.0.snapshots(&fleet.name).map_err(|error| invalid(error.to_string()))?;
            match snapshots
                .send(access, host, Delivery::of(fleet, snapshot, progress.clone()))
                .await
            {
                Ok(sent) if sent.files == 0 => {}
                Ok(sent) => progress(format!(
                    "sent the `workdir`: {} in {}",
                    size(sent.bytes),
                    sent.count()
                )),
                Err(NodeError::Unreachable(why)) => {
                    return Err(CloudError::new(
                        ErrorKind::Unreachable,
                        format!("its `workdir` has not arrived: {why}"),
                    ));
                }
                Err(error) => return Err(invalid(error.to_string())),
            }
            Ok(())
        })
    }

    fn occupied<'a>(&'a self, fleet: &'a str) -> BoxFuture<'a, Result<Occupied, StoreError>> {
        Box::pin(async move {
            let queue = Queue::load(&self.0.ledger, fleet).await.map_err(|error| match error {
                Error::Ledger(error) => error.into(),
                error => StoreError::Failed(error.to_string()),
            })?;
            let pending = queue.jobs().flat_map(Place::pending_in);
            let waiting = queue.jobs().filter(|job| job.queued().next().is_some());
            Ok(Occupied {
                running: pending.map(|it| it.rank().machine.clone()).collect(),
                unsaved: queue
                    .jobs()
                    .flat_map(|job| job.unsaved())
                    .map(|it| it.machine.clone())
                    .collect(),
                awaited: waiting.map(|job| job.pool().to_owned()).collect(),
            })
        })
    }

    fn evacuate(&self, evacuation: Evacuation) -> BoxFuture<'static, ()> {
        let (control, mut task) = (self.0.clone(), JoinSet::new());
        // A task of its own: the engine does not poll it during its own calls to the ledger.
        task.spawn(async move {
            let end = Instant::now() + EVACUATION;
            while let Err(error) = evacuate(&control, &evacuation, end).await {
                if Instant::now() >= end || !error.is_transient() {
                    return (evacuation.progress)(format!(
                        "the jobs' results cannot be saved: {error}"
                    ));
                }
                sleep(Duration::from_secs(1)).await;
            }
        });
        Box::pin(async move {
            _ = tokio::time::timeout(EVACUATION + LAST_WRITE, task.join_next()).await
        })
    }
}

async fn evacuate(control: &Control, evacuation: &Evacuation, end: Instant) -> Result<(), Error> {
    let Evacuation { fleet, machines, progress, .. } = evacuation;
    let ids = Queue::update(&control.ledger, &fleet.name, |queue| {
        Ok(stop_ranks(queue, control, evacuation))
    })
    .await?;
    if ids.is_empty() {
        return Ok(());
    }
    let listed = Vec::from_iter(ids.iter().map(i64::to_string)).join(", ");
    let jobs = if ids.len() == 1 { "job" } else { "jobs" };
    progress(format!("ending {jobs} {listed} and saving the results first, for 10m at most"));
    let mut dispatcher = Dispatcher::new(control, &fleet.name, Mode::Evacuate, progress.clone())?;
    dispatcher.nodes =
        Some(Nodes::only(fleet.clone(), machines.clone(), control.runtime.clock.now()));
    while dispatcher.turn().await? {
        dispatcher.wait().await;
        if Instant::now() >= end {
            let late = || NodeError::Unreachable("its results took over 10m to fetch".into());
            dispatcher
                .seen
                .values_mut()
                .for_each(|seen| _ = seen.given_up.get_or_insert_with(late));
        }
    }
    for id in ids {
        let job = control.load_job(id).await?;
        let is_unsaved = |it: &&super::model::Rank| {
            matches!(it.results, Results::OnNode(_) | Results::Lost)
                && machines.iter().any(|own| own.id == it.machine)
        };
        for node in BTreeSet::from_iter(job.ranks().filter(is_unsaved).map(|it| &it.node)) {
            progress(format!("the results of job {id} on {node} could not be saved"));
        }
    }
    Ok(())
}

/// Has the ranks on the leaving machines stopped and saved. Returns the ids of their jobs.
fn stop_ranks(queue: &mut Queue, control: &Control, evacuation: &Evacuation) -> BTreeSet<i64> {
    let (now, mut ids) = (control.runtime.clock.now(), BTreeSet::new());
    let leaving = |id: &str| evacuation.machines.iter().find(|it| it.id == id);
    for id in queue.ids() {
        let is_cancelled = id <= queue.head.cancelled_through;
        for (index, mut task) in queue.job(id).tasks.clone() {
            for attempt in &mut task.attempts {
                let mut cause = None;
                for rank in &mut attempt.ranks {
                    let Some(machine) = leaving(&rank.machine) else { continue };
                    if matches!(rank.results, Results::OnNode(_)) {
                        rank.results = Results::Pending;
                    }
                    ids.extend((rank.results == Results::Pending).then_some(id));
                    let why = format!(
                        "{} was {}",
                        rank.node,
                        if machine.is_member { "stopped" } else { "removed" }
                    );
                    // A machine that is gone by itself is a loss, whoever tidies up after it.
                    let is_lost = !evacuation.is_asked_for
                        || machine.presence == remuda_engine::Presence::Gone;
                    if rank.ended_at.is_none() && !is_cancelled {
                        cause = Some(if is_lost {
                            Cause::Lost(why)
                        } else {
                            Cause::Final(End::cancelled(why, now))
                        });
                    }
                }
                cause.into_iter().for_each(|cause| spoil(attempt, cause, now, CHECKPOINT_GRACE));
            }
            queue.set_task(id, index, task);
        }
    }
    ids
}
