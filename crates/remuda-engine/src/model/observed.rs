//! What the clouds have shown in this run, and the calls that are out about each resource.

use std::collections::BTreeMap;

use remuda_core::Timestamp;
use remuda_core::driver::{CloudError, Resource};
use remuda_core::state::{Hardware, Record, RecordId, ShapeId};

use super::Retry;
use crate::market::CatalogueState;

/// Counts answers. It orders a listing and an answer that a clock would call simultaneous.
pub type Tick = u64;

/// Large values are boxed, since a map sets aside room for those that it does not have.
#[derive(Clone, Default)]
pub struct Observed {
    pub tick: Tick,
    pub clouds: BTreeMap<String, Box<ObservedCloud>>,
    pub observations: BTreeMap<RecordId, Box<Observation>>,
    /// The ids of our own resources, and of those that a cloud has called gone. A resource that is
    /// attached to any other id is in somebody else's use.
    pub ours_or_gone: foldhash::HashSet<String>,
    /// The ids of the machines on which a listing has shown an implicit child.
    pub machines_with_children: foldhash::HashSet<String>,
    pub descriptions: BTreeMap<ShapeId, Description>,
}

impl Observed {
    pub fn lost(&self, cloud: &str) -> Option<&CloudError> {
        self.clouds.get(cloud)?.lost.as_ref()
    }

    pub fn listing(&self, cloud: &str, kind: &str) -> Option<&Listing> {
        self.clouds.get(cloud)?.listings.get(kind).map(Box::as_ref)
    }

    pub fn observation(&self, id: RecordId) -> Option<&Observation> {
        self.observations.get(&id).map(Box::as_ref)
    }

    pub fn resource(&self, id: RecordId) -> Option<&Resource> {
        self.observation(id)?.resource.as_ref()
    }

    pub fn listing_mut(&mut self, cloud: &str, kind: &'static str) -> &mut Listing {
        self.clouds.entry(cloud.to_owned()).or_default().listings.entry(kind).or_default()
    }

    /// The disks without a record that the last listing showed on a machine.
    pub fn disks_on(&self, machine: &Record) -> impl Iterator<Item = &AttachedDisk> {
        let listings =
            self.clouds.get(&machine.key.cloud).into_iter().flat_map(|it| it.listings.values());
        listings.filter_map(|listing| listing.attached.get(machine.id.as_ref()?)).flatten()
    }

    /// Has clouds looked at that neither the goal's pools nor the ledger call for.
    pub fn also_refresh(&mut self, clouds: impl Iterator<Item = String>) {
        clouds.for_each(|cloud| _ = self.clouds.entry(cloud).or_default());
    }
}

/// This run's question about one shape.
#[derive(Clone)]
pub enum Description {
    Asked(Timestamp),
    /// `None` after a failure, which is no reason to fail anything: the next run asks again.
    Answered(Option<Hardware>),
}

#[derive(Clone, Default)]
pub struct ObservedCloud {
    /// Set once the account is known, and is the one on record.
    pub account: Option<String>,
    pub identify: Retry,
    /// Why this run makes no more calls to it.
    pub lost: Option<CloudError>,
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
    /// The next listing is likely to end a wait, so it need not keep the usual pause.
    pub is_urgent: bool,
    /// Since when one more listing is needed whatever else waits, as for a machine's by-products.
    pub needed_since: Option<Tick>,
    /// Marked as ours, but explained by no request on record.
    pub orphans: Vec<Resource>,
    /// The disks that came with machines and have no record, by the id of the machine.
    pub attached: foldhash::HashMap<String, Vec<AttachedDisk>>,
    /// Whether the last listing put one of a pool's volumes among those.
    pub has_attached_volumes: bool,
}

#[derive(Clone)]
pub struct AttachedDisk {
    pub id: String,
    pub size: Option<u32>,
    pub disk_type: Option<String>,
    /// All that was listed of it, if it is one of its pool's volumes.
    pub volume: Option<Box<Resource>>,
}

/// What is known of one record's resource.
#[derive(Clone, Default)]
pub struct Observation {
    /// The latest word on it, from a listing or a reply.
    pub resource: Option<Resource>,
    /// The answer that last changed it. Listings that started earlier are out of date.
    pub changed: Tick,
    /// When the latest listing that showed it started.
    pub last_listed: Option<Timestamp>,
    /// Whether no listing has spoken of it since that answer.
    pub awaits_listing: bool,
    /// When the latest listing started, if it lacked the resource.
    pub missing: Option<Timestamp>,
    /// Its update or its deletion.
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
    /// The last end that was asked for and not refused.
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
    /// Halved whenever a batch that held it was refused, to find the one at fault.
    pub batch_limit: Option<usize>,
    /// Why this run has stopped trying.
    pub stuck: Option<String>,
}
