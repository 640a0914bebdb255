//! Finds the process that has a SQLite ledger's file locked.

use std::fmt;
use std::fs::{self, File};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use rustix::process::{Flock, FlockType, fcntl_getlk};

use super::identity::{FileId, file_id};
use super::side_file;

/// The bytes that SQLite locks, as a file's suffix, a start and a length: those for writing,
/// checkpointing and recovering the log, and then those for the database as a whole.
const LOCKS: [(&str, u64, u64); 2] = [("-shm", 120, 3), ("", 0x4000_0000, 512)];

#[derive(Debug)]
pub(crate) struct Locker {
    pub pid: i32,
    /// The process's name and state are known only where there is a `/proc`.
    name: Option<String>,
    pub is_suspended: bool,
}

impl Locker {
    pub(super) fn of(ledger: &Path) -> Option<Self> {
        let pid = LOCKS.into_iter().find_map(|(suffix, start, length)| {
            let lock = Flock { start, length, ..Flock::from(FlockType::ReadLock) };
            blocker(&side_file(ledger, suffix), &lock)
        })?;
        // `PID (NAME) STATE ...`. Its arguments are not shown, since they may hold a password.
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
        let (name, state) = stat.split_once('(').and_then(|(_, it)| it.rsplit_once(") ")).unzip();
        let is_suspended = state.is_some_and(|state| state.starts_with(['T', 't']));
        Some(Self { pid, name: name.map(str::to_owned), is_suspended })
    }
}

impl fmt::Display for Locker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "process {}", self.pid)?;
        self.name.iter().try_for_each(|name| write!(f, " ({name})"))?;
        if self.is_suspended { f.write_str(", which is suspended") } else { Ok(()) }
    }
}

/// The other process whose lock is in the way of `lock`.
fn blocker(path: &Path, lock: &Flock) -> Option<i32> {
    // These files are never closed: that would drop all the locks that SQLite has on them.
    static OPENED: Mutex<Vec<(FileId, File)>> = Mutex::new(Vec::new());
    let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
    let id = file_id(path).ok()?;
    if opened.iter().all(|(known, _)| *known != id) {
        opened.push((id, File::open(path).ok()?));
    }
    let (_, file) = opened.iter().find(|(known, _)| *known == id)?;
    Some(fcntl_getlk(file, lock).ok()??.pid?.as_raw_nonzero().get())
}
