//! The cloud's directory. What is stored here outlives a release: add to it, never change it.
//!
//! A resource is `<kind>s/<fleet>.<owner>.<token>[.keep]/`. Its name is its id and the core of its
//! mark, so it is listed from its `mkdir` to its `rmdir`, wherever a crash falls in between.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use remuda_core::Mark;
use remuda_core::driver::{CloudError, ErrorKind, ListQuery, Resource, ResourceKind, Status};
use remuda_core::spec::MaybeSecret;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::process::{Identity, Table};
use super::volumes::{self, Attached};
use super::{Flavor, docker, power, refusal};

/// A node's [`NodeRecord`].
pub const RECORD: &str = "node.json";
/// A volume's whole [`Mark`].
pub const MARK: &str = "mark.json";
/// The [`Identity`] of a node's supervisor.
pub const SUPERVISOR: &str = "supervisor.json";
/// A file that is there from the first delete on.
pub const DELETING: &str = "deleting.json";
/// A file that is there while a stop waits for processes to end.
pub const STOPPING: &str = "stopping.json";
pub const LOG: &str = "log";
/// The variable that holds the path of a node's directory, and tells its processes from all others.
pub const MARKER: &str = "REMUDA_LOCAL_MARKER";

#[derive(Serialize, Deserialize)]
pub struct NodeRecord {
    pub mark: Mark,
    pub address: Ipv4Addr,
    pub public: bool,
    pub variables: BTreeMap<String, String>,
    /// The pool's `env`.
    #[serde(default)]
    pub env: BTreeMap<String, MaybeSecret>,
    #[serde(rename = "settings")]
    pub attributes: BTreeMap<String, String>,
    /// The node's volumes. Earlier releases did not record them, so [`Entry::record`] infers them.
    #[serde(default)]
    pub volumes: Option<Attached>,
}

/// The cloud's directory, which need not exist yet.
#[derive(Clone)]
pub struct Root {
    path: PathBuf,
    flavor: &'static Flavor,
}

impl Root {
    pub fn open(dir: &Path, flavor: &'static Flavor) -> io::Result<Self> {
        Ok(Self { path: resolve(dir)?, flavor })
    }

    pub fn flavor(&self) -> &'static Flavor {
        self.flavor
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Locks out other changes, and listings too, so that they never see a create that is under
    /// way.
    pub fn lock(&self) -> io::Result<Option<Lock>> {
        self.lock_with(File::lock)
    }

    fn lock_with(&self, take: fn(&File) -> io::Result<()>) -> io::Result<Option<Lock>> {
        let file = if_present(File::open(&self.path)).map_err(cannot("read", &self.path))?;
        let lock = |file| take(&file).map(|()| Lock(file)).map_err(cannot("lock", &self.path));
        file.map(lock).transpose()
    }

    fn shelf(&self, kind: &ResourceKind) -> PathBuf {
        self.path.join(format!("{}s", kind.name))
    }

    /// Where the resource with this mark is, or would be.
    pub fn place_for(&self, kind: &ResourceKind, mark: &Mark) -> io::Result<Entry> {
        let keep = if mark.keep { ".keep" } else { "" };
        let id = format!("{}.{}.{}{keep}", mark.fleet, mark.owner, mark.token);
        self.place(kind, &id).ok_or_else(|| {
            let message = format!("`{}` cannot be part of a directory's name", mark.fleet);
            io::Error::new(io::ErrorKind::InvalidInput, message)
        })
    }

    fn place(&self, kind: &ResourceKind, id: &str) -> Option<Entry> {
        let path = self.shelf(kind).join(id);
        Some(Entry {
            is_node: kind.machine,
            id: id.to_owned(),
            mark: mark_in(id)?,
            path,
            root: self.clone(),
        })
    }

    pub fn place_of_volume(&self, id: &str) -> Option<Entry> {
        self.place(self.flavor.volume(), id)
    }

    pub fn volume(&self, id: &str) -> io::Result<Option<Entry>> {
        self.find(self.flavor.volume(), id)
    }

    /// The resource with this id, if it exists. A link or a file is no resource, whatever its name.
    pub fn find(&self, kind: &ResourceKind, id: &str) -> io::Result<Option<Entry>> {
        let Some(entry) = self.place(kind, id) else { return Ok(None) };
        let found = if_present(entry.path.symlink_metadata());
        let found = found.map_err(cannot("read", &entry.path))?;
        Ok(found.is_some_and(|metadata| metadata.is_dir()).then_some(entry))
    }

    /// A node that was fully created and is not being deleted.
    pub fn node(&self, id: &str) -> Result<(Entry, NodeRecord), CloudError> {
        let usable = || -> io::Result<_> {
            let Some(node) = self.find(self.flavor.node(), id)? else { return Ok(None) };
            let record = if node.has(DELETING)? { None } else { node.record()? };
            Ok(record.map(|record| (node, record)))
        };
        usable().map_err(refusal)?.ok_or_else(|| {
            CloudError::new(ErrorKind::NotFound, format!("no node {id} in {}", self.path.display()))
        })
    }

    pub fn nodes(&self) -> io::Result<Vec<Entry>> {
        self.entries(self.flavor.node())
    }

    pub fn entries(&self, kind: &ResourceKind) -> io::Result<Vec<Entry>> {
        let shelf = self.shelf(kind);
        let mut entries = Vec::new();
        let children = if_present(fs::read_dir(&shelf)).map_err(cannot("read", &shelf))?;
        for child in children.into_iter().flatten() {
            let name = child.map_err(cannot("read", &shelf))?.file_name();
            entries.extend(self.find(kind, &name.to_string_lossy())?);
        }
        entries.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(entries)
    }

    /// The entry of a node whose directory is not there. If somebody removed it by hand, its
    /// processes live on.
    pub fn vacated(&self, kind: &ResourceKind, id: &str) -> Option<Entry> {
        let is_missing =
            |node: &Entry| matches!(if_present(node.path.symlink_metadata()), Ok(None));
        self.place(kind, id).filter(|entry| entry.is_node && is_missing(entry))
    }

    pub fn list(&self, kind: &ResourceKind, query: &ListQuery) -> io::Result<Vec<Resource>> {
        let lock = self.lock_with(File::lock_shared)?;
        let mut entries = if lock.is_some() { self.entries(kind)? } else { Vec::new() };
        entries.retain(|entry| query.asks_for(&entry.mark) || query.expected.contains(&entry.id));
        if !kind.machine {
            let listed = entries.iter().map(self.flavor.describe_volume);
            let mut listed = listed.collect::<io::Result<Vec<_>>>()?;
            return volumes::show_holders(self, &mut listed).map(|()| listed);
        }
        let table = LazyCell::new(Table::read);
        // This cloud has no process of its own, so a listing continues what a call has begun.
        // Whatever goes wrong with that shows when the call is repeated.
        for node in &entries {
            if node.has(DELETING)? {
                continue;
            }
            if node.has(STOPPING)? {
                let _ = table.as_ref().map(|table| power::stop(node, table));
            } else if node.has(self.flavor.progress_file)? {
                let _ = table.as_ref().map(|table| (self.flavor.resume)(node, table));
            }
        }
        let listed = entries.iter().map(self.flavor.describe_node);
        let mut listed = listed.collect::<io::Result<Vec<_>>>()?;
        for node in query.expected.iter().filter_map(|id| self.vacated(kind, id)) {
            let table = table.as_ref().map_err(|it| io::Error::new(it.kind(), it.to_string()))?;
            if !table.members(&node.path, None, &[]).is_empty()
                || docker::may_have_containers(&node)
            {
                let why = CloudError::new(ErrorKind::Unknown, "its directory has been removed");
                listed.push(Resource { status: Status::Failed(why), ..node.describe()? });
            }
        }
        Ok(listed)
    }
}

/// How a driver shows a resource: [`Entry::describe`], or something that refines it.
pub type Describe = fn(&Entry) -> io::Result<Resource>;

pub struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child of another thread is between fork and exec.
        let _ = self.0.unlock();
    }
}

/// The directory of one resource.
#[derive(Clone)]
pub struct Entry {
    is_node: bool,
    pub id: String,
    /// As much of the mark as the name holds.
    mark: Mark,
    pub path: PathBuf,
    root: Root,
}

impl Entry {
    pub fn root(&self) -> &Root {
        &self.root
    }

    pub fn has(&self, name: &str) -> io::Result<bool> {
        let path = self.path.join(name);
        path.try_exists().map_err(cannot("read", &path))
    }

    pub fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        let path = self.path.join(name);
        if_present(fs::read(&path)).map_err(cannot("read", &path))
    }

    /// Reads a JSON file. One that a power cut has torn counts as missing, so its resource can
    /// still be deleted.
    pub fn load<T: DeserializeOwned>(&self, name: &str) -> io::Result<Option<T>> {
        Ok(self.read(name)?.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }

    /// Replaces a file in one step. Only its owner can read it.
    pub fn write(&self, name: &str, contents: &[u8]) -> io::Result<()> {
        let path = self.path.join(name);
        self.scratch(contents)?.persist(&path).map_err(|e| cannot("write", &path)(e.error))?;
        Ok(())
    }

    pub fn store(&self, name: &str, value: &impl Serialize) -> io::Result<()> {
        self.write(name, &serde_json::to_vec_pretty(value)?)
    }

    /// Removes a file or a directory, if it is there.
    pub fn remove(&self, name: &str) -> io::Result<()> {
        let path = self.path.join(name);
        let removed =
            if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) };
        if_present(removed).map(drop).map_err(cannot("remove", &path))
    }

    /// A file that goes when it is dropped, or else with the resource.
    pub fn scratch(&self, contents: &[u8]) -> io::Result<NamedTempFile> {
        let filled = |mut file: NamedTempFile| file.write_all(contents).map(|()| file);
        NamedTempFile::new_in(&self.path).and_then(filled).map_err(cannot("write in", &self.path))
    }

    /// A volume's mark. Its `keep` may differ from the one in its name, which is from its create.
    pub fn mark(&self) -> io::Result<Mark> {
        Ok(self.load(MARK)?.unwrap_or_else(|| self.mark.clone()))
    }

    /// A node's record, with its volumes.
    pub fn record(&self) -> io::Result<Option<NodeRecord>> {
        let Some(mut record) = self.load::<NodeRecord>(RECORD)? else { return Ok(None) };
        if record.volumes.is_none() {
            record.volumes = Some((self.root.flavor.infer_volumes)(self)?);
        }
        Ok(Some(record))
    }

    /// Whether the node's supervisor lives.
    pub fn is_running(&self) -> io::Result<bool> {
        self.load(SUPERVISOR)?.as_ref().map_or(Ok(false), Identity::is_alive)
    }

    pub fn status(&self) -> io::Result<Status> {
        if self.has(DELETING)? {
            return Ok(Status::Deleting);
        }
        if self.has(STOPPING)? {
            return Ok(Status::Stopping);
        }
        Ok(if !self.is_node || self.is_running()? { Status::Active } else { Status::Stopped })
    }

    pub fn describe(&self) -> io::Result<Resource> {
        let bare = Resource::new(&self.id, Some(self.mark.clone()), self.status()?);
        if !self.is_node {
            return Ok(Resource { mark: Some(self.mark()?), ..bare });
        }
        let Some(mut record) = self.record()? else { return Ok(bare) };
        let attached = record.volumes.into_iter().flatten();
        record.attributes.extend(attached.map(|(name, id)| (volumes::attribute(&name), id)));
        let address = record.address.to_string();
        Ok(Resource {
            mark: Some(record.mark),
            public_ip: record.public.then(|| address.clone()),
            private_ip: Some(address),
            attributes: record.attributes,
            ..bare
        })
    }

    /// A process that counts as this node's, and inherits no variable.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.path).env_clear().env(MARKER, &self.path);
        command
    }
}

/// Follows the links in as much of `dir` as exists, so that every way to it gives one path.
fn resolve(dir: &Path) -> io::Result<PathBuf> {
    match (dir.canonicalize(), dir.parent().zip(dir.file_name())) {
        (Err(error), Some((parent, name))) if error.kind() == io::ErrorKind::NotFound => {
            // A link to a disk that is not mounted must not pass for an empty cloud.
            if dir.is_symlink() {
                return Err(cannot("follow", dir)(error));
            }
            Ok(resolve(parent)?.join(name))
        }
        (resolved, _) => resolved.map_err(cannot("read", dir)),
    }
}

fn mark_in(id: &str) -> Option<Mark> {
    let (name, keep) = id.strip_suffix(".keep").map_or((id, false), |name| (name, true));
    let mut fields = name.rsplitn(3, '.');
    Some(Mark {
        token: fields.next()?.parse().ok()?,
        owner: fields.next()?.parse().ok()?,
        fleet: fields.next().filter(|fleet| is_plain_name(fleet))?.to_owned(),
        part: None,
        pool: None,
        index: None,
        keep,
        expires: None,
    })
}

/// Whether `name`, joined to a directory, names a child of it.
pub fn is_plain_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(['/', '\0'])
}

/// Makes a directory and its missing parents, for their owner alone.
pub fn make_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(cannot("create", path))
}

pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Makes an error say what could not be done, and to which file.
pub fn cannot(action: &str, path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| {
        io::Error::new(error.kind(), format!("cannot {action} {}: {error}", path.display()))
    }
}
