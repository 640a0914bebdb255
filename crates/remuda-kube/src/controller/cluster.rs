//! Calls to the API server. Each has a deadline, and each patch a version check.

use std::fmt::Debug;
use std::time::Duration;

use futures_util::future::BoxFuture;
use k8s_openapi::ClusterResourceScope;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

const DEADLINE: Duration = Duration::from_secs(30);
/// The limit on concurrent calls. Each takes a connection, and so memory.
const MOST_IN_FLIGHT: usize = 32;

/// Why a reconcile step has to be retried.
#[derive(Debug, thiserror::Error)]
pub enum ReconcileError {
    #[error("the object has changed")]
    Stale,
    #[error("the object is gone")]
    Gone,
    #[error("{0}")]
    Failed(String),
}

impl From<kube::Error> for ReconcileError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.code == 409 => Self::Stale,
            kube::Error::Api(status) if status.code == 404 => Self::Gone,
            kube::Error::Api(status) => Self::Failed(status.message),
            error => Self::Failed(format!("cannot reach the API server: {error}")),
        }
    }
}

/// Treats an object that no longer exists as success.
pub fn unless_gone<T>(result: Result<T, ReconcileError>) -> Result<(), ReconcileError> {
    match result {
        Ok(_) | Err(ReconcileError::Gone) => Ok(()),
        Err(error) => Err(error),
    }
}

/// A kind of object that has no namespace.
pub trait ClusterScoped:
    Resource<DynamicType = (), Scope = ClusterResourceScope> + Clone + Debug + DeserializeOwned
{
}

impl<K> ClusterScoped for K where
    K: Resource<DynamicType = (), Scope = ClusterResourceScope> + Clone + Debug + DeserializeOwned
{
}

#[derive(Clone, Copy)]
pub enum PatchTarget {
    Object,
    Status,
}

pub struct Cluster {
    pub client: Client,
    permits: Semaphore,
}

impl Cluster {
    pub fn new(client: Client) -> Self {
        Self { client, permits: Semaphore::new(MOST_IN_FLIGHT) }
    }

    pub fn api<K: Resource<DynamicType = ()>>(&self) -> Api<K> {
        Api::all(self.client.clone())
    }

    pub fn call<'a, T>(
        &'a self,
        call: impl Future<Output = kube::Result<T>> + Send + 'a,
    ) -> impl Future<Output = Result<T, ReconcileError>> {
        self.call_boxed(Box::pin(call))
    }

    async fn call_boxed<T>(
        &self,
        call: BoxFuture<'_, kube::Result<T>>,
    ) -> Result<T, ReconcileError> {
        let _permit = self.permits.acquire().await;
        let timed_out = |_| ReconcileError::Failed("the API server did not answer".to_owned());
        Ok(tokio::time::timeout(DEADLINE, call).await.map_err(timed_out)??)
    }

    /// Merges `change` into an object, unless the object has changed since it was read.
    pub async fn patch<K: ClusterScoped>(
        &self,
        object: &K,
        target: PatchTarget,
        mut change: Value,
    ) -> Result<K, ReconcileError> {
        change["metadata"]["resourceVersion"] = json!(object.resource_version());
        let (api, name, change) = (self.api::<K>(), object.name_any(), Patch::Merge(change));
        let params = PatchParams { field_manager: Some("remuda".into()), ..Default::default() };
        let mut patched = match target {
            PatchTarget::Object => self.call(api.patch(&name, &params, &change)).await?,
            PatchTarget::Status => self.call(api.patch_status(&name, &params, &change)).await?,
        };
        patched.meta_mut().managed_fields = None;
        Ok(patched)
    }

    /// Deletes the object by its UID, so that a successor with the same name is left alone.
    pub async fn delete<K: ClusterScoped>(&self, object: &K) -> Result<(), ReconcileError> {
        unless_gone(self.call(self.api::<K>().delete(&object.name_any(), &only(object))).await)
    }
}

pub fn only(object: &impl Resource) -> DeleteParams {
    DeleteParams::default()
        .preconditions(Preconditions { uid: object.uid(), resource_version: None })
}
