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
mod rates;
mod review;
mod server;

use remuda_driver_kit::prelude::*;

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
    onboarding: Some(credentials::ONBOARDING),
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

struct CloudSigma {
    api: Api,
    sources: Arc<Sources>,
    images: Images,
    starts: Starts,
    ssh: Ssh,
}

fn open(cloud: &Cloud, environment: &Environment) -> Result<Arc<dyn Driver>, Problem> {
    let sources = Arc::new(Sources::new(cloud, environment)?);
    let api = Api::new(Arc::clone(&sources), environment);
    let (images, starts) = Default::default();
    // The user of the library's images.
    let ssh = Ssh::new(environment).with_login(|_| Some("cloudsigma"));
    Ok(CloudSigma { api, sources, images, starts, ssh }.into_driver())
}

#[async_trait]
impl Provider for CloudSigma {
    const CAPABILITIES: &Capabilities = &CAPABILITIES;
    const HANDLERS: Handlers<Self> = &[(SERVER, &Servers), (DRIVE, &Drives)];

    fn blueprint(&self, request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem> {
        blueprint::build(request, self.api.rest.environment())
    }

    async fn account(&self) -> Result<String> {
        self.api.account().await
    }

    fn choices(&self) -> Choices {
        self.sources.choices()
    }

    fn extensions(&self) -> Extensions<'_> {
        Extensions {
            access: Some(&self.ssh),
            market: Some(self),
            power: Some(self),
            review: Some(self),
            proxy: Some(&self.api.rest),
            ..Extensions::default()
        }
    }
}

struct Servers;

#[async_trait]
impl Handler<CloudSigma> for Servers {
    async fn list(&self, cloud: &CloudSigma, query: &ListQuery) -> Result<Vec<Resource>> {
        let servers = server::list(&cloud.api, query).await?;
        let running = servers.iter().filter(|server| server.status == Status::Active);
        running.for_each(|server| cloud.starts.forget(&server.id));
        Ok(servers)
    }

    async fn create(&self, cloud: &CloudSigma, request: &Create) -> Result<Vec<Resource>> {
        Ok(vec![launch::create(&cloud.api, request, cloud.api.rest.environment()).await?])
    }

    async fn update(
        &self,
        cloud: &CloudSigma,
        server: &Resource,
        changes: &Changes,
    ) -> Result<Resource> {
        // The start comes last, since a server takes new drives only while it is stopped.
        match changes.start && changes.attributes.is_empty() {
            true => cloud.starts.start(&cloud.api, server).await,
            false => server::edit(&cloud.api, server, &changes.attributes).await,
        }
    }

    async fn delete(&self, cloud: &CloudSigma, server: &Resource) -> Result<()> {
        power::stop(&cloud.api, server).await?;
        cloud.api.delete::<server::Server>(&server.id).await?;
        cloud.starts.forget(&server.id);
        Ok(())
    }
}

struct Drives;

#[async_trait]
impl Handler<CloudSigma> for Drives {
    async fn list(&self, cloud: &CloudSigma, query: &ListQuery) -> Result<Vec<Resource>> {
        drive::list(&cloud.api, query).await
    }

    async fn create(&self, cloud: &CloudSigma, request: &Create) -> Result<Vec<Resource>> {
        Ok(vec![drive::create(&cloud.api, &cloud.images, request).await?])
    }

    async fn update(
        &self,
        cloud: &CloudSigma,
        drive: &Resource,
        changes: &Changes,
    ) -> Result<Resource> {
        let wanted = &changes.attributes;
        match (changes.keep, wanted.get(drive::SIZE).or(wanted.get(drive::FIRST_SIZE))) {
            (Some(_), _) => drive::write_mark(&cloud.api, drive).await,
            (None, Some(size)) => drive::grow(&cloud.api, drive, size).await,
            (None, None) => Ok(drive.clone()),
        }
    }

    async fn delete(&self, cloud: &CloudSigma, drive: &Resource) -> Result<()> {
        drive::delete(&cloud.api, drive).await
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
