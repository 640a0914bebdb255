//! The resources of one node, and the checks that need no call.

use remuda_core::spec::Ready;
use remuda_core::units::Size;
use remuda_driver_kit::prelude::*;

use super::launch::Launch;
use super::{INSTANCE, KEY, VOLUME, Verda, market, volume};

const MACHINE: &str = "machine";
/// With `-` and an index, a name must be a host name of at most 60 characters.
const LONGEST_NAME: usize = 54;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PlacementOptions {
    /// A location, such as FIN-03. Default: the cloud's `region`, or one that has the type in stock.
    zone: Option<String>,
    /// The size of the OS volume. Default: 100 GiB with GPUs, else 50 GiB.
    root_disk: Option<Size>,
}

pub fn build(cloud: &Verda, request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem> {
    let pool = request.pool;
    let launch = launch(cloud, request).map_err(|problem| request.placement_problem(problem))?;
    check(pool).map_err(|problem| request.pool_problem(problem))?;
    // The devices are right for a single volume. Over SSH, a node is sent those that Verda reports.
    let devices = pool.volumes.iter().map(|it| (it.name.clone(), volume::device("vdb")));
    let description = Machine {
        delivery: Delivery::Script,
        devices: devices.collect(),
        gpus: market::gpus(&launch.machine_type),
        firewall: Some(Firewall::of(pool)),
        ..Machine::new("Verda", usize::MAX)
    };
    remuda_bootstrap::check(request, &description, cloud.api.environment())?;

    let mut machine = Part::new(MACHINE, INSTANCE, &launch).depends_on(ssh_key::PART);
    (machine.description, machine.stopping) = (Some(description), Stopping::Billed);
    let mut parts = vec![ssh_key::part(KEY)];
    let names = Vec::from_iter(pool.volumes.iter().map(|it| Part::name_of_volume(&it.name)));
    // Volumes come before their machine and one at a time, so that all follow the first's location.
    for (position, wanted) in pool.volumes.iter().enumerate() {
        let mut part = Part::of_volume(wanted, VOLUME, &launch);
        part.dependencies = names[..position].to_vec();
        part.soft_dependencies = [&names[position + 1..], &[MACHINE.to_owned()]].concat();
        machine = machine.linked_to(&part.name);
        parts.push(part.with(volume::SIZE, Attribute::AtLeast(wanted.size.gib())));
    }
    Ok(parts.into_iter().chain([machine]).collect())
}

fn check(pool: &Pool) -> Result<(), Problem> {
    let is_prepared = pool.volumes.iter().any(|it| it.format.is_some() || it.mount.is_some());
    let message = "every instance on Verda has a public address";
    require(pool.public_ip != PublicIp::None, "public_ip", message, "use `allow_from`")?;
    let is_clear = !is_prepared || pool.volumes.len() == 1 || pool.ready != Ready::Running;
    let hint = "remove `ready: running`, so that Remuda logs in to format and mount them";
    require(is_clear, "volumes", "a start script on Verda cannot tell several volumes apart", hint)
}

fn launch(cloud: &Verda, request: &BlueprintRequest<'_>) -> Result<Launch, Problem> {
    let Placement { options, image, name, extra, .. } = request.placement;
    let PlacementOptions { zone, root_disk } = decode(options)?;
    let machine_type = required_type(request.placement, "Verda", "1H100.80S.30V")?;
    let (machine_type, region) = (code("type", machine_type)?, &cloud.options.region);
    // The engine compares a zone with an offer's as it is written.
    if let Some(zone) = &zone
        && *zone != region.clone().unwrap_or(code("zone", zone)?)
    {
        return Err(Problem::at("zone", format!("`{zone}` is not a location of this cloud"))
            .hint("write it in capitals, like FIN-03, and within the cloud's `region`"));
    }
    // An id may be that of the user's own OS volume, which the node would then write to.
    let is_name = image.as_deref().map(str::trim).is_none_or(|it| !it.is_empty() && !is_uuid(it));
    let message = "on Verda an image is given by its name, not its id";
    require(is_name, "image", message, "`verda images` shows the names")?;
    let prefix = request.name_prefix().replace('_', "-").chars().take(LONGEST_NAME).collect();
    let is_host = name.as_ref().is_none_or(|name| *name == prefix && is_word(name, "-"));
    let hint = format!("use up to {LONGEST_NAME} letters, digits and `-`");
    require(is_host, "name", "on Verda an instance's name is its host name", &hint)?;
    let root_gib = root_disk.map_or(market::root_gib(&machine_type), |size| size.gib());
    let (zone, is_spot) = (zone.or(region.clone()), request.placement.is_spot());
    let is_free = |key: &&String| ["coupon", "description"].contains(&key.as_str());
    if let Some(key) = extra.keys().find(|key| !is_free(key)) {
        return Err(extra::refusal(key, "on Verda it takes only `coupon` and `description`"));
    }
    let (image, extra) = (image.clone(), extra.clone());
    Ok(Launch { prefix, machine_type, image, zone, is_spot, root_gib, extra })
}

/// The name of a type or a location, in Verda's spelling.
pub fn code(key: &str, text: &str) -> Result<String, Problem> {
    let problem = Problem::at(key, format!("`{text}` is not a name of Verda's"));
    let code = is_word(text, "-.").then(|| text.to_ascii_uppercase());
    code.ok_or(problem.hint("`remuda offers` shows the types and the locations"))
}

fn is_word(text: &str, others: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}
