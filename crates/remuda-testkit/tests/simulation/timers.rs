//! The clouds' own ends, timers and leases, follow `ttl` and `budget.total`.

use remuda_core::Timestamp;
use remuda_core::spec::Fleet;
use remuda_testkit::sim::limited;

use super::*;

/// Nodes at a dollar an hour.
fn pool(machine_type: &str, count: u32) -> Value {
    json!({ "count": count, "from": [{ "cloud": "a", "type": machine_type, "price": 1 }] })
}

fn of(machine_type: &str, count: u32, limits: Value) -> Fleet {
    limited(fleet(json!({ "w": pool(machine_type, count) })), &limits)
}

fn total(dollars: u32) -> Value {
    json!({ "budget": { "total": dollars } })
}

fn ends(sim: &Sim, kind: &str) -> Vec<Option<Timestamp>> {
    sim.ours_of(kind).iter().map(|it| it.resource.ends_at).collect()
}

/// From `began`, to the nearest hour.
fn hours(sim: &Sim, kind: &str, began: Timestamp) -> Vec<Option<u64>> {
    let hours = |end: Timestamp| ((end - began).as_secs() + 1800) / 3600;
    ends(sim, kind).into_iter().map(|end| end.map(hours)).collect()
}

#[test]
fn adding_shortening_and_removing_the_ttl_move_the_timers_of_nodes_that_exist() {
    scenario(async |sim| {
        sim.cloud("a").has_timers = true;
        sim.run(&of("plain", 2, json!({})), Up).await;
        let machines = ids(sim, "machine");
        for limits in [json!({ "ttl": "5h" }), json!({ "ttl": "2h" }), json!({})] {
            let status = sim.run(&of("plain", 2, limits), Up).await.status;
            assert_eq!(ends(sim, "machine"), [status.expires_at; 2]);
            assert!(status.nodes.iter().all(|node| node.ends_at == status.expires_at));
        }
        assert_eq!(ids(sim, "machine"), machines);
    });
}

#[test]
fn the_total_sets_the_timers_with_the_launch_and_passes_leave_them_alone() {
    scenario(async |sim| {
        sim.cloud("a").has_timers = true;
        let began = sim.clock.now();
        sim.run(&of("plain", 2, total(20)), Up).await;
        assert_eq!(hours(sim, "machine", began), [Some(10); 2]);
        for _ in 0..5 {
            sleep(HOUR).await;
            pass(sim).await;
        }
        assert_eq!(sim.calls("a", "adjust a-machine"), 0);
        sleep(ends(sim, "machine")[0].unwrap() - sim.clock.now()).await;
        assert!(pass(sim).await.expired.is_some(), "the timer came before the limit");
    });
}

#[test]
fn the_timers_follow_the_rate_the_total_and_a_ttl_that_comes_first() {
    scenario(async |sim| {
        sim.cloud("a").has_timers = true;
        let began = sim.clock.now();
        let with_ttl = json!({ "ttl": "7h", "budget": { "total": 48 } });
        for (count, limits, end) in
            [(2, total(24), 12), (4, total(24), 6), (2, total(48), 24), (2, with_ttl, 7)]
        {
            sim.run(&of("plain", count, limits), Up).await;
            assert_eq!(hours(sim, "machine", began), vec![Some(end); count as usize]);
        }
        sim.run(&of("plain", 2, total(24)), Up).await;
        perform(sim, Task::Stop { nodes: names(&["w-1"]) }).await;
        assert_eq!(hours(sim, "machine", began), [Some(24); 2]);
        perform(sim, Task::Start { nodes: Vec::new() }).await;
        assert_eq!(hours(sim, "machine", began), [Some(12); 2]);
    });
}

#[test]
fn nodes_that_an_interrupt_gives_back_leave_no_early_timer() {
    scenario(async |sim| {
        sim.cloud("a").has_timers = true;
        let began = sim.clock.now();
        let mut slow = pool("plain", 3);
        (slow["ready"], slow["setup"]) = (json!("booted"), json!("hang"));
        let pools = limited(fleet(json!({ "w": pool("plain", 1), "slow": slow })), &total(24));
        sim.run_with(&pools, Up, Fault::InterruptAfter(HOUR / 30)).await;
        assert_eq!(hours(sim, "machine", began), [Some(24)]);
    });
}

#[test]
fn a_limit_shortens_a_lease_and_gives_back_no_more_than_it_took() {
    scenario(async |sim| {
        let began = sim.clock.now();
        for (limits, end) in [
            (json!({}), 48),
            (json!({ "ttl": "5h" }), 5),
            (json!({ "ttl": "9h" }), 9),
            (json!({}), 48),
            (total(10), 10),
            (total(20), 20),
            (total(500), 48),
        ] {
            let report = sim.run(&of("leased", 1, limits.clone()), Up).await;
            assert_eq!(hours(sim, "lease", began), [Some(end)], "{limits}");
            assert_eq!([report.status.nodes[0].ends_at], *ends(sim, "lease"));
        }
    });
}

#[test]
fn a_lease_that_was_made_under_a_ttl_gets_its_own_length_when_that_is_removed() {
    scenario(async |sim| {
        let began = sim.clock.now();
        sim.run(&of("leased", 1, json!({ "ttl": "5h" })), Up).await;
        assert_eq!(hours(sim, "lease", began), [Some(5)]);
        sim.run(&of("leased", 1, json!({})), Up).await;
        assert_eq!(hours(sim, "lease", began), [Some(48)]);
    });
}

#[test]
fn a_renewal_stops_at_the_end_of_the_total_and_is_not_asked_for_again() {
    scenario(async |sim| {
        let began = sim.clock.now();
        sim.run(&of("leased", 1, total(50)), Up).await;
        sleep(HOUR * 40).await;
        for _ in 0..3 {
            pass(sim).await;
        }
        assert_eq!(hours(sim, "lease", began), [Some(50)]);
        assert_eq!(sim.calls("a", "adjust a-lease"), 1);
    });
}

#[test]
fn a_leases_end_does_not_count_on_spot_machines_running() {
    scenario(async |sim| {
        let (began, mut spot) = (sim.clock.now(), pool("plain", 3));
        spot["spot"] = json!(true);
        let pools = fleet(json!({ "w": pool("leased", 1), "spot": spot }));
        sim.run(&limited(pools, &total(24)), Up).await;
        assert_eq!(hours(sim, "lease", began), [Some(24)]);
    });
}

#[test]
fn a_lease_is_not_cut_short_for_machines_that_never_come() {
    scenario(async |sim| {
        let began = sim.clock.now();
        let absent = json!({ "from": [{ "cloud": "b", "type": "plain", "price": 40 }] });
        sim.run(&of("leased", 1, total(24)), Up).await;
        sim.cloud("b").refusals.insert("create machine".into(), ErrorKind::Unknown);
        let pools = fleet(json!({ "w": pool("leased", 1), "absent": absent }));
        sim.run_with(&limited(pools, &total(24)), Up, Fault::CrashAfter(HOUR / 60)).await;
        assert!(sim.calls("b", "create machine") > 0);
        assert_eq!(hours(sim, "lease", began), [Some(24)]);
    });
}

#[test]
fn a_machine_that_its_timer_stopped_is_not_billed_until_remuda_is_back() {
    scenario(async |sim| {
        sim.cloud("a").has_timers = true;
        sim.run(&of("plain", 1, json!({ "ttl": "5h" })), Up).await;
        sleep(HOUR * 5).await;
        let machine = ids(sim, "machine").remove(0);
        sim.cloud("a").stop(&machine);
        sleep(HOUR * 72).await;
        assert!(pass(sim).await.expired.is_some() && sim.ours().is_empty());
        assert_about(cost(sim).await.total, 5.0);
    });
}

#[test]
fn a_timer_does_not_count_on_machines_whose_lease_ends_first() {
    scenario(async |sim| {
        sim.cloud("b").has_timers = true;
        let (began, mut timed) = (sim.clock.now(), pool("plain", 1));
        timed["from"][0]["cloud"] = json!("b");
        let pools = fleet(json!({ "w": pool("leased", 1), "timed": timed }));
        sim.run(&limited(pools, &total(200)), Up).await;
        // The lease's 48 hours leave $152.
        assert!(hours(sim, "machine", began)[1] >= Some(152));
    });
}

#[test]
fn an_end_that_the_cloud_will_not_move_is_reported_as_it_is() {
    scenario(async |sim| {
        sim.cloud("a").has_timers = true;
        let first = sim.run(&of("plain", 1, json!({ "ttl": "5h" })), Up).await.status.expires_at;
        let call = format!("adjust {}", ids(sim, "machine")[0]);
        sim.cloud("a").refusals.insert(call.clone(), ErrorKind::Denied);
        let report = sim.run(&of("plain", 1, json!({ "ttl": "2h" })), Up).await;
        assert_eq!((report.status.nodes[0].ends_at, sim.calls("a", &call)), (first, 1));
        assert!(sim.log().contains("cannot move the end of machine"));
    });
}
