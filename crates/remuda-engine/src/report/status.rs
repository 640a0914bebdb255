//! A fleet's nodes and resources, as the clouds last showed them.

use std::collections::BTreeMap;

use remuda_core::driver::{CloudError, ErrorKind, GpuUsage, Lifetime, Status};
use remuda_core::market::{Gpus, Money, Offer};
use remuda_core::spec::Slot;
use remuda_core::state::{Aim, Node, PowerState, Record, RecordId, Shape, ShapeId, StopCause};
use remuda_core::{Owner, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::holding::{concern, holding, orphans, why_left};
use super::json::{optional_time, unreachable};
use super::{Holding, LeftOut, Limit, Time, Unreachable, holding, readiness};
use crate::market::CandidateRef;
use crate::model::RunState;
use crate::plan::View;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FleetStatus {
    pub fleet: String,
    pub owner: Owner,
    pub nodes: Vec<NodeStatus>,
    /// When its `ttl` ends.
    #[serde(with = "optional_time")]
    #[schemars(with = "Option<Time>")]
    pub expires_at: Option<Timestamp>,
    /// The limit that comes first, or that has been passed.
    #[serde(default)]
    pub limit: Option<Limit>,
    /// Of all that may be billed now. `None` if a machine's price is unknown.
    pub hourly_cost: Option<Money>,
    /// Estimated, since the fleet was last down, on what has a known price.
    pub spent: Money,
    /// The disks and addresses that both leave out, for want of a price.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<LeftOut>,
    /// What outlives its node: marked `keep`, which `down` leaves, or spared until `down`.
    pub kept: Vec<Holding>,
    /// Unwanted or unconfirmed, and perhaps billed.
    pub leftovers: Vec<Holding>,
    /// Clouds that the answer depends on and that could not be asked, with the reasons.
    #[serde(default, with = "unreachable", skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<Unreachable>")]
    pub unreachable: Vec<(String, CloudError)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeStatus {
    pub name: String,
    pub pool: String,
    pub index: u32,
    pub cloud: String,
    #[serde(rename = "type")]
    pub machine_type: Option<String>,
    #[serde(skip)]
    pub image: Option<String>,
    pub zone: Option<String>,
    pub spot: bool,
    /// Where an offer, the cloud's `types` or a catalogue that was fetched anyway tells.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpus: Option<Gpus>,
    /// The readings of each GPU, from the node's health check.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gpu_usage: Vec<GpuUsage>,
    pub hourly_price: Option<Money>,
    pub id: Option<String>,
    pub state: NodeState,
    /// Why it is not ready, or what it still lacks of its pool's spec.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// For a node that is stopped, or on its way there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped_by: Option<StopCause>,
    /// Whether it is stopped, and still billed in full.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub billed_while_stopped: bool,
    pub public_ip: Option<String>,
    pub private_ip: Option<String>,
    /// While it is `waiting`, when its reservation begins.
    #[serde(with = "optional_time")]
    #[schemars(with = "Option<Time>")]
    pub starts_at: Option<Timestamp>,
    /// When its reservation or its timer ends, or its time for debugging.
    #[serde(with = "optional_time")]
    #[schemars(with = "Option<Time>")]
    pub ends_at: Option<Timestamp>,
    /// What its cloud has charged for it so far, in the account's currency.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub charged: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum NodeState {
    /// No machine has been made for it yet.
    Pending,
    /// For a reservation to begin.
    Waiting,
    Starting,
    Ready,
    /// It runs, but an address or a volume of it is missing.
    Degraded,
    /// It was ready, and fails its checks or its update.
    Unhealthy,
    /// It is being changed in place.
    Updating,
    Stopping,
    Stopped,
    Failed,
    /// It failed, and is kept for debugging.
    Kept,
    /// The cloud no longer has its machine.
    Gone,
    Deleting,
    /// The cloud could not be asked, its listing may be lagging, or the node has not answered yet.
    Unknown,
}

impl NodeState {
    /// Whether the node has been ready, and its machine runs.
    pub fn is_at_work(self) -> bool {
        matches!(self, Self::Ready | Self::Degraded | Self::Unhealthy | Self::Updating)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Waiting => "waiting",
            Self::Kept => "kept",
            Self::Starting => "starting",
            Self::Ready => "ready",
            Self::Degraded => "degraded",
            Self::Unhealthy => "unhealthy",
            Self::Updating => "updating",
            Self::Stopping => "stopping",
            Self::Stopped => "stopped",
            Self::Failed => "failed",
            Self::Gone => "gone",
            Self::Deleting => "deleting",
            Self::Unknown => "unknown",
        }
    }
}

impl FleetStatus {
    pub(crate) fn of(state: &RunState, now: Timestamp) -> Self {
        let view = View::new(state, now);
        let mut gpus = BTreeMap::new();
        let nodes = state.stored.nodes.iter();
        let mut nodes: Vec<_> =
            nodes.map(|(slot, node)| node_status(&view, slot, node, &mut gpus)).collect();
        let mut kept = Vec::new();
        let mut leftovers = Vec::new();
        let mut deleting = Vec::new();
        for (&id, record) in state.stored.records.iter().filter(|(id, _)| !view.is_gone(**id)) {
            if record.to_delete || record.id.is_none() {
                leftovers.push(holding(
                    state,
                    record,
                    concern(state, id, record),
                    why_left(state, id, record),
                ));
            } else if record.lifetime == Lifetime::Kept || record.is_spared {
                kept.push(holding::kept_or_spared(&view, id, record));
            }
            if let (true, Some(slot)) =
                (record.to_delete && state.is_machine(record), record.key.place.slot())
            {
                deleting.push(machine_status(state, slot, Some((id, record)), NodeState::Deleting));
            }
        }
        nodes.extend(deleting);
        leftovers.extend(orphans(state));
        let clouds = state.stored.clouds.iter().filter(|(_, binding)| binding.in_use);
        let unreachable = clouds.filter_map(|(name, _)| {
            Some((name.clone(), state.observed.cloud_failure(name)?.clone()))
        });
        Self {
            fleet: state.desired.fleet_name().to_owned(),
            owner: state.owner,
            nodes,
            expires_at: state.expiry().filter(|_| state.desired.aim() == Aim::Up),
            limit: Limit::first(&view),
            hourly_cost: view.billed_prices().sum(),
            spent: state.stored.spent(now),
            left_out: LeftOut::now(&view),
            kept,
            leftovers,
            unreachable: unreachable.collect(),
        }
    }
}

fn node_status(
    view: &View,
    slot: &Slot,
    node: &Node,
    gpus: &mut BTreeMap<ShapeId, Option<Gpus>>,
) -> NodeStatus {
    let state = view.state;
    let machine = view.records_in(slot).find(|(_, r)| !r.to_delete && state.is_machine(r));
    let fitting = view.node(slot, node);
    let starts_at = fitting.as_ref().and_then(|node| node.starts_at()).filter(|at| *at > view.now);
    let mut reason = None;
    let power = node.power;
    let node_state = match machine {
        None if starts_at.is_some() => NodeState::Waiting,
        None if node.quarantine.is_some() => NodeState::Gone,
        None if node.ready_at.is_some() => NodeState::Gone,
        None => NodeState::Pending,
        Some((_, record)) if !state.is_refreshed(&record.key.cloud) => NodeState::Unknown,
        Some((_, Record { id: None, .. })) => NodeState::Pending,
        Some((id, _)) if view.is_gone(id) => NodeState::Gone,
        Some(_) if node.quarantine.is_some() => NodeState::Kept,
        Some((id, _)) => {
            let observation =
                state.observed.observation(id).filter(|observation| observation.missing.is_none());
            match observation
                .and_then(|observation| observation.resource.as_ref())
                .map(|r| &r.status)
            {
                None => NodeState::Unknown,
                Some(Status::Active) if node.ready_at.is_some() => {
                    let node_state;
                    (node_state, reason) = fitting
                        .as_ref()
                        .map_or((NodeState::Ready, None), |node| readiness::of(view, node));
                    node_state
                }
                Some(Status::Pending) if matches!(power, Some(PowerState::Stopping(_))) => {
                    NodeState::Stopping
                }
                Some(Status::Active | Status::Pending) => NodeState::Starting,
                Some(Status::Stopping) => NodeState::Stopping,
                Some(Status::Stopped) => {
                    let given_up = state.attempts.slot(slot).and_then(|it| it.given_up.clone());
                    reason = given_up.or_else(|| {
                        let why = state.observed.resource(id)?.ended_by.as_ref()?;
                        (why.kind == ErrorKind::Capacity).then(|| why.message.clone())
                    });
                    NodeState::Stopped
                }
                Some(Status::Failed(error)) => {
                    reason = Some(format!("its machine failed: {error}"));
                    NodeState::Failed
                }
                Some(Status::Unknown(error)) => {
                    reason = Some(error.message.clone());
                    NodeState::Unknown
                }
                Some(Status::Deleting) => NodeState::Deleting,
                Some(Status::Gone) => NodeState::Gone,
            }
        }
    };
    let mut status = machine_status(state, slot, machine, node_state);
    status.reason = reason;
    if let Some(attempts) = state.attempts.slot(slot).filter(|_| node_state.is_at_work()) {
        status.gpu_usage.clone_from(&attempts.checks.gpu_usage);
    }
    if matches!(node_state, NodeState::Stopping | NodeState::Stopped) && node.ready_at.is_some() {
        status.stopped_by = Some(match power {
            Some(
                PowerState::Stopping(cause)
                | PowerState::Stopped(cause)
                | PowerState::Starting(cause),
            ) => cause,
            _ => StopCause::Outside,
        });
    }
    if let Some(shape) = state.stored.shapes.get(&node.shape) {
        status.cloud.clone_from(&shape.placement.cloud);
        status.machine_type = status.machine_type.or_else(|| shape.machine_type().map(Into::into));
        status.spot = shape.placement.is_spot();
        status.gpus = gpus.entry(node.shape).or_insert_with(|| gpus_of(state, shape, node)).clone();
    }
    let shared = node
        .quarantine
        .iter()
        .flat_map(|quarantine| &quarantine.uses)
        .filter_map(|id| state.observed.resource(*id));
    let parts = fitting.iter().flat_map(|node| node.parts().filter_map(|part| node.resource(part)));
    let ends = parts.chain(shared).filter_map(|resource| resource.ends_at);
    status.ends_at = ends.chain(node.quarantine.as_ref().map(|quarantine| quarantine.until)).min();
    status.starts_at = starts_at;
    let (public, private) = view.addresses(slot);
    (status.public_ip, status.private_ip) = (public.map(Into::into), private.map(Into::into));
    status
}

pub fn most_gpus(state: &RunState, pool: &str) -> Option<u32> {
    let pool = state.desired.pools.get(pool)?;
    let counts = pool.candidates.iter().map(|candidate| {
        let CandidateRef { option, offer } = pool.candidate_ref(candidate);
        let gpus = match offer {
            Some(offer) => offer.gpus.clone(),
            // A type without GPUs cannot be told from one that the catalogue lacks.
            None => Some(gpus_of(state, state.stored.shapes.get(&option.shape)?, &Node::new(0))?),
        };
        Some(gpus.map_or(0, |it| it.count))
    });
    counts.collect::<Option<Vec<_>>>()?.into_iter().max()
}

fn gpus_of(state: &RunState, shape: &Shape, node: &Node) -> Option<Gpus> {
    let client = state.desired.clients.get(&shape.placement.cloud);
    let named = client.and_then(|client| client.driver.market()?.named(&shape.placement));
    let (name, cloud) =
        (named.or(shape.machine_type()).unwrap_or_default(), &shape.placement.cloud);
    let stored = || Some(Offer { gpus: node.hardware.clone()?.gpus, ..Offer::named(name) });
    let listed = || {
        let catalogue = state.catalogue(cloud);
        catalogue.offers().iter().find(|offer| offer.name.eq_ignore_ascii_case(name)).cloned()
    };
    let known = shape.offer.clone().or_else(stored).or_else(listed);
    let mut offer = known.unwrap_or_else(|| Offer::named(name));
    client.into_iter().for_each(|client| client.spec.correct(&mut offer));
    offer.gpus
}

fn machine_status(
    state: &RunState,
    slot: &Slot,
    machine: Option<(RecordId, &Record)>,
    node_state: NodeState,
) -> NodeStatus {
    let record = machine.map(|(_, record)| record);
    let resource = machine.and_then(|(id, _)| state.observed.resource(id));
    let purchase = record.and_then(|record| state.stored.purchase_of(record));
    let shape = purchase.and_then(|purchase| state.stored.shapes.get(&purchase.shape));
    NodeStatus {
        name: slot.to_string(),
        pool: slot.pool.to_string(),
        index: slot.index,
        cloud: record.map(|record| record.key.cloud.to_string()).unwrap_or_default(),
        machine_type: resource.and_then(|resource| resource.machine_type.clone()),
        image: resource.and_then(|resource| resource.image.clone()),
        zone: record.and_then(|record| record.zone.clone()),
        spot: shape.is_some_and(|shape| shape.placement.is_spot()),
        gpus: None,
        gpu_usage: Vec::new(),
        hourly_price: record.and_then(|record| state.stored.machine_meter(record)?.price),
        id: record.and_then(|record| record.id.clone()),
        state: node_state,
        public_ip: record.and_then(|record| record.public_ip.clone()),
        private_ip: record.and_then(|record| record.private_ip.clone()),
        charged: None,
        reason: None,
        stopped_by: None,
        billed_while_stopped: resource
            .is_some_and(|it| it.status == Status::Stopped && it.is_billed_stopped),
        starts_at: None,
        ends_at: None,
    }
}
