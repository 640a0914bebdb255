//! One pool of a goal: its spec, its candidates, and the launch configs built so far.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use remuda_core::driver::{Blueprint, BlueprintRequest, Feature, Part};
use remuda_core::market::{Fabric, Money, Offer};
use remuda_core::spec::{AddressUse, Boot, Pool, Problem};
use remuda_core::state::{FleetState, Node, Shape, ShapeId};

use super::Desired;
use super::desired::intern_shape;
use crate::market::{Candidate, CandidateRef, CatalogueState, PlacementOption};

/// One way to launch a pool's node: a placement option, an offer, and the blueprint for them.
#[derive(Clone)]
pub struct LaunchConfig {
    pub cloud: String,
    /// Its index in the pool's `options`. `None` for a config that only drifted nodes have.
    pub option: Option<usize>,
    pub offer: Option<Offer>,
    pub fabric: Option<Fabric>,
    pub shape: ShapeId,
    pub blueprint: Blueprint,
    pub machine: Arc<Part>,
    pub name_prefix: String,
    /// The candidate that it was built for. Without one, no more machines are bought with it.
    pub candidate: Option<Candidate>,
}

impl LaunchConfig {
    pub fn is_drifted(&self) -> bool {
        self.option.is_none()
    }

    pub fn price(&self) -> Option<Money> {
        self.candidate?.price
    }
}

#[derive(Clone)]
pub struct DesiredPool {
    pub spec: Pool,
    pub options: Vec<PlacementOption>,
    /// What the pool may buy, in the order in which it is tried.
    pub candidates: Vec<Candidate>,
    pub configs: Vec<LaunchConfig>,
    /// Whether each machine needs a create of its own.
    pub differs_by_node: bool,
    pub address_use: AddressUse,
    pub pools_read: Vec<String>,
    /// Why the spec is invalid. The pool then has no placement options: its nodes stay as they are,
    /// and it gets no new ones.
    pub problem: Option<Problem>,
    /// For ready nodes whose shape is not in `configs`: the index of the config that they can be
    /// updated to. The other such shapes get a config in `drifted`.
    updatable: BTreeMap<ShapeId, usize>,
    drifted: Vec<LaunchConfig>,
    fleet: String,
    name: String,
    boot: Boot,
}

impl DesiredPool {
    /// Builds the configs that need no catalogue: for named types, and for offers already in use.
    pub(super) fn compile(
        desired: &Desired,
        name: &str,
        spec: &Pool,
        stored: &mut FleetState,
    ) -> Result<Self, Problem> {
        let fleet = &desired.goal.fleet;
        let in_pool = |problem: Problem| problem.under(name).under("pools");
        let mut pool = Self {
            boot: fleet.sample_boot(name, spec).map_err(in_pool)?,
            differs_by_node: spec.differs_by_node(),
            address_use: spec.address_use(),
            pools_read: spec.pools_read(),
            ..Self::empty(desired, name, spec)
        };
        for (position, written) in spec.from.iter().enumerate() {
            if let Some(problem) = desired.unopened.get(&written.cloud) {
                return Err(problem.clone());
            }
            let missing = || Problem::at("cloud", "no such cloud").under(position).under("from");
            let client = desired.clients.get(&written.cloud).ok_or_else(|| in_pool(missing()))?;
            for placement in spec.settle_spot(written, client.capabilities.supports(Feature::Spot))
            {
                let market = client.driver.market().filter(|_| spec.needs().is_some());
                let shape =
                    intern_shape(stored, Shape::of(fleet, spec, &client.drift_fields(&placement)));
                // An option with an earlier one's shape adds nothing: it would get the same
                // response.
                if pool.options.iter().any(|earlier| earlier.shape == shape) {
                    continue;
                }
                pool.options.push(PlacementOption {
                    position,
                    shape,
                    is_open: market.is_some_and(|market| market.is_open(&placement)),
                    placement,
                    client: client.clone(),
                    catalogue: CatalogueState::NotFetched,
                });
            }
        }
        let own = stored.nodes.iter().filter(|(slot, _)| slot.pool == name);
        let shapes_in_use: BTreeSet<_> = own.map(|(_, node)| node.shape).collect();
        for option in 0..pool.options.len() {
            for (offer, fabric) in pool.variants_in_use(option, &shapes_in_use, stored) {
                pool.build_config(option, offer, fabric, stored)?;
            }
        }
        pool.configs.retain(|config| spec.interconnect.admits(config.fabric.is_some()));
        pool.match_ready_nodes(desired, stored);
        Ok(pool)
    }

    /// A pool that does not compile. Each node gets a config from its own shape, as if drifted.
    pub(super) fn unusable(
        desired: &Desired,
        name: &str,
        spec: &Pool,
        stored: &FleetState,
        problem: Problem,
    ) -> Self {
        let own = stored.nodes.iter().filter(|(slot, _)| slot.pool == name);
        let shapes: BTreeMap<_, _> = own.map(|(slot, node)| (node.shape, slot)).collect();
        let drifted =
            shapes.into_iter().filter_map(|(id, slot)| desired.config_of_shape(slot, id, stored));
        Self {
            drifted: drifted.collect(),
            problem: Some(problem),
            ..Self::empty(desired, name, spec)
        }
    }

    fn empty(desired: &Desired, name: &str, spec: &Pool) -> Self {
        Self {
            spec: spec.clone(),
            options: Vec::new(),
            candidates: Vec::new(),
            configs: Vec::new(),
            differs_by_node: false,
            address_use: AddressUse::default(),
            pools_read: Vec::new(),
            problem: None,
            updatable: BTreeMap::new(),
            drifted: Vec::new(),
            fleet: desired.fleet_name().to_owned(),
            name: name.to_owned(),
            boot: Boot::default(),
        }
    }

    pub fn is_usable(&self) -> bool {
        self.problem.is_none()
    }

    /// Finds a config for each ready node whose shape the pool no longer has.
    fn match_ready_nodes(&mut self, desired: &Desired, stored: &FleetState) {
        let own = stored.nodes.iter().filter(|(slot, _)| slot.pool == self.name);
        let shapes: BTreeMap<_, _> = own
            .filter(|(_, node)| node.ready_at.is_some())
            .map(|(slot, node)| (node.shape, slot))
            .collect();
        for (id, slot) in shapes {
            let Some(shape) = stored.shapes.get(&id).filter(|_| self.config(id).is_none()) else {
                continue;
            };
            let is_reachable = |config: &LaunchConfig| {
                let new = &stored.shapes[&config.shape];
                desired.clients[&config.cloud].can_reshape(&self.spec, shape, new)
            };
            match self.configs.iter().position(is_reachable) {
                Some(index) => _ = self.updatable.insert(id, index),
                None => self.drifted.extend(desired.config_of_shape(slot, id, stored)),
            }
        }
    }

    /// The offers and fabrics of existing nodes that a placement option could have bought. An option
    /// that names its type has no offer, and is always there without a fabric.
    fn variants_in_use(
        &self,
        option: usize,
        shapes_in_use: &BTreeSet<ShapeId>,
        stored: &FleetState,
    ) -> Vec<(Option<Offer>, Option<Fabric>)> {
        let option = &self.options[option];
        let needs = self.spec.needs().filter(|_| option.is_open);
        let mut variants = Vec::from_iter(needs.is_none().then_some((None, None)));
        let shapes = shapes_in_use.iter().filter_map(|id| stored.shapes.get(id));
        for mut shape in shapes.filter(|it| it.offer.is_some() || it.fabric.is_some()).cloned() {
            let variant = (shape.offer.take(), shape.fabric.take());
            let is_met = match (needs, &variant.0) {
                (Some(needs), Some(offer)) => needs.are_met_by(offer),
                (needs, offer) => needs.is_none() && offer.is_none(),
            };
            let fits = option.client.can_reshape(&self.spec, &shape, &stored.shapes[&option.shape]);
            if is_met && fits && !variants.contains(&variant) {
                variants.push(variant);
            }
        }
        variants
    }

    /// Adds a launch config to the pool, and its shape to `stored`.
    pub fn build_config(
        &mut self,
        index: usize,
        offer: Option<Offer>,
        fabric: Option<Fabric>,
        stored: &mut FleetState,
    ) -> Result<&mut LaunchConfig, Problem> {
        let option @ PlacementOption { position, placement, shape, client, .. } =
            &self.options[index];
        let offer = offer.map(|offer| Offer { price: None, ..offer });
        let narrowed = CandidateRef { option, offer: offer.as_ref() }.placement();
        let request = BlueprintRequest {
            fleet: &self.fleet,
            pool_name: &self.name,
            pool: &self.spec,
            position: *position,
            placement: &narrowed,
            boot: &self.boot,
            fabric,
        };
        let blueprint = client.driver.blueprint(&request)?;
        let is_machine = |part: &&Arc<Part>| {
            client.capabilities.kind(part.kind).is_some_and(|kind| kind.machine)
        };
        let machine = blueprint.parts.iter().find(is_machine).cloned().ok_or_else(|| {
            request.placement_problem(Problem::at("cloud", "its driver drew up no machine"))
        })?;
        let shape = Shape { offer: offer.clone(), fabric, ..stored.shapes[shape].clone() };
        let config = LaunchConfig {
            cloud: placement.cloud.clone(),
            option: Some(index),
            name_prefix: request.name_prefix(),
            offer,
            fabric,
            shape: intern_shape(stored, shape),
            blueprint,
            machine,
            candidate: None,
        };
        Ok(self.configs.push_mut(config))
    }

    pub fn set_candidates(&mut self, candidates: Vec<Candidate>) {
        self.candidates = candidates;
        for index in 0..self.configs.len() {
            let Some(candidate_ref) = self.candidate_of(&self.configs[index]) else { continue };
            let candidate = self.candidates.iter().find(|it| match it.is_pending {
                true => self.options[it.option].shape == candidate_ref.option.shape,
                false => self.candidate_ref(it).is(candidate_ref),
            });
            self.configs[index].candidate = candidate.copied();
        }
    }

    pub fn config(&self, shape: ShapeId) -> Option<&LaunchConfig> {
        self.configs.iter().find(|config| config.shape == shape)
    }

    /// A node's launch config. A node that was never ready holds no work, so its shape must match
    /// exactly.
    pub fn config_of(&self, node: &Node) -> Option<&LaunchConfig> {
        self.config(node.shape).or_else(|| {
            (node.ready_at.is_some() || !self.is_usable()).then_some(())?;
            let updatable = self.updatable.get(&node.shape).map(|index| &self.configs[*index]);
            updatable.or_else(|| self.drifted.iter().find(|config| config.shape == node.shape))
        })
    }

    /// Whether the run began with ready nodes whose shape differs from the pool's spec.
    pub fn has_changed_shape(&self) -> bool {
        !(self.updatable.is_empty() && self.drifted.is_empty())
    }

    /// A candidate's launch config, or `None` if it has not been built yet.
    pub fn config_for(
        &self,
        candidate: &Candidate,
        fabric: Option<Fabric>,
    ) -> Option<&LaunchConfig> {
        self.configs.iter().find(|it| it.fabric == fabric && self.is_config_of(it, candidate))
    }

    pub fn is_config_of(&self, config: &LaunchConfig, candidate: &Candidate) -> bool {
        self.candidate_of(config).is_some_and(|it| it.is(self.candidate_ref(candidate)))
    }

    /// Whether any new node could get a fabric.
    pub fn may_get_fabric(&self) -> bool {
        self.spec.wants_fabric()
            && self.options.iter().any(|option| option.client.driver.fabrics().is_some())
    }

    /// Whether the nodes of a config have to be in one zone.
    pub fn keeps_together(&self, config: &LaunchConfig) -> bool {
        self.spec.all_or_nothing || config.fabric.is_some()
    }

    pub fn candidate_ref(&self, candidate: &Candidate) -> CandidateRef<'_> {
        let option = &self.options[candidate.option];
        CandidateRef {
            option,
            offer: candidate.offer.map(|position| &option.catalogue.offers()[position]),
        }
    }

    pub fn candidate_of<'a>(&'a self, config: &'a LaunchConfig) -> Option<CandidateRef<'a>> {
        Some(CandidateRef { option: &self.options[config.option?], offer: config.offer.as_ref() })
    }
}
