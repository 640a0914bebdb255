//! What the clouds have reported in this run, and the state of the calls about each resource.

use std::collections::BTreeMap;

use remuda_core::driver::{CloudError, Resource};
use remuda_core::state::{Hardware, Record, RecordId, ShapeId};
use remuda_core::{Name, Timestamp};

use super::Retry;
use super::by_record::ByRecord;
use crate::market::CatalogueState;

/// A count of responses. It orders a listing and a response that have the same timestamp.
pub type Tick = u64;

/// All that this run has observed. Large values are boxed, since maps reserve room for unused
/// entries.
#[derive(Clone, Default)]
pub struct Observed {
    pub tick: Tick,
    pub clouds: BTreeMap<String, Box<ObservedCloud>>,
    pub observations: ByRecord<Observation>,
    /// The ids of our own resources, and of those that a cloud reports as gone. A resource that is
    /// attached to any other id is in somebody else's use.
    pub ours_or_gone: foldhash::HashSet<Name>,
    /// The ids of the machines on which a listing has shown an implicit child.
    pub machines_with_children: foldhash::HashSet<String>,
    pub descriptions: BTreeMap<ShapeId, Description>,
}

impl Observed {
    pub fn cloud_failure(&self, cloud: &str) -> Option<&CloudError> {
        self.clouds.get(cloud)?.failure.as_ref()
    }

    pub fn listing(&self, cloud: &str, kind: &str) -> Option<&Listing> {
        self.clouds.get(cloud)?.listings.get(kind).map(Box::as_ref)
    }

    pub fn observation(&self, id: RecordId) -> Option<&Observation> {
        self.observations.get(id)
    }

    pub fn resource(&self, id: RecordId) -> Option<&Resource> {
        self.observation(id)?.resource.as_ref()
    }

    /// What a resource is attached to, if that is somebody else's.
    pub fn foreign_user<'r>(&self, resource: &'r Resource) -> Option<&'r str> {
        resource.attached_to.as_deref().filter(|id| !self.ours_or_gone.contains(*id))
    }

    pub fn listing_mut(&mut self, cloud: &str, kind: &'static str) -> &mut Listing {
        self.clouds.entry(cloud.to_owned()).or_default().listings.entry(kind).or_default()
    }

    /// The disks without a record that the last listing showed on a machine.
    pub fn disks_on(&self, machine: &Record) -> impl Iterator<Item = &AttachedDisk> {
        let listings = self
            .clouds
            .get(machine.key.cloud.as_str())
            .into_iter()
            .flat_map(|it| it.listings.values());
        listings.filter_map(|listing| listing.attached.get(machine.id.as_ref()?)).flatten()
    }

    /// Adds clouds to the refresh that neither the goal's pools nor the ledger need.
    pub fn also_refresh(&mut self, clouds: impl Iterator<Item = String>) {
        clouds.for_each(|cloud| _ = self.clouds.entry(cloud).or_default());
    }
}

/// The state of this run's lookup of one shape's hardware.
#[derive(Clone)]
pub enum Description {
    Requested(Timestamp),
    /// `None` if the lookup failed. That fails nothing else: the next run tries again.
    Finished(Option<Hardware>),
}

#[derive(Clone, Default)]
pub struct ObservedCloud {
    /// Set once a sign-in has reached the account that the ledger expects.
    pub account: Option<String>,
    pub sign_in_call: Retry,
    /// The error after which this run makes no more calls to the cloud.
    pub failure: Option<CloudError>,
    pub listings: BTreeMap<&'static str, Box<Listing>>,
    pub catalogue: CatalogueState,
    pub catalogue_call: Retry,
}

#[derive(Clone, Default)]
pub struct Listing {
    pub call: Retry,
    /// When the last complete listing started and ended.
    pub last: Option<(Timestamp, Timestamp)>,
    /// When the kind last had a change accepted. Polls thin out from then on.
    pub last_change: Timestamp,
    /// Whether the next listing is likely to end a wait, and so skips the usual pause.
    pub is_urgent: bool,
    /// Asks for one more listing that starts after this tick, as for a machine's implicit children.
    pub needed_since: Option<Tick>,
    /// Resources with our mark that no stored intent explains.
    pub orphans: Vec<Resource>,
    /// Why the last listing did not cover the whole cloud, as when a lent host did not answer.
    pub gap: Option<String>,
    /// The disks that came with machines and have no record, by the id of the machine.
    pub attached: foldhash::HashMap<String, Vec<AttachedDisk>>,
    /// Whether `attached` got one of a pool's volumes from the last listing.
    pub has_attached_volumes: bool,
}

#[derive(Clone)]
pub struct AttachedDisk {
    pub id: String,
    pub size: Option<u32>,
    pub disk_type: Option<String>,
    /// The listed resource, if the disk is one of its pool's volumes.
    pub volume: Option<Box<Resource>>,
}

/// What is known of one record's resource.
#[derive(Clone, Default)]
pub struct Observation {
    /// The resource as last reported, by a listing or another response.
    pub resource: Option<Resource>,
    /// The tick of the response that last changed it. Listings that started earlier are stale.
    pub changed: Tick,
    /// When the latest listing that showed it started.
    pub last_listed: Option<Timestamp>,
    /// Whether no listing has covered it since that response.
    pub awaits_listing: bool,
    /// When the latest listing started, if it lacked the resource.
    pub missing: Option<Timestamp>,
    /// The call that updates or deletes it.
    pub call: Retry,
    pub updates: u32,
    pub deletion: Deletion,
    pub end_changes: EndChanges,
}

/// This run's requests to move the end of a resource.
#[derive(Clone, Default)]
pub struct EndChanges {
    pub first_requested: Option<Timestamp>,
    /// The earliest end that was refused.
    pub refused: Option<Timestamp>,
    /// The last end that was requested and not refused.
    pub granted: Option<Timestamp>,
    pub is_over: bool,
}

impl Observation {
    pub fn is_still_listed(&self) -> bool {
        !self.awaits_listing && self.missing.is_none()
    }
}

#[derive(Clone, Default)]
pub struct Deletion {
    pub deadline: Option<Timestamp>,
    pub accepted: bool,
    /// The largest delete batch it may join. Halved at each refusal, to isolate the member at
    /// fault.
    pub batch_limit: Option<usize>,
    /// Why this run has stopped trying.
    pub stuck: Option<String>,
}
