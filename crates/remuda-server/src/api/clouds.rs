//! The routes about clouds: their offers, leases and orphans, and what has been spent on them.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Path, Query, RawQuery};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::future::join_all;
use remuda_core::driver::{CloudError, Document, Lease, Lookup, Unlisted};
use remuda_core::market::{Count, GpuRequest, Memory, Money, Needs};
use remuda_core::spec::Cloud;
use remuda_core::spec::checks::check_name;
use remuda_core::store::{Snapshot, Store};
use remuda_engine::{
    Cost, Freshness, LeaseStatus, Leases, Market, Offers, Orphans, Rules, bounded, with_retries,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::fleets::FleetFilter;
use super::paging::Page;
use super::wire::{CloudSummary, Clouds, Paged, Problem, ProxyPath};
use super::{Reply, State};
use crate::{Shared, sweep};

#[derive(Deserialize, JsonSchema)]
pub struct CloudFilter {
    /// Only this cloud.
    cloud: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct OfferFilter {
    /// Only these GPUs, such as `H100:8` or `24GB+`.
    gpu: Option<GpuRequest>,
    /// Only this many CPUs, such as `8+`.
    cpus: Option<Count>,
    /// Only this much memory, such as `64GB+`.
    memory: Option<Memory>,
    /// Only up to this many US dollars an hour.
    max_price: Option<Money>,
}

/// All configured clouds, or only the one that is named.
fn chosen(shared: &Shared, name: Option<&str>) -> Result<BTreeMap<String, Cloud>, Problem> {
    let mut clouds = shared.clouds().map_err(Problem::internal)?;
    let Some(name) = name else { return Ok(clouds) };
    let only = clouds.remove_entry(name).map(|entry| BTreeMap::from([entry]));
    only.ok_or_else(|| Problem::unknown("cloud", name, clouds.keys().map(String::as_str)))
}

pub async fn list(shared: State, Query(page): Query<Page>) -> Reply<Paged<Clouds>> {
    let mut clouds = Vec::new();
    for (name, cloud) in chosen(&shared, None)? {
        let driver = shared.caching_runtime.connector.open(&cloud).map_err(Problem::internal)?;
        let paths = driver
            .proxy()
            .iter()
            .flat_map(|proxy| proxy.paths())
            .map(|listed| ProxyPath {
                path: listed.path.to_owned(),
                parameters: listed.parameters.iter().map(|&name| name.to_owned()).collect(),
            })
            .collect();
        let region = cloud.options.get("region").and_then(|it| it.as_str()).map(Into::into);
        let billed = driver.capabilities().billed;
        clouds.push(CloudSummary { name, kind: cloud.kind, region, billed, proxy: paths });
    }
    let next = page.cut(&mut clouds)?;
    Ok(Json(Paged { list: Clouds { clouds }, next }))
}

/// Proxies a catalogue request. No header is forwarded in either direction.
pub async fn proxy(
    shared: State,
    Path((name, path)): Path<(String, String)>,
    RawQuery(query): RawQuery,
) -> Result<Response, Problem> {
    let cloud = &chosen(&shared, Some(&name))?[&name];
    let driver = shared.caching_runtime.connector.open(cloud).map_err(Problem::internal)?;
    let refusal = |status, cause: String| {
        Problem::new(status, cause).hint("GET /v1/clouds lists what is let through")
    };
    let unlisted =
        || refusal(StatusCode::NOT_FOUND, format!("that is not a catalogue of `{name}`"));
    let proxy = driver.proxy().ok_or_else(unlisted)?;
    let lookup = Lookup::validate(proxy.paths(), &path, &query.unwrap_or_default()).map_err(
        |why| match why {
            Unlisted::Path => unlisted(),
            Unlisted::Parameter(name) => {
                refusal(StatusCode::BAD_REQUEST, format!("this catalogue takes no `{name}`"))
            }
        },
    )?;
    // XML can hold scripts.
    let inert = [(header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'")];
    Ok(match bounded(proxy.browse(&lookup)).await? {
        Document::Json(json) => (inert, Json(json)).into_response(),
        Document::Xml(xml) => {
            (inert, [(header::CONTENT_TYPE, "application/xml")], xml).into_response()
        }
    })
}

pub async fn offers(
    shared: State,
    Query(page): Query<Page>,
    Query(CloudFilter { cloud }): Query<CloudFilter>,
    Query(OfferFilter { gpu, cpus, memory, max_price }): Query<OfferFilter>,
) -> Reply<Paged<Offers>> {
    let clouds = chosen(&shared, cloud.as_deref())?;
    let market = Market::fetch(&clouds, &shared.caching_runtime, Freshness::Cached).await;
    let needs = Needs { gpu: gpu.as_ref(), cpus, memory };
    let mut list = market.offers(Rules { needs, max_price, ..Rules::default() });
    let next = page.cut(&mut list.offers)?;
    Ok(Json(Paged { list, next }))
}

pub async fn leases(
    shared: State,
    Query(page): Query<Page>,
    Query(CloudFilter { cloud }): Query<CloudFilter>,
) -> Reply<Paged<Leases>> {
    let clouds = chosen(&shared, cloud.as_deref())?;
    let answers = join_all(clouds.values().map(|cloud| leases_of(&shared, cloud))).await;
    let mut list = Leases::default();
    for (cloud, answer) in clouds.keys().zip(answers) {
        let leases = answer?.unwrap_or_else(|error| {
            list.unreachable.push((cloud.clone(), error));
            Vec::new()
        });
        for lease in leases {
            let snapshot =
                match lease.resource.mark.as_ref().filter(|it| check_name(&it.fleet).is_ok()) {
                    Some(mark) => shared.ledger.fleet(&mark.fleet).load().await?,
                    None => Snapshot::default(),
                };
            list.leases.push(LeaseStatus::of(cloud, &lease, &snapshot.state));
        }
    }
    list.leases.sort_by_key(LeaseStatus::order);
    let next = page.cut(&mut list.leases)?;
    Ok(Json(Paged { list, next }))
}

async fn leases_of(
    shared: &Shared,
    cloud: &Cloud,
) -> Result<Result<Vec<Lease>, CloudError>, Problem> {
    let driver = shared.caching_runtime.connector.open(cloud).map_err(Problem::internal)?;
    Ok(match driver.leases() {
        Some(leases) => {
            with_retries(&*driver, &shared.caching_runtime.clock, || leases.all()).await
        }
        None => Ok(Vec::new()),
    })
}

/// Lists the fleets' spend. `total` covers all pages.
pub async fn cost(
    shared: State,
    Query(page): Query<Page>,
    Query(filter): Query<FleetFilter>,
) -> Reply<Paged<Cost>> {
    let fleets = match filter.checked(&shared).await? {
        Some(fleet) => vec![fleet.to_owned()],
        None => shared.ledger.fleet_names().await?,
    };
    let mut list = Cost::default();
    for fleet in fleets {
        let state = shared.ledger.fleet(&fleet).load().await?.state;
        list.add(&fleet, &state, &shared.caching_runtime).await;
    }
    let next = page.cut(&mut list.spend)?;
    Ok(Json(Paged { list, next }))
}

pub async fn orphans(
    shared: State,
    Query(page): Query<Page>,
    Query(CloudFilter { cloud }): Query<CloudFilter>,
) -> Reply<Paged<Orphans>> {
    let search = sweep::search(&shared, &chosen(&shared, cloud.as_deref())?).await?;
    if cloud.is_none() {
        sweep::raise_alerts(&shared, &search);
    }
    let mut list = search.document(shared.ledger.owner());
    let next = page.cut(&mut list.orphans)?;
    Ok(Json(Paged { list, next }))
}
