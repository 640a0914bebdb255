//! Files and directories that only their owner can read.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

pub(crate) fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Creates a private file, and fails if it exists already.
pub(crate) fn create_new_private(path: &Path) -> io::Result<File> {
    path.parent().map(create_private_dir).transpose()?;
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)
}

/// Makes sure that the ledger's file exists and is private before SQLite writes to it, since
/// SQLite gives its side files the same mode. Returns the path without links, so that every way
/// to name the file leads to the same locks.
pub(crate) fn create_private(path: &Path) -> io::Result<PathBuf> {
    match create_ledger(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists && path.exists() => {
            let metadata = fs::metadata(path)?;
            if !metadata.is_file() {
                return Err(io::Error::other("it is not a file"));
            }
            if metadata.len() == 0 {
                fs::set_permissions(path, Permissions::from_mode(0o600))?;
            }
        }
        created => drop(created?),
    }
    path.canonicalize()
}

/// Creates the ledger's file, and removes a stale shared index (`-shm`). A process that still has a
/// deleted ledger open keeps its index alive, and SQLite would take it for the new ledger's. The
/// directory lock stops a second process from removing the new index.
fn create_ledger(path: &Path) -> io::Result<File> {
    if path.exists() {
        return Err(io::ErrorKind::AlreadyExists.into());
    }
    let mut directory = std::path::absolute(path)?;
    directory.pop();
    create_private_dir(&directory)?;
    let lock = File::open(directory).and_then(|directory| directory.lock().map(|()| directory));
    if lock.is_ok() && !path.exists() {
        let _ = fs::remove_file(crate::sqlite::side_file(path, "-shm"));
    }
    create_new_private(path)
}

pub(crate) fn sqlite_url(path: &Path) -> io::Result<String> {
    let url = url::Url::from_file_path(path).ok().filter(|_| path.to_str().is_some());
    let url = url.ok_or_else(|| io::Error::other("its path is not valid UTF-8"))?;
    Ok(format!("sqlite://{}", url.path()))
}

/// Writes a file through a rename, so that neither a crash nor another process sees half of it.
pub(crate) fn write_whole(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = path
        .with_added_extension(random_id().map_err(|error| io::Error::other(error.to_string()))?);
    let mut file = create_new_private(&draft)?;
    file.write_all(content)?;
    file.sync_all()?;
    fs::rename(draft, path)
}

/// `None` if there is no such file.
pub(crate) fn read_if_there(path: &Path) -> io::Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        text => text.map(Some),
    }
}

pub(crate) fn random_id() -> Result<String, getrandom::Error> {
    Ok(format!("{:016x}", getrandom::u64()?))
}
