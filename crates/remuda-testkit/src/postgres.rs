//! A real PostgreSQL server for one test, from `labs/postgres`.

use std::net::TcpListener;
use std::process::{Command, Output, Stdio};

use tempfile::TempDir;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../labs/postgres");
pub const PASSWORD: &str = "lab-password";
/// A value for `REMUDA_STATE_KEY`.
pub const STATE_KEY: &str = "a key for tests, of 32 characters or more";

pub struct Postgres {
    directory: TempDir,
    pub port: u16,
}

impl Postgres {
    /// Installs PostgreSQL if need be, and starts one with an empty database. Panics if it cannot.
    pub fn start() -> Self {
        // Below the ports that the kernel hands out, so that it is still free after a stop.
        let mut ports = std::iter::repeat_with(|| fastrand::u16(20_000..32_000));
        let port = ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap();
        let server = Self { directory: TempDir::new().unwrap(), port };
        server.start_again();
        server
    }

    pub fn url(&self) -> String {
        Self::url_at(self.port)
    }

    /// The database's URL on another port, for a [`Relay`](crate::relay::Relay) in front of it.
    pub fn url_at(port: u16) -> String {
        format!("postgres://remuda:{PASSWORD}@127.0.0.1:{port}/remuda")
    }

    /// Ends every connection without warning.
    pub fn crash(&self) {
        succeed(&["stop", self.path()]);
    }

    pub fn start_again(&self) {
        succeed(&["start", self.path(), &self.port.to_string()]);
    }

    /// Asks with `psql`, and returns a line for each row.
    pub fn sql(&self, statements: &str) -> String {
        succeed(&["sql", &self.port.to_string(), statements])
    }

    fn path(&self) -> &str {
        self.directory.path().to_str().unwrap()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        run(&["stop", self.path()]);
    }
}

fn run(args: &[&str]) -> Output {
    Command::new(SCRIPT).args(args).stdin(Stdio::null()).output().expect("labs/postgres starts")
}

fn succeed(args: &[&str]) -> String {
    let Output { status, stdout, stderr } = run(args);
    assert!(status.success(), "labs/postgres {args:?}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8_lossy(&stdout).trim_end().to_owned()
}
