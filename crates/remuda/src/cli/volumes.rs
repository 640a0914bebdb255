//! `volumes`: the disks that outlive their nodes.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::try_join_all;
use remuda_control::{Change, Edit};
use remuda_core::driver::Lifetime;
use remuda_core::state::Record;
use remuda_core::store::Store;
use remuda_engine::{Concern, FleetStatus, Preview, Report, Task};
use remuda_ledger::Ledger;
use serde::Serialize;
use serde_json::json;

use super::context::{Context, Guess};
use super::exit::{Exit, Failure};
use super::output::{self, cell};
use super::{converge, render};

#[derive(clap::Args)]
pub struct VolumesArgs {
    /// Only this fleet's
    #[arg(long, global = true, value_name = "NAME")]
    pub fleet: Option<String>,
    #[command(subcommand)]
    pub command: Option<VolumesCommand>,
}

#[derive(clap::Subcommand)]
pub enum VolumesCommand {
    /// List those marked `keep`, and those that a lost node has left. This is the default
    List,
    /// Delete volumes that no node uses, with all that is on them
    Delete {
        /// Their ids, as `remuda volumes` shows them
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
        /// Show what would be done, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(Serialize)]
struct Row<'s> {
    fleet: &'s str,
    id: &'s str,
    name: Option<&'s str>,
    node: Option<&'s str>,
    cloud: &'s str,
    zone: Option<&'s str>,
    size_gb: Option<u32>,
    in_use: bool,
    concern: Concern,
    reason: &'s str,
}

pub async fn volumes(context: &Context, args: &VolumesArgs) -> Result<Exit, Failure> {
    let ledger = context.ledger(true).await?;
    let refreshing = refresh(context, &ledger, args.fleet.as_deref());
    let fleets = context.unless_interrupted(refreshing).await?;
    match &args.command {
        None | Some(VolumesCommand::List) => Ok(show(context, &fleets)),
        Some(VolumesCommand::Delete { ids, dry_run }) => {
            delete(context, &ledger, by_fleet(&fleets, ids)?, *dry_run).await
        }
    }
}

/// The fleet that `--fleet` or `--file` names, or else every one that has such a disk on record.
async fn refresh(
    context: &Context,
    ledger: &Ledger,
    name: Option<&str>,
) -> Result<Vec<FleetStatus>, Failure> {
    if name.is_some() || context.options.file.is_some() {
        return Ok(vec![context.refreshed(ledger, name).await?.status()]);
    }
    let outlives = |record: &Record| record.lifetime == Lifetime::Kept || record.is_spared;
    let mut names = Vec::new();
    for name in ledger.fleet_names().await? {
        if ledger.fleet(&name).load().await?.state.records.values().any(outlives) {
            names.push(name);
        }
    }
    let status = async |name: &String| Ok(context.refreshed(ledger, Some(name)).await?.status());
    try_join_all(names.iter().map(status)).await
}

fn rows(fleets: &[FleetStatus]) -> impl Iterator<Item = Row<'_>> {
    fleets.iter().flat_map(|status| {
        status.kept.iter().filter_map(|holding| {
            let volume = holding.volume.as_ref()?;
            Some(Row {
                fleet: &status.fleet,
                id: holding.id.as_deref()?,
                name: volume.name.as_deref(),
                node: holding.node.as_deref(),
                cloud: &holding.cloud,
                zone: volume.zone.as_deref(),
                size_gb: volume.size_gb,
                in_use: volume.in_use,
                concern: holding.concern,
                reason: &holding.reason,
            })
        })
    })
}

/// The output of `volumes list`.
pub fn show(context: &Context, fleets: &[FleetStatus]) -> Exit {
    let rows: Vec<_> = rows(fleets).collect();
    if context.options.json {
        output::json(&json!({ "volumes": rows }));
    } else if rows.is_empty() {
        output::data("No volume is kept.");
    } else {
        let cells = rows.iter().map(|row| {
            [
                row.id.to_owned(),
                row.fleet.to_owned(),
                cell(row.node),
                cell(row.name),
                render::size(row.size_gb),
                row.cloud.to_owned(),
                cell(row.zone),
                if row.in_use { "yes" } else { "no" }.to_owned(),
                if row.concern == Concern::Spared { "spared" } else { "kept" }.to_owned(),
            ]
        });
        let header = ["ID", "FLEET", "NODE", "NAME", "SIZE", "CLOUD", "ZONE", "IN USE", "WHY"];
        output::data(output::table(header, cells));
    }
    let is_complete = fleets.iter().all(|status| status.unreachable.is_empty());
    if is_complete { Exit::DONE } else { Exit::FAILED }
}

/// Groups the ids that the user gave by the fleets that have them.
pub fn by_fleet(
    fleets: &[FleetStatus],
    ids: &[String],
) -> Result<BTreeMap<String, BTreeSet<String>>, Failure> {
    let mut sorted: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for id in ids {
        let owners: BTreeSet<_> =
            rows(fleets).filter(|row| row.id == id).map(|row| row.fleet).collect();
        match Vec::from_iter(owners)[..] {
            [fleet] => sorted.entry(fleet.to_owned()).or_default().insert(id.clone()),
            [] => {
                return Err(Failure::bad_input(format!("no kept volume has the id `{id}`"))
                    .hint("`remuda volumes` lists them"));
            }
            ref several => {
                return Err(Failure::bad_input(format!("several fleets have a volume `{id}`"))
                    .hint(format!("name one with --fleet: {}", several.join(", "))));
            }
        };
    }
    Ok(sorted)
}

/// Deletes volumes. Every fleet's deletion is checked before any disk is deleted.
async fn delete(
    context: &Context,
    ledger: &Ledger,
    chosen: BTreeMap<String, BTreeSet<String>>,
    dry_run: bool,
) -> Result<Exit, Failure> {
    let (control, mut drafts, mut previews) =
        (context.control_of(ledger.clone()), Vec::new(), Vec::new());
    for (fleet, ids) in &chosen {
        let change = context.change(&control, Some(fleet), Guess::Forbidden, Edit::Nothing).await?;
        let task = Some(Task::DeleteVolumes { ids: ids.clone() });
        let mut draft = control.draft(Change { task, ..change }).await?;
        previews.push(converge::preview(context, &mut draft).await?);
        drafts.push(draft);
    }
    if dry_run {
        return Ok(show_previews(context, &previews));
    }
    confirm(context, &previews).await?;
    let mut reports = Vec::new();
    for draft in drafts {
        reports.push(converge::apply(context, draft).await);
    }
    Ok(show_deletion(context, &chosen, &reports))
}

fn plans(previews: &[Preview]) -> String {
    previews.iter().map(render::plan).collect::<Vec<_>>().join("\n")
}

/// The output of `volumes delete --dry-run`.
pub fn show_previews(context: &Context, previews: &[Preview]) -> Exit {
    match context.options.json {
        true => output::json(&json!({ "fleets": previews })),
        false => output::data(plans(previews)),
    }
    let unreachable = previews.iter().flat_map(|preview| &preview.unreachable);
    converge::exit_for(unreachable.map(|(_, error)| error))
}

/// Asks for confirmation even on a free cloud, since the data is lost whether or not it was billed.
pub async fn confirm(context: &Context, previews: &[Preview]) -> Result<(), Failure> {
    context.confirm(&plans(previews)).await
}

/// The output of `volumes delete`. `reports` has one for each fleet of `chosen`, in the same order.
pub fn show_deletion(
    context: &Context,
    chosen: &BTreeMap<String, BTreeSet<String>>,
    reports: &[Report],
) -> Exit {
    if context.options.json {
        output::json(&json!({ "fleets": reports }));
    }
    for ((fleet, ids), report) in chosen.iter().zip(reports) {
        output::say(match report.complaint() {
            complaint if complaint.is_empty() => {
                format!("Deleted {} of fleet `{fleet}`.", output::count(ids.len(), "volume"))
            }
            complaint => format!("error: fleet `{fleet}`: {complaint}"),
        });
    }
    reports.iter().map(|report| report.verdict).max().map_or(Exit::DONE, Exit::from)
}
