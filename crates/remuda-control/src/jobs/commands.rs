//! What the front ends do with jobs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use remuda_core::EventKind;
use remuda_core::spec::{Fleet, Problem};
use remuda_core::state::Aim;
use remuda_core::store::Store;
use remuda_engine::{Action, EndedJob, Interrupt, Preview, Progress, Silent, Task};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::calls::SHORT_CALL;
use super::model::{End, Job, Results};
use super::nodes::Nodes;
use super::{Dispatcher, JobRequest, JobStatus, Mode, Queue, queue};
use crate::keeper::has_unfinished_teardown;
use crate::workdir::SnapshotFile;
use crate::{Change, Control, Edit, Error, Listener, Reconciler, Repair, Role, is_down};

/// The reason of a job that its user has cancelled.
pub(super) const CANCELLED: &str = "that was asked for";
/// Why a fleet is down that a job's `--down` has ended.
pub const FINISHED: &str = "its jobs have ended";
const POLL: Duration = Duration::from_millis(50);

impl Control {
    /// Queues a job of `fleet`, whose stored goal has to be up. Returns the job's id.
    pub async fn submit(&self, fleet: &Fleet, request: &JobRequest, actor: Option<&str>) -> Result<i64, Error> {
        let (name, spec) = request.resolve(fleet)?;
        loop {
            let mut queue = Queue::load(&self.ledger, &fleet.name).await?;
            let goal = self.ledger.goal(&fleet.name).await?.map(|stored| stored.goal);
            let goal = match goal {
                Some(goal) if goal.aim == Aim::Up => goal,
                goal => return Err(Error::Conflict(is_down(&fleet.name, goal.and_then(|it| it.ended_by)))),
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
            queue.emit(now, EventKind::Job, format!("job {id} ({}) was submitted", job.title())).actor = actor.map(Into::into);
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
    pub(crate) async fn require_snapshot(&self, fleet: &str, snapshot: Option<remuda_core::spec::Digest>) -> Result<(), Error> {
        let Some(snapshot) = snapshot else { return Ok(()) };
        let found = self.snapshots(fleet)?.path(SnapshotFile::Manifest(snapshot)).await;
        let missing = Problem::new(format!("there is no snapshot {snapshot} of a `workdir`")).hint("write a folder as the `workdir`, or upload the snapshot first");
        found.map(drop).map_err(|_| missing.into())
    }

    /// Refuses a job that needs more GPUs than any of its pool's nodes, if they all are up and say so.
    pub async fn check_gpus(&self, fleet: &Fleet, request: &JobRequest) -> Result<(), Error> {
        let (_, job) = request.resolve(fleet)?;
        let (name, pool) = fleet.pool_of(&job)?;
        if job.gpus.is_none_or(|gpus| gpus == 0) {
            return Ok(());
        }
        let nodes = Nodes::load(self, &fleet.name, Default::default()).await?;
        let (members, mut most) = (nodes.members(name), Some(0));
        for machine in &members {
            let count = async { timeout(SHORT_CALL, self.runner.count_gpus(machine.link.as_ref()?)).await.ok()?.ok() };
            most = most.zip(count.await).map(|(most, count)| count.max(most));
            if most.is_none() || most >= job.gpus {
                break;
            }
        }
        Ok(job.check_gpus(name, most.filter(|_| members.len() == pool.count as usize))?)
    }

    pub(super) async fn load_job(&self, id: i64) -> Result<Job, Error> {
        self.read_job(id, true).await
    }

    async fn read_job(&self, id: i64, with_tasks: bool) -> Result<Job, Error> {
        let mut jobs = BTreeMap::new();
        queue::merge(&mut jobs, self.ledger.job(id, with_tasks).await?)?;
        let unknown = || Problem::new(format!("there is no job {id}")).hint("`remuda job list` shows them");
        jobs.remove(&id).ok_or_else(|| Error::Unknown(unknown()))
    }

    pub async fn job(&self, id: i64) -> Result<JobStatus, Error> {
        Ok(self.load_job(id).await?.status(true, self.runtime.clock.now()))
    }

    /// The first `most` jobs after the id `after`, of one fleet or of all.
    pub async fn jobs(&self, fleet: Option<&str>, after: i64, most: u32) -> Result<Vec<JobStatus>, Error> {
        let mut jobs = BTreeMap::new();
        queue::merge(&mut jobs, self.ledger.jobs(fleet, after, most).await?)?;
        Ok(jobs.values().map(|job| job.status(false, self.runtime.clock.now())).collect())
    }

    /// Has a job ended, unless it has. It does not wait for that.
    pub async fn cancel_job(&self, id: i64) -> Result<(), Error> {
        let fleet = self.read_job(id, false).await?.fleet;
        self.abort_jobs(&fleet, End::cancelled(CANCELLED, self.runtime.clock.now()), |job| job.id == id).await
    }

    /// Fails the jobs that wait for nodes which cannot be had, or only the one with this id.
    pub async fn fail_waiting_jobs(&self, fleet: &str, only: Option<i64>, why: &str) -> Result<(), Error> {
        let end = End::failed(format!("its nodes cannot be had: {why}"), self.runtime.clock.now());
        let is_idle = |job: &Job| job.current().next().is_none();
        let queue = Queue::load(&self.ledger, fleet).await?;
        // Where other jobs run, the pool has nodes, and this job may only be waiting for its turn.
        let busy: Vec<_> = queue.jobs().filter(|it| !is_idle(it)).map(|it| it.pool().to_owned()).collect();
        let is_stuck = |job: &Job| match only {
            Some(id) => job.id == id && is_idle(job),
            None => job.waiting.is_some() && !busy.iter().any(|it| it == job.pool()),
        };
        self.abort_jobs(fleet, end, is_stuck).await
    }

    async fn abort_jobs(&self, fleet: &str, end: End, is_meant: impl Fn(&Job) -> bool + Send + Sync) -> Result<(), Error> {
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
            for (index, mut task) in queue.get(id).map(|job| job.tasks.clone()).unwrap_or_default() {
                let ranks = task.attempts.iter_mut().flat_map(|it| &mut it.ranks);
                ranks.filter(|it| matches!(it.results, Results::OnNode(_))).for_each(|it| it.results = Results::Pending);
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
            let problem = Problem::new(format!("job {id} has not ended")).hint(format!("run `remuda job cancel {id}` first"));
            return Err(Error::Conflict(problem));
        }
        let files = self.ledger.files()?;
        self.ledger.delete_job(id).await?;
        for (name, _) in files.list(&format!("jobs/{id}")).await? {
            files.remove(&name).await?;
        }
        Ok(())
    }

    /// Does for a fleet's jobs what can be done now, unless another process is at it. With `only`, it
    /// calls nodes for that job alone.
    pub async fn step_jobs(&self, fleet: &str, only: Option<i64>, progress: Progress) -> Result<(), Error> {
        match self.ledger.queue_head(fleet).await?.is_active {
            true => Dispatcher::new(self, fleet, Mode::Step(only), progress)?.run().await,
            false => Ok(()),
        }
    }

    /// What a command does in place of a keeper: a step, and the repair or the teardown that it calls for.
    pub fn move_jobs_on<'a>(&'a self, fleet: &'a str, listener: &'a dyn Listener, progress: Progress) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            self.step_jobs(fleet, None, progress.clone()).await?;
            let overview = self.ledger.overview(Some(fleet)).await?.pop();
            let Some(overview) = overview.filter(|it| !it.is_locked) else { return Ok(()) };
            if overview.is_short || self.is_being_ended(fleet).await? {
                let (session, interrupts) = (self.follow(fleet).await?, watch::channel(Interrupt::None).1);
                let report = Repair::default().pass(session, overview.is_short, interrupts, &mut *listener.observer(fleet)).await;
                if report.wasted_a_node {
                    // Each later command would buy another.
                    self.fail_waiting_jobs(fleet, None, &report.complaint()).await?;
                }
                self.step_jobs(fleet, None, progress).await?;
            }
            Ok(())
        })
    }

    async fn is_being_ended(&self, fleet: &str) -> Result<bool, Error> {
        let stored = self.ledger.fleet(fleet).load().await?;
        let is_finished = stored.goal.as_ref().is_some_and(|it| it.aim.is_down() && it.ended_by.as_deref() == Some(FINISHED));
        Ok(is_finished && has_unfinished_teardown(&stored))
    }

    /// Waits until a job has ended and its results are saved.
    pub async fn wait_for_job(&self, id: i64, listener: Arc<dyn Listener>) -> Result<JobStatus, Error> {
        let ended = async {
            while !self.read_job(id, false).await?.has_ended() || self.load_job(id).await?.is_saving() {
                sleep(POLL).await;
            }
            self.job(id).await
        };
        self.with_jobs_moving(&self.read_job(id, false).await?.fleet, listener, ended).await
    }

    /// Runs `work`, and does the keeper's work for the fleet whenever it has none. If `work` leaves a
    /// fleet to be ended by its jobs, this sees it down.
    pub async fn with_jobs_moving<T>(&self, fleet: &str, listener: Arc<dyn Listener>, work: impl Future<Output = T>) -> T {
        let (is_working, has_ended) = watch::channel(false);
        let is_over = async || {
            let mut has_ended = has_ended.clone();
            let _ = has_ended.wait_for(|it| *it).await;
        };
        let standing_in = async {
            while self.has_keeper(fleet).await {
                if timeout(20 * POLL, is_over()).await.is_ok() {
                    return;
                }
            }
            let stop = async {
                is_over().await;
                while self.is_closing(fleet).await.unwrap_or(false) {
                    sleep(POLL).await;
                }
            };
            let _ = Reconciler::new(self.clone(), Role::StandIn, listener).only(fleet).run(stop).await;
        };
        let work = async { (work.await, is_working.send_replace(true)).0 };
        tokio::join!(work, standing_in).0
    }

    /// Whether a fleet's jobs are over, and it has yet to go down or to be stopped for that.
    async fn is_closing(&self, fleet: &str) -> Result<bool, Error> {
        let queue = Queue::load(&self.ledger, fleet).await?;
        if queue.head.ends_fleet {
            return Ok(queue.jobs().all(Job::has_ended));
        }
        let is_locked = self.ledger.overview(Some(fleet)).await?.iter().any(|it| it.is_locked);
        let was_ended = self.ledger.goal(fleet).await?.is_some_and(|it| it.goal.ended_by.as_deref() == Some(FINISHED));
        Ok((is_locked && was_ended) || self.is_being_ended(fleet).await?)
    }

    /// Ends a fleet whose queue is empty at this version: it goes down, or if a result is still on its
    /// nodes, they are stopped.
    pub(super) fn end_fleet<'a>(&'a self, fleet: &'a str, version: i64) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            let head = self.ledger.queue_head(fleet).await?;
            let mut jobs = BTreeMap::new();
            queue::merge(&mut jobs, self.ledger.jobs(Some(fleet), head.cancelled_through, u32::MAX).await?)?;
            // Missing outputs count only for the last `--down`: earlier ones have had their time to be noticed.
            let last = jobs.values().rfind(|job| job.ends_fleet).filter(|job| job.lacks_outputs());
            let Some(job) = jobs.values().find(|job| job.unsaved().next().is_some()).or(last) else {
                self.draft(Change::new(fleet, Edit::EndWithJobs { queue: version })).await?.store().await?;
                return Ok(());
            };
            let mut failures = Vec::new();
            for pool in self.follow(fleet).await?.goal().fleet.pools.keys() {
                match self.draft_and_store(Change::task(fleet, Task::Stop { nodes: vec![pool.clone()] })).await {
                    Ok(draft) => failures.push(draft.apply(watch::channel(Interrupt::None).1, &mut Silent).await.complaint()),
                    Err(error) if error.is_transient() => return Err(error),
                    Err(error) => failures.push(error.to_string()),
                }
            }
            let (id, why) = (job.id, job.status(false, self.runtime.clock.now()).unsaved.unwrap_or_default());
            let fate = match failures.iter().find(|it| !it.is_empty()) {
                None => "Its nodes are stopped, and their disks are still billed".to_owned(),
                Some(failure) => format!("Its nodes are STILL RUNNING, and billed ({failure})"),
            };
            let message = format!("the fleet is not brought down after job {id}, since {why}. {fate}; run `remuda down {fleet}` once you have the results");
            Queue::update(&self.ledger, fleet, |queue| {
                let is_asked_again = queue.jobs().any(|it| it.ends_fleet && !it.has_ended());
                queue.head.ends_fleet &= is_asked_again;
                queue.emit(self.runtime.clock.now(), EventKind::Warning, message.clone());
                Ok(())
            })
            .await
        })
    }

    /// The jobs that a plan would end.
    pub(crate) async fn jobs_ended_by(&self, preview: &Preview, goes_down: bool) -> Result<Vec<EndedJob>, Error> {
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
            !job.has_ended() && (goes_down || ranks.any(|it| it.ended_at.is_none() && is_hit(&it.node)))
        };
        Ok(queue.jobs().filter(is_ended).map(|job| EndedJob { id: job.id, name: job.title() }).collect())
    }
}
