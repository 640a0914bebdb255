//! `stop` and `start`.

use remuda_control::{Change, Edit};
use remuda_core::driver::Power;
use remuda_engine::{NodeState, Report, Task};

use super::args::{CapacityWait, FleetFlag};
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

#[derive(clap::Args)]
pub struct PowerArgs {
    /// Pools or nodes [default: all of the fleet's]
    #[arg(value_name = "POOL|NODE")]
    pub nodes: Vec<String>,
    #[command(flatten)]
    pub fleet: FleetFlag,
    /// Show what would be done, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

pub async fn switch(
    context: &Context,
    power: Power,
    args: &PowerArgs,
    capacity_wait: CapacityWait,
) -> Result<Exit, Failure> {
    let control = context.control(args.dry_run).await?;
    let change = context.change(&control, args.fleet.name(), Guess::Allowed, Edit::Nothing).await?;
    let CapacityWait { wait_for_capacity } = capacity_wait;
    let change = Change { task: Some(args.task(power)), wait_for_capacity, ..change };
    let mut draft = control.draft(change).await?;
    if args.dry_run {
        return converge::show_plan(context, &mut draft).await;
    }
    converge::confirm_and_store(context, &mut draft).await?;
    Ok(show_report(context, &converge::apply(context, draft).await))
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
