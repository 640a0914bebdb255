//! Tries the ways to sign in to a cloud, until one reaches the fleet's account.

use std::sync::Arc;

use remuda_core::driver::{CloudError, Driver, ErrorKind, ListQuery, Resource, replaced_key};

use super::perform::bounded;
use crate::apply::{SignInRequest, SignedIn};

/// Signs in. If no driver reaches the account, the result is the first one's, unless another's
/// error is temporary.
pub async fn sign_in(request: SignInRequest) -> Result<SignedIn, CloudError> {
    let SignInRequest { rerouted, first, others, account, recorded } = request;
    let is_right = |result: &Result<SignedIn, CloudError>| {
        result.as_ref().is_ok_and(|it| {
            it.is_renamed || account.as_ref().is_none_or(|ours| *ours == it.account)
        })
    };
    let try_one = async |driver: Arc<dyn Driver>| {
        let reached = bounded(driver.account()).await?;
        let is_another_key =
            account.as_ref().is_some_and(|ours| replaced_key(ours, &reached).is_some());
        let is_renamed = is_another_key && lists_any(&*driver, &recorded).await?;
        Ok(SignedIn { driver, account: reached, is_renamed })
    };
    if let Some(driver) = rerouted.filter(|_| !recorded.is_empty()) {
        let result = try_one(Arc::clone(&driver)).await;
        if is_right(&result) && lists_any(&*driver, &recorded[..1]).await == Ok(true) {
            return result;
        }
    }
    let mut best = try_one(first).await;
    for driver in others {
        if is_right(&best) {
            break;
        }
        let result = try_one(driver).await;
        if is_right(&result) || (is_temporary(&result) && !is_temporary(&best)) {
            best = result;
        }
    }
    best
}

/// Whether a driver shows any of the resources that the queries expect.
async fn lists_any(driver: &dyn Driver, queries: &[(&str, ListQuery)]) -> Result<bool, CloudError> {
    for (kind, query) in queries {
        let listed = bounded(driver.list(kind, query)).await?;
        let is_ours = |it: &Resource| query.expected.contains(&it.id);
        if listed.iter().any(is_ours) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn is_temporary(result: &Result<SignedIn, CloudError>) -> bool {
    use ErrorKind::{Busy, Throttled, Unknown, Unreachable};
    result.as_ref().is_err_and(|it| matches!(it.kind, Busy | Throttled(_) | Unknown | Unreachable))
}
