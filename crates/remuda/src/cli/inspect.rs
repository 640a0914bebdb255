//! `status` and `events`.

use jiff::tz::TimeZone;
use remuda_core::Event;
use remuda_engine::FleetStatus;
use serde_json::json;

use super::context::Context;
use super::exit::{Exit, Failure};
use super::{keeper, output, progress, render};

pub async fn status(context: &Context, name: Option<&str>) -> Result<Exit, Failure> {
    let control = context.control(false).await?;
    let mut session = context.refreshed(&control.ledger, name).await?;
    session.check_health(&mut progress::Warnings).await;
    let status = session.status_with_charges().await;
    let exit = show_status(context, &status);
    keeper::check_keeper_of(context, &control, &status).await;
    Ok(exit)
}

pub fn show_status(context: &Context, status: &FleetStatus) -> Exit {
    if context.options.json {
        output::json(status);
    } else {
        output::data(format!("Fleet `{}`, owner {}", status.fleet, status.owner));
        output::data(if status.nodes.is_empty() {
            "No nodes.".to_owned()
        } else {
            render::nodes(status)
        });
        render::cost(status).into_iter().for_each(output::data);
        render::charges(status).into_iter().for_each(output::data);
        render::kept(status).into_iter().for_each(output::data);
        if !status.leftovers.is_empty() {
            output::data("Unwanted or unconfirmed, and perhaps billed:");
            status.leftovers.iter().for_each(|leftover| output::data(format!("  {leftover}")));
        }
    }
    if status.unreachable.is_empty() { Exit::DONE } else { Exit::FAILED }
}

pub async fn events(
    context: &Context,
    name: Option<&str>,
    limit: Option<u32>,
) -> Result<Exit, Failure> {
    let ledger = context.ledger(false).await?;
    let fleet = context.stored_goal(&ledger, name).await?.fleet.name;
    let events = ledger.events(&fleet, limit.unwrap_or(u32::MAX)).await?;
    Ok(show_events(context, &fleet, &events))
}

pub fn show_events(context: &Context, fleet: &str, events: &[Event]) -> Exit {
    if context.options.json {
        let events = events.iter().map(|event| {
            let at = format!("{:.3}", event.at.to_jiff());
            json!({ "at": at, "kind": event.kind, "node": event.node, "message": event.message, "actor": event.actor })
        });
        output::json(&json!({ "fleet": fleet, "events": events.collect::<Vec<_>>() }));
    } else {
        let zone = TimeZone::system();
        for event in events {
            let at = event.at.to_jiff().to_zoned_datetime(zone.clone()).strftime("%F %T %Z");
            let actor = event.actor.as_ref().map(|actor| format!(" (asked by {actor})"));
            output::data(format!(
                "{at}  {}{}",
                progress::sentence(event),
                actor.unwrap_or_default()
            ));
        }
    }
    Exit::DONE
}
