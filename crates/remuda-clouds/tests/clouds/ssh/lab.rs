//! With the system's `ssh` and a real server.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::{Output, Stdio};
use std::time::Duration;

use remuda_core::Environment;
use remuda_core::driver::{Access, ErrorKind, Host, Probe};
use remuda_core::spec::Ready;
use remuda_driver_kit::ssh::Ssh;
use remuda_testkit::processes;
use remuda_testkit::sshd::{Sshd, make_key, write_program};

use super::{echo_awkward, host_at, words};

pub struct Lab {
    pub server: Sshd,
    pub ssh: Ssh,
    pub host: Host,
    key: PathBuf,
}

impl Lab {
    pub fn new() -> Self {
        let server = Sshd::start(&["ubuntu", "root", "admin", "idler"]);
        let host = host_at(server.port, &server.path("it's 100%h \"ü\" \\ #keys"));
        let key = host.keys.clone().unwrap().private_key;
        make_key(&key);
        server.authorize("ubuntu", &key, "");
        let (path, sockets) = (server.search_path(), server.path("").display().to_string());
        let environment = Environment::from_iter([("PATH", path), ("XDG_RUNTIME_DIR", sockets)]);
        Self { ssh: Ssh::new(&environment), server, host, key }
    }

    pub async fn run(&self, argv: &[&str]) -> Output {
        self.ssh.connect(&self.host).await.unwrap();
        self.ssh.command(&self.host, &words(argv)).unwrap().output().unwrap()
    }

    pub async fn user(&self) -> String {
        String::from_utf8(self.run(&["printenv", "USER"]).await.stdout).unwrap().trim().to_owned()
    }

    fn has_written_users_known_hosts(&self) -> bool {
        self.server.path("client/.ssh/known_hosts").exists()
    }
}

#[tokio::test]
#[ignore = "needs labs/sshd"]
async fn words_and_statuses_pass_whatever_the_user_has_configured() {
    let lab = Lab::new();
    let config = "RequestTTY force\nRemoteCommand false\nForwardAgent yes\nUser admin\n\
                  ControlMaster auto\nControlPersist yes\nControlPath ~/.ssh/shared\n\
                  HashKnownHosts yes\nStrictHostKeyChecking no\n";
    fs::write(lab.server.path("client/.ssh/config"), config).unwrap();
    let (argv, expected) = echo_awkward();
    let output = lab.run(&argv.iter().map(String::as_str).collect::<Vec<_>>()).await;
    assert_eq!(
        (&*String::from_utf8_lossy(&output.stdout), &*output.stderr),
        (&*expected, &b""[..])
    );
    assert_eq!(lab.run(&["sh", "-c", "exit 42"]).await.status.code(), Some(42));
    assert_eq!(lab.run(&["no-such-program"]).await.status.code(), Some(127));
    assert_eq!(lab.ssh.diagnose(&lab.host, 255).await, None);
    assert!(!lab.server.path("client/.ssh/shared").exists());
    assert!(!lab.has_written_users_known_hosts());
}

#[tokio::test]
#[ignore = "needs labs/sshd"]
async fn a_host_key_is_pinned_by_machine_and_not_by_address() {
    let mut lab = Lab::new();
    lab.user().await;
    lab.server.change_host_key();
    assert_eq!(lab.run(&["touch", "reached"]).await.status.code(), Some(255));
    assert!(!lab.server.path("ubuntu/reached").exists());
    let why = lab.ssh.diagnose(&lab.host, 255).await.unwrap().message;
    assert!(why.contains("does not have the host key that work-0 had"), "{why}");
    assert_eq!(lab.ssh.probe(&lab.host, &Ready::Booted).await, Probe::Failed(why.clone()));

    let first = lab.host.clone();
    lab.host.keys.as_mut().unwrap().pins.set_file_name("replacement");
    assert_eq!(lab.user().await, "ubuntu");

    lab.host = first;
    let remedy = why.split_once("run: ").unwrap().1;
    assert!(std::process::Command::new("sh").args(["-c", remedy]).status().unwrap().success());
    assert_eq!(lab.user().await, "ubuntu");
}

#[tokio::test]
#[ignore = "needs labs/sshd"]
async fn a_machine_that_does_not_let_us_in_is_not_pinned() {
    let lab = Lab::new();
    fs::remove_file(lab.server.path("ubuntu/.ssh/authorized_keys")).unwrap();
    assert_eq!(lab.ssh.connect(&lab.host).await.unwrap_err().kind, ErrorKind::Denied);
    lab.server.change_host_key();
    lab.server.authorize("ubuntu", &lab.key, "");
    assert_eq!(lab.user().await, "ubuntu");
}

#[tokio::test]
#[ignore = "needs labs/sshd"]
async fn the_machine_is_asked_for_a_login_that_its_image_does_not_tell() {
    // As cloud-init writes it.
    let referral = r#"no-port-forwarding,command="echo 'Please login as the user \"admin\" rather than the user \"root\".';echo;exit 142""#;
    for image in ["ami-01", "rocky-9"] {
        let mut lab = Lab::new();
        lab.host.image = Some(image.into());
        lab.server.authorize("root", &lab.key, referral);
        lab.server.authorize("admin", &lab.key, "");
        assert_eq!(lab.user().await, "admin");
        lab.host.ssh.user = Some("ubuntu".into());
        assert_eq!(lab.user().await, "ubuntu");
    }
}

#[tokio::test]
#[ignore = "needs labs/sshd"]
async fn the_users_own_keys_serve_where_the_fleets_does_not() {
    for (key, is_named) in [("client/.ssh/id_ed25519", false), ("client/elsewhere", true)] {
        let mut lab = Lab::new();
        let key = lab.server.path(key);
        make_key(&key);
        lab.server.authorize("ubuntu", &key, "");
        lab.host.ssh.identity_file = is_named.then_some(key);
        assert_eq!(lab.user().await, "ubuntu");
    }
}

#[tokio::test]
#[ignore = "needs labs/sshd"]
async fn a_jump_host_is_entered_as_the_user_has_configured() {
    let (mut lab, gate) = (Lab::new(), Sshd::start(&["keeper"]));
    lab.host.machine.public_ip = None;
    lab.host.ssh.port = Some(lab.server.port);
    lab.host.ssh.jump = Some(format!("gate:{}", gate.port));
    let key = lab.server.path("client/gate_key");
    make_key(&key);
    let config = format!("Host gate\n User keeper\n IdentityFile {}\n", key.display());
    fs::write(lab.server.path("client/.ssh/config"), config).unwrap();

    let why = lab.ssh.connect(&lab.host).await.unwrap_err().message;
    assert!(why.contains("through gate") && why.contains("keeper@"), "{why}");
    gate.authorize("keeper", &key, "");
    assert_eq!(lab.user().await, "ubuntu");
    assert!(gate.log().contains("Accepted publickey for keeper"));
    assert!(!lab.has_written_users_known_hosts());

    gate.change_host_key();
    let why = lab.ssh.diagnose(&lab.host, 255).await.unwrap().message;
    assert!(why.contains("has changed"), "{why}");
}

#[tokio::test]
#[ignore = "needs labs/sshd"]
async fn a_command_ends_with_its_connection_but_may_leave_a_daemon() {
    let lab = Lab::new();
    let is_alive = |pid: &str| processes::is_alive(pid.trim().parse().unwrap());
    let daemon = lab.run(&["sh", "-c", "sleep 600 >/dev/null 2>&1 & echo $!"]).await.stdout;

    let argv = words(&["sh", "-c", "sleep 600 & echo $!; wait"]);
    let mut ssh =
        lab.ssh.command(&lab.host, &argv).unwrap().stdout(Stdio::piped()).spawn().unwrap();
    let child = BufReader::new(ssh.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(is_alive(&child));
    ssh.kill().unwrap();
    ssh.wait().unwrap();
    let end = async {
        while is_alive(&child) {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), end).await.expect("the command ends");
    assert!(is_alive(&String::from_utf8(daemon).unwrap()));
}

#[tokio::test]
#[ignore = "needs labs/sshd"]
async fn the_sampler_outlives_its_connection_and_counts_a_users_command_as_work() {
    // A login of its own, as other tests have sessions open.
    let mut lab = Lab::new();
    lab.host.ssh.user = Some("idler".into());
    let home = lab.server.path("idler");
    write_program(&home.join("bin/nvidia-smi"), "echo 0");
    let wrapper = format!(
        r#"PATH="{0}/bin:$PATH" TMPDIR="{0}" exec sh -c "$SSH_ORIGINAL_COMMAND""#,
        home.display()
    );
    write_program(&home.join("wrapper"), &wrapper);
    lab.server.authorize("idler", &lab.key, &format!(r#"command="{}/wrapper""#, home.display()));
    assert_eq!(lab.ssh.gpus_idle_for(&lab.host).await, Ok(Some(Duration::ZERO)));

    // As if the last work had been at boot. A new sampler would start from zero.
    let uid = fs::metadata(&home).unwrap().uid();
    let backdate = || fs::write(home.join(format!("remuda-gpu-idle.{uid}/worked")), "0\n").unwrap();
    let is_idle = async || lab.ssh.gpus_idle_for(&lab.host).await.unwrap() > Some(Duration::ZERO);
    backdate();
    lab.ssh.health(&lab.host, &Ready::Booted).await;
    assert!(is_idle().await, "Remuda's own checks are no work");

    lab.run(&["true"]).await;
    assert!(!is_idle().await, "a command that has ended");
    backdate();
    assert!(is_idle().await);

    // The same connection, without what Remuda puts around a command.
    let ours = lab.ssh.command(&lab.host, &words(&["true"])).unwrap();
    let mut plain = std::process::Command::new(ours.get_program());
    plain.args(ours.get_args().take(ours.get_args().len() - 1)).arg("echo in; exec cat");
    for mut command in
        [lab.ssh.command(&lab.host, &words(&["sh", "-c", "echo in; cat"])).unwrap(), plain]
    {
        let mut open = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(open.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        for _ in 0..2 {
            backdate();
            assert!(!is_idle().await, "one that is open");
        }
        open.wait().unwrap();
        is_idle().await;
    }
}
