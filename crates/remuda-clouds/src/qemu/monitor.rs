//! QEMU's monitor. Commands go into a pipe and answers into a file, so nothing waits for QEMU.

use std::fs::File;
use std::io::{self, Write};

use rustix::fs::{Mode, OFlags};

use crate::computer::directory::{Entry, cannot};

/// The monitor's pipe and file. `boot.sh` makes both.
const COMMANDS: &str = "monitor.in";
const ANSWERS: &str = "monitor.out";

pub fn send(guest: &Entry, commands: &str) -> io::Result<()> {
    // If QEMU has just ended, nothing will ever read the pipe.
    let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let path = guest.path.join(COMMANDS);
    let monitor = rustix::fs::open(&path, flags, Mode::empty()).map_err(io::Error::from);
    let sent = monitor.and_then(|monitor| File::from(monitor).write_all(commands.as_bytes()));
    sent.map_err(cannot("write to", &path))
}

/// Removes what the last QEMU has left.
pub fn reset(guest: &Entry) -> io::Result<()> {
    guest.remove(COMMANDS).and_then(|()| guest.remove(ANSWERS))
}

/// All that the guest's last QEMU has answered.
pub struct Answers(String);

impl Answers {
    pub fn of(guest: &Entry) -> io::Result<Self> {
        Ok(Self(String::from_utf8_lossy(&guest.read(ANSWERS)?.unwrap_or_default()).into_owned()))
    }

    pub fn has_started(&self) -> bool {
        self.0.contains("VM status:")
    }

    /// Whether `info block` has shown a disk on the device with this id.
    pub fn shows_device(&self, id: &str) -> bool {
        self.0.contains(&format!("/machine/peripheral/{id}/"))
    }
}
