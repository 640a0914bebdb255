//! `ls`, and the notices by which other commands make sure that no fleet is forgotten.

use remuda_control::Control;
use remuda_core::market::Money;
use remuda_core::state::Aim;
use remuda_core::store::Store;
use remuda_engine::{Action, Holding, Limit, Preview};
use serde::Serialize;
use serde_json::json;

use super::context::Context;
use super::exit::{Exit, Failure};
use super::output::{self, cell};
use super::render;

/// A fleet as the ledger has it. No cloud is asked.
#[derive(Serialize)]
pub struct Listed {
    pub fleet: String,
    pub state: State,
    pub nodes: usize,
    /// `None` if a price is unknown.
    pub hourly_cost: Option<Money>,
    pub spent: Money,
    /// The limit that is reached first.
    pub limit: Option<Limit>,
    pub kept: Vec<Holding>,
    /// What enforces its limits: `background`, `watch` or `server`.
    pub keeper: Option<&'static str>,
    pub source: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Up,
    /// Adopted, or a standalone lease.
    Held,
    /// Its teardown has not finished.
    Ending,
    Down,
}

impl State {
    pub fn of(aim: Aim, has_unfinished_teardown: bool) -> Self {
        match aim {
            Aim::Up => Self::Up,
            Aim::Hold => Self::Held,
            Aim::Down | Aim::Purge if has_unfinished_teardown => Self::Ending,
            Aim::Down | Aim::Purge => Self::Down,
        }
    }
}

pub async fn ls(context: &Context, all: bool) -> Result<Exit, Failure> {
    Ok(show(context, list(&context.control(true).await?).await?, all))
}

pub async fn list(control: &Control) -> Result<Vec<Listed>, Failure> {
    let (mut fleets, keepers) = (Vec::new(), control.ledger.keepers().await?);
    for fleet in control.ledger.fleet_names().await? {
        let snapshot = control.ledger.fleet(&fleet).load().await?;
        let is_ending = remuda_control::keeper::has_unfinished_teardown(&snapshot);
        let Some(goal) = snapshot.goal else { continue };
        // A fleet whose goal cannot be used any more must not hide the others.
        let status = control.follow(&fleet).await.ok().map(|session| session.status());
        let keeper = keepers.iter().find(|it| it.is_running && it.covers(&fleet));
        fleets.push(Listed {
            state: State::of(goal.aim, is_ending),
            nodes: status.as_ref().map_or(snapshot.state.nodes.len(), |it| it.nodes.len()),
            hourly_cost: status.as_ref().and_then(|it| it.hourly_cost),
            spent: status.as_ref().map_or(Money::ZERO, |it| it.spent),
            limit: status.as_ref().and_then(|it| it.limit),
            kept: status.map(|it| it.kept).unwrap_or_default(),
            keeper: keeper.map(|it| it.kind.as_str()),
            source: goal.source,
            fleet,
        });
    }
    Ok(fleets)
}

pub fn show(context: &Context, mut fleets: Vec<Listed>, all: bool) -> Exit {
    fleets.retain(|it| all || it.state != State::Down || !it.kept.is_empty());
    if context.options.json {
        output::json(&json!({ "fleets": fleets }));
    } else if fleets.is_empty() {
        output::data("No fleet is up.");
    } else {
        let rows = fleets.iter().map(|it| {
            let kept = (!it.kept.is_empty()).then(|| it.kept.len().to_string());
            [
                it.fleet.clone(),
                json!(it.state).as_str().unwrap_or_default().to_owned(),
                it.nodes.to_string(),
                cell(kept),
                render::price(it.hourly_cost),
                it.spent.to_string(),
                cell(it.limit.map(limit)),
                cell(it.keeper),
                cell(it.source.as_ref()),
            ]
        });
        let header =
            ["FLEET", "STATE", "NODES", "KEPT", "PER HOUR", "SPENT", "LIMIT", "KEEPER", "FILE"];
        output::data(output::table(header, rows));
    }
    Exit::DONE
}

fn limit(Limit { kind, at, passed }: Limit) -> String {
    match at.filter(|_| !passed) {
        Some(at) => format!("{} in {}", kind.as_str(), render::time_until(at)),
        None => format!("{} passed", kind.as_str()),
    }
}

fn that_are_up(fleets: &[Listed]) -> impl Iterator<Item = &Listed> {
    fleets.iter().filter(|it| it.state != State::Down)
}

/// The fleets that are up, as in `a, b (from this file)`. `None` if there are none.
fn names_up(context: &Context, fleets: &[Listed]) -> Option<String> {
    let source = context.source();
    let name = |it: &Listed| match source.is_some() && it.source == source {
        true => format!("{} (from this file)", it.fleet),
        false => it.fleet.clone(),
    };
    let names: Vec<_> = that_are_up(fleets).map(name).collect();
    (!names.is_empty()).then(|| names.join(", "))
}

/// The notice for an `up` of a fleet that the ledger has never had.
pub fn notice_of_new(context: &Context, name: &str, fleets: &[Listed]) -> String {
    let others =
        names_up(context, fleets).map(|names| format!(" These stay up beside it: {names}."));
    format!("Fleet `{name}` is new to this ledger.{}", others.unwrap_or_default())
}

/// Warns of a fleet that the ledger has never had. Without a file of that name, it is an error.
pub fn report_unknown_fleet(
    context: &Context,
    name: &str,
    has_file: bool,
    fleets: &[Listed],
) -> Result<(), Failure> {
    let up = match names_up(context, fleets) {
        Some(names) => format!("fleets that are up: {names}"),
        None => "no fleet is up".to_owned(),
    };
    if has_file {
        output::warn(format!("this ledger has never had a fleet `{name}`; {up}"));
        return Ok(());
    }
    let nearest = remuda_core::suggest::nearest(name, fleets.iter().map(|it| it.fleet.as_str()));
    let guess = nearest.map(|nearest| format!("did you mean `{nearest}`? ")).unwrap_or_default();
    Err(Failure::bad_input(format!("there is no recorded fleet `{name}`")).hint(guess + &up))
}

/// Refuses a `down` of a file whose fleet is up under an earlier name. Success would tell a script
/// that the file's machines are gone.
pub fn refuse_if_renamed(context: &Context, fleets: &[Listed]) -> Result<(), Failure> {
    let source = context.source();
    match that_are_up(fleets).find(|it| source.is_some() && it.source == source) {
        None => Ok(()),
        Some(Listed { fleet, .. }) => Err(Failure::bad_input(format!(
            "this file's fleet was brought up as `{fleet}`, which is still up"
        ))
        .hint(format!("run: remuda down {fleet}"))),
    }
}

/// An `up` of a fleet that has come from another file so far.
#[derive(Clone)]
pub struct Takeover {
    pub source: String,
    pub changes_limits: bool,
}

impl Takeover {
    /// Warns which file the fleet came from. Returns whether the plan changes its nodes or limits,
    /// so that the user has to confirm it.
    pub fn warn(&self, plan: &Preview) -> bool {
        let touched = plan.nodes.iter().filter(|it| {
            matches!(it.action, Action::Update | Action::Replace | Action::Delete)
                || (it.action == Action::Start && it.reason.is_some())
        });
        let nodes = render::ranges(touched.map(|it| it.name.as_str()));
        let effect = match (nodes.is_empty(), self.changes_limits) {
            (false, _) => format!("removes or changes its nodes {nodes}"),
            (true, true) => "changes its limits".to_owned(),
            (true, false) => "takes its place".to_owned(),
        };
        output::warn(format!(
            "fleet `{}` came from {}, and this file {effect}. If this is another project, give its \
             fleet another name",
            plan.fleet, self.source
        ));
        !nodes.is_empty() || self.changes_limits
    }
}
