//! The steps of the last plan that the rate limits delayed, and when to plan again.
//!
//! A plan's cost grows with its fleet, so planning after every response would be quadratic. A big
//! fleet reuses its last plan for a while, as long as the responses are what that plan expected.

use std::collections::VecDeque;
use std::time::Duration;

use remuda_core::Timestamp;
use remuda_core::driver::ErrorKind;

use super::pace::{Availability, Lane, Pace, Permit};
use crate::apply::{NodeResponse, NodeTarget, Response};
use crate::model::RunState;
use crate::plan::Step;

/// Up to this many nodes or records, every response leads to a new plan.
const SMALL_FLEET: usize = 500;
/// How much longer a plan lasts for each node or record beyond `SMALL_FLEET`.
const PLAN_LIFE_PER_ITEM: Duration = Duration::from_millis(2);
/// Responses within this time share a commit.
const BATCH_WINDOW: Duration = Duration::from_millis(100);

/// A step, with its target if it is a node call.
pub type Job = (Step, Option<Box<NodeTarget>>);

#[derive(Default)]
pub struct Backlog {
    /// A queue per cloud and lane, in the order of the plan, which puts the most urgent first.
    queues: Vec<(Lane, VecDeque<Job>)>,
    /// The plan's later polls, until a response makes them stale.
    later_polls: Vec<(Timestamp, Step)>,
    plan_lasts_until: Timestamp,
    last_taken: Timestamp,
}

impl Backlog {
    /// An empty backlog, for a plan that is made now.
    pub fn new(state: &RunState, later_polls: Vec<(Timestamp, Step)>, now: Timestamp) -> Self {
        let size = state.stored.nodes.len().max(state.stored.records.len());
        let life = PLAN_LIFE_PER_ITEM * size.saturating_sub(SMALL_FLEET) as u32;
        Self { queues: Vec::new(), later_polls, plan_lasts_until: now + life, last_taken: now }
    }

    pub fn plan_lasts_until(&self) -> Timestamp {
        self.plan_lasts_until
    }

    pub fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }

    pub fn push(&mut self, job: Job) {
        let lane = Lane::of(&job.0.operation);
        let is_its = |(known, queue): &&mut (Lane, VecDeque<Job>)| {
            *known == lane && queue.front().is_some_and(|(step, _)| step.cloud == job.0.cloud)
        };
        match self.queues.iter_mut().find(is_its) {
            Some((_, queue)) => queue.push_back(job),
            None => self.queues.push((lane, VecDeque::from([job]))),
        }
    }

    /// Queues the polls that have come due, which a new plan would only schedule again.
    pub fn queue_due_polls(&mut self, now: Timestamp) {
        let due: Vec<_> = self.later_polls.extract_if(.., |(at, _)| *at <= now).collect();
        due.into_iter().for_each(|(_, step)| self.push((step, None)));
    }

    /// Drops a cloud's steps if its response is not what the plan expected.
    pub fn note_response(&mut self, cloud: &str, response: &Response) {
        self.later_polls.clear();
        let is_expected = match response {
            Response::Listed(..) => false,
            Response::Node(_, NodeResponse::IdleSampled(_)) | Response::Described(..) => true,
            Response::Created(_, requested, Ok(made)) => made.len() == requested.len(),
            _ => response.error().is_none_or(|error| matches!(error.kind, ErrorKind::Throttled(_))),
        };
        if !is_expected {
            self.queues.retain(|(_, queue)| queue.front().is_some_and(|it| it.0.cloud != cloud));
        }
    }

    /// The steps that the rate limits allow now, and when to try again if no response comes first.
    pub fn take(
        &mut self,
        pace: &mut Pace,
        now: Timestamp,
    ) -> (Vec<(Permit, Job)>, Option<Timestamp>) {
        let (mut taken, mut retry_times) = (Vec::new(), Vec::new());
        if now < self.last_taken + BATCH_WINDOW {
            return (taken, Some(self.last_taken + BATCH_WINDOW));
        }
        self.last_taken = now;
        for (_, queue) in &mut self.queues {
            while let Some((step, _)) = queue.front() {
                match pace.try_acquire(step, now) {
                    Availability::Now(permit) => {
                        taken.extend(queue.pop_front().map(|it| (permit, it)))
                    }
                    Availability::At(time) => {
                        retry_times.push(time);
                        break;
                    }
                    Availability::Later => break,
                }
            }
        }
        self.queues.retain(|(_, queue)| !queue.is_empty());
        (taken, retry_times.into_iter().min())
    }
}
