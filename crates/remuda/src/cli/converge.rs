//! `plan`, `up`, `scale` and `down`: each builds a change, and all confirm and apply it alike.

use remuda_control::{Change, Draft, Edit, Keep};
use remuda_core::driver::{CloudError, ErrorKind};
use remuda_core::spec::Fleet;
use remuda_core::state::Aim;
use remuda_engine::{Interrupt, NodeState, Preview, Report, Task};

use super::args::{CapacityWait, Replacing};
use super::context::{Context, Guess};
use super::exit::{Exit, Failure};
use super::fleets::Takeover;
use super::progress::{Progress, Warnings};
use super::{fleets, keeper, limits, output, render, signals};

pub async fn up(
    context: &Context,
    replacing: &Replacing,
    dry_run: bool,
    capacity_wait: CapacityWait,
) -> Result<Exit, Failure> {
    plan_or_apply(context, draft_up(context, replacing, dry_run, capacity_wait).await?, dry_run)
        .await
}

/// The change that brings the file's fleet up.
pub async fn draft_up(
    context: &Context,
    Replacing { replace, delete_first }: &Replacing,
    dry_run: bool,
    CapacityWait { wait_for_capacity }: CapacityWait,
) -> Result<Draft, Failure> {
    let (mut fleet, control) = (context.file_to_launch()?, context.control(dry_run).await?);
    let taking = async { Ok(control.take_snapshots(&mut fleet, context.taking(dry_run)).await?) };
    context.unless_interrupted(taking).await?;
    let change = Change {
        task: (!replace.is_empty()).then(|| Task::Replace { nodes: replace.clone() }),
        delete_first: *delete_first,
        wait_for_capacity,
        ..Change::up(fleet, context.source())
    };
    Ok(control.draft(change).await?)
}

/// `scale`. It starts from the stored fleet, so that other edits to the file are not applied
/// unseen. For a file that was never up, it is an `up` with that count.
pub async fn scale(
    context: &Context,
    name: Option<&str>,
    pool: &str,
    count: u32,
    dry_run: bool,
    CapacityWait { wait_for_capacity }: CapacityWait,
) -> Result<Exit, Failure> {
    let (control, edit) =
        (context.control(dry_run).await?, Edit::Scale { pool: pool.into(), count });
    let mut change = context.change(&control, name, Guess::Allowed, edit).await?;
    if control.ledger.goal(&change.fleet).await?.is_none()
        && let Some(mut file) = change.file.take()
    {
        file.scale(pool, count)?;
        change = Change::up(file, context.source());
    }
    let change = Change { keep: kept_in_file(context, &change.fleet), wait_for_capacity, ..change };
    plan_or_apply(context, control.draft(change).await?, dry_run).await
}

pub async fn down(
    context: &Context,
    name: Option<&str>,
    include_kept: bool,
    dry_run: bool,
) -> Result<Exit, Failure> {
    let (control, edit) = (context.control(dry_run).await?, Edit::Down { include_kept });
    let change = context.change(&control, name, Guess::Forbidden, edit).await?;
    let draft =
        control.draft(Change { keep: kept_in_file(context, &change.fleet), ..change }).await?;
    if draft.replaces.is_none() {
        fleets::refuse_if_renamed(context, &fleets::list(&control).await?)?;
    }
    plan_or_apply(context, draft, dry_run).await
}

fn kept_in_file(context: &Context, fleet: &str) -> Keep {
    // A fleet that is named goes down even beside a file that cannot be read.
    let file = context.file_of(&[fleet.to_owned()]).ok().filter(|file| file.name == fleet);
    file.map_or(Keep::AsStored, |file| Keep::AsIn(Box::new(file)))
}

async fn plan_or_apply(
    context: &Context,
    mut draft: Draft,
    dry_run: bool,
) -> Result<Exit, Failure> {
    if dry_run {
        return show_plan(context, &mut draft).await;
    }
    confirm_and_store(context, &mut draft).await?;
    let (control, goal) = (draft.control.clone(), draft.goal().clone());
    let is_on_record = draft.replaces.is_some() || !goal.aim.is_down();
    let report = apply(context, draft).await;
    let exit = match is_on_record {
        true => show_report(context, &report, goal.aim),
        false => show_report_of_nothing(context, &report),
    };
    if goal.aim == Aim::Up {
        limits::explain_enforcement(&control, &goal.fleet, &report.status).await;
    }
    Ok(exit)
}

/// Confirms and stores a draft. It asks again if another change came first, as the answer was to a
/// plan that is out of date.
pub async fn confirm_and_store(context: &Context, draft: &mut Draft) -> Result<(), Failure> {
    loop {
        draft.check_tools()?;
        confirm(context, draft).await?;
        if draft.store().await? {
            return Ok(());
        }
    }
}

async fn validate(context: &Context, draft: &mut Draft) -> Result<(), Failure> {
    context.unless_interrupted(async { Ok(draft.validate(&mut Warnings).await?) }).await
}

/// Refreshes from the clouds and returns the plan. It refuses a change that is known to fail.
pub async fn preview(context: &Context, draft: &mut Draft) -> Result<Preview, Failure> {
    let refresh = async {
        draft.session.options_mut().wants_prices = true;
        draft.session.refresh(&mut Warnings).await;
        Ok(())
    };
    context.unless_interrupted(refresh).await?;
    validate(context, draft).await?;
    Ok(draft.preview().await?)
}

pub async fn show_plan(context: &Context, draft: &mut Draft) -> Result<Exit, Failure> {
    let shown = preview(context, draft).await?;
    takeover(draft).inspect(|it| _ = it.warn(&shown));
    show_preview(context, &shown)
}

pub fn show_preview(context: &Context, preview: &Preview) -> Result<Exit, Failure> {
    if preview.is_empty() && !preview.unreachable.is_empty() {
        let exit = exit_for(preview.unreachable.iter().map(|(_, error)| error));
        return Err(Failure::new(exit, "there is no plan without an answer from the cloud"));
    }
    match context.options.json {
        true => output::json(preview),
        false => output::data(render::plan(preview)),
    }
    Ok(exit_for(preview.unreachable.iter().map(|(_, error)| error)))
}

/// The exit code of a command that changed nothing. Refused credentials count as bad input.
pub fn exit_for<'a>(errors: impl Iterator<Item = &'a CloudError>) -> Exit {
    let exits = errors
        .map(|error| if error.kind == ErrorKind::Denied { Exit::BAD_INPUT } else { Exit::FAILED });
    exits.max_by_key(|exit| exit.0).unwrap_or(Exit::DONE)
}

pub fn takeover(draft: &Draft) -> Option<Takeover> {
    let Edit::Up { fleet, source: own } = &draft.change.edit else { return None };
    let old = draft.replaces.as_ref().filter(|old| !old.aim.is_down())?;
    let source = old.source.clone().filter(|_| old.source != *own)?;
    let limits = |fleet: &Fleet| {
        let idle = fleet.pools.values().filter_map(|pool| fleet.idle_limit(pool)).min();
        (fleet.ttl, fleet.budget, idle)
    };
    Some(Takeover { source, changes_limits: limits(fleet) != limits(&old.fleet) })
}

/// Validates a draft, and has the user confirm its plan. With `--yes` there is no plan to show, so
/// no cloud waits for another's first answer.
pub async fn confirm(context: &Context, draft: &mut Draft) -> Result<(), Failure> {
    let shown = match context.options.yes && takeover(draft).is_none() {
        true => validate(context, draft).await.map(|()| None)?,
        false => Some(preview(context, draft).await?),
    };
    if draft.replaces.is_none() && draft.goal().aim == Aim::Up {
        let others = fleets::list(&draft.control).await?;
        output::say(fleets::notice_of_new(context, &draft.change.fleet, &others));
    }
    let Some(shown) = shown else { return Ok(()) };
    confirm_preview(context, &shown, takeover(draft).as_ref()).await?;
    if !context.options.yes {
        // Even if nothing was asked, since a replacement that turns up later would need confirming.
        draft.confirm(&shown);
    }
    Ok(())
}

pub async fn confirm_preview(
    context: &Context,
    preview: &Preview,
    takeover: Option<&Takeover>,
) -> Result<(), Failure> {
    if takeover.is_some_and(|it| it.warn(preview)) || preview.needs_confirmation() {
        context.confirm(&render::plan(preview)).await?;
    }
    Ok(())
}

/// Applies a draft that has been stored, and leaves the fleet with a keeper if it needs one.
pub async fn apply(context: &Context, draft: Draft) -> Report {
    let handover = keeper::Handover::before(context, &draft).await;
    let mut progress = Progress::new(context);
    let running = draft.apply(context.interrupts.clone(), &mut progress);
    let report = with_interrupt_notice(context, running).await;
    drop(progress);
    handover.after(context, &report.status).await;
    report
}

/// Runs `work`, and tells the user at the first interrupt what is happening.
pub async fn with_interrupt_notice<T>(context: &Context, work: impl Future<Output = T>) -> T {
    let notice = async {
        if !context.is_interrupted() {
            signals::reached(context.interrupts.clone(), Interrupt::RollBack).await;
            output::say(
                "Interrupted: giving back what is not ready. Interrupt again to stop at once.",
            );
        }
        std::future::pending().await
    };
    tokio::select! {
        biased;
        never = notice => never,
        result = work => result,
    }
}

pub fn show_report(context: &Context, report: &Report, aim: Aim) -> Exit {
    show_nodes(context, report);
    conclude(report, aim)
}

/// Shows the report of a `down` of a fleet that the ledger has never had, without calling it down.
pub fn show_report_of_nothing(context: &Context, report: &Report) -> Exit {
    show_nodes(context, report);
    match report.complaint() {
        complaint if complaint.is_empty() => output::say("Nothing was deleted."),
        complaint => output::say(format!("error: {complaint}")),
    }
    report.verdict.into()
}

/// Prints a run's data on stdout.
pub fn show_nodes(context: &Context, report: &Report) {
    if context.options.json {
        output::json(report);
    } else if !report.status.nodes.is_empty() {
        output::data(render::nodes(&report.status));
    }
}

/// Prints a run's summary on stderr.
pub fn conclude(report: &Report, aim: Aim) -> Exit {
    let status = &report.status;
    let aim = if report.expired.is_some() { Aim::Down } else { aim };
    let complaint = report.complaint();
    if aim.is_down() {
        render::kept(status).into_iter().for_each(output::say);
    }
    if !complaint.is_empty() {
        output::say(format!("error: {complaint}"));
        let still_up = status.nodes.iter().filter(|node| is_still_up(node.state)).count();
        if still_up > 0 && !aim.is_down() {
            let (nodes, fleet) = (output::count(still_up, "node"), &status.fleet);
            output::say(format!(
                "Still up: {nodes}. To give everything back, run: remuda down {fleet}"
            ));
        }
    } else if aim.is_down() {
        output::say(format!("Fleet `{}` is down.", status.fleet));
    } else {
        output::say(format!("Fleet `{}` is up: {}.", status.fleet, render::tally(status)));
    }
    report.verdict.into()
}

/// Whether a node has been ready, and still has its machine.
fn is_still_up(state: NodeState) -> bool {
    use NodeState::{Degraded, Ready, Stopped, Stopping, Unhealthy, Updating};
    matches!(state, Ready | Degraded | Unhealthy | Updating | Stopping | Stopped)
}
