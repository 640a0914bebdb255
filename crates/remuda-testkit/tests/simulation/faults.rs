//! Interrupts, crashes, and clouds that misbehave.

use super::*;

#[test]
fn an_interrupt_rolls_back_what_is_not_ready() {
    scenario(async |sim| {
        let pools =
            json!({ "head": {}, "w": { "after": ["head"], "ready": "booted", "setup": "hang" } });
        let report = sim
            .run_with(&fleet(pools), Up, Fault::InterruptAfter(Duration::from_secs(90)))
            .await
            .unwrap();
        assert_eq!(report.verdict, Verdict::Interrupted);
        assert_eq!(ids(sim, "machine"), [report.status.nodes[0].id.clone().unwrap()]);
    });
}

#[test]
fn a_second_interrupt_names_what_remains() {
    scenario(async |sim| {
        let report = sim
            .run_with(
                &fleet(json!({ "w": {} })),
                Up,
                Fault::InterruptTwiceAfter(Duration::from_secs(4)),
            )
            .await;
        assert_ends(
            &report.unwrap(),
            Verdict::Leftovers,
            "firewall a-firewall-0 on a: not yet confirmed gone",
        );
    });
}

#[test]
fn down_during_up_is_handed_to_the_holder() {
    scenario(async |sim| {
        let pools = fleet(json!({ "w": { "count": 2, "ready": "booted", "setup": "hang" } }));
        let (up, down) = tokio::join!(sim.run(&pools, Up), async {
            sleep(Duration::from_secs(3)).await;
            sim.run(&pools, Down).await
        });
        assert_ends(&up, Verdict::Failed, "another command changed the goal to: down");
        assert_eq!((down.verdict, sim.ours().len()), (Verdict::Done, 0));
    });
}

#[test]
fn a_full_disk_sends_no_create() {
    scenario(async |sim| {
        let report = sim
            .run_with(&fleet(json!({ "w": {} })), Up, Fault::DiskFullFromWrite(0))
            .await
            .unwrap();
        assert_ends(&report, Verdict::Failed, "the disk is full");
        assert_eq!(sim.calls("a", "create"), 0);
    });
}

#[test]
fn a_repeat_after_a_crash_carries_the_same_token() {
    scenario(async |sim| {
        sim.cloud("a").refusals.insert("create machine".into(), ErrorKind::Unknown);
        let pools = fleet(json!({ "w": { "count": 2 } }));
        sim.run_with(&pools, Up, Fault::CrashAfter(Duration::from_secs(5))).await;
        let tokens = sim.cloud("a").recorded.clone();
        sim.cloud("a").refusals.clear();
        sleep(HOUR).await;
        assert_eq!(sim.run(&pools, Up).await.verdict, Verdict::Done);
        assert_eq!(sim.cloud("a").recorded, tokens);
    });
}

#[test]
fn an_unanswered_create_is_not_repeated_before_settle() {
    scenario(async |sim| {
        sim.cloud("a").refusals.insert("create address".into(), ErrorKind::Unknown);
        let report = sim.run(&fleet(json!({ "w": { "public_ip": "static" } })), Up).await;
        assert_ends(&report, Verdict::Failed, "cannot create its address");
        let sends: Vec<_> = sim
            .cloud("a")
            .calls
            .iter()
            .filter(|(_, name)| name == "create address")
            .map(|(at, _)| *at)
            .collect();
        assert!(sends.len() > 1 && sends.is_sorted_by(|a, b| *b - *a >= SETTLE), "{sends:?}");
        assert!(sim.clock.now() - sends[sends.len() - 1] >= SETTLE);
    });
}

#[test]
fn a_new_key_is_accepted_only_if_it_shows_something_of_the_fleets() {
    let account = |digest, vouched| {
        let environment = [("REMUDA_SAME_ACCOUNT", vouched)].into_iter().collect();
        remuda_core::driver::account_of_key(digest, &environment)
    };
    scenario(async |sim| {
        let pools = fleet(json!({ "w": {} }));
        sim.cloud("a").account = account("aaa", "");
        sim.run(&pools, Up).await;
        let machines = ids(sim, "machine");
        sim.cloud("a").account = account("bbb", "");
        assert_eq!(sim.run(&pools, Up).await.verdict, Verdict::Done);
        assert_eq!(ids(sim, "machine"), machines);

        sim.cloud("a").account = account("ccc", "");
        for resource in sim.ours() {
            sim.cloud("a").remove(&resource.resource.id);
        }
        assert_ends(
            &sim.run(&pools, Down).await,
            Verdict::Leftovers,
            "REMUDA_SAME_ACCOUNT=bbb:ccc",
        );
        sim.cloud("a").account = account("ccc", "xxx:yyy,bbb:ccc");
        assert_eq!(sim.run(&pools, Down).await.verdict, Verdict::Done);
    });
}

#[test]
fn another_region_is_not_taken_for_another_key() {
    let account = |digest, region| {
        let environment = [("HOME", "/nonexistent")].into_iter().collect();
        format!("{} in {region}", remuda_core::driver::account_of_key(digest, &environment))
    };
    scenario(async |sim| {
        let pools = fleet(json!({ "w": {} }));
        sim.cloud("a").account = account("aaa", "east");
        sim.run(&pools, Up).await;
        for digest in ["aaa", "bbb"] {
            sim.cloud("a").account = account(digest, "west");
            assert_ends(&sim.run(&pools, Down).await, Verdict::Leftovers, "Change them back");
        }
        sim.cloud("a").account = account("bbb", "east");
        assert_eq!(sim.run(&pools, Down).await.verdict, Verdict::Done);
    });
    let (old, new) = (account("aaa", "east"), account("bbb", "east"));
    let advice = remuda_core::driver::why_another_key_fails(&old, &new).unwrap();
    assert!(advice.ends_with("REMUDA_SAME_ACCOUNT=aaa:bbb"), "{advice}");
}

#[test]
fn another_account_proves_nothing() {
    scenario(async |sim| {
        let pools = fleet(json!({ "w": {} }));
        sim.run(&pools, Up).await;
        let before = sim.ours().len();
        sim.cloud("a").account = "second".into();
        assert_ends(&sim.run(&pools, Down).await, Verdict::Leftovers, "are in `sim first`, but");
        assert_eq!(sim.ours().len(), before);
        sim.cloud("a").account = "first".into();
        assert_eq!((sim.run(&pools, Down).await.verdict, sim.ours().len()), (Verdict::Done, 0));
    });
}

#[test]
fn a_failed_listing_is_not_an_empty_one() {
    scenario(async |sim| {
        let pools = fleet(json!({ "w": {} }));
        sim.run(&pools, Up).await;
        sleep(HOUR).await;
        sim.cloud("a").calls.clear();
        sim.cloud("a").refusals.insert("list machine".into(), ErrorKind::Unknown);
        assert_ends(
            &sim.run(&pools, Up).await,
            Verdict::Failed,
            "simulated Unknown on list machine",
        );
        assert_ends(&sim.run(&pools, Down).await, Verdict::Leftovers, "cannot ask the cloud");
        let cloud = sim.cloud("a");
        assert_eq!(cloud.count("create") + cloud.count("delete"), 0);
    });
}

#[test]
fn an_unreachable_cloud_holds_up_no_other() {
    scenario(async |sim| {
        let pools = fleet(json!({ "x": {}, "y": { "from": from(&[("b", "plain")]) } }));
        sim.run(&pools, Up).await;
        sim.cloud("a").fault_rates.unreachable = 1.0;
        assert_ends(
            &sim.run(&pools, Down).await,
            Verdict::Leftovers,
            "to remove them, run: remuda down sim",
        );
        assert_eq!(sim.cloud("b").ours().len(), 0);
    });
}

#[test]
fn a_delete_that_is_accepted_and_ignored_is_reported() {
    scenario(async |sim| {
        let pools = fleet(json!({ "w": {} }));
        sim.run(&pools, Up).await;
        sim.cloud("a").fault_rates.ignored_delete = 1.0;
        assert_ends(
            &sim.run(&pools, Down).await,
            Verdict::Leftovers,
            "machine a-machine-2 of w-0 on a: still there after 20m",
        );
    });
}

#[test]
fn what_lost_our_mark_or_serves_a_stranger_is_reported_and_left() {
    scenario(async |sim| {
        let pools = fleet(json!({ "w": { "count": 3, "public_ip": "static" } }));
        sim.run(&pools, Up).await;
        sleep(HOUR).await;
        let addresses = ids(sim, "address");
        let stranger = sim.cloud("a").plant("machine", None);
        sim.cloud("a").edit(&addresses[0]).resource.mark = None;
        sim.cloud("a").edit(&addresses[1]).resource.attached_to = Some(stranger);
        let report = sim.run(&pools, Down).await;
        assert_ends(&report, Verdict::Leftovers, "it has lost our mark");
        assert_ends(&report, Verdict::Leftovers, "which is not ours");
        assert_eq!((sim.ours().len(), &ids(sim, "address")[..]), (2, &addresses[..2]));
    });
}

#[test]
fn an_old_backup_starts_no_mass_delete() {
    scenario(async |sim| {
        let pools = fleet(json!({ "w": {} }));
        sim.run(&pools, Up).await;
        let unrecorded = sim.cloud("a").plant("machine", Some(sim.ledger.owner()));
        assert_ends(&sim.run(&pools, Down).await, Verdict::Leftovers, "remuda orphans --delete");
        assert!(sim.cloud("a").get(&unrecorded).is_some());
    });
}

#[test]
fn a_copy_of_a_kept_volume_is_not_taken_for_a_twin() {
    scenario(async |sim| {
        let volumes = json!([{ "name": "data", "size": "1GB", "keep": true }]);
        let pools = fleet(json!({ "w": { "volumes": volumes } }));
        sim.run(&pools, Up).await;
        let mark = sim.ours_of("volume").remove(0).resource.mark;
        let copy = sim.cloud("a").plant("volume", None);
        sim.cloud("a").edit(&copy).resource.mark = mark;
        for aim in [Up, Down] {
            assert_eq!(sim.run(&pools, aim).await.verdict, Verdict::Done);
            assert!(sim.cloud("a").get(&copy).is_some());
        }
    });
}

#[test]
fn a_cloud_with_resources_cannot_be_dropped_from_the_file() {
    scenario(async |sim| {
        sim.run(&fleet(json!({ "w": {} })), Up).await;
        let mut moved = fleet(json!({ "w": { "from": from(&[("b", "plain")]) } }));
        moved.clouds.remove("a");
        let error = sim.session(&moved, Up).await.err().unwrap().to_string();
        assert!(error.starts_with("cloud `a` is no longer defined"), "{error}");
    });
}

#[test]
fn a_wait_that_the_cloud_asks_for_is_obeyed() {
    scenario(async |sim| {
        let wait = Duration::from_secs(30);
        sim.cloud("a").refusals.insert("create machine".into(), ErrorKind::Throttled(Some(wait)));
        sim.run_with(&fleet(json!({ "w": {} })), Up, Fault::CrashAfter(wait * 3)).await;
        assert_eq!(sim.calls("a", "create machine"), 3);
    });
}

#[test]
fn down_waits_for_a_disk_that_is_listed_only_after_its_machine_has_gone() {
    let soon = Duration::from_secs(20);
    for fault in [Fault::None, Fault::CrashAfter(soon)] {
        scenario(async |sim| {
            sim.cloud("a").fault_rates.disk_stays = 1.0;
            let pools = fleet(json!({ "w": {} }));
            sim.run(&pools, Up).await;
            let disk = sim.ours_of("disk").remove(0);
            sim.cloud("a").edit(&disk.resource.id).listed_from = disk.born + SETTLE;

            if sim.run_with(&pools, Down, fault).await.is_none() {
                assert_eq!((ids(sim, "machine").len(), ids(sim, "disk").len()), (0, 1));
                assert_eq!(sim.run(&pools, Down).await.verdict, Verdict::Done);
            }
            assert_eq!(sim.ours().len(), 0);
        });
    }
}

#[test]
fn down_does_not_wait_for_disks_that_it_has_seen() {
    scenario(async |sim| {
        let pools = fleet(json!({ "w": { "count": 3 } }));
        sim.run(&pools, Up).await;
        let born = sim.ours_of("machine")[0].born;
        assert_eq!(sim.run(&pools, Down).await.verdict, Verdict::Done);
        assert!(sim.clock.now() < born + SETTLE);
    });
}

#[test]
fn a_spot_machine_that_will_not_go_still_shows_as_spot() {
    scenario(async |sim| {
        let from = json!([{ "cloud": "a", "type": "plain", "spot": true }]);
        let pools = fleet(json!({ "w": { "from": from } }));
        sim.run(&pools, Up).await;
        sim.cloud("a").fault_rates.ignored_delete = 1.0;
        let node = sim.run(&pools, Down).await.status.nodes.remove(0);
        assert_eq!((node.state, node.spot), (NodeState::Deleting, true));
    });
}
