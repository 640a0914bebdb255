//! The alerts of one fleet, and of the ledger. They are derived from the latest state, so each
//! disappears with its cause.

use remuda_core::state::StopCause;
use remuda_engine::{Concern, Holding, NodeState, NodeStatus};
use remuda_ledger::{LedgerError, RunStatus};

use crate::status_cache::FleetEntry;
use crate::wire::{Alert, AlertKind};

impl FleetEntry {
    pub fn alerts(&self) -> impl Iterator<Item = Alert> {
        let (fleet, view) = (self.name(), &self.view);
        let alert = |kind, cloud: Option<&String>, message| Alert {
            kind,
            fleet: Some(self.name().to_owned()),
            cloud: cloud.cloned(),
            node: None,
            message,
            remedy: None,
        };
        let spared = view.kept().iter().filter(|it| {
            it.concern == Concern::Spared && it.volume.as_ref().is_some_and(|disk| !disk.in_use)
        });
        let holdings =
            view.leftovers().iter().chain(spared).map(|it| Alert::about_holding(fleet, it));
        let nodes = view.nodes().iter().filter_map(|node| Alert::about_node(fleet, node));
        let lost = view.status.iter().flat_map(|status| &status.unreachable);
        let lost = lost.map(move |(cloud, error)| {
            alert(AlertKind::UnreachableCloud, Some(cloud), format!("cannot use {cloud}: {error}"))
        });
        let stalled = view.stalled.iter().map(move |why| Alert {
            remedy: Some("fix the cause, and run `remuda up`".to_owned()),
            ..alert(AlertKind::Stalled, None, why.clone())
        });
        let abandoned = (self.overview.run == Some(RunStatus::Abandoned)).then(|| Alert {
            remedy: Some(format!(
                "the server brings it down; `remuda down {fleet}` does so at once"
            )),
            ..alert(
                AlertKind::AbandonedRun,
                None,
                "its `remuda run` has ended before its teardown".into(),
            )
        });
        holdings.chain(nodes).chain(lost).chain(stalled).chain(abandoned)
    }
}

impl Alert {
    pub(crate) fn about_holding(fleet: &str, holding: &Holding) -> Self {
        let (kind, remedy) = match holding.concern {
            Concern::FailingDelete => (AlertKind::FailingDelete, None),
            Concern::Doubt => (AlertKind::Doubt, None),
            Concern::Orphan => (AlertKind::Orphan, Some(holding.remedy.clone())),
            Concern::Spared => (AlertKind::SparedDisk, Some(holding.remedy.clone())),
            Concern::Unconfirmed | Concern::Kept => (AlertKind::Unconfirmed, None),
        };
        Self {
            kind,
            fleet: Some(fleet.to_owned()),
            cloud: Some(holding.cloud.clone()),
            node: holding.node.clone(),
            message: holding.to_string(),
            remedy,
        }
    }

    pub(crate) fn about_ledger(error: &LedgerError) -> Self {
        let (message, remedy) = (error.summary(), error.remedy());
        Self { kind: AlertKind::Ledger, fleet: None, cloud: None, node: None, message, remedy }
    }

    fn about_node(fleet: &str, node: &NodeStatus) -> Option<Self> {
        let name = &node.name;
        let replace = format!("`remuda up --replace {name}` gives it a fresh machine");
        let (kind, what, remedy) = match node.state {
            NodeState::Failed => (AlertKind::FailedNode, "has failed", replace),
            NodeState::Unhealthy => {
                let remedy = format!("fix the cause, and it recovers by itself; {replace}");
                (AlertKind::UnhealthyNode, "is unhealthy", remedy)
            }
            NodeState::Stopping | NodeState::Stopped
                if node.stopped_by == Some(StopCause::Outside) =>
            {
                let what = match node.billed_while_stopped {
                    true => "was stopped from outside Remuda, and is still billed in full",
                    false => "was stopped from outside Remuda",
                };
                let remedy = format!(
                    "run `remuda start {name} --fleet {fleet}`, or `remuda stop` with the same \
                     arguments to leave it stopped. If it cannot be started, `remuda up` replaces it"
                );
                (AlertKind::StoppedNode, what, remedy)
            }
            _ => return None,
        };
        let reason = node.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        Some(Self {
            kind,
            fleet: Some(fleet.to_owned()),
            cloud: Some(node.cloud.clone()),
            node: Some(name.clone()),
            message: format!("node {name} {what}{reason}"),
            remedy: Some(remedy),
        })
    }
}
