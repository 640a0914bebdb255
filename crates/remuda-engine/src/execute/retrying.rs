//! Single calls outside a run, repeated a few times if they fail.

use remuda_core::Clock;
use remuda_core::driver::{CloudError, Driver};

use super::perform::bounded;
use crate::model::Retry;

/// Tries a cloud's credentials, and returns the name of the account that they reach.
pub async fn account_of(driver: &dyn Driver, clock: &Clock) -> Result<String, CloudError> {
    with_retries(driver, clock, || driver.account()).await
}

/// Makes a call that is safe to repeat, a few times if need be.
pub async fn with_retries<T, F: Future<Output = Result<T, CloudError>>>(
    driver: &dyn Driver,
    clock: &Clock,
    call: impl Fn() -> F,
) -> Result<T, CloudError> {
    let mut retry = Retry::default();
    loop {
        let error = match bounded(call()).await {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        let now = clock.now();
        if !retry.fail(&error, now, driver.capabilities().poll, 0.0)
            || retry.has_had_several_faults()
        {
            return Err(error);
        }
        tokio::time::sleep(retry.not_before - now).await;
    }
}
