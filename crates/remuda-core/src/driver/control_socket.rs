//! The socket through which commands share a machine's SSH connection.
//!
//! The messages are those of OpenSSH's `PROTOCOL.mux`. They are sent from here, and not with
//! `ssh -O`, so that the ledger can close a connection when it forgets the machine.

use std::fs;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

const HELLO: [u32; 3] = [8, 0x0000_0001, 4];
const TERMINATE: [u32; 3] = [8, 0x1000_0005, 0];
const STOP_LISTENING: [u32; 3] = [8, 0x1000_0009, 0];
/// The master's own hello, and the start of its answer.
const REPLY_BYTES: u64 = 24;
const REPLY_TIMEOUT: Duration = Duration::from_millis(500);

/// A link to the socket, among the machine's [pins](super::Keys::pins). The socket itself needs a
/// shorter path.
pub struct ControlSocket(PathBuf);

impl ControlSocket {
    pub fn in_pins(pins: &Path) -> Self {
        Self(pins.join("connection"))
    }

    pub fn path(&self) -> Option<PathBuf> {
        fs::read_link(&self.0).ok()
    }

    pub fn set(&self, socket: &Path) -> io::Result<()> {
        std::os::unix::fs::symlink(socket, &self.0)
    }

    /// Has the connection take no more commands, and end after those that it has.
    pub fn retire(&self) {
        self.send(STOP_LISTENING);
    }

    /// Ends the connection, with its commands.
    pub fn close(&self) {
        self.send(TERMINATE);
    }

    /// A master that does not take the request ends by itself, once it is unused.
    fn send(&self, request: [u32; 3]) {
        let Some(socket) = self.path() else { return };
        let _ = fs::remove_file(&self.0);
        let _ = UnixStream::connect(&socket).and_then(|mut master| {
            master.set_read_timeout(Some(REPLY_TIMEOUT))?;
            let words = HELLO.into_iter().chain(request);
            master.write_all(&Vec::from_iter(words.flat_map(u32::to_be_bytes)))?;
            let wanted = if request == TERMINATE { u64::MAX } else { REPLY_BYTES };
            io::copy(&mut master.take(wanted), &mut io::sink())
        });
        let _ = fs::remove_file(socket);
    }
}
