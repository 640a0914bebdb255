//! Classifies Azure's errors, which it nests, and gives one code for several meanings.

use std::time::Duration;

use bytes::Bytes;
use http::{Response, StatusCode};
use remuda_core::driver::{CloudError, ErrorKind};
use remuda_driver_kit::http::{excerpt, kind_by_status};
use serde_json::Value;

use super::item::{list_at, text_at};

/// A call that failed, with the outermost of Azure's codes if it gave any.
pub struct Failure {
    pub code: String,
    pub error: CloudError,
}

impl From<CloudError> for Failure {
    fn from(error: CloudError) -> Self {
        Self { code: String::new(), error }
    }
}

impl From<Failure> for CloudError {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

pub const NO_GROUP: &str = "ResourceGroupNotFound";
pub const UNREGISTERED: &str = "MissingSubscriptionRegistration";

const NOT_FOUND: &[&str] = &["ResourceNotFound", NO_GROUP, "ParentResourceNotFound", "NotFound"];
const CAPACITY: &[&str] = &[
    "AllocationFailed",
    "ZonalAllocationFailed",
    "OverconstrainedAllocationRequest",
    "OverconstrainedZonalAllocationRequest",
    "SkuNotAvailable",
    "AKSCapacityError",
    "AKSCapacityHeavyUsage",
    "VMSizeNotSupported",
    "AvailabilityZoneNotSupported",
    "AzureSpotIsNotSupportedForThisVMSize",
    "SpotPriceGreaterThanProvidedMaxPrice",
    "SubnetIsFull",
    "InsufficientSubnetSize",
    // Docker Hub's limit on pulls, which lasts for hours.
    "RegistryErrorResponse",
    // Container Instances' code for no capacity. With a 5xx status it means an outage instead.
    "ServiceUnavailable",
];
const QUOTA: &[&str] = &[
    "QuotaExceeded",
    "ErrCode_InsufficientVCPUQuota",
    "ContainerGroupQuotaReached",
    "ResourceGroupQuotaExceeded",
    "ResourceQuotaExceeded",
];
/// How the code ends for each of the limits on networking: addresses by SKU, networks, and so on.
const COUNT_LIMIT: &str = "countlimitreached";
const BUSY: &[&str] = &[
    "AnotherOperationInProgress",
    "AKSOperationPreempted",
    "AttachDiskWhileBeingDetached",
    "ConflictingConcurrentWriteNotAllowed",
    "ContainerGroupTransitioning",
    "EtagMismatch",
    "InUseNetworkSecurityGroupCannotBeDeleted",
    "InUseSubnetCannotBeDeleted",
    "InvalidResourceReference",
    "NetcfgSubnetRangesOverlap",
    "NicInUse",
    "NicReservedForAnotherVm",
    "OperationPreempted",
    "PublicIPAddressCannotBeDeleted",
    "PublicIPAddressInUse",
    "ReferencedResourceNotProvisioned",
    "ResourceGroupBeingDeleted",
    "RetryableError",
    "VirtualNetworkNotInSucceededState",
];
const DENIED: &[&str] = &[
    UNREGISTERED,
    "AuthorizationFailed",
    "LinkedAuthorizationFailed",
    "MissingRegistrationForLocation",
    "ReadOnlyDisabledSubscription",
    "RequestDisallowedByPolicy",
    "ScopeLocked",
    "SubscriptionNotFound",
    "SubscriptionNotRegistered",
];
/// Phrases that classify an error whose code is too vague.
const BY_WORDS: &[(&str, ErrorKind)] = &[
    ("quota", ErrorKind::Quota),
    ("lowprioritycores", ErrorKind::Quota),
    ("in progress", ErrorKind::Busy),
    ("in-progress", ErrorKind::Busy),
    ("cannot resize disk", ErrorKind::Invalid),
    ("is attached to", ErrorKind::Busy),
    ("already attached", ErrorKind::Busy),
    ("marked for deletion", ErrorKind::Busy),
    ("since deletion was issued", ErrorKind::Busy),
    ("is not allowed in your subscription", ErrorKind::Capacity),
    ("is not supported for this vm size", ErrorKind::Capacity),
    ("lower than the current spot price", ErrorKind::Capacity),
];
const VAGUE: &[&str] = &["OperationNotAllowed", "BadRequest", "Conflict", "ConflictingUserInput"];

/// Why a reply is not a success. `hide` takes our secrets out of a message that may echo the
/// request.
pub fn of_reply(reply: &Response<Bytes>, hide: impl Fn(&str) -> String) -> Failure {
    let status = reply.status();
    let body = serde_json::from_slice(reply.body()).unwrap_or_default();
    let said = statements(&body);
    let code = said.first().map(|(code, _)| (*code).to_owned()).unwrap_or_default();
    let kind = match status {
        StatusCode::TOO_MANY_REQUESTS => match wait_in_milliseconds(reply) {
            Some(wait) => ErrorKind::Throttled(Some(wait)),
            None => kind_by_status(reply),
        },
        StatusCode::PRECONDITION_FAILED => ErrorKind::Busy,
        StatusCode::NOT_FOUND if is_among(NOT_FOUND, &code) => ErrorKind::NotFound,
        // After a 5xx something may have been made, whatever the code says.
        _ if status.is_client_error() => classify(&said).unwrap_or_else(|| kind_by_status(reply)),
        _ => ErrorKind::Unknown,
    };
    let message = match said.is_empty() {
        true => format!("Azure answered {status}, with no error that can be read"),
        false => excerpt(&hide(&words(&said))),
    };
    Failure { code, error: CloudError::new(kind, message) }
}

/// Why a resource has failed, from an error that it shows. Another placement may do better.
pub fn of_resource(error: &Value) -> Option<CloudError> {
    let said = statements(error);
    let is_final = |kind: &ErrorKind| *kind != ErrorKind::Busy;
    let kind = classify(&said).filter(is_final).unwrap_or(ErrorKind::Capacity);
    (!said.is_empty()).then(|| CloudError::new(kind, excerpt(&words(&said))))
}

/// Each code with its message, outermost first.
fn statements(error: &Value) -> Vec<(&str, &str)> {
    let message = text_at(error, "/message").unwrap_or_default();
    let own = ["/code", "/subcode"].into_iter().filter_map(|field| text_at(error, field));
    let nested = error.get("error").into_iter().chain(list_at(error, "/details"));
    own.map(|code| (code, message)).chain(nested.flat_map(statements)).collect()
}

fn words(said: &[(&str, &str)]) -> String {
    let mut said = said.to_vec();
    said.dedup_by_key(|(_, message)| *message);
    said.iter().map(|(code, message)| format!("{code}: {message}")).collect::<Vec<_>>().join(" ")
}

fn classify(said: &[(&str, &str)]) -> Option<ErrorKind> {
    if said.iter().any(|(code, _)| code.to_lowercase().ends_with(COUNT_LIMIT)) {
        return Some(ErrorKind::Quota);
    }
    let tables = [
        (QUOTA, ErrorKind::Quota),
        (CAPACITY, ErrorKind::Capacity),
        (DENIED, ErrorKind::Denied),
        (BUSY, ErrorKind::Busy),
    ];
    let is_said = |codes| said.iter().any(|(code, _)| is_among(codes, code));
    let by_code = tables.into_iter().find(|(codes, _)| is_said(codes)).map(|(_, kind)| kind);
    by_code.or_else(|| {
        let mut vague = said.iter().filter(|(code, _)| is_among(VAGUE, code));
        vague.find_map(|(_, message)| {
            let message = message.to_lowercase();
            BY_WORDS.iter().find(|(words, _)| message.contains(words)).map(|(_, kind)| *kind)
        })
    })
}

fn is_among(codes: &[&str], code: &str) -> bool {
    codes.iter().any(|known| known.eq_ignore_ascii_case(code))
}

fn wait_in_milliseconds(reply: &Response<Bytes>) -> Option<Duration> {
    let read = |name| reply.headers().get(name)?.to_str().ok()?.trim().parse().ok();
    ["retry-after-ms", "x-ms-retry-after-ms"].into_iter().find_map(read).map(Duration::from_millis)
}
