//! A change on its way to the server: its plan, the user's consent, and the request itself.

use remuda_core::load::FleetBundle;
use remuda_core::spec::{self};
use remuda_core::state::Aim;
use remuda_engine::{Interrupt, Preview, Report};
use remuda_server::wire::{Operation, Plan, Problem};

use super::Remote;
use super::client::{Call, CallError};
use crate::cli::exit::{Exit, Failure};
use crate::cli::fleets::Takeover;
use crate::cli::{converge, output, render, signals};

/// A change that is to be asked for.
pub struct Order {
    pub place: Call,
    pub aim: Aim,
    /// Whether it is one that can replace nodes.
    pub replaces: bool,
    /// What it sends, if it is a file.
    pub file: Option<FleetBundle>,
    pub takeover: Option<Takeover>,
    /// To be said once the server has found no fault with it.
    pub notice: Option<String>,
}

impl Order {
    pub fn new(place: Call) -> Self {
        Self { place, aim: Aim::Up, replaces: false, file: None, takeover: None, notice: None }
    }

    pub fn up(place: Call) -> Self {
        Self { replaces: true, ..Self::new(place) }
    }

    /// A mistake in the file is shown at its place there.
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
    /// `plan` is the dry run of `order`.
    pub(super) async fn preview(&self, plan: Call, order: &Order) -> Result<Preview, Failure> {
        let planning = async { self.client.send(plan).await.map_err(|error| order.failure(error)) };
        let Plan { preview, warnings } = self.context.unless_interrupted(planning).await?;
        warnings.iter().for_each(output::warn);
        Ok(preview)
    }

    /// Asks if the plan calls for that, and limits the order to the replacements in the plan.
    pub(super) async fn confirmed(&self, plan: Call, mut order: Order) -> Result<Order, Failure> {
        if self.context.options.yes && order.takeover.is_none() {
            return Ok(order);
        }
        let shown = self.preview(plan, &order).await?;
        order.notice.take().into_iter().for_each(output::say);
        converge::confirm_preview(self.context, &shown, order.takeover.as_ref()).await?;
        // Also where no question was due, since a replacement that turns up later would need one.
        let limit =
            (order.replaces && !self.context.options.yes).then(|| render::ranges(shown.replaced()));
        Ok(Order { place: order.place.with_some("may_replace", limit), ..order })
    }

    pub(super) async fn carry_out(&self, order: &Order) -> Result<Report, Failure> {
        if self.context.is_interrupted() {
            return Err(Failure::new(Exit::INTERRUPTED, "interrupted"));
        }
        let working = async {
            let placed = self.client.send::<Operation>(order.place.clone()).await;
            let placed = placed.map_err(|error| unplaced(order, error))?;
            order.notice.iter().for_each(output::say);
            self.follow(placed).await
        };
        let abandoned = signals::reached(self.context.interrupts.clone(), Interrupt::Abort);
        tokio::select! {
            report = converge::noticing_interrupts(self.context, working) => report,
            () = abandoned => Err(Failure::new(Exit::LEFTOVERS, "interrupted; the server carries on")
                .hint("`remuda status` shows what may still be billed")),
        }
    }
}

fn unplaced(order: &Order, error: CallError) -> Failure {
    let (is_in_doubt, may_pass) = (error.is_in_doubt(), error.may_pass());
    let mut failure = order.failure(error);
    if is_in_doubt {
        failure = failure
            .hint("the server may have taken the request; see `remuda events`, and try again");
    }
    match order.aim.is_down() && (is_in_doubt || may_pass) {
        true => failure.with_exit(Exit::LEFTOVERS),
        false => failure,
    }
}
