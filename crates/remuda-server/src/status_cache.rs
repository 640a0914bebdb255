//! This replica's cache of the fleets' views. Each read asks the ledger which are still current.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use remuda_control::{OperationId, View};
use remuda_core::Timestamp;
use remuda_core::market::Money;
use remuda_core::state::{Aim, Goal};
use remuda_engine::{NodeState, NodeStatus, Time};
use remuda_ledger::{Ledger, LedgerError, Overview};

use crate::wire::{FleetState, FleetSummary, Limits, PoolSummary};

pub struct StatusCache {
    ledger: Ledger,
    entries: Mutex<BTreeMap<String, FleetEntry>>,
}

/// The cached status of one fleet.
#[derive(Clone)]
pub struct FleetEntry {
    pub overview: Overview,
    pub goal: Arc<GoalSummary>,
    pub view: Arc<View>,
}

/// The part of a goal that every token may see. The goal's scripts may contain private data.
pub struct GoalSummary {
    aim: Aim,
    pools: Vec<PoolSummary>,
    pub budget: Limits,
    source: Option<String>,
}

impl StatusCache {
    pub fn new(ledger: Ledger) -> Self {
        Self { ledger, entries: Mutex::default() }
    }

    /// Returns the current entry of one fleet, or those of all fleets in order of name.
    pub async fn read(&self, fleet: Option<&str>) -> Result<Vec<FleetEntry>, LedgerError> {
        let mut entries = Vec::new();
        for overview in self.ledger.overview(fleet).await? {
            let known = self.entries().get(&overview.name).cloned();
            match known {
                Some(known) if known.overview == overview => entries.push(known),
                known => entries.extend(self.refresh(overview, known).await?),
            }
        }
        Ok(entries)
    }

    /// Returns the entries as they were last read, for when the ledger is unavailable.
    pub fn cached(&self) -> Vec<FleetEntry> {
        self.entries().values().cloned().collect()
    }

    async fn refresh(
        &self,
        overview: Overview,
        known: Option<FleetEntry>,
    ) -> Result<Option<FleetEntry>, LedgerError> {
        let name = overview.name.clone();
        let goal = match &known {
            Some(it) if it.overview.goal_version == overview.goal_version => Arc::clone(&it.goal),
            _ => match self.ledger.goal(&name).await? {
                Some(stored) => Arc::new(GoalSummary::of(&stored.goal)),
                None => return Ok(None),
            },
        };
        let view = match known {
            Some(it) if it.overview.revision == overview.revision => it.view,
            _ => {
                Arc::new(serde_json::from_str(&self.ledger.view(&name).await?).unwrap_or_default())
            }
        };
        let entry = FleetEntry { overview, goal, view };
        self.entries().insert(name, entry.clone());
        Ok(Some(entry))
    }

    fn entries(&self) -> MutexGuard<'_, BTreeMap<String, FleetEntry>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl GoalSummary {
    fn of(Goal { fleet, aim, source, .. }: &Goal) -> Self {
        let pools = fleet.pools.iter().map(|(name, pool)| {
            let mut clouds: Vec<_> = pool.from.iter().map(|it| it.cloud.clone()).collect();
            let mut seen = BTreeSet::new();
            clouds.retain(|cloud| seen.insert(cloud.clone()));
            let volumes = pool.volumes.iter().map(|volume| volume.name.clone()).collect();
            PoolSummary {
                name: name.clone(),
                count: pool.count,
                ready: 0,
                stopped: 0,
                clouds,
                volumes,
            }
        });
        let budget = Limits { hourly: fleet.budget.hourly, total: fleet.budget.total };
        Self { aim: *aim, pools: pools.collect(), budget, source: source.clone() }
    }
}

impl FleetEntry {
    pub fn name(&self) -> &str {
        &self.overview.name
    }

    pub fn state(&self) -> FleetState {
        let Overview { goal_version, last_pass, pending, .. } = self.overview;
        let has_seen_goal = last_pass.is_some_and(|(version, _)| version == goal_version);
        match self.goal.aim {
            _ if self.view.is_changing || pending.is_some() || !has_seen_goal => {
                FleetState::Changing
            }
            _ if self.view.complaint.is_some() => FleetState::Failing,
            Aim::Up if self.view.is_stopped() => FleetState::Stopped,
            Aim::Up => FleetState::Up,
            Aim::Down | Aim::Purge => FleetState::Down,
            Aim::Hold => FleetState::Held,
        }
    }

    pub fn summary(&self, now: Timestamp) -> FleetSummary {
        let Self { overview, goal, view } = self;
        let status = view.status.as_ref();
        let mut nodes = BTreeMap::new();
        view.nodes().iter().for_each(|node| *nodes.entry(node.state.as_str()).or_default() += 1);
        let counted = |pool: &PoolSummary| {
            let count = |state| {
                let is_counted = |node: &&NodeStatus| node.pool == pool.name && node.state == state;
                view.nodes().iter().filter(is_counted).count() as u32
            };
            PoolSummary {
                ready: count(NodeState::Ready),
                stopped: count(NodeState::Stopped),
                ..pool.clone()
            }
        };
        let running = view.nodes().iter().filter(|node| node.state != NodeState::Stopped);
        let gpus = running.filter_map(|node| node.gpus.as_ref());
        FleetSummary {
            name: overview.name.clone(),
            aim: goal.aim,
            state: self.state(),
            pools: goal.pools.iter().map(counted).collect(),
            nodes: nodes.into_iter().map(|(state, count)| (state.to_owned(), count)).collect(),
            gpus: gpus.map(|gpus| gpus.count).fold(0, u32::saturating_add),
            expires_at: status.and_then(|status| status.expires_at).map(Time),
            limit: status.and_then(|status| status.limit),
            hourly_cost: status.map_or(Some(Money::ZERO), |status| status.hourly_cost),
            spent: view.spent(now),
            budget: goal.budget,
            source: goal.source.clone(),
            kept: view.kept().to_vec(),
            leftovers: view.leftovers().to_vec(),
            complaint: view.complaint.clone(),
            expired: view.expired.clone(),
            checked_at: overview.last_pass.map(|(_, at)| Time(at)),
            operation: overview.pending.map(|it| OperationId::new(self.name(), it).to_string()),
        }
    }
}
