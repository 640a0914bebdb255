//! Which fleets have something to enforce, going by the ledger alone.

use remuda_core::driver::Lifetime;
use remuda_core::spec::Fleet;
use remuda_core::state::{Aim, Record};
use remuda_core::store::{Snapshot, Store, StoreError};
use remuda_ledger::{Keeper, KeeperKind, Overview};

use crate::Control;

/// Whether a fleet has a limit that needs a running process to enforce it.
pub fn has_limit(fleet: &Fleet) -> bool {
    fleet.ttl.is_some()
        || fleet.budget.total.is_some()
        || fleet.pools.values().any(|pool| fleet.idle_limit(pool).is_some())
}

pub fn needs_keeper(snapshot: &Snapshot, overview: &Overview) -> bool {
    let Snapshot { goal: Some(goal), state, .. } = snapshot else { return false };
    let is_limited = goal.aim == Aim::Up
        && has_limit(&goal.fleet)
        && state.records.values().any(|record| record.lifetime != Lifetime::Kept);
    // A quarantined node has a time limit of its own.
    let has_quarantined_node =
        goal.aim == Aim::Up && state.nodes.values().any(|it| it.quarantine.is_some());
    overview.run.is_some()
        || overview.has_jobs
        || is_limited
        || has_quarantined_node
        || has_unfinished_teardown(snapshot)
}

/// Whether something that is not wanted may still exist.
pub fn has_unfinished_teardown(Snapshot { goal, state, .. }: &Snapshot) -> bool {
    let aim = goal.as_ref().map_or(Aim::Down, |goal| goal.aim);
    let is_unwanted = |record: &Record| match aim {
        Aim::Up | Aim::Hold => record.to_delete,
        Aim::Down => record.to_delete || record.lifetime != Lifetime::Kept,
        Aim::Purge => true,
    };
    // A cloud that has no records is in use until a listing has shown that nothing is left.
    let mut in_use = state.clouds.iter().filter(|(_, binding)| binding.in_use);
    let is_unconfirmed = |cloud: &String| state.records.values().all(|it| it.key.cloud != *cloud);
    state.records.values().any(is_unwanted) || in_use.any(|(cloud, _)| is_unconfirmed(cloud))
}

impl Control {
    pub async fn needs_keeper(&self, fleet: &str) -> bool {
        self.fleets_needing_keepers(Some(fleet)).await.is_ok_and(|fleets| !fleets.is_empty())
    }

    /// The running keepers that make it needless for a command to start one. The systemd unit's is
    /// not among them: it lacks the environment that brought the fleet up.
    pub async fn keepers_of(&self, fleet: &str) -> Vec<Keeper> {
        let mut keepers = self.ledger.keepers().await.unwrap_or_default();
        keepers.retain(|it| {
            it.is_running && (it.kind == KeeperKind::Server || it.fleet.as_deref() == Some(fleet))
        });
        keepers
    }

    /// Whether any running process moves the fleet's jobs on.
    pub async fn has_keeper(&self, fleet: &str) -> bool {
        let keepers = self.ledger.keepers().await.unwrap_or_default();
        keepers.iter().any(|it| it.is_running && it.kind != KeeperKind::Command && it.covers(fleet))
    }

    /// The fleets that need a keeper, among all or only this one.
    pub async fn fleets_needing_keepers(
        &self,
        fleet: Option<&str>,
    ) -> Result<Vec<String>, StoreError> {
        let mut needing = Vec::new();
        for overview in self.ledger.overview(fleet).await? {
            if needs_keeper(&self.ledger.fleet(&overview.name).load().await?, &overview) {
                needing.push(overview.name);
            }
        }
        Ok(needing)
    }
}
