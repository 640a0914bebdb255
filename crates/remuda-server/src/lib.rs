//! `remuda serve`: the repair loop, and the REST API over it.
//!
//! The API changes no cloud: it stores goals, reads views and queries clouds. The reconciler works
//! on the goals and writes the views. The two communicate only through the ledger, so any number of
//! replicas can share one.
//!
//! This crate is internal and has no stable interface; depend on `remuda` instead.

mod alerts;
mod api;
mod dashboard;
mod failure_log;
mod listening;
mod metrics;
mod passes;
mod settings;
mod status_cache;
mod sweep;
mod webhook;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use remuda_control::jobs::Reader;
use remuda_control::{Control, Reconciler, Role};
use remuda_core::Timestamp;
use remuda_core::load::Loader;
use remuda_core::spec::{Cloud, LoadError};
use remuda_engine::Runtime;
use remuda_ledger::{KeeperKind, Ledger};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

pub use api::{openapi, wire};
use listening::Listener;
use metrics::Metrics;
pub use settings::{Settings, StartError, Tls};
use status_cache::StatusCache;
pub use webhook::Webhook;

/// How often the ledger is asked for new events, which may be another replica's.
const TICK: Duration = Duration::from_millis(400);

/// A server that listens, and does nothing more until it is [run](Self::run).
pub struct Server {
    shared: Arc<Shared>,
    listener: Listener,
    reconciler: Reconciler,
}

/// What the loop and the API both use.
struct Shared {
    ledger: Ledger,
    control: Control,
    /// What readers of jobs are made from, so that they share what the clouds have said.
    job_reader: Reader,
    settings: Settings,
    /// A runtime that caches its drivers. Requests about one fleet do not use it, so that they see
    /// a new credential at once.
    caching_runtime: Runtime,
    status_cache: StatusCache,
    metrics: Arc<Metrics>,
    /// The alerts from the last search for orphans.
    sweep_alerts: Mutex<Vec<wire::Alert>>,
    /// Wakes the reconciler, so that this replica's requests need not wait for the next tick.
    new_work: Arc<Notify>,
    /// The number of the newest event.
    last_event: watch::Sender<i64>,
    stopping: watch::Sender<bool>,
}

impl Server {
    pub async fn bind(ledger: Ledger, settings: Settings) -> Result<Self, StartError> {
        let listener = Listener::bind(settings.listen, settings.tls.as_ref()).await?;
        let last_event = ledger.advance_feed().await?;
        if settings.webhook.is_some() {
            ledger.add_reader(webhook::READER, last_event).await?;
        }
        let (metrics, new_work) = (Arc::<Metrics>::default(), Arc::<Notify>::default());
        let (runtime, environment) = (settings.runtime.clone(), settings.environment.clone());
        let control = Control::new(ledger.clone(), runtime, environment);
        let passes = Arc::new(passes::PassLogger(Arc::clone(&metrics)));
        let reconciler = Reconciler::new(control.clone(), Role::Server, passes)
            .every(settings.interval)
            .woken_by(Arc::clone(&new_work));
        let shared = Shared {
            caching_runtime: reconciler.routine().clone(),
            job_reader: Reader::new(&control, 0),
            control,
            status_cache: StatusCache::new(ledger.clone()),
            ledger,
            settings,
            metrics,
            sweep_alerts: Mutex::default(),
            new_work,
            last_event: watch::Sender::new(last_event),
            stopping: watch::Sender::new(false),
        };
        shared.clouds()?;
        Ok(Self { shared: Arc::new(shared), listener, reconciler })
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    /// Serves until `stop`. Running passes are then dropped: nothing is rolled back.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let Self { shared, listener, reconciler } = self;
        let mut tasks = JoinSet::new();
        tasks.spawn(sweep::sweep_for_ever(Arc::clone(&shared)));
        tasks.spawn(webhook::deliver_for_ever(Arc::clone(&shared)));
        tasks.spawn(follow_events(Arc::clone(&shared)));
        let stopping = async {
            stop.await;
            shared.stopping.send_replace(true);
        };
        let serving = listener.serve(api::router(&shared), shared.stopped());
        // If registration fails, commands on this ledger merely start background keepers of their
        // own. The row stays after a stop, so that they then start one in the server's place.
        let _registration = shared.ledger.register_keeper(KeeperKind::Server, None).await;
        let _ = tokio::join!(stopping, serving, reconciler.run(shared.stopped()));
    }
}

impl Shared {
    fn now(&self) -> Timestamp {
        self.settings.runtime.clock.now()
    }

    fn loader(&self) -> Loader<'_> {
        Loader { kinds: self.settings.kinds, environment: &self.settings.environment }
    }

    /// The clouds that a fleet can name. They are read each time, so that an edit needs no restart.
    fn clouds(&self) -> Result<BTreeMap<String, Cloud>, LoadError> {
        self.loader().clouds_within(&self.settings.policy)
    }

    async fn stopped(&self) {
        let _ = self.stopping.subscribe().wait_for(|is_stopping| *is_stopping).await;
    }
}

async fn follow_events(shared: Arc<Shared>) {
    loop {
        tokio::time::sleep(TICK).await;
        // An unavailable ledger is reported by the repair loop, not here.
        if let Ok(newest) = shared.ledger.advance_feed().await {
            shared.last_event.send_if_modified(|last| std::mem::replace(last, newest) != newest);
        }
    }
}
