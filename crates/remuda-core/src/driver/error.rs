//! A cloud's failures, sorted by what the engine does about them.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The cloud may have acted: a time-out, a 5xx, a reply that cannot be read. When in doubt,
    /// use this one; every other kind promises that nothing was made.
    Unknown,
    /// The request never reached the cloud. It is repeated a few times.
    Unreachable,
    /// Too many requests. The engine slows down, and obeys the wait if there is one.
    Throttled(Option<Duration>),
    /// Not possible yet: in use, or an input is not visible. It is repeated until a deadline.
    Busy,
    /// An earlier request with this token or name got through. The engine looks for its result.
    Exists,
    NotFound,
    /// The cloud has none of these now. The next placement is tried.
    Capacity,
    /// The account may have no more of these. The next placement is tried.
    Quota,
    /// The credentials are missing, wrong or not enough. The next placement is tried.
    Denied,
    /// The request is wrong, and will stay so. The pool stops.
    Invalid,
}

/// A failed call to a cloud. `message` is shown and stored: it quotes the cloud, and never holds a
/// secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct CloudError {
    pub kind: ErrorKind,
    pub message: String,
}

impl CloudError {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// Turns `Unknown` into `Unreachable`, for a look-up ahead of a mutating call: however it
    /// failed, nothing was made.
    #[must_use]
    pub fn before_sending(self) -> Self {
        match self.kind {
            ErrorKind::Unknown => Self { kind: ErrorKind::Unreachable, ..self },
            _ => self,
        }
    }
}
