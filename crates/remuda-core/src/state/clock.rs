//! Keeps a fleet's stored times true when the computer's clock is set back.
//!
//! Nothing tells a clock that was ahead from one that is now behind. So the times move back with
//! the clock, and forward again if the clock returns. No other step forward moves them: it looks
//! just like a virtual machine that was paused, while its fleet was billed.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::FleetState;
use crate::{BootTime, Moment};

/// Computers that share a ledger may differ by this much.
const TOLERANCE_MS: i64 = 60_000;

/// The clock that a term's times are by.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClockNote {
    boot: BootTime,
    /// The latest is last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    steps_back: Vec<StepBack>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct StepBack {
    ms: i64,
    /// The latest stored time that was not moved.
    unmoved: Option<Moment>,
}

impl From<BootTime> for ClockNote {
    fn from(boot: BootTime) -> Self {
        Self { boot, steps_back: Vec::new() }
    }
}

/// By how much stored times were moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClockChange {
    Back(Duration),
    Forward(Duration),
}

impl FleetState {
    /// Afterwards no stored time of something that has happened lies in the future.
    pub fn follow_clock(&mut self, boot: Option<&BootTime>, now: Moment) -> Option<ClockChange> {
        let note = self.term().and_then(|term| term.clock.clone());
        let mut note = note.filter(|note| boot.is_some_and(|boot| boot.id == note.boot.id));
        let measured =
            note.as_mut().zip(boot).map_or(0, |(note, boot)| self.follow(note, boot, now));
        let guessed = self.move_out_of_the_future(now);
        let moved = measured - guessed.map_or(0, |step| step.ms);
        if measured == 0 && guessed.is_none() {
            return None;
        }
        let mut note = note.or(boot.cloned().map(ClockNote::from));
        note.iter_mut().for_each(|note| note.steps_back.extend(guessed));
        self.terms.update(&(), |term| term.clock = note);
        let by = Duration::from_millis(moved.unsigned_abs());
        Some(if moved < 0 { ClockChange::Back(by) } else { ClockChange::Forward(by) })
    }

    /// Within one boot the step is known exactly. Returns how far the times were moved forward.
    fn follow(&mut self, note: &mut ClockNote, boot: &BootTime, now: Moment) -> i64 {
        let step = boot.at.0 - note.boot.at.0;
        let mut moved = 0;
        if step < -TOLERANCE_MS {
            self.move_times(|at| Moment(at.0 + step));
            note.steps_back.push(StepBack { ms: -step, unmoved: None });
            moved = step;
        }
        while let Some(StepBack { ms, unmoved }) = note
            .steps_back
            .pop_if(|back| step - moved > 0 && step - moved + TOLERANCE_MS >= back.ms)
        {
            self.move_times(|at| if Some(at) > unmoved { Moment(at.0 + ms).min(now) } else { at });
            moved += ms;
        }
        note.boot.at.0 += moved;
        moved
    }

    /// Otherwise the step was at least as long as the latest time lies ahead. Times keep their order,
    /// and end before `now`, when a new term may begin.
    fn move_out_of_the_future(&mut self, now: Moment) -> Option<StepBack> {
        let (mut latest, mut unmoved) = (now, None);
        self.move_times(|at| {
            (latest, unmoved) = (latest.max(at), unmoved.max((at <= now).then_some(at)));
            at
        });
        let ms = Some(latest.0 - now.0 + 1).filter(|ms| *ms > TOLERANCE_MS)?;
        let earliest = unmoved.unwrap_or(Moment(i64::MIN));
        self.move_times(|at| if at > now { Moment(at.0 - ms).max(earliest) } else { at });
        Some(StepBack { ms, unmoved })
    }

    /// Applies `new` to every stored time of something that has happened.
    fn move_times(&mut self, mut new: impl FnMut(Moment) -> Moment) {
        let mut apply = |times: &mut dyn Iterator<Item = &mut Moment>| {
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
            let Some(aside) = &mut node.aside else { return is_changed };
            let Some(since) = &mut aside.since else { return is_changed };
            let stay = aside.until - *since;
            let is_moved = apply(&mut [&mut *since].into_iter());
            aside.until = *since + stay;
            is_changed || is_moved
        });
    }
}
