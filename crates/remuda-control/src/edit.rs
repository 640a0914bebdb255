//! The goal editor: how each request changes the stored goal.

use std::collections::BTreeMap;
use std::path::Path;

use remuda_core::Timestamp;
use remuda_core::driver::Lifetime;
use remuda_core::spec::{Cloud, Fleet, Problem};
use remuda_core::state::{Aim, Goal};
use remuda_core::store::Snapshot;
use remuda_core::units::HumanDuration;
use remuda_engine::Task;
use remuda_ledger::RunStatus;

use crate::jobs::FINISHED;
use crate::{Control, Error, Extension, OperationKind};

const ABANDONED: &str = "its `remuda run` ended without bringing it down";

/// A request about one fleet.
#[derive(Clone)]
pub struct Change {
    pub fleet: String,
    pub edit: Edit,
    /// The fleet's file, if it has been read. Its cloud settings override the stored ones.
    pub file: Option<Fleet>,
    pub keep: Keep,
    pub task: Option<Task>,
    pub delete_first: bool,
    pub wait_for_capacity: Option<HumanDuration>,
}

#[derive(Clone)]
pub enum Edit {
    /// `source` is the path of the fleet's file, from [`source_of`].
    Up {
        fleet: Box<Fleet>,
        source: Option<String>,
    },
    Scale {
        pool: String,
        count: u32,
    },
    Extend(Extension),
    RemoveNode(String),
    Down {
        include_kept: bool,
    },
    /// Bring the fleet down, provided that its `run` is still abandoned.
    EndAbandonedRun,
    /// Bring the fleet down for a job's `--down`, provided that its queue still has this version.
    EndWithJobs {
        queue: i64,
    },
    /// Leave the nodes as they are and add these clouds, for an adoption or a standalone lease.
    Hold(BTreeMap<String, Cloud>),
    /// Add these clouds and leave the aim as it is, so that orphans on them can be deleted.
    AddClouds(BTreeMap<String, Cloud>),
    /// Leave the goal as it is, and only run the change's task.
    Nothing,
}

/// Volumes to mark `keep` as part of a change, so that no `up` has to come first.
#[derive(Clone, Default)]
pub enum Keep {
    #[default]
    AsStored,
    /// Each is `POOL/VOLUME`.
    Named(Vec<String>),
    AsIn(Box<Fleet>),
}

impl Change {
    pub fn new(fleet: &str, edit: Edit) -> Self {
        let (file, keep, task, delete_first, wait_for_capacity) = Default::default();
        Self { fleet: fleet.to_owned(), edit, file, keep, task, delete_first, wait_for_capacity }
    }

    pub fn up(fleet: Fleet, source: Option<String>) -> Self {
        Self::new(&fleet.name.clone(), Edit::Up { fleet: Box::new(fleet), source })
    }

    pub fn down(fleet: &str) -> Self {
        Self::new(fleet, Edit::Down { include_kept: false })
    }

    pub fn task(fleet: &str, task: Task) -> Self {
        Self { task: Some(task), ..Self::new(fleet, Edit::Nothing) }
    }

    /// The kind of API operation that this is. `None` for a change that the API has no route for.
    pub fn kind(&self) -> Option<OperationKind> {
        Some(match (&self.edit, &self.task) {
            (Edit::Up { .. }, _) => OperationKind::Up,
            (Edit::Scale { .. }, _) => OperationKind::Scale,
            (Edit::Extend(_), _) => OperationKind::Extend,
            (Edit::RemoveNode(_), _) => OperationKind::RemoveNode,
            (Edit::Down { .. }, _) => OperationKind::Down,
            (Edit::Nothing, Some(Task::Stop { .. })) => OperationKind::Stop,
            (Edit::Nothing, Some(Task::Start { .. })) => OperationKind::Start,
            (Edit::Nothing, Some(Task::DeleteVolumes { .. })) => OperationKind::DeleteVolumes,
            _ => return None,
        })
    }
}

impl Control {
    /// The goal that results from `change` and the one in `stored`.
    pub(crate) async fn edit(&self, change: &Change, stored: &Snapshot) -> Result<Goal, Error> {
        let (name, file) = (change.fleet.as_str(), change.file.as_ref());
        let now = self.runtime.clock.now();
        let never_up = || file.map(|file| Goal::new(file.clone(), Aim::Down));
        let old = stored.goal_with(file).or_else(never_up);
        let or_bare = |old: Option<Goal>| old.unwrap_or(Goal::new(Fleet::named(name), Aim::Down));
        let known = |old: Option<Goal>| {
            old.ok_or_else(|| Error::Unknown(Problem::unknown("recorded fleet", name, [])))
        };
        let up = |old| {
            let old = known(old)?;
            if old.aim.is_down() {
                Err(Error::Conflict(is_down(name, old.ended_by)))
            } else {
                Ok(old)
            }
        };
        let mut goal = match &change.edit {
            Edit::Up { fleet, source } => Goal {
                until: lasting_extension(fleet, stored, now),
                // A fleet that is read from a pipe this time still remembers its file.
                source: source
                    .clone()
                    .or(old.filter(|it| !it.aim.is_down()).and_then(|it| it.source)),
                ..Goal::new(Fleet::clone(fleet), Aim::Up)
            },
            Edit::Scale { pool, count } => {
                let old = up(old)?;
                // To the engine this is an `up`, which would start a fleet past its limit afresh.
                if let Some(limit) = self.follow(name).await?.limit_reached() {
                    return Err(Error::Conflict(is_down(name, Some(limit))));
                }
                let mut goal = Goal { aim: Aim::Up, vacant: Default::default(), ..old };
                goal.fleet.scale(pool, *count)?;
                goal.until = lasting_extension(&goal.fleet, stored, now);
                goal
            }
            Edit::Extend(extension) => {
                let old = up(old)?;
                let end = self.follow(name).await?.status().expires_at;
                let until = extension.later_end(&old, end, now, &self.environment.time_zone());
                Goal { until: Some(until.map_err(Error::Conflict)?), ..old }
            }
            Edit::RemoveNode(node) => {
                let mut goal = up(old)?;
                if goal.aim != Aim::Up {
                    return Err(Error::Conflict(is_down(name, None)));
                }
                let mut slots = stored.state.nodes.keys().chain(&goal.vacant);
                let slot = slots.find(|slot| slot.to_string() == *node).cloned();
                let unknown = || Error::Unknown(Problem::unknown("node", node, []));
                goal.vacant.insert(slot.ok_or_else(unknown)?);
                goal
            }
            Edit::Down { include_kept } => {
                let Goal { fleet, source, ended_by, .. } = known(old)?;
                let aim = if *include_kept { Aim::Purge } else { Aim::Down };
                Goal { source, ended_by, ..Goal::new(fleet, aim) }
            }
            Edit::EndAbandonedRun => {
                let (old, overview) = (known(old)?, self.ledger.overview(Some(name)).await?);
                if old.aim.is_down()
                    || overview.iter().any(|it| it.run != Some(RunStatus::Abandoned))
                {
                    return known(stored.goal.clone());
                }
                Goal { aim: Aim::Down, ended_by: Some(ABANDONED.to_owned()), ..old }
            }
            Edit::EndWithJobs { .. } => {
                let Goal { fleet, source, .. } = known(old)?;
                Goal { source, ended_by: Some(FINISHED.to_owned()), ..Goal::new(fleet, Aim::Down) }
            }
            Edit::Hold(clouds) => {
                let Goal { fleet, source, .. } = or_bare(old);
                let mut fleet = file.cloned().unwrap_or(fleet);
                fleet.clouds.extend(clouds.clone());
                Goal { source, ..Goal::new(fleet, Aim::Hold) }
            }
            Edit::AddClouds(clouds) => {
                let mut goal = or_bare(old);
                goal.fleet.clouds.extend(clouds.clone());
                goal
            }
            Edit::Nothing if change.kind() == Some(OperationKind::DeleteVolumes) => known(old)?,
            Edit::Nothing => up(old)?,
        };
        change.keep.mark(&mut goal.fleet)?;
        Ok(goal)
    }
}

/// The end set by `extend`, which survives an `up` unless that changes the `ttl` or starts afresh.
fn lasting_extension(fleet: &Fleet, stored: &Snapshot, now: Timestamp) -> Option<Timestamp> {
    let is_same = |old: &&Goal| !old.aim.is_down() && old.fleet.ttl == fleet.ttl;
    let until = stored.goal.as_ref().filter(is_same)?.until?;
    let has_any = stored.state.records.values().any(|record| record.lifetime != Lifetime::Kept);
    (stored.state.term().is_some() && (has_any || until > now)).then_some(until)
}

impl Keep {
    fn mark(&self, fleet: &mut Fleet) -> Result<(), Problem> {
        let mut known = Vec::new();
        for (pool_name, pool) in &mut fleet.pools {
            for volume in &mut pool.volumes {
                let name = format!("{pool_name}/{}", volume.name);
                volume.keep |= match self {
                    Self::AsStored => false,
                    Self::Named(names) => names.contains(&name),
                    Self::AsIn(file) => file.pools.get(pool_name).is_some_and(|written| {
                        written.volumes.iter().any(|it| it.keep && it.name == volume.name)
                    }),
                };
                known.push(name);
            }
        }
        // A misspelt name is refused, or the volume that was meant would be erased.
        let Self::Named(names) = self else { return Ok(()) };
        match names.iter().find(|name| !known.contains(name)) {
            Some(name) => Err(Problem::unknown("volume", name, known.iter().map(String::as_str))),
            None => Ok(()),
        }
    }
}

/// The error for a change that needs the fleet to be up.
pub fn is_down(fleet: &str, ended_by: Option<String>) -> Problem {
    let why = ended_by.map(|reason| format!(": {reason}")).unwrap_or_default();
    Problem::new(format!("fleet `{fleet}` is not up{why}")).hint("bring it up with `remuda up`")
}

/// A fleet file's path as a goal stores it. `None` for input with no lasting path, such as a pipe.
pub fn source_of(file: &Path) -> Option<String> {
    let path = file.canonicalize().ok().filter(|path| path.is_file())?;
    Some(path.display().to_string())
}
