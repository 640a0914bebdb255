//! One fleet's part of the ledger, as the engine uses it.

use std::collections::BTreeSet;

use async_trait::async_trait;
use remuda_core::driver::Keys;
use remuda_core::state::{Change, FleetState, Goal};
use remuda_core::store::{Snapshot, Store, StoreError};
use remuda_core::{Event, Owner, Timestamp};

use crate::database::{BULK_DEADLINE, begin_snapshot};
use crate::keys::Pins;
use crate::lock::{Lock, retry_while_unavailable};
use crate::{ConnectionGuard, Ledger, Swap, rows};

pub struct FleetStore {
    ledger: Ledger,
    name: String,
    goal_version: i64,
    lock: Option<Lock>,
    /// Whether a [`LockGuard`](crate::LockGuard) releases the lock, instead of this store.
    is_lock_lent: bool,
    /// The machines whose pins are known to be in the database.
    shared_pins: BTreeSet<String>,
    /// The machines whose pins stay in the database when the lock is released.
    retained_pins: Option<BTreeSet<String>>,
}

impl FleetStore {
    pub(crate) fn new(ledger: Ledger, name: &str) -> Self {
        Self {
            ledger,
            name: name.to_owned(),
            goal_version: 0,
            lock: None,
            is_lock_lent: false,
            shared_pins: BTreeSet::new(),
            retained_pins: None,
        }
    }

    /// The goal's version at the last load or renewal.
    pub fn goal_version(&self) -> i64 {
        self.goal_version
    }

    pub(crate) fn lend_lock(&mut self) -> Result<Lock, StoreError> {
        self.is_lock_lent = true;
        self.lock().cloned()
    }

    fn lock(&mut self) -> Result<&mut Lock, StoreError> {
        self.lock.as_mut().ok_or(StoreError::LockLost)
    }

    fn pins(&self) -> Option<Pins> {
        self.ledger.pins(&self.name)
    }

    /// The fleet's goal and version, and its rows of these tables, as of one moment.
    async fn read(&mut self, tables: &[&str]) -> Result<Snapshot, StoreError> {
        let name = self.name.as_str();
        let read = |mut db: ConnectionGuard| async move {
            let mut transaction = begin_snapshot(&mut db).await?;
            let row: Option<(String, i64, i64)> = sqlx::query_as(
                "SELECT goal, goal_version, state_version FROM fleets WHERE name = $1",
            )
            .bind(name)
            .fetch_optional(&mut *transaction)
            .await?;
            let state = rows::load_state(&mut transaction, name, tables).await?;
            transaction.commit().await?;
            let Some((goal, goal_version, version)) = row else { return Ok(Default::default()) };
            Ok((
                Snapshot { goal: Some(serde_json::from_str(&goal)?), state, version },
                goal_version,
            ))
        };
        let found = self.ledger.database.within(BULK_DEADLINE, read).await;
        let (snapshot, goal_version) = found.map_err(|cause| self.ledger.error(cause))?;
        self.goal_version = goal_version;
        Ok(snapshot)
    }
}

#[async_trait]
impl Store for FleetStore {
    fn owner(&self) -> Owner {
        self.ledger.owner
    }

    async fn load(&mut self) -> Result<Snapshot, StoreError> {
        self.read(&FleetState::TABLES).await
    }

    async fn load_goal(&mut self) -> Result<(Option<Goal>, i64), StoreError> {
        self.read(&[]).await.map(|snapshot| (snapshot.goal, snapshot.version))
    }

    async fn swap_goal(&mut self, goal: &Goal) -> Result<bool, StoreError> {
        let swap = Swap::new(self.goal_version, goal);
        let version = match &self.lock {
            Some(lock) => lock.swap_goal(swap).await,
            None => self.ledger.swap_goal(swap).await,
        }?;
        self.goal_version = version.unwrap_or(self.goal_version);
        Ok(version.is_some())
    }

    async fn try_lock(&mut self, now: Timestamp) -> Result<bool, StoreError> {
        if self.is_lock_lent {
            return self.renew(now).await.map(|_| true);
        }
        let Some(lock) = Lock::take(&self.ledger, &self.name, now).await? else { return Ok(false) };
        self.lock = Some(lock);
        // A fleet that creates nothing more needs the reserve too, but a teardown goes on without
        // it.
        let _ = self.ledger.fill_reserve();
        // A teardown needs no keys, so only an unavailable database is an error here.
        match retry_while_unavailable(|| self.ledger.exchange_keys(&self.name)).await {
            Ok(shared) => self.shared_pins = shared,
            Err(error) if error.is_unavailable() => return Err(error.into()),
            Err(_) => {}
        }
        Ok(true)
    }

    fn has_lock(&self) -> bool {
        self.lock.is_some()
    }

    async fn renew(&mut self, now: Timestamp) -> Result<Option<Goal>, StoreError> {
        let known = self.goal_version;
        let Some(newer) = self.lock()?.renew(known, now).await? else { return Ok(None) };
        self.goal_version = newer.version;
        Ok(Some(newer.goal))
    }

    async fn commit(&mut self, changes: &[Change], events: &[Event]) -> Result<(), StoreError> {
        self.lock()?.commit(changes, events).await?;
        // A node is pinned before it is ready. If sharing the pin fails, the next key exchange does
        // it.
        if self.ledger.is_shared()
            && changes.iter().any(|change| change.table == "nodes")
            && let Some(pins) = self.pins()
        {
            let _ = self.ledger.share_new_pins(&pins, &mut self.shared_pins).await;
        }
        Ok(())
    }

    fn check_room(&self) -> Result<(), StoreError> {
        Ok(self.ledger.fill_reserve()?)
    }

    async fn release(&mut self) {
        let Some(lock) = self.lock.take() else { return };
        if let Some(machines) = self.retained_pins.take() {
            let _ = self.ledger.retain_shared_pins(&self.name, lock.id(), &machines).await;
        }
        if !self.is_lock_lent {
            lock.release().await;
            // Not under a `LockGuard`: a server releases several a second, and each checkpoint
            // would wait for the disk.
            let _ = self.ledger.checkpoint().await;
        }
    }

    async fn public_key(&mut self) -> Result<String, StoreError> {
        Ok(retry_while_unavailable(|| self.ledger.public_key(&self.name)).await?)
    }

    fn keys(&self, machine: &str) -> Option<Keys> {
        let private_key = self.ledger.ssh_key_path(&self.name)?;
        Some(Keys { pins: self.pins()?.directory_of(machine), private_key })
    }

    fn retain_pins(&mut self, machines: &BTreeSet<String>) {
        if let Some(pins) = self.pins().filter(|_| self.lock.is_some()) {
            pins.retain(machines);
            self.retained_pins = self.ledger.is_shared().then(|| machines.clone());
        }
    }
}
