//! `up --watch`: the repair loop, in the foreground.

use std::time::Duration;

use remuda_core::state::{Aim, Goal};
use remuda_core::store::Store;
use remuda_engine::{Interrupt, Repair, Report, Verdict};
use remuda_ledger::Ledger;

use super::args::{Patience, Replacing};
use super::context::Context;
use super::exit::{Exit, Failure};
use super::progress::Progress;
use super::{converge, output, render, signals};

pub async fn watch(
    context: &Context,
    interval: Duration,
    replacing: &Replacing,
    patience: Patience,
) -> Result<Exit, Failure> {
    if interval.is_zero() {
        return Err(Failure::bad_input("--interval must be more than zero"));
    }
    let goal = Goal::new(context.file_to_launch()?, Aim::Up);
    let name = goal.fleet.name.clone();
    let ledger = context.ledger(false).await?;
    let mut session = context.session(&ledger, goal).await?;
    replacing.give_to(&mut session)?;
    session.check_tools(false)?;
    converge::confirm(context, &mut session).await?;
    let stops = signals::without_rollback(context.interrupts.clone());
    let report = patience.given_to(session).run(stops, &mut Progress::new(context)).await;
    if report.verdict == Verdict::Done {
        let _ = ledger.supersede_run(&name, Aim::Up).await;
    }
    let exit = converge::show_report(context, &report, Aim::Up);
    if report.verdict == Verdict::Denied || has_ended(&report) || context.is_interrupted() {
        return Ok(exit);
    }
    output::say("Watching. Interrupt to stop; the fleet stays up.");
    keep_repairing(context, &ledger, &name, interval, report).await
}

async fn keep_repairing(
    context: &Context,
    ledger: &Ledger,
    name: &str,
    interval: Duration,
    mut last: Report,
) -> Result<Exit, Failure> {
    let stops = signals::without_rollback(context.interrupts.clone());
    let mut repair = Repair::default();
    repair.learn(&last);
    let mut followed = None;
    loop {
        let pause = repair.pause(interval, context.runtime.clock.now());
        tokio::select! {
            () = tokio::time::sleep(pause) => {}
            () = signals::reached(context.interrupts.clone(), Interrupt::RollBack) => {
                return Ok(last.verdict.max(Verdict::Interrupted).into());
            }
        }
        // A teardown that a limit began is this loop's to finish.
        let is_ours = |goal: &Goal| !goal.aim.is_down() || last.expired.is_some();
        let Some(goal) = ledger.fleet(name).load().await?.goal.filter(is_ours) else {
            output::say(format!(
                "Another command is bringing fleet `{name}` down; no longer watching."
            ));
            return Ok(Exit::DONE);
        };
        if followed.replace(goal.clone()).is_some_and(|earlier| earlier != goal) {
            repair.forgive();
        }
        let was_stalled = repair.is_stalled();
        let session = context.session(ledger, goal).await?;
        let report = repair.pass(session, stops.clone(), &mut Progress::new(context)).await;
        if has_ended(&report) {
            return Ok(converge::conclude(&report, Aim::Down));
        }
        if gist(&report) != gist(&last) {
            converge::conclude(&report, Aim::Up);
        }
        if repair.is_stalled() && !was_stalled {
            output::warn(
                "new nodes keep failing, so no more are bought until `remuda up` succeeds or the goal changes",
            );
        }
        last = report;
    }
}

/// What makes a pass news. The logs that a complaint quotes are left out, as they change each time.
fn gist(report: &Report) -> (String, String) {
    let complaint = report.complaint();
    let lines = complaint.lines().filter(|line| !line.starts_with("    "));
    (render::tally(&report.status), lines.collect())
}

fn has_ended(report: &Report) -> bool {
    report.expired.is_some() && report.verdict != Verdict::Leftovers
}
