//! What the `job` commands print, with or without a server.

use std::path::Path;

use remuda_control::jobs::{self, JobSource, JobStatus, LogFilter};
use remuda_core::spec::Fleet;
use remuda_core::units::HumanDuration;
use remuda_engine::Time;
use serde_json::json;

use super::{JobArgs, JobCommand};
use crate::cli::context::{Context, Guess};
use crate::cli::exit::{Exit, Failure};
use crate::cli::output::{self, cell};
use crate::cli::stream::{JsonString, Out};

/// The job that a command is about.
pub fn id_of(command: &JobCommand) -> Option<i64> {
    use JobCommand::{Cancel, Delete, Fetch, List, Logs, Submit, Wait};
    match command {
        Submit(_) | List => None,
        Logs { id, .. } | Wait { id } | Cancel { id } | Fetch { id, .. } | Delete { id } => {
            Some(*id)
        }
    }
}

/// Refuses a job of another fleet than the one that is named. Ids are unique in a ledger.
pub fn check_fleet(args: &JobArgs, job: &JobStatus) -> Result<(), Failure> {
    match args.fleet.as_ref().filter(|name| **name != job.fleet) {
        Some(name) => Err(Failure::bad_input(format!(
            "job {} is of fleet `{}`, not of `{name}`",
            job.id, job.fleet
        ))),
        None => Ok(()),
    }
}

pub fn require_file_for_vars(context: &Context, has_file: bool) -> Result<(), Failure> {
    match has_file || context.vars.is_empty() {
        true => Ok(()),
        false => Err(Failure::bad_input("--var needs the fleet's file").hint("name it with -f")),
    }
}

/// The fleet whose jobs are listed. `None` for all.
pub fn fleet_to_list(
    context: &Context,
    args: &JobArgs,
    known: &[String],
    read_file: impl Fn() -> Result<Fleet, Failure>,
) -> Result<Option<String>, Failure> {
    match &args.fleet {
        Some(name) if !known.contains(name) => {
            Err(Failure::unknown("recorded fleet", name, known.iter().map(String::as_str)))
        }
        None if !context.has_file() => Ok(None),
        name => {
            Ok(Some(context.choose_fleet(known, name.as_deref(), Guess::Allowed, read_file)?.0))
        }
    }
}

pub fn submitted(context: &Context, id: i64) {
    match context.options.json {
        true => output::json(&json!({ "id": id })),
        false => output::data(id.to_string()),
    }
}

pub fn list(context: &Context, jobs: &[JobStatus]) -> Exit {
    if context.options.json {
        output::json(&json!({ "jobs": jobs }));
    } else if jobs.is_empty() {
        output::data("No jobs.");
    } else {
        let rows = jobs.iter().map(|job| row(context, job));
        output::data(output::table(
            ["ID", "FLEET", "JOB", "NODES", "STATE", "TIME", "COST", "WHY"],
            rows,
        ));
    }
    Exit::DONE
}

fn row(context: &Context, job: &JobStatus) -> [String; 8] {
    let end = job.ended_at.map_or(context.runtime.clock.now(), |Time(end)| end);
    let time = job.started_at.map(|Time(start)| {
        HumanDuration::new(std::time::Duration::from_secs((end - start).as_secs()))
    });
    let progress = match (&job.array, job.attempts) {
        (Some(_), _) => format!(" {}/{}", job.tasks_ended, job.tasks_in_all),
        (None, attempt @ 2..) => format!(" (attempt {attempt})"),
        (None, _) => String::new(),
    };
    let why = Vec::from_iter(
        job.reason.iter().chain(&job.unsaved).map(|it| it.lines().next().unwrap_or_default()),
    );
    [
        job.id.to_string(),
        job.fleet.clone(),
        job.name.clone(),
        job.nodes.to_string(),
        format!("{}{progress}", job.state.as_str()),
        cell(time.map(|it| it.to_string())),
        cell(job.cost.filter(|_| time.is_some()).map(|it| it.to_string())),
        why.join("; "),
    ]
}

fn say_how_it_is(job: &JobStatus) {
    let why = job.reason.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
    output::say(format!("Job {} {}{why}.", job.id, job.state.in_a_sentence()));
    job.unsaved.iter().for_each(|why| output::warn(format!("job {}: {why}", job.id)));
}

/// Shows a job that has ended, and returns its status.
pub fn ended(context: &Context, job: &JobStatus) -> Exit {
    if context.options.json {
        output::json(job);
    }
    say_how_it_is(job);
    job.exit_code.map_or(Exit::FAILED, Exit)
}

pub fn cancelled(context: &Context, job: &JobStatus) -> Exit {
    ended(context, job);
    Exit::DONE
}

pub async fn confirm_deletion(context: &Context, job: &JobStatus) -> Result<(), Failure> {
    // One that has not ended is refused anyway.
    match job.state.has_ended() {
        true => {
            context
                .confirm(&format!(
                    "This erases the saved logs and outputs of job {} ({}).",
                    job.id, job.name
                ))
                .await
        }
        false => Ok(()),
    }
}

pub fn deleted(context: &Context, id: i64) -> Exit {
    match context.options.json {
        true => output::json(&json!({ "id": id })),
        false => output::say(format!("Job {id} is deleted.")),
    }
    Exit::DONE
}

pub async fn logs<S: JobSource<Error: Into<Failure>>>(
    context: &Context,
    source: &S,
    job: &JobStatus,
    filter: LogFilter,
) -> Result<Exit, Failure> {
    let indices = job.array.as_deref().unwrap_or("0");
    let has_task =
        |task| indices.parse().is_ok_and(|it: jobs::Array| it.indices().any(|it| it == task));
    if !filter.task.is_none_or(has_task)
        || filter.rank.is_some_and(|rank| rank as usize >= job.nodes)
    {
        return Err(Failure::bad_input(format!("job {} has no such task or rank", job.id)).hint(
            format!("its tasks are {indices}, and its ranks go from 0 to {}", job.nodes - 1),
        ));
    }
    let (mut out, note) =
        (Out::new(), |line: String| output::say(format!("Job {}: {line}.", job.id)));
    let printed = if context.options.json {
        let mut log =
            JsonString::after(format!("{{\n  \"id\": {},\n  \"log\": ", job.id), &mut out);
        let printed = jobs::print_logs(source, filter, &mut log, &note).await;
        let _ = log.close("\n}\n").await;
        printed
    } else {
        jobs::print_logs(source, filter, &mut out, &note).await
    };
    // Stdout is the log's, so a failure adds no document of its own.
    let (is_whole, job) = match printed {
        Ok(printed) => printed,
        Err(error) => return Ok(error.into().report(false)),
    };
    if (filter.follow && job.state.has_ended()) || job.started_at.is_none() {
        say_how_it_is(&job);
    }
    Ok(if is_whole { Exit::DONE } else { Exit::FAILED })
}

pub async fn fetch<S: JobSource<Error: Into<Failure>>>(
    context: &Context,
    source: &S,
    into: &Path,
) -> Result<Exit, Failure> {
    let job = source.status().await.map_err(Into::into)?;
    if job.tasks_ended == 0 {
        let id = job.id;
        return Err(Failure::bad_input(format!(
            "job {id} {}, and its outputs are saved when it ends",
            job.state.in_a_sentence()
        ))
        .hint(format!("run `remuda job wait {id}` first, or use `remuda cp`")));
    }
    let folders = jobs::fetch(source, &job, into).await.map_err(Into::into)?;
    if context.options.json {
        output::json(
            &json!({ "id": job.id, "folders": Vec::from_iter(folders.iter().map(|it| it.to_string_lossy())) }),
        );
    }
    output::say(format!("Wrote {} in {}.", output::count(folders.len(), "folder"), into.display()));
    if !job.state.has_ended() {
        output::warn(format!(
            "only {} of its {} tasks have ended",
            job.tasks_ended, job.tasks_in_all
        ));
    }
    job.unsaved.iter().for_each(|why| output::warn(format!("job {}: {why}", job.id)));
    Ok(if job.unsaved.is_some() { Exit::FAILED } else { Exit::DONE })
}
