//! A home directory of its own, in which to run the real binary.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Seek};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::processes;

/// Only there to turn a hang into a failure.
const LIMIT: Duration = Duration::from_secs(300);

pub struct User {
    binary: PathBuf,
    home: TempDir,
    /// The whole environment of each command: nothing else is inherited.
    pub variables: BTreeMap<String, String>,
}

/// A port of loopback on which nothing listens.
const NOWHERE: &str = "http://127.0.0.1:1";

impl User {
    pub fn new(binary: &str) -> Self {
        let home = TempDir::new().unwrap();
        let variables = [
            ("HOME", home.path().to_str().unwrap()),
            ("PATH", &std::env::var("PATH").unwrap()),
            // So that SSH masters have their sockets here, and end with the test.
            ("XDG_RUNTIME_DIR", home.path().to_str().unwrap()),
            ("TZ", "UTC"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("REMUDA_KEEPER", "off"),
            // `offers` asks the public catalogues when no cloud is defined.
            ("VERDA_BASE_URL", NOWHERE),
            ("VAST_URL", NOWHERE),
        ];
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        Self { binary: binary.into(), home, variables }
    }

    pub fn set<'a>(&mut self, variables: impl IntoIterator<Item = (&'a str, &'a str)>) {
        self.variables
            .extend(variables.into_iter().map(|(name, value)| (name.into(), value.into())));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.variables).current_dir(&self.home).stdin(Stdio::null());
        command
    }

    pub fn start(&self, args: &[&str]) -> Running {
        Running::start(self.command(&self.binary).args(args))
    }

    /// Starts a command that SIGHUP reaches, even if the tests run under `nohup`.
    pub fn start_hearing_hangups(&self, args: &[&str]) -> Running {
        Running::start(self.command("env").arg("--default-signal=HUP").arg(&self.binary).args(args))
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        self.start(args).finish()
    }

    /// Runs the command to its end. `args` is split at spaces.
    pub fn remuda(&self, args: &str) -> Ran {
        self.run(&args.split_whitespace().collect::<Vec<_>>())
    }

    /// As [`remuda`](Self::remuda), but bounded only by the fleet's own limits: an emulated guest
    /// can take many minutes.
    pub fn slowly(&self, args: &str) -> Ran {
        let mut running = self.start(&args.split_whitespace().collect::<Vec<_>>());
        running.child.wait().unwrap();
        running.finish()
    }

    /// Each node's name and state.
    pub fn states(&self) -> Vec<String> {
        let status = self.remuda("status --json").exits(0).json();
        let describe = |node: &Value| {
            format!("{} {}", node["name"].as_str().unwrap(), node["state"].as_str().unwrap())
        };
        status["nodes"].as_array().unwrap().iter().map(describe).collect()
    }

    pub fn wait_for_file(&self, name: &str) {
        eventually(name, || self.path(name).exists());
    }

    /// Where the `local` cloud keeps its nodes and volumes.
    pub fn local_cloud(&self) -> PathBuf {
        self.path(".local/state/remuda/local")
    }

    /// Checks the kernel and the file system for leftovers, and not the ledger.
    #[track_caller]
    pub fn assert_nothing_local(&self) {
        let pids: Vec<_> =
            processes::mentioning(&self.local_cloud()).iter().map(|p| p.pid).collect();
        assert_eq!(pids, [0; 0], "processes are left");
        assert_eq!(fs::read_dir(self.local_cloud().join("nodes")).into_iter().flatten().count(), 0);
    }
}

impl Drop for User {
    fn drop(&mut self) {
        processes::kill_all(self.home.path());
    }
}

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < LIMIT, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub struct Running {
    child: Child,
    /// Files, since a pipe would stay open in whatever the command leaves running.
    output: [File; 2],
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let output = [(); 2].map(|()| tempfile::tempfile().unwrap());
        command.stdout(output[0].try_clone().unwrap()).stderr(output[1].try_clone().unwrap());
        Self { child: command.spawn().unwrap(), output }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits until stderr has shown this.
    pub fn wait_for(&self, text: &str) {
        eventually(text, || self.said().contains(text));
    }

    /// Its stderr so far.
    pub fn said(&self) -> String {
        let mut bytes = vec![0; self.output[1].metadata().unwrap().len() as usize];
        std::os::unix::fs::FileExt::read_exact_at(&self.output[1], &mut bytes, 0).unwrap();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    pub fn finish(mut self) -> Ran {
        eventually("the command to end", || self.child.try_wait().unwrap().is_some());
        let status = self.child.wait().unwrap();
        let [stdout, stderr] = self.output.each_mut().map(|file| {
            let mut text = String::new();
            file.rewind().and_then(|()| file.read_to_string(&mut text)).unwrap();
            text
        });
        Ran {
            code: status.code().or(status.signal().map(|signal| -signal)).unwrap(),
            stdout,
            stderr,
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- stderr of process {}\n{}", self.child.id(), self.said());
        }
    }
}

pub struct Ran {
    /// The exit code, or minus the signal that ended the command.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self}");
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "stderr lacks {text:?}: {self}");
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self}"))
    }
}

impl std::fmt::Display for Ran {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "exit {}\n--- stdout\n{}--- stderr\n{}", self.code, self.stdout, self.stderr)
    }
}
