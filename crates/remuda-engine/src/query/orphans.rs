//! The search of several clouds for what bears a Remuda mark but is not in a ledger.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::{join_all, try_join_all};
use remuda_core::driver::{CloudError, Driver, ListQuery, ResourceKind, Status};
use remuda_core::spec::{Cloud, Fleet, Problem};
use remuda_core::state::FleetState;
use remuda_core::{Clock, Owner};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::apply::Orphan;
use crate::execute::{Runtime, account_of, with_retries};
use crate::report::Unreachable;
use crate::report::json::unreachable;

#[derive(Default)]
pub struct Search {
    /// The orphans, sorted by owner and then by fleet.
    pub found: Vec<Orphan>,
    pub unreachable: Vec<(String, CloudError)>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Orphans {
    /// This ledger's id.
    pub owner: Owner,
    pub orphans: Vec<OrphanRow>,
    #[serde(default, with = "unreachable", skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<Unreachable>")]
    pub unreachable: Vec<(String, CloudError)>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Orphan")]
pub struct OrphanRow {
    pub owner: Owner,
    pub fleet: String,
    pub pool: Option<String>,
    pub cloud: String,
    pub kind: String,
    pub id: String,
    pub keep: bool,
}

impl Search {
    /// Searches all clouds at once. `fleets` has the state of every fleet in the ledger. If two
    /// clouds are one account, an orphan belongs to the one that its pool names in `file`.
    pub async fn run(
        clouds: &BTreeMap<String, Cloud>,
        fleets: &BTreeMap<String, FleetState>,
        file: Option<&Fleet>,
        Runtime { connector, clock, .. }: &Runtime,
    ) -> Result<Self, Problem> {
        let mut searches = Vec::new();
        for (name, cloud) in clouds {
            let driver = connector.open(cloud)?;
            searches.push(async move {
                let account = account_of(&*driver, clock).await?;
                Ok(((&cloud.kind, account), find_orphans(name, &*driver, fleets, clock).await?))
            });
        }
        let (mut found, mut unreachable) = (BTreeMap::new(), Vec::new());
        for (name, result) in clouds.keys().zip(join_all(searches).await) {
            match result {
                Err(error) => unreachable.push((name.clone(), error)),
                Ok((account, orphans)) => {
                    for orphan in orphans {
                        let Orphan { mark, kind, resource, .. } = &orphan;
                        let place = (account.clone(), kind.name, resource.id.clone());
                        let key = (mark.owner, mark.fleet.clone(), place);
                        if found.get(&key).is_none_or(|known| !is_named(file, known)) {
                            found.insert(key, orphan);
                        }
                    }
                }
            }
        }
        Ok(Self { found: found.into_values().collect(), unreachable })
    }

    pub fn document(&self, owner: Owner) -> Orphans {
        let row = |Orphan { cloud, kind, mark, resource, .. }: &Orphan| OrphanRow {
            owner: mark.owner,
            fleet: mark.fleet.clone(),
            pool: mark.pool.clone(),
            cloud: cloud.clone(),
            kind: kind.name.to_owned(),
            id: resource.id.clone(),
            keep: mark.keep,
        };
        let orphans = self.found.iter().map(row).collect();
        Orphans { owner, orphans, unreachable: self.unreachable.clone() }
    }
}

fn is_named(file: Option<&Fleet>, orphan: &Orphan) -> bool {
    let pools = file.into_iter().flat_map(|file| &file.pools);
    let pools = pools.filter(|(name, _)| orphan.mark.pool.as_ref().is_none_or(|it| it == *name));
    pools.flat_map(|(_, pool)| &pool.from).any(|placement| placement.cloud == orphan.cloud)
}

/// The orphans on one cloud. `fleets` has the state of every fleet in the ledger.
pub async fn find_orphans(
    cloud: &str,
    driver: &dyn Driver,
    fleets: &BTreeMap<String, FleetState>,
    clock: &Clock,
) -> Result<Vec<Orphan>, CloudError> {
    let everything = ListQuery::default();
    let kinds = driver.capabilities().kinds;
    let list = |kind: &'static ResourceKind| {
        with_retries(driver, clock, || driver.list(kind.name, &everything))
    };
    let listings = try_join_all(kinds.iter().map(list)).await?;

    let records = || fleets.values().flat_map(|state| state.records.values());
    let recorded_ids: BTreeSet<_> = records().filter_map(|record| record.id.as_deref()).collect();
    // Tokens that explain a resource: of a request with no id yet, or of implicit children.
    let mut recorded_tokens = BTreeSet::new();
    for record in records() {
        recorded_tokens.extend(record.id.is_none().then_some((record.token, record.kind.as_str())));
        let implicit_children =
            driver.capabilities().kind(&record.kind).map(|kind| kind.implicit_children);
        recorded_tokens
            .extend(implicit_children.into_iter().flatten().map(|kind| (record.token, *kind)));
    }

    let mut seen = BTreeSet::new();
    let mut orphans = Vec::new();
    for (kind, resources) in kinds.iter().zip(listings) {
        for resource in resources.into_iter().filter(|resource| resource.status != Status::Gone) {
            let Some(mark) = resource.mark.clone() else { continue };
            let is_recorded = recorded_ids.contains(resource.id.as_str())
                || recorded_tokens.contains(&(mark.token, kind.name));
            if !is_recorded && seen.insert((kind.name, resource.id.clone())) {
                orphans.push(Orphan {
                    cloud: cloud.to_owned(),
                    kind,
                    mark,
                    resource,
                    is_implicit_child: false,
                });
            }
        }
    }
    let implicit_children: BTreeSet<_> = (orphans.iter())
        .flat_map(|orphan| {
            orphan.kind.implicit_children.iter().map(|kind| (orphan.mark.token, *kind))
        })
        .collect();
    for orphan in &mut orphans {
        orphan.is_implicit_child =
            !orphan.mark.keep && implicit_children.contains(&(orphan.mark.token, orphan.kind.name));
    }
    Ok(orphans)
}
