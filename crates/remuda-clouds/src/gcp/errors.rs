//! Google's refusals, in a reply or in an operation that has ended.

use remuda_core::driver::ErrorKind::{Balance, Busy, Capacity, Exists, NotFound, Quota, Throttled};
use remuda_driver_kit::prelude::*;
use remuda_driver_kit::rest::Rule;

const NO_CAPACITY: &[&str] = &[
    "ZONE_RESOURCE_POOL_EXHAUSTED",
    "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS",
    "insufficientCapacity",
];
const OVER_QUOTA: &[&str] = &["QUOTA_EXCEEDED", "quotaExceeded"];
const TOO_FAST: &[&str] = &[
    "rateLimitExceeded",
    "userRateLimitExceeded",
    "RATE_LIMIT_EXCEEDED",
    "RESOURCE_OPERATION_RATE_EXCEEDED",
];
const NOT_YET: &[&str] = &[
    "resourceNotReady",
    "RESOURCE_NOT_READY",
    "resourceInUseByAnotherResource",
    "RESOURCE_IN_USE_BY_ANOTHER_RESOURCE",
];
const UNPAID: &[&str] = &[
    "requires billing to be enabled",
    "billing must be enabled",
    "has billing disabled",
    "billing account",
];
const TRY_LATER: &str = "try later, or add a placement with another `zone` or `type`";
const RAISE_QUOTA: &str = "ask for more at https://console.cloud.google.com/iam-admin/quotas";
const ENABLE_BILLING: &str =
    "give the project an open billing account at https://console.cloud.google.com/billing";

/// A reply's `reason` is in camel case, and an operation's `code` in upper case.
pub const TABLE: &[Rule] = &[
    when("404").code(&["notFound", "RESOURCE_NOT_FOUND"]).then(NotFound),
    when("401").hint("sign in again; a token in a variable lasts an hour"),
    when("403 429").code(TOO_FAST).then(Throttled(None)),
    when("4xx 503").code(NO_CAPACITY).then(Capacity).hint(TRY_LATER),
    when("400").says(&["preempted"]).then(Capacity).hint(TRY_LATER),
    // The quotas that only some types count against.
    when("4xx")
        .code(OVER_QUOTA)
        .says(&["gpus", "cpus", "local_ssd"])
        .then(Quota)
        .about(Concern::Machine)
        .hint(RAISE_QUOTA),
    when("4xx").code(OVER_QUOTA).then(Quota).hint(RAISE_QUOTA),
    when("400 403").code(&["BILLING_DISABLED"]).then(Balance).hint(ENABLE_BILLING),
    when("400 403").says(UNPAID).then(Balance).hint(ENABLE_BILLING),
    when("403").code(&["accessNotConfigured", "SERVICE_DISABLED"]),
    when("403").says(&["permission"]).hint("the account needs the role roles/compute.admin"),
    when("409").code(&["alreadyExists", "RESOURCE_ALREADY_EXISTS"]).then(Exists),
    when("4xx").code(NOT_YET).then(Busy),
    when("400").says(&["already in-use", "already being used"]).then(Busy),
    // Somebody has changed the resource since its fingerprint was read.
    when("412").then(Busy),
];

pub fn read(body: &Value) -> Option<ApiError> {
    let error = &body["error"];
    let mut details = error["details"].as_array().into_iter().flatten();
    let detailed = details.find_map(|detail| detail["reason"].as_str());
    // Disabled billing comes with an older reason that says only `forbidden`.
    let telling = detailed.filter(|reason| *reason == "BILLING_DISABLED");
    let code = telling.or(error["errors"][0]["reason"].as_str()).or(detailed).unwrap_or_default();
    Some(ApiError { code: code.to_owned(), message: error["message"].as_str()?.to_owned() })
}

/// What a create does not find is something that the user named.
pub fn of_create(error: CloudError) -> CloudError {
    recast(NotFound, ErrorKind::Invalid)(error)
}
