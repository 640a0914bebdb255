//! `stop` and `start`.

use remuda_core::driver::Power;
use remuda_engine::{NodeState, Report, Task};

use super::args::{Patience, PowerArgs};
use super::context::{Context, Guess};
use super::exit::{Exit, Failure};
use super::{converge, output, render};

impl PowerArgs {
    pub fn task(&self, power: Power) -> Task {
        let nodes = self.nodes.clone();
        match power {
            Power::On => Task::Start { nodes },
            Power::Off => Task::Stop { nodes },
        }
    }
}

pub async fn switch(
    context: &Context,
    power: Power,
    args: &PowerArgs,
    patience: Patience,
) -> Result<Exit, Failure> {
    let ledger = context.ledger(args.dry_run).await?;
    let goal = context.stored_goal(&ledger, args.fleet.name(), Guess::Allowed).await?;
    if goal.aim.is_down() {
        return Err(is_down(&goal.fleet.name));
    }
    let mut session = context.session(&ledger, goal).await?;
    session.ask(&args.task(power))?;
    if args.dry_run {
        return converge::show_plan(context, &mut session).await;
    }
    if power == Power::On {
        session.check_tools(false)?;
    }
    converge::confirm(context, &mut session).await?;
    let report = converge::carry_out(context, patience.given_to(session)).await;
    Ok(show_report(context, &report))
}

/// The refusal for a fleet that has no nodes to stop or start.
pub fn is_down(fleet: &str) -> Failure {
    Failure::bad_input(format!("fleet `{fleet}` is down")).hint("bring it up with `remuda up`")
}

pub fn show_report(context: &Context, report: &Report) -> Exit {
    converge::show_nodes(context, report);
    let (status, complaint) = (&report.status, report.complaint());
    if !complaint.is_empty() {
        output::say(format!("error: {complaint}"));
        return report.verdict.into();
    }
    output::say(format!("Fleet `{}`: {}.", status.fleet, render::tally(status)));
    if status.nodes.iter().any(|node| node.state == NodeState::Stopped) {
        output::say(format!(
            "Stopped nodes keep their disks, which a cloud goes on billing. To start them, run: \
             remuda start --fleet {}",
            status.fleet
        ));
    }
    report.verdict.into()
}
