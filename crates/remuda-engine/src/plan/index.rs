//! Finds the records of a part or a slot. A plan asks this for every node, in order, so sorted
//! lists stay in the CPU's cache where one hash table of a big fleet would not.

use foldhash::HashMap;
use remuda_core::driver::Resource;
use remuda_core::spec::{Position, Slot};
use remuda_core::state::{Place, Record, RecordId};

use crate::model::{Observation, RunState};

/// A [`Place`] that costs no allocation.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum PlaceRef<'w> {
    Fleet,
    Pool(&'w str),
    Node(&'w Slot),
}

impl<'w> From<&'w Place> for PlaceRef<'w> {
    fn from(place: &'w Place) -> Self {
        match place {
            Place::Fleet => Self::Fleet,
            Place::Pool(pool) => Self::Pool(pool),
            Place::Node(slot) => Self::Node(slot),
        }
    }
}

impl From<PlaceRef<'_>> for Place {
    fn from(place: PlaceRef) -> Self {
        match place {
            PlaceRef::Fleet => Self::Fleet,
            PlaceRef::Pool(pool) => Self::Pool(pool.to_owned()),
            PlaceRef::Node(slot) => Self::Node(slot.clone()),
        }
    }
}

/// A record that is not condemned, with what is known of its resource.
pub struct WantedRecord<'w> {
    pub id: RecordId,
    pub record: &'w Record,
    pub observation: Option<&'w Observation>,
}

impl<'w> WantedRecord<'w> {
    /// Its resource, unless the latest listing lacked it.
    pub fn resource(&self) -> Option<&'w Resource> {
        self.observation.filter(|observation| observation.missing.is_none())?.resource.as_ref()
    }
}

/// The records that differ only in their node.
#[derive(PartialEq, Eq, Hash)]
struct Column<'w> {
    pool: Option<&'w str>,
    cloud: &'w str,
    part: &'w str,
}

/// `None` for a shared part.
type Row = Option<Position>;

fn locate<'w>(place: PlaceRef<'w>, cloud: &'w str, part: &'w str) -> (Column<'w>, Row) {
    let (pool, row) = match place {
        PlaceRef::Fleet => (None, None),
        PlaceRef::Pool(pool) => (Some(pool), None),
        PlaceRef::Node(slot) => (Some(slot.pool.as_str()), Some(slot.position())),
    };
    (Column { pool, cloud, part }, row)
}

pub struct Index<'w> {
    columns: HashMap<Column<'w>, Vec<(Row, WantedRecord<'w>)>>,
}

impl<'w> Index<'w> {
    pub fn of(state: &'w RunState) -> Self {
        let mut columns: HashMap<_, Vec<_>> = HashMap::default();
        for (id, record, observation) in state.observed_records().filter(|(_, it, _)| !it.to_delete)
        {
            let key = &record.key;
            let (column, row) = locate((&key.place).into(), &key.cloud, &key.part);
            columns
                .entry(column)
                .or_default()
                .push((row, WantedRecord { id, record, observation }));
        }
        columns.values_mut().for_each(|rows| rows.sort_by_key(|(row, _)| *row));
        Self { columns }
    }

    pub fn find(
        &self,
        place: PlaceRef<'w>,
        cloud: &'w str,
        part: &'w str,
    ) -> Option<&WantedRecord<'w>> {
        let (column, wanted) = locate(place, cloud, part);
        let rows = self.columns.get(&column)?;
        let (row, live) = rows[..rows.partition_point(|(row, _)| *row <= wanted)].last()?;
        (*row == wanted).then_some(live)
    }
}

/// Each pool's records that serve one node, condemned ones too.
pub struct BySlot(HashMap<String, Vec<(Position, RecordId)>>);

impl BySlot {
    pub fn of(state: &RunState) -> Self {
        let mut pools: HashMap<&str, Vec<_>> = HashMap::default();
        for (id, record) in state.stored.records.iter() {
            if let Some(slot) = record.key.place.slot() {
                pools.entry(&slot.pool).or_default().push((slot.position(), *id));
            }
        }
        pools.values_mut().for_each(|records| records.sort());
        Self(pools.into_iter().map(|(pool, records)| (pool.to_owned(), records)).collect())
    }

    /// Oldest first.
    pub fn find(&self, slot: &Slot) -> impl Iterator<Item = RecordId> {
        let (records, wanted) =
            (self.0.get(&slot.pool).map_or(&[][..], Vec::as_slice), slot.position());
        let later = &records[records.partition_point(|(position, _)| *position < wanted)..];
        later.iter().take_while(move |(position, _)| *position == wanted).map(|(_, id)| *id)
    }
}
