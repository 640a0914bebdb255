//! The limit that `status` shows.

use remuda_core::spec::Fleet;
use remuda_engine::{Limit, LimitKind};
use remuda_testkit::sim::limited;

use super::*;

/// Three machines that cost $10 an hour in all, nearly.
fn limited_to(limits: Value) -> Fleet {
    let from = json!([{ "cloud": "a", "type": "x", "price": 3.333_333 }]);
    limited(fleet(json!({ "w": { "count": 3, "from": from } })), &limits)
}

/// From the ledger alone.
async fn limit(sim: &Sim, fleet: &Fleet) -> Option<Limit> {
    sim.session(fleet, Up).await.unwrap().status().limit
}

#[test]
fn the_limit_that_comes_first_is_shown_with_no_call_and_stays_put() {
    scenario(async |sim| {
        let (pools, began) =
            (limited_to(json!({ "ttl": "8h", "budget": { "total": 50 } })), sim.clock.now());
        assert_eq!(limit(sim, &pools).await, None);
        let status = sim.run(&pools, Up).await.status;
        let (first, calls) = (status.limit.unwrap(), sim.calls("a", ""));
        assert_eq!((first.kind, first.passed), (LimitKind::Total, false));
        assert_eq!((first.at.unwrap() - began).as_secs() / 60, 5 * 60);
        for _ in 0..20 {
            sleep(Duration::from_millis(61_237)).await;
            assert_eq!(limit(sim, &pools).await, Some(first));
        }
        let richer = limited_to(json!({ "ttl": "8h", "budget": { "total": 90 } }));
        let ttl = Limit { kind: LimitKind::Ttl, at: status.expires_at, passed: false };
        assert_eq!((limit(sim, &richer).await, sim.calls("a", "")), (Some(ttl), calls));

        perform(sim, Task::Stop { nodes: names(&["w"]) }).await;
        assert_eq!(limit(sim, &pools).await, Some(ttl));
    });
}

#[test]
fn a_limit_that_has_been_passed_is_shown_until_the_fleet_is_brought_down() {
    scenario(async |sim| {
        let pools = limited_to(json!({ "ttl": "8h", "budget": { "total": 50 } }));
        let at = sim.run(&pools, Up).await.status.expires_at;
        sleep(HOUR * 6).await;
        let total = Limit { kind: LimitKind::Total, at: None, passed: true };
        assert_eq!(limit(sim, &pools).await, Some(total));
        sleep(HOUR * 3).await;
        assert_eq!(
            limit(sim, &pools).await,
            Some(Limit { kind: LimitKind::Ttl, at, passed: true })
        );
        assert_eq!(pass(sim).await.status.limit, None);
    });
}
