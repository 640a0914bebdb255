//! `job submit`.

use std::sync::Arc;

use remuda_control::jobs::Submission;
use remuda_core::state::Aim;
use remuda_engine::{NodeState, Verdict};

use super::{SubmitArgs, show};
use crate::cli::context::{Context, Guess};
use crate::cli::exit::{Exit, Failure};
use crate::cli::{converge, keeper, limits, output};

pub async fn submit(
    context: &Context,
    name: Option<&str>,
    args: &SubmitArgs,
) -> Result<Exit, Failure> {
    let control = context.control(false).await?;
    let known = control.ledger.fleet_names().await?;
    let (name, file) = context.choose_fleet(&known, name, Guess::Allowed, || context.file())?;
    show::require_file_for_vars(context, file.is_some())?;
    if file.is_none() && !known.contains(&name) {
        return Err(Failure::unknown("recorded fleet", &name, known.iter().map(String::as_str)));
    }
    let file = file.map(|file| (file, context.source()));
    let preparing = control.prepare_job(&name, file, args.request(), Some(context.taking(false)));
    let Submission { request, fleet, up } =
        context.unless_interrupted(async { Ok(preparing.await?) }).await?;

    let Some(mut up) = up else {
        let id = control.submit(&fleet, &request, None).await?;
        show::submitted(context, id);
        // The keeper would start it too, but only once it has started itself.
        let starting =
            async { Ok(control.step_jobs(&name, Some(id), Arc::new(output::say)).await?) };
        let (started, _) = tokio::join!(
            context.unless_interrupted(starting),
            keeper::start_for_jobs(context, &control, &fleet)
        );
        return started
            .map(|()| Exit::DONE)
            .map_err(|failure| failure.hint(format!("job {id} stays in the queue")));
    };
    up.change.wait_for_capacity = args.capacity_wait.wait_for_capacity;
    up.session.check_tools(true)?;
    converge::confirm_and_store(context, &mut up).await?;
    // Before anything is bought, so that `--down` holds even if this process is killed.
    let id = control.submit(&fleet, &request, None).await?;
    show::submitted(context, id);
    let report = converge::apply(context, up).await;
    let exit = converge::conclude(&report, Aim::Up);
    let job = control.job(id).await?;
    let ready =
        report.status.nodes.iter().filter(|it| it.pool == job.pool && it.state == NodeState::Ready);
    if context.is_interrupted() {
        control.cancel_job(id).await?;
        output::say(format!("Job {id} is cancelled."));
    } else if report.verdict != Verdict::Done && ready.count() < job.nodes {
        control.fail_waiting_jobs(&name, Some(id), &report.complaint()).await?;
    } else {
        limits::explain_enforcement(&control, &fleet, &report.status).await;
        return Ok(if report.verdict == Verdict::Leftovers { exit } else { Exit::DONE });
    }
    Ok(exit)
}
