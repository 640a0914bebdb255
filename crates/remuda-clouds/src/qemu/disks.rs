//! A volume is a sparse file, which can be plugged into a guest and grown while that runs.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, symlink};

use remuda_core::driver::{CloudError, Device, ErrorKind, Resource};

use super::blueprint::{self, serial};
use super::command::{self, LINKS};
use super::image::GIB;
use super::launch::Launch;
use super::monitor::{self, Answers};
use crate::computer::directory::{Entry, NodeRecord, RECORD, cannot, if_present, make_private};
use crate::computer::refusal;
use crate::computer::volumes::{self, Attached, Holder, SIZE};

/// In a disk's directory.
const CONTENTS: &str = "disk.raw";

pub fn device(_guest: &Entry, name: &str) -> Device {
    blueprint::device(&serial(name))
}

fn metadata(disk: &Entry) -> io::Result<Option<fs::Metadata>> {
    let path = disk.path.join(CONTENTS);
    if_present(path.metadata()).map_err(cannot("read", &path))
}

pub fn describe(disk: &Entry) -> io::Result<Resource> {
    let gib = metadata(disk)?.map_or(0, |file| file.len() / GIB).try_into().unwrap_or(u32::MAX);
    let mut resource = Resource { size: Some(gib), ..disk.describe()? };
    resource.attributes.insert(SIZE.to_owned(), gib.to_string());
    Ok(resource)
}

/// Whether a guest has a kept volume that has been written to.
pub fn has_kept_data(guest: &Entry) -> io::Result<bool> {
    for id in guest.record()?.and_then(|record| record.volumes).unwrap_or_default().values() {
        if let Some(disk) = guest.root().volume(id)?
            && disk.mark()?.keep
            && metadata(&disk)?.is_some_and(|file| file.blocks() > 0)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Grows a disk that no QEMU has open, and never shrinks it.
pub fn extend(disk: &Entry, gib: u32) -> io::Result<()> {
    let path = disk.path.join(CONTENTS);
    let file = File::options().append(true).create(true).mode(0o600).open(&path);
    let grown = file.and_then(|file| {
        let wanted = u64::from(gib) * GIB;
        if file.metadata()?.len() < wanted { file.set_len(wanted) } else { Ok(()) }
    });
    grown.map_err(cannot(&format!("make a disk of {gib} GiB at"), &path))
}

/// A disk that is in use is grown by its QEMU, which also tells the guest.
pub fn grow(disk: &Entry, gib: u32) -> Result<(), CloudError> {
    if describe(disk).map_err(refusal)?.size >= Some(gib) {
        return Ok(());
    }
    let holders = volumes::holders(disk.root()).map_err(refusal)?.remove(&disk.id);
    for Holder { node, name } in holders.unwrap_or_default() {
        if node.is_running().map_err(refusal)? {
            launch_of(&node, &format!("grow the volume `{name}`"))?;
            let command = format!("block_resize {} {gib}G\n", command::drive_id(&name));
            return monitor::send(&node, &command).map_err(refusal);
        }
    }
    extend(disk, gib).map_err(refusal)
}

fn launch_of(guest: &Entry, action: &str) -> Result<Launch, CloudError> {
    let launch = Launch::of(guest).map_err(refusal)?;
    launch.ok_or_else(|| needs_restart(action, "an earlier release of Remuda started its guest"))
}

fn needs_restart(action: &str, why: &str) -> CloudError {
    let message = format!("cannot {action} now, since {why}: run `remuda stop`, then `remuda up`");
    CloudError::new(ErrorKind::Invalid, message)
}

/// Gives each volume a name in the guest's directory that QEMU's options and monitor take as it is.
pub fn link(guest: &Entry, volumes: &Attached) -> io::Result<()> {
    make_private(&guest.path.join(LINKS))?;
    for (name, id) in volumes {
        let gone = || io::Error::other(format!("the volume `{name}` is gone"));
        let file = guest.root().volume(id)?.ok_or_else(gone)?.path.join(CONTENTS);
        let link = guest.path.join(LINKS).join(serial(name));
        if_present(fs::remove_file(&link))
            .and_then(|_| symlink(file, &link))
            .map_err(cannot("create", &link))?;
    }
    Ok(())
}

/// Gives a guest more volumes. The caller holds the root's lock.
///
/// A volume is on record before QEMU hears of it, so that no other guest takes it meanwhile. The
/// guest shows it once QEMU does.
pub fn attach(guest: &Entry, record: &mut NodeRecord, more: Attached) -> Result<(), CloudError> {
    let Some(first) = more.keys().next() else { return Ok(()) };
    let (root, action) = (guest.root(), format!("attach the volume `{first}`"));
    more.iter().try_for_each(|(name, id)| volumes::find(root, name, id).map(drop))?;
    volumes::check_released(root, guest, &more, Entry::is_running)?;
    let attached = record.volumes.get_or_insert_default();
    if !guest.is_running().map_err(refusal)? {
        attached.extend(more);
        return Ok(());
    }
    let mut launch = launch_of(guest, &action)?;
    let answers = Answers::of(guest).map_err(refusal)?;
    let mut commands = String::new();
    for (name, id) in &more {
        if answers.shows_device(&command::device_id(name)) {
            if attached.get(name) == Some(id) {
                continue;
            }
            return Err(needs_restart(&action, "its guest still has another of that name"));
        }
        let own = launch.slots.iter().position(|slot| slot.as_ref() == Some(name));
        let slot = (own.or_else(|| launch.slots.iter().position(Option::is_none)))
            .ok_or_else(|| needs_restart(&action, "its guest has no free slot"))?;
        launch.slots[slot] = Some(name.clone());
        commands += &command::plug(name, slot);
    }
    attached.extend(more.clone());
    if !launch.awaited.is_empty() && launch.awaited.iter().all(|it| attached.contains_key(it)) {
        commands += "cont\n";
    }
    // QEMU harmlessly refuses what it has done already.
    (launch.store(guest).and_then(|()| link(guest, &more)))
        .and_then(|()| guest.store(RECORD, record))
        .and_then(|()| monitor::send(guest, &(commands + "info block\n")))
        .map_err(refusal)
}
