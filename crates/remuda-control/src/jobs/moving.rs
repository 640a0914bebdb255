//! Moving a queue on from a command, where no keeper does, and ending a fleet with its last job.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use remuda_core::EventKind;
use remuda_core::store::Store;
use remuda_engine::{Interrupt, Progress, Silent, Task};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::model::Job;
use super::{Dispatcher, JobStatus, Mode, Queue, queue};
use crate::keeper::has_unfinished_teardown;
use crate::{Change, Control, Edit, Error, Listener, Reconciler, Repair, Role};

/// Why a fleet is down that a job's `--down` has ended.
pub const FINISHED: &str = "its jobs have ended";
const POLL: Duration = Duration::from_millis(50);

impl Control {
    /// Does for a fleet's jobs what can be done now, unless another process is at it. With `only`, it
    /// calls nodes for that job alone.
    pub async fn step_jobs(
        &self,
        fleet: &str,
        only: Option<i64>,
        progress: Progress,
    ) -> Result<(), Error> {
        match self.ledger.queue_head(fleet).await?.is_active {
            true => Dispatcher::new(self, fleet, Mode::Step(only), progress)?.run().await,
            false => Ok(()),
        }
    }

    /// What a command does in place of a keeper: a step, and the repair or the teardown that it calls for.
    pub fn move_jobs_on<'a>(
        &'a self,
        fleet: &'a str,
        listener: &'a dyn Listener,
        progress: Progress,
    ) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            self.step_jobs(fleet, None, progress.clone()).await?;
            let overview = self.ledger.overview(Some(fleet)).await?.pop();
            let Some(overview) = overview.filter(|it| !it.is_locked) else { return Ok(()) };
            if overview.is_short || self.is_being_ended(fleet).await? {
                let (session, interrupts) =
                    (self.follow(fleet).await?, watch::channel(Interrupt::None).1);
                let report = Repair::default()
                    .pass(session, overview.is_short, interrupts, &mut *listener.observer(fleet))
                    .await;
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
        let is_finished = stored
            .goal
            .as_ref()
            .is_some_and(|it| it.aim.is_down() && it.ended_by.as_deref() == Some(FINISHED));
        Ok(is_finished && has_unfinished_teardown(&stored))
    }

    /// Waits until a job has ended and its results are saved.
    pub async fn wait_for_job(
        &self,
        id: i64,
        listener: Arc<dyn Listener>,
    ) -> Result<JobStatus, Error> {
        let ended = async {
            while !self.read_job(id, false).await?.has_ended()
                || self.load_job(id).await?.is_saving()
            {
                sleep(POLL).await;
            }
            self.job(id).await
        };
        self.with_jobs_moving(&self.read_job(id, false).await?.fleet, listener, ended).await
    }

    /// Runs `work`, and does the keeper's work for the fleet whenever it has none. If `work` leaves a
    /// fleet to be ended by its jobs, this sees it down.
    pub async fn with_jobs_moving<T>(
        &self,
        fleet: &str,
        listener: Arc<dyn Listener>,
        work: impl Future<Output = T>,
    ) -> T {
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
            let _ =
                Reconciler::new(self.clone(), Role::StandIn, listener).only(fleet).run(stop).await;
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
        let was_ended = self
            .ledger
            .goal(fleet)
            .await?
            .is_some_and(|it| it.goal.ended_by.as_deref() == Some(FINISHED));
        Ok((is_locked && was_ended) || self.is_being_ended(fleet).await?)
    }

    /// Ends a fleet whose queue is empty at this version: it goes down, or if a result is still on its
    /// nodes, they are stopped.
    pub(super) fn end_fleet<'a>(
        &'a self,
        fleet: &'a str,
        version: i64,
    ) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            let head = self.ledger.queue_head(fleet).await?;
            let mut jobs = BTreeMap::new();
            queue::merge(
                &mut jobs,
                self.ledger.jobs(Some(fleet), head.cancelled_through, u32::MAX).await?,
            )?;
            // Missing outputs count only for the last `--down`: earlier ones have had their time to be noticed.
            let last = jobs.values().rfind(|job| job.ends_fleet).filter(|job| job.lacks_outputs());
            let Some(job) = jobs.values().find(|job| job.unsaved().next().is_some()).or(last)
            else {
                self.draft(Change::new(fleet, Edit::EndWithJobs { queue: version }))
                    .await?
                    .store()
                    .await?;
                return Ok(());
            };
            let mut failures = Vec::new();
            for pool in self.follow(fleet).await?.goal().fleet.pools.keys() {
                match self
                    .draft_and_store(Change::task(fleet, Task::Stop { nodes: vec![pool.clone()] }))
                    .await
                {
                    Ok(draft) => failures.push(
                        draft
                            .apply(watch::channel(Interrupt::None).1, &mut Silent)
                            .await
                            .complaint(),
                    ),
                    Err(error) if error.is_transient() => return Err(error),
                    Err(error) => failures.push(error.to_string()),
                }
            }
            let (id, why) =
                (job.id, job.status(false, self.runtime.clock.now()).unsaved.unwrap_or_default());
            let fate = match failures.iter().find(|it| !it.is_empty()) {
                None => "Its nodes are stopped, and their disks are still billed".to_owned(),
                Some(failure) => format!("Its nodes are STILL RUNNING, and billed ({failure})"),
            };
            let message = format!(
                "the fleet is not brought down after job {id}, since {why}. {fate}; run `remuda down {fleet}` once you have the results"
            );
            Queue::update(&self.ledger, fleet, |queue| {
                let is_asked_again = queue.jobs().any(|it| it.ends_fleet && !it.has_ended());
                queue.head.ends_fleet &= is_asked_again;
                queue.emit(self.runtime.clock.now(), EventKind::Warning, message.clone());
                Ok(())
            })
            .await
        })
    }
}
