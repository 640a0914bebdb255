//! The user's work: what they do to a fleet that is up, and that none of it is lost unasked.

use remuda_core::driver::{Health, Status};
use remuda_core::state::Aim;
use remuda_engine::{Action, Disk, NodeState, Preview, Report, Task};
use serde_json::json;

use super::Scenario;
use crate::sim::{CLOUDS, Fault, FaultRates, SimResource};

/// A `start` that reads the head's address.
pub const JOIN: &str = "join {{ pools.head.private_ips[0] }}";

impl Scenario<'_> {
    /// Edits the file, or does something to a node, that is no reason to lose a disk.
    pub(super) async fn use_the_fleet(&mut self) {
        let intents = self.sim.state().await.intents;
        let machine = self.random.choice(self.sim.ours_of("machine"));
        let (choice, number) = (self.random.u8(..10), self.random.u32(..));
        self.sim.note(format!(
            "== using {choice} with {:?}",
            machine.as_ref().map(|it| &it.resource.id)
        ));
        let workers = &mut self.pools["workers"];
        let has_volume = !workers["volumes"][0].is_null();
        match (choice, machine) {
            (0 | 1, _) => {
                workers["setup"] = json!(format!("make {number}"));
                if workers["ready"] == "running" {
                    self.steady.clear();
                }
            }
            (2, _) if has_volume => workers["volumes"][0]["keep"] = json!(true),
            (3, _) if has_volume => {
                let size = workers["volumes"][0]["size"].as_u64().unwrap_or(1);
                workers["volumes"][0]["size"] = json!(size + 1);
            }
            (2..=4, _) => {
                let volume =
                    json!({ "name": format!("v{number}"), "size": 1, "keep": number % 2 == 0 });
                workers["volumes"].as_array_mut().unwrap().insert(0, volume);
            }
            (_, None) => {}
            (_, Some(SimResource { resource, made_by, .. })) => {
                let (id, mut cloud) = (&resource.id, self.sim.cloud(&resource.id[..1]));
                let intent = &intents[&made_by.unwrap().token];
                match choice {
                    5 | 6 => cloud.stop(id),
                    7 => {
                        cloud.edit(id).health = Health::Failing("`start` keeps failing".to_owned())
                    }
                    8 => cloud.edit(id).health = Health::Unreachable("no route".to_owned()),
                    _ if intent.doubt.or(intent.sending).is_none() => {
                        self.copies.push(cloud.copy(id))
                    }
                    _ => {}
                }
            }
        }
    }

    /// Undoes the user's changes that would rightly make a command fail.
    pub(super) fn tidy_up(&mut self) {
        for id in std::mem::take(&mut self.copies) {
            self.sim.cloud(&id[..1]).remove(&id);
        }
        for SimResource { resource, .. } in self.sim.ours_of("machine") {
            self.sim.cloud(&resource.id[..1]).edit(&resource.id).health = Health::Healthy;
        }
    }

    /// Volumes hold their nodes to a cloud, which an edit may have taken out of `from`.
    pub(super) async fn lead_back_to_volumes(&mut self) {
        if self.sim.plan(&self.fleet(), Aim::Up, None).await.is_err() {
            let from = self.pools["workers"]["from"].as_array_mut().unwrap();
            from.extend(CLOUDS.map(|cloud| json!({ "cloud": cloud, "type": "plain" })));
        }
        // Volumes on both clouds leave no one place for all the nodes.
        self.pools["workers"]["all_or_nothing"] = json!(false);
    }

    /// Reads the plan, agrees to it, and runs the command. `None` if it is refused, or crashes.
    pub(super) async fn request(
        &mut self,
        aim: Aim,
        task: Option<Task>,
        fault: Fault,
    ) -> Result<Option<Report>, String> {
        let calm = |name: &str| {
            let fault_rates = &mut self.sim.cloud(name).fault_rates;
            std::mem::replace(
                fault_rates,
                FaultRates { lag: fault_rates.lag, ..FaultRates::default() },
            )
        };
        let fault_rates = CLOUDS.map(calm);
        let plan = self.sim.plan(&self.fleet(), aim, task.as_ref()).await;
        CLOUDS
            .into_iter()
            .zip(fault_rates)
            .for_each(|(name, it)| self.sim.cloud(name).fault_rates = it);
        let Ok(plan) = plan.inspect_err(|why| self.sim.note(format!("== refused: {why}"))) else {
            return Ok(None);
        };
        self.agree_to(aim, &plan, task.is_some());
        let goal = remuda_core::state::Goal::new(self.fleet(), aim);
        let confirmed = |mut session: remuda_engine::Session| {
            task.iter().for_each(|task| session.set_task(task).unwrap());
            session.options_mut().confirmed = Some(plan.replaced().map(Into::into).collect());
            session
        };
        match self.sim.apply(goal, fault, confirmed).await {
            Some(report) => self.judge(aim, &report).map(|()| Some(report)),
            None => self.ensure_no_harm().map(|()| None),
        }
    }

    fn agree_to(&mut self, aim: Aim, plan: &Preview, replaces: bool) {
        let reads_head =
            self.pools["workers"]["start"] == JOIN && self.pools["workers"]["ready"] == "running";
        if aim.is_down() || replaces || reads_head {
            self.steady.clear();
        }
        self.give_up_surplus();
        let is_replaced = |disk: &&Disk| {
            plan.nodes
                .iter()
                .any(|it| it.action == Action::Replace && Some(&it.name) == disk.node.as_ref())
        };
        let named: Vec<_> = plan.erased.iter().filter(is_replaced).collect();
        self.sim.note(format!("== agreeing to {named:?}"));
        self.give_up(|scenario, item| {
            let name =
                item.volume.as_ref().map_or("boot disk".to_owned(), |it| format!("volume {it}"));
            let is_it = |disk: &&Disk| match &disk.id {
                Some(id) => *id == item.resource.id,
                None => disk.name == name && disk.node == scenario.node_of(item),
            };
            aim.is_down() || named.iter().any(is_it)
        });
    }

    /// A lower count gives up the disks of the nodes past it.
    pub(super) fn give_up_surplus(&mut self) {
        self.give_up(|scenario, disk| {
            let pool =
                disk.made_by.as_ref().and_then(|mark| mark.pool.as_deref()).unwrap_or_default();
            scenario.index_of(disk).map(u64::from) >= scenario.pools[pool]["count"].as_u64()
        });
    }

    pub(super) fn give_up(&mut self, is_meant: impl Fn(&Self, &SimResource) -> bool) {
        let disks =
            self.sim.ours().into_iter().filter(|it| it.holds_work && !self.is_to_be_kept(it));
        let meant: Vec<_> = disks.filter(|disk| is_meant(self, disk)).collect();
        self.given_up.extend(meant.into_iter().map(|disk| disk.resource.id));
    }

    pub(super) fn is_to_be_kept(&self, disk: &SimResource) -> bool {
        let pool = disk.made_by.as_ref().and_then(|mark| mark.pool.as_deref()).unwrap_or_default();
        let mut volumes = self.pools[pool]["volumes"].as_array().into_iter().flatten();
        volumes.any(|it| it["keep"] == true && it["name"].as_str() == disk.volume.as_deref())
    }

    pub(super) fn index_of(&self, item: &SimResource) -> Option<u32> {
        Some(item.made_by.as_ref()?.index? + item.member)
    }

    fn node_of(&self, item: &SimResource) -> Option<String> {
        Some(format!("{}-{}", item.made_by.as_ref()?.pool.as_ref()?, self.index_of(item)?))
    }

    /// Whether a disk was made with a machine that is gone. It goes with the last of that batch.
    pub(super) fn came_with_a_gone_machine(&self, disk: &SimResource) -> bool {
        let machine = disk.resource.attached_to.as_ref().filter(|_| disk.goes_with_machine);
        machine.is_some_and(|id| self.sim.cloud(&id[..1]).get(id).is_none())
    }

    /// The user writes to every node that they are told is ready.
    pub(super) fn write_to_disks(&self, report: &Report) {
        for node in report
            .status
            .nodes
            .iter()
            .filter(|node| node.state == NodeState::Ready && report.errors.is_empty())
        {
            let mut cloud = self.sim.cloud(&node.cloud);
            let disks = cloud.disks_of(node.id.as_deref().unwrap_or_default());
            let has_drive = disks.iter().any(|disk| disk.kind == "drive");
            let is_used = |it: &&SimResource| {
                it.made_by.is_some() && !(has_drive && it.kind == "disk" && it.volume.is_none())
            };
            disks
                .iter()
                .filter(is_used)
                .for_each(|disk| cloud.edit(&disk.resource.id).holds_work = true);
        }
    }

    /// Checks guarantee 8: no disk with work on it is erased unless the user agreed.
    pub(super) fn ensure_no_work_lost(&self) -> Result<(), String> {
        for name in CLOUDS {
            let cloud = self.sim.cloud(name);
            let lost: Vec<_> =
                cloud.erased.iter().filter(|id| !self.given_up.contains(*id)).collect();
            ensure!(lost.is_empty(), "the work on {lost:?} was erased unasked");
        }
        for id in &self.copies {
            ensure!(self.sim.cloud(&id[..1]).get(id).is_some(), "the copy {id} was deleted");
        }
        Ok(())
    }

    /// Checks guarantee 10 after a successful `up`: nodes reported ready really are.
    pub(super) fn ensure_truly_ready(&self, report: &Report) -> Result<(), String> {
        let head = report.status.nodes.iter().find(|node| node.name == "head-0");
        let head = head.and_then(|node| {
            self.sim.cloud(&node.cloud).get(node.id.as_ref()?)?.resource.private_ip.clone()
        });
        for node in &report.status.nodes {
            let (pool, name, id) =
                (&self.pools[&node.pool], &node.name, node.id.as_deref().unwrap_or_default());
            let cloud = self.sim.cloud(&node.cloud);
            let Some(machine) = cloud.get(id).filter(|it| it.resource.status == Status::Active)
            else {
                continue;
            };
            ensure!(
                pool["ready"] == "running" || machine.health == Health::Healthy,
                "{name} is called ready, and is {:?}",
                machine.health
            );
            ensure!(
                machine.setup.as_deref() == pool["setup"].as_str(),
                "{name} has an old `setup`"
            );
            let start =
                head.as_ref().filter(|_| pool["start"] == JOIN).map(|it| format!("join {it}"));
            ensure!(machine.start == start, "{name} has {:?} for {start:?}", machine.start);
            let disks = cloud.disks_of(id);
            for volume in pool["volumes"].as_array().into_iter().flatten() {
                let disk =
                    disks.iter().find(|disk| disk.volume.as_deref() == volume["name"].as_str());
                let size = disk.and_then(|disk| disk.resource.size).map(u64::from);
                ensure!(size >= volume["size"].as_u64().or(Some(1)), "{name} lacks {volume}");
                let is_kept =
                    disk.and_then(|disk| disk.resource.mark.as_ref()).is_some_and(|mark| mark.keep);
                ensure!(
                    is_kept || volume["keep"] != true,
                    "{volume} of {name} is not marked as kept"
                );
            }
        }
        Ok(())
    }
}
