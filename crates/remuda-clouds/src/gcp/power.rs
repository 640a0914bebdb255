//! Stopping and starting. A start that finds no room fails late, and a listing says so.

use remuda_driver_kit::prelude::*;

use super::api::entries;
use super::instance::INSTANCES;
use super::{Gcp, operation};

#[async_trait]
impl PowerControl for Gcp {
    async fn set_power(&self, machine: &Resource, power: Power) -> Result<()> {
        let (api, id) = (&self.api, &machine.id);
        let shown = api.show(INSTANCES, id).await.map_err(CloudError::before_sending)?;
        let last = operation::last(api, INSTANCES, id).await.map_err(CloudError::before_sending)?;
        let under_way = last.as_ref().filter(|it| !it.is_done()).map(|it| it.verb());
        let method = match (power, under_way, shown.state()) {
            (Power::Off, Some("stop"), _) | (Power::On, Some("start" | "resume"), _) => {
                return Ok(());
            }
            (_, Some(_), _) => return Err(busy("another operation on it is under way")),
            (Power::Off, _, "STOPPING" | "STOPPED" | "TERMINATED") => return Ok(()),
            (Power::Off, ..) => "stop",
            (Power::On, _, "STOPPED" | "TERMINATED") => "start",
            (Power::On, _, "SUSPENDED") => "resume",
            (Power::On, _, "PROVISIONING" | "STAGING" | "RUNNING") => return Ok(()),
            (Power::On, ..) => return Err(busy("it is not ready to start")),
        };
        let has_local = entries(&shown.json["disks"]).iter().any(|it| it["type"] == "SCRATCH");
        let query = (method == "stop" && has_local).then_some(("discardLocalSsd", "true"));
        api.act(INSTANCES, id, method, query.as_slice()).await.map(drop)
    }
}
