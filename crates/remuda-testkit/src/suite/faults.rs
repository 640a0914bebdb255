//! Injects a fault at the driver's boundary, where it reaches every kind alike.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use remuda_core::driver::{
    Blueprint, BlueprintRequest, Capabilities, Changes, CloudError, Connector, Create, Driver,
    ErrorKind, Extensions, ListQuery, Power, PowerControl, Resource,
};
use remuda_core::spec::{Cloud, Problem};
use remuda_engine::Interrupt;
use tokio::sync::{Notify, RwLock, watch};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    ErrorBefore,
    ErrorAfter,
    /// The caller gives up at once, and the cloud acts a little later.
    LostReply,
    CrashBefore,
    CrashAfter,
    Interrupt,
}

/// Sits between one command and the cloud. It counts mutating calls, and makes one of them fail.
pub struct FaultInjector {
    connector: Arc<dyn Connector>,
    poll: Duration,
    fault: Option<(Fault, usize)>,
    has_market: bool,
    calls: Mutex<usize>,
    listed: Mutex<Vec<String>>,
    /// Each call in flight holds a read guard, so that `drain` can wait for them all.
    under_way: Arc<RwLock<()>>,
    pub crashed: Notify,
    pub interrupt: watch::Sender<Interrupt>,
}

impl FaultInjector {
    /// The fault comes at the given mutating call, counted from 1.
    pub fn new(
        connector: Arc<dyn Connector>,
        poll: Duration,
        fault: Option<(Fault, usize)>,
        has_market: bool,
    ) -> Arc<Self> {
        let (calls, listed, under_way, crashed, interrupt) = Default::default();
        Arc::new(Self {
            connector,
            poll,
            fault,
            has_market,
            calls,
            listed,
            under_way,
            crashed,
            interrupt,
        })
    }

    pub fn mutating_calls(&self) -> usize {
        *self.calls.lock().unwrap()
    }

    /// The kind of each listing.
    pub fn listed(&self) -> Vec<String> {
        self.listed.lock().unwrap().clone()
    }

    /// Waits for calls in flight: those sent before a crash still arrive, as on a network.
    pub async fn drain(&self) {
        drop(self.under_way.write().await);
    }

    async fn send<T: Send + 'static>(
        &self,
        call: impl Future<Output = Result<T, CloudError>> + Send + 'static,
    ) -> Result<T, CloudError> {
        let number = {
            let mut calls = self.calls.lock().unwrap();
            *calls += 1;
            *calls
        };
        let fault = self.fault.filter(|(_, at)| *at == number).map(|(fault, _)| fault);
        let unclear = Err(CloudError::new(ErrorKind::Unknown, "injected by the suite"));
        match fault {
            Some(Fault::ErrorBefore) => return unclear,
            Some(Fault::CrashBefore) => return self.crash().await,
            Some(Fault::Interrupt) => _ = self.interrupt.send_replace(Interrupt::RollBack),
            _ => {}
        }
        let delay = if fault == Some(Fault::LostReply) { self.poll * 2 } else { Duration::ZERO };
        let share = Arc::clone(&self.under_way).read_owned().await;
        let reply = tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            (call.await, drop(share)).0
        });
        if fault == Some(Fault::LostReply) {
            return unclear;
        }
        let reply = reply.await.expect("the driver does not panic");
        match fault {
            Some(Fault::ErrorAfter) => unclear,
            Some(Fault::CrashAfter) => self.crash().await,
            _ => reply,
        }
    }

    async fn crash<T>(&self) -> T {
        self.crashed.notify_one();
        std::future::pending().await
    }
}

pub struct FaultyConnector(pub Arc<FaultInjector>);

impl Connector for FaultyConnector {
    fn open(&self, cloud: &Cloud) -> Result<Arc<dyn Driver>, Problem> {
        let driver = self.0.connector.open(cloud)?;
        let capabilities =
            Box::leak(Box::new(Capabilities { poll: self.0.poll, ..*driver.capabilities() }));
        Ok(Arc::new(Faulty { driver, capabilities, injector: Arc::clone(&self.0) }))
    }
}

struct Faulty {
    driver: Arc<dyn Driver>,
    capabilities: &'static Capabilities,
    injector: Arc<FaultInjector>,
}

#[async_trait]
impl Driver for Faulty {
    fn capabilities(&self) -> &'static Capabilities {
        self.capabilities
    }

    fn blueprint(&self, request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem> {
        self.driver.blueprint(request)
    }

    async fn account(&self) -> Result<String, CloudError> {
        self.driver.account().await
    }

    async fn list(&self, kind: &str, query: &ListQuery) -> Result<Vec<Resource>, CloudError> {
        self.injector.listed.lock().unwrap().push(kind.to_owned());
        self.driver.list(kind, query).await
    }

    async fn create(&self, request: &Create) -> Result<Vec<Resource>, CloudError> {
        let (driver, request) = (Arc::clone(&self.driver), request.clone());
        self.injector.send(async move { driver.create(&request).await }).await
    }

    async fn update(
        &self,
        kind: &str,
        resource: &Resource,
        changes: &Changes,
    ) -> Result<Resource, CloudError> {
        let (driver, kind) = (Arc::clone(&self.driver), kind.to_owned());
        let (resource, changes) = (resource.clone(), changes.clone());
        self.injector.send(async move { driver.update(&kind, &resource, &changes).await }).await
    }

    async fn delete(&self, kind: &str, resources: &[Resource]) -> Result<(), CloudError> {
        let (driver, kind, resources) =
            (Arc::clone(&self.driver), kind.to_owned(), resources.to_vec());
        self.injector.send(async move { driver.delete(&kind, &resources).await }).await
    }

    fn extensions(&self) -> Extensions<'_> {
        let Extensions { access, fabrics, market, .. } = self.driver.extensions();
        let market = market.filter(|_| self.injector.has_market);
        Extensions { power: Some(self), access, fabrics, market, ..Extensions::default() }
    }
}

#[async_trait]
impl PowerControl for Faulty {
    async fn set_power(&self, machine: &Resource, power: Power) -> Result<(), CloudError> {
        let (driver, machine) = (Arc::clone(&self.driver), machine.clone());
        self.injector.send(async move { driver.set_power(&machine, power).await }).await
    }
}
