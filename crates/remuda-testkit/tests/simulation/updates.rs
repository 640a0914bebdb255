//! Changes in place.

use remuda_core::driver::Health;
use remuda_core::spec::Slot;

use super::*;

fn pool(changes: Value) -> remuda_core::spec::Fleet {
    pool_with(&json!({ "count": 3, "ready": "booted", "setup": "old" }), changes)
}

fn setups(sim: &Sim) -> Vec<String> {
    sim.ours_of("machine").into_iter().map(|it| it.setup.unwrap()).collect()
}

fn with_head(ready: &str) -> remuda_core::spec::Fleet {
    let workers = json!({ "count": 2, "after": ["head"], "ready": ready, "setup": "{{ pools.head.private_ips[0] }}" });
    fleet(json!({ "head": { "setup": "serve" }, "w": workers }))
}

#[test]
fn changed_scripts_and_variables_reach_the_machines_that_run() {
    scenario(async |sim| {
        sim.run(&pool(json!({})), Up).await;
        let machines = ids(sim, "machine");
        let new = pool(json!({ "setup": "new", "env": { "A": "1" } }));
        let plan = sim.plan(&new, Up, None).await.unwrap();
        assert!(plan.erased.is_empty() && plan.nodes.iter().all(|it| it.action == Action::Update));
        assert_eq!(plan.nodes[2].reason.as_deref(), Some("setup changed, env changed"));
        assert_eq!(sim.run(&new, Up).await.verdict, Verdict::Done);
        assert_eq!((ids(sim, "machine"), setups(sim)), (machines, names(&["new"; 3])));
        assert!(sim.plan(&new, Up, None).await.unwrap().is_empty());
    });
}

#[test]
fn a_mistyped_setup_reaches_one_node_and_erases_none() {
    scenario(async |sim| {
        sim.run(&pool(json!({})), Up).await;
        let machines = ids(sim, "machine");
        let report =
            sim.run(&pool(json!({ "setup": "fail", "on_unhealthy": "replace" })), Up).await;
        assert_ends(
            &report,
            Verdict::Failed,
            "w-0: unhealthy: its update failed: setup exited with 1",
        );
        for _ in 0..3 {
            assert_eq!(
                states(&pass(sim).await),
                [NodeState::Unhealthy, NodeState::Ready, NodeState::Ready]
            );
        }
        assert_eq!((setups(sim), sim.calls("a", "update")), (names(&["fail", "old", "old"]), 1));
        assert_eq!(sim.run(&pool(json!({})), Up).await.verdict, Verdict::Done);
        assert_eq!((ids(sim, "machine"), setups(sim)), (machines, names(&["old"; 3])));
    });
}

#[test]
fn a_pass_finishes_an_update_that_a_crash_cut_short_at_any_write() {
    for write in 0..6 {
        scenario(async |sim| {
            sim.run(&pool(json!({})), Up).await;
            sim.run_with(&pool(json!({ "setup": "new" })), Up, Fault::CrashAfterWrite(write)).await;
            assert_eq!(pass(sim).await.verdict, Verdict::Done);
            assert_eq!((setups(sim), sim.calls("a", "delete")), (names(&["new"; 3]), 0));
        });
    }
}

#[test]
fn the_workers_get_the_address_of_a_new_head() {
    scenario(async |sim| {
        sim.run(&with_head("booted"), Up).await;
        let machines = ids(sim, "machine");
        sleep(SETTLE).await;
        sim.cloud("a").remove(&machines[0]);
        let report = pass(sim).await;
        let head = report.status.nodes[0].private_ip.clone().unwrap();
        assert_eq!((report.verdict, &ids(sim, "machine")[..2]), (Verdict::Done, &machines[1..]));
        assert_eq!(setups(sim)[..2], [head.clone(), head]);
    });
}

#[test]
fn workers_with_no_way_in_are_unhealthy_after_a_new_head_until_up_replaces_them() {
    scenario(async |sim| {
        sim.run(&with_head("running"), Up).await;
        let machines = ids(sim, "machine");
        sleep(SETTLE).await;
        sim.cloud("a").remove(&machines[0]);
        assert_eq!(
            erased(&sim.plan(&with_head("running"), Up, None).await.unwrap()),
            ["w-0 boot disk", "w-1 boot disk"]
        );
        assert_eq!(
            states(&pass(sim).await),
            [NodeState::Ready, NodeState::Unhealthy, NodeState::Unhealthy]
        );
        assert_eq!(ids(sim, "machine")[..2], machines[1..]);
        let report = sim.run(&with_head("running"), Up).await;
        assert_eq!(
            (report.verdict, setups(sim).pop()),
            (Verdict::Done, report.status.nodes[0].private_ip.clone())
        );
    });
}

#[test]
fn an_address_that_no_template_reads_changes_nothing() {
    for ready in ["booted", "running"] {
        scenario(async |sim| {
            let mut grown = with_head(ready);
            sim.run(&grown, Up).await;
            grown.scale("head", 2).ok();
            assert_eq!(sim.run(&grown, Up).await.verdict, Verdict::Done);
            assert_eq!(
                (ids(sim, "machine").len(), sim.calls("a", "update"), sim.calls("a", "delete")),
                (4, 0, 0)
            );
        });
    }
}

#[test]
fn an_update_that_a_new_type_overtakes_costs_no_machine() {
    for write in 0..4 {
        scenario(async |sim| {
            sim.run(&pool(json!({})), Up).await;
            let machines = ids(sim, "machine");
            sim.run_with(&pool(json!({ "setup": "new" })), Up, Fault::CrashAfterWrite(write)).await;
            sim.cloud("a").capacity.insert("other".into(), 0);
            let other = pool(json!({ "setup": "new", "from": from(&[("a", "other")]) }));
            assert_ends(&sim.run(&other, Up).await, Verdict::Failed, "sold out");
            pass(sim).await;
            assert_eq!(sim.run(&pool(json!({})), Up).await.verdict, Verdict::Done);
            assert_eq!((ids(sim, "machine"), setups(sim)), (machines, names(&["old"; 3])));
        });
    }
}

#[test]
fn an_outdated_worker_is_not_ready_with_the_address_of_a_lost_head() {
    scenario(async |sim| {
        let mut fleet = with_head("booted");
        sim.run(&fleet, Up).await;
        sim.cloud("a").capacity.insert("other".into(), 0);
        fleet.pool_named("w").unwrap().from[0].machine_type = Some("other".to_owned());
        sim.run(&fleet, Up).await;
        let head = ids(sim, "machine").remove(0);
        sleep(SETTLE).await;
        sim.cloud("a").remove(&head);
        assert_eq!(
            states(&pass(sim).await),
            [NodeState::Ready, NodeState::Unhealthy, NodeState::Unhealthy]
        );
    });
}

#[test]
fn stopping_the_node_whose_update_failed_sends_it_to_no_other() {
    scenario(async |sim| {
        sim.run(&pool(json!({})), Up).await;
        sim.run(&pool(json!({ "setup": "fail" })), Up).await;
        perform(sim, Task::Stop { nodes: names(&["w-0"]) }).await;
        pass(sim).await;
        assert_eq!(setups(sim), ["fail", "old", "old"]);
    });
}

#[test]
fn a_healthy_node_does_not_prove_an_update_that_never_reached_it() {
    scenario(async |sim| {
        let with = |changes| pool_with(&json!({ "ready": "booted", "setup": "new" }), changes);
        sim.run(&with(json!({ "setup": "old" })), Up).await;
        let machine = ids(sim, "machine").remove(0);
        sim.cloud("a").edit(&machine).health = Health::Unreachable("no route".to_owned());
        sim.run(&with(json!({})), Up).await;
        sim.cloud("a").edit(&machine).health = Health::Healthy;
        sim.cloud("a").capacity.insert("other".into(), 0);
        sim.run(&with(json!({ "from": from(&[("a", "other")]) })), Up).await;
        sim.apply(Goal::new(with(json!({})), Up), Fault::None, |it| it.with_kind(RunKind::Edit))
            .await;
        assert_eq!(sim.run(&with(json!({})), Up).await.verdict, Verdict::Done);
        assert_eq!(setups(sim), ["new"]);
    });
}

#[test]
fn a_stopped_node_holds_up_a_new_address_only_in_a_pool_that_is_read() {
    for (stopped, state) in [("store", NodeState::Ready), ("head-1", NodeState::Unhealthy)] {
        scenario(async |sim| {
            let workers = json!({ "after": ["head", "store"], "ready": "booted", "setup": "{{ pools.head.private_ips[0] }}" });
            sim.run(&fleet(json!({ "head": { "count": 2 }, "store": {}, "w": workers })), Up).await;
            let old = perform(sim, Task::Stop { nodes: names(&[stopped]) }).await.status.nodes;
            assert_eq!(old[3].state, NodeState::Ready);
            sleep(SETTLE).await;
            let head = sim
                .ours_of("machine")
                .into_iter()
                .find(|it| it.resource.private_ip == old[0].private_ip);
            sim.cloud("a").remove(&head.unwrap().resource.id);
            let nodes = pass(sim).await.status.nodes;
            let told = sim.ours_of("machine").into_iter().find_map(|it| it.setup);
            assert_eq!(
                (nodes[3].state, told == nodes[0].private_ip),
                (state, state == NodeState::Ready)
            );
        });
    }
}

#[test]
fn workers_with_no_note_of_their_peers_get_the_address_of_a_younger_head() {
    scenario(async |sim| {
        sim.run(&with_head("booted"), Up).await;
        let machines = ids(sim, "machine");
        sleep(SETTLE).await;
        sim.cloud("a").remove(&machines[0]);
        let head = pass(sim).await.status.nodes.remove(0).private_ip.unwrap();
        machines[1..].iter().for_each(|id| sim.cloud("a").edit(id).setup = Some("old".to_owned()));
        sim.edit_ledger(|state| {
            for index in 0..2 {
                state.nodes.update(&Slot::new("w", index), |node| node.peers = None);
            }
        })
        .await;
        assert!(sim.plan(&with_head("booted"), Up, None).await.unwrap().erased.is_empty());
        assert_eq!(pass(sim).await.verdict, Verdict::Done);
        assert_eq!(setups(sim)[..2], [head.clone(), head]);
    });
}
