//! Takes glimpses of a fleet in mid-pass, and hands all else on to the front end's observer.

use std::collections::BTreeMap;
use std::time::Duration;

use remuda_core::Event;
use remuda_engine::{Called, FleetStatus, Observer, PoolProgress};
use tokio::sync::watch;
use tokio::time::Instant;

const LEAST_PAUSE: Duration = Duration::from_millis(250);

pub type Glimpse = (FleetStatus, BTreeMap<String, PoolProgress>);

pub struct Watcher<'a> {
    observer: Box<dyn Observer + 'a>,
    takes_glimpses: bool,
    glimpses: watch::Sender<Option<Glimpse>>,
    pools: BTreeMap<String, PoolProgress>,
    /// Most passes find nothing to do, and need not be watched.
    is_eventful: bool,
    has_news: bool,
    not_before: Instant,
}

impl<'a> Watcher<'a> {
    pub fn new(
        observer: Box<dyn Observer + 'a>,
        takes_glimpses: bool,
    ) -> (Self, watch::Receiver<Option<Glimpse>>) {
        let (glimpses, receiver) = watch::channel(None);
        let (pools, not_before) = (BTreeMap::new(), Instant::now());
        let watcher = Self {
            observer,
            takes_glimpses,
            glimpses,
            pools,
            is_eventful: false,
            has_news: false,
            not_before,
        };
        (watcher, receiver)
    }
}

impl Observer for Watcher<'_> {
    fn event(&mut self, event: &Event) {
        self.is_eventful = true;
        self.observer.event(event);
    }

    fn progress(&mut self, pools: &BTreeMap<String, PoolProgress>) {
        self.is_eventful |= pools.values().any(|pool| pool.starting + pool.deleting > 0);
        self.observer.progress(pools);
        if self.is_eventful && self.takes_glimpses {
            self.pools.clone_from(pools);
            self.has_news = true;
        }
    }

    fn status(&mut self, status: &dyn Fn() -> FleetStatus) {
        if self.has_news && Instant::now() >= self.not_before {
            let began = Instant::now();
            self.glimpses.send_replace(Some((status(), self.pools.clone())));
            // However large the fleet, showing it takes a small share of the time.
            (self.has_news, self.not_before) =
                (false, began + LEAST_PAUSE.max(began.elapsed() * 20));
        }
    }

    fn called(&mut self, call: &Called<'_>) {
        self.observer.called(call);
    }
}
