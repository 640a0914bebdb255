//! The resources of one node, and the checks that need no call.

use std::collections::BTreeSet;

use remuda_core::Environment;
use remuda_core::driver::{
    Attribute, Blueprint, BlueprintRequest, Lifetime, Part, Scope, Scratch, Stopping,
};
use remuda_core::spec::{Options, Problem, PublicIp, Volume};
use remuda_driver_kit::firewall::RULES;

use super::address::RECEIPT;
use super::launch::Launch;
use super::options::PlacementOptions;
use super::{
    ADDRESS, DROPLET, FIREWALL, IN_FLEET, IN_POOL, KEY, MACHINE, TAG, VOLUME, catalogue, firewall,
    key, labels, volume,
};

const MOST_VOLUMES: usize = 15;
const LARGEST_GIB: u32 = 16 * 1024;
/// With `-` and an index, a name must be a host name of at most 63 characters.
const LONGEST_NAME: usize = 57;

/// DigitalOcean calls it non-persistent, so nothing is promised of it after a stop.
const SCRATCH: Scratch = Scratch { name: "scratch disk", survives_stop: false };

/// Fields that `extra` may not set, and what does.
const RESERVED: &[(&str, &str)] = &[
    ("name", "name"),
    ("names", "name"),
    ("region", "region"),
    ("size", "type"),
    ("image", "image"),
    ("ssh_keys", "key_name"),
    ("tags", "labels"),
    ("user_data", "cloud_init"),
    ("volumes", "volumes"),
    ("vpc_uuid", "vpc"),
    ("public_networking", "public_ip"),
];

pub fn build(
    request: &BlueprintRequest<'_>,
    environment: &Environment,
) -> Result<Blueprint, Problem> {
    let in_pool = |problem| request.pool_problem(problem);
    let launch = launch(request).map_err(|problem| request.placement_problem(problem))?;
    let labels = labels::wanted(&request.pool.labels).map_err(|p| in_pool(p.under("labels")))?;
    let rules = firewall::rules_of(request.pool).map_err(in_pool)?;
    check_volumes(&request.pool.volumes).map_err(|p| in_pool(p.under("volumes")))?;
    remuda_bootstrap::check(
        request,
        &launch.machine(0, launch.existing_key.is_some()),
        environment,
    )?;

    let with_tags = |part: Part| {
        [IN_FLEET, IN_POOL]
            .into_iter()
            .fold(part, |part, tag| part.depends_on(tag).with(tag, Attribute::IdOf(tag.to_owned())))
    };
    let firewall = Part::new(FIREWALL, FIREWALL, &()).shared_by(Scope::Pool);
    let mut parts = vec![
        Part::new(IN_FLEET, TAG, &()).shared_by(Scope::Fleet),
        Part::new(IN_POOL, TAG, &()).shared_by(Scope::Pool),
        with_tags(firewall).with(RULES, Attribute::Is(rules)),
    ];
    // A droplet with no firewall is open to all, so the firewall comes first.
    let mut machine = with_tags(Part::new(MACHINE, DROPLET, &launch)).depends_on(FIREWALL);
    machine.attributes.extend(labels.into_iter().map(|(name, value)| (name, Attribute::Is(value))));
    machine.description = Some(launch.machine(0, true));
    machine.stopping = Stopping::Billed;
    machine.scratch = catalogue::gpus(&launch.size).map(|_| SCRATCH);
    if launch.existing_key.is_none() {
        parts.push(Part::new(key::PART, KEY, &()).shared_by(Scope::Fleet));
        machine = machine.depends_on(key::PART);
    }
    parts.push(machine);

    let on_machine =
        |part: Part| part.depends_on(MACHINE).with(MACHINE, Attribute::IdOf(MACHINE.into()));
    parts.extend(request.pool.volumes.iter().map(|volume| {
        on_machine(Part::new(Part::name_of_volume(&volume.name), VOLUME, &volume.name))
            .lasting(if volume.keep { Lifetime::Kept } else { Lifetime::Machine })
            .with(volume::SIZE, Attribute::AtLeast(volume.size.gib()))
    }));
    if request.pool.public_ip == PublicIp::Static {
        let address = on_machine(Part::new("address", ADDRESS, &())).lasting(Lifetime::Needed);
        parts.push(address.with(RECEIPT, Attribute::Is(true.to_string())));
    }
    Ok(parts.into_iter().collect())
}

fn launch(request: &BlueprintRequest<'_>) -> Result<Launch, Problem> {
    let placement = request.placement;
    let options = PlacementOptions::read(&placement.options)?;
    let size = placement.machine_type.as_deref().ok_or_else(|| {
        Problem::new("a placement on DigitalOcean needs a `type`")
            .hint("add one, such as `type: gpu-h100x1-80gb`, or give the pool `gpu` or `cpus`")
    })?;
    let size = slug("type", size, "`doctl compute size list` shows the sizes")?;
    check_extra(&placement.extra).map_err(|problem| problem.under("extra"))?;
    Ok(Launch {
        name: name(request)?,
        image: image(placement.image.as_deref(), &size)?,
        size,
        vpc: options.vpc,
        is_public: request.pool.public_ip != PublicIp::None,
        existing_key: options.key_name,
        volumes: request.pool.volumes.iter().map(|volume| volume.name.clone()).collect(),
        extra: placement.extra.clone(),
    })
}

fn slug(key: &str, text: &str, hint: &str) -> Result<String, Problem> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    match text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(allowed) {
        true => Ok(text.to_ascii_lowercase()),
        false => {
            Err(Problem::at(key, format!("`{text}` is not a slug of DigitalOcean's")).hint(hint))
        }
    }
}

fn image(named: Option<&str>, size: &str) -> Result<String, Problem> {
    let aliases = catalogue::ALIASES.map(|(alias, _)| alias).join(", ");
    let hint = format!("give an image's slug or id, or one of {aliases}");
    let image = slug("image", named.unwrap_or(catalogue::usual_image(size)), &hint)?;
    let alias = catalogue::ALIASES.iter().find(|(alias, _)| *alias == image);
    Ok(alias.map_or(image, |(_, slug)| (*slug).to_owned()))
}

fn name(request: &BlueprintRequest<'_>) -> Result<String, Problem> {
    let Some(name) = &request.placement.name else {
        return Ok(request.name_prefix().replace('_', "-").chars().take(LONGEST_NAME).collect());
    };
    let is_host_name = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    if !is_host_name || name.len() > LONGEST_NAME {
        return Err(Problem::at("name", "on DigitalOcean a droplet's name is its host name")
            .hint(format!("use up to {LONGEST_NAME} letters, digits and `-`")));
    }
    Ok(name.clone())
}

fn check_extra(extra: &Options) -> Result<(), Problem> {
    extra.keys().try_for_each(|key| {
        match RESERVED.iter().find(|(reserved, _)| key.eq_ignore_ascii_case(reserved)) {
            Some((_, instead)) => Err(Problem::at(key, format!("`extra` cannot set {key}"))
                .hint(format!("use `{instead}`"))),
            None => Ok(()),
        }
    })
}

fn check_volumes(volumes: &[Volume]) -> Result<(), Problem> {
    if volumes.len() > MOST_VOLUMES {
        return Err(Problem::new(format!("a droplet has at most {MOST_VOLUMES} volumes")));
    }
    let mut devices = BTreeSet::new();
    for (position, Volume { name, size, .. }) in volumes.iter().enumerate() {
        if size.gib() > LARGEST_GIB {
            let message = format!("a volume on DigitalOcean has at most {LARGEST_GIB} GiB");
            return Err(Problem::at("size", message).under(position));
        }
        if !devices.insert(volume::device_path(name)) {
            let message = "on DigitalOcean two names must differ in more than `_` and `-`";
            return Err(Problem::at("name", message).under(position));
        }
    }
    Ok(())
}
