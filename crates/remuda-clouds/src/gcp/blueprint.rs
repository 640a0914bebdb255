//! The resources of one node, and the checks that need no call.

use remuda_core::units::Size;
use remuda_driver_kit::labels::plain as labels;
use remuda_driver_kit::prelude::*;

use super::fabric::Cluster;
use super::launch::{Launch, PartNames};
use super::machine_type::{EXAMPLE, MachineType};
use super::options::{PlacementOptions, is_name, is_project};
use super::{ADDRESS, DISK, INSTANCE, MACHINE, NAME, disk, firewall};

/// With an index and a token, a name must have at most 63 characters.
const LONGEST_NAME: usize = 40;
const LONGEST_LABEL: usize = 63;
const LOCAL_SSD: Scratch = Scratch { name: "Local SSD", survives_stop: false };
const MAX_RUN_CAVEAT: &str =
    "Google ends each machine after its `max_run`, and `remuda extend` cannot move that";

/// The fields of an instance that `extra` may not set, in lower case and without `_`.
const RESERVED: extra::Reserved = &[
    ("name", "use `name`"),
    ("zone", "use `zone`"),
    ("machinetype", "use `type`"),
    ("guestaccelerators", "use a `type` such as n1-standard-8+1xt4"),
    ("disks", "use `image`, `root_disk`, `disk_type` and `volumes`"),
    ("sourcemachineimage", "use `image`"),
    ("networkinterfaces", "use `network`, `subnet` and `public_ip`"),
    ("tags", "use `ports` and `allow_from`"),
    ("metadata", "use `cloud_init` and `env`"),
    ("labels", "use `labels`"),
    ("scheduling", "use `spot`, `reservation` and `max_run`"),
    ("resourcepolicies", "use `compact`"),
    ("deletionprotection", "`remuda down` must be able to delete the instance"),
];

pub fn build(
    request: &BlueprintRequest<'_>,
    environment: &Environment,
) -> Result<Blueprint, Problem> {
    let (pool, in_pool) = (request.pool, |problem| request.pool_problem(problem));
    let in_placement = |problem| request.placement_problem(problem);
    let options = PlacementOptions::read(&request.placement.options).map_err(in_placement)?;
    let mut launch = launch(request, &options).map_err(in_placement)?;
    let labels = wanted_labels(pool).map_err(in_pool)?;
    remuda_bootstrap::check_with_timer(request, &launch.machine(), true, environment)?;

    let mut parts = Vec::from(firewall::parts(pool, options.network()).map_err(in_pool)?);
    launch.parts.firewalls = parts.iter().map(|part| part.name.clone()).collect();
    if pool.public_ip == PublicIp::Static {
        let part = Part::new("address", ADDRESS, &()).lasting(Lifetime::Needed);
        launch.parts.address = Some(part.name.clone());
        parts.push(part);
    }
    let cluster = Cluster { machine_type: launch.machine_type.clone(), zone: options.zone.clone() };
    if request.fabric.is_some() {
        let (networks, interfaces) = cluster.networks();
        launch.parts.interfaces = interfaces;
        parts.extend(networks);
    }
    // A reservation decides where its machines are.
    if options.compact.unwrap_or(request.fabric.is_some() && options.reservation.is_none()) {
        let part = cluster.policy();
        launch.parts.policy = Some(part.name.clone());
        parts.push(part);
    }

    let mut machine = Part::new(MACHINE, INSTANCE, &launch);
    machine.dependencies = parts.iter().map(|part| part.name.clone()).collect();
    machine.attributes.extend(labels.into_iter().map(|(name, value)| (name, Attribute::Is(value))));
    (machine.description, machine.stopping) = (Some(launch.machine()), Stopping::Free);
    machine.has_timer = true;
    machine.caveat = options.max_run.map(|_| MAX_RUN_CAVEAT);
    machine.scratch = launch.machine_type.has_local_ssd().then_some(LOCAL_SSD);
    let mut volumes = Vec::new();
    for (position, volume) in pool.volumes.iter().enumerate() {
        check_size(volume.size, 1)
            .map_err(|problem| in_pool(problem.under("size").under(position).under("volumes")))?;
        let part = Part::of_volume(volume, DISK, &launch.disk_type).linked_to(MACHINE);
        // A machine follows a volume that exists into its zone.
        machine.soft_dependencies.push(part.name.clone());
        volumes.push(part.with(disk::SIZE, Attribute::AtLeast(volume.size.gib())));
    }
    Ok(parts.into_iter().chain([machine]).chain(volumes).collect())
}

fn launch(request: &BlueprintRequest<'_>, options: &PlacementOptions) -> Result<Launch, Problem> {
    let BlueprintRequest { placement, pool, .. } = request;
    let named = required_type(placement, NAME, EXAMPLE)?;
    let machine_type = MachineType::named(named).ok_or_else(|| {
        Problem::at("type", "this is neither a machine type nor an N1 with GPUs that it takes")
            .hint(format!("`remuda offers` shows them, like {EXAMPLE} or n1-standard-8+1xt4"))
    })?;
    extra::check(&placement.extra, RESERVED)?;
    if options.reservation.is_some() && (placement.is_spot() || options.zone.is_none()) {
        return Err(Problem::at("reservation", "a reservation is in one zone, and not for spot")
            .hint("give this placement its `zone`, and `spot: false`"));
    }
    if let Some(size) = options.root_disk {
        check_size(size, 10).map_err(|problem| problem.under("root_disk"))?;
    }
    if placement.name.as_ref().is_some_and(|it| !is_name(it) || it.len() > LONGEST_NAME) {
        return Err(Problem::at("name", "on Google Cloud an instance's name is its host name")
            .hint(format!(
                "use up to {LONGEST_NAME} lower-case letters, digits and `-`, a letter first"
            )));
    }
    Ok(Launch {
        name: request.name_prefix(),
        zone: options.zone.clone(),
        spot: placement.is_spot(),
        reservation: options.reservation.clone(),
        max_run_seconds: options.max_run.map(|it| it.duration().as_secs()),
        image: image(placement.image.as_deref(), &machine_type)?,
        root_gib: options.root_disk.map_or(machine_type.usual_root_gib(), Size::gib),
        disk_type: options.disk_type.unwrap_or(machine_type.usual_disk()),
        network: options.network().to_owned(),
        subnet: options.subnet.clone(),
        is_public: pool.public_ip != PublicIp::None,
        volumes: pool.volumes.iter().map(|volume| volume.name.clone()).collect(),
        fabric: request.fabric,
        parts: PartNames::default(),
        extra: placement.extra.clone(),
        machine_type,
    })
}

/// The link to an image or a family of them.
fn image(named: Option<&str>, of: &MachineType) -> Result<String, Problem> {
    let arch = if of.is_arm() { "arm64" } else { "amd64" };
    // GPUs before the T4 need another driver than the image's, which the node's steps install.
    let is_old = of.attached.as_ref().is_some_and(|(model, _)| model != "t4");
    let usual = match of.gpus() == Some(0) || is_old {
        true => format!("ubuntu-os-cloud/family/ubuntu-2404-lts-{arch}"),
        false => format!(
            "ubuntu-os-accelerator-images/family/ubuntu-accelerator-2404-{arch}-with-nvidia-580"
        ),
    };
    let written = named.filter(|name| *name != "ubuntu-24.04").unwrap_or(&usual);
    let short =
        written.strip_prefix("projects/").unwrap_or(written).replace("/global/images/", "/");
    match short.split_once('/') {
        Some((project, rest))
            if is_project(project) && is_name(rest.strip_prefix("family/").unwrap_or(rest)) =>
        {
            Ok(format!("projects/{project}/global/images/{rest}"))
        }
        _ => Err(Problem::at("image", "this is neither PROJECT/IMAGE nor PROJECT/family/FAMILY")
            .hint("write it like ubuntu-os-cloud/family/ubuntu-2204-lts")),
    }
}

fn wanted_labels(pool: &Pool) -> Result<Attributes, Problem> {
    let most = LONGEST_LABEL / labels::DIGITS;
    if pool.labels.len() > most {
        return Err(Problem::at("labels", format!("{NAME} has room for at most {most} labels")));
    }
    let is_plain = |text: &str| {
        text.len() <= LONGEST_LABEL
            && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_' | '-'))
    };
    for (key, value) in &pool.labels {
        if !(key.starts_with(|c: char| c.is_ascii_lowercase()) && is_plain(key) && is_plain(value))
        {
            let hint = format!(
                "use up to {LONGEST_LABEL} lower-case letters, digits, `_` and `-`, and start the name with a letter"
            );
            let problem = Problem::at(key, format!("{NAME} cannot have this label"));
            return Err(problem.hint(hint).under("labels"));
        }
    }
    labels::wanted(pool, NAME)
}

fn check_size(size: Size, least: u32) -> Result<(), Problem> {
    if (least..=disk::LARGEST_GIB).contains(&size.gib()) {
        return Ok(());
    }
    Err(Problem::new(format!("such a disk has from {least} to {} GiB", disk::LARGEST_GIB)))
}
