//! Replacing nodes that may hold work, and telling a loss from what only looks like one.

use super::*;

fn pool(machine_type: &str, changes: Value) -> remuda_core::spec::Fleet {
    let from = json!([{ "cloud": "a", "type": machine_type, "price": 1 }]);
    pool_with(&json!({ "count": 2, "ready": "booted", "from": from }), changes)
}

/// The most machines that there ever were at once.
fn peak(sim: &Sim) -> usize {
    let all = sim.cloud("a").bought();
    all.iter().map(|one| all.iter().filter(|it| it.exists_at(one.born)).count()).max().unwrap()
}

#[test]
fn new_machines_come_a_few_at_a_time_before_the_old_ones_go() {
    scenario(async |sim| {
        sim.run(&pool("old", json!({ "count": 10 })), Up).await;
        let report = sim.run(&pool("new", json!({ "count": 10 })), Up).await;
        assert_eq!((report.verdict, states(&report)), (Verdict::Done, vec![NodeState::Ready; 10]));
        assert!(
            sim.ours_of("machine")
                .iter()
                .all(|it| it.resource.machine_type.as_deref() == Some("new"))
        );
        let all = sim.cloud("a").bought();
        assert!(
            all[10..].iter().all(|new| all.iter().filter(|it| it.exists_at(new.born)).count() > 10)
        );
        assert!(peak(sim) <= 14, "{}", peak(sim));
    });
}

#[test]
fn a_replacement_that_fails_leaves_every_old_node_and_is_not_tried_on_the_next() {
    for (changes, cause) in [(json!({}), "sold out"), (json!({ "setup": "fail" }), "setup exited")]
    {
        scenario(async |sim| {
            sim.run(&pool("old", json!({})), Up).await;
            let before = ids(sim, "machine");
            sim.cloud("a").capacity.insert("new".into(), usize::from(cause != "sold out"));
            let report = sim.run(&pool("new", changes), Up).await;
            assert_ends(&report, Verdict::Failed, cause);
            assert_ends(&report, Verdict::Failed, "w-0 and 1 more were not replaced");
            assert_eq!(
                (ids(sim, "machine"), states(&report)),
                (before.clone(), vec![NodeState::Ready; 2])
            );
            sim.cloud("a").capacity.clear();
            assert_eq!((pass(sim).await.verdict, ids(sim, "machine")), (Verdict::Done, before));
            assert_eq!(sim.cloud("a").launches.iter().filter(|it| *it == "new").count(), 1);
        });
    }
}

#[test]
fn a_kept_volume_and_a_static_address_pass_over_once_the_new_machine_is_granted() {
    scenario(async |sim| {
        let keys = json!({ "count": 1, "public_ip": "static", "volumes": [{ "name": "data", "size": 1, "keep": true }] });
        sim.run(&pool("old", keys.clone()), Up).await;
        let lasting = (ids(sim, "volume"), ids(sim, "address"));
        assert_eq!(sim.run(&pool("new", keys), Up).await.verdict, Verdict::Done);
        assert_eq!(((ids(sim, "volume"), ids(sim, "address")), peak(sim)), (lasting, 2));
        assert_eq!(sim.ours_of("volume")[0].resource.attached_to, ids(sim, "machine").pop());
    });
}

#[test]
fn the_plan_says_where_the_old_machine_goes_first() {
    let budget = |cap: u32| json!({ "budget": { "hourly": cap } });
    for (machine_type, limits, why) in [
        ("plain", budget(3), None),
        ("plain", budget(2), Some("`budget.hourly` has no room for both")),
        ("leased", json!({}), Some("its lease has no room for both")),
    ] {
        scenario(async |sim| {
            let limited = remuda_testkit::sim::limited(pool(machine_type, json!({})), &limits);
            sim.run(&limited, Up).await;
            let (old, task) = (ids(sim, "machine"), Task::Replace { nodes: names(&["w"]) });
            let plan = sim.plan(&limited, Up, Some(&task)).await.unwrap();
            assert!(plan.nodes.iter().all(|it| it.deletes_first.as_deref() == why), "{plan:?}");
            assert_eq!(erased(&plan), ["w-0 boot disk", "w-1 boot disk"]);
            let replace = |mut session: Session| (session.set_task(&task).unwrap(), session).1;
            let report = sim.apply(Goal::new(limited, Up), Fault::None, replace).await.unwrap();
            assert_eq!(
                (report.verdict, peak(sim)),
                (Verdict::Done, if why.is_some() { 2 } else { 3 })
            );
            assert!(ids(sim, "machine").iter().all(|id| !old.contains(id)));
        });
    }
}

#[test]
fn a_node_that_the_confirmed_plan_did_not_name_is_not_replaced() {
    scenario(async |sim| {
        sim.run(&pool("old", json!({})), Up).await;
        let (old, nothing) =
            (ids(sim, "machine"), sim.plan(&pool("old", json!({})), Up, None).await.unwrap());
        let confirm = |mut session: Session| {
            session.options_mut().confirmed = Some(nothing.replaced().map(Into::into).collect());
            session
        };
        let report =
            sim.apply(Goal::new(pool("new", json!({})), Up), Fault::None, confirm).await.unwrap();
        assert_ends(&report, Verdict::Failed, "the plan that you confirmed");
        assert_eq!(ids(sim, "machine"), old);
    });
}

#[test]
fn a_copy_made_with_our_tags_is_reported_and_left() {
    scenario(async |sim| {
        sim.run(&pool("plain", json!({})), Up).await;
        let original = ids(sim, "machine").remove(0);
        let copy = sim.cloud("a").copy(&original);
        assert_ends(&pass(sim).await, Verdict::Leftovers, &copy);
        assert_ends(&sim.run(&pool("plain", json!({})), Down).await, Verdict::Leftovers, &copy);
        assert!(sim.cloud("a").get(&copy).is_some() && sim.ours().is_empty());
    });
}

#[test]
fn one_listing_that_lacks_a_whole_pool_replaces_nothing() {
    scenario(async |sim| {
        sim.run(&pool("plain", json!({ "count": 5 })), Up).await;
        let machines = ids(sim, "machine");
        sleep(SETTLE * 2).await;
        sim.cloud("a").empty_listings = 1;
        assert_eq!(
            (pass(sim).await.verdict, ids(sim, "machine")),
            (Verdict::Done, machines.clone())
        );
        machines[..2].iter().for_each(|id| _ = sim.cloud("a").remove(id));
        assert_eq!((pass(sim).await.verdict, ids(sim, "machine").len()), (Verdict::Done, 5));
        assert_eq!(sim.log().matches("seem lost at once").count(), 2);
    });
}

#[test]
fn a_machine_that_was_taken_for_lost_is_not_deleted_when_it_shows_again() {
    scenario(async |sim| {
        sim.run(&pool("plain", json!({ "count": 1 })), Up).await;
        let machine = ids(sim, "machine").remove(0);
        let disks = sim.cloud("a").disks_of(&machine).len();
        sleep(SETTLE * 2).await;
        sim.cloud("a").empty_listings = 1;
        pass(sim).await;
        assert_ends(&pass(sim).await, Verdict::Leftovers, &machine);
        assert_eq!(sim.cloud("a").disks_of(&machine).len(), disks);
    });
}

#[test]
fn a_lease_outlasts_the_nodes_that_fail_to_boot_on_it() {
    scenario(async |sim| {
        let report = sim.run(&pool("leased", json!({ "setup": "fail" })), Up).await;
        assert_ends(&report, Verdict::Failed, "stays for the next `up`");
        sim.reap(Fault::None).await;
        let lease = sim.ours_of("lease").remove(0).resource;
        assert_eq!((lease.attribute("hosts"), ids(sim, "machine").len()), (Some("2"), 0));
        assert_eq!(sim.run(&pool("leased", json!({})), Up).await.verdict, Verdict::Done);
        assert_eq!(ids(sim, "lease"), [lease.id]);
        sim.run(&pool("leased", json!({ "count": 1 })), Up).await;
        assert_eq!(sim.ours_of("lease")[0].resource.attribute("hosts"), Some("1"));
    });
}

#[test]
fn a_dearer_fallback_does_not_make_the_old_machines_go_first() {
    scenario(async |sim| {
        let limited = |changes| {
            remuda_testkit::sim::limited(
                pool("old", changes),
                &json!({ "budget": { "hourly": 5 } }),
            )
        };
        sim.run(&limited(json!({ "count": 3 })), Up).await;
        let old = ids(sim, "machine");
        sim.cloud("a").capacity.insert("cheap".into(), 0);
        let from = [("cheap", 1), ("dear", 2)]
            .map(|(it, price)| json!({ "cloud": "a", "type": it, "price": price }));
        let new = limited(json!({ "count": 3, "from": from }));
        let plan = sim.plan(&new, Up, None).await.unwrap();
        assert!(plan.nodes.iter().all(|it| it.deletes_first.is_none()));
        assert_ends(&sim.run(&new, Up).await, Verdict::Failed, "no room for a dearer machine");
        assert_eq!(ids(sim, "machine")[..2], old[1..]);
    });
}
