//! Starts and stops. A droplet has no failed, starting or stopping state: only its actions tell.

use remuda_driver_kit::prelude::*;

use super::DigitalOcean;
use super::api::PAGE_SIZE;
use super::droplet::Droplet;

const CREATE: &str = "create";
const POWER_ON: &str = "power_on";
/// Asks the guest to power off, where `power_off` cuts its power.
const SHUTDOWN: &str = "shutdown";
const POWER_OFF: &str = "power_off";
const IN_PROGRESS: &str = "in-progress";
const ERRORED: &str = "errored";

/// The account's newest page of actions, newest first.
pub struct Actions(Value);

impl Actions {
    /// Empty if it cannot be read. What is missed here is left to a node's `timeout`.
    pub async fn recent(api: &Rest) -> Self {
        Self(api.get(&["actions"], &[PAGE_SIZE]).await.unwrap_or_default())
    }

    /// The type and the status of the latest action that builds, starts or stops a droplet.
    fn latest(&self, droplet: &str) -> Option<(&str, &str)> {
        let id: u64 = droplet.parse().ok()?;
        (self.0["actions"].as_array()?.iter())
            .filter(|action| action["resource_type"] == "droplet" && action["resource_id"] == id)
            .filter_map(|action| action["type"].as_str().zip(action["status"].as_str()))
            .find(|(verb, _)| [CREATE, POWER_ON, SHUTDOWN, POWER_OFF].contains(verb))
    }

    pub fn apply_to(&self, droplet: &mut Resource) {
        match (&droplet.status, self.latest(&droplet.id)) {
            (Status::Pending, Some((CREATE, ERRORED))) => {
                let message = "DigitalOcean accepted the droplet and then could not build it";
                droplet.status = Status::Failed(CloudError::new(ErrorKind::Capacity, message));
            }
            (Status::Active, Some((SHUTDOWN | POWER_OFF, IN_PROGRESS))) => {
                droplet.status = Status::Stopping
            }
            (Status::Stopped, Some((POWER_ON, IN_PROGRESS))) => droplet.status = Status::Pending,
            (Status::Stopped, Some((POWER_ON, ERRORED))) => {
                let message = "DigitalOcean could not power it on, and gives no reason";
                droplet.ended_by = Some(CloudError::new(ErrorKind::Unknown, message));
            }
            _ => {}
        }
    }
}

#[async_trait]
impl PowerControl for DigitalOcean {
    /// Never cuts the power: that can corrupt a disk, and a droplet that is off costs as much.
    async fn set_power(&self, droplet: &Resource, power: Power) -> Result<()> {
        let (verb, is_so_already) = match power {
            Power::On => (POWER_ON, "already powered on"),
            Power::Off => (SHUTDOWN, "already powered off"),
        };
        match self.api.act::<Droplet>(&droplet.id, "actions", json!({ "type": verb })).await {
            Err(refusal) if says(&refusal.message, &[is_so_already]) => Ok(()),
            Err(refusal) if refusal.kind == ErrorKind::Busy => {
                match (power, Actions::recent(&self.api).await.latest(&droplet.id)) {
                    (Power::On, Some((POWER_ON, IN_PROGRESS)))
                    | (Power::Off, Some((SHUTDOWN | POWER_OFF, IN_PROGRESS))) => Ok(()),
                    _ => Err(refusal),
                }
            }
            outcome => outcome,
        }
    }
}
