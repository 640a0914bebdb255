//! The `jobs` of a fleet file, and their checks. As in `model`, they are stored and documented.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::mentions::mentions;
use super::validate::{check_name, check_not_template, each};
use super::validate_boot::{check_variable, require};
use super::{Addresses, Fleet, MaybeSecret, Pool, Problem, Slot};
use crate::units::HumanDuration;

/// Linux passes no longer argument or variable to a program.
const LONGEST_VALUE: usize = 128 * 1024 - 512;

/// Work that runs to its end on a pool's nodes, when it is submitted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Job {
    /// The pool that it runs on. It may be left out if there is only one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    /// On how many nodes it runs at once. Default: the whole pool, or 1 for each task of an array.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nodes: Option<u32>,
    /// How many GPUs it has on each node. Jobs that fit share a node. Default: the whole node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpus: Option<u32>,
    /// The script that each of its nodes runs, in the working folder.
    pub run: String,
    /// Variables for `run`, over those of the pool.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, MaybeSecret>,
    /// How often it starts again after a lost node. Its own failure is not retried. Default: 3.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retries: Option<u32>,
    /// How long one attempt may run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<HumanDuration>,
    /// Files and folders that are saved when it ends, however it ends.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<String>,
}

impl Job {
    /// Checks what does not depend on the pool or on `run`. A problem is relative to the job.
    pub fn check_settings(&self) -> Result<(), Problem> {
        let at = |key: &'static str| move |problem: Problem| problem.under(key);
        require(self.nodes != Some(0), "a job needs a node", "write 1 or more")
            .map_err(at("nodes"))?;
        let has_time = self.timeout.is_none_or(|it| !it.duration().is_zero());
        require(has_time, "no job can run in no time", "write a duration such as `6h`")
            .map_err(at("timeout"))?;
        for (name, value) in &self.env {
            let checked = check_variable(name).and_then(|()| match value {
                MaybeSecret::Text(text) => check_value(text),
                // Whoever moves the queue on later may not have the secret.
                MaybeSecret::Secret(_) => Err(Problem::new("a job cannot have secrets of its own")
                    .hint("move it to the pool's `env`, which the job gets too")),
            });
            checked.map_err(|problem| problem.within("env", name))?;
        }
        each("outputs", &self.outputs, |path| {
            let is_path = !path.is_empty()
                && !path.starts_with('~')
                && !path.trim_matches('/').is_empty()
                && path.split('/').all(|part| part != "..");
            let hint = "start in the working folder or at `/`, and leave out `~` and `..`";
            require(is_path, "not a usable path", hint)?;
            check_value(path).and_then(|()| check_not_template(path))
        })
    }

    /// Refuses a job that no size of `pool` up to `count` could run.
    pub fn check_fit(&self, name: &str, pool: &Pool) -> Result<(), Problem> {
        let (nodes, count) = (self.nodes.unwrap_or(1), pool.count);
        if nodes > count {
            let message =
                format!("the job needs {nodes} of pool `{name}`'s nodes, and it has {count}");
            return Err(
                Problem::at("nodes", message).hint("ask for fewer, or raise the pool's `count`")
            );
        }
        self.check_gpus(name, pool.gpu.as_ref().and_then(|gpu| gpu.most()))
    }

    /// Refuses a job that needs more GPUs than `most`, if that is known.
    pub fn check_gpus(&self, pool: &str, most: Option<u32>) -> Result<(), Problem> {
        let Some((gpus, most)) = self.gpus.zip(most).filter(|(gpus, most)| gpus > most) else {
            return Ok(());
        };
        let message = format!(
            "the job needs {gpus} of a node's GPUs, and those of pool `{pool}` have {most}"
        );
        Err(Problem::at("gpus", message).hint("ask for fewer, or use a pool with larger machines"))
    }
}

/// Checks a word of a job's command, or the value of one of its variables.
pub fn check_value(text: &str) -> Result<(), Problem> {
    require(!text.contains('\0'), "cannot hold a NUL character", "write other data in base64")?;
    require(text.len() <= LONGEST_VALUE, "is over the limit of 127 KiB", "put it in a file")
}

impl Fleet {
    pub(super) fn check_jobs(&self) -> Result<(), Problem> {
        self.jobs.iter().try_for_each(|(name, job)| {
            let checked = check_name(name).and_then(|()| {
                require(!job.run.trim().is_empty(), "cannot be empty", "write the job's command")
                    .map_err(|problem| problem.under("run"))?;
                self.filled_job(job)?.check_settings()
            });
            checked.map_err(|problem| problem.within("jobs", name))
        })
    }

    /// Refuses a file whose jobs could never run. A stored fleet may be scaled below its jobs.
    pub(crate) fn check_jobs_fit(&self) -> Result<(), Problem> {
        self.jobs.iter().try_for_each(|(name, job)| {
            let checked = self.pool_of(job).and_then(|(pool_name, pool)| match pool.count {
                0 => Ok(()),
                _ => job.check_fit(pool_name, pool),
            });
            checked.map_err(|problem| problem.within("jobs", name))
        })
    }

    /// The pool that a job runs on. A problem is relative to the job.
    pub fn pool_of(&self, job: &Job) -> Result<(&str, &Pool), Problem> {
        let names = || self.pools.keys().map(String::as_str);
        let found = match &job.pool {
            Some(name) => (self.pools.get_key_value(name))
                .ok_or_else(|| Problem::unknown("pool", name, names()).under("pool")),
            None => {
                self.pools.first_key_value().filter(|_| self.pools.len() == 1).ok_or_else(|| {
                    Problem::new("the fleet has several pools, and the job names none").hint(
                        format!("give its `pool`: {}", names().collect::<Vec<_>>().join(", ")),
                    )
                })
            }
        };
        found.map(|(name, pool)| (name.as_str(), &**pool))
    }

    /// A job with the templates of its `run` and `env` filled in. A problem is relative to the job.
    pub fn filled_job(&self, job: &Job) -> Result<Job, Problem> {
        let texts = job.env.iter().filter_map(|(name, value)| match value {
            MaybeSecret::Text(text) => Some((Some(name), text)),
            MaybeSecret::Secret(_) => None,
        });
        for (variable, text) in texts.chain([(None, &job.run)]) {
            if let Some(it) = mentions(text).iter().find(|it| matches!(it.root, "node" | "pools")) {
                let problem = Problem::new(format!("a job's templates cannot read `{}`", it.root))
                    .hint(
                        "use $REMUDA_RANK, $REMUDA_NODE or $REMUDA_NODE_IPS, or the pool's `env`",
                    );
                return Err(match variable {
                    Some(name) => problem.within("env", name),
                    None => problem.under("run"),
                });
            }
        }
        let (name, pool) = self.pool_of(job)?;
        let (setup, env) = (Some(job.run.clone()), job.env.clone());
        let as_pool = Pool { count: pool.count, setup, env, ..Pool::bare() };
        let boot = self.boot(&Slot::new(name, 0), &as_pool, &Addresses::new());
        let boot = boot.map_err(|mut problem| {
            problem
                .path
                .iter_mut()
                .take(1)
                .filter(|it| **it == "setup".into())
                .for_each(|it| *it = "run".into());
            problem
        })?;
        Ok(Job { run: boot.setup.unwrap_or_default(), env: boot.env, ..job.clone() })
    }
}
