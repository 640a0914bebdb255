//! A job's way into its queue: its code, the checks that it can ever run, and its row.

use std::collections::BTreeMap;

use remuda_core::EventKind;
use remuda_core::spec::{Digest, Fleet, Problem};
use remuda_core::state::Aim;
use remuda_core::store::Store;
use remuda_engine::Silent;
use tokio::time::timeout;

use super::calls::SHORT_CALL;
use super::model::Job;
use super::nodes::Nodes;
use super::{JobRequest, Queue};
use crate::workdir::{SnapshotFile, Taking};
use crate::{Change, Control, Draft, Error, is_down};

/// A job that is ready to be [submitted](Control::submit).
pub struct Submission {
    pub request: JobRequest,
    pub fleet: Fleet,
    /// The `up` that has to be stored first, if the fleet is not as the job needs it.
    pub up: Option<Draft>,
}

impl Control {
    /// Checks a request, and takes the snapshot of its code. `file` is the fleet's file, with its path.
    /// Without `taking`, only snapshots that have been taken are used.
    pub async fn prepare_job(
        &self,
        name: &str,
        file: Option<(Fleet, Option<String>)>,
        mut request: JobRequest,
        taking: Option<Taking>,
    ) -> Result<Submission, Error> {
        let stored = self.ledger.fleet(name).load().await?;
        let (mut file, source) = file.unzip();
        if let Some(taking) = taking {
            file = file.or_else(|| {
                stored
                    .goal_with(None)
                    .map(|goal| goal.fleet)
                    .filter(has_its_folders)
                    .map(without_snapshots)
            });
            if let Some(file) = &mut file {
                // The request is checked first, since a snapshot may take a while.
                request.fleet_for(&stored, Some(file.clone()))?;
                self.take_snapshots(file, taking).await?;
            }
        }
        let (fleet, needs_up) = request.fleet_for(&stored, file.clone())?;
        let (_, job) = request.resolve(&fleet)?;
        request.snapshot =
            request.snapshot.or(file.as_ref().unwrap_or(&fleet).pool_of(&job)?.1.snapshot());
        if !needs_up {
            self.check_gpus(&fleet, &request).await?;
            return Ok(Submission { request, fleet, up: None });
        }
        let mut up = self.draft(Change::up(fleet.clone(), source.flatten())).await?;
        if let Some(pool) = job.pool.as_ref().filter(|_| job.gpus > Some(0)) {
            up.session.options_mut().wants_prices = true;
            up.session.refresh(&mut Silent).await;
            job.check_gpus(pool, up.session.most_gpus(pool))?;
        }
        Ok(Submission { request, fleet, up: Some(up) })
    }

    /// Queues a job of `fleet`, whose stored goal has to be up. Returns the job's id.
    pub async fn submit(
        &self,
        fleet: &Fleet,
        request: &JobRequest,
        actor: Option<&str>,
    ) -> Result<i64, Error> {
        let (name, spec) = request.resolve(fleet)?;
        loop {
            let mut queue = Queue::load(&self.ledger, &fleet.name).await?;
            let goal = self.ledger.goal(&fleet.name).await?.map(|stored| stored.goal);
            let goal = match goal {
                Some(goal) if goal.aim == Aim::Up => goal,
                goal => {
                    return Err(Error::Conflict(is_down(
                        &fleet.name,
                        goal.and_then(|it| it.ended_by),
                    )));
                }
            };
            let snapshot = request.snapshot.or(goal.fleet.pool_of(&spec)?.1.snapshot());
            self.require_snapshot(&fleet.name, snapshot).await?;
            let (id, now) = (self.ledger.next_job_id().await?, self.runtime.clock.now());
            let job = Job {
                id,
                fleet: fleet.name.clone(),
                name: name.clone(),
                spec: spec.clone(),
                command: request.command.clone(),
                array: request.array.clone(),
                snapshot,
                ends_fleet: request.down,
                submitted_at: now,
                waiting: None,
                abort: None,
                end: None,
                tasks: BTreeMap::new(),
            };
            queue
                .emit(now, EventKind::Job, format!("job {id} ({}) was submitted", job.title()))
                .actor = actor.map(Into::into);
            queue.add(job);
            queue.head.ends_fleet |= request.down;
            // A queue that has no row yet is not told of a `down`.
            let versions = (queue.head.version == 0).then_some(queue.versions);
            if queue.commit(&self.ledger, versions).await? {
                return Ok(id);
            }
        }
    }

    /// Refuses a snapshot that the ledger lacks.
    pub(crate) async fn require_snapshot(
        &self,
        fleet: &str,
        snapshot: Option<Digest>,
    ) -> Result<(), Error> {
        let Some(snapshot) = snapshot else { return Ok(()) };
        let found = self.snapshots(fleet)?.path(SnapshotFile::Manifest(snapshot)).await;
        let missing = Problem::new(format!("there is no snapshot {snapshot} of a `workdir`"))
            .hint("write a folder as the `workdir`, or upload the snapshot first");
        found.map(drop).map_err(|_| missing.into())
    }

    /// Refuses a job that needs more GPUs than any of its pool's nodes, if they all are up and say so.
    async fn check_gpus(&self, fleet: &Fleet, request: &JobRequest) -> Result<(), Error> {
        let (_, job) = request.resolve(fleet)?;
        let (name, pool) = fleet.pool_of(&job)?;
        if job.gpus.is_none_or(|gpus| gpus == 0) {
            return Ok(());
        }
        let nodes = Nodes::load(self, &fleet.name, Default::default()).await?;
        let (members, mut most) = (nodes.members(name), Some(0));
        for machine in &members {
            let count = async {
                timeout(SHORT_CALL, self.runner.count_gpus(machine.link.as_ref()?)).await.ok()?.ok()
            };
            most = most.zip(count.await).map(|(most, count)| count.max(most));
            if most.is_none() || most >= job.gpus {
                break;
            }
        }
        Ok(job.check_gpus(name, most.filter(|_| members.len() == pool.count as usize))?)
    }
}

/// Whether a stored fleet's workdirs are on this computer.
fn has_its_folders(fleet: &Fleet) -> bool {
    fleet
        .pools
        .values()
        .filter_map(|pool| pool.workdir.as_ref())
        .all(|workdir| workdir.folder.is_dir())
}

fn without_snapshots(mut fleet: Fleet) -> Fleet {
    fleet
        .pools
        .values_mut()
        .filter_map(|pool| pool.workdir.as_mut())
        .for_each(|workdir| workdir.snapshot = None);
    fleet
}
