//! The one resource of a node, and the checks that need no call.

use std::collections::BTreeSet;

use remuda_core::units::{HumanDuration, Port, Protocol, Size};
use remuda_driver_kit::prelude::*;

use super::class::Class;
use super::launch::{Launch, is_one_word};
use super::options::{DEFAULT_DISK_GIB, PlacementOptions};
use super::{INSTANCE, LOGIN, Vast};

const LAUNCH_INTERVAL: Duration = Duration::from_secs(5);
const MOST_PORTS: usize = 64;
const CAVEAT: &str = "on Vast.ai a host's owner can read all that is on a node, secrets included";
const SPOT_CAVEAT: &str = "on Vast.ai a host's owner can read all that is on a node, secrets \
                           included, and a spot node that is outbid is deleted with its disk";

const RESERVED: extra::Reserved = &[
    ("args", "use `start`"),
    ("args_str", "use `start`"),
    ("cancel_unavail", "an instance that cannot start would be billed for its disk"),
    ("client_id", "remove it"),
    ("disk", "use `root_disk`"),
    ("env", "use `env` and `ports`"),
    ("image", "use `container.image`"),
    ("image_login", "use `container.registry`"),
    ("label", "use `name`"),
    ("onstart", "use `setup`"),
    ("price", "use `spot`"),
    ("runtype", "Remuda needs Vast.ai's SSH server"),
    ("target_state", "use `remuda stop`"),
    ("template_hash_id", "use `container.image`"),
    ("template_id", "use `container.image`"),
    ("user", "Remuda logs in as root"),
    ("vm", "only containers are supported"),
    ("volume_info", "a volume would outlive its node, and stay billed"),
];

pub fn build(cloud: &Vast, request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem> {
    check_pool(request.pool).map_err(|problem| request.pool_problem(problem))?;
    let ports = ports(request.pool).map_err(|problem| request.pool_problem(problem))?;
    let launch = launch(request, ports).map_err(|problem| request.placement_problem(problem))?;
    remuda_bootstrap::check(request, &launch.machine(), cloud.api.environment())?;

    let ports = Attribute::Is(Vec::from_iter(launch.ports.iter().cloned()).join(" "));
    let mut part = Part::new("machine", INSTANCE, &launch).with(container::PORTS, ports);
    part.description = Some(launch.machine());
    part.caveat = Some(if launch.is_spot { SPOT_CAVEAT } else { CAVEAT });
    part.spacing = cloud.options.launch_interval.map_or(LAUNCH_INTERVAL, HumanDuration::duration);
    part.scratch = Some(Scratch { name: "container disk", survives_stop: true });
    part.stopping = match launch.is_spot {
        true => {
            Stopping::Impossible("a stopped spot instance cannot be told from one that is outbid")
        }
        false => Stopping::Free,
    };
    Ok([part].into_iter().collect())
}

fn launch(request: &BlueprintRequest<'_>, ports: BTreeSet<String>) -> Result<Launch, Problem> {
    let BlueprintRequest { placement, .. } = request;
    let PlacementOptions { root_disk } = decode(&placement.options)?;
    let name = placement.machine_type.as_deref().ok_or_else(|| {
        Problem::new("a placement on Vast.ai needs a `type`")
            .hint("give the pool a `gpu`, or add one such as `type: 1x-RTX_4090`")
    })?;
    let class = Class::parse(name).ok_or_else(|| {
        Problem::at("type", format!("`{name}` is not a class of Vast.ai's hosts")).hint(
            "write it like 1x-RTX_4090 or 8x-H100_SXM-80GB-64cpu-512ram, as `remuda offers` does",
        )
    })?;
    if placement.image.is_some() {
        return Err(Problem::at("image", "a node on Vast.ai is a container")
            .hint("name its image in the pool's `container.image`"));
    }
    extra::check(&placement.extra, RESERVED)?;
    Ok(Launch {
        name: request.name_prefix(),
        class,
        disk_gib: root_disk.map_or(DEFAULT_DISK_GIB, Size::gib),
        is_spot: placement.is_spot(),
        ports,
        fields: placement.extra.clone(),
    })
}

fn check_pool(pool: &Pool) -> Result<(), Problem> {
    let (ssh, container) = (&pool.ssh, pool.container.as_ref());
    let username = container.and_then(|it| it.registry.as_ref()).map(|it| it.username.as_str());
    let remove = |key: &str, why: &str| Problem::at(key, why).hint("remove the key");
    Err(if ssh.user.as_deref().is_some_and(|user| user != LOGIN) {
        remove("user", "the login on Vast.ai is root").under("ssh")
    } else if ssh.port() != Port::SSH.first {
        remove("port", "Vast.ai's SSH server listens on port 22").under("ssh")
    } else if container.is_some_and(|it| it.shm_size.is_some()) {
        remove("shm_size", "Vast.ai sizes /dev/shm by the node's share of its host")
            .under("container")
    } else if username.is_some_and(|name| !is_one_word(name)) {
        let problem = Problem::at("username", "Vast.ai takes no spaces, quotes or `\\` in this");
        problem.hint("use another account of the registry").under("registry").under("container")
    } else {
        return Ok(());
    })
}

/// The ports other than SSH's, as Docker's `-p` takes them.
fn ports(pool: &Pool) -> Result<BTreeSet<String>, Problem> {
    let all = container::ports(pool, "Vast.ai", MOST_PORTS)?;
    let spelt = all.into_iter().filter_map(|(protocol, port)| match protocol {
        Protocol::Tcp => (port != Port::SSH.first).then(|| format!("{port}:{port}")),
        Protocol::Udp => Some(format!("{port}:{port}/udp")),
    });
    Ok(spelt.collect())
}
