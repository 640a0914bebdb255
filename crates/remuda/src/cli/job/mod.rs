//! `job`, on this computer's ledger. `remote/job.rs` does the same through a server.

mod args;
pub mod show;
mod submit;

use std::sync::Arc;

use remuda_control::jobs::{LogFilter, Reader};

pub use args::{JobArgs, JobCommand, SubmitArgs};

use super::context::Context;
use super::exit::{Exit, Failure};
use super::progress::Style;

pub async fn job(context: &Context, args: &JobArgs) -> Result<Exit, Failure> {
    if let JobCommand::Submit(submit) = &args.command {
        return submit::submit(context, args.fleet.as_deref(), submit).await;
    }
    context.unless_interrupted(about_jobs(context, args)).await
}

async fn about_jobs(context: &Context, args: &JobArgs) -> Result<Exit, Failure> {
    let (control, passes) = (context.control(true).await?, Arc::new(Style::of(context)));
    let Some(id) = show::id_of(&args.command) else {
        let known = control.ledger.fleet_names().await?;
        let fleet = show::fleet_to_list(context, args, &known, || context.file_of(&known))?;
        return Ok(show::list(context, &control.jobs(fleet.as_deref(), 0, u32::MAX).await?));
    };
    let (job, reader) = (control.job(id).await?, Reader::new(&control, id));
    show::check_fleet(args, &job)?;
    match args.command {
        JobCommand::Logs { follow, task, rank, .. } => {
            let printing = show::logs(context, &reader, &job, LogFilter { task, rank, follow });
            match follow {
                true => control.with_jobs_moving(&job.fleet, passes, printing).await,
                false => printing.await,
            }
        }
        JobCommand::Cancel { .. } => {
            control.cancel_job(id).await?;
            Ok(show::cancelled(context, &control.wait_for_job(id, passes).await?))
        }
        JobCommand::Fetch { ref directory, .. } => {
            if control.save_again(id).await? {
                control.wait_for_job(id, passes).await?;
            }
            show::fetch(context, &reader, directory).await
        }
        JobCommand::Delete { .. } => {
            show::confirm_deletion(context, &job).await?;
            control.delete_job(id).await?;
            Ok(show::deleted(context, id))
        }
        _ => Ok(show::ended(context, &control.wait_for_job(id, passes).await?)),
    }
}
