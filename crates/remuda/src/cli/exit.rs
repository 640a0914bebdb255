//! Exit codes, and the errors that end a command before it has a report.

use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

use remuda_core::spec::{LoadError, Problem};
use remuda_core::store::StoreError;
use remuda_engine::{EngineError, Verdict};
use remuda_ledger::LedgerError;
use serde_json::json;

use super::output;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exit(pub u8);

impl Exit {
    pub const DONE: Self = Self(0);
    pub const FAILED: Self = Self(1);
    pub const BAD_INPUT: Self = Self(2);
    pub const LEFTOVERS: Self = Self(3);
    pub const INTERRUPTED: Self = Self(130);
}

impl From<Verdict> for Exit {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Done => Self::DONE,
            Verdict::Failed => Self::FAILED,
            Verdict::Denied => Self::BAD_INPUT,
            Verdict::Interrupted => Self::INTERRUPTED,
            Verdict::Leftovers => Self::LEFTOVERS,
        }
    }
}

/// A child's status, as a shell reports it.
impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        let code = status.code().or(status.signal().map(|signal| 128 + signal));
        code.and_then(|code| code.try_into().ok()).map_or(Self::FAILED, Self)
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        exit.0.into()
    }
}

#[derive(Debug)]
pub struct Failure {
    exit: Exit,
    message: String,
    hint: Option<String>,
    /// The details of a mistake in a file.
    source: Option<Box<LoadError>>,
}

impl Failure {
    pub fn new(exit: Exit, cause: impl ToString) -> Self {
        Self { exit, message: cause.to_string(), hint: None, source: None }
    }

    pub fn bad_input(cause: impl ToString) -> Self {
        Self::new(Exit::BAD_INPUT, cause)
    }

    pub fn failed(cause: impl ToString) -> Self {
        Self::new(Exit::FAILED, cause)
    }

    /// The failure for a name that is not among `known`.
    pub fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        Problem::unknown(what, name, known).into()
    }

    #[must_use]
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    #[must_use]
    pub fn with_exit(self, exit: Exit) -> Self {
        Self { exit, ..self }
    }

    pub fn report(self, is_json: bool) -> Exit {
        output::error(&self.message, self.hint.as_deref());
        if is_json {
            let error = match self.source {
                None => json!({ "message": self.message, "hint": self.hint }),
                Some(error) => json!({
                    "message": error.message,
                    "hint": error.hint.or(self.hint),
                    "file": error.file,
                    "line": error.line,
                    "column": error.column,
                }),
            };
            output::json(&json!({ "error": error }));
        }
        self.exit
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<LoadError> for Failure {
    fn from(error: LoadError) -> Self {
        let failure = Self::bad_input(&error);
        Self { source: Some(Box::new(error)), ..failure }
    }
}

impl From<Problem> for Failure {
    fn from(mut problem: Problem) -> Self {
        let hint = problem.hint.take();
        Self { hint, ..Self::bad_input(problem) }
    }
}

impl From<LedgerError> for Failure {
    fn from(error: LedgerError) -> Self {
        StoreError::from(error).into()
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Unavailable(_) => Self::failed(error),
            _ => Self::bad_input(error),
        }
    }
}

impl From<remuda_control::Error> for Failure {
    fn from(error: remuda_control::Error) -> Self {
        use remuda_control::Error::{Conflict, Invalid, Io, Ledger, Store, Unknown};
        match error {
            Invalid(problem) | Conflict(problem) | Unknown(problem) => problem.into(),
            Store(error) => error.into(),
            Ledger(error) => error.into(),
            Io(error) => Self::failed(error),
        }
    }
}

impl From<EngineError> for Failure {
    fn from(error: EngineError) -> Self {
        match error {
            EngineError::Goal(problem) => problem.into(),
            EngineError::Store(error) => error.into(),
        }
    }
}
