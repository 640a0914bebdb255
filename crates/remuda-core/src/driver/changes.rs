//! What an update is to change about a resource.

use super::Attributes;
use crate::Timestamp;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    /// Those of the part's attributes that differ from what the resource last showed.
    pub attributes: Attributes,
    /// Whether to start a machine that [is created stopped](super::Part::is_created_stopped).
    pub start: bool,
    pub end: Option<EndChange>,
    /// Comes with `end` when a lease is prolonged under a failed machine that is kept for
    /// debugging: that machine's name, for the lease to be renamed after.
    pub kept_for: Option<String>,
    /// A volume's new `keep`. The volume comes with the mark that it is to bear from now on. The
    /// driver first sees to it that a kept one does not go with its machine, and then writes that
    /// mark. The engine asks until the volume shows a mark with this `keep`.
    pub keep: Option<bool>,
}

/// A new [`Resource::ends_at`](super::Resource::ends_at).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndChange {
    /// Sets a timer, or prolongs a lease. It never shortens a lease. If the cloud refuses a lease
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
