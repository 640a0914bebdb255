//! A map that remembers which of its rows still have to be written.

use std::borrow::Borrow;
use std::collections::btree_map::Keys;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, Range, RangeBounds};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// One row to write, or to remove if it has no body. Key and body are JSON.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub table: &'static str,
    pub key: String,
    pub body: Option<String>,
}

/// A secondary index, which its table keeps up to date at every write.
pub trait TableIndex<K, V>: Default {
    /// All that the index reads of a row.
    type Entry: PartialEq;

    fn entry(row: &V) -> Self::Entry;
    fn add(&mut self, key: &K, entry: Self::Entry);
    fn remove(&mut self, key: &K, entry: Self::Entry);
}

impl<K, V> TableIndex<K, V> for () {
    type Entry = ();

    fn entry(_: &V) {}
    fn add(&mut self, _: &K, (): ()) {}
    fn remove(&mut self, _: &K, (): ()) {}
}

/// One table of a fleet's state. Every write notes its key, so that only changed rows are stored.
#[derive(Clone, Debug)]
pub struct Table<K, V, I = ()> {
    /// The rows are boxed, since a map allocates room for rows that it does not have.
    rows: BTreeMap<K, Box<V>>,
    unwritten: BTreeSet<K>,
    index: I,
}

impl<K, V, I: Default> Default for Table<K, V, I> {
    fn default() -> Self {
        Self { rows: BTreeMap::new(), unwritten: BTreeSet::new(), index: I::default() }
    }
}

impl<K: Ord, V, I> Table<K, V, I> {
    pub fn secondary_index(&self) -> &I {
        &self.index
    }

    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.rows.get(key).map(Box::as_ref)
    }

    pub fn get_key_value(&self, key: &K) -> Option<(&K, &V)> {
        self.rows.get_key_value(key).map(|(key, row)| (key, &**row))
    }

    pub fn contains_key(&self, key: &K) -> bool {
        self.rows.contains_key(key)
    }

    /// The rows, in the order of their keys.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&K, &V)> + Clone {
        self.rows.iter().map(|(key, row)| (key, &**row))
    }

    pub fn keys(&self) -> Keys<'_, K, Box<V>> {
        self.rows.keys()
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = &V> + Clone {
        self.rows.values().map(Box::as_ref)
    }

    pub fn range(&self, keys: impl RangeBounds<K>) -> impl Iterator<Item = (&K, &V)> {
        self.rows.range(keys).map(|(key, row)| (key, &**row))
    }

    pub fn keys_in(&self, keys: Range<K>) -> impl Iterator<Item = &K> {
        self.rows.range(keys).map(|(key, _)| key)
    }

    pub(super) fn has_changes(&self) -> bool {
        !self.unwritten.is_empty()
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }
}

impl<K: Ord + Borrow<Q>, Q: Ord + ?Sized, V, I> Index<&Q> for Table<K, V, I> {
    type Output = V;

    fn index(&self, key: &Q) -> &V {
        &self.rows[key]
    }
}

impl<K, V, I> Table<K, V, I>
where
    I: TableIndex<K, V>,
    K: Clone + Ord + Serialize + DeserializeOwned,
    V: Clone + PartialEq + Serialize + DeserializeOwned,
{
    pub fn insert(&mut self, key: K, row: V) {
        if self.get(&key) != Some(&row) {
            self.unwritten.insert(key.clone());
            self.put(key, row);
        }
    }

    fn put(&mut self, key: K, row: V) {
        match self.rows.get_mut(&key) {
            Some(old) => Self::change_row(&mut self.index, &key, old, |old| *old = row),
            None => {
                self.index.add(&key, I::entry(&row));
                self.rows.insert(key, Box::new(row));
            }
        }
    }

    fn change_row<T>(index: &mut I, key: &K, row: &mut V, change: impl FnOnce(&mut V) -> T) -> T {
        let before = I::entry(row);
        let result = change(row);
        let after = I::entry(row);
        if before != after {
            index.remove(key, before);
            index.add(key, after);
        }
        result
    }

    /// Changes a row, if there is one.
    pub fn update(&mut self, key: &K, change: impl FnOnce(&mut V)) {
        let Some(row) = self.rows.get_mut(key) else { return };
        let before = V::clone(row);
        Self::change_row(&mut self.index, key, row, change);
        if **row != before {
            self.unwritten.insert(key.clone());
        }
    }

    /// Like [`update`](Self::update), but the row is written whether or not it then differs. That
    /// saves a copy of it.
    pub fn rewrite(&mut self, key: &K, change: impl FnOnce(&mut V)) {
        if let Some(row) = self.rows.get_mut(key) {
            Self::change_row(&mut self.index, key, row, change);
            self.unwritten.insert(key.clone());
        }
    }

    /// Calls `change` on every row. It must return whether it changed that row.
    pub(super) fn update_all(&mut self, mut change: impl FnMut(&mut V) -> bool) {
        for (key, row) in &mut self.rows {
            if Self::change_row(&mut self.index, key, row, &mut change) {
                self.unwritten.insert(key.clone());
            }
        }
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        let row = self.rows.remove(key)?;
        self.index.remove(key, I::entry(&row));
        self.unwritten.insert(key.clone());
        Some(*row)
    }

    pub(super) fn restore(&mut self, key: &str, body: &str) -> serde_json::Result<()> {
        self.put(serde_json::from_str(key)?, serde_json::from_str(body)?);
        Ok(())
    }

    pub(super) fn take_changes(&mut self, table: &'static str) -> serde_json::Result<Vec<Change>> {
        let change = |key: K| {
            let body = self.rows.get(&key).map(serde_json::to_string).transpose()?;
            Ok(Change { table, key: serde_json::to_string(&key)?, body })
        };
        std::mem::take(&mut self.unwritten).into_iter().map(change).collect()
    }
}
