//! The cloud's own way into its nodes, with one more condition for being ready.

use std::process::Command;
use std::time::Duration;

use async_trait::async_trait;
use remuda_core::driver::{
    Access, CloudError, ErrorKind, Health, Host, Order, Probe, SshRoute, Update,
};
use remuda_core::spec::{Gpustack, Pool, Problem, Ready, SshSettings};

use super::worker::{Listed, Worker};
use super::{WithWorkers, managed};
use crate::http::excerpt;

impl WithWorkers {
    fn way_in(&self) -> Result<&dyn Access, CloudError> {
        let none =
            || CloudError::new(ErrorKind::Invalid, "there is no way into this cloud's nodes");
        self.cloud.access().ok_or_else(none)
    }

    async fn ask_server(&self, host: &Host, join: &Gpustack) -> Probe {
        let worker = Worker::on(&host.machine, &host.slot.pool, host.slot.index, join);
        let Some(worker) = worker else { return Probe::NotYet("the machine shows no mark".into()) };
        let name = &worker.name;
        Probe::NotYet(match self.api.find(&worker).await {
            Ok(Some(Listed { state, .. })) if state.as_deref() == Some("ready") => {
                return Probe::Passed;
            }
            Ok(Some(Listed { state, state_message, .. })) => {
                let words = [state, state_message].into_iter().flatten().collect::<Vec<_>>();
                format!("GPUStack lists `{name}` as {}", excerpt(&words.join(": ")))
            }
            Ok(None) => format!("GPUStack does not list `{name}`"),
            Err(error) => error.message,
        })
    }
}

#[async_trait]
#[deny(clippy::missing_trait_methods, reason = "a default would hide the cloud's own method")]
impl Access for WithWorkers {
    fn check(&self, order: &Order<'_>) -> Result<(), Problem> {
        self.cloud.access().map_or(Ok(()), |access| access.check(order))
    }

    fn check_tools(&self, settings: &SshSettings) -> Result<(), Problem> {
        self.cloud.access().map_or(Ok(()), |access| access.check_tools(settings))
    }

    async fn probe(&self, host: &Host, check: &Ready) -> Probe {
        let probe = match self.way_in() {
            Ok(access) => access.probe(host, check).await,
            Err(error) => Probe::Failed(error.message),
        };
        match (probe, managed(host.join.as_ref())) {
            (Probe::Passed, Some(join)) => self.ask_server(host, join).await,
            (probe, _) => probe,
        }
    }

    async fn health(&self, host: &Host, check: &Ready) -> Health {
        match self.way_in() {
            Ok(access) => access.health(host, check).await,
            Err(error) => Health::Unreachable(error.message),
        }
    }

    fn can_update(&self, pool: &Pool) -> bool {
        self.cloud.access().is_some_and(|access| access.can_update(pool))
    }

    async fn update(&self, host: &Host, update: &Update) -> Result<(), CloudError> {
        self.way_in()?.update(host, update).await
    }

    async fn meet(&self, host: &Host) -> Result<(), CloudError> {
        self.way_in()?.meet(host).await
    }

    fn command(&self, host: &Host, argv: &[String]) -> Result<Command, CloudError> {
        self.way_in()?.command(host, argv)
    }

    fn terminal(&self, host: &Host, argv: &[String]) -> Result<Command, CloudError> {
        self.way_in()?.terminal(host, argv)
    }

    async fn diagnose(&self, host: &Host, status: u8) -> Option<CloudError> {
        self.cloud.access()?.diagnose(host, status).await
    }

    async fn gpus_idle_for(&self, host: &Host) -> Result<Option<Duration>, CloudError> {
        self.way_in()?.gpus_idle_for(host).await
    }

    async fn logs(&self, host: &Host) -> Result<Vec<u8>, CloudError> {
        self.way_in()?.logs(host).await
    }

    fn ssh_route(&self, host: &Host) -> Result<Option<SshRoute>, CloudError> {
        self.way_in()?.ssh_route(host)
    }
}
