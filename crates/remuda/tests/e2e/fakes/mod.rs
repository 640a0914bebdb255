//! How the real binary ends when a cloud does what only that cloud does.

mod cloudbroker;
mod cloudsigma;
mod offers;

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

/// A ledger, and a fleet file with the cloud `main` and the pool `work`.
struct Site {
    home: TempDir,
    cloud: Value,
}

impl Site {
    fn new(kind: &str, url: &str, login: [&str; 2], pool: Value) -> Self {
        let home = TempDir::new().unwrap();
        let mut cloud = json!({ "kind": kind, "endpoint": url, "settle": "2s" });
        for (key, value) in ["email", "password"].into_iter().zip(login) {
            std::fs::write(home.path().join(key), value).unwrap();
            cloud[key] = json!({ "file": home.path().join(key) });
        }
        let site = Self { home, cloud };
        site.write(pool);
        site
    }

    fn write(&self, mut pool: Value) {
        pool["ready"] = "running".into();
        let file =
            json!({ "fleet": "demo", "clouds": { "main": self.cloud }, "pools": { "work": pool } });
        std::fs::write(self.home.path().join("remuda.yaml"), file.to_string()).unwrap();
    }

    fn spawn(&self, verb: &str) -> Child {
        let mut remuda = Command::new(env!("CARGO_BIN_EXE_remuda"));
        remuda
            .args([verb, "--yes"])
            .current_dir(&self.home)
            .env_clear()
            .env("REMUDA_KEEPER", "off");
        remuda.env("HOME", self.home.path()).stdout(Stdio::piped()).stderr(Stdio::piped());
        remuda.spawn().unwrap()
    }

    #[track_caller]
    fn run(&self, verb: &str, code: i32) -> String {
        ended(self.spawn(verb), code)
    }
}

/// All that it printed.
#[track_caller]
fn ended(command: Child, code: i32) -> String {
    let output = command.wait_with_output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(code), "{printed}");
    printed
}

/// Kills a command at the moment that `is_due` picks. It must last until then.
fn kill_when(mut command: Child, is_due: impl Fn() -> bool) {
    while !is_due() {
        assert!(command.try_wait().unwrap().is_none(), "{:?}", command.wait_with_output());
        std::thread::sleep(Duration::from_millis(5));
    }
    command.kill().unwrap();
    command.wait().unwrap();
}
