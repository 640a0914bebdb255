//! Where nodes land, and what becomes of those that fail.

use remuda_core::driver::{CloudError, Concern};

use super::*;

#[test]
fn two_hundred_nodes_cost_two_creates_and_a_few_listings() {
    scenario(async |sim| {
        let report = sim.run(&fleet(json!({ "w": { "count": 200 } })), Up).await;
        assert_eq!((report.verdict, sim.ours_of("machine").len()), (Verdict::Done, 200));
        assert_eq!(sim.calls("a", "create machine"), 2);
        assert!(sim.calls("a", "list machine") <= 10);
        assert_eq!(sim.cloud("b").calls, []);
    });
}

#[test]
fn part_of_a_batch_is_kept_and_the_rest_moves_on() {
    scenario(async |sim| {
        sim.cloud("a").capacity.insert("plain".into(), 2);
        let report = sim
            .run(
                &fleet(
                    json!({ "w": { "count": 3, "from": from(&[("a", "plain"), ("b", "plain")]) } }),
                ),
                Up,
            )
            .await;
        assert_eq!((report.verdict, clouds(&report)), (Verdict::Done, vec!["a", "a", "b"]));
    });
}

#[test]
fn a_shortfall_lists_every_attempt_and_leaves_nothing_of_them() {
    scenario(async |sim| {
        sim.cloud("a").capacity.insert("plain".into(), 0);
        sim.cloud("b").refusals.insert("create machine".into(), ErrorKind::Quota);
        let pool = json!({ "count": 50, "public_ip": "static", "from": from(&[("a", "plain"), ("b", "drive")]) });
        let report = sim.run(&fleet(json!({ "w": pool })), Up).await;
        assert_ends(
            &report,
            Verdict::Failed,
            "a plain: cannot create its machine: sold out\n  b drive: cannot create its machine: simulated Quota",
        );
        assert_eq!((sim.calls("a", "create machine"), sim.ours().len()), (1, 0));
    });
}

#[test]
fn an_empty_balance_skips_all_of_its_cloud_and_says_so() {
    scenario(async |sim| {
        sim.cloud("a").refusals.insert("create machine".into(), ErrorKind::Balance);
        let entries = from(&[("a", "plain"), ("a", "big"), ("b", "plain")]);
        let report = sim.run(&fleet(json!({ "w": { "from": entries } })), Up).await;
        assert_eq!((report.verdict, clouds(&report)), (Verdict::Done, vec!["b"]));
        assert_eq!((sim.calls("a", "create machine"), sim.cloud("a").ours().len()), (1, 0));
        assert!(sim.log().contains("skips cloud `a`, whose balance is too low"), "{}", sim.log());
    });
}

#[test]
fn no_address_is_made_for_a_machine_that_is_refused() {
    scenario(async |sim| {
        sim.cloud("a").capacity.insert("plain".into(), 1);
        let report =
            sim.run(&fleet(json!({ "w": { "count": 3, "public_ip": "static" } })), Up).await;
        assert_ends(&report, Verdict::Failed, "sold out");
        assert_eq!(sim.calls("a", "create address"), 1);
    });
}

#[test]
fn any_refusal_moves_on_to_the_next_entry_until_all_are_used_up() {
    for kind in [ErrorKind::Invalid, ErrorKind::NotFound, ErrorKind::Denied] {
        scenario(async |sim| {
            let entries = from(&[("a", "plain"), ("a", "big"), ("b", "plain")]);
            let pools = fleet(json!({ "w": { "count": 3, "from": entries } }));
            sim.cloud("a").refusals.insert("create machine".into(), kind);
            sim.cloud("b").refusals.insert("create machine".into(), kind);
            let report = sim.run(&pools, Up).await;
            assert_eq!(report.complaint().matches("cannot create its machine").count(), 3);
            assert_eq!((sim.calls("a", "create machine"), sim.ours().len()), (2, 0));
            sim.cloud("b").refusals.clear();
            assert_eq!(clouds(&sim.run(&pools, Up).await), ["b"; 3]);
        });
    }
}

#[test]
fn a_refusal_rules_out_only_what_it_concerns() {
    for (concern, launches) in
        [(Concern::Spot, &["x z1 spot", "x z1"][..]), (Concern::Type, &["x z1 spot", "y z1 spot"])]
    {
        scenario(async |sim| {
            let all = || [offer("x", "z1", 1.0), offer("x", "z2", 2.0), offer("y", "z1", 3.0)];
            sell(sim, "a", all().into_iter().chain(all().map(OfferBuilder::spot)));
            sim.cloud("a").refusals.insert("launch x z1 spot".into(), ErrorKind::Denied);
            sim.cloud("a").concern = Some(concern);
            let pool = json!({ "gpu": "H100", "spot": "prefer", "from": [{ "cloud": "a" }] });
            assert_eq!(sim.run(&fleet(json!({ "w": pool })), Up).await.verdict, Verdict::Done);
            assert_eq!(sim.cloud("a").launches, launches);
        });
    }
}

/// An `up` in which cloud `a` accepts the first launch, and then ends it.
async fn up_with_an_ended_launch(sim: &Sim, pool: Value, kind: ErrorKind) -> Report {
    let pools = fleet(json!({ "w": pool }));
    let end_it = async {
        while ids(sim, "machine").is_empty() {
            sleep(Duration::from_millis(100)).await;
        }
        let machine = ids(sim, "machine").remove(0);
        sleep(Duration::from_secs(1)).await;
        sim.cloud("a").abort_launch(&machine, CloudError::new(kind, "not after all"));
    };
    tokio::join!(sim.run(&pools, Up), end_it).0
}

#[test]
fn a_launch_that_is_accepted_and_then_refused_moves_on() {
    use ErrorKind::*;
    for (kind, cloud) in [(Capacity, "b"), (Quota, "b"), (Denied, "b"), (Unknown, "a")] {
        scenario(async |sim| {
            let pool = json!({ "from": from(&[("a", "plain"), ("b", "plain")]) });
            let report = up_with_an_ended_launch(sim, pool, kind).await;
            assert_eq!((report.verdict, clouds(&report)), (Verdict::Done, vec![cloud]));
            assert_eq!(sim.cloud("a").ours().is_empty(), cloud == "b");
            assert!(sim.log().contains(": not after all"));
        });
    }
}

#[test]
fn a_machine_that_the_cloud_has_ended_is_not_kept_for_debugging() {
    scenario(async |sim| {
        let pool = json!({ "on_failure": "keep" });
        let report = up_with_an_ended_launch(sim, pool, ErrorKind::Capacity).await;
        assert_ends(&report, Verdict::Failed, "a plain: the cloud ended its launch: not after all");
        assert_eq!((report.status.nodes.len(), sim.ours().len()), (0, 0));
    });
}

#[test]
fn refused_credentials_skip_the_cloud() {
    scenario(async |sim| {
        sim.cloud("a").refusals.insert("account".into(), ErrorKind::Denied);
        assert_ends(
            &sim.run(&fleet(json!({ "w": {} })), Up).await,
            Verdict::Denied,
            "simulated Denied",
        );
        let report = sim
            .run(&fleet(json!({ "w": { "from": from(&[("a", "plain"), ("b", "plain")]) } })), Up)
            .await;
        assert_eq!((report.verdict, clouds(&report)), (Verdict::Done, vec!["b"]));
    });
}

#[test]
fn a_failed_node_is_rolled_back_and_the_others_stay() {
    scenario(async |sim| {
        let pool =
            json!({ "count": 3, "ready": "booted", "setup": "fail once", "public_ip": "static" });
        assert_ends(
            &sim.run(&fleet(json!({ "w": pool })), Up).await,
            Verdict::Failed,
            "2 of 3 nodes ready\n  w-0: setup exited with 1",
        );
        assert_eq!((ids(sim, "machine").len(), ids(sim, "address").len()), (2, 2));
        assert_eq!(sim.calls("a", "create machine"), 1);
    });
}

#[test]
fn a_node_that_never_gets_ready_times_out() {
    scenario(async |sim| {
        let pool = json!({ "ready": "booted", "setup": "hang", "timeout": "3m" });
        assert_ends(
            &sim.run(&fleet(json!({ "w": pool })), Up).await,
            Verdict::Failed,
            "not ready after 3m: setup is still running",
        );
        assert_eq!(sim.ours().len(), 0);
    });
}

#[test]
fn all_or_nothing_gives_back_the_new_nodes_only() {
    scenario(async |sim| {
        let of = |count| fleet(json!({ "w": { "count": count, "all_or_nothing": true } }));
        sim.run(&of(2), Up).await;
        let first = ids(sim, "machine");
        sim.cloud("a").capacity.insert("plain".into(), 3);
        assert_ends(&sim.run(&of(4), Up).await, Verdict::Failed, "2 of 4");
        assert_eq!(ids(sim, "machine"), first);
    });
}

#[test]
fn all_or_nothing_gives_back_all_when_one_fails() {
    scenario(async |sim| {
        let pool =
            json!({ "count": 3, "ready": "booted", "setup": "fail once", "all_or_nothing": true });
        assert_ends(&sim.run(&fleet(json!({ "w": pool })), Up).await, Verdict::Failed, "0 of 3");
        assert_eq!(sim.ours().len(), 0);
    });
}

#[test]
fn all_or_nothing_moves_on_as_a_whole() {
    scenario(async |sim| {
        sim.cloud("a").capacity.insert("drive".into(), 2);
        let pool = json!({ "count": 3, "all_or_nothing": true, "from": from(&[("a", "drive"), ("b", "plain")]) });
        assert_eq!(clouds(&sim.run(&fleet(json!({ "w": pool })), Up).await), ["b"; 3]);
        assert_eq!(sim.cloud("a").ours().len(), 0);
    });
}

#[test]
fn a_later_pool_gets_the_addresses_of_an_earlier_one() {
    scenario(async |sim| {
        let setup = "{{ pools.head.private_ips[0] }} {{ pools.head.public_ips[0] }}";
        let pools = json!({ "head": { "public_ip": "static" }, "w": { "after": ["head"], "setup": setup } });
        let head = sim.run(&fleet(pools), Up).await.status.nodes.remove(0);
        let expected = format!("{} {}", head.private_ip.unwrap(), head.public_ip.unwrap());
        assert_eq!(sim.ours_of("machine")[1].setup, Some(expected));
    });
}

#[test]
fn nothing_is_bought_for_a_pool_whose_predecessor_failed() {
    scenario(async |sim| {
        let pools =
            json!({ "head": { "ready": "booted", "setup": "fail" }, "w": { "after": ["head"] } });
        assert_ends(
            &sim.run(&fleet(pools), Up).await,
            Verdict::Failed,
            "pool `head`, which it comes after, fell short",
        );
        assert_eq!((sim.calls("a", "create machine"), sim.ours().len()), (1, 0));
    });
}

#[test]
fn a_static_address_passes_to_the_replacement() {
    scenario(async |sim| {
        let pools = fleet(json!({ "w": { "public_ip": "static" } }));
        let old = sim.run(&pools, Up).await.status.nodes.remove(0);
        sim.cloud("a").remove(old.id.as_ref().unwrap());
        let new = sim.run(&pools, Up).await.status.nodes.remove(0);
        assert!(new.id != old.id && new.public_ip == old.public_ip);
        assert_eq!(sim.ours_of("address")[0].resource.attached_to, new.id);
    });
}

#[test]
fn a_changed_type_is_planned_as_a_replacement_with_no_call_that_changes() {
    scenario(async |sim| {
        sim.run(&fleet(json!({ "w": {} })), Up).await;
        sim.cloud("a").calls.clear();
        let mut session = sim
            .session(&fleet(json!({ "w": { "from": from(&[("a", "big")]) } })), Up)
            .await
            .unwrap();
        session.refresh(&mut Silent).await;
        let preview = session.preview();
        assert_eq!(
            (preview.nodes[0].action, preview.nodes[0].reason.as_deref()),
            (Action::Replace, Some("type: plain -> big"))
        );
        let cloud = sim.cloud("a");
        assert!(
            preview.billed && cloud.count("account") + cloud.count("list") == cloud.calls.len()
        );
    });
}
