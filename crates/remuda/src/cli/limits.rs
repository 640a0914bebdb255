//! `extend`, and what `up` says about who enforces a fleet's limits.

use std::collections::BTreeSet;

use remuda_control::{Control, Edit, Extension};
use remuda_core::Timestamp;
use remuda_core::driver::Resource;
use remuda_core::spec::Fleet;
use remuda_engine::{FleetStatus, NodeStatus, Report};
use remuda_ledger::KeeperKind;

use super::args::NewEnd;
use super::context::{Context, Guess};
use super::exit::{Exit, Failure};
use super::{converge, output, render};

/// Says which of the fleet's limits are enforced while this computer is off, and which are not.
pub async fn explain_enforcement(control: &Control, fleet: &Fleet, status: &FleetStatus) {
    if status.nodes.is_empty() || !remuda_control::keeper::has_limit(fleet) {
        return;
    }
    let mut keepers = control.ledger.keepers().await.unwrap_or_default();
    keepers.retain(|it| it.is_running && it.covers(&fleet.name));
    if let Some(server) = keepers.iter().find(|it| it.kind == KeeperKind::Server) {
        let host = &server.host;
        return output::say(format!(
            "The server on {host} enforces its limits, for as long as it runs."
        ));
    }
    let (by_clouds, by_keeper) = enforcers(fleet, status);
    if !by_clouds.is_empty() {
        output::say(format!(
            "With this computer off, {by_clouds} still holds: the cloud stops or ends the machines. \
             Their disks are billed until a keeper or `remuda down` deletes them."
        ));
    }
    if !by_keeper.is_empty() {
        output::say(match keepers.is_empty() {
            true => format!(
                "warning: nothing enforces {by_keeper} unless `remuda up --watch` or `remuda serve` \
                 is running, `remuda reap` runs from cron, or you run `remuda keeper start`"
            ),
            false => format!(
                "While this computer is off or asleep, nothing enforces {by_keeper}. After a reboot, \
                 the next command, such as `remuda ls`, starts the keeper again; `remuda keeper install` makes that automatic."
            ),
        });
    }
}

/// The limits that clouds enforce by themselves, and those that need a keeper, as lists for a
/// person.
fn enforcers(fleet: &Fleet, status: &FleetStatus) -> (String, String) {
    let (mut by_clouds, mut by_keeper) = (Vec::new(), Vec::new());
    // The fleet is down at its first limit, so a cloud that ends a machine by then enforces both.
    // An end that is set for `budget.total` has a margin, besides the cloud's own rounding.
    let end = status.limit.and_then(|limit| limit.at);
    let limits = [("ttl", fleet.ttl.is_some()), ("budget.total", fleet.budget.total.is_some())];
    for (limit, _) in limits.into_iter().filter(|(_, is_set)| *is_set) {
        let runs_on = |node: &&NodeStatus| {
            node.ends_at.zip(end).is_none_or(|(at, end)| at - end > Resource::END_PRECISION * 2)
        };
        let clouds: BTreeSet<_> = status.nodes.iter().map(|it| &*it.cloud).collect();
        let open: BTreeSet<_> = status.nodes.iter().filter(runs_on).map(|it| &*it.cloud).collect();
        for (clouds, list) in [(&clouds - &open, &mut by_clouds), (open, &mut by_keeper)] {
            let clouds = Vec::from_iter(clouds).join(", ");
            list.extend((!clouds.is_empty()).then(|| format!("`{limit}` (on {clouds})")));
        }
    }
    let has_idle = fleet.pools.values().any(|pool| fleet.idle_limit(pool).is_some());
    by_keeper.extend(has_idle.then(|| "`idle`".to_owned()));
    (by_clouds.join(" and "), by_keeper.join(" or "))
}

pub async fn extend(context: &Context, name: Option<&str>, new: NewEnd) -> Result<Exit, Failure> {
    let control = context.control(false).await?;
    let (now, zone) = (context.runtime.clock.now(), context.environment.time_zone());
    let until = new.until.and_then(|until| until.resolve(now, &zone)).unwrap_or(now);
    let edit = Edit::Extend(new.by.map_or(Extension::Until(until), Extension::By));
    let mut draft =
        control.draft(context.change(&control, name, Guess::Allowed, edit).await?).await?;
    let until = loop {
        let goal = draft.goal();
        let until = goal.until.unwrap_or(now);
        if goal.fleet.clouds.values().any(|cloud| context.is_billed(cloud)) {
            confirm_extension(context, &goal.fleet.name, until).await?;
        }
        if draft.store().await? {
            break until;
        }
    };
    Ok(show_extension(context, &converge::apply(context, draft).await, until))
}

pub async fn confirm_extension(
    context: &Context,
    name: &str,
    until: Timestamp,
) -> Result<(), Failure> {
    let until = until.shown_in(&context.environment.time_zone());
    context.confirm(&format!("Fleet `{name}` will last until {until}.")).await
}

pub fn show_extension(context: &Context, report: &Report, until: Timestamp) -> Exit {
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
