//! What is remembered of one machine: its host key, and the login that it accepted.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use remuda_core::driver::{CloudError, ControlSocket, ErrorKind, Host, Keys};
use serde::{Deserialize, Serialize};

use super::invalid;

const LAST_ATTEMPT: &str = "trial.json";
const PEER_KEY: &str = "has-peer-key";
const PORT: &str = "connection.port";

pub fn keys_of(host: &Host) -> Result<&Keys, CloudError> {
    host.keys.as_ref().ok_or_else(|| invalid("SSH needs a ledger on disk, to keep keys beside it"))
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Login {
    pub user: String,
    /// Whether the keys are left to the user's agent and configuration, as the fleet's is no use.
    #[serde(default)]
    pub has_own_keys: bool,
}

impl Login {
    pub fn of(user: &str) -> Self {
        Self { user: user.to_owned(), has_own_keys: false }
    }
}

pub struct Pins<'h>(&'h Path);

impl<'h> Pins<'h> {
    pub fn of(host: &'h Host) -> Result<Self, CloudError> {
        Ok(Self(&keys_of(host)?.pins))
    }

    pub fn host_key(&self) -> PathBuf {
        self.0.join(Keys::HOST_KEY)
    }

    /// The jump hosts' keys, which the fleet's machines share.
    pub fn jump_host_keys(&self) -> PathBuf {
        self.0.with_file_name("jump_hosts")
    }

    pub fn connection(&self) -> ControlSocket {
        ControlSocket::in_pins(self.0)
    }

    /// Locked while the shared connection is tested or started.
    pub fn connection_lock(&self) -> PathBuf {
        self.0.join("connection.lock")
    }

    /// What `ssh` has said of the user's commands, since the shared connection began.
    pub fn connection_log(&self) -> PathBuf {
        self.0.join("connection.log")
    }

    /// The port of the shared connection. The ledger does not have it, if a cloud forwards it.
    pub fn port(&self) -> Option<u16> {
        fs::read_to_string(self.0.join(PORT)).ok()?.parse().ok()
    }

    pub fn note_port(&self, port: u16) -> io::Result<()> {
        fs::write(self.0.join(PORT), port.to_string())
    }

    /// Whether this computer has sent the machine its peer key.
    pub fn has_peer_key(&self) -> bool {
        self.0.join(PEER_KEY).exists()
    }

    pub fn note_peer_key(&self) -> Result<(), CloudError> {
        fs::write(self.0.join(PEER_KEY), "").map_err(|error| self.unwritable(error))
    }

    /// The login that worked. `None` until one has, and again once the user has removed the host
    /// key.
    pub fn login(&self) -> Option<Login> {
        fs::metadata(self.host_key()).ok().filter(|file| file.len() > 0)?;
        self.read(Keys::LOGIN)
    }

    /// The login that was being tried when the last search was cut short.
    pub fn last_attempt(&self) -> Option<Login> {
        self.read(LAST_ATTEMPT)
    }

    pub fn note_attempt(&self, login: &Login) -> Result<(), CloudError> {
        self.write(LAST_ATTEMPT, login)
    }

    pub fn clear_attempt(&self) {
        let _ = fs::remove_file(self.0.join(LAST_ATTEMPT));
    }

    /// Clears the pins for a first login. A host key that was seen without a login is dropped: an
    /// address can still lead to its previous machine, and an image can answer before it has made
    /// its own keys.
    pub fn clear(&self) -> Result<(), CloudError> {
        self.connection().retire();
        let _ = fs::remove_file(self.0.join(PEER_KEY));
        let _ = fs::remove_file(self.0.join(Keys::LOGIN));
        let _ = fs::remove_file(self.host_key());
        self.make()
    }

    pub fn make(&self) -> Result<(), CloudError> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(self.0);
        made.map_err(|error| self.unwritable(error))
    }

    pub fn keep(&self, login: &Login) -> Result<(), CloudError> {
        self.write(Keys::LOGIN, login)
    }

    fn read(&self, name: &str) -> Option<Login> {
        serde_json::from_slice(&fs::read(self.0.join(name)).ok()?).ok()
    }

    fn write(&self, name: &str, login: &Login) -> Result<(), CloudError> {
        let text = serde_json::json!(login).to_string();
        fs::write(self.0.join(name), text).map_err(|e| self.unwritable(e))
    }

    fn unwritable(&self, error: io::Error) -> CloudError {
        CloudError::new(ErrorKind::Busy, format!("cannot write in {}: {error}", self.0.display()))
    }
}
