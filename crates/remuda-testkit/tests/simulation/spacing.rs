//! A cloud that takes only one launch in so many seconds.

use remuda_testkit::sim::LAUNCH_SPACING;

use super::*;

fn spaced(changes: Value) -> remuda_core::spec::Fleet {
    pool_with(&json!({ "count": 30, "timeout": "2m", "from": from(&[("a", "spaced")]) }), changes)
}

/// The time from each launch to the next.
fn gaps(sim: &Sim) -> Vec<Duration> {
    let cloud = sim.cloud("a");
    let launches = cloud.calls.iter().filter(|(_, call)| call == "create machine");
    Vec::from_iter(launches.map(|(at, _)| *at)).windows(2).map(|it| it[1] - it[0]).collect()
}

#[test]
fn launches_are_spaced_and_no_node_times_out_while_it_waits_its_turn() {
    let pools = [
        json!({}),
        json!({ "all_or_nothing": true, "ready": "booted" }),
        json!({ "from": from(&[("a", "spaced"), ("a", "plain")]) }),
    ];
    for changes in pools {
        scenario(async |sim| {
            sim.cloud("a").has_client_tokens = false;
            let report = sim.run(&spaced(changes), Up).await;
            assert_eq!(states(&report), [NodeState::Ready; 30]);
            let gaps = gaps(sim);
            // A launch makes two machines, and the last comes after the `timeout`.
            assert_eq!(gaps.len(), 14);
            // Calls take a varying time to arrive.
            let is_near = |gap: &Duration| gap.abs_diff(LAUNCH_SPACING) < Duration::from_secs(1);
            assert!(gaps.iter().all(is_near), "{gaps:?}");
        });
    }
}

#[test]
fn a_node_that_has_had_its_turn_still_times_out() {
    scenario(async |sim| {
        sim.cloud("a").has_client_tokens = false;
        let report = sim.run(&spaced(json!({ "ready": "booted", "setup": "hang" })), Up).await;
        assert!(report.complaint().contains("not ready after 2m"), "{}", report.complaint());
        let calls = &sim.cloud("a").calls;
        let first = |name| calls.iter().find(|(_, call)| call == name).unwrap().0;
        assert!(first("delete machine") - first("create machine") < Duration::from_secs(130));
    });
}

#[test]
fn launches_that_are_throttled_for_good_end() {
    scenario(async |sim| {
        sim.cloud("a").has_client_tokens = false;
        sim.cloud("a").refusals.insert("create machine".to_owned(), ErrorKind::Throttled(None));
        let report = sim.run(&spaced(json!({})), Up).await;
        assert_ne!(report.verdict, Verdict::Done);
        assert!(
            gaps(sim).iter().sum::<Duration>() < LAUNCH_SPACING * 30 + Duration::from_secs(120)
        );
    });
}
