//! Request bodies, with limits on size and time. Their `Content-Type` is ignored.

use std::time::Duration;

use axum::body::{Bytes, HttpBody};
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use remuda_core::spec::layers::MAX_BYTES;
use serde::de::DeserializeOwned;

use super::wire::Problem;

const TIMEOUT: Duration = Duration::from_secs(20);

pub struct Raw(pub Bytes);

pub struct Parsed<T>(pub T);

impl<S: Sync> FromRequest<S> for Raw {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let too_large = || {
            Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "the body is over the limit of 4 MiB")
                .hint("have `setup` download large data instead")
        };
        let body = request.into_body();
        if body.size_hint().lower() > MAX_BYTES as u64 {
            return Err(too_large());
        }
        match tokio::time::timeout(TIMEOUT, Limited::new(body, MAX_BYTES).collect()).await {
            Ok(Ok(body)) => Ok(Self(body.to_bytes())),
            Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
            Ok(Err(_)) => Err(Problem::new(StatusCode::BAD_REQUEST, "the body broke off")),
            Err(_) => {
                let cause = format!("the body did not arrive within {} s", TIMEOUT.as_secs());
                Err(Problem::new(StatusCode::REQUEST_TIMEOUT, cause))
            }
        }
    }
}

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for Parsed<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let Raw(bytes) = Raw::from_request(request, state).await?;
        let object = serde_json::from_slice(&bytes).map_err(|error| match error.is_data() {
            // serde's own message would quote the body.
            true => Problem::new(StatusCode::BAD_REQUEST, "the body is not a JSON object"),
            false => {
                Problem::new(StatusCode::BAD_REQUEST, format!("the body is not JSON: {error}"))
            }
        })?;
        Ok(Self(remuda_core::spec::decode(&object)?))
    }
}
