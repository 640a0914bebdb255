//! What the kinds that run on this computer share: a resource is a marked directory, and a node
//! also has processes.
//!
//! Such a cloud's only state is one directory, so it is as independent of the ledger as a real one.

pub mod address;
pub mod create;
mod delete;
pub mod directory;
pub mod docker;
pub mod ending;
pub mod keys;
pub mod power;
pub mod process;
pub mod tail;
pub mod volumes;

use std::io;
use std::path::PathBuf;

use remuda_core::driver::{
    Changes, CloudError, Device, ErrorKind, ListQuery, Resource, ResourceKind,
};
use remuda_core::spec::{Cloud, Problem};
use remuda_core::{Choices, Environment};

use directory::{Describe, Entry, NodeRecord, RECORD, Root};
use process::Table;
use volumes::Attached;

/// The kind of a cloud's nodes. A kind's name is also that of its folder, so two drivers that are
/// given one `dir` stay apart.
pub const fn node_kind(name: &'static str) -> ResourceKind {
    // One read of the process table serves a whole batch of deletes.
    ResourceKind { machine: true, delete_batch: 64, ..volume_kind(name) }
}

pub const fn volume_kind(name: &'static str) -> ResourceKind {
    ResourceKind { disk: true, idempotent: true, ..ResourceKind::new(name) }
}

/// What sets one such cloud apart from the others.
pub struct Flavor {
    /// The kind of nodes, and the kind of volumes.
    pub kinds: &'static [ResourceKind; 2],
    pub describe_node: Describe,
    pub describe_volume: Describe,
    /// The volumes of a node whose record does not name them.
    pub infer_volumes: fn(&Entry) -> io::Result<Attached>,
    /// Where a node finds the volume of this name.
    pub device: fn(&Entry, &str) -> Device,
    /// A file in a node's directory. While it is there, each listing calls `resume`.
    pub progress_file: &'static str,
    pub resume: fn(&Entry, &Table) -> io::Result<()>,
}

impl Flavor {
    fn node(&self) -> &'static ResourceKind {
        &self.kinds[0]
    }

    fn volume(&self) -> &'static ResourceKind {
        &self.kinds[1]
    }
}

/// The name under which the default folder is remembered.
const DIR: &str = "dir";

/// The calls that are the same for every such cloud.
pub struct Computer {
    /// `None` if there is neither a `dir` nor a home, which matters only at the first call.
    dir: Option<PathBuf>,
    /// Whether the environment chose it.
    is_default_dir: bool,
    flavor: &'static Flavor,
}

impl Computer {
    /// Without a `dir`, the cloud lives in the state directory, under the name of its kind.
    pub fn open(
        cloud: &Cloud,
        dir: Option<&str>,
        flavor: &'static Flavor,
        environment: &Environment,
    ) -> Result<Self, Problem> {
        if cloud.endpoint.is_some() {
            let message = format!("`{}` has no API to point elsewhere", cloud.kind);
            return Err(Problem::at("endpoint", message)
                .hint("remove `endpoint`; `dir` chooses where nodes are kept"));
        }
        let is_default_dir = dir.is_none();
        // A remembered folder that is not here is another computer's, and its nodes are not gone.
        let remembered = environment.remembered(DIR).map(PathBuf::from).filter(|it| it.is_dir());
        let dir = match dir {
            Some(dir) => Some(keys::absolute("dir", dir, environment)?),
            None => remembered.or_else(|| Some(environment.state_dir()?.join(&cloud.kind))),
        };
        Ok(Self { dir, is_default_dir, flavor })
    }

    pub fn choices(&self) -> Choices {
        let dir = self.dir.iter().filter(|_| self.is_default_dir);
        let location = dir.map(|dir| (DIR.to_owned(), dir.display().to_string())).collect();
        Choices { location, ..Choices::default() }
    }

    pub fn root(&self) -> Result<Root, CloudError> {
        let dir = self.dir.as_ref().ok_or_else(|| {
            let message = "there is nowhere to keep this cloud's nodes: set HOME or \
                           XDG_STATE_HOME, or give the cloud a `dir`";
            CloudError::new(ErrorKind::Denied, message)
        })?;
        Root::open(dir, self.flavor).map_err(refusal)
    }

    /// Runs `work` on a thread that may block. It runs to its end even if the future is dropped.
    pub async fn in_root<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Root) -> Result<T, CloudError> + Send + 'static,
    ) -> Result<T, CloudError> {
        let root = self.root()?;
        let ended = tokio::task::spawn_blocking(move || work(&root)).await;
        ended.map_err(|error| CloudError::new(ErrorKind::Unknown, error.to_string()))?
    }

    pub fn kind(&self, name: &str) -> Result<&'static ResourceKind, CloudError> {
        self.flavor.kinds.iter().find(|kind| kind.name == name).ok_or_else(|| {
            CloudError::new(
                ErrorKind::Invalid,
                format!("this cloud has no resource of kind `{name}`"),
            )
        })
    }

    pub fn account(&self) -> Result<String, CloudError> {
        Ok(self.root()?.path().display().to_string())
    }

    pub async fn list(&self, kind: &str, query: &ListQuery) -> Result<Vec<Resource>, CloudError> {
        let (kind, query) = (self.kind(kind)?, query.clone());
        self.in_root(move |root| root.list(kind, &query).map_err(refusal)).await
    }

    /// Runs `work` on a node, under the root's lock.
    pub async fn with_node<T: Send + 'static>(
        &self,
        node: &Resource,
        work: impl FnOnce(&Entry, NodeRecord) -> Result<T, CloudError> + Send + 'static,
    ) -> Result<T, CloudError> {
        let id = node.id.clone();
        self.in_root(move |root| {
            let _lock = root.lock().map_err(refusal)?;
            let (node, record) = root.node(&id)?;
            work(&node, record)
        })
        .await
    }

    /// Changes a volume or a node. `apply` gets the volumes to attach to a node, and makes
    /// the node's other attributes true, which are then stored.
    pub async fn update(
        &self,
        kind: &str,
        resource: &Resource,
        changes: &Changes,
        apply: impl FnOnce(&Entry, &mut NodeRecord, Attached) -> Result<(), CloudError> + Send + 'static,
        grow: fn(&Entry, u32) -> Result<(), CloudError>,
    ) -> Result<Resource, CloudError> {
        let (kind, resource, changes) = (self.kind(kind)?, resource.clone(), changes.clone());
        self.in_root(move |root| {
            let _lock = root.lock().map_err(refusal)?;
            if !kind.machine {
                let volume = volumes::find(root, &resource.id, &resource.id)?;
                return volumes::update(&volume, &resource, &changes, grow);
            }
            let mut attributes = changes.attributes;
            let (node, mut record) = root.node(&resource.id)?;
            apply(&node, &mut record, volumes::extract(&mut attributes))?;
            record.attributes.extend(attributes);
            node.store(RECORD, &record).map_err(refusal)?;
            (root.flavor().describe_node)(&node).map_err(refusal)
        })
        .await
    }

    pub async fn delete(&self, kind: &str, resources: &[Resource]) -> Result<(), CloudError> {
        let kind = self.kind(kind)?;
        let ids: Vec<_> = resources.iter().map(|resource| resource.id.clone()).collect();
        self.in_root(move |root| delete::all(root, kind, &ids)).await
    }
}

/// Classifies a failure that made nothing.
pub fn refusal(error: io::Error) -> CloudError {
    use io::ErrorKind::*;
    let kind = match error.kind() {
        PermissionDenied | ReadOnlyFilesystem | NotADirectory => ErrorKind::Denied,
        StorageFull | QuotaExceeded => ErrorKind::Capacity,
        InvalidInput | InvalidFilename => ErrorKind::Invalid,
        DirectoryNotEmpty | ResourceBusy => ErrorKind::Busy,
        _ => ErrorKind::Unreachable,
    };
    CloudError::new(kind, error.to_string())
}
