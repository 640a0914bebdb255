//! One worker, as a GPUStack server has it.

use http::Method;
use remuda_core::Mark;
use remuda_core::driver::{CloudError, ErrorKind, Resource};
use remuda_core::spec::{Gpustack, Secret};
use serde::{Deserialize, Serialize};

use super::api::{Api, url};

/// All that it takes to find a worker, since `down` has no fleet file. The ledger stores it.
#[derive(Serialize, Deserialize)]
pub struct Worker {
    /// The worker's name. It ends in its machine's random token, which proves it ours.
    pub name: String,
    pub server: String,
    pub api_key: Secret,
}

#[derive(Deserialize)]
struct Page {
    items: Vec<Listed>,
}

#[derive(Deserialize)]
pub struct Listed {
    id: u64,
    name: String,
    pub state: Option<String>,
    pub state_message: Option<String>,
}

impl Worker {
    /// The worker on a machine. `None` without an API key, or while the machine shows no mark.
    pub fn on(machine: &Resource, pool: &str, index: u32, join: &Gpustack) -> Option<Self> {
        let Mark { fleet, token, .. } = machine.mark.as_ref()?;
        Some(Self {
            name: format!("{}-{index}-{token}", join.name_prefix(fleet, pool)),
            server: join.server.clone(),
            api_key: join.api_key.clone()?,
        })
    }
}

impl Api {
    pub async fn find(&self, worker: &Worker) -> Result<Option<Listed>, CloudError> {
        let mut url = url(&worker.server, "workers")?;
        url.query_pairs_mut().append_pair("name", &worker.name);
        let body = self.send(&worker.api_key, Method::GET, &url).await?;
        let page: Page = serde_json::from_slice(&body).map_err(|_| {
            CloudError::new(ErrorKind::Unknown, "GPUStack's reply is not a list of workers")
        })?;
        Ok(page.items.into_iter().find(|listed| listed.name == worker.name))
    }

    /// Deletes a worker, and succeeds only if the server then says that it has no such worker.
    pub async fn remove(&self, worker: &Worker) -> Result<(), CloudError> {
        let Some(Listed { id, .. }) = self.find(worker).await? else { return Ok(()) };
        let url = url(&worker.server, &format!("workers/{id}"))?;
        let sent = self.send(&worker.api_key, Method::DELETE, &url).await;
        match self.find(worker).await? {
            Some(_) => sent.and(Err(CloudError::new(ErrorKind::Busy, "GPUStack still lists it"))),
            None => Ok(()),
        }
    }
}
