//! Classifies the platform's failures, which can come with any status, 200 included.

use bytes::Bytes;
use http::Response;
use remuda_core::driver::ErrorKind::{Balance, Busy, Capacity, Denied, Invalid, NotFound, Quota};
use remuda_driver_kit::rest::{ApiError, Rule, when};

use super::xml::Element;

/// The root of a reply that reports a failure.
pub const ROOT: &str = "errors";

const SIGN_IN: &str = "check the e-mail address, the password and `endpoint`";
const ASK_FOR_RIGHTS: &str = "ask the platform's administrator for rights to the deployment";
const ADD_CREDIT: &str = "add credit, or ask the platform's administrator to raise the limit";

pub const RULES: &[Rule] = &[
    when("xxx").code(&["authentication"]).then(Denied).hint(SIGN_IN),
    when("xxx").code(&["missing rights"]).then(Denied).hint(ASK_FOR_RIGHTS),
    when("xxx").code(&["wrong status"]).then(Busy),
    // A broker that fails may have asked its own cloud already, whatever it says.
    when("408 429 5xx"),
    when("401").hint(SIGN_IN),
    when("404").then(NotFound),
    when("402").then(Balance).hint(ADD_CREDIT),
    when("xxx").says(&["quota", "limit exceeded", "budget"]).then(Quota).hint(ADD_CREDIT),
    when("xxx").says(&["credit", "balance", "funds"]).then(Balance).hint(ADD_CREDIT),
    when("xxx")
        .says(&["capacity", "no free", "no available"])
        .then(Capacity)
        .hint("try later, or add a placement with another `type` or deployment"),
    when("403").hint(ASK_FOR_RIGHTS),
    when("2xx").then(Invalid),
];

pub fn read(reply: &Response<Bytes>) -> Option<ApiError> {
    let Some(errors) = Element::parse(reply.body()).filter(|root| root.name == ROOT) else {
        // A refusal of HTTP Basic comes as plain text.
        let message = "CloudBroker refused the credentials".to_owned();
        return (reply.status() == 401).then_some(ApiError { code: String::new(), message });
    };
    let code = errors.field("type");
    let mut words: Vec<_> = errors.all("error").map(|error| error.text.as_str()).collect();
    words.extend(code.filter(|_| words.is_empty()));
    Some(ApiError { code: code.unwrap_or_default().to_owned(), message: words.join("; ") })
}
