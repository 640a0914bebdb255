//! Resources that outlive their nodes, or may: what is kept, and what is left over.

use std::fmt;

use remuda_core::driver::{CloudError, ErrorKind, Lifetime};
use remuda_core::market::Money;
use remuda_core::spec::Slot;
use remuda_core::state::{Item, Record, RecordId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::RunState;
use crate::plan::{View, volumes};

/// A resource that exists, or may.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Holding {
    pub cloud: String,
    pub kind: String,
    pub id: Option<String>,
    pub node: Option<String>,
    /// For a disk that is kept or spared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub volume: Option<KeptVolume>,
    /// For what is kept or spared: its price for an hour, unless that is unknown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hourly_cost: Option<Money>,
    pub concern: Concern,
    pub reason: String,
    /// The command that removes it.
    pub remedy: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct KeptVolume {
    /// Its name in `volumes`. `None` for another disk, such as one that a machine booted from.
    pub name: Option<String>,
    pub size_gb: Option<u32>,
    pub zone: Option<String>,
    /// Whether a node has it, so that it cannot be deleted by itself.
    pub in_use: bool,
}

/// Why a resource is listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Concern {
    /// It is marked `keep`.
    Kept,
    /// It has outlived a node that was lost or failed, and goes with `down`.
    Spared,
    /// The cloud has yet to show that it is gone, or to answer for it.
    Unconfirmed,
    /// Its delete has failed.
    FailingDelete,
    /// Its create got no clear answer.
    Doubt,
    /// It bears the ledger's mark, but is not in it.
    Orphan,
}

impl Holding {
    pub fn orphan(cloud: &str, kind: &str, id: &str) -> Self {
        Self {
            cloud: cloud.to_owned(),
            kind: kind.to_owned(),
            id: Some(id.to_owned()),
            node: None,
            volume: None,
            hourly_cost: None,
            concern: Concern::Orphan,
            reason: "it bears this ledger's mark, but is not in it".to_owned(),
            remedy: "remuda orphans --delete".to_owned(),
        }
    }
}

impl fmt::Display for Holding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kind)?;
        self.id.iter().try_for_each(|id| write!(f, " {id}"))?;
        self.node.iter().try_for_each(|node| write!(f, " of {node}"))?;
        write!(f, " on {}: {}", self.cloud, self.reason)
    }
}

pub(super) fn concern(state: &RunState, id: RecordId, record: &Record) -> Concern {
    let is_doubted =
        || state.stored.intents.get(&record.token).is_some_and(|it| it.doubt.is_some());
    match record.id {
        None if is_doubted() => Concern::Doubt,
        Some(_) if refusal_to_delete(state, id).is_some() => Concern::FailingDelete,
        _ => Concern::Unconfirmed,
    }
}

/// Why a resource's delete has failed. `Busy` and `Throttled` are normal in a teardown, and count
/// only once the run gives up.
fn refusal_to_delete(state: &RunState, id: RecordId) -> Option<String> {
    let observation = state.observed.observation(id)?;
    let is_fault = |it: &&CloudError| !matches!(it.kind, ErrorKind::Busy | ErrorKind::Throttled(_));
    let fault = observation.call.error.as_ref().filter(is_fault).map(ToString::to_string);
    observation.deletion.stuck.clone().or(fault)
}

pub(super) fn why_left(state: &RunState, id: RecordId, record: &Record) -> String {
    let stuck = refusal_to_delete(state, id);
    let unseen = state
        .observed
        .cloud_failure(&record.key.cloud)
        .map(|error| format!("cannot ask the cloud: {error}"));
    stuck.or(unseen).unwrap_or_else(|| match record.id {
        Some(_) => "not yet confirmed gone".to_owned(),
        None => "its create got no clear answer".to_owned(),
    })
}

pub(super) fn remedy(state: &RunState, is_kept: bool) -> String {
    let flag = if is_kept { " --include-kept" } else { "" };
    match state.desired.aim().is_down() || is_kept {
        true => format!("remuda down {}{flag}", state.desired.fleet_name()),
        false => format!(
            "remuda up (or, for the whole fleet, remuda down {})",
            state.desired.fleet_name()
        ),
    }
}

pub(super) fn holding(
    state: &RunState,
    record: &Record,
    concern: Concern,
    reason: String,
) -> Holding {
    Holding {
        cloud: record.key.cloud.to_string(),
        kind: record.kind.to_string(),
        id: record.id.clone(),
        node: record.key.place.slot().map(Slot::to_string),
        volume: None,
        hourly_cost: None,
        concern,
        reason,
        remedy: remedy(state, record.lifetime == Lifetime::Kept && !record.to_delete),
    }
}

/// The holding of a record that is kept or spared.
pub(super) fn kept_or_spared(view: &View, id: RecordId, record: &Record) -> Holding {
    let state = view.state;
    let meter = record.extras().next();
    let is_free = state
        .desired
        .clients
        .get(record.key.cloud.as_str())
        .is_some_and(|it| !it.capabilities.billed);
    let hourly_cost = meter.map_or(is_free.then_some(Money::ZERO), |meter| meter.price);
    let volume = state.desired.is_disk(record).then(|| KeptVolume {
        name: record.former_volume().map(str::to_owned),
        size_gb: match meter.map(|meter| &meter.item) {
            Some(Item::Disk { gb, .. }) => *gb,
            _ => None,
        },
        zone: record.zone.clone(),
        in_use: volumes::is_in_use(view, id),
    });
    if record.lifetime == Lifetime::Kept {
        return Holding {
            volume,
            hourly_cost,
            ..holding(state, record, Concern::Kept, "marked `keep`".to_owned())
        };
    }
    let (reason, remedy) = match (&volume, &record.id) {
        (Some(_), Some(id)) => {
            ("no node has it any more, and it may hold work", format!("remuda volumes delete {id}"))
        }
        _ => (
            "a node failed on it, and it stays for the next",
            format!("remuda down {}", state.desired.fleet_name()),
        ),
    };
    Holding {
        volume,
        hourly_cost,
        remedy,
        ..holding(state, record, Concern::Spared, reason.to_owned())
    }
}

pub(super) fn orphans(state: &RunState) -> Vec<Holding> {
    let mut holdings = Vec::new();
    for (cloud, observed) in &state.observed.clouds {
        for (kind, listing) in &observed.listings {
            let unkept =
                listing.orphans.iter().filter(|r| r.mark.as_ref().is_some_and(|m| !m.keep));
            holdings.extend(unkept.map(|resource| Holding::orphan(cloud, kind, &resource.id)));
        }
    }
    holdings
}
