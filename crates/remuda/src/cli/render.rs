//! Plans and statuses as text.

use std::time::Duration;

use jiff::tz::TimeZone;
use remuda_core::market::Money;
use remuda_core::spec::Span;
use remuda_core::{Clock, Moment};
use remuda_engine::{Action, FleetStatus, NodeChange, NodeStatus, Preview};

use super::output::{cell, count, table};

pub fn plan(preview: &Preview) -> String {
    if preview.is_empty() {
        return format!("Fleet `{}`: nothing to do.", preview.fleet);
    }
    let rows = preview.nodes.chunk_by(are_alike).map(|alike| {
        let (first, last) = (&alike[0], &alike[alike.len() - 1]);
        let names = match alike.len() {
            1 => first.name.clone(),
            _ => format!("{}..{}", first.name, last.index),
        };
        let facts = [
            first.machine_type.clone(),
            first.gpus.as_ref().map(|gpus| format!("({gpus})")),
            first.zone.clone(),
            first.spot.then(|| "spot".to_owned()),
        ];
        let machine_type =
            cell(facts.into_iter().flatten().reduce(|all, next| format!("{all} {next}")));
        let each = cell((first.action != Action::Delete).then(|| price(first.hourly_price)));
        let why = first.reason.clone().unwrap_or_default();
        [
            verb(first.action).to_owned(),
            alike.len().to_string(),
            names,
            first.cloud.clone(),
            machine_type,
            each,
            why,
        ]
    });
    let mut lines = vec![format!("Fleet `{}`:", preview.fleet)];
    lines.extend(
        preview.expired.as_ref().map(|reason| format!("It will be brought down: {reason}.")),
    );
    if !preview.nodes.is_empty() {
        lines.push(table(["ACTION", "COUNT", "NODES", "CLOUD", "TYPE", "EACH/HOUR", "WHY"], rows));
    }
    for group in preview.resources.chunk_by(|a, b| (a.action, &a.cloud) == (b.action, &b.cloud)) {
        let kinds: Vec<_> = group.iter().map(|change| count(change.count, &change.kind)).collect();
        lines.push(format!(
            "On {}, {} {}.",
            group[0].cloud,
            verb(group[0].action),
            kinds.join(", ")
        ));
    }
    let buys = preview.resources.iter().any(|change| change.action == Action::Create);
    if buys {
        let cost = match preview.hourly_cost {
            Some(Money::ZERO) => "none".to_owned(),
            Some(cost) => format!("{cost} an hour for the fleet's machines, if these can be had"),
            None => "unknown; the clouds' own prices apply".to_owned(),
        };
        lines.push(format!("Cost: {cost}."));
    }
    lines.join("\n")
}

pub fn price(price: Option<Money>) -> String {
    price.map_or("unknown".to_owned(), |price| price.to_string())
}

/// Nothing for a fleet that costs nothing.
pub fn cost(status: &FleetStatus) -> Option<String> {
    match status.hourly_cost {
        Some(Money::ZERO) if status.spent == Money::ZERO => None,
        Some(hourly) => Some(format!("Estimated cost: {hourly} an hour, {} so far.", status.spent)),
        None => {
            Some("No price is on record for some machines; `remuda cost` looks them up.".into())
        }
    }
}

fn are_alike(a: &NodeChange, b: &NodeChange) -> bool {
    (a.action, &a.pool, a.index + 1) == (b.action, &b.pool, b.index)
        && (&a.cloud, &a.machine_type, &a.reason) == (&b.cloud, &b.machine_type, &b.reason)
        && (&a.zone, a.spot, a.hourly_price) == (&b.zone, b.spot, b.hourly_price)
}

fn verb(action: Action) -> &'static str {
    match action {
        Action::Create => "create",
        Action::Resume => "resume",
        Action::Start => "start",
        Action::Update => "update",
        Action::Stop => "stop",
        Action::Replace => "replace",
        Action::Delete => "delete",
    }
}

pub fn charges(status: &FleetStatus) -> Option<String> {
    let charge = |node: &NodeStatus| Some(format!("{} {:.2}", node.name, node.charged?));
    let charges: Vec<_> = status.nodes.iter().filter_map(charge).collect();
    (!charges.is_empty())
        .then(|| format!("Charged so far, in each account's currency: {}.", charges.join(", ")))
}

pub fn nodes(status: &FleetStatus) -> String {
    let rows = status.nodes.iter().map(|node| {
        [
            node.name.clone(),
            node.state.as_str().to_owned(),
            node.cloud.clone(),
            cell(node.machine_type.as_ref()),
            cell(node.public_ip.as_ref()),
            cell(node.private_ip.as_ref()),
            cell(node.id.as_ref()),
        ]
    });
    let mut lines =
        vec![table(["NODE", "STATE", "CLOUD", "TYPE", "PUBLIC IP", "PRIVATE IP", "ID"], rows)];
    let times = |node: &NodeStatus| (node.starts_at, node.ends_at);
    for alike in status.nodes.chunk_by(|a, b| (&a.pool, times(a)) == (&b.pool, times(b))) {
        let (first, last) = (&alike[0], &alike[alike.len() - 1]);
        let names = if alike.len() == 1 {
            first.name.clone()
        } else {
            format!("{}..{}", first.name, last.index)
        };
        lines.extend(first.starts_at.map(|at| format!("{names}: starts in {}", time_until(at))));
        lines.extend(first.ends_at.map(|at| format!("{names}: ends in {}", time_until(at))));
    }
    lines.extend(
        status.expires_at.map(|at| format!("The fleet's time is up in {}", time_until(at))),
    );
    lines.join("\n")
}

/// `1h 30m (2026-12-25 18:00 CET)`.
pub fn time_until(moment: Moment) -> String {
    let minutes = (moment - Clock::system().now()).as_secs().div_ceil(60);
    let local = moment.timestamp().to_zoned_datetime(TimeZone::system());
    format!("{} ({})", Span::new(Duration::from_secs(minutes * 60)), local.strftime("%F %H:%M %Z"))
}

/// What outlives the nodes, if anything does.
pub fn kept(status: &FleetStatus) -> Option<String> {
    let remedy = &status.kept.first()?.remedy;
    let lines: Vec<_> = status.kept.iter().map(|kept| format!("  {kept}")).collect();
    Some(format!("Kept:\n{}\nTo remove what is kept, run: {remedy}", lines.join("\n")))
}
