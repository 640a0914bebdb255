//! Jobs on simulated machines. A job's `run` is its seconds and its status, as in `5 0`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use remuda_control::jobs::{Action, Ending, Launch, NodeError, Runner, Watch, Watched};
use remuda_core::driver::Status;
use remuda_core::{Clock, Timestamp};
use remuda_engine::Link;
use tokio::time::sleep;

use super::{Sim, SimClouds};

const GPUS: u32 = 2;

/// One rank, as its machine knows it.
#[derive(Clone, Debug)]
pub struct SimRank {
    pub machine: String,
    pub job: i64,
    pub task: u32,
    pub attempt: u32,
    pub rank: u32,
    pub addresses: Vec<String>,
    pub gpus: Vec<u32>,
    /// Whether it was given the outputs of an earlier attempt.
    pub was_restored: bool,
    pub launched: Option<Timestamp>,
    /// When and how it ends, if its machine lasts.
    pub end: Option<(Timestamp, Ending)>,
    run: (Duration, u8),
}

impl SimRank {
    /// All that it prints, and also its one output.
    pub fn text(&self) -> String {
        format!("job {} task {} attempt {} rank {}\n", self.job, self.task, self.attempt, self.rank)
    }
}

pub struct SimRunner {
    clouds: Arc<SimClouds>,
    clock: Clock,
    random: Mutex<fastrand::Rng>,
    /// The share of calls that fail, half of them after they have acted.
    failure_rate: f64,
    ranks: Mutex<BTreeMap<String, SimRank>>,
}

impl SimRunner {
    pub fn new(sim: &Sim, failure_rate: f64) -> Arc<Self> {
        let random = Mutex::new(sim.random.lock().unwrap().fork());
        let (clouds, clock) = (Arc::clone(&sim.clouds), sim.clock.clone());
        Arc::new(Self { clouds, clock, random, failure_rate, ranks: Mutex::default() })
    }

    /// The ranks that have been prepared, by key.
    pub fn ranks(&self) -> MutexGuard<'_, BTreeMap<String, SimRank>> {
        self.ranks.lock().unwrap()
    }

    /// The cloud says that it will take a machine, and its ranks end.
    pub fn give_notice(&self, machine: &str) {
        let now = self.clock.now();
        let mut ranks = self.ranks();
        let ends =
            ranks.values_mut().filter(|it| it.machine == machine).filter_map(|it| it.end.as_mut());
        ends.filter(|(at, _)| *at > now)
            .for_each(|end| *end = (now + Duration::from_secs(1), Ending::Preempted));
    }

    /// One way of a call: it takes a moment, and may not arrive.
    async fn travel(&self, link: &Link) -> Result<(), NodeError> {
        let (time, chance) = {
            let mut random = self.random.lock().unwrap();
            (Duration::from_millis(random.u64(5..300)), random.f64())
        };
        sleep(time).await;
        let runs = |it: &super::SimResource| {
            it.resource.status == Status::Active && it.exists_at(self.clock.now())
        };
        let mut clouds = self.clouds.0.values();
        let is_up =
            clouds.any(|cloud| cloud.lock().unwrap().get(&link.host.machine.id).is_some_and(runs));
        match is_up && chance >= self.failure_rate / 2.0 {
            true => Ok(()),
            false => Err(NodeError::Unreachable("no route".into())),
        }
    }
}

#[async_trait]
impl Runner for SimRunner {
    async fn count_gpus(&self, link: &Link) -> Result<u32, NodeError> {
        self.travel(link).await.map(|()| GPUS)
    }

    async fn prepare(&self, link: &Link, launch: Launch) -> Result<bool, NodeError> {
        self.travel(link).await?;
        let variable = |name| {
            launch
                .variables
                .iter()
                .find(|(it, _)| it == name)
                .map_or(0, |(_, it)| it.parse().unwrap())
        };
        let (seconds, status) = launch.script.split_once(' ').unwrap();
        let rank = SimRank {
            machine: link.host.machine.id.clone(),
            job: i64::from(variable("REMUDA_JOB")),
            task: variable("REMUDA_TASK_INDEX"),
            attempt: variable("REMUDA_ATTEMPT"),
            rank: variable("REMUDA_RANK"),
            addresses: launch.addresses.clone(),
            gpus: launch.gpus.clone().unwrap_or((0..GPUS).collect()),
            was_restored: launch.restore.is_some(),
            launched: None,
            end: None,
            run: (Duration::from_secs(seconds.parse().unwrap()), status.parse().unwrap()),
        };
        self.ranks().entry(launch.key).or_insert(rank);
        self.travel(link).await.map(|()| true)
    }

    async fn watch(&self, link: &Link, watch: Watch) -> Result<Watched, NodeError> {
        self.travel(link).await?;
        let now = self.clock.now();
        let end = {
            let mut ranks = self.ranks();
            let rank = ranks.get_mut(&watch.key).expect("a rank is prepared before it is watched");
            match (watch.action, rank.end) {
                (Action::Launch, None) => {
                    (rank.launched, rank.end) =
                        (Some(now), Some((now + rank.run.0, Ending::Exited(rank.run.1))));
                }
                (Action::Stop(_), None) => rank.end = Some((now, Ending::Stopped)),
                (Action::Stop(_), Some((at, _))) if at > now + Duration::from_secs(1) => {
                    rank.end = Some((now + Duration::from_secs(1), Ending::Stopped));
                }
                _ => {}
            }
            rank.end
        };
        sleep(end.map_or(watch.wait, |(at, _)| watch.wait.min(at - now))).await;
        let rank = self.ranks()[&watch.key].clone();
        let end =
            rank.end.filter(|(at, _)| *at <= self.clock.now()).map(|(_, ending)| (ending, None));
        // Its log comes in two halves.
        let log = rank.launched.map(|_| rank.text()).unwrap_or_default().into_bytes();
        let printed = if end.is_some() { log.len() } else { log.len() / 2 };
        let log = log.get(watch.offset as usize..printed).unwrap_or_default().to_vec();
        self.travel(link).await.map(|()| Watched { end, log, has_more: false })
    }

    async fn fetch_outputs(
        &self,
        link: &Link,
        paths: Vec<String>,
        mut to: File,
    ) -> Result<(), NodeError> {
        self.travel(link).await?;
        // The last rank of that task to start on the machine has written over those before it.
        let wrote = |it: &&SimRank| {
            it.machine == link.host.machine.id && paths[0] == format!("{}/{}", it.job, it.task)
        };
        let last = self
            .ranks()
            .values()
            .filter(wrote)
            .filter(|it| it.launched.is_some())
            .max_by_key(|it| it.launched)
            .cloned();
        to.write_all(last.map(|it| it.text()).unwrap_or_default().as_bytes())?;
        self.travel(link).await
    }
}
