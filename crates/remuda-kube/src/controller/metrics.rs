//! Prometheus metrics, and the endpoints that serve them and the two health checks.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::routing::get;
use kube::ResourceExt;
use kube::runtime::reflector::Store;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use remuda_core::driver::{CloudError, ErrorKind};
use remuda_core::spec::Problem;
use tokio::net::TcpListener;

use super::api::{ConditionStatus, NodeClaim, names};

const STATES: [&str; 5] = ["failed", "launching", "joining", "ready", "terminating"];

type By<const N: usize> = [(&'static str, String); N];

pub struct Metrics {
    registry: Registry,
    /// Whether the preflight checks have passed. A replica that is waiting to lead is ready too.
    pub is_ready: AtomicBool,
    /// The cache of claims. It is set when this process becomes the leader.
    pub watched: OnceLock<Store<NodeClaim>>,
    leader: Gauge,
    claims: Family<By<1>, Gauge>,
    events: Family<By<1>, Counter>,
    sweeps: Family<By<2>, Counter>,
    calls: Family<By<3>, Histogram>,
}

impl Metrics {
    pub fn new() -> Self {
        let (is_ready, watched, leader, claims, events, sweeps) = Default::default();
        let calls: Family<_, _> =
            Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.05, 2.0, 12)));
        let registry = Registry::with_prefix("remuda_controller");
        let mut new = Self { registry, is_ready, watched, leader, claims, events, sweeps, calls };
        new.registry.register("leader", "Whether this replica leads", new.leader.clone());
        new.registry.register("claims", "Claims by state", new.claims.clone());
        new.registry.register("events", "Events by reason", new.events.clone());
        new.registry.register("sweeps", "Sweeps of each cloud", new.sweeps.clone());
        new.registry.register(
            "cloud_call_duration_seconds",
            "Calls to each cloud",
            new.calls.clone(),
        );
        new
    }

    pub fn count_event(&self, reason: &str) {
        self.events.get_or_create(&[("reason", reason.to_owned())]).inc();
    }

    pub fn count_sweep(&self, cloud: &str, has_worked: bool) {
        let outcome = if has_worked { "ok" } else { "error" };
        self.sweeps
            .get_or_create(&[("cloud", cloud.to_owned()), ("outcome", outcome.into())])
            .inc();
    }

    pub fn count_call(
        &self,
        cloud: &str,
        operation: &str,
        took: Duration,
        error: Option<&CloudError>,
    ) {
        let outcome = match error.map(|error| error.kind) {
            None => "ok",
            Some(ErrorKind::Throttled(_)) => "throttled",
            Some(_) => "error",
        };
        let labels = [("cloud", cloud), ("operation", operation), ("outcome", outcome)];
        self.calls
            .get_or_create(&labels.map(|(key, value)| (key, value.to_owned())))
            .observe(took.as_secs_f64());
    }

    fn text(&self) -> String {
        self.leader.set(self.watched.get().is_some().into());
        if let Some(watched) = self.watched.get() {
            let ours =
                watched.state_filter(|claim| claim.annotations().contains_key(names::LEDGER));
            for name in STATES {
                let count = ours.iter().filter(|claim| state(claim) == name).count();
                self.claims.get_or_create(&[("state", name.to_owned())]).set(count as i64);
            }
        }
        let mut text = String::new();
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }

    /// Binds `address`, and returns a future that serves all three paths until it is dropped.
    pub async fn listen(
        self: &Arc<Self>,
        address: SocketAddr,
        purpose: &str,
    ) -> Result<impl Future<Output = ()> + use<>, Problem> {
        let refused = |error| {
            Problem::new(format!("cannot listen on {address} for {purpose}: {error}"))
                .hint("choose another port")
        };
        let listener = TcpListener::bind(address).await.map_err(refused)?;
        tracing::info!("{purpose} at http://{}", listener.local_addr().map_err(refused)?);
        let readiness =
            async |State(metrics): State<Arc<Self>>| match metrics.is_ready.load(Ordering::Relaxed)
            {
                true => (StatusCode::OK, "ok"),
                false => (StatusCode::SERVICE_UNAVAILABLE, "starting"),
            };
        let metrics = async |State(metrics): State<Arc<Self>>| {
            let form = "application/openmetrics-text; version=1.0.0; charset=utf-8";
            ([(header::CONTENT_TYPE, form)], metrics.text())
        };
        let routes = Router::new()
            .route("/healthz", get("ok"))
            .route("/readyz", get(readiness))
            .route("/metrics", get(metrics))
            .with_state(Arc::clone(self));
        Ok(async { _ = axum::serve(listener, routes).await })
    }
}

fn state(claim: &NodeClaim) -> &'static str {
    let conditions = &claim.status.conditions;
    match conditions.get(names::LAUNCHED).map(|condition| condition.status) {
        _ if claim.deleted().is_some() => "terminating",
        _ if conditions.is_true(names::READY) => "ready",
        Some(ConditionStatus::True) => "joining",
        Some(ConditionStatus::False) => "failed",
        _ => "launching",
    }
}
