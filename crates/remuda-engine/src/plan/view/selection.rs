//! The nodes and records that one plan considers, as the agenda selects them.

use std::cell::OnceCell;

use remuda_core::Timestamp;
use remuda_core::spec::Slot;
use remuda_core::state::{Node, Record, RecordId};

use super::View;
use super::node::NodeView;
use crate::model::{Due, Observation, RunState};

/// A record, and what this run has observed of its resource.
pub type ObservedRecord<'s> = (RecordId, &'s Record, Option<&'s Observation>);

/// A stored node, and its view if the goal wants it.
pub type SelectedNode<'v> = (&'v Slot, &'v Node, Option<NodeView<'v>>);

/// Some of a fleet's nodes, each with its records, and all shared records. They are looked up once,
/// for all the stages of a plan.
pub struct Selection<'v> {
    pub view: &'v View<'v>,
    /// Regular slots, in order. Each covers all slots with its pool and index.
    slots: &'v [Slot],
    nodes: OnceCell<Vec<SelectedNode<'v>>>,
    records: OnceCell<Vec<ObservedRecord<'v>>>,
}

impl<'s> View<'s> {
    /// The nodes that may need a decision.
    pub fn due(&self) -> Selection<'_> {
        Selection::new(self, self.due.get_or_init(|| self.select(|due| due <= Due::At(self.now))))
    }

    /// The nodes that may need a decision or a call.
    pub fn active(&self) -> Selection<'_> {
        Selection::new(self, self.active.get_or_init(|| self.select(|_| true)))
    }

    /// A view that ignores the agenda, for checking that the agenda hides nothing.
    pub fn of_everything(state: &'s RunState, now: Timestamp) -> Self {
        let view = Self::new(state, now);
        view.active.get_or_init(|| view.due.get_or_init(|| every_slot(state)).clone());
        view
    }

    fn select(&self, is_selected: impl Fn(Due) -> bool) -> Vec<Slot> {
        match self.state.agenda.entries() {
            Some(all) => {
                all.filter(|it| is_selected(it.2)).map(|it| Slot::new(it.0, it.1)).collect()
            }
            None => every_slot(self.state),
        }
    }

    /// The records of all slots with this pool and index.
    pub fn records_at(&self, slot: &Slot) -> impl Iterator<Item = ObservedRecord<'s>> + use<'s> {
        let state = self.state;
        state
            .stored
            .records
            .secondary_index()
            .at(&slot.pool, slot.index)
            .iter()
            .map(|id| observed(state, *id))
    }
}

pub(super) fn observed(state: &RunState, id: RecordId) -> ObservedRecord<'_> {
    (id, &state.stored.records[&id], state.observed.observation(id))
}

fn every_slot(state: &RunState) -> Vec<Slot> {
    let pools = state.desired.pools.iter();
    let wanted =
        pools.flat_map(|(name, pool)| (0..pool.spec.count).map(|index| (name.as_str(), index)));
    let filled = state.stored.nodes.keys().map(|slot| (slot.pool.as_str(), slot.index));
    let mut all: Vec<_> =
        wanted.chain(filled).chain(state.stored.records.secondary_index().places()).collect();
    all.sort();
    all.dedup();
    all.into_iter().map(|(pool, index)| Slot::new(pool, index)).collect()
}

impl<'v> Selection<'v> {
    fn new(view: &'v View, slots: &'v [Slot]) -> Self {
        Self { view, slots, nodes: OnceCell::new(), records: OnceCell::new() }
    }

    pub fn slots(&self) -> &'v [Slot] {
        self.slots
    }

    /// The part of the selection that is in one pool.
    pub fn in_pool(&self, pool: &str) -> Self {
        let later = &self.slots[self.slots.partition_point(|slot| *slot.pool < *pool)..];
        Self::new(self.view, &later[..later.partition_point(|slot| slot.pool == pool)])
    }

    /// The selected nodes' rows. Most are neighbours in their table, and need no search.
    pub fn rows(&self) -> impl Iterator<Item = (&'v Slot, &'v Node)> + use<'v> {
        let from = |slot: &'v Slot| self.view.state.stored.nodes.range(slot..).peekable();
        let mut rows = Vec::with_capacity(self.slots.len());
        let Some(mut later) = self.slots.first().map(from) else { return rows.into_iter() };
        for slot in self.slots {
            if later.peek().is_some_and(|(next, _)| *next < slot) {
                later = from(slot);
            }
            rows.extend(std::iter::from_fn(|| later.next_if(|(it, _)| it.is_beside(slot))));
        }
        rows.into_iter()
    }

    /// The selected nodes in the order of their slots, whether or not the goal wants them.
    pub fn stored_nodes(&self) -> &[SelectedNode<'v>] {
        let view = self.view;
        self.nodes.get_or_init(|| {
            self.rows().map(|(slot, node)| (slot, node, view.node(slot, node))).collect()
        })
    }

    /// The selected nodes that the goal wants.
    pub fn nodes(&self) -> impl Iterator<Item = &NodeView<'v>> {
        self.stored_nodes().iter().filter_map(|(_, _, wanted)| wanted.as_ref())
    }

    /// The selected nodes' records and all shared records, oldest first.
    pub fn records(&self) -> impl Iterator<Item = ObservedRecord<'v>> {
        let (state, by_place) = (self.view.state, self.view.state.stored.records.secondary_index());
        let records = self.records.get_or_init(|| {
            let own = self.slots.iter().flat_map(|slot| by_place.at(&slot.pool, slot.index));
            let mut ids: Vec<_> = own.chain(by_place.shared()).copied().collect();
            ids.sort();
            ids.into_iter().map(|id| observed(state, id)).collect()
        });
        records.iter().copied()
    }
}
