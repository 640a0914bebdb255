//! `job`, through a server.

use std::time::Duration;

use async_trait::async_trait;
use http::{Method, StatusCode};
use remuda_control::jobs::{JobSource, JobStatus, LogFilter, Piece, Stream, StreamKind};
use remuda_core::state::Aim;
use remuda_engine::{NodeState, Verdict};
use remuda_server::wire::{IS_LAST, Jobs, NewJob, Submitted};
use serde_json::json;
use tokio::time::sleep;

use super::Remote;
use super::client::{Call, CallError, Client};
use super::request::ChangeRequest;
use crate::cli::context::Guess;
use crate::cli::exit::{Exit, Failure};
use crate::cli::job::{JobArgs, JobCommand, SubmitArgs, show};
use crate::cli::{converge, output};

const POLL: Duration = Duration::from_millis(250);

struct RemoteJob<'a> {
    client: &'a Client,
    id: String,
    /// Whether to wait for a server that is away, as the job goes on without it.
    is_patient: bool,
}

impl Remote<'_> {
    pub(super) async fn job(&self, args: &JobArgs) -> Result<Exit, Failure> {
        match &args.command {
            JobCommand::Submit(submit) => self.submit_job(args.fleet.as_deref(), submit).await,
            _ => self.context.unless_interrupted(self.about_jobs(args)).await,
        }
    }

    async fn fleet_names(&self) -> Result<Vec<String>, Failure> {
        Ok(self.fleets().await?.into_iter().map(|fleet| fleet.name).collect())
    }

    async fn about_jobs(&self, args: &JobArgs) -> Result<Exit, Failure> {
        let (context, client) = (self.context, &self.client);
        let Some(id) = show::id_of(&args.command) else {
            let fleet = show::fleet_to_list(context, args, &self.fleet_names().await?, || {
                Ok(self.file()?.fleet)
            })?;
            let call = client.get(&["jobs"]).with_some("fleet", fleet);
            return Ok(show::list(
                context,
                &client.items(call, None, usize::MAX, |it: Jobs| it.jobs).await?,
            ));
        };
        let source = RemoteJob { client, id: id.to_string(), is_patient: false };
        let job = source.status().await?;
        show::check_fleet(args, &job)?;
        match args.command {
            JobCommand::Logs { follow, task, rank, .. } => {
                let source = RemoteJob { is_patient: follow, ..source };
                show::logs(context, &source, &job, LogFilter { task, rank, follow }).await
            }
            JobCommand::Cancel { .. } => {
                client.exchange(source.call(Method::POST, &["cancel"])).await?;
                Ok(show::cancelled(context, &source.wait().await?))
            }
            JobCommand::Fetch { ref directory, .. } => {
                // A read-only token gets what has been saved.
                if job.unsaved.is_some()
                    && client.exchange(source.call(Method::POST, &["save"])).await.is_ok()
                {
                    source.wait().await?;
                }
                show::fetch(context, &source, directory).await
            }
            JobCommand::Delete { .. } => {
                show::confirm_deletion(context, &job).await?;
                client.exchange(source.call(Method::DELETE, &[])).await?;
                Ok(show::deleted(context, id))
            }
            _ => Ok(show::ended(context, &source.wait().await?)),
        }
    }

    async fn submit_job(&self, name: Option<&str>, args: &SubmitArgs) -> Result<Exit, Failure> {
        let context = self.context;
        let known = context.unless_interrupted(self.fleet_names()).await?;
        let (name, has_file) =
            context.choose_fleet(&known, name, Guess::Allowed, || Ok(self.file()?.fleet))?;
        show::require_file_for_vars(context, has_file.is_some())?;
        let file = match has_file {
            Some(_) => {
                Some(self.with_snapshots(self.file()?.pack(&context.loader())?, false).await?)
            }
            None => None,
        };
        let source = file.as_ref().and_then(|_| context.source());
        let body =
            NewJob { job: args.request(), fleet_file: file.as_ref().map(|it| it.text()), source };
        let post = self
            .client
            .call(Method::POST, &["fleets", &name, "jobs"])
            .sending(json!(body).to_string());
        let submit =
            post.clone().with_some("wait_for_capacity", args.capacity_wait.wait_for_capacity);
        let request = self
            .confirmed(
                post.with("dry_run", true),
                ChangeRequest { file, ..ChangeRequest::up(submit) },
            )
            .await?;
        let Submitted { job, operation } = self.submit(&request).await?;
        show::submitted(context, job.id);
        let Some(operation) = operation else { return Ok(Exit::DONE) };
        let report = self.see_through(self.follow(operation)).await?;
        let exit = converge::conclude(&report, Aim::Up);
        let ready = report
            .status
            .nodes
            .iter()
            .filter(|it| it.pool == job.pool && it.state == NodeState::Ready);
        if !context.is_interrupted()
            && (report.verdict == Verdict::Done || ready.count() >= job.nodes)
        {
            return Ok(if report.verdict == Verdict::Leftovers { exit } else { Exit::DONE });
        }
        self.client
            .exchange(self.client.call(Method::POST, &["jobs", &job.id.to_string(), "cancel"]))
            .await?;
        output::say(format!("Job {} is cancelled.", job.id));
        Ok(exit)
    }
}

impl RemoteJob<'_> {
    fn call(&self, method: Method, path: &[&str]) -> Call {
        self.client.call(method, &[&["jobs", &self.id], path].concat())
    }

    async fn wait(&self) -> Result<JobStatus, Failure> {
        let patient = RemoteJob { is_patient: true, id: self.id.clone(), ..*self };
        loop {
            match patient.status().await? {
                job if job.state.has_ended() && !job.is_saving => return Ok(job),
                _ => sleep(POLL).await,
            }
        }
    }
}

#[async_trait]
impl JobSource for RemoteJob<'_> {
    type Error = Failure;

    async fn status(&self) -> Result<JobStatus, Failure> {
        let mut has_warned = false;
        loop {
            match self.client.send(self.call(Method::GET, &[])).await {
                Err(error) if self.is_patient && error.is_transient() => {
                    if !std::mem::replace(&mut has_warned, true) {
                        output::warn(format!("{}; trying again", Failure::from(error)));
                    }
                    sleep(4 * POLL).await;
                }
                job => return Ok(job?),
            }
        }
    }

    async fn read(
        &self,
        stream: Stream,
        kind: StreamKind,
        offset: u64,
    ) -> Result<Result<Piece, String>, Failure> {
        let call =
            self.call(Method::GET, &[if kind == StreamKind::Log { "log" } else { "outputs" }]);
        let call = call
            .with("task", stream.task)
            .with("attempt", stream.attempt)
            .with("rank", stream.rank);
        match self.client.exchange(call.with("offset", offset)).await {
            Ok(reply) => {
                let is_last = reply.headers().get(IS_LAST).is_some_and(|it| it == "true");
                Ok(Ok(Piece { bytes: reply.body().to_vec(), is_last }))
            }
            Err(CallError::Refused(problem)) if problem.status == StatusCode::BAD_GATEWAY => {
                Ok(Err(problem.detail))
            }
            Err(error) if error.is_transient() => Ok(Err(Failure::from(error).to_string())),
            Err(error) => Err(error.into()),
        }
    }
}
