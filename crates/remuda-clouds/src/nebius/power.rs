//! Stopping and starting. A second operation on an instance may abort the first, so none is sent
//! for what is under way.

use remuda_driver_kit::prelude::*;

use super::instance::{PATH, is_told_to_stop};
use super::{Nebius, errors};

#[async_trait]
impl PowerControl for Nebius {
    async fn set_power(&self, machine: &Resource, power: Power) -> Result<()> {
        let shown = self.api.show(PATH, &machine.id).await.map_err(CloudError::before_sending)?;
        let (is_busy, is_told) = (shown.is_reconciling(), is_told_to_stop(&shown));
        let verb = match (power, shown.state()) {
            (Power::Off, "STOPPING") => return Ok(()),
            (Power::Off, "STOPPED") if !is_busy => return Ok(()),
            (Power::Off, _) if is_busy && is_told => return Ok(()),
            (Power::Off, _) => "stop",
            (Power::On, _) if is_busy && is_told => return Err(busy("it is not ready to start")),
            (Power::On, "STARTING" | "RUNNING") => return Ok(()),
            (Power::On, _) if is_busy => return Ok(()),
            (Power::On, _) => "start",
        };
        let (path, body) = ([&PATH[..], &[verb]].concat(), json!({ "id": machine.id }).to_string());
        let outcome = self.api.change(Call { body, ..Call::new(Method::POST, &path) }).await;
        match power {
            Power::Off => outcome.map_err(errors::of_release),
            Power::On => outcome,
        }
    }
}
