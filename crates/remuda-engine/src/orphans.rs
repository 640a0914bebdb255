//! Questions to a cloud that belong to no one fleet.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::try_join_all;
use remuda_core::driver::{CloudError, Driver, Query, Resource, ResourceKind, Status};
use remuda_core::state::FleetState;
use remuda_core::{Clock, Mark};

use crate::execute::bounded;
use crate::model::retry::Retry;

/// A resource with a Remuda mark that the ledger does not hold.
#[derive(Clone, Debug)]
pub struct Orphan {
    pub cloud: String,
    pub kind: &'static ResourceKind,
    pub mark: Mark,
    pub resource: Resource,
    /// Whether it goes with another orphan, as a machine's disk does.
    pub is_implicit_child: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recovery {
    Adopt,
    Delete,
}

/// Tries a cloud's credentials, and returns the name of the account that they reach.
pub async fn account_of(driver: &dyn Driver, clock: &Clock) -> Result<String, CloudError> {
    with_retries(driver, clock, || driver.account()).await
}

/// `fleets` has the state of every fleet in the ledger.
pub async fn find_orphans(
    cloud: &str,
    driver: &dyn Driver,
    fleets: &BTreeMap<String, FleetState>,
    clock: &Clock,
) -> Result<Vec<Orphan>, CloudError> {
    let everything = Query::default();
    let kinds = driver.capabilities().kinds;
    let list = |kind: &'static ResourceKind| {
        with_retries(driver, clock, || driver.list(kind.name, &everything))
    };
    let listings = try_join_all(kinds.iter().map(list)).await?;

    let records = || fleets.values().flat_map(|state| state.records.values());
    let held_ids: BTreeSet<_> = records().filter_map(|record| record.id.as_deref()).collect();
    // Tokens that still stand for something: a request with no id yet, or a machine's by-products.
    let mut held_tokens = BTreeSet::new();
    for record in records() {
        held_tokens.extend(record.id.is_none().then_some((record.token, record.kind.as_str())));
        let implicit_children =
            driver.capabilities().kind(&record.kind).map(|kind| kind.implicit_children);
        held_tokens
            .extend(implicit_children.into_iter().flatten().map(|kind| (record.token, *kind)));
    }

    let mut seen = BTreeSet::new();
    let mut orphans = Vec::new();
    for (kind, resources) in kinds.iter().zip(listings) {
        for resource in resources.into_iter().filter(|resource| resource.status != Status::Gone) {
            let Some(mark) = resource.mark.clone() else { continue };
            let is_held = held_ids.contains(resource.id.as_str())
                || held_tokens.contains(&(mark.token, kind.name));
            if !is_held && seen.insert((kind.name, resource.id.clone())) {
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

/// Makes a call that is safe to repeat, a few times if need be.
pub async fn with_retries<T, F: Future<Output = Result<T, CloudError>>>(
    driver: &dyn Driver,
    clock: &Clock,
    call: impl Fn() -> F,
) -> Result<T, CloudError> {
    let mut retry = Retry::default();
    loop {
        let error = match bounded(call()).await {
            Ok(answer) => return Ok(answer),
            Err(error) => error,
        };
        let now = clock.now();
        if !retry.fail(&error, now, driver.capabilities().poll, 0.0)
            || retry.has_had_several_faults()
        {
            return Err(error);
        }
        tokio::time::sleep(retry.not_before - now).await;
    }
}
