//! A GPUStack server's record of a worker, as one more resource of any cloud's nodes.
//!
//! The worker registers itself, so the create only puts on record that it will. Listings never
//! ask the server: one that failed would stop the engine from deleting this cloud's machines. A
//! record counts as existing until a delete has heard from the server that it does not.

mod access;
mod api;
mod registration;
mod worker;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use remuda_core::driver::{
    Access, Blueprint, BlueprintRequest, Capabilities, Changes, CloudError, Create, Driver,
    ErrorKind, Extensions, Feature, ListQuery, Part, Resource, ResourceKind, Review, Status,
};
use remuda_core::spec::{Gpustack, Join, Problem};
use remuda_core::{Choices, Environment, Mark, Owner, Token};

use self::api::Api;
pub use self::registration::Registration;
use self::worker::Worker;

const WORKER: &str = "gpustack-worker";

struct WithWorkers {
    cloud: Arc<dyn Driver>,
    capabilities: &'static Capabilities,
    api: Api,
    /// The ids of deleted workers. After a restart the engine repeats their deletes, and so fills
    /// this again.
    gone: Mutex<BTreeSet<String>>,
}

/// Adds GPUStack workers to a cloud's driver. A cloud whose nodes cannot join is left as it is.
pub fn wrap(
    kind: &'static str,
    cloud: Arc<dyn Driver>,
    environment: &Environment,
) -> Arc<dyn Driver> {
    static CAPABILITIES: Mutex<BTreeMap<&str, &Capabilities>> = Mutex::new(BTreeMap::new());
    let own = cloud.capabilities();
    if !own.supports(Feature::UserData) {
        return cloud;
    }
    let mut known = CAPABILITIES.lock().unwrap_or_else(PoisonError::into_inner);
    let capabilities = *known.entry(kind).or_insert_with(|| {
        // Workers are deleted last, so that they delay nothing that is billed, and no machine can
        // register again.
        let worker = ResourceKind { idempotent: true, ..ResourceKind::new(WORKER) };
        let kinds = own.kinds.iter().cloned().chain([worker]).collect::<Vec<_>>().leak();
        Box::leak(Box::new(Capabilities { kinds, ..*own }))
    });
    let api = Api::new(environment);
    Arc::new(WithWorkers { cloud, capabilities, api, gone: Mutex::default() })
}

/// The pool's join, if Remuda is to talk to its server.
fn managed(join: Option<&Join>) -> Option<&Gpustack> {
    match join? {
        Join::Gpustack(gpustack) if gpustack.api_key.is_some() => Some(gpustack),
        _ => None,
    }
}

/// A resource's id is this as JSON.
type Id = (Worker, Owner, Token);

fn resource(id: &str, fleet: &str) -> Option<Resource> {
    let (_, owner, token): Id = serde_json::from_str(id).ok()?;
    Some(Resource::new(id, Some(Mark::new(owner, fleet, token)), Status::Active))
}

fn record(request: &Create) -> Result<Resource, CloudError> {
    let (join, mark): (Gpustack, _) = (request.part.params()?, &request.mark);
    let recorded = || {
        let machine = request.inputs.values().next()?;
        let worker = Worker::on(machine, mark.pool.as_deref()?, mark.index?, &join)?;
        resource(&serde_json::to_string(&(worker, mark.owner, mark.token)).ok()?, &mark.fleet)
    };
    recorded().ok_or_else(|| CloudError::new(ErrorKind::Busy, "the machine shows no mark yet"))
}

#[async_trait]
#[deny(clippy::missing_trait_methods, reason = "a default would hide the cloud's own method")]
impl Driver for WithWorkers {
    fn capabilities(&self) -> &'static Capabilities {
        self.capabilities
    }

    fn blueprint(&self, request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem> {
        let mut blueprint = self.cloud.blueprint(request)?;
        let is_machine = |kind| self.capabilities.kind(kind).is_some_and(|kind| kind.machine);
        let machine = blueprint.parts.iter().find(|part| is_machine(part.kind));
        if let Some((join, machine)) = managed(request.pool.join.as_ref()).zip(machine) {
            let part = Part::new(WORKER, WORKER, join).depends_on(&machine.name);
            blueprint.parts.push(Arc::new(part));
        }
        Ok(blueprint)
    }

    fn choices(&self) -> Choices {
        self.cloud.choices()
    }

    async fn account(&self) -> Result<String, CloudError> {
        self.cloud.account().await
    }

    async fn list(&self, kind: &str, query: &ListQuery) -> Result<Vec<Resource>, CloudError> {
        if kind != WORKER {
            return self.cloud.list(kind, query).await;
        }
        let gone = self.gone.lock().unwrap_or_else(PoisonError::into_inner);
        let listed = |id: &String| {
            let status = if gone.contains(id) { Status::Gone } else { Status::Active };
            Some(Resource { status, ..resource(id, query.fleet.as_deref()?)? })
        };
        Ok(query.expected.iter().filter_map(listed).collect())
    }

    async fn create(&self, request: &Create) -> Result<Vec<Resource>, CloudError> {
        match request.part.kind {
            WORKER => Ok(vec![record(request)?]),
            _ => self.cloud.create(request).await,
        }
    }

    async fn update(
        &self,
        kind: &str,
        resource: &Resource,
        changes: &Changes,
    ) -> Result<Resource, CloudError> {
        self.cloud.update(kind, resource, changes).await
    }

    async fn delete(&self, kind: &str, resources: &[Resource]) -> Result<(), CloudError> {
        if kind != WORKER {
            return self.cloud.delete(kind, resources).await;
        }
        for Resource { id, .. } in resources {
            let (worker, ..): Id = serde_json::from_str(id)
                .map_err(|_| CloudError::new(ErrorKind::Invalid, "not the id of a worker"))?;
            self.api.remove(&worker).await?;
            self.gone.lock().unwrap_or_else(PoisonError::into_inner).insert(id.clone());
        }
        Ok(())
    }

    fn extensions(&self) -> Extensions<'_> {
        Extensions {
            review: Some(self),
            access: self.cloud.access().map(|_| self as &dyn Access),
            ..self.cloud.extensions()
        }
    }
}

#[async_trait]
impl Review for WithWorkers {
    async fn review(&self, blueprint: &Blueprint) -> Vec<String> {
        let parts = blueprint.parts.iter().filter(|part| part.kind != WORKER).cloned().collect();
        let mut warnings = self.cloud.review(&Blueprint { parts }).await;
        let join = blueprint.part(WORKER).and_then(|part| part.params().ok());
        if let Some(Gpustack { server, api_key: Some(api_key), .. }) = join {
            let nobody = Worker { name: WORKER.to_owned(), server, api_key };
            warnings.extend(self.api.find(&nobody).await.err().map(|error| error.message));
        }
        warnings
    }
}
