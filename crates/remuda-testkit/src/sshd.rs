//! A real OpenSSH server on loopback, and an `ssh` with a home of its own, from `labs/sshd`.

use std::fs::{self, File, Permissions};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use tempfile::TempDir;

use crate::processes;

const LAB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../labs/sshd");

pub struct Sshd {
    dir: TempDir,
    pub port: u16,
    /// Each has a server process, which is not reaped while it is listed, so its id stays its own.
    connections: Arc<Mutex<Vec<(TcpStream, Child)>>>,
}

impl Sshd {
    /// Installs the server if need be, and starts one with these accounts. Panics if it cannot.
    pub fn start(users: &[&str]) -> Self {
        let dir = TempDir::new().unwrap();
        succeed(Command::new(LAB).arg("install"));
        succeed(Command::new(LAB).arg("init").arg(dir.path()).args(users));
        let labs = std::env::var("LAB_DIR").unwrap_or_default();
        let client = format!("LAB_DIR='{labs}' exec '{LAB}' ssh '{}' \"$@\"", dir.path().display());
        write_program(&dir.path().join("bin/ssh"), &client);

        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let (port, home) = (listener.local_addr().unwrap().port(), dir.path().to_owned());
        let connections = Arc::<Mutex<Vec<_>>>::default();
        let accepted = Arc::clone(&connections);
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let Ok(log) = File::options().create(true).append(true).open(home.join("log"))
                else {
                    return;
                };
                let mut server = Command::new(LAB);
                let [stdin, stdout] = [(); 2].map(|()| OwnedFd::from(socket.try_clone().unwrap()));
                server.arg("serve").arg(&home).stdin(stdin).stdout(stdout).stderr(log);
                let mut accepted = accepted.lock().unwrap();
                let server = server.process_group(0).spawn().unwrap();
                let (pid, closing) = (Pid::from_child(&server), socket.try_clone().unwrap());
                accepted.push((socket, server));
                std::thread::spawn(move || {
                    let _ = waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
                    closing.shutdown(Shutdown::Both)
                });
            }
        });
        Self { dir, port, connections }
    }

    /// Cuts every connection, as a reboot does.
    pub fn disconnect(&self) {
        for (socket, mut server) in self.connections.lock().unwrap().drain(..) {
            let _ = socket.shutdown(Shutdown::Both);
            let _ = kill_process_group(Pid::from_child(&server), Signal::CONT);
            let _ = server.wait();
        }
    }

    /// Leaves every connection open and unanswered, as a network that has gone does.
    pub fn freeze_connections(&self) {
        for (_, server) in self.connections.lock().unwrap().iter() {
            let _ = kill_process_group(Pid::from_child(server), Signal::STOP);
        }
    }

    /// A user's home is at the user's name, and the client's at `client`.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.dir.path().join(relative)
    }

    /// A `PATH` whose `ssh` connects to loopback, whatever address it is given.
    pub fn search_path(&self) -> String {
        format!("{}:/usr/bin:/bin", self.path("bin").display())
    }

    /// Lets a private key in. `options` are those of `authorized_keys`.
    pub fn authorize(&self, user: &str, key: &Path, options: &str) {
        let public = succeed(Command::new("ssh-keygen").arg("-yf").arg(key));
        let file = self.path(user).join(".ssh/authorized_keys");
        fs::write(file, format!("{options} {public}")).unwrap();
    }

    /// Turns the server into another machine.
    pub fn change_host_key(&self) {
        self.disconnect();
        let other = self.path("other_key");
        make_key(&other);
        fs::write(self.path("host_key"), fs::read(other).unwrap()).unwrap();
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        self.disconnect();
        processes::kill_all(self.dir.path());
    }
}

pub fn make_key(path: &Path) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    succeed(Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(path));
}

/// Writes an executable through a child process: a file that is open for writing cannot be run.
pub fn write_program(path: &Path, script: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let write = r#"printf '#!/bin/sh\n%s\n' "$1" >"$0""#;
    succeed(Command::new("sh").args(["-c", write]).arg(path).arg(script));
    fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
}

fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}
