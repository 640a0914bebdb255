//! Helpers with which drivers make their errors.

use remuda_core::driver::{CloudError, ErrorKind};
use remuda_core::spec::{Placement, Problem};

pub const HIDDEN: &str = "[hidden]";

pub fn invalid(message: impl Into<String>) -> CloudError {
    CloudError::new(ErrorKind::Invalid, message)
}

pub fn denied(message: impl Into<String>) -> CloudError {
    CloudError::new(ErrorKind::Denied, message)
}

pub fn busy(message: impl Into<String>) -> CloudError {
    CloudError::new(ErrorKind::Busy, message)
}

/// Refuses a key of the fleet file.
pub fn refuse<T>(
    key: &str,
    message: impl Into<String>,
    hint: impl Into<String>,
) -> Result<T, Problem> {
    Err(Problem::at(key, message).hint(hint))
}

/// Refuses a key of the fleet file, unless a condition holds.
pub fn require(holds: bool, key: &str, message: &str, hint: &str) -> Result<(), Problem> {
    if holds { Ok(()) } else { refuse(key, message, hint) }
}

/// A placement's `type`, on a cloud that has no default for it.
pub fn required_type<'a>(
    placement: &'a Placement,
    cloud: &str,
    example: &str,
) -> Result<&'a str, Problem> {
    placement.machine_type.as_deref().ok_or_else(|| {
        Problem::new(format!("a placement on {cloud} needs a `type`"))
            .hint(format!("add one, such as `type: {example}`, or give the pool `gpu` or `cpus`"))
    })
}

/// Changes one kind of error to another, for `map_err` where a failure has an unusual meaning.
pub fn recast(from: ErrorKind, to: ErrorKind) -> impl Fn(CloudError) -> CloudError {
    move |error| if error.kind == from { CloudError { kind: to, ..error } } else { error }
}

/// Whether a message holds any of these phrases, which are in lower case.
pub fn says(message: &str, phrases: &[&str]) -> bool {
    let message = message.to_lowercase();
    phrases.iter().any(|phrase| message.contains(phrase))
}

/// A cloud's message, with any secrets that it echoes hidden.
pub fn hide<'a>(words: &str, secrets: impl IntoIterator<Item = &'a str>) -> String {
    let secrets = secrets.into_iter().filter(|secret| !secret.is_empty());
    secrets.fold(words.to_owned(), |words, secret| words.replace(secret, HIDDEN))
}
