//! Disk space that is reserved beside the ledger, so that a teardown can still be recorded.
//!
//! No cloud resource is created unless the reserve has its full size. It is released in small
//! steps, and only after a write has failed, since whatever filled the disk takes any space that
//! SQLite does not use at once.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::{FallocateFlags, fallocate, statvfs};
use rustix::io::Errno;

use super::side_file;
use crate::error::Cause;

const MIB: u64 = 1 << 20;
const SMALLEST: u64 = 16 * MIB;
const LARGEST: u64 = 256 * MIB;
const STEP: u64 = 64 << 10;
const MOST_STEPS_AT_ONCE: u64 = 64;
/// With less than this free, the disk counts as full.
const HEADROOM: u64 = MIB;

pub(crate) struct Reserve {
    ledger: PathBuf,
    path: PathBuf,
    is_waived: AtomicBool,
}

/// The retry state of one call on a disk that may be full.
pub(super) struct Shortage<'a> {
    reserve: &'a Reserve,
    is_first: bool,
    /// How many steps the next failure moves to SQLite's log.
    steps_for_log: u64,
}

impl Reserve {
    pub(super) fn beside(ledger: &Path) -> Self {
        let path = ledger.with_added_extension("reserve");
        Self { ledger: ledger.to_owned(), path, is_waived: AtomicBool::new(false) }
    }

    /// Stops this process from reserving any space.
    pub fn waive(&self) {
        self.is_waived.store(true, Ordering::Relaxed);
    }

    /// Grows the reserve to its full size. Fails unless the disk has room beyond it.
    pub fn fill(&self) -> Result<(), Cause> {
        if self.is_waived.load(Ordering::Relaxed) {
            return Ok(());
        }
        // A teardown rewrites each row in the log, and adds events.
        let wanted = (SMALLEST + 2 * (size_of(&self.ledger) / MIB) * MIB).min(LARGEST);
        let missing = wanted.saturating_sub(size_of(&self.path));
        if self.free_space().is_some_and(|free| free < missing + HEADROOM) {
            return Err(Cause::Full);
        }
        if missing > 0 {
            let mut options = OpenOptions::new();
            allocate(&options.write(true).create(true).mode(0o600).open(&self.path)?, wanted)?;
        }
        Ok(())
    }

    pub fn is_disk_full(&self) -> bool {
        self.free_space().is_some_and(|free| free < HEADROOM)
    }

    /// Whether what is left must be saved for the rows that a teardown cannot do without.
    pub fn is_running_out(&self) -> bool {
        size_of(&self.path) < SMALLEST / 2 && self.is_disk_full()
    }

    /// The retry state for opening the ledger, which needs room for the index of SQLite's log and
    /// none for the log.
    pub(super) fn shortage_to_open(&self) -> Shortage<'_> {
        Shortage { reserve: self, is_first: true, steps_for_log: 0 }
    }

    pub(super) fn shortage_to_write(&self) -> Shortage<'_> {
        Shortage { reserve: self, is_first: true, steps_for_log: 1 }
    }

    /// The disk's free space. `None` on a file system that does not report it.
    fn free_space(&self) -> Option<u64> {
        let disk = statvfs(&self.ledger).ok().filter(|disk| disk.f_blocks > 0)?;
        Some(disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    /// Whether a test write fails for lack of space. This also finds a quota that is used up, which
    /// the free space does not show.
    fn refuses_writes(&self) -> bool {
        let probe = self.path.with_added_extension(std::process::id().to_string());
        let written = fs::write(&probe, vec![0; STEP as usize]);
        let _ = fs::remove_file(probe);
        written.is_err_and(|error| matches!(error.into(), Cause::Full))
    }

    /// Frees one step. Returns false if there is none left.
    fn release(&self) -> bool {
        let size = size_of(&self.path);
        let file = OpenOptions::new().write(true).open(&self.path);
        size > 0 && file.and_then(|file| file.set_len(size.saturating_sub(STEP))).is_ok()
    }

    /// Frees one step and at once allocates it past the end of SQLite's log, where no other program
    /// can take it. SQLite keeps no lock on that file, so closing it here drops none.
    fn move_to_log(&self) -> io::Result<()> {
        let log = OpenOptions::new().write(true).open(side_file(&self.ledger, "-wal"))?;
        let metadata = log.metadata()?;
        let spare = (metadata.blocks() * 512).saturating_sub(metadata.len());
        if self.release() {
            fallocate(&log, FallocateFlags::KEEP_SIZE, metadata.len(), spare + STEP)?;
        }
        Ok(())
    }
}

impl Shortage<'_> {
    /// Makes room for another try after a failure, or else returns the error to report. The second
    /// try takes nothing from the reserve, since a checkpoint may be all that it needs.
    pub fn relieve(&mut self, cause: Cause) -> Result<(), Cause> {
        match cause {
            Cause::Full => {}
            // SQLite reports some failures for lack of space as plain I/O errors.
            Cause::Unusable(_) if self.reserve.refuses_writes() => {}
            cause => return Err(cause),
        }
        if std::mem::take(&mut self.is_first) {
            return Ok(());
        }
        let before = size_of(&self.reserve.path);
        for _ in 0..self.steps_for_log {
            // A step that the log cannot get stays free, and SQLite may still find it.
            let _ = self.reserve.move_to_log();
        }
        self.steps_for_log = (self.steps_for_log * 2).min(MOST_STEPS_AT_ONCE);
        // The database and the log's index grow too, but must not be opened beside SQLite's locks.
        self.reserve.release();
        if size_of(&self.reserve.path) < before { Ok(()) } else { Err(Cause::Full) }
    }
}

fn size_of(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |metadata| metadata.len())
}

fn allocate(mut file: &File, size: u64) -> Result<(), Cause> {
    match fallocate(file, FallocateFlags::empty(), 0, size) {
        Err(Errno::OPNOTSUPP | Errno::NOSYS | Errno::INVAL) => {}
        result => return Ok(result.map_err(io::Error::from)?),
    }
    // Zeros would take no space on a file system that compresses.
    let mut block = vec![0; MIB as usize];
    while file.seek(SeekFrom::End(0))? < size {
        getrandom::fill(&mut block)?;
        file.write_all(&block)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn whole_reserve(folder: &Path) -> Reserve {
        let reserve = Reserve::beside(&folder.join("ledger.db"));
        reserve.fill().unwrap();
        reserve
    }

    #[test]
    fn the_room_for_a_write_goes_to_the_log_and_is_not_left_free() {
        let folder = tempfile::tempdir().unwrap();
        let (reserve, log) = (whole_reserve(folder.path()), folder.path().join("ledger.db-wal"));
        fs::write(&log, "frames").unwrap();
        let mut shortage = reserve.shortage_to_write();
        (0..5).for_each(|_| shortage.relieve(Cause::Full).unwrap());

        let moved = (1 + 2 + 4 + 8) * STEP;
        assert_eq!(size_of(&reserve.path), SMALLEST - moved - 4 * STEP);
        assert!(fs::metadata(&log).unwrap().blocks() * 512 >= moved);
        assert_eq!(fs::read(&log).unwrap(), b"frames");
    }

    #[test]
    fn each_try_without_a_log_costs_one_step_until_none_is_left() {
        for shortage in [Reserve::shortage_to_open, Reserve::shortage_to_write] {
            let folder = tempfile::tempdir().unwrap();
            let reserve = whole_reserve(folder.path());
            let mut shortage = shortage(&reserve);
            let tries = (0..1000).take_while(|_| shortage.relieve(Cause::Full).is_ok()).count();
            assert_eq!(tries as u64, 1 + SMALLEST / STEP);
        }
    }
}
