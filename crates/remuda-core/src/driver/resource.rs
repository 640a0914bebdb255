//! What a cloud shows of the things that exist in it.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use super::{CloudError, Device};
use crate::{Mark, Timestamp};

/// An IP address in its usual spelling. `None` for any other text.
pub fn parse_address(text: &str) -> Option<String> {
    text.trim().parse::<IpAddr>().ok().map(|address| address.to_string())
}

/// One sort of resource, such as a machine or an address, and how its API behaves.
#[derive(Clone, Debug)]
pub struct ResourceKind {
    /// Stored in the ledger, so never renamed.
    pub name: &'static str,
    /// Whether this is the resource that makes a node: each blueprint has exactly one.
    pub machine: bool,
    /// Whether it can hold the user's data: a volume, or the disk that a machine boots from.
    pub disk: bool,
    /// Whether it is a public address, which may be billed.
    pub address: bool,
    pub create_batch: u32,
    pub delete_batch: usize,
    /// Whether a repeat of a create with the same token makes nothing more.
    pub idempotent: bool,
    /// False for a kind that takes no tag and no name. Its part must need the machine, and it is
    /// recognised by [`Resource::attached_to`], or by a mark that the driver keeps elsewhere. For
    /// that, it comes to `update` with the mark of its create.
    pub marked: bool,
    /// Kinds that a create of this one also makes under the same mark, such as a machine's disks.
    /// They should go with it; the engine looks, and deletes those that stay.
    pub implicit_children: &'static [&'static str],
    /// Whether it costs nothing. No run waits for a by-product of such a kind to be listed.
    pub free: bool,
    /// Whether two creates at once can take the same thing, so that they must go one at a time.
    pub serial: bool,
    /// For a create that a rival can undo: the resource is not usable until a listing that started
    /// this long after it has shown it.
    pub confirm_after: Duration,
    /// For a container that the user names, and that is made only if it is absent. A create may
    /// answer with one that exists, and listings show that by its id. Whenever one lacks our mark
    /// it is borrowed: used as it is, and in the end forgotten rather than deleted.
    pub borrowable: bool,
}

impl ResourceKind {
    /// A marked kind that is made and deleted singly, and whose create is not safe to repeat.
    pub const fn new(name: &'static str) -> Self {
        Self {
            name,
            machine: false,
            disk: false,
            address: false,
            create_batch: 1,
            delete_batch: 1,
            idempotent: false,
            marked: true,
            implicit_children: &[],
            free: false,
            serial: false,
            confirm_after: Duration::ZERO,
            borrowable: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Status {
    /// On its way, or in a state that the driver does not know.
    Pending,
    Active,
    /// A machine on its way to `Stopped`.
    Stopping,
    Stopped,
    /// Broken for good, and still there. The error's kind decides what is tried next.
    Failed(CloudError),
    Deleting,
    /// Still listed, but in so many words gone.
    Gone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timer {
    /// [`Resource::END`] sets it, sooner or later.
    Movable,
    /// It keeps the end that it was made with.
    Fixed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resource {
    pub id: String,
    pub mark: Option<Mark>,
    /// Its position in the batch that made it.
    pub member: u32,
    pub status: Status,
    /// Why a machine is stopped, going or gone, where the cloud says. Any kind but `Unknown` is a
    /// late refusal of its launch.
    pub ended_by: Option<CloudError>,
    /// For a stopped machine: whether it is billed as if it ran.
    pub is_billed_stopped: bool,
    /// The id of the machine that it is attached to.
    pub attached_to: Option<String>,
    /// For a disk, in GiB.
    pub size: Option<u32>,
    /// For a disk, as its cloud's price list names it, such as `gp3`.
    pub disk_type: Option<String>,
    /// For an attached volume: how its node finds it.
    pub device: Option<Device>,
    /// For an attached by-product that is one of the pool's `volumes`: its place in that list when
    /// the machine was made, as its device's name or LUN tells.
    pub position: Option<usize>,
    pub machine_type: Option<String>,
    /// What a machine booted from, by the cloud's id for it.
    pub image: Option<String>,
    /// For a machine or a kept volume, as [`Offer::zone`](crate::market::Offer::zone) spells it.
    pub zone: Option<String>,
    /// As the cloud gave them. The engine drops what [is no IP address](parse_address).
    pub public_ip: Option<String>,
    pub private_ip: Option<String>,
    /// When a reservation begins. A node's `timeout` does not run before then.
    pub starts_at: Option<Timestamp>,
    /// When it ends with no help from Remuda: a lease's end, or a timer on a machine.
    pub ends_at: Option<Timestamp>,
    /// For a machine that can end itself, whether or not it has an end now.
    pub timer: Option<Timer>,
    /// The present values of its part's attributes, and whatever else the driver wants back later.
    pub attributes: BTreeMap<String, String>,
}

impl Resource {
    /// An attribute that the engine itself gives, to prolong a lease or to set a timer: the new end,
    /// as an RFC 3339 time. If the cloud refuses a lease that much, the engine asks for less. In
    /// the create of a part that [has a timer](super::Part::has_timer), it replaces the mark's
    /// `expires` as the first end, but only of a timer that can be moved.
    pub const END: &str = "remuda:end";
    /// The same, to shorten a lease. [`END`](Self::END) never does that.
    pub const END_BY: &str = "remuda:end-by";
    /// The end that switches a timer off: the year 3000.
    pub const NEVER: Timestamp = Timestamp(32_503_680_000_000);
    /// Clouds keep ends to the minute.
    pub const END_PRECISION: Duration = Duration::from_secs(60);
    /// Comes with [`END`](Self::END) when the reason is a failed machine that is kept for
    /// debugging: that machine's name, for the resource to be renamed after.
    pub const KEPT_FOR: &str = "remuda:kept-for";

    /// An attribute that the engine itself gives to a volume whose `keep` has changed: `true` or
    /// `false`. The volume comes to `update` with the mark that it is to bear from now on. The
    /// driver first sees to it that a kept one does not go with its machine, and then writes that
    /// mark. The engine asks until the volume shows a mark with this `keep`.
    pub const KEEP: &str = "remuda:keep";
    /// Starts an attribute by which a machine gives the id of one of its parts: `remuda:uses:PART`.
    /// It lets a new ledger place a resource whose mark has no room for its part and its pool.
    pub const USES: &str = "remuda:uses:";

    pub fn new(id: impl Into<String>, mark: Option<Mark>, status: Status) -> Self {
        Self {
            id: id.into(),
            mark,
            member: 0,
            status,
            ended_by: None,
            is_billed_stopped: false,
            attached_to: None,
            size: None,
            disk_type: None,
            device: None,
            position: None,
            machine_type: None,
            image: None,
            zone: None,
            public_ip: None,
            private_ip: None,
            starts_at: None,
            ends_at: None,
            timer: None,
            attributes: BTreeMap::new(),
        }
    }

    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.get(name).map(String::as_str)
    }
}
