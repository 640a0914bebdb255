//! Jobs under the real reconciler, judged by what the machines have run.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use remuda_control::jobs::{Ending, JobRequest, JobSource, JobState, Reader, Stream, StreamKind};
use remuda_control::{Change, Control, Listener, Reconciler, Role};
use remuda_core::spec::Fleet;
use remuda_core::{Clock, Timestamp};
use remuda_engine::{Interrupt, Observer, Silent, Task};
use remuda_testkit::sim::{FLEET, Sim, SimRank, SimRunner, fleet, limited, simulate};
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

struct Quiet;

impl Listener for Quiet {
    fn observer(&self, _: &str) -> Box<dyn Observer + '_> {
        Box::new(Silent)
    }

    fn failed(&self, message: &str) {
        panic!("{message}");
    }
}

struct Site {
    control: Control,
    runner: Arc<SimRunner>,
    /// The process that makes this many more calls to the ledger crashes.
    calls_left: Arc<AtomicI64>,
    crashed: Arc<Notify>,
}

fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// The pool `work`, and jobs that are named `1`, `2` and so on.
fn with_jobs(pool: Value, jobs: &[Value]) -> Fleet {
    let named = (1..).zip(jobs).map(|(id, job)| {
        let mut job = job.clone();
        job["outputs"] = json!([format!("{id}/$REMUDA_TASK_INDEX")]);
        (id.to_string(), job)
    });
    limited(fleet(json!({ "work": pool })), &json!({ "jobs": Value::from_iter(named) }))
}

impl Site {
    fn new(sim: &Sim, failure_rate: f64) -> Self {
        let (calls_left, crashed) = (Arc::new(AtomicI64::new(-1)), Arc::new(Notify::new()));
        let (left, signal) = (Arc::clone(&calls_left), Arc::clone(&crashed));
        sim.guard_ledger(move || {
            (left.fetch_sub(1, Relaxed) == 0).then(|| signal.notify_one()).is_some()
        });
        let runner = SimRunner::new(sim, failure_rate);
        Self { control: sim.control().with_runner(runner.clone()), runner, calls_left, crashed }
    }

    /// Submits a job, and leaves it to the keeper to bring the fleet up.
    async fn submit(&self, fleet: &Fleet, id: usize, array: Option<&str>, down: bool) {
        let array = array.map(|it| it.parse().unwrap());
        let request =
            JobRequest { name: Some(id.to_string()), array, down, ..JobRequest::default() };
        self.control.draft_and_store(Change::up(fleet.clone(), None)).await.unwrap();
        assert_eq!(self.control.submit(fleet, &request, None).await.unwrap(), id as i64);
    }

    /// Runs a keeper until it has nothing left to do.
    async fn keep(&self) {
        let keeper = Reconciler::new(self.control.clone(), Role::Keeper, Arc::new(Quiet));
        let kept = timeout(seconds(3600), keeper.run(std::future::pending())).await;
        assert!(kept.is_ok(), "the keeper never ended: {:#?}", self.control.jobs(None, 0, 9).await);
    }

    async fn apply(&self, change: Change) {
        let draft = self.control.draft_and_store(change).await.unwrap();
        draft.apply(watch::channel(Interrupt::None).1, &mut Silent).await;
    }

    fn launched(&self) -> Vec<SimRank> {
        let mut ranks = Vec::from_iter(
            self.runner.ranks().values().filter(|it| it.launched.is_some()).cloned(),
        );
        ranks.sort_by_key(|it| (it.job, it.task, it.attempt, it.rank));
        ranks
    }

    async fn until_launched(&self, ranks: usize) {
        while self.launched().len() < ranks {
            sleep(seconds(1)).await;
        }
    }

    async fn saved(&self, rank: &SimRank, kind: StreamKind) -> String {
        let stream = Stream { task: rank.task, attempt: rank.attempt, rank: rank.rank };
        let piece =
            Reader::new(&self.control, rank.job).read(stream, kind, 0).await.unwrap().unwrap();
        String::from_utf8(piece.bytes).unwrap()
    }

    /// Holds every rank that ran to the guarantees. `taken` are the machines that the cloud took.
    async fn judge(&self, taken: &[(String, Timestamp)]) {
        let ranks = self.launched();
        let taken_at =
            |rank: &SimRank| taken.iter().find(|(it, _)| *it == rank.machine).map(|(_, at)| *at);
        let end =
            |rank: &SimRank| taken_at(rank).into_iter().fold(rank.end.unwrap().0, Timestamp::min);
        for (place, one) in ranks.iter().enumerate() {
            for other in &ranks[..place] {
                let is_same_task = (one.job, one.task) == (other.job, other.task);
                let overlaps = one.launched < Some(end(other)) && other.launched < Some(end(one));
                let shares_a_gpu = one.machine == other.machine
                    && one.gpus.iter().any(|it| other.gpus.contains(it));
                assert!(
                    !is_same_task || (one.attempt, one.rank) != (other.attempt, other.rank),
                    "ran twice: {one:?}"
                );
                assert!(
                    !(overlaps && is_same_task && one.attempt != other.attempt),
                    "two attempts at once: {one:?} {other:?}"
                );
                assert!(!(overlaps && shares_a_gpu), "one GPU for two: {one:?} {other:?}");
            }
            let is_peer = |it: &&SimRank| {
                (it.job, it.task, it.attempt, &it.addresses)
                    == (one.job, one.task, one.attempt, &one.addresses)
            };
            let prepared =
                BTreeSet::from_iter(self.runner.ranks().values().filter(is_peer).map(|it| it.rank));
            assert_eq!(prepared.len(), one.addresses.len(), "started on only some nodes: {one:?}");
            if taken_at(one).is_none() {
                assert_eq!(self.saved(one, StreamKind::Log).await, one.text(), "a log is lost");
                assert_eq!(
                    self.saved(one, StreamKind::Outputs).await,
                    one.text(),
                    "an output is lost"
                );
            }
        }
        for job in self.control.jobs(None, 0, 100).await.unwrap() {
            assert!(job.state.has_ended(), "{job:?}");
            for task in self.control.job(job.id).await.unwrap().tasks {
                let is_last = |it: &&SimRank| {
                    (it.job, it.task, it.attempt as usize)
                        == (job.id, task.index, task.attempts.len())
                };
                let last = Vec::from_iter(ranks.iter().filter(is_last));
                let has_passed = last.len() == job.nodes
                    && last.iter().all(|it| it.end.unwrap().1 == Ending::Exited(0));
                if task.state == JobState::Succeeded || last.iter().all(|it| taken_at(it).is_none())
                {
                    assert_eq!(task.state == JobState::Succeeded, has_passed, "{task:?} {last:?}");
                }
                if task.state == JobState::Succeeded {
                    for rank in last {
                        assert_eq!(
                            self.saved(rank, StreamKind::Outputs).await,
                            rank.text(),
                            "a success lacks its output"
                        );
                    }
                }
            }
        }
    }
}

/// Jobs of every kind, while keepers crash, calls fail, machines are taken and users interfere.
async fn scenario(sim: &Sim, seed: u64) -> usize {
    let mut random = fastrand::Rng::with_seed(seed);
    let site = Site::new(sim, [0.0, 0.1, 0.3][random.usize(..3)]);
    let mut job = || {
        let (run, status) = (random.u32(0..12), [0, 0, 0, 7][random.usize(..4)]);
        let gpus = [None, Some(1), Some(2)][random.usize(..3)];
        json!({ "run": format!("{run} {status}"), "nodes": random.u32(1..=3), "gpus": gpus })
    };
    let jobs = [job(), job(), job()];
    let fleet = with_jobs(json!({ "count": 3, "spot": true }), &jobs);
    for id in 1..=3 {
        site.submit(&fleet, id, (random.u8(..3) == 0).then_some("0-2"), id == 3).await;
    }
    let (mut taken, mut is_undisturbed) = (Vec::new(), true);
    timeout(seconds(600), async {
        tokio::select! { () = site.keep() => {} () = site.until_launched(1) => {} }
    })
    .await
    .unwrap();
    for _ in 0..random.u8(2..12) {
        site.calls_left.store(random.i64(0..250), Relaxed);
        let (deed, pause) = (random.u8(..14), Duration::from_millis(random.u64(..5000)));
        let machines = sim.ours_of("machine");
        let machine = machines.get(random.usize(..3)).map(|it| it.resource.id.clone());
        let meanwhile = async {
            sleep(pause).await;
            match (deed, machine) {
                (0 | 1, Some(machine))
                    if taken.len() < 2 && sim.cloud("a").get(&machine).is_some() =>
                {
                    if deed == 1 {
                        site.runner.give_notice(&machine);
                    }
                    sim.cloud("a").remove(&machine);
                    taken.push((machine, sim.clock.now()));
                }
                (2, _) => (is_undisturbed = false, site.control.cancel_job(2).await.unwrap()).0,
                (3, _) => (is_undisturbed = false, site.apply(Change::down(FLEET)).await).0,
                // A second dispatcher, to which the keeper's lease seems to have expired.
                (4..8, _) => {
                    let (mut other, clock) = (site.control.clone(), sim.clock.clone());
                    other.runtime.clock = Clock::from_fn(move || clock.now() + seconds(21));
                    other.step_jobs(FLEET, None, Arc::new(drop)).await.unwrap();
                }
                _ => {}
            }
            sleep(pause).await;
        };
        tokio::select! {
            biased;
            () = site.crashed.notified() => {}
            () = meanwhile => {}
            () = site.keep() => {}
        }
        site.calls_left.store(-1, Relaxed);
        sleep(Duration::from_millis(random.u64(..4000))).await;
    }
    site.keep().await;

    site.judge(&taken).await;
    assert!(sim.ours().is_empty(), "`--down` left {:?}", sim.ours());
    for (id, job) in (1..).zip(&jobs).filter(|_| is_undisturbed) {
        let status = if job["run"].as_str().unwrap().ends_with(" 0") { 0 } else { 7 };
        assert_eq!(site.control.job(id).await.unwrap().exit_code, Some(status), "job {id}");
    }
    site.launched().iter().filter(|it| it.attempt > 1).count()
}

#[test]
fn under_any_crash_no_attempt_runs_twice_and_no_result_is_lost() {
    let number = |name| std::env::var(name).ok().map(|it| it.parse::<u64>().unwrap());
    let first = number("REMUDA_SEED");
    let count = number("REMUDA_SEEDS").unwrap_or(if first.is_some() { 1 } else { 40 });
    let seeds = first.unwrap_or(0)..first.unwrap_or(0) + count;
    let retried = seeds.map(|seed| {
        println!("seed {seed}");
        simulate(seed, async |sim| scenario(sim, seed).await)
    });
    assert!(retried.sum::<usize>() > 0 || count < 40, "no seed has had a job start again");
}

#[test]
fn a_job_whose_spot_node_is_taken_starts_again_on_another_cloud_with_its_checkpoint() {
    simulate(1, async |sim| {
        let site = Site::new(sim, 0.0);
        let from = json!([{ "cloud": "a", "type": "plain", "spot": true }, { "cloud": "b", "type": "plain", "spot": true }]);
        site.submit(
            &with_jobs(json!({ "count": 2, "from": from }), &[json!({ "run": "60 0" })]),
            1,
            None,
            true,
        )
        .await;
        let mut taken = Vec::new();
        let taking = async {
            site.until_launched(2).await;
            let machine = site.launched()[0].machine.clone();
            site.runner.give_notice(&machine);
            sleep(seconds(20)).await;
            sim.cloud("a")
                .refusals
                .insert("create machine".into(), remuda_core::driver::ErrorKind::Capacity);
            sim.cloud("a").remove(&machine);
            taken.push((machine, sim.clock.now()));
        };
        tokio::join!(site.keep(), taking);

        site.judge(&taken).await;
        let ranks = site.launched();
        let ends =
            Vec::from_iter(ranks.iter().map(|it| (it.attempt, it.end.unwrap().1, it.was_restored)));
        let again = |was_restored| (2, Ending::Exited(0), was_restored);
        assert_eq!(
            ends,
            [(1, Ending::Preempted, false), (1, Ending::Stopped, false), again(true), again(false)]
        );
        assert!(ranks[0].machine != ranks[2].machine && ranks[1].machine == ranks[3].machine);
        assert_eq!(sim.cloud("b").bought().len(), 1);
        assert!(sim.ours().is_empty());
    });
}

#[test]
fn a_limit_or_a_replacement_ends_a_job_and_saves_its_results_first() {
    for (limits, why) in
        [(json!({ "ttl": "3m" }), "brought down"), (json!({}), "work-0 was removed")]
    {
        simulate(2, async |sim| {
            let site = Site::new(sim, 0.0);
            let fleet = limited(with_jobs(json!({}), &[json!({ "run": "9000 0" })]), &limits);
            site.submit(&fleet, 1, None, false).await;
            let replacing = async {
                site.until_launched(1).await;
                if fleet.ttl.is_none() {
                    let task = Some(Task::Replace { nodes: vec!["work".into()] });
                    site.apply(Change { task, ..Change::up(fleet.clone(), None) }).await;
                }
            };
            tokio::join!(site.keep(), replacing);
            site.judge(&[]).await;
            let job = site.control.job(1).await.unwrap();
            assert!(
                job.state == JobState::Cancelled && job.reason.as_ref().unwrap().contains(why),
                "{job:?}"
            );
        });
    }
}

#[test]
fn a_node_with_a_job_is_not_idle_and_the_job_has_a_cost() {
    simulate(3, async |sim| {
        let site = Site::new(sim, 0.0);
        let pool =
            json!({ "idle": "20s", "from": [{ "cloud": "a", "type": "plain", "price": 36 }] });
        site.submit(&with_jobs(pool, &[json!({ "run": "100 0", "gpus": 1 })]), 1, None, false)
            .await;
        let idling = async {
            site.until_launched(1).await;
            sim.cloud("a").edit(&site.launched()[0].machine).idle_for = Some(seconds(999));
        };
        tokio::join!(site.keep(), idling);
        site.judge(&[]).await;
        let job = site.control.job(1).await.unwrap();
        // Half of a node, at a cent a second.
        assert!(
            job.state == JobState::Succeeded && (0.5..0.52).contains(&job.cost.unwrap().dollars()),
            "{job:?}"
        );
        assert!(sim.ours_of("machine").is_empty());
    });
}

#[test]
fn a_log_that_is_read_while_its_node_is_removed_is_whole() {
    for is_gone in [false, true] {
        simulate(4, async |sim| {
            let site = Site::new(sim, 0.0);
            site.submit(&with_jobs(json!({}), &[json!({ "run": "10 0" })]), 1, None, is_gone).await;
            let reader = Reader::new(&site.control, 1);
            let looking = async {
                site.until_launched(1).await;
                assert_eq!(reader.status().await.unwrap().state, JobState::Running);
            };
            tokio::join!(site.keep(), looking);
            let printed = site.launched()[0].text();
            // A node that is half removed still answers, without the rank's files.
            for rank in site.runner.ranks().values_mut() {
                (rank.launched, rank.end) = (None, Some((sim.clock.now(), Ending::Missing)));
            }
            let stream = Stream { task: 0, attempt: 1, rank: 0 };
            let piece = reader.read(stream, StreamKind::Log, 0).await.unwrap().unwrap();
            assert_eq!((piece.bytes, piece.is_last), (printed.into_bytes(), true));
        });
    }
}
