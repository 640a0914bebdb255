//! What the driver remembers of recent replies.

use remuda_driver_kit::prelude::*;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Note {
    /// A create was refused for this offer, which searches may go on showing.
    TakenOffer(u64),
    /// An instance failed on this machine.
    BrokenHost(u64),
    /// Vast.ai has said that there is no such instance.
    GoneInstance(String),
}

#[derive(Default)]
pub struct Notes(Recent<Note, ()>);

impl Notes {
    pub fn add(&self, note: Note) {
        // A large fleet's instances are confirmed over many listings, and none comes back.
        let minutes = if matches!(note, Note::GoneInstance(_)) { 24 * 60 } else { 10 };
        self.0.put(note, (), Duration::from_secs(minutes * 60));
    }

    pub fn has(&self, note: &Note) -> bool {
        self.0.get(note).is_some()
    }
}
