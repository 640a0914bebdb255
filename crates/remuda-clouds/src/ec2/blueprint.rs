//! The resources of one node, and the checks that need no call.

use remuda_core::Environment;
use remuda_core::driver::{
    Attribute, Blueprint, BlueprintRequest, Lifetime, Part, Scope, Scratch, Stopping,
};
use remuda_core::spec::{Problem, PublicIp, Volume};
use remuda_core::units::Size;
use remuda_driver_kit::firewall;

use super::group::{self, Network};
use super::launch::Launch;
use super::options::PlacementOptions;
use super::{
    ADDRESS, GROUP, INSTANCE, KEY_PAIR, MACHINE, VOLUME, device, extra, image, labels, power,
    timer, types, volume,
};

/// The largest gp3 volume.
const LARGEST_GIB: u32 = 64 * 1024;
const INSTANCE_STORE: Scratch = Scratch { name: "instance store", survives_stop: false };

pub fn build(
    request: &BlueprintRequest<'_>,
    environment: &Environment,
) -> Result<Blueprint, Problem> {
    let in_pool = |problem| request.pool_problem(problem);
    let in_placement = |problem| request.placement_problem(problem);
    let options = PlacementOptions::read(&request.placement.options).map_err(in_placement)?;
    let mut launch = launch(request, &options).map_err(in_placement)?;
    let labels = labels::wanted(&request.pool.labels).map_err(|p| in_pool(p.under("labels")))?;
    check_volumes(&request.pool.volumes).map_err(|p| in_pool(p.under("volumes")))?;

    let mut needed = groups(request, &options);
    launch.group_parts = needed.iter().map(|group| group.name.clone()).collect();
    if options.key_name.is_none() {
        let key = Part::new("key", KEY_PAIR, &()).shared_by(Scope::Fleet);
        launch.key_part = Some(key.name.clone());
        needed.push(key);
    }
    let mut volumes = Vec::new();
    for (volume, device) in request.pool.volumes.iter().zip(device::names()) {
        volumes.push(volume_part(volume, &device, &launch.name));
        launch.volumes.extend((!volume.keep).then(|| (device.clone(), volume.size.gib())));
        launch.devices.insert(volume.name.clone(), device);
    }
    let has_timer = request.boot.has_ttl && !timer::is_ruled_out_by(&launch.extra);
    remuda_bootstrap::check_with_timer(request, &launch.machine(), has_timer, environment)?;
    let address = (request.pool.public_ip == PublicIp::Static).then(|| {
        Part::new("address", ADDRESS, &launch.name)
            .lasting(Lifetime::Needed)
            .with(MACHINE, Attribute::IdOf(MACHINE.to_owned()))
    });

    let mut machine = Part::new(MACHINE, INSTANCE, &launch);
    machine.description = Some(launch.machine());
    machine.dependencies.extend(needed.iter().map(|part| part.name.clone()));
    machine.soft_dependencies.extend(volumes.iter().map(|part| part.name.clone()));
    machine.stopping = if launch.spot { Stopping::Impossible(power::SPOT) } else { Stopping::Free };
    machine.has_timer = !timer::is_ruled_out_by(&launch.extra);
    machine.scratch = types::has_instance_store(&launch.instance_type).then_some(INSTANCE_STORE);
    machine.attributes.extend(timer::shutdown_attribute(&launch));
    machine.attributes.extend(labels.into_iter().map(|(name, value)| (name, Attribute::Is(value))));
    Ok(needed.into_iter().chain([machine]).chain(volumes).chain(address).collect())
}

fn launch(request: &BlueprintRequest<'_>, options: &PlacementOptions) -> Result<Launch, Problem> {
    let placement = request.placement;
    let instance_type = placement.machine_type.as_deref().ok_or_else(|| {
        Problem::new("a placement on EC2 needs a `type`")
            .hint("add one, such as `type: g5.xlarge`, or give the pool `gpu`, `cpus` or `memory`")
    })?;
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-');
    if !instance_type.contains('.') || !instance_type.chars().all(allowed) {
        return Err(Problem::at("type", format!("`{instance_type}` is not an EC2 instance type"))
            .hint("write it like g5.xlarge"));
    }
    placement.image.as_deref().map(image::check).transpose()?;
    let name = request.name_prefix();
    if name.chars().count() > labels::LONGEST_VALUE {
        let message = format!("on EC2 a name has at most {} characters", labels::LONGEST_VALUE);
        return Err(Problem::at("name", message));
    }
    options.root_disk.map(check_size).transpose().map_err(|problem| problem.under("root_disk"))?;
    Ok(Launch {
        name,
        instance_type: instance_type.to_ascii_lowercase(),
        image: placement.image.clone(),
        spot: placement.is_spot(),
        zone: options.zone.clone(),
        subnet: options.subnet.clone(),
        // Also with an Elastic IP, which cannot be attached until the node has begun to boot.
        public_ip: request.pool.public_ip != PublicIp::None,
        root_gib: options.root_disk.map(Size::gib),
        volumes: Vec::new(),
        devices: Default::default(),
        borrowed_key: options.key_name.clone(),
        borrowed_groups: options.security_groups.clone(),
        key_part: None,
        group_parts: Vec::new(),
        extra: extra::flatten(&placement.extra).map_err(|problem| problem.under("extra"))?,
    })
}

/// One group for the fleet's nodes to reach each other, and one for the pool's open ports.
fn groups(request: &BlueprintRequest<'_>, options: &PlacementOptions) -> Vec<Part> {
    let asks_for_rules = request.pool.ports.is_some() || request.pool.allow_from.is_some();
    if !options.security_groups.is_empty() && !asks_for_rules {
        return Vec::new();
    }
    let network = Network { vpc: options.vpc.clone(), subnet: options.subnet.clone() };
    let place = network.vpc.as_ref().or(network.subnet.as_ref());
    let part = |purpose: &str, scope, rules| {
        let name = place.map_or_else(|| purpose.to_owned(), |place| format!("{purpose}-{place}"));
        Part::new(name, GROUP, &network)
            .shared_by(scope)
            .with(firewall::RULES, Attribute::Is(rules))
    };
    vec![
        part("peers", Scope::Fleet, group::PEERS.to_owned()),
        part("ports", Scope::Pool, firewall::rules_of(request.pool)),
    ]
}

fn volume_part(wanted: &Volume, device: &str, machine_name: &str) -> Part {
    let name = format!("{machine_name}-{}", wanted.name);
    let name: String = name.chars().take(labels::LONGEST_VALUE).collect();
    Part::new(Part::name_of_volume(&wanted.name), VOLUME, &name)
        .lasting(if wanted.keep { Lifetime::Kept } else { Lifetime::Machine })
        .depends_on(MACHINE)
        .with(volume::attachment_attribute(device), Attribute::IdOf(MACHINE.to_owned()))
        .with(volume::SIZE, Attribute::AtLeast(wanted.size.gib()))
}

fn check_volumes(volumes: &[Volume]) -> Result<(), Problem> {
    let most = device::names().count();
    if volumes.len() > most {
        return Err(Problem::new(format!("a node on EC2 has at most {most} volumes")));
    }
    volumes.iter().enumerate().try_for_each(|(position, volume)| {
        check_size(volume.size).map_err(|problem| problem.under("size").under(position))
    })
}

fn check_size(size: Size) -> Result<(), Problem> {
    match size.gib() {
        1..=LARGEST_GIB => Ok(()),
        _ => Err(Problem::new(format!("a disk on EC2 has from 1 to {LARGEST_GIB} GiB"))),
    }
}
