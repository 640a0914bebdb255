//! The resources of one node, and the checks that need no call.

use remuda_core::spec::{Ready, Volume};
use remuda_driver_kit::prelude::*;
use remuda_driver_kit::{firewall, labels};

use super::instance::RESERVED_TAGS;
use super::named::{LONGEST_FILESYSTEM, LONGEST_NAME};
use super::{FILESYSTEM, INSTANCE, KEY, Lambda, RULESET, market};

/// The region in which Lambda applies no firewall rules.
const UNFILTERED: &str = "us-south-1";
const BY_USE: &str = "Lambda bills a filesystem by the bytes in it, also after `down`. Its `size` \
                      limits nothing, so no budget can hold its cost";

const RESERVED: extra::Reserved = &[
    ("name", "use `name`"),
    ("region_name", "use `region`"),
    ("instance_type_name", "use `type`"),
    ("image", "use `image`"),
    ("ssh_key_names", "use `key_name`"),
    ("tags", "use `labels`"),
    ("user_data", "use `cloud_init`"),
    ("file_system_mounts", "use `volumes`, or `file_system_names` for a filesystem of your own"),
    ("firewall_rulesets", "use `ports`"),
    ("quantity", "use `count`"),
];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PlacementOptions {
    /// The name of an SSH key in the account. Default: a key that Remuda generates.
    key_name: Option<String>,
}

/// The parameters of an instance's part: what is known of its launch request, and the part and the
/// mount point of each filesystem.
pub type Launch = (Value, Vec<(String, String)>);

pub fn build(cloud: &Lambda, request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem> {
    let (pool, in_pool) = (request.pool, |problem| request.pool_problem(problem));
    let body = body(cloud, request).map_err(|problem| request.placement_problem(problem))?;
    check_pool(request.fleet, pool).map_err(in_pool)?;
    let rules = Attribute::Is(firewall::rules_of(pool));
    let ruleset =
        Part::new(RULESET, RULESET, &()).shared_by(Scope::Pool).with(firewall::RULES, rules);
    let mut parts = Vec::from_iter((cloud.region != UNFILTERED).then_some(ruleset));
    parts.extend(body.get("ssh_key_names").is_none().then(|| ssh_key::part(KEY)));
    let mut mounts = Vec::new();
    for (position, volume) in pool.volumes.iter().enumerate() {
        let mount =
            mount_point(volume).map_err(|it| in_pool(it.under(position).under("volumes")))?;
        mounts.push((Part::name_of_volume(&volume.name), mount));
        parts.push_mut(Part::of_volume(volume, FILESYSTEM, &volume.name)).caveat = Some(BY_USE);
    }
    // A ruleset only adds to the account's global rules, so the node has to close what those open.
    let filters =
        pool.ready != Ready::Running || pool.allow_from.is_some() || cloud.region == UNFILTERED;
    let description = Machine {
        devices: pool.volumes.iter().map(|it| (it.name.clone(), Device::Mounted)).collect(),
        gpus: body["instance_type_name"].as_str().and_then(market::gpu_count),
        firewall: filters.then(|| Firewall::of(pool)),
        ..Machine::new("Lambda", 1_000_000)
    };
    remuda_bootstrap::check(request, &description, cloud.api.environment())?;

    let mut machine = Part::new("machine", INSTANCE, &(body, mounts));
    machine.dependencies = parts.iter().map(|part| part.name.clone()).collect();
    let labels = labels::wanted(&pool.labels).into_iter();
    machine.attributes = labels.map(|(name, value)| (name, Attribute::Is(value))).collect();
    (machine.description, machine.spacing) = (Some(description), cloud.spacing);
    Ok(parts.into_iter().chain([machine]).collect())
}

fn body(cloud: &Lambda, request: &BlueprintRequest<'_>) -> Result<Value, Problem> {
    let Placement { options, machine_type, image, name, extra, .. } = request.placement;
    let PlacementOptions { key_name } = decode(options)?;
    let kind = machine_type.as_deref().unwrap_or_default().to_ascii_lowercase();
    let hint = "set `type` to one that `remuda offers` shows, or give the pool `gpu` or `cpus`";
    require(is_plain_id(&kind), "type", "Lambda needs a type, such as gpu_1x_a10", hint)?;
    let fits = name.as_ref().is_none_or(|name| name.chars().count() <= 57);
    require(fits, "name", "on Lambda a name has at most 57 characters", "shorten it")?;
    extra::check(extra, RESERVED)?;
    let name: String = request.name_prefix().chars().take(57).collect();
    let mut body = json!({ "name": name, "region_name": cloud.region, "instance_type_name": kind });
    if let Some(image) = image.as_ref().map(|image| image.replace('.', "-")) {
        let hint = "write it like lambda-stack-24-04, gpu-base-24-04 or ubuntu-24.04";
        require(is_plain_id(&image), "image", "on Lambda an image is a family or an id", hint)?;
        let is_id = is_uuid(&image) || image.chars().all(|c| c.is_ascii_hexdigit());
        body["image"] = json!({ if is_id { "id" } else { "family" }: image });
    }
    key_name.into_iter().for_each(|name| body["ssh_key_names"] = json!([name]));
    extra.iter().for_each(|(key, value)| body[key] = value.clone());
    Ok(body)
}

fn check_pool(fleet: &str, pool: &Pool) -> Result<(), Problem> {
    let longest = if pool.volumes.is_empty() { LONGEST_NAME } else { LONGEST_FILESYSTEM };
    let message = "the fleet's name is too long for the names of its resources on Lambda";
    let hint = "shorten `fleet` to 28 characters, or to 24 with `volumes`";
    require(Mark::room_in_name(fleet, longest) > 0, "from", message, hint)?;
    let message = "every instance on Lambda has a public address";
    require(pool.public_ip != PublicIp::None, "public_ip", message, "use `allow_from`")?;
    let is_v4 = !pool.allow_from.iter().flatten().any(|range| range.is_ipv6());
    require(is_v4, "allow_from", "Lambda filters only IPv4", "remove the IPv6 ranges")?;
    let is_tag = |(key, value): (&String, &String)| {
        key.starts_with(|c: char| c.is_ascii_lowercase())
            && !key.starts_with(RESERVED_TAGS)
            && key.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | ':'))
            && (2..=55).contains(&key.len())
            && value.chars().count() <= 128
    };
    let are_tags = pool.labels.len() <= 20 && pool.labels.iter().all(is_tag);
    let hint = "use up to 20, with values of up to 128 characters, and names of 2 to 55 \
                lower-case letters, digits, `-` and `:` that start with a letter, but not `lambda-ai-`";
    require(are_tags, "labels", "on Lambda each label must be a valid tag", hint)
}

fn mount_point(Volume { name, keep, format, mount, .. }: &Volume) -> Result<String, Problem> {
    let message = "on Lambda a volume is a filesystem, which outlives its node";
    require(*keep, "keep", message, "write `keep: true`, or use the instance's own disk")?;
    require(format.is_none(), "format", "on Lambda a volume comes formatted", "remove the key")?;
    let path = mount.clone().unwrap_or_else(|| format!("/lambda/nfs/{}", name.replace('_', "-")));
    let is_allowed = ["/home", "/lambda/nfs", "/data"].iter().any(|root| path.starts_with(root))
        && path.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '/' | '-'))
        && path.len() <= 256;
    let message = "on Lambda a mount point is under /data, /home or /lambda/nfs";
    require(is_allowed, "mount", message, "use up to 256 letters, digits, `/` and `-`")?;
    Ok(path.trim_end_matches('/').to_owned())
}
