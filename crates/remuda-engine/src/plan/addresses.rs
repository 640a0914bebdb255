//! The addresses that a node reads of the pools that it comes after, and whether they have changed.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use remuda_core::spec::{Addresses, Peers, Pool, PoolAddresses, PublicIp, Slot, digest_of};

use super::{NodeView, View, disruption};
use crate::model::NodePhase;

/// All the addresses that a pool can read.
struct KnownAddresses {
    addresses: Addresses,
    digest: u64,
    /// False while a node that it reads is missing or stopped: the others would shift in the lists.
    is_complete: bool,
}

/// One view's cache of addresses, since rendering templates for each node would be slow.
#[derive(Default)]
pub struct Cache {
    /// The addresses that each pool reads.
    known: RefCell<BTreeMap<String, Rc<KnownAddresses>>>,
    /// Rendered peers, by the pool's size and the first slot that gets the same ones.
    peers: RefCell<BTreeMap<(Slot, u32), Option<Peers>>>,
}

impl View<'_> {
    /// The stored addresses of the pools in a pool's `after`.
    pub fn addresses_for(&self, pool: &Pool) -> Addresses {
        let mut addresses: Addresses =
            pool.after.iter().map(|name| (name.clone(), PoolAddresses::default())).collect();
        for slot in self.state.stored.nodes.keys().filter(|slot| slot.is_regular()) {
            if let Some(pool) = addresses.get_mut(slot.pool.as_str()) {
                let (public, private) = self.addresses(slot);
                pool.public_ips.extend(public.map(str::to_owned));
                pool.private_ips.extend(private.map(str::to_owned));
            }
        }
        addresses
    }
}

fn known(view: &View, node: &NodeView) -> Rc<KnownAddresses> {
    let state = view.state;
    let is_there = |name: &String| {
        let is_running = |it: &NodeView| {
            it.phase().is_running()
                && it.is_complete()
                && view.is_refreshed(&it.config.cloud)
                && disruption::loss(view, it).is_none()
        };
        let wanted = state.desired.pools.get(name).map(|pool| state.slots(name, pool).count());
        wanted == Some(view.nodes_of(name).filter(is_running).count())
    };
    let compute = || {
        let addresses = view.addresses_for(&node.pool.spec);
        let is_complete = node.pool.pools_read.iter().all(is_there);
        Rc::new(KnownAddresses { digest: digest_of(&addresses), addresses, is_complete })
    };
    let mut cache = view.address_cache.known.borrow_mut();
    Rc::clone(cache.entry(node.slot.pool.to_string()).or_insert_with(compute))
}

pub fn are_known(view: &View, node: &NodeView) -> bool {
    !node.pool.address_use.is_any() || known(view, node).is_complete
}

/// The peers that a node would be sent now, in a pool of this size.
pub fn current_peers(view: &View, node: &NodeView, pool_size: u32) -> Option<Peers> {
    (node.pool.address_use.is_any() && are_known(view, node))
        .then(|| render_peers(view, node, pool_size))?
}

fn render_peers(view: &View, node: &NodeView, pool_size: u32) -> Option<Peers> {
    let known = known(view, node);
    let slot =
        Slot::new(&node.slot.pool, if node.pool.differs_by_node { node.slot.index } else { 0 });
    let fill = |(slot, _): &(Slot, u32)| {
        view.state.desired.goal.fleet.peers(slot, &node.pool.spec, pool_size, &known.addresses).ok()
    };
    *view.address_cache.peers.borrow_mut().entry((slot, pool_size)).or_insert_with_key(fill)
}

/// Whether an address that a node reads has changed, but others are still missing from the update.
pub fn awaits_the_rest(view: &View, node: &NodeView) -> bool {
    let Some(last_sent) = node.node.peers.filter(|_| !are_known(view, node)) else { return false };
    render_peers(view, node, last_sent.pool_size).is_some_and(|now| {
        (now.scripts, now.first_boot) != (last_sent.scripts, last_sent.first_boot)
    })
}

/// The peers that a node would be sent now, if any address has changed since `last_sent`.
pub fn changed(view: &View, node: &NodeView, last_sent: Option<Peers>) -> Option<Peers> {
    let last_sent = last_sent.filter(|_| node.pool.address_use.is_any())?;
    (known(view, node).digest != last_sent.addresses)
        .then(|| current_peers(view, node, last_sent.pool_size))?
}

/// Whether a node has an old address that no update can change.
pub fn needs_new_machine(view: &View, node: &NodeView) -> bool {
    let Some((old, new)) = node.node.peers.zip(changed(view, node, node.node.peers)) else {
        return false;
    };
    let uses = node.pool.address_use;
    (uses.at_first_boot && old.first_boot != new.first_boot)
        || (uses.in_scripts
            && old.scripts != new.scripts
            && (node.config.is_drifted() || !node.can_update()))
}

/// Why a node may need replacing, for a preview. That has to name the disks at risk before it is
/// known whether addresses will change.
pub fn may_need_new_machine(view: &View, node: &NodeView) -> Option<String> {
    let uses = node.pool.address_use;
    if !view.state.is_preview || !(uses.at_first_boot || (uses.in_scripts && !node.can_update())) {
        return None;
    }
    let moves = |other: NodeView| {
        let is_starting = matches!(other.phase(), NodePhase::Starting(_));
        !other.is_ready()
            || (is_starting && uses.is_public && other.pool.spec.public_ip != PublicIp::Static)
    };
    let moving = node.pool.pools_read.iter().find(|name| view.nodes_of(name).any(moves))?;
    Some(format!("if the addresses that it reads of `{moving}` change"))
}
