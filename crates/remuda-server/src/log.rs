//! The operator's log, on stderr. Whatever runs the server adds the times.

use std::fmt::Display;

/// Always one line, whatever a cloud or a node has said.
pub fn line(text: impl Display) {
    let mut line = text.to_string().trim_end().replace(char::is_control, " ");
    line.push('\n');
    remuda_core::console::message(&line);
}

/// Something that is tried again and again, and logged only when it begins to fail or to work.
pub struct Trouble {
    subject: &'static str,
    is_failing: bool,
}

impl Trouble {
    pub fn with(subject: &'static str) -> Self {
        Self { subject, is_failing: false }
    }

    pub fn note<T>(&mut self, result: Result<T, impl Display>) -> Option<T> {
        match (std::mem::replace(&mut self.is_failing, result.is_err()), &result) {
            (false, Err(error)) => {
                line(format_args!("error: {} is held up: {error}", self.subject))
            }
            (true, Ok(_)) => line(format_args!("{} goes on", self.subject)),
            _ => {}
        }
        result.ok()
    }
}
