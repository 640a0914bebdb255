//! The resources of one node, and the checks that need no call.

use remuda_core::units::Size;
use remuda_driver_kit::firewall::RULES;
use remuda_driver_kit::labels::plain as labels;
use remuda_driver_kit::prelude::*;

use super::cluster::Cluster;
use super::disk::{self, DiskType};
use super::launch::{Launch, PartNames};
use super::machine_type::{EXAMPLE, MachineType};
use super::options::{PlacementOptions, is_id};
use super::{ADDRESS, CLUSTER, DISK, GROUP, INSTANCE, group, instance};

const MACHINE: &str = "machine";
/// With an index and a token, a name must be a host name of at most 63 characters.
const LONGEST_NAME: usize = 40;
const SPOT_CAVEAT: &str =
    "Nebius's spot price moves with demand while a machine runs, and budgets count the first price";

/// The fields of an instance's `spec` that `extra` may not set, in lower case and without `_`.
const RESERVED: extra::Reserved = &[
    ("resources", "use `type`"),
    ("bootdisk", "use `image`, `root_disk` and `disk_type`"),
    ("secondarydisks", "use `volumes`"),
    ("networkinterfaces", "use `subnet`, `ports` and `public_ip`"),
    ("cloudinituserdata", "use `cloud_init`"),
    ("hostname", "use `name`"),
    ("gpucluster", "use `interconnect` and `zone`"),
    ("preemptible", "use `spot`"),
    ("followsspotprice", "use `spot`"),
    ("spotpricingpolicy", "a spot machine follows the spot price"),
    ("stopped", "use `remuda stop`"),
];

/// A machine with GPUs gets room for CUDA and a framework.
pub fn default_root_gib(machine_type: &MachineType, disk_type: DiskType) -> u32 {
    disk_type.rounded(if machine_type.gpus() == Some(0) { 40 } else { 128 })
}

pub fn build(
    request: &BlueprintRequest<'_>,
    environment: &Environment,
) -> Result<Blueprint, Problem> {
    let (pool, in_pool) = (request.pool, |problem| request.pool_problem(problem));
    let in_placement = |problem| request.placement_problem(problem);
    let options = PlacementOptions::read(&request.placement.options).map_err(in_placement)?;
    let mut launch = launch(request, &options).map_err(in_placement)?;
    let labels = labels::wanted(pool, "Nebius").map_err(in_pool)?;
    let port_rules = group::port_rules(pool).map_err(in_pool)?;
    remuda_bootstrap::check(request, &launch.machine(), environment)?;

    // What is made in a subnet cannot move, so it has the subnet in its name.
    let subnet = &options.subnet;
    let in_subnet = |name: &str, kind| {
        let name = subnet.as_ref().map_or(name.to_owned(), |subnet| format!("{name}-{subnet}"));
        Part::new(name, kind, subnet)
    };
    let guard = |name, rules| in_subnet(name, GROUP).with(RULES, Attribute::Is(rules));
    let mut parts = vec![
        guard("peers", group::peer_rules()).shared_by(Scope::Fleet),
        guard("ports", port_rules).shared_by(Scope::Pool),
    ];
    launch.parts.groups = parts.iter().map(|part| part.name.clone()).collect();
    if pool.public_ip == PublicIp::Static {
        let part = in_subnet("address", ADDRESS).lasting(Lifetime::Needed);
        launch.parts.address = Some(part.name.clone());
        parts.push(part);
    }
    if request.fabric.is_some() {
        let (machine_type, zone) = (launch.machine_type.clone(), options.zone.clone());
        let cluster = Cluster { machine_type, spot: launch.spot, zone };
        launch.parts.cluster = Some(cluster.part_name());
        parts.push(Part::new(cluster.part_name(), CLUSTER, &cluster).shared_by(Scope::Pool));
    }

    let mut machine = Part::new(MACHINE, INSTANCE, &launch);
    for (position, volume) in pool.volumes.iter().enumerate() {
        check_size(volume.size, options.disk_type)
            .map_err(|problem| in_pool(problem.under("size").under(position).under("volumes")))?;
        let part = Part::of_volume(volume, DISK, &options.disk_type);
        let attached = format!("{}{}", instance::ATTACHED, disk::device_id(&volume.name));
        machine = machine.with(attached, Attribute::IdOf(part.name.clone()));
        // A replacement starts without a kept volume, and gets it once its predecessor has gone.
        machine.soft_dependencies.extend(volume.keep.then(|| part.name.clone()));
        parts.push(part.with(disk::SIZE, Attribute::AtLeast(volume.size.gib())));
    }
    machine.dependencies = parts.iter().map(|part| part.name.clone()).collect();
    machine.attributes.extend(labels.into_iter().map(|(name, value)| (name, Attribute::Is(value))));
    (machine.description, machine.stopping) = (Some(launch.machine()), Stopping::Free);
    machine.caveat = launch.spot.then_some(SPOT_CAVEAT);
    let has_local_disks = launch.extra.keys().any(|key| extra::letters(key) == "localdisks");
    machine.scratch =
        has_local_disks.then_some(Scratch { name: "local disks", survives_stop: false });
    Ok(parts.into_iter().chain([machine]).collect())
}

fn launch(request: &BlueprintRequest<'_>, options: &PlacementOptions) -> Result<Launch, Problem> {
    let BlueprintRequest { placement, pool, .. } = request;
    let named = required_type(placement, "Nebius", EXAMPLE)?;
    let machine_type = MachineType::named(named).ok_or_else(|| {
        Problem::at("type", "on Nebius a type is a platform and a preset, joined by `_`")
            .hint(format!("`remuda offers` shows them, like {EXAMPLE}"))
    })?;
    extra::check(&placement.extra, RESERVED)?;
    if let Some(size) = options.root_disk {
        check_size(size, options.disk_type).map_err(|problem| problem.under("root_disk"))?;
    }
    let usual = default_root_gib(&machine_type, options.disk_type);
    let mut boot_disk = options.disk_type.spec(options.root_disk.map_or(usual, Size::gib));
    let (field, source) = image(placement.image.as_deref(), &machine_type)?;
    boot_disk[field] = source;
    Ok(Launch {
        name: name(request)?,
        machine_type,
        spot: placement.is_spot(),
        boot_disk,
        subnet: options.subnet.clone(),
        is_public: pool.public_ip != PublicIp::None,
        volumes: pool.volumes.iter().map(|volume| volume.name.clone()).collect(),
        fabric: request.fabric,
        parts: PartNames::default(),
        extra: placement.extra.clone(),
    })
}

/// The field of a disk's `spec` that names its image, and its value.
fn image(named: Option<&str>, of: &MachineType) -> Result<(&'static str, Value), Problem> {
    let family = match named {
        None | Some("ubuntu-24.04") if of.gpus() == Some(0) => "ubuntu24.04-driverless",
        None | Some("ubuntu-24.04") => "ubuntu24.04-cuda13.0",
        Some(id) if is_id(id, "computeimage-") => return Ok(("sourceImageId", id.into())),
        Some(family) if is_id(&family.replace('.', "-"), "") => family,
        Some(_) => {
            return Err(Problem::at(
                "image",
                "this is neither a family of images nor an image's id",
            )
            .hint("write it like ubuntu24.04-cuda13.0 or computeimage-e00abc"));
        }
    };
    Ok(("sourceImageFamily", json!({ "imageFamily": family })))
}

fn name(request: &BlueprintRequest<'_>) -> Result<String, Problem> {
    let is_host_name = |name: &str| {
        is_id(name, "")
            && !name.starts_with('-')
            && !name.contains('_')
            && name.len() <= LONGEST_NAME
    };
    if request.placement.name.as_deref().is_none_or(is_host_name) {
        return Ok(request.name_prefix());
    }
    Err(Problem::at("name", "on Nebius an instance's name is its host name")
        .hint(format!("use up to {LONGEST_NAME} lower-case letters, digits and `-`")))
}

fn check_size(size: Size, disk_type: DiskType) -> Result<(), Problem> {
    let rounded = disk_type.rounded(size.gib());
    if rounded == size.gib() {
        return Ok(());
    }
    let message = format!("a {} disk has a multiple of {} GiB", disk_type.name(), disk::UNIT_GIB);
    Err(Problem::new(message).hint(format!("write {rounded}GB")))
}
