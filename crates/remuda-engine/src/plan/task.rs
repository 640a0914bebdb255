//! What a command asks for besides its goal. None of it is stored, so no later run repeats it.

use std::collections::BTreeSet;

use remuda_core::Timestamp;
use remuda_core::driver::{Lifetime, Stopping};
use remuda_core::spec::{Problem, Slot};
use remuda_core::state::Aim;
use serde::{Deserialize, Serialize};

use super::{NodeView, View, volumes};
use crate::model::{RunKind, RunState};

/// Something to do to some of a fleet's nodes or disks, for `Session::set_task`.
///
/// `nodes` are the names of pools or of nodes, and none stands for the whole fleet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    /// Stop these, keep their disks, and buy nothing.
    Stop { nodes: Vec<String> },
    /// Start these again, and buy nothing.
    Start { nodes: Vec<String> },
    /// Give these fresh machines, as part of an `up`.
    Replace { nodes: Vec<String> },
    /// Delete kept or spared disks that no node uses, by their ids, and buy nothing.
    DeleteVolumes { ids: BTreeSet<String> },
}

impl Task {
    /// Resolves the task's names, and refuses what the ledger alone shows to be impossible.
    pub(crate) fn run_kind(&self, state: &RunState, now: Timestamp) -> Result<RunKind, Problem> {
        let view = View::new(state, now);
        match self {
            Self::Stop { nodes } => select_for_power(&view, nodes, true).map(RunKind::Stop),
            Self::Start { nodes } => select_for_power(&view, nodes, false).map(RunKind::Start),
            Self::Replace { nodes } => named(state, nodes).map(RunKind::Replace),
            Self::DeleteVolumes { ids } => {
                check_deletable(&view, ids)?;
                Ok(RunKind::DeleteVolumes(ids.clone()))
            }
        }
    }
}

fn named(state: &RunState, names: &[String]) -> Result<BTreeSet<Slot>, Problem> {
    let slots = || state.stored.nodes.keys().filter(|slot| slot.is_regular());
    let mut chosen: BTreeSet<_> = slots().filter(|_| names.is_empty()).cloned().collect();
    for name in names {
        let is_pool = state.desired.goal.fleet.pools.contains_key(name);
        let matching: Vec<_> = slots()
            .filter(|slot| if is_pool { slot.pool == *name } else { slot.to_string() == *name })
            .collect();
        if matching.is_empty() && !is_pool {
            let pools = state.desired.goal.fleet.pools.keys().cloned();
            let known: Vec<_> = pools.chain(slots().map(Slot::to_string)).collect();
            return Err(Problem::unknown("pool or node", name, known.iter().map(String::as_str)));
        }
        chosen.extend(matching.into_iter().cloned());
    }
    Ok(chosen)
}

fn select_for_power(view: &View, names: &[String], stops: bool) -> Result<BTreeSet<Slot>, Problem> {
    let (state, verb) = (view.state, if stops { "stopped" } else { "started" });
    let slots = named(state, names)?;
    if state.desired.aim() != Aim::Up || slots.is_empty() {
        let message = format!("fleet `{}` has no such nodes up", state.desired.fleet_name());
        return Err(Problem::new(message).hint("run `remuda up`"));
    }
    let mut chosen = BTreeSet::new();
    for slot in slots {
        match view.node(&slot, &state.stored.nodes[&slot]).filter(NodeView::is_ready) {
            Some(node) => match node.config.machine.stopping {
                Stopping::Impossible(why) if stops => {
                    let message = format!(
                        "{slot} cannot be stopped: {why}. Giving it back instead would erase {}",
                        disks_at_risk(&node)
                    );
                    return Err(Problem::new(message).hint(
                        "copy off what you need, and then run `remuda scale` or `remuda down`",
                    ));
                }
                Stopping::Impossible(why)
                    if node.node.power.is_some() || names.contains(&slot.to_string()) =>
                {
                    let message = format!(
                        "{slot} cannot be started: {why}. Replacing it would erase {}",
                        disks_at_risk(&node)
                    );
                    return Err(
                        Problem::new(message).hint("`remuda up` replaces it, if it has stopped")
                    );
                }
                _ => _ = chosen.insert(slot.clone()),
            },
            None => {
                let message = format!("{slot} has not been ready yet, so it cannot be {verb}");
                return Err(Problem::new(message)
                    .hint("let `remuda up` finish first, or name the other nodes"));
            }
        }
    }
    Ok(chosen)
}

fn disks_at_risk(node: &NodeView) -> String {
    let volumes = node.pool.spec.volumes.iter().filter(|volume| !volume.keep);
    let scratch = node.config.machine.scratch.map(|it| format!(", its {}", it.name));
    let others = volumes.map(|volume| format!(", its volume `{}`", volume.name)).chain(scratch);
    let own = node.config.machine.own_disk.unwrap_or("boot disk");
    format!("its {own}{}", others.collect::<String>())
}

pub fn check_deletable(view: &View, ids: &BTreeSet<String>) -> Result<(), Problem> {
    ids.iter().try_for_each(|id| check_one_deletable(view, id))
}

fn check_one_deletable(view: &View, id: &str) -> Result<(), Problem> {
    let state = view.state;
    let persistent = state.stored.records.iter().filter(|(_, it)| {
        (it.lifetime == Lifetime::Kept || it.is_spared) && state.desired.is_disk(it)
    });
    let Some((&record, disk)) = persistent.clone().find(|(_, it)| it.id.as_deref() == Some(id))
    else {
        return Err(Problem::unknown(
            "kept volume",
            id,
            persistent.filter_map(|(_, it)| it.id.as_deref()),
        ));
    };
    match disk.key.place.slot().filter(|_| !disk.to_delete && volumes::is_in_use(view, record)) {
        Some(slot) => Err(Problem::new(format!("{id} is in use by {slot}"))
            .hint("it can be deleted once that node has gone, as after `remuda down`")),
        None => Ok(()),
    }
}
