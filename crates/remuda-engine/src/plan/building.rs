//! The creates, adjustments and checks that bring nodes up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use remuda_core::driver::{ErrorKind, Part, Scope};

use remuda_core::state::{Key, RecordId, ShapeId};

use super::listing::Waits;
use super::rates::Allowance;
use super::view::{NodeView, Stage, View};
use super::{Batch, Purpose, Schedule, Work, containers, nodes, power, rollout, updates};
use crate::world::retry::Retry;

pub fn schedule<'v>(view: &'v View, schedule: &mut Schedule, waits: &mut Waits<'v>) {
    let mut builder = Builder {
        view,
        schedule,
        batches: Vec::new(),
        shared: BTreeSet::new(),
        allowance: view.allowance(),
        trails: trails(view),
    };
    for node in view.nodes() {
        let Some(deadline) = node.deadline() else { continue };
        if node.is_given_up()
            || !view.is_surveyed(&node.choice.cloud)
            || !nodes::is_unfinished(view, &node)
        {
            continue;
        }
        if power::is_switching(view, &node) {
            let parts =
                if power::prepares_volumes(&node) { power::unprepared(&node) } else { Vec::new() };
            parts.iter().for_each(|part| builder.advance(&node, part, waits));
            power::schedule(view, &node, parts.is_empty(), builder.schedule, waits);
            continue;
        }
        for part in node
            .parts()
            .filter(|part| !node.choice.is_outdated() || Arc::ptr_eq(part, &node.choice.machine))
        {
            builder.advance(&node, part, waits);
        }
        let is_checked = (node.is_whole() && builder.check(&node, waits))
            || rollout::can_take_over(&node) && node.slot.is_surge;
        if !is_checked {
            builder.schedule.wake_at(deadline);
        }
    }
    for batch in std::mem::take(&mut builder.batches) {
        builder.emit(batch);
    }
}

struct Builder<'a, 'v> {
    view: &'v View<'v>,
    schedule: &'a mut Schedule,
    /// At most one for each part, still open to the next node.
    batches: Vec<Batch>,
    /// Shared parts that another node has seen to.
    shared: BTreeSet<Key>,
    allowance: Allowance,
    trails: BTreeMap<(&'v str, ShapeId), Trail>,
}

/// How far a pool has come with the machines of one shape. Where there is a fallback, or all must
/// be in one zone, one request goes ahead, so that the rest do not each meet the same refusal.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Trail {
    Scouted,
    Open,
}

fn trails<'v>(view: &'v View) -> BTreeMap<(&'v str, ShapeId), Trail> {
    let state = &view.world.state;
    let mut trails = BTreeMap::new();
    for node in view.nodes().filter(|node| !node.is_ready() && needs_scout(node)) {
        let Some(machine) = node.machine().map(|id| &state.records[&id]) else { continue };
        let is_out = state.intents.get(&machine.token).is_some_and(|it| it.sending.is_some());
        let trail = match machine.id {
            Some(_) => Trail::Open,
            None if is_out || node.pool.spec.all_or_nothing => Trail::Scouted,
            None => continue,
        };
        let known = trails.entry((node.slot.pool.as_str(), node.node.shape)).or_insert(trail);
        *known = trail.max(*known);
    }
    trails
}

fn needs_scout(node: &NodeView) -> bool {
    node.pool.candidates.len() > 1 || node.pool.spec.all_or_nothing
}

impl<'v> Builder<'_, 'v> {
    fn advance(&mut self, node: &NodeView<'v>, part: &Arc<Part>, waits: &mut Waits<'v>) {
        let world = self.view.world;
        let stage = node.stage(part);
        if matches!(stage, Stage::Usable(_) | Stage::Blocked)
            || (part.scope != Scope::Node && !self.shared.insert(node.key(part)))
        {
            return;
        }
        let cloud = node.choice.cloud.as_str();
        if matches!(stage, Stage::Absent | Stage::Requested(_)) {
            containers::watch(self.view, node, part, waits);
        }
        match stage {
            Stage::Absent if node.is_premature(part) => {}
            Stage::Absent if containers::is_name_taken(self.view, node, part) => {}
            Stage::Absent if super::deleting::holds_up(self.view, cloud, part) => {}
            Stage::Absent => self.request(node, part, None),
            Stage::Requested(id) => {
                let token = world.state.records[&id].token;
                let intent = world.state.intents.get(&token);
                if intent.is_some_and(|i| i.sending.is_none() && self.view.may_repeat(token, i)) {
                    self.request(node, part, Some(id));
                }
            }
            Stage::Coming(_) | Stage::Expected => waits.poll(cloud, part.kind),
            Stage::Differs(record, settings) => {
                let stored = &world.state.records[&record];
                let is_marked =
                    node.resource(part).is_some_and(|r| world.bears_our_mark(stored, r));
                let call = world.sighting(record).map(|sighting| &sighting.call);
                let error = call.and_then(|call| call.error.as_ref());
                // Either of the two resources may have changed since it was last seen.
                if !is_marked || error.is_some_and(|e| !matches!(e.kind, ErrorKind::Throttled(_))) {
                    waits.poll(cloud, part.kind);
                    waits.poll(cloud, node.choice.machine.kind);
                }
                if is_marked && self.is_due(call) {
                    self.schedule.push(cloud, Work::Adjust { kind: part.kind, record, settings });
                }
            }
            Stage::Usable(_) | Stage::Blocked => {}
        }
    }

    /// Adds a part to the batch of its neighbour if it can, and else starts one.
    fn request(&mut self, node: &NodeView<'v>, part: &Arc<Part>, repeated: Option<RecordId>) {
        let world = self.view.world;
        let key = node.key(part);
        let Some(inputs) = node.inputs(part) else { return };
        if !self.is_due(world.memory.creates.get(&key)) {
            return;
        }
        let is_purchase = repeated.is_none() && Arc::ptr_eq(part, &node.choice.machine);
        let trail = self.trails.get(&(node.slot.pool.as_str(), node.node.shape));
        if is_purchase && (trail == Some(&Trail::Scouted) || !self.allowance.take(self.view, node))
        {
            return;
        }
        let is_scout = is_purchase && trail.is_none() && needs_scout(node);
        let again = repeated.map(|id| (world.state.records[&id].token, vec![id]));
        let (pool, settings) = (node.slot.pool.clone(), node.settings(part));
        let kind = node.site.capabilities.kind(part.kind);
        let serial = kind.is_some_and(|kind| kind.serial);
        let mut next = Batch {
            part: Arc::clone(part),
            serial,
            pool,
            keys: vec![key],
            inputs,
            settings,
            again,
        };
        let limit = kind
            .filter(|kind| !(kind.machine && node.pool.singly))
            .map_or(1, |kind| kind.create_batch);
        match self.batches.iter_mut().find(|open| Arc::ptr_eq(&open.part, part)) {
            Some(open) if open.keys.len() < limit as usize && continues(open, &next) => {
                open.keys.append(&mut next.keys);
                open.again.iter_mut().for_each(|(_, records)| records.extend(repeated));
            }
            Some(open) if is_scout && open.again.is_none() => {}
            Some(open) => {
                let full = std::mem::replace(open, next);
                self.emit(full);
            }
            None => self.batches.push(next),
        }
    }

    fn emit(&mut self, batch: Batch) {
        let intents = &self.view.world.state.intents;
        let is_partial_repeat = (batch.again.as_ref())
            .is_some_and(|(token, records)| intents[token].count as usize != records.len());
        if !is_partial_repeat {
            let cloud = batch.keys[0].cloud.clone();
            self.schedule.push(&cloud, Work::Create(batch));
        }
    }

    /// Probes a node whose parts are all in place. Returns whether it has passed.
    fn check(&mut self, node: &NodeView<'v>, waits: &mut Waits<'v>) -> bool {
        let Some((launch, purpose)) = node.launch().zip(updates::next_call(node)) else {
            return true;
        };
        // A machine that dies meanwhile should not be probed until its deadline.
        waits.poll(&node.choice.cloud, node.choice.machine.kind);
        // An update names each volume's device, which a listing from before the attach lacks.
        for part in &node.choice.blueprint.parts {
            let is_due = purpose == Purpose::Update && Part::volume_in(&part.name).is_some();
            if is_due && node.resource(part).is_some_and(|disk| disk.device.is_none()) {
                waits.poll(&node.choice.cloud, part.kind);
            }
        }
        let call = if purpose == Purpose::Update { &launch.change } else { &launch.probe };
        if self.is_due(Some(call)) {
            self.schedule.visit(node, purpose);
        }
        false
    }

    fn is_due(&mut self, call: Option<&Retry>) -> bool {
        call.is_none_or(|call| {
            !call.in_flight && self.schedule.is_due(call.not_before, self.view.now)
        })
    }
}

/// A batch serves consecutive indices, so that each member can work out its own.
fn continues(open: &Batch, next: &Batch) -> bool {
    let index = |key: Option<&Key>| Some(key?.place.slot()?.index);
    let token = |batch: &Batch| batch.again.as_ref().map(|(token, _)| *token);
    index(open.keys.last()).map(|last| last + 1) == index(next.keys.first())
        && token(open) == token(next)
        && open.settings == next.settings
        && open
            .inputs
            .iter()
            .map(|(n, r)| (n, &r.id))
            .eq(next.inputs.iter().map(|(n, r)| (n, &r.id)))
}
