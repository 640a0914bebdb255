//! Prices, stops and losses, through the engine.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use remuda_clouds::KINDS;
use remuda_core::load::Loader;
use remuda_core::market::Money;
use remuda_core::spec::Fleet;
use remuda_core::state::Aim;
use remuda_engine::{FleetStatus, NodeState, RunKind, Task, Verdict};
use remuda_testkit::fake::vast::{LARGE, SMALL, Vast};
use remuda_testkit::suite::{Fault, Harness, TestCloud};
use serde_json::{Value, json};

use super::{dollars, show, unthrottled};
use crate::by_hand::merged;

async fn harness(cloud: &Vast) -> Harness<'_> {
    Harness::new(cloud, Duration::from_millis(10)).await.with_market()
}

fn fleet(cloud: &Vast, keys: Value, pool: Value) -> Fleet {
    let usual = json!({ "ready": "running", "from": [{ "cloud": "subject", "type": SMALL }] });
    let pools = json!({ "work": merged(usual, pool) });
    let file = json!({ "fleet": "suite", "clouds": { "subject": cloud.cloud() }, "pools": pools });
    let loader = Loader { kinds: KINDS, environment: &cloud.environment() };
    loader.parse(&merged(file, keys).to_string(), "vast.json", Path::new(".")).unwrap()
}

fn prices(status: &FleetStatus) -> Vec<Option<Money>> {
    let mut prices = Vec::from_iter(status.nodes.iter().map(|node| node.hourly_price));
    prices.sort();
    prices
}

/// What the hosts of the account's instances ask, cheapest first.
fn rented(cloud: &Vast) -> Vec<f64> {
    let account = cloud.account();
    let prices = account.instances.all().map(|it| it.offer["dph_base"].as_f64().unwrap());
    let mut prices = Vec::from_iter(prices);
    prices.sort_by(f64::total_cmp);
    prices
}

#[tokio::test]
async fn the_price_paid_for_a_host_and_its_disk_is_what_counts() {
    let cloud = unthrottled();
    let harness = harness(&cloud).await;
    let pool = json!({ "count": 2, "gpu": "RTX4090", "from": [{ "cloud": "subject" }] });
    let fleet = fleet(&cloud, json!({ "budget": { "hourly": 1 } }), pool);
    let up = harness.command(&fleet, Aim::Up, None).await;
    assert!(up.log.contains("a host's owner can read"), "{}", up.log);
    let status = up.done("up").status;
    // The offer says $0.38, and each disk costs $0.01.
    assert_eq!(
        (prices(&status), status.hourly_cost),
        ([0.30, 0.32].map(dollars).into(), dollars(0.64))
    );
    assert_eq!(harness.surveyed(&fleet).await.status().hourly_cost, dollars(0.64));

    let first = cloud.account().instances.ids().remove(0);
    show(&cloud, &first, json!({ "dph_base": 0.35 }));
    let status = harness.command(&fleet, Aim::Up, None).await.done("up").status;
    assert_eq!(
        (prices(&status), status.hourly_cost),
        ([0.32, 0.35].map(dollars).into(), dollars(0.69))
    );

    let stopped = harness.perform(&fleet, &Task::Stop { nodes: Vec::new() }, None).await;
    assert_eq!(stopped.done("stop").status.hourly_cost, dollars(0.02));
    harness.down(&fleet).await;

    let calls = cloud.take_exchanges().into_iter().map(|it| {
        let path = it.request.segments().into_iter().filter(|part| part.parse::<u64>().is_err());
        format!("{} {}", it.request.method, Vec::from_iter(path).join("/"))
    });
    let changes = calls.filter(|call| !call.starts_with("GET") && call != "POST api/v0/bundles");
    let own = ["DELETE api/v0/instances", "PUT api/v0/asks", "PUT api/v0/instances"];
    assert_eq!(
        BTreeSet::from_iter(changes),
        own.map(String::from).into(),
        "none is of the account"
    );
}

#[tokio::test]
async fn under_any_limit_no_host_is_rented_above_the_price_that_was_counted() {
    let open = json!({ "max_price": 5, "gpu": "RTX4090", "from": [{ "cloud": "subject" }] });
    for (keys, pool) in [
        (json!({ "budget": { "hourly": 50 } }), json!({})),
        (json!({ "budget": { "total": 500 } }), json!({})),
        (json!({}), json!({ "max_price": 5 })),
        (json!({}), open),
        (json!({}), json!({ "from": [{ "cloud": "subject", "type": SMALL, "price": 0.38 }] })),
    ] {
        let cloud = unthrottled();
        let fleet = fleet(&cloud, keys.clone(), merged(json!({ "count": 2 }), pool.clone()));
        // Others rent the hosts up to the offer's $0.38 first, but for one.
        cloud.account().taken.extend([100, 101, 102, 103]);
        let up = harness(&cloud).await.command(&fleet, Aim::Up, None).await;
        assert_eq!(rented(&cloud), [0.38], "{keys} {pool}\n{}", up.log);
        let complaint = up.report.unwrap().complaint();
        assert!(
            complaint.contains("up to $0.38 an hour, and the cheapest costs $0.40"),
            "{complaint}"
        );
    }
}

#[tokio::test]
async fn a_limit_that_is_set_after_a_crash_holds_for_the_create_that_was_cut_off() {
    let cloud = unthrottled();
    let harness = harness(&cloud).await;
    harness
        .command(&fleet(&cloud, json!({}), json!({})), Aim::Up, Some((Fault::CrashBefore, 1)))
        .await;
    // The three that are left put the offer at $0.32, and then only the dearest stays free.
    cloud.account().offers.retain(|it| [100, 101, 107].contains(&it["id"].as_u64().unwrap()));
    cloud.account().taken.extend([100, 101]);
    let limited = fleet(&cloud, json!({}), json!({ "max_price": 0.35 }));
    let up = harness.command(&limited, Aim::Up, None).await;
    assert_eq!(rented(&cloud), [0.0; 0], "{}", up.log);
    assert!(up.report.unwrap().complaint().contains("up to $0.32 an hour"), "{}", up.log);
}

#[tokio::test]
async fn an_instance_that_a_refusal_made_is_deleted() {
    let cloud = unthrottled();
    let harness = harness(&cloud).await;
    cloud.account().fails_to_schedule = true;
    let from =
        json!([{ "cloud": "subject", "type": SMALL }, { "cloud": "subject", "type": LARGE }]);
    let up =
        harness.command(&fleet(&cloud, json!({}), json!({ "from": from })), Aim::Up, None).await;
    assert!(up.report.unwrap().complaint().contains("its host has not started it"), "{}", up.log);
    assert_eq!(cloud.account().instances.next_number(), 3, "each placement made one");
    harness.assert_empty(&up.log);
}

#[tokio::test]
async fn an_outbid_instance_is_deleted_and_replaced_but_one_that_was_stopped_stays() {
    let cloud = unthrottled();
    let harness = harness(&cloud).await;
    let fleet = fleet(&cloud, json!({}), json!({ "spot": true }));
    let old = harness.up(&fleet).await;
    let repair =
        || harness.run(&fleet, Aim::Up, None, |session| session.with_kind(RunKind::Repair));
    cloud.stop(&old[0]);
    assert_eq!(repair().await.mutating_calls, 0);

    show(&cloud, &old[0], json!({ "min_bid": 0.29 }));
    let pass = repair().await;
    assert!(pass.log.contains("was preempted: it was outbid"), "{}", pass.log);
    assert_ne!(harness.machines_of(&pass.done("the repair"), &fleet), old);
    harness.down(&fleet).await;
}

#[tokio::test]
async fn a_start_that_vast_queues_keeps_the_disk_and_a_stop_cancels_it() {
    let cloud = unthrottled();
    let harness = harness(&cloud).await;
    let fleet = fleet(&cloud, json!({}), json!({}));
    let id = harness.up(&fleet).await.remove(0);
    let (stop, start) = (Task::Stop { nodes: Vec::new() }, Task::Start { nodes: Vec::new() });
    let state = || cloud.account().instances.get(&id).unwrap().state();
    harness.perform(&fleet, &stop, None).await.done("stop");
    cloud.account().taken.insert(100);
    let report = harness.perform(&fleet, &start, None).await.report.unwrap();
    assert!(
        report.verdict != Verdict::Done && report.complaint().contains("`remuda stop` cancels")
    );
    let status = harness.surveyed(&fleet).await.status();
    assert_eq!((state(), status.nodes[0].state), ("queued", NodeState::Stopped));
    assert_eq!(status.hourly_cost, dollars(0.01));

    harness.perform(&fleet, &stop, None).await.done("the second stop");
    assert_eq!(state(), "stopped");
    harness.down(&fleet).await;
}

#[tokio::test]
async fn a_host_that_goes_offline_is_reported_and_its_node_is_kept() {
    let cloud = unthrottled();
    let harness = harness(&cloud).await;
    let fleet = fleet(&cloud, json!({}), json!({}));
    let id = harness.up(&fleet).await.remove(0);
    show(&cloud, &id, json!({ "actual_status": "offline" }));
    let pass =
        harness.run(&fleet, Aim::Up, None, |session| session.with_kind(RunKind::Repair)).await;
    assert_eq!(pass.mutating_calls, 0, "{}", pass.log);
    let node = harness.surveyed(&fleet).await.status().nodes.remove(0);
    assert!(node.state != NodeState::Ready && node.reason.unwrap().contains("out of contact"));
    harness.down(&fleet).await;
}

#[tokio::test]
async fn a_plan_says_who_can_read_a_node_and_what_becomes_of_one_that_is_outbid() {
    let cloud = unthrottled();
    let harness = harness(&cloud).await;
    for spot in [false, true] {
        let plan = harness.surveyed(&fleet(&cloud, json!({}), json!({ "spot": spot }))).await;
        let said = plan.preview().nodes[0].caveats.join("; ");
        assert!(said.contains("a host's owner can read"), "{said}");
        assert_eq!(said.contains("deleted with its disk"), spot, "{said}");
    }
    harness.assert_empty("after the plans");
}

#[tokio::test]
async fn a_node_whose_rental_has_ended_says_that_its_disk_is_about_to_be_erased() {
    let cloud = unthrottled();
    let harness = harness(&cloud).await;
    let fleet = fleet(&cloud, json!({}), json!({}));
    let id = harness.up(&fleet).await.remove(0);
    cloud.stop(&id);
    cloud.account().finish_everything();
    for (end, has_ended) in [(1e11, false), (1.7e9, true)] {
        show(&cloud, &id, json!({ "end_date": end }));
        let node = harness.surveyed(&fleet).await.status().nodes.remove(0);
        assert_eq!(node.state, NodeState::Stopped);
        let reason = node.reason.unwrap_or_default();
        assert_eq!(reason.contains("may erase it"), has_ended, "{reason}");
    }
    harness.down(&fleet).await;
}

#[tokio::test]
async fn an_empty_balance_skips_the_whole_cloud_and_says_so() {
    let cloud = unthrottled();
    let harness = harness(&cloud).await;
    cloud.account().credit = 0.0;
    let from =
        json!([{ "cloud": "subject", "type": SMALL }, { "cloud": "subject", "type": LARGE }]);
    let up =
        harness.command(&fleet(&cloud, json!({}), json!({ "from": from })), Aim::Up, None).await;
    assert!(up.report.unwrap().complaint().contains("add credit"), "{}", up.log);
    assert_eq!(up.mutating_calls, 1, "{}", up.log);
    harness.assert_empty(&up.log);
}

#[test]
fn steps_of_any_size_leave_the_start_script_within_its_limit_unless_nobody_will_send_them() {
    let cloud = unthrottled();
    let (name, setup) = ("n".repeat(24), "echo hush; ".repeat(2000));
    let load = |ready: &str| {
        let from = json!([{ "cloud": "subject", "type": SMALL }]);
        let pools = json!({ &name: { "ready": ready, "setup": setup, "from": from } });
        let file = json!({ "fleet": name, "clouds": { "subject": cloud.cloud() }, "pools": pools });
        let loader = Loader { kinds: KINDS, environment: &cloud.environment() };
        loader.parse(&file.to_string(), "vast.json", Path::new(".")).map(drop)
    };
    load("booted").unwrap();
    let refusal = load("running").unwrap_err().to_string();
    assert!(refusal.contains("remove `ready: running`"), "{refusal}");
}
