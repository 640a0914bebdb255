//! Acts on what the sweeps have found: a machine that is gone, or unrecorded resources.
//!
//! Sessions here use `Aim::Hold`, so the engine never replaces a machine without a drain.

use remuda_core::state::Aim;
use remuda_engine::{FleetStatus, NodeState, Orphan, Recovery, Silent};

use super::registration::is_node_ready;
use super::{Next, never_interrupted};
use crate::controller::api::Reason;
use crate::controller::claim::{Claim, EventType};
use crate::controller::cluster::ReconcileError;
use crate::controller::requests::Source;

/// How many sweeps in a row must miss a machine. One listing proves nothing.
const LEAST_MISSES: u32 = 2;

pub async fn act_on_sweep(claim: &Claim, source: Source) -> Next {
    let (context, object) = (&claim.context, claim.object());
    if let Some(delay) = claim.delay() {
        return Ok(Some(delay));
    }
    if !is_node_ready(context, &object, source)
        && context.note(&object, |note| note.misses >= LEAST_MISSES)
    {
        if is_machine_gone(claim).await? {
            let why = Reason::new("MachineGone", "the cloud no longer has its machine");
            return claim.delete(EventType::Warning, why).await.map(|()| None);
        }
        context.note(&object, |note| note.misses = 0);
    }
    remove_unrecorded(claim).await
}

/// Looks up the claim's machine by its id, in the account in which it was created.
pub async fn refresh(claim: &Claim) -> Result<FleetStatus, ReconcileError> {
    let mut session = claim.session(Aim::Hold).await?;
    session.refresh(&mut Silent).await;
    Ok(session.status())
}

pub async fn is_machine_gone(claim: &Claim) -> Result<bool, ReconcileError> {
    let status = refresh(claim).await?;
    let is_gone =
        |state| matches!(state, NodeState::Gone | NodeState::Deleting | NodeState::Pending);
    Ok(status.unreachable.is_empty() && status.nodes.iter().all(|node| is_gone(node.state)))
}

/// Deletes duplicates and the leftovers of failed attempts. Returns the retry delay if that fails.
pub async fn remove_unrecorded(claim: &Claim) -> Next {
    let unrecorded =
        claim.context.note(&claim.object(), |note| std::mem::take(&mut note.unrecorded));
    let state = claim.stored_state()?.fleet_state();
    // A token that is not in the stored state never belonged to the claim's machine, so a resource
    // that has it is not a copy.
    let (copies, unrecorded): (Vec<_>, Vec<_>) = unrecorded
        .into_iter()
        .partition(|it| state.has_intent_for(&it.mark) && !state.explains(it.kind, &it.resource));
    for copy in copies {
        report_copy(claim, copy).await;
    }
    if unrecorded.is_empty() && !state.records.values().any(|it| it.to_delete) {
        return Ok(None);
    }
    let session = claim.session(Aim::Hold).await?;
    let mut silent = Silent;
    let removal = session.recover(&unrecorded, Recovery::Delete, never_interrupted(), &mut silent);
    claim.finish_cleanup(&Box::pin(removal).await).await
}

async fn report_copy(claim: &Claim, Orphan { cloud, kind, resource, .. }: Orphan) {
    let message = format!(
        "{} {} on {cloud} bears the claim's mark, but no request explains it. It is left alone, and \
         is billed; if it is your copy, take the `remuda:` tags off it",
        kind.name, resource.id
    );
    claim.context.note(&claim.object(), |note| note.copies.insert(resource.id));
    claim.emit_event(EventType::Warning, Reason::new("OrphanFound", message)).await;
}
