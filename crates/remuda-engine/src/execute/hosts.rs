//! What is needed to connect to the nodes: their addresses and keys, and the local tools.

use std::collections::BTreeSet;

use remuda_core::driver::{Driver, Host, Resource, Status};
use remuda_core::spec::{Fleet, Problem, Ready, Slot};
use remuda_core::state::{Record, RecordId};
use remuda_core::store::Store;

use crate::model::RunState;
use crate::plan::View;

/// The host of a slot's node. `None` unless the cloud has reported its machine.
pub fn host(view: &View, slot: &Slot, store: &dyn Store) -> Option<Host> {
    let state = view.state;
    let (id, _) = view.records_in(slot).find(|(_, r)| !r.to_delete && state.is_machine(r))?;
    host_of(view, slot, id, store)
}

/// The host of one of a slot's machines, even of one that is marked for deletion.
pub fn host_of(view: &View, slot: &Slot, id: RecordId, store: &dyn Store) -> Option<Host> {
    let machine = view.state.observed.resource(id)?.clone();
    Some(describe(view, slot, &view.state.stored.records[&id], machine, store))
}

/// The host of a slot's node as the ledger has it, unless Remuda is stopping or starting it.
pub fn recorded_host(view: &View, slot: &Slot, store: &dyn Store) -> Option<Host> {
    let state = view.state;
    state.stored.nodes.get(slot).filter(|node| node.power.is_none())?;
    let (_, record) = view.records_in(slot).find(|(_, r)| !r.to_delete && state.is_machine(r))?;
    let machine = Resource::new(record.id.as_ref()?, None, Status::Active);
    Some(describe(view, slot, record, machine, store))
}

fn describe(
    view: &View,
    slot: &Slot,
    record: &Record,
    mut machine: Resource,
    store: &dyn Store,
) -> Host {
    let state = view.state;
    let shape = if record.to_delete {
        // A static address stays with its machine until one of the two is deleted.
        let mut others = view.records_in(slot).filter(|(_, it)| !state.is_machine(it));
        let address = others.find_map(|(_, it)| it.public_ip.clone());
        machine.public_ip = address.or(machine.public_ip);
        state.stored.first_shape(record)
    } else {
        let (public, private) = view.addresses(slot);
        (machine.public_ip, machine.private_ip) = (public.map(Into::into), private.map(Into::into));
        state.stored.nodes.get(slot).and_then(|n| state.stored.shapes.get(&n.shape))
    };
    let pool = state.desired.goal.fleet.pools.get(slot.pool.as_str());
    Host {
        name: slot.to_string(),
        slot: slot.regular(),
        volumes: shape.map(|shape| shape.volumes.clone()).unwrap_or_default(),
        machine,
        image: shape.and_then(|shape| shape.placement.image.clone()),
        ssh: pool.map(|pool| pool.ssh.clone()).unwrap_or_default(),
        join: shape.and_then(|shape| shape.join.clone()),
        options: shape.map(|shape| shape.placement.options.clone()).unwrap_or_default(),
        secrets: pool.map(|pool| pool.secret_references()).unwrap_or_default(),
        keys: store.keys(&identity(record)),
    }
}

/// The machines on record, as [`Store::keys`] knows them.
pub fn machine_identities(state: &RunState) -> BTreeSet<String> {
    state.stored.records.values().filter(|record| state.is_machine(record)).map(identity).collect()
}

/// Checks that this computer has the tools to reach a cloud's nodes: in all pools, or in those
/// whose `ready` needs access.
pub fn check_tools(
    fleet: &Fleet,
    cloud: &str,
    driver: &dyn Driver,
    of_all_pools: bool,
) -> Result<(), Problem> {
    let Some(access) = driver.access() else { return Ok(()) };
    let has_container = |pool: &remuda_core::spec::Pool| {
        pool.container.is_some() && pool.count > 0 && pool.from.iter().any(|p| p.cloud == cloud)
    };
    if let Some((name, _)) = fleet.pools.iter().find(|(_, pool)| has_container(pool)) {
        access
            .check_docker()
            .map_err(|it| it.under("container").under(name.as_str()).under("pools"))?;
    }
    let mut needing_access = fleet.pools.iter().filter(|(_, pool)| {
        (of_all_pools || pool.ready != Ready::Running) && pool.from.iter().any(|p| p.cloud == cloud)
    });
    needing_access.try_for_each(|(name, pool)| {
        access.check_tools(&pool.ssh).map_err(|problem| problem.under(name.as_str()).under("pools"))
    })
}

/// A machine's identity. Unlike a slot or an address, it never passes to another machine.
pub fn identity(record: &Record) -> String {
    format!("{}-{}", record.token, record.member)
}
