//! The checks that need a cloud's driver.

use std::sync::Arc;

use super::schema;
use crate::Environment;
use crate::driver::{BlueprintRequest, CloudKind, Driver, Feature, Part, Stopping};
use crate::spec::decode::UNKNOWN_KEY;
use crate::spec::{Cloud, GpuDriver, OnIdle, Pool, Problem, PublicIp, Ready, Segment, Spot};
use crate::suggest::choices;

/// A cloud that its driver has accepted.
pub(super) struct Opened {
    kind: CloudKind,
    driver: Arc<dyn Driver>,
}

impl Opened {
    /// Opens a cloud's driver, and normalises `cloud.kind`. A problem is relative to the cloud's
    /// entry.
    pub fn new(
        cloud: &mut Cloud,
        kinds: &[CloudKind],
        environment: &Environment,
    ) -> Result<Self, Problem> {
        let kind = find(&cloud.kind, kinds)?;
        kind.name.clone_into(&mut cloud.kind);
        let driver = (kind.open)(cloud, environment)
            .map_err(|problem| with_all_keys(problem, 0, || schema::cloud_keys(&kind)))?;
        Ok(Self { kind, driver })
    }

    /// Whether this cloud can serve a placement. A problem is relative to the fleet.
    pub fn check(&self, request: &BlueprintRequest<'_>) -> Result<(), Problem> {
        let cloud = format!("the cloud `{}` (kind `{}`)", request.placement.cloud, self.kind.name);
        let capabilities = self.driver.capabilities();
        if let Some((_, _, path)) = needs(request)
            .into_iter()
            .find(|(feature, used, _)| *used && !capabilities.supports(*feature))
        {
            let problem =
                Problem { path, ..Problem::new(format!("{cloud} does not support this")) };
            return Err(request.pool_problem(problem.hint("remove the key, or use another cloud")));
        }
        let is_open = request.pool.needs().is_some() && request.placement.machine_type.is_none();
        if is_open && self.driver.market().is_none() {
            let message =
                format!("{cloud} has no offers for `gpu`, `cpus` or `memory` to choose from");
            let hint = "remove those keys from the pool, or use another cloud";
            return Err(request.placement_problem(Problem::at("cloud", message).hint(hint)));
        }
        let mut examples = request.examples(&*self.driver).into_iter();
        examples.try_for_each(|placement| {
            self.check_settled(&BlueprintRequest { placement: &placement, ..*request }, &cloud)
        })
    }

    /// Checks that this cloud's nodes can be watched for `idle`. A problem is relative to the pool.
    pub fn check_idle(&self, cloud: &str) -> Result<(), Problem> {
        let message = format!("Remuda cannot look into the nodes of `{cloud}` to see what is idle");
        let problem =
            || Problem::at("idle", message).hint("set `idle` only in pools on other clouds");
        self.driver.access().map(drop).ok_or_else(problem)
    }

    fn check_settled(&self, request: &BlueprintRequest<'_>, cloud: &str) -> Result<(), Problem> {
        // `pools.NAME.from[N]`
        const PLACEMENT_DEPTH: usize = 4;
        let blueprint = self.driver.blueprint(request).map_err(|problem| {
            with_all_keys(problem, PLACEMENT_DEPTH, || schema::placement_keys(&self.kind))
        })?;
        let is_machine = |part: &&Arc<Part>| {
            self.driver.capabilities().kind(part.kind).is_some_and(|it| it.machine)
        };
        if request.pool.on_idle == Some(OnIdle::Stop)
            && let Some(Stopping::Impossible(why)) =
                blueprint.parts.iter().find(is_machine).map(|it| it.stopping)
        {
            let problem = Problem::at("on_idle", format!("on {cloud}, {why}"));
            return Err(request.pool_problem(problem.hint(
                "remove the key to have idle nodes deleted, or use machines that can stop",
            )));
        }
        if request.pool.ready != Ready::Running && self.driver.access().is_none() {
            let message = format!("this version of Remuda cannot look into the nodes of {cloud}");
            let hint = "write `ready: running` in the pool, to take the cloud's word for them";
            return Err(request.pool_problem(Problem::at("ready", message).hint(hint)));
        }
        self.driver.access().map_or_else(|| request.refuse_ssh_settings(), |way| way.check(request))
    }
}

fn find(written: &str, kinds: &[CloudKind]) -> Result<CloudKind, Problem> {
    let name = written.trim().to_lowercase().replace('_', "-");
    kinds.iter().find(|kind| kind.name == name).copied().ok_or_else(|| {
        Problem::at("kind", "unknown kind of cloud")
            .hint(choices(&name, kinds.iter().map(|kind| kind.name)))
    })
}

/// Each feature, whether the user asked for it, and where in the pool.
fn needs(request: &BlueprintRequest<'_>) -> Vec<(Feature, bool, Vec<Segment>)> {
    let Pool { volumes, public_ip, ports, allow_from, labels, cloud_init, .. } = request.pool;
    let kept = volumes.iter().position(|volume| volume.keep);
    let Pool { env, files, packages, join, gpu_driver, gpu_versions, .. } = request.pool;
    let formatted = volumes.iter().position(|volume| volume.format.is_some());
    let mounted = volumes.iter().position(|volume| volume.mount.is_some());
    let key = |key: &str| vec![key.into()];
    let item = |list: &str, index: usize, key: &str| vec![list.into(), index.into(), key.into()];
    vec![
        (Feature::Volumes, !volumes.is_empty(), key("volumes")),
        (Feature::KeptVolumes, kept.is_some(), item("volumes", kept.unwrap_or(0), "keep")),
        (Feature::StaticIp, *public_ip == PublicIp::Static, key("public_ip")),
        (Feature::Firewall, ports.is_some(), key("ports")),
        (Feature::Firewall, allow_from.is_some(), key("allow_from")),
        (Feature::Spot, request.placement.is_spot(), item("from", request.position, "spot")),
        (
            Feature::Spot,
            request.placement.spot.or(request.pool.spot) == Some(Spot::Only),
            key("spot"),
        ),
        (Feature::Labels, !labels.is_empty(), key("labels")),
        (Feature::UserData, cloud_init.is_some(), key("cloud_init")),
        (Feature::Steps, formatted.is_some(), item("volumes", formatted.unwrap_or(0), "format")),
        (Feature::Steps, mounted.is_some(), item("volumes", mounted.unwrap_or(0), "mount")),
        (Feature::Steps, !packages.is_empty(), key("packages")),
        (Feature::Steps, *gpu_driver == Some(GpuDriver::Install), key("gpu_driver")),
        (Feature::Steps, gpu_versions.is_some(), key("gpu_versions")),
        (Feature::Steps, join.is_some(), key("join")),
        (Feature::Env, !env.is_empty(), key("env")),
        (Feature::Files, !files.is_empty(), key("files")),
        (Feature::Container, request.pool.container.is_some(), key("container")),
    ]
}

/// Redoes the hint for an unknown key. A driver can suggest only its own keys, but the entry at
/// `depth` takes the common ones too.
fn with_all_keys(problem: Problem, depth: usize, keys: impl Fn() -> Vec<String>) -> Problem {
    match problem.path.get(depth..) {
        Some([Segment::Key(key)]) if problem.message == UNKNOWN_KEY => {
            let hint = choices(key, &keys());
            problem.hint(hint)
        }
        _ => problem,
    }
}
