//! Fleets that are big enough to work from their last plan.

use std::collections::BTreeMap;

use remuda_core::Event;
use remuda_engine::{Called, Interrupt, Observer, PoolProgress};
use remuda_testkit::sim::FaultRates;
use tokio::sync::watch;

use super::*;

const NODES: usize = 600;

fn big(count: usize) -> remuda_core::spec::Fleet {
    fleet(json!({ "workers": { "count": count, "public_ip": "static", "timeout": "2h" } }))
}

#[test]
fn crashes_in_bad_weather_leave_one_of_everything_and_then_nothing() {
    scenario(async |sim| {
        sim.cloud("a").fault_rates = FaultRates {
            throttled: 0.02,
            error_before: 0.02,
            lost_reply: 0.02,
            slow: 0.01,
            ignored_delete: 0.02,
            lag: Duration::from_secs(2),
            ..FaultRates::default()
        };
        let crash = Fault::CrashAfter(Duration::from_secs(3));
        assert!(sim.run_with(&big(NODES), Up, crash).await.is_none());
        assert_ends(&sim.run(&big(NODES), Up).await, Verdict::Done, "");
        sleep(SETTLE * 2).await;
        assert_ends(&sim.run(&big(NODES), Up).await, Verdict::Done, "");
        assert_eq!([ids(sim, "machine").len(), ids(sim, "address").len()], [NODES; 2]);

        assert!(sim.run_with(&big(NODES), Down, crash).await.is_none());
        assert_ends(&sim.run(&big(NODES), Down).await, Verdict::Done, "");
        assert!(sim.ours().is_empty());
    });
}

#[test]
fn an_interrupt_stops_the_creates_that_wait_for_their_turn() {
    scenario(async |sim| {
        let (began, after) = (sim.clock.now(), Duration::from_secs(3));
        let report = sim.run_with(&big(NODES * 4), Up, Fault::InterruptAfter(after)).await;
        assert_eq!(report.unwrap().verdict, Verdict::Interrupted);
        assert!(sim.ours().is_empty());

        let cloud = sim.cloud("a");
        let mut creates = cloud.calls.iter().filter(|(_, name)| name.starts_with("create"));
        assert!((1..NODES * 4).contains(&cloud.count("create address")));
        assert!(creates.all(|(at, _)| *at <= began + after));
    });
}

/// Counts the plans and the listings since the last create.
#[derive(Default)]
struct WhileBooting {
    plans: u32,
    listings: u32,
}

impl Observer for WhileBooting {
    fn event(&mut self, _: &Event) {}

    fn progress(&mut self, _: &BTreeMap<String, PoolProgress>) {
        self.plans += 1;
    }

    fn called(&mut self, call: &Called<'_>) {
        match call.operation {
            "create" => *self = Self::default(),
            _ => self.listings += 1,
        }
    }
}

#[test]
fn a_poll_that_follows_no_change_needs_no_plan() {
    scenario(async |sim| {
        let fleet = fleet(json!({ "workers": { "count": NODES * 4 } }));
        let session = sim.session(&fleet, Up).await.unwrap();
        sim.store_goal_of(&session).await;
        let (_interrupt, interrupts) = watch::channel(Interrupt::None);
        let mut seen = WhileBooting::default();
        assert_ends(&session.run(interrupts, &mut seen).await, Verdict::Done, "");
        let WhileBooting { plans, listings } = seen;
        assert!(listings >= 4 && plans <= listings + 1, "{plans} plans for {listings} listings");
    });
}
