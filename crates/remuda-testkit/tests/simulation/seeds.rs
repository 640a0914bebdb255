//! `REMUDA_SEEDS=N` runs that many seeds, and `REMUDA_SEED=S` just that one. With both, N from S on.

use std::sync::atomic::{AtomicU64, Ordering};

use remuda_testkit::sim::Carelessness;
use remuda_testkit::sim::story::play;

fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|number| number.parse().unwrap())
}

#[test]
fn no_seed_leaks_twins_or_touches_what_is_foreign() {
    let count = variable("REMUDA_SEEDS");
    let seeds = match variable("REMUDA_SEED") {
        Some(first) => first..first + count.unwrap_or(1),
        None => 0..count.unwrap_or(500),
    };
    let next = AtomicU64::new(seeds.start);
    let work = || {
        while let Some(seed) =
            Some(next.fetch_add(1, Ordering::Relaxed)).filter(|seed| seeds.contains(seed))
        {
            let result = std::panic::catch_unwind(|| play(seed, None));
            if let Err(story) = result.unwrap_or_else(|_| Err(format!("seed {seed} panicked"))) {
                next.store(seeds.end, Ordering::Relaxed);
                panic!("{story}\nrepeat it with REMUDA_SEED={seed}");
            }
        }
    };
    std::thread::scope(|scope| {
        (0..std::thread::available_parallelism().unwrap().get())
            .for_each(|_| _ = scope.spawn(work));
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
    use Carelessness::*;
    for careless in [OmitsTheMark, TakesAFailedListingForEmpty, DeletesAllThatIsAttached] {
        let seed = (0..200).find(|seed| play(*seed, Some(careless)).is_err());
        let seed = seed.unwrap_or_else(|| panic!("{careless:?} went unnoticed"));
        assert!(play(seed, None).is_ok(), "seed {seed} fails with a careful driver too");
    }
}
