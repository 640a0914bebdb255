//! Up, work, down: a fleet that lasts as long as some work on it.

use std::sync::Arc;

use remuda_ledger::Run;
use tokio::sync::oneshot;

use crate::{Change, Control, Draft, Error, Listener, Reconciler, Role};

/// A stored promise to bring a fleet down. If this process dies first, a reconciler does it.
pub struct RunScope {
    control: Control,
    fleet: String,
    promise: Run,
}

impl Draft {
    /// Like [`store`](Self::store), but it first stores the promise of a teardown. `None` if
    /// another change came first.
    pub async fn store_in_scope(&mut self) -> Result<Option<RunScope>, Error> {
        let (control, fleet) = (self.control.clone(), self.change.fleet.clone());
        let promise = control.ledger.begin_run(&fleet).await?;
        self.own_run = Some(promise.id().to_owned());
        let stored = self.store().await;
        if matches!(stored, Ok(true)) {
            return Ok(Some(RunScope { control, fleet, promise }));
        }
        // A refusal must not bring down a fleet that was up already.
        control.ledger.end_run(&fleet, promise.id()).await?;
        stored.map(|_| None)
    }
}

impl RunScope {
    /// Enforces the fleet's limits and renews its leases during `work`. If a limit ends the fleet,
    /// `work` is dropped and the error is the reason.
    pub async fn during<T>(
        &self,
        work: impl Future<Output = T>,
        listener: Arc<dyn Listener>,
    ) -> Result<T, String> {
        let reconciler = Reconciler::new(self.control.clone(), Role::Run, listener);
        let (is_working, has_ended) = oneshot::channel::<()>();
        let reconciling = reconciler.only(&self.fleet).run(async { _ = has_ended.await });
        let mut reconciling = std::pin::pin!(reconciling);
        let mut work = std::pin::pin!(work);
        let result = tokio::select! {
            result = &mut work => result,
            ended = &mut reconciling => {
                return match ended {
                    Ok(Some(reason)) => Err(reason),
                    // Losing the ledger is no reason to lose the work.
                    _ => Ok(work.await),
                };
            }
        };
        drop(is_working);
        let _ = reconciling.await;
        Ok(result)
    }

    /// Ends the promise, because the fleet is down or is to stay up.
    pub async fn end(self) -> Result<(), Error> {
        Ok(self.control.ledger.end_run(&self.fleet, self.promise.id()).await?)
    }

    /// Stores the goal of being down. `None` if another command has brought the fleet down, and
    /// somebody else has since brought it up again. The scope must outlive the teardown.
    pub async fn begin_teardown(&self) -> Result<Option<Draft>, Error> {
        let mut draft = self.control.draft(Change::down(&self.fleet)).await?;
        loop {
            let is_down = draft.replaces.as_ref().is_none_or(|goal| goal.aim.is_down());
            let run = self.control.ledger.run_of(&self.fleet).await?;
            if !is_down && run.is_none_or(|(id, _)| id != self.promise.id()) {
                return Ok(None);
            }
            if draft.store().await? {
                return Ok(Some(draft));
            }
        }
    }
}
