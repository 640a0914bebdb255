//! The state that all of the leader's tasks share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use kube::runtime::reflector::{ObjectRef, Store};
use remuda_core::driver::Driver;
use remuda_core::spec::Cloud;
use remuda_core::{Backoff, Owner, Timestamp};
use remuda_engine::{Orphan, Runtime};
use tokio::sync::mpsc::UnboundedSender;

use super::api::{NodeClaim, names};
use super::claim_state::MachineAttributes;
use super::cluster::Cluster;
use super::metrics::Metrics;
use super::requests::{Classes, Source, kaito};
use super::{Settings, lock};

const BACKOFF: Backoff = Backoff::new(Duration::from_secs(10), Duration::from_secs(5 * 60));

pub struct Context {
    pub settings: Settings,
    pub cluster: Cluster,
    pub owner: Owner,
    pub clouds: BTreeMap<String, Cloud>,
    pub runtime: Runtime,
    pub metrics: Arc<Metrics>,
    pub claims: Store<NodeClaim>,
    pub nodes: Store<Node>,
    pub classes: Classes,
    /// When this process became the leader. The wait before a repair starts no earlier.
    pub since: Timestamp,
    pub notes: Mutex<BTreeMap<String, Note>>,
    pub wakes: UnboundedSender<ObjectRef<NodeClaim>>,
}

/// In-memory notes about a claim, besides its stored state. None is needed after a restart.
#[derive(Default)]
pub struct Note {
    pub delay: RetryDelay,
    /// The machine's attributes in the latest sweep, until they are stored.
    pub observation: Option<MachineAttributes>,
    /// How many sweeps in a row have not listed the machine.
    pub misses: u32,
    /// Resources that two sweeps have listed with the claim's mark, but that its state lacks.
    pub unrecorded: Vec<Orphan>,
    /// The ids of unrecorded resources that an Event has already reported as copies.
    pub copies: BTreeSet<String>,
    pub node_missing_since: Option<Timestamp>,
    /// The reason of the last Event that has no matching condition, so that it is not repeated.
    pub last_reported: Option<&'static str>,
    /// When the last pod left the Node.
    pub emptied_at: Option<Timestamp>,
    pub is_drained: bool,
}

impl Note {
    /// Remembers `reason`, and returns whether it differs from the last one reported.
    pub fn should_report(&mut self, reason: &'static str) -> bool {
        self.last_reported.replace(reason) != Some(reason)
    }
}

/// The backoff after a failed engine run. Without it, the run's own writes to the claim would
/// trigger the next run at once.
#[derive(Default)]
pub struct RetryDelay {
    until: Timestamp,
    failures: u32,
}

impl RetryDelay {
    pub fn left(&self, now: Timestamp) -> Option<Duration> {
        (self.until > now).then(|| self.until - now)
    }

    pub fn lengthen(&mut self, now: Timestamp) -> Duration {
        let delay = BACKOFF.jittered(self.failures, fastrand::f64());
        *self = Self { until: now + delay, failures: self.failures + 1 };
        delay
    }
}

impl Context {
    pub fn now(&self) -> Timestamp {
        self.runtime.clock.now()
    }

    pub fn driver(&self, cloud: &str) -> Option<Arc<dyn Driver>> {
        self.runtime.connector.open(self.clouds.get(cloud)?).ok()
    }

    /// The source that defines a claim's machine, or `None` for another controller's claim.
    pub fn source(&self, claim: &NodeClaim) -> Option<Source> {
        // A claim that we have served stays ours, so that its machine is deleted in the end.
        let serves_kaito = self.clouds.contains_key(kaito::CLOUD);
        match Source::of(claim) {
            Some(Source::Kaito) if serves_kaito => Some(Source::Kaito),
            Some(Source::Class) => Some(Source::Class),
            _ => claim.annotations().contains_key(names::LEDGER).then_some(Source::Kaito),
        }
    }

    pub fn note<T>(&self, claim: &NodeClaim, with: impl FnOnce(&mut Note) -> T) -> T {
        with(lock(&self.notes).entry(claim.id().to_owned()).or_default())
    }

    /// Queues a claim to be reconciled again.
    pub fn wake(&self, claim: &NodeClaim) {
        let _ = self.wakes.send(ObjectRef::new(&claim.name_any()));
    }
}
