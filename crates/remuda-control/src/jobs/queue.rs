//! A fleet's open jobs in memory, and the changes to them that have yet to be stored.

use std::collections::{BTreeMap, BTreeSet};

use remuda_core::store::StoreError;
use remuda_core::{Event, EventKind, Timestamp};
use remuda_ledger::{FleetVersions, JobRow, Ledger, QueueHead, QueueSwap};

use super::model::{Job, Task};
use crate::Error;

#[derive(Default)]
pub struct Queue {
    fleet: String,
    pub head: QueueHead,
    /// The fleet's versions at the last read.
    pub versions: FleetVersions,
    stored_head: QueueHead,
    jobs: BTreeMap<i64, Job>,
    changed: BTreeSet<(i64, Option<u32>)>,
    events: Vec<Event>,
}

fn unreadable(error: serde_json::Error) -> Error {
    StoreError::Failed(format!("a job in the ledger cannot be read or written: {error}")).into()
}

/// Adds rows to the jobs that they belong to. A job's own row comes before its tasks'.
pub fn merge(jobs: &mut BTreeMap<i64, Job>, rows: Vec<JobRow>) -> Result<(), Error> {
    for JobRow { id, task, body, .. } in rows.into_iter().filter(|row| !row.body.is_empty()) {
        match task {
            None => {
                let tasks = jobs.remove(&id).map(|job| job.tasks).unwrap_or_default();
                jobs.insert(id, Job { tasks, ..serde_json::from_str(&body).map_err(unreadable)? });
            }
            Some(index) if let Some(job) = jobs.get_mut(&id) => {
                job.tasks.insert(index, serde_json::from_str(&body).map_err(unreadable)?);
            }
            Some(_) => {}
        }
    }
    Ok(())
}

impl Queue {
    pub async fn load(ledger: &Ledger, fleet: &str) -> Result<Self, Error> {
        let mut queue = Self::unread(fleet);
        queue.read(ledger).await?;
        Ok(queue)
    }

    pub fn unread(fleet: &str) -> Self {
        Self { fleet: fleet.to_owned(), ..Self::default() }
    }

    /// Reads what has been written since the last read.
    pub async fn read(&mut self, ledger: &Ledger) -> Result<(), Error> {
        let (head, versions, rows) = ledger.queue(&self.fleet, self.stored_head.version).await?;
        let closed: Vec<_> =
            rows.iter().filter(|it| it.task.is_none() && !it.is_open).map(|it| it.id).collect();
        merge(&mut self.jobs, rows)?;
        self.jobs.retain(|id, _| !closed.contains(id));
        (self.head, self.stored_head, self.versions) = (head, head, versions);
        Ok(())
    }

    /// Makes a change, again and again until no other comes first.
    pub async fn update<T>(
        ledger: &Ledger,
        fleet: &str,
        mut change: impl FnMut(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        loop {
            let mut queue = Self::load(ledger, fleet).await?;
            let result = change(&mut queue)?;
            if queue.commit(ledger, None).await? {
                return Ok(result);
            }
        }
    }

    /// Stores the changes, if the fleet still has these `versions`. Returns false if another change
    /// came first: the queue is then empty until it is read again.
    pub async fn commit(
        &mut self,
        ledger: &Ledger,
        versions: Option<FleetVersions>,
    ) -> Result<bool, Error> {
        self.head.is_active =
            self.head.ends_fleet || self.jobs().any(|job| !job.has_ended() || job.is_saving());
        self.head.is_short &= self.head.is_active;
        if self.changed.is_empty() && self.events.is_empty() && self.head == self.stored_head {
            return Ok(true);
        }
        // After an error nobody knows what was stored, so all is forgotten unless the write succeeds.
        let mut this = std::mem::replace(self, Self::unread(&self.fleet.clone()));
        let row = |&(id, task): &(i64, Option<u32>)| {
            let job = &this.jobs[&id];
            let body = match task {
                None => serde_json::to_string(job),
                Some(index) => serde_json::to_string(&job.tasks[&index]),
            };
            Ok(JobRow { id, task, is_open: task.is_none() && job.is_open(), body: body? })
        };
        let rows: Vec<_> =
            this.changed.iter().map(row).collect::<Result<_, _>>().map_err(unreadable)?;
        let swap =
            QueueSwap { head: this.head, fleet: versions, rows: &rows, events: &this.events };
        if !ledger.swap_queue(&this.fleet, &swap).await? {
            return Ok(false);
        }
        this.head.version += 1;
        this.jobs.retain(|_, job| job.is_open());
        *self =
            Self { stored_head: this.head, changed: BTreeSet::new(), events: Vec::new(), ..this };
        Ok(true)
    }

    /// The open jobs, oldest first.
    pub fn jobs(&self) -> impl Iterator<Item = &Job> + Clone {
        self.jobs.values()
    }

    pub fn ids(&self) -> Vec<i64> {
        self.jobs.keys().copied().collect()
    }

    pub fn get(&self, id: i64) -> Option<&Job> {
        self.jobs.get(&id)
    }

    pub fn job(&self, id: i64) -> &Job {
        &self.jobs[&id]
    }

    pub fn add(&mut self, job: Job) {
        self.changed.insert((job.id, None));
        self.jobs.insert(job.id, job);
    }

    /// A job whose own row is to be written again.
    pub fn edit(&mut self, id: i64) -> &mut Job {
        self.changed.insert((id, None));
        self.jobs.get_mut(&id).expect("the id is of an open job")
    }

    pub fn set_task(&mut self, id: i64, index: u32, task: Task) {
        let job = self.jobs.get_mut(&id).expect("the id is of an open job");
        if job.tasks.get(&index) != Some(&task) {
            job.tasks.insert(index, task);
            self.changed.insert((id, Some(index)));
            // Whether a job that has ended is open depends on its tasks.
            self.changed.extend(job.has_ended().then_some((id, None)));
        }
    }

    pub fn emit(&mut self, now: Timestamp, kind: EventKind, message: String) -> &mut Event {
        self.events.push_mut(Event::new(now, kind, message))
    }
}
