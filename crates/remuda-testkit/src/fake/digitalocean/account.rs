//! What the account holds, what is under way in it, and its rate limits.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use super::addresses::Address;
use super::droplets::Droplet;
use super::volumes::Volume;
use super::wire::{LONG_AGO, refusal};
use crate::fake::Reply;
use crate::suite::Inventory;

/// How long the quickest things take.
const BEAT: Duration = Duration::from_millis(6);

type Change = Box<dyn FnOnce(&mut Account) + Send>;

pub struct Account {
    pub droplet_limit: usize,
    pub volume_limit: usize,
    /// Sizes that are listed, and refused all the same.
    pub sold_out: Vec<String>,
    /// This many of the next droplets are accepted and never built.
    pub failing_builds: usize,
    /// This many of the next power-ons are accepted, and leave the droplet off.
    pub failing_starts: usize,
    /// While it is set, what is under way ends only with `finish_everything`.
    pub is_frozen: bool,
    pub longest_page: usize,
    /// The calls that are left in this hour.
    pub calls_left: u64,
    /// One call in this many meets the limit for a minute.
    pub throttled_every: u64,
    pub(super) droplets: BTreeMap<u64, Droplet>,
    pub(super) volumes: BTreeMap<String, Volume>,
    pub(super) addresses: BTreeMap<String, Address>,
    pub(super) firewalls: BTreeMap<String, Value>,
    pub(super) keys: BTreeMap<u64, Value>,
    pub(super) tags: Vec<String>,
    pub(super) actions: BTreeMap<u64, Value>,
    changes: BTreeMap<(Instant, u64), Change>,
    last_number: u64,
    calls: u64,
    opened: SystemTime,
}

impl Default for Account {
    fn default() -> Self {
        Self {
            droplet_limit: 100,
            volume_limit: 5000,
            sold_out: Vec::new(),
            failing_builds: 0,
            failing_starts: 0,
            is_frozen: false,
            longest_page: 5,
            calls_left: 10_000_000,
            throttled_every: 199,
            droplets: BTreeMap::new(),
            volumes: BTreeMap::new(),
            addresses: BTreeMap::new(),
            firewalls: BTreeMap::new(),
            keys: BTreeMap::new(),
            tags: Vec::new(),
            actions: BTreeMap::new(),
            changes: BTreeMap::new(),
            last_number: 100_000,
            calls: 0,
            opened: SystemTime::now(),
        }
    }
}

impl Account {
    /// Tags that say nothing of Remuda are left out, as are those that something still bears.
    pub fn inventory(&self) -> Inventory {
        let is_litter = |tag: &&String| tag.contains("remuda") && self.bearers(tag) == [0, 0];
        let kinds: [(_, Vec<_>); 6] = [
            ("droplet", self.droplets.keys().map(u64::to_string).collect()),
            ("volume", self.volumes.keys().cloned().collect()),
            ("reserved-ip", self.addresses.keys().cloned().collect()),
            ("firewall", self.firewalls.keys().cloned().collect()),
            ("ssh-key", self.keys.keys().map(u64::to_string).collect()),
            ("tag", self.tags.iter().filter(is_litter).cloned().collect()),
        ];
        let held = kinds.into_iter().filter(|(_, ids)| !ids.is_empty());
        held.map(|(kind, ids)| (kind.to_owned(), ids)).collect()
    }

    pub(super) fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    pub(super) fn next_uuid(&mut self) -> String {
        format!("00000000-0000-4000-8000-{:012}", self.next_number())
    }

    pub(super) fn later(&mut self, beats: u32, change: impl FnOnce(&mut Self) + Send + 'static) {
        let key = (Instant::now() + BEAT * beats, self.next_number());
        self.changes.insert(key, Box::new(change));
    }

    /// Starts an action. `finish` carries it out, and says whether it worked.
    pub(super) fn act(
        &mut self,
        (verb, on): (&str, &str),
        droplet: Option<u64>,
        finish: impl FnOnce(&mut Self) -> bool + Send + 'static,
    ) -> Value {
        let id = self.next_number();
        let action = json!({
            "id": id, "status": "in-progress", "type": verb, "started_at": LONG_AGO,
            "completed_at": null, "resource_type": on,
            "resource_id": droplet.filter(|_| on == "droplet"),
        });
        self.actions.insert(id, action.clone());
        let occupy = move |account: &mut Self, is_busy| {
            let droplet = droplet.and_then(|id| account.droplets.get_mut(&id));
            droplet.into_iter().for_each(|droplet| droplet.is_busy = is_busy);
        };
        occupy(self, true);
        self.later(3, move |account| {
            occupy(account, false);
            let status = if finish(account) { "completed" } else { "errored" };
            account.actions.entry(id).or_default()["status"] = status.into();
        });
        action
    }

    pub(super) fn catch_up(&mut self) {
        if self.is_frozen {
            return;
        }
        let now = Instant::now();
        while let Some(due) = self.changes.first_entry().filter(|next| next.key().0 <= now) {
            due.remove()(self);
        }
    }

    /// Skips ahead to when nothing is under way.
    pub fn finish_everything(&mut self) {
        while let Some((_, change)) = self.changes.pop_first() {
            change(self);
        }
    }

    pub(super) fn admit(&mut self) -> Result<(), Reply> {
        let too_many = || refusal(429, "too_many_requests", "API rate limit exceeded.");
        self.calls += 1;
        if self.calls.is_multiple_of(self.throttled_every) {
            return Err(too_many().header("retry-after", 0));
        }
        self.calls_left = self.calls_left.checked_sub(1).ok_or_else(too_many)?;
        Ok(())
    }

    pub(super) fn with_rate_limit(&self, reply: Reply) -> Reply {
        let opened = self.opened.duration_since(UNIX_EPOCH).unwrap_or_default();
        let remaining = if reply.headers.contains_key("retry-after") { 0 } else { self.calls_left };
        reply
            .header("ratelimit-limit", 5000)
            .header("ratelimit-remaining", remaining)
            .header("ratelimit-reset", opened.as_secs() + 3600)
    }
}
