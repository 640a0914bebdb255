//! The [`Handler`] of a kind of resource that is an [`Item`] of a REST API.

use std::marker::PhantomData;

use async_trait::async_trait;
use remuda_core::driver::{Changes, Create, ListQuery, Resource};

use super::{Item, Rest};
use crate::provider::unchangeable;
use crate::{Handler, Result};

/// A [`Handler`] that lists and deletes in the usual way unless it says otherwise.
#[async_trait]
pub trait ItemHandler<P: AsRef<Rest> + Sync>: Item {
    async fn list(cloud: &P, query: &ListQuery) -> Result<Vec<Resource>> {
        cloud.as_ref().list::<Self>(query).await
    }

    async fn create(cloud: &P, request: &Create) -> Result<Vec<Resource>>;

    async fn update(_cloud: &P, resource: &Resource, _changes: &Changes) -> Result<Resource> {
        Err(unchangeable(resource))
    }

    async fn delete(cloud: &P, resource: &Resource) -> Result<()> {
        cloud.as_ref().delete::<Self>(&resource.id).await
    }
}

pub struct Items<T>(PhantomData<fn() -> T>);

/// An [`ItemHandler`] as an entry of [`Handlers`](crate::Handlers).
pub const fn items<T>() -> Items<T> {
    Items(PhantomData)
}

#[async_trait]
impl<P: AsRef<Rest> + Sync, T: ItemHandler<P>> Handler<P> for Items<T> {
    async fn list(&self, cloud: &P, query: &ListQuery) -> Result<Vec<Resource>> {
        T::list(cloud, query).await
    }

    async fn create(&self, cloud: &P, request: &Create) -> Result<Vec<Resource>> {
        T::create(cloud, request).await
    }

    async fn update(&self, cloud: &P, resource: &Resource, changes: &Changes) -> Result<Resource> {
        T::update(cloud, resource, changes).await
    }

    async fn delete(&self, cloud: &P, resource: &Resource) -> Result<()> {
        T::delete(cloud, resource).await
    }
}
