//! Stopping and starting.

use super::*;

fn pool(changes: Value) -> remuda_core::spec::Fleet {
    pool_with(
        &json!({ "count": 2, "ready": "booted", "volumes": [{ "name": "data", "size": 1 }] }),
        changes,
    )
}

#[test]
fn a_machine_stopped_from_outside_stays_until_up_starts_it() {
    scenario(async |sim| {
        sim.run(&pool(json!({})), Up).await;
        let (machines, all) = (ids(sim, "machine"), sim.ours().len());
        sim.cloud("a").stop(&machines[0]);
        for _ in 0..2 {
            let report = pass(sim).await;
            assert_ends(&report, Verdict::Failed, "remuda start w-0");
            assert!(report.only_needs_the_user && report.status.nodes[0].stopped_by.is_some());
        }
        assert_eq!((sim.calls("a", "power"), sim.calls("a", "delete")), (0, 0));
        assert_eq!(states(&sim.run(&pool(json!({})), Up).await), [NodeState::Ready; 2]);
        assert_eq!((ids(sim, "machine"), sim.ours().len()), (machines, all));
    });
}

#[test]
fn a_stop_is_no_fault_and_ends_the_bill_where_the_cloud_does() {
    for (machine_type, hours) in [("plain", 1.0), ("leased", 11.0)] {
        scenario(async |sim| {
            let from = json!([{ "cloud": "a", "type": machine_type, "price": 1 }]);
            sim.run(&pool(json!({ "count": 1, "from": from })), Up).await;
            sleep(HOUR).await;
            let stopped = perform(sim, Task::Stop { nodes: names(&["w"]) }).await;
            assert_eq!(
                (stopped.verdict, states(&stopped)),
                (Verdict::Done, vec![NodeState::Stopped])
            );
            assert_eq!(stopped.status.nodes[0].billed_while_stopped, machine_type == "leased");
            sleep(HOUR * 10).await;
            assert_eq!(pass(sim).await.verdict, Verdict::Done);
            let started = perform(sim, Task::Start { nodes: Vec::new() }).await;
            assert_eq!(
                (started.verdict, states(&started)),
                (Verdict::Done, vec![NodeState::Ready])
            );
            assert!(
                (started.status.spent.dollars() - hours).abs() < 0.05,
                "{}",
                started.status.spent
            );
        });
    }
}

#[test]
fn start_starts_only_the_nodes_that_it_names() {
    scenario(async |sim| {
        sim.run(&pool(json!({})), Up).await;
        perform(sim, Task::Stop { nodes: Vec::new() }).await;
        let report = perform(sim, Task::Start { nodes: names(&["w-1"]) }).await;
        assert_eq!(
            (report.verdict, states(&report)),
            (Verdict::Done, vec![NodeState::Stopped, NodeState::Ready])
        );
    });
}

#[test]
fn a_start_that_finds_no_capacity_leaves_the_node_stopped_with_its_disks() {
    scenario(async |sim| {
        sim.run(&pool(json!({ "count": 1 })), Up).await;
        let all = sim.ours().len();
        perform(sim, Task::Stop { nodes: Vec::new() }).await;
        sim.cloud("a").capacity.insert("plain".into(), 0);
        let report = sim.run(&pool(json!({ "count": 1 })), Up).await;
        assert_ends(&report, Verdict::Failed, "cannot be started, and keeps its disks: sold out");
        sim.cloud("a").capacity.clear();
        assert_eq!((states(&pass(sim).await), sim.ours().len()), (vec![NodeState::Stopped], all));
    });
}

#[test]
fn a_machine_that_the_user_starts_in_the_console_is_not_stopped_again() {
    scenario(async |sim| {
        sim.run(&pool(json!({ "count": 1 })), Up).await;
        perform(sim, Task::Stop { nodes: Vec::new() }).await;
        let machine = ids(sim, "machine").remove(0);
        sim.cloud("a").edit(&machine).resource.status = remuda_core::driver::Status::Active;
        assert_eq!(states(&pass(sim).await), [NodeState::Ready]);
    });
}

#[test]
fn a_spot_machine_is_refused_a_stop_with_what_would_be_lost() {
    scenario(async |sim| {
        let spot = pool(json!({ "spot": true }));
        sim.run(&spot, Up).await;
        let refusal = sim
            .plan(&spot, Up, Some(&Task::Stop { nodes: Vec::new() }))
            .await
            .unwrap_err()
            .to_string();
        assert!(
            refusal.contains("spot machine cannot stop") && refusal.contains("volume `data`"),
            "{refusal}"
        );
    });
}

#[test]
fn an_idle_node_is_stopped_if_its_pool_says_so() {
    scenario(async |sim| {
        sim.run(&pool(json!({ "idle": "30m", "on_idle": "stop" })), Up).await;
        let machines = ids(sim, "machine");
        sim.cloud("a").edit(&machines[1]).idle_for = Some(HOUR);
        let report = pass(sim).await;
        assert_eq!(
            (report.verdict, states(&report)),
            (Verdict::Done, vec![NodeState::Ready, NodeState::Stopped])
        );
        assert_eq!(ids(sim, "machine"), machines);
    });
}

#[test]
fn a_start_is_billed_though_no_listing_follows_it() {
    scenario(async |sim| {
        let from = json!([{ "cloud": "a", "type": "drive", "price": 1 }]);
        sim.run(&pool(json!({ "count": 1, "from": from })), Up).await;
        perform(sim, Task::Stop { nodes: Vec::new() }).await;
        sleep(HOUR).await;
        sim.perform(&Task::Start { nodes: Vec::new() }, Fault::CrashAfterWrite(1)).await;
        sleep(HOUR * 10).await;
        assert_eq!(sim.calls("a", "power On"), 1);
        assert!((status(sim).await.spent.dollars() - 10.0).abs() < 0.1);
    });
}

#[test]
fn a_stop_from_outside_names_the_command_that_helps() {
    for (spot, remedy) in [(false, "`remuda start` starts it"), (true, "`remuda up` replaces it")] {
        simulate(1, async |sim| {
            let from = json!([{ "cloud": "a", "type": "plain", "spot": spot }]);
            sim.run(&fleet(json!({ "w": { "from": from } })), Up).await;
            let machine = sim.ours_of("machine").remove(0).resource.id;
            sim.cloud("a").stop(&machine);
            sim.pass(Fault::None).await;
            let log = sim.log();
            let event = log.lines().find(|line| line.contains("not by Remuda"));
            assert!(event.is_some_and(|it| it.ends_with(remedy)), "{log}");
        });
    }
}
