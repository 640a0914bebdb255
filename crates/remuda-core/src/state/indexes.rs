//! The secondary indexes by which the planner finds rows without a walk over the whole fleet.

use std::collections::{BTreeMap, BTreeSet};

use super::table::TableIndex;
use super::{Intent, Node, Record, RecordId, ShapeId};
use crate::spec::Slot;
use crate::{Name, Token};

/// The ids of records, each list oldest first.
#[derive(Clone, Debug, Default)]
pub struct RecordsByPlace {
    shared: Vec<RecordId>,
    by_pool_and_index: BTreeMap<Name, BTreeMap<u32, Vec<RecordId>>>,
}

impl RecordsByPlace {
    /// The records that serve a pool or the fleet.
    pub fn shared(&self) -> &[RecordId] {
        &self.shared
    }

    /// The records of the node with this index, of its replacement, and of its failed predecessors.
    pub fn at(&self, pool: &str, index: u32) -> &[RecordId] {
        self.by_pool_and_index.get(pool).and_then(|it| it.get(&index)).map_or(&[], Vec::as_slice)
    }

    /// Each pool and index that has a record.
    pub fn places(&self) -> impl Iterator<Item = (&str, u32)> {
        let pools = self.by_pool_and_index.iter();
        pools.flat_map(|(pool, all)| all.keys().map(|index| (pool.as_str(), *index)))
    }
}

impl TableIndex<RecordId, Record> for RecordsByPlace {
    type Entry = Option<Slot>;

    fn entry(record: &Record) -> Option<Slot> {
        record.key.place.slot().cloned()
    }

    fn add(&mut self, id: &RecordId, slot: Option<Slot>) {
        let ids = match slot {
            Some(slot) => {
                self.by_pool_and_index.entry(slot.pool).or_default().entry(slot.index).or_default()
            }
            None => &mut self.shared,
        };
        ids.insert(ids.partition_point(|other| other < id), *id);
    }

    fn remove(&mut self, id: &RecordId, slot: Option<Slot>) {
        let Some(slot) = slot else { return self.shared.retain(|other| other != id) };
        let pool = self.by_pool_and_index.entry(slot.pool).or_default();
        let ids = pool.entry(slot.index).or_default();
        ids.retain(|other| other != id);
        if ids.is_empty() {
            pool.remove(&slot.index);
        }
    }
}

/// The tokens of the creates that are or have been in doubt.
#[derive(Clone, Debug, Default)]
pub struct IntentsInDoubt(pub BTreeSet<Token>);

impl TableIndex<Token, Intent> for IntentsInDoubt {
    type Entry = bool;

    fn entry(intent: &Intent) -> bool {
        intent.doubt.is_some()
    }

    fn add(&mut self, token: &Token, is_in_doubt: bool) {
        self.0.extend(is_in_doubt.then_some(*token));
    }

    fn remove(&mut self, token: &Token, _: bool) {
        self.0.remove(token);
    }
}

/// How many nodes there are of each shape, with and without known hardware.
#[derive(Clone, Debug, Default)]
pub struct NodesByShape(BTreeMap<(ShapeId, bool), usize>);

impl NodesByShape {
    /// The shapes that nodes have. A shape may be listed twice.
    pub fn shapes(&self) -> impl Iterator<Item = ShapeId> {
        self.0.keys().map(|(shape, _)| *shape)
    }

    pub fn shapes_without_hardware(&self) -> impl Iterator<Item = ShapeId> {
        self.0.keys().filter(|(_, has_hardware)| !has_hardware).map(|(shape, _)| *shape)
    }
}

impl TableIndex<Slot, Node> for NodesByShape {
    type Entry = (ShapeId, bool);

    fn entry(node: &Node) -> Self::Entry {
        (node.shape, node.hardware.is_some())
    }

    fn add(&mut self, _: &Slot, entry: Self::Entry) {
        *self.0.entry(entry).or_default() += 1;
    }

    fn remove(&mut self, _: &Slot, entry: Self::Entry) {
        self.0.entry(entry).and_modify(|count| *count -= 1);
        self.0.retain(|_, count| *count > 0);
    }
}
