//! `plan`, `up`, `scale`, `extend` and `down`.

use http::Method;
use remuda_core::spec::{self, Parcel};
use remuda_core::state::Aim;
use remuda_engine::{Interrupt, Preview, Report, Time};
use remuda_server::wire::{Clouds, Extend, FleetSummary, Operation, Plan, Problem, Scale};
use serde_json::json;

use super::client::{Call, CallError};
use super::{Chosen, Remote};
use crate::cli::args::{NewEnd, Patience};
use crate::cli::context::Guess;
use crate::cli::exit::{Exit, Failure};
use crate::cli::{converge, limits, output, signals};

/// A change that is to be asked for.
struct Order {
    place: Call,
    aim: Aim,
    /// What it sends, if it is a file.
    file: Option<Parcel>,
}

impl Order {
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
    pub(super) async fn up(&self, dry_run: bool, patience: Patience) -> Result<Exit, Failure> {
        self.put(self.file()?, dry_run, patience).await
    }

    async fn put(&self, file: Parcel, dry_run: bool, patience: Patience) -> Result<Exit, Failure> {
        let file = file.pack(&self.context.loader())?;
        let (name, text) = (file.fleet.name.as_str(), file.text());
        let plan = self.client.call(Method::POST, &["fleets", name, "plan"]).sending(text.clone());
        let place = self.client.call(Method::PUT, &["fleets", name]).sending(text);
        let place = place.with_some("wait_for_capacity", patience.wait_for_capacity);
        self.pursue(plan, Order { place, aim: Aim::Up, file: Some(file) }, dry_run).await
    }

    pub(super) async fn scale(
        &self,
        fleet: Option<&str>,
        pool: &str,
        count: u32,
        dry_run: bool,
        patience: Patience,
    ) -> Result<Exit, Failure> {
        let Chosen { name, summary } = self.choose(fleet, Guess::Allowed).await?;
        if summary.is_none_or(|fleet| fleet.aim.is_down()) {
            let mut file = self.file()?;
            if file.fleet.name != name {
                return Err(crate::cli::power::is_down(&name));
            }
            file.fleet.pool_named(pool)?.count = count;
            return self.put(file, dry_run, patience).await;
        }
        let call = self.client.call(Method::POST, &["fleets", &name, "scale"]);
        let call = call.sending(json!(Scale { pool: pool.to_owned(), count }).to_string());
        let plan = call.clone().with("dry_run", true);
        let place = call.with_some("wait_for_capacity", patience.wait_for_capacity);
        self.pursue(plan, Order { place, aim: Aim::Up, file: None }, dry_run).await
    }

    pub(super) async fn down(
        &self,
        name: Option<&str>,
        include_kept: bool,
        dry_run: bool,
    ) -> Result<Exit, Failure> {
        let Chosen { name, summary } = self.choose(name, Guess::Forbidden).await?;
        let aim = if include_kept { Aim::Purge } else { Aim::Down };
        if summary.is_none() && dry_run {
            return converge::show_preview(self.context, &Preview::of_nothing(name));
        }
        if summary.is_none() {
            let report = Report::of_nothing(self.status_of_nothing(name).await?);
            return Ok(converge::show_report(self.context, &report, aim));
        }
        let place = self.client.call(Method::DELETE, &["fleets", &name]);
        let place = place.with("include_kept", include_kept);
        let plan = place.clone().with("dry_run", true);
        self.pursue(plan, Order { place, aim, file: None }, dry_run).await
    }

    pub(super) async fn extend(&self, name: Option<&str>, new: &NewEnd) -> Result<Exit, Failure> {
        let context = self.context;
        let Chosen { name, summary } = self.choose(name, Guess::Allowed).await?;
        let (now, zone) = (context.runtime.clock.now(), context.environment.time_zone());
        let until = new.until.as_ref().map(|until| until.resolve(now, &zone).unwrap_or(now));
        // One that has no end is left for the server to refuse.
        if let Some(fleet) = &summary
            && let Some(Time(end)) = fleet.expires_at
            && let Some(until) = until.or(new.by.map(|by| end + by.duration()))
            && context.unless_interrupted(self.is_billed(fleet)).await?
        {
            limits::confirm_extension(context, &name, until).await?;
        }
        let place = self.client.call(Method::POST, &["fleets", &name, "extend"]);
        let place = place.sending(json!(Extend { by: new.by, until: until.map(Time) }).to_string());
        let report = self.carry_out(&Order { place, aim: Aim::Up, file: None }).await?;
        Ok(limits::show_extension(context, &report, report.status.expires_at.unwrap_or(now)))
    }

    async fn is_billed(&self, fleet: &FleetSummary) -> Result<bool, Failure> {
        let (call, items) = (self.client.get(&["clouds"]), |list: Clouds| list.clouds);
        let clouds = self.client.items(call, None, usize::MAX, items).await?;
        let is_free = |name: &String| clouds.iter().any(|it| it.name == *name && !it.billed);
        Ok(!fleet.pools.iter().flat_map(|pool| &pool.clouds).all(is_free))
    }

    async fn pursue(&self, plan: Call, order: Order, dry_run: bool) -> Result<Exit, Failure> {
        let context = self.context;
        if dry_run || !context.options.yes {
            let planning =
                async { self.client.send(plan).await.map_err(|error| order.failure(error)) };
            let Plan { preview, warnings } = context.unless_interrupted(planning).await?;
            warnings.iter().for_each(output::warn);
            if dry_run {
                return converge::show_preview(context, &preview);
            }
            converge::confirm_preview(context, &preview).await?;
        }
        Ok(converge::show_report(context, &self.carry_out(&order).await?, order.aim))
    }

    async fn carry_out(&self, order: &Order) -> Result<Report, Failure> {
        if self.context.is_interrupted() {
            return Err(Failure::new(Exit::INTERRUPTED, "interrupted"));
        }
        let working = async {
            let placed = self.client.send::<Operation>(order.place.clone()).await;
            self.follow(placed.map_err(|error| unplaced(order, error))?).await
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
