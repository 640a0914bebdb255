//! `reap`: one pass over every fleet that has any resource. It buys nothing.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use remuda_control::{FinishedPass, Listener, Reconciler, Role};
use remuda_core::store::Store;
use remuda_engine::{Interrupt, Observer, Report, Verdict};
use serde_json::json;

use super::context::Context;
use super::exit::{Exit, Failure};
use super::{output, progress, signals};

pub async fn reap(context: &Context) -> Result<Exit, Failure> {
    let control = context.control(true).await?;
    let mut is_billed = false;
    for name in control.ledger.fleet_names().await? {
        let clouds = control.ledger.fleet(&name).load().await?.state.clouds;
        is_billed |= clouds.values().any(|it| it.in_use && context.is_billed(&it.cloud));
    }
    if is_billed {
        context
            .confirm("Whatever is past its limits, or left from a teardown, will be deleted.")
            .await?;
    }
    let had_work = control.fleets_needing_keepers(None).await?;
    let listener =
        Arc::new(ReapListener { had_work, outcome: Mutex::new((Verdict::Done, Vec::new())) });
    let interrupted = signals::reached(context.interrupts.clone(), Interrupt::RollBack);
    Reconciler::new(control, Role::Reap, listener.clone()).run(interrupted).await?;
    let (verdict, reports) = &mut *listener.outcome();
    if context.options.json {
        reports.sort_by(|a, b| a.status.fleet.cmp(&b.status.fleet));
        output::json(&json!({ "fleets": reports }));
    }
    let least = if context.is_interrupted() { Verdict::Interrupted } else { Verdict::Done };
    Ok(least.max(*verdict).into())
}

/// Prints nothing while nothing happens, as cron mails whatever is printed.
struct ReapListener {
    /// The fleets that had something to enforce. Only these are reported as down, since one with
    /// kept volumes gets a pass at every `reap`.
    had_work: Vec<String>,
    /// The worst verdict so far, and the reports.
    outcome: Mutex<(Verdict, Vec<Report>)>,
}

impl ReapListener {
    fn outcome(&self) -> MutexGuard<'_, (Verdict, Vec<Report>)> {
        self.outcome.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note(&self, verdict: Verdict, report: Option<&Report>) {
        let (worst, reports) = &mut *self.outcome();
        *worst = verdict.max(*worst);
        reports.extend(report.cloned());
    }
}

impl Listener for ReapListener {
    fn observer(&self, fleet: &str) -> Box<dyn Observer + '_> {
        Box::new(NotableEvents(fleet.to_owned()))
    }

    fn passed(&self, &FinishedPass { fleet, aim, verdict, report, after, .. }: &FinishedPass<'_>) {
        if let Some(complaint) = &after.complaint {
            output::say(format!("error: fleet `{fleet}`: {complaint}"));
        } else if aim.is_down() && self.had_work.iter().any(|it| it == fleet) {
            output::say(format!("Fleet `{fleet}` is down."));
        }
        self.note(verdict, report);
    }

    fn lock_busy(&self, fleet: &str) {
        output::say(format!("Fleet `{fleet}` is locked by another command."));
    }

    fn failed(&self, message: &str) {
        output::say(format!("error: {message}"));
        self.note(Verdict::Failed, None);
    }
}

struct NotableEvents(String);

impl Observer for NotableEvents {
    fn event(&mut self, event: &remuda_core::Event) {
        if event.is_notable() {
            output::say(format!("{}: {}", self.0, progress::sentence(event)));
        }
    }
}
