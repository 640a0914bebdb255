//! A cloud's catalogue, from the cache or from the cloud.

use std::time::Duration;

use futures_util::future::BoxFuture;
use remuda_core::Timestamp;
use remuda_core::driver::{CloudError, Driver, ErrorKind};
use remuda_core::market::Catalogue;
use remuda_core::spec::{Cloud, Placement};
use remuda_core::state::Hardware;

use super::Runtime;
use super::perform::bounded;
use super::retrying::{account_of, with_retries};
use crate::market::hardware_in;

/// The longest that an incomplete catalogue is cached.
const INCOMPLETE_FOR: Duration = Duration::from_secs(5 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    Cached,
    Refreshed,
}

/// What a cloud sells, with the user's corrections. `None` for a kind that has no offers.
pub fn catalogue_of<'a>(
    cloud: &'a Cloud,
    runtime: &'a Runtime,
    freshness: Freshness,
) -> BoxFuture<'a, Result<Option<Catalogue>, CloudError>> {
    Box::pin(async move {
        let opened = runtime.connector.open(cloud);
        let driver = &*opened.map_err(|e| CloudError::new(ErrorKind::Invalid, e.to_string()))?;
        let Some(market) = driver.market() else { return Ok(None) };
        let account = match account_of(driver, &runtime.clock).await {
            Err(error) if error.kind == ErrorKind::Denied && market.is_public() => String::new(),
            account => account?,
        };
        let fetch = || fetch(driver, cloud, &account, runtime, freshness);
        with_retries(driver, &runtime.clock, fetch).await.map(Some)
    })
}

pub async fn fetch(
    driver: &dyn Driver,
    cloud: &Cloud,
    account: &str,
    Runtime { connector, clock, .. }: &Runtime,
    freshness: Freshness,
) -> Result<Catalogue, CloudError> {
    let Some(market) = driver.market() else { return Ok(Catalogue::default()) };
    let (now, lifetime) = (clock.now(), market.catalogue_lifetime());
    let cached =
        (freshness == Freshness::Cached).then(|| connector.cached_catalogue(cloud, account));
    let mut catalogue = match cached.flatten().filter(|it| is_fresh(it, lifetime, now)) {
        Some(cached) => cached,
        None => {
            let catalogue = Catalogue { fetched: now, ..bounded(market.catalogue()).await? };
            connector.cache_catalogue(cloud, account, &catalogue);
            catalogue
        }
    };
    catalogue.offers.iter_mut().for_each(|offer| cloud.correct(offer));
    Ok(catalogue)
}

fn is_fresh(cached: &Catalogue, lifetime: Duration, now: Timestamp) -> bool {
    let lifetime = if cached.warnings.is_empty() { lifetime } else { lifetime.min(INCOMPLETE_FOR) };
    (cached.fetched..cached.fetched + lifetime).contains(&now)
}

/// Looks up a type's hardware by the cheapest means: the driver's own lookup, a cached catalogue of
/// any age, or a new one.
pub async fn describe_type(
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_catalogue_lasts_as_long_as_its_driver_says_and_an_incomplete_one_five_minutes_at_most() {
        let minutes = |count: u64| Duration::from_secs(count * 60);
        for (lifetime, warnings, age, expected) in [
            (60, 0, 59, true),
            (60, 0, 60, false),
            (60, 1, 4, true),
            (60, 1, 5, false),
            (1, 1, 2, false),
        ] {
            let cached =
                Catalogue { warnings: vec![String::new(); warnings], ..Catalogue::default() };
            let now = cached.fetched + minutes(age);
            assert_eq!(is_fresh(&cached, minutes(lifetime), now), expected, "{lifetime} {age}");
        }
    }
}
