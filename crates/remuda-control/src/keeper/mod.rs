//! The background keeper: a detached process that enforces one fleet's limits while no command
//! does.

mod launch;
mod need;

use std::sync::Arc;
use std::time::Duration;

use remuda_engine::{Observer, Secrets, Silent};
use remuda_ledger::{Keeper, KeeperKind, LedgerError, Registration};
use tokio::sync::watch;

pub use launch::{KeeperLaunch, LOG_FILTER, is_off};
pub use need::{has_limit, has_unfinished_teardown, needs_keeper};

use crate::{Control, FinishedPass, Listener, Reconciler, Role};

/// How often a keeper checks whether it has been replaced or told to stop.
const REGISTRATION_CHECK: Duration = Duration::from_millis(400);
const SERVER_CHECK: Duration = Duration::from_secs(2);

/// Makes this process the keeper of one fleet or of all, until `stop`, until another replaces it,
/// or until nothing is left to enforce. It fails if its ledger is gone.
pub async fn enforce(
    control: &Control,
    fleet: Option<&str>,
    secrets: Secrets,
    stop: impl Future<Output = ()>,
) -> Result<(), LedgerError> {
    let ledger = &control.ledger;
    let mut stop = std::pin::pin!(stop);
    loop {
        let registration = ledger.register_keeper(KeeperKind::Background, fleet).await?;
        let complaints = Arc::new(ComplaintCollector::default());
        let mut reconciler = Reconciler::new(control.clone(), Role::Keeper, complaints.clone())
            .with_secrets(secrets.clone());
        if let Some(fleet) = fleet {
            reconciler = reconciler.only(fleet);
        }
        let mut was_stopped = false;
        let stopping = async {
            tokio::select! {
                () = &mut stop => {}
                () = server_is_back(control), if fleet.is_none() => {
                    let _ = ledger.deregister_keeper(registration.id()).await;
                }
                () = report_until_deregistered(&registration, complaints.0.subscribe()) => {}
            }
            was_stopped = true;
        };
        reconciler.run(stopping).await?;
        if was_stopped {
            // After a signal its row stays, so that the next command starts another.
            return Ok(());
        }
        // A command stores its goal, and then checks for a keeper. This keeper deregisters, and
        // then checks for a goal. So whichever comes second sees the other.
        let last_seen = ledger.overview(fleet).await?;
        ledger.deregister_keeper(registration.id()).await?;
        if ledger.overview(fleet).await? == last_seen && !is_needed(control, fleet).await {
            return Ok(());
        }
    }
}

/// Completes once a server is running, when the keeper of all fleets is no longer needed.
async fn server_is_back(control: &Control) {
    let is_server = |it: &Keeper| it.is_running && it.kind == KeeperKind::Server;
    while !control.ledger.keepers().await.is_ok_and(|all| all.iter().any(is_server)) {
        tokio::time::sleep(SERVER_CHECK).await;
    }
}

async fn is_needed(control: &Control, fleet: Option<&str>) -> bool {
    control.fleets_needing_keepers(fleet).await.map_or(true, |fleets| !fleets.is_empty())
}

async fn report_until_deregistered(
    registration: &Registration,
    complaints: watch::Receiver<OpenComplaints>,
) {
    let mut stored = String::new();
    while !registration.is_deregistered().await.unwrap_or_default() {
        let text = Vec::from_iter(complaints.borrow().values().cloned()).join("\n");
        if text != stored && registration.set_complaint(&text).await.is_ok() {
            stored = text;
        }
        tokio::time::sleep(REGISTRATION_CHECK).await;
    }
}

/// What the last pass over each fleet could not do. The key is empty for the loop itself.
type OpenComplaints = std::collections::BTreeMap<String, String>;

#[derive(Default)]
struct ComplaintCollector(watch::Sender<OpenComplaints>);

impl Listener for ComplaintCollector {
    fn observer(&self, _: &str) -> Box<dyn Observer + '_> {
        Box::new(Silent)
    }

    fn passed(&self, FinishedPass { fleet, after, .. }: &FinishedPass<'_>) {
        self.0.send_modify(|open| {
            open.retain(|key, _| !key.is_empty() && key != fleet);
            let complaint = after.complaint.as_ref().map(|it| format!("fleet `{fleet}`: {it}"));
            open.extend(complaint.map(|complaint| ((*fleet).to_owned(), complaint)));
        });
    }

    fn failed(&self, message: &str) {
        self.0.send_modify(|open| _ = open.insert(String::new(), message.to_owned()));
    }

    fn recovered(&self) {
        self.0.send_modify(|open| _ = open.remove(""));
    }
}
