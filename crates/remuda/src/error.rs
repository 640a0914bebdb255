use remuda_core::store::StoreError;
use remuda_engine::{Report, Verdict};
use remuda_ledger::LedgerError;

/// Why a call failed. It prints as a message for a person, with the fix where there is one.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What an [`Error`] means for the caller's bill.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The fleet file, the credentials or the ledger cannot be used. Nothing was changed.
    BadInput,
    /// It failed or fell short, and everything that exists is wanted and on record.
    Failed,
    /// Something unwanted or unconfirmed may still be billed. The message lists it.
    Leftovers,
}

impl Error {
    /// What it means for the caller's bill.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, cause: impl ToString) -> Self {
        Self { kind, message: cause.to_string() }
    }

    pub(crate) fn bad_input(cause: impl ToString) -> Self {
        Self::new(ErrorKind::BadInput, cause)
    }

    pub(crate) fn of_ledger(error: LedgerError) -> Self {
        match error.is_unavailable() {
            true => Self::new(ErrorKind::Failed, error),
            false => Self::bad_input(error),
        }
    }

    pub(crate) fn of_control(error: remuda_control::Error) -> Self {
        match error {
            remuda_control::Error::Store(StoreError::Unavailable(_)) => {
                Self::new(ErrorKind::Failed, error)
            }
            remuda_control::Error::Ledger(error) => Self::of_ledger(error),
            remuda_control::Error::Io(_) => Self::new(ErrorKind::Failed, error),
            _ => Self::bad_input(error),
        }
    }

    pub(crate) fn unless_done(report: Report) -> Result<Report, Self> {
        let kind = match report.verdict {
            Verdict::Done => return Ok(report),
            Verdict::Denied => ErrorKind::BadInput,
            Verdict::Failed | Verdict::Interrupted => ErrorKind::Failed,
            Verdict::Leftovers => ErrorKind::Leftovers,
        };
        Err(Self::new(kind, report.complaint()))
    }
}
