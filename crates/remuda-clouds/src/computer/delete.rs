//! Ends a node's processes, then removes its directory. Each call does what needs no waiting.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use remuda_core::driver::{CloudError, ErrorKind, ResourceKind};

use super::directory::{DELETING, Entry, Root, SUPERVISOR, cannot, if_present};
use super::ending::Ending;
use super::process::Table;
use super::{docker, refusal};

const DELETE: Ending = Ending { note: DELETING, grace: Duration::from_secs(2) };

/// Deletes resources, and goes on with the others if one fails.
pub fn all(root: &Root, kind: &ResourceKind, ids: &[String]) -> Result<(), CloudError> {
    let lock = root.lock().map_err(refusal)?;
    let mut errors = Vec::new();
    let mut entries = Vec::new();
    for id in ids {
        let found = root.find(kind, id).map_err(refusal)?;
        entries.extend(found.or_else(|| root.vacated(kind, id)));
    }
    // Twice, as one pass can miss a process that forks and exits while the table is read.
    for _ in 0..2 {
        let table = kind.machine.then(Table::read).transpose().map_err(refusal)?;
        entries.retain(|entry| stop(entry, table.as_ref()).map_err(|e| errors.push(e)).is_ok());
    }
    // Removing a big directory takes long, and nothing else touches one that is being deleted.
    drop(lock);
    errors.extend(entries.iter().filter_map(|entry| remove(entry).map_err(refusal).err()));
    errors.into_iter().min_by_key(|error| error.kind == ErrorKind::Busy).map_or(Ok(()), Err)
}

/// Marks the resource as being deleted and signals its processes. It is busy while there are any.
fn stop(entry: &Entry, table: Option<&Table>) -> Result<(), CloudError> {
    let supervisor = entry.load(SUPERVISOR).map_err(refusal)?;
    let left = DELETE.advance(entry, |known| {
        table.map_or_else(Vec::new, |table| table.members(&entry.path, supervisor.as_ref(), known))
    });
    let pids: Vec<_> = left.map_err(refusal)?.iter().map(u32::to_string).collect();
    if pids.is_empty() {
        return Ok(());
    }
    let message = format!("{} still has processes: {}", entry.id, pids.join(", "));
    Err(CloudError::new(ErrorKind::Busy, message))
}

/// Removes a resource's directory. The `DELETING` file goes last, so that a remnant is listed as
/// being deleted.
fn remove(entry: &Entry) -> io::Result<()> {
    docker::remove(entry)?;
    refuse_mounts(&entry.path)?;
    let remove = || {
        for child in fs::read_dir(&entry.path)? {
            let child = child?;
            if child.file_type()?.is_dir() {
                if_present(remove_tree(&child.path()))?;
            } else if child.file_name() != DELETING {
                if_present(fs::remove_file(child.path()))?;
            }
        }
        fs::remove_dir_all(&entry.path)
    };
    if_present(remove()).map(drop).map_err(cannot("remove", &entry.path))
}

/// Removes a directory tree, without following links.
fn remove_tree(top: &Path) -> io::Result<()> {
    match fs::remove_dir_all(top) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
        result => return result,
    }
    // Go's module cache, for one, is made of read-only directories.
    let mut directories = vec![top.to_owned()];
    while let Some(directory) = directories.pop() {
        fs::set_permissions(&directory, Permissions::from_mode(0o700))?;
        for child in fs::read_dir(&directory)? {
            let child = child?;
            if child.file_type()?.is_dir() {
                directories.push(child.path());
            }
        }
    }
    fs::remove_dir_all(top)
}

/// Refuses a directory with a mount in it. What a script has mounted, such as a data set, is not
/// ours to empty.
fn refuse_mounts(directory: &Path) -> io::Result<()> {
    let mounts = fs::read("/proc/self/mounts").unwrap_or_default();
    mount_within(&String::from_utf8_lossy(&mounts), directory).map_or(Ok(()), |mount| {
        let message = format!("something is mounted on {mount}: unmount it first");
        Err(io::Error::new(io::ErrorKind::PermissionDenied, message))
    })
}

fn mount_within(mounts: &str, directory: &Path) -> Option<String> {
    const ESCAPES: [(&str, &str); 4] =
        [(r"\040", " "), (r"\011", "\t"), (r"\012", "\n"), (r"\134", r"\")];
    (mounts.lines().filter_map(|line| line.split(' ').nth(1)))
        .map(|point| ESCAPES.iter().fold(point.to_owned(), |it, (from, to)| it.replace(from, to)))
        .find(|point| Path::new(point).starts_with(directory))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_mount_inside_the_directory_is_in_the_way() {
        let mounts = "/dev/sda / ext4 rw 0 0\nnas:/sets /my\\040nodes/ab/files/data nfs rw 0 0\n";
        let within = |directory| mount_within(mounts, Path::new(directory));
        assert_eq!(within("/my nodes/ab").as_deref(), Some("/my nodes/ab/files/data"));
        assert_eq!(within("/my nodes/a"), None);
    }
}
