//! The search for orphans. A duplicate that appears late is left to a pass over its fleet. The
//! rest, such as the user's copies, are reported.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, PoisonError};

use remuda_core::spec::{Cloud, checks};
use remuda_core::store::{Store, StoreError};
use remuda_engine::{EngineError, Holding, Orphan, Search};

use crate::Shared;
use crate::failure_log::FailureLog;
use crate::status_cache::FleetEntry;
use crate::wire::{Alert, AlertKind};

pub async fn sweep_for_ever(shared: Arc<Shared>) {
    let mut failure_log = FailureLog::new("the search for orphans");
    loop {
        let found = match shared.clouds() {
            Ok(clouds) => search(&shared, &clouds).await.map_err(|error| error.to_string()),
            Err(error) => Err(error.to_string()),
        };
        if let Some(found) = failure_log.record(found) {
            raise_alerts(&shared, &found);
        }
        tokio::time::sleep(shared.settings.sweep_interval).await;
    }
}

/// Searches for orphans. A resource that a recorded create explains is left out, and its fleet gets
/// an early pass.
pub async fn search(
    shared: &Shared,
    clouds: &BTreeMap<String, Cloud>,
) -> Result<Search, EngineError> {
    let Shared { ledger, caching_runtime, .. } = shared;
    let mut fleets = BTreeMap::new();
    if !clouds.is_empty() {
        for name in ledger.fleet_names().await.map_err(StoreError::from)? {
            fleets.insert(name.clone(), ledger.fleet(&name).load().await?.state);
        }
    }
    let mut search = Search::run(clouds, &fleets, None, caching_runtime).await?;
    // The state is reloaded, because creates may have run since it was read.
    let suspects: BTreeSet<_> = search.found.iter().map(|it| it.mark.fleet.clone()).collect();
    for name in suspects.iter().filter(|name| checks::check_name(name).is_ok()) {
        let state = ledger.fleet(name).load().await?.state;
        let recorded: BTreeSet<_> =
            state.records.values().filter_map(|it| it.id.as_ref()).collect();
        let awaited = state.records.values().filter(|record| record.id.is_none());
        let awaited: BTreeSet<_> = awaited.map(|record| record.token).collect();
        let is_recorded = |Orphan { kind, mark, resource, .. }: &mut Orphan| {
            mark.fleet == *name
                && (recorded.contains(&resource.id)
                    || awaited.contains(&mark.token)
                    || state.explains(kind, resource))
        };
        if search.found.extract_if(.., is_recorded).count() > 0 {
            ledger.mark_due(name).await.map_err(StoreError::from)?;
        }
    }
    Ok(search)
}

/// Replaces the sweep's alerts. Other owners' resources raise none, as they are probably live
/// fleets.
pub fn raise_alerts(shared: &Shared, search: &Search) {
    let ours = search.found.iter().filter(|it| it.mark.owner == shared.ledger.owner());
    let orphans = ours.map(|it| {
        Alert::about_holding(
            &it.mark.fleet,
            &Holding::orphan(&it.cloud, it.kind.name, &it.resource.id),
        )
    });
    let unreachable = search.unreachable.iter().map(|(cloud, error)| Alert {
        kind: AlertKind::UnreachableCloud,
        fleet: None,
        cloud: Some(cloud.clone()),
        node: None,
        message: format!("cannot search {cloud} for orphans: {error}"),
        remedy: None,
    });
    let alerts: Vec<_> = orphans.chain(unreachable).collect();
    let mut sweep_alerts = shared.sweep_alerts.lock().unwrap_or_else(PoisonError::into_inner);
    let known: BTreeSet<_> = sweep_alerts.iter().collect();
    for alert in alerts.iter().filter(|alert| !known.contains(alert)) {
        tracing::warn!("{}", alert.message);
    }
    *sweep_alerts = alerts;
}

impl Shared {
    /// The alerts of the ledger, of these fleets and of the last search, the worst first.
    pub(crate) fn alerts(&self, entries: &[FleetEntry]) -> BTreeSet<Alert> {
        let sweep_alerts = self.sweep_alerts.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let ledger = self.ledger.check_file().err().map(|error| Alert::about_ledger(&error));
        entries.iter().flat_map(FleetEntry::alerts).chain(sweep_alerts).chain(ledger).collect()
    }
}
