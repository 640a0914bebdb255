//! A volume is a directory, to which its node has a link.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use remuda_core::driver::{CloudError, Device, Resource};
use serde::{Deserialize, Serialize};

use super::FILES;
use super::progress::Progress;
use super::provision::{self, Content};
use crate::computer::directory::{
    DELETING, Entry, NodeRecord, Root, cannot, if_present, make_private,
};
use crate::computer::refusal;
use crate::computer::volumes::{self, Attached, SIZE};

/// In a volume's directory: the size that was asked for, which nothing enforces.
const SIZE_FILE: &str = "size.json";
/// A node's [`Awaited`]. Its supervisor runs nothing while this is there.
const AWAITED: &str = "awaited.json";
/// The names of the volumes that a node of an earlier release had, once it has got another.
const FIRST_LINKS: &str = "first-volumes.json";

/// What a new node has yet to get. Its files wait too, since one may belong on a volume.
#[derive(Serialize, Deserialize)]
struct Awaited {
    volumes: Vec<String>,
    files: Vec<Content>,
}

/// `$REMUDA_VOLUMES`.
pub fn links(node: &Entry) -> PathBuf {
    node.path.join(FILES).join("volumes")
}

pub fn device(node: &Entry, name: &str) -> Device {
    Device::Paths(vec![links(node).join(name).display().to_string()])
}

pub fn describe(volume: &Entry) -> io::Result<Resource> {
    let mut resource = Resource { size: volume.load(SIZE_FILE)?, ..volume.describe()? };
    // A volume of an earlier release has no size on record, and is as large as anyone asks.
    resource.attributes.insert(SIZE.to_owned(), resource.size.unwrap_or(u32::MAX).to_string());
    Ok(resource)
}

pub fn grow(volume: &Entry, size: u32) -> io::Result<()> {
    volume.store(SIZE_FILE, &size.max(volume.load(SIZE_FILE)?.unwrap_or(0)))
}

/// The volumes to which a node has links.
pub fn linked(node: &Entry) -> io::Result<Attached> {
    let volume_of = |link: fs::DirEntry| {
        let target = fs::read_link(link.path()).ok()?;
        let directory = target.parent().filter(|_| target.ends_with(FILES))?;
        let id = directory.file_name()?.to_str()?;
        let is_ours = node.root().place_of_volume(id)?.path == directory;
        Some((link.file_name().into_string().ok()?, is_ours.then(|| id.to_owned())?))
    };
    // The directory is the user's, and whatever became of it must not fail a listing.
    Ok(fs::read_dir(links(node)).into_iter().flatten().flatten().filter_map(volume_of).collect())
}

/// The names of the volumes with which a node of an earlier release ran its `setup`.
pub fn first_links(node: &Entry) -> io::Result<Vec<String>> {
    node.load(FIRST_LINKS)?.map_or_else(|| Ok(linked(node)?.into_keys().collect()), Ok)
}

/// Makes the links to a node's volumes, and removes those to others.
pub fn link_only(root: &Root, node: &Entry, record: &NodeRecord) -> io::Result<()> {
    let (volumes, links) = (record.volumes.clone().unwrap_or_default(), links(node));
    make_private(&links)?;
    for name in linked(node)?.keys().filter(|name| !volumes.contains_key(*name)) {
        fs::remove_file(links.join(name)).map_err(cannot("remove", &links.join(name)))?;
    }
    link(root, node, &volumes)
}

fn link(root: &Root, node: &Entry, volumes: &Attached) -> io::Result<()> {
    make_private(&links(node))?;
    for (name, id) in volumes {
        let gone = || io::Error::other(format!("the volume `{name}` is gone"));
        let files = root.volume(id)?.ok_or_else(gone)?.path.join(FILES);
        // The volume's own create may have been cut short.
        make_private(&files)?;
        let link = links(node).join(name);
        match fs::read_link(&link) {
            Ok(target) if target == files => continue,
            Ok(_) => drop(if_present(fs::remove_file(&link))),
            Err(_) if link.exists() => {
                let message = format!("{} is not a link: move it away", link.display());
                return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
            }
            Err(_) => {}
        }
        symlink(&files, &link).map_err(cannot("create", &link))?;
    }
    Ok(())
}

/// Places a new node's files, now or once it has the volumes that it waits for.
pub fn place_after(node: &Entry, volumes: Vec<String>, files: &[Content]) -> io::Result<()> {
    match volumes.is_empty() {
        true => provision::place(node, files).and_then(|()| node.remove(AWAITED)),
        false => node.store(AWAITED, &Awaited { volumes, files: files.to_vec() }),
    }
}

/// Gives a node more volumes. The caller holds the root's lock, and stores the record.
pub fn attach(node: &Entry, record: &mut NodeRecord, more: Attached) -> Result<(), CloudError> {
    let root = node.root();
    if more.is_empty() {
        return Ok(());
    }
    more.iter().try_for_each(|(name, id)| volumes::find(root, name, id).map(drop))?;
    // A quarantined node shares a volume with the next node in its slot.
    volumes::check_released(root, node, &more, |holder| holder.has(DELETING))?;
    let attach = || {
        if Progress::of(node)?.inputs.is_none() {
            node.store(FIRST_LINKS, &first_links(node)?)?;
        }
        link(root, node, &more)?;
        let volumes = record.volumes.get_or_insert_default();
        volumes.extend(more);
        let Some(mut awaited) = node.load::<Awaited>(AWAITED)? else { return Ok(()) };
        awaited.volumes.retain(|name| !volumes.contains_key(name));
        place_after(node, awaited.volumes, &awaited.files)
    };
    attach().map_err(refusal)
}

/// The first of these volumes that the node cannot reach.
pub fn first_missing<'a>(
    node: &Entry,
    mut names: impl Iterator<Item = &'a str>,
) -> Option<&'a str> {
    names.find(|name| {
        let link = links(node).join(name);
        !(link.is_symlink() && link.is_dir())
    })
}
