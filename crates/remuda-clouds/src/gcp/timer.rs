//! The fleet's limits, as a timer on each node that powers it off. It follows an item of the
//! instance's metadata.
//!
//! Google's own `terminationTime` cannot be moved while an instance runs, so it would end a node
//! whose fleet has been extended.

use remuda_core::Timestamp;
use remuda_driver_kit::prelude::*;

use super::api::{Api, Object, entries};
use super::instance::INSTANCES;

/// The key of the item, whose value is in seconds since 1970.
const END: &str = "remuda-end";

/// A node of a fleet without limits has the timer too, with no end, so that a limit can be added.
pub fn first_end(request: &Create) -> Timestamp {
    next_second(request.end.or(request.mark.expires).unwrap_or(Resource::NEVER))
}

fn next_second(end: Timestamp) -> Timestamp {
    Timestamp(end.0.saturating_add(999) / 1000 * 1000)
}

pub fn item(end: Timestamp) -> Value {
    json!({ "key": END, "value": (next_second(end).0 / 1000).to_string() })
}

pub fn shown(instance: &Object) -> Option<Timestamp> {
    let item = entries(&instance.json["metadata"]["items"]).iter().find(|it| it["key"] == END)?;
    let seconds: i64 = item["value"].as_str()?.parse().ok().filter(|it| *it > 0)?;
    Some(Timestamp(seconds.saturating_mul(1000)).min(Resource::NEVER))
}

/// The metadata can only be replaced whole, with the user data in it.
pub async fn move_to(api: &Api, instance: &Object, end: Timestamp) -> Result<()> {
    let metadata = &instance.json["metadata"];
    if shown(instance).is_none() {
        return Err(invalid(format!("{} has lost its metadata `{END}`", instance.id)));
    }
    let others = entries(&metadata["items"]).iter().filter(|it| it["key"] != END);
    let secrets: Vec<_> = others.clone().filter_map(|it| it["value"].as_str()).collect();
    let items = Value::from_iter(others.cloned().chain([item(end)]));
    let body = json!({ "fingerprint": metadata["fingerprint"], "items": items });
    api.change((INSTANCES, &instance.id), Some("setMetadata"), body, &secrets).await
}
