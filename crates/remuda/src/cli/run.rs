//! `run`: up, a command, and down.

use std::process::Command;

use remuda_core::spec::Fleet;
use remuda_core::state::{Aim, Goal};
use remuda_core::store::Store;
use remuda_engine::{Concern, Disk, FleetStatus, Holding, Report, Session, Verdict, keep_up};
use remuda_ledger::Ledger;

use super::args::RunArgs;
use super::context::Context;
use super::exit::{Exit, Failure};
use super::progress::Warnings;
use super::reach::{self, Nodes};
use super::{converge, exec, output, render};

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
    session.check_tools(false)?;
    confirm(context, &ledger, &mut session).await?;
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

/// The teardown erases the disks that the fleet has already, so the question names those too.
async fn confirm(context: &Context, ledger: &Ledger, session: &mut Session) -> Result<(), Failure> {
    let (status, fleet) = (session.status(), session.goal().fleet.clone());
    let name = &status.fleet;
    if !status.nodes.is_empty() {
        output::warn(format!(
            "fleet `{name}` is up already, and will be brought down after the command"
        ));
    }
    if context.options.yes || (status.nodes.is_empty() && status.kept.is_empty()) {
        return converge::confirm(context, session).await;
    }
    let shown = converge::preview(context, session).await?;
    let unkept = no_longer_kept(&fleet, &session.status());
    let mut teardown = context.session(ledger, Goal::new(fleet, Aim::Down)).await?;
    let mut erased = converge::preview(context, &mut teardown).await?.erased;
    erased.retain(|disk| unkept.iter().all(|it| (&it.cloud, &it.id) != (&disk.cloud, &disk.id)));
    erased.extend(unkept);
    if erased.is_empty() && status.nodes.is_empty() {
        converge::confirm_preview(context, &shown).await?;
    } else {
        let ending = "After the command, the fleet will be brought down.".to_owned();
        let lines = [Some(render::plan(&shown)), Some(ending), render::erased(&erased)];
        context.confirm(&lines.into_iter().flatten().collect::<Vec<_>>().join("\n")).await?;
    }
    session.confirm(shown.replaced());
    Ok(())
}

/// The kept volumes from which the bring-up takes the mark, so that the teardown erases them.
fn no_longer_kept(fleet: &Fleet, status: &FleetStatus) -> Vec<Disk> {
    let disk = |holding: &Holding| {
        let (node, kept) = (holding.node.as_ref()?, holding.volume.as_ref()?);
        let (pool, index) = node.rsplit_once('-')?;
        let pool =
            fleet.pools.get(pool).filter(|it| index.parse().is_ok_and(|n: u32| n < it.count))?;
        let volume = pool.volumes.iter().find(|it| Some(&it.name) == kept.name.as_ref())?;
        (holding.concern == Concern::Kept && !volume.keep).then(|| Disk {
            node: Some(node.clone()),
            name: format!("volume {}", volume.name),
            cloud: holding.cloud.clone(),
            id: holding.id.clone(),
            size_gb: kept.size_gb,
        })
    };
    status.kept.iter().filter_map(disk).collect()
}

async fn work(context: &Context, args: &RunArgs, report: &Report) -> Result<Exit, Failure> {
    if !args.local {
        let nodes = Nodes::survey(context, Some(&report.status.fleet)).await?;
        // Never a terminal: a read of it in the background would suspend the teardown's process too.
        let (working, command) = (nodes.working(), &args.command);
        let input = exec::Input::piped(working.len());
        return exec::on_nodes(context, &nodes, &working, command, &input).await;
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
