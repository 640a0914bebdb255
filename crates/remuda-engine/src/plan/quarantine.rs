//! `on_failure: keep`: a failed node leaves its slot, and stays for a limited time.

use std::time::Duration;

use remuda_core::driver::{Lifetime, Scope};
use remuda_core::spec::OnFailure;
use remuda_core::state::Quarantine;

use super::{Cause, Decision, NodeView, View};

/// How long a quarantine lasts on a reservation, which is a testbed's and hard to get again.
/// Anything else is billed by the hour.
const KEEP_RESERVED: Duration = Duration::from_secs(6 * 24 * 60 * 60);
const KEEP_BILLED: Duration = Duration::from_secs(60 * 60);

/// Quarantines a failed node. `None` if it is to be terminated instead.
pub fn instead_of_terminating(
    view: &View,
    node: &NodeView,
    cause: &Cause,
    has_fallback: bool,
) -> Option<Decision> {
    let spec = &node.pool.spec;
    let is_worth_debugging = match cause {
        Cause::Broken(_) => true,
        Cause::Refused { .. } => !has_fallback,
        _ => false,
    };
    if !(is_worth_debugging && spec.on_failure == OnFailure::Keep && node.has_live_machine()) {
        return None;
    }
    let is_reserved = (node.parts().filter(|part| part.scope != Scope::Node))
        .any(|part| node.resource(part).is_some_and(|r| r.ends_at.is_some()));
    let default = if is_reserved { KEEP_RESERVED } else { KEEP_BILLED };
    let (own, shared): (Vec<_>, Vec<_>) =
        node.parts().filter(|part| !node.is_withheld(part)).partition(|part| {
            let is_spared =
                node.record(part).is_some_and(|id| view.state.stored.records[&id].is_spared);
            part.scope == Scope::Node
                && (node.slot.is_surge || part.lifetime != Lifetime::Kept)
                && !is_spared
        });
    let quarantine = Quarantine {
        since: Some(view.now),
        until: view.now + spec.keep_for.map_or(default, |span| span.duration()),
        reason: cause.reason().to_owned(),
        machine_name: format!("{}-{}", node.config.name_prefix, node.slot.index),
        uses: shared.iter().filter_map(|part| node.record(part)).collect(),
        has_extended_leases: false,
    };
    let own = own.iter().filter_map(|part| node.record(part)).collect();
    Some(Decision::Quarantine(node.slot.clone(), quarantine, own))
}

/// Why a quarantined node has to be terminated now, if it has to.
pub fn end_of_quarantine(view: &View, quarantine: &Quarantine) -> Option<Cause> {
    if view.state.desired.aim().is_down() {
        Some(Cause::Unwanted("the fleet is going down"))
    } else {
        (view.now >= quarantine.until).then_some(Cause::Unwanted("its time for debugging is over"))
    }
}
