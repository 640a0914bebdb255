//! What the reconciler's passes put in the log and the metrics.

use std::sync::Arc;

use remuda_control::{Listener, Passed};
use remuda_core::Event;
use remuda_engine::{Called, Observer};

use crate::log;
use crate::metrics::Metrics;

pub struct Passes(pub Arc<Metrics>);

struct OnePass<'a> {
    fleet: String,
    metrics: &'a Metrics,
}

impl Listener for Passes {
    fn observer(&self, fleet: &str) -> Box<dyn Observer + '_> {
        Box::new(OnePass { fleet: fleet.to_owned(), metrics: &self.0 })
    }

    fn passed(&self, Passed { fleet, verdict, before, after, .. }: &Passed<'_>) {
        if let Some(new) = after.complaint.as_ref().filter(|_| after.complaint != before.complaint)
        {
            log::line(format_args!("{fleet}: error: {new}"));
        }
        self.0.passed(*verdict);
    }

    fn failed(&self, message: &str) {
        log::line(format_args!("error: {message}"));
    }

    fn broke_off(&self, fleet: &str, cause: &str) {
        log::line(format_args!("{fleet}: error: a pass broke off: {cause}"));
    }

    fn recovered(&self) {
        log::line("the repair loop goes on");
    }
}

impl Observer for OnePass<'_> {
    fn event(&mut self, event: &Event) {
        if event.is_notable() {
            let node = event.node.as_ref().map(|node| format!("{node}: ")).unwrap_or_default();
            log::line(format_args!("{}: {node}{}", self.fleet, event.message));
        }
    }

    fn called(&mut self, call: &Called<'_>) {
        self.metrics.called(call);
    }
}
