//! Workdirs: snapshots of a user's folder, and sending a node what it lacks of one.
//!
//! A snapshot is a [manifest](manifest), and packs that hold the contents of its files. Each
//! snapshot adds at most one pack, with what has changed since the folder's last.

mod manifest;
mod prune;
mod send;
mod snapshot;
mod survey;
mod walk;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use remuda_core::Environment;
use remuda_core::spec::{Digest, Fleet, Pool, Problem};
use remuda_engine::Progress;
use remuda_ledger::FileStore;

pub use send::{Delivery, Sent};
pub use walk::MOST_BYTES;

use crate::{Control, Error};
use manifest::Manifest;

/// The snapshots of one fleet's workdirs.
#[derive(Clone)]
pub struct Snapshots {
    files: FileStore,
    fleet: String,
}

/// One file of a snapshot in its store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SnapshotFile {
    Manifest(Digest),
    Pack(Digest),
}

impl SnapshotFile {
    pub fn name(self) -> String {
        match self {
            Self::Manifest(digest) => format!("{digest}.manifest"),
            Self::Pack(digest) => format!("{digest}.pack"),
        }
    }

    pub fn parse(name: &str) -> Option<Self> {
        match name.split_once('.')? {
            (digest, "manifest") => digest.parse().ok().map(Self::Manifest),
            (digest, "pack") => digest.parse().ok().map(Self::Pack),
            _ => None,
        }
    }
}

impl Snapshots {
    pub fn new(files: FileStore, fleet: &str) -> Self {
        Self { files, fleet: fleet.to_owned() }
    }

    fn folder(&self) -> String {
        format!("workdirs/{}", self.fleet)
    }

    fn name(&self, file: SnapshotFile) -> String {
        format!("{}/{}", self.folder(), file.name())
    }

    /// The files that the store has.
    pub async fn stored(&self) -> io::Result<Vec<SnapshotFile>> {
        let names = self.files.list(&self.folder()).await?;
        Ok(names
            .iter()
            .filter_map(|(name, _)| SnapshotFile::parse(name.rsplit('/').next()?))
            .collect())
    }

    /// The path of a file on this computer.
    pub async fn path(&self, file: SnapshotFile) -> io::Result<PathBuf> {
        // A task of its own, so that a caller who is not polled holds no connection to the ledger.
        let (files, name) = (self.files.clone(), self.name(file));
        tokio::spawn(async move { files.get(&name).await }).await??.ok_or_else(|| {
            let cause = format!("the ledger has lost {}, a part of its `workdir`", file.name());
            io::Error::new(io::ErrorKind::NotFound, cause)
        })
    }

    /// All the files of a snapshot, its manifest last.
    pub async fn files_of(&self, snapshot: Digest) -> io::Result<Vec<SnapshotFile>> {
        let manifest = SnapshotFile::Manifest(snapshot);
        let packs = Manifest::open(&self.path(manifest).await?)?.packs;
        Ok(packs.into_iter().map(SnapshotFile::Pack).chain([manifest]).collect())
    }

    /// Whether `new` has every file of `old` as it is, so that sending it disturbs no job of `old`.
    pub async fn extends(&self, new: Digest, old: Digest) -> io::Result<bool> {
        let old = Manifest::open(&self.path(SnapshotFile::Manifest(old)).await?)?;
        let new = Manifest::open(&self.path(SnapshotFile::Manifest(new)).await?)?;
        let compare = move || {
            for pair in manifest::join(old, new) {
                if let (Some(old), new) = pair?
                    && !new.is_some_and(|new| new.is_like(&old))
                {
                    return Ok(false);
                }
            }
            Ok(true)
        };
        tokio::task::spawn_blocking(compare).await?
    }

    /// Where a file that arrives in pieces is put together.
    pub fn upload_path(&self, file: SnapshotFile) -> io::Result<PathBuf> {
        self.files.note(&self.name(file))
    }

    /// Stores a file that has arrived whole at its [`upload_path`](Self::upload_path), if it is what
    /// its name says.
    pub async fn accept_upload(&self, file: SnapshotFile) -> io::Result<()> {
        let (path, stored) =
            (tempfile::TempPath::try_from_path(self.upload_path(file)?)?, self.stored().await?);
        let checked = path.to_path_buf();
        let is_right = tokio::task::spawn_blocking(move || match file {
            SnapshotFile::Pack(digest) => Ok(manifest::digest_of_file(&checked)? == digest),
            SnapshotFile::Manifest(digest) => {
                let manifest = Manifest::open(&checked)?;
                let is_whole =
                    manifest.packs.iter().all(|it| stored.contains(&SnapshotFile::Pack(*it)));
                io::Result::Ok(is_whole && manifest.digest()? == digest)
            }
        });
        if !is_right.await?? {
            let cause = "it is not what its name says, or its packs have not come";
            return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
        }
        self.files.put(&self.name(file), &path).await
    }
}

/// How a snapshot is taken.
pub struct Taking {
    /// The paths that a snapshot leaves out, with all whose names start like them.
    own_paths: Vec<PathBuf>,
    /// Whether only its digest is wanted, so that nothing is stored.
    pub is_dry_run: bool,
    pub progress: Progress,
}

impl Taking {
    pub fn new(environment: &Environment) -> Self {
        let own_paths =
            environment.state_dir().into_iter().chain(environment.cache_dir()).collect();
        Self { own_paths, is_dry_run: false, progress: Arc::new(drop) }
    }

    /// Gives each pool's `workdir` its snapshot, unless it has one.
    pub async fn of_pools(&self, files: &FileStore, fleet: &mut Fleet) -> Result<(), Problem> {
        let snapshots = Snapshots::new(files.clone(), &fleet.name);
        // The nodes of a cloud on this computer would otherwise be sent to themselves.
        let clouds = fleet.clouds.values().filter_map(|cloud| cloud.options.get("dir")?.as_str());
        let own_paths = self.own_paths.iter().cloned().chain(clouds.map(PathBuf::from));
        let own_paths: Vec<_> = own_paths.map(|it| it.canonicalize().unwrap_or(it)).collect();
        let mut taken = BTreeMap::new();
        for (name, pool) in &mut fleet.pools {
            let placed = placed_files(pool);
            if let Some(workdir) = pool.workdir.as_mut().filter(|it| it.snapshot.is_none()) {
                let source = walk::Source {
                    folder: workdir.folder.clone(),
                    own_paths: own_paths.clone(),
                    placed,
                };
                if !taken.contains_key(&source) {
                    let snapshot = snapshots.take(source.clone(), self).await;
                    taken.insert(
                        source.clone(),
                        snapshot.map_err(|it| it.under("workdir").under(name).under("pools"))?,
                    );
                }
                workdir.snapshot = taken.get(&source).copied();
            }
        }
        Ok(())
    }
}

/// The paths in the working folder that a pool's `files` fill, perhaps from a template.
fn placed_files(pool: &Pool) -> BTreeSet<PathBuf> {
    let paths = pool.files.iter().map(|file| Path::new(&file.path));
    paths.map(|path| path.strip_prefix(".").unwrap_or(path).to_owned()).collect()
}

impl Control {
    pub fn snapshots(&self, fleet: &str) -> Result<Snapshots, Error> {
        Ok(Snapshots::new(self.ledger.files()?, fleet))
    }

    /// Gives each pool's `workdir` its snapshot, unless it has one.
    pub async fn take_snapshots(&self, fleet: &mut Fleet, mut taking: Taking) -> Result<(), Error> {
        if fleet.pools.values().all(|pool| pool.workdir.is_none() || pool.snapshot().is_some()) {
            return Ok(());
        }
        taking.own_paths.extend(self.ledger.own_paths());
        let files = match self.ledger.is_stored() {
            true => self.ledger.files()?,
            // Only a dry run has no ledger, and it stores nothing.
            false => FileStore::at(PathBuf::from("/nonexistent")),
        };
        Ok(taking.of_pools(&files, fleet).await?)
    }
}

/// Passes on how far a long transfer has come, ever less often.
struct Meter {
    progress: Progress,
    what: &'static str,
    total: u64,
    done: u64,
    began: Instant,
    next: Duration,
}

impl Meter {
    fn new(progress: Progress, what: &'static str, total: u64) -> Self {
        Self { progress, what, total, done: 0, began: Instant::now(), next: Duration::from_secs(1) }
    }

    /// A reader whose bytes count as done.
    fn counting<'a>(&'a mut self, from: impl io::Read + 'a) -> impl io::Read + 'a {
        Counting(self, from)
    }
}

struct Counting<'a, R>(&'a mut Meter, R);

impl<R: io::Read> io::Read for Counting<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (length, meter) = (self.1.read(buffer)?, &mut *self.0);
        meter.done += length as u64;
        let elapsed = meter.began.elapsed();
        if elapsed >= meter.next {
            meter.next = elapsed + elapsed.min(Duration::from_secs(15));
            (meter.progress)(format!(
                "{}: {} of {}",
                meter.what,
                size(meter.done),
                size(meter.total)
            ));
        }
        Ok(length)
    }
}

/// A number of bytes for a person.
pub fn size(bytes: u64) -> String {
    match bytes.checked_ilog2().unwrap_or(0) / 10 {
        0 => format!("{bytes} B"),
        power => {
            let power = power.min(4);
            let unit = ["KiB", "MiB", "GiB", "TiB"][power as usize - 1];
            format!("{:.1} {unit}", bytes as f64 / (1u64 << (10 * power)) as f64)
        }
    }
}
