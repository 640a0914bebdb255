//! The real engine and ledger against simulated clouds, on a paused clock.
//!
//! [`Sim`] runs scripted tests, and [`scenario`] generates a random one from a seed.

mod cloud;
mod computer;
mod driver;
mod market;
mod runner;
pub mod scenario;
mod store;
mod transcript;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

pub use cloud::{DriverBug, FaultRates, LAUNCH_SPACING, SETTLE, SimCloud, SimResource};
pub use computer::Computer;
use jiff::tz::TimeZone;
pub use market::{OfferBuilder, offer};
use remuda_control::{Change, Control, Draft, Repair};
use remuda_core::driver::{Connector, Driver};
use remuda_core::spec::{Cloud, Fleet, Problem};
use remuda_core::state::{Aim, FleetState, Goal};
use remuda_core::store::Store;
use remuda_core::{Clock, Environment, Event, Owner, Timestamp};
use remuda_engine::{
    EngineError, Interrupt, Observer, Preview, Report, RunKind, Runtime, Session, Silent, Task,
};
use remuda_ledger::Ledger;
pub use runner::{SimRank, SimRunner};
use serde_json::{Value, json};
use store::{FaultTrigger, SimStore, with_time_frozen};
use tempfile::TempDir;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};

pub const FLEET: &str = "sim";
pub const CLOUDS: [&str; 2] = ["a", "b"];
/// A command that takes longer has hung.
const COMMAND_LIMIT: Duration = Duration::from_secs(12 * 60 * 60);

/// A fault in the process or its ledger, injected into one command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    None,
    CrashAfter(Duration),
    /// Crashes before this write to the ledger, counted from 0.
    CrashBeforeWrite(u32),
    CrashAfterWrite(u32),
    DiskFullFromWrite(u32),
    /// Each renewal of the lock takes this long. A run ends with one.
    SlowRenewal(Duration),
    InterruptAfter(Duration),
    InterruptTwiceAfter(Duration),
}

type Shared<T> = Arc<Mutex<T>>;

pub struct Sim {
    pub ledger: Ledger,
    pub clock: Clock,
    /// The clock that the engine reads, which a test may set wrong.
    pub computer: Computer,
    clouds: Arc<SimClouds>,
    random: Shared<fastrand::Rng>,
    log: Log,
    _directory: TempDir,
}

/// The simulated clouds, keyed by the `site` of their entry in the fleet file.
pub struct SimClouds(BTreeMap<String, Shared<SimCloud>>);

impl SimClouds {
    pub fn new(sites: &[&str], owner: Owner, clock: &Clock, random: &mut fastrand::Rng) -> Self {
        let cloud = |&name: &&str| {
            let cloud = SimCloud::new(name, owner, clock.clone(), random.fork());
            (name.to_owned(), Arc::new(Mutex::new(cloud)))
        };
        Self(sites.iter().map(cloud).collect())
    }
}

impl Connector for SimClouds {
    fn open(&self, cloud: &Cloud) -> Result<Arc<dyn Driver>, Problem> {
        let site = cloud.options["site"].as_str().unwrap();
        if self.0[site].lock().unwrap().refusals.contains_key("open") {
            return Err(Problem::new("its settings no longer work"));
        }
        Ok(Arc::new(driver::SimDriver(Arc::clone(&self.0[site]))))
    }
}

#[derive(Clone, Default)]
struct Log(Shared<Vec<String>>);

impl Observer for Log {
    fn event(&mut self, event: &Event) {
        let node = event.node.as_deref().unwrap_or("-");
        self.0.lock().unwrap().push(format!(
            "{:>9} {node}: {}",
            event.at.0 % 1_000_000_000,
            event.message
        ));
    }
}

/// Runs a test on a clock that moves only when everything waits.
pub fn simulate<T>(seed: u64, test: impl AsyncFnOnce(&Sim) -> T) -> T {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let sim = Sim::new(seed).await;
        let result = test(&sim).await;
        if let Some(folder) = std::env::var_os("REMUDA_TRANSCRIPTS") {
            transcript::write(&sim, seed, Path::new(&folder)).await;
        }
        result
    })
}

/// A fleet on the clouds `a` and `b`. Its pools are ready when running, unless they say otherwise.
pub fn fleet(mut pools: Value) -> Fleet {
    for pool in pools.as_object_mut().unwrap().values_mut() {
        let keys = pool.as_object_mut().unwrap();
        keys.entry("ready").or_insert(json!("running"));
        keys.entry("from").or_insert(json!([{ "cloud": "a", "type": "plain" }]));
    }
    let clouds = BTreeMap::from(CLOUDS.map(|name| (name, json!({ "kind": "sim", "site": name }))));
    serde_json::from_value(json!({ "fleet": FLEET, "clouds": clouds, "pools": pools })).unwrap()
}

/// The same fleet with these of its top-level keys.
pub fn limited(fleet: Fleet, limits: &Value) -> Fleet {
    let mut keys = serde_json::to_value(fleet).unwrap();
    keys.as_object_mut().unwrap().extend(limits.as_object().unwrap().clone());
    serde_json::from_value(keys).unwrap()
}

impl Sim {
    async fn new(seed: u64) -> Self {
        let began = Instant::now();
        let clock = Clock::from_fn(move || Timestamp(1_800_000_000_000) + began.elapsed());
        let in_memory = Some(Path::new("/dev/shm")).filter(|path| path.is_dir());
        let directory = in_memory
            .and_then(|path| TempDir::new_in(path).ok())
            .unwrap_or_else(|| TempDir::new().unwrap());
        let ledger = with_time_frozen(async {
            let ledger = Ledger::open(&directory.path().join("ledger.db")).await.unwrap();
            ledger.skip_sync().await.unwrap();
            ledger
        });
        let ledger = ledger.await;
        let mut random = fastrand::Rng::with_seed(seed);
        let clouds = Arc::new(SimClouds::new(&CLOUDS, ledger.owner(), &clock, &mut random));
        Self {
            ledger,
            computer: Computer::new(&clock),
            clock,
            clouds,
            random: Arc::new(Mutex::new(random)),
            log: Log::default(),
            _directory: directory,
        }
    }

    pub fn cloud(&self, name: &str) -> MutexGuard<'_, SimCloud> {
        self.clouds.0[name].try_lock().expect("a cloud is borrowed once at a time")
    }

    /// How many calls whose names start like this have reached a cloud.
    pub fn calls(&self, cloud: &str, call: &str) -> usize {
        self.cloud(cloud).count(call)
    }

    /// The resources, in both clouds, that this ledger created and that still exist.
    pub fn ours(&self) -> Vec<SimResource> {
        CLOUDS.iter().flat_map(|name| self.cloud(name).ours()).collect()
    }

    pub fn ours_of(&self, kind: &str) -> Vec<SimResource> {
        self.ours().into_iter().filter(|item| item.kind == kind).collect()
    }

    pub fn note(&self, line: impl Into<String>) {
        self.log.0.lock().unwrap().push(line.into());
    }

    pub fn log(&self) -> String {
        self.log.0.lock().unwrap().join("\n")
    }

    pub async fn session(&self, fleet: &Fleet, aim: Aim) -> Result<Session, EngineError> {
        self.open(Goal::new(fleet.clone(), aim), FaultTrigger::none()).await
    }

    pub async fn goal(&self) -> Goal {
        self.stored_goal().await.unwrap()
    }

    async fn stored_goal(&self) -> Option<Goal> {
        with_time_frozen(self.ledger.fleet(FLEET).load()).await.unwrap().goal
    }

    pub fn runtime(&self) -> Runtime {
        let random = Arc::clone(&self.random);
        Runtime {
            connector: self.clouds.clone(),
            clock: self.computer.clock(),
            entropy: Arc::new(move || random.lock().unwrap().u64(..)),
            heartbeat: Duration::from_secs(15),
            work: None,
        }
    }

    async fn open(&self, goal: Goal, trigger: FaultTrigger) -> Result<Session, EngineError> {
        let store = SimStore::new(self.ledger.fleet(FLEET), trigger, Arc::clone(&self.clouds));
        Session::open(Box::new(store), goal, self.runtime()).await
    }

    /// The control layer over this ledger and these clouds. No fault is injected into it.
    pub fn control(&self) -> Control {
        let environment = Environment::from_iter([("TOKEN", "for pools that need a secret")]);
        Control::new(self.ledger.clone(), self.runtime(), environment)
    }

    /// Stops the clock during every call to the ledger, so that all of the control layer can run.
    /// A call for which `crashes` returns true never ends.
    pub fn guard_ledger(&self, crashes: impl Fn() -> bool + Send + Sync + 'static) {
        self.ledger.guard_calls(Box::new(move || match crashes() {
            true => Box::pin(std::future::pending()),
            false => Box::pin(std::future::ready(Box::new(store::freeze_time()) as Box<dyn Send>)),
        }));
    }

    pub async fn draft(&self, change: Change) -> Result<Draft, remuda_control::Error> {
        with_time_frozen(self.control().draft(change)).await
    }

    pub async fn store(&self, draft: &mut Draft) -> Result<bool, remuda_control::Error> {
        with_time_frozen(draft.store()).await
    }

    /// Runs a stored draft, as its command would.
    pub async fn apply_draft(&self, draft: Draft) -> Report {
        let goal = draft.goal().clone();
        let session = self.open(goal, FaultTrigger::none()).await.unwrap();
        let (interrupts, mut log) = (watch::channel(Interrupt::None).1, self.log.clone());
        let kind = draft.change.kind();
        remuda_control::run_as(kind, session, None, &TimeZone::UTC, interrupts, &mut log).await
    }

    /// One pass of the reconciler. `repair` is its state between passes.
    pub async fn repair(&self, repair: &mut Repair) -> Report {
        self.note("== a pass of the reconciler");
        let session = self
            .open(self.goal().await, FaultTrigger::none())
            .await
            .unwrap()
            .with_kind(RunKind::Repair);
        repair.pass(session, true, watch::channel(Interrupt::None).1, &mut self.log.clone()).await
    }

    /// Stores a session's goal, as a command does before its run when no other races it.
    pub async fn store_goal_of(&self, session: &Session) {
        with_time_frozen(crate::store_goal(&self.ledger, session)).await;
    }

    pub async fn run(&self, fleet: &Fleet, aim: Aim) -> Report {
        self.run_with(fleet, aim, Fault::None).await.expect("no crash")
    }

    /// Runs one command with a fault. Returns `None` if it crashed.
    pub async fn run_with(&self, fleet: &Fleet, aim: Aim, fault: Fault) -> Option<Report> {
        let goal = match aim {
            Aim::Up => self.draft(Change::up(fleet.clone(), None)).await.unwrap().goal().clone(),
            _ => Goal::new(fleet.clone(), aim),
        };
        self.apply(goal, fault, |session| session).await
    }

    /// One pass that knows nothing but the ledger, and buys nothing. `None` if it crashed, or if
    /// every command so far died before it had stored its goal.
    pub async fn reap(&self, fault: Fault) -> Option<Report> {
        self.note("== reaping");
        self.apply(self.stored_goal().await?, fault, |it| it.with_kind(RunKind::Maintain)).await
    }

    /// One pass of a repair loop, as `up --watch` and the server make it.
    pub async fn pass(&self, fault: Fault) -> Option<Report> {
        self.note("== a repair pass");
        self.apply(self.stored_goal().await?, fault, |it| it.with_kind(RunKind::Repair)).await
    }

    /// `stop`, `start` or `volumes delete`, on the stored goal. `None` also if it is refused.
    pub async fn perform(&self, task: &Task, fault: Fault) -> Option<Report> {
        self.note(format!("== {task:?}"));
        let goal = self.stored_goal().await?;
        self.session(&goal.fleet, goal.aim).await.unwrap().set_task(task).ok()?;
        self.apply(goal, fault, |mut session| (session.set_task(task).unwrap(), session).1).await
    }

    /// What `plan` shows, or why it refuses.
    pub async fn plan(
        &self,
        fleet: &Fleet,
        aim: Aim,
        task: Option<&Task>,
    ) -> Result<Preview, Problem> {
        let mut session = self.session(fleet, aim).await.unwrap();
        task.into_iter().try_for_each(|task| session.set_task(task))?;
        session.options_mut().wants_prices = true;
        session.refresh(&mut Silent).await;
        session.validate(&mut Silent).await?;
        Ok(session.preview())
    }

    pub async fn state(&self) -> FleetState {
        with_time_frozen(self.ledger.fleet(FLEET).load()).await.unwrap().state
    }

    /// Changes the stored state between two runs, to what another release would have left.
    pub async fn edit_ledger(&self, edit: impl FnOnce(&mut FleetState)) {
        let mut store = self.ledger.fleet(FLEET);
        let write = async {
            assert!(store.try_lock(self.clock.now()).await.unwrap());
            let mut state = store.load().await.unwrap().state;
            edit(&mut state);
            store.commit(&state.take_changes().unwrap(), &[]).await.unwrap();
            store.release().await;
        };
        with_time_frozen(write).await;
    }

    pub async fn apply(
        &self,
        goal: Goal,
        fault: Fault,
        adapt: impl FnOnce(Session) -> Session,
    ) -> Option<Report> {
        self.note(format!("== {:?} with {fault:?}", goal.aim));
        let crashed = Arc::new(Notify::new());
        let session =
            self.open(goal, FaultTrigger { fault, crashed: Arc::clone(&crashed) }).await.unwrap();
        let session = adapt(session);
        self.store_goal_of(&session).await;
        let (interrupt, interrupts) = watch::channel(Interrupt::None);
        let crash = async {
            match fault {
                Fault::CrashAfter(time) => return sleep(time).await,
                Fault::InterruptAfter(time) | Fault::InterruptTwiceAfter(time) => {
                    sleep(time).await;
                    interrupt.send_replace(Interrupt::RollBack);
                    if fault == Fault::InterruptTwiceAfter(time) {
                        sleep(time / 4).await;
                        interrupt.send_replace(Interrupt::Abort);
                    }
                }
                _ => {}
            }
            crashed.notified().await;
        };
        let mut log = self.log.clone();
        let report = tokio::select! {
            biased;
            () = crash => None,
            () = sleep(COMMAND_LIMIT) => panic!("the command never ended:\n{}", self.log()),
            report = session.run(interrupts, &mut log) => Some(report),
        };
        self.note(
            report.as_ref().map_or("== crashed".to_owned(), |r| {
                format!("== {:?} {}", r.verdict, r.complaint())
            }),
        );
        report
    }
}
