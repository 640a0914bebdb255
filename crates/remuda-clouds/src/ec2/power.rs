//! Stopping an instance, and starting it again.

use remuda_core::driver::{CloudError, Power, Resource};

use super::api::Api;
use super::call::Call;
use super::invalid;

/// An attribute that holds the reason why EC2 will not stop an instance.
pub const CANNOT_STOP: &str = "cannot-stop";
pub const SPOT: &str = "a one-time spot instance cannot stop";
/// A reason that no blueprint can give, as only a look-up tells what an image boots from.
pub const NO_EBS_ROOT: &str = "an instance that boots from instance store cannot stop";

pub async fn set(api: &Api, instance: &Resource, power: Power) -> Result<(), CloudError> {
    let call = match (power, instance.attribute(CANNOT_STOP)) {
        (Power::On, _) => Call::new("StartInstances"),
        (Power::Off, None) => Call::new("StopInstances"),
        (Power::Off, Some(why)) => {
            let id = &instance.id;
            return Err(invalid(format!("{why}: {id} can only be deleted, with its boot disk")));
        }
    };
    Ok(api.execute(&call.set("InstanceId.1", &instance.id)).await?)
}
