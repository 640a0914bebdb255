//! Gives queued tasks their nodes: in each pool, first come, first served. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};

use remuda_core::Timestamp;
use remuda_core::spec::{Digest, Problem};
use remuda_engine::Machine;

use super::Queue;
use super::model::{Attempt, End, Job, Rank, Results};
use super::nodes::{Nodes, is_ending};

/// How many ranks with `gpus: 0` share a node. Each is followed in a session of its own.
const MOST_WITHOUT_GPUS: usize = 8;

/// What a dispatcher has found out for placing.
#[derive(Default)]
pub struct Known {
    /// How many GPUs each machine has.
    pub gpus: BTreeMap<String, u32>,
    /// Whether one snapshot [extends](crate::workdir::Snapshots::extends) another.
    pub extends: BTreeMap<(Digest, Digest), bool>,
    /// The machines that their clouds are about to take.
    pub doomed: BTreeSet<String>,
}

/// What placing has to know, and does not.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Question {
    Gpus(String),
    Extends(Digest, Digest),
}

/// A rank that has a machine.
struct Tenant {
    job: i64,
    gpus: Option<Vec<u32>>,
    snapshot: Option<Digest>,
    has_started: bool,
}

struct Placer<'a> {
    nodes: &'a Nodes,
    known: &'a Known,
    now: Timestamp,
    tenants: BTreeMap<String, Vec<Tenant>>,
    /// The jobs whose outputs are still on a machine, with their paths.
    unsaved: Vec<(String, i64, Vec<String>)>,
    questions: BTreeSet<Question>,
}

/// Places what fits, says why the rest waits, and fails the jobs that can never fit.
pub fn place(
    queue: &mut Queue,
    nodes: &Nodes,
    known: &Known,
    now: Timestamp,
    mut nonce: impl FnMut() -> u32,
) -> BTreeSet<Question> {
    let (tenants, unsaved, questions) = Default::default();
    let mut placer = Placer { nodes, known, now, tenants, unsaved, questions };
    for job in queue.jobs() {
        job.current().for_each(|(_, attempt)| placer.add(job, attempt));
        placer
            .unsaved
            .extend(job.unsaved().map(|it| (it.machine.clone(), job.id, job.spec.outputs.clone())));
    }
    let mut first_in_line = BTreeMap::<String, i64>::new();
    for id in queue.ids() {
        let (pool, mut waiting) = (queue.job(id).pool().to_owned(), None);
        let members = nodes.members(&pool);
        while let Some(index) = { queue.job(id).queued().next() } {
            let job = queue.job(id);
            if let Some(why) = placer.never_fits(job, &members) {
                queue.edit(id).abort = Some(End::failed(why, now));
                break;
            }
            let ranks = match first_in_line.get(&pool) {
                Some(other) => Err(format!("job {other} is ahead of it")),
                None => placer.ranks_for(job, index, &members),
            };
            let ranks = match ranks {
                Ok(ranks) => ranks,
                Err(why) => {
                    first_in_line.entry(pool).or_insert(id);
                    waiting = Some(why);
                    break;
                }
            };
            let attempt = Attempt {
                nonce: nonce(),
                ranks,
                started_at: None,
                cause: None,
                stop: None,
                is_over: false,
            };
            placer.add(job, &attempt);
            let mut task = job.tasks.get(&index).cloned().unwrap_or_default();
            task.attempts.push(attempt);
            queue.set_task(id, index, task);
        }
        if queue.job(id).waiting != waiting {
            queue.edit(id).waiting = waiting;
        }
    }
    let is_short =
        |pool: &String| nodes.slots.get(pool).is_some_and(|it| nodes.members(pool).len() < *it);
    queue.head.is_short = first_in_line.keys().any(is_short);
    placer.questions
}

impl Placer<'_> {
    fn add(&mut self, job: &Job, attempt: &Attempt) {
        for Rank { machine, gpus, .. } in &attempt.ranks {
            let has_started = attempt.started_at.is_some();
            let tenant =
                Tenant { job: job.id, gpus: gpus.clone(), snapshot: job.snapshot, has_started };
            self.tenants.entry(machine.clone()).or_default().push(tenant);
        }
    }

    fn never_fits(&self, job: &Job, members: &[&Machine]) -> Option<String> {
        let (name, fleet) = (job.pool(), &self.nodes.fleet);
        let fits = fleet.pool_of(&job.spec).and_then(|(_, pool)| {
            job.spec.check_fit(name, pool)?;
            let counts = members.iter().map(|it| self.known.gpus.get(&it.id).copied());
            let mut counts = counts.collect::<Option<Vec<_>>>().filter(|it| it.len() == pool.count as usize).unwrap_or_default();
            counts.sort_unstable();
            job.spec.check_gpus(name, counts.iter().rev().nth(job.nodes() - 1).copied())?;
            let mut taken = members.iter().filter_map(|it| Some((&it.slot, self.unsaved_on(it, job)?)));
            match taken.nth((pool.count as usize).saturating_sub(job.nodes())) {
                Some((node, other)) => Err(Problem::new(format!(
                    "it would write over the outputs of job {other} on {node}, which could not be saved; \
                     run `remuda job fetch {other} DIR` first"
                ))),
                None => Ok(()),
            }
        });
        fits.err().map(|problem| problem.message)
    }

    /// The job whose only copy of an output this job would write over on a machine.
    fn unsaved_on(&self, machine: &Machine, job: &Job) -> Option<i64> {
        let overlaps = |outputs: &[String]| outputs.iter().any(|it| job.spec.outputs.contains(it));
        let mut others =
            self.unsaved.iter().filter(|(at, other, _)| *at == machine.id && *other != job.id);
        others.find(|(.., outputs)| overlaps(outputs)).map(|(_, other, _)| *other)
    }

    /// The ranks of a task's next attempt, or why it has to wait.
    fn ranks_for(
        &mut self,
        job: &Job,
        index: u32,
        members: &[&Machine],
    ) -> Result<Vec<Rank>, String> {
        let (mut free, mut obstacle) = (Vec::new(), None);
        for machine in members {
            match self.room_on(machine, job) {
                Ok(gpus) => free.push((*machine, gpus)),
                Err(why) => {
                    obstacle = obstacle.or(why.map(|why| format!("{} {why}", machine.slot)))
                }
            }
        }
        let count = self.nodes.fleet.pools.get(job.pool()).map_or(0, |pool| pool.count as usize);
        let lack = match (obstacle, members.len()) {
            (Some(obstacle), _) => obstacle,
            (None, has) if has < count => {
                format!("pool `{}` has {has} of its {count} nodes", job.pool())
            }
            (None, _) => "it waits for a free node".to_owned(),
        };
        // Jobs with GPUs are packed, to leave whole nodes free. Those without are spread.
        free.sort_by_key(|(machine, _)| {
            let tenants = self.tenants.get(&machine.id).map_or(0, Vec::len) as i64;
            if job.spec.gpus == Some(0) { tenants } else { -tenants }
        });
        let mut chosen = Vec::from_iter((0..job.nodes()).map(|_| None));
        // A rank goes back to its node, which has its checkpoint, or whose volume has.
        let last = job.tasks.get(&index).and_then(|task| task.attempts.last());
        let has_volumes =
            self.nodes.fleet.pools.get(job.pool()).is_some_and(|it| !it.volumes.is_empty());
        for (place, rank) in chosen.iter_mut().zip(last.iter().flat_map(|it| &it.ranks)) {
            *place = free
                .iter()
                .position(|(it, _)| it.slot.to_string() == rank.node)
                .map(|it| free.remove(it));
            let is_wanted = (0..count).any(|it| rank.node == format!("{}-{it}", job.pool()));
            if place.is_none() && has_volumes && is_wanted {
                return Err(lack);
            }
        }
        let mut free = free.into_iter();
        let chosen: Option<Vec<_>> =
            chosen.into_iter().map(|it| it.or_else(|| free.next())).collect();
        let chosen = chosen.ok_or(lack)?;
        let is_on_one_cloud = chosen.iter().all(|(it, _)| it.cloud == chosen[0].0.cloud);
        Ok(chosen
            .into_iter()
            .map(|(machine, gpus)| self.rank(machine, gpus, is_on_one_cloud))
            .collect())
    }

    /// The GPUs that a job would get on a machine. An error says why it gets none, unless the machine
    /// is merely in use.
    fn room_on(
        &mut self,
        machine: &Machine,
        job: &Job,
    ) -> Result<Option<Vec<u32>>, Option<String>> {
        let obstacle = match machine.obstacle {
            Some(obstacle) => Some(obstacle),
            None if self.known.doomed.contains(&machine.id) => {
                Some("is being taken back by its cloud")
            }
            None if is_ending(machine, self.now) => Some("is about to reach its end in its cloud"),
            None => self.unsaved_on(machine, job).map(|_| "holds outputs that could not be saved"),
        };
        obstacle.map_or(Ok(()), |it| Err(Some(it.to_owned())))?;
        let tenants = self.tenants.get(&machine.id).map_or(&[][..], Vec::as_slice);
        let Some(wanted) = job.spec.gpus else {
            return if tenants.is_empty() { Ok(None) } else { Err(None) };
        };
        let all = match self.known.gpus.get(&machine.id) {
            _ if wanted == 0 => 0,
            Some(all) => *all,
            None => {
                self.questions.insert(Question::Gpus(machine.id.clone()));
                return Err(Some("has yet to say how many GPUs it has".to_owned()));
            }
        };
        let taken: Vec<_> =
            tenants.iter().map(|it| it.gpus.as_ref()).collect::<Option<_>>().ok_or(None)?;
        let free = (0..all).filter(|gpu| !taken.iter().any(|it| it.contains(gpu)));
        let free: Vec<_> = free.take(wanted as usize).collect();
        let is_crowded =
            wanted == 0 && taken.iter().filter(|it| it.is_empty()).count() >= MOST_WITHOUT_GPUS;
        if free.len() < wanted as usize || is_crowded {
            return Err(None);
        }
        // Jobs that share a node share its working folder, so one must not change the other's code.
        for tenant in tenants {
            let Some(pair) = job.snapshot.zip(tenant.snapshot).filter(|(new, old)| new != old)
            else {
                continue;
            };
            match self.known.extends.get(&pair) {
                Some(true) if tenant.has_started => {}
                Some(true) => return Err(None),
                Some(false) => {
                    return Err(Some(format!(
                        "runs job {}, whose `workdir` has other code",
                        tenant.job
                    )));
                }
                None => {
                    self.questions.insert(Question::Extends(pair.0, pair.1));
                    return Err(None);
                }
            }
        }
        Ok(Some(free))
    }

    fn rank(&self, machine: &Machine, gpus: Option<Vec<u32>>, is_on_one_cloud: bool) -> Rank {
        let addresses = machine
            .link
            .as_ref()
            .map(|it| (it.host.machine.private_ip.clone(), it.host.machine.public_ip.clone()));
        let (private, public) = addresses.unwrap_or_default();
        let all = self.known.gpus.get(&machine.id).map_or(1, |all| 1.max(*all));
        Rank {
            node: machine.slot.to_string(),
            machine: machine.id.clone(),
            address: if is_on_one_cloud { private.or(public) } else { public.or(private) }
                .unwrap_or_default(),
            hourly_price: (machine.hourly_price)
                .map(|price| gpus.as_ref().map_or(price, |it| (price * it.len()).shared_by(all))),
            gpus,
            ended_at: None,
            exit_code: None,
            results: Results::Pending,
        }
    }
}
