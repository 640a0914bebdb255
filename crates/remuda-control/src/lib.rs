//! The layer between a request and the engine, for the command line, the library and the server.
//!
//! A [`Change`] becomes a [`Draft`], which is stored by compare-and-swap and then applied. The
//! [`Reconciler`] repairs fleets and enforces their limits between changes.
//!
//! This crate is internal and has no stable interface; depend on `remuda` instead.

mod draft;
mod edit;
mod extension;
pub mod jobs;
pub mod keeper;
mod operation;
mod reconcile;
mod run;
mod script;
pub mod workdir;

use std::sync::Arc;

use remuda_core::Environment;
use remuda_core::spec::Problem;
use remuda_core::state::Goal;
use remuda_core::store::StoreError;
use remuda_engine::{EngineError, Runtime, Session};
use remuda_ledger::{Ledger, LedgerError};

use jobs::{Hook, Runner, ShellRunner};

pub use draft::Draft;
pub use edit::{Change, Edit, Keep, is_down, source_of};
pub use extension::Extension;
pub use operation::{Ending, OperationId, OperationKind, Request, run_as};
pub use reconcile::{FinishedPass, Listener, Reconciler, Repair, Role, SpendPoint, View, sort_key};
pub use run::RunScope;

/// One ledger, and the means to reach its fleets' clouds.
#[derive(Clone)]
pub struct Control {
    pub ledger: Ledger,
    pub runtime: Runtime,
    pub environment: Environment,
    runner: Arc<dyn Runner>,
}

/// Why a change was not stored.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The change is invalid in any state of the fleet.
    #[error(transparent)]
    Invalid(#[from] Problem),
    /// The change is not possible as the fleet is now.
    #[error(transparent)]
    Conflict(Problem),
    /// The change names a fleet or a node that is not on record.
    #[error(transparent)]
    Unknown(Problem),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Ledger(#[from] LedgerError),
    /// A snapshot, a log or an output cannot be read or written.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Error {
    /// Whether the ledger cannot be reached now, so that the same call may work later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Store(error) => matches!(error, StoreError::Unavailable(_)),
            Self::Ledger(error) => error.is_unavailable() || error.is_locked(),
            _ => false,
        }
    }
}

impl From<EngineError> for Error {
    fn from(error: EngineError) -> Self {
        match error {
            EngineError::Goal(problem) => Self::Invalid(problem),
            EngineError::Store(error) => Self::Store(error),
        }
    }
}

impl Control {
    pub fn new(ledger: Ledger, runtime: Runtime, environment: Environment) -> Self {
        Self { ledger, runtime, environment, runner: Arc::new(ShellRunner) }.hooked()
    }

    /// Has jobs run by this, and not by the nodes' shells, as in a simulation.
    #[must_use]
    pub fn with_runner(self, runner: Arc<dyn Runner>) -> Self {
        Self { runner, ..self }.hooked()
    }

    /// Has the engine's runs mind the workdirs and the jobs of this ledger.
    fn hooked(mut self) -> Self {
        self.runtime.work = None;
        self.runtime.work = Some(Arc::new(Hook(self.clone())));
        self
    }

    /// A session for reading a fleet as if it had this goal. To change the goal, use
    /// [`Self::draft`].
    pub async fn session(&self, goal: Goal) -> Result<Session, EngineError> {
        let store = Box::new(self.ledger.fleet(&goal.fleet.name));
        Session::open(store, goal, self.runtime.clone()).await
    }

    /// A session for reading a fleet under its stored goal.
    pub async fn follow(&self, fleet: &str) -> Result<Session, EngineError> {
        Session::follow(Box::new(self.ledger.fleet(fleet)), self.runtime.clone()).await
    }
}
