//! The resources of one node, and the checks that need no call.

use std::collections::BTreeSet;

use remuda_core::units::{Protocol, Size};
use remuda_driver_kit::prelude::*;

use super::market::MachineType;
use super::pod::Launch;
use super::{POD, RunPod, VOLUME, WORKSPACE, volume};

/// The default image, and the CUDA version that it needs of its host.
const PYTORCH: (&str, &str) = ("runpod/pytorch:1.0.2-cu1281-torch280-ubuntu2404", "12.8");
const DEFAULT_GB: u32 = 50;
const MOST_PORTS: usize = 100;

const RESERVED: extra::Reserved = &[
    ("name", "use `name`"),
    ("image", "use `container`"),
    ("templateid", "use `container`"),
    ("gpu", "use `type` and `min_cuda`"),
    ("cpu", "Remuda rents only pods with GPUs"),
    ("cloud", "Remuda rents only on Secure Cloud, where every pod can be reached"),
    ("datacenterids", "use the cloud's `region`"),
    ("disk", "use `root_disk`"),
    ("mounts", "use `workspace` or `volumes`"),
    ("ports", "use `ports`"),
    ("env", "use `env`"),
    ("args", "use `start`"),
    ("cmd", "use `start`"),
    ("entrypoint", "use `start`"),
    ("queue", "a queued order could become a pod after `down`"),
];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PlacementOptions {
    /// The container's own disk, which every stop or restart wipes. Default: 50GB.
    root_disk: Option<Size>,
    /// The disk at /workspace, which lasts as long as the pod. Default: 50GB, or the pool's volume.
    workspace: Option<Size>,
    /// The oldest CUDA version that the host's driver may have, such as "12.8".
    min_cuda: Option<String>,
}

pub fn build(cloud: &RunPod, request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem> {
    let (pool, in_pool) = (request.pool, |problem| request.pool_problem(problem));
    check_pool(pool).map_err(in_pool)?;
    let ports = Vec::from_iter(ports(pool).map_err(in_pool)?);
    let launch = launch(request, &ports).map_err(|problem| request.placement_problem(problem))?;
    remuda_bootstrap::check(request, &launch.machine(), cloud.api.environment())?;

    let mut pod =
        Part::new("machine", POD, &launch).with(container::PORTS, Attribute::Is(ports.join(",")));
    (pod.description, pod.stopping) = (Some(launch.machine()), Stopping::Free);
    pod.scratch = Some(Scratch { name: "disk outside /workspace", survives_stop: false });
    pod.own_disk = pool.volumes.is_empty().then_some(WORKSPACE);
    let Some(own) = pool.volumes.first() else { return Ok([pod].into_iter().collect()) };
    let size = Attribute::AtLeast(own.size.gib());
    let disk = Part::of_volume(own, VOLUME, &launch.gpus).with(volume::SIZE, size);
    let pod = pod.depends_on(&disk.name);
    Ok([disk, pod].into_iter().collect())
}

fn launch(request: &BlueprintRequest<'_>, ports: &[String]) -> Result<Launch, Problem> {
    let BlueprintRequest { placement, pool, .. } = request;
    let PlacementOptions { root_disk, workspace, min_cuda } = decode(&placement.options)?;
    let mut gpus = MachineType { min_cuda, ..MachineType::of(placement)? };
    extra::check(&placement.extra, RESERVED)?;
    let is_version = |text: &str| text.split('.').map(|it| it.parse::<u8>().is_ok()).eq([true; 2]);
    if gpus.min_cuda.as_deref().is_some_and(|version| !is_version(version)) {
        return refuse("min_cuda", "this is not a CUDA version", "write one like \"12.8\"");
    }
    let image = match (&pool.container, &placement.image) {
        (Some(_), Some(_)) => {
            return refuse("image", "the pool's `container` names the image", "remove the key");
        }
        // The create fills it in.
        (Some(_), None) => "",
        (None, Some(image)) => image,
        (None, None) if gpus.id.starts_with("AMD") => "rocm/pytorch:latest",
        (None, None) => {
            gpus.min_cuda.get_or_insert(PYTORCH.1.to_owned());
            PYTORCH.0
        }
    };
    let volume = pool.volumes.first().map(|volume| volume.name.clone());
    if volume.is_some() && workspace.is_some() {
        return refuse("workspace", "the pool's volume is the pod's /workspace", "remove the key");
    }
    let gb = |size: Option<Size>| size.map_or(DEFAULT_GB, Size::gib);
    if gb(workspace) < 10 {
        return refuse("workspace", "RunPod has no disk this small", "ask for 10GB or more");
    }
    let mut body = json!({
        "image": image,
        "cloud": "SECURE",
        "gpu": gpus,
        "disk": gb(root_disk),
        "mounts": { "persistent": { "size": gb(workspace), "path": WORKSPACE } },
        "ports": ports,
    });
    placement.extra.iter().for_each(|(key, value)| body[key] = value.clone());
    Ok(Launch { name: request.name_prefix(), gpus, volume, ssh_port: pool.ssh.port(), body })
}

fn check_pool(pool: &Pool) -> Result<(), Problem> {
    if pool.container.as_ref().is_some_and(|it| it.registry.is_some()) {
        let hint = "store the login at RunPod, and give the placement `extra: { registry: ID }`";
        refuse("registry", "RunPod pulls only with a login that the account holds", hint)
            .map_err(|problem| problem.under("container"))
    } else if pool.volumes.len() > 1 {
        refuse("volumes", "a pod has one volume at most", "use folders in one")
    } else {
        let checked = pool.volumes.first().map_or(Ok(()), |volume| {
            if volume.mount.as_ref().is_some_and(|it| it.trim_end_matches('/') != WORKSPACE) {
                refuse("mount", "a pod's volume is its working folder", "write `mount: /workspace`")
            } else if !(10..=4096).contains(&volume.size.gib()) {
                refuse("size", "RunPod has no volume of this size", "ask for 10GB to 4096GB")
            } else {
                Ok(())
            }
        });
        checked.map_err(|problem| problem.under(0).under("volumes"))
    }
}

/// The pool's ports as the API spells them, in the order in which a pod's are compared.
fn ports(pool: &Pool) -> Result<BTreeSet<String>, Problem> {
    let ports = container::ports(pool, "RunPod", MOST_PORTS)?;
    if ports.iter().any(|(protocol, _)| *protocol == Protocol::Udp) {
        return refuse("ports", "RunPod forwards no UDP", "list TCP ports only");
    }
    Ok(ports.iter().map(|(_, port)| format!("{port}/tcp")).collect())
}
