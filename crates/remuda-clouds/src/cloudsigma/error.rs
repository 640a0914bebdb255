//! Sorts CloudSigma's failures. Only their messages are quoted: other bodies hold secrets.

use bytes::Bytes;
use http::{Response, StatusCode};
use remuda_core::driver::{CloudError, ErrorKind};
use remuda_driver_kit::http::kind_by_status;
use serde::Deserialize;

const WRONG_STATE: &[&str] = &["in state", "in status", "mounted", "in use"];
const NO_CAPACITY: &[&str] =
    &["capacity", "not enough", "no available", "insufficient", "allocate"];

pub struct Failure {
    pub error: CloudError,
    /// A 503 in the API's own format that is not a clash: the manual's "no capacity". It may also
    /// be a fault, so the kind says `Capacity` only if the words do.
    pub is_unavailable: bool,
}

impl From<CloudError> for Failure {
    fn from(error: CloudError) -> Self {
        Self { error, is_unavailable: false }
    }
}

impl From<Failure> for CloudError {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

#[derive(Deserialize)]
struct ApiError {
    error_type: String,
    error_message: Option<String>,
    error_point: Option<String>,
}

impl ApiError {
    fn words(&self) -> String {
        let message = self.error_message.as_deref().unwrap_or(&self.error_type);
        match &self.error_point {
            Some(point) => format!("{point}: {message}"),
            None => message.to_owned(),
        }
    }
}

pub fn sort(reply: &Response<Bytes>, quote: impl Fn(&str) -> String) -> Failure {
    let status = reply.status();
    let api_errors: Vec<ApiError> = serde_json::from_slice(reply.body()).unwrap_or_default();
    let Some(first) = api_errors.first() else {
        let kind = match status {
            StatusCode::PAYMENT_REQUIRED => ErrorKind::Quota,
            _ => kind_by_status(reply),
        };
        return CloudError::new(kind, format!("CloudSigma answered {status}")).into();
    };
    let words = api_errors.iter().map(ApiError::words).collect::<Vec<_>>().join("; ");
    let lower_case = words.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower_case.contains(phrase));
    let kind = match (status.as_u16(), first.error_type.as_str()) {
        (401 | 429, _) => kind_by_status(reply),
        (402, _) | (400..500, "billing" | "payment") => ErrorKind::Quota,
        (503, _) if says(NO_CAPACITY) => ErrorKind::Capacity,
        (400..500 | 503, "concurrency") => ErrorKind::Busy,
        (404, "notexist") => ErrorKind::NotFound,
        (403, _) if says(WRONG_STATE) => ErrorKind::Busy,
        _ => kind_by_status(reply),
    };
    let message = format!("{} ({})", quote(&words), status.as_u16());
    let is_unavailable = status == StatusCode::SERVICE_UNAVAILABLE && kind != ErrorKind::Busy;
    Failure { error: CloudError::new(kind, message), is_unavailable }
}

/// For a create, where what is missing is something that the user named.
pub fn of_create(failure: Failure) -> CloudError {
    match failure.error {
        error if error.kind == ErrorKind::NotFound => {
            CloudError { kind: ErrorKind::Invalid, ..error }
        }
        error => error,
    }
}
