//! The keys that `ec2` adds to the fleet file.

use remuda_core::spec::{Options, Problem, Secret, decode};
use remuda_core::units::Size;
use schemars::JsonSchema;
use serde::Deserialize;

use super::performance::Performance;
use super::reservation::Target;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CloudOptions {
    /// Such as us-east-1. Default: AWS_REGION, AWS_DEFAULT_REGION, or the profile's.
    pub region: Option<String>,
    /// A profile of the AWS configuration files. Default: AWS_PROFILE, or `default`.
    pub profile: Option<String>,
    /// With `secret_access_key`, replaces the search for credentials.
    pub access_key_id: Option<Secret>,
    /// The secret of `access_key_id`.
    pub secret_access_key: Option<Secret>,
    /// Goes with an access key that is temporary.
    pub session_token: Option<Secret>,
}

impl CloudOptions {
    pub fn read(options: &Options, has_endpoint: bool) -> Result<Self, Problem> {
        let read: Self = decode(options)?;
        read.region.iter().try_for_each(|region| check_region(region, has_endpoint))?;
        let missing = match (&read.access_key_id, &read.secret_access_key, &read.session_token) {
            (Some(_), None, _) => Some(("access_key_id", "secret_access_key")),
            (None, Some(_), _) => Some(("secret_access_key", "access_key_id")),
            (None, None, Some(_)) => Some(("session_token", "access_key_id")),
            _ => None,
        };
        match missing {
            Some((key, other)) => Err(Problem::at(key, format!("`{key}` needs `{other}` too"))),
            None => Ok(read),
        }
    }
}

/// A region becomes part of a host name, so nothing else may pass for one. A cloud that only speaks
/// EC2's API has an endpoint, and names of its own, such as OpenNebula's `ROOT`.
pub fn check_region(region: &str, has_endpoint: bool) -> Result<(), Problem> {
    let is_amazons = is_word(region) && region.ends_with(|c: char| c.is_ascii_digit());
    if is_amazons || (has_endpoint && is_word(&region.to_ascii_lowercase())) {
        return Ok(());
    }
    Err(Problem::at("region", format!("`{region}` is not a region"))
        .hint("write it like us-east-1"))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PlacementOptions {
    /// An availability zone, such as us-east-1a. Default: EC2 picks one.
    pub zone: Option<String>,
    /// The id of a subnet. Default: one of the default VPC.
    pub subnet: Option<String>,
    /// The id of the subnet's VPC. Nodes that name it reach each other across its subnets.
    pub vpc: Option<String>,
    /// Ids of security groups of your own.
    #[serde(default)]
    pub security_groups: Vec<String>,
    /// The name of a key pair of your own. Default: a key that Remuda generates.
    pub key_name: Option<String>,
    /// The size of the disk that a node boots from. Default: the image's, and at least 100GB with GPUs.
    pub root_disk: Option<Size>,
    /// The IOPS of the boot disk and of each volume, from 3000 to 80000. Default: 3000.
    pub disk_iops: Option<u32>,
    /// The throughput of the boot disk and of each volume in MiB/s, from 125 to 2000. Default: 125.
    pub disk_throughput: Option<u32>,
    /// The id of an On-Demand Capacity Reservation to launch into.
    pub capacity_reservation: Option<String>,
    /// The reservation id of a Capacity Block to launch into.
    pub capacity_block: Option<String>,
}

impl PlacementOptions {
    pub fn read(options: &Options) -> Result<Self, Problem> {
        let read: Self = decode(options)?;
        if let Some(zone) = read.zone.as_ref().filter(|zone| !is_word(zone)) {
            let problem = Problem::at("zone", format!("`{zone}` is not a zone"));
            return Err(problem.hint("write it like us-east-1a"));
        }
        if let Some(subnet) = &read.subnet {
            check_id(subnet, "subnet").map_err(|problem| problem.under("subnet"))?;
        }
        if let Some(vpc) = &read.vpc {
            check_id(vpc, "vpc").map_err(|problem| problem.under("vpc"))?;
            if read.subnet.is_none() {
                return Err(Problem::at("vpc", "`vpc` needs `subnet` too"));
            }
        }
        for (position, group) in read.security_groups.iter().enumerate() {
            check_id(group, "sg").map_err(|p| p.under(position).under("security_groups"))?;
        }
        let fits = |name: &&String| name.is_ascii() && (1..=255).contains(&name.len());
        if read.key_name.iter().any(|name| !fits(&name)) {
            return Err(Problem::at("key_name", "a key pair's name has 1 to 255 ASCII characters"));
        }
        if read.capacity_reservation.is_some() && read.capacity_block.is_some() {
            return Err(Problem::at("capacity_block", "a placement has one reservation")
                .hint("give `capacity_reservation` an entry of `from` of its own"));
        }
        if let Some(target) = read.reservation() {
            check_id(&target.id, "cr").map_err(|problem| problem.under(target.key()))?;
        }
        read.performance().check()?;
        Ok(read)
    }

    pub fn reservation(&self) -> Option<Target> {
        let id = self.capacity_block.as_ref().or(self.capacity_reservation.as_ref())?;
        Some(Target { id: id.clone(), is_block: self.capacity_block.is_some() })
    }

    pub fn performance(&self) -> Performance {
        Performance { iops: self.disk_iops, throughput: self.disk_throughput }
    }
}

pub fn is_id(text: &str, prefix: &str) -> bool {
    let digits = text.strip_prefix(prefix).and_then(|rest| rest.strip_prefix('-'));
    digits.is_some_and(is_word)
}

fn check_id(text: &str, prefix: &str) -> Result<(), Problem> {
    if is_id(text, prefix) {
        return Ok(());
    }
    Err(Problem::new(format!("`{text}` is not an id"))
        .hint(format!("write it like {prefix}-0123456789abcdef0")))
}

fn is_word(text: &str) -> bool {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    (1..=63).contains(&text.len()) && text.chars().all(allowed)
}
