//! The dispatcher: the loop that moves one fleet's queue on.
//!
//! Each turn reads the queue, decides, stores that, and only then begins calls. Dropping it at any
//! `.await` is the same as a crash. Any number may run at once, since each write is a
//! compare-and-swap and each call is safe to repeat; the queue's lease only saves them the work.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use remuda_core::spec::Digest;
use remuda_core::{Backoff, Timestamp};
use remuda_engine::{Presence, Progress};
use remuda_ledger::{FileStore, QueueLease};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};

use super::advance::{Facts, advance};
use super::calls::{Answer, Call, Caller, Place, SHORT_CALL, Seen, secrets_of};
use super::model::Results;
use super::nodes::Nodes;
use super::place::{Known, Question, place};
use super::{Action, Ending, NodeError, Queue};
use crate::workdir::Snapshots;
use crate::{Control, Error};

/// How often the ledger is read, which another process may have written.
const TICK: Duration = Duration::from_millis(100);
const LEASE_RENEWAL: Duration = Duration::from_secs(4);
/// How long one call waits for a rank's end. Its log is copied that often.
const WATCH: Duration = Duration::from_secs(3);
/// How often the clouds are asked: while all is well, and while a task waits or a node is silent.
const CALM_REFRESH: Duration = Duration::from_secs(60);
const EAGER_REFRESH: Duration = Duration::from_secs(5);
const RETRY: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(10));
/// How often a call is made that fails on the node itself.
const MOST_TRIES: u32 = 3;
/// How long a node may be silent that is to start, stop or save a rank. One that merely runs a rank
/// is waited for as long as its cloud shows it running.
const PATIENCE: Duration = Duration::from_secs(10 * 60);
const PATIENCE_IN_EVACUATION: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Goes on until no job is left.
    Serve,
    /// Does what can be done now, and waits for no job. With an id, it calls nodes only for that job.
    Step(Option<i64>),
    /// Ends and saves the ranks on machines that are leaving, and places nothing.
    Evacuate,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Rank(String),
    Question(Question),
}

enum Reply {
    Rank { key: String, job: i64, machine: String, call: Call, answer: Result<Answer, NodeError> },
    Gpus(String, Option<u32>),
    Extends((Digest, Digest), bool),
}

pub struct Dispatcher {
    control: Control,
    fleet: String,
    mode: Mode,
    files: FileStore,
    progress: Progress,
    pub(super) queue: Queue,
    pub(super) nodes: Option<Nodes>,
    /// When the clouds may be asked again, and whether an attempt is waiting for that.
    next_refresh: Timestamp,
    needs_refresh: bool,
    pub(super) seen: HashMap<String, Seen>,
    known: Known,
    /// The job whose workdir each machine was last sent.
    sent: HashMap<String, i64>,
    /// When each question that got no answer may be put again.
    unanswered: BTreeMap<Question, Timestamp>,
    in_flight: BTreeMap<Subject, (Option<Call>, AbortHandle)>,
    replies: JoinSet<Reply>,
}

impl Dispatcher {
    pub fn new(
        control: &Control,
        fleet: &str,
        mode: Mode,
        progress: Progress,
    ) -> Result<Self, Error> {
        Ok(Self {
            control: control.clone(),
            fleet: fleet.to_owned(),
            mode,
            files: control.ledger.files()?,
            progress,
            queue: Queue::unread(fleet),
            nodes: None,
            next_refresh: Timestamp(0),
            needs_refresh: false,
            seen: HashMap::new(),
            known: Known::default(),
            sent: HashMap::new(),
            unanswered: BTreeMap::new(),
            in_flight: BTreeMap::new(),
            replies: JoinSet::new(),
        })
    }

    fn now(&self) -> Timestamp {
        self.control.runtime.clock.now()
    }

    /// Runs under the queue's lease. A step does nothing if another process has that.
    pub fn run(mut self) -> BoxFuture<'static, Result<(), Error>> {
        Box::pin(async move {
            let lease = self.control.ledger.queue_lease(&self.fleet)?;
            let result = self.run_with(&lease).await;
            lease.release().await;
            result
        })
    }

    async fn run_with(&mut self, lease: &QueueLease) -> Result<(), Error> {
        let mut renewed: Option<Timestamp> = None;
        loop {
            let now = self.now();
            if renewed.is_none_or(|at| now < at || now - at >= LEASE_RENEWAL) {
                renewed = lease.renew(now).await?.then_some(now);
            }
            if renewed.is_none() {
                (self.in_flight, self.replies) = Default::default();
                let head = self.control.ledger.queue_head(&self.fleet).await?;
                if self.mode != Mode::Serve || !head.is_active {
                    return Ok(());
                }
                sleep(TICK).await;
                continue;
            }
            let is_busy = self.turn().await?;
            let is_empty = self.queue.jobs().all(|job| job.has_ended() && !job.is_saving());
            if !is_busy && is_empty && self.queue.head.ends_fleet {
                self.control.end_fleet(&self.fleet, self.queue.head.version).await?;
            } else if !is_busy && (is_empty || self.mode != Mode::Serve) {
                return Ok(());
            } else {
                self.wait().await;
            }
        }
    }

    /// One turn of the loop. Returns whether a later one has anything to finish.
    pub(super) async fn turn(&mut self) -> Result<bool, Error> {
        self.queue.read(&self.control.ledger).await?;
        if self.mode != Mode::Evacuate && !self.refresh().await? {
            return Ok(true);
        }
        let (now, was_short) = (self.now(), self.queue.head.is_short);
        let Some(nodes) = &self.nodes else { return Ok(false) };
        let facts = Facts { nodes, seen: &self.seen, now };
        self.needs_refresh = advance(&mut self.queue, &facts);
        let mut questions = BTreeSet::new();
        if self.mode != Mode::Evacuate {
            let entropy = &self.control.runtime.entropy;
            questions = place(&mut self.queue, nodes, &self.known, now, || entropy() as u32);
            // A job that can never fit ends at once.
            advance(&mut self.queue, &facts);
        }
        if !self.queue.commit(&self.control.ledger, nodes.versions).await? {
            return Ok(true);
        }
        if self.queue.head.is_short && !was_short {
            self.control.ledger.mark_due(&self.fleet).await?;
        }
        let is_waiting = self.begin_calls(now);
        self.ask(questions, now);
        Ok(is_waiting || self.needs_refresh || !self.in_flight.is_empty())
    }

    /// Asks the clouds again if that is due. Returns false while what is known of them is out of date.
    async fn refresh(&mut self) -> Result<bool, Error> {
        let now = self.now();
        let is_stale =
            self.nodes.as_ref().is_none_or(|it| it.versions != Some(self.queue.versions));
        let age = self.nodes.as_ref().map_or(Duration::MAX, |it| now - it.as_of);
        let failing = self.seen.values().filter_map(|it| Some(it.failing?.0)).max();
        let is_news = self.nodes.as_ref().is_some_and(|it| failing >= Some(it.as_of));
        let is_eager =
            failing.is_some() || !self.known.doomed.is_empty() || self.queue.head.is_short;
        let is_due = is_stale
            || is_news
            || self.needs_refresh
            || age >= if is_eager { EAGER_REFRESH } else { CALM_REFRESH };
        if !is_due || (now < self.next_refresh && self.next_refresh - now < CALM_REFRESH) {
            return Ok(!is_stale);
        }
        let mut nodes = Nodes::load(&self.control, &self.fleet, self.queue.versions).await?;
        self.nodes.take().into_iter().for_each(|earlier| nodes.inherit(earlier));
        self.known.doomed.retain(|it| nodes.presence(it) != Presence::Gone);
        // A fleet that keeps changing must not keep its clouds busy.
        self.next_refresh = self.now() + (self.now() - now).clamp(TICK, EAGER_REFRESH);
        self.nodes = Some(nodes);
        Ok(true)
    }

    /// Begins the calls that are due, and drops those that are no longer. Returns whether one has to
    /// wait for its time.
    fn begin_calls(&mut self, now: Timestamp) -> bool {
        let Some(nodes) = &self.nodes else { return false };
        let (mut is_waiting, mut pending, mut wanted) = (false, BTreeSet::new(), BTreeSet::new());
        let is_ours = |id| !matches!(self.mode, Mode::Step(Some(only)) if only != id);
        for place in self.queue.jobs().filter(|job| is_ours(job.id)).flat_map(Place::pending_in) {
            let (key, rank) = (place.key(), place.rank());
            pending.insert(key.clone());
            let (seen, machine) =
                (self.seen.entry(key.clone()).or_default(), nodes.machines.get(&rank.machine));
            let is_out_of_reach =
                matches!(nodes.presence(&rank.machine), Presence::Gone | Presence::Stopped);
            let call = match place.next_call(seen, now) {
                _ if is_out_of_reach || seen.given_up.is_some() => Call::Salvage,
                // A machine that is leaving is its evacuation's.
                _ if machine.is_none_or(|it| it.is_leaving != (self.mode == Mode::Evacuate)) => {
                    continue;
                }
                None => continue,
                Some(call) => call,
            };
            let is_step = matches!(self.mode, Mode::Step(_));
            let is_running = seen.was_watched && place.attempt.stop.is_none();
            if is_step && call != Call::Salvage && (is_running || seen.is_left_alone) {
                continue;
            }
            let subject = Subject::Rank(key.clone());
            wanted.insert(subject.clone());
            if self.in_flight.get(&subject).is_some_and(|(running, _)| *running == Some(call)) {
                continue;
            }
            if call != Call::Salvage
                && seen.not_before.is_some_and(|at| now < at && at - now < CALM_REFRESH)
            {
                is_waiting = true;
                continue;
            }
            let (job, pool) = (place.job, nodes.fleet.pools.get(place.job.pool()));
            let caller = Caller {
                runner: self.control.runner.clone(),
                files: self.files.clone(),
                link: machine.and_then(|it| it.link.clone()),
                job: job.id,
                stream: place.stream,
                key: key.clone(),
                outputs: job.outputs(place.stream.task),
                secrets: secrets_of(pool.map(Box::as_ref)),
            };
            let wait = if is_step && place.attempt.stop.is_none() { Duration::ZERO } else { WATCH };
            let (progress, node) = (self.progress.clone(), rank.node.clone());
            let calling = match call {
                Call::Prepare => {
                    let was_sent =
                        self.sent.get(&rank.machine) == Some(&job.id) && place.stream.attempt == 1;
                    let progress =
                        std::sync::Arc::new(move |line| progress(format!("{node}: {line}")));
                    caller.prepare(place, was_sent, progress).boxed()
                }
                Call::Watch(action) => caller.watch(action, wait).boxed(),
                Call::Save => caller.save().boxed(),
                Call::Salvage => caller.salvage().boxed(),
            };
            let (job, machine) = (job.id, rank.machine.clone());
            let handle = self.replies.spawn(calling.map(move |answer| Reply::Rank {
                key,
                job,
                machine,
                call,
                answer,
            }));
            self.in_flight
                .insert(subject, (Some(call), handle))
                .into_iter()
                .for_each(|(_, old)| old.abort());
        }
        self.seen.retain(|key, _| pending.contains(key));
        self.in_flight.retain(|subject, (call, handle)| {
            let is_wanted = call.is_none() || wanted.contains(subject);
            (!is_wanted).then(|| handle.abort()).is_none()
        });
        is_waiting
    }

    fn ask(&mut self, questions: BTreeSet<Question>, now: Timestamp) {
        self.unanswered.retain(|_, at| now < *at);
        for question in questions.into_iter().filter(|it| !self.unanswered.contains_key(it)) {
            let subject = Subject::Question(question.clone());
            if self.in_flight.contains_key(&subject) {
                continue;
            }
            let handle = match question {
                Question::Gpus(id) => {
                    let runner = self.control.runner.clone();
                    let link =
                        self.nodes.as_ref().and_then(|it| it.machines.get(&id)?.link.clone());
                    let count = async move {
                        timeout(SHORT_CALL, runner.count_gpus(&*link?)).await.ok()?.ok()
                    };
                    self.replies.spawn(count.map(|count| Reply::Gpus(id, count)))
                }
                Question::Extends(new, old) => {
                    let snapshots = Snapshots::new(self.files.clone(), &self.fleet);
                    let extends = async move { snapshots.extends(new, old).await.unwrap_or(false) };
                    self.replies
                        .spawn(extends.map(move |answer| Reply::Extends((new, old), answer)))
                }
            };
            self.in_flight.insert(subject, (None, handle));
        }
    }

    /// Sleeps until a reply or the next tick, and takes all the replies that have come.
    pub(super) async fn wait(&mut self) {
        let mut next = tokio::select! {
            biased;
            Some(first) = self.replies.join_next_with_id() => Some(first),
            () = sleep(TICK) => None,
        };
        while let Some(ended) = next {
            let id = ended.as_ref().map_or_else(|error| error.id(), |(id, _)| *id);
            self.in_flight.retain(|_, (_, handle)| handle.id() != id);
            ended.into_iter().for_each(|(_, reply)| self.receive(reply));
            next = self.replies.try_join_next_with_id();
        }
    }

    fn receive(&mut self, reply: Reply) {
        let now = self.now();
        match reply {
            Reply::Gpus(machine, Some(count)) => _ = self.known.gpus.insert(machine, count),
            Reply::Gpus(machine, None) => {
                _ = self.unanswered.insert(Question::Gpus(machine), now + EAGER_REFRESH)
            }
            Reply::Extends(pair, answer) => _ = self.known.extends.insert(pair, answer),
            Reply::Rank { key, job, machine, call, answer } => {
                self.receive_about_rank(&key, job, machine, call, answer)
            }
        }
    }

    fn receive_about_rank(
        &mut self,
        key: &str,
        job: i64,
        machine: String,
        call: Call,
        answer: Result<Answer, NodeError>,
    ) {
        let (now, is_step) = (self.now(), matches!(self.mode, Mode::Step(_)));
        let Some(seen) = self.seen.get_mut(key) else { return };
        if call == Call::Salvage {
            let nodes = self.nodes.as_ref();
            let is_deleted =
                |it: &remuda_engine::Machine| it.presence == Presence::Gone || !it.is_member;
            let why =
                seen.given_up.as_ref().map_or("it is stopped".to_owned(), NodeError::to_string);
            seen.results = Some(match answer.ok().and_then(|it| it.has_outputs) {
                Some(has_outputs) => Results::Saved { has_outputs },
                None if nodes.and_then(|it| it.machines.get(&machine)).is_none_or(is_deleted) => {
                    Results::Lost
                }
                None => Results::OnNode(why),
            });
            return;
        }
        let answer = match answer {
            Ok(answer) => answer,
            Err(error) => {
                let (since, count) =
                    seen.failing.map_or((now, 1), |(since, count)| (since, count + 1));
                (seen.failing, seen.not_before) =
                    (Some((since, count)), Some(now + RETRY.pause(count - 1)));
                let is_silent = matches!(error, NodeError::Unreachable(_));
                let patience =
                    if self.mode == Mode::Evacuate { PATIENCE_IN_EVACUATION } else { PATIENCE };
                let is_over = if is_silent { now - since >= patience } else { count >= MOST_TRIES };
                // To give up on a rank that may be running would let its task run twice at once.
                let may_be_running = call == Call::Watch(Action::Launch);
                // A step has no time to wait for a node. It only asks the clouds once more.
                if is_step && (is_silent || may_be_running) && count > 1 {
                    seen.is_left_alone = true;
                }
                seen.given_up = (is_over && !may_be_running).then_some(error);
                return;
            }
        };
        (seen.failing, seen.not_before) = (None, None);
        if answer.is_doomed || matches!(answer.end, Some((Ending::Preempted, _))) {
            self.known.doomed.insert(machine.clone());
        }
        match call {
            Call::Prepare => {
                (seen.is_prepared, seen.is_doomed) = (!answer.is_doomed, answer.is_doomed);
                self.sent.insert(machine, job);
            }
            // A step leaves what it has started to the next, or it might never end.
            Call::Watch(Action::Launch) if is_step && seen.is_prepared => seen.was_watched = true,
            _ => {
                seen.was_watched = answer.end.is_none();
                seen.end = seen.end.or(answer.end);
                seen.results = answer.has_outputs.map(|has_outputs| Results::Saved { has_outputs });
            }
        }
    }
}
