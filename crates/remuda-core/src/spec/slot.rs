//! The place of one node in a fleet.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Name, is_default};

/// The place of one node in a fleet. It prints as the node's name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Slot {
    pub pool: Name,
    pub index: u32,
    /// Numbers the slot's failed nodes that are quarantined for debugging, from 1. Otherwise 0.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failure: u32,
    /// Whether this is a surge slot: a replacement that comes up beside the node that it replaces.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_surge: bool,
}

/// What tells a slot from the others of its pool, and orders them.
pub type Position = (u32, u32, bool);

impl Slot {
    pub fn new(pool: &str, index: u32) -> Self {
        Self::at(pool, (index, 0, false))
    }

    pub fn at(pool: &str, (index, failure, is_surge): Position) -> Self {
        Self { pool: pool.into(), index, failure, is_surge }
    }

    pub fn position(&self) -> Position {
        (self.index, self.failure, self.is_surge)
    }

    /// Whether two slots have the same pool and index, as a node's and its replacement's do.
    #[inline]
    pub fn is_beside(&self, other: &Self) -> bool {
        self.index == other.index && self.pool == other.pool
    }

    /// Whether the slot counts towards its pool's `count`.
    pub fn is_regular(&self) -> bool {
        self.failure == 0 && !self.is_surge
    }

    #[must_use]
    pub fn regular(&self) -> Self {
        Self::new(&self.pool, self.index)
    }

    #[must_use]
    pub fn surge(&self) -> Self {
        Self::at(&self.pool, (self.index, 0, true))
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.pool, self.index)?;
        match self.failure {
            0 if self.is_surge => f.write_str("-new"),
            0 => Ok(()),
            1 => f.write_str("-failed"),
            failure => write!(f, "-failed{failure}"),
        }
    }
}
