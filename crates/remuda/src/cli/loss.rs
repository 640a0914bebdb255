//! Why a command was cut off, if that was because its node was removed or stopped.

use std::collections::BTreeMap;
use std::time::Instant;

use remuda_core::state::Goal;
use remuda_core::{EventKind, Timestamp};
use remuda_engine::{NodeState, RunKind, Silent};
use remuda_ledger::Ledger;
use tokio::sync::Mutex;

use super::context::Context;
use super::exit::{Exit, Failure};
use super::render;

/// How many events are searched: enough for the teardown of a fleet of some hundred nodes.
const LATEST_EVENTS: u32 = 5000;

/// Finds the nodes that were removed or stopped since a command began to work on them.
pub struct NodeLosses {
    ledger: Ledger,
    goal: Goal,
    since: Timestamp,
    /// The last check, which is reused for all the commands that had ended before it began.
    last: Mutex<Option<Check>>,
}

struct Check {
    began: Instant,
    has_asked_clouds: bool,
    by_node: BTreeMap<String, String>,
}

impl NodeLosses {
    pub fn new(ledger: Ledger, goal: Goal, since: Timestamp) -> Self {
        Self { ledger, goal, since, last: Mutex::default() }
    }

    /// What happened to the node of a command that has just failed. `None` if it is unchanged.
    pub async fn of(&self, context: &Context, node: &str, exit: Exit) -> Option<String> {
        let ended = Instant::now();
        // Only a signal or a broken connection is worth a call to the clouds.
        let asks_clouds = exit.0 > 128;
        let mut last = self.last.lock().await;
        let serves =
            |check: &Check| check.began >= ended && (check.has_asked_clouds || !asks_clouds);
        if !last.as_ref().is_some_and(serves) {
            let began = Instant::now();
            let by_node = self.check(context, asks_clouds).await.unwrap_or_default();
            *last = Some(Check { began, has_asked_clouds: asks_clouds, by_node });
        }
        last.as_ref()?.by_node.get(node).cloned()
    }

    async fn check(
        &self,
        context: &Context,
        asks_clouds: bool,
    ) -> Result<BTreeMap<String, String>, Failure> {
        let session = context.session(&self.ledger, self.goal.clone()).await?;
        let mut session = session.with_kind(RunKind::Maintain);
        if asks_clouds {
            session.refresh(&mut Silent).await;
        }
        let mut losses = BTreeMap::new();
        for node in session.status().nodes {
            let loss = match node.state {
                NodeState::Gone => Some("its machine is gone".to_owned()),
                _ => render::stop_cause(&node).map(|cause| format!("it was {cause}")),
            };
            losses.extend(loss.map(|loss| (node.name, loss)));
        }
        // The node that has the name now may be a replacement, so a removal overrides any state.
        let events = self.ledger.events(&self.goal.fleet.name, LATEST_EVENTS).await?;
        for event in events.into_iter().rev().filter(|event| event.at >= self.since) {
            if let (Some(node), EventKind::NodeRemoved | EventKind::NodeFailed) =
                (event.node, event.kind)
            {
                losses.insert(node, event.message);
            }
        }
        Ok(losses)
    }
}
