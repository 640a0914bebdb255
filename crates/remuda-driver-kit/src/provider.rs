//! A driver as one small implementation for each kind of resource.

use std::sync::Arc;

use async_trait::async_trait;
use remuda_core::Choices;
use remuda_core::driver::{
    Blueprint, BlueprintRequest, Capabilities, Changes, CloudError, Create, Driver, Extensions,
    ListQuery, Resource,
};
use remuda_core::spec::Problem;

use crate::Result;
use crate::errors::invalid;

/// What concerns a cloud as a whole. Each method is that of [`Driver`], and has its contract.
#[async_trait]
pub trait Provider: Sized + Send + Sync + 'static {
    const CAPABILITIES: &'static Capabilities;
    /// One for each of the capabilities' `kinds`.
    const HANDLERS: Handlers<Self>;

    fn blueprint(&self, request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem>;

    async fn account(&self) -> Result<String>;

    fn choices(&self) -> Choices {
        Choices::default()
    }

    fn extensions(&self) -> Extensions<'_> {
        Extensions::default()
    }

    fn into_driver(self) -> Arc<dyn Driver> {
        Arc::new(Dispatcher(self))
    }
}

/// A driver's handlers, by the name of their [`ResourceKind`](remuda_core::driver::ResourceKind).
pub type Handlers<P> = &'static [(&'static str, &'static dyn Handler<P>)];

/// The calls for one kind of resource. Each method is that of [`Driver`], and has its contract.
#[async_trait]
pub trait Handler<P: Sync>: Sync {
    async fn list(&self, cloud: &P, query: &ListQuery) -> Result<Vec<Resource>>;

    async fn create(&self, cloud: &P, request: &Create) -> Result<Vec<Resource>>;

    async fn update(
        &self,
        _cloud: &P,
        resource: &Resource,
        _changes: &Changes,
    ) -> Result<Resource> {
        Err(unchangeable(resource))
    }

    async fn delete(&self, cloud: &P, resource: &Resource) -> Result<()>;
}

pub(crate) fn unchangeable(resource: &Resource) -> CloudError {
    invalid(format!("{} has no settings to change", resource.id))
}

struct Dispatcher<P>(P);

fn handler<P: Provider>(kind: &str) -> Result<&'static dyn Handler<P>, CloudError> {
    let found = P::HANDLERS.iter().find(|(name, _)| *name == kind).map(|(_, handler)| *handler);
    found.ok_or_else(|| invalid(format!("this cloud has no resources of kind `{kind}`")))
}

#[async_trait]
impl<P: Provider> Driver for Dispatcher<P> {
    fn capabilities(&self) -> &'static Capabilities {
        P::CAPABILITIES
    }

    fn blueprint(&self, request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem> {
        self.0.blueprint(request)
    }

    async fn account(&self) -> Result<String> {
        self.0.account().await
    }

    fn choices(&self) -> Choices {
        self.0.choices()
    }

    async fn list(&self, kind: &str, query: &ListQuery) -> Result<Vec<Resource>> {
        handler(kind)?.list(&self.0, query).await
    }

    async fn create(&self, request: &Create) -> Result<Vec<Resource>> {
        handler(request.part.kind)?.create(&self.0, request).await
    }

    async fn update(&self, kind: &str, resource: &Resource, changes: &Changes) -> Result<Resource> {
        handler(kind)?.update(&self.0, resource, changes).await
    }

    async fn delete(&self, kind: &str, resources: &[Resource]) -> Result<()> {
        for resource in resources {
            handler(kind)?.delete(&self.0, resource).await?;
        }
        Ok(())
    }

    fn extensions(&self) -> Extensions<'_> {
        self.0.extensions()
    }
}
