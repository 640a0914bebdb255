//! A request for a job, and what it needs of its fleet.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use remuda_core::spec::{self, Digest, Fleet, MaybeSecret, Pool, Problem, checks};
use remuda_core::state::Aim;
use remuda_core::store::Snapshot;
use remuda_core::units::HumanDuration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MOST_TASKS: u64 = 10_000;

/// A job of the fleet file, or a command, with what is to differ from the file.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JobRequest {
    /// An entry of `jobs`. It may be left out with a `command`, or if there is only one.
    pub name: Option<String>,
    /// The program and its arguments, in place of the job's `run`.
    pub command: Vec<String>,
    pub pool: Option<String>,
    pub nodes: Option<u32>,
    pub gpus: Option<u32>,
    /// The indices of an array's tasks, such as `0-19` or `1,4,7-9`.
    #[schemars(with = "Option<String>")]
    pub array: Option<Array>,
    /// Further variables.
    pub env: BTreeMap<String, String>,
    pub retries: Option<u32>,
    pub timeout: Option<HumanDuration>,
    /// Further files and folders to save.
    pub outputs: Vec<String>,
    /// Bring the fleet down when its queue is empty and the results are saved.
    pub down: bool,
    /// The snapshot of the `workdir` to run in. Default: the one that the fleet came up with.
    pub snapshot: Option<Digest>,
}

impl JobRequest {
    /// The job's name, and its entry in `fleet` with the request's pool.
    fn written(&self, fleet: &Fleet) -> Result<(Option<String>, spec::Job), Problem> {
        let names = || fleet.jobs.keys().map(String::as_str);
        let named = match &self.name {
            Some(name) => Some(
                fleet
                    .jobs
                    .get_key_value(name)
                    .ok_or_else(|| Problem::unknown("job", name, names()))?,
            ),
            None if !self.command.is_empty() => None,
            None => {
                Some(fleet.jobs.first_key_value().filter(|_| fleet.jobs.len() == 1).ok_or_else(
                    || {
                        let or_name = (!fleet.jobs.is_empty()).then(|| {
                            format!(", or name a job: {}", Vec::from_iter(names()).join(", "))
                        });
                        Problem::new("there is nothing to run").hint(format!(
                            "give a command after `--`{}",
                            or_name.unwrap_or_default()
                        ))
                    },
                )?)
            }
        };
        let mut job = named.map(|(_, job)| job.clone()).unwrap_or_default();
        job.pool = self.pool.clone().or(job.pool);
        Ok((named.map(|(name, _)| name.clone()), job))
    }

    /// The job's name in `fleet`, and its checked settings, with its `pool` and its `nodes` set.
    pub fn resolve(&self, fleet: &Fleet) -> Result<(Option<String>, spec::Job), Problem> {
        let (name, job) = self.written(fleet)?;
        let (pool_name, pool) = fleet.pool_of(&job)?;
        let mut job = fleet.filled_job(&job)?;
        job.pool = Some(pool_name.to_owned());
        job.nodes = self.nodes.or(job.nodes).or(Some(if self.array.is_some() {
            1
        } else {
            pool.count.max(1)
        }));
        (job.gpus, job.retries, job.timeout) =
            (self.gpus.or(job.gpus), self.retries.or(job.retries), self.timeout.or(job.timeout));
        job.env.extend(
            self.env.iter().map(|(name, value)| (name.clone(), MaybeSecret::Text(value.clone()))),
        );
        job.outputs.extend(self.outputs.clone());
        self.command
            .iter()
            .try_for_each(|word| checks::check_value(word))
            .map_err(|it| it.under("command"))?;
        job.check_settings().and_then(|()| job.check_fit(pool_name, pool))?;
        Ok((name, job))
    }

    /// The fleet that the job is to run in, and whether that has to be brought up first.
    ///
    /// A `file` that differs from the fleet that is up is applied. But `scale` and `--var` last until
    /// the next `up`, and a pool that stays as it is does not run `setup` again for new code.
    pub fn fleet_for(
        &self,
        stored: &Snapshot,
        file: Option<Fleet>,
    ) -> Result<(Fleet, bool), Problem> {
        let goal = stored.goal_with(file.as_ref());
        let fleet = file.or(goal.as_ref().map(|goal| goal.fleet.clone()));
        let mut fleet = fleet.ok_or_else(|| Problem::new("there is no fleet to run the job in"))?;
        let Some(old) = goal.filter(|goal| goal.aim == Aim::Up).map(|goal| goal.fleet) else {
            return self.resolve(&fleet).map(|_| (fleet, true));
        };
        let running = |pool: &str| {
            let nodes = stored
                .state
                .nodes
                .iter()
                .filter(|(slot, _)| slot.pool == pool && slot.is_regular());
            nodes.filter(|(_, node)| node.ready_at.is_some() && node.power.is_none()).count()
        };
        fleet.keep_overrides_of(&old);
        let own_pool = fleet.pool_of(&self.written(&fleet)?.1)?.0.to_owned();
        let limits = |it: &Fleet| (it.ttl, it.budget, it.idle);
        let mut is_same = limits(&fleet) == limits(&old) && fleet.pools.keys().eq(old.pools.keys());
        for (name, stored) in &old.pools {
            let has_same_vars = fleet.vars_used_by(stored) == old.vars_used_by(stored);
            let Some(pool) = fleet.pools.get_mut(name) else { continue };
            // The job's own pool comes back if it was scaled to nothing.
            if stored.count > 0 || *name != own_pool {
                pool.count = stored.count;
            }
            let folder = |it: &Pool| it.workdir.as_ref().map(|workdir| workdir.folder.clone());
            let with_old_code = Pool { workdir: stored.workdir.clone(), ..Pool::clone(pool) };
            let is_unchanged =
                has_same_vars && folder(pool) == folder(stored) && with_old_code == **stored;
            if is_unchanged && running(name) > 0 {
                **pool = with_old_code;
            }
            is_same &= is_unchanged;
        }
        let has_nodes = running(&own_pool) >= self.resolve(&fleet)?.1.nodes.unwrap_or(1) as usize;
        Ok((fleet, !(is_same && has_nodes)))
    }
}

/// The indices of an array's tasks, in order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Array(Vec<RangeInclusive<u32>>);

impl Array {
    pub fn indices(&self) -> impl Iterator<Item = u32> {
        self.0.iter().cloned().flatten()
    }
}

impl FromStr for Array {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            Some(first.trim().parse().ok()?..=last.trim().parse().ok()?)
                .filter(|it: &RangeInclusive<u32>| !it.is_empty())
        };
        let ranges = text.split(',').map(range).collect::<Option<Vec<_>>>();
        let mut ranges =
            ranges.ok_or("not a list of indices; write it like `0-19` or `1,4,7-9`")?;
        ranges.sort_by_key(|it| *it.start());
        if let Some([_, twice]) =
            ranges.array_windows().find(|[one, next]| next.start() <= one.end())
        {
            return Err(format!("index {} is listed twice; list each once", twice.start()));
        }
        match ranges.iter().map(|it| u64::from(it.end() - it.start()) + 1).sum() {
            ..=MOST_TASKS => Ok(Self(ranges)),
            tasks => Err(format!(
                "{tasks} tasks are over the limit of 10,000; give each task more of the work"
            )),
        }
    }
}

impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let range = |it: &RangeInclusive<u32>| match it.clone().into_inner() {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        };
        f.write_str(&Vec::from_iter(self.0.iter().map(range)).join(","))
    }
}

impl TryFrom<String> for Array {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Array> for String {
    fn from(array: Array) -> Self {
        array.to_string()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn an_array_has_each_index_once() {
        let indices = |text: &str| text.parse::<Array>().map(|it| Vec::from_iter(it.indices()));
        assert_eq!(indices("7-9, 1,4"), Ok(vec![1, 4, 7, 8, 9]));
        assert_eq!(indices("1-10000").map(|it| it.len()), Ok(10_000));
        for (text, cause) in [
            ("", "not a list"),
            ("3-1", "not a list"),
            ("1-3,3", "3 is listed twice"),
            ("0-4294967295", "over the limit"),
        ] {
            assert!(indices(text).unwrap_err().contains(cause), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(16), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn an_array_that_is_accepted_is_sorted_and_reads_back(text in "[0-9]{1,3}(-[0-9]{0,4})?([, +][0-9]{1,11}(-[0-9]{1,4})?){0,3}") {
            if let Ok(array) = text.parse::<Array>() {
                prop_assert!(array.indices().is_sorted_by(|one, next| one < next));
                prop_assert_eq!(array.to_string().parse(), Ok(array));
            }
        }
    }
}
