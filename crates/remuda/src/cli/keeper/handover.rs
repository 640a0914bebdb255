//! How other commands leave each fleet with a keeper.
//!
//! A failure here is only a warning, since the command itself matters more.

use std::sync::Arc;

use remuda_control::keeper::{KeeperLaunch, has_limit, is_off};
use remuda_control::{Control, Draft, OperationKind};
use remuda_core::spec::Fleet;
use remuda_core::state::Aim;
use remuda_engine::FleetStatus;
use remuda_ledger::{Keeper, KeeperKind, Registration};

use crate::cli::context::Context;
use crate::cli::progress::Style;
use crate::cli::{output, suspend};

/// Makes sure that a fleet has a keeper before and after a command changes it.
pub struct Handover {
    control: Control,
    /// Whether the command has read the fleet's secrets, so that the keeper should have its
    /// environment.
    has_secrets: bool,
    has_started_one: bool,
    /// The command's own row among the keepers. It stays if the command dies or cannot start a
    /// keeper, so that the next command starts one.
    registration: Option<Registration>,
}

impl Handover {
    /// Starts a keeper before anything is bought, so that the limits outlive a killed command.
    pub async fn before(context: &Context, draft: &Draft) -> Self {
        let (control, goal) = (draft.control.clone(), draft.goal());
        let has_secrets = draft.change.kind().is_some_and(OperationKind::is_up);
        let mut this = Self { control, has_secrets, has_started_one: false, registration: None };
        if is_off(&context.environment) {
            return this;
        }
        let (ledger, fleet) = (&this.control.ledger, &goal.fleet.name);
        if draft.replaces.is_some() || !goal.aim.is_down() {
            this.registration = ledger.register_keeper(KeeperKind::Command, Some(fleet)).await.ok();
        }
        let is_in_scope = ledger.run_of(fleet).await.is_ok_and(|run| run.is_some());
        let has_jobs = ledger.queue_head(fleet).await.is_ok_and(|queue| queue.is_active);
        if goal.aim == Aim::Up
            && (has_limit(&goal.fleet) || is_in_scope || has_jobs)
            && this.control.keepers_of(fleet).await.is_empty()
        {
            this.has_started_one = start(context, &this.control, this.launch(fleet)).await;
        }
        restart_dead(context, &this.control, Some(fleet)).await;
        this
    }

    pub async fn after(self, context: &Context, status: &FleetStatus) {
        let (control, fleet) = (&self.control, &status.fleet);
        if !is_off(&context.environment) && control.needs_keeper(fleet).await {
            // A command that cannot reach the clouds must not take the place of a keeper that can.
            let would_do_better = |it: &Keeper| {
                it.kind == KeeperKind::Background
                    && status.unreachable.is_empty()
                    && ((self.has_secrets && !self.has_started_one) || it.complaint.is_some())
            };
            let is_due = control.keepers_of(fleet).await.iter().all(would_do_better);
            if is_due && !start(context, control, self.launch(fleet)).await {
                return;
            }
        }
        if let Some(registration) = &self.registration {
            let _ = control.ledger.deregister_keeper(registration.id()).await;
        }
    }

    fn launch<'a>(&self, fleet: &'a str) -> KeeperLaunch<'a> {
        if self.has_secrets { KeeperLaunch::WithSecrets(fleet) } else { KeeperLaunch::Of(fleet) }
    }
}

/// Leaves a fleet that has just been given a job with a keeper. Returns whether it has one.
pub async fn start_for_jobs(context: &Context, control: &Control, fleet: &Fleet) -> bool {
    // It needs the secrets to replace a node.
    let launch = match fleet.check_secrets(&context.environment) {
        Ok(()) => KeeperLaunch::WithSecrets(&fleet.name),
        Err(_) => KeeperLaunch::Of(&fleet.name),
    };
    !control.keepers_of(&fleet.name).await.is_empty()
        || (!is_off(&context.environment) && start(context, control, launch).await)
}

/// Moves on the jobs of each fleet that has no keeper.
pub async fn stand_in(context: &Context, control: &Control) {
    let fleets = control.ledger.overview(None).await.unwrap_or_default();
    for fleet in fleets.iter().filter(|it| it.has_jobs) {
        if context.is_interrupted() || control.has_keeper(&fleet.name).await {
            continue;
        }
        let passes = Style::of(context);
        let moving =
            async { Ok(control.move_jobs_on(&fleet.name, &passes, Arc::new(output::say)).await?) };
        if let Err(error) = context.unless_interrupted(moving).await {
            output::warn(format!("the jobs of fleet `{}` are held up: {error}", fleet.name));
        }
    }
}

/// Arranges for a keeper to start at Ctrl-Z, since a suspended `up --watch` enforces nothing.
pub fn start_if_suspended(context: &Context, control: &Control, fleet: &str) {
    if !is_off(&context.environment) {
        suspend::run_first(KeeperLaunch::WithSecrets(fleet).command(control, &context.program));
    }
}

/// After a refresh, warns if the fleet needs a keeper and has none. It replaces a failing keeper
/// with one that has this environment, if this command has reached the clouds.
pub async fn check_keeper_of(context: &Context, control: &Control, status: &FleetStatus) {
    let fleet = &status.fleet;
    if is_off(&context.environment) || !control.needs_keeper(fleet).await {
        return;
    }
    let keepers = control.ledger.keepers().await.unwrap_or_default();
    let mut running = keepers.iter().filter(|it| it.is_running && it.covers(fleet)).peekable();
    if running.peek().is_none() {
        warn_of_none(fleet);
    } else if status.unreachable.is_empty() && running.all(|it| it.complaint.is_some()) {
        start(context, control, KeeperLaunch::Of(fleet)).await;
    }
}

/// Starts a background keeper in place of each one that has died, apart from the fleet `except`.
pub async fn restart_dead(context: &Context, control: &Control, except: Option<&str>) {
    if is_off(&context.environment) {
        return;
    }
    let keepers = control.ledger.keepers().await.unwrap_or_default();
    for dead in keepers.iter().filter(|it| !it.is_running) {
        let fleet = dead.fleet.as_deref();
        if except.is_some_and(|except| dead.covers(except)) {
            continue;
        }
        let Ok(mut fleets) = control.fleets_needing_keepers(fleet).await else { continue };
        // Read again, since one that was started just now may cover them.
        let others = control.ledger.keepers().await.unwrap_or_default();
        let takes_over = |other: &Keeper, name: &str| match fleet {
            Some(_) => other.fleet.as_deref() == fleet || other.kind == KeeperKind::Server,
            None => other.covers(name),
        };
        fleets.retain(|name| !others.iter().any(|it| it.is_running && takes_over(it, name)));
        if fleets.is_empty() {
            let _ = control.ledger.deregister_keeper(&dead.id).await;
        } else {
            start(context, control, fleet.map_or(KeeperLaunch::OfAll, KeeperLaunch::Of)).await;
        }
    }
}

/// Starts keepers on a moved ledger, since the `earlier` ones exit when the old ledger is gone.
pub async fn restart_after_move(context: &Context, control: &Control, earlier: &[Keeper]) {
    for fleet in control.fleets_needing_keepers(None).await.unwrap_or_default() {
        match earlier.iter().any(|it| it.covers(&fleet)) && !is_off(&context.environment) {
            true => _ = start(context, control, KeeperLaunch::Of(&fleet)).await,
            false => warn_of_none(&fleet),
        }
    }
}

pub fn show_complaints(keepers: &[Keeper]) {
    for complaint in keepers.iter().filter_map(|it| it.complaint.as_ref()) {
        output::warn(format!("the background keeper is failing: {complaint}"));
    }
}

pub(super) fn warn_of_none(fleet: &str) {
    output::warn(format!(
        "nothing enforces the limits of fleet `{fleet}`, or finishes its teardown; run: remuda \
         keeper start --fleet {fleet}"
    ));
}

/// Starts a background keeper, and returns whether that worked.
async fn start(context: &Context, control: &Control, launch: KeeperLaunch<'_>) -> bool {
    let launched = launch.start(control, &context.program).await;
    match &launched {
        Ok(line) => output::say(line),
        Err(error) => output::warn(format!("cannot start a background keeper: {error}")),
    }
    launched.is_ok()
}
