//! A claim's life. Each step can be taken twice, and can stop at any `.await`.
//!
//! The books say which stage a claim is in, and its status follows from the books and its Node.
//! So a claim at which nothing has changed is not written to.

mod drain;
mod drift;
mod health;
mod launch;
mod registration;
mod search;
mod termination;
mod upkeep;

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::runtime::controller::Action;
pub use registration::is_node_of;
use remuda_engine::{Interrupt, Report, Verdict};
pub use termination::remove_node;
use tokio::sync::watch;

use super::Labels;
use super::api::{Finding, NodeClaim, Truth, names};
use super::books::{Books, Machine, Stage};
use super::claim::{Claim, Tone};
use super::cluster::Setback;
use super::context::{Context, Pause};
use super::orders::Source;

/// How soon to look again, if nothing changes before.
type Next = Result<Option<Duration>, Setback>;

const AT_ONCE: Next = Ok(Some(Duration::ZERO));

pub async fn reconcile(object: Arc<NodeClaim>, context: Arc<Context>) -> Result<Action, Setback> {
    let next = Box::pin(step(&Claim::new(context, object))).await?;
    Ok(next.map_or_else(Action::await_change, Action::requeue))
}

pub fn after_setback<K: ResourceExt>(object: Arc<K>, setback: &Setback, _: Arc<Context>) -> Action {
    match setback {
        Setback::Stale | Setback::Gone => Action::requeue(Duration::from_secs(1)),
        Setback::Failed(cause) => {
            tracing::warn!("{}: {cause}", object.name_any());
            Action::requeue(Duration::from_secs(10))
        }
    }
}

/// Each stage is boxed, or every claim would have room for the largest.
async fn step(claim: &Claim) -> Next {
    let object = claim.object();
    let Some(source) = claim.context.source(&object) else { return Ok(None) };
    if object.deleted().is_some() && !object.has_finalizer() {
        return Ok(None);
    }
    let stage = match Books::of(&object) {
        Ok(Some(books)) if object.has_finalizer() => books.stage,
        Ok(books) => return Box::pin(search::admit(claim, source, books)).await,
        Err(cause) => {
            // Its status may be a newer release's to write.
            let is_news = claim.context.note(&object, |note| note.tells_of("UnreadableLedger"));
            if is_news {
                claim.announce(Tone::Warning, Finding::new("UnreadableLedger", cause)).await;
            }
            return Ok(None);
        }
    };
    match stage {
        Stage::Searching { new_since } => Box::pin(search::search(claim, source, new_since)).await,
        _ if object.deleted().is_some() => Box::pin(termination::terminate(claim, source)).await,
        Stage::Launching { since } => Box::pin(launch::launch(claim, source, since)).await,
        Stage::GaveUp { why, class_edition } => {
            claim.complain(names::LAUNCHED, Truth::False, why).await?;
            Box::pin(launch::rest(claim, class_edition)).await
        }
        Stage::Launched(machine) => Box::pin(look_after(claim, source, &machine)).await,
    }
}

async fn look_after(claim: &Claim, source: Source, machine: &Machine) -> Next {
    let registration = registration::register(claim, source, machine).await?;
    drift::mark(claim, machine).await?;
    let health = health::watch(claim, source).await?;
    let upkeep = Box::pin(upkeep::keep(claim, source)).await?;
    Ok([registration, health, upkeep].into_iter().flatten().min())
}

async fn move_on(claim: &Claim, stage: Stage) -> Next {
    claim.record(&Labels::new(), |books| books.stage = stage).await?;
    claim.start_afresh();
    AT_ONCE
}

/// A controller that is stopped rolls nothing back: its successor goes on.
pub fn never_interrupted() -> watch::Receiver<Interrupt> {
    watch::channel(Interrupt::None).1
}

impl Claim {
    /// What is left of the pause after a run of the engine that failed.
    fn pause(&self) -> Option<Duration> {
        self.context.note(&self.object(), |note| note.pause.left(self.context.now()))
    }

    fn back_off(&self) -> Duration {
        self.context.note(&self.object(), |note| note.pause.lengthen(self.context.now()))
    }

    fn start_afresh(&self) {
        self.context.note(&self.object(), |note| note.pause = Pause::default());
    }

    /// After a run that was to give something back. Returns the pause if it has not.
    async fn conclude(&self, report: &Report) -> Next {
        if report.verdict == Verdict::Done {
            self.start_afresh();
            return Ok(None);
        }
        if report.lost_the_ledger {
            return Err(Setback::Stale);
        }
        let pause = self.back_off();
        let leftovers = report.status.leftovers.iter().map(ToString::to_string);
        let causes: Vec<_> = report.errors.iter().cloned().chain(leftovers).collect();
        let message = format!("may still be billed, and is tried again: {}", causes.join("; "));
        self.announce(Tone::Warning, Finding::new("CleanupFailed", message)).await;
        Ok(Some(pause))
    }
}
