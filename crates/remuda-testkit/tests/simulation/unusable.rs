//! A stored goal with a pool or a cloud that can no longer be taken up.

use remuda_core::driver::Health;
use remuda_core::spec::Fleet;
use remuda_testkit::sim::limited;

use super::*;

const TOO_BIG: &str = "pools.w: the user data is too big";
const UNOPENED: &str = "clouds.b: its settings no longer work";

/// The pool `w` with these keys, and a pool `other` of one node.
fn two_pools(w: Value, limits: Value) -> Fleet {
    limited(fleet(json!({ "w": w, "other": {} })), &limits)
}

fn refuse(sim: &Sim, cloud: &str, what: &str) {
    sim.cloud(cloud).refusals.insert(what.into(), ErrorKind::Invalid);
}

fn machine_of(report: &Report, node: &str) -> String {
    report.status.nodes.iter().find(|it| it.name == node).unwrap().id.clone().unwrap()
}

#[test]
fn the_ttl_and_the_total_end_a_fleet_whose_pool_no_longer_compiles() {
    for limits in [json!({ "ttl": "2h" }), json!({ "budget": { "total": 2 } })] {
        scenario(async |sim| {
            let w = json!({ "from": [{ "cloud": "a", "type": "plain", "price": 1 }] });
            sim.run(&limited(fleet(json!({ "w": w })), &limits), Up).await;
            refuse(sim, "a", "boot w");
            let report = pass(sim).await;
            assert_ends(&report, Verdict::Failed, TOO_BIG);
            assert!(report.alarm.is_some() && ids(sim, "machine").len() == 1);
            sleep(HOUR * 2).await;
            assert!(pass(sim).await.expired.is_some() && sim.ours().is_empty());
        });
    }
}

#[test]
fn such_a_pool_loses_and_gains_no_node_while_the_others_are_repaired() {
    scenario(async |sim| {
        let w = json!({ "count": 2, "ready": "booted", "on_unhealthy": "replace", "public_ip": "static" });
        let pools = two_pools(w, json!({}));
        let up = sim.run(&pools, Up).await;
        refuse(sim, "a", "boot w");
        let sick = machine_of(&up, "w-0");
        sim.cloud("a").edit(&sick).health = Health::Failing("no GPU".into());
        for node in ["w-1", "other-0"] {
            sim.cloud("a").remove(&machine_of(&up, node));
        }
        sleep(SETTLE).await;
        pass(sim).await;
        let report = pass(sim).await;
        assert_ends(&report, Verdict::Failed, TOO_BIG);
        assert_eq!(states(&report), [NodeState::Ready, NodeState::Unhealthy]);
        assert_eq!(ids(sim, "machine"), [sick, machine_of(&report, "other-0")]);
        assert_eq!(ids(sim, "address").len(), 1);

        sim.cloud("a").refusals.clear();
        assert_eq!(pass(sim).await.status.nodes.len(), 3);
    });
}

#[test]
fn a_bring_up_that_crashed_is_left_as_it_is_until_its_pool_is_mended() {
    for write in 0..12 {
        scenario(async |sim| {
            let w = json!({ "count": 2, "ready": "booted", "from": from(&[("a", "leased")]) });
            let pools = fleet(json!({ "w": w }));
            sim.run_with(&pools, Up, Fault::CrashAfterWrite(write)).await;
            sleep(HOUR).await;
            refuse(sim, "a", "boot w");
            let before = (ids(sim, "machine"), ids(sim, "lease"), sim.calls("a", "create"));
            assert!(pass(sim).await.complaint().contains(TOO_BIG));
            assert_eq!((ids(sim, "machine"), ids(sim, "lease"), sim.calls("a", "create")), before);
            sim.cloud("a").refusals.clear();
            assert_eq!(states(&pass(sim).await), [NodeState::Ready; 2]);
        });
    }
}

#[test]
fn its_idle_nodes_go_and_its_lease_is_renewed() {
    scenario(async |sim| {
        let w = json!({ "count": 2, "idle": "30m", "from": from(&[("a", "leased")]) });
        let up = sim.run(&fleet(json!({ "w": w })), Up).await;
        refuse(sim, "a", "boot w");
        sim.cloud("a").edit(&machine_of(&up, "w-1")).idle_for = Some(HOUR);
        sleep(HOUR * 40).await;
        let ends_at = pass(sim).await.status.nodes[0].ends_at;
        assert_eq!(ids(sim, "machine"), [machine_of(&up, "w-0")]);
        assert!(ends_at > Some(sim.clock.now() + HOUR * 47));
    });
}

#[test]
fn it_can_be_shown_stopped_started_and_brought_down_but_not_up() {
    scenario(async |sim| {
        let pools = two_pools(json!({}), json!({}));
        sim.run(&pools, Up).await;
        refuse(sim, "a", "boot w");
        let shown = status(sim).await.nodes.remove(1);
        assert!(shown.state == NodeState::Ready && shown.reason.unwrap().contains(TOO_BIG));
        let stopped = perform(sim, Task::Stop { nodes: names(&["w"]) }).await;
        assert_eq!((stopped.verdict, states(&stopped)[1]), (Verdict::Done, NodeState::Stopped));
        assert_eq!(perform(sim, Task::Start { nodes: Vec::new() }).await.verdict, Verdict::Done);

        assert_eq!(objection(sim, &pools).await, TOO_BIG);
        assert_ends(&sim.run(&pools, Up).await, Verdict::Failed, TOO_BIG);
        let scaled = sim.session(&two_pools(json!({ "count": 2 }), json!({})), Up).await;
        assert_eq!(scaled.err().unwrap().to_string(), TOO_BIG);
        assert_eq!((sim.run(&pools, Down).await.verdict, sim.ours().len()), (Verdict::Done, 0));
    });
}

#[test]
fn a_secret_file_that_has_gone_is_reported_before_anything_is_bought() {
    scenario(async |sim| {
        let secret = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&secret, "word").unwrap();
        let w = json!({ "env": { "TOKEN": { "file": secret.path() } } });
        let up = sim.run(&two_pools(w, json!({})), Up).await;
        drop(secret);
        sim.cloud("a").remove(&machine_of(&up, "w-0"));
        sleep(SETTLE).await;
        assert_ends(&pass(sim).await, Verdict::Failed, "pools.w.env.TOKEN: cannot read");
        assert_eq!(ids(sim, "machine"), [machine_of(&up, "other-0")]);
    });
}

#[test]
fn a_cloud_that_cannot_be_opened_keeps_its_nodes_and_holds_up_no_other() {
    scenario(async |sim| {
        let volumes = json!([{ "name": "data", "size": "1GB" }]);
        let w = json!({ "from": from(&[("b", "plain")]), "volumes": volumes });
        sim.run(&two_pools(w, json!({ "ttl": "2h" })), Up).await;
        let on_b = sim.cloud("b").ours().len();
        refuse(sim, "b", "open");
        assert_ends(&pass(sim).await, Verdict::Failed, UNOPENED);
        assert_eq!(status(sim).await.nodes[1].state, NodeState::Unknown);
        sim.cloud("b").refusals.clear();
        assert_eq!((pass(sim).await.verdict, sim.calls("b", "delete")), (Verdict::Done, 0));

        refuse(sim, "b", "open");
        sleep(HOUR * 2).await;
        assert_ends(&pass(sim).await, Verdict::Leftovers, UNOPENED);
        assert_eq!(sim.ours().len(), on_b);
        sim.cloud("b").refusals.clear();
        assert_eq!((pass(sim).await.verdict, sim.ours().len()), (Verdict::Done, 0));
    });
}

#[test]
fn the_total_goes_on_counting_a_cloud_that_cannot_be_opened() {
    scenario(async |sim| {
        let on = |cloud| json!({ "from": [{ "cloud": cloud, "type": "plain", "price": 1 }] });
        let pools = fleet(json!({ "w": on("b"), "other": on("a") }));
        sim.run(&limited(pools, &json!({ "budget": { "total": 4 } })), Up).await;
        refuse(sim, "b", "open");
        assert_eq!(pass(sim).await.status.hourly_cost, Money::from_dollars(2.0));
        sleep(HOUR * 2).await;
        assert!(pass(sim).await.expired.is_some() && sim.cloud("a").ours().is_empty());
    });
}

#[test]
fn an_unused_cloud_that_cannot_be_opened_fails_neither_a_pass_nor_a_teardown() {
    scenario(async |sim| {
        let pools = fleet(json!({ "w": {} }));
        sim.run(&pools, Up).await;
        refuse(sim, "b", "open");
        assert_eq!(pass(sim).await.verdict, Verdict::Done);
        assert_eq!((sim.run(&pools, Down).await.verdict, sim.ours().len()), (Verdict::Done, 0));
    });
}
