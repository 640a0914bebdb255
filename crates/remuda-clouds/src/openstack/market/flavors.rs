//! Nova's flavors as offers.

use std::collections::BTreeMap;

use futures_util::{StreamExt, TryStreamExt, stream};
use remuda_core::driver::{CloudError, ErrorKind};
use remuda_core::market::Offer;
use remuda_driver_kit::listing::AT_ONCE;
use serde::Deserialize;

use super::gpus;
use crate::openstack::api::Api;
use crate::openstack::lookup::FLAVORS;
use crate::openstack::{OpenStack, wire};

type Specs = BTreeMap<String, String>;

#[derive(Deserialize)]
struct Flavor {
    id: String,
    name: String,
    vcpus: Option<u32>,
    ram: Option<u64>,
    #[serde(rename = "OS-FLV-DISABLED:disabled", default)]
    is_disabled: bool,
    /// Since Rocky (2018), and if the site's policy allows.
    extra_specs: Option<Specs>,
}

impl Flavor {
    /// Fetches the flavor's specs. They stay `None` if the site hides them.
    async fn with_specs(mut self, api: &Api) -> Result<Self, CloudError> {
        if self.extra_specs.is_none() {
            self.extra_specs = match api.send(&FLAVORS.get(&[&self.id, "os-extra_specs"])).await {
                Ok(reply) => Some(wire::under(reply, "extra_specs")?),
                Err(error) if matches!(error.kind, ErrorKind::Denied | ErrorKind::NotFound) => None,
                Err(error) => return Err(error),
            };
        }
        Ok(self)
    }

    fn offer(&self, name: &str) -> Offer {
        Offer {
            gpus: self
                .extra_specs
                .as_ref()
                .and_then(|specs| gpus::of_flavor(&self.name, self.ram.unwrap_or(0), specs)),
            cpus: self.vcpus,
            memory_mib: self.ram,
            unavailable: self.is_disabled.then(|| "the site has disabled it".to_owned()),
            ..Offer::named(name)
        }
    }
}

/// The flavors as offers, with a warning if the GPUs of some cannot be known.
pub async fn offers(cloud: &OpenStack) -> Result<(Vec<Offer>, Vec<String>), CloudError> {
    let mut listed: Vec<Flavor> = cloud.api.all(&FLAVORS.get(&["detail"]).in_latest()).await?;
    // Blazar makes these for the time of one lease.
    listed.retain(|flavor| !flavor.name.starts_with("reservation:"));
    let look_ups: Vec<_> = listed.into_iter().map(|flavor| flavor.with_specs(&cloud.api)).collect();
    let flavors: Vec<_> = stream::iter(look_ups).buffered(AT_ONCE).try_collect().await?;

    let offers = flavors.iter().map(|flavor| {
        let is_ambiguous = flavors.iter().any(|it| it.name == flavor.name && it.id != flavor.id);
        flavor.offer(if is_ambiguous { &flavor.id } else { &flavor.name })
    });
    let warning = flavors.iter().any(|flavor| flavor.extra_specs.is_none()).then(|| {
        "the site hides the extra specs of flavors, so their GPUs are unknown: state them in the \
         cloud's `types`"
            .to_owned()
    });
    Ok((offers.collect(), warning.into_iter().collect()))
}

pub async fn offer(cloud: &OpenStack, id: &str) -> Result<Offer, CloudError> {
    let listed: Vec<Flavor> = cloud.recently(&FLAVORS.get(&["detail"]).in_latest()).await?;
    let Some(flavor) = listed.into_iter().find(|flavor| flavor.id == id) else {
        return Ok(Offer::named(id));
    };
    Ok(flavor.with_specs(&cloud.api).await.map_err(CloudError::before_sending)?.offer(id))
}
