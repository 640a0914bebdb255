//! What one run has seen and tried. None of it is needed after a crash.

use std::collections::{BTreeMap, BTreeSet};

use remuda_core::driver::{CloudError, Resource};
use remuda_core::state::{Key, Record, RecordId, ShapeId};
use remuda_core::{Owner, Timestamp, Token};

use super::hardware::Description;
use super::retry::Retry;
use super::slots::Slots;
use super::unavailable::UnavailableOffering;
use crate::market::CatalogueState;

/// Counts answers. It orders a listing and an answer that a clock would call simultaneous.
pub type Tick = u64;

/// Large values are boxed, since a map sets aside room for those that it does not have.
#[derive(Clone, Default)]
pub struct Memory {
    pub tick: Tick,
    pub clouds: BTreeMap<String, Box<CloudMemory>>,
    pub observations: BTreeMap<RecordId, Box<Observation>>,
    pub creates: BTreeMap<Key, Retry>,
    /// Parts that cannot be had in this run.
    pub refusals: BTreeMap<Key, CloudError>,
    /// Tokens that are not worth sending again.
    pub spent: BTreeSet<Token>,
    /// Doubts that the user has been told of.
    pub explained: BTreeSet<Token>,
    pub slots: Slots,
    pub pools: BTreeMap<String, PoolMemory>,
    /// Ids that are ours, or that a cloud has called gone. What is attached to any other is in
    /// somebody else's use.
    pub ours_or_gone: BTreeSet<String>,
    /// Ids to which a listing has shown a by-product attached.
    pub machines_with_children: foldhash::HashSet<String>,
    /// Owners whose unrecorded resources of this fleet the user has been told of.
    pub warned_of: BTreeSet<Owner>,
    /// Requests whose results, if any, can no longer be recognised, and why.
    pub untraceable: Vec<(Record, String)>,
    /// Those that the user has been given.
    pub caveats: BTreeSet<&'static str>,
    pub price_warnings: BTreeSet<String>,
    /// Ids of resources with an address that the user has been told is none.
    pub odd_addresses: BTreeSet<String>,
    pub descriptions: BTreeMap<ShapeId, Description>,
    pub has_sent_changes: bool,
    /// The machines of launches that have failed. One that was never granted leaves with its record.
    pub failed_launches: BTreeSet<RecordId>,
    /// The limit that has turned the goal to down.
    pub expired: Option<String>,
    /// Whether health checks were cut short, so that a node without a verdict is not known to be fit.
    pub are_checks_cut_short: bool,
}

#[derive(Clone, Default)]
pub struct CloudMemory {
    /// Set once the account is known, and is the one on record.
    pub account: Option<String>,
    pub identify: Retry,
    /// Why this run makes no more calls to it.
    pub lost: Option<CloudError>,
    pub listings: BTreeMap<&'static str, Box<Listing>>,
    pub stock: CatalogueState,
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
    /// Its adjustment or its deletion.
    pub call: Retry,
    pub adjustments: u32,
    pub deletion: Deletion,
    pub upkeep: EndChanges,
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

#[derive(Clone, Default)]
pub struct PoolMemory {
    /// What has failed, in the order of the attempts.
    pub unavailable: Vec<UnavailableOffering>,
    /// When it tries them again, and the pauses so far.
    pub retry_at: Option<Timestamp>,
    pub waiting: Retry,
    /// Why it gains no more nodes.
    pub stopped: Option<String>,
    /// When many of its nodes seem lost at once: the time from which a listing confirms that.
    pub loss_confirmation: Option<Timestamp>,
    pub rollout: Rollout,
}

/// This run's replacements of a pool's ready nodes.
#[derive(Clone, Default)]
pub struct Rollout {
    /// Those under way, by the node's index.
    pub active: BTreeMap<u32, Replacement>,
    pub finished: u32,
    /// After a failure no further one begins.
    pub has_failed: bool,
}

#[derive(Clone, Debug)]
pub struct Replacement {
    pub reason: String,
    /// Why the old machine goes before the new one is granted, if it does.
    pub deletes_first: Option<String>,
    pub is_old_removed: bool,
}
