//! Stops a repeating failure from filling the log.

use std::fmt::Display;

/// The log of a repeated task. It writes a line only when the task starts to fail, or recovers.
pub struct FailureLog {
    subject: &'static str,
    is_failing: bool,
}

impl FailureLog {
    pub fn new(subject: &'static str) -> Self {
        Self { subject, is_failing: false }
    }

    pub fn record<T>(&mut self, result: Result<T, impl Display>) -> Option<T> {
        match (std::mem::replace(&mut self.is_failing, result.is_err()), &result) {
            (false, Err(error)) => {
                tracing::error!("{} is held up: {error}", self.subject)
            }
            (true, Ok(_)) => tracing::info!("{} goes on", self.subject),
            _ => {}
        }
        result.ok()
    }
}
