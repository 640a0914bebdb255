//! What only a driver knows about the machine that will boot.

use std::collections::BTreeMap;

use super::Firewall;
use crate::market::Fabric;

/// The facts about a machine that its user data depends on. Start from [`Machine::new`], and set
/// what the cloud offers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Machine {
    /// The cloud as a message names it.
    pub cloud: &'static str,
    pub delivery: Delivery,
    /// The most bytes of user data that the cloud takes, before any base64.
    pub limit: usize,
    /// Whether data that is too big as text may be sent as gzip. If not, it is always UTF-8.
    pub gzip: bool,
    pub launch_index: LaunchIndex,
    /// How the node finds each volume, by the volume's name. Each one that the pool formats or
    /// mounts must be here. For a check, give placeholders of the real length.
    pub devices: BTreeMap<String, Device>,
    pub key: Key,
    /// Whether the image asks for uid 1000 for its default user. cloud-init makes that user last,
    /// and fails if another has taken the uid.
    pub reserves_first_uid: bool,
    /// How many GPUs the machine's type promises. `Some(0)` says that it is sure to have none.
    pub gpus: Option<u32>,
    /// The fabric that the machine is made with.
    pub fabric: Option<Fabric>,
    /// What Kubernetes calls the machine, such as `aws:///{zone}/{id}`. The node fills in `{id}`
    /// and `{zone}` with cloud-init's `v1.instance_id` and `v1.availability_zone`.
    pub provider_id: Option<String>,
    /// For a spot machine of a cloud that gives notice: a POSIX shell script that defines
    /// `await_notice`, which returns once the cloud has said that it will take the machine.
    pub notice: Option<&'static str>,
    /// For a machine whose timer can be moved: a POSIX shell script that defines `moved_end`, which
    /// prints the end that the cloud now shows, in seconds since 1970, or fails.
    pub moved_end: Option<&'static str>,
    /// For a machine whose cloud does not filter its traffic: the firewall that it sets up itself.
    /// The engine keeps that up to date, if the machine is its part's `description`.
    pub firewall: Option<Firewall>,
    /// For a machine that may have local NVMe disks, to be mounted at `/ephemeral`: their model.
    pub scratch_model: Option<&'static str>,
}

impl Machine {
    /// A machine that gives plain text to cloud-init, is created singly, and gets its key from the
    /// cloud.
    pub fn new(cloud: &'static str, limit: usize) -> Self {
        Self {
            cloud,
            delivery: Delivery::CloudInit,
            limit,
            gzip: false,
            launch_index: LaunchIndex::Single,
            devices: BTreeMap::new(),
            key: Key::FromCloud,
            reserves_first_uid: false,
            gpus: None,
            fabric: None,
            provider_id: None,
            notice: None,
            moved_end: None,
            firewall: None,
            scratch_model: None,
        }
    }
}

/// What runs a machine's user data.
///
/// For all but cloud-init, the user data is a POSIX shell script that is safe to repeat. If Remuda
/// will log in, that has only the node's identity, and the steps follow over SSH.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    CloudInit,
    /// A machine with systemd runs it as root, once.
    Script,
    /// A container runs it as root, each time that it starts. The image is the pool's `container`.
    Container {
        /// Set if the script is the container's command. It then runs sshd here, and never ends.
        sshd_port: Option<u16>,
        /// For a container whose own files are wiped when it starts again: the mount that is not.
        /// It becomes the working folder, and keeps the host key.
        kept_folder: Option<&'static str>,
    },
    /// A login runs it on a host that is not ours, with `REMUDA_LENT` set and `REMUDA_ROOT` naming a
    /// folder, which takes all our files. Every later command needs those variables too.
    Lent,
}

impl Delivery {
    /// Whether the node is a whole machine, with a systemd that is ours to use.
    pub fn is_whole_machine(self) -> bool {
        matches!(self, Self::CloudInit | Self::Script)
    }
}

/// How a member of a batch learns its position in it. A create of one machine needs none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaunchIndex {
    /// The driver creates machines one at a time.
    Single,
    /// `cloud-init query` gives it under this key, counting from 0.
    Query(&'static str),
    /// The host name ends in a number, which is `first` on the batch's first member.
    Hostname { first: u32 },
}

/// How a node finds a volume. It waits for one that is attached after it has booted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Device {
    /// The first of these that exists, such as `/dev/disk/by-id/virtio-SERIAL`.
    Paths(Vec<String>),
    /// The disk that `Finder` finds under this name, where the guest's name for it is not known.
    Named(&'static Finder, String),
    /// The cloud mounts a filesystem at the volume's `mount`, and the node only waits for that.
    Mounted,
}

/// A shell function that takes the cloud's name for a disk, and prints the path of its device.
#[derive(Debug, PartialEq, Eq)]
pub struct Finder {
    pub function: &'static str,
    /// The script that defines it.
    pub definition: &'static str,
}

/// How the request's `public_key` gets onto the machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Key {
    /// The cloud puts it there.
    FromCloud,
    /// cloud-init gives it to the image's usual user, and a script to root.
    ForDefaultUser,
    /// cloud-init gives it to this user, who is made if need be and may use `sudo`.
    ForUser(String),
}
