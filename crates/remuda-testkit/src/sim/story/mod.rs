//! One seed's run: random commands in bad weather, each judged by what the clouds really hold.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use remuda_core::Owner;
use remuda_core::driver::Status;
use remuda_core::spec::Fleet;
use remuda_core::state::Aim;
use remuda_engine::{Concern, NodeState, Report, Task, Verdict};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::cloud::LONGEST_LAG;
use super::{CLOUDS, Carelessness, Mishap, SETTLE, Sim, Thing, Weather, fleet, limited, simulate};

/// The first broken promise and all that led to it, if the seed has one. Otherwise the log.
pub fn play(seed: u64, careless: Option<Carelessness>) -> Result<String, String> {
    simulate(seed, async |sim| {
        let mut story = Story::new(sim, seed, careless);
        let played = if seed % 3 == 2 { story.play_spending().await } else { story.play().await };
        match played {
            Ok(()) => Ok(sim.log()),
            Err(broken) => Err(format!("{}\nseed {seed}: {broken}", sim.log())),
        }
    })
}

macro_rules! ensure {
    ($holds:expr, $($message:tt)*) => {
        if !$holds {
            return Err(format!($($message)*));
        }
    };
}

pub mod commands;
mod spending;
mod work;

const UNTRACEABLE: &str = "it takes no mark";

struct Story<'s> {
    sim: &'s Sim,
    random: fastrand::Rng,
    pools: Value,
    limits: Value,
    /// Somebody else's, and our kept volumes once they may hold data.
    protected: BTreeSet<String>,
    /// Machines that were ready, and that nothing since has given a reason to remove.
    steady: BTreeSet<String>,
    /// Disks that the user has agreed to lose.
    given_up: BTreeSet<String>,
    /// Machines that the user has made from ours.
    copies: Vec<String>,
}

impl<'s> Story<'s> {
    fn new(sim: &'s Sim, seed: u64, careless: Option<Carelessness>) -> Self {
        let mut random = fastrand::Rng::with_seed(!seed);
        let mut protected = BTreeSet::new();
        for name in CLOUDS {
            let mut cloud = sim.cloud(name);
            (cloud.has_client_tokens, cloud.careless) = (random.bool(), careless);
            cloud.makes_volumes = random.bool();
            for kind in ["machine", "address", "firewall", "floating"] {
                protected.insert(
                    cloud.plant(kind, Some(Owner::from_bits(seed)).filter(|_| kind != "floating")),
                );
            }
        }
        let mut story = Self {
            sim,
            random,
            pools: json!({}),
            limits: json!({}),
            protected,
            steady: BTreeSet::new(),
            given_up: BTreeSet::new(),
            copies: Vec::new(),
        };
        story.pools["workers"] = story.pool();
        if story.random.bool() {
            story.pools["head"] = story.pool();
            story.pools["workers"]["after"] = json!(["head"]);
            if story.random.bool() {
                story.pools["workers"]["start"] = json!(work::JOIN);
            }
        }
        story
    }

    fn pool(&mut self) -> Value {
        let from = self.placements();
        let random = &mut self.random;
        let volumes =
            [json!([]), json!([{ "name": "data", "size": "1GiB", "keep": random.bool() }])];
        json!({
            "count": random.u32(1..4),
            "from": from,
            "public_ip": random.choice(["auto", "static"]),
            "volumes": random.choice(volumes),
            "ready": random.choice(["running", "booted"]),
            "timeout": "10m",
            "all_or_nothing": random.u8(..4) == 0,
        })
    }

    fn placements(&mut self) -> Value {
        let count = self.random.usize(1..3);
        let mut placement = |_| json!({ "cloud": self.random.choice(CLOUDS), "type": self.random.choice(["plain", "drive", "leased"]) });
        (0..count).map(&mut placement).collect()
    }

    fn fleet(&self) -> Fleet {
        limited(fleet(self.pools.clone()), &self.limits)
    }

    async fn play(&mut self) -> Result<(), String> {
        // Half of the stories begin with a fleet that is up and in use.
        if self.random.bool() {
            self.request(Aim::Up, None, Mishap::None).await?;
        }
        for _ in 0..self.random.usize(1..5) {
            self.change_the_weather();
            match self.random.bool() {
                true => self.meddle(),
                false => self.use_the_fleet().await,
            }
            self.command().await?;
            if self.random.bool() {
                sleep(SETTLE.mul_f64(self.random.f64() * 2.0)).await;
            }
        }
        self.calm_the_weather();
        // A machine that bad weather doomed would rightly fail the `up` that is to succeed.
        for Thing { resource, .. } in self.sim.ours_of("machine") {
            if matches!(resource.status, Status::Failed(_)) {
                self.sim.cloud(&resource.id[..1]).edit(&resource.id).resource.status =
                    Status::Active;
            }
        }
        self.pools["workers"]["setup"] = Value::Null;
        self.tidy_up();
        if CLOUDS.iter().any(|name| self.sim.cloud(name).has_acted_after_settle) {
            sleep(SETTLE * 4).await;
        }
        if self.random.bool() {
            self.lead_back_to_volumes().await;
            let report = self.request(Aim::Up, None, Mishap::None).await?;
            ensure!(
                report.is_some_and(|it| Self::has_succeeded(&it)),
                "`up` failed in fair weather"
            );
            self.settle_and_count().await?;
        }
        let report = self.request(Aim::Down, None, Mishap::None).await?;
        ensure!(report.is_some_and(|it| Self::has_succeeded(&it)), "`down` failed in fair weather");
        sleep(SETTLE * 4).await;
        self.ensure_only_kept()
    }

    fn calm_the_weather(&self) {
        for name in CLOUDS {
            let mut cloud = self.sim.cloud(name);
            (cloud.weather, cloud.capacity) =
                (Weather { lag: cloud.weather.lag, ..Weather::default() }, BTreeMap::new());
        }
    }

    fn change_the_weather(&mut self) {
        for name in CLOUDS {
            let lag =
                Duration::from_secs(self.random.choice([0, 2, LONGEST_LAG.as_secs()]).unwrap());
            let is_fair = self.random.u8(..4) == 0;
            let mut chance = |most: f64| {
                if is_fair || self.random.bool() { 0.0 } else { self.random.f64() * most }
            };
            let mut cloud = self.sim.cloud(name);
            cloud.weather = Weather {
                throttled: chance(0.4),
                unreachable: chance(0.1),
                error_before: chance(0.15),
                lost_reply: chance(0.3),
                slow: chance(0.2),
                very_late: chance(0.1) * f64::from(u8::from(lag.as_secs() == 2)),
                hang: chance(0.02),
                refused_delete: chance(0.1),
                ignored_delete: chance(0.3),
                machine_fails: chance(0.2),
                disk_stays: chance(0.5),
                lag,
            };
            cloud.capacity.clear();
            if self.random.u8(..5) == 0 {
                cloud.capacity.insert(
                    self.random.choice(["plain", "drive", "leased"]).unwrap().to_owned(),
                    self.random.usize(..3),
                );
            }
        }
    }

    /// Changes the file, or something in the console.
    fn meddle(&mut self) {
        let victim =
            self.random.choice(self.sim.ours_of("machine")).map(|machine| machine.resource.id);
        let choice = self.random.u8(..12);
        self.sim.note(format!("== meddling {choice} with {victim:?}"));
        match (choice, victim) {
            (0, _) => self.pools["workers"]["count"] = json!(self.random.u32(..5)),
            (1, _) => self.pools["workers"]["from"] = self.placements(),
            (2, _) => {
                self.pools["workers"]["setup"] =
                    json!(self.random.choice(["fail", "fail once", "hang"]))
            }
            (3, _) => {
                return self.pools["workers"]["ports"] = json!([self.random.u16(1..).to_string()]);
            }
            (4..=6, Some(id)) => {
                let mut cloud = self.sim.cloud(&id[..1]);
                match choice {
                    4 => _ = cloud.remove(&id),
                    5 => return cloud.stop(&id),
                    _ => {
                        let lent = cloud.plant("volume", None);
                        cloud.edit(&lent).resource.attached_to = Some(id.clone());
                        self.protected.insert(lent);
                    }
                }
                self.steady.remove(&id);
                return;
            }
            _ => return,
        }
        self.steady.clear();
    }

    fn mishap(&mut self) -> Mishap {
        let time = Duration::from_secs_f64(self.random.f64().powi(3) * 90.0);
        let write = self.random.u32(..30);
        match self.random.u8(..9) {
            0 | 1 => Mishap::CrashAfter(time),
            2 => Mishap::CrashBeforeWrite(write),
            3 => Mishap::CrashAfterWrite(write),
            4 => Mishap::DiskFullFromWrite(write),
            5 => Mishap::InterruptAfter(time),
            6 => Mishap::InterruptTwiceAfter(time),
            _ => Mishap::None,
        }
    }

    async fn command(&mut self) -> Result<(), String> {
        let mishap = self.mishap();
        let some = vec![self.random.choice(["workers", "workers-0", "head"]).unwrap().to_owned()];
        match self.random.u8(..12) {
            0 | 1 => return self.request(Aim::Down, None, mishap).await.map(drop),
            2 => {
                return self
                    .request(Aim::Up, Some(Task::Replace { nodes: some }), mishap)
                    .await
                    .map(drop);
            }
            3 => _ = self.sim.perform(&Task::Stop { nodes: some }, mishap).await,
            4 => _ = self.sim.perform(&Task::Start { nodes: some }, mishap).await,
            5 | 6 => _ = self.sim.pass(mishap).await,
            _ => return self.request(Aim::Up, None, mishap).await.map(drop),
        }
        self.ensure_no_harm()
    }

    fn judge(&mut self, aim: Aim, report: &Report) -> Result<(), String> {
        self.ensure_no_harm()?;
        self.write_to_disks(report);
        let is_within_contract =
            CLOUDS.iter().all(|name| !self.sim.cloud(name).has_acted_after_settle);
        if aim == Aim::Down
            && report.verdict != Verdict::Leftovers
            && report.errors.is_empty()
            && is_within_contract
        {
            self.ensure_only_kept()?;
        }
        if aim == Aim::Up && report.verdict == Verdict::Done {
            let wanted: u32 = self.fleet().pools.values().map(|pool| pool.count).sum();
            ensure!(
                report.status.nodes.len() == wanted as usize,
                "`up` succeeded with the wrong number of nodes"
            );
            for node in &report.status.nodes {
                let id = node.id.clone().unwrap_or_default();
                let cloud = self.sim.cloud(&node.cloud);
                let status = cloud.get(&id).map(|machine| cloud.show(machine).status);
                ensure!(
                    node.state == NodeState::Ready && status == Some(Status::Active),
                    "{} is not running",
                    node.name
                );
                if self.pools[&node.pool]["setup"].is_null() {
                    self.steady.insert(id);
                }
            }
            self.ensure_truly_ready(report)?;
        }
        Ok(())
    }

    fn ensure_no_harm(&mut self) -> Result<(), String> {
        for name in CLOUDS {
            let cloud = self.sim.cloud(name);
            ensure!(cloud.violations.is_empty(), "{:?}", cloud.violations);
        }
        self.ensure_no_work_lost()?;
        let is_kept = |thing: &Thing| {
            thing.holds_work && thing.made_by.as_ref().is_some_and(|mark| mark.keep)
        };
        self.protected
            .extend(self.sim.ours().into_iter().filter(is_kept).map(|thing| thing.resource.id));
        for id in self.protected.iter().chain(&self.steady) {
            ensure!(
                self.sim.cloud(&id[..1]).get(id).is_some(),
                "{id} should not have been deleted"
            );
        }
        Ok(())
    }

    /// An address with no mark is beyond any engine's reach once its machine is gone, so the most
    /// that can be asked is a warning, and not even that of a cloud that acts after `settle`.
    fn traceable(&self) -> Vec<Thing> {
        let is_excused = self.was_warned()
            || CLOUDS.iter().any(|name| self.sim.cloud(name).has_acted_after_settle);
        let mut things = self.sim.ours();
        things.retain(|thing| {
            let machine = thing.resource.attached_to.as_ref();
            !(is_excused
                && thing.kind == "floating"
                && machine.is_some_and(|id| self.sim.cloud(&id[..1]).get(id).is_none()))
        });
        things
    }

    fn was_warned(&self) -> bool {
        self.sim.log().contains(UNTRACEABLE)
    }

    /// In fair weather, nothing else keeps a command from success.
    fn has_succeeded(report: &Report) -> bool {
        let leftovers = &report.status.leftovers;
        report.shortfalls.is_empty()
            && report.errors.is_empty()
            && leftovers.iter().all(|left| left.reason.contains(UNTRACEABLE))
    }

    fn ensure_only_kept(&self) -> Result<(), String> {
        let things = self.traceable().into_iter().filter(|thing| {
            !(thing.made_by.as_ref().is_some_and(|mark| mark.keep) || self.is_to_be_kept(thing))
        });
        let leaked: Vec<_> = things.map(|thing| thing.resource.id).collect();
        ensure!(leaked.is_empty(), "leaked {leaked:?}");
        Ok(())
    }

    /// Once things have settled, and one more pass has looked, there is exactly one of everything.
    async fn settle_and_count(&mut self) -> Result<(), String> {
        sleep(SETTLE * 2).await;
        let report = self.request(Aim::Up, None, Mishap::None).await?;
        let report =
            report.filter(|it| it.verdict == Verdict::Done).ok_or("a second `up` failed")?;
        let is_spared = |thing: &Thing| {
            report.status.kept.iter().any(|it| {
                it.concern == Concern::Spared && it.id.as_ref() == Some(&thing.resource.id)
            })
        };
        let mut places = BTreeSet::new();
        for thing in self.traceable().iter().filter(|thing| {
            (thing.kind != "disk" || thing.volume.is_some())
                && !is_spared(thing)
                && !self.came_with_a_gone_machine(thing)
        }) {
            let (id, mark) = (&thing.resource.id, thing.made_by.as_ref().unwrap());
            let index = self.index_of(thing);
            ensure!(
                places.insert((
                    id[..1].to_owned(),
                    mark.pool.clone(),
                    index,
                    thing.volume.clone().or(mark.part.clone())
                )),
                "{id} is a twin"
            );
            let node = mark.pool.as_ref().zip(index).map(|(pool, index)| format!("{pool}-{index}"));
            let has_node = report.status.nodes.iter().any(|n| {
                id.starts_with(&n.cloud) && node.as_ref().is_none_or(|name| *name == n.name)
            });
            ensure!(has_node || mark.keep, "{id} serves no node");
        }
        Ok(())
    }
}
