//! This machine as a cloud: a node is a directory and the processes that work in it.

mod access;
mod blueprint;
mod checks;
mod config;
mod container;
mod create;
mod log;
mod masks;
mod progress;
mod provision;
mod supervisor;
mod update;
mod variables;
mod volumes;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use remuda_core::Choices;
use remuda_core::driver::{
    Blueprint, BlueprintRequest, Capabilities, Changes, CloudError, CloudKind, Create, Driver,
    Extensions, Feature, ListQuery, Permission, Power, PowerControl, Resource, ResourceKind,
};
use remuda_core::spec::Problem;
use schemars::JsonSchema;

use crate::computer::directory::Entry;
use crate::computer::{self, Computer, Flavor, refusal};
use variables::Inherited;

pub const KIND: CloudKind = CloudKind {
    name: "local",
    cloud_schema: config::CloudKeys::json_schema,
    placement_schema: config::PlacementKeys::json_schema,
    permission: |_, _| Some(Permission::Local.because_of("cloud")),
    onboarding: None,
    open: |cloud, environment| Ok(Arc::new(config::open(cloud, environment)?)),
};

const NODE: ResourceKind = computer::node_kind("node");
const VOLUME: ResourceKind = computer::volume_kind("volume");
const KINDS: &[ResourceKind; 2] = &[NODE, VOLUME];

static FLAVOR: Flavor = Flavor {
    kinds: KINDS,
    describe_node: Entry::describe,
    describe_volume: volumes::describe,
    infer_volumes: volumes::linked,
    device: volumes::device,
    progress_file: supervisor::HANDOVER.note,
    resume: supervisor::hand_over,
};

/// The directory for the user's files: a node's working directory, or a volume's contents.
const FILES: &str = "files";
/// Names the snapshot of the `workdir` that `setup` waits for. The supervisor then removes it.
const WORKDIR: &str = "workdir";
/// A copy of the kit's `RUN_SCRIPT`.
const RUNNER: &str = "run.sh";
/// The notes of the sampler that tells for how long a node has been idle.
const IDLE_NOTES: &str = "gpu-idle";

static CAPABILITIES: Capabilities = Capabilities {
    kinds: KINDS,
    settle: Duration::from_secs(1),
    poll: Duration::from_millis(25),
    billed: false,
    ssh_key: false,
    features: &[
        Feature::Volumes,
        Feature::KeptVolumes,
        Feature::LiveVolumes,
        Feature::Firewall,
        Feature::Labels,
        Feature::Env,
        Feature::Files,
        Feature::Container,
    ],
};

struct Local {
    computer: Computer,
    inherited: Arc<Inherited>,
}

#[async_trait]
impl Driver for Local {
    fn capabilities(&self) -> &'static Capabilities {
        &CAPABILITIES
    }

    fn blueprint(&self, request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem> {
        blueprint::build(request)
    }

    fn choices(&self) -> Choices {
        self.computer.choices()
    }

    async fn account(&self) -> Result<String, CloudError> {
        self.computer.account()
    }

    async fn list(&self, kind: &str, query: &ListQuery) -> Result<Vec<Resource>, CloudError> {
        self.computer.list(kind, query).await
    }

    async fn create(&self, request: &Create) -> Result<Vec<Resource>, CloudError> {
        let kind = self.computer.kind(request.part.kind)?;
        let (request, inherited) = (request.clone(), Arc::clone(&self.inherited));
        let made = self.computer.in_root(move |root| match kind.machine {
            true => create::node(root, &request, &inherited),
            false => create::volume(root, &request),
        });
        Ok(vec![made.await?])
    }

    async fn update(
        &self,
        kind: &str,
        resource: &Resource,
        changes: &Changes,
    ) -> Result<Resource, CloudError> {
        let grow = |volume: &Entry, size| volumes::grow(volume, size).map_err(refusal);
        self.computer.update(kind, resource, changes, volumes::attach, grow).await
    }

    async fn delete(&self, kind: &str, resources: &[Resource]) -> Result<(), CloudError> {
        self.computer.delete(kind, resources).await
    }

    fn extensions(&self) -> Extensions<'_> {
        Extensions { power: Some(self), access: Some(self), ..Extensions::default() }
    }
}

#[async_trait]
impl PowerControl for Local {
    async fn set_power(&self, machine: &Resource, power: Power) -> Result<(), CloudError> {
        let inherited = Arc::clone(&self.inherited);
        let set =
            move |node: &Entry, record| supervisor::set_power(node, &record, &inherited, power);
        self.computer.with_node(machine, set).await
    }
}
