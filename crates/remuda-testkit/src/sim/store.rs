//! The real ledger, with a disk that can fill and a process that can die at any write.

use std::sync::Arc;

use async_trait::async_trait;
use remuda_core::state::{Change, Goal};
use remuda_core::store::{Snapshot, Store, StoreError};
use remuda_core::{Event, Owner, Timestamp};
use remuda_ledger::FleetStore;
use tokio::sync::Notify;

use super::{Fault, SimClouds};

/// A paused clock jumps ahead when the runtime is idle, which it is while SQLite's thread works.
/// It does not while a blocking task runs, which this one does until the result is dropped.
pub fn freeze_time() -> impl Send {
    let (working, done) = std::sync::mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || done.recv());
    working
}

pub async fn with_time_frozen<T>(work: impl Future<Output = T>) -> T {
    let _frozen = freeze_time();
    let result = work.await;
    // SQLite may or may not have kept us waiting. Other tasks must have had their turn either way.
    tokio::task::yield_now().await;
    result
}

/// The fault to inject into a store, and the signal that it has crashed the command.
pub struct FaultTrigger {
    pub fault: Fault,
    pub crashed: Arc<Notify>,
}

impl FaultTrigger {
    pub fn none() -> Self {
        Self { fault: Fault::None, crashed: Arc::default() }
    }
}

pub struct SimStore {
    store: FleetStore,
    trigger: FaultTrigger,
    writes: u32,
    clouds: Arc<SimClouds>,
}

impl SimStore {
    pub(super) fn new(store: FleetStore, trigger: FaultTrigger, clouds: Arc<SimClouds>) -> Self {
        Self { store, trigger, writes: 0, clouds }
    }

    async fn crash_on(&mut self, fault: Fault) {
        if self.trigger.fault == fault {
            self.trigger.crashed.notify_one();
            std::future::pending().await
        }
    }
}

#[async_trait]
impl Store for SimStore {
    fn owner(&self) -> Owner {
        self.store.owner()
    }

    async fn load(&mut self) -> Result<Snapshot, StoreError> {
        with_time_frozen(self.store.load()).await
    }

    async fn load_goal(&mut self) -> Result<(Option<Goal>, i64), StoreError> {
        with_time_frozen(self.store.load_goal()).await
    }

    async fn swap_goal(&mut self, goal: &Goal) -> Result<bool, StoreError> {
        with_time_frozen(self.store.swap_goal(goal)).await
    }

    async fn try_lock(&mut self, now: Timestamp) -> Result<bool, StoreError> {
        with_time_frozen(self.store.try_lock(now)).await
    }

    async fn renew(&mut self, now: Timestamp) -> Result<Option<Goal>, StoreError> {
        if let Fault::SlowRenewal(time) = self.trigger.fault {
            tokio::time::sleep(time).await;
        }
        with_time_frozen(self.store.renew(now)).await
    }

    async fn commit(&mut self, changes: &[Change], events: &[Event]) -> Result<(), StoreError> {
        let write = self.writes;
        self.writes += 1;
        if matches!(self.trigger.fault, Fault::DiskFullFromWrite(first) if write >= first) {
            return Err(StoreError::Failed("the disk is full".to_owned()));
        }
        self.crash_on(Fault::CrashBeforeWrite(write)).await;
        with_time_frozen(self.store.commit(changes, events)).await?;
        for intent in changes.iter().filter(|change| change.table == "intents") {
            let token = serde_json::from_str(&intent.key).unwrap();
            self.clouds
                .0
                .values()
                .for_each(|cloud| _ = cloud.lock().unwrap().recorded.insert(token));
        }
        self.crash_on(Fault::CrashAfterWrite(write)).await;
        Ok(())
    }

    async fn release(&mut self) {
        with_time_frozen(self.store.release()).await;
    }

    async fn public_key(&mut self) -> Result<String, StoreError> {
        self.store.public_key().await
    }
}
