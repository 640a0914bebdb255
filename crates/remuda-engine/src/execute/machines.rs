//! A fleet's machines as jobs need to know them: which can take work, and how to reach each.

use std::collections::BTreeMap;
use std::sync::Arc;

use remuda_core::Timestamp;
use remuda_core::driver::{Driver, Host, Status};
use remuda_core::market::Money;
use remuda_core::spec::Slot;
use remuda_core::state::{Node, PowerState, RecordId};
use remuda_core::store::Store;

use super::hosts;
use crate::model::RunState;
use crate::plan::View;
use crate::report::FleetStatus;

#[derive(Clone)]
pub struct Machine {
    /// Unlike a name or an address, it never passes to another machine.
    pub id: String,
    pub(crate) record: RecordId,
    pub slot: Slot,
    pub cloud: String,
    pub presence: Presence,
    /// Whether it fills its slot, and has been ready.
    pub is_member: bool,
    /// Whether Remuda is about to delete or stop it.
    pub is_leaving: bool,
    /// Why a member cannot take work, as in `is updating`.
    pub obstacle: Option<&'static str>,
    pub hourly_price: Option<Money>,
    /// When it was asked for, and when its timer or its lease ends.
    pub since: Timestamp,
    pub ends_at: Option<Timestamp>,
    pub link: Option<Arc<Link>>,
}

/// The way into a machine.
pub struct Link {
    pub driver: Arc<dyn Driver>,
    pub host: Host,
}

/// What the cloud shows of a machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Running,
    Stopped,
    Gone,
    Unknown,
}

pub fn all(state: &RunState, store: &dyn Store, now: Timestamp) -> Vec<Machine> {
    let (view, status) = (View::new(state, now), FleetStatus::of(state, now));
    let shown = status.nodes.iter().filter_map(|it| Some(((&*it.cloud, it.id.as_deref()?), it)));
    let shown: BTreeMap<_, _> = shown.collect();
    let records = state.stored.records.iter().filter(|(_, record)| state.is_machine(record));
    let machines = records.filter_map(|(&id, record)| {
        let (slot, cloud) = (record.key.place.slot()?, record.key.cloud.as_str());
        let shown = shown.get(&(cloud, record.id.as_deref()?));
        let node = state.stored.nodes.get(slot).filter(|_| !record.to_delete);
        let presence = match state.observed.resource(id).map(|it| &it.status) {
            _ if !state.is_refreshed(cloud) => Presence::Unknown,
            _ if view.is_gone(id) => Presence::Gone,
            Some(Status::Active) => Presence::Running,
            Some(Status::Stopping | Status::Stopped) => Presence::Stopped,
            Some(Status::Deleting | Status::Gone) => Presence::Gone,
            Some(Status::Pending | Status::Failed(_) | Status::Unknown(_)) | None => {
                Presence::Unknown
            }
        };
        let driver = state.desired.clients.get(cloud).map(|client| Arc::clone(&client.driver));
        let link = driver.zip(hosts::host_of(&view, slot, id, store));
        Some(Machine {
            id: hosts::identity(record),
            record: id,
            slot: slot.clone(),
            cloud: cloud.to_owned(),
            presence,
            is_member: slot.is_regular() && node.is_some_and(|it| it.ready_at.is_some()),
            is_leaving: node.is_none_or(|it| matches!(it.power, Some(PowerState::Stopping(_)))),
            obstacle: node.and_then(|node| obstacle(node, presence)),
            hourly_price: shown.and_then(|it| it.hourly_price),
            since: record.since,
            ends_at: shown.and_then(|it| it.ends_at),
            link: link.map(|(driver, host)| Arc::new(Link { driver, host })),
        })
    });
    machines.collect()
}

fn obstacle(node: &Node, presence: Presence) -> Option<&'static str> {
    Some(match (presence, node.power) {
        (Presence::Gone, _) => "is gone",
        (Presence::Unknown, _) => "is not shown running by its cloud",
        (Presence::Stopped, _) | (_, Some(PowerState::Stopping(_))) => "is stopped",
        (_, Some(_)) => "is starting",
        _ if node.unhealthy.is_some() => "is unhealthy",
        _ if node.update.is_some() => "is updating",
        _ => return None,
    })
}
