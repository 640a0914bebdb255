//! Classifies the platform's failures, which can come with any status, 200 included.

use bytes::Bytes;
use http::Response;
use remuda_core::driver::ErrorKind::{Busy, Capacity, Denied, Invalid, NotFound, Quota};
use remuda_driver_kit::rest::{ApiError, Rule, when};

use super::xml::Element;

/// The root of a reply that reports a failure.
pub const ROOT: &str = "errors";

pub const RULES: &[Rule] = &[
    when("xxx").code(&["authentication", "missing rights"]).then(Denied),
    when("xxx").code(&["wrong status"]).then(Busy),
    // A broker that fails may have asked its own cloud already, whatever it says.
    when("408 429 5xx"),
    when("404").then(NotFound),
    when("402").then(Quota),
    when("xxx")
        .says(&["quota", "limit exceeded", "credit", "balance", "budget", "funds"])
        .then(Quota),
    when("xxx").says(&["capacity", "no free", "no available"]).then(Capacity),
    when("2xx").then(Invalid),
];

pub fn read(reply: &Response<Bytes>) -> Option<ApiError> {
    let errors = Element::parse(reply.body()).filter(|root| root.name == ROOT)?;
    let code = errors.field("type");
    let mut words: Vec<_> = errors.all("error").map(|error| error.text.as_str()).collect();
    words.extend(code.filter(|_| words.is_empty()));
    Some(ApiError { code: code.unwrap_or_default().to_owned(), message: words.join("; ") })
}
