//! Enters the planner's decisions in the books.

use std::time::Duration;

use remuda_core::driver::{Lifetime, Resource, Status};
use remuda_core::state::{Intent, Place, Record, RecordId};
use remuda_core::units::HumanDuration;
use remuda_core::{EventKind, Timestamp, Token};

use super::retry::{OPERATION_TIMEOUT, Retry};
use super::{RunState, describe};
use crate::plan::{self, Decision};

impl RunState {
    /// Decides until nothing is left to decide, and shows each decision to `note` beforehand.
    pub fn decide_all(&mut self, now: Timestamp, mut note: impl FnMut(&Self, &Decision)) {
        while let Some(reason) = self.decide_until_limit(now, &mut note) {
            self.expire(reason, now);
        }
    }

    /// The same, but it stops at a limit that has been reached, and returns that. A run has to store
    /// the new goal before it decides anything that follows from it.
    pub fn decide_until_limit(
        &mut self,
        now: Timestamp,
        mut note: impl FnMut(&Self, &Decision),
    ) -> Option<String> {
        loop {
            let decisions = plan::decide(self, now);
            if decisions.is_empty() {
                return None;
            }
            for decision in decisions {
                note(self, &decision);
                match decision {
                    Decision::Expire(reason) => return Some(reason),
                    decision => self.decision(decision, now),
                }
            }
        }
    }

    fn decision(&mut self, decision: Decision, now: Timestamp) {
        match decision {
            Decision::CreateNode(slot, shape) => {
                self.stored.nodes.insert(slot, self.new_node(shape))
            }
            Decision::BuildConfig(pool, candidate) => self.build_config(&pool, candidate),
            Decision::WaitForCapacity(pool, until) => self.wait_for_capacity(&pool, until, now),
            Decision::RetryUnavailable(pool) => self.retry_unavailable(&pool),
            Decision::BeginTerm => self.begin_term(now),
            Decision::EndTerm => _ = self.stored.terms.remove(&()),
            Decision::RefillIdleSlots => {
                self.stored.terms.update(&(), |term| term.idle_slots.clear())
            }
            Decision::WarnOfSpend { spent, total } => self.warn_of_spend(spent, total, now),
            Decision::Expire(reason) => self.expire(reason, now),
            Decision::Start(slot) => self.start(slot, now),
            Decision::MarkReady(slot, own) => self.mark_ready(slot, &own, now),
            Decision::Terminate(slot, removal) => self.terminate(&slot, removal, now),
            Decision::ConfirmLosses(pool, lost, at) => self.confirm_losses(pool, lost, at, now),
            Decision::BeginReplacement(slot, replacement) => {
                self.begin_replacement(slot, replacement, now)
            }
            Decision::Promote(slot, own) => self.promote(&slot, &own, now),
            Decision::EndReplacement(slot) => {
                let rollout = &mut self.memory.pools.entry(slot.pool).or_default().rollout;
                rollout.active.remove(&slot.index);
                rollout.finished += 1;
            }
            Decision::FailRollout(pool) => {
                self.memory.pools.entry(pool).or_default().rollout.has_failed = true
            }
            Decision::SetPower(slot, power) => self.set_power(slot, power, now),
            Decision::FailPowerChange(slot, power, reason) => {
                self.fail_power_change(slot, power, reason, now)
            }
            Decision::SetHealth(slot, problem) => self.set_health(slot, problem, now),
            Decision::BeginUpdate(slot, update, reason) => {
                self.begin_update(slot, update, &reason, now)
            }
            Decision::EndUpdate(slot, shape, peers) => self.end_update(slot, shape, peers, now),
            Decision::FailChange(slot, failure) => self.fail_change(slot, failure, now),
            Decision::NotePeers(slot, peers) => {
                self.stored.nodes.update(&slot, |node| node.peers = Some(peers))
            }
            Decision::RecordVolume(machine, part, disk) => {
                self.record_volume(machine, part, *disk, now)
            }
            Decision::SetLifetime(id, lifetime) => self.set_lifetime(id, lifetime, now),
            Decision::Spare(id) => {
                self.stored.records.update(&id, |record| record.is_spared = true)
            }
            Decision::Supersede(id) => {
                self.stored.records.update(&id, |disk| disk.is_superseded = true)
            }
            Decision::Unspare(id) => {
                self.stored.records.update(&id, |record| record.is_spared = false)
            }
            Decision::Quarantine(slot, quarantine, own) => {
                self.quarantine(slot, quarantine, &own, now)
            }
            Decision::GiveUpRepair(slot, reason) => {
                let message = format!("cannot be mended: {reason}");
                self.emit(now, EventKind::Warning, &Place::Node(slot.clone()), message);
                self.memory.slots.entry(&slot).given_up = Some(reason);
            }
            Decision::StopPool(pool, reason) => {
                self.memory.pools.entry(pool).or_default().stopped = Some(reason);
            }
            Decision::Refuse(key, error) => _ = self.memory.refusals.insert(key, error),
            Decision::MarkForDeletion(id) => self.mark_for_deletion(id),
            Decision::CancelDeletion(id, lifetime) => self.cancel_deletion(id, lifetime),
            Decision::Release(id) => {
                self.stored.records.remove(&id);
                self.memory.observations.remove(&id);
            }
            Decision::GiveUpDeletion(id, reason) => self.give_up_deleting(id, reason, now),
            Decision::Forget(id) => self.forget(id, now),
            Decision::ExplainDoubt(token, until) => self.explain_doubt(token, until, now),
        }
    }

    /// One message covers every doubt so far, as `token`'s is the last to settle.
    fn explain_doubt(&mut self, token: Token, until: Timestamp, now: Timestamp) {
        let doubted = self.stored.intents.iter().filter(|(_, intent)| intent.doubt.is_some());
        self.memory.explained.extend(doubted.map(|(token, _)| *token));
        let Intent { kind, cloud, .. } = &self.stored.intents[&token];
        let wait = HumanDuration::new(Duration::from_secs((until - now).as_secs() + 1));
        let message = format!(
            "watching {cloud} for up to {wait}, in case an unanswered request for {kind} took effect"
        );
        self.emit(now, EventKind::Waiting, &Place::Fleet, message);
    }

    pub(super) fn mark_for_deletion(&mut self, id: RecordId) {
        self.stored.records.update(&id, |record| record.to_delete = true);
        if let Some(observation) = self
            .memory
            .observations
            .get_mut(&id)
            .filter(|s| !s.call.in_flight && s.deletion.deadline.is_none())
        {
            observation.call = Retry::default();
        }
    }

    fn cancel_deletion(&mut self, id: RecordId, lifetime: Lifetime) {
        self.stored
            .records
            .update(&id, |record| (record.to_delete, record.lifetime) = (false, lifetime));
        if let Some(observation) = self.memory.observations.get_mut(&id) {
            (observation.deletion, observation.call) = Default::default();
        }
    }

    pub(super) fn give_up_deleting(&mut self, id: RecordId, reason: String, now: Timestamp) {
        let Some(record) = self.stored.records.get(&id).cloned() else { return };
        let message = format!("cannot delete {}: {reason}", describe(&record));
        self.emit(now, EventKind::Warning, &record.key.place, message);
        self.memory.observations.entry(id).or_default().deletion.stuck = Some(reason);
    }

    /// Starts the clock of a resource that is on its way out, whoever sent it there.
    pub(super) fn expect_gone(&mut self, id: RecordId, now: Timestamp) {
        self.memory
            .observations
            .entry(id)
            .or_default()
            .deletion
            .deadline
            .get_or_insert(now + OPERATION_TIMEOUT);
    }

    /// A kind that takes no mark is found only through its machine. If that went first, whatever
    /// the request made cannot be told from the user's own, and only the user can look.
    fn report_if_untraceable(&mut self, record: &Record, machine: &str, now: Timestamp) {
        let mut listed =
            self.memory.observations.values().filter(|observation| observation.missing.is_none());
        let stands = |found: &Resource| {
            found.id == machine && !matches!(found.status, Status::Deleting | Status::Gone)
        };
        if !listed.any(|observation| observation.resource.as_ref().is_some_and(stands)) {
            let message = format!(
                "an unattached {} may be ours: its create got no clear answer, it takes no mark, and {machine} is gone",
                describe(record)
            );
            self.emit(now, EventKind::Warning, &record.key.place, message.clone());
            self.memory.untraceable.push((record.clone(), message));
        }
    }

    fn forget(&mut self, id: RecordId, now: Timestamp) {
        if self.stored.records.get(&id).is_some_and(|it| !it.to_delete && !it.is_blank) {
            self.note_loss(id);
        }
        let Some(record) = self.stored.records.remove(&id) else { return };
        self.memory.observations.remove(&id);
        self.stored.close_meters(&record, now);
        if record.id.is_none() {
            self.memory.failed_launches.remove(&id);
        }
        let was_in_doubt =
            self.stored.intents.get(&record.token).is_some_and(|i| i.doubt.is_some());
        if let (None, Some(machine), true) = (&record.id, &record.via_machine, was_in_doubt) {
            self.report_if_untraceable(&record, machine, now);
        }
        if record.id.is_some() || was_in_doubt {
            self.look_for_by_products(&record, now);
        }
        if record.id.is_some() {
            let message = format!("{} is gone", describe(&record));
            self.emit(now, EventKind::ResourceDeleted, &record.key.place, message);
        }
    }
}
