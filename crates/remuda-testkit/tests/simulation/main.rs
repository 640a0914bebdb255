//! The engine against simulated clouds: one behaviour at a time, and then all at once.

mod addresses;
mod big_fleets;
mod choosing;
mod clocks;
mod disks;
mod fabrics;
mod faults;
mod firewalls;
mod first_limit;
mod folding;
mod hardware;
mod health;
mod jobs;
mod keepers;
mod leases;
mod limits;
mod placing;
mod power;
mod prices;
mod replacing;
mod seeds;
mod spacing;
mod timers;
mod unusable;
mod updates;
mod zones;

use std::time::Duration;

use remuda_core::driver::{ErrorKind, Resource};
use remuda_core::market::Money;
use remuda_core::state::Aim::{Down, Up};
use remuda_core::state::Goal;
use remuda_engine::{Action, NodeState, Report, RunKind, Session, Silent, Task, Verdict};
use remuda_testkit::sim::{Fault, OfferBuilder, SETTLE, Sim, fleet, offer, simulate};
use serde_json::{Value, json};
use tokio::time::sleep;

const HOUR: Duration = Duration::from_secs(3600);

fn scenario(test: impl AsyncFnOnce(&Sim)) {
    simulate(1, async |sim| {
        let _log = LogOnFailure(sim);
        test(sim).await;
        assert_eq!(sim.cloud("a").violations, [""; 0]);
    });
}

struct LogOnFailure<'s>(&'s Sim);

impl Drop for LogOnFailure<'_> {
    fn drop(&mut self) {
        println!("{}", self.0.log());
    }
}

fn from(placements: &[(&str, &str)]) -> Value {
    placements.iter().map(|(cloud, kind)| json!({ "cloud": cloud, "type": kind })).collect()
}

fn clouds(report: &Report) -> Vec<&str> {
    report.status.nodes.iter().map(|node| node.cloud.as_str()).collect()
}

fn sell(sim: &Sim, cloud: &str, offers: impl IntoIterator<Item = OfferBuilder>) {
    sim.cloud(cloud).offers = offers.into_iter().map(|builder| builder.0).collect();
}

/// Each node's cloud, type and zone.
fn landed(report: &Report) -> Vec<String> {
    let place = |node: &remuda_engine::NodeStatus| {
        format!(
            "{} {} {}",
            node.cloud,
            node.machine_type.as_ref().unwrap(),
            node.zone.as_ref().unwrap()
        )
    };
    report.status.nodes.iter().map(place).collect()
}

async fn objection(sim: &Sim, fleet: &remuda_core::spec::Fleet) -> String {
    sim.session(fleet, Up).await.unwrap().validate(&mut Silent).await.unwrap_err().to_string()
}

fn ids(sim: &Sim, kind: &str) -> Vec<String> {
    sim.ours_of(kind).into_iter().map(|item| item.resource.id).collect()
}

#[track_caller]
fn assert_ends(report: &Report, verdict: Verdict, complaint: &str) {
    assert_eq!(report.verdict, verdict);
    assert!(report.complaint().contains(complaint), "{}", report.complaint());
}

fn states(report: &Report) -> Vec<NodeState> {
    report.status.nodes.iter().map(|node| node.state).collect()
}

fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| (*name).to_owned()).collect()
}

/// A fleet whose one pool, `w`, has `keys` and then `changes`.
fn pool_with(keys: &Value, changes: Value) -> remuda_core::spec::Fleet {
    let mut pool = keys.clone();
    pool.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    fleet(json!({ "w": pool }))
}

async fn pass(sim: &Sim) -> Report {
    sim.pass(Fault::None).await.unwrap()
}

async fn perform(sim: &Sim, task: Task) -> Report {
    sim.perform(&task, Fault::None).await.unwrap()
}

/// As `status` does it.
async fn status(sim: &Sim) -> remuda_engine::FleetStatus {
    let mut session =
        sim.session(&sim.goal().await.fleet, Up).await.unwrap().with_kind(RunKind::Maintain);
    session.refresh(&mut Silent).await;
    session.check_health(&mut Silent).await;
    session.status()
}

/// Each disk that a plan erases, as `NODE NAME`.
fn erased(plan: &remuda_engine::Preview) -> Vec<String> {
    plan.erased
        .iter()
        .map(|disk| format!("{} {}", disk.node.as_ref().unwrap(), disk.name))
        .collect()
}

/// To a cent in a dollar, since commands take a minute or so.
#[track_caller]
fn assert_about(amount: Money, dollars: f64) {
    assert!((amount.dollars() - dollars).abs() <= dollars / 100.0, "{amount} is not ${dollars}");
}

/// What `cost` shows.
async fn cost(sim: &Sim) -> remuda_engine::Cost {
    let mut cost = remuda_engine::Cost::default();
    cost.add("sim", &sim.state().await, &sim.runtime()).await;
    cost
}

/// Gives a session what `--wait-for-capacity` does.
fn waiting_for_capacity(timeout: Duration) -> impl FnOnce(Session) -> Session {
    move |mut session| {
        session.options_mut().waits_until = Some(session.now() + timeout);
        session
    }
}
