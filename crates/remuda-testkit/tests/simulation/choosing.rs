//! Which offer a pool gets, and where it goes when that cannot be had.

use super::*;

fn both(mut pool: Value) -> Value {
    pool["gpu"] = json!("H100");
    pool["from"] = json!([{ "cloud": "a" }, { "cloud": "b" }]);
    json!({ "w": pool })
}

/// Each launch that reached a cloud, in order.
fn launches(sim: &Sim, cloud: &str) -> Vec<String> {
    sim.cloud(cloud).launches.clone()
}

fn sell_out(sim: &Sim, cloud: &str, what: &[&str]) {
    sim.cloud(cloud).capacity.extend(what.iter().map(|it| ((*it).to_owned(), 0)));
}

#[test]
fn the_first_entry_gives_its_cheapest_fit_unless_the_cheapest_of_all_is_preferred() {
    for (prefer, expected) in [("order", "a cheap z1"), ("cheapest", "b cheaper z1")] {
        scenario(async |sim| {
            let wrong = offer("wrong", "z1", 0.1).with("T4", 1);
            let unknown = offer("unknown", "z1", 0.0).unpriced();
            sell(sim, "a", [unknown, offer("dear", "z1", 9.0), wrong, offer("cheap", "z1", 2.0)]);
            sell(sim, "b", [offer("cheaper", "z1", 1.0)]);
            assert_eq!(
                landed(&sim.run(&fleet(both(json!({ "prefer": prefer }))), Up).await),
                [expected]
            );
        });
    }
}

#[test]
fn failover_goes_through_zones_types_spot_and_clouds_at_one_launch_each() {
    for has_client_tokens in [true, false] {
        scenario(async |sim| {
            sim.cloud("a").has_client_tokens = has_client_tokens;
            let spots = [("x", "z1", 1.0), ("x", "z2", 1.1), ("y", "z1", 5.0)];
            let spots = spots.map(|(name, zone, price)| offer(name, zone, price).spot());
            sell(sim, "a", spots.into_iter().chain([offer("x", "z1", 3.0)]));
            sell(sim, "b", [offer("x", "z1", 0.5)]);
            sell_out(sim, "a", &["x", "y"]);
            let report = sim.run(&fleet(both(json!({ "count": 100, "spot": "prefer" }))), Up).await;
            assert_eq!(landed(&report), ["b x z1"; 100]);
            assert_eq!(launches(sim, "a"), ["x z1 spot", "x z2 spot", "y z1 spot", "x z1"]);
            assert_eq!(sim.cloud("a").ours().len(), 0);
        });
    }
}

#[test]
fn quota_skips_its_scope_and_a_permission_error_the_cloud() {
    for (kind, expected) in [(ErrorKind::Quota, "a q.1 z1"), (ErrorKind::Denied, "b x z1")] {
        scenario(async |sim| {
            let offers =
                [("p.1", "z1", 1.0), ("p.1", "z2", 1.0), ("p.2", "z1", 2.0), ("q.1", "z1", 3.0)];
            sell(sim, "a", offers.map(|(name, zone, price)| offer(name, zone, price)));
            sell(sim, "b", [offer("x", "z1", 1.0)]);
            sim.cloud("a").refusals.insert("launch p.1 z1".into(), kind);
            assert_eq!(landed(&sim.run(&fleet(both(json!({}))), Up).await), [expected]);
            assert!(!launches(sim, "a").iter().any(|it| it == "p.1 z2" || it == "p.2 z1"));
        });
    }
}

#[test]
fn the_final_error_has_every_attempt() {
    scenario(async |sim| {
        let zones: Vec<_> = (0..12).map(|zone| format!("z{zone}")).collect();
        sell(sim, "a", zones.iter().map(|zone| offer("x", zone, 1.0)));
        sell(sim, "b", [offer("small", "z1", 1.0).with("T4", 1)]);
        sell_out(sim, "a", &["x"]);
        let report = sim.run(&fleet(both(json!({}))), Up).await;
        for zone in zones {
            assert_ends(
                &report,
                Verdict::Failed,
                &format!("a x {zone}: cannot create its machine: sold out"),
            );
        }
        assert_ends(
            &report,
            Verdict::Failed,
            "small (1x T4 16GB, 8 CPUs, $1.00 an hour): ruled out by GPU model",
        );
    });
}

#[test]
fn an_all_or_nothing_pool_lands_and_grows_in_one_zone() {
    scenario(async |sim| {
        sim.cloud("a").has_client_tokens = false;
        sell(sim, "a", [offer("x", "z1", 1.0), offer("x", "z2", 2.0)]);
        sell(sim, "b", [offer("x", "z1", 1.0)]);
        sim.cloud("a").capacity.extend([("x z1".into(), 3), ("x z2".into(), 6)]);
        let of = |count| fleet(both(json!({ "count": count, "all_or_nothing": true })));
        assert_eq!(landed(&sim.run(&of(5), Up).await), ["a x z2"; 5]);
        assert_eq!(landed(&sim.run(&of(6), Up).await), ["a x z2"; 6]);
        assert_ends(&sim.run(&of(7), Up).await, Verdict::Failed, "beside its nodes in a z2");
        assert_eq!(ids(sim, "machine").len(), 6);
    });
}

#[test]
fn an_all_or_nothing_pool_follows_the_zone_that_the_cloud_chose_first() {
    scenario(async |sim| {
        sim.cloud("a").has_client_tokens = false;
        let report =
            sim.run(&fleet(json!({ "w": { "count": 20, "all_or_nothing": true } })), Up).await;
        let mut places = landed(&report);
        places.dedup();
        assert_eq!((report.verdict, places.len()), (Verdict::Done, 1));
    });
}

#[test]
fn a_lost_spot_node_is_replaced_once_and_the_others_need_no_catalogue() {
    scenario(async |sim| {
        sell(sim, "a", [offer("x", "z1", 1.0).spot()]);
        let pools = fleet(both(json!({ "count": 2, "spot": true })));
        sim.run(&pools, Up).await;
        let before = ids(sim, "machine");
        sim.cloud("a").offers[0].price = Money::from_dollars(1.5);
        sim.cloud("a").calls.clear();
        assert_eq!(
            (sim.run(&pools, Up).await.verdict, sim.calls("a", "catalogue")),
            (Verdict::Done, 0)
        );
        sim.cloud("a").remove(&before[0]);
        let report = sim.run(&pools, Up).await;
        assert_eq!((sim.calls("a", "create machine"), &ids(sim, "machine")[0]), (1, &before[1]));
        assert_eq!(report.status.hourly_cost, Money::from_dollars(2.5));
    });
}

#[test]
fn nodes_are_replaced_only_if_the_new_needs_rule_them_out() {
    scenario(async |sim| {
        sell(sim, "a", [offer("h", "z1", 2.0), offer("a", "z1", 1.0).with("A100", 1)]);
        let of = |gpu| fleet(json!({ "w": { "gpu": gpu, "from": [{ "cloud": "a" }] } }));
        sim.run(&of("H100"), Up).await;
        assert_eq!(landed(&sim.run(&of("A100,H100"), Up).await), ["a h z1"]);
        assert_eq!(landed(&sim.run(&of("A100"), Up).await), ["a a z1"]);
    });
}

#[test]
fn a_named_type_waits_for_no_catalogue_even_with_an_open_fallback() {
    scenario(async |sim| {
        let from = json!([{ "cloud": "a", "type": "plain" }, { "cloud": "b" }]);
        let report = sim.run(&fleet(json!({ "w": { "gpu": "H100", "from": from } })), Up).await;
        assert_eq!(
            (report.verdict, sim.calls("a", "catalogue"), sim.calls("b", "")),
            (Verdict::Done, 0, 0)
        );
    });
}

#[test]
fn a_cloud_that_gives_no_offers_is_passed_over() {
    scenario(async |sim| {
        sim.cloud("a").refusals.insert("catalogue".into(), ErrorKind::Unknown);
        sell(sim, "b", [offer("x", "z1", 1.0)]);
        assert_eq!(landed(&sim.run(&fleet(both(json!({}))), Up).await), ["b x z1"]);
    });
}

#[test]
fn waiting_for_capacity_backs_off_and_ends_with_the_capacity_or_the_time() {
    for (comes_after, verdict) in [(HOUR * 3, Verdict::Done), (HOUR * 7, Verdict::Failed)] {
        scenario(async |sim| {
            sell_out(sim, "a", &["plain"]);
            let pools = json!({ "head": { "count": 2, "all_or_nothing": true }, "w": { "after": ["head"] } });
            let (began, goal) = (sim.clock.now(), Goal::new(fleet(pools), Up));
            let run = async {
                let report = sim.apply(goal, Fault::None, waiting_for_capacity(HOUR * 6)).await;
                (report.unwrap().verdict, (sim.clock.now() - began).as_secs() / 3600)
            };
            let relief = async {
                sleep(comes_after).await;
                sim.cloud("a").capacity.clear();
            };
            assert_eq!(
                tokio::join!(run, relief).0,
                (verdict, comes_after.as_secs().min(6 * 3600) / 3600)
            );
            assert!((15..60).contains(&launches(sim, "a").len()));
        });
    }
}

#[test]
fn needs_that_nothing_meets_are_refused_with_the_closest_offers() {
    scenario(async |sim| {
        sell(
            sim,
            "a",
            [
                offer("one", "z1", 2.0),
                offer("t4", "z1", 1.0).with("T4", 8),
                offer("eight", "z1", 30.0).with("H100", 8),
            ],
        );
        let pools =
            json!({ "w": { "gpu": "H100:8", "max_price": 20, "from": [{ "cloud": "a" }] } });
        assert_eq!(
            objection(sim, &fleet(pools)).await,
            "pools.w: nothing can be bought for it
  a: no offer will do. The closest:
    eight (8x H100 80GB, 8 CPUs, $30.00 an hour): it costs more than `max_price`, $20.00
    one (1x H100 80GB, 8 CPUs, $2.00 an hour): ruled out by GPU count
    t4 (8x T4 16GB, 8 CPUs, $1.00 an hour): ruled out by GPU model \
             (`remuda offers` shows what the clouds sell)"
        );
    });
}

#[test]
fn an_offer_that_only_the_placement_rules_out_is_named() {
    scenario(async |sim| {
        sell(sim, "a", [offer("x", "z1", 2.0), offer("t4", "z2", 1.0).with("T4", 1)]);
        let pools = json!({ "w": { "gpu": "H100", "from": [{ "cloud": "a", "zone": "z2" }] } });
        assert!(objection(sim, &fleet(pools)).await.contains("x would do, but not with"));
    });
}

#[test]
fn a_forbidden_lease_leaves_the_clouds_other_entries_open() {
    scenario(async |sim| {
        sim.cloud("a").refusals.insert("create lease".into(), ErrorKind::Denied);
        let pools = json!({ "w": { "from": from(&[("a", "leased"), ("a", "plain")]) } });
        assert_eq!(sim.run(&fleet(pools), Up).await.verdict, Verdict::Done);
    });
}
