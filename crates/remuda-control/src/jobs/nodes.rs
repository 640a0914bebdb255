//! A fleet's machines, as a dispatcher last saw them.

use std::collections::BTreeMap;
use std::time::Duration;

use remuda_core::Timestamp;
use remuda_core::spec::Fleet;
use remuda_engine::{Machine, Presence, Silent};
use remuda_ledger::FleetVersions;

use crate::{Control, Error};

/// How long before its timer or its lease ends a machine's jobs are stopped and saved, at most.
const LAST_MINUTES: Duration = Duration::from_secs(5 * 60);

pub struct Nodes {
    pub fleet: Fleet,
    /// By id.
    pub machines: BTreeMap<String, Machine>,
    /// How many nodes a repair would leave each pool with.
    pub slots: BTreeMap<String, usize>,
    /// The versions that it was read at. `None` if it has only the machines of an evacuation.
    pub versions: Option<FleetVersions>,
    /// When the clouds were asked.
    pub as_of: Timestamp,
}

impl Nodes {
    /// Asks the clouds. `versions` have to have been read before.
    pub async fn load(
        control: &Control,
        fleet: &str,
        versions: FleetVersions,
    ) -> Result<Self, Error> {
        let as_of = control.runtime.clock.now();
        control.ledger.sync_keys(fleet).await?;
        let mut session = control.follow(fleet).await?;
        session.refresh(&mut Silent).await;
        let fleet = session.goal().fleet.clone();
        let slots = fleet.pools.keys().map(|name| (name.clone(), session.slots_of(name))).collect();
        Ok(Self { slots, versions: Some(versions), ..Self::only(fleet, session.machines(), as_of) })
    }

    pub fn only(fleet: Fleet, machines: Vec<Machine>, as_of: Timestamp) -> Self {
        let machines = machines.into_iter().map(|it| (it.id.clone(), it)).collect();
        Self { fleet, machines, slots: BTreeMap::new(), versions: None, as_of }
    }

    /// Keeps the way into each machine whose cloud could not be asked this time.
    pub fn inherit(&mut self, earlier: Self) {
        for (id, old) in earlier.machines {
            if let Some(new) =
                self.machines.get_mut(&id).filter(|it| it.presence == Presence::Unknown)
            {
                new.link = new.link.take().or(old.link);
            }
        }
    }

    pub fn presence(&self, machine: &str) -> Presence {
        match self.machines.get(machine) {
            Some(machine) => machine.presence,
            None if self.versions.is_some() => Presence::Gone,
            None => Presence::Unknown,
        }
    }

    /// The machines that fill a pool's slots, by index.
    pub fn members(&self, pool: &str) -> Vec<&Machine> {
        let is_member =
            |it: &&Machine| it.slot.pool == pool && it.is_member && it.presence != Presence::Gone;
        let mut members: Vec<_> = self.machines.values().filter(is_member).collect();
        members.sort_by_key(|it| it.slot.index);
        members
    }
}

/// Whether the cloud is about to end a machine by itself, which would leave no time to save anything.
pub fn is_ending(machine: &Machine, now: Timestamp) -> bool {
    machine.ends_at.is_some_and(|end| end - now <= LAST_MINUTES.min((end - machine.since) / 10))
}
