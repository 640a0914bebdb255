//! The fleet that a self-test brings up, at each stage of the test.

use std::path::Path;
use std::sync::Arc;

use remuda_core::Token;
use remuda_core::driver::{Driver, Feature, Market};
use remuda_core::market::Money;
use remuda_core::spec::{Cloud, Fleet, Placement, Pool};
use remuda_core::units::HumanDuration;
use remuda_engine::NodeChange;
use serde_json::{Value, json};

use super::SelftestArgs;
use crate::cli::context::Context;
use crate::cli::exit::Failure;

pub const POOL: &str = "test";
pub const MOUNT: &str = "/mnt/selftest";
/// The variable that the update sets.
pub const VARIABLE: &str = "SELFTEST";
/// The keys of a placement that suit only the machine that it was written for.
const OF_THE_OWN_MACHINE: [&str; 5] =
    ["capacity_block", "capacity_reservation", "disk_iops", "disk_throughput", "root_disk"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Created,
    WithVolume,
    Updated,
}

pub struct Subject {
    pub fleet_name: String,
    pub cloud_name: String,
    pub cloud: Cloud,
    pub driver: Arc<dyn Driver>,
    pub ttl: HumanDuration,
    pub logs_in: bool,
    /// The pool's keys at each placement that is still to be tried. The last is the current one.
    pools: Vec<Value>,
}

impl Subject {
    pub fn new(context: &Context, args: &SelftestArgs) -> Result<Self, Failure> {
        let file = context.optional_file()?;
        let mut clouds = context.loader().clouds_with_local()?;
        clouds.extend(file.iter().flat_map(|file| file.clouds.clone()));
        let unknown = || Failure::unknown("cloud", &args.cloud, clouds.keys().map(String::as_str));
        let cloud = clouds.get(&args.cloud).ok_or_else(unknown)?.clone();
        let driver = context.runtime.connector.open(&cloud)?;

        // Only the user's own entry knows which network, image or jump host works there.
        let mut pools = file.iter().flat_map(|file| file.pools.values());
        let written = pools.find_map(|pool| {
            Some((&**pool, pool.from.iter().find(|it| it.cloud == args.cloud)?.clone()))
        });
        let bare = Placement { cloud: args.cloud.clone(), ..Placement::default() };
        let pool = written.as_ref().map_or_else(Pool::bare, |(pool, _)| (*pool).clone());
        let placement = written.as_ref().map_or(bare, |(_, placement)| placement.clone());
        let as_written = Placement { spot: None, name: None, ..placement };
        let mut placement = as_written.clone();
        placement.options.retain(|key, _| !OF_THE_OWN_MACHINE.contains(&key.as_str()));
        let keys = |placement: Placement, needs: Value| {
            let Pool { ssh, public_ip, allow_from, labels, .. } = &pool;
            let keys = json!({
                "from": [placement], "timeout": args.ttl, "public_ip": public_ip, "labels": labels,
                "ssh": (!ssh.is_default()).then_some(ssh), "allow_from": allow_from,
            });
            merged(keys, needs)
        };
        let open = driver.market().and_then(|market| opened(market, &placement));
        let pools = match (&args.machine_type, &args.gpu) {
            (Some(name), _) => {
                let named =
                    Placement { machine_type: Some(name.clone()), price: None, ..placement };
                vec![keys(named, json!({}))]
            }
            (None, Some(gpu)) => {
                let cannot = format!("cloud `{}` has no offers to choose a GPU from", args.cloud);
                let open = open.ok_or(Failure::bad_input(cannot).hint("name a --type instead"))?;
                vec![keys(open, json!({ "gpu": gpu }))]
            }
            (None, None) => {
                let fallback =
                    (written.is_some() || open.is_none()).then(|| keys(as_written, json!({})));
                let cheapest = open.map(|open| keys(open, json!({ "cpus": "1+" })));
                fallback.into_iter().chain(cheapest).collect()
            }
        };
        let suffix = Token::from_bits((context.runtime.entropy)()).to_string();
        Ok(Self {
            fleet_name: format!("selftest-{}", &suffix[suffix.len() - 6..]),
            cloud_name: args.cloud.clone(),
            logs_in: !args.no_login && driver.access().is_some(),
            ttl: args.ttl,
            cloud,
            driver,
            pools,
        })
    }

    /// Falls back from the cheapest machine to the one that the fleet file names, if there is one.
    pub fn try_next_placement(&mut self) -> bool {
        self.pools.len() > 1 && self.pools.pop().is_some()
    }

    /// Keeps failover from buying much more than the machine that is shown: twice its price, or where
    /// that is unknown, only its type. Returns the limit on the price.
    pub fn limit_to(&mut self, shown: &NodeChange) -> Option<Money> {
        let pool = self.pools.last_mut().filter(|it| it.get("cpus").or(it.get("gpu")).is_some())?;
        let most = shown.hourly_price.map(|price| price * 2);
        match most {
            Some(most) => pool["max_price"] = json!(most),
            None => pool["from"][0]["type"] = json!(shown.machine_type),
        }
        most
    }

    pub fn supports(&self, feature: Feature) -> bool {
        self.driver.capabilities().supports(feature)
    }

    /// Whether the test has a volume. It makes none that would outlive its node.
    pub fn has_volume(&self) -> bool {
        self.supports(Feature::Volumes) && !self.supports(Feature::FixedVolumes)
    }

    pub fn mounts(&self) -> bool {
        self.logs_in && self.has_volume() && self.supports(Feature::Steps)
    }

    pub fn updates_in_place(&self) -> bool {
        self.logs_in && self.driver.access().is_some_and(|it| it.can_update(&Pool::bare()))
    }

    pub fn fleet(&self, context: &Context, stage: Stage) -> Result<Fleet, Failure> {
        let mut pool = self.pools.last().cloned().unwrap_or_default();
        pool["ready"] = json!(if self.logs_in { "booted" } else { "running" });
        let is_attachable = self.supports(Feature::LiveVolumes);
        if self.has_volume() && (stage >= Stage::WithVolume || !is_attachable) {
            let mount = self.mounts().then_some(MOUNT);
            pool["volumes"] = json!([{ "name": "data", "size": "1GB", "mount": mount }]);
        }
        match stage {
            Stage::Updated if self.updates_in_place() => {
                pool["env"] = json!({ VARIABLE: self.fleet_name });
            }
            Stage::Updated if self.supports(Feature::Labels) => {
                pool["labels"]["selftest"] = json!("updated");
            }
            _ => {}
        }
        let fleet = json!({
            "fleet": self.fleet_name,
            "ttl": self.ttl,
            "clouds": { &self.cloud_name: self.cloud },
            "pools": { POOL: pool },
        });
        let loaded = context.loader().parse(&fleet.to_string(), "selftest", Path::new("."));
        loaded.map_err(|error| {
            let hint = format!(
                "the test takes the keys that it needs from the fleet file's first entry of `from` on `{}`",
                self.cloud_name
            );
            let own = error.hint.map(|own| format!("{own}; "));
            Failure::bad_input(error.message).hint(own.unwrap_or_default() + &hint)
        })
    }
}

/// A placement without the keys that pick or size its machine. `None` if it then could not have
/// one, as when a lease names it.
fn opened(market: &dyn Market, written: &Placement) -> Option<Placement> {
    let mut open = Placement { machine_type: None, price: None, ..written.clone() };
    let options = std::mem::take(&mut open.options);
    for (key, value) in options.into_iter() {
        open.options.insert(key.clone(), value);
        if !market.is_open(&open) {
            open.options.remove(&key);
        }
    }
    let is_named_by_type = market.named(written) == written.machine_type.as_deref();
    (is_named_by_type && market.is_open(&open)).then_some(open)
}

/// The keys of two objects, without those that are null.
fn merged(first: Value, second: Value) -> Value {
    let objects = [first, second].into_iter().filter_map(|it| it.as_object().cloned());
    objects.flatten().filter(|(_, value)| !value.is_null()).collect()
}
