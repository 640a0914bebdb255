//! A map by the id of a record.
//!
//! Ids are consecutive, and plans read them in order. So neighbours share a page here, where a
//! plain hash map would miss the cache for each record of a large fleet.

use remuda_core::state::RecordId;

const PAGE: RecordId = 32;

type Page<T> = [Option<Box<T>>; PAGE as usize];

#[derive(Clone, Default)]
pub struct ByRecord<T>(foldhash::HashMap<RecordId, Box<Page<T>>>);

impl<T: Default> ByRecord<T> {
    pub fn get(&self, id: RecordId) -> Option<&T> {
        self.0.get(&(id / PAGE))?[(id % PAGE) as usize].as_deref()
    }

    pub fn get_mut(&mut self, id: RecordId) -> Option<&mut T> {
        self.0.get_mut(&(id / PAGE))?[(id % PAGE) as usize].as_deref_mut()
    }

    /// A record's value, inserted if it has none.
    pub fn entry(&mut self, id: RecordId) -> &mut T {
        self.0.entry(id / PAGE).or_default()[(id % PAGE) as usize].get_or_insert_default()
    }

    pub fn remove(&mut self, id: RecordId) {
        if let Some(page) = self.0.get_mut(&(id / PAGE)) {
            page[(id % PAGE) as usize] = None;
        }
    }

    /// The values, in no order.
    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.values().flat_map(|page| page.iter().filter_map(Option::as_deref))
    }
}
