//! Lets a program put off its own suspension until it holds none of SQLite's locks.

use std::sync::{Mutex, MutexGuard, PoisonError};

struct Uses {
    count: usize,
    waiting: Vec<Box<dyn FnOnce() + Send>>,
}

static USES: Mutex<Uses> = Mutex::new(Uses { count: 0, waiting: Vec::new() });

/// Runs `action` as soon as this process is in no call to a SQLite ledger, on whichever thread sees
/// that first. No such call begins until it returns.
pub fn between_writes(action: impl FnOnce() + Send + 'static) {
    let mut uses = uses();
    uses.waiting.push(Box::new(action));
    uses.run_if_idle();
}

/// A guard for the length of one call to SQLite.
pub(super) struct InUse(());

impl InUse {
    pub fn begin() -> Self {
        uses().count += 1;
        Self(())
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        let mut uses = uses();
        uses.count -= 1;
        uses.run_if_idle();
    }
}

impl Uses {
    fn run_if_idle(&mut self) {
        if self.count == 0 {
            self.waiting.drain(..).for_each(|action| action());
        }
    }
}

fn uses() -> MutexGuard<'static, Uses> {
    USES.lock().unwrap_or_else(PoisonError::into_inner)
}
