//! The generic REST fake: what every cloud does around its own routes.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::MutexGuard;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::message::decoded;
use super::{Answer, Reply, Request, Server};

/// One cloud's API, implemented by the type that holds an account's resources.
pub trait Api: Default + Send + 'static {
    /// What every path starts with, such as `/v2/`.
    const PREFIX: &str = "/";
    /// The first value of [`Fake::throttle_every`].
    const THROTTLE_EVERY: usize = 97;
    /// The first value of [`Fake::longest_page`].
    const LONGEST_PAGE: usize = usize::MAX;

    /// Answers a request that is neither throttled nor routed: one with bad credentials, a sign-in
    /// or a public page.
    fn screen(&mut self, request: &Request) -> Option<Reply>;

    /// The reply to a request that is throttled.
    fn throttled(&self) -> Reply;

    /// The reply to a path that does not exist.
    fn no_route() -> Reply;

    /// Brings the resources up to `now`, usually with [`Store::advance`](super::Store::advance).
    fn advance(&mut self, now: Instant);

    /// `path` is the decoded segments after the prefix. A final slash leaves an empty one.
    fn route(fake: &mut Fake<Self>, request: &Request, path: &[&str]) -> Answer;
}

type Change<A> = Box<dyn FnOnce(&mut Fake<A>) + Send>;

/// An account of a fake cloud. It dereferences to the cloud's own state.
pub struct Fake<A> {
    /// One request in this many is throttled.
    pub throttle_every: usize,
    /// No page has more entries than this, whatever the request asks for.
    pub longest_page: usize,
    /// While set, time stands still: what is under way ends only with `finish_everything`.
    pub is_frozen: bool,
    api: A,
    requests: usize,
    /// By when they are due, and then in the order of scheduling.
    changes: BTreeMap<(Instant, u64), Change<A>>,
    /// When the change that is being applied was due.
    applying: Option<Instant>,
    last_number: u64,
}

impl<A: Api> Default for Fake<A> {
    fn default() -> Self {
        Self {
            throttle_every: A::THROTTLE_EVERY,
            longest_page: A::LONGEST_PAGE,
            is_frozen: false,
            api: A::default(),
            requests: 0,
            changes: BTreeMap::new(),
            applying: None,
            last_number: 100_000,
        }
    }
}

impl<A: Api> Server<Fake<A>> {
    /// The account as it is now.
    pub fn account(&self) -> MutexGuard<'_, Fake<A>> {
        let mut account = self.state();
        account.catch_up();
        account
    }

    /// See [`Fake::call`].
    pub fn call(&self, line: &str, body: Value) -> Value {
        self.account().call(line, body)
    }
}

impl<A: Api> Fake<A> {
    /// Serves a new account on a loopback port.
    pub fn start() -> Server<Self> {
        Server::start(Self::default(), Self::answer)
    }

    pub fn answer(&mut self, request: &Request) -> Reply {
        if let Some(reply) = self.api.screen(request) {
            return reply;
        }
        self.requests += 1;
        if self.requests.is_multiple_of(self.throttle_every) {
            return self.api.throttled();
        }
        self.catch_up();
        self.dispatch(request).unwrap_or_else(|refusal| refusal)
    }

    fn dispatch(&mut self, request: &Request) -> Answer {
        let path = request.path.strip_prefix(A::PREFIX).ok_or_else(A::no_route)?;
        let segments: Vec<_> = path.split('/').map(decoded).collect();
        A::route(self, request, &segments.iter().map(String::as_str).collect::<Vec<_>>())
    }

    /// Makes a call as somebody else would, such as `POST /tags`, with the path after the prefix.
    /// All that is under way finishes before and after it. Panics if it is refused.
    pub fn call(&mut self, line: &str, body: Value) -> Value {
        let (method, target) = line.split_once(" /").expect("a method and a path");
        let request = Request::new(method, &format!("{}{target}", A::PREFIX), body.to_string());
        self.finish_everything();
        let reply = self.dispatch(&request).unwrap_or_else(|no| panic!("{line}: {no:?}"));
        self.finish_everything();
        serde_json::from_str(&reply.body).unwrap_or_default()
    }

    /// Cuts a page out of a listing. Also returns whether more entries follow it.
    pub fn page<T>(&self, all: Vec<T>, offset: usize, limit: usize) -> (Vec<T>, bool) {
        let mut rest = all.into_iter().skip(offset);
        let page = rest.by_ref().take(limit.min(self.longest_page)).collect();
        (page, rest.next().is_some())
    }

    /// A number that this account has not used, for an id.
    pub fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    pub fn next_uuid(&mut self) -> String {
        format!("00000000-0000-4000-8000-{:012}", self.next_number())
    }

    /// Schedules a change to the account. Within another change, the delay counts from when that
    /// was due, so that a chain of them also ends while nobody calls.
    pub fn later(&mut self, delay: Duration, change: impl FnOnce(&mut Self) + Send + 'static) {
        let key = (self.applying.unwrap_or_else(Instant::now) + delay, self.next_number());
        self.changes.insert(key, Box::new(change));
    }

    /// Applies what has come due. Every request does so first, and so must a direct look.
    pub fn catch_up(&mut self) {
        if !self.is_frozen {
            self.run_until(Instant::now());
        }
    }

    /// Skips ahead to when nothing is under way.
    pub fn finish_everything(&mut self) {
        self.run_until(Instant::now() + Duration::from_secs(24 * 60 * 60));
    }

    fn run_until(&mut self, now: Instant) {
        while let Some(due) = self.changes.first_entry().filter(|next| next.key().0 <= now) {
            self.applying = Some(due.key().0);
            due.remove()(self);
        }
        self.applying = None;
        self.api.advance(now);
    }
}

impl<A> Deref for Fake<A> {
    type Target = A;

    fn deref(&self) -> &A {
        &self.api
    }
}

impl<A> DerefMut for Fake<A> {
    fn deref_mut(&mut self) -> &mut A {
        &mut self.api
    }
}
