//! How far a node has come with its steps, and from which inputs.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::computer::directory::{Entry, cannot, if_present};
use crate::computer::process::Identity;

const FILE: &str = "progress.json";
/// One line for each exit of `start`: its status, and the time in seconds.
const START_STATUS: &str = "start.status";
/// A `start` that has run for longer than this has worked, however it ends.
const LONGEST_FAILING_RUN: u64 = 600;
/// A `start` has recovered once it has run for twice as long as the last time, and this as well.
const RECOVERY: Duration = Duration::from_secs(5);
/// The pause before `start` runs again, and a little time for that run to fail.
const SECOND_TRY: Duration = Duration::from_millis(1900);

/// A node's steps, in the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Environment,
    Volumes,
    Files,
    /// Only the inputs of a node that has a container name this step.
    Container,
    Workdir,
    Setup,
    Start,
}

/// A digest of what each step is given.
pub type Inputs = BTreeMap<Step, String>;

#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    /// The inputs of the steps that have been done or handed to a supervisor. `None` for a node
    /// that an earlier release made, until its first update.
    pub inputs: Option<Inputs>,
    /// Why the last update could not do one of the steps before `setup`.
    pub failure: Option<String>,
    /// How many updates have called for `setup`.
    pub reruns: u32,
    /// The supervisor that the last update is to replace, or has replaced.
    #[serde(rename = "outdated")]
    pub superseded: Option<Identity>,
}

impl Progress {
    pub fn of(node: &Entry) -> io::Result<Self> {
        Ok(node.load(FILE)?.unwrap_or_default())
    }

    pub fn store(&self, node: &Entry) -> io::Result<()> {
        node.store(FILE, self)
    }

    /// The file for `setup`'s status. Each run has its own, so that an old supervisor cannot answer
    /// for a new `setup`.
    pub fn setup_status_file(&self) -> String {
        match self.reruns {
            0 => "setup.status".to_owned(),
            run => format!("setup.{run}.status"),
        }
    }

    /// `setup`'s exit status. `None` until it has ended.
    pub fn setup_status(&self, node: &Entry) -> io::Result<Option<u32>> {
        let line = node.read(&self.setup_status_file())?.unwrap_or_default();
        Ok(String::from_utf8_lossy(&line).trim().parse().ok())
    }
}

pub struct Exit {
    pub status: u32,
    /// When it exited. The supervisors of earlier releases do not record that.
    at: Option<u64>,
}

/// The exits of `start` under the present supervisor.
pub fn exits(node: &Entry) -> io::Result<Vec<Exit>> {
    let lines = node.read(START_STATUS)?.unwrap_or_default();
    Ok(parse_exits(&String::from_utf8_lossy(&lines)))
}

fn parse_exits(lines: &str) -> Vec<Exit> {
    let exit = |line: &str| {
        let (status, at) = line.split_once(' ').unwrap_or((line, ""));
        Some(Exit { status: status.parse().ok()?, at: at.parse().ok() })
    };
    lines.lines().filter_map(exit).collect()
}

/// The last status of a `start` that keeps failing.
pub fn crash_loop(node: &Entry) -> io::Result<Option<u32>> {
    let (exits, path) = (exits(node)?, node.path.join(START_STATUS));
    let changed = if_present(path.metadata().and_then(|file| file.modified()));
    let last_exit = changed.map_err(cannot("read", &path))?.unwrap_or(SystemTime::UNIX_EPOCH);
    Ok(keeps_failing(&exits, last_exit.elapsed().unwrap_or_default()))
}

fn keeps_failing(exits: &[Exit], since_last: Duration) -> Option<u32> {
    // After a first failure, the engine's next checks show whether it keeps failing.
    if let [only] = exits {
        return (only.status != 0 && since_last < SECOND_TRY).then_some(only.status);
    }
    let [before, last] = exits.last_chunk()?;
    let run = last.at.zip(before.at).map_or(0, |(last, before)| last.saturating_sub(before));
    let is_recent = since_last < Duration::from_secs(run.saturating_mul(2)) + RECOVERY;
    (before.status != 0 && last.status != 0 && run <= LONGEST_FAILING_RUN && is_recent)
        .then_some(last.status)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn start_keeps_failing_until_a_run_outlasts_the_last() {
        for (exits, seconds_since, verdict) in [
            ("3 100\n", 0, Some(3)),
            ("3 100\n", 2, None),
            ("0 100\n", 0, None),
            ("3 100\n4 101\n", 0, Some(4)),
            ("3 100\n4 101\n", 7, None),
            ("3 100\n4 190\n", 100, Some(4)),
            ("3 100\n4 130\n", 30, Some(4)),
            ("3 100\n4 9000\n", 0, None),
            ("0 100\n0 101\n", 0, None),
            ("3 100\n3 101\n0 102\n", 0, None),
            ("3\n3\n", 1, Some(3)),
            ("3\n3\n", 5, None),
        ] {
            let since = Duration::from_secs(seconds_since);
            assert_eq!(keeps_failing(&parse_exits(exits), since), verdict, "{exits:?} {since:?}");
        }
    }
}
