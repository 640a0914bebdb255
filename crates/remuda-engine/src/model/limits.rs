//! The books' side of `ttl`, `budget.total` and `idle`.

use std::collections::BTreeSet;

use remuda_core::driver::{Resource, Status};
use remuda_core::market::Money;
use remuda_core::spec::Slot;
use remuda_core::state::{Aim, Goal, Intent, Place, PowerState, Purchase, Record, RecordId, Term};
use remuda_core::{EventKind, Timestamp, Token};

use super::RunState;

use super::pool::DesiredPool;

impl RunState {
    /// When the fleet's time is up, in whole seconds as a mark has it.
    pub fn expiry(&self) -> Option<Timestamp> {
        let (goal, term) = (&self.desired.goal, self.stored.term()?);
        let end = goal.until.unwrap_or(term.began + goal.fleet.ttl?.duration());
        Some(Timestamp(end.0 + (-end.0).rem_euclid(1000)))
    }

    /// The slots that a pool should have filled.
    pub fn slots(&self, name: &str, pool: &DesiredPool) -> impl Iterator<Item = Slot> {
        let is_dismissed = |slot: &Slot| {
            !self.run.is_request()
                && self.stored.term().is_some_and(|it| it.idle_slots.contains(slot))
        };
        let slots = (0..pool.spec.count).map(move |index| Slot::new(name, index));
        slots.filter(move |slot| !is_dismissed(slot) && !self.desired.goal.vacant.contains(slot))
    }

    /// It takes in the machines that are there already.
    pub(super) fn begin_term(&mut self, latest: Timestamp) {
        let wanted = self.stored.records.values().filter(|record| !record.to_delete);
        let purchases = wanted.filter_map(|record| self.stored.purchase_of(record));
        let began = purchases.map(|purchase| purchase.at).fold(latest, Timestamp::min);
        let clock = self.boot.clone().map(Into::into);
        self.stored.terms.insert((), Term { began, clock, ..Term::default() });
    }

    pub(super) fn warn_of_spend(&mut self, spent: Money, total: Money, now: Timestamp) {
        self.stored.terms.update(&(), |term| term.warned_of = Some(total));
        let message = format!(
            "the fleet has spent an estimated {spent}, and is brought down at its `budget.total` of {total}"
        );
        self.emit(now, EventKind::Warning, &Place::Fleet, message);
    }

    /// The goal that a limit turns this one into.
    pub fn ended_goal(&self, reason: &str) -> Goal {
        Goal { aim: Aim::Down, ended_by: Some(reason.to_owned()), ..self.desired.goal.clone() }
    }

    pub fn expire(&mut self, reason: String, now: Timestamp) {
        self.desired.goal = self.ended_goal(&reason);
        self.desired.pools.clear();
        self.emit(
            now,
            EventKind::Warning,
            &Place::Fleet,
            format!("bringing the fleet down: {reason}"),
        );
        self.memory.expired = Some(reason);
    }

    /// The purchases with no price that a limit depends on: of machines that may exist, and of those
    /// that have run in this term.
    pub fn unpriced(&self) -> impl Iterator<Item = (Token, &Intent, &Purchase)> {
        let on_record: BTreeSet<_> = self
            .stored
            .records
            .values()
            .filter(|it| self.is_machine(it))
            .map(|it| it.token)
            .collect();
        let began = self.stored.term().map(|term| term.began);
        self.stored.intents.iter().filter_map(move |(token, intent)| {
            let purchase = intent.purchase.as_ref().filter(|it| it.price.is_none())?;
            let has_run = purchase.ran_ms > 0 && began.is_some_and(|began| purchase.at >= began);
            (has_run || on_record.contains(token)).then_some((*token, intent, purchase))
        })
    }

    /// Stops or restarts the count of a machine's billed time, by what a listing shows. One that is
    /// about to be started counts, since no listing may follow the start for a long time.
    pub(super) fn meter(&mut self, id: RecordId, machine: &Resource, now: Timestamp) {
        let is_unnoted = |it: &Record| it.first_type.is_none() && machine.machine_type.is_some();
        if self.stored.records.get(&id).is_some_and(is_unnoted) {
            self.stored.records.rewrite(&id, |it| it.first_type.clone_from(&machine.machine_type));
        }
        let is_at_rest = |record: &Record| {
            let node = record.key.place.slot().and_then(|slot| self.stored.nodes.get(slot));
            record.to_delete
                || node.is_some_and(|it| {
                    it.ready_at.is_some() && !matches!(it.power, Some(PowerState::Starting(_)))
                })
        };
        let is_free = machine.status == Status::Stopped && !machine.is_billed_stopped;
        let has_just_stopped = |record: &Record| record.stopped_at.is_none() && is_at_rest(record);
        if let Some(record) =
            self.stored.records.get(&id).filter(|it| is_free && has_just_stopped(it))
        {
            // A timer stops a machine while no Remuda runs, perhaps days before this listing.
            let metered = self.stored.machine_meter(record).map_or(now, |meter| meter.since);
            let at = machine.ends_at.map_or(now, |end| end.max(metered).min(now));
            self.stored.records.rewrite(&id, |record| record.stopped_at = Some(at));
        } else if !is_free
            && matches!(machine.status, Status::Active | Status::Pending | Status::Stopped)
        {
            self.resume_meter(id, now);
        }
    }

    pub(super) fn resume_meter(&mut self, id: RecordId, now: Timestamp) {
        if let Some(since) = self.stored.records.get(&id).and_then(|record| record.stopped_at) {
            self.stored.records.rewrite(&id, |it| {
                (it.stopped_at, it.stopped_ms) =
                    (None, it.stopped_ms + (now - since).as_millis() as u64);
            });
        }
    }
}
