//! Classifies CloudSigma's failures.

use bytes::Bytes;
use http::{Response, StatusCode};
use remuda_core::driver::ErrorKind::{Balance, Busy, Capacity, Invalid, NotFound, Quota, Unknown};
use remuda_driver_kit::prelude::*;
use remuda_driver_kit::rest::{Failure, Rule};

const NO_CAPACITY: &[&str] =
    &["capacity", "not enough", "no available", "insufficient", "allocate"];

pub const ADD_FUNDS: &str = "add funds: a start needs enough for five days at burst prices";
pub const TRY_ELSEWHERE: &str = "try later, or add a smaller server or another location to `from`";

pub const RULES: &[Rule] = &[
    when("401")
        .hint("check the e-mail address, the password and `region`: an account is of one location"),
    when("429"),
    when("402").then(Balance).hint(ADD_FUNDS),
    when("4xx")
        .code(&["billing", "payment"])
        .then(Quota)
        .hint("see the balance and the subscriptions in CloudSigma's console"),
    // No read needs capacity, so this is a fault that may pass.
    when("503").says(NO_CAPACITY).on_reads().then(Unknown),
    when("503").says(NO_CAPACITY).then(Capacity),
    when("4xx 503").code(&["concurrency"]).then(Busy),
    when("404").code(&["notexist"]).then(NotFound),
    when("403").says(&["in state", "in status", "mounted", "in use"]).then(Busy),
    when("400 403")
        .says(&["backfill", "is_grey"])
        .about(Concern::Spot)
        .hint("ask CloudSigma to allow backfilling, or remove `spot`"),
    // A message starts with the field that it is about.
    when("400 403")
        .says(&["gpus: ", "cpu: ", "smp: ", "mem: "])
        .about(Concern::Type)
        .hint("choose a size and a GPU that `remuda offers` shows"),
    when("403").hint("ask CloudSigma's support to allow it for the account"),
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
        let message = match reply.status() {
            StatusCode::UNAUTHORIZED => "CloudSigma refused the credentials",
            StatusCode::PAYMENT_REQUIRED => "CloudSigma requires payment",
            _ => return None,
        };
        return Some(ApiError { code: String::new(), message: message.to_owned() });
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
    let error = failure.error;
    match error.kind {
        NotFound => recast(NotFound, Invalid)(error)
            .hint("check the UUIDs in `image`, `key_pairs` and `nics`: each is of one location"),
        Capacity => error.hint(TRY_ELSEWHERE),
        _ => error,
    }
}
