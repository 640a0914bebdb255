//! The contract between the engine and a cloud.
//!
//! A driver only translates. It never sleeps, rolls back, or repeats a call that may have acted,
//! and keeps nothing that a restart would miss. The engine may drop any of its futures at any
//! `.await`.

mod access;
mod account;
mod blueprint;
mod changes;
mod control_socket;
mod error;
mod extensions;
mod firewall;
mod leases;
mod machine;
mod market;
mod permission;
mod power;
mod proxy;
mod resource;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use schemars::{Schema, SchemaGenerator};

pub use access::{
    Access, GpuUsage, Health, HealthReport, Host, Keys, LogRange, LogSink, Probe, SshRoute, Update,
};
pub use account::{
    Found, Onboarding, account_of_key, is_account_of_key, replaced_key, why_another_key_fails,
};
pub use blueprint::{
    Attribute, Blueprint, BlueprintRequest, Length, Lifetime, Part, Renewal, Scope,
};
pub use changes::{Changes, EndChange};
pub use control_socket::ControlSocket;
pub use error::{CloudError, Concern, ErrorKind};
pub use extensions::{
    Billing, Drift, Extensions, FabricRequest, Fabrics, Review, TakeOver, Unmarked,
};
pub use firewall::{Firewall, FirewallOutcome};
pub use leases::{Lease, LeaseRequest, LeaseState, Leases, Reservation};
pub use machine::{Delivery, Device, Finder, Key, LaunchIndex, Machine};
pub use market::{Market, PriceList};
pub use permission::{Permission, RequiredPermission};
pub use power::{Power, PowerControl, Scratch, Stopping};
pub use proxy::{CataloguePath, Document, Lookup, Proxy, Unlisted};
pub use resource::{
    Attributes, ForwardedPort, Resource, ResourceKind, Status, Timer, parse_address,
};

use crate::market::{Catalogue, Money};
use crate::spec::{Boot, Cloud, Placement, Pool, Problem};
use crate::{Choices, Environment, Mark, Timestamp};

/// One `kind` of the fleet file: how to describe it, and how to open it.
#[derive(Clone, Copy)]
pub struct CloudKind {
    pub name: &'static str,
    /// The keys that this kind adds to an entry of `clouds`.
    pub cloud_schema: fn(&mut SchemaGenerator) -> Schema,
    /// The keys that this kind adds to a placement.
    pub placement_schema: fn(&mut SchemaGenerator) -> Schema,
    /// What a placement on this kind needs when its fleet was sent to a server. `None` promises
    /// that it reaches neither the server's own computer nor, unchecked, into the account.
    pub permission: fn(&Pool, &Placement) -> Option<RequiredPermission>,
    /// `None` for a kind that needs no account, or that no credentials alone can describe.
    pub onboarding: Option<Onboarding>,
    pub open: Open,
}

/// Checks a cloud's settings. It makes no call and needs no credentials: those are looked for at
/// the first call. A problem's path is relative to the cloud's entry.
pub type Open = fn(&Cloud, &Environment) -> Result<Arc<dyn Driver>, Problem>;

/// Opens the driver of any cloud, so that the engine needs to know none by name.
pub trait Connector: Send + Sync {
    /// Opens a cloud's driver. The cloud's `choices` override the environment's variables.
    fn open(&self, cloud: &Cloud) -> Result<Arc<dyn Driver>, Problem>;

    /// The catalogue that was last stored for this cloud and account, however old.
    fn cached_catalogue(&self, _cloud: &Cloud, _account: &str) -> Option<Catalogue> {
        None
    }

    fn cache_catalogue(&self, _cloud: &Cloud, _account: &str, _catalogue: &Catalogue) {}
}

/// What a driver declares about its cloud.
#[derive(Debug)]
pub struct Capabilities {
    /// Every kind of resource, in the order in which a node's resources must be deleted.
    pub kinds: &'static [ResourceKind],
    /// How long a create may take to show in a listing, unless the user says otherwise.
    pub settle: Duration,
    /// The shortest useful pause between two listings.
    pub poll: Duration,
    /// Whether the cloud bills. Changes to one that does not need no confirmation.
    pub billed: bool,
    /// Whether creates need [`Create::public_key`].
    pub ssh_key: bool,
    pub features: &'static [Feature],
}

impl Capabilities {
    pub fn kind(&self, name: &str) -> Option<&'static ResourceKind> {
        self.kinds.iter().find(|kind| kind.name == name)
    }

    pub fn supports(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
            || match feature {
                Feature::Env | Feature::Files => self.supports(Feature::Steps),
                Feature::Container => {
                    self.supports(Feature::UserData) || self.supports(Feature::FixedImage)
                }
                Feature::Steps => self.supports(Feature::UserData),
                _ => false,
            }
    }
}

/// A feature of the fleet file that not every kind of cloud has. The loader refuses a pool that
/// needs one which its driver lacks, and the shared test suite picks its cases by them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    Volumes,
    /// Volumes marked `keep`.
    KeptVolumes,
    /// A volume can be attached and grown while its machine runs. Without this, it must be stopped.
    LiveVolumes,
    /// A machine's create also makes, as implicit children, its volumes that are not marked `keep`.
    /// Their parts are in the blueprint all the same: the engine gives each the child with its
    /// [`Resource::position`], and creates one singly only for a machine that lacks it.
    VolumesWithMachine,
    /// Only a machine's create attaches and mounts a volume. So a node is replaced when its volumes
    /// or their mounts change.
    FixedVolumes,
    /// The machine is the pool's `container`. So a node is replaced when that has another image.
    FixedImage,
    /// `public_ip: static`.
    StaticIp,
    /// `ports` and `allow_from`.
    Firewall,
    Spot,
    Labels,
    /// `cloud_init`, and with it [`Steps`](Self::Steps) and [`Container`](Self::Container).
    UserData,
    /// What a node's steps do: `env`, `files`, `packages`, `join`, GPU drivers, and a volume's
    /// `format` and `mount`. Some [deliveries](Delivery) refuse a few of them.
    Steps,
    /// `env` without the steps.
    Env,
    /// `files` without the steps.
    Files,
    Container,
}

/// Resources that exist, by the name of their part.
pub type Inputs = BTreeMap<String, Resource>;

/// One create request, for one resource or a batch of like ones.
#[derive(Clone, Debug)]
pub struct Create {
    pub part: Arc<Part>,
    /// The mark for the new resources. It must be sent in the create request itself.
    pub mark: Mark,
    /// How many resources to create, at most the kind's `create_batch`. Member `n` serves the node
    /// `mark.index + n`.
    pub count: u32,
    /// Whether a batch is of use only if all of it can be had.
    pub whole: bool,
    /// For a machine that has to join others: the [`Resource::zone`] that they are in.
    pub zone: Option<String>,
    /// For a machine: the zone to use if nothing else decides it, not even a volume or a subnet.
    pub preferred_zone: Option<String>,
    /// The part's `dependencies`, and those of its `soft_dependencies` that exist.
    pub inputs: Inputs,
    /// The part's attributes whose values are known by now.
    pub attributes: Attributes,
    /// The first end of a part that [has a timer](Part::has_timer) which can be moved. It replaces
    /// the mark's `expires`.
    pub end: Option<Timestamp>,
    /// For a machine: the hourly price that the fleet's limits have counted, if any needed one. A
    /// cloud whose prices differ from host to host must pay no more.
    pub price: Option<Money>,
    pub boot: Arc<Boot>,
    /// The fleet's generated key in OpenSSH's form, if the driver asked for one.
    pub public_key: Option<String>,
}

impl Create {
    /// The resource of one of the part's `dependencies`.
    pub fn input(&self, part: &str) -> Result<&Resource, CloudError> {
        self.inputs.get(part).ok_or_else(|| {
            CloudError::new(ErrorKind::Invalid, format!("the part `{part}` does not exist"))
        })
    }
}

/// What a listing must cover.
#[derive(Clone, Debug, Default)]
pub struct ListQuery {
    /// Resources marked with this fleet's name, whoever owns them; if `None`, all marked ones.
    /// Deletes run during a listing, and must not make its paging skip one of these.
    pub fleet: Option<String>,
    /// Ids that the engine knows of. It treats one that is not listed as gone, so each that exists
    /// must be returned, even if its mark was removed. Where pages can shift or a filter can hide
    /// one, confirm its absence by id.
    pub expected: Vec<String>,
}

impl ListQuery {
    pub fn asks_for(&self, mark: &Mark) -> bool {
        self.fleet.as_ref().is_none_or(|fleet| *fleet == mark.fleet)
    }
}

#[async_trait]
pub trait Driver: Send + Sync {
    fn capabilities(&self) -> &'static Capabilities;

    /// The resources that one node of a placement needs. Pure, and also the placement's
    /// validation: a key that the cloud cannot honour is a [`Problem`], with a path from
    /// [`BlueprintRequest::pool_problem`] or [`BlueprintRequest::placement_problem`].
    fn blueprint(&self, request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem>;

    /// Tries the credentials, and names the account and region that they reach. The engine stores
    /// the name and stops if it changes, so it must be the same for every way into that account.
    async fn account(&self) -> Result<String, CloudError>;

    /// What the driver takes from the environment to reach its account. It makes no call, but after
    /// [`account`](Self::account) it includes what that found out, such as a profile's region.
    fn choices(&self) -> Choices {
        Choices::default()
    }

    /// Every resource of one kind that the query covers, from all pages. More do no harm, as the
    /// engine checks each mark. A listing that fails midway is an error, never a shorter list.
    async fn list(&self, kind: &str, query: &ListQuery) -> Result<Vec<Resource>, CloudError>;

    /// Sends one mutating call, after any look-ups that it needs. Fewer resources than were asked
    /// for means that the cloud had no capacity for the rest.
    async fn create(&self, request: &Create) -> Result<Vec<Resource>, CloudError>;

    /// Makes `changes` to a resource, and returns it as it now is. It may make just one of them:
    /// the engine calls again while any is left. Must be safe to repeat.
    async fn update(
        &self,
        kind: &str,
        resource: &Resource,
        changes: &Changes,
    ) -> Result<Resource, CloudError>;

    /// Asks for up to the kind's `delete_batch` resources to be deleted, and nothing else with them
    /// but their implicit children. The engine repeats it until a listing shows them gone.
    async fn delete(&self, kind: &str, resources: &[Resource]) -> Result<(), CloudError>;

    fn extensions(&self) -> Extensions<'_> {
        Extensions::default()
    }
}
