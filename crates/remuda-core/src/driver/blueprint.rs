//! Which resources a node needs, and in what order.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{CloudError, Driver, ErrorKind, Feature, Machine, Scratch, Stopping};
use crate::market::Fabric;
use crate::spec::{Boot, Placement, Pool, Problem, Volume, When};

/// The request for a blueprint: one placement of one pool.
#[derive(Clone, Copy, Debug)]
pub struct BlueprintRequest<'a> {
    pub fleet: &'a str,
    pub pool_name: &'a str,
    pub pool: &'a Pool,
    /// The placement's position in `from`.
    pub position: usize,
    pub placement: &'a Placement,
    /// What the node runs, with placeholder addresses, for checking sizes. The real one comes with
    /// each create.
    pub boot: &'a Boot,
    /// The fabric that the node is to have, as [`Fabrics`](super::Fabrics) described it.
    pub fabric: Option<Fabric>,
}

impl<'a> BlueprintRequest<'a> {
    /// The request for the placement at `position` in the pool's `from`, as written, without a
    /// fabric. Panics if there is none.
    pub fn new(
        fleet: &'a str,
        pool_name: &'a str,
        pool: &'a Pool,
        position: usize,
        boot: &'a Boot,
    ) -> Self {
        let placement = &pool.from[position];
        Self { fleet, pool_name, pool, position, placement, boot, fabric: None }
    }

    /// Roots a problem at the pool.
    pub fn pool_problem(&self, problem: Problem) -> Problem {
        problem.under(self.pool_name).under("pools")
    }

    /// Roots a problem at the placement.
    pub fn placement_problem(&self, problem: Problem) -> Problem {
        self.pool_problem(problem.under(self.position).under("from"))
    }

    /// Each form in which the driver could be asked for this placement, for checks that make no
    /// call. An example offer is the placeholder for the one that will be chosen.
    pub fn examples(&self, driver: &dyn Driver) -> Vec<Placement> {
        let market = driver.market().filter(|_| self.pool.needs().is_some());
        let complete = |placement: Placement| match market.filter(|it| it.is_open(&placement)) {
            Some(market) => market.narrow(&placement, &market.example()),
            None => placement,
        };
        let has_spot = driver.capabilities().supports(Feature::Spot);
        self.pool.settle_spot(self.placement, has_spot).into_iter().map(complete).collect()
    }

    /// Refuses a pool's `ssh` key, for a cloud whose nodes are not reached by SSH.
    pub fn refuse_ssh_settings(&self) -> Result<(), Problem> {
        if self.pool.ssh.is_default() {
            return Ok(());
        }
        let message = format!("the nodes of cloud `{}` have no SSH", self.placement.cloud);
        Err(self.pool_problem(Problem::at("ssh", message).hint("remove the key")))
    }

    /// What the names of this placement's machines start with.
    pub fn name_prefix(&self) -> String {
        let default = || format!("{}-{}", self.fleet, self.pool_name);
        self.placement.name.clone().unwrap_or_else(default)
    }
}

#[derive(Clone, Debug)]
pub struct Blueprint {
    pub parts: Vec<Arc<Part>>,
}

impl FromIterator<Part> for Blueprint {
    fn from_iter<I: IntoIterator<Item = Part>>(parts: I) -> Self {
        Self { parts: parts.into_iter().map(Arc::new).collect() }
    }
}

impl Blueprint {
    pub fn part(&self, name: &str) -> Option<&Arc<Part>> {
        self.parts.iter().find(|part| part.name == name)
    }
}

/// Who shares one resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Fleet,
    Pool,
    Node,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lifetime {
    /// Deleted with its machine, and created again for a replacement.
    Machine,
    /// Stays while any node's blueprint has it, so it passes to a replacement.
    Needed,
    /// Stays even after `down`, and is used again by the next node in its slot.
    Kept,
}

/// The wanted value of something that can change on a resource that exists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attribute {
    Is(String),
    /// A number that can grow but not shrink, such as a disk's size: a larger one serves as well.
    AtLeast(u32),
    /// The id of another part, once that part is active.
    IdOf(String),
    /// How many nodes use this shared part. It falls only once their machines are gone.
    NodeCount,
    /// Like `NodeCount`, for a part that can grow but not shrink: a larger value serves as well.
    AtLeastNodeCount,
}

impl Attribute {
    pub fn is_met(&self, wanted: &str, shown: Option<&str>) -> bool {
        let number = |text: &str| text.parse::<u64>().ok();
        match self {
            Self::AtLeast(_) | Self::AtLeastNodeCount => shown.and_then(number) >= number(wanted),
            _ => shown == Some(wanted),
        }
    }
}

/// When and how far to extend a resource that would otherwise end while it is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Renewal {
    /// The resource is renewed once this little time is left.
    pub within: Duration,
    /// A renewal moves the resource's end to this long from now.
    pub length: Duration,
}

/// How long a lease is made for when no limit cuts it short.
#[derive(Clone, Debug)]
pub enum Length {
    /// This long from the lease's start.
    For(Duration),
    /// Until this time, as it was understood in this time zone when the lease was made.
    Until(When, TimeZone),
}

/// One resource of a blueprint.
///
/// The engine creates it once its `dependencies` are usable. It is usable itself when it
/// is active and shows all its `attributes`.
#[derive(Clone, Debug)]
pub struct Part {
    /// The part's name. Parts with one name and scope on one cloud are one resource, so a part that
    /// outlives its machine must have in its name whatever cannot be changed later, such as its
    /// network. Stored in the ledger, so a release never renames one.
    pub name: String,
    pub kind: &'static str,
    pub scope: Scope,
    pub lifetime: Lifetime,
    pub dependencies: Vec<String>,
    /// Parts that the create takes into account if they exist, but does not wait for: a machine
    /// follows its kept volume into that volume's zone. One that is in `dependencies` too is waited for,
    /// unless the machine's predecessor still has it.
    pub soft_dependencies: Vec<String>,
    pub attributes: BTreeMap<String, Attribute>,
    pub renewal: Option<Renewal>,
    pub length: Option<Length>,
    /// Whether the machine can end itself at a given time.
    pub has_timer: bool,
    /// A warning for the user, given by a plan or a run that creates this part.
    pub caveat: Option<&'static str>,
    /// For a machine: whether it can be stopped, and whether it is billed then.
    pub stopping: Stopping,
    /// Whether the create leaves the machine stopped. The engine then asks for
    /// [`Changes::start`](super::Changes::start).
    pub is_created_stopped: bool,
    /// Whether a lease holds room for the machine. One that the cloud accepts and then fails is
    /// launched again until the `timeout`, since the room is there and is hard to get again.
    pub is_reserved: bool,
    /// The least time from one create of this kind to the next, where the cloud demands one.
    pub spacing: Duration,
    /// For a machine that is slow to boot: its `timeout`, unless the pool sets one.
    pub timeout: Option<Duration>,
    /// The description from which a machine's user data is built, so that it can be shown. It has
    /// placeholders for what only a create knows.
    pub description: Option<Machine>,
    pub scratch: Option<Scratch>,
    /// What plans call the disk that lasts as long as the machine, where that is no boot disk.
    pub own_disk: Option<&'static str>,
    /// What only one machine can have at a time, such as "the address 192.0.2.1". A machine is
    /// deleted before a replacement that has one of the same.
    pub exclusive: Vec<String>,
    params: serde_json::Value,
}

impl Part {
    /// A part of one node that goes with its machine. `params` come back with the create.
    pub fn new(name: impl Into<String>, kind: &'static str, params: &impl Serialize) -> Self {
        Self {
            name: name.into(),
            kind,
            scope: Scope::Node,
            lifetime: Lifetime::Machine,
            dependencies: Vec::new(),
            soft_dependencies: Vec::new(),
            attributes: BTreeMap::new(),
            renewal: None,
            length: None,
            has_timer: false,
            caveat: None,
            stopping: Stopping::Impossible("this kind of cloud cannot stop a machine"),
            is_created_stopped: false,
            is_reserved: false,
            spacing: Duration::ZERO,
            timeout: None,
            description: None,
            scratch: None,
            own_disk: None,
            exclusive: Vec::new(),
            params: serde_json::to_value(params).unwrap_or_default(),
        }
    }

    /// The part for one of a pool's `volumes`.
    pub fn of_volume(volume: &Volume, kind: &'static str, params: &impl Serialize) -> Self {
        let lifetime = if volume.keep { Lifetime::Kept } else { Lifetime::Machine };
        Self::new(Self::name_of_volume(&volume.name), kind, params).lasting(lifetime)
    }

    #[must_use]
    pub fn shared_by(self, scope: Scope) -> Self {
        Self { scope, lifetime: Lifetime::Needed, ..self }
    }

    #[must_use]
    pub fn lasting(self, lifetime: Lifetime) -> Self {
        Self { lifetime, ..self }
    }

    #[must_use]
    pub fn depends_on(mut self, part: impl Into<String>) -> Self {
        self.dependencies.push(part.into());
        self
    }

    #[must_use]
    pub fn with(mut self, name: impl Into<String>, attribute: Attribute) -> Self {
        self.attributes.insert(name.into(), attribute);
        self
    }

    /// Depends on another part, and wants its id in the attribute of that part's name.
    #[must_use]
    pub fn linked_to(self, part: &str) -> Self {
        self.depends_on(part).with(part, Attribute::IdOf(part.to_owned()))
    }

    #[must_use]
    pub fn renewed(self, renewal: Renewal) -> Self {
        Self { renewal: Some(renewal), ..self }
    }

    /// The name that the part of one of a pool's `volumes` has on every cloud.
    pub fn name_of_volume(volume: &str) -> String {
        format!("volume-{volume}")
    }

    /// The reverse of [`name_of_volume`](Self::name_of_volume). `None` for any other part.
    pub fn volume_in(part_name: &str) -> Option<&str> {
        part_name.strip_prefix("volume-")
    }

    pub fn counts_nodes(&self) -> bool {
        let counts =
            |attribute| matches!(attribute, &Attribute::NodeCount | &Attribute::AtLeastNodeCount);
        self.attributes.values().any(counts)
    }

    pub fn params<T: DeserializeOwned>(&self) -> Result<T, CloudError> {
        T::deserialize(&self.params).map_err(|error| {
            let message = format!("the driver cannot read its own part `{}`: {error}", self.name);
            CloudError::new(ErrorKind::Invalid, message)
        })
    }
}
