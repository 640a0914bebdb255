//! `keeper`: the background keepers, from the command line.

mod handover;
mod unit;

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use remuda_control::Control;
use remuda_control::keeper::{LOG_FILTER, enforce, has_limit};
use remuda_core::state::Aim;
use remuda_engine::{Interrupt, Secrets};
use remuda_ledger::{Keeper, KeeperKind};
use serde_json::json;
use tokio::time::{sleep, timeout};

pub use handover::{
    Handover, check_keeper_of, restart_after_move, restart_dead, show_complaints, stand_in,
    start_for_jobs, start_if_suspended,
};

use super::context::Context;
use super::exit::{Exit, Failure};
use super::output::{self, cell};
use super::signals;

const POLL: Duration = Duration::from_millis(10);
/// How long a new keeper may take to register in the ledger, or a stopped one to exit.
const TIME_TO_RESPOND: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct KeeperArgs {
    /// Only this fleet's
    #[arg(long, global = true, value_name = "NAME")]
    fleet: Option<String>,
    #[command(subcommand)]
    command: KeeperCommand,
}

#[derive(clap::Subcommand)]
enum KeeperCommand {
    /// Show what enforces each fleet's limits, and what it could not do
    Status,
    /// Start a background keeper, with this environment, for each fleet that needs one
    Start {
        #[command(flatten)]
        secrets: WithSecrets,
        /// Start a single keeper for every fleet
        #[arg(long, hide = true)]
        one_for_all: bool,
    },
    /// Stop this computer's background keepers. The fleets stay up, past their limits
    Stop,
    /// Write a systemd user unit that starts a keeper after a reboot
    Install,
    /// Be a keeper in the foreground, until nothing is left to enforce
    Run {
        /// Leave the terminal's session
        #[arg(long, hide = true)]
        detach: bool,
        #[command(flatten)]
        secrets: WithSecrets,
    },
}

#[derive(Clone, Copy, clap::Args)]
struct WithSecrets {
    /// The variables that the fleet's secrets name are those of its last `up`
    #[arg(long, hide = true)]
    with_secrets: bool,
}

pub async fn keeper(context: &Context, args: KeeperArgs) -> Result<Exit, Failure> {
    if matches!(args.command, KeeperCommand::Run { detach: true, .. }) {
        rustix::process::setsid().map_err(Failure::failed)?;
    }
    let is_install = matches!(args.command, KeeperCommand::Install);
    let (control, fleet) = (context.open(!is_install).await?, args.fleet.as_deref());
    let known = control.ledger.fleet_names().await?;
    if let Some(name) = fleet.filter(|name| !known.iter().any(|it| it == name)) {
        return Err(Failure::unknown("recorded fleet", name, known.iter().map(String::as_str)));
    }
    match args.command {
        KeeperCommand::Status => status(context, &control, fleet).await?,
        KeeperCommand::Start { secrets, one_for_all } => {
            // A lock or a pipe that our caller left open would otherwise last as long as the
            // keeper.
            close_fds::set_fds_cloexec_threadsafe(3, &[]);
            match one_for_all {
                true => spawn(context, &control, None, secrets).await?,
                false => start(context, &control, fleet, secrets).await?,
            }
        }
        KeeperCommand::Stop => stop(&control, fleet).await?,
        KeeperCommand::Install if fleet.is_some() => {
            return Err(
                Failure::bad_input("the unit looks after every fleet").hint("leave out --fleet")
            );
        }
        KeeperCommand::Install => unit::install(context, &control)?,
        KeeperCommand::Run { secrets, .. } if control.ledger.is_stored() => {
            let stored = match fleet.filter(|_| secrets.with_secrets) {
                Some(fleet) => control.ledger.goal(fleet).await?,
                None => None,
            };
            let secrets =
                stored.map_or(Secrets::Unknown, |it| Secrets::Of(Arc::new(it.goal.fleet)));
            let stopped = signals::reached(context.interrupts.clone(), Interrupt::RollBack);
            enforce(&control, fleet, secrets, stopped).await?;
        }
        KeeperCommand::Run { .. } => {}
    }
    Ok(Exit::DONE)
}

async fn status(context: &Context, control: &Control, fleet: Option<&str>) -> Result<(), Failure> {
    let mut keepers = control.ledger.keepers().await?;
    keepers.retain(|it| fleet.is_none_or(|fleet| it.covers(fleet)));
    let mut unenforced = control.fleets_needing_keepers(fleet).await?;
    unenforced.retain(|fleet| !keepers.iter().any(|it| it.is_running && it.covers(fleet)));
    if context.options.json {
        output::json(&json!({ "keepers": keepers, "unenforced": unenforced }));
    } else if keepers.is_empty() {
        output::data("No keeper is running.");
    } else {
        let rows = keepers.iter().map(|it| {
            let state = if it.is_running { "running" } else { "died" };
            let (fleet, kind) = (it.fleet.as_deref().unwrap_or("(all)"), it.kind.as_str());
            [fleet, kind, state, &it.pid.to_string(), &it.host].map(|text| cell(Some(text)))
        });
        output::data(output::table(["FLEET", "KIND", "STATE", "PID", "HOST"], rows));
    }
    show_complaints(&keepers);
    unenforced.iter().for_each(|fleet| handover::warn_of_none(fleet));
    Ok(())
}

async fn start(
    context: &Context,
    control: &Control,
    fleet: Option<&str>,
    secrets: WithSecrets,
) -> Result<(), Failure> {
    let mut fleets = control.fleets_needing_keepers(fleet).await?;
    if let Some(fleet) = fleet.filter(|_| fleets.is_empty()) {
        // Its `up` may be about to buy the first machine.
        let goal = control.ledger.goal(fleet).await?.map(|stored| stored.goal);
        let is_limited = goal.is_some_and(|goal| goal.aim == Aim::Up && has_limit(&goal.fleet));
        fleets.extend(is_limited.then(|| fleet.to_owned()));
    }
    if fleets.is_empty() {
        output::say("There is nothing to enforce.");
    }
    for fleet in fleets {
        spawn(context, control, Some(&fleet), secrets).await?;
    }
    Ok(())
}

/// Starts the keeper of one fleet or of all, and returns once the ledger shows it.
async fn spawn(
    context: &Context,
    control: &Control,
    fleet: Option<&str>,
    secrets: WithSecrets,
) -> Result<(), Failure> {
    let mut command = tokio::process::Command::new(&context.program);
    command.args(["keeper", "run", "--detach"]).args(fleet.iter().flat_map(|it| ["--fleet", it]));
    command.args(secrets.with_secrets.then_some("--with-secrets"));
    command.env("REMUDA_STATE", control.ledger.address()).env_remove(LOG_FILTER);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = command.spawn().map_err(Failure::failed)?;
    let pid = child.id().unwrap_or_default();
    let is_it = |it: &Keeper| it.pid == pid && it.is_running && it.fleet.as_deref() == fleet;
    let registered = async {
        while !control.ledger.keepers().await?.iter().any(is_it) {
            if child.try_wait().map_err(Failure::failed)?.is_some() {
                let ended = child.wait_with_output().await.map_err(Failure::failed)?;
                let said = String::from_utf8_lossy(&ended.stderr);
                return match ended.status.success() {
                    true => Ok(()),
                    false => Err(Failure::failed(said.trim().trim_start_matches("error: "))),
                };
            }
            sleep(POLL).await;
        }
        Ok(())
    };
    let timed_out =
        |_| Failure::failed(format!("process {pid} has not entered itself in the ledger"));
    timeout(TIME_TO_RESPOND, registered).await.map_err(timed_out)??;
    let whose = fleet.map_or("every fleet".to_owned(), |fleet| format!("fleet `{fleet}`"));
    output::say(format!(
        "Started a background keeper for {whose} (process {pid}); see `remuda keeper status`."
    ));
    Ok(())
}

/// Stops background keepers. It also deregisters dead ones, so that no later command restarts them.
async fn stop(control: &Control, fleet: Option<&str>) -> Result<(), Failure> {
    let mut keepers = control.ledger.keepers().await?;
    keepers.retain(|it| it.kind == KeeperKind::Background || !it.is_running);
    // A shared ledger has colleagues' keepers too.
    keepers.retain(|it| match fleet {
        Some(_) => it.fleet.as_deref() == fleet,
        None => it.is_on_this_host() || !control.ledger.is_shared(),
    });
    for keeper in &keepers {
        control.ledger.deregister_keeper(&keeper.id).await?;
    }
    keepers.retain(|it| it.is_running);
    for keeper in &keepers {
        let exited = async {
            while control.ledger.is_running_locally(keeper) {
                sleep(POLL).await;
            }
        };
        let pid = keeper.pid;
        let timed_out =
            |_| Failure::failed(format!("process {pid} has not stopped yet; is it suspended?"));
        timeout(TIME_TO_RESPOND, exited).await.map_err(timed_out)?;
    }
    output::say(format!("Stopped {}.", output::count(keepers.len(), "background keeper")));
    let left = control.ledger.keepers().await?;
    for fleet in control.fleets_needing_keepers(fleet).await? {
        if !left.iter().any(|it| it.is_running && it.covers(&fleet)) {
            handover::warn_of_none(&fleet);
        }
    }
    Ok(())
}
