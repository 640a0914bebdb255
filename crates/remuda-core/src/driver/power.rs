//! Stopping a machine, and starting it again with its disks.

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

/// Disks that are part of a machine and no resource of their own, such as EC2's instance store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scratch {
    /// As the cloud calls them, such as `instance store`.
    pub name: &'static str,
    pub survives_stop: bool,
}
