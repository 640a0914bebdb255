//! The resources of one kind in a fake cloud, with listings that lag and states that pass.

use std::collections::VecDeque;
use std::fmt::Display;
use std::ops::{Deref, DerefMut};
use std::time::{Duration, Instant};

use super::Reply;

/// The state in which an item leaves its store.
pub const GONE: &str = "gone";

/// One resource. It dereferences to its `fields`.
pub struct Item<T> {
    pub id: String,
    /// Counts from 1 in its store.
    pub number: u64,
    pub fields: T,
    /// The present state, then those to come.
    states: VecDeque<&'static str>,
    since: Instant,
    /// `None` once listings show it.
    unlisted_until: Option<Instant>,
}

impl<T> Item<T> {
    /// Empty until [`pass`](Self::pass) has set one.
    pub fn state(&self) -> &'static str {
        self.states.front().copied().unwrap_or_default()
    }

    /// Whether no further state is on its way.
    pub fn is_settled(&self) -> bool {
        self.states.len() <= 1
    }

    /// Goes through these states, each for the store's lag, and stays in `end`.
    pub fn pass(&mut self, through: &[&'static str], end: &'static str) -> &mut Self {
        self.states = through.iter().copied().chain([end]).collect();
        self.since = Instant::now();
        self
    }
}

impl<T> Deref for Item<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.fields
    }
}

impl<T> DerefMut for Item<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.fields
    }
}

/// Items in the order of their creation. Looking up an absent id gives the cloud's own refusal.
pub struct Store<T> {
    items: Vec<Item<T>>,
    made: u64,
    lag: Duration,
    absent: fn(&str) -> Reply,
}

impl<T> Store<T> {
    /// `lag` is how long a new item stays out of listings, and how long a passing state lasts.
    pub fn new(lag: Duration, absent: fn(&str) -> Reply) -> Self {
        Self { items: Vec::new(), made: 0, lag, absent }
    }

    /// The `number` that the next item will have.
    pub fn next_number(&self) -> u64 {
        self.made + 1
    }

    pub fn insert(&mut self, id: impl Display, fields: T) -> &mut Item<T> {
        let (id, since) = (id.to_string(), Instant::now());
        let unlisted_until = (!self.lag.is_zero()).then(|| since + self.lag);
        self.made += 1;
        let (number, states) = (self.made, VecDeque::new());
        self.items.push(Item { id, number, fields, states, since, unlisted_until });
        self.items.last_mut().expect("just added")
    }

    pub fn get(&self, id: impl Display) -> Result<&Item<T>, Reply> {
        self.position(id).map(|at| &self.items[at])
    }

    pub fn get_mut(&mut self, id: impl Display) -> Result<&mut Item<T>, Reply> {
        self.position(id).map(|at| &mut self.items[at])
    }

    /// Changes an item, and returns whether it exists.
    pub fn update(&mut self, id: impl Display, change: impl FnOnce(&mut T)) -> bool {
        self.get_mut(id).map(|item| change(item)).is_ok()
    }

    /// Removes an item at once, and answers 204.
    pub fn delete(&mut self, id: impl Display) -> Result<Reply, Reply> {
        let at = self.position(id)?;
        self.items.remove(at);
        Ok(Reply::empty(204))
    }

    fn position(&self, id: impl Display) -> Result<usize, Reply> {
        let id = id.to_string();
        self.items.iter().rposition(|item| item.id == id).ok_or_else(|| (self.absent)(&id))
    }

    /// Every item, listed yet or not.
    pub fn all(&self) -> std::slice::Iter<'_, Item<T>> {
        self.items.iter()
    }

    pub fn all_mut(&mut self) -> std::slice::IterMut<'_, Item<T>> {
        self.items.iter_mut()
    }

    pub fn ids(&self) -> Vec<String> {
        self.all().map(|item| item.id.clone()).collect()
    }

    /// The items that a listing shows.
    pub fn listed(&self) -> impl Iterator<Item = &Item<T>> {
        self.all().filter(|item| item.unlisted_until.is_none())
    }

    /// Lets time pass until `now`. An item in the state `held` stays in it.
    pub fn advance(&mut self, now: Instant, held: Option<&str>) {
        for item in &mut self.items {
            item.unlisted_until.take_if(|until| *until <= now);
            while !item.is_settled() && Some(item.state()) != held && item.since + self.lag <= now {
                item.states.pop_front();
                item.since += self.lag;
            }
        }
        self.items.retain(|item| item.state() != GONE);
    }
}
