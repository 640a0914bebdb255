//! `plan`, `up`, `scale` and `down`: each sets a goal, and the rest is the same.

use remuda_core::driver::{CloudError, ErrorKind};
use remuda_core::spec::Fleet;
use remuda_core::state::{Aim, Goal};
use remuda_engine::{Interrupt, NodeState, Preview, Report, Session, Task, Verdict};
use remuda_ledger::Ledger;

use super::args::{Patience, Replacing};
use super::context::{Context, Guess};
use super::exit::{Exit, Failure};
use super::progress::{Progress, Warnings};
use super::{limits, output, power, render, signals};

pub async fn up(
    context: &Context,
    replacing: &Replacing,
    dry_run: bool,
    patience: Patience,
) -> Result<Exit, Failure> {
    let goal = Goal::new(context.file_to_launch()?, Aim::Up);
    let ledger = context.ledger(dry_run).await?;
    let mut session = context.session(&ledger, goal).await?;
    replacing.give_to(&mut session)?;
    pursue(context, &ledger, session, dry_run, patience).await
}

/// Starts from the stored fleet, so that other edits to the file do not come along unseen.
pub async fn scale(
    context: &Context,
    name: Option<&str>,
    pool: &str,
    count: u32,
    dry_run: bool,
    patience: Patience,
) -> Result<Exit, Failure> {
    let ledger = context.ledger(dry_run).await?;
    let Goal { mut fleet, aim, .. } = context.stored_goal(&ledger, name, Guess::Allowed).await?;
    if aim.is_down() {
        let file = context.optional_file()?.filter(|file| file.name == fleet.name);
        fleet = file.ok_or_else(|| power::is_down(&fleet.name))?;
    }
    keep_as_in_file(context, &mut fleet);
    fleet.scale(pool, count)?;
    fleet.check_secrets(&context.environment)?;
    let session = context.session(&ledger, Goal::new(fleet, Aim::Up)).await?;
    pursue(context, &ledger, session, dry_run, patience).await
}

pub async fn down(
    context: &Context,
    name: Option<&str>,
    include_kept: bool,
    dry_run: bool,
) -> Result<Exit, Failure> {
    let ledger = context.ledger(dry_run).await?;
    let mut fleet = context.stored_goal(&ledger, name, Guess::Forbidden).await?.fleet;
    keep_as_in_file(context, &mut fleet);
    let aim = if include_kept { Aim::Purge } else { Aim::Down };
    let session = context.session(&ledger, Goal::new(fleet, aim)).await?;
    pursue(context, &ledger, session, dry_run, Patience::default()).await
}

/// Marks `keep` on the stored volumes that the file keeps, so that no `up` has to come first.
fn keep_as_in_file(context: &Context, stored: &mut Fleet) {
    // A fleet that is named goes down even beside a file that cannot be read.
    let file = context.file_of(std::slice::from_ref(&stored.name)).ok();
    let Some(file) = file.filter(|it| it.name == stored.name) else { return };
    for (name, pool) in &mut stored.pools {
        let written = file.pools.get(name).map_or(&[][..], |pool| &pool.volumes);
        for volume in &mut pool.volumes {
            volume.keep |= written.iter().any(|it| it.keep && it.name == volume.name);
        }
    }
}

async fn pursue(
    context: &Context,
    ledger: &Ledger,
    mut session: Session,
    dry_run: bool,
    patience: Patience,
) -> Result<Exit, Failure> {
    let Goal { fleet, aim, .. } = session.goal().clone();
    if dry_run {
        return show_plan(context, &mut session).await;
    }
    session.check_tools(false)?;
    confirm(context, &mut session).await?;
    let report = carry_out(context, patience.given_to(session)).await;
    if report.verdict == Verdict::Done {
        let _ = ledger.supersede_run(&report.status.fleet, aim).await;
    }
    let exit = show_report(context, &report, aim);
    if aim == Aim::Up {
        limits::notices(&fleet, &report.status).into_iter().for_each(output::say);
    }
    Ok(exit)
}

impl Patience {
    pub fn given_to(self, session: Session) -> Session {
        match self.wait_for_capacity {
            Some(span) => session.waiting_for_capacity(span.duration()),
            None => session,
        }
    }
}

impl Replacing {
    pub fn task(&self) -> Option<Task> {
        (!self.replace.is_empty()).then(|| Task::Replace { nodes: self.replace.clone() })
    }

    pub fn give_to(&self, session: &mut Session) -> Result<(), Failure> {
        if self.delete_first {
            session.delete_first();
        }
        Ok(self.task().map_or(Ok(()), |task| session.ask(&task))?)
    }
}

async fn vet(context: &Context, session: &mut Session) -> Result<(), Failure> {
    context.unless_interrupted(async { Ok(session.vet(&mut Warnings).await?) }).await
}

/// Asks the clouds, and refuses what is known to fail.
pub async fn preview(context: &Context, session: &mut Session) -> Result<Preview, Failure> {
    let survey = async {
        session.ask_for_prices();
        session.survey(&mut Warnings).await;
        Ok(())
    };
    context.unless_interrupted(survey).await?;
    vet(context, session).await?;
    Ok(session.preview())
}

pub async fn show_plan(context: &Context, session: &mut Session) -> Result<Exit, Failure> {
    show_preview(context, &preview(context, session).await?)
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

/// For a command that changed nothing: refused credentials are the user's to mend.
pub fn exit_for<'a>(errors: impl Iterator<Item = &'a CloudError>) -> Exit {
    let exits = errors
        .map(|error| if error.kind == ErrorKind::Denied { Exit::BAD_INPUT } else { Exit::FAILED });
    exits.max_by_key(|exit| exit.0).unwrap_or(Exit::DONE)
}

/// With `--yes` there is no plan to show, so no cloud waits for another's first answer.
pub async fn confirm(context: &Context, session: &mut Session) -> Result<(), Failure> {
    if context.options.yes {
        return vet(context, session).await;
    }
    let shown = preview(context, session).await?;
    confirm_preview(context, &shown).await?;
    // Also where no question was due, since a replacement that turns up later would need one.
    session.confirm(shown.replaced());
    Ok(())
}

pub async fn confirm_preview(context: &Context, preview: &Preview) -> Result<(), Failure> {
    if preview.needs_confirmation() {
        context.confirm(&render::plan(preview)).await
    } else {
        Ok(())
    }
}

pub async fn carry_out(context: &Context, session: Session) -> Report {
    let mut progress = Progress::new(context);
    noticing_interrupts(context, session.run(context.interrupts.clone(), &mut progress)).await
}

/// Tells the user what a first interrupt does to `work`.
pub async fn noticing_interrupts<T>(context: &Context, work: impl Future<Output = T>) -> T {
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

/// The data of a run, on stdout.
pub fn show_nodes(context: &Context, report: &Report) {
    if context.options.json {
        output::json(report);
    } else if !report.status.nodes.is_empty() {
        output::data(render::nodes(&report.status));
    }
}

/// The closing words of a run, on stderr.
pub fn conclude(report: &Report, aim: Aim) -> Exit {
    let status = &report.status;
    let aim = if report.expired.is_some() { Aim::Down } else { aim };
    let complaint = report.complaint();
    if aim.is_down() {
        render::kept(status).into_iter().for_each(output::say);
    }
    if !complaint.is_empty() {
        output::say(format!("error: {complaint}"));
        let standing = status.nodes.iter().filter(|node| is_standing(node.state)).count();
        if standing > 0 && !aim.is_down() {
            let (nodes, fleet) = (output::count(standing, "node"), &status.fleet);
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
fn is_standing(state: NodeState) -> bool {
    use NodeState::{Degraded, Ready, Stopped, Stopping, Unhealthy, Updating};
    matches!(state, Ready | Degraded | Unhealthy | Updating | Stopping | Stopped)
}
