//! The crash sweep: each fault at each mutating call of `up` and of `down`, followed by either.

use std::collections::BTreeMap;

use libtest_mimic::Completion;
use remuda_core::spec::Fleet;
use remuda_core::state::Aim;
use remuda_engine::{NodeState, Verdict};
use serde_json::json;

use super::faults::Fault;
use super::harness::Harness;
use super::{CloudPool, Test};

pub const FAULTS: [(Fault, &str); 6] = [
    (Fault::ErrorBefore, "error_before"),
    (Fault::ErrorAfter, "error_after"),
    (Fault::LostReply, "lost_reply"),
    (Fault::CrashBefore, "crash_before"),
    (Fault::CrashAfter, "crash_after"),
    (Fault::Interrupt, "interrupt"),
];
const AIMS: [(Aim, &str); 2] = [(Aim::Up, "up"), (Aim::Down, "down")];

/// What a run with no fault does, to compare faulty runs with.
pub struct Baseline {
    up_calls: usize,
    down_calls: usize,
    counts: BTreeMap<String, usize>,
}

#[derive(Clone, Copy, Debug)]
struct Series {
    fault: Fault,
    during: Aim,
    then: Aim,
}

/// How many cases of one series a slow lab runs, and what picks them.
struct Sample {
    cases: usize,
    random: fastrand::Rng,
}

impl Sample {
    /// `None` if every case is to run.
    fn of(cloud_pool: &CloudPool, salt: u64) -> Option<Self> {
        let in_all = cloud_pool.sample()?;
        let seed = std::env::var("REMUDA_SEED")
            .map_or(0, |seed| seed.parse().expect("REMUDA_SEED is a number"));
        let mut random = fastrand::Rng::with_seed(seed * 1000 + salt);
        let series_count = all().len();
        Some(Self { cases: (in_all + random.usize(..series_count)) / series_count, random })
    }
}

pub fn all() -> Vec<(String, Test)> {
    let mut tests = Vec::new();
    for (fault, fault_name) in FAULTS {
        for (during, first) in AIMS {
            for (then, second) in AIMS {
                // An interrupt does not change the course of a teardown.
                if (fault, during) != (Fault::Interrupt, Aim::Down) {
                    let series = Series { fault, during, then };
                    let salt = tests.len() as u64;
                    let test = move |cloud_pool: &CloudPool| match Sample::of(cloud_pool, salt) {
                        Some(Sample { cases: 0, .. }) => {
                            Completion::ignored_with("not in this sample")
                        }
                        sample => cloud_pool
                            .run(async |harness| sweep(cloud_pool, harness, series, sample).await),
                    };
                    tests.push((
                        format!("sweep::{fault_name}_in_{first}_then_{second}"),
                        Box::new(test) as Test,
                    ));
                }
            }
        }
    }
    tests
}

async fn sweep(
    cloud_pool: &CloudPool,
    harness: &Harness<'_>,
    series: Series,
    sample: Option<Sample>,
) -> Result<(), super::Skip> {
    let fleet = harness.fleet(json!({}));
    if cloud_pool.baseline.get().is_none() {
        let _ = cloud_pool.baseline.set(baseline(harness, &fleet).await);
    }
    let baseline = cloud_pool.baseline.get().unwrap();
    let calls = if series.during == Aim::Up { baseline.up_calls } else { baseline.down_calls };
    let Some(Sample { cases, mut random }) = sample else {
        // The number of calls varies from run to run, so go on until one has too few.
        let mut call = 1;
        while case(harness, &fleet, baseline, series, call).await || call < calls {
            call += 1;
        }
        println!("{}: {series:?}: {call} cases", cloud_pool.backend.name);
        return Ok(());
    };
    for call in random.choose_multiple(1..=calls, cases) {
        case(harness, &fleet, baseline, series, call).await;
    }
    Ok(())
}

async fn baseline(harness: &Harness<'_>, fleet: &Fleet) -> Baseline {
    let up = harness.command(fleet, Aim::Up, None).await;
    let up_calls = up.mutating_calls;
    harness.machines_of(&up.done("up"), fleet);
    let counts = harness.counts();
    let down = harness.command(fleet, Aim::Down, None).await;
    let down_calls = down.mutating_calls;
    down.done("down");
    harness.assert_empty("with no fault");
    assert!(up_calls > 0 && down_calls > 0);
    Baseline { up_calls, down_calls, counts }
}

/// Returns whether the command got as far as the fault.
async fn case(
    harness: &Harness<'_>,
    fleet: &Fleet,
    baseline: &Baseline,
    series: Series,
    call: usize,
) -> bool {
    if series.during == Aim::Down {
        harness.up(fleet).await;
    }
    let first = harness.command(fleet, series.during, Some((series.fault, call))).await;
    let has_fired = first.mutating_calls >= call;
    let history = format!("{series:?} at call {call}:\n{}", first.log);
    match &first.report {
        Some(report) if series.fault == Fault::Interrupt && has_fired => {
            assert_eq!(report.verdict, Verdict::Interrupted, "{}\n{history}", report.complaint());
            assert!(
                report.status.nodes.iter().all(|node| node.state == NodeState::Ready),
                "{history}"
            );
            if report.status.nodes.is_empty() {
                assert_eq!(harness.counts(), BTreeMap::new(), "{history}");
            }
        }
        // One bad answer is no reason to fail.
        Some(report) => {
            assert_eq!(report.verdict, Verdict::Done, "{}\n{history}", report.complaint());
            let expected =
                if series.during == Aim::Up { &baseline.counts } else { &BTreeMap::new() };
            assert_eq!(&harness.counts(), expected, "{history}");
        }
        None => {}
    }
    let second = harness.command(fleet, series.then, None).await;
    let mut history = format!("{history}then:\n{}", second.log);
    let report = second.done(&history);
    if series.then == Aim::Up {
        assert_eq!(harness.counts(), baseline.counts, "{history}");
        harness.machines_of(&report, fleet);
        let last = harness.command(fleet, Aim::Down, None).await;
        history += &format!("then:\n{}", last.log);
        last.done(&history);
    }
    harness.assert_empty(&history);
    has_fired
}
