//! `run`: up, a command, and down.

use std::process::Command;
use std::sync::Arc;

use remuda_control::{Change, Draft, Keep, Listener, RunScope};
use remuda_core::spec::Fleet;
use remuda_core::state::Aim;
use remuda_engine::{Concern, Disk, FleetStatus, Holding, Observer, Report, Verdict};

use super::args::{CapacityWait, Replacing, Vars};
use super::context::Context;
use super::exit::{Exit, Failure};
use super::progress::Warnings;
use super::reach::{self, Nodes};
use super::{converge, exec, output, render};

#[derive(clap::Args)]
pub struct RunArgs {
    /// Run it here, with the nodes described in $REMUDA_NODES, instead of on every node
    #[arg(long)]
    pub local: bool,
    /// Leave the fleet up if the command or the bring-up fails
    #[arg(long)]
    pub keep_on_failure: bool,
    #[command(flatten)]
    pub capacity_wait: CapacityWait,
    #[command(flatten)]
    pub vars: Vars,
    /// The program and its arguments. For shell syntax, use: sh -c '...'
    #[arg(required = true, last = true)]
    pub command: Vec<String>,
}

pub async fn run(context: &Context, args: &RunArgs) -> Result<Exit, Failure> {
    let mut draft =
        converge::draft_up(context, &Replacing::default(), false, args.capacity_wait).await?;
    let scope = loop {
        check_access(args, &draft)?;
        confirm(context, &mut draft).await?;
        if let Some(scope) = draft.store_in_scope().await? {
            break scope;
        }
    };
    let (control, name) = (draft.control.clone(), draft.change.fleet.clone());
    let report = converge::apply(context, draft).await;
    let mut exit = converge::conclude(&report, Aim::Up);
    if report.verdict == Verdict::Done {
        let ended =
            |reason| Failure::failed(format!("the command was ended, with its fleet: {reason}"));
        let outcome = scope.during(work(context, args, &report), Arc::new(Warnings)).await;
        exit = outcome.map_err(ended).flatten().unwrap_or_else(|failure| failure.report(false));
    } else if report.verdict == Verdict::Leftovers && !args.keep_on_failure {
        // Only the teardown's report decides whether anything is left over.
        exit = Exit::FAILED;
    }

    let is_up = async || {
        let stored = control.ledger.goal(&name).await;
        stored.is_ok_and(|stored| stored.is_some_and(|it| it.goal.aim == Aim::Up))
    };
    if args.keep_on_failure && exit != Exit::DONE && !context.is_interrupted() && is_up().await {
        scope.end().await?;
        output::say(format!("The fleet is left up. To give it back, run: remuda down {name}"));
        return Ok(exit);
    }
    tear_down(context, scope, &name, exit).await
}

/// Returns the exit of the whole command, given that of its work.
async fn tear_down(
    context: &Context,
    scope: RunScope,
    name: &str,
    exit: Exit,
) -> Result<Exit, Failure> {
    let draft = scope.begin_teardown().await.map_err(|error| {
        Failure::from(error).with_exit(Exit::LEFTOVERS).hint(format!("run: remuda down {name}"))
    })?;
    let Some(draft) = draft else {
        output::say(format!(
            "Another command has brought fleet `{name}` up again, so it is left up."
        ));
        return Ok(exit);
    };
    let teardown = converge::apply(context, draft).await;
    if teardown.complaint().is_empty() {
        let _ = scope.end().await;
    }
    let teardown_exit = converge::conclude(&teardown, Aim::Down);
    let has_last_word = teardown.verdict >= Verdict::Interrupted || exit == Exit::DONE;
    Ok(if has_last_word { teardown_exit } else { exit })
}

impl Listener for Warnings {
    fn observer(&self, _: &str) -> Box<dyn Observer + '_> {
        Box::new(Warnings)
    }

    fn failed(&self, message: &str) {
        output::warn(message);
    }
}

fn check_access(args: &RunArgs, draft: &Draft) -> Result<(), Failure> {
    if !args.local {
        let pools = draft.goal().fleet.pools.values();
        for from in pools.flat_map(|pool| &pool.from) {
            reach::access(&draft.session, &from.cloud).map_err(|failure| {
                failure.hint("add --local to run the command here, with the nodes in $REMUDA_NODES")
            })?;
        }
        draft.session.check_tools(true)?;
    }
    Ok(draft.check_tools()?)
}

/// Has the user confirm the run. The teardown erases the disks that the fleet has already, so the
/// question names those too.
async fn confirm(context: &Context, draft: &mut Draft) -> Result<(), Failure> {
    let status = draft.session.status();
    let name = &status.fleet;
    if !status.nodes.is_empty() {
        let source = converge::takeover(draft).map(|it| format!(", from {}", it.source));
        output::warn(format!(
            "fleet `{name}` is up already{}, and will be brought down after the command",
            source.unwrap_or_default()
        ));
    }
    if context.options.yes || (status.nodes.is_empty() && status.kept.is_empty()) {
        return converge::confirm(context, draft).await;
    }
    let shown = converge::preview(context, draft).await?;
    let fleet = &draft.goal().fleet;
    let unkept = no_longer_kept(fleet, &draft.session.status());
    let keep = Keep::AsIn(Box::new(fleet.clone()));
    let teardown = Change { file: Some(fleet.clone()), keep, ..Change::down(name) };
    let mut teardown = draft.control.draft(teardown).await?;
    let mut erased = converge::preview(context, &mut teardown).await?.erased;
    erased.retain(|disk| unkept.iter().all(|it| (&it.cloud, &it.id) != (&disk.cloud, &disk.id)));
    erased.extend(unkept);
    if erased.is_empty() && status.nodes.is_empty() {
        converge::confirm_preview(context, &shown, None).await?;
    } else {
        let ending = "After the command, the fleet will be brought down.".to_owned();
        let lines = [Some(render::plan(&shown)), Some(ending), render::erased(&erased)];
        context.confirm(&lines.into_iter().flatten().collect::<Vec<_>>().join("\n")).await?;
    }
    draft.confirm(&shown);
    Ok(())
}

/// The kept volumes that lose their `keep` mark in the bring-up, so that the teardown erases them.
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
        let nodes = Nodes::load(context, Some(&report.status.fleet)).await?;
        // Never a terminal: a read of it in the background would suspend the teardown too.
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
