//! Sorts DigitalOcean's failures. Most come as 422, and only their words tell them apart.

use bytes::Bytes;
use http::Response;
use remuda_core::driver::{CloudError, ErrorKind};
use remuda_driver_kit::errors::recast;
use remuda_driver_kit::http::{excerpt, kind_by_status};
use serde_json::Value;

use super::credentials::Token;

/// Parts of a refusal's message, in lower case. The first that matches counts.
const FRAGMENTS: &[(&str, ErrorKind)] = &[
    ("pending event", ErrorKind::Busy),
    ("in progress", ErrorKind::Busy),
    ("is locked", ErrorKind::Busy),
    ("exceed your", ErrorKind::Quota),
    ("limit reached", ErrorKind::Quota),
    ("limit exceeded", ErrorKind::Quota),
    ("size is currently restricted", ErrorKind::Quota),
    ("image", ErrorKind::Invalid),
    ("not available", ErrorKind::Capacity),
    ("unavailable", ErrorKind::Capacity),
    ("already in use on your account", ErrorKind::Exists),
    ("already exists", ErrorKind::Exists),
    ("duplicate name", ErrorKind::Exists),
];

pub fn sort(reply: &Response<Bytes>, token: &Token) -> CloudError {
    let status = reply.status().as_u16();
    let body: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
    // The calls about tags have an error of their own shape.
    let Some(words) = body["message"].as_str().or(body["error"].as_str()) else {
        let message = format!("DigitalOcean answered {} and gave no reason", reply.status());
        return CloudError::new(kind_by_status(reply), message);
    };
    let lower = words.to_lowercase();
    let by_words = FRAGMENTS.iter().find(|(part, _)| lower.contains(part)).map(|(_, kind)| *kind);
    let kind = match (status, by_words) {
        (404, _) if body["id"] == "not_found" => ErrorKind::NotFound,
        (403, _) if by_words == Some(ErrorKind::Quota) => ErrorKind::Quota,
        // The quota of volumes. The words of a real throttle have "limit exceeded" too.
        (429, _) if lower.contains("capacity limit exceeded") => ErrorKind::Quota,
        (400 | 409 | 412 | 422, _) if lower.contains("account is locked") => ErrorKind::Denied,
        (400 | 409 | 412 | 422, Some(kind)) => kind,
        (409, None) => ErrorKind::Busy,
        _ => kind_by_status(reply),
    };
    let words = excerpt(&token.mask_in(words));
    let message = match status {
        401 => format!("{words} (401; the token is from {})", token.source),
        _ => format!("{words} ({status})"),
    };
    CloudError::new(kind, message)
}

/// For an action that may have been sent before, and have finished just now: a look will tell.
pub fn already_as_busy(error: CloudError) -> CloudError {
    let words = error.message.to_lowercase();
    match ["already", "must be larger"].iter().any(|part| words.contains(part)) {
        true => recast(ErrorKind::Invalid, ErrorKind::Busy)(error),
        false => error,
    }
}
