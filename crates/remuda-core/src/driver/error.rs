//! A cloud's failures, sorted by what the engine does about them.

use std::fmt::Display;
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
    /// The account has too little money or credit. All that is on this cloud is skipped.
    Balance,
    /// The credentials are missing, wrong or not enough. The next placement is tried.
    Denied,
    /// The request is wrong, or is refused for a reason that we do not know. The next placement is
    /// tried.
    Invalid,
}

/// What a refusal is about, where that is not what its [`ErrorKind`] implies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Concern {
    /// This machine type on this cloud, in any zone, as spot or on demand.
    Type,
    /// All spot machines of this cloud.
    Spot,
    /// The fabric. The same machines could be had without it.
    Fabric,
    /// The machine itself. A quota that ends a launch late is otherwise taken to be of its disks.
    Machine,
}

/// A failed call to a cloud. `message` is shown and stored: it quotes the cloud, and never holds a
/// secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct CloudError {
    pub kind: ErrorKind,
    pub message: String,
    pub concern: Option<Concern>,
}

impl CloudError {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), concern: None }
    }

    #[must_use]
    pub fn about(self, concern: Concern) -> Self {
        Self { concern: Some(concern), ..self }
    }

    /// Adds the step that would mend it, such as "raise the quota at ...".
    #[must_use]
    pub fn hint(self, step: impl Display) -> Self {
        Self { message: format!("{}; {step}", self.message.trim_end_matches('.')), ..self }
    }

    /// Says what was being done, ahead of the message.
    #[must_use]
    pub fn context(&self, doing: impl Display) -> Self {
        Self { message: format!("{doing}: {self}"), ..*self }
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
