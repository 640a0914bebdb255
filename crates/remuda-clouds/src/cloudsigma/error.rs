//! Classifies CloudSigma's failures.

use bytes::Bytes;
use http::{Response, StatusCode};
use remuda_core::driver::ErrorKind::{Busy, Capacity, Invalid, NotFound, Quota, Unknown};
use remuda_driver_kit::prelude::*;
use remuda_driver_kit::rest::{Failure, Rule};

const NO_CAPACITY: &[&str] =
    &["capacity", "not enough", "no available", "insufficient", "allocate"];

pub const RULES: &[Rule] = &[
    when("401 429"),
    when("402").then(Quota),
    when("4xx").code(&["billing", "payment"]).then(Quota),
    // No read needs capacity, so this is a fault that may pass.
    when("503").says(NO_CAPACITY).on_reads().then(Unknown),
    when("503").says(NO_CAPACITY).then(Capacity),
    when("4xx 503").code(&["concurrency"]).then(Busy),
    when("404").code(&["notexist"]).then(NotFound),
    when("403").says(&["in state", "in status", "mounted", "in use"]).then(Busy),
];

#[derive(Deserialize)]
struct Entry {
    error_type: String,
    error_message: Option<String>,
    error_point: Option<String>,
}

impl Entry {
    fn words(&self) -> String {
        let message = self.error_message.as_deref().unwrap_or(&self.error_type);
        match &self.error_point {
            Some(point) => format!("{point}: {message}"),
            None => message.to_owned(),
        }
    }
}

pub fn read(reply: &Response<Bytes>) -> Option<ApiError> {
    let entries: Vec<Entry> = serde_json::from_slice(reply.body()).unwrap_or_default();
    let Some(first) = entries.first() else {
        let unpaid =
            || ApiError { code: String::new(), message: "CloudSigma requires payment".to_owned() };
        return (reply.status() == StatusCode::PAYMENT_REQUIRED).then(unpaid);
    };
    let message = entries.iter().map(Entry::words).collect::<Vec<_>>().join("; ");
    Some(ApiError { code: first.error_type.clone(), message })
}

/// A 503 in the API's own format that is not a clash: the manual's "no capacity". It may also be a
/// fault, so its kind is `Capacity` only if the words say so.
pub fn is_unavailable(failure: &Failure) -> bool {
    failure.status == Some(503) && failure.error.kind != Busy
}

/// Classifies a failed create, where `NotFound` is about something that the user named.
pub fn of_create(failure: Failure) -> CloudError {
    recast(NotFound, Invalid)(failure.error)
}
