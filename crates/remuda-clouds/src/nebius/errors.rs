//! Nebius's refusals: a gRPC status, in a reply or in an operation that has ended.

use remuda_core::driver::ErrorKind::{Balance, Busy, Capacity, Exists, NotFound, Quota};
use remuda_driver_kit::prelude::*;
use remuda_driver_kit::rest::{Failure, Rule};

const NO_CAPACITY: &str = "notEnoughResources";
const OVER_QUOTA: &str = "quotaFailure";
const TOO_MANY: &str = "tooManyRequests";
const BAD_REQUEST: &str = "badRequest";
const TRY_LATER: &str = "try later, or add a placement with another `type` or `zone`";
const RAISE_QUOTA: &str =
    "delete some, stopped machines included, or raise the quota in the web console";

/// The codes are gRPC's. Its 8, which comes as 429, stands for capacity, quota and throttling alike.
pub const TABLE: &[Rule] = &[
    when("404").code(&["5"]).then(NotFound),
    when("401").hint("an IAM token lasts 12 hours: get another, or use a service account"),
    when("4xx").code(&[NO_CAPACITY]).then(Capacity).hint(TRY_LATER),
    when("4xx").code(&[OVER_QUOTA]).then(Quota).hint(RAISE_QUOTA),
    when("429").code(&[TOO_MANY]),
    when("429").on_reads(),
    when("429").says(&["too many requests", "rate limit"]),
    when("4xx").says(&["not enough resources"]).then(Capacity).hint(TRY_LATER),
    when("429").then(Quota).hint(RAISE_QUOTA),
    when("400 403")
        .says(&["is suspended", "insufficient funds", "negative balance"])
        .then(Balance)
        .hint("see Billing in the web console"),
    when("403").hint("the account needs the `editor` role in the project"),
    when("409").code(&["6"]).then(Exists),
    when("4xx").code(&["9", "10"]).then(Busy),
];

/// Reads a status. A detail that tells the meanings of 8 apart takes the place of the code.
pub fn read(status: &Value) -> Option<ApiError> {
    let code = status["code"].as_u64()?.to_string();
    let message = status["message"].as_str().unwrap_or("Nebius gave no reason").to_owned();
    let mut details = status["details"].as_array().into_iter().flatten();
    let telling = details.find_map(|detail| {
        let mut names = [NO_CAPACITY, OVER_QUOTA, TOO_MANY, BAD_REQUEST].into_iter();
        names.find_map(|name| Some((name, detail.get(name)?)))
    });
    let Some((name, detail)) = telling else { return Some(ApiError { code, message }) };
    let violations = detail["violations"].as_array().into_iter().flatten();
    let words = violations.flat_map(|it| [&it["quota"], &it["field"], &it["message"]]);
    let words = words.filter_map(Value::as_str);
    let message = words.fold(message, |all, more| match all.contains(more) {
        true => all,
        false => format!("{all}: {more}"),
    });
    Some(ApiError { code: if name == BAD_REQUEST { code } else { name.to_owned() }, message })
}

/// The failure that an operation has ended in, classified as the same refusal in a reply would be.
pub fn of_operation(rest: &Rest, operation: &Value, secrets: &[&str]) -> Option<Failure> {
    let status = &operation["status"];
    let mut reply = http::Response::new(status.to_string().into());
    *reply.status_mut() = match status["code"].as_u64().filter(|code| *code != 0)? {
        3 | 9 | 11 => http::StatusCode::BAD_REQUEST,
        7 => http::StatusCode::FORBIDDEN,
        8 => http::StatusCode::TOO_MANY_REQUESTS,
        10 => http::StatusCode::CONFLICT,
        _ => http::StatusCode::INTERNAL_SERVER_ERROR,
    };
    Some(rest.failure(&Method::POST, &reply, secrets))
}

/// The refusal of a create. What it lacks is something that the user named, and a failed
/// precondition is worth a wait only if it is about another resource's state.
pub fn of_create(Failure { error, status }: Failure) -> CloudError {
    let passes =
        says(&error.message, &["attached", "assigned", "in use", "not ready", "operation"]);
    match error.kind {
        NotFound => invalid(error.message),
        Busy if status == Some(400) && !passes => invalid(error.message),
        _ => error,
    }
}

/// The refusal of a call that gives something back. No quota limits that, so its 429 is throttling.
pub fn of_release(error: CloudError) -> CloudError {
    recast(Quota, ErrorKind::Throttled(None))(error)
}
