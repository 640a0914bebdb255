//! `REMUDA_SEEDS=N` runs that many seeds, and `REMUDA_SEED=S` just that one. With both, N from S on.

use std::sync::atomic::{AtomicU64, Ordering};

use remuda_testkit::sim::DriverBug;
use remuda_testkit::sim::scenario::{commands, play};

fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|number| number.parse().unwrap())
}

#[test]
fn no_seed_leaks_twins_or_touches_what_is_foreign() {
    for_each_seed(500, |seed| play(seed, None).map(drop));
}

#[test]
fn no_seed_loses_a_goal_or_brings_one_back_when_commands_race() {
    for_each_seed(100, commands::race);
}

#[test]
fn no_seed_goes_on_buying_while_nothing_gets_ready() {
    for_each_seed(24, commands::stall);
}

fn for_each_seed(usual_count: u64, play: fn(u64) -> Result<(), String>) {
    let count = variable("REMUDA_SEEDS");
    let seeds = match variable("REMUDA_SEED") {
        Some(first) => first..first + count.unwrap_or(1),
        None => 0..count.unwrap_or(usual_count),
    };
    let next = AtomicU64::new(seeds.start);
    let work = || {
        while let Some(seed) =
            Some(next.fetch_add(1, Ordering::Relaxed)).filter(|seed| seeds.contains(seed))
        {
            let result = std::panic::catch_unwind(|| play(seed));
            if let Err(scenario) = result.unwrap_or_else(|_| Err(format!("seed {seed} panicked"))) {
                next.store(seeds.end, Ordering::Relaxed);
                panic!("{scenario}\nrepeat it with REMUDA_SEED={seed}");
            }
        }
    };
    // Transcripts are named after their thread.
    let name = std::thread::current().name().unwrap_or_default().to_owned();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            std::thread::Builder::new().name(name.clone()).spawn_scoped(scope, work).unwrap();
        }
    });
}

#[test]
fn a_seed_plays_the_same_every_time() {
    for seed in 0..5 {
        assert_eq!(play(seed, None), play(seed, None));
    }
}

#[test]
fn a_careless_driver_is_caught() {
    use DriverBug::*;
    for driver_bug in [OmitsTheMark, TakesAFailedListingForEmpty, DeletesAllThatIsAttached] {
        let seed = (0..200).find(|seed| play(*seed, Some(driver_bug)).is_err());
        let seed = seed.unwrap_or_else(|| panic!("{driver_bug:?} went unnoticed"));
        assert!(play(seed, None).is_ok(), "seed {seed} fails with a careful driver too");
    }
}
