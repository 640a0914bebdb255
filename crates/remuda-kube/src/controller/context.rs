//! What all of the leader's work shares.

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
use super::books::Traits;
use super::cluster::Cluster;
use super::metrics::Metrics;
use super::orders::{Classes, Source, kaito};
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
    /// When this process became the leader. What happened before is no ground for haste.
    pub since: Timestamp,
    pub notes: Mutex<BTreeMap<String, Note>>,
    pub wakes: UnboundedSender<ObjectRef<NodeClaim>>,
}

/// What is known of a claim beyond its books. None of it is needed after a restart.
#[derive(Default)]
pub struct Note {
    pub pause: Pause,
    /// What the latest sweep showed of its machine, until that is in the books.
    pub sighting: Option<Traits>,
    /// How many sweeps in a row have not shown its machine.
    pub misses: u32,
    /// What two sweeps have shown with its mark, and its books do not hold.
    pub strays: Vec<Orphan>,
    /// The ids of those among them that an Event has reported as copies.
    pub copies: BTreeSet<String>,
    pub node_missing_since: Option<Timestamp>,
    /// The reason of the last Event that has no condition to show that it was sent.
    pub told: Option<&'static str>,
    /// When the last pod left its Node.
    pub emptied_at: Option<Timestamp>,
    pub is_drained: bool,
}

impl Note {
    /// Returns whether it is news.
    pub fn tells_of(&mut self, reason: &'static str) -> bool {
        self.told.replace(reason) != Some(reason)
    }
}

/// Keeps a failing run of the engine from being repeated at once by its own writes.
#[derive(Default)]
pub struct Pause {
    until: Timestamp,
    failures: u32,
}

impl Pause {
    pub fn left(&self, now: Timestamp) -> Option<Duration> {
        (self.until > now).then(|| self.until - now)
    }

    pub fn lengthen(&mut self, now: Timestamp) -> Duration {
        let pause = BACKOFF.jittered(self.failures, fastrand::f64());
        *self = Self { until: now + pause, failures: self.failures + 1 };
        pause
    }
}

impl Context {
    pub fn now(&self) -> Timestamp {
        self.runtime.clock.now()
    }

    pub fn driver(&self, cloud: &str) -> Option<Arc<dyn Driver>> {
        self.runtime.connector.open(self.clouds.get(cloud)?).ok()
    }

    /// `None` for the claim of another controller.
    pub fn source(&self, claim: &NodeClaim) -> Option<Source> {
        // One that we have served stays ours, so that its machine is given back.
        let serves_kaito = self.clouds.contains_key(kaito::CLOUD);
        match Source::of(claim) {
            Some(Source::Kaito) if serves_kaito => Some(Source::Kaito),
            Some(Source::Class) => Some(Source::Class),
            _ => claim.annotations().contains_key(names::BOOKS).then_some(Source::Kaito),
        }
    }

    pub fn note<T>(&self, claim: &NodeClaim, with: impl FnOnce(&mut Note) -> T) -> T {
        with(lock(&self.notes).entry(claim.id().to_owned()).or_default())
    }

    /// Has a claim looked at again.
    pub fn wake(&self, claim: &NodeClaim) {
        let _ = self.wakes.send(ObjectRef::new(&claim.name_any()));
    }
}
