//! Moves attempts, tasks and jobs on by what has been seen of them. It does no I/O.

use std::collections::HashMap;
use std::time::Duration;

use remuda_core::units::HumanDuration;
use remuda_core::{EventKind, Timestamp};
use remuda_engine::Presence;

use super::calls::Seen;
use super::model::{Attempt, Cause, End, Job, Results, Task};
use super::nodes::{Nodes, is_ending};
use super::{Ending, JobState, NodeError, Queue};

const RETRIES: u32 = 3;
/// How long the other ranks may go on after one has failed, to end by themselves and say why.
const AFTER_A_FAILURE: Duration = Duration::from_secs(5);
/// The times from SIGTERM to SIGKILL: as a rule, and when the command may want to write a checkpoint.
const GRACE: Duration = Duration::from_secs(10);
pub const CHECKPOINT_GRACE: Duration = Duration::from_secs(60);

pub struct Facts<'a> {
    pub nodes: &'a Nodes,
    /// By the ranks' keys.
    pub seen: &'a HashMap<String, Seen>,
    pub now: Timestamp,
}

/// Returns whether an attempt waits for the clouds to be asked again.
pub fn advance(queue: &mut Queue, facts: &Facts) -> bool {
    let mut needs_refresh = false;
    for id in queue.ids() {
        let job = queue.job(id);
        if id <= queue.head.cancelled_through && job.abort.is_none() && !job.has_ended() {
            queue.edit(id).abort = Some(End::cancelled("the fleet was brought down", facts.now));
        }
        let is_open = |task: &Task| {
            let mut ranks = task.attempts.iter().flat_map(|it| &it.ranks);
            task.current().is_some()
                || ranks.any(|it| !matches!(it.results, Results::Saved { .. } | Results::Lost))
        };
        let open = queue.job(id).tasks.iter().filter(|(_, task)| is_open(task));
        for (index, mut task) in
            open.map(|(index, task)| (*index, task.clone())).collect::<Vec<_>>()
        {
            let job = queue.job(id);
            task.attempts.iter_mut().for_each(|attempt| note_results(job, index, attempt, facts));
            let mut lost = None;
            if let Some(attempt) = task.attempts.last_mut().filter(|it| !it.is_over) {
                note_ends(job, index, attempt, facts);
                if awaits_verdict(attempt, facts) {
                    needs_refresh = true;
                } else {
                    lost = conclude(job, index, &mut task, facts);
                }
            }
            queue.set_task(id, index, task);
            lost.map(|message| queue.emit(facts.now, EventKind::Job, message));
        }
        end_job(queue, id, facts.now);
    }
    needs_refresh
}

fn note_results(job: &Job, task: u32, attempt: &mut Attempt, facts: &Facts) {
    for number in 0..attempt.ranks.len() {
        let seen =
            facts.seen.get(&job.key(task, attempt, number)).and_then(|it| it.results.clone());
        let rank = &mut attempt.ranks[number];
        match (&rank.results, seen) {
            (Results::Pending, Some(results)) => rank.results = results,
            (Results::OnNode(_), _) if facts.nodes.presence(&rank.machine) == Presence::Gone => {
                rank.results = Results::Lost
            }
            _ => {}
        }
    }
}

/// Gives an attempt the reason why it cannot succeed, and has its other ranks stopped.
pub fn spoil(attempt: &mut Attempt, cause: Cause, now: Timestamp, grace: Duration) {
    let is_failure =
        |cause: &Cause| matches!(cause, Cause::Final(it) if it.state == JobState::Failed);
    attempt.stop_by(if is_failure(&cause) { now + AFTER_A_FAILURE } else { now }, grace);
    // A rank often fails because it has lost a peer, before that loss is known here.
    let takes_over = match (&attempt.cause, &cause) {
        (None, _) => true,
        (Some(old @ Cause::Final(_)), Cause::Lost(_)) => is_failure(old),
        (Some(Cause::Lost(_)), Cause::Final(_)) => !is_failure(&cause),
        (Some(_), _) => false,
    };
    if takes_over {
        attempt.cause = Some(cause);
    }
}

/// Notes the ranks that have ended, or whose machines have.
fn note_ends(job: &Job, task: u32, attempt: &mut Attempt, facts: &Facts) {
    let now = facts.now;
    if let Some(end) = &job.abort {
        let grace = if end.reason.as_deref() == Some(super::commands::CANCELLED) {
            GRACE
        } else {
            CHECKPOINT_GRACE
        };
        spoil(attempt, Cause::Final(end.clone()), now, grace);
    }
    for number in 0..attempt.ranks.len() {
        let (seen, started_at) =
            (facts.seen.get(&job.key(task, attempt, number)), attempt.started_at);
        let rank = &mut attempt.ranks[number];
        let (node, machine) = (rank.node.clone(), facts.nodes.machines.get(&rank.machine));
        let failed =
            |exit_code, reason| Some(Cause::Final(End { exit_code, ..End::failed(reason, now) }));
        let lost = |how: &str| Some(Cause::Lost(format!("{node} {how}")));
        let fate = match facts.nodes.presence(&rank.machine) {
            Presence::Gone => lost("is gone"),
            Presence::Stopped => lost("was stopped"),
            Presence::Running | Presence::Unknown => None,
        };
        let cause = if rank.ended_at.is_some() {
            // A signal may have been the first sign of the machine's end.
            let has_nothing_to_show = rank.results == Results::Lost && !job.spec.outputs.is_empty();
            fate.filter(|_| {
                rank.exit_code.is_some_and(|it| it > 128 || (it == 0 && has_nothing_to_show))
            })
        } else if let Some((ending, lasted)) = seen.and_then(|it| it.end) {
            rank.ended_at =
                Some(started_at.zip(lasted).map_or(now, |(start, it)| now.min(start + it)));
            match ending {
                Ending::Exited(code) => {
                    rank.exit_code = Some(code);
                    failed(code, format!("it exited with status {code} on {node}"))
                        .filter(|_| code != 0)
                }
                Ending::TimedOut => {
                    let limit = job.spec.timeout.unwrap_or(HumanDuration::new(Duration::ZERO));
                    failed(124, format!("it ran past its `timeout` of {limit}"))
                }
                Ending::DiskFull => failed(1, format!("the disk of {node} is full")),
                Ending::Missing => {
                    failed(1, format!("its files in .remuda/jobs on {node} were removed"))
                }
                Ending::Preempted => lost("is being taken back by its cloud"),
                Ending::Vanished => lost("rebooted, or its runner was killed"),
                Ending::Stopped => None,
            }
        } else if let Some(error) =
            seen.and_then(|it| it.given_up.as_ref()).filter(|_| fate.is_none())
        {
            rank.ended_at = Some(now);
            match error {
                NodeError::Unreachable(why) => lost(&format!("cannot be reached: {why}")),
                NodeError::DiskFull => failed(1, format!("the disk of {node} is full")),
                NodeError::Failed(why) => failed(1, format!("it cannot run on {node}: {why}")),
            }
        } else if fate.is_some() || seen.is_some_and(|it| it.is_doomed) {
            rank.ended_at = Some(now);
            fate.or(lost("is being taken back by its cloud"))
        } else {
            let ending =
                || End::cancelled(format!("the time of {node} in its cloud was about to end"), now);
            machine.filter(|it| is_ending(it, now)).map(|_| Cause::Final(ending()))
        };
        if let Some(cause) = cause {
            let is_failure = matches!(&cause, Cause::Final(it) if it.state == JobState::Failed);
            if is_failure && seen.is_some_and(|it| it.end.is_some()) {
                drop_later_cancellation(attempt, number);
            }
            spoil(attempt, cause, now, if is_failure { GRACE } else { CHECKPOINT_GRACE });
        }
    }
}

/// A rank that failed while nobody looked is the cause, unless it may have failed for a stopped peer.
fn drop_later_cancellation(attempt: &mut Attempt, rank: usize) {
    let (is_alone, ended_at) = (attempt.ranks.len() == 1, attempt.ranks[rank].ended_at);
    attempt.cause.take_if(|cause| {
        matches!(cause, Cause::Final(end) if end.state == JobState::Cancelled
            && (is_alone || ended_at.is_some_and(|at| at + AFTER_A_FAILURE <= end.at)))
    });
}

/// Whether a signal has ended a rank since the clouds were asked, so that its machine may be gone.
fn awaits_verdict(attempt: &Attempt, facts: &Facts) -> bool {
    match &attempt.cause {
        Some(Cause::Final(end))
            if end.state == JobState::Failed && facts.nodes.versions.is_some() =>
        {
            end.exit_code > 128 && facts.nodes.as_of <= end.at
        }
        _ => false,
    }
}

/// Starts or ends a task's attempt, if that is due. Returns the message for a task that starts again.
fn conclude(job: &Job, index: u32, task: &mut Task, facts: &Facts) -> Option<String> {
    let (number, now) = (task.attempts.len() as u32, facts.now);
    let attempt = task.attempts.last_mut()?;
    let seen = |attempt: &Attempt, rank| facts.seen.get(&job.key(index, attempt, rank));
    let mut ranks = 0..attempt.ranks.len();
    if attempt.started_at.is_none() {
        if attempt.cause.is_none() {
            let is_prepared =
                ranks.all(|rank| seen(attempt, rank).is_some_and(|it| it.is_prepared));
            attempt.started_at = is_prepared.then_some(now);
            return None;
        }
        // An attempt that never began is no attempt, unless a node that stays has made it fail.
        let is_counted =
            ranks.any(|rank| seen(attempt, rank).is_some_and(|it| it.given_up.is_some()));
        if matches!(attempt.cause, Some(Cause::Lost(_))) && !is_counted {
            task.attempts.pop();
            return None;
        }
        for rank in &mut attempt.ranks {
            (rank.ended_at, rank.results) = (Some(now), Results::Saved { has_outputs: false });
        }
    }
    if attempt.ranks.iter().any(|it| it.ended_at.is_none() || it.results == Results::Pending) {
        return None;
    }
    attempt.is_over = true;
    let at = attempt.ranks.iter().filter_map(|it| it.ended_at).max().unwrap_or(now);
    let is_whole =
        |it: &super::model::Rank| it.results != Results::Lost || job.spec.outputs.is_empty();
    if attempt.ranks.iter().all(|it| it.exit_code == Some(0) && is_whole(it)) {
        attempt.cause = None;
        task.end = Some(End { state: JobState::Succeeded, exit_code: 0, reason: None, at });
        return None;
    }
    let retries = job.spec.retries.unwrap_or(RETRIES);
    task.end = Some(match attempt.cause.clone() {
        Some(Cause::Final(end)) => End { at, ..end },
        Some(Cause::Lost(why)) if number <= retries => {
            let which = job.array.as_ref().map(|_| format!("task {index} of ")).unwrap_or_default();
            return Some(format!("{which}job {} has to start again: {why}", job.id));
        }
        Some(Cause::Lost(why)) => {
            End::failed(format!("{why}, and its {retries} `retries` are used up"), at)
        }
        None => End::failed("it was stopped on its node", at),
    });
    None
}

/// Ends a job whose tasks all have ended, as the first of them did that has not succeeded.
fn end_job(queue: &mut Queue, id: i64, now: Timestamp) {
    let job = queue.job(id);
    if job.has_ended() || job.current().next().is_some() || job.queued().next().is_some() {
        return;
    }
    let ends = job.indices().filter_map(|it| Some((it, job.end_of(it)?)));
    let (spoilt, fine): (Vec<_>, Vec<_>) =
        ends.partition(|(_, end)| end.state != JobState::Succeeded);
    let at = spoilt.iter().chain(&fine).map(|(_, end)| end.at).max().unwrap_or(now);
    let Some((index, first)) = spoilt.first().or(fine.first()) else { return };
    let mut end = End { at, ..End::clone(first) };
    if job.array.is_some() {
        let (count, all) = (spoilt.len(), spoilt.len() + fine.len());
        end.reason = end
            .reason
            .map(|why| format!("{count} of its {all} tasks did not succeed; task {index}: {why}"));
    }
    let why = end.reason.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
    let message = format!("job {id} ({}) {}{why}", job.title(), end.state.in_a_sentence());
    queue.emit(now, EventKind::Job, message);
    let job = queue.edit(id);
    (job.end, job.waiting) = (Some(end), None);
}
