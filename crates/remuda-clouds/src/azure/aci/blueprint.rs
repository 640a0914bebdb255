//! The resources of one container, and the checks that need no call.

use std::collections::BTreeSet;

use remuda_core::driver::{Blueprint, BlueprintRequest, Part, Scratch, Stopping};
use remuda_core::spec::{Pool, Problem, PublicIp, Ready, decode};
use remuda_core::units::Protocol;

use super::CONTAINER_GROUP;
use super::container::{self, Container};
use super::options::{Os, PlacementOptions};
use crate::azure::client::RegionClient;
use crate::azure::options::check_zone;
use crate::azure::{MACHINE, extra, group, network, tags};

/// The most ports of a container. Azure takes no ranges, so each port of one is sent by itself.
const MOST_PORTS: usize = 100;
const GPUS_RETIRED: &str = "Azure retired GPUs for Container Instances in July 2025, so it will \
                            probably refuse this container; use `azure-vm` or `azure-aks`";

pub fn build(client: &RegionClient, request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem> {
    let in_placement = |problem| request.placement_problem(problem);
    let options: PlacementOptions = decode(&request.placement.options).map_err(in_placement)?;
    check_pool(request.pool, &options).map_err(|problem| request.pool_problem(problem))?;
    let is_spot = request.placement.is_spot();
    if is_spot {
        check_spot(request.pool, &options).map_err(in_placement)?;
    }

    let mut parts = vec![group::part()];
    let subnet_part = match request.pool.public_ip {
        PublicIp::None if !is_spot => {
            let PlacementOptions { network, subnet, subnet_range, .. } = &options;
            let found = network::parts(
                client,
                network.as_deref(),
                subnet.as_deref(),
                subnet_range.as_ref(),
            );
            let (network, subnet_part) = found.map_err(in_placement)?;
            parts.extend(network);
            Some(subnet_part)
        }
        _ => None,
    };
    let container = container(request, options, subnet_part).map_err(in_placement)?;
    let mut machine = Part::new(MACHINE, CONTAINER_GROUP, &container).depends_on(group::PART);
    machine.dependencies.extend(container.subnet_part);
    machine.caveat = container.gpu.map(|_| GPUS_RETIRED);
    machine.stopping = Stopping::Impossible("a container on Azure loses its files when it stops");
    machine.scratch = Some(Scratch { name: "container filesystem", survives_stop: false });
    parts.push(tags::labelled(machine, request)?);
    Ok(parts.into_iter().collect())
}

fn check_pool(pool: &Pool, options: &PlacementOptions) -> Result<(), Problem> {
    let (key, fault, fix) = if pool.setup.is_some() {
        ("setup", "a container has no step before it starts", "put it in the image, or in `start`")
    } else if pool.start.is_some() && !options.command.is_empty() {
        ("start", "the placement has a `command` too", "remove one of the two")
    } else if pool.start.is_some() && options.os == Os::Windows {
        ("start", "a Windows container has no /bin/sh to run this", "use the placement's `command`")
    } else if pool.allow_from.is_some() {
        ("allow_from", "Azure cannot limit who reaches a container", "use `public_ip: none`")
    } else if ports(pool).take(MOST_PORTS + 1).count() > MOST_PORTS || pool.ports().is_empty() {
        ("ports", "a container on Azure has from 1 to 100 ports", "name those that it listens on")
    } else {
        return Ok(());
    };
    Err(Problem::at(key, fault).hint(fix))
}

/// Azure gives a spot container no address, public or private.
fn check_spot(pool: &Pool, options: &PlacementOptions) -> Result<(), Problem> {
    let asked = [
        ("a public address", pool.public_ip != PublicIp::None),
        ("`ports`", pool.ports.is_some()),
        ("a `ready` that connects to it", matches!(pool.ready, Ready::Port(_) | Ready::Http(_))),
        ("a `network`", options.network.is_some()),
        ("a `subnet`", options.subnet.is_some() || options.subnet_range.is_some()),
        ("a `zone`", options.zone.is_some()),
        ("a `gpu`", options.gpu.is_some()),
    ];
    let Some((what, _)) = asked.iter().find(|(_, is_asked)| *is_asked) else { return Ok(()) };
    let fix =
        if pool.public_ip == PublicIp::None { "remove that" } else { "write `public_ip: none`" };
    Err(Problem::new(format!("a spot container on Azure cannot have {what}"))
        .hint(format!("{fix}, or give this placement `spot: false`")))
}

fn ports(pool: &Pool) -> impl Iterator<Item = (u16, Protocol)> {
    pool.ports().iter().flat_map(|port| (port.first..=port.last).map(|one| (one, port.protocol)))
}

fn container(
    request: &BlueprintRequest<'_>,
    options: PlacementOptions,
    subnet_part: Option<String>,
) -> Result<Container, Problem> {
    let placement = request.placement;
    if placement.machine_type.is_some() {
        return Err(Problem::at("type", "a container has no type").hint("use `cpus` and `memory`"));
    }
    let image = placement.image.clone().ok_or_else(|| {
        Problem::new("a container needs an `image`").hint("add one, such as `image: nginx:1.29`")
    })?;
    let private_keys = [
        ("network", options.network.is_some()),
        ("subnet", options.subnet.is_some()),
        ("subnet_range", options.subnet_range.is_some()),
    ];
    if let Some((key, _)) = private_keys.iter().find(|(_, is_set)| *is_set && subnet_part.is_none())
    {
        return Err(Problem::at(key, "a container in a network can have no public address")
            .hint("write `public_ip: none` in the pool"));
    }
    check_zone(options.zone.as_deref())?;
    check_variables(&options)?;
    extra::check(&placement.extra, container::RESERVED)?;
    if options.gpu.as_ref().is_some_and(|gpu| gpu.count == Some(0)) {
        return Err(Problem::at("count", "there must be at least one").under("gpu"));
    }
    let cpus = Some(options.cpus.unwrap_or(1.0)).filter(|cpus| cpus.is_normal() && *cpus > 0.0);
    Ok(Container {
        name: request.name_prefix(),
        image,
        command: options.command,
        env: options.env,
        secure_env: options.secure_env,
        cpus: cpus.ok_or_else(|| Problem::at("cpus", "expected a number above 0"))?,
        memory: gigabytes(options.memory.as_deref().unwrap_or("1.5"))?,
        os: options.os,
        gpu: options.gpu,
        registry: options.registry,
        spot: placement.is_spot(),
        zone: options.zone,
        ports: ports(request.pool).filter(|_| !placement.is_spot()).collect::<BTreeSet<_>>(),
        subnet_part,
        extra: placement.extra.clone(),
    })
}

/// An amount of memory in GB, rounded up to a tenth, the finest that Azure takes.
fn gigabytes(memory: &str) -> Result<f64, Problem> {
    let memory = memory.trim().to_lowercase();
    let number = memory.trim_end_matches(char::is_alphabetic);
    let per_gigabyte = match &memory[number.len()..] {
        "" | "g" | "gb" | "gi" | "gib" => Some(1.0),
        "m" | "mb" | "mi" | "mib" => Some(1024.0),
        _ => None,
    };
    let number = number.trim().parse::<f64>().ok().filter(|n| n.is_normal() && *n > 0.0);
    // The margin keeps 1.1, which is a little more as a float, from becoming 1.2.
    let tenths = |(number, per_gigabyte): (f64, f64)| (number / per_gigabyte * 10.0 - 1e-9).ceil();
    (number.zip(per_gigabyte).map(|size| tenths(size).max(1.0) / 10.0))
        .ok_or_else(|| Problem::at("memory", "not an amount of memory").hint("write it like 1.5GB"))
}

fn check_variables(options: &PlacementOptions) -> Result<(), Problem> {
    let plain = options.env.keys().map(|name| ("env", name));
    for (key, name) in plain.chain(options.secure_env.keys().map(|name| ("secure_env", name))) {
        let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
        let fault = if name.is_empty() || !is_word {
            "not the name of an environment variable"
        } else if name == container::FQDN_VARIABLE {
            "Remuda sets this variable"
        } else if key == "env" && options.secure_env.contains_key(name) {
            "this variable is in `secure_env` too"
        } else {
            continue;
        };
        return Err(Problem::at(name, fault).under(key));
    }
    Ok(())
}
