//! What a cloud shows of the things that exist in it.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use super::{CloudError, Device, ErrorKind};
use crate::market::{Fabric, Money};
use crate::units::Protocol;
use crate::{Mark, Timestamp};

/// An IP address in its usual spelling. `None` for any other text.
pub fn parse_address(text: &str) -> Option<String> {
    text.trim().parse::<IpAddr>().ok().map(|address| address.to_string())
}

/// One sort of resource, such as a machine or an address, and how its API behaves.
#[derive(Clone, Debug)]
pub struct ResourceKind {
    /// The kind's name. It is stored in the ledger, so it is never renamed.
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
    /// Whether the resource can carry a mark, in a tag or its name. If not, its part must depend on
    /// the machine, and it is recognised by [`Resource::attached_to`], or by a mark that the driver
    /// stores elsewhere. For that, it is passed to `update` with the mark of its create.
    pub marked: bool,
    /// Kinds that a create of this one also makes under the same mark, such as a machine's disks.
    /// They should be deleted with it; the engine checks, and deletes any that remain.
    pub implicit_children: &'static [&'static str],
    /// Whether it costs nothing. No run waits for an implicit child of such a kind to be listed.
    pub free: bool,
    /// Whether an implicit child of this kind is made before its parent is asked for, and so is
    /// left over when that is refused.
    pub precedes_parent: bool,
    /// Whether two creates at once can take the same thing, so that they must go one at a time.
    pub serial: bool,
    /// For a create that another client can undo: the resource is not usable until it shows in a
    /// listing that started this long after the create.
    pub confirm_after: Duration,
    /// Whether this is a container that the user names, and that is created only if it is absent. A
    /// create may return one that exists, and listings show that by its id. One that lacks our mark
    /// is borrowed: used as it is, and in the end forgotten rather than deleted.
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
            precedes_parent: false,
            serial: false,
            confirm_after: Duration::ZERO,
            borrowable: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Status {
    /// Being created, or in a state that the driver does not know.
    Pending,
    Active,
    /// A machine on its way to `Stopped`.
    Stopping,
    Stopped,
    /// Broken for good, and still there. The error's kind decides what is tried next.
    Failed(CloudError),
    /// The cloud cannot see it now, as on a lent host that does not answer. It needs no mark and no
    /// address, since the ledger's stand. One that is on no record only gives a warning.
    Unknown(CloudError),
    Deleting,
    /// Still listed, but the cloud reports it as deleted.
    Gone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timer {
    /// [`Changes::end`](super::Changes::end) can move the end, earlier or later.
    Movable,
    /// The end that was set at the create cannot be changed.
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
    /// For a stopped spot machine: whether the cloud took it. It is deleted and replaced.
    pub is_preempted: bool,
    /// For a stopped machine: whether it will start once there is room. A stop cancels that.
    pub is_start_queued: bool,
    /// The id of the machine that it is attached to, or of a part of that which is deleted earlier.
    pub attached_to: Option<String>,
    /// For a disk, in GiB. For a machine: that of a billed disk which is no resource of its own.
    pub size: Option<u32>,
    /// For a disk, as its cloud's price list names it.
    pub disk_type: Option<String>,
    /// For an attached volume: how its node finds it.
    pub device: Option<Device>,
    /// For an attached implicit child that is one of the pool's `volumes`: its index in that list
    /// when the machine was made, as its device's name or LUN shows.
    pub position: Option<usize>,
    pub machine_type: Option<String>,
    /// For a machine whose price is its own and not its offer's: what it costs an hour.
    pub price: Option<Money>,
    /// For a machine with a `size`: what that disk costs an hour, if the price is its own.
    pub disk_price: Option<Money>,
    /// What a machine booted from, by the cloud's id for it.
    pub image: Option<String>,
    /// For a machine or a kept volume, as [`Offer::zone`](crate::market::Offer::zone) spells it.
    pub zone: Option<String>,
    /// The fabric that a machine was made with, so that it keeps its shape when it is adopted.
    pub fabric: Option<Fabric>,
    /// The addresses as the cloud gave them. The engine drops what [is no IP
    /// address](parse_address).
    pub public_ip: Option<String>,
    pub private_ip: Option<String>,
    /// For a machine behind a port forwarder. Any other port is reached under its own number.
    pub forwarded_ports: Vec<ForwardedPort>,
    /// The user to log in to a machine as, where the cloud says.
    pub login: Option<String>,
    /// For a machine: the ids of resources that it uses, by the names of their parts. They let a
    /// new ledger place a resource whose mark has no room for its part and its pool.
    pub uses: BTreeMap<String, String>,
    /// When a reservation begins. A node's `timeout` does not run before then.
    pub starts_at: Option<Timestamp>,
    /// When it ends with no help from Remuda: a lease's end, or a timer on a machine.
    pub ends_at: Option<Timestamp>,
    /// For a machine that can end itself, whether or not it has an end now.
    pub timer: Option<Timer>,
    /// The present values of its part's attributes, and whatever else the driver wants back later.
    pub attributes: Attributes,
}

/// A resource's attributes, by name. The driver defines names and values, and the engine only
/// compares them.
pub type Attributes = BTreeMap<String, String>;

/// A machine's `port`, which is reached at `public_port` of its `public_ip`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ForwardedPort {
    pub protocol: Protocol,
    pub port: u16,
    pub public_port: u16,
}

impl Resource {
    /// The end that switches a timer off: the year 3000.
    pub const NEVER: Timestamp = Timestamp(32_503_680_000_000);
    /// Clouds store end times only to the minute.
    pub const END_PRECISION: Duration = Duration::from_secs(60);

    pub fn new(id: impl Into<String>, mark: Option<Mark>, status: Status) -> Self {
        Self {
            id: id.into(),
            mark,
            member: 0,
            status,
            ended_by: None,
            is_billed_stopped: false,
            is_preempted: false,
            is_start_queued: false,
            attached_to: None,
            size: None,
            disk_type: None,
            device: None,
            position: None,
            machine_type: None,
            price: None,
            disk_price: None,
            image: None,
            zone: None,
            fabric: None,
            public_ip: None,
            private_ip: None,
            forwarded_ports: Vec::new(),
            login: None,
            uses: BTreeMap::new(),
            starts_at: None,
            ends_at: None,
            timer: None,
            attributes: BTreeMap::new(),
        }
    }

    #[must_use]
    pub fn with_attribute(mut self, name: &str, value: impl ToString) -> Self {
        self.attributes.insert(name.to_owned(), value.to_string());
        self
    }

    /// The mark, for an update that has to write it.
    pub fn own_mark(&self) -> Result<&Mark, CloudError> {
        let unmarked = || CloudError::new(ErrorKind::Invalid, format!("{} has no mark", self.id));
        self.mark.as_ref().ok_or_else(unmarked)
    }

    /// The port of `public_ip` that is forwarded to the machine's `port`, if one is.
    pub fn public_port(&self, protocol: Protocol, port: u16) -> Option<u16> {
        let mut forwarded = self.forwarded_ports.iter();
        forwarded.find(|it| (it.protocol, it.port) == (protocol, port)).map(|it| it.public_port)
    }

    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.get(name).map(String::as_str)
    }
}
