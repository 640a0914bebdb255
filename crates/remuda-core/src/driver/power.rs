//! Stopping a machine, and starting it again with its disks.

use async_trait::async_trait;

use super::{CloudError, Resource};

#[async_trait]
pub trait PowerControl: Send + Sync {
    /// Asks for a machine to be stopped or started, if its part's [`Stopping`] allows that. A stop
    /// is a clean shutdown. The engine repeats the call until a listing shows the effect, so asking
    /// for what is so already, or under way, is no error. A start with no room is `Capacity`.
    async fn set_power(&self, machine: &Resource, power: Power) -> Result<(), CloudError>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Power {
    On,
    Off,
}

/// What [`Power::Off`] does to a machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stopping {
    /// It can be neither stopped nor started. The text says why, as in "a spot instance cannot stop".
    Impossible(&'static str),
    /// Only its disks and addresses are billed from then on.
    Free,
    /// It is still billed in full.
    Billed,
}

/// Disks that are part of a machine and no resource of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scratch {
    /// The cloud's name for these disks, such as `instance store`.
    pub name: &'static str,
    pub survives_stop: bool,
}
