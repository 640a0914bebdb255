//! The keys of the fleet file.

use remuda_core::spec::Jump;
use remuda_driver_kit::prelude::*;

use super::KIND;
use crate::computer::keys::refuse;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CloudKeys {
    /// The hosts, each as `[user@]host[:port]`. A host may be a `Host` of your SSH configuration.
    pub hosts: Vec<String>,
    /// The folder on each host in which a node gets its own. Default: `~`.
    dir: Option<String>,
    /// Hosts that will never answer again. Their nodes count as gone.
    #[serde(default)]
    pub retired: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PlacementKeys {}

impl CloudKeys {
    pub fn of(cloud: &Cloud) -> Result<Self, Problem> {
        refuse(KIND.name, "endpoint", cloud.endpoint.is_some(), "it has only `hosts`")?;
        let keys: Self = decode(&cloud.options)?;
        if keys.hosts.is_empty() && keys.retired.is_empty() {
            return Err(Problem::at("hosts", "there is no host").hint("list one, as `me@gpu1`"));
        }
        let mut seen = Vec::new();
        for (key, hosts) in [("hosts", &keys.hosts), ("retired", &keys.retired)] {
            for (position, host) in hosts.iter().enumerate() {
                let problem = if Jump::parse(host).is_err() {
                    Problem::new("not a host").hint(
                        "write it like `me@gpu1.example.org:22`, or name a `Host` of your SSH \
                         configuration",
                    )
                } else if seen.contains(&host) {
                    Problem::new(format!("`{host}` is listed twice")).hint("remove one of them")
                } else {
                    seen.push(host);
                    continue;
                };
                return Err(problem.under(position).under(key));
            }
        }
        let dir = keys.dir();
        if !(dir == "~" || dir.starts_with("~/") || dir.starts_with('/'))
            || dir.contains(char::is_control)
        {
            return Err(Problem::at("dir", format!("{dir:?} is not an absolute path"))
                .hint("start it with `/` or `~/`, and use plain characters"));
        }
        Ok(keys)
    }

    pub fn dir(&self) -> &str {
        self.dir.as_deref().unwrap_or("~")
    }
}

/// Refuses what only a machine of Remuda's own has.
pub fn check(request: &BlueprintRequest<'_>) -> Result<(), Problem> {
    let Placement { image, name, extra, options, .. } = request.placement;
    refuse(KIND.name, "image", image.is_some(), "a host keeps its system")
        .and(refuse(KIND.name, "name", name.is_some(), "a host keeps its name"))
        .and(refuse(KIND.name, "extra", !extra.is_empty(), "there is no request to add fields to"))
        .and(decode::<PlacementKeys>(options).map(drop))
        .map_err(|problem| request.placement_problem(problem))?;
    let is_hidden = request.pool.public_ip == PublicIp::None;
    refuse(KIND.name, "public_ip", is_hidden, "a host keeps its addresses")
        .map_err(|problem| request.pool_problem(problem))
}
