//! Logs and metrics for the reconciler's passes.

use std::sync::Arc;

use remuda_control::{FinishedPass, Listener};
use remuda_core::{Event, EventKind};
use remuda_engine::{Called, Observer};

use crate::metrics::Metrics;

pub struct PassLogger(pub Arc<Metrics>);

struct PassObserver<'a> {
    fleet: String,
    metrics: &'a Metrics,
}

impl Listener for PassLogger {
    fn observer(&self, fleet: &str) -> Box<dyn Observer + '_> {
        Box::new(PassObserver { fleet: fleet.to_owned(), metrics: &self.0 })
    }

    fn passed(&self, FinishedPass { fleet, verdict, before, after, .. }: &FinishedPass<'_>) {
        if let Some(new) = after.complaint.as_ref().filter(|_| after.complaint != before.complaint)
        {
            tracing::error!(fleet, "{new}");
        }
        self.0.passed(*verdict);
    }

    fn failed(&self, message: &str) {
        tracing::error!("{message}");
    }

    fn broke_off(&self, fleet: &str, cause: &str) {
        tracing::error!(fleet, "a pass over `{fleet}` broke off: {cause}");
    }

    fn recovered(&self) {
        tracing::info!("the repair loop goes on");
    }
}

impl Observer for PassObserver<'_> {
    fn event(&mut self, event: &Event) {
        if event.is_notable() {
            let (fleet, node) = (self.fleet.as_str(), event.node.as_deref());
            match event.kind {
                EventKind::Warning
                | EventKind::Doubt
                | EventKind::NodeFailed
                | EventKind::NodeUnhealthy => tracing::warn!(fleet, node, "{}", event.message),
                _ => tracing::info!(fleet, node, "{}", event.message),
            }
        }
    }

    fn called(&mut self, call: &Called<'_>) {
        self.metrics.called(call);
    }
}
