//! How a run ended.

use std::collections::BTreeSet;
use std::time::Duration;

use remuda_core::Timestamp;
use remuda_core::driver::ErrorKind;
use remuda_core::state::Place;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::holding::remedy;
use super::{Concern, FleetStatus, Holding, Shortfall, shortfall};
use crate::model::{DesiredPool, Mode, RunState};
use crate::plan::{View, alarm, listing};

/// The least time to the next alarm, so that a loop cannot spin on a limit that a pass fails to
/// apply.
const LEAST_PAUSE: Duration = Duration::from_millis(250);

/// In rising order of precedence.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Done,
    /// It fell short, and everything that exists is wanted and on record.
    Failed,
    /// A cloud refused the credentials, and nothing was changed.
    Denied,
    Interrupted,
    /// Something unwanted or unconfirmed may still be billed.
    Leftovers,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    #[serde(rename = "outcome")]
    pub verdict: Verdict,
    #[serde(flatten)]
    pub status: FleetStatus,
    pub shortfalls: Vec<Shortfall>,
    /// Failures that belong to no pool.
    pub errors: Vec<String>,
    /// Whether a node was bought and then given up, so that trying again would cost money.
    #[serde(skip)]
    pub wasted_a_node: bool,
    /// Whether all that is amiss is the user's to see to, such as a stopped or unhealthy node.
    #[serde(skip)]
    pub only_needs_the_user: bool,
    /// The limit that brought the fleet down in this run.
    pub expired: Option<String>,
    /// When a limit next calls for a pass.
    #[serde(skip)]
    pub alarm: Option<Timestamp>,
    /// Whether the run broke off, because it lost the lock or the database was unreachable.
    #[serde(skip)]
    pub lost_the_ledger: bool,
}

impl Report {
    pub(crate) fn of(state: &RunState, now: Timestamp) -> Self {
        let view = View::new(state, now);
        let mut status = FleetStatus::of(state, now);
        status.leftovers.extend(unconfirmed(&view));
        let run = &state.run;

        let pools =
            state.desired.pools.iter().filter(|_| state.manages_nodes() && !run.kind.is_targeted());
        let shortfalls: Vec<_> = pools
            .clone()
            .filter_map(|(name, pool)| shortfall::of_pool(&view, name, pool))
            .collect();
        let unchanged = pools
            .clone()
            .filter(|_| run.kind.is_request())
            .flat_map(|(name, pool)| shortfall::unchanged(&view, name, pool));
        let mut failed = state
            .observed
            .clouds
            .iter()
            .filter_map(|(name, cloud)| Some((name, cloud.failure.as_ref()?)));
        let refusal =
            state.standalone().and_then(|standalone| state.attempts.refusals.get(&standalone.key));
        // Invalid pools do not fail a command about something else, such as `stop` or `extend`.
        let judges_pools = run.kind.is_request() || run.kind.is_pass();
        let problems = state.desired.problems().filter(|_| judges_pools && state.manages_nodes());
        let problems: BTreeSet<_> = problems.map(ToString::to_string).collect();
        let errors: Vec<_> = (failed.clone().filter(|_| state.mode == Mode::GarbageCollect))
            .map(|(name, error)| format!("cannot use cloud `{name}`: {error}"))
            .chain(refusal.map(ToString::to_string))
            .chain(problems)
            .chain(unchanged)
            .chain(shortfall::of_power_change(&view))
            .collect();
        let verdict = if !status.leftovers.is_empty() {
            Verdict::Leftovers
        } else if shortfalls.is_empty() && errors.is_empty() {
            Verdict::Done
        } else if !state.attempts.has_sent_changes
            && failed.any(|(_, error)| error.kind == ErrorKind::Denied)
        {
            Verdict::Denied
        } else {
            Verdict::Failed
        };
        let wasted_a_node = !state.attempts.failed_launches.is_empty()
            || state.attempts.slots.given_up().any(|slot| !state.stored.nodes.contains_key(&slot));
        let is_filled = |name: &str, pool: &DesiredPool| {
            state.slots(name, pool).all(|slot| state.stored.has_ready_node(&Place::Node(slot)))
        };
        let only_needs_the_user = errors.is_empty()
            && status.unreachable.is_empty()
            && !wasted_a_node
            && pools.clone().all(|(name, pool)| is_filled(name, pool))
            && status.leftovers.iter().all(|it| it.concern == Concern::Orphan);
        Self {
            verdict,
            shortfalls,
            errors,
            wasted_a_node,
            only_needs_the_user,
            expired: state.attempts.expired.clone(),
            alarm: alarm(&view).map(|at| at.max(now + LEAST_PAUSE)),
            ..Self::of_nothing(status)
        }
    }

    /// The report of a run that had nothing to do.
    pub fn of_nothing(status: FleetStatus) -> Self {
        Self {
            verdict: Verdict::Done,
            status,
            shortfalls: Vec::new(),
            errors: Vec::new(),
            wasted_a_node: false,
            only_needs_the_user: false,
            expired: None,
            alarm: None,
            lost_the_ledger: false,
        }
    }

    /// What went wrong, for a person: empty if nothing did.
    pub fn complaint(&self) -> String {
        let mut lines = self.errors.clone();
        for Shortfall { pool, wanted, ready, reasons, .. } in &self.shortfalls {
            lines.push(format!("pool `{pool}` has {ready} of {wanted} nodes ready"));
            let indented =
                |reason: &String| format!("  {}", reason.trim_end().replace('\n', "\n    "));
            let about_nodes = reasons.iter().take_while(|it| is_about_a_node(it, pool)).count();
            let (nodes, attempts) = reasons.split_at(about_nodes);
            lines.extend(abridged(nodes.iter().map(indented)).chain(attempts.iter().map(indented)));
        }
        let leftovers = &self.status.leftovers;
        if !leftovers.is_empty() {
            lines.push("these may still be billed:".to_owned());
            lines.extend(leftovers.iter().map(|leftover| format!("  {leftover}")));
            let remedies: BTreeSet<_> = leftovers.iter().map(|leftover| &leftover.remedy).collect();
            lines.extend(remedies.iter().map(|remedy| format!("to remove them, run: {remedy}")));
        }
        lines.join("\n")
    }

    /// Adapts the report of a run that may buy nothing: empty slots are no failure, but an
    /// unreachable cloud is.
    pub fn ignore_empty_slots(&mut self) {
        self.shortfalls.clear();
        let unseen = self.status.unreachable.iter();
        self.errors
            .extend(unseen.map(|(cloud, error)| format!("cannot use cloud `{cloud}`: {error}")));
        if self.verdict < Verdict::Interrupted {
            self.verdict = if self.errors.is_empty() { Verdict::Done } else { Verdict::Failed };
        }
    }

    pub(crate) fn fail(&mut self, error: String) {
        if !self.errors.contains(&error) {
            self.errors.push(error);
        }
        self.verdict = self.verdict.max(Verdict::Failed);
    }
}

/// The first few lines, and a count of the rest. A pool's nodes tend to fail alike.
fn abridged(lines: impl ExactSizeIterator<Item = String>) -> impl Iterator<Item = String> {
    const SHOWN: usize = 8;
    let hidden = lines.len().checked_sub(SHOWN).filter(|hidden| *hidden > 0);
    lines
        .take(SHOWN)
        .chain(hidden.map(|hidden| format!("  and {hidden} more; see `remuda events`")))
}

fn is_about_a_node(reason: &str, pool: &str) -> bool {
    let slot = reason.split_once(": ").and_then(|(subject, _)| subject.rsplit_once('-'));
    slot.is_some_and(|(name, index)| name == pool && index.parse::<u32>().is_ok())
}

/// Holdings for what has no record, but is not known to be absent.
fn unconfirmed(view: &View) -> Vec<Holding> {
    let state = view.state;
    let holding = |cloud: &str, kind: &str, reason| Holding {
        cloud: cloud.to_owned(),
        kind: kind.to_owned(),
        id: None,
        node: None,
        volume: None,
        hourly_cost: None,
        concern: Concern::Doubt,
        reason,
        remedy: remedy(state, false),
    };
    let records = || state.stored.records.values();
    let listed: BTreeSet<_> =
        records().filter(|r| r.to_delete || r.id.is_none()).map(|r| r.token).collect();
    let mut holdings: Vec<_> = (view.open_doubts())
        .filter(|(token, intent, _)| !listed.contains(token) && state.is_refreshed(&intent.cloud))
        .map(|(_, intent, _)| {
            holding(&intent.cloud, &intent.kind, "its create got no clear answer".into())
        })
        .collect();
    // However old a doubt is, a listing with a gap does not end it.
    let unexplained = state.stored.intents_in_doubt().map(|(_, intent)| intent);
    let gaps: BTreeSet<_> = unexplained
        .filter(|it| state.desired.aim().is_down() && it.made.len() < it.count as usize)
        .filter_map(|it| {
            Some((&it.cloud, &it.kind, state.observed.listing(&it.cloud, &it.kind)?.gap.as_ref()?))
        })
        .collect();
    holdings.extend(gaps.into_iter().map(|(cloud, kind, gap)| {
        holding(cloud, kind, format!("its create got no clear answer, and {gap}"))
    }));
    holdings.extend(state.attempts.untraceable.iter().map(|(record, reason)| Holding {
        remedy: "the cloud's own console".to_owned(),
        ..holding(&record.key.cloud, &record.kind, reason.clone())
    }));
    for (cloud, _) in state.stored.clouds.iter().filter(|(_, binding)| binding.in_use) {
        let listings = state.observed.clouds.get(cloud).map(|observed| &observed.listings);
        let needs_listing = listings
            .is_some_and(|all| all.values().any(|kind| kind.needed_since.is_some()))
            || !listing::awaited_children(state, cloud).is_empty();
        let mut here = records().filter(|record| record.key.cloud == *cloud);
        let is_accounted_for = match state.desired.aim().is_down() {
            true => here.any(|record| record.to_delete),
            false => here.next().is_some(),
        };
        if (needs_listing || !state.is_refreshed(cloud)) && !is_accounted_for {
            let error = state
                .observed
                .cloud_failure(cloud)
                .map(|error| format!(": {error}"))
                .unwrap_or_default();
            let reason = format!("the cloud has not shown that nothing is left{error}");
            holdings.push(Holding {
                concern: Concern::Unconfirmed,
                ..holding(cloud, "anything", reason)
            });
        }
    }
    holdings
}
