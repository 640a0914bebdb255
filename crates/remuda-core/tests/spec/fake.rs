//! Two kinds that only check their keys: `ec2`, which has every feature, and `local`, with none.

use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use remuda_core::driver::{
    Access, Blueprint, BlueprintRequest, Capabilities, Changes, CloudError, CloudKind, Create,
    Driver, Extensions, Feature, Host, ListQuery, LogRange, LogSink, Probe, Resource,
};
use remuda_core::spec::{Problem, Ready, Secret, decode};
use remuda_core::units::Size;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CloudKeys {
    pub region: String,
    pub token: Option<Secret>,
}

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PlacementKeys {
    pub disk: Option<Size>,
    pub groups: Vec<String>,
    pub key: Option<Secret>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NoKeys {}

pub const KINDS: &[CloudKind] = &[
    CloudKind {
        name: "ec2",
        cloud_schema: CloudKeys::json_schema,
        placement_schema: |generator| generator.subschema_for::<PlacementKeys>(),
        permission: |_, _| None,
        onboarding: None,
        open: |cloud, _| decode::<CloudKeys>(&cloud.options).map(|_| Arc::new(Fake::Remote) as _),
    },
    CloudKind {
        name: "local",
        cloud_schema: NoKeys::json_schema,
        placement_schema: NoKeys::json_schema,
        permission: |_, _| None,
        onboarding: None,
        open: |cloud, _| decode::<NoKeys>(&cloud.options).map(|_| Arc::new(Fake::Local) as _),
    },
];

const LOCAL: Capabilities = Capabilities {
    kinds: &[],
    settle: Duration::ZERO,
    poll: Duration::ZERO,
    billed: false,
    ssh_key: false,
    features: &[],
};

const REMOTE: Capabilities = Capabilities {
    features: &[
        Feature::Volumes,
        Feature::KeptVolumes,
        Feature::StaticIp,
        Feature::Firewall,
        Feature::Spot,
        Feature::Labels,
        Feature::UserData,
    ],
    ..LOCAL
};

#[derive(PartialEq)]
enum Fake {
    Local,
    Remote,
}

fn called() -> ! {
    panic!("loading a file must not call the cloud")
}

#[async_trait]
impl Driver for Fake {
    fn capabilities(&self) -> &'static Capabilities {
        if *self == Self::Local { &LOCAL } else { &REMOTE }
    }

    fn blueprint(&self, request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem> {
        let checked = match self {
            Self::Local => decode::<NoKeys>(&request.placement.options).map(drop),
            Self::Remote if request.placement.machine_type.is_none() => {
                Err(Problem::at("type", "a machine type is needed"))
            }
            Self::Remote => decode::<PlacementKeys>(&request.placement.options).map(drop),
        };
        checked.map_err(|problem| request.placement_problem(problem))?;
        Ok(Blueprint::from_iter([]))
    }

    async fn account(&self) -> Result<String, CloudError> {
        called()
    }

    async fn list(&self, _: &str, _: &ListQuery) -> Result<Vec<Resource>, CloudError> {
        called()
    }

    async fn create(&self, _: &Create) -> Result<Vec<Resource>, CloudError> {
        called()
    }

    async fn update(
        &self,
        _kind: &str,
        _: &Resource,
        _changes: &Changes,
    ) -> Result<Resource, CloudError> {
        called()
    }

    async fn delete(&self, _: &str, _: &[Resource]) -> Result<(), CloudError> {
        called()
    }

    fn extensions(&self) -> Extensions<'_> {
        Extensions {
            access: (*self == Self::Local).then_some(self as &dyn Access),
            ..Extensions::default()
        }
    }
}

#[async_trait]
impl Access for Fake {
    async fn probe(&self, _: &Host, _: &Ready) -> Probe {
        called()
    }

    fn command(&self, _: &Host, _: &[String]) -> Result<Command, CloudError> {
        called()
    }

    async fn logs(&self, _: &Host, _: LogRange, _: &mut dyn LogSink) -> Result<(), CloudError> {
        called()
    }
}
