//! The zone of a new instance. Google chooses none by itself.

use std::collections::BTreeMap;

use remuda_driver_kit::listing::existing;
use remuda_driver_kit::prelude::*;
use tokio::sync::Mutex;

use super::Gcp;
use super::api::{Api, name_in};
use super::instance::INSTANCES;
use super::launch::Launch;
use super::machine_type::{ACCELERATORS, MachineType, TYPES};
use super::operation::{self, Operation};

/// The zones that sell each type that has been asked for.
#[derive(Default)]
pub struct Sellers(Mutex<BTreeMap<MachineType, Vec<String>>>);

impl Sellers {
    /// At least one zone, in the order of their names.
    pub async fn of(&self, api: &Api, wanted: &MachineType) -> Result<Vec<String>> {
        let mut known = self.0.lock().await;
        if let Some(zones) = known.get(wanted) {
            return Ok(zones.clone());
        }
        let sells = |zone: String| async move {
            let gpus = wanted.accelerator().map(|(name, _)| (ACCELERATORS, name));
            for (sort, name) in [(TYPES, wanted.name.clone())].into_iter().chain(gpus) {
                if api.find(sort, &format!("{zone}/{name}")).await?.is_none() {
                    return Ok(None);
                }
            }
            Ok(Some(zone))
        };
        let zones = existing(api.zones().await?.into_iter().map(sells).collect()).await?;
        if zones.is_empty() {
            return Err(invalid(format!("no zone of {} has {wanted}", api.region))
                .hint("`remuda offers` shows the types")
                .about(Concern::Type));
        }
        known.insert(wanted.clone(), zones.clone());
        Ok(zones)
    }
}

/// Fails unless a placement's zone is one that listings cover.
pub async fn check(api: &Api, zone: &str) -> Result<()> {
    let zones = api.zones().await?;
    if zones.iter().any(|it| it == zone) {
        return Ok(());
    }
    Err(invalid(format!("{zone} is not a zone of {}", api.region))
        .hint(format!("choose among {}", zones.join(", "))))
}

/// The zone for the instance of this name.
pub async fn choose(cloud: &Gcp, launch: &Launch, request: &Create, name: &str) -> Result<String> {
    let api = &cloud.api;
    let mut asked = launch.zone.as_ref().or(request.zone.as_ref());
    // The node's volumes, and the network of its fabric, serve only one zone.
    for input in request.inputs.values() {
        let Some(zone) = &input.zone else { continue };
        let other = *asked.get_or_insert(zone);
        if other != zone {
            let message = format!("the node needs {}, which is not in {other}", input.id);
            return Err(CloudError::new(ErrorKind::Capacity, message));
        }
    }
    if let Some(zone) = asked {
        return check(api, zone).await.map(|()| zone.clone());
    }
    let mut zones = cloud.zones.of(api, &launch.machine_type).await?;
    if let Some(preferred) = request.preferred_zone.as_ref().filter(|it| zones.contains(*it)) {
        return Ok(preferred.clone());
    }
    // A compact pool cannot be spread over zones.
    if zones.len() == 1 || launch.parts.policy.is_some() {
        return Ok(zones.swap_remove(0));
    }
    // A repeat must go where the request went, or it would make a second instance.
    let stem = name.rsplitn(3, '-').last().unwrap_or(name);
    let rank = |zone: String| async move {
        let is_new = operation::last(api, INSTANCES, &format!("{zone}/{name}")).await?.is_none();
        Ok([(is_new, last_shortage(api, &zone, stem).await?, zone)])
    };
    let ranks = existing(zones.into_iter().map(rank).collect()).await?;
    ranks.into_iter().min().map(|(.., zone)| zone).ok_or_else(|| invalid("there is no zone"))
}

/// When a zone lately had no room for an instance whose name starts so.
async fn last_shortage(api: &Api, zone: &str, stem: &str) -> Result<Option<jiff::Timestamp>> {
    let newest = [("orderBy", "creationTimestamp desc"), ("maxResults", "100")];
    let page = api.rest.get(&api.beside(INSTANCES, zone, &["operations"]), &newest).await?;
    let all: Option<Vec<Operation>> = api.rest.field(&page, "items")?;
    let shortages = all.into_iter().flatten().filter(|it| {
        name_in(it.target()).starts_with(stem)
            && it.failure(api, &[]).is_some_and(|why| why.kind == ErrorKind::Capacity)
    });
    Ok(shortages.filter_map(|it| it.began()).max())
}
