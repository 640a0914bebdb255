//! `up --watch`: the reconciler, in the foreground.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use remuda_control::{Control, FinishedPass, Listener, Reconciler, Role};
use remuda_core::state::Aim;
use remuda_engine::{Interrupt, Observer, Report, Verdict};
use remuda_ledger::KeeperKind;

use super::args::{CapacityWait, Replacing};
use super::context::Context;
use super::exit::{Exit, Failure};
use super::progress::{Progress, Style};
use super::{converge, keeper, limits, output, render, signals};

pub async fn watch(
    context: &Context,
    interval: Duration,
    replacing: &Replacing,
    capacity_wait: CapacityWait,
) -> Result<Exit, Failure> {
    if interval.is_zero() {
        return Err(Failure::bad_input("--interval must be more than zero"));
    }
    let mut draft = converge::draft_up(context, replacing, false, capacity_wait).await?;
    converge::confirm_and_store(context, &mut draft).await?;
    let (control, fleet) = (draft.control.clone(), draft.goal().fleet.clone());
    let registration = control.ledger.register_keeper(KeeperKind::Watch, Some(&fleet.name)).await?;
    keeper::start_if_suspended(context, &control, &fleet.name);
    let handover = keeper::Handover::before(context, &draft).await;
    let stops = signals::without_rollback(context.interrupts.clone());
    let report = draft.apply(stops, &mut Progress::new(context)).await;
    let mut exit = Ok(converge::show_report(context, &report, Aim::Up));
    let has_ended = report.expired.is_some() && report.verdict != Verdict::Leftovers;
    let goes_on = !(report.verdict == Verdict::Denied || has_ended || context.is_interrupted());
    let reporter = Arc::new(PassReporter { style: Style::of(context), last: Mutex::new(report) });
    if goes_on {
        limits::explain_enforcement(&control, &fleet, &reporter.report().status).await;
        output::say("Watching. Interrupt to stop; the fleet stays up.");
        exit = reconcile(context, &control, interval, &reporter).await;
    }
    // Should this fail, the row shows a keeper that has died, and the next command starts another.
    let _ = control.ledger.deregister_keeper(registration.id()).await;
    drop(registration);
    handover.after(context, &reporter.report().status).await;
    exit
}

async fn reconcile(
    context: &Context,
    control: &Control,
    interval: Duration,
    reporter: &Arc<PassReporter>,
) -> Result<Exit, Failure> {
    let first = reporter.report();
    let name = &first.status.fleet;
    let reconciler = Reconciler::new(control.clone(), Role::Watch, reporter.clone());
    let reconciler = reconciler.only(name).every(interval).after_up(&first);
    let ended = reconciler.run(signals::reached(context.interrupts.clone(), Interrupt::RollBack));
    match ended.await.map_err(|error| Failure::new(Exit::LEFTOVERS, error))? {
        _ if context.is_interrupted() => {
            return Ok(reporter.report().verdict.max(Verdict::Interrupted).into());
        }
        Some(reason) => {
            render::kept(&reporter.report().status).into_iter().for_each(output::say);
            output::say(format!("Fleet `{name}` is down: {reason}."));
        }
        None => output::say(format!(
            "Another command is bringing fleet `{name}` down; no longer watching."
        )),
    }
    Ok(Exit::DONE)
}

/// Reports each pass whose result differs from the last.
struct PassReporter {
    style: Style,
    last: Mutex<Report>,
}

impl PassReporter {
    fn last(&self) -> MutexGuard<'_, Report> {
        self.last.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn report(&self) -> Report {
        self.last().clone()
    }
}

impl Listener for PassReporter {
    fn observer(&self, _: &str) -> Box<dyn Observer + '_> {
        Box::new(Progress::in_style(self.style))
    }

    fn passed(&self, &FinishedPass { aim, report, before, after, .. }: &FinishedPass<'_>) {
        if let Some(report) = report {
            let earlier = std::mem::replace(&mut *self.last(), report.clone());
            let is_gone = aim.is_down() && report.verdict == Verdict::Done;
            if !is_gone && summary(report) != summary(&earlier) {
                converge::conclude(report, aim);
            }
        }
        if let Some(why) = after.stalled.as_ref().filter(|_| after.stalled != before.stalled) {
            output::warn(format!("{why}; fix the cause, and run `remuda up`"));
        }
    }

    fn failed(&self, message: &str) {
        output::warn(format!("{message}; trying again"));
    }
}

/// The part of a report that is compared between passes. The logs that a complaint quotes are left
/// out, as they change each time.
fn summary(report: &Report) -> (String, String) {
    let complaint = report.complaint();
    let lines = complaint.lines().filter(|line| !line.starts_with("    "));
    (render::tally(&report.status), lines.collect())
}
