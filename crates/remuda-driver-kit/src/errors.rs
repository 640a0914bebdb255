//! What every driver's errors are made with.

use remuda_core::driver::{CloudError, ErrorKind};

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

/// For `map_err`, where one kind of failure means something else than usual.
pub fn recast(from: ErrorKind, to: ErrorKind) -> impl Fn(CloudError) -> CloudError {
    move |error| if error.kind == from { CloudError { kind: to, ..error } } else { error }
}

/// Whether a message holds any of these phrases, which are in lower case.
pub fn says(message: &str, phrases: &[&str]) -> bool {
    let message = message.to_lowercase();
    phrases.iter().any(|phrase| message.contains(phrase))
}

/// A cloud's words, without the secrets that it may have echoed in them.
pub fn hide<'a>(words: &str, secrets: impl IntoIterator<Item = &'a str>) -> String {
    let secrets = secrets.into_iter().filter(|secret| !secret.is_empty());
    secrets.fold(words.to_owned(), |words, secret| words.replace(secret, HIDDEN))
}
