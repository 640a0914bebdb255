//! The routes that read fleets and their nodes.

use std::str::FromStr;

use axum::Json;
use axum::extract::{Path, Query};
use remuda_control::sort_key;
use remuda_core::spec::checks::check_name;
use remuda_engine::{FleetStatus, NodeState, NodeStatus, RunKind, Silent, Time};
use schemars::JsonSchema;
use serde::Deserialize;

use super::paging::Page;
use super::wire::{
    Alert, Alerts, FleetNode, FleetSummary, Fleets, Nodes, Paged, Problem, SpendPoint, Spending,
    Volumes,
};
use super::{Reply, State};
use crate::Shared;
use crate::status_cache::FleetEntry;

#[derive(Deserialize, JsonSchema)]
pub struct FleetFilter {
    /// Only this fleet's.
    pub fleet: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct NodeFilter {
    /// Only this pool's.
    pool: Option<String>,
    /// Only those in this state, such as `ready`.
    #[schemars(with = "Option<String>")]
    state: Option<NodeState>,
}

/// Where a page of nodes has ended: a fleet, and a [`sort_key`] in it.
struct NodeCursor(String, (String, u32, String, String));

impl NodeCursor {
    fn write((fleet, node): &(&str, &NodeStatus)) -> String {
        let (pool, index, name, going) = sort_key(node);
        format!("{fleet}~{pool}~{index}~{name}~{going}")
    }
}

impl FromStr for NodeCursor {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let parts: Vec<_> = text.splitn(5, '~').map(str::to_owned).collect();
        let [fleet, pool, index, name, going] = parts.try_into().map_err(drop)?;
        Ok(Self(fleet, (pool, index.parse().map_err(drop)?, name, going)))
    }
}

impl Shared {
    pub(super) async fn fleet_entry(&self, fleet: &str) -> Result<FleetEntry, Problem> {
        if check_name(fleet).is_ok()
            && let Some(entry) = self.status_cache.read(Some(fleet)).await?.pop()
        {
            return Ok(entry);
        }
        let known = self.ledger.fleet_names().await?;
        Err(Problem::unknown("recorded fleet", fleet, known.iter().map(String::as_str)))
    }
}

impl FleetFilter {
    /// Refuses a fleet that the ledger does not have.
    pub async fn checked(&self, shared: &Shared) -> Result<Option<&str>, Problem> {
        if let Some(fleet) = &self.fleet {
            shared.fleet_entry(fleet).await?;
        }
        Ok(self.fleet.as_deref())
    }
}

pub async fn list(shared: State, Query(page): Query<Page>) -> Reply<Paged<Fleets>> {
    let entries = shared.status_cache.read(None).await?;
    let rest = entries.iter().filter(|entry| Some(entry.name()) > page.after.as_deref());
    let (entries, next) = page.take(rest, |entry| entry.name().to_owned())?;
    let fleets = entries.iter().map(|entry| entry.summary(shared.now())).collect();
    Ok(Json(Paged { list: Fleets { fleets }, next }))
}

pub async fn read(shared: State, Path(fleet): Path<String>) -> Reply<FleetSummary> {
    Ok(Json(shared.fleet_entry(&fleet).await?.summary(shared.now())))
}

pub async fn status(shared: State, Path(fleet): Path<String>) -> Reply<FleetStatus> {
    let entry = shared.fleet_entry(&fleet).await?;
    let mut session = shared.control.follow(entry.name()).await?.with_kind(RunKind::Maintain);
    session.refresh(&mut Silent).await;
    session.check_health(&mut Silent).await;
    Ok(Json(session.status_with_charges().await))
}

pub async fn spending(shared: State, Path(fleet): Path<String>) -> Reply<Spending> {
    let (FleetEntry { goal, view, .. }, now) = (shared.fleet_entry(&fleet).await?, shared.now());
    let mut points = view.spending.clone();
    let last = view.spending.last().filter(|_| !view.nodes().is_empty());
    points.extend(last.map(|last| SpendPoint { at: Time(now), spent: view.spent(now), ..*last }));
    let expires_at = view.status.as_ref().and_then(|status| status.expires_at).map(Time);
    Ok(Json(Spending { points, budget: goal.budget, expires_at }))
}

pub async fn volumes(
    shared: State,
    Path(fleet): Path<String>,
    Query(page): Query<Page>,
) -> Reply<Paged<Volumes>> {
    let mut volumes = shared.fleet_entry(&fleet).await?.view.kept().to_vec();
    volumes.retain(|kept| kept.volume.is_some());
    let next = page.cut(&mut volumes)?;
    Ok(Json(Paged { list: Volumes { volumes }, next }))
}

pub async fn node(shared: State, Path((fleet, name)): Path<(String, String)>) -> Reply<FleetNode> {
    let entry = shared.fleet_entry(&fleet).await?;
    let nodes = entry.view.nodes();
    match nodes.iter().find(|node| node.name == name) {
        Some(node) => Ok(Json(FleetNode { fleet, node: node.clone() })),
        None => Err(Problem::unknown("node", &name, nodes.iter().map(|node| node.name.as_str()))),
    }
}

pub async fn nodes_of_one(
    shared: State,
    Path(fleet): Path<String>,
    Query(page): Query<Page>,
    Query(filter): Query<NodeFilter>,
) -> Reply<Paged<Nodes>> {
    nodes(&[shared.fleet_entry(&fleet).await?], &page, &filter)
}

pub async fn nodes_of_all(
    shared: State,
    Query(page): Query<Page>,
    Query(filter): Query<NodeFilter>,
) -> Reply<Paged<Nodes>> {
    nodes(&shared.status_cache.read(None).await?, &page, &filter)
}

fn nodes(entries: &[FleetEntry], page: &Page, filter: &NodeFilter) -> Reply<Paged<Nodes>> {
    let cursor = page.cursor::<NodeCursor>()?;
    let cursor = cursor.as_ref().map(|NodeCursor(fleet, (pool, index, name, going))| {
        (fleet.as_str(), (pool.as_str(), *index, name.as_str(), going.as_str()))
    });
    let rest = entries.iter().flat_map(|entry| {
        let nodes = entry.view.nodes();
        let shown = nodes.partition_point(|node| Some((entry.name(), sort_key(node))) <= cursor);
        nodes[shown..].iter().map(|node| (entry.name(), node))
    });
    let wanted = rest.filter(|(_, node)| {
        filter.pool.as_ref().is_none_or(|pool| *pool == node.pool)
            && filter.state.is_none_or(|state| state == node.state)
    });
    let (nodes, next) = page.take(wanted, NodeCursor::write)?;
    let owned = |(fleet, node): (&str, &NodeStatus)| FleetNode {
        fleet: fleet.to_owned(),
        node: node.clone(),
    };
    Ok(Json(Paged { list: Nodes { nodes: nodes.into_iter().map(owned).collect() }, next }))
}

pub async fn alerts(shared: State, Query(page): Query<Page>) -> Reply<Paged<Alerts>> {
    let (entries, gone) = match shared.status_cache.read(None).await {
        Err(error) if error.is_gone() => (shared.status_cache.cached(), Some(error)),
        entries => (entries?, None),
    };
    let mut alerts = shared.alerts(&entries);
    alerts.extend(gone.as_ref().map(Alert::about_ledger));
    let mut alerts = Vec::from_iter(alerts);
    let next = page.cut(&mut alerts)?;
    Ok(Json(Paged { list: Alerts { alerts }, next }))
}
