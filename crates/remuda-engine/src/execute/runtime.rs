//! What a run takes from its surroundings: drivers, time, randomness and secrets.

use std::sync::Arc;
use std::time::Duration;

use remuda_core::Clock;
use remuda_core::driver::Connector;
use remuda_core::state::{Aim, Goal};

use super::Work;
use crate::model::CheckedGoal;

/// What the engine takes from its surroundings. A simulation replaces all of it.
#[derive(Clone)]
pub struct Runtime {
    pub connector: Arc<dyn Connector>,
    pub clock: Clock,
    /// Gives the seed of each run's tokens and jitter.
    pub entropy: Arc<dyn Fn() -> u64 + Send + Sync>,
    /// How often the lock holder checks for a new goal, and a waiting command tries the lock.
    pub heartbeat: Duration,
    /// The workdirs and jobs of the fleets, if they can have any.
    pub work: Option<Arc<dyn Work>>,
}

impl Runtime {
    pub fn new(connector: Arc<dyn Connector>) -> Self {
        // The standard library keys each of these from the system's random numbers.
        let entropy = || std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
        let heartbeat = Duration::from_millis(200);
        Self {
            connector,
            clock: Clock::system(),
            entropy: Arc::new(entropy),
            heartbeat,
            work: None,
        }
    }

    /// This runtime with a clock that never goes back. A run's deadlines are timestamps, so setting
    /// the clock back would stall it.
    pub(crate) fn for_one_run(self) -> Self {
        let began = tokio::time::Instant::now();
        Self { clock: self.clock.never_going_back(move || began.elapsed()), ..self }
    }
}

/// Finds out which pools have a secret in a file that cannot be read.
pub fn check_secrets(goal: Goal) -> CheckedGoal {
    let to_fill = goal.fleet.pools.iter().filter(|(_, it)| goal.aim == Aim::Up && it.count > 0);
    let problems = to_fill.filter_map(|(name, pool)| {
        let problem = pool.check_secret_files().err()?;
        Some((name.clone(), problem.under(name.as_str()).under("pools")))
    });
    CheckedGoal { unreadable_secrets: problems.collect(), goal }
}
