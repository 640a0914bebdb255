//! A goal, worked out as far as it can be without a call: drivers opened and blueprints drawn.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use remuda_core::Choices;
use remuda_core::driver::{
    Blueprint, Capabilities, Connector, Driver, Feature, Order, Part, ResourceKind,
};
use remuda_core::spec::{Boot, Slot};
use remuda_core::spec::{Cloud, Placement, Pool, Problem};
use remuda_core::state::{FleetState, Goal, Shape, ShapeId};

use super::pool::{DesiredPool, LaunchConfig};
use super::sign_in::SignIns;

/// One cloud, ready for calls.
#[derive(Clone)]
pub struct CloudClient {
    pub spec: Cloud,
    pub driver: Arc<dyn Driver>,
    pub capabilities: &'static Capabilities,
    pub settle: Duration,
    pub sign_ins: SignIns,
}

impl CloudClient {
    /// `remembered` are the choices of the fleet's binding.
    pub fn open(
        name: &str,
        spec: &Cloud,
        remembered: &[Choices],
        connector: &dyn Connector,
    ) -> Result<Self, Problem> {
        let (driver, sign_ins) = SignIns::open(spec, remembered, connector)
            .map_err(|problem| problem.under(name).under("clouds"))?;
        let capabilities = driver.capabilities();
        let settle = spec.settle.map_or(capabilities.settle, |settle| settle.duration());
        Ok(Self { spec: spec.clone(), driver, capabilities, settle, sign_ins })
    }

    /// A placement as a shape has it.
    pub fn drift_fields(&self, placement: &Placement) -> Placement {
        Placement { price: None, ..self.driver.drift_fields(placement) }
    }

    /// Whether Remuda can change a pool's nodes here while they run.
    pub fn can_update(&self, pool: &Pool) -> bool {
        self.driver.access().is_some_and(|access| access.can_update(pool))
    }

    /// The account as the ledger stores it, given the driver's name for it.
    pub fn qualify(&self, account: &str) -> String {
        format!("{} {account}", self.spec.kind)
    }

    pub fn unqualify<'a>(&self, stored: &'a str) -> &'a str {
        stored.split_once(' ').map_or(stored, |(_, account)| account)
    }
}

#[derive(Clone)]
pub struct Desired {
    pub goal: Goal,
    /// The goal's clouds, and those that only the ledger still names.
    pub clients: BTreeMap<String, CloudClient>,
    /// Empty on the way down, so that a teardown depends on nothing in the pools being valid.
    pub pools: BTreeMap<String, Box<DesiredPool>>,
    /// The clouds that have no site, and why. Nothing on them is called, removed or forgotten.
    pub unopened: BTreeMap<String, Problem>,
}

impl Desired {
    /// Adds the goal's shapes to `stored`. A fault stays with its cloud or its pool, since the
    /// limits and the rest of the fleet must not depend on it.
    pub fn compile(goal: Goal, stored: &mut FleetState, connector: &dyn Connector) -> Self {
        let mut specs: BTreeMap<_, _> =
            stored.clouds.iter().map(|(name, binding)| (name, &binding.cloud)).collect();
        specs.extend(&goal.fleet.clouds);
        let (mut clients, mut unopened) = (BTreeMap::new(), BTreeMap::new());
        for (name, spec) in specs {
            let remembered = stored.clouds.get(name).map_or(&[][..], |binding| &binding.choices);
            match CloudClient::open(name, spec, remembered, connector) {
                Ok(client) => _ = clients.insert(name.clone(), client),
                Err(problem) => _ = unopened.insert(name.clone(), problem),
            }
        }
        let mut desired = Self { goal, clients, pools: BTreeMap::new(), unopened };
        if !desired.goal.aim.is_down() {
            desired.pools = (desired.goal.fleet.pools.iter())
                .map(|(name, spec)| {
                    let pool =
                        DesiredPool::compile(&desired, name, spec, stored).unwrap_or_else(|it| {
                            DesiredPool::unusable(&desired, name, spec, stored, it)
                        });
                    (name.clone(), Box::new(pool))
                })
                .collect();
        }
        desired
    }

    /// Why each unusable pool is so.
    pub fn faults(&self) -> impl Iterator<Item = &Problem> {
        self.pools.values().filter_map(|pool| pool.fault.as_ref())
    }

    /// Whether a user could ask for this goal as it is. A teardown does what it can.
    pub fn check(&self) -> Result<(), Problem> {
        let unopened = self.unopened.values().filter(|_| !self.goal.aim.is_down());
        unopened.chain(self.faults()).next().cloned().map_or(Ok(()), Err)
    }

    /// The blueprint of a node whose shape the goal no longer asks for, so that the node is still
    /// looked after. Should its driver not draw it any more, its machine alone stands for it.
    pub fn config_of_shape(
        &self,
        slot: &Slot,
        id: ShapeId,
        stored: &FleetState,
    ) -> Option<LaunchConfig> {
        let shape = stored.shapes.get(&id)?;
        let cloud = &shape.placement.cloud;
        let client = self.clients.get(cloud)?;
        let machine_kind = client.capabilities.kinds.iter().find(|kind| kind.machine)?.name;
        let pool = self.goal.fleet.pools.get(&slot.pool);
        // A shape lacks the keys that may change under a node, such as a lease's `renew`.
        let mut written = pool.into_iter().flat_map(|pool| {
            let has_spot = client.capabilities.supports(Feature::Spot);
            pool.from.iter().flat_map(move |written| pool.settle_spot(written, has_spot))
        });
        let written = written.find(|it| client.drift_fields(it) == shape.placement);
        let placement = written.as_ref().unwrap_or(&shape.placement);
        let narrowed = client.driver.market().zip(shape.offer.as_ref());
        let narrowed = narrowed.map(|(market, offer)| market.narrow(placement, offer));
        let build_config = |pool: &Pool| {
            client
                .driver
                .blueprint(&Order {
                    fleet: self.fleet_name(),
                    pool_name: &slot.pool,
                    pool: &shape.applied_to(pool),
                    position: 0,
                    placement: narrowed.as_ref().unwrap_or(placement),
                    boot: &Boot::default(),
                })
                .ok()
        };
        let bare = || {
            let mut records = stored.records.values().filter(|it| it.key.cloud == *cloud);
            let machine = records.find(|it| it.kind == machine_kind)?;
            Some(Blueprint::from_iter([Part::new(&machine.key.part, machine_kind, &())]))
        };
        let blueprint = pool
            .and_then(|pool| build_config(pool))
            .or_else(|| build_config(&Pool::bare()))
            .or_else(bare)?;
        Some(LaunchConfig {
            cloud: cloud.clone(),
            option: None,
            offer: shape.offer.clone(),
            shape: id,
            machine: Arc::clone(blueprint.parts.iter().find(|part| part.kind == machine_kind)?),
            blueprint,
            name_prefix: String::new(),
            candidate: None,
        })
    }

    pub fn fleet_name(&self) -> &str {
        &self.goal.fleet.name
    }

    pub fn kind(&self, cloud: &str, kind: &str) -> Option<&'static ResourceKind> {
        self.clients.get(cloud)?.capabilities.kind(kind)
    }
}

pub fn intern_shape(stored: &mut FleetState, shape: Shape) -> ShapeId {
    if let Some((id, _)) = stored.shapes.iter().find(|(_, known)| **known == shape) {
        return *id;
    }
    let id = stored.shapes.keys().next_back().map_or(0, |last| last + 1);
    stored.shapes.insert(id, shape);
    id
}
