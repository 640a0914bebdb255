//! Virtual machines on this computer: a guest is a directory and the QEMU that runs in it.

mod blueprint;
mod command;
mod config;
mod console;
mod create;
mod disks;
mod image;
mod launch;
mod monitor;
mod ports;
mod power;
mod tools;
mod unrecorded;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use remuda_core::driver::{
    Blueprint, BlueprintRequest, Capabilities, Changes, CloudError, CloudKind, Create, Driver,
    ErrorKind, Extensions, Feature, ListQuery, Permission, Power, PowerControl, Resource,
    ResourceKind, Review,
};
use remuda_core::spec::{Cloud, Problem, decode};
use remuda_core::{Choices, Environment};
use remuda_driver_kit::ssh::Ssh;
use schemars::JsonSchema;

use self::blueprint::Guest;
use self::config::{CloudKeys, PlacementKeys};
use self::tools::Tools;
use self::unrecorded::BuiltGuests;
use crate::computer::directory::{Entry, NodeRecord};
use crate::computer::{self, Computer, Flavor, keys, refusal};

pub const KIND: CloudKind = CloudKind {
    name: "qemu",
    cloud_schema: CloudKeys::json_schema,
    placement_schema: PlacementKeys::json_schema,
    permission: |_, _| Some(Permission::Local.because_of("cloud")),
    onboarding: None,
    open,
};

const GUEST: ResourceKind = computer::node_kind("guest");
const DISK: ResourceKind = computer::volume_kind("disk");
const KINDS: &[ResourceKind; 2] = &[GUEST, DISK];

static FLAVOR: Flavor = Flavor {
    kinds: KINDS,
    describe_node: power::describe,
    describe_volume: disks::describe,
    infer_volumes: unrecorded::volumes,
    device: disks::device,
    progress_file: power::STOP_ASKED,
    resume: power::resume_stop,
};

/// In a guest's directory: the files that cloud-init finds as a NoCloud disk.
const SEED: &str = "seed";

/// A guest's attribute, so that a change of the cloud's key is refused rather than ignored.
const ISOLATED: &str = "isolated";

static CAPABILITIES: Capabilities = Capabilities {
    kinds: KINDS,
    settle: Duration::from_secs(1),
    poll: Duration::from_millis(400),
    billed: false,
    ssh_key: true,
    features: &[
        Feature::Volumes,
        Feature::KeptVolumes,
        Feature::LiveVolumes,
        Feature::Firewall,
        Feature::Labels,
        Feature::UserData,
    ],
};

struct Qemu {
    computer: Computer,
    setup: Arc<Setup>,
    ssh: Ssh,
}

/// What all guests of one cloud are started with.
struct Setup {
    binary: Option<PathBuf>,
    isolated: bool,
    emulate: bool,
    environment: Environment,
    built: BuiltGuests,
}

impl Setup {
    fn tools(&self) -> Result<Tools, CloudError> {
        Tools::find(self.binary.as_deref(), &self.environment)
    }
}

fn open(cloud: &Cloud, environment: &Environment) -> Result<Arc<dyn Driver>, Problem> {
    let CloudKeys { dir, binary, isolated, emulate } = decode(&cloud.options)?;
    let binary = binary.map(|path| keys::absolute("binary", &path, environment)).transpose()?;
    Ok(Arc::new(Qemu {
        computer: Computer::open(cloud, dir.as_deref(), &FLAVOR, environment)?,
        setup: Arc::new(Setup {
            binary,
            isolated,
            emulate,
            environment: environment.clone(),
            built: BuiltGuests::default(),
        }),
        ssh: Ssh::new(environment).with_console(console::read),
    }))
}

#[async_trait]
impl Driver for Qemu {
    fn capabilities(&self) -> &'static Capabilities {
        &CAPABILITIES
    }

    fn blueprint(&self, request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem> {
        blueprint::build(request, &self.setup)
    }

    fn choices(&self) -> Choices {
        self.computer.choices()
    }

    /// Needs no QEMU, so that `down` works once it has been uninstalled.
    async fn account(&self) -> Result<String, CloudError> {
        self.computer.account()
    }

    async fn list(&self, kind: &str, query: &ListQuery) -> Result<Vec<Resource>, CloudError> {
        self.computer.list(kind, query).await
    }

    async fn create(&self, request: &Create) -> Result<Vec<Resource>, CloudError> {
        let kind = self.computer.kind(request.part.kind)?;
        let (request, setup) = (request.clone(), Arc::clone(&self.setup));
        let made = self.computer.in_root(move |root| match kind.machine {
            true => create::guest(root, &request, &setup),
            false => create::disk(root, &request, &setup),
        });
        Ok(vec![made.await?])
    }

    async fn update(
        &self,
        kind: &str,
        resource: &Resource,
        changes: &Changes,
    ) -> Result<Resource, CloudError> {
        if changes.attributes.contains_key(ISOLATED) {
            let message = "`isolated` cannot change while a guest exists: run `remuda down` first";
            return Err(CloudError::new(ErrorKind::Invalid, message));
        }
        let ports = changes.attributes.get(ports::ATTRIBUTE).cloned();
        let apply = move |guest: &Entry, record: &mut NodeRecord, volumes| {
            if let Some(list) = ports {
                ports::change(guest, record, &list).map_err(refusal)?;
            }
            disks::attach(guest, record, volumes)
        };
        self.computer.update(kind, resource, changes, apply, disks::grow).await
    }

    async fn delete(&self, kind: &str, resources: &[Resource]) -> Result<(), CloudError> {
        if kind != GUEST.name {
            return self.computer.delete(kind, resources).await;
        }
        let guests = resources.to_vec();
        let sorted = self.computer.in_root(move |root| {
            Ok(guests
                .into_iter()
                .partition::<Vec<_>, _>(|guest| power::is_shutting_down(root, guest)))
        });
        let (shutting_down, others) = sorted.await?;
        self.computer.delete(kind, &others).await?;
        shutting_down.first().map_or(Ok(()), |guest| {
            Err(CloudError::new(ErrorKind::Busy, format!("{} is shutting down", guest.id)))
        })
    }

    fn extensions(&self) -> Extensions<'_> {
        Extensions {
            power: Some(self),
            review: Some(self),
            access: Some(&self.ssh),
            ..Extensions::default()
        }
    }
}

#[async_trait]
impl PowerControl for Qemu {
    async fn set_power(&self, machine: &Resource, wanted: Power) -> Result<(), CloudError> {
        let setup = Arc::clone(&self.setup);
        let set = move |guest: &Entry, record| power::set(guest, record, &setup, wanted);
        self.computer.with_node(machine, set).await
    }
}

#[async_trait]
impl Review for Qemu {
    async fn review(&self, blueprint: &Blueprint) -> Vec<String> {
        let part = blueprint.parts.iter().find(|part| part.kind == GUEST.name);
        let Some(Ok(guest)) = part.map(|part| part.params::<Guest>()) else { return Vec::new() };
        let faults = [self.setup.tools().err(), guest.image.overlay().err()];
        let apart = guest.has_peers.then_some(
            "`after` orders the pools, but `qemu` guests cannot reach other nodes' addresses",
        );
        faults.into_iter().flatten().map(|it| it.message).chain(apart.map(String::from)).collect()
    }
}
