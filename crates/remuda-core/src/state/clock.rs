//! Keeps a fleet's stored times correct when the computer's clock is set back.
//!
//! A clock that was ahead cannot be told from one that is now behind. So the stored times move back
//! with the clock, and forward again if the clock returns. No other step forward moves them: it
//! looks just like a virtual machine that was paused while its fleet was billed.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::FleetState;
use crate::{BootTime, Timestamp};

/// How far the clocks of computers that share a ledger may differ.
const TOLERANCE_MS: i64 = 60_000;

/// The clock by which a term's times were stored, and the steps back that it has made.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClockNote {
    boot: Option<BootTime>,
    /// The steps back that have not been undone, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    steps_back: Vec<StepBack>,
    /// What the clock last read. It is stored only while a guessed step may yet be undone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    last_read: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct StepBack {
    ms: i64,
    /// The latest stored time that was not moved.
    unmoved: Option<Timestamp>,
    /// Whether the step was inferred, not measured. Such a step came with a reboot or another
    /// computer, and so the next one may undo it.
    #[serde(default)]
    is_guessed: bool,
}

impl From<BootTime> for ClockNote {
    fn from(boot: BootTime) -> Self {
        Self { boot: Some(boot), ..Self::default() }
    }
}

/// By how much stored times were moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClockChange {
    Back(Duration),
    Forward(Duration),
}

impl FleetState {
    /// Moves the stored times to follow a change of the clock. Afterwards no stored time of a past
    /// event lies in the future.
    pub fn follow_clock(&mut self, boot: Option<&BootTime>, now: Timestamp) -> Option<ClockChange> {
        let mut note = self.term().and_then(|term| term.clock.clone()).unwrap_or_default();
        let followed = match note.boot.as_mut().zip(boot).filter(|(was, is)| was.id == is.id) {
            Some((was, is)) => {
                let moved = self.follow(&mut note.steps_back, is.at.0 - was.at.0, now);
                was.at.0 += moved;
                moved
            }
            None => {
                note.boot = boot.cloned();
                note.steps_back.retain(|step| step.is_guessed);
                let at_most = note.last_read.map_or(0, |read| now.0 - read.0);
                self.undo(&mut note.steps_back, at_most, now)
            }
        };
        let guessed = self.move_out_of_the_future(now);
        note.steps_back.extend(guessed);
        note.last_read = note.steps_back.iter().any(|step| step.is_guessed).then_some(now);
        let has_moved = followed != 0 || guessed.is_some();
        if has_moved || note.last_read.is_some() {
            self.terms.update(&(), |term| term.clock = Some(note));
        }
        let moved = followed - guessed.map_or(0, |step| step.ms);
        let by = Duration::from_millis(moved.unsigned_abs());
        has_moved.then_some(if moved < 0 {
            ClockChange::Back(by)
        } else {
            ClockChange::Forward(by)
        })
    }

    /// Follows a step of the clock within one boot, where its size is known exactly. Returns how
    /// far the times were moved forward.
    fn follow(&mut self, steps_back: &mut Vec<StepBack>, step: i64, now: Timestamp) -> i64 {
        if step >= -TOLERANCE_MS {
            return self.undo(steps_back, step, now);
        }
        self.move_times(|at| Timestamp(at.0 + step));
        steps_back.push(StepBack { ms: -step, unmoved: None, is_guessed: false });
        step
    }

    /// Undoes the steps back that a step forward makes up for, and returns their sum.
    fn undo(&mut self, steps_back: &mut Vec<StepBack>, step: i64, now: Timestamp) -> i64 {
        let mut moved = 0;
        while let Some(StepBack { ms, unmoved, .. }) =
            steps_back.pop_if(|back| step - moved > 0 && step - moved + TOLERANCE_MS >= back.ms)
        {
            self.move_times(
                |at| if Some(at) > unmoved { Timestamp(at.0 + ms).min(now) } else { at },
            );
            moved += ms;
        }
        moved
    }

    /// Moves back the times that lie in the future, after a step that was not measured. The step
    /// was at least as long as the latest time lies ahead. Times stay in order, and end before
    /// `now`, when a new term may begin.
    fn move_out_of_the_future(&mut self, now: Timestamp) -> Option<StepBack> {
        let (mut latest, mut unmoved) = (now, None);
        self.move_times(|at| {
            (latest, unmoved) = (latest.max(at), unmoved.max((at <= now).then_some(at)));
            at
        });
        let ms = Some(latest.0 - now.0 + 1).filter(|ms| *ms > TOLERANCE_MS)?;
        let earliest = unmoved.unwrap_or(Timestamp(i64::MIN));
        self.move_times(|at| if at > now { Timestamp(at.0 - ms).max(earliest) } else { at });
        Some(StepBack { ms, unmoved, is_guessed: true })
    }

    /// Applies `new` to every stored time of something that has happened.
    fn move_times(&mut self, mut new: impl FnMut(Timestamp) -> Timestamp) {
        let mut apply = |times: &mut dyn Iterator<Item = &mut Timestamp>| {
            let mut is_changed = false;
            for at in times {
                let old = std::mem::replace(at, new(*at));
                is_changed |= old != *at;
            }
            is_changed
        };
        self.terms.update_all(|term| apply(&mut [&mut term.began].into_iter()));
        self.intents.update_all(|it| {
            let own = [&mut it.sending, &mut it.doubt, &mut it.finished].into_iter().flatten();
            let bought = it.purchase.iter_mut().map(|purchase| &mut purchase.at);
            apply(&mut own.chain(bought).chain(it.usage.iter_mut().map(|usage| &mut usage.at)))
        });
        self.records.update_all(|it| {
            let meters = it.meters.iter_mut().map(|meter| &mut meter.since);
            apply(&mut meters.chain([&mut it.since]).chain(&mut it.stopped_at))
        });
        self.nodes.update_all(|node| {
            let is_changed = apply(&mut node.ready_at.iter_mut());
            let Some(quarantine) = &mut node.quarantine else { return is_changed };
            let Some(since) = &mut quarantine.since else { return is_changed };
            let stay = quarantine.until - *since;
            let is_moved = apply(&mut [&mut *since].into_iter());
            quarantine.until = *since + stay;
            is_changed || is_moved
        });
    }
}
