//! The account's actions. A droplet's status tells neither of one under way nor of one that failed.

use serde::Deserialize;

use super::api::{Api, field};
use super::listing::PAGE_SIZE;

pub const CREATE: &str = "create";
pub const POWER_ON: &str = "power_on";
/// Asks the guest to power off, where `power_off` cuts its power.
pub const SHUTDOWN: &str = "shutdown";
pub const POWER_OFF: &str = "power_off";

pub const IN_PROGRESS: &str = "in-progress";
pub const ERRORED: &str = "errored";

#[derive(Deserialize)]
struct Action {
    #[serde(rename = "type")]
    verb: Option<String>,
    status: Option<String>,
    resource_type: Option<String>,
    resource_id: Option<u64>,
}

/// The newest page of actions, newest first.
pub struct Recent(Vec<Action>);

impl Recent {
    /// Empty if it cannot be read. What is missed here is left to a node's `timeout`.
    pub async fn read(api: &Api) -> Self {
        let reply = api.get(&["actions"], &[PAGE_SIZE]).await.unwrap_or_default();
        Self(field(&reply, "actions").unwrap_or_default())
    }

    /// The type and the status of the latest action that builds, starts or stops a droplet.
    pub fn latest(&self, droplet: &str) -> Option<(&str, &str)> {
        let id = droplet.parse().ok()?;
        let on_it = self.0.iter().filter(|action| {
            action.resource_type.as_deref() == Some("droplet") && action.resource_id == Some(id)
        });
        on_it
            .filter_map(|action| action.verb.as_deref().zip(action.status.as_deref()))
            .find(|(verb, _)| [CREATE, POWER_ON, SHUTDOWN, POWER_OFF].contains(verb))
    }
}
