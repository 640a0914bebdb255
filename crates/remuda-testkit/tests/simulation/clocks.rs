//! A computer whose clock is wrong for a while.

use remuda_core::spec::Fleet;
use remuda_testkit::sim::{FaultRates, limited};

use super::*;

/// One machine at $10 an hour.
fn limited_to(limits: Value) -> Fleet {
    let from = json!([{ "cloud": "a", "type": "x", "price": 10 }]);
    limited(fleet(json!({ "w": { "from": from } })), &limits)
}

async fn up_a_day_ahead(sim: &Sim, fleet: &Fleet) {
    sim.computer.set_clock_ahead(24);
    sim.run(fleet, Up).await;
    sim.computer.set_clock_ahead(0);
}

#[test]
fn a_clock_that_was_ahead_during_up_hides_no_spend() {
    for hours in [5, 30] {
        scenario(async |sim| {
            up_a_day_ahead(sim, &limited_to(json!({ "budget": { "total": hours * 10 + 30 } })))
                .await;
            sleep(HOUR * hours).await;
            assert_about(status(sim).await.spent, f64::from(hours * 10));
            assert_about(cost(sim).await.total, f64::from(hours * 10));
            assert_eq!(pass(sim).await.expired, None);
            sleep(HOUR * 3).await;
            assert!(pass(sim).await.expired.is_some() && sim.ours().is_empty());
        });
    }
}

#[test]
fn a_clock_that_was_ahead_during_up_does_not_put_off_the_ttl() {
    scenario(async |sim| {
        up_a_day_ahead(sim, &limited_to(json!({ "ttl": "2h" }))).await;
        sleep(HOUR * 2 + SETTLE).await;
        assert!(pass(sim).await.expired.is_some() && sim.ours().is_empty());
    });
}

#[test]
fn after_a_reboot_the_limits_count_from_the_first_pass_that_finds_times_in_the_future() {
    scenario(async |sim| {
        up_a_day_ahead(sim, &limited_to(json!({ "ttl": "6h" }))).await;
        sim.computer.reboot();
        pass(sim).await;
        sleep(HOUR * 5).await;
        assert_about(pass(sim).await.status.spent, 50.0);
        sleep(HOUR + SETTLE).await;
        assert!(pass(sim).await.expired.is_some());
        assert_eq!(sim.log().matches("clock").count(), 1);
    });
}

#[test]
fn a_clock_that_is_behind_for_a_pass_neither_ends_the_fleet_nor_adds_to_its_spend() {
    for (reboots, hours) in [(false, -24), (true, -24), (true, -2), (true, -400_000)] {
        scenario(async |sim| {
            let pools = limited_to(json!({ "ttl": "12h", "budget": { "total": 200 } }));
            let end = sim.run(&pools, Up).await.status.expires_at;
            sleep(HOUR * 5).await;
            if reboots {
                sim.computer.reboot();
            }
            sim.computer.set_clock_ahead(hours);
            pass(sim).await;
            sleep(HOUR).await;
            sim.computer.set_clock_ahead(0);
            let report = pass(sim).await;
            assert_eq!((report.expired, report.status.expires_at), (None, end));
            assert_about(report.status.spent, 60.0);
        });
    }
}

#[test]
fn a_boot_whose_clock_is_behind_does_not_end_the_fleet_on_the_next_boot() {
    for hours in [-24, -400_000] {
        scenario(async |sim| {
            let pools = limited_to(json!({ "ttl": "12h", "budget": { "total": 200 } }));
            let end = sim.run(&pools, Up).await.status.expires_at;
            for hours in [hours, hours, 0] {
                sleep(HOUR * 2).await;
                sim.computer.reboot();
                sim.computer.set_clock_ahead(hours);
                assert_eq!(pass(sim).await.expired, None);
            }
            let status = status(sim).await;
            assert_eq!(status.expires_at, end);
            assert_about(status.spent, 60.0);
        });
    }
}

#[test]
fn a_clock_that_was_put_right_by_a_reboot_stays_right_through_later_ones() {
    scenario(async |sim| {
        up_a_day_ahead(sim, &limited_to(json!({ "ttl": "29h" }))).await;
        for _ in 0..3 {
            sim.computer.reboot();
            assert_eq!(pass(sim).await.expired, None);
            sleep(HOUR * 10).await;
        }
        sim.computer.reboot();
        assert!(pass(sim).await.expired.is_some());
    });
}

#[test]
fn a_stop_that_was_seen_a_day_ahead_is_not_billed_for_that_day() {
    scenario(async |sim| {
        sim.run(&limited_to(json!({})), Up).await;
        sleep(HOUR * 5).await;
        sim.computer.set_clock_ahead(24);
        perform(sim, Task::Stop { nodes: names(&["w"]) }).await;
        sim.computer.set_clock_ahead(0);
        assert_about(pass(sim).await.status.spent, 50.0);
        sleep(HOUR).await;
        assert_about(pass(sim).await.status.spent, 50.0);
    });
}

#[test]
fn a_fleet_that_came_and_went_a_day_ahead_is_not_charged_to_the_next() {
    scenario(async |sim| {
        let pools = limited_to(json!({ "budget": { "total": 60 } }));
        sim.computer.set_clock_ahead(24);
        sim.run(&pools, Up).await;
        sleep(HOUR * 5).await;
        sim.run(&pools, Down).await;
        sim.computer.set_clock_ahead(0);
        sim.run(&pools, Up).await;
        sleep(HOUR * 3).await;
        assert_about(pass(sim).await.status.spent, 30.0);
    });
}

#[test]
fn a_doubt_from_a_day_ahead_does_not_hold_up_a_teardown() {
    for (write, reboots) in (0..8).flat_map(|write| [(write, false), (write, true)]) {
        scenario(async |sim| {
            let pools = limited_to(json!({}));
            sim.computer.set_clock_ahead(24);
            sim.cloud("a").fault_rates.lost_reply = 0.3;
            sim.run_with(&pools, Up, Fault::CrashAfterWrite(write)).await;
            sim.cloud("a").fault_rates = FaultRates::default();
            sim.computer.set_clock_ahead(0);
            if reboots {
                sim.computer.reboot();
            }
            let began = sim.clock.now();
            assert_eq!(sim.run(&pools, Down).await.verdict, Verdict::Done);
            assert!(sim.clock.now() - began < SETTLE * 5 && sim.ours().is_empty());
        });
    }
}

#[test]
fn a_run_goes_on_when_the_clock_is_set_back_under_it() {
    scenario(async |sim| {
        let (pools, began) = (limited_to(json!({ "ttl": "2h" })), sim.clock.now());
        sim.computer.set_clock_ahead(24);
        let correction = async {
            sleep(Duration::from_secs(5)).await;
            sim.computer.set_clock_ahead(0);
        };
        assert_eq!(tokio::join!(sim.run(&pools, Up), correction).0.verdict, Verdict::Done);
        assert!(sim.clock.now() - began < SETTLE * 2);
        sleep(HOUR * 2 + SETTLE).await;
        assert!(pass(sim).await.expired.is_some());
    });
}

#[test]
fn a_node_that_was_kept_for_debugging_a_day_ahead_goes_on_time() {
    scenario(async |sim| {
        let pool = json!({ "ready": "booted", "setup": "fail", "on_failure": "keep" });
        up_a_day_ahead(sim, &fleet(json!({ "w": pool }))).await;
        sim.computer.reboot();
        sim.reap(Fault::None).await;
        assert_eq!(ids(sim, "machine").len(), 1);
        sleep(HOUR + SETTLE).await;
        sim.reap(Fault::None).await;
        assert_eq!(ids(sim, "machine").len(), 0);
    });
}
