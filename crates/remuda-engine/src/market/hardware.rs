//! The GPUs of a type that a placement names.

use remuda_core::driver::{CloudError, Driver, Market};
use remuda_core::market::Catalogue;
use remuda_core::spec::{Cloud, Placement};
use remuda_core::state::Hardware;

use super::{Freshness, fetch};
use crate::execute::bounded;
use crate::session::Runtime;

/// By the cheapest means: the driver's own, a cached catalogue of any age, or a new one.
pub async fn describe(
    driver: &dyn Driver,
    cloud: &Cloud,
    account: &str,
    placement: &Placement,
    runtime: &Runtime,
) -> Result<Hardware, CloudError> {
    let Some(market) = driver.market() else { return Ok(Hardware::default()) };
    if let Some(name) = market.named(placement)
        && let Some(offer) = bounded(market.describe(name)).await?
    {
        return Ok(Hardware { gpus: offer.gpus });
    }
    let cached = runtime.connector.cached_catalogue(cloud, account);
    if let Some(hardware) = cached.and_then(|cached| hardware_in(&cached, market, placement)) {
        return Ok(hardware);
    }
    let catalogue = fetch(driver, cloud, account, runtime, Freshness::Cached).await?;
    Ok(hardware_in(&catalogue, market, placement).unwrap_or_default())
}

pub fn hardware_in(
    catalogue: &Catalogue,
    market: &dyn Market,
    placement: &Placement,
) -> Option<Hardware> {
    let listed = || {
        let name = market.named(placement)?;
        catalogue.offers.iter().find(|offer| offer.name.eq_ignore_ascii_case(name)).cloned()
    };
    let offer = market.made_to_measure(placement, catalogue).or_else(listed)?;
    Some(Hardware { gpus: offer.gpus })
}
