//! What recent replies have shown. It only saves calls and failures, so a restart may lose it.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Note {
    /// A create was refused for this offer, which searches may go on showing.
    TakenOffer(u64),
    /// An instance failed on this machine.
    BrokenHost(u64),
    /// Vast.ai has said that there is no such instance.
    GoneInstance(String),
}

impl Note {
    fn holds_since(&self, since: &Instant) -> bool {
        // A large fleet's instances are confirmed over many listings, and none comes back.
        let minutes = if matches!(self, Self::GoneInstance(_)) { 24 * 60 } else { 10 };
        since.elapsed() < Duration::from_secs(minutes * 60)
    }
}

#[derive(Default)]
pub struct Notes(Mutex<BTreeMap<Note, Instant>>);

impl Notes {
    pub fn add(&self, note: Note) {
        let mut notes = self.lock();
        notes.retain(|note, since| note.holds_since(since));
        notes.insert(note, Instant::now());
    }

    pub fn has(&self, note: &Note) -> bool {
        self.lock().get(note).is_some_and(|since| note.holds_since(since))
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<Note, Instant>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
