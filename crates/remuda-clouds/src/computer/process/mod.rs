//! Finds a node's processes, and signals them without ever hitting a recycled PID.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(test, not(target_os = "linux")))]
mod ps;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Child;

use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

#[cfg(target_os = "linux")]
use linux as system;
#[cfg(not(target_os = "linux"))]
use ps as system;

/// One process, and no other that has its PID before or after it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub pid: u32,
    /// When it started, in a form that differs after a reboot.
    started: String,
}

impl Identity {
    pub fn of_child(child: &Child) -> io::Result<Self> {
        let process = system::inspect(child.id())?;
        process.map(|process| process.identity).ok_or_else(|| Errno::SRCH.into())
    }

    pub fn is_alive(&self) -> io::Result<bool> {
        Ok(system::inspect(self.pid)?.is_some_and(|now| now.identity == *self && !now.zombie))
    }

    /// The variables that it was started with. Empty if it has ended, or the system does not tell.
    pub fn variables(&self) -> Vec<(String, String)> {
        let environment = system::environment(self.pid).unwrap_or_default();
        if !self.is_alive().unwrap_or(false) {
            return Vec::new();
        }
        let environment = String::from_utf8_lossy(&environment);
        let variables = environment.split('\0').filter_map(|variable| variable.split_once('='));
        variables.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    /// Does nothing if the process has ended.
    pub fn signal(&self, signal: Signal) -> io::Result<()> {
        let Some(pid) = to_pid(self.pid) else { return Ok(()) };
        // A handle that is taken before the check cannot come to mean another process after it.
        #[cfg(target_os = "linux")]
        let handle = rustix::process::pidfd_open(pid, rustix::process::PidfdFlags::empty());
        if !self.is_alive()? {
            return Ok(());
        }
        let by_number = || kill_process(pid, signal);
        #[cfg(target_os = "linux")]
        let sent = handle
            .map_or_else(|_| by_number(), |fd| rustix::process::pidfd_send_signal(fd, signal));
        #[cfg(not(target_os = "linux"))]
        let sent = by_number();
        match sent {
            Ok(()) | Err(Errno::SRCH) => Ok(()),
            Err(errno) => {
                let error = io::Error::from(errno);
                let message = format!("cannot signal process {}: {error}", self.pid);
                Err(io::Error::new(error.kind(), message))
            }
        }
    }
}

fn to_pid(number: u32) -> Option<Pid> {
    Pid::from_raw(number.try_into().ok()?)
}

#[derive(Debug, PartialEq, Eq)]
pub struct Process {
    pub identity: Identity,
    pub parent: u32,
    group: u32,
    session: Option<u32>,
    zombie: bool,
    /// The resource directories that its environment or its output says that it belongs to.
    claims: Vec<PathBuf>,
}

impl Process {
    /// The PIDs of the supervisors of the node in `directory` whose `start` it comes from. Its
    /// marker is then `DIRECTORY/start.PID`.
    fn started_by(&self, directory: &Path) -> impl Iterator<Item = u32> {
        let names = self.claims.iter().filter(move |claim| claim.parent() == Some(directory));
        let names = names.filter_map(|claim| claim.file_name().and_then(OsStr::to_str));
        names.filter_map(|name| name.strip_prefix("start.")?.parse().ok())
    }
}

/// Every process but this one, at about one instant.
pub struct Table(Vec<Process>);

impl Table {
    pub fn read() -> io::Result<Self> {
        let mut processes = system::all()?;
        processes.retain(|process| process.identity.pid != std::process::id());
        Ok(Self(processes))
    }

    /// The living processes of the node in `directory`, with the supervisor first so that it
    /// cannot restart the others.
    ///
    /// A process is the node's if it is on record or says so itself, or if its parent, or the
    /// leader of its session, is the node's. So is the supervisor's group, but only while the
    /// supervisor is there to prove that the group's number has not been recycled.
    pub fn members(
        &self,
        directory: &Path,
        supervisor: Option<&Identity>,
        known: &[Identity],
    ) -> Vec<&Process> {
        let is_supervisor = |process: &Process| Some(&process.identity) == supervisor;
        let group = self.0.iter().find(|process| is_supervisor(process)).map(|it| it.identity.pid);
        let (mut members, mut others): (Vec<_>, Vec<_>) = self.0.iter().partition(|process| {
            is_supervisor(process)
                || Some(process.group) == group
                || known.contains(&process.identity)
                || process.claims.iter().any(|claim| claim == directory)
                || process.started_by(directory).next().is_some()
        });
        loop {
            let pids: BTreeSet<_> = members.iter().map(|process| process.identity.pid).collect();
            let before = members.len();
            members.extend(others.extract_if(.., |process| {
                pids.contains(&process.parent)
                    || process.session.is_some_and(|leader| pids.contains(&leader))
            }));
            if members.len() == before {
                break;
            }
        }
        members.retain(|process| !process.zombie);
        members.sort_by_key(|process| !is_supervisor(process));
        members
    }

    /// The living processes that are `known`, or come from the `start` of a supervisor before
    /// `current`, with their descendants. The first that is known comes first.
    pub fn superseded(
        &self,
        directory: &Path,
        current: &Identity,
        known: &[Identity],
    ) -> Vec<&Process> {
        let others = self.0.iter().filter(|process| process.identity != *current);
        let (mut members, mut others): (Vec<_>, Vec<_>) = others.partition(|process| {
            known.contains(&process.identity)
                || process.started_by(directory).any(|supervisor| supervisor != current.pid)
        });
        let mut next = 0;
        while let Some(parent) = members.get(next).map(|process| process.identity.pid) {
            members.extend(others.extract_if(.., |process| process.parent == parent));
            next += 1;
        }
        members.retain(|process| !process.zombie);
        members.sort_by_key(|process| Some(&process.identity) != known.first());
        members
    }
}
