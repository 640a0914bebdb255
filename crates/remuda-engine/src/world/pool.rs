//! One pool of a goal: what it asks for, what it may buy, and the blueprints drawn so far.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use remuda_core::driver::{Blueprint, Feature, Order, Part};
use remuda_core::market::{Money, Offer};
use remuda_core::spec::{AddressUse, Boot, Pool, Problem};
use remuda_core::state::{Aim, FleetState, Node, Shape, ShapeId};

use super::target::{Target, intern};
use crate::market::{Ask, Candidate, Stock};

/// Something that a pool has nodes of, or is about to.
#[derive(Clone)]
pub struct Choice {
    pub cloud: String,
    /// In the pool's asks. `None` for what only outdated nodes have.
    pub ask: Option<usize>,
    pub offer: Option<Offer>,
    pub shape: ShapeId,
    pub blueprint: Blueprint,
    pub machine: Arc<Part>,
    pub name_prefix: String,
    /// The candidate that it stands for. Without one, no more of it is bought.
    pub candidate: Option<Candidate>,
}

impl Choice {
    pub fn is_outdated(&self) -> bool {
        self.ask.is_none()
    }

    pub fn price(&self) -> Option<Money> {
        self.candidate?.price
    }
}

/// What tells one candidate or choice from another.
#[derive(Clone, Copy)]
pub struct Pick<'a> {
    pub ask: &'a Ask,
    pub offer: Option<&'a Offer>,
}

impl<'a> Pick<'a> {
    pub fn cloud(self) -> &'a str {
        &self.ask.placement.cloud
    }

    pub fn name(self) -> Option<&'a str> {
        let named = || self.ask.site.driver.market()?.named(&self.ask.placement);
        self.offer.map(|offer| offer.name.as_str()).or_else(named)
    }

    pub fn zone(self) -> Option<&'a str> {
        self.offer?.zone.as_deref()
    }

    fn is(self, other: Pick) -> bool {
        self.ask.shape == other.ask.shape
            && (self.name(), self.zone()) == (other.name(), other.zone())
    }
}

#[derive(Clone)]
pub struct PoolTarget {
    pub spec: Pool,
    pub asks: Vec<Ask>,
    /// In the order in which they are tried.
    pub candidates: Vec<Candidate>,
    pub choices: Vec<Choice>,
    /// Whether each machine needs a create of its own.
    pub singly: bool,
    pub address_use: AddressUse,
    pub pools_read: Vec<String>,
    /// Why its spec cannot be drawn. It then has no asks: its nodes stay as they are, and it gets
    /// no others.
    pub fault: Option<Problem>,
    /// For each shape of its ready nodes that is none of `choices`: the one that they can be
    /// updated to, or else one of their own.
    updatable: BTreeMap<ShapeId, usize>,
    outdated: Vec<Choice>,
    fleet: String,
    name: String,
    boot: Boot,
}

impl PoolTarget {
    /// Draws what needs no catalogue: the named types, and the offers that nodes already have.
    pub(super) fn compile(
        target: &Target,
        name: &str,
        spec: &Pool,
        state: &mut FleetState,
    ) -> Result<Self, Problem> {
        let fleet = &target.goal.fleet;
        let in_pool = |problem: Problem| problem.under(name).under("pools");
        if target.goal.aim == Aim::Up && spec.count > 0 {
            spec.check_secret_files().map_err(in_pool)?;
        }
        let mut pool = Self {
            boot: fleet.sample_boot(name, spec).map_err(in_pool)?,
            singly: spec.differs_by_node(),
            address_use: spec.address_use(),
            pools_read: spec.pools_read(),
            ..Self::empty(target, name, spec)
        };
        for (position, written) in spec.from.iter().enumerate() {
            if let Some(problem) = target.unopened.get(&written.cloud) {
                return Err(problem.clone());
            }
            let missing = || Problem::at("cloud", "no such cloud").under(position).under("from");
            let site = target.sites.get(&written.cloud).ok_or_else(|| in_pool(missing()))?;
            for placement in spec.settle_spot(written, site.capabilities.supports(Feature::Spot)) {
                let market = site.driver.market().filter(|_| spec.needs().is_some());
                let shape = intern(state, Shape::of(fleet, spec, &site.drift_fields(&placement)));
                // Nodes could not tell the two apart, and the second would get the same answer.
                if pool.asks.iter().any(|earlier| earlier.shape == shape) {
                    continue;
                }
                pool.asks.push(Ask {
                    position,
                    shape,
                    is_open: market.is_some_and(|market| market.is_open(&placement)),
                    placement,
                    site: site.clone(),
                    stock: Stock::Unasked,
                });
            }
        }
        let own = state.nodes.iter().filter(|(slot, _)| slot.pool == name);
        let held: BTreeSet<_> = own.map(|(_, node)| node.shape).collect();
        for ask in 0..pool.asks.len() {
            for offer in pool.offers_held(ask, &held, state) {
                pool.draw(ask, offer, state)?;
            }
        }
        pool.match_ready_nodes(target, state);
        Ok(pool)
    }

    /// A pool that does not compile. Each node goes by its own shape, as an outdated one does.
    pub(super) fn unusable(
        target: &Target,
        name: &str,
        spec: &Pool,
        state: &FleetState,
        fault: Problem,
    ) -> Self {
        let own = state.nodes.iter().filter(|(slot, _)| slot.pool == name);
        let shapes: BTreeMap<_, _> = own.map(|(slot, node)| (node.shape, slot)).collect();
        let outdated = shapes.into_iter().filter_map(|(id, slot)| target.redraw(slot, id, state));
        Self { outdated: outdated.collect(), fault: Some(fault), ..Self::empty(target, name, spec) }
    }

    fn empty(target: &Target, name: &str, spec: &Pool) -> Self {
        Self {
            spec: spec.clone(),
            asks: Vec::new(),
            candidates: Vec::new(),
            choices: Vec::new(),
            singly: false,
            address_use: AddressUse::default(),
            pools_read: Vec::new(),
            fault: None,
            updatable: BTreeMap::new(),
            outdated: Vec::new(),
            fleet: target.fleet_name().to_owned(),
            name: name.to_owned(),
            boot: Boot::default(),
        }
    }

    pub fn is_usable(&self) -> bool {
        self.fault.is_none()
    }

    /// Finds what serves each ready node whose shape the pool no longer has.
    fn match_ready_nodes(&mut self, target: &Target, state: &FleetState) {
        let own = state.nodes.iter().filter(|(slot, _)| slot.pool == self.name);
        let shapes: BTreeMap<_, _> = own
            .filter(|(_, node)| node.ready_at.is_some())
            .map(|(slot, node)| (node.shape, slot))
            .collect();
        for (id, slot) in shapes {
            let Some(shape) = state.shapes.get(&id).filter(|_| self.choice(id).is_none()) else {
                continue;
            };
            let is_reachable = |choice: &Choice| {
                shape.can_become(
                    &state.shapes[&choice.shape],
                    target.sites[&choice.cloud].can_update(&self.spec),
                )
            };
            match self.choices.iter().position(is_reachable) {
                Some(index) => _ = self.updatable.insert(id, index),
                None => self.outdated.extend(target.redraw(slot, id, state)),
            }
        }
    }

    /// Those of the nodes' offers that an ask could have bought, or `None` if it names its type.
    fn offers_held(
        &self,
        ask: usize,
        held: &BTreeSet<ShapeId>,
        state: &FleetState,
    ) -> Vec<Option<Offer>> {
        let ask = &self.asks[ask];
        let Some(needs) = self.spec.needs().filter(|_| ask.is_open) else { return vec![None] };
        let mut offers = Vec::new();
        for mut shape in held.iter().filter_map(|id| state.shapes.get(id).cloned()) {
            let offer = shape.offer.take().filter(|offer| needs.are_met_by(offer));
            let fits = shape.can_become(&state.shapes[&ask.shape], ask.site.can_update(&self.spec));
            if offer.is_some() && fits && !offers.contains(&offer) {
                offers.push(offer);
            }
        }
        offers
    }

    /// Adds a choice, and its shape to `state`.
    pub(super) fn draw(
        &mut self,
        index: usize,
        offer: Option<Offer>,
        state: &mut FleetState,
    ) -> Result<&mut Choice, Problem> {
        let Ask { position, placement, shape, site, .. } = &self.asks[index];
        let offer = offer.map(|offer| Offer { price: None, ..offer });
        let narrowed = site.driver.market().zip(offer.as_ref());
        let narrowed = narrowed.map(|(market, offer)| market.narrow(placement, offer));
        let order = Order {
            fleet: &self.fleet,
            pool_name: &self.name,
            pool: &self.spec,
            position: *position,
            placement: narrowed.as_ref().unwrap_or(placement),
            boot: &self.boot,
        };
        let blueprint = site.driver.blueprint(&order)?;
        let is_machine =
            |part: &&Arc<Part>| site.capabilities.kind(part.kind).is_some_and(|kind| kind.machine);
        let machine = blueprint.parts.iter().find(is_machine).cloned().ok_or_else(|| {
            order.placement_problem(Problem::at("cloud", "its driver drew up no machine"))
        })?;
        let shape = Shape { offer: offer.clone(), ..state.shapes[shape].clone() };
        let choice = Choice {
            cloud: placement.cloud.clone(),
            ask: Some(index),
            offer,
            shape: intern(state, shape),
            blueprint,
            machine,
            name_prefix: order.name_prefix(),
            candidate: None,
        };
        Ok(self.choices.push_mut(choice))
    }

    pub(super) fn set_candidates(&mut self, candidates: Vec<Candidate>) {
        self.candidates = candidates;
        for index in 0..self.choices.len() {
            let Some(pick) = self.pick_of(&self.choices[index]) else { continue };
            let candidate = self.candidates.iter().find(|it| match it.is_pending {
                true => self.asks[it.ask].shape == pick.ask.shape,
                false => self.pick(it).is(pick),
            });
            self.choices[index].candidate = candidate.copied();
        }
    }

    pub fn choice(&self, shape: ShapeId) -> Option<&Choice> {
        self.choices.iter().find(|choice| choice.shape == shape)
    }

    /// What a node goes by. One that has never been ready holds no work, so it has to fit exactly.
    pub fn choice_of(&self, node: &Node) -> Option<&Choice> {
        self.choice(node.shape).or_else(|| {
            (node.ready_at.is_some() || !self.is_usable()).then_some(())?;
            let updatable = self.updatable.get(&node.shape).map(|index| &self.choices[*index]);
            updatable.or_else(|| self.outdated.iter().find(|choice| choice.shape == node.shape))
        })
    }

    /// Whether it had ready nodes of another shape than it asks for, when the run began.
    pub fn has_drifted(&self) -> bool {
        !(self.updatable.is_empty() && self.outdated.is_empty())
    }

    /// `None` if it has not been drawn yet.
    pub fn choice_for(&self, candidate: &Candidate) -> Option<&Choice> {
        self.choices
            .iter()
            .find(|choice| self.pick_of(choice).is_some_and(|pick| pick.is(self.pick(candidate))))
    }

    pub fn pick(&self, candidate: &Candidate) -> Pick<'_> {
        let ask = &self.asks[candidate.ask];
        Pick { ask, offer: candidate.offer.map(|place| &ask.stock.offers()[place]) }
    }

    pub fn pick_of<'a>(&'a self, choice: &'a Choice) -> Option<Pick<'a>> {
        Some(Pick { ask: &self.asks[choice.ask?], offer: choice.offer.as_ref() })
    }
}
