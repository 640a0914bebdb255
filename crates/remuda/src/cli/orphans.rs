//! `orphans`: what bears a Remuda mark but is not in this ledger.

use std::collections::{BTreeMap, BTreeSet};

use remuda_control::{Change, Draft, Edit};
use remuda_core::Owner;
use remuda_core::spec::{Cloud, Fleet};
use remuda_core::store::Store;
use remuda_engine::{Orphan, Recovery, Report, Search, Verdict};
use remuda_ledger::Ledger;
use serde_json::json;

use super::context::Context;
use super::exit::{Exit, Failure};
use super::output::{self, cell};
use super::progress::Progress;

type Clouds = BTreeMap<String, Cloud>;

#[derive(clap::Args)]
pub struct OrphansArgs {
    /// Only this owner's. Without it, --adopt and --delete act on this ledger's own
    #[arg(long, value_name = "ID")]
    pub owner: Option<Owner>,
    /// Add them to this ledger, changing nothing in the cloud
    #[arg(long, conflicts_with = "delete")]
    pub adopt: bool,
    /// Delete them
    #[arg(long)]
    pub delete: bool,
    /// Delete the volumes marked `keep` too
    #[arg(long, requires = "delete")]
    pub include_kept: bool,
    /// Only this fleet's
    #[arg(long, value_name = "NAME")]
    pub fleet: Option<String>,
}

pub async fn orphans(context: &Context, args: &OrphansArgs) -> Result<Exit, Failure> {
    let file = context.optional_file()?;
    let clouds = match &file {
        Some(file) => file.clouds.clone(),
        None => context.loader().clouds_with_local()?,
    };
    let ledger = context.ledger(false).await?;
    let Search { mut found, unreachable: errors } =
        context.unless_interrupted(search(context, &ledger, &clouds, file.as_ref())).await?;
    errors.iter().for_each(|(cloud, error)| {
        output::say(format!("error: cannot use cloud `{cloud}`: {error}"))
    });

    let recovery = [(args.adopt, Recovery::Adopt), (args.delete, Recovery::Delete)];
    let recovery =
        recovery.into_iter().find_map(|(is_chosen, recovery)| is_chosen.then_some(recovery));
    let owner = args.owner.or(recovery.map(|_| ledger.owner()));
    found.retain(|orphan| args.fleet.as_ref().is_none_or(|fleet| *fleet == orphan.mark.fleet));
    let others =
        found.extract_if(.., |orphan| owner.is_some_and(|owner| owner != orphan.mark.owner));
    let others: BTreeSet<_> = others.map(|orphan| orphan.mark.owner.to_string()).collect();
    if found.is_empty() && !others.is_empty() {
        let others = others.into_iter().collect::<Vec<_>>().join(", ");
        output::warn(format!(
            "there are only other owners' resources; choose one with --owner: {others}"
        ));
    }
    if args.delete && !args.include_kept {
        for kept in found.extract_if(.., |orphan| orphan.mark.keep) {
            let (kind, id) = (kept.kind.name, kept.resource.id);
            output::warn(format!(
                "{kind} {id} is marked `keep`, and stays; --include-kept deletes it too"
            ));
        }
    }

    let mut verdict = match (errors.is_empty(), args.delete) {
        (true, _) => Verdict::Done,
        (false, true) => Verdict::Leftovers,
        (false, false) => Verdict::Failed,
    };
    let mut reports = Vec::new();
    match recovery.filter(|_| !found.is_empty()) {
        None if context.options.json => {}
        None if found.is_empty() => {
            output::say(if errors.is_empty() { "No orphans." } else { "No orphans elsewhere." })
        }
        None => output::data(table(&found)),
        Some(recovery) => {
            let is_billed = |orphan: &Orphan| context.is_billed(&clouds[&orphan.cloud]);
            if recovery == Recovery::Delete && found.iter().any(is_billed) {
                context.confirm(&format!("{}\nThese will be deleted.", table(&found))).await?;
            }
            reports = recover(context, &ledger, file.as_ref(), &clouds, &found, recovery).await?;
            verdict = reports.iter().map(|report| report.verdict).fold(verdict, Verdict::max);
        }
    }
    if context.options.json {
        let mut document = json!(Search { found, unreachable: errors }.document(ledger.owner()));
        document["reports"] = json!(reports);
        output::json(&document);
    }
    Ok(verdict.into())
}

async fn search(
    context: &Context,
    ledger: &Ledger,
    clouds: &Clouds,
    file: Option<&Fleet>,
) -> Result<Search, Failure> {
    let mut fleets = BTreeMap::new();
    for name in ledger.fleet_names().await? {
        fleets.insert(name.clone(), ledger.fleet(&name).load().await?.state);
    }
    Ok(Search::run(clouds, &fleets, file, &context.runtime).await?)
}

async fn recover(
    context: &Context,
    ledger: &Ledger,
    file: Option<&Fleet>,
    clouds: &Clouds,
    found: &[Orphan],
    recovery: Recovery,
) -> Result<Vec<Report>, Failure> {
    let mut reports = Vec::new();
    for orphans in found.chunk_by(|a, b| a.mark.fleet == b.mark.fleet) {
        let name = &orphans[0].mark.fleet;
        let clouds =
            orphans.iter().map(|it| (it.cloud.clone(), clouds[&it.cloud].clone())).collect();
        let edit = match recovery {
            Recovery::Adopt => Edit::Hold(clouds),
            Recovery::Delete => Edit::AddClouds(clouds),
        };
        let file = file.filter(|file| file.name == *name).cloned();
        let change = Change { file, ..Change::new(name, edit) };
        let Draft { session, .. } =
            context.control_of(ledger.clone()).draft_and_store(change).await?;
        let goal = session.goal();
        let has_limits = goal.fleet.ttl.is_some() || goal.fleet.budget.total.is_some();
        if recovery == Recovery::Adopt && has_limits {
            output::warn(format!(
                "the limits of fleet `{name}` are not enforced until its next `up`"
            ));
        }
        let mut progress = Progress::new(context);
        let report =
            session.recover(orphans, recovery, context.interrupts.clone(), &mut progress).await;
        drop(progress);
        let resources = output::count(orphans.len(), "resource");
        output::say(match (report.complaint(), recovery) {
            (complaint, _) if !complaint.is_empty() => format!("error: {complaint}"),
            (_, Recovery::Adopt) => format!("Adopted {resources} into fleet `{name}`."),
            (_, Recovery::Delete) => format!("Deleted {resources} of fleet `{name}`."),
        });
        reports.push(report);
    }
    Ok(reports)
}

fn table(orphans: &[Orphan]) -> String {
    let rows = orphans.iter().map(|Orphan { cloud, kind, mark, resource, .. }| {
        let (owner, id) = (mark.owner.to_string(), resource.id.clone());
        [
            owner,
            mark.fleet.clone(),
            cell(mark.pool.as_ref()),
            cloud.clone(),
            kind.name.to_owned(),
            id,
        ]
    });
    output::table(["OWNER", "FLEET", "POOL", "CLOUD", "KIND", "ID"], rows)
}
