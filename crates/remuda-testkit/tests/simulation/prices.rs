//! Prices that change under a fleet, and those of its disks and addresses.

use remuda_core::spec::Fleet;
use remuda_testkit::sim::limited;

use super::*;

fn dollars(dollars: f64) -> Option<Money> {
    Money::from_dollars(dollars)
}

/// The same fleet with these keys on cloud `a`.
fn stating(fleet: Fleet, keys: Value) -> Fleet {
    let mut cloud = json!({ "kind": "sim", "site": "a" });
    cloud.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    limited(fleet, &json!({ "clouds": { "a": cloud } }))
}

fn budgeted(pool: Value, budget: Value) -> Fleet {
    limited(fleet(json!({ "w": pool })), &json!({ "budget": budget }))
}

/// The type and the hourly price of each row of `cost`.
async fn rows(sim: &Sim) -> Vec<String> {
    let row = |it: remuda_engine::Spend| {
        let price = it.hourly_price.map_or("unknown".into(), |price| price.to_string());
        format!("{} {price}", it.machine_type.unwrap())
    };
    cost(sim).await.spend.into_iter().map(row).collect()
}

#[test]
fn a_corrected_price_counts_from_then_on_wherever_it_is_stated() {
    let on_placement = |price: u32| {
        let from = json!([{ "cloud": "a", "type": "plain", "price": price }]);
        budgeted(json!({ "count": 2, "from": from }), json!({ "total": 120 }))
    };
    let plain = || budgeted(json!({ "count": 2 }), json!({ "total": 120 }));
    let on_type = |price| stating(plain(), json!({ "types": { "plain": { "price": price } } }));
    let on_cloud = |price| stating(plain(), json!({ "price": price }));
    for at in [&on_placement as &dyn Fn(u32) -> Fleet, &on_type, &on_cloud] {
        scenario(async |sim| {
            sim.run(&at(1), Up).await;
            let machines = ids(sim, "machine");
            sleep(HOUR * 10).await;
            let status = sim.run(&at(5), Up).await.status;
            assert_eq!(
                (status.hourly_cost, status.nodes[0].hourly_price),
                (dollars(10.0), dollars(5.0))
            );
            assert_about(status.spent, 20.0);
            sleep(HOUR * 9).await;
            assert_about(pass(sim).await.status.spent, 110.0);
            assert_eq!(ids(sim, "machine"), machines);
            sleep(HOUR).await;
            assert!(pass(sim).await.expired.is_some());
            assert_about(cost(sim).await.total, 120.0);
            assert_eq!(rows(sim).await, ["plain $1.00", "plain $5.00"]);
        });
    }
}

#[test]
fn a_corrected_price_is_in_the_hourly_budget() {
    scenario(async |sim| {
        let pools = |count: u32, price: u32| {
            let from = json!([{ "cloud": "a", "type": "plain", "price": price }]);
            budgeted(json!({ "count": count, "from": from }), json!({ "hourly": 10 }))
        };
        sim.run(&pools(2, 1), Up).await;
        assert!(objection(sim, &pools(3, 4)).await.contains("which costs $12.00 an hour"));
        sim.run(&pools(3, 4), Up).await;
        assert_eq!(ids(sim, "machine").len(), 2);
    });
}

#[test]
fn a_price_that_is_no_longer_stated_gives_way_to_the_clouds() {
    scenario(async |sim| {
        sell(sim, "a", [offer("plain", "z1", 7.0)]);
        let pools = fleet(json!({ "w": {} }));
        sim.run(&stating(pools.clone(), json!({ "price": 1 })), Up).await;
        sleep(HOUR * 10).await;
        let status = sim.run(&pools, Up).await.status;
        assert_eq!(status.hourly_cost, dollars(7.0));
        assert_about(status.spent, 10.0);
    });
}

fn resize(sim: &Sim, machine: &str, machine_type: &str) {
    sim.cloud("a").edit(machine).resource.machine_type = Some(machine_type.into());
}

#[test]
fn a_machine_that_is_resized_in_the_console_counts_at_its_new_price_while_it_runs() {
    scenario(async |sim| {
        sell(sim, "a", [offer("plain", "z1", 1.0), offer("huge", "z1", 20.0)]);
        let pools = budgeted(json!({ "count": 2 }), json!({ "total": 500 }));
        sim.run(&pools, Up).await;
        let machine = ids(sim, "machine").remove(0);
        sleep(HOUR * 10).await;
        sim.cloud("a").stop(&machine);
        pass(sim).await;
        sleep(HOUR * 5).await;
        resize(sim, &machine, "huge");
        assert_eq!(pass(sim).await.status.hourly_cost, dollars(1.0));
        sleep(HOUR * 5).await;
        assert_eq!(sim.run(&pools, Up).await.status.hourly_cost, dollars(21.0));
        sleep(HOUR * 10).await;
        resize(sim, &machine, "plain");
        let status = pass(sim).await.status;
        assert_eq!(status.hourly_cost, dollars(2.0));
        assert_about(status.spent, 30.0 + 10.0 + 200.0);
        assert_eq!(rows(sim).await, ["huge $20.00", "plain $1.00"]);
    });
}

#[test]
fn a_resize_before_the_first_listing_counts_too() {
    scenario(async |sim| {
        sell(sim, "a", [offer("plain", "z1", 1.0), offer("huge", "z1", 20.0)]);
        let pools = budgeted(json!({}), json!({ "total": 500 }));
        let resize_at_once = async {
            while ids(sim, "machine").is_empty() {
                sleep(Duration::from_millis(1)).await;
            }
            resize(sim, &ids(sim, "machine")[0], "huge");
        };
        tokio::join!(sim.run(&pools, Up), resize_at_once);
        assert_eq!(sim.run(&pools, Up).await.status.hourly_cost, dollars(20.0));
    });
}

#[test]
fn a_resize_to_a_type_with_no_price_keeps_the_old_one_counting_and_says_so_once() {
    scenario(async |sim| {
        sell(sim, "a", [offer("plain", "z1", 3.0)]);
        let pools = budgeted(json!({}), json!({ "total": 500 }));
        sim.run(&pools, Up).await;
        resize(sim, &ids(sim, "machine")[0], "odd");
        for _ in 0..2 {
            assert_eq!(pass(sim).await.status.hourly_cost, dollars(3.0));
        }
        assert_eq!(sim.log().matches("no price is known for odd on a").count(), 1);
        let pools = stating(pools, json!({ "types": { "odd": { "price": 9 } } }));
        assert_eq!(sim.run(&pools, Up).await.status.hourly_cost, dollars(9.0));
    });
}

/// A machine at $4 an hour, a kept volume at $2, another at $1, and an address at $0.50.
fn equipped(count: u32, budget: Value) -> Fleet {
    let volumes =
        json!([{ "name": "data", "size": 200, "keep": true }, { "name": "tmp", "size": 100 }]);
    let pool = json!({ "count": count, "volumes": volumes, "public_ip": "static" });
    stating(budgeted(pool, budget), json!({ "price": 4, "disk_price": 7.3, "address_price": 0.5 }))
}

#[test]
fn disks_and_addresses_count_and_go_on_counting_while_their_machine_is_stopped() {
    for makes_volumes in [false, true] {
        scenario(async |sim| {
            sim.cloud("a").makes_volumes = makes_volumes;
            let status = sim.run(&equipped(1, json!({ "total": 110 })), Up).await.status;
            assert_eq!(status.hourly_cost, dollars(7.5));
            sleep(HOUR * 10).await;
            let status = perform(sim, Task::Stop { nodes: names(&["w"]) }).await.status;
            assert_eq!(status.hourly_cost, dollars(3.5));
            sleep(HOUR * 9).await;
            assert_about(pass(sim).await.status.spent, 75.0 + 31.5);
            sleep(HOUR).await;
            assert!(pass(sim).await.expired.is_some());
            let expected = [
                "plain $4.00",
                "volume data 200GB $2.00",
                "volume tmp 100GB $1.00",
                "address $0.50",
            ];
            assert_eq!(rows(sim).await, expected);
        });
    }
}

#[test]
fn the_disk_that_a_machine_boots_from_counts_from_the_start_and_a_grown_one_from_then_on() {
    scenario(async |sim| {
        sim.run(&stating(fleet(json!({ "w": {} })), json!({ "price": 1, "disk_price": 7.3 })), Up)
            .await;
        let disk = ids(sim, "disk").remove(0);
        for (gb, hourly, spent) in [(100, 2.0, 20.0), (300, 4.0, 40.0), (300, 4.0, 80.0)] {
            sleep(HOUR * 10).await;
            sim.cloud("a").edit(&disk).resource.size = Some(gb);
            let status = pass(sim).await.status;
            assert_eq!(status.hourly_cost, dollars(hourly));
            assert_about(status.spent, spent);
        }
    });
}

#[test]
fn a_kept_volume_costs_after_down_and_the_next_budget_pays_only_from_its_own_start() {
    scenario(async |sim| {
        let pools = equipped(1, json!({ "total": 100 }));
        sim.run(&pools, Up).await;
        sleep(HOUR * 10).await;
        sim.run(&pools, Down).await;
        sleep(HOUR * 100).await;
        assert_about(cost(sim).await.total, 75.0 + 200.0);
        let kept = json!(sim.session(&pools, Down).await.unwrap().status().kept[0]);
        assert_eq!((&kept["hourly_cost"], &kept["volume"]["size_gb"]), (&json!(2.0), &json!(200)));
        sim.run(&pools, Up).await;
        sleep(HOUR * 10).await;
        assert_about(pass(sim).await.status.spent, 75.0);
    });
}

#[test]
fn the_hourly_budget_leaves_room_for_disks_and_addresses_and_counts_a_kept_one_once() {
    scenario(async |sim| {
        let told = objection(sim, &equipped(2, json!({ "hourly": 14 }))).await;
        assert!(told.contains("which costs $15.00 an hour with its disks and addresses"), "{told}");
        sim.run(&equipped(2, json!({ "hourly": 14 })), Up).await;
        assert_eq!(ids(sim, "machine").len(), 1);

        let pools = equipped(2, json!({ "hourly": 15 }));
        sim.run(&pools, Up).await;
        sim.run(&pools, Down).await;
        assert_eq!(sim.plan(&pools, Up, None).await.unwrap().hourly_cost, dollars(15.0));
        assert_eq!(sim.run(&pools, Up).await.verdict, Verdict::Done);

        // There is room for a second machine, and none for its volume.
        let (pools, old) = (equipped(2, json!({ "hourly": 19.5 })), ids(sim, "machine"));
        let task = Task::Replace { nodes: names(&["w-0"]) };
        assert!(sim.plan(&pools, Up, Some(&task)).await.unwrap().nodes[0].deletes_first.is_some());
        let replace = |mut session: Session| (session.set_task(&task).unwrap(), session).1;
        let report = sim.apply(Goal::new(pools, Up), Fault::None, replace).await.unwrap();
        assert!(report.verdict == Verdict::Done && ids(sim, "machine") != old);
    });
}

#[test]
fn disks_and_addresses_with_no_price_are_said_to_be_left_out_and_refuse_nothing() {
    scenario(async |sim| {
        let pools =
            stating(equipped(2, json!({ "hourly": 8, "total": 99 })), json!({ "price": 4 }));
        let left_out =
            json!([{ "cloud": "a", "item": "disk" }, { "cloud": "a", "item": "address" }]);
        assert_eq!(json!(sim.plan(&pools, Up, None).await.unwrap())["left_out"], left_out);
        let report = sim.run(&pools, Up).await;
        assert_eq!((report.verdict, report.status.hourly_cost), (Verdict::Done, dollars(8.0)));
        assert_eq!(json!(pass(sim).await.status)["left_out"], left_out);
        assert_eq!(sim.log().matches("the budget leaves out disks on `a`").count(), 1);
        assert_eq!(sim.calls("a", "catalogue"), 0);
        assert!(!cost(sim).await.complete);
    });
}

#[test]
fn a_budget_has_the_clouds_own_prices_of_disks_and_addresses_before_it_buys() {
    scenario(async |sim| {
        sim.cloud("a").rates = dollars(0.01).zip(dollars(0.5));
        let pools =
            |cap: u32| stating(equipped(2, json!({ "hourly": cap })), json!({ "price": 4 }));
        assert!(objection(sim, &pools(14)).await.contains("which costs $15.00 an hour"));
        sim.run(&pools(14), Up).await;
        assert_eq!(ids(sim, "machine").len(), 1);
        assert_eq!(sim.run(&pools(15), Up).await.status.hourly_cost, dollars(15.0));

        // The size of an image's own disk shows only later.
        for disk in ids(sim, "disk") {
            sim.cloud("a").edit(&disk).resource.size = Some(100);
        }
        let fetched = sim.calls("a", "catalogue");
        for _ in 0..2 {
            let status = pass(sim).await.status;
            assert_eq!((status.hourly_cost, status.left_out), (dollars(17.0), vec![]));
            assert_eq!(sim.calls("a", "catalogue"), fetched + 1);
        }
    });
}
