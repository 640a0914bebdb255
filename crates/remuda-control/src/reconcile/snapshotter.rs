//! An observer that takes snapshots of a fleet's progress during a pass, and forwards everything
//! else to the front end's observer.

use std::collections::BTreeMap;
use std::time::Duration;

use remuda_core::Event;
use remuda_engine::{Called, FleetStatus, Observer, PoolProgress};
use tokio::sync::watch;
use tokio::time::Instant;

const LEAST_PAUSE: Duration = Duration::from_millis(250);

pub type ProgressSnapshot = (FleetStatus, BTreeMap<String, PoolProgress>);

pub struct Snapshotter<'a> {
    observer: Box<dyn Observer + 'a>,
    takes_snapshots: bool,
    snapshots: watch::Sender<Option<ProgressSnapshot>>,
    pools: BTreeMap<String, PoolProgress>,
    /// Whether the pass has done anything. Most do not, and need no snapshots.
    is_eventful: bool,
    has_changed: bool,
    not_before: Instant,
}

impl<'a> Snapshotter<'a> {
    pub fn new(
        observer: Box<dyn Observer + 'a>,
        takes_snapshots: bool,
    ) -> (Self, watch::Receiver<Option<ProgressSnapshot>>) {
        let (snapshots, receiver) = watch::channel(None);
        let (pools, not_before) = (BTreeMap::new(), Instant::now());
        let snapshotter = Self {
            observer,
            takes_snapshots,
            snapshots,
            pools,
            is_eventful: false,
            has_changed: false,
            not_before,
        };
        (snapshotter, receiver)
    }
}

impl Observer for Snapshotter<'_> {
    fn event(&mut self, event: &Event) {
        self.is_eventful = true;
        self.observer.event(event);
    }

    fn progress(&mut self, pools: &BTreeMap<String, PoolProgress>) {
        self.is_eventful |= pools.values().any(|pool| pool.starting + pool.deleting > 0);
        self.observer.progress(pools);
        if self.is_eventful && self.takes_snapshots {
            self.pools.clone_from(pools);
            self.has_changed = true;
        }
    }

    fn status(&mut self, status: &dyn Fn() -> FleetStatus) {
        if self.has_changed && Instant::now() >= self.not_before {
            let began = Instant::now();
            self.snapshots.send_replace(Some((status(), self.pools.clone())));
            // However large the fleet, showing it takes a small share of the time.
            (self.has_changed, self.not_before) =
                (false, began + LEAST_PAUSE.max(began.elapsed() * 20));
        }
    }

    fn called(&mut self, call: &Called<'_>) {
        self.observer.called(call);
    }
}
