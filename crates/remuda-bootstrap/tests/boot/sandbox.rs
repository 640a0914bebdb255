//! A node's file tree in a directory. Its scripts find only harmless tools and substitutes.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use remuda_bootstrap::node::{self, parse_status};
use remuda_core::driver::{Delivery, Probe};
use serde_json::Value;
use tempfile::TempDir;

use crate::Launch;

const REAL: &str = "awk bash cat chmod chown cksum cut find flock grep head id install mkdir mkfifo \
                    mktemp mv pgrep readlink rm sed sh sha256sum sort stat tail tar timeout tr wc";
const SILENT: &str = "apt-get dpkg journalctl mkfs.ext4 mkfs.xfs mount resize2fs \
                      systemctl systemd-run xfs_growfs";

/// A disk is a file whose lines are its filesystem and, while it has one, its mount.
const BLKID: &str = r#"[ $3 = value ] && echo "${6##*/}" && exit
[ -s "$4" ] && echo USAGE=filesystem || exit 2"#;
const FINDMNT: &str = r#"for last; do :; done
for disk in "$NODE"/dev/disk/by-id/*; do
    { read -r type && read -r mount; } <"$disk" || continue
    case $* in
    *TARGET*) [ "$disk" = "$last" ] && echo "$type $mount" && exit ;;
    *) [ "$mount" = "$last" ] && echo "$disk" && exit ;;
    esac
done 2>/dev/null
[ -e "$last/.mounted" ] && echo /dev/gone"#;
const UMOUNT: &str = r#"sed -i 2d "$(findmnt "$2")" 2>/dev/null; rm "$2/.mounted""#;

pub fn until(condition: impl Fn() -> bool) {
    for _ in 0..6000 {
        if condition() {
            return;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    panic!("it never happened");
}

pub struct Sandbox(TempDir);

impl Sandbox {
    /// As cloud-init leaves it.
    pub fn new(launch: &Launch) -> Self {
        Self::from_config(&launch.config())
    }

    pub fn from_config(config: &Value) -> Self {
        let node = Self(tempfile::Builder::new().prefix("a node").tempdir().unwrap());
        for file in config["write_files"].as_array().unwrap() {
            let field = |key: &str| file[key].as_str().unwrap();
            let mode = u32::from_str_radix(field("permissions"), 8).unwrap();
            node.write_as(field("path"), field("content"), mode);
        }
        node.write("/run/cloud-init/result.json", r#"{"v1": {"errors": []}}"#);
        node.write("/etc/os-release", "ID=ubuntu\nVERSION_ID=\"24.04\"\n");
        for empty in [
            "/root/.profile",
            "/etc/fstab",
            "/etc/passwd",
            "/var/log/cloud-init-output.log",
            "/calls",
        ] {
            node.write(empty, "");
        }
        SILENT.split(' ').for_each(|name| node.substitute(name, ""));
        for (name, body) in [
            ("sync", ""),
            ("sleep", ""),
            ("findmnt", "exit 1"),
            ("sudo", r#"shift; exec "$@""#),
            ("blockdev", r#"cat "$NODE/size" 2>/dev/null || echo 1073741824"#),
            ("uname", "case $1 in -m) echo x86_64;; -r) echo 6.8.0;; -n) echo web-05.lan;; esac"),
            (
                "ip",
                "[ $3 = route ] && echo default via 10.0.0.1 dev eth0 || echo 2: eth0 inet 10.0.0.7/8",
            ),
        ] {
            node.write(&format!("/bin/{name}"), &format!("#!/bin/sh\n{body}\n"));
        }
        node.substitute(
            "curl",
            r#"echo 'echo "installer $* $INSTALL_K3S_VERSION" >>"$NODE/calls"' >"$5""#,
        );
        for name in REAL.split(' ') {
            let mut real = ["/usr/bin", "/bin"].into_iter().map(|dir| Path::new(dir).join(name));
            symlink(real.find(|path| path.exists()).expect(name), node.path("/bin").join(name))
                .unwrap();
        }
        node
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path.trim_start_matches('/'))
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).expect(path)
    }

    pub fn mode(&self, path: &str) -> u32 {
        fs::metadata(self.path(path)).expect(path).permissions().mode() & 0o7777
    }

    pub fn write(&self, path: &str, text: &str) {
        self.write_as(path, text, 0o755);
    }

    fn write_as(&self, path: &str, text: &str, mode: u32) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        // Never through a link to a real tool.
        let _ = fs::remove_file(&path);
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
    }

    /// A program that records its call and then runs `body`, in which `$NODE` is the tree's root.
    pub fn substitute(&self, name: &str, body: &str) {
        let script = format!("#!/bin/sh\nprintf '%s\\n' \"{name} $*\" >>\"$NODE/calls\"\n{body}\n");
        self.write(&format!("/bin/{name}"), &script);
    }

    /// The calls since the last look, without those of the runner itself or apt's options.
    pub fn calls(&self) -> Vec<String> {
        let text = self.read("/calls").replace(self.0.path().to_str().unwrap(), "");
        self.write("/calls", "");
        let options = " -y -q -o DPkg::Lock::Timeout=300 -o Dpkg::Options::=--force-confold";
        let routine = ["systemctl is-system-running", "dpkg --configure -a", "apt-get update"];
        let calls = text.lines().map(|line| line.replace(options, "").trim_end().to_owned());
        calls.filter(|call| !routine.contains(&call.as_str())).collect()
    }

    /// The steps that have run since the last look.
    pub fn steps(&self) -> Vec<String> {
        let log = self.read("/var/log/remuda.log");
        fs::write(self.path("/var/log/remuda.log"), "").unwrap();
        let names = log.lines().filter_map(|line| Some(line.split_once("==> ")?.1));
        names.filter(|name| *name != "update").map(String::from).collect()
    }

    pub fn forget(&self) {
        self.steps();
        self.calls();
    }

    /// A blank disk, and tools that remember what is done to it.
    pub fn add_disk(&self, path: &str) {
        self.write(path, "");
        self.write("/bin/blkid", &format!("#!/bin/sh\n{BLKID}"));
        self.write("/bin/findmnt", &format!("#!/bin/sh\n{FINDMNT}"));
        self.substitute("mount", r#"echo "$2" >>"$1"; : >"$2/.mounted""#);
        self.substitute("umount", UMOUNT);
        for filesystem in ["ext4", "xfs"] {
            self.substitute(&format!("mkfs.{filesystem}"), &format!(r#"echo {filesystem} >"$2""#));
        }
    }

    pub fn add_card(&self, slot: u32, vendor: &str, class: &str, device: &str) {
        for (name, value) in [("vendor", vendor), ("class", class), ("device", device)] {
            self.write(&format!("/sys/bus/pci/devices/0:{slot}/{name}"), &format!("{value}\n"));
        }
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.path(program));
        command.env_clear().env("PATH", self.path("/bin")).env("NODE", self.0.path());
        command.current_dir(self.0.path());
        command
    }

    /// Runs one of Remuda's commands, as sshd would.
    pub fn ask(&self, argv: &[String], input: &str) -> Output {
        let mut command = self.command("/bin/sh");
        command.args(["-c", &node::command_line(argv)]).env("REMUDA_ROOT", self.0.path());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        child.wait_with_output().unwrap()
    }

    pub fn status(&self) -> Probe {
        let output = self.ask(&node::status(Delivery::CloudInit, &[]), "");
        parse_status(&format!("Welcome!\n{}", String::from_utf8_lossy(&output.stdout)))
    }

    pub fn warnings(&self) -> Vec<String> {
        node::warnings(&String::from_utf8_lossy(
            &self.ask(&node::status(Delivery::CloudInit, &[]), "").stdout,
        ))
    }

    pub fn receive(&self, update: &str) -> i32 {
        self.ask(&node::receive_update(), update).status.code().unwrap()
    }

    /// Hands an update over, whose steps wait for [`resume`](Self::resume).
    pub fn send(&self, update: &str) {
        let output = self.ask(&node::receive_update(), update);
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }

    /// What the unit that an update launches does.
    pub fn resume(&self) -> Probe {
        let calls = self.read("/calls");
        let others = calls.lines().filter(|call| !call.starts_with("systemd-run "));
        self.write("/calls", &others.flat_map(|call| [call, "\n"]).collect::<String>());
        let mut command = self.command("/bin/flock");
        command
            .arg("-o")
            .args(["/run/remuda.lock", "/var/lib/remuda/boot"].map(|it| self.path(it)));
        command.output().unwrap();
        self.status()
    }

    /// As [`resume`](Self::resume), but the power fails just before the `count`th file is renamed.
    /// Returns whether there were that many.
    pub fn resume_until_move(&self, count: usize) -> bool {
        let real = fs::read_link(self.path("/bin/mv")).unwrap();
        let script = format!(
            r#"#!/bin/sh
echo >>"$NODE/moves"
[ $(wc -l <"$NODE/moves") -lt {count} ] && exec {} "$@"
kill -KILL $(cat "$NODE/run/remuda/runner") $PPID"#,
            real.display()
        );
        self.write("/bin/mv", &script);
        fs::remove_file(self.path("/run/remuda/runner")).ok();
        self.resume();
        fs::remove_file(self.path("/bin/mv")).unwrap();
        symlink(real, self.path("/bin/mv")).unwrap();
        self.read("/moves").len() >= count
    }

    pub fn update(&self, launch: &Launch) -> Probe {
        self.send(&launch.update(false));
        self.resume()
    }

    pub fn run(&self, program: &str, args: &[&str]) -> String {
        let output = self.command(program).args(args).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
        String::from_utf8(output.stdout).unwrap()
    }

    /// What systemd does at each boot, and what Remuda is then told.
    pub fn boot(&self) -> Probe {
        let _ = fs::remove_dir_all(self.path("/run/remuda"));
        self.run("/var/lib/remuda/boot", &[]);
        self.status()
    }

    /// Boots, and returns why that failed.
    pub fn failure(&self) -> String {
        match self.boot() {
            Probe::Failed(why) => why.replace(self.0.path().to_str().unwrap(), ""),
            other => panic!("{other:?}"),
        }
    }
}
