//! Updating a ready node in place, and following its boot after a start.
//!
//! Changes in the cloud come first, such as a new volume. Then the node is sent its update, and is
//! probed as at its first boot. Any failure leaves it unhealthy, with its disks.

use std::collections::BTreeSet;

use remuda_core::driver::{Health, Part};
use remuda_core::spec::{OnUnhealthy, Ready};
use remuda_core::state::UpdateState;

use super::{
    Decision, NodeAction, NodeView, PartPhase, Selection, UpdateFailure, View, addresses,
    disruption, health, launch, power,
};
use crate::model::NodePhase;

/// The failure of an update that may never have arrived, so that good health does not clear it.
const CUT_SHORT: &str = "its update was cut short by a change that needs a new machine";

/// What a node lacks of its pool's spec that an update would bring.
pub fn drift(view: &View, node: &NodeView) -> Option<String> {
    let shapes = &view.state.stored.shapes;
    if node.node.shape != node.config.shape {
        return Some(
            shapes.get(&node.node.shape)?.differences(&shapes[&node.config.shape]).join(", "),
        );
    }
    has_old_addresses(view, node).then(|| "addresses that it reads have changed".to_owned())
}

pub fn has_old_addresses(view: &View, node: &NodeView) -> bool {
    let last_sent = node.node.peers;
    last_sent
        .zip(addresses::changed(view, node, last_sent))
        .is_some_and(|(old, new)| old.scripts != new.scripts)
}

/// A node's update, unless its pool has changed again since that began.
fn current<'v>(node: &NodeView<'v>) -> Option<&'v UpdateState> {
    node.node
        .update
        .as_ref()
        .filter(|it| it.shape == node.config.shape && !node.config.is_drifted())
}

/// Whether this run has an update or a boot of the node to finish.
pub fn is_under_way(node: &NodeView) -> bool {
    match node.phase() {
        NodePhase::Updating => current(node).is_some(),
        phase => phase == NodePhase::Booting,
    }
}

/// Ends a node's update, or its boot after a start, with success or failure.
pub fn conclude(view: &View, node: &NodeView) -> Option<Decision> {
    let (slot, update) = (|| node.slot.clone(), current(node));
    if node.config.is_drifted() && node.node.update.as_ref().is_some_and(|it| it.failure.is_none())
    {
        return Some(Decision::FailUpdate(slot(), UpdateFailure::Failed(CUT_SHORT.to_owned())));
    }
    // Without access to the node, there is nothing to wait for and no way to check.
    if node.node.update.is_some() && !node.can_update() && !node.config.is_drifted() {
        return Some(Decision::EndUpdate(slot(), node.node.shape, node.node.peers));
    }
    let end = |update: &UpdateState| Decision::EndUpdate(slot(), update.shape, update.peers);
    if let Some(update) = update.filter(|_| !is_under_way(node)) {
        let has_recovered = update.failure.as_deref() != Some(CUT_SHORT)
            && health::has_answered(view, node)
            && health::verdict(view, node) == Some(Health::Healthy);
        return has_recovered.then(|| end(update));
    }
    let attempt = node.attempt().filter(|_| is_under_way(node) && !node.is_given_up())?;
    let is_checked =
        node.pool.spec.ready != Ready::Running || update.is_some_and(|it| it.failure.is_none());
    if node.is_complete() && (attempt.passed || !is_checked) && attempt.started.is_some() {
        return Some(match update.filter(|it| it.failure.is_none() || attempt.passed) {
            Some(update) => end(update),
            None => Decision::SetPower(slot(), None),
        });
    }
    let is_delivered = update.is_none_or(|it| it.failure.is_some()) || attempt.accepted > 0;
    let refusal = attempt.refusal.as_ref().map(|error| error.message.clone());
    let reason = attempt.broken.clone().or(refusal).or_else(|| launch::overdue(view, node))?;
    Some(Decision::FailUpdate(
        slot(),
        match (update, is_delivered) {
            (None, _) => UpdateFailure::Failed(reason),
            (Some(_), true) => UpdateFailure::Failed(format!("its update failed: {reason}")),
            (Some(_), false) => {
                UpdateFailure::Undelivered(format!("it cannot be updated: {reason}"))
            }
        },
    ))
}

/// The next call for a node whose parts are in place, and that has yet to pass its checks.
pub fn next_call(node: &NodeView) -> Option<NodeAction> {
    let attempt = node.attempt()?;
    let update = current(node).filter(|update| update.failure.is_none());
    if attempt.passed || (node.is_ready() && !is_under_way(node)) {
        return None;
    }
    if attempt.awaits_update || (update.is_some() && attempt.accepted == 0) {
        return Some(NodeAction::Update);
    }
    // Check only the first node's steps: the pool waits for it, and its `ready` may need the pool.
    let is_first = update.is_some_and(|it| it.shape != node.node.shape) && node.pool.spec.count > 1;
    match node.pool.spec.ready {
        Ready::Running if update.is_none() => None,
        Ready::Port(_) | Ready::Http(_) | Ready::Command(_)
            if is_first && !attempt.has_run_steps =>
        {
            Some(NodeAction::Steps)
        }
        _ => Some(NodeAction::Probe),
    }
}

/// Begins the updates that are due. A change to the spec is tried on one node before the rest.
pub fn begin(selected: &Selection) -> Vec<Decision> {
    let (view, state) = (selected.view, selected.view.state);
    let (mut decisions, mut waiting) = (Vec::new(), Vec::new());
    for node in selected.nodes().filter(|node| node.is_ready() && !node.config.is_drifted()) {
        let (pool, update) = (node.slot.pool.as_str(), node.node.update.as_ref());
        let is_running = node.phase().is_running();
        let is_to_run = is_running || (power::prepares_volumes(node) && unmounted(node).is_some());
        if !is_to_run || node.is_given_up() || !view.is_refreshed(&node.config.cloud) {
            continue;
        }
        let may_begin = |_: &Decision| {
            node.has_live_machine()
                && !is_leaving(view, node)
                && state.run.may_provision(pool, &node.pool.spec)
        };
        match due(view, node).filter(may_begin) {
            Some(first @ Decision::BeginUpdate(..))
                if update.is_none() && node.node.shape != node.config.shape =>
            {
                waiting.push((pool, first))
            }
            decision => decisions.extend(decision),
        }
    }
    let (proven, mut on_trial) = if waiting.is_empty() { Default::default() } else { trials(view) };
    for (pool, decision) in waiting {
        if state.is_preview || proven.contains(pool) || on_trial.insert(pool) {
            decisions.push(decision);
        }
    }
    decisions
}

/// The pools in which a node has passed the update, and those in which one is trying it.
fn trials<'v>(view: &'v View) -> (BTreeSet<&'v str>, BTreeSet<&'v str>) {
    let (mut proven, mut on_trial) = (BTreeSet::new(), BTreeSet::new());
    for node in view.nodes().filter(|node| node.is_ready() && !node.config.is_drifted()) {
        let (pool, is_running) = (node.slot.pool.as_str(), node.phase().is_running());
        match &node.node.update {
            None if node.node.shape == node.config.shape => _ = proven.insert(pool),
            Some(_) if node.attempt().is_some_and(|attempt| attempt.has_run_steps) => {
                _ = proven.insert(pool)
            }
            Some(_) if current(&node).is_some_and(|it| it.failure.is_some()) => {
                _ = on_trial.insert(pool)
            }
            Some(update) if is_running && (update.failure.is_some() || !node.is_given_up()) => {
                _ = on_trial.insert(pool)
            }
            _ => {}
        }
    }
    (proven, on_trial)
}

fn is_leaving(view: &View, node: &NodeView) -> bool {
    addresses::needs_new_machine(view, node) || disruption::replacement(view, node).is_some()
}

fn due(view: &View, node: &NodeView) -> Option<Decision> {
    let (state, slot) = (view.state, || node.slot.clone());
    let (old, new) = (node.node.shape, node.config.shape);
    let was_updated = state.attempts.slot(node.slot).is_some_and(|attempts| attempts.was_updated);
    let is_restart_due = || {
        node.pool.spec.on_unhealthy == Some(OnUnhealthy::Restart)
            && !was_updated
            && matches!(health::persistent_verdict(view, node), Some(Health::Failing(_)))
    };
    let (reason, restarts) = match &node.node.update {
        Some(update) if update.shape != new => {
            ("its pool has changed again".to_owned(), update.restarts)
        }
        Some(update) if addresses::changed(view, node, update.peers).is_some() => {
            ("addresses have changed".to_owned(), update.restarts)
        }
        Some(update)
            if update.failure.is_some()
                && !was_updated
                && (state.run.kind.starts(node.slot) || (update.restarts && is_restart_due())) =>
        {
            ("its last update failed".to_owned(), update.restarts)
        }
        Some(_) => return None,
        None if old != new && !node.is_complete() => return None,
        None if old != new && !takes_steps(view, node) => {
            return Some(Decision::EndUpdate(slot(), new, node.node.peers));
        }
        None if let Some(reason) = drift(view, node) => (reason, false),
        None if let Some(peers) = addresses::changed(view, node, node.node.peers) => {
            return Some(Decision::NotePeers(slot(), peers));
        }
        None if let Some(volume) = unmounted(node).filter(|_| !was_updated) => {
            (format!("its volume `{volume}` has to be mounted again"), true)
        }
        None if !was_updated && health::verdict(view, node) == Some(Health::AwaitsUpdate) => {
            ("it has started afresh, without its steps".to_owned(), true)
        }
        None if is_restart_due() => {
            ("it is unhealthy, and `on_unhealthy` is `restart`".to_owned(), true)
        }
        None => return None,
    };
    let peers = addresses::current_peers(view, node, node.pool.spec.count);
    let update = UpdateState { shape: new, peers, restarts, failure: None };
    (node.can_update() && addresses::are_known(view, node))
        .then(|| Decision::BeginUpdate(slot(), update, reason))
}

fn takes_steps(view: &View, node: &NodeView) -> bool {
    let shapes = &view.state.stored.shapes;
    let (old, new) = (&shapes[&node.node.shape], &shapes[&node.config.shape]);
    node.can_update() && (old.differs_on_node(new) || old.grows_a_filesystem(new))
}

/// A volume with a mount point that is not attached.
fn unmounted<'v>(node: &NodeView<'v>) -> Option<&'v str> {
    let mounted = node.pool.spec.volumes.iter().filter(|volume| volume.mount.is_some());
    mounted.map(|volume| volume.name.as_str()).find(|name| {
        node.config.blueprint.part(&Part::name_of_volume(name)).is_some_and(|part| {
            node.awaits_attachment_of(part)
                || matches!(node.part_phase(part), PartPhase::Absent | PartPhase::NeedsUpdate(..))
        })
    })
}
