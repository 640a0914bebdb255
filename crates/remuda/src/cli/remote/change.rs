//! `plan`, `up`, `scale`, `stop`, `start`, `extend` and `down`.

use http::Method;
use remuda_core::driver::Power;
use remuda_core::load::FleetBundle;
use remuda_core::state::Aim;
use remuda_engine::{Preview, Report, Time};
use remuda_server::wire::{Clouds, Extend, FleetSummary, Scale, Selection};
use serde_json::json;

use super::client::Call;
use super::request::ChangeRequest;
use super::{Chosen, Remote, listed};
use crate::cli::args::{CapacityWait, NewEnd, Replacing};
use crate::cli::context::Guess;
use crate::cli::exit::{Exit, Failure};
use crate::cli::fleets::Takeover;
use crate::cli::power::PowerArgs;
use crate::cli::{converge, fleets, limits, power};

impl Remote<'_> {
    pub(super) async fn up(
        &self,
        replacing: &Replacing,
        dry_run: bool,
        capacity_wait: CapacityWait,
    ) -> Result<Exit, Failure> {
        self.put(self.file()?, replacing, dry_run, capacity_wait).await
    }

    async fn put(
        &self,
        file: FleetBundle,
        Replacing { replace, delete_first }: &Replacing,
        dry_run: bool,
        capacity_wait: CapacityWait,
    ) -> Result<Exit, Failure> {
        // The server would treat an empty name as no `--replace` at all.
        if replace.iter().any(String::is_empty) {
            return Err(Failure::unknown("pool or node", "", []));
        }
        let (context, source) = (self.context, self.context.source());
        let file = self.with_snapshots(file.pack(&context.loader())?, dry_run).await?;
        let (name, text) = (file.fleet.name.as_str(), file.text());
        let known = context.unless_interrupted(self.fleets()).await?;
        let old = known.iter().find(|it| it.name == name);
        let notice = old.is_none().then(|| fleets::notice_of_new(context, name, &listed(&known)));
        let takeover = old.filter(|it| !it.aim.is_down() && it.source != source).and_then(|old| {
            let (ttl, budget) = (file.fleet.ttl, file.fleet.budget);
            // A summary has the end of the `ttl`, and not its length.
            let changes_limits = (ttl.is_some(), budget.hourly, budget.total)
                != (old.expires_at.is_some(), old.budget.hourly, old.budget.total);
            Some(Takeover { source: old.source.clone()?, changes_limits })
        });
        let complete = |call: Call| {
            let call = call.with_list("replace", replace);
            call.with("delete_first", delete_first).sending(text.clone())
        };
        let plan = complete(self.client.call(Method::POST, &["fleets", name, "plan"]));
        let submit = complete(self.client.call(Method::PUT, &["fleets", name]));
        let submit = submit.with_some("wait_for_capacity", capacity_wait.wait_for_capacity);
        let request = ChangeRequest::up(submit.with_some("source", source));
        self.plan_or_apply(
            plan,
            ChangeRequest { file: Some(file), takeover, notice, ..request },
            dry_run,
        )
        .await
    }

    pub(super) async fn scale(
        &self,
        fleet: Option<&str>,
        pool: &str,
        count: u32,
        dry_run: bool,
        capacity_wait: CapacityWait,
    ) -> Result<Exit, Failure> {
        let Chosen { name, summary } = self.choose(fleet, Guess::Allowed).await?;
        if summary.is_none() {
            let mut file = self.file()?;
            file.fleet.pool_named(pool)?.count = count;
            return self.put(file, &Replacing::default(), dry_run, capacity_wait).await;
        }
        let summary = require_up(&name, summary)?;
        let call = self.client.call(Method::POST, &["fleets", &name, "scale"]);
        let call = call.with_list("keep", &self.kept_in_file(&summary));
        let call = call.sending(json!(Scale { pool: pool.to_owned(), count }).to_string());
        let plan = call.clone().with("dry_run", true);
        let submit = call.with_some("wait_for_capacity", capacity_wait.wait_for_capacity);
        self.plan_or_apply(plan, ChangeRequest::up(submit), dry_run).await
    }

    pub(super) async fn switch(
        &self,
        power: Power,
        args: &PowerArgs,
        capacity_wait: CapacityWait,
    ) -> Result<Exit, Failure> {
        let context = self.context;
        let Chosen { name, summary } = self.choose(args.fleet.name(), Guess::Allowed).await?;
        require_up(&name, summary)?;
        let verb = if power == Power::On { "start" } else { "stop" };
        let call = self.client.call(Method::POST, &["fleets", &name, verb]);
        let call = call.sending(json!(Selection { nodes: args.nodes.clone() }).to_string());
        let plan = call.clone().with("dry_run", true);
        let request = ChangeRequest::new(
            call.with_some("wait_for_capacity", capacity_wait.wait_for_capacity),
        );
        if args.dry_run {
            return converge::show_preview(context, &self.preview(plan, &request).await?);
        }
        let request = self.confirmed(plan, request).await?;
        Ok(power::show_report(context, &self.apply(&request).await?))
    }

    pub(super) async fn down(
        &self,
        name: Option<&str>,
        include_kept: bool,
        dry_run: bool,
    ) -> Result<Exit, Failure> {
        let Chosen { name, summary } = self.choose(name, Guess::Forbidden).await?;
        let aim = if include_kept { Aim::Purge } else { Aim::Down };
        let Some(summary) = summary else {
            let known = self.context.unless_interrupted(self.fleets()).await?;
            fleets::refuse_if_renamed(self.context, &listed(&known))?;
            if dry_run {
                return converge::show_preview(self.context, &Preview::of_nothing(name));
            }
            let report = Report::of_nothing(self.status_of_nothing(name).await?);
            return Ok(converge::show_report_of_nothing(self.context, &report));
        };
        let submit = self.client.call(Method::DELETE, &["fleets", &name]);
        let submit = match include_kept {
            true => submit.with("include_kept", true),
            false => submit.with_list("keep", &self.kept_in_file(&summary)),
        };
        let plan = submit.clone().with("dry_run", true);
        self.plan_or_apply(plan, ChangeRequest { aim, ..ChangeRequest::new(submit) }, dry_run).await
    }

    /// The fleet's volumes that its file keeps, so that no `up` has to come first.
    fn kept_in_file(&self, fleet: &FleetSummary) -> Vec<String> {
        // A fleet that is named goes down even beside a file that cannot be read.
        let file = self.file().ok().map(|file| file.fleet).filter(|it| it.name == fleet.name);
        let mut names = Vec::new();
        for pool in &fleet.pools {
            let written = file.as_ref().and_then(|file| file.pools.get(&pool.name));
            let volumes = written.iter().flat_map(|written| &written.volumes);
            let kept = volumes.filter(|it| it.keep && pool.volumes.contains(&it.name));
            names.extend(kept.map(|volume| format!("{}/{}", pool.name, volume.name)));
        }
        names
    }

    pub(super) async fn extend(&self, name: Option<&str>, new: &NewEnd) -> Result<Exit, Failure> {
        let context = self.context;
        let Chosen { name, summary } = self.choose(name, Guess::Allowed).await?;
        let (now, zone) = (context.runtime.clock.now(), context.environment.time_zone());
        let until = new.until.as_ref().map(|until| until.resolve(now, &zone).unwrap_or(now));
        // A fleet that has no end is left for the server to refuse.
        if let Some(fleet) = &summary
            && let Some(Time(end)) = fleet.expires_at
            && let Some(until) = until.or(new.by.map(|by| end + by.duration()))
            && context.unless_interrupted(self.is_billed(fleet)).await?
        {
            limits::confirm_extension(context, &name, until).await?;
        }
        let submit = self.client.call(Method::POST, &["fleets", &name, "extend"]);
        let submit =
            submit.sending(json!(Extend { by: new.by, until: until.map(Time) }).to_string());
        let report = self.apply(&ChangeRequest::new(submit)).await?;
        Ok(limits::show_extension(context, &report, report.status.expires_at.unwrap_or(now)))
    }

    async fn is_billed(&self, fleet: &FleetSummary) -> Result<bool, Failure> {
        let (call, items) = (self.client.get(&["clouds"]), |list: Clouds| list.clouds);
        let clouds = self.client.items(call, None, usize::MAX, items).await?;
        let is_free = |name: &String| clouds.iter().any(|it| it.name == *name && !it.billed);
        Ok(!fleet.pools.iter().flat_map(|pool| &pool.clouds).all(is_free))
    }

    async fn plan_or_apply(
        &self,
        plan: Call,
        request: ChangeRequest,
        dry_run: bool,
    ) -> Result<Exit, Failure> {
        let context = self.context;
        if dry_run {
            let shown = self.preview(plan, &request).await?;
            request.takeover.inspect(|it| _ = it.warn(&shown));
            return converge::show_preview(context, &shown);
        }
        let request = self.confirmed(plan, request).await?;
        Ok(converge::show_report(context, &self.apply(&request).await?, request.aim))
    }
}

fn require_up(name: &str, fleet: Option<FleetSummary>) -> Result<FleetSummary, Failure> {
    match fleet {
        Some(fleet) if !fleet.aim.is_down() => Ok(fleet),
        fleet => Err(remuda_control::is_down(name, fleet.and_then(|it| it.expired)).into()),
    }
}
