//! Notices that the files which SQLite has open are no longer at the ledger's path.
//!
//! SQLite goes on writing to a deleted file, where no other process can find what it wrote.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::side_file;
use crate::error::Cause;

/// Device and inode. An inode that is open is not given to another file.
pub(super) type FileId = (u64, u64);

pub(crate) struct Identity {
    database: (PathBuf, FileId),
    /// The newest commits are in the write-ahead log alone.
    log: OnceLock<(PathBuf, FileId)>,
}

impl Identity {
    pub(super) fn of(path: &Path) -> io::Result<Self> {
        Ok(Self { database: (path.to_owned(), file_id(path)?), log: OnceLock::new() })
    }

    /// Starts checking the write-ahead log too. Call it only once the ledger has been read, since
    /// until then another process may delete the log.
    pub fn include_log(&self) {
        let path = side_file(&self.database.0, "-wal");
        if let Ok(id) = file_id(&path) {
            let _ = self.log.set((path, id));
        }
    }

    pub(super) fn check(&self) -> Result<(), Cause> {
        for (path, opened) in [&self.database].into_iter().chain(self.log.get()) {
            match file_id(path) {
                Ok(id) if id == *opened => {}
                Ok(_) => return Err(Cause::Replaced),
                Err(error) => {
                    return Err(match error.kind() {
                        ErrorKind::NotFound | ErrorKind::NotADirectory => Cause::Deleted,
                        _ => error.into(),
                    });
                }
            }
        }
        Ok(())
    }
}

pub(super) fn file_id(path: &Path) -> io::Result<FileId> {
    fs::metadata(path).map(|metadata| (metadata.dev(), metadata.ino()))
}
