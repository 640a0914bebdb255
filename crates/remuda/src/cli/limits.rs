//! `extend` and `reap`, and what `up` says about who enforces a fleet's limits.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use remuda_core::Moment;
use remuda_core::driver::Lifetime;
use remuda_core::driver::Resource;
use remuda_core::spec::Fleet;
use remuda_core::state::{Aim, Goal};
use remuda_core::store::{Snapshot, Store};
use remuda_engine::{Extension, FleetStatus, NodeStatus, Observer, Report, Verdict};
use remuda_ledger::Ledger;
use serde_json::json;

use super::args::NewEnd;
use super::context::{Context, Guess};
use super::exit::{Exit, Failure};
use super::progress;
use super::{converge, output, render, signals};

const KEEPERS: &str =
    "`remuda up --watch` or `remuda serve` is running, or `remuda reap` runs from cron";

/// What the fleet's limits are, and which of them nothing will enforce once this command ends.
pub fn notices(fleet: &Fleet, status: &FleetStatus) -> Vec<String> {
    let mut unguarded = Vec::new();
    if let Some(end) = status.expires_at {
        let runs_on =
            |node: &&NodeStatus| node.ends_at.is_none_or(|at| at - end > Resource::END_PRECISION);
        let clouds: BTreeSet<_> =
            status.nodes.iter().filter(runs_on).map(|it| &*it.cloud).collect();
        let clouds = Vec::from_iter(clouds).join(", ");
        unguarded.extend((!clouds.is_empty()).then(|| format!("`ttl` (on {clouds})")));
    }
    unguarded.extend(fleet.budget.total.map(|_| "`budget.total`".to_owned()));
    let has_idle = fleet.pools.values().any(|pool| fleet.idle_limit(pool).is_some());
    unguarded.extend(has_idle.then(|| "`idle`".to_owned()));
    match (unguarded.is_empty(), status.expires_at) {
        _ if status.nodes.is_empty() => Vec::new(),
        (true, None) => Vec::new(),
        (true, Some(_)) => vec![
            "The clouds end its machines by themselves when its time is up, or stop them. A stopped \
             machine's disks, and what else the fleet holds, are billed until `remuda down`, \
             `reap` or `up --watch` deletes them."
                .to_owned(),
        ],
        (false, _) => {
            vec![format!("warning: nothing enforces {} unless {KEEPERS}", unguarded.join(" or "))]
        }
    }
}

pub async fn extend(context: &Context, name: Option<&str>, new: NewEnd) -> Result<Exit, Failure> {
    let ledger = context.ledger(false).await?;
    let goal = context.stored_goal(&ledger, name, Guess::Allowed).await?;
    let name = goal.fleet.name.clone();
    let (now, zone) = (context.runtime.clock.now(), context.environment.time_zone());
    let until = new.until.and_then(|until| until.resolve(now, &zone)).unwrap_or(now);
    let extension = new.by.map_or(Extension::Until(until), Extension::By);
    let until = context.session(&ledger, goal.clone()).await?.later_end(extension, &zone)?;
    if is_billed(context, &goal.fleet) {
        confirm_extension(context, &name, until).await?;
    }
    let session = context.session(&ledger, Goal { until: Some(until), ..goal }).await?;
    let mut report = converge::carry_out(context, session.without_new_nodes()).await;
    report.judge_extension(until, &zone);
    Ok(show_extension(context, &report, until))
}

pub async fn confirm_extension(
    context: &Context,
    name: &str,
    until: Moment,
) -> Result<(), Failure> {
    let until = until.shown_in(&context.environment.time_zone());
    context.confirm(&format!("Fleet `{name}` will last until {until}.")).await
}

pub fn show_extension(context: &Context, report: &Report, until: Moment) -> Exit {
    if context.options.json {
        output::json(report);
    }
    let name = &report.status.fleet;
    output::say(match report.complaint() {
        complaint if complaint.is_empty() => {
            format!("Fleet `{name}` ends in {}.", render::time_until(until))
        }
        complaint => format!("error: {complaint}"),
    });
    report.verdict.into()
}

fn is_billed(context: &Context, fleet: &Fleet) -> bool {
    let mut drivers = fleet.clouds.values().map(|cloud| context.runtime.connector.open(cloud));
    drivers.any(|driver| driver.is_ok_and(|driver| driver.capabilities().billed))
}

/// One pass over every fleet that holds anything. It buys nothing.
pub async fn reap(context: &Context) -> Result<Exit, Failure> {
    let ledger = context.ledger(true).await?;
    let (mut goals, mut only_kept) = (Vec::new(), Vec::new());
    for name in ledger.fleet_names().await? {
        let snapshot: Snapshot = ledger.fleet(&name).load().await?;
        let holds_anything = snapshot.state.clouds.values().any(|binding| binding.in_use);
        goals.extend(snapshot.goal_with(None).filter(|it| holds_anything && it.aim != Aim::Hold));
        let records = &snapshot.state.records;
        if !records.is_empty()
            && records.values().all(|it| it.lifetime == Lifetime::Kept && !it.condemned)
        {
            only_kept.push(name);
        }
    }
    if goals.iter().any(|goal| is_billed(context, &goal.fleet)) {
        context
            .confirm("Whatever is past its limits, or left from a teardown, will be deleted.")
            .await?;
    }
    let mut reports = Vec::new();
    let mut exit = Exit::DONE;
    for (goal, outcome) in
        goals.iter().zip(join_all(goals.iter().map(|it| pass(context, &ledger, it))).await)
    {
        let name = &goal.fleet.name;
        match outcome {
            Ok(report) if report.was_held => {
                output::say(format!("Fleet `{name}` is another command's just now."))
            }
            Ok(report) => {
                if !report.complaint().is_empty() {
                    output::say(format!("error: fleet `{name}`: {}", report.complaint()));
                } else if goal.aim.is_down() || report.expired.is_some() {
                    // What is kept is there at every pass, and is no news.
                    if !only_kept.contains(name) {
                        output::say(format!("Fleet `{name}` is down."));
                    }
                    let _ = ledger.end_run(name).await;
                }
                reports.push(report);
            }
            Err(failure) => {
                output::say(format!("error: fleet `{name}`: {failure}"));
                exit = Exit::FAILED;
            }
        }
    }
    if context.options.json {
        output::json(&json!({ "fleets": reports }));
    }
    let worst = reports.iter().map(|report| report.verdict).max();
    Ok(worst.filter(|verdict| *verdict != Verdict::Done).map_or(exit, Exit::from))
}

async fn pass(context: &Context, ledger: &Ledger, goal: &Goal) -> Result<Report, Failure> {
    let session = context.session(ledger, goal.clone()).await?;
    let session = session.following().without_new_nodes().unless_held();
    let stops = signals::without_rollback(context.interrupts.clone());
    let mut report = session.run(stops, &mut Lines(&goal.fleet.name)).await;
    report.settle_for_what_exists();
    Ok(report)
}

/// Says nothing while nothing happens, as cron mails whatever is printed.
struct Lines<'a>(&'a str);

impl Observer for Lines<'_> {
    fn event(&mut self, event: &remuda_core::Event) {
        if event.is_notable() {
            output::say(format!("{}: {}", self.0, progress::sentence(event)));
        }
    }
}
