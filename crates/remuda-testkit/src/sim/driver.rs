//! The driver of a simulated cloud, and the network between the two.
//!
//! The machine type picks one of the shapes that real clouds have: `drive` boots from a drive that
//! is cloned first, is born stopped, and has an address that takes no mark; `leased` stands on a
//! lease that its pool shares; `metal` has a firewall of its own; any other is plain.

use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use remuda_core::driver::{
    Access, Attribute, Blueprint, BlueprintRequest, Capabilities, Changes, CloudError, Create,
    Driver, ErrorKind, Extensions, Feature, Firewall, FirewallOutcome, Health, HealthReport, Host,
    Length, Lifetime, ListQuery, LogRange, LogSink, Machine, Part, Power, PowerControl, Probe,
    Renewal, Resource, ResourceKind, Scope, Status, Stopping, Update,
};
use remuda_core::spec::Boot;
use remuda_core::spec::{Pool, Problem, PublicIp, Ready};
use tokio::time::sleep;

use super::Shared;
use super::cloud::{DriverBug, LEASE_LENGTH, LONGEST_LAG, Launch, SETTLE, SimCloud, SimResource};

const fn kinds(has_client_tokens: bool) -> [ResourceKind; 8] {
    [
        ResourceKind { address: true, marked: false, ..ResourceKind::new("floating") },
        ResourceKind {
            machine: true,
            create_batch: if has_client_tokens { 100 } else { 2 },
            delete_batch: if has_client_tokens { 100 } else { 1 },
            idempotent: has_client_tokens,
            implicit_children: &["disk"],
            ..ResourceKind::new("machine")
        },
        ResourceKind { disk: true, ..ResourceKind::new("disk") },
        ResourceKind { disk: true, ..ResourceKind::new("drive") },
        ResourceKind { disk: true, ..ResourceKind::new("volume") },
        ResourceKind { address: true, ..ResourceKind::new("address") },
        ResourceKind { idempotent: true, ..ResourceKind::new("firewall") },
        ResourceKind {
            serial: true,
            confirm_after: Duration::from_secs(2),
            ..ResourceKind::new("lease")
        },
    ]
}

const fn capabilities(kinds: &'static [ResourceKind], makes_volumes: bool) -> Capabilities {
    Capabilities {
        kinds,
        settle: SETTLE,
        poll: Duration::from_secs(3),
        billed: true,
        ssh_key: false,
        features: match makes_volumes {
            true => &[Feature::Spot, Feature::LiveVolumes, Feature::VolumesWithMachine],
            false => &[Feature::Spot, Feature::LiveVolumes],
        },
    }
}

/// Indexed by `has_client_tokens`, and then by `makes_volumes`.
static CAPABILITIES: [[Capabilities; 2]; 2] = [
    [capabilities(&kinds(false), false), capabilities(&kinds(false), true)],
    [capabilities(&kinds(true), false), capabilities(&kinds(true), true)],
];

pub struct SimDriver(pub Shared<SimCloud>);

/// What the network does with one call.
enum Delivery {
    Clean,
    Refused(ErrorKind),
    /// The cloud acts after this long, and the caller is told nothing useful.
    Unanswered(Duration),
    Hangs,
}

impl SimDriver {
    fn delivery(&self, name: &str) -> (Delivery, Duration) {
        let cloud = &mut *self.0.lock().unwrap();
        cloud.calls.push((cloud.clock.now(), name.to_owned()));
        let (fault_rates, random) = (&cloud.fault_rates, &mut cloud.random);
        let latency = Duration::from_millis(random.u64(1..400));
        let deliveries = [
            (
                fault_rates.throttled,
                Delivery::Refused(ErrorKind::Throttled(random.bool().then_some(latency * 10))),
            ),
            (fault_rates.unreachable, Delivery::Refused(ErrorKind::Unreachable)),
            (fault_rates.error_before, Delivery::Refused(ErrorKind::Unknown)),
            (fault_rates.lost_reply, Delivery::Unanswered(latency)),
            (fault_rates.slow, Delivery::Unanswered((SETTLE - LONGEST_LAG).mul_f64(random.f64()))),
            (fault_rates.very_late, Delivery::Unanswered(SETTLE.mul_f64(1.0 + random.f64() * 2.0))),
            (fault_rates.hang, Delivery::Hangs),
        ];
        let chosen = deliveries.into_iter().find(|(chance, _)| random.f64() < *chance);
        let refused = cloud.refusals.get(name).map(|kind| Delivery::Refused(*kind));
        let refused = refused.or(cloud.hanging.contains(name).then_some(Delivery::Hangs));
        let delivery = match refused.or(chosen.map(|(_, delivery)| delivery)) {
            // Only creates are delayed, since a late create is the one that can leak.
            Some(Delivery::Unanswered(_)) if !name.starts_with("create") => {
                Delivery::Unanswered(latency)
            }
            delivery => delivery.unwrap_or(Delivery::Clean),
        };
        cloud.has_acted_after_settle |=
            matches!(delivery, Delivery::Unanswered(delay) if delay >= SETTLE);
        (delivery, latency)
    }

    /// The cloud acts in a task of its own, and so also when the caller has crashed.
    pub(super) async fn call<T: Send + 'static>(
        &self,
        name: &str,
        act: impl FnOnce(&mut SimCloud) -> Result<T, CloudError> + Send + 'static,
    ) -> Result<T, CloudError> {
        let (delivery, latency) = self.delivery(name);
        let cloud = Arc::clone(&self.0);
        let arrive = |delay| {
            tokio::spawn(async move {
                sleep(delay).await;
                act(&mut cloud.lock().unwrap())
            })
        };
        let failure = |kind| Err(CloudError::new(kind, format!("simulated {kind:?} on {name}")));
        let reply = match delivery {
            Delivery::Clean => arrive(latency).await.unwrap(),
            Delivery::Refused(kind) => failure(kind),
            Delivery::Unanswered(delay) => (arrive(delay), failure(ErrorKind::Unknown)).1,
            Delivery::Hangs => (arrive(latency), std::future::pending().await).1,
        };
        sleep(latency).await;
        reply
    }
}

#[async_trait]
impl Driver for SimDriver {
    fn capabilities(&self) -> &'static Capabilities {
        let cloud = self.0.lock().unwrap();
        &CAPABILITIES[usize::from(cloud.has_client_tokens)][usize::from(cloud.makes_volumes)]
    }

    fn blueprint(&self, request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem> {
        let is_refused =
            self.0.lock().unwrap().refusals.contains_key(&format!("boot {}", request.pool_name));
        if is_refused && *request.boot != Boot::default() {
            return Err(request.pool_problem(Problem::new("the user data is too big")));
        }
        let plain = |name: &str, kind| Part::new(name, kind, &());
        let attached = |part: Part| part.with("machine", Attribute::IdOf("machine".to_owned()));
        let rules = Attribute::Is(format!("{:?}", request.pool.ports()));
        let mut parts = vec![
            plain("mesh", "firewall").shared_by(Scope::Fleet),
            plain("ports", "firewall").shared_by(Scope::Pool).with("rules", rules),
        ];
        let machine_type = &request.placement.machine_type;
        let zone = request.placement.options.get("zone").and_then(|it| it.as_str()).map(Into::into);
        let launch: Launch = (machine_type.clone(), zone, request.placement.is_spot());
        let mut machine =
            Part::new("machine", "machine", &launch).depends_on("mesh").depends_on("ports");
        if request.fabric.is_some() {
            parts.push(plain("fabric", "firewall").shared_by(Scope::Pool));
            machine = machine.depends_on("fabric");
        }
        let mut address = attached(plain("address", "address")).lasting(Lifetime::Needed);
        match machine_type.as_deref() {
            Some("drive") => {
                parts.push(plain("drive", "drive"));
                machine = machine.depends_on("drive").with("power", Attribute::Is("on".to_owned()));
                address = plain("floating", "floating").depends_on("machine");
            }
            Some("leased") => {
                let renewal = Renewal { within: LEASE_LENGTH / 4, length: LEASE_LENGTH };
                let lease = plain("lease", "lease").shared_by(Scope::Pool).renewed(renewal);
                let lease = parts.push_mut(lease.with("hosts", Attribute::NodeCount));
                lease.length = Some(Length::For(LEASE_LENGTH));
                machine = machine.depends_on("lease");
                (machine.is_reserved, machine.timeout) = (true, Some(Duration::from_secs(45 * 60)));
            }
            Some("spaced") => machine.spacing = super::cloud::LAUNCH_SPACING,
            Some("metal") => {
                let firewall = Some(Firewall::of(request.pool));
                machine.description = Some(Machine { firewall, ..Machine::new("sim", usize::MAX) });
            }
            _ => {}
        }
        parts.extend((request.pool.public_ip == PublicIp::Static).then_some(address));
        for volume in &request.pool.volumes {
            let lifetime = if volume.keep { Lifetime::Kept } else { Lifetime::Machine };
            let kind = if self.0.lock().unwrap().makes_volumes { "disk" } else { "volume" };
            let part = attached(plain(&Part::name_of_volume(&volume.name), kind));
            parts.push(part.with("size", Attribute::AtLeast(volume.size.gib())).lasting(lifetime));
        }
        machine.has_timer = self.0.lock().unwrap().has_timers;
        machine.stopping = match machine_type.as_deref() {
            _ if request.placement.is_spot() => Stopping::Impossible("a spot machine cannot stop"),
            Some("leased") => Stopping::Billed,
            _ => Stopping::Free,
        };
        Ok(parts.into_iter().chain([machine]).collect())
    }

    async fn account(&self) -> Result<String, CloudError> {
        self.call("account", |cloud| Ok(cloud.account.clone())).await
    }

    async fn list(&self, kind: &str, _: &ListQuery) -> Result<Vec<Resource>, CloudError> {
        let listed = kind.to_owned();
        let listing =
            self.call(&format!("list {kind}"), move |cloud| Ok(cloud.list(&listed))).await;
        match self.0.lock().unwrap().driver_bug {
            Some(DriverBug::TakesAFailedListingForEmpty) => Ok(listing.unwrap_or_default()),
            _ => listing,
        }
    }

    async fn create(&self, request: &Create) -> Result<Vec<Resource>, CloudError> {
        if let Ok(mut cloud) = self.0.lock()
            && !cloud.recorded.contains(&request.mark.token)
        {
            cloud
                .violations
                .push(format!("a create was sent before it was on disk: {:?}", request.mark));
        }
        let request = request.clone();
        self.call(&format!("create {}", request.part.kind), move |cloud| cloud.create(&request))
            .await
    }

    async fn update(
        &self,
        _kind: &str,
        resource: &Resource,
        changes: &Changes,
    ) -> Result<Resource, CloudError> {
        let (resource, changes) = (resource.clone(), changes.clone());
        self.call(&format!("adjust {}", resource.id), move |cloud| {
            cloud.update(&resource, &changes)
        })
        .await
    }

    async fn delete(&self, kind: &str, resources: &[Resource]) -> Result<(), CloudError> {
        let ids: Vec<_> = resources.iter().map(|resource| resource.id.clone()).collect();
        self.call(&format!("delete {kind}"), move |cloud| cloud.delete(&ids)).await
    }

    fn extensions(&self) -> Extensions<'_> {
        Extensions {
            power: Some(self),
            market: Some(self),
            fabrics: self.0.lock().unwrap().has_fabrics.then_some(self),
            access: Some(self),
            ..Extensions::default()
        }
    }
}

#[async_trait]
impl PowerControl for SimDriver {
    async fn set_power(&self, machine: &Resource, power: Power) -> Result<(), CloudError> {
        let id = machine.id.clone();
        self.call(&format!("power {power:?}"), move |cloud| cloud.set_power(&id, power)).await
    }
}

/// A `setup` of `fail` fails, `fail once` only on the first node, and `hang` never ends.
/// A `start` of `fail` passes the probe, and keeps failing.
#[async_trait]
impl Access for SimDriver {
    async fn probe(&self, Host { machine, .. }: &Host, _: &Ready) -> Probe {
        sleep(Duration::from_secs(1)).await;
        let cloud = self.0.lock().unwrap();
        let Some(item) = cloud.get(&machine.id).filter(|it| it.resource.status != Status::Stopped)
        else {
            return Probe::NotYet("no route".to_owned());
        };
        let is_first =
            item.made_by.as_ref().and_then(|mark| mark.index) == Some(0) && machine.member == 0;
        match item.setup.as_deref() {
            Some("fail") => Probe::Failed("setup exited with 1".to_owned()),
            Some("fail once") if is_first => Probe::Failed("setup exited with 1".to_owned()),
            Some("hang") => Probe::NotYet("setup is still running".to_owned()),
            _ => match &item.health {
                Health::Healthy => Probe::Passed,
                Health::AwaitsUpdate => Probe::AwaitsSecrets,
                Health::Failing(why) | Health::Unreachable(why) => Probe::NotYet(why.clone()),
            },
        }
    }

    /// A machine's `health` is its answer, and one that cannot be reached gives none for long.
    async fn health(&self, host: &Host, check: &Ready) -> HealthReport {
        let health_of = |it: &SimResource| match it.start.as_deref() {
            Some("fail") => Health::Failing("`start` keeps failing".to_owned()),
            _ => it.health.clone(),
        };
        let health = self.0.lock().unwrap().get(&host.machine.id).map(health_of);
        HealthReport::from(match (self.probe(host, check).await, health) {
            (_, Some(silence @ Health::Unreachable(_))) => {
                (sleep(Duration::from_secs(15)).await, silence).1
            }
            (Probe::NotYet(why) | Probe::Failed(why), _) => Health::Failing(why),
            (_, health) => health.unwrap_or(Health::Healthy),
        })
    }

    fn can_update(&self, pool: &Pool) -> bool {
        pool.ready != Ready::Running
    }

    async fn update(&self, host: &Host, update: &Update) -> Result<(), CloudError> {
        let (id, update) = (host.machine.id.clone(), update.clone());
        let deliver = move |cloud: &mut SimCloud| {
            let is_reachable = |it: &&SimResource| {
                it.resource.status == Status::Active && !matches!(it.health, Health::Unreachable(_))
            };
            cloud
                .get(&id)
                .filter(is_reachable)
                .ok_or(CloudError::new(ErrorKind::Unreachable, "no route"))?;
            let machine = cloud.edit(&id);
            let scripts = (update.boot.setup, update.boot.start);
            if update.restarts || (&machine.setup, &machine.start) != (&scripts.0, &scripts.1) {
                machine.health = Health::Healthy;
            }
            (machine.setup, machine.start) = scripts;
            machine.updates += 1;
            Ok(())
        };
        self.call("update", deliver).await
    }

    /// Remuda logs in from 192.0.2.1.
    async fn set_firewall(
        &self,
        host: &Host,
        firewall: &Firewall,
    ) -> Result<FirewallOutcome, CloudError> {
        let (id, firewall) = (host.machine.id.clone(), firewall.clone());
        let deliver = move |cloud: &mut SimCloud| {
            let machine = cloud.get(&id).filter(|it| it.resource.status == Status::Active);
            machine.ok_or(CloudError::new(ErrorKind::Unreachable, "no route"))?;
            if !firewall.admits_ssh_from([192, 0, 2, 1].into()) {
                return Err(CloudError::new(ErrorKind::Invalid, "it would lock Remuda out"));
            }
            cloud.edit(&id).firewall = Some(firewall);
            Ok(FirewallOutcome::Applied)
        };
        self.call("set firewall", deliver).await
    }

    fn command(&self, _: &Host, _: &[String]) -> Result<Command, CloudError> {
        Err(CloudError::new(ErrorKind::Invalid, "a simulated machine runs nothing"))
    }

    async fn gpus_idle_for(&self, host: &Host) -> Result<Option<Duration>, CloudError> {
        Ok(self.0.lock().unwrap().get(&host.machine.id).and_then(|machine| machine.idle_for))
    }

    async fn logs(&self, _: &Host, _: LogRange, _: &mut dyn LogSink) -> Result<(), CloudError> {
        Ok(())
    }
}
