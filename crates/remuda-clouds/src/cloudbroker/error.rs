//! Sorts the platform's failures, which can come with any status, 200 included.

use bytes::Bytes;
use http::Response;
use remuda_core::driver::{CloudError, ErrorKind};
use remuda_driver_kit::http::kind_by_status;

use super::xml::Element;

const NO_CAPACITY: &[&str] = &["capacity", "no free", "no available"];
const OVER_QUOTA: &[&str] = &["quota", "limit exceeded", "credit", "balance", "budget", "funds"];

/// The failure that a reply tells of, if any.
pub fn find(
    reply: &Response<Bytes>,
    root: Option<&Element>,
    quote: impl Fn(&str) -> String,
) -> Option<CloudError> {
    let status = reply.status();
    let Some(errors) = root.filter(|root| root.name == "errors") else {
        let message = format!("CloudBroker answered {status}");
        return (!status.is_success()).then(|| CloudError::new(kind_by_status(reply), message));
    };
    let error_type = errors.field("type");
    let mut words: Vec<_> = errors.all("error").map(|error| error.text.as_str()).collect();
    words.extend(error_type.filter(|_| words.is_empty()));
    let words = words.join("; ");
    let lower_case = words.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower_case.contains(phrase));
    let kind = match (error_type, status.as_u16()) {
        (Some("authentication" | "missing rights"), _) => ErrorKind::Denied,
        (Some("wrong status"), _) => ErrorKind::Busy,
        // A broker that fails may have asked its own cloud already, whatever it says.
        (_, 408 | 429 | 500..) => kind_by_status(reply),
        (_, 404) => ErrorKind::NotFound,
        (_, 402) => ErrorKind::Quota,
        _ if says(OVER_QUOTA) => ErrorKind::Quota,
        _ if says(NO_CAPACITY) => ErrorKind::Capacity,
        _ if status.is_success() => ErrorKind::Invalid,
        _ => kind_by_status(reply),
    };
    Some(CloudError::new(kind, format!("{} ({})", quote(&words), status.as_u16())))
}
