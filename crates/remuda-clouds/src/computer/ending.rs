//! Ends processes over several calls, none of which waits: SIGTERM first, and SIGKILL after a time.

use std::io;
use std::time::{Duration, SystemTime};

use rustix::process::Signal;
use serde::{Deserialize, Serialize};

use super::directory::Entry;
use super::process::{Identity, Process};

/// One reason to end processes of a node.
pub struct Ending {
    /// The file in the node's directory that stores the progress from one call to the next.
    pub note: &'static str,
    /// The time from SIGTERM to SIGKILL.
    pub grace: Duration,
}

#[derive(Serialize, Deserialize)]
struct Note {
    since: SystemTime,
    /// The node's processes. They are remembered because the parent or group that showed them to be
    /// the node's may end first.
    processes: Vec<Identity>,
    terminated: Vec<Identity>,
}

impl Ending {
    /// Restarts the grace period, and signals nothing.
    pub fn begin(&self, entry: &Entry) -> io::Result<()> {
        let earlier = entry.load::<Note>(self.note)?;
        let (processes, terminated) =
            earlier.map(|note| (note.processes, note.terminated)).unwrap_or_default();
        entry.store(self.note, &Note { since: SystemTime::now(), processes, terminated })
    }

    /// Signals the processes that `select` gives, and returns their PIDs. `select` is passed those
    /// that it gave the last time.
    pub fn advance<'t>(
        &self,
        entry: &Entry,
        select: impl FnOnce(&[Identity]) -> Vec<&'t Process>,
    ) -> io::Result<Vec<u32>> {
        let earlier: Option<Note> = entry.load(self.note)?;
        let members = select(earlier.as_ref().map_or(&[], |note| &note.processes));

        // What a process starts after its SIGTERM is its way of cleaning up, and is left to finish.
        let is_orphan =
            |process: &Process| members.iter().all(|it| it.identity.pid != process.parent);
        let is_due = |process: &&&Process| {
            earlier.as_ref().is_none_or(|note| {
                note.terminated.is_empty()
                    || (!note.terminated.contains(&process.identity) && is_orphan(process))
            })
        };
        let due: Vec<_> = members.iter().filter(is_due).map(|it| it.identity.clone()).collect();
        // The grace period counts from the first signal, which a crash may have delayed.
        let (since, terminated) = (earlier.filter(|note| !note.terminated.is_empty()))
            .map_or_else(|| (SystemTime::now(), Vec::new()), |it| (it.since, it.terminated));
        let note = Note {
            since,
            processes: members.iter().map(|process| process.identity.clone()).collect(),
            terminated: [terminated.as_slice(), &due].concat(),
        };

        // A full disk, a lost directory or a clock that went back only cuts the grace period short.
        let recorded = entry.store(self.note, &note).is_ok();
        let is_in_grace = recorded && since.elapsed().is_ok_and(|elapsed| elapsed < self.grace);
        let (targets, signal) =
            if is_in_grace { (&due, Signal::TERM) } else { (&note.processes, Signal::KILL) };
        let sent: Vec<_> = targets.iter().map(|process| process.signal(signal)).collect();
        sent.into_iter().collect::<io::Result<()>>()?;
        Ok(note.processes.iter().map(|process| process.pid).collect())
    }
}
