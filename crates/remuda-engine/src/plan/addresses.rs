//! The addresses that a node reads of the pools that it comes after, and whether they have changed.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use remuda_core::spec::{Addresses, Pool, PoolAddresses, PublicIp, digest_of};
use remuda_core::state::{Peers, PowerState, Slot};

use super::disruption;
use super::view::{NodeView, View};

/// All the addresses that a pool can read, and their digest.
type Complete = Rc<(Addresses, u64)>;

/// What one view has worked out, since filling in templates for each node would be slow.
#[derive(Default)]
pub struct Cache {
    /// By pool.
    complete: RefCell<BTreeMap<String, Option<Complete>>>,
    /// By the first slot that gets the same, and the pool's size.
    peers: RefCell<BTreeMap<(Slot, u32), Option<Peers>>>,
}

impl View<'_> {
    /// Those on record, of the pools in `after`.
    pub fn addresses_for(&self, pool: &Pool) -> Addresses {
        let mut addresses: Addresses =
            pool.after.iter().map(|name| (name.clone(), PoolAddresses::default())).collect();
        for slot in self.world.state.nodes.keys().filter(|slot| slot.is_regular()) {
            if let Some(pool) = addresses.get_mut(&slot.pool) {
                let (public, private) = self.addresses(slot);
                pool.public_ips.extend(public.map(str::to_owned));
                pool.private_ips.extend(private.map(str::to_owned));
            }
        }
        addresses
    }
}

/// `None` while a node of those pools is missing or stopped: the others would move up in the lists.
fn complete(view: &View, node: &NodeView) -> Option<Complete> {
    let world = view.world;
    let is_there = |name: &String| {
        let is_running = |it: &NodeView| {
            it.is_ready()
                && matches!(it.node.power, None | Some(PowerState::Booting))
                && it.is_whole()
                && view.is_surveyed(&it.choice.cloud)
                && disruption::loss(view, it).is_none()
        };
        let wanted = world.target.pools.get(name).map(|pool| world.slots(name, pool).count());
        wanted == Some(view.nodes_of(name).filter(is_running).count())
    };
    let work_out = || {
        let addresses = node
            .pool
            .spec
            .after
            .iter()
            .all(is_there)
            .then(|| view.addresses_for(&node.pool.spec))?;
        let digest = digest_of(&addresses);
        Some(Rc::new((addresses, digest)))
    };
    view.address_cache
        .complete
        .borrow_mut()
        .entry(node.slot.pool.clone())
        .or_insert_with(work_out)
        .clone()
}

pub fn are_known(view: &View, node: &NodeView) -> bool {
    !node.pool.address_use.is_any() || complete(view, node).is_some()
}

/// What a node would be told now, in a pool of this size.
pub fn present(view: &View, node: &NodeView, pool_size: u32) -> Option<Peers> {
    let known = node.pool.address_use.is_any().then(|| complete(view, node))??;
    let slot = Slot::new(&node.slot.pool, if node.pool.singly { node.slot.index } else { 0 });
    let fill = |(slot, _): &(Slot, u32)| {
        view.world.target.goal.fleet.peers(slot, &node.pool.spec, pool_size, &known.0).ok()
    };
    *view.address_cache.peers.borrow_mut().entry((slot, pool_size)).or_insert_with_key(fill)
}

/// The same, if any address has changed since the node was told `told`.
pub fn changed(view: &View, node: &NodeView, told: Option<Peers>) -> Option<Peers> {
    let told = told.filter(|_| node.pool.address_use.is_any())?;
    complete(view, node).filter(|known| known.1 != told.addresses)?;
    present(view, node, told.pool_size)
}

/// Whether a node has an old address where no update reaches.
pub fn needs_new_machine(view: &View, node: &NodeView) -> bool {
    let Some((old, new)) = node.node.peers.zip(changed(view, node, node.node.peers)) else {
        return false;
    };
    let uses = node.pool.address_use;
    (uses.at_first_boot && old.first_boot != new.first_boot)
        || (uses.in_scripts
            && old.scripts != new.scripts
            && (node.choice.is_outdated() || !node.can_update()))
}

/// For a plan, which has to name a node's disks before it is known whether addresses will change.
pub fn may_need_new_machine(view: &View, node: &NodeView) -> Option<String> {
    let uses = node.pool.address_use;
    if !view.world.orders.is_preview
        || !(uses.at_first_boot || (uses.in_scripts && !node.can_update()))
    {
        return None;
    }
    let moves = |other: NodeView| {
        let is_starting = matches!(other.node.power, Some(PowerState::Starting(_)));
        !other.is_ready()
            || (is_starting && uses.is_public && other.pool.spec.public_ip != PublicIp::Static)
    };
    let moving = node.pool.spec.after.iter().find(|name| view.nodes_of(name).any(moves))?;
    Some(format!("if the addresses that it reads of `{moving}` change"))
}
