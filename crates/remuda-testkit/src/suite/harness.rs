//! A ledger and a cloud, and commands run against them as the command line runs them.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use remuda_clouds::{Clouds, KINDS};
use remuda_core::driver::{Connector, Driver, Feature};
use remuda_core::load::Loader;
use remuda_core::spec::{Cloud, Fleet};
use remuda_core::state::{Aim, Goal};
use remuda_core::{Clock, Event};
use remuda_engine::{
    NodeState, Observer, Orphan, Recovery, Report, Runtime, Session, Task, Verdict,
};
use remuda_ledger::Ledger;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::faults::{Fault, FaultInjector, FaultyConnector};
use super::{Inventory, Skip, TestCloud};

pub const FLEET: &str = "suite";
pub const CLOUD: &str = "subject";
/// A command that takes more than this many poll intervals has hung.
const COMMAND_LIMIT: u32 = 3000;

pub struct Harness<'c> {
    pub cloud: &'c dyn TestCloud,
    /// The driver itself, with no faults injected.
    pub driver: Arc<dyn Driver>,
    pub ledger: Ledger,
    poll: Duration,
    has_market: bool,
    /// What the cloud held before the test.
    before: Inventory,
    _directory: TempDir,
}

pub struct Outcome {
    /// `None` after a crash.
    pub report: Option<Report>,
    pub mutating_calls: usize,
    /// The kind of each listing.
    pub listed: Vec<String>,
    /// For the message of a failed assertion.
    pub log: String,
}

impl Outcome {
    fn new(report: Option<Report>, injector: &FaultInjector, log: Log) -> Self {
        Self {
            report,
            mutating_calls: injector.mutating_calls(),
            listed: injector.listed(),
            log: log.0,
        }
    }

    #[track_caller]
    pub fn done(self, what: &str) -> Report {
        let report = self.report.expect("no crash was asked for");
        assert_eq!(report.verdict, Verdict::Done, "{what}: {}\n{}", report.complaint(), self.log);
        report
    }
}

struct Log(String);

impl Observer for Log {
    fn event(&mut self, event: &Event) {
        let node = event.node.as_deref().unwrap_or("-");
        self.0 += &format!("  {} {node}: {}\n", event.at.0 % 1_000_000, event.message);
    }
}

impl<'c> Harness<'c> {
    pub async fn new(cloud: &'c dyn TestCloud, poll: Duration) -> Self {
        let directory = TempDir::new().unwrap();
        let ledger = Ledger::open(&directory.path().join("ledger.db")).await.unwrap();
        ledger.skip_sync().await.unwrap();
        let spec: Cloud = serde_json::from_value(cloud.cloud()).unwrap();
        let driver = Clouds(cloud.environment()).open(&spec).unwrap();
        let before = cloud.inventory();
        Self { cloud, driver, ledger, poll, has_market: false, before, _directory: directory }
    }

    /// Lets its commands see the cloud's offers and prices.
    #[must_use]
    pub fn with_market(self) -> Self {
        Self { has_market: true, ..self }
    }

    /// The same cloud, with a ledger of its own.
    pub async fn stranger(&self) -> Self {
        Self { has_market: self.has_market, ..Self::new(self.cloud, self.poll).await }
    }

    pub fn supports(&self, feature: Feature) -> bool {
        self.driver.capabilities().supports(feature)
    }

    pub(super) fn require(&self, feature: Feature) -> Result<(), Skip> {
        self.supports(feature).then_some(()).ok_or(Skip("the kind lacks the feature"))
    }

    pub fn machine_kind(&self) -> &'static str {
        self.driver.capabilities().kinds.iter().find(|kind| kind.machine).unwrap().name
    }

    /// The size in GB of the volume in [`fleet`](Self::fleet), which is the least that the cloud has.
    pub fn volume_gb(&self) -> u64 {
        self.cloud.pool()["volumes"][0]["size"].as_u64().unwrap_or(1)
    }

    pub fn from(placement: Value) -> Value {
        json!([merged(json!({ "cloud": CLOUD }), placement)])
    }

    /// A pool of two with all that the kind supports, and then `changes`.
    pub fn fleet(&self, changes: Value) -> Fleet {
        let mut pool =
            json!({ "count": 2, "from": Self::from(self.cloud.placement()), "ready": "running" });
        let features = [
            (Feature::Volumes, "volumes", json!([{ "name": "data", "size": 1 }])),
            (Feature::StaticIp, "public_ip", json!("static")),
            (Feature::Firewall, "ports", json!([22, 8000])),
            (Feature::Labels, "labels", json!({ "team": "vision" })),
        ];
        for (_, key, value) in features.into_iter().filter(|(feature, ..)| self.supports(*feature))
        {
            pool[key] = value;
        }
        if self.supports(Feature::FixedVolumes) {
            // These would outlive `down`.
            pool["volumes"] = Value::Null;
        }
        let pool = merged(merged(pool, self.cloud.pool()), changes);
        let file = json!({ "fleet": FLEET, "clouds": { CLOUD: self.cloud.cloud() }, "pools": { "work": pool } });
        let loader = Loader { kinds: KINDS, environment: &self.cloud.environment() };
        loader
            .parse(&file.to_string(), "suite.json", Path::new("."))
            .unwrap_or_else(|e| panic!("{e}"))
    }

    fn injector(&self, fault: Option<(Fault, usize)>) -> Arc<FaultInjector> {
        FaultInjector::new(
            Arc::new(Clouds(self.cloud.environment())),
            self.poll,
            fault,
            self.has_market,
        )
    }

    async fn open(&self, injector: &Arc<FaultInjector>, fleet: &Fleet, aim: Aim) -> Session {
        let runtime = Runtime::new(Arc::new(FaultyConnector(Arc::clone(injector))));
        let store = Box::new(self.ledger.fleet(FLEET));
        Session::open(store, Goal::new(fleet.clone(), aim), runtime).await.unwrap()
    }

    pub async fn surveyed(&self, fleet: &Fleet) -> Session {
        let mut session = self.open(&self.injector(None), fleet, Aim::Up).await;
        session.refresh(&mut Log(String::new())).await;
        session
    }

    pub async fn command(&self, fleet: &Fleet, aim: Aim, fault: Option<(Fault, usize)>) -> Outcome {
        self.run(fleet, aim, fault, |session| session).await
    }

    /// Runs a task: `stop` or `start`.
    pub async fn perform(
        &self,
        fleet: &Fleet,
        task: &Task,
        fault: Option<(Fault, usize)>,
    ) -> Outcome {
        self.run(fleet, Aim::Up, fault, |mut session| (session.set_task(task).unwrap(), session).1)
            .await
    }

    /// Whether the nodes of a fleet that is up can be stopped.
    pub async fn can_stop(&self, fleet: &Fleet) -> bool {
        self.open(&self.injector(None), fleet, Aim::Up)
            .await
            .set_task(&Task::Stop { nodes: Vec::new() })
            .is_ok()
    }

    /// Waits until a fresh look at the cloud shows the nodes in these states.
    pub async fn await_states(&self, fleet: &Fleet, wanted: &[NodeState]) {
        let mut states = Vec::new();
        for _ in 0..COMMAND_LIMIT / 10 {
            states =
                self.surveyed(fleet).await.status().nodes.iter().map(|node| node.state).collect();
            if states == wanted {
                return;
            }
            tokio::time::sleep(self.poll * 10).await;
        }
        panic!("the nodes are {states:?}, not {wanted:?}");
    }

    pub async fn run(
        &self,
        fleet: &Fleet,
        aim: Aim,
        fault: Option<(Fault, usize)>,
        adapt: impl FnOnce(Session) -> Session,
    ) -> Outcome {
        let injector = self.injector(fault);
        let session = adapt(self.open(&injector, fleet, aim).await);
        crate::store_goal(&self.ledger, &session).await;
        let mut log = Log(String::new());
        let limit = (self.poll * COMMAND_LIMIT).max(Duration::from_secs(90));
        let run =
            tokio::time::timeout(limit, session.run(injector.interrupt.subscribe(), &mut log));
        let ended = tokio::select! {
            biased;
            () = injector.crashed.notified() => Ok(None),
            report = run => report.map(Some),
        };
        let report = ended.unwrap_or_else(|_| panic!("{aim:?} with {fault:?} hung:\n{}", log.0));
        injector.drain().await;
        Outcome::new(report, &injector, log)
    }

    /// Returns the ids of the machines, by index, having checked them against the cloud.
    pub async fn up(&self, fleet: &Fleet) -> Vec<String> {
        let report = self.command(fleet, Aim::Up, None).await.done("up");
        self.machines_of(&report, fleet)
    }

    pub fn machines_of(&self, report: &Report, fleet: &Fleet) -> Vec<String> {
        let nodes = &report.status.nodes;
        assert!(nodes.iter().all(|node| node.state == NodeState::Ready), "{nodes:#?}");
        let ids: Vec<_> = nodes.iter().map(|node| node.id.clone().unwrap()).collect();
        assert_eq!(ids.len(), fleet.pools["work"].count as usize);
        let mut sorted = ids.clone();
        sorted.sort();
        assert_eq!(
            self.added().remove(self.machine_kind()).unwrap_or_default(),
            sorted,
            "the cloud's machines"
        );
        ids
    }

    pub async fn down(&self, fleet: &Fleet) {
        self.command(fleet, Aim::Down, None).await.done("down");
        self.assert_empty("after down");
    }

    /// Waits out the cloud's lag, as the user who has lost a ledger has long since done.
    pub async fn let_settle(&self, fleet: &Fleet) {
        tokio::time::sleep(
            fleet.clouds[CLOUD].settle.expect("a test cloud sets `settle`").duration(),
        )
        .await;
    }

    /// What this harness's ledger does not hold, as `remuda orphans` finds it.
    pub async fn orphans(&self) -> Vec<Orphan> {
        let state =
            remuda_core::store::Store::load(&mut self.ledger.fleet(FLEET)).await.unwrap().state;
        let fleets = BTreeMap::from([(FLEET.to_owned(), state)]);
        let mut found =
            remuda_engine::find_orphans(CLOUD, &*self.driver, &fleets, &Clock::system())
                .await
                .unwrap();
        found.retain(|orphan| orphan.mark.fleet == FLEET);
        found
    }

    pub async fn recover(&self, fleet: &Fleet, orphans: &[Orphan], recovery: Recovery) -> Outcome {
        let injector = self.injector(None);
        let aim = if recovery == Recovery::Adopt { Aim::Hold } else { Aim::Down };
        let mut log = Log(String::new());
        let session = self.open(&injector, fleet, aim).await;
        crate::store_goal(&self.ledger, &session).await;
        let report =
            session.recover(orphans, recovery, injector.interrupt.subscribe(), &mut log).await;
        Outcome::new(Some(report), &injector, log)
    }

    /// What the cloud holds that it did not before the test. Panics if anything older is gone.
    pub fn added(&self) -> Inventory {
        let mut now = self.cloud.inventory();
        for (kind, old) in &self.before {
            let ids = now.entry(kind.clone()).or_default();
            assert!(
                old.iter().all(|id| ids.contains(id)),
                "a foreign {kind} was deleted: {old:?} became {ids:?}"
            );
            ids.retain(|id| !old.contains(id));
        }
        now.retain(|_, ids| !ids.is_empty());
        now.values_mut().for_each(|ids| ids.sort());
        now
    }

    pub fn counts(&self) -> BTreeMap<String, usize> {
        self.added().into_iter().map(|(kind, ids)| (kind, ids.len())).collect()
    }

    #[track_caller]
    pub fn assert_empty(&self, when: &str) {
        assert_eq!(self.added(), Inventory::new(), "left in the cloud {when}");
    }
}

fn merged(mut base: Value, changes: Value) -> Value {
    let keys = base.as_object_mut().unwrap();
    keys.extend(changes.as_object().unwrap().clone());
    keys.retain(|_, value| !value.is_null());
    base
}
