//! Pauses that double with each failure.

use std::time::Duration;

/// The pause stops doubling after this many failures, even if it is still short of `longest`.
const MOST_DOUBLINGS: u32 = 16;

/// An exponential backoff. The caller counts the failures, since some callers store that count.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
}

impl Backoff {
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest }
    }

    /// `first`, doubled so many times, and no more than `longest`.
    pub fn pause(self, doublings: u32) -> Duration {
        self.first.saturating_mul(1 << doublings.min(MOST_DOUBLINGS)).min(self.longest)
    }

    /// The pause, less up to a quarter as `jitter` goes from 0 to 1, so that callers which failed
    /// together do not try again together.
    pub fn jittered(self, doublings: u32, jitter: f64) -> Duration {
        self.pause(doublings).mul_f64(1.0 - jitter / 4.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_doubles_up_to_the_longest_and_jitter_only_shortens_it() {
        let backoff = Backoff::new(Duration::from_secs(4), Duration::from_secs(20));
        assert_eq!([0, 1, 2, 3, u32::MAX].map(|n| backoff.pause(n).as_secs()), [4, 8, 16, 20, 20]);
        assert_eq!([0.0, 1.0].map(|jitter| backoff.jittered(9, jitter).as_secs()), [20, 15]);
    }
}
