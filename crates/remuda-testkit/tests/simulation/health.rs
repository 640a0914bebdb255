//! Checks of nodes that have been ready.

use remuda_core::driver::Health;

use super::*;

async fn sick(sim: &Sim, health: Health, keys: Value) -> String {
    sim.run(&pool_with(&json!({ "ready": "booted" }), keys), Up).await;
    let machine = ids(sim, "machine").remove(0);
    sim.cloud("a").edit(&machine).health = health;
    machine
}

fn failing() -> Health {
    Health::Failing("`start` keeps failing".to_owned())
}

#[test]
fn a_failing_node_is_unhealthy_in_status_and_up_and_recovers_by_itself() {
    scenario(async |sim| {
        let machine = sick(sim, failing(), json!({})).await;
        let node = status(sim).await.nodes.remove(0);
        assert_eq!(
            (node.state, node.reason.as_deref()),
            (NodeState::Unhealthy, Some("`start` keeps failing"))
        );
        assert_ends(&sim.run(&sim.goal().await.fleet, Up).await, Verdict::Failed, "w-0: unhealthy");
        pass(sim).await;
        assert_eq!(
            sim.log().matches("w-0: unhealthy: `start`").count() - 2,
            1,
            "one event, and two reports"
        );
        sim.cloud("a").edit(&machine).health = Health::Healthy;
        assert_eq!(status(sim).await.nodes[0].state, NodeState::Ready);
        assert_eq!((pass(sim).await.verdict, ids(sim, "machine")), (Verdict::Done, vec![machine]));
    });
}

#[test]
fn one_failed_check_is_not_enough() {
    scenario(async |sim| {
        let machine = sick(sim, failing(), json!({})).await;
        let recover = async {
            sleep(Duration::from_millis(3500)).await;
            sim.cloud("a").edit(&machine).health = Health::Healthy;
        };
        assert_eq!(tokio::join!(pass(sim), recover).0.verdict, Verdict::Done);
    });
}

#[test]
fn on_unhealthy_acts_in_the_second_pass_that_finds_the_fault() {
    for action in ["restart", "replace"] {
        scenario(async |sim| {
            let machine = sick(sim, failing(), json!({ "on_unhealthy": action })).await;
            assert_eq!(states(&pass(sim).await), [NodeState::Unhealthy]);
            assert_eq!(states(&pass(sim).await), [NodeState::Ready]);
            assert_eq!(ids(sim, "machine") == [machine], action == "restart");
        });
    }
}

#[test]
fn a_node_that_has_lost_its_steps_gets_them_again_unasked() {
    scenario(async |sim| {
        let machine = sick(sim, Health::AwaitsUpdate, json!({})).await;
        assert_eq!(states(&pass(sim).await), [NodeState::Ready]);
        assert_eq!(ids(sim, "machine"), [machine]);
    });
}

#[test]
fn a_node_that_cannot_be_reached_is_never_replaced_for_that() {
    scenario(async |sim| {
        let machine = sick(
            sim,
            Health::Unreachable("no route".to_owned()),
            json!({ "on_unhealthy": "replace" }),
        )
        .await;
        for _ in 0..3 {
            assert_ends(&pass(sim).await, Verdict::Failed, "cannot be reached from here");
        }
        sim.run(&sim.goal().await.fleet, Up).await;
        assert_eq!(ids(sim, "machine"), [machine]);
    });
}

#[test]
fn status_does_not_wait_for_a_hundred_nodes_that_do_not_answer() {
    scenario(async |sim| {
        sim.run(&fleet(json!({ "w": { "count": 100, "ready": "booted" } })), Up).await;
        for machine in ids(sim, "machine") {
            sim.cloud("a").edit(&machine).health = Health::Unreachable("no route".to_owned());
        }
        let began = sim.clock.now();
        assert!(status(sim).await.nodes.iter().all(|node| node.state == NodeState::Unknown));
        assert!(sim.clock.now() - began < Duration::from_secs(10));
    });
}

#[test]
fn a_start_that_fails_from_its_launch_is_found_by_the_same_run() {
    scenario(async |sim| {
        let pool = |start| pool_with(&json!({ "ready": "booted" }), json!({ "start": start }));
        let unhealthy = "w-0: unhealthy: `start` keeps failing";
        assert_ends(&sim.run(&pool("fail"), Up).await, Verdict::Failed, unhealthy);
        perform(sim, Task::Stop { nodes: vec![] }).await;
        assert_ends(
            &perform(sim, Task::Start { nodes: vec![] }).await,
            Verdict::Failed,
            "keeps failing",
        );
        assert_eq!(sim.run(&pool("serve"), Up).await.verdict, Verdict::Done);
        assert_ends(&sim.run(&pool("fail"), Up).await, Verdict::Failed, unhealthy);
        assert_eq!(sim.calls("a", "delete"), 0);
    });
}

#[test]
fn a_start_may_fail_until_the_rest_of_the_fleet_is_up() {
    scenario(async |sim| {
        let head = json!({ "ready": "booted", "start": "fail" });
        let workers = json!({ "ready": "booted", "after": ["head"], "setup": "hang" });
        let fleet = fleet(json!({ "head": head, "w": workers }));
        let come_up = async {
            sleep(Duration::from_secs(300)).await;
            let machines = ids(sim, "machine");
            sim.cloud("a").edit(&machines[1]).setup = None;
            sleep(Duration::from_secs(15)).await;
            sim.cloud("a").edit(&machines[0]).start = None;
        };
        assert_eq!(tokio::join!(sim.run(&fleet, Up), come_up).0.verdict, Verdict::Done);
    });
}
