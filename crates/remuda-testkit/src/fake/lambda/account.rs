//! What the account holds.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::wire::{absent, not_found};
use crate::fake::{Fake, Store};
use crate::suite::Inventory;

/// How long a launch takes to be listed, and each passing state of an instance.
const BEAT: Duration = Duration::from_millis(6);

pub type Account = Fake<State>;

pub struct State {
    /// While unset, every call is refused, as for an unpaid invoice.
    pub is_active: bool,
    pub instance_limit: usize,
    /// Types that are listed without stock in [`REGION`](super::REGION), and refused there.
    pub sold_out: Vec<String>,
    /// While set, every launch finds no capacity, whatever the listing says.
    pub is_full: bool,
    /// A launch that comes sooner than this after another is throttled.
    pub launch_interval: Duration,
    pub(super) last_launch: Option<Instant>,
    pub(super) instances: Store<Value>,
    pub(super) filesystems: Store<Value>,
    pub(super) rulesets: Store<Value>,
    pub(super) keys: Store<Value>,
}

impl Default for State {
    fn default() -> Self {
        Self {
            is_active: true,
            instance_limit: 100,
            sold_out: Vec::new(),
            is_full: false,
            launch_interval: Duration::ZERO,
            last_launch: None,
            instances: Store::new(BEAT, absent),
            filesystems: Store::new(Duration::ZERO, absent),
            rulesets: Store::new(Duration::ZERO, absent),
            keys: Store::new(Duration::ZERO, |_| not_found()),
        }
    }
}

impl Account {
    /// Every resource by kind, but for instances that have ended.
    pub fn inventory(&self) -> Inventory {
        let kinds = [
            ("instance", self.live().map(|it| it.id.clone()).collect()),
            ("filesystem", self.filesystems.ids()),
            ("firewall-ruleset", self.rulesets.ids()),
            ("ssh-key", self.keys.ids()),
        ];
        let held = kinds.into_iter().filter(|(_, ids)| !ids.is_empty());
        held.map(|(kind, ids)| (kind.to_owned(), ids)).collect()
    }

    /// Puts an instance in a state, such as `unhealthy`, `preempted` or `restarting`.
    pub fn set_status(&mut self, id: &str, status: &'static str) {
        self.instances.get_mut(id).expect("an instance").pass(&[], status);
    }

    pub(super) fn live(&self) -> impl Iterator<Item = &crate::fake::Item<Value>> {
        self.instances.all().filter(|it| it.state() != "terminated")
    }

    pub(super) fn next_id(&mut self) -> String {
        format!("{:032x}", self.next_number())
    }
}
