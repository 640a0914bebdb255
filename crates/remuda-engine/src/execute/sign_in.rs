//! Tries the ways to sign in to a cloud, until one reaches the fleet's account.

use std::sync::Arc;

use remuda_core::driver::{CloudError, Driver, ErrorKind};

use super::perform::bounded;
use crate::apply::{SignInRequest, SignedIn};

/// Signs in. If no driver reaches the account, the result is the first one's, unless another's
/// error is temporary.
pub async fn sign_in(request: SignInRequest) -> Result<SignedIn, CloudError> {
    let SignInRequest { rerouted, first, others, account } = request;
    let is_right = |result: &Result<SignedIn, CloudError>| {
        result.as_ref().is_ok_and(|(_, reached)| account.as_ref().is_none_or(|it| it == reached))
    };
    if let Some((driver, kind, query)) = rerouted {
        let result = try_one(Arc::clone(&driver)).await;
        if is_right(&result)
            && let Ok(listed) = bounded(driver.list(kind, &query)).await
            && listed.iter().any(|resource| query.expected.contains(&resource.id))
        {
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

async fn try_one(driver: Arc<dyn Driver>) -> Result<SignedIn, CloudError> {
    let reached = bounded(driver.account()).await?;
    Ok((driver, reached))
}

fn is_temporary(result: &Result<SignedIn, CloudError>) -> bool {
    use ErrorKind::{Busy, Throttled, Unknown, Unreachable};
    result.as_ref().is_err_and(|it| matches!(it.kind, Busy | Throttled(_) | Unknown | Unreachable))
}
