//! Lent hosts for the kind `ssh`: accounts on a real OpenSSH server, none of them root.
//!
//! Each has a name, a `/var/tmp` and a `bin` of its own, and a `sudo` that only notes its use.
//! Those with an odd number are behind a jump host.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use remuda_core::Environment;
use serde_json::{Value, json};

use crate::processes;
use crate::sshd::{Sshd, make_key, write_program};
use crate::suite::{Inventory, TestCloud};

/// An `ip` that knows only loopback, so that no node is given an address of this computer's.
const IP: &str = r#"case $* in
*'route get'*) echo '192.0.2.1 dev lo src 127.0.0.1' ;;
*addr*) echo '1: lo inet 127.0.0.1/8' ;;
esac"#;

pub struct Lab {
    pub sshd: Sshd,
    pub hosts: Vec<String>,
}

impl Lab {
    /// Starts the hosts `gpu0`, `gpu1` and so on. Panics if it cannot.
    pub fn start(count: usize) -> Self {
        let hosts: Vec<_> = (0..count).map(|number| format!("gpu{number}")).collect();
        let accounts: Vec<_> = hosts.iter().map(String::as_str).chain(["gate"]).collect();
        let sshd = Sshd::start(&accounts);
        let key = sshd.path("client/.ssh/the key");
        make_key(&key);
        sshd.authorize("gate", &key, "");
        let host_key = fs::read_to_string(sshd.path("host_key.pub")).unwrap();
        fs::write(sshd.path("client/.ssh/known_hosts"), format!("lab {host_key}")).unwrap();
        let lab = Self { sshd, hosts };
        for host in &lab.hosts {
            let system = lab.system(host);
            fs::create_dir_all(system.join("tmp")).unwrap();
            fs::set_permissions(system.join("tmp"), Permissions::from_mode(0o1777)).unwrap();
            let login = format!(
                r#"export PATH='{0}/bin':$PATH REMUDA_CLAIM_DIR='{0}/tmp' TMPDIR='{0}/tmp'
                echo 'Welcome to {host}' >&2
                exec sh -c "$SSH_ORIGINAL_COMMAND""#,
                system.display()
            );
            write_program(&system.join("login"), &login);
            lab.rename(host, host);
            lab.install(host, "ip", IP);
            lab.install(host, "sudo", r#"echo "$*" >>"$TMPDIR/sudo"; exit 1"#);
            lab.install(host, "nvidia-smi", "");
            lab.install(host, "rocminfo", "");
            lab.sshd.authorize(host, &key, &format!("command=\"{}/login\"", system.display()));
        }
        lab.configure("");
        lab
    }

    /// Writes the user's SSH configuration. What `first` says wins.
    pub fn configure(&self, first: &str) {
        let mut config = format!("{first}\nHost gate\n  User gate\n");
        for (number, host) in self.hosts.iter().enumerate() {
            let jump = if number % 2 == 1 { "gate" } else { "none" };
            config += &format!("Host {host}\n  User {host}\n  ProxyJump {jump}\n");
        }
        config += &format!(
            "Host *\n  HostName 127.0.0.1\n  Port {}\n  HostKeyAlias lab\n  IdentityFile \"{}\"\n  \
             KexAlgorithms ecdh-sha2-nistp256\n",
            self.sshd.port,
            self.sshd.path("client/.ssh/the key").display()
        );
        let (draft, config_file) = (self.sshd.path("draft"), self.sshd.path("client/.ssh/config"));
        fs::write(&draft, config).and_then(|()| fs::rename(draft, config_file)).unwrap();
    }

    /// Makes a host unreachable, until the next [`configure`](Self::configure).
    pub fn unplug(&self, host: &str) {
        self.configure(&format!("Host {host}\n  ProxyCommand false"));
    }

    /// Puts a shell script first in a host's `PATH`.
    pub fn install(&self, host: &str, program: &str, script: &str) {
        write_program(&self.system(host).join("bin").join(program), script);
    }

    pub fn rename(&self, host: &str, name: &str) {
        self.install(
            host,
            "uname",
            &format!(r#"[ "$1" != -n ] || exec echo {name}; exec /bin/uname "$@""#),
        );
    }

    /// Gives a host NVIDIA GPUs, each as `model, MiB`.
    pub fn give_gpus(&self, host: &str, gpus: &[&str]) {
        let script = format!(
            "gpus='{}'
            case $1 in
            *=name,memory.total) echo \"$gpus\" ;;
            -L) echo \"$gpus\" | sed 's/^/GPU 0: /' ;;
            esac",
            gpus.join("\n")
        );
        self.install(host, "nvidia-smi", &script);
    }

    pub fn home(&self, host: &str) -> PathBuf {
        self.sshd.path(host)
    }

    pub fn claim(&self, host: &str) -> PathBuf {
        self.system(host).join("tmp/remuda-claim")
    }

    fn system(&self, host: &str) -> PathBuf {
        self.sshd.path(&format!("{host}.system"))
    }
}

impl TestCloud for Lab {
    fn environment(&self) -> Environment {
        // The SSH masters have their sockets in the lab, and so end with it.
        let runtime = self.sshd.path("client").display().to_string();
        Environment::from_iter([("PATH", self.sshd.search_path()), ("XDG_RUNTIME_DIR", runtime)])
    }

    fn cloud(&self) -> Value {
        json!({ "kind": "ssh", "hosts": self.hosts, "settle": "4s" })
    }

    fn placement(&self) -> Value {
        json!({})
    }

    fn pool(&self) -> Value {
        json!({ "setup": "touch done", "start": "sleep 600" })
    }

    /// Everything in the homes and in `/var/tmp`. A claim or a process counts apart only where its
    /// node's folder is gone.
    fn inventory(&self) -> Inventory {
        let entries = |folder: PathBuf| fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
        let (mut nodes, mut files, mut folders) = (Vec::new(), Vec::new(), Vec::new());
        for host in &self.hosts {
            let own = entries(self.home(host)).filter(|it| !it.ends_with(".ssh"));
            let own: Vec<_> = own.map(|it| it.display().to_string()).collect();
            let is_claim_of_own = |path: &PathBuf| {
                let text = fs::read_link(path).unwrap_or_default();
                own.iter().any(|it| text.to_string_lossy().ends_with(it))
            };
            let others = entries(self.system(host).join("tmp")).filter(|it| !is_claim_of_own(it));
            files.extend(others.map(|it| it.display().to_string()));
            nodes.extend(own.iter().map(|folder| format!("{host}:{folder}")));
            folders.extend(own);
        }
        let ours = processes::mentioning(&self.sshd.path("gpu")).into_iter();
        let strays = ours.filter(|it| {
            it.mentions("REMUDA_ROOT=") && !folders.iter().any(|folder| it.mentions(folder))
        });
        let strays = strays.map(|it| it.pid.to_string()).collect();
        [("node", nodes), ("file", files), ("process", strays)]
            .map(|(kind, ids)| (kind.to_owned(), ids))
            .into()
    }
}
