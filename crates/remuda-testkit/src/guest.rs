//! A real Debian guest for the `qemu` kind: cloud-init, systemd and OpenSSH, and no network.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::processes;

/// The image's usual user.
pub const LOGIN: &str = "debian";
/// Kernel options. With `norandmaps`, QEMU need not translate a library anew for each process.
const QUICK_TO_EMULATE: &str =
    "norandmaps no5lvl init_on_alloc=0 mitigations=off tsc=reliable cryptomgr.notests";

static LAB: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../labs/guest-image"));
    let output = script.stdin(Stdio::null()).output().expect("labs/guest-image starts");
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "labs/guest-image failed:\n{errors}");
    String::from_utf8_lossy(&output.stdout).trim_end().into()
});

/// A `qemu` cloud in a scratch directory. Dropping it ends its guests.
pub struct Guests {
    scratch: TempDir,
}

impl Guests {
    /// Builds the lab if need be. Panics if it cannot.
    pub fn start() -> Self {
        LazyLock::force(&LAB);
        // Every test also shows that a path is never read as options or as shell code.
        let scratch = tempfile::Builder::new().prefix("guest's, $(dir)=").tempdir().unwrap();
        std::fs::write(scratch.path().join("blank,disk.raw"), [0; 4096]).unwrap();
        Self { scratch }
    }

    pub fn image(&self) -> PathBuf {
        LAB.join("debian-12.qcow2")
    }

    /// Where the cloud keeps its guests and disks.
    pub fn dir(&self) -> PathBuf {
        self.scratch.path().join("cloud")
    }

    /// An entry of `clouds`. It emulates, so that a test is the same on every machine.
    pub fn cloud(&self) -> Value {
        json!({
            "kind": "qemu",
            "dir": self.dir(),
            "binary": LAB.join("bin/qemu-system-x86_64"),
            "isolated": true,
            "emulate": true,
        })
    }

    /// An entry of `from`, without `cloud`.
    pub fn placement(&self) -> Value {
        json!({
            "image": self.image(),
            "kernel": LAB.join("vmlinuz"),
            "initrd": LAB.join("initrd.img"),
            "append": format!("root=LABEL=root rw console=ttyS0 {QUICK_TO_EMULATE}"),
            "cpus": 1,
            "memory": "1GB",
            "root_disk": "3GB",
        })
    }

    /// A placement whose guests run and never boot, which costs next to nothing.
    pub fn blank_placement(&self) -> Value {
        json!({ "image": self.scratch.path().join("blank,disk.raw"), "cpus": 1, "memory": "1GB" })
    }

    /// The start of a fleet file, which ends inside a pool: add its keys, indented by four spaces.
    pub fn fleet_file(&self, fleet: &str, pool: &str) -> String {
        let (cloud, mut placement) = (self.cloud(), self.placement());
        placement["cloud"] = "vm".into();
        format!(
            "fleet: {fleet}\nclouds:\n  vm: {cloud}\npools:\n  {pool}:\n    from: [{placement}]\n"
        )
    }

    /// The names in `guests` or `disks`, as the file system has them.
    pub fn folders(&self, shelf: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.dir().join(shelf)).into_iter().flatten();
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
    }

    /// The guests' processes, read from `/proc`.
    pub fn processes(&self) -> Vec<processes::Process> {
        processes::mentioning(&self.dir().join("guests"))
    }
}

impl Drop for Guests {
    fn drop(&mut self) {
        processes::kill_all(&self.dir().join("guests"));
    }
}
