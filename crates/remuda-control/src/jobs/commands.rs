//! Reading, cancelling and deleting jobs.

use std::collections::BTreeMap;

use remuda_core::spec::Problem;
use remuda_engine::{Action, EndedJob, Preview};

use super::model::{End, Job, Results};
use super::{JobStatus, Queue, queue};
use crate::{Control, Error};

/// The reason of a job that its user has cancelled.
pub(super) const CANCELLED: &str = "that was asked for";

impl Control {
    pub(super) async fn load_job(&self, id: i64) -> Result<Job, Error> {
        self.read_job(id, true).await
    }

    pub(super) async fn read_job(&self, id: i64, with_tasks: bool) -> Result<Job, Error> {
        let mut jobs = BTreeMap::new();
        queue::merge(&mut jobs, self.ledger.job(id, with_tasks).await?)?;
        let unknown =
            || Problem::new(format!("there is no job {id}")).hint("`remuda job list` shows them");
        jobs.remove(&id).ok_or_else(|| Error::Unknown(unknown()))
    }

    pub async fn job(&self, id: i64) -> Result<JobStatus, Error> {
        Ok(self.load_job(id).await?.status(true, self.runtime.clock.now()))
    }

    /// The first `most` jobs after the id `after`, of one fleet or of all.
    pub async fn jobs(
        &self,
        fleet: Option<&str>,
        after: i64,
        most: u32,
    ) -> Result<Vec<JobStatus>, Error> {
        let mut jobs = BTreeMap::new();
        queue::merge(&mut jobs, self.ledger.jobs(fleet, after, most).await?)?;
        Ok(jobs.values().map(|job| job.status(false, self.runtime.clock.now())).collect())
    }

    /// Has a job ended, unless it has. It does not wait for that.
    pub async fn cancel_job(&self, id: i64) -> Result<(), Error> {
        let fleet = self.read_job(id, false).await?.fleet;
        self.abort_jobs(&fleet, End::cancelled(CANCELLED, self.runtime.clock.now()), |job| {
            job.id == id
        })
        .await
    }

    /// Fails the jobs that wait for nodes which cannot be had, or only the one with this id.
    pub async fn fail_waiting_jobs(
        &self,
        fleet: &str,
        only: Option<i64>,
        why: &str,
    ) -> Result<(), Error> {
        let end = End::failed(format!("its nodes cannot be had: {why}"), self.runtime.clock.now());
        let is_idle = |job: &Job| job.current().next().is_none();
        let queue = Queue::load(&self.ledger, fleet).await?;
        // Where other jobs run, the pool has nodes, and this job may only be waiting for its turn.
        let busy: Vec<_> =
            queue.jobs().filter(|it| !is_idle(it)).map(|it| it.pool().to_owned()).collect();
        let is_stuck = |job: &Job| match only {
            Some(id) => job.id == id && is_idle(job),
            None => job.waiting.is_some() && !busy.iter().any(|it| it == job.pool()),
        };
        self.abort_jobs(fleet, end, is_stuck).await
    }

    async fn abort_jobs(
        &self,
        fleet: &str,
        end: End,
        is_meant: impl Fn(&Job) -> bool + Send + Sync,
    ) -> Result<(), Error> {
        Queue::update(&self.ledger, fleet, |queue| {
            for id in queue.ids() {
                let job = queue.job(id);
                if is_meant(job) && job.abort.is_none() && !job.has_ended() {
                    queue.edit(id).abort = Some(end.clone());
                }
            }
            Ok(())
        })
        .await
    }

    /// Has the results that could not be saved tried again. Returns whether there are any.
    pub async fn save_again(&self, id: i64) -> Result<bool, Error> {
        let job = self.load_job(id).await?;
        if job.unsaved().next().is_none() {
            return Ok(job.has_ended() && job.is_saving());
        }
        Queue::update(&self.ledger, &job.fleet, |queue| {
            for (index, mut task) in queue.get(id).map(|job| job.tasks.clone()).unwrap_or_default()
            {
                let ranks = task.attempts.iter_mut().flat_map(|it| &mut it.ranks);
                ranks
                    .filter(|it| matches!(it.results, Results::OnNode(_)))
                    .for_each(|it| it.results = Results::Pending);
                queue.set_task(id, index, task);
            }
            Ok(true)
        })
        .await
    }

    /// Forgets a job that has ended, with its logs and its outputs.
    pub async fn delete_job(&self, id: i64) -> Result<(), Error> {
        let job = self.load_job(id).await?;
        if !job.has_ended() || job.is_saving() {
            let problem = Problem::new(format!("job {id} has not ended"))
                .hint(format!("run `remuda job cancel {id}` first"));
            return Err(Error::Conflict(problem));
        }
        let files = self.ledger.files()?;
        self.ledger.delete_job(id).await?;
        for (name, _) in files.list(&format!("jobs/{id}")).await? {
            files.remove(&name).await?;
        }
        Ok(())
    }

    /// The jobs that a plan would end.
    pub(crate) async fn jobs_ended_by(
        &self,
        preview: &Preview,
        goes_down: bool,
    ) -> Result<Vec<EndedJob>, Error> {
        let queue = Queue::load(&self.ledger, &preview.fleet).await?;
        let is_hit = |node: &str| {
            let mut changes = preview.nodes.iter().filter(|it| it.name == node);
            changes.any(|it| match it.action {
                // A node that is lost has ended nothing: its job starts again.
                Action::Replace => preview.replaced().any(|it| it == node),
                action => matches!(action, Action::Stop | Action::Delete),
            })
        };
        let is_ended = |job: &&Job| {
            let mut ranks = job.current().flat_map(|(_, attempt)| &attempt.ranks);
            !job.has_ended()
                && (goes_down || ranks.any(|it| it.ended_at.is_none() && is_hit(&it.node)))
        };
        Ok(queue
            .jobs()
            .filter(is_ended)
            .map(|job| EndedJob { id: job.id, name: job.title() })
            .collect())
    }
}
