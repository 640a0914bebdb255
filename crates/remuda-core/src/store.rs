//! The contract between the engine and the ledger.

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;

use crate::driver::Keys;
use crate::spec::Fleet;
use crate::state::{Change, FleetState, Goal};
use crate::{Event, Owner, Timestamp};

/// A lock that has not been renewed for this long can be taken over.
pub const LOCK_EXPIRES: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("another process has taken over this fleet")]
    LockLost,
    /// The database cannot be reached, and the same call may work later.
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Failed(String),
}

/// One fleet as the ledger has it.
#[derive(Debug, Default)]
pub struct Snapshot {
    /// The fleet's goal. `None` if the ledger has never had this fleet.
    pub goal: Option<Goal>,
    pub state: FleetState,
    /// Rises with every commit.
    pub version: i64,
}

impl Snapshot {
    /// The stored goal, with each cloud's settings as they last reached its account, or as `newer`
    /// has them.
    pub fn goal_with(&self, newer: Option<&Fleet>) -> Option<Goal> {
        let mut goal = self.goal.clone()?;
        for (name, cloud) in &mut goal.fleet.clouds {
            let bound = self.state.clouds.get(name).map(|binding| &binding.cloud);
            if let Some(settings) = newer.and_then(|fleet| fleet.clouds.get(name)).or(bound) {
                cloud.clone_from(settings);
            }
        }
        Some(goal)
    }
}

/// One fleet's part of a ledger. Each write is atomic, and on disk when it returns.
#[async_trait]
pub trait Store: Send {
    fn owner(&self) -> Owner;

    async fn load(&mut self) -> Result<Snapshot, StoreError>;

    /// The goal and the version as [`load`](Self::load) gives them, without a large fleet's rows.
    async fn load_goal(&mut self) -> Result<(Option<Goal>, i64), StoreError> {
        self.load().await.map(|snapshot| (snapshot.goal, snapshot.version))
    }

    /// Stores `goal`, unless the stored one has changed since the last load, renewal or swap: then
    /// it returns false. A store that has lost the lock is refused.
    async fn swap_goal(&mut self, goal: &Goal) -> Result<bool, StoreError>;

    /// Locks the fleet, and so becomes its one writer, unless a live process has the lock. The
    /// fleet must have a goal.
    async fn try_lock(&mut self, now: Timestamp) -> Result<bool, StoreError>;

    /// Whether this store has locked the fleet, and has not released it since.
    fn has_lock(&self) -> bool {
        false
    }

    /// Renews the lock, and returns the goal if it was set since the last load or renewal.
    async fn renew(&mut self, now: Timestamp) -> Result<Option<Goal>, StoreError>;

    /// Writes changes and events atomically, and only while this store has the lock.
    async fn commit(&mut self, changes: &[Change], events: &[Event]) -> Result<(), StoreError>;

    /// Fails if nothing may be created, because the ledger's remaining space is needed for
    /// teardowns.
    fn check_room(&self) -> Result<(), StoreError> {
        Ok(())
    }

    async fn release(&mut self);

    /// The public half of the fleet's SSH key, which is made on first use.
    async fn public_key(&mut self) -> Result<String, StoreError>;

    /// Where the files for logging in to a machine are. `machine` must be safe as a file's name.
    fn keys(&self, _machine: &str) -> Option<Keys> {
        None
    }

    /// Forgets the host keys of all machines but these. Only the lock holder calls it.
    fn retain_pins(&mut self, _machines: &BTreeSet<String>) {}
}
