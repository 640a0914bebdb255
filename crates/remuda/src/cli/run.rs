//! `run`: up, a command, and down.

use std::process::Command;

use remuda_core::state::{Aim, Goal};
use remuda_core::store::Store;
use remuda_engine::{Report, Verdict, keep_up};

use super::args::RunArgs;
use super::context::Context;
use super::exit::{Exit, Failure};
use super::progress::Warnings;
use super::reach::{self, Nodes};
use super::{converge, exec, output};

pub async fn run(context: &Context, args: &RunArgs) -> Result<Exit, Failure> {
    let fleet = context.file_to_launch()?;
    let ledger = context.ledger(false).await?;
    let mut session = context.session(&ledger, Goal::new(fleet.clone(), Aim::Up)).await?;
    if !args.local {
        let mut clouds = fleet.pools.values().flat_map(|pool| &pool.from).map(|from| &from.cloud);
        clouds.try_for_each(|cloud| reach::access(&session, cloud).map(drop)).map_err(
            |failure| {
                failure.hint("add --local to run the command here, with the nodes in $REMUDA_NODES")
            },
        )?;
        session.check_tools(true)?;
    }
    if !session.status().nodes.is_empty() {
        output::warn(format!(
            "fleet `{}` is up already, and will be brought down after the command",
            fleet.name
        ));
    }
    session.check_tools(false)?;
    converge::confirm(context, &mut session).await?;
    let is_billed = |cloud: &str| session.driver(cloud).is_some_and(|d| d.capabilities().billed);
    if session.preview().is_empty()
        && session.status().nodes.iter().any(|node| is_billed(&node.cloud))
    {
        context.confirm("Its nodes will be deleted.").await?;
    }
    let _promise = ledger.begin_run(&fleet.name).await?;

    let report = converge::carry_out(context, args.patience.given_to(session)).await;
    let mut exit = converge::conclude(&report, Aim::Up);
    if report.verdict == Verdict::Done {
        let open =
            || async { context.session(&ledger, Goal::new(fleet.clone(), Aim::Up)).await.ok() };
        let mut warnings = Warnings;
        let outcome = tokio::select! {
            outcome = work(context, args, &report) => outcome,
            reason = keep_up(open, report.alarm, &context.runtime.clock, &mut warnings) => {
                Err(Failure::failed(format!("the command was ended, with its fleet: {reason}")))
            }
        };
        exit = outcome.unwrap_or_else(|failure| failure.report(false));
    } else if report.verdict == Verdict::Leftovers && !args.keep_on_failure {
        // The teardown has the last word on what is left.
        exit = Exit::FAILED;
    }

    let is_up = async || {
        let stored = ledger.fleet(&fleet.name).load().await;
        stored.is_ok_and(|stored| stored.goal.is_some_and(|goal| goal.aim == Aim::Up))
    };
    if args.keep_on_failure && exit != Exit::DONE && !context.is_interrupted() && is_up().await {
        ledger.end_run(&fleet.name).await?;
        output::say(format!(
            "The fleet is left up. To give it back, run: remuda down {}",
            fleet.name
        ));
        return Ok(exit);
    }
    let name = fleet.name.clone();
    let session = context.session(&ledger, Goal::new(fleet, Aim::Down)).await;
    let session = session.map_err(|failure| {
        failure.with_exit(Exit::LEFTOVERS).hint(format!("run: remuda down {name}"))
    })?;
    let teardown = converge::carry_out(context, session).await;
    let teardown_exit = converge::conclude(&teardown, Aim::Down);
    if teardown.complaint().is_empty() {
        let _ = ledger.end_run(&name).await;
    }
    Ok(if teardown.verdict >= Verdict::Interrupted || exit == Exit::DONE {
        teardown_exit
    } else {
        exit
    })
}

async fn work(context: &Context, args: &RunArgs, report: &Report) -> Result<Exit, Failure> {
    if !args.local {
        let nodes = Nodes::survey(context, Some(&report.status.fleet)).await?;
        return exec::on_nodes(context, &nodes, &nodes.working(), &args.command).await;
    }
    let mut command = Command::new(&args.command[0]);
    let nodes = serde_json::to_string(&report.status).map_err(Failure::failed)?;
    // Linux passes no variable of over 128 KiB, so there is a file as well.
    let file = tempfile::NamedTempFile::with_prefix("remuda-nodes-").map_err(Failure::failed)?;
    std::fs::write(&file, &nodes).map_err(Failure::failed)?;
    command.args(&args.command[1..]).env("REMUDA_NODES_FILE", file.path());
    match nodes.len() < 127 * 1024 {
        true => command.env("REMUDA_NODES", nodes),
        false => command.env_remove("REMUDA_NODES"),
    };
    exec::attached(context, command).await
}
