//! CloudSigma, through its API 2.0.

mod api;
mod attachment;
mod blueprint;
mod credentials;
mod drive;
mod error;
mod image;
mod launch;
mod market;
mod measure;
mod options;
mod power;
mod proxy;
mod rates;
mod server;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use remuda_core::driver::{
    Blueprint, BlueprintRequest, Capabilities, Changes, CloudError, CloudKind, Create, Driver,
    Extensions, Feature, ListQuery, Permission, Power, PowerControl, Resource, ResourceKind,
    Status,
};
use remuda_core::spec::{Cloud, Problem};
use remuda_core::{Choices, Environment};
use remuda_driver_kit::errors::{busy, invalid};
use remuda_driver_kit::ssh::Ssh;
use schemars::JsonSchema;

use self::api::Api;
use self::credentials::Sources;
use self::image::Images;
use self::options::{CloudOptions, PlacementOptions};
use self::power::Starts;

pub const KIND: CloudKind = CloudKind {
    name: "cloudsigma",
    cloud_schema: CloudOptions::json_schema,
    placement_schema: PlacementOptions::json_schema,
    permission: |_, placement| {
        placement.options.contains_key("nics").then_some(Permission::Extra.because_of("nics"))
    },
    open,
};

const SERVER: &str = "server";
const DRIVE: &str = "drive";

/// The cloud's own word for a server's or a drive's status, kept among its attributes.
const STATE: &str = "state";

static CAPABILITIES: Capabilities = Capabilities {
    kinds: &[
        ResourceKind { machine: true, ..ResourceKind::new(SERVER) },
        ResourceKind { disk: true, ..ResourceKind::new(DRIVE) },
    ],
    settle: Duration::from_secs(120),
    poll: Duration::from_secs(1),
    billed: true,
    ssh_key: true,
    features: &[
        Feature::Volumes,
        Feature::KeptVolumes,
        Feature::Spot,
        Feature::Labels,
        Feature::UserData,
    ],
};

type Attributes = BTreeMap<String, String>;

struct CloudSigma {
    api: Api,
    images: Images,
    starts: Starts,
    ssh: Ssh,
    environment: Environment,
}

fn open(cloud: &Cloud, environment: &Environment) -> Result<Arc<dyn Driver>, Problem> {
    let api = Api::new(Sources::new(cloud, environment)?, environment);
    let (images, starts) = Default::default();
    // The user of the library's images.
    let ssh = Ssh::new(environment).with_login(|_| Some("cloudsigma"));
    Ok(Arc::new(CloudSigma { api, images, starts, ssh, environment: environment.clone() }))
}

#[async_trait]
impl Driver for CloudSigma {
    fn capabilities(&self) -> &'static Capabilities {
        &CAPABILITIES
    }

    fn blueprint(&self, request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem> {
        blueprint::build(request, &self.environment)
    }

    fn choices(&self) -> Choices {
        self.api.sources.choices()
    }

    async fn account(&self) -> Result<String, CloudError> {
        self.api.account().await
    }

    async fn list(&self, kind: &str, query: &ListQuery) -> Result<Vec<Resource>, CloudError> {
        match kind {
            SERVER => {
                let servers = server::list(&self.api, query).await?;
                let running = servers.iter().filter(|server| server.status == Status::Active);
                running.for_each(|server| self.starts.forget(&server.id));
                Ok(servers)
            }
            DRIVE => drive::list(&self.api, query).await,
            _ => Err(no_such_kind(kind)),
        }
    }

    async fn create(&self, request: &Create) -> Result<Vec<Resource>, CloudError> {
        let made = match request.part.kind {
            SERVER => launch::create(&self.api, request, &self.environment).await,
            DRIVE => drive::create(&self.api, &self.images, request).await,
            kind => Err(no_such_kind(kind)),
        };
        Ok(vec![made?])
    }

    async fn update(
        &self,
        kind: &str,
        resource: &Resource,
        changes: &Changes,
    ) -> Result<Resource, CloudError> {
        let (api, wanted) = (&self.api, &changes.attributes);
        match (kind, wanted.get(drive::SIZE)) {
            (DRIVE, Some(size)) if changes.keep.is_none() => drive::grow(api, resource, size).await,
            (DRIVE, _) => drive::write_mark(api, resource).await,
            // Last, since a server takes new drives only while it is stopped.
            _ if changes.start && wanted.is_empty() => self.starts.start(api, resource).await,
            _ => server::edit(api, resource, wanted).await,
        }
    }

    async fn delete(&self, kind: &str, resources: &[Resource]) -> Result<(), CloudError> {
        for resource in resources {
            match kind {
                SERVER => {
                    power::stop(&self.api, resource).await?;
                    self.api.delete::<server::Server>(&resource.id).await?;
                    self.starts.forget(&resource.id);
                }
                DRIVE => drive::delete(&self.api, resource).await?,
                _ => return Err(no_such_kind(kind)),
            }
        }
        Ok(())
    }

    fn extensions(&self) -> Extensions<'_> {
        Extensions {
            power: Some(self),
            proxy: Some(&self.api),
            market: Some(self),
            access: Some(&self.ssh),
            ..Extensions::default()
        }
    }
}

#[async_trait]
impl PowerControl for CloudSigma {
    async fn set_power(&self, server: &Resource, power: Power) -> Result<(), CloudError> {
        match power {
            Power::On => self.starts.start(&self.api, server).await.map(drop),
            Power::Off => power::shut_down(&self.api, server).await,
        }
    }
}

fn no_such_kind(kind: &str) -> CloudError {
    invalid(format!("CloudSigma has no resources of kind `{kind}`"))
}
