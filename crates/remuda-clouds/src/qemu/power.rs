//! Whether a guest runs, and asking it to shut down.

use std::io;
use std::time::{Duration, SystemTime};

use remuda_core::driver::{CloudError, ErrorKind, Power, Resource, Status};

use super::launch::{self, Launch};
use super::monitor::{self, Answers};
use super::{GUEST, Setup, command, console, disks, ports};
use crate::computer::directory::{Entry, LOG, NodeRecord, Root};
use crate::computer::process::Table;
use crate::computer::tail::with_tail;
use crate::computer::{power, refusal, volumes};

/// The file that says when the guest was asked to shut down for a delete.
const DELETE_ASKED: &str = "shutdown.json";
const DELETE_TIMEOUT: Duration = Duration::from_secs(60);
/// The file that says when the guest was asked to stop. systemd gives each service 90 seconds.
pub const STOP_ASKED: &str = "power-off.json";
const STOP_TIMEOUT: Duration = Duration::from_secs(120);
/// An overlay starts smaller than this, and any system that boots writes more.
const UNUSED_OVERLAY: u64 = 512 << 10;

const POWER_BUTTON: &str = "system_powerdown\n";

pub fn describe(guest: &Entry) -> io::Result<Resource> {
    let mut resource = guest.describe()?;
    resource.forwarded_ports = ports::extract(&mut resource.attributes);
    let (answers, launch) = (Answers::of(guest)?, Launch::of(guest)?);
    if resource.status == Status::Active && answers.has_started() && launch.is_some() {
        let mut attached = volumes::extract(&mut resource.attributes);
        attached.retain(|name, _| answers.shows_device(&command::device_id(name)));
        resource
            .attributes
            .extend(attached.into_iter().map(|(name, id)| (volumes::attribute(&name), id)));
    }
    let has_complained = || Ok::<_, io::Error>(guest.read(LOG)?.is_some_and(|log| !log.is_empty()));
    match resource.status {
        _ if guest.has(DELETE_ASKED)? => resource.status = Status::Deleting,
        Status::Active if guest.has(STOP_ASKED)? => resource.status = Status::Stopping,
        Status::Active if !answers.has_started() => resource.status = Status::Pending,
        Status::Stopped if !answers.has_started() && has_complained()? => {
            let log = guest.path.join(LOG);
            let why = with_tail("QEMU did not start".into(), "its output", &log, str::to_owned);
            let error = CloudError::new(ErrorKind::Capacity, why);
            // A guest that has run before may hold work, and can be started once the fault is gone.
            match launch.is_some_and(|launch| launch.is_restart) {
                true => resource.ended_by = Some(error),
                false => resource.status = Status::Failed(error),
            }
        }
        _ => {}
    }
    Ok(resource)
}

/// Stops or starts a guest. The caller holds the root's lock.
pub fn set(
    guest: &Entry,
    record: NodeRecord,
    setup: &Setup,
    wanted: Power,
) -> Result<(), CloudError> {
    if wanted == Power::Off {
        return ask_to_stop(guest).map_err(refusal);
    }
    let is_asked = guest.has(STOP_ASKED).map_err(refusal)?;
    match guest.status().map_err(refusal)? {
        Status::Active if is_asked => Err(power::still_stopping(guest)),
        Status::Active => Ok(()),
        _ => guest
            .remove(STOP_ASKED)
            .map_err(refusal)
            .and_then(|()| launch::again(guest, record, setup)),
    }
}

fn ask_to_stop(guest: &Entry) -> io::Result<()> {
    if !guest.has(STOP_ASKED)? {
        guest.store(STOP_ASKED, &SystemTime::now())?;
    }
    resume_stop(guest, &Table::read()?)
}

/// Presses the power button again, which a guest that is still booting may have missed. Ends QEMU
/// if the guest has had its time, or has no system to shut down.
pub fn resume_stop(guest: &Entry, table: &Table) -> io::Result<()> {
    let asked = guest.load::<SystemTime>(STOP_ASKED)?;
    let has_time = asked.and_then(|at| at.elapsed().ok()).is_some_and(|it| it < STOP_TIMEOUT);
    if has_time && guest.is_running()? && may_have_booted(guest) {
        // A QEMU that has closed its monitor is about to end.
        let _ = monitor::send(guest, POWER_BUTTON);
        return Ok(());
    }
    power::stop(guest, table).and_then(|_| guest.remove(STOP_ASKED))
}

fn may_have_booted(guest: &Entry) -> bool {
    let length = |name| guest.path.join(name).metadata().map_or(0, |file| file.len());
    length(console::FILE) > 0 || length(command::ROOT) > UNUSED_OVERLAY
}

/// Whether a delete must leave this guest alone for now. Ending QEMU pulls the plug, so a guest
/// that has written to a kept disk is first asked to shut down.
///
/// An error here skips the shutdown, and never blocks the delete.
pub fn is_shutting_down(root: &Root, guest: &Resource) -> bool {
    let shut_down = || -> io::Result<bool> {
        let Some(guest) = root.find(&GUEST, &guest.id)? else { return Ok(false) };
        if guest.status()? != Status::Active || !disks::has_kept_data(&guest)? {
            return Ok(false);
        }
        match guest.load::<SystemTime>(DELETE_ASKED)? {
            Some(asked) => Ok(asked.elapsed().is_ok_and(|elapsed| elapsed < DELETE_TIMEOUT)),
            None => {
                monitor::send(&guest, POWER_BUTTON)?;
                guest.store(DELETE_ASKED, &SystemTime::now()).map(|()| true)
            }
        }
    };
    shut_down().unwrap_or(false)
}
