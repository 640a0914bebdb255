//! Lists what a `workdir` holds, and refuses one that is too large.

use std::collections::BTreeSet;
use std::fs::{self, File, Metadata};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, BufWriter, Seek};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use ignore::WalkBuilder;
use remuda_core::spec::{Digest, Problem};

use super::manifest::{Entry, Kind};
use super::size;

pub const MOST_BYTES: u64 = 10 << 30;
const MOST_FILES: u64 = 200_000;
/// How many entries are looked at, at most, to find the largest folders of a refused workdir.
const MOST_COUNTED: u64 = 3 * MOST_FILES;
/// A file that changed within these seconds may change again without its times showing it.
const TOO_RECENT: i64 = 2;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    pub folder: PathBuf,
    /// Remuda's own files, such as the ledger. `PATH.keys` and `PATH-wal` count as `PATH`.
    pub own_paths: Vec<PathBuf>,
    /// Relative paths that something else puts on the node.
    pub placed: BTreeSet<PathBuf>,
}

impl Source {
    /// The entries, without their contents, in a file that is ready to be read.
    pub fn list(&self) -> Result<File, Problem> {
        let unreadable = |error: &dyn std::fmt::Display| {
            Problem::new(format!("cannot read it: {error}"))
                .hint("fix that, or list the file in .remudaignore")
        };
        let mut listing = BufWriter::new(tempfile::tempfile().map_err(|it| unreadable(&it))?);
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() as i64;
        let mut tally = Tally::default();
        for found in self.walk().take(MOST_COUNTED as usize) {
            let found = match found {
                Err(error) if is_gone(&error) => continue,
                found => found.map_err(|it| unreadable(&it))?,
            };
            check_ignore_files(&found)?;
            let metadata = match found.metadata() {
                Err(error) if is_gone(&error) => continue,
                metadata => metadata.map_err(|it| unreadable(&it))?,
            };
            let path = found.path().strip_prefix(&self.folder).unwrap_or(found.path());
            if let Some(entry) = entry(path, &metadata, now).filter(|_| found.depth() > 0) {
                tally.add(&entry);
                entry.write(&mut listing).map_err(|it| unreadable(&it))?;
            }
        }
        tally.check()?;
        let mut file = listing.into_inner().map_err(|it| unreadable(&it))?;
        file.rewind().map_err(|it| unreadable(&it))?;
        Ok(file)
    }

    fn walk(&self) -> ignore::Walk {
        // In a repository git's rules hold from its root down. Elsewhere, only the folder's own do.
        let is_in_repository = self.folder.ancestors().any(|it| it.join(".git").exists());
        let mut own_paths = self.own_paths.clone();
        own_paths.retain(|it| it.starts_with(&self.folder) && *it != self.folder);
        let with_side_files: Vec<_> = own_paths.iter().filter(|it| it.is_file()).cloned().collect();
        // `.ssh` would lock Remuda out of the node, and hand it the user's keys.
        let reserved = [".remuda", ".ssh"]
            .map(Path::new)
            .into_iter()
            .chain(self.placed.iter().map(|it| &**it));
        own_paths.extend(reserved.map(|it| self.folder.join(it)));
        let is_wanted = move |found: &ignore::DirEntry| {
            let path = found.path().as_os_str();
            let is_beside = |own: &PathBuf| {
                matches!(
                    path.as_bytes().strip_prefix(own.as_os_str().as_bytes()),
                    Some([b'.' | b'-', ..])
                )
            };
            found.file_name() != ".git"
                && !own_paths.iter().any(|own| own.as_os_str() == path)
                && !with_side_files.iter().any(is_beside)
        };
        WalkBuilder::new(&self.folder)
            .hidden(false)
            .ignore(false)
            .git_global(false)
            .parents(is_in_repository)
            .require_git(is_in_repository)
            .add_custom_ignore_filename(".remudaignore")
            .filter_entry(is_wanted)
            .sort_by_file_path(|one, other| one.as_os_str().cmp(other.as_os_str()))
            .build()
    }
}

fn is_gone(error: &ignore::Error) -> bool {
    error.depth() != Some(0)
        && error.io_error().is_some_and(|it| it.kind() == io::ErrorKind::NotFound)
}

/// Refuses rules that cannot be read, since what they were to keep back would be sent.
fn check_ignore_files(found: &ignore::DirEntry) -> Result<(), Problem> {
    if found.file_name() != ".gitignore" && found.file_name() != ".remudaignore" {
        return Ok(());
    }
    match fs::read_to_string(found.path()) {
        Err(error) if found.path().is_file() => {
            Err(Problem::new(format!("cannot read {}: {error}", found.path().display()))
                .hint("save it as UTF-8, which git needs too"))
        }
        _ => Ok(()),
    }
}

/// `None` for a socket, a pipe or a device.
fn entry(path: &Path, metadata: &Metadata, now: i64) -> Option<Entry> {
    let (kind, mode, size) = match metadata.file_type() {
        it if it.is_file() => (Kind::File, metadata.mode() & 0o777, metadata.len()),
        // The next snapshot has to get into it.
        it if it.is_dir() => (Kind::Folder, metadata.mode() & 0o777 | 0o700, 0),
        it if it.is_symlink() => (Kind::Link, 0o777, metadata.len()),
        _ => return None,
    };
    let times = (metadata.mtime(), metadata.mtime_nsec(), metadata.ctime(), metadata.ctime_nsec());
    let stat = BuildHasherDefault::<DefaultHasher>::new().hash_one((metadata.ino(), size, times));
    let stat = if kind == Kind::Folder || now - metadata.ctime() <= TOO_RECENT { 0 } else { stat };
    let path = path.as_os_str().as_bytes().to_owned();
    Some(Entry { path, kind, mode, size, contents: Digest::default(), pack: 0, offset: 0, stat })
}

/// The size of a workdir, and of the largest things at its top.
#[derive(Default)]
struct Tally {
    all: Share,
    entries: u64,
    current: Share,
    largest: Vec<Share>,
}

#[derive(Default)]
struct Share {
    name: String,
    bytes: u64,
    files: u64,
}

impl Share {
    /// How near it comes to either limit.
    fn weight(&self) -> u64 {
        self.bytes.max(self.files * (MOST_BYTES / MOST_FILES))
    }
}

impl std::fmt::Display for Share {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} in {} file{}",
            size(self.bytes),
            self.files,
            if self.files == 1 { "" } else { "s" }
        )
    }
}

impl Tally {
    fn add(&mut self, entry: &Entry) {
        if !entry.path.contains(&b'/') {
            self.close_share();
            let slash = if entry.kind == Kind::Folder { "/" } else { "" };
            self.current.name = format!("{}{slash}", entry.as_path().display());
        }
        self.entries += 1;
        for share in [&mut self.all, &mut self.current] {
            share.bytes = share.bytes.saturating_add(entry.size);
            share.files += u64::from(entry.kind != Kind::Folder);
        }
    }

    fn close_share(&mut self) {
        self.largest.push(std::mem::take(&mut self.current));
        self.largest.sort_by_key(|it| std::cmp::Reverse(it.weight()));
        self.largest.truncate(5);
    }

    fn check(mut self) -> Result<(), Problem> {
        let is_whole = self.entries < MOST_COUNTED - 1;
        if is_whole && self.all.bytes <= MOST_BYTES && self.all.files <= MOST_FILES {
            return Ok(());
        }
        self.close_share();
        let largest = self.largest.iter().filter(|it| !it.name.is_empty());
        let largest: Vec<_> =
            largest.map(|it| format!("{} ({it})", it.name.escape_debug())).collect();
        let (all, at_least) = (&self.all, if is_whole { "" } else { "at least " });
        let message = format!(
            "it holds {at_least}{all}, and the limit is 10 GiB and 200,000 files. The largest: {}",
            largest.join(", ")
        );
        Err(Problem::new(message).hint(
            "list what the nodes do not need in .remudaignore, and have `setup` download data",
        ))
    }
}
