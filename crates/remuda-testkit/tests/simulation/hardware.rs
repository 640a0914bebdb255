//! Which size of machine is bought, and what is known of its GPUs.

use remuda_engine::{Freshness, Market, Rules};

use super::*;

fn sized(name: &str, gpus: u32, cpus: u32, memory_gib: u64, price: Option<f64>) -> OfferBuilder {
    let mut builder = offer(name, "z1", 0.0).with("H100", gpus);
    builder.0.price = price.and_then(Money::from_dollars);
    (builder.0.cpus, builder.0.memory_mib) = (Some(cpus), Some(memory_gib << 10));
    builder
}

fn gpus(status: &remuda_engine::FleetStatus) -> Vec<Option<u32>> {
    status.nodes.iter().map(|node| Some(node.gpus.as_ref()?.count)).collect()
}

#[test]
fn the_smallest_wins_among_offers_of_equal_or_unknown_price() {
    for price in [None, Some(2.0)] {
        scenario(async |sim| {
            let sizes = [("a", 8, 8, 64), ("b", 1, 32, 64), ("c", 1, 16, 128), ("d", 1, 16, 64)];
            sell(
                sim,
                "a",
                sizes.map(|(name, gpus, cpus, gib)| sized(name, gpus, cpus, gib, price)),
            );
            let pools = fleet(json!({ "w": { "gpu": "H100", "from": [{ "cloud": "a" }] } }));
            assert_eq!(landed(&sim.run(&pools, Up).await), ["a d z1"]);
            let market = Market::fetch(&pools.clouds, &sim.runtime(), Freshness::Cached).await;
            let offers = market.offers(Rules::default()).offers;
            assert_eq!(offers.iter().map(|it| &*it.name).collect::<String>(), "dcba");
        });
    }
}

#[test]
fn size_decides_between_entries_only_where_price_does() {
    for (prefer, winner) in [(json!({}), "a big z1"), (json!({ "prefer": "cheapest" }), "b one z1")]
    {
        scenario(async |sim| {
            sell(sim, "a", [sized("big", 8, 8, 8, Some(1.0)), sized("dear", 1, 8, 8, Some(2.0))]);
            sell(sim, "b", [sized("one", 1, 8, 8, Some(1.0))]);
            let keys = json!({ "gpu": "H100", "from": [{ "cloud": "a" }, { "cloud": "b" }] });
            assert_eq!(landed(&sim.run(&pool_with(&keys, prefer), Up).await), [winner]);
        });
    }
}

#[test]
fn the_gpus_of_a_named_type_are_looked_up_once_and_then_come_from_the_ledger() {
    scenario(async |sim| {
        sell(sim, "a", [offer("plain", "z1", 1.0).with("H100", 8)]);
        let up = sim.run(&fleet(json!({ "w": { "count": 2 } })), Up).await;
        assert_eq!(gpus(&up.status), [Some(8); 2]);
        assert_eq!(gpus(&status(sim).await), [Some(8); 2]);
        assert_eq!(gpus(&pass(sim).await.status), [Some(8); 2]);
        assert_eq!(sim.calls("a", "catalogue"), 1);
    });
}

#[test]
fn a_catalogue_that_fails_holds_up_no_purchase_and_a_later_pass_learns_the_gpus() {
    scenario(async |sim| {
        sell(sim, "a", [offer("plain", "z1", 1.0).with("H100", 8)]);
        sim.cloud("a").refusals.insert("catalogue".into(), ErrorKind::Unknown);
        let up = sim.run(&fleet(json!({ "w": {} })), Up).await;
        assert_eq!((up.verdict, gpus(&up.status)), (Verdict::Done, vec![None]));
        assert_eq!(sim.calls("a", "catalogue"), 1);
        sim.cloud("a").refusals.clear();
        pass(sim).await;
        assert_eq!(gpus(&status(sim).await), [Some(8)]);
    });
}

#[test]
fn a_catalogue_that_never_answers_is_not_waited_for() {
    scenario(async |sim| {
        sell(sim, "a", [offer("plain", "z1", 1.0)]);
        sim.cloud("a").hanging.insert("catalogue".into());
        let began = sim.clock.now();
        assert_eq!(sim.run(&fleet(json!({ "w": {} })), Up).await.verdict, Verdict::Done);
        assert!(sim.calls("a", "catalogue") == 1 && sim.clock.now() - began < HOUR / 60);
    });
}
