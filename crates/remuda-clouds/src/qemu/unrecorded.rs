//! Works out what earlier releases did not record of a guest: its volumes and its hardware.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use remuda_core::Mark;
use remuda_core::driver::{BlueprintRequest, CloudError, ErrorKind, Part};

use super::blueprint::{Guest, serial};
use super::create::host_name;
use super::{DISK, blueprint, command};
use crate::computer::directory::{Entry, MARK, NodeRecord, RECORD, cannot};
use crate::computer::refusal;
use crate::computer::volumes::Attached;

/// The files of the guest's kept disks. It was written once, at the guest's create.
const KEPT: &str = "kept.json";
/// A qcow2 file names the image under it within its first cluster.
const FIRST_CLUSTER: u64 = 64 << 10;

fn written(entry: &Entry, name: &str) -> Option<SystemTime> {
    entry.path.join(name).metadata().and_then(|file| file.modified()).ok()
}

fn is_same_slot(one: &Mark, other: &Mark) -> bool {
    (one.owner, &one.fleet, &one.pool, one.index)
        == (other.owner, &other.fleet, &other.pool, other.index)
}

/// Infers a guest's volumes. One that is not kept was made just before its guest, and has the same
/// pool and index.
pub fn volumes(guest: &Entry) -> io::Result<Attached> {
    let Some(record) = guest.load::<NodeRecord>(RECORD)? else { return Ok(Attached::new()) };
    let (root, made) = (guest.root(), written(guest, KEPT));
    // A quarantined guest has the same pool and index, and its own volumes.
    let mut previous = None;
    for other in root.nodes()? {
        if other.load::<NodeRecord>(RECORD)?.is_some_and(|it| is_same_slot(&it.mark, &record.mark))
        {
            previous = previous.max(written(&other, KEPT).filter(|at| Some(*at) < made));
        }
    }
    let kept: Vec<PathBuf> = guest.load(KEPT)?.unwrap_or_default();
    let mut attached = Attached::new();
    for disk in root.entries(&DISK)? {
        let (mark, at) = (disk.mark()?, written(&disk, MARK));
        let is_own = kept.iter().any(|file| file.starts_with(&disk.path))
            || (!mark.keep && is_same_slot(&mark, &record.mark) && previous < at && at <= made);
        if is_own && let Some(name) = mark.part.as_deref().and_then(Part::volume_in) {
            attached.insert(name.to_owned(), disk.id);
        }
    }
    Ok(attached)
}

/// The guests that this driver has built, by their fleet and pool. The engine builds a node's
/// blueprint before it starts the node, and that is the only source of its processors and memory.
#[derive(Default)]
pub struct BuiltGuests(Mutex<BTreeMap<(String, String), Vec<Guest>>>);

impl BuiltGuests {
    pub fn note(&self, request: &BlueprintRequest<'_>, guest: &Guest) {
        let mut built = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let guests = built.entry((request.fleet.into(), request.pool_name.into())).or_default();
        if !guests.contains(guest) {
            guests.push(guest.clone());
        }
    }

    /// The first built guest with this node's name and image.
    pub fn guest_for(&self, node: &Entry, record: &NodeRecord) -> Result<Guest, CloudError> {
        let (path, mut header) = (node.path.join(command::ROOT), Vec::new());
        let read = File::open(&path).and_then(|it| it.take(FIRST_CLUSTER).read_to_end(&mut header));
        read.map_err(cannot("read", &path)).map_err(refusal)?;
        let Mark { fleet, pool, index, .. } = &record.mark;
        let fits = |guest: &&Guest| {
            let image = guest.image.disk.as_os_str().as_bytes();
            let name = host_name(&guest.name_prefix, index.unwrap_or_default());
            record.attributes.get("name") == Some(&name)
                && header.windows(image.len()).any(|bytes| bytes == image)
        };
        let built = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let guests = built.get(&(fleet.clone(), pool.clone().unwrap_or_default()));
        let guest = guests.into_iter().flatten().find(fits).ok_or_else(|| {
            let message = format!(
                "no placement has the name and image of {}: put its own back in the pool's `from`",
                node.id
            );
            CloudError::new(ErrorKind::Invalid, message)
        })?;
        // The number of its volumes decides where its network card is.
        let disk = |name: &String| blueprint::Disk { volume: name.clone(), serial: serial(name) };
        let mut disks: Vec<_> =
            record.volumes.iter().flatten().map(|(name, _)| disk(name)).collect();
        disks.sort_by_key(|disk| guest.disks.iter().position(|it| it == disk));
        Ok(Guest { disks, ..guest.clone() })
    }
}
