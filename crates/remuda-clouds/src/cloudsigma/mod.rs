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
    Access, Blueprint, BlueprintRequest, Capabilities, CloudError, CloudKind, Create, Driver,
    Feature, ListQuery, Machine, Market, Power, Proxy, Resource, ResourceKind, Status,
};
use remuda_core::spec::{Cloud, Problem};
use remuda_core::{Choices, Environment};
use schemars::JsonSchema;

use self::api::Api;
use self::credentials::Sources;
use self::image::Images;
use self::options::{CloudOptions, PlacementOptions};
use self::power::Starts;
use crate::errors::{busy, invalid};
use crate::ssh::Ssh;

pub const KIND: CloudKind = CloudKind {
    name: "cloudsigma",
    cloud_schema: CloudOptions::json_schema,
    placement_schema: PlacementOptions::json_schema,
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

    fn describe_machine(&self, request: &BlueprintRequest<'_>) -> Option<Machine> {
        Some(
            self.blueprint(request)
                .ok()?
                .part("machine")?
                .params::<launch::Launch>()
                .ok()?
                .machine(),
        )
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
        resource: &Resource,
        attributes: &Attributes,
    ) -> Result<Resource, CloudError> {
        if attributes.contains_key(Resource::KEEP) {
            drive::write_mark(&self.api, resource).await
        } else if let Some(size) = attributes.get(drive::SIZE) {
            drive::grow(&self.api, resource, size).await
        } else if attributes.keys().eq([power::POWER]) {
            // Last, since a server takes new drives only while it is stopped.
            self.starts.start(&self.api, resource).await
        } else {
            server::edit(&self.api, resource, attributes).await
        }
    }

    async fn set_power(&self, server: &Resource, power: Power) -> Result<(), CloudError> {
        match power {
            Power::On => self.starts.start(&self.api, server).await.map(drop),
            Power::Off => power::shut_down(&self.api, server).await,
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

    fn proxy(&self) -> Option<&dyn Proxy> {
        Some(&self.api)
    }

    fn market(&self) -> Option<&dyn Market> {
        Some(self)
    }

    fn access(&self) -> Option<&dyn Access> {
        Some(&self.ssh)
    }
}

fn no_such_kind(kind: &str) -> CloudError {
    invalid(format!("CloudSigma has no resources of kind `{kind}`"))
}
