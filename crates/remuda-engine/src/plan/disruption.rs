//! The disruption policy: the only code that removes a node which has been ready, or its disks.
//!
//! | What happened | Asked for by | Its disks |
//! |---|---|---|
//! | `down`, a lower count, a limit | The goal | Erased, unless kept |
//! | Idle | The pool's `idle` | The same |
//! | It is [to be replaced](replacement) | The user's `up`, or `on_unhealthy` | The same |
//! | Its machine is gone | Nobody | Those that are left are spared |
//!
//! Nothing else removes one: not a stop, a failed check, a failed update or a lost connection.
//! Only a stopped machine that cannot start again counts as one to be replaced.

use std::time::Duration;

use remuda_core::driver::{Health, Lifetime, Part, Scope, Status, Stopping};
use remuda_core::market::Money;
use remuda_core::spec::{OnIdle, OnUnhealthy, Slot};
use remuda_core::state::{Node, Record};

use super::listing::Waits;
use super::{Cause, Decision, NodeView, Removal, View, addresses, health, limits};
use crate::model::{DesiredPool, NodePhase, RunKind, RunState, describe};

/// In a pool of at least this size, losing more than one node in this many needs a second listing.
const MASS_LOSS: usize = 5;
const LONGEST_CONFIRMATION: Duration = Duration::from_secs(30);
/// Once the first replacement has worked, one in this many of a pool's nodes is replaced at a time.
const SHARE_AT_ONCE: usize = 5;
pub const POOL_REMOVED: &str = "its pool was removed";

/// Terminates a node, and sorts its records into those to delete and those to spare.
pub fn remove(view: &View, slot: &Slot, node: &Node, cause: Cause) -> Decision {
    let state = view.state;
    let is_loss = matches!(cause, Cause::Lost(_)) && node.ready_at.is_some();
    let (mut to_delete, mut spared) = (Vec::new(), Vec::new());
    for (id, record) in view.records_in(slot).filter(|(_, record)| !record.to_delete) {
        if record.is_spared || !(record.lifetime == Lifetime::Machine || slot.is_surge) {
            continue;
        }
        match is_loss && state.desired.is_disk(record) && record.id.is_some() {
            true => spared.push(id),
            false => to_delete.push(id),
        }
    }
    if matches!(cause, Cause::Lost(_) | Cause::Broken(_) | Cause::Refused { .. })
        && let Some(node) = view.node(slot, node)
        && (node.machine().is_some_and(|id| state.stored.records[&id].id.is_some())
            || node.relaunch().is_some())
    {
        let leases = node.parts().filter(|part| is_lease(&node, part));
        spared.extend(leases.filter_map(|part| node.record(part)));
    }
    Decision::Terminate(slot.clone(), Removal { cause, to_delete, spared })
}

fn is_lease(node: &NodeView, part: &Part) -> bool {
    let lease =
        node.resource(part).filter(|it| part.scope != Scope::Node && it.status == Status::Active);
    lease.is_some_and(|lease| lease.ends_at.is_some() || part.counts_nodes())
}

/// Why the goal does not want a node for which [`View::node`] returns `None`.
pub fn unwanted_cause(view: &View, slot: &Slot, node: &Node) -> Option<Cause> {
    let state = view.state;
    Some(match state.desired.pools.get(slot.pool.as_str()) {
        None if state.desired.aim().is_down() => Cause::Unwanted("the fleet is going down"),
        None => Cause::Unwanted(POOL_REMOVED),
        Some(pool) if slot.index >= pool.spec.count => Cause::Unwanted("its pool was scaled down"),
        Some(_) if !state.desired.has_slot(slot) => Cause::Unwanted("that was asked for"),
        Some(pool) if !pool.is_usable() || is_on_unopened_cloud(state, node) => return None,
        Some(pool) if node.ready_at.is_none() => Cause::Drifted(differences(state, pool, node)),
        Some(_) if view.records_in(slot).any(|(_, it)| !it.to_delete && state.is_machine(it)) => {
            return None;
        }
        Some(_) => Cause::Lost("its machine is gone".to_owned()),
    })
}

fn is_on_unopened_cloud(state: &RunState, node: &Node) -> bool {
    let shape = state.stored.shapes.get(&node.shape);
    shape.is_some_and(|shape| state.desired.unopened.contains_key(&shape.placement.cloud))
}

fn differences(state: &RunState, pool: &DesiredPool, node: &Node) -> String {
    let shapes = &state.stored.shapes;
    if shapes.get(&node.shape).is_some_and(|it| !pool.spec.interconnect.admits(it.fabric.is_some()))
    {
        return "interconnect changed".to_owned();
    }
    let differences = (pool.options.iter()).filter_map(|option| {
        Some(shapes.get(&node.shape)?.differences(shapes.get(&option.shape)?))
    });
    let fewest = differences.min_by_key(Vec::len).filter(|fewest| !fewest.is_empty());
    fewest.map_or("`gpu`, `cpus` or `memory` changed".to_owned(), |it| it.join(", "))
}

/// Terminates a ready node that is lost or idle. Neither case waits for a replacement.
pub fn decide(view: &View, node: &NodeView) -> Option<Decision> {
    let cause = match loss(view, node) {
        Some(reason) => match loss_confirmation(view, &node.slot.pool) {
            Confirmation::Needed(lost) => {
                let at = view.now + node.client.settle.min(LONGEST_CONFIRMATION);
                let is_first = view.losses(&node.slot.pool).first() == Some(&node.slot.index);
                return is_first
                    .then(|| Decision::ConfirmLosses(node.slot.pool.to_string(), lost, at));
            }
            Confirmation::Awaited => return None,
            Confirmation::Enough => Cause::Lost(reason),
        },
        None if node.pool.spec.on_idle == Some(OnIdle::Stop) => return None,
        None => Cause::Idle(limits::idleness(view, node)?),
    };
    Some(remove(view, node.slot, node.node, cause))
}

/// How a node's machine was lost, if it went without Remuda deleting it.
pub fn loss(view: &View, node: &NodeView) -> Option<String> {
    if !view.is_refreshed(&node.config.cloud) {
        return None;
    }
    let Some(is_gone) = node.is_machine_gone() else {
        return node.is_ready().then(|| "its machine is gone".to_owned());
    };
    match node.status() {
        _ if is_gone => Some(fate(view, node, "is gone")),
        Some(Status::Deleting) => Some(fate(view, node, "is being deleted")),
        Some(Status::Stopped) if node.resource(&node.config.machine)?.is_preempted => {
            Some(fate(view, node, "was preempted"))
        }
        _ => None,
    }
}

/// A message such as `instance i-0abc on aws is gone`, with the cloud's reason if it gives one.
pub fn fate(view: &View, node: &NodeView, fate: &str) -> String {
    let machine = node.machine().map(|id| describe(&view.state.stored.records[&id]));
    let why = node.resource(&node.config.machine).and_then(|it| it.ended_by.as_ref());
    let why = why.map(|why| format!(": {why}"));
    format!("{} {fate}{}", machine.unwrap_or_default(), why.unwrap_or_default())
}

enum Confirmation {
    /// This many seem lost.
    Needed(usize),
    Awaited,
    Enough,
}

/// Whether a pool's losses need confirming. An incomplete listing is likelier than a mass loss.
fn loss_confirmation(view: &View, pool: &str) -> Confirmation {
    let state = view.state;
    let size = state.desired.pools.get(pool).map_or(0, |pool| pool.spec.count as usize);
    match state.attempts.pools.get(pool).and_then(|attempts| attempts.loss_confirmation) {
        _ if state.is_preview || size < MASS_LOSS => Confirmation::Enough,
        Some(_) if unconfirmed(view, pool).next().is_some() => Confirmation::Awaited,
        Some(_) => Confirmation::Enough,
        None => match view.losses(pool).len() {
            lost if lost * MASS_LOSS > size => Confirmation::Needed(lost),
            _ => Confirmation::Enough,
        },
    }
}

/// The listings that are still needed to confirm a pool's losses.
fn unconfirmed<'v>(
    view: &'v View,
    pool: &str,
) -> impl Iterator<Item = (&'v str, &'static str, remuda_core::Timestamp)> {
    let state = view.state;
    let at = state.attempts.pools.get(pool).and_then(|attempts| attempts.loss_confirmation);
    let clients = state
        .desired
        .clients
        .iter()
        .filter(move |(cloud, _)| at.is_some() && view.is_refreshed(cloud));
    let kinds = clients.flat_map(|(cloud, client)| {
        client.capabilities.kinds.iter().map(move |kind| (cloud.as_str(), kind.name))
    });
    kinds.filter_map(move |(cloud, kind)| {
        let (started, _) = state.observed.listing(cloud, kind)?.last?;
        Some((cloud, kind, at.filter(|at| started < *at)?))
    })
}

/// Whether a record must not be forgotten yet, since the listing that lacks it is unconfirmed.
pub fn is_in_question(view: &View, record: &Record) -> bool {
    let pools = view
        .state
        .attempts
        .pools
        .iter()
        .filter(|(_, attempts)| attempts.loss_confirmation.is_some());
    let mut own =
        pools.filter(|(name, _)| record.key.place.pool().is_none_or(|pool| pool == *name));
    !record.to_delete
        && own.any(|(name, _)| matches!(loss_confirmation(view, name), Confirmation::Awaited))
}

pub fn schedule<'v>(view: &'v View, waits: &mut Waits<'v>) {
    for pool in view.state.attempts.pools.keys() {
        unconfirmed(view, pool).for_each(|(cloud, kind, at)| waits.until(cloud, kind, at));
    }
}

/// Why a ready node needs a new machine, whether or not this run may give it one.
pub fn needs_replacement(view: &View, node: &NodeView) -> Option<String> {
    if !node.pool.is_usable() {
        return None;
    }
    if node.config.is_drifted() {
        return Some(differences(view.state, node.pool, node.node));
    }
    if addresses::needs_new_machine(view, node) {
        return Some("addresses that it reads have changed".to_owned());
    }
    let is_stopped = matches!(node.phase(), NodePhase::Stopped(_));
    match node.config.machine.stopping {
        Stopping::Impossible(why) if is_stopped && !was_replaced(view, node) => {
            Some(format!("it has stopped, and {why}"))
        }
        _ => None,
    }
}

fn was_replaced(view: &View, node: &NodeView) -> bool {
    view.state.attempts.slot(node.slot).is_some_and(|attempts| attempts.was_replaced)
}

/// Why this run replaces a ready node. That erases disks, so the user has to have asked.
pub fn replacement(view: &View, node: &NodeView) -> Option<String> {
    let run = &view.state.run;
    let is_confirmed =
        || run.confirmed.as_ref().is_none_or(|it| it.contains(&node.slot.to_string()));
    if !(run.kind.adds_nodes() && node.is_ready() && node.pool.is_usable()) {
        return None;
    }
    let requested = || {
        let named = view.state.is_named_for_replacement(node.slot);
        named
            .then(|| "that was asked for".to_owned())
            .or_else(|| needs_replacement(view, node))
            .or_else(|| addresses::may_need_new_machine(view, node))
    };
    let reason = run
        .kind
        .is_request()
        .then(requested)
        .flatten()
        .or_else(|| unhealthy_replacement(view, node));
    reason.filter(|_| is_confirmed())
}

/// Why `on_unhealthy: replace` replaces a node. It does not after a failed update, which is the
/// fleet file's fault, nor when the node is unreachable, which may be ours.
fn unhealthy_replacement(view: &View, node: &NodeView) -> Option<String> {
    let problem = node.node.unhealthy.as_ref()?;
    if node.pool.spec.on_unhealthy != Some(OnUnhealthy::Replace)
        || node.node.update.is_some()
        || was_replaced(view, node)
    {
        return None;
    }
    match view.state.is_preview {
        true => Some(format!("if it is still unhealthy: {problem}")),
        false => matches!(health::persistent_verdict(view, node), Some(Health::Failing(_)))
            .then(|| format!("it is unhealthy: {problem}")),
    }
}

/// Whether any of a pool's nodes could have a [`replacement`], without checking each.
pub fn may_replace_any(view: &View, name: &str, pool: &DesiredPool) -> bool {
    let state = view.state;
    let is_troubled = |(_, node): (_, &Node)| node.power.is_some() || node.unhealthy.is_some();
    state.run.kind.adds_nodes()
        && (pool.has_changed_shape()
            || pool.address_use.is_any()
            || matches!(state.run.kind, RunKind::Replace(_))
            || view.due().in_pool(name).rows().any(is_troubled))
}

/// How many of a pool's nodes may be replaced at once. `to_replace` are those not yet begun.
pub fn most_at_once(view: &View, name: &str, pool: &DesiredPool, to_replace: &[NodeView]) -> usize {
    let state = view.state;
    if state.is_preview || pool.spec.all_or_nothing {
        return usize::MAX;
    }
    if state.attempts.rollout(name).is_none_or(|rollout| rollout.finished == 0) {
        return 1;
    }
    let share = (pool.spec.count as usize).div_ceil(SHARE_AT_ONCE);
    let Some((room, price)) = budget_room(view, name, pool, to_replace) else { return share };
    (1..=share).take_while(|count| price * *count <= room).last().unwrap_or(1)
}

/// What `budget.hourly` leaves at the fleet's peak cost, and the price of a new machine.
fn budget_room(
    view: &View,
    name: &str,
    pool: &DesiredPool,
    to_replace: &[NodeView],
) -> Option<(Money, Money)> {
    let state = view.state;
    let cap = state.desired.goal.fleet.budget.hourly?;
    let new = state.open_candidates(name, pool).filter_map(|it| it.price).min()?;
    let rises: Money =
        to_replace.iter().map(|node| new - node.price_paid().unwrap_or_default()).sum();
    Some((cap - (view.steady_rate()? + rises), new))
}

/// Whether `budget.hourly` has no room for a node and its replacement at once.
fn lacks_room(view: &View, node: &NodeView, to_replace: &[NodeView]) -> bool {
    budget_room(view, &node.slot.pool, node.pool, to_replace).is_some_and(|(room, new)| {
        let overlap = |node: &NodeView| {
            let open = view.state.open_candidates(&node.slot.pool, node.pool);
            let extras = view.least_cost(node.pool, open, [node.slot.surge()].into_iter()) - new;
            new.min(node.price_paid().unwrap_or(new)) + extras
        };
        room < if node.pool.spec.all_or_nothing {
            to_replace.iter().map(overlap).sum()
        } else {
            overlap(node)
        }
    })
}

/// Whether a node would be deleted first because the cheapest offer was refused and the next costs
/// more. The user's plan may not have shown that order, and nothing may fit the budget afterwards.
pub fn exceeds_planned_price(view: &View, node: &NodeView, to_replace: &[NodeView]) -> bool {
    let (state, name) = (view.state, node.slot.pool.as_str());
    let planned = || node.pool.candidates.iter().filter_map(|it| it.price).min();
    !state.run.deletes_first
        && state.attempts.pools.get(name).is_some_and(|pool| !pool.unavailable.is_empty())
        && budget_room(view, name, node.pool, to_replace)
            .is_some_and(|(_, new)| planned() < Some(new))
        && lacks_room(view, node, to_replace)
}

/// Why a node has to be deleted before its replacement is created, if it has to.
pub fn deletes_first(view: &View, node: &NodeView, to_replace: &[NodeView]) -> Option<String> {
    if view.state.run.deletes_first {
        return Some("that was asked for".to_owned());
    }
    if lacks_room(view, node, to_replace) {
        return Some("`budget.hourly` has no room for both".to_owned());
    }
    let mut successors = node.pool.configs.iter().filter(|it| it.cloud == node.config.cloud);
    let is_shared =
        |part: &Part| successors.clone().any(|it| it.blueprint.part(&part.name).is_some());
    if node.parts().any(|part| part.counts_nodes() && is_shared(part)) {
        return Some("its lease has no room for both".to_owned());
    }
    // A config is built only when its offer is tried. Until then the old one is the best guess.
    let may_stay =
        node.pool.options.iter().any(|option| option.placement.cloud == node.config.cloud);
    let next = successors.next().or(may_stay.then_some(node.config))?;
    let own = &node.config.machine.exclusive;
    if let Some(shared) = next.machine.exclusive.iter().find(|it| own.contains(it)) {
        return Some(format!("both machines would have {shared}"));
    }
    let needed = next
        .machine
        .dependencies
        .iter()
        .filter(|name| !next.machine.soft_dependencies.contains(name));
    let (mut needed, mut seen) = (Vec::from_iter(needed), Vec::new());
    while let Some(part) = needed.pop().and_then(|name| next.blueprint.part(name)) {
        let mut own = view.records_in(node.slot).map(|(_, record)| record);
        if own
            .any(|it| it.key.part == part.name && !it.to_delete && it.lifetime != Lifetime::Machine)
        {
            return Some(format!("the new machine needs its {} from the start", part.kind));
        }
        seen.push(&part.name);
        needed.extend(part.dependencies.iter().filter(|name| !seen.contains(name)));
    }
    None
}
