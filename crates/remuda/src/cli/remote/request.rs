//! A change on its way to the server: its plan, the user's consent, and the request itself.

use remuda_core::load::FleetBundle;
use remuda_core::spec::{self};
use remuda_core::state::Aim;
use remuda_engine::{Interrupt, Preview, Report};
use remuda_server::wire::{Operation, Plan, Problem};
use serde::de::DeserializeOwned;

use super::Remote;
use super::client::{Call, CallError};
use crate::cli::exit::{Exit, Failure};
use crate::cli::fleets::Takeover;
use crate::cli::{converge, output, render, signals};

/// A change to send to the server.
pub struct ChangeRequest {
    pub submit: Call,
    pub aim: Aim,
    /// Whether the change can replace nodes.
    pub replaces: bool,
    /// The fleet file that it sends, if any.
    pub file: Option<FleetBundle>,
    pub takeover: Option<Takeover>,
    /// A notice to print once the server has found the change valid.
    pub notice: Option<String>,
}

impl ChangeRequest {
    pub fn new(submit: Call) -> Self {
        Self { submit, aim: Aim::Up, replaces: false, file: None, takeover: None, notice: None }
    }

    pub fn up(submit: Call) -> Self {
        Self { replaces: true, ..Self::new(submit) }
    }

    /// Turns an error into a failure, which shows a mistake in the file at its line there.
    fn failure(&self, error: CallError) -> Failure {
        match (&self.file, error) {
            (
                Some(file),
                CallError::Refused(Problem {
                    line: Some(line),
                    column: Some(column),
                    detail,
                    hint,
                    ..
                }),
            ) => file
                .mistake(line, column, spec::Problem { hint, ..spec::Problem::new(detail) })
                .into(),
            (_, error) => error.into(),
        }
    }
}

impl Remote<'_> {
    /// Fetches the plan. `plan` is the dry run of `request`.
    pub(super) async fn preview(
        &self,
        plan: Call,
        request: &ChangeRequest,
    ) -> Result<Preview, Failure> {
        let planning =
            async { self.client.send(plan).await.map_err(|error| request.failure(error)) };
        let Plan { preview, warnings } = self.context.unless_interrupted(planning).await?;
        warnings.iter().for_each(output::warn);
        Ok(preview)
    }

    /// Has the user confirm the plan if needed, and limits the request to the plan's replacements.
    pub(super) async fn confirmed(
        &self,
        plan: Call,
        mut request: ChangeRequest,
    ) -> Result<ChangeRequest, Failure> {
        if self.context.options.yes && request.takeover.is_none() {
            return Ok(request);
        }
        let shown = self.preview(plan, &request).await?;
        request.notice.take().into_iter().for_each(output::say);
        converge::confirm_preview(self.context, &shown, request.takeover.as_ref()).await?;
        // Even if nothing was asked, since a replacement that turns up later would need confirming.
        let limit = (request.replaces && !self.context.options.yes)
            .then(|| render::ranges(shown.replaced()));
        Ok(ChangeRequest { submit: request.submit.with_some("may_replace", limit), ..request })
    }

    pub(super) async fn apply(&self, request: &ChangeRequest) -> Result<Report, Failure> {
        self.see_through(async { self.follow(self.submit::<Operation>(request).await?).await })
            .await
    }

    pub(super) async fn submit<T: DeserializeOwned>(
        &self,
        request: &ChangeRequest,
    ) -> Result<T, Failure> {
        if self.context.is_interrupted() {
            return Err(Failure::new(Exit::INTERRUPTED, "interrupted"));
        }
        let reply = self.client.send(request.submit.clone()).await;
        let reply = reply.map_err(|error| submit_failure(request, error))?;
        request.notice.iter().for_each(output::say);
        Ok(reply)
    }

    /// Waits for an operation, which only a second interrupt abandons.
    pub(super) async fn see_through(
        &self,
        working: impl Future<Output = Result<Report, Failure>>,
    ) -> Result<Report, Failure> {
        let abandoned = signals::reached(self.context.interrupts.clone(), Interrupt::Abort);
        tokio::select! {
            report = converge::with_interrupt_notice(self.context, working) => report,
            () = abandoned => Err(Failure::new(Exit::LEFTOVERS, "interrupted; the server carries on")
                .hint("`remuda status` shows what may still be billed")),
        }
    }
}

fn submit_failure(request: &ChangeRequest, error: CallError) -> Failure {
    let (is_in_doubt, is_transient) = (error.is_in_doubt(), error.is_transient());
    let mut failure = request.failure(error);
    if is_in_doubt {
        failure = failure
            .hint("the server may have taken the request; see `remuda events`, and try again");
    }
    match request.aim.is_down() && (is_in_doubt || is_transient) {
        true => failure.with_exit(Exit::LEFTOVERS),
        false => failure,
    }
}
