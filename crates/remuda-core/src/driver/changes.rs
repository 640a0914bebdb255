//! What an update is to change about a resource.

use super::Attributes;
use crate::Timestamp;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    /// The part's attributes whose wanted values differ from those last observed.
    pub attributes: Attributes,
    /// Whether to start a machine that [is created stopped](super::Part::is_created_stopped).
    pub start: bool,
    pub end: Option<EndChange>,
    /// The name of a failed machine that is quarantined for debugging. It comes with `end` when
    /// that machine's lease is extended, so that the lease can be renamed after it.
    pub kept_for: Option<String>,
    /// A volume's new `keep`. The volume is passed with its new mark. The driver first makes sure
    /// that a kept volume is not deleted with its machine, and then writes that mark. The engine
    /// repeats the update until the volume shows a mark with this `keep`.
    pub keep: Option<bool>,
}

/// A new [`Resource::ends_at`](super::Resource::ends_at).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndChange {
    /// Sets a timer, or extends a lease. It never shortens a lease. If the cloud refuses a lease
    /// that much, the engine asks for less.
    MoveTo(Timestamp),
    /// Shortens a lease.
    ShortenTo(Timestamp),
}

impl EndChange {
    pub fn time(self) -> Timestamp {
        match self {
            Self::MoveTo(time) | Self::ShortenTo(time) => time,
        }
    }
}

impl From<Attributes> for Changes {
    fn from(attributes: Attributes) -> Self {
        Self { attributes, ..Self::default() }
    }
}

impl From<EndChange> for Changes {
    fn from(end: EndChange) -> Self {
        Self { end: Some(end), ..Self::default() }
    }
}
