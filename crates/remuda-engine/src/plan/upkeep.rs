//! Prolongs what would otherwise end under a node that is wanted, or kept for debugging.

use std::collections::BTreeMap;
use std::time::Duration;

use remuda_core::Moment;
use remuda_core::driver::{Resource, Status};
use remuda_core::state::RecordId;

use super::view::View;
use super::{Schedule, Work};
use crate::world::memory::Upkeep;

/// The search for the latest end that a cloud allows stops when it is this close.
const CLOSE_ENOUGH: Duration = Duration::from_secs(60 * 60);

struct Wish {
    end: Moment,
    kept_for: Option<String>,
}

pub fn schedule(view: &View, schedule: &mut Schedule) {
    let world = view.world;
    for (id, Wish { end, kept_for }) in wishes(view) {
        let (Some(record), Some(sighting)) = (world.state.records.get(&id), world.sighting(id))
        else {
            continue;
        };
        let Some(resource) = sighting
            .resource
            .as_ref()
            .filter(|r| matches!(r.status, Status::Active | Status::Stopped))
        else {
            continue;
        };
        let (Some(kind), Some(ends_at)) =
            (world.target.kind(&record.key.cloud, &record.kind), resource.ends_at)
        else {
            continue;
        };
        let may_change = world.is_surveyed(&record.key.cloud)
            && !record.condemned
            && world.bears_our_mark(record, resource);
        let Some(end) = next_end(&sighting.upkeep, ends_at, end, kept_for.is_some()) else {
            continue;
        };
        if may_change
            && !sighting.call.in_flight
            && schedule.is_due(sighting.call.not_before, view.now)
        {
            let mut settings =
                BTreeMap::from([(Resource::END.to_owned(), end.timestamp().to_string())]);
            settings.extend(kept_for.map(|name| (Resource::KEPT_FOR.to_owned(), name)));
            schedule.push(
                &record.key.cloud,
                Work::Prolong { kind: kind.name, record: id, end, settings },
            );
        }
    }
}

fn wishes(view: &View) -> BTreeMap<RecordId, Wish> {
    let world = view.world;
    let mut wishes = BTreeMap::new();
    for node in view.nodes() {
        for (part, renewal) in node.parts().filter_map(|part| Some((part, part.renewal?))) {
            let ends_at = node.resource(part).and_then(|resource| resource.ends_at);
            let Some((id, ends_at)) = node.record(part).zip(ends_at) else { continue };
            let began = world.sighting(id).and_then(|sighting| sighting.upkeep.first_ask);
            if began.is_some() || ends_at - view.now <= renewal.within {
                wishes.insert(
                    id,
                    Wish { end: began.unwrap_or(view.now + renewal.length), kept_for: None },
                );
            }
        }
    }
    for node in world.state.nodes.values() {
        let Some(aside) = node.aside.as_ref().filter(|aside| !aside.is_provided_for) else {
            continue;
        };
        for id in &aside.uses {
            wishes
                .insert(*id, Wish { end: aside.until, kept_for: Some(aside.machine_name.clone()) });
        }
    }
    if let Some(expiry) = world.expiry() {
        wishes.values_mut().for_each(|wish| wish.end = wish.end.min(expiry));
        for node in view.nodes() {
            let own =
                node.parts().filter_map(|part| Some((node.record(part)?, node.resource(part)?)));
            for (id, _) in own.filter(|(id, resource)| is_outrun(view, *id, resource, expiry)) {
                wishes.entry(id).or_insert(Wish { end: expiry, kept_for: None }).end = expiry;
            }
        }
    }
    wishes
}

/// Whether the fleet's time limit has been moved past the end of a lease or a machine's timer.
fn is_outrun(view: &View, id: RecordId, resource: &Resource, expiry: Moment) -> bool {
    let (state, goal) = (&view.world.state, &view.world.target.goal);
    let first = state.intents.get(&state.records[&id].token).and_then(|intent| intent.expires);
    resource.ends_at.is_some_and(|end| expiry - end >= Resource::END_PRECISION)
        && (goal.until.is_some() || first.is_some_and(|first| first < expiry))
}

/// All of it first; after a refusal, halfway between what was granted and what was refused.
fn next_end(upkeep: &Upkeep, ends_at: Moment, wished: Moment, renames: bool) -> Option<Moment> {
    let only_rename = (renames && !upkeep.was_granted).then_some(ends_at);
    match upkeep.refused {
        _ if upkeep.is_over => None,
        None if wished > ends_at && !upkeep.was_granted => Some(wished),
        Some(refused) if refused - ends_at > CLOSE_ENOUGH => {
            Some(ends_at + (refused - ends_at) / 2)
        }
        _ => only_rename,
    }
}
